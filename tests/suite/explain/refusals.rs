//! Requests that Kueue refuses, and pods that the API server or the kubelet does.

use serde_json::{Value, json};

use super::{
    hardware::gpus,
    world::{World, container, cpu, in_both_versions},
};
use crate::support::objects::object;

fn limit_range(limit: Value) -> Value {
    object(("v1", "LimitRange"), "team/ceiling", json!({"spec": {"limits": [limit]}}))
}

fn budget(hard: u32, used: u32) -> Value {
    let [hard, used] = [hard, used].map(|it| json!({"requests.nvidia.com/gpu": it.to_string()}));
    let quota = json!({"spec": {"hard": hard}, "status": {"used": used}});
    object(("v1", "ResourceQuota"), "team/budget", quota)
}

/// The admitted Job `train`, whose controller was told `message` and has made no pod.
fn refused(message: &str) -> World {
    let mut world = World::new("v1beta2");
    world.two_gpu_nodes().admitted_job("train", 2).event("Job/train", "FailedCreate", message);
    world
}

#[test]
fn a_limit_range_is_applied_before_any_flavor_is_tried() {
    in_both_versions(|world| {
        world.running_job("first", 3).job("train", cpu(3));
        for (limit, said) in [
            (json!({"type": "Container", "max": cpu(2)}), "the maximum of LimitRange ceiling is 2"),
            (json!({"type": "Container", "min": cpu(4)}), "the minimum of LimitRange ceiling is 4"),
            (json!({"type": "Pod", "max": cpu(2)}), "Each pod asks for 3 cpu"),
            (json!({"type": "Container", "default": cpu(1)}), "above its limit of 1"),
        ] {
            let report = world.clone().add(limit_range(limit)).explain("job/train");
            report.is(&["InvalidRequest", "WaitingForQuota"]).waiting_helps(false);
            report.says("LimitRange ceiling").says(said).omits("will help");
        }
    });
}

#[test]
fn a_request_above_its_limit_is_invalid() {
    in_both_versions(|world| {
        let mut main = container("main", cpu(2));
        main["resources"]["limits"] = cpu(1);
        world.job("train", cpu(2)).pod_spec("train", json!({"containers": [main]}));
        world.explain("job/train").is(&["InvalidRequest"]).says("2 cpu, above its limit of 1");
    });
}

#[test]
fn an_admitted_job_whose_pods_are_refused_is_not_running_and_its_event_names_the_object() {
    for (message, named, helps) in [
        (
            r#"is forbidden: exceeded quota: budget, requested: cpu=4, used: cpu=0, limited: cpu=2"#,
            "resourcequota/budget",
            json!(false),
        ),
        (
            r#"is forbidden: exceeded quota: budget, requested: cpu=2, used: cpu=1, limited: cpu=2"#,
            "resourcequota/budget",
            json!(null),
        ),
        (
            r#"is forbidden: error looking up service account team/runner: serviceaccount "runner" not found"#,
            "ServiceAccount runner",
            json!(false),
        ),
        (
            r#"is forbidden: violates PodSecurity "restricted:latest": privileged"#,
            "PodSecurity",
            json!(false),
        ),
        (
            r#"admission webhook "policy.example.com" denied the request"#,
            "policy.example.com",
            json!(false),
        ),
        ("the server is currently unable to handle the request", "unable to handle", json!(null)),
    ] {
        refused(message).explain("job/train").is(&["PodsRefused"]).says(named).waiting_helps(helps);
    }
}

#[test]
fn a_refusal_that_a_later_pod_has_outlived_is_not_reported() {
    let mut world = refused("is forbidden: exceeded quota: budget");
    world.pod_on("a", "train-0", 2).own("Pod/train-0", "Job/train");
    world.explain("job/train").is(&["Running"]);
}

#[test]
fn a_resource_quota_that_other_jobs_fill_clears_and_one_that_is_too_small_does_not() {
    let world = &mut refused("is forbidden: exceeded quota: budget, requested: x=2, limited: x=3");
    world.job_on("a", "first", 2);
    world.clone().add(budget(3, 2)).explain("job/train").is(&["PodsRefused"]).waiting_helps(true);
    world.add(budget(1, 0)).explain("job/train").is(&["PodsRefused"]).waiting_helps(false);
}

#[test]
fn pods_that_run_in_turns_need_room_for_only_one_beside_pods_that_do_not_end() {
    let world = &mut World::new("v1beta2");
    world.two_gpu_nodes().quota(4).job_on("a", "first", 1).pod_on("b", "server", 2);
    world.spec("Pod/server", json!({"restartPolicy": "Always"}));
    world.job("train", gpus(2)).pod_set("train", json!({"count": 2}));
    world.clone().add(budget(5, 3)).explain("job/train").waiting_helps(true);
    world.add(budget(4, 3)).explain("job/train").waiting_helps(()).says("ResourceQuota");
}

#[test]
fn what_would_refuse_its_pods_is_said_while_it_still_waits_for_quota() {
    in_both_versions(|world| {
        world
            .two_gpu_nodes()
            .job_on("a", "first", 4)
            .job_on("b", "second", 4)
            .job("train", gpus(2));
        world.add(object(("v1", "ServiceAccount"), "team/default", json!({})));
        world.add(object(("v1", "PersistentVolumeClaim"), "team/other", json!({})));
        world.label("Namespace/team", "pod-security.kubernetes.io/enforce", "baseline");
        world.explain("job/train").is(&["WaitingForQuota"]).waiting_helps(true);

        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "corpus"}}]);
        for (spec, named) in [
            (json!({"serviceAccountName": "runner"}), "ServiceAccount runner"),
            (json!({"volumes": volumes}), "PersistentVolumeClaim corpus"),
            (json!({"hostNetwork": true}), "hostNetwork"),
        ] {
            let report = world.clone().pod_spec("train", spec).explain("job/train");
            report.is(&["PodsRefused", "WaitingForQuota"]).waiting_helps(false).says(named);
        }
        world
            .add(budget(1, 0))
            .explain("job/train")
            .waiting_helps(false)
            .says("ResourceQuota budget");
    });
}

#[test]
fn a_pod_that_cannot_mount_a_secret_is_refused() {
    let world = &mut World::new("v1beta2");
    world
        .two_gpu_nodes()
        .job_on("a", "train", 1)
        .edit("Pod/train-0", json!({"status": {"phase": "Pending"}}));
    world.event(
        "Pod/train-0",
        "FailedMount",
        r#"failed for volume "keys" : secret "token" not found"#,
    );
    world.explain("job/train").is(&["PodsRefused"]).waiting_helps(false).says("Secret token");
}
