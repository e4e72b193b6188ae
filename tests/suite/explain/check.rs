//! `queue-steward check`, against a dump.

use serde_json::{Value, json};

use super::{
    hardware::{GPU, gpus},
    report::Report,
    world::{QUEUE_LABEL, World, container, in_both_versions},
};
use crate::support::{
    objects::{JOB, object},
    process::Scratch,
    rig::items,
    steward::{self, Outcome},
};

fn template(count: u32) -> Value {
    let mut main = container("main", gpus(count));
    main["resources"]["limits"] = gpus(count);
    json!({"spec": {"containers": [main]}})
}

fn queued(kind: (&str, &str), spec: Value) -> Value {
    object(kind, "team/new", json!({"metadata": {"labels": {QUEUE_LABEL: "main"}}, "spec": spec}))
}

pub fn job(pods: u32, count: u32) -> Value {
    queued(JOB, json!({"parallelism": pods, "template": template(count)}))
}

fn run(world: &World, manifests: &str, more: &[&str]) -> Outcome {
    let scratch = Scratch::create();
    let dump = scratch.write("cluster.json", world.dump());
    steward::run(
        [&["check", "-f", "-", "--cluster", dump.to_str().unwrap()], more].concat(),
        manifests,
    )
}

#[track_caller]
fn check(world: &World, manifests: &[Value], expected: &[&str]) -> Report {
    let input = json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string();
    let outcome = run(world, &input, &["-o", "json"]);
    let mut report: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
    let verdicts = Vec::from_iter(items(&report["verdicts"]).iter().map(|it| &it["verdict"]));
    assert_eq!(verdicts, expected, "{report:#}");
    assert_eq!(outcome.code, Some(if expected.contains(&"Never") { 2 } else { 0 }));
    Report(report["verdicts"][expected.len() - 1].take())
}

/// One GPU is free on node `a`, and four on `b`.
fn cluster(world: &mut World) -> &mut World {
    world.two_gpu_nodes().job_on("a", "first", 3)
}

