//! Arguments, input and output.

use std::process::Command;

use serde_json::json;

use super::{
    report::Report,
    world::{QUEUE_LABEL, World, cpu},
};
use crate::support::{
    objects::{deployment, managed_namespace},
    steward,
};

fn world() -> World {
    World::new("v1beta2")
}

#[test]
fn the_text_is_the_answer_then_the_fix_then_the_chain() {
    let outcome = world().job_in("mian", "train", cpu(1)).kueue(&["BatchJob"]).run(&["job/train"]);

    let expected = "\
job/train in team: LocalQueueMissing. Waiting will not help.
  LocalQueue mian does not exist in namespace team. Did you mean main?
  Fix: Put it in queue main.
    kubectl label job/train -n team kueue.x-k8s.io/queue-name=main --overwrite

job/train  (suspended)
└─ workload/train  (pending)
   └─ localqueue/mian  (missing)
";
    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(0), expected));
}

#[test]
fn kinds_are_accepted_as_kubectl_users_type_them() {
    let mut world = world();
    world.deployment("mian");
    for kind in
        ["Deployment", "deployments", "deploy", "DEPLOY", "deployment.apps", "deployments.v1.apps"]
    {
        assert_eq!(world.explain(&format!("{kind}/model")).all("object"), ["deployment/model"]);
    }
    for kind in ["wl", "kwl", "workloads.kueue.x-k8s.io", "workload.kueue", "po"] {
        world.explain(&format!("{kind}/model-a-0")).is(&["LocalQueueMissing"]);
    }
}

#[test]
fn bad_input_exits_1_and_says_what_is_wrong() {
    let mut world = world();
    world.job("train", cpu(1));
    let mut twice = world.clone();
    let mut twin = twice.at("Job/train").clone();
    twin["metadata"]["namespace"] = "other".into();
    let mut broken = world.clone();
    broken.job("odd", json!({"cpu": "lots"}));

    for (outcome, expected) in [
        (world.run(&["train"]), "KIND/NAME"),
        (world.run(&["job/trian"]), "did you mean train?"),
        (world.run(&["job.apps/train"]), "not found"),
        (world.run(&["job/train", "-n", "other"]), "not found in namespace other"),
        (world.run(&["-n", "team", "-A"]), "cannot be used with"),
        (twice.add(twin).run(&["job/train"]), "job/train in other"),
        (
            broken.run(&["job/train"]),
            "Job team/odd: spec.template.spec.containers[0].resources.requests.cpu",
        ),
        (steward::run(["explain", "-f", "no-such-file.yaml"], ""), "no-such-file.yaml"),
    ] {
        assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(1), ""), "{outcome:?}");
        assert!(outcome.stderr.contains(expected), "no {expected:?} in {outcome:?}");
    }
}

#[test]
fn without_a_name_only_what_waits_is_listed() {
    let mut world = world();
    world.running_job("first", 3).job("train", cpu(3)).deployment("mian").workload(
        "bare",
        "main",
        cpu(9),
    );
    world.add(deployment("team/unqueued", 1)).pod("unqueued-0", "Deployment/unqueued");

    let report = Report(world.run(&["-o", "json"]).json());

    assert_eq!(report.all("object"), ["deployment/model", "job/train", "workload/bare"]);
    report.is(&["LocalQueueMissing", "WaitingForQuota", "ExceedsQuota"]);
    world.add(managed_namespace("other"));
    assert!(world.run(&["-n", "other"]).stdout.starts_with("Nothing waits in namespace other."));
}

#[test]
fn a_failed_export_or_a_mistyped_namespace_is_not_taken_for_an_idle_cluster() {
    let mut busy = world();
    busy.job("train", cpu(9));
    let mut without_namespaces = busy.clone();
    without_namespaces.remove("Namespace/team");
    let explain = |input: &str| steward::run(["explain", "-f", "-"], input);
    let status =
        json!({"apiVersion": "v1", "kind": "Status", "message": "jobs is forbidden", "code": 403});

    for (outcome, expected) in [
        (explain(""), "standard input: it is empty"),
        (explain("# nothing\n---\n"), "no object"),
        (explain("apiVersion: v1\nitems: []\nkind: List\n"), "no object"),
        (explain(&status.to_string()), "jobs is forbidden"),
        (busy.run(&["-n", "taem"]), "did you mean namespace team?"),
        (busy.run(&["-n", "taem", "-o", "json"]), "namespace taem was not found in the input"),
        (busy.run(&["job/train", "-n", "taem"]), "did you mean namespace team?"),
        (without_namespaces.run(&["-n", "taem"]), "did you mean namespace team?"),
    ] {
        assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(1), ""), "{outcome:?}");
        assert!(outcome.stderr.contains(expected), "no {expected:?} in {outcome:?}");
    }
    assert!(without_namespaces.run(&["-n", "team"]).stdout.starts_with("1 waiting"));
    assert!(world().run(&[]).stdout.starts_with("Nothing that could be read waits"));
}

#[test]
fn a_long_list_is_grouped_by_cause_and_stays_short() {
    let mut world = world();
    for index in 0..60 {
        world.workload(&format!("held-{index}"), "main", cpu(1)).admit(&format!("held-{index}"), 1);
        world.workload(&format!("next-{index}"), "main", cpu(1));
        world.workload(&format!("lost-{index}"), &format!("queue-{index}"), cpu(1));
    }

    let text = world.run(&["-A"]).stdout;

    assert!(text.starts_with("120 waiting\n"), "{text}");
    assert!(text.contains("WaitingForQuota: ClusterQueue shared (60)"), "{text}");
    assert!(text.contains("LocalQueueMissing: and 55 more"), "{text}");
    assert!(text.lines().count() < 60, "{text}");
    assert_eq!(Report(world.run(&["-A", "-o", "json"]).json()).findings().len(), 120);
}

#[test]
fn odd_names_reach_kubectl_unchanged_and_the_terminal_escaped() {
    let name = "it's $(echo odd) \u{1b}[2J";
    let mut world = world();
    world.job_in("mian", name, cpu(1));
    let target = format!("job/{name}");

    let report = Report(world.run(&[&target, "--context", "my cluster", "-o", "json"]).json());
    let script = format!("kubectl() {{ printf '%s\\n' \"$@\"; }}; {}", report.fix());
    let words = Command::new("sh").args(["-c", &script]).output().unwrap().stdout;

    let label = format!("{QUEUE_LABEL}=main");
    let expected =
        ["--context", "my cluster", "label", &target, "-n", "team", &label, "--overwrite"];
    assert_eq!(String::from_utf8(words).unwrap().lines().collect::<Vec<_>>(), expected);
    assert!(!world.run(&[&target]).stdout.contains('\u{1b}'));
}
