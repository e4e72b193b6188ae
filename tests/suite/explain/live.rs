//! Against a real API server. No controller runs there, so the tests write Kueue's part.

use std::{collections::HashMap, process::Command};

use serde_json::{Value, json};

use super::{
    check, devices,
    hardware::{gpus, gpus_in},
    notebooks, quota,
    report::Report,
    world::{QUEUE_LABEL, World, condition, cpu},
};
use crate::support::{
    control_plane::{ADMIN, ControlPlane, USER, has_dra, program, repository},
    crds,
    objects::{self, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, JOB, STACK, object},
    steward::{self, Outcome},
    wait::{eventually, until},
};

pub const QUEUE_KINDS: [&str; 5] =
    ["ResourceFlavor", "ClusterQueue", "LocalQueue", "Workload", "WorkloadPriorityClass"];

/// Creates the world's objects, in order, and gives owner references the UIDs that result.
pub async fn load(plane: &ControlPlane, world: &World) {
    let mut uids = HashMap::new();
    for object in &world.objects {
        let mut object = object.clone();
        let metadata = object["metadata"].as_object_mut().unwrap();
        let uid = metadata.remove("uid").unwrap();
        for owner in
            metadata.get_mut("ownerReferences").and_then(Value::as_array_mut).into_iter().flatten()
        {
            owner["uid"] = Value::clone(&uids[&owner["uid"]]);
        }
        uids.insert(uid, plane.apply(&object).await["metadata"]["uid"].clone());
    }
}

/// The API server takes a GPU request only with its limit.
pub fn with_limits(world: &mut World) -> &World {
    for job in world.objects.iter_mut().filter(|it| it["kind"] == "Job") {
        let resources = &mut job["spec"]["template"]["spec"]["containers"][0]["resources"];
        resources["limits"] = resources["requests"].clone();
    }
    world
}

fn run(plane: &ControlPlane, user: &str, args: &[&str]) -> Outcome {
    let kubeconfig = plane.kubeconfig(user);
    steward::run([&["explain", "--kubeconfig", kubeconfig.to_str().unwrap()], args].concat(), "")
}

pub fn explain(plane: &ControlPlane, user: &str, target: &str) -> Report {
    Report(run(plane, user, &[target, "-n", "team", "-o", "json"]).json())
}

/// Checks the root cause, and pastes its fix into a shell.
#[track_caller]
fn fix(plane: &ControlPlane, target: &str, reason: &str) {
    let report = explain(plane, ADMIN, target);
    assert_eq!(report.all("reason")[0], reason, "{report:?}");
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", report.fix()]).env("PATH", program("kubectl").parent().unwrap());
    shell.env("KUBECONFIG", plane.kubeconfig(ADMIN)).env("HOME", plane.scratch.path("home"));
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{}: {output:?}", report.fix());
}

/// Discovery learns of a CRD a moment after the CRD is served.
pub async fn install(plane: &ControlPlane, crds: &[Value]) {
    plane.install_crds(crds).await;
    for spec in crds.iter().map(|crd| &crd["spec"]) {
        let stored = spec["versions"].as_array().unwrap().iter().find(|it| it["storage"] == true);
        let version = format!(
            "{}/{}",
            spec["group"].as_str().unwrap(),
            stored.unwrap()["name"].as_str().unwrap()
        );
        let lists = async |url: &str, text: String| {
            plane.raw("GET", url, None).await.is_ok_and(|it| it.to_string().contains(&text))
        };
        eventually("discovery", async || {
            lists("/apis", version.clone()).await
                && lists(&format!("/apis/{version}"), spec["names"]["plural"].to_string()).await
        })
        .await;
    }
}