#[test]
fn a_strict_line_holds_a_job_that_fits_unless_usage_may_put_it_first() {
    in_both_versions(|world| {
        cluster(world).spec("ClusterQueue/shared", json!({"queueingStrategy": "StrictFIFO"}));
        world.add_queued("LocalQueue", "team/side", json!({"spec": {"clusterQueue": "shared"}}));
        world.job_in("side", "big", gpus(8));
        check(world, &[job(1, 1)], &["Waits"]);

        let scope = json!({"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}});
        check(world.spec("ClusterQueue/shared", scope), &[job(1, 1)], &["Unknown"]);
        check(world, &[job(2, 4)], &["Waits"]);
    });
}

#[test]
fn a_job_behind_stuck_work_is_ruled_out_only_for_as_long_as_that_keeps_the_quota() {
    in_both_versions(|world| {
        world.two_gpu_nodes().unplaced_job("giant", 6).kueue(&["BatchJob"]);

        let [held, too_large] = [3, 9].map(|count| check(world, &[job(1, count)], &["Never"]).0);

        assert_eq!(held["message"], "It would not run for as long as stuck work keeps the quota.");
        assert_eq!(too_large["message"], "It would not run, however long it waited.");
    });
}

#[test]
fn quota_that_another_queues_head_may_reserve_is_not_said_to_start_a_job() {
    in_both_versions(|world| {
        let mut head = job(1, 4);
        head["metadata"]["name"] = "head".into();
        head["metadata"]["labels"][QUEUE_LABEL] = "side".into();
        check(world.beside_a_strict_queue(), &[job(1, 2)], &["Starts"]);
        check(world, &[head, job(1, 2)], &["Waits", "Unknown"]);

        world.job_in("side", "head", gpus(4));
        let report = check(world, &[job(1, 2)], &["Unknown"]);
        assert!(report.0["message"].as_str().unwrap().contains("job/head"), "{}", report.0);
        check(world, &[job(1, 1)], &["Starts"]);

        for spec in [
            json!({"queueingStrategy": "BestEffortFIFO"}),
            json!({"preemption": {"reclaimWithinCohort": "Any"}}),
        ] {
            check(world.clone().spec("ClusterQueue/strict", spec), &[job(1, 2)], &["Starts"]);
        }
        world.pod_spec("head", json!({"containers": [container("main", gpus(9))]}));
        check(world, &[job(1, 2)], &["Starts"]);
    });
}

#[test]
fn a_job_starts_waits_or_never_runs_by_the_findings_of_explain() {
    in_both_versions(|world| {
        cluster(world);
        check(world, &[job(1, 4)], &["Starts"]).is(&[]);
        check(world, &[job(4, 4)], &["Never"]).is(&["ExceedsQuota"]).waiting_helps(false);
        check(world, &[job(1, 5)], &["Never"]).is(&["FitsNoNode"]);

        world.job("earlier", gpus(4)).pod_set("earlier", json!({"count": 2}));
        let waits = check(world, &[job(2, 3)], &["Waits"]);
        waits.is(&["WaitingForQuota"]).says("job/first");
        assert_eq!(waits.0["place"], json!({"ahead": 1, "exact": true}));
        assert_eq!(
            waits.0["mostNow"],
            json!([{"flavor": "default-flavor", "resource": GPU, "amount": "5"}])
        );
    });
}

#[test]
fn free_quota_is_not_enough_without_room_on_a_node_and_unread_nodes_are_unknown() {
    in_both_versions(|world| {
        cluster(world).job_on("b", "second", 2);
        check(world, &[job(1, 3)], &["Waits"]).is(&["Fragmented"]);
        check(world.remove("Node/"), &[job(1, 3)], &["Unknown"]);
        check(world, &[job(1, 16)], &["Never"]);
        check(world.remove("ClusterQueue/"), &[job(1, 16)], &["Unknown"]);
    });
}

#[test]
fn it_names_the_work_that_it_would_preempt() {
    in_both_versions(|world| {
        cluster(world).job_on("b", "second", 4).spec("Workload/first", json!({"priority": 500}));
        world.add_queued("WorkloadPriorityClass", "urgent", json!({"value": 100}));
        let mut urgent = job(1, 4);
        urgent["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = "urgent".into();
        check(world, &[urgent.clone()], &["Waits"]);

        world.spec(
            "ClusterQueue/shared",
            json!({"preemption": {"withinClusterQueue": "LowerPriority"}}),
        );
        let starts = check(world, &[urgent], &["Starts"]);
        assert_eq!(starts.0["preempts"], json!([{"object": "job/second", "namespace": "team"}]));
    });
}

#[test]
fn manifests_are_judged_in_order_and_with_the_objects_that_come_with_them() {
    let world = &mut World::new("v1beta2");
    let claim = |name| object(("v1", "PersistentVolumeClaim"), name, json!({}));
    cluster(world).add(claim("team/other"));
    check(world, &[job(1, 4), job(1, 1), job(1, 1)], &["Starts", "Starts", "Waits"]);

    let mut mounting = job(1, 1);
    mounting["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "corpus"}}]);
    check(world, &[mounting.clone()], &["Never"]).is(&["PodsRefused"]);
    check(world, &[mounting, claim("team/corpus")], &["Starts"]);
}

#[test]
fn every_kind_with_a_pod_template_is_judged_by_all_of_its_pods() {
    let world = &mut World::new("v1beta2");
    cluster(world);
    let kinds = |pods: u32| {
        let (one, none) = (template(1), template(0));
        let replicas = json!({"replicas": pods, "template": one});
        let ray = json!({"headGroupSpec": {"template": none}, "workerGroupSpecs": [replicas]});
        let jobs = json!([{"name": "workers", "replicas": pods, "template": job(1, 1)}]);
        let kubeflow = |kind, field: &str| {
            queued(("kubeflow.org/v1", kind), json!({field: {"Worker": replicas}}))
        };
        [
            job(pods, 1),
            object(
                ("batch/v1", "CronJob"),
                "team/new",
                json!({"spec": {"jobTemplate": job(pods, 1)}}),
            ),
            queued(("v1", "Pod"), template(pods)["spec"].clone()),
            queued(("kubeflow.org/v1", "Notebook"), json!({"template": template(pods)})),
            queued(("apps/v1", "StatefulSet"), replicas.clone()),
            queued(("apps/v1", "Deployment"), json!({"template": template(pods)})),
            queued(
                ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"),
                json!({"leaderWorkerTemplate": {"size": pods, "workerTemplate": one}}),
            ),
            queued(("jobset.x-k8s.io/v1alpha2", "JobSet"), json!({"replicatedJobs": jobs})),
            kubeflow("PyTorchJob", "pytorchReplicaSpecs"),
            kubeflow("TFJob", "tfReplicaSpecs"),
            queued(
                ("kubeflow.org/v2beta1", "MPIJob"),
                json!({"mpiReplicaSpecs": {"Worker": replicas}}),
            ),
            queued(("ray.io/v1", "RayCluster"), ray.clone()),
            queued(
                ("ray.io/v1", "RayJob"),
                json!({"rayClusterSpec": ray, "submissionMode": "HTTPMode"}),
            ),
            queued(
                ("workload.codeflare.dev/v1beta2", "AppWrapper"),
                json!({"components": [{"template": job(pods, 1)}]}),
            ),
        ]
    };
    for (small, large) in kinds(4).into_iter().zip(kinds(16)) {
        println!("{}", small["kind"]);
        check(world, &[large, small], &["Never", "Starts"]);
    }
    let without_template = queued(("trainer.kubeflow.org/v1alpha1", "TrainJob"), json!({}));
    check(world, &[without_template], &["Unknown"]);
}

#[test]
fn a_notebook_is_judged_with_the_queue_and_resources_of_its_hardware_profile() {
    let world = &mut World::new("v1beta2");
    let metadata = json!({"annotations": {"opendatahub.io/hardware-profile-name": "large"}});
    let template = json!({"spec": {"containers": [{"name": "lab", "image": "lab"}]}});
    let notebook = [object(
        ("kubeflow.org/v1", "Notebook"),
        "team/lab",
        json!({"metadata": metadata, "spec": {"template": template}}),
    )];
    check(cluster(world), &notebook, &["Unknown"]);

    for (count, verdict) in [(4, "Starts"), (16, "Never")] {
        let spec = json!({
            "identifiers": [{"identifier": GPU, "defaultCount": count}],
            "scheduling": {"kueue": {"localQueueName": "main"}},
        });
        let kind = ("infrastructure.opendatahub.io/v1", "HardwareProfile");
        world.remove("HardwareProfile/").add(object(kind, "team/large", json!({"spec": spec})));
        check(world, &notebook, &[verdict]);
    }
}

#[test]
fn a_fix_never_patches_the_object_that_does_not_exist_yet() {
    let mut misdirected = job(1, 1);
    misdirected["metadata"]["labels"][QUEUE_LABEL] = "mian".into();
    let report = check(cluster(&mut World::new("v1beta2")), &[misdirected], &["Never"]);
    assert_eq!(report.says("Did you mean main?").fix(), "");
}

#[test]
fn a_file_from_windows_is_read_alike_and_bad_input_exits_1_with_its_cause() {
    let world = &mut World::new("v1beta2");
    let clean = queue_steward::client::yaml::to_string(&job(1, 4)).unwrap();
    let said = run(cluster(world), &clean, &[]).stdout;
    assert!(said.starts_with("job/new in team: Starts\n"), "{said}");
    let saved = format!("\u{feff}# mine\n---\n{clean}---\n").replace('\n', "\r\n");
    assert_eq!(run(world, &saved, &[]).stdout, said);

    for (input, expected) in [
        (String::new(), "it is empty"),
        (object(("v1", "ConfigMap"), "team/settings", json!({})).to_string(), "no job in it"),
        (queued(JOB, json!({})).to_string(), "spec.template has no containers"),
        (clean.replace("'4'", "four"), "resources.limits"),
        (clean.replace("parallelism: 1", "parallelism: many"), "parallelism"),
        (clean.replace("namespace: team", "namespace: taem"), "did you mean namespace team?"),
    ] {
        let outcome = run(world, &input, &[]);
        assert!(
            outcome.code == Some(1) && outcome.stderr.contains(expected),
            "{expected}: {outcome:?}"
        );
    }
}