#[tokio::test]
async fn pasted_fixes_remove_one_cause_after_another() {
    let plane = ControlPlane::start().await;
    let stack = crds::read_objects(&repository().join("crds/datasciencestacks.yaml")).remove(0);
    install(
        &plane,
        &[crds::queue_kinds("v1beta2", &QUEUE_KINDS), vec![crds::kueue(4), stack]].concat(),
    )
    .await;
    let mut world = World::new("v1beta2");
    world
        .kueue(&["Pod"])
        .add(objects::stack(json!({"frameworks": {"disable": ["BatchJob"]}})))
        .remove("ResourceFlavor/")
        .label("Namespace/team", "kueue.openshift.io/managed", "false")
        .spec(
            "ClusterQueue/shared",
            json!({"stopPolicy": "Hold", "namespaceSelector": {"matchLabels": {"tier": "gold"}}}),
        )
        .job_in("mian", "early", cpu(1))
        .label("Job/early", "kueue.x-k8s.io/priority-class", "high")
        .remove("Workload/early")
        .job("urgent", cpu(1))
        .spec("Job/urgent", json!({"template": {"spec": {"priorityClassName": "urgent"}}}))
        .remove("Workload/urgent")
        .job("large", json!({"cpu": "9", "ephemeral-storage": "1Gi"}))
        .deployment("serving")
        .edit("Deployment/model", json!({"status": {"replicas": 1, "readyReplicas": 1}}));
    if has_dra() {
        devices::claiming(&mut world, devices::two_devices())
            .add(objects::driver_class("nic.example.com"));
    }
    load(&plane, &world).await;

    fix(&plane, "job/early", "NamespaceNotManaged");
    fix(&plane, "job/early", "FrameworkDisabled");
    let choices = &plane.get(STACK, "default").await["spec"]["components"]["kueue"]["frameworks"];
    assert_eq!(choices, &json!({"enable": ["BatchJob"]}));
    plane.delete(STACK, "default").await;
    for reason in [
        "FrameworkDisabled",
        "PriorityClassMissing",
        "LocalQueueMissing",
        "FlavorMissing",
        "QueueStopped",
        "NamespaceNotSelected",
    ] {
        fix(&plane, "job/early", reason);
    }
    assert_eq!(plane.get(JOB, "team/early").await["metadata"]["labels"][QUEUE_LABEL], "main");
    for (target, reason) in [
        ("job/urgent", "PriorityClassMissing"),
        ("job/large", "ResourceNotCovered"),
        ("job/large", "ExceedsQuota"),
        ("deploy/model", "FrameworkDisabled"),
        ("deploy/model", "LocalQueueMissing"),
    ] {
        fix(&plane, target, reason);
    }
    if has_dra() {
        fix(&plane, "job/train", "DeviceClassUnmapped");
        fix(&plane, "job/train", "ResourceNotCovered");
    }

    let left = Report(run(&plane, ADMIN, &["-A", "-o", "json"]).json());
    assert!(left.all("reason").iter().all(|reason| *reason == "Unrecognized"), "{left:?}");
    explain(&plane, ADMIN, "job/large").says("fits in queue shared");
}

pub async fn grant(plane: &ControlPlane, name: &str, rules: Value) {
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name.trim_start_matches("team/")},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": USER}],
    });
    let kind =
        if name.contains('/') { (CLUSTER_ROLE.0, "RoleBinding") } else { CLUSTER_ROLE_BINDING };
    plane
        .apply(&object(CLUSTER_ROLE, name.trim_start_matches("team/"), json!({"rules": rules})))
        .await;
    plane.apply(&object(kind, name, binding)).await;
}

#[tokio::test]
async fn a_namespace_user_is_told_what_could_not_be_seen_and_nothing_is_written() {
    let plane = ControlPlane::start().await;
    plane
        .apply_all(&[objects::managed_namespace("team"), objects::running_job("team/unserved")])
        .await;
    explain(&plane, ADMIN, "job/unserved").is(&["KueueUnavailable"]);
    plane.delete(JOB, "team/unserved").await;

    let others = vec![
        crds::open("kubeflow.org", "Notebook", "Namespaced", &["v1"]),
        crds::open("infrastructure.opendatahub.io", "HardwareProfile", "Namespaced", &["v1"]),
        crds::open("example.com", "Pipeline", "Namespaced", &["v1"]),
    ];
    install(&plane, &[crds::queue_kinds("v1beta1", &QUEUE_KINDS), others].concat()).await;
    let mut world = World::new("v1beta1");
    let waiting = condition("QuotaReserved", false, "Pending", "insufficient unused quota for cpu");
    let usage = json!([{"name": "default-flavor", "resources": [{"name": "cpu", "total": "3"}]}]);
    world
        .add(objects::managed_namespace("rivals"))
        .edit("ClusterQueue/shared", json!({"status": {"flavorsReservation": usage}}))
        .workload("secret", "main", cpu(3))
        .admit("secret", 3)
        .edit("Workload/secret", json!({"metadata": {"namespace": "rivals"}}))
        .add(object(("example.com/v1", "Pipeline"), "team/nightly", json!({})))
        .job("train", cpu(3))
        .own("Job/train", "Pipeline/nightly")
        .conditions("Workload/train", &[waiting]);
    notebooks::queued(notebooks::notebook(&mut world), "main").admit("lab", 1);
    world
        .spec("HardwareProfile/small", json!({"scheduling": {"kueue": {"localQueueName": "gpu"}}}));
    load(&plane, &world).await;

    explain(&plane, ADMIN, "pipelines/nightly")
        .is(&["WaitingForQuota"])
        .says("workload/secret in rivals");
    explain(&plane, ADMIN, "notebook/lab").is(&["StaleQueueName", "Running"]).says("queue gpu");
    assert_eq!(
        Report(run(&plane, ADMIN, &["-A", "-o", "json"]).json()).all("object"),
        ["pipeline/nightly"]
    );

    let resources = ["namespaces", "pods", "jobs", "workloads", "localqueues"];
    let rules = json!([{"apiGroups": ["", "batch", "kueue.x-k8s.io"], "resources": resources, "verbs": ["get", "list"]}]);
    grant(&plane, "team/member", rules).await;
    let as_user = async || run(&plane, USER, &["job/train", "-n", "team"]);
    let text = until("the user's rights", as_user, |outcome| {
        outcome.stdout.contains("WaitingForQuota")
            && outcome.stdout.contains("job/train  (suspended)")
    })
    .await
    .stdout;
    assert!(
        text.contains("clusterqueue/shared  (not seen)")
            && text.contains("Could not see (forbidden)"),
        "{text}"
    );
    let report = explain(&plane, USER, "job/train");
    report.is(&["WaitingForQuota"]).omits("secret");
    assert_eq!(report.0["unseen"]["ClusterQueue"], "forbidden");

    let rules = json!([{"apiGroups": ["kueue.x-k8s.io"], "resources": ["clusterqueues"], "resourceNames": ["shared"], "verbs": ["get"]}]);
    grant(&plane, "own-queue", rules).await;
    let as_user = async || explain(&plane, USER, "job/train");
    until("the right to one queue", as_user, |report| report.words().contains("2 cpu short"))
        .await
        .says("could not be seen (2)");

    for (user, args, expected) in [
        (USER, &["-A"][..], "choose one with -n"),
        (USER, &["deploy/model", "-n", "team"], "forbidden"),
        (ADMIN, &["job/trian", "-n", "team"], "did you mean train?"),
        (ADMIN, &["job/train"], "not found in namespace default"),
        (ADMIN, &["job/train", "-n", "nowhere"], "namespace nowhere does not exist"),
        (ADMIN, &["-n", "taem"], "namespace taem does not exist"),
        (USER, &["-n", "taem"], "namespace taem was not found in what could be read (forbidden)"),
        (ADMIN, &["gadget/train"], "no kind of object called gadget"),
    ] {
        let outcome = run(&plane, user, args);
        assert!(outcome.code == Some(1) && outcome.stderr.contains(expected), "{outcome:?}");
    }
    let requests = plane.requests_by(USER);
    assert!(requests.iter().any(|request| request.resource == "workloads"));
    assert!(
        requests.iter().all(|request| ["get", "list"].contains(&request.verb.as_str())
            || request.uri.ends_with("/queuereviews?&dryRun=All")),
        "{requests:?}"
    );
}

/// Each server is a pod in namespace `other` that keeps one GPU, outside Kueue.
fn with_a_server_and_a_job_on_each_node(world: &mut World, gpus_of_job: u32) {
    for node in ["a", "b"] {
        let name = format!("server-{node}");
        let patch =
            json!({"metadata": {"namespace": "other"}, "spec": {"restartPolicy": "Always"}});
        world.pod_on(node, &name, 1).edit(&format!("Pod/{name}"), patch);
        world.job_on(node, &format!("on-{node}"), gpus_of_job);
    }
}

fn deployment_of_the_servers() -> Value {
    let mut server = objects::deployment("other/server", 2);
    server["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"limits": gpus(1)});
    server
}

#[tokio::test]
async fn other_namespaces_pods_are_read_only_where_an_answer_depends_on_them() {
    let plane = ControlPlane::start().await;
    install(&plane, &crds::queue_kinds("v1beta2", &QUEUE_KINDS)).await;
    let mut world = World::new("v1beta2");
    world
        .add(objects::namespace("other"))
        .two_gpu_nodes()
        .spec("ClusterQueue/shared", json!({"resourceGroups": gpus_in(&[("default-flavor", 6)])}));
    with_a_server_and_a_job_on_each_node(&mut world, 3);
    world.job("train", gpus(4)).job("giant", gpus(16));
    load(&plane, with_limits(&mut world)).await;
    grant(
        &plane,
        "reader",
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]),
    )
    .await;
    let kubeconfig = plane.kubeconfig(USER);
    let command = |args: &[&str], input: Value| {
        let flags = ["-o", "json", "--kubeconfig", kubeconfig.to_str().unwrap()];
        steward::run([args, &flags].concat(), input.to_string())
    };
    let lists_of_all_pods =
        || plane.requests_by(USER).iter().filter(|it| it.uri.starts_with("/api/v1/pods")).count();
    eventually("the rights", async || {
        run(&plane, USER, &["job/giant", "-n", "team"]).code == Some(0)
    })
    .await;

    plane.apply(&objects::deployment("other/without-gpus", 100)).await;
    explain(&plane, USER, "job/on-a").is(&["Running"]);
    explain(&plane, USER, "job/train").is(&["WaitingForQuota"]);
    assert!(command(&["check", "-f", "-"], check::job(1, 4)).stdout.contains("Waits"));
    assert_eq!(command(&["check", "-f", "-"], check::job(1, 16)).code, Some(2));
    assert_eq!(lists_of_all_pods(), 0);

    plane.apply(&deployment_of_the_servers()).await;
    explain(&plane, USER, "job/train").waiting_helps(()).says("pod/server-a in other");
    let usage = command(&["usage"], Value::Null).json();
    assert_eq!([&usage["flavors"][0]["inUse"], &usage["flavors"][0]["outsideKueue"]], ["6", "2"]);
    assert_eq!(plane.writes_by(USER), []);
}

#[tokio::test]
async fn other_namespaces_pods_are_read_where_they_may_strand_a_job_that_is_ahead_in_line() {
    let plane = ControlPlane::start().await;
    install(&plane, &crds::queue_kinds("v1beta2", &QUEUE_KINDS)).await;
    let mut world = World::new("v1beta2");
    world.add(objects::namespace("other")).two_gpu_nodes().quota(4);
    with_a_server_and_a_job_on_each_node(&mut world, 2);
    world.job("train", gpus(1)).job("whole-node", gpus(4)).priority("whole-node", 1);
    load(&plane, with_limits(&mut world)).await;
    plane.apply(&deployment_of_the_servers()).await;

    explain(&plane, ADMIN, "job/train").waiting_helps(()).says("such as job/whole-node");

    plane.delete(("v1", "Pod"), "other/server-a").await;
    explain(&plane, ADMIN, "job/train").waiting_helps(true);
}

#[tokio::test]
async fn the_volume_claim_of_another_namespaces_job_that_is_ahead_in_line_is_looked_up() {
    let plane = ControlPlane::start().await;
    install(&plane, &crds::queue_kinds("v1beta2", &QUEUE_KINDS)).await;
    let mut world = World::new("v1beta2");
    world.add(objects::managed_namespace("other")).two_gpu_nodes().quota(4);
    world.add_queued("LocalQueue", "other/main", json!({"spec": {"clusterQueue": "shared"}}));
    world.job_on("a", "first", 4).job("train", gpus(3));
    world.job("reader", gpus(4)).priority("reader", 1).with_volume("reader");
    for address in ["Job/reader", "Workload/reader"] {
        world.edit(address, json!({"metadata": {"namespace": "other"}}));
    }
    load(&plane, with_limits(&mut world)).await;
    explain(&plane, ADMIN, "job/train").waiting_helps(()).says("such as job/reader in other");

    let spec = json!({"accessModes": ["ReadOnlyMany"], "resources": {"requests": {"storage": 1}}});
    let claim = object(("v1", "PersistentVolumeClaim"), "other/corpus", json!({"spec": spec}));
    plane.apply(&claim).await;
    explain(&plane, ADMIN, "job/train").waiting_helps(true);
}

#[tokio::test]
async fn a_cohort_that_is_read_whole_overrules_a_message_from_when_it_was_larger() {
    let plane = ControlPlane::start().await;
    install(&plane, &crds::queue_kinds("v1beta2", &QUEUE_KINDS)).await;
    let mut world = World::new("v1beta2");
    quota::with_lender(&mut world).job("train", cpu(11)).refuse("train", quota::CPU_IN_USE);
    load(&plane, &world).await;

    explain(&plane, ADMIN, "job/train").is(&["ExceedsQuota"]).says("at most 10");
}
