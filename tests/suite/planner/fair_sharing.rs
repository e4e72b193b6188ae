//! `sharing.fairSharing`.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::{
    plain_kueue::{parsed, plain, printed},
    world::{World, four_nodes, world},
};
use crate::support::{
    fleet::{COHORT, node},
    objects::{CLUSTER_QUEUE, cluster_queue, kueue},
    rig::{find, message, verdict},
};

const BETWEEN: &str = "sharing/betweenTeams";
const WITHIN: &str = "sharing/withinTeams";

fn fair(is_on: bool) -> Value {
    json!({
        "fairSharing": {"betweenTeams": is_on, "withinTeams": is_on},
        "departments": [{"name": "research"}],
        "teams": [
            {"name": "vision", "share": "50%", "department": "research"},
            {"name": "speech", "share": "12.5%", "department": "research"},
        ],
    })
}

fn config(world: &World) -> &Value {
    &world.kueue()["spec"]["config"]
}

#[test]
fn weights_follow_the_shares_and_memory_does_not_outweigh_gpus() {
    let world = four_nodes(fair(true)).applied();

    let weight = |kind, name| &world.get(kind, name)["spec"]["fairSharing"]["weight"];
    assert_eq!(
        [
            weight(CLUSTER_QUEUE, "vision"),
            weight(CLUSTER_QUEUE, "default"),
            weight(COHORT, "research")
        ],
        ["50", "37500m", "62500m"]
    );
    assert_eq!(config(&world)["preemption"]["preemptionPolicy"], "FairSharing");
    let weights = &config(&world)["admissionFairSharing"]["custom"]["resourceWeights"];
    assert_eq!(find(weights, "name", "memory")["weight"], "0");
    assert_eq!(find(&world.report()["teams"], "name", "speech")["fairShare"], "12.5%");
    assert_eq!(world.report()["changes"], json!([]));
}

#[test]
fn the_queues_get_their_part_before_kueue_restarts_once_and_lose_it_again() {
    let now = SystemTime::now();
    let asked = four_nodes(fair(false)).applied().sharing(fair(true));
    assert!(asked.plan().restarts_kueue(), "a preview shows the end");
    assert!(!asked.step_at(now).restarts_kueue());

    let with_queues = asked.stepped_at(now);
    let scope =
        |world: &World| world.get(CLUSTER_QUEUE, "vision")["spec"]["admissionScope"].clone();
    assert_eq!(scope(&with_queues)["admissionMode"], "UsageBasedAdmissionFairSharing");
    let on = with_queues.stepped_at(now);
    assert!(
        config(&on)["preemption"].is_object() && config(&on)["admissionFairSharing"].is_object()
    );
    assert_eq!(on.step_at(now).changes().next(), None);

    let off = on.sharing(fair(false)).settled_at(now);
    assert_eq!(
        [&scope(&off), &config(&off)["preemption"], &config(&off)["admissionFairSharing"]],
        [&Value::Null; 3]
    );
}

#[test]
fn each_kind_is_withheld_with_the_version_that_has_it() {
    let old = "Withheld/VersionTooOld";
    for (version, between, within) in [
        ("0.14.8", old, old),
        ("0.15.0", old, "Conflict/Drift"),
        ("0.15.5", old, "Conflict/Drift"),
        ("0.15.6", "Conflict/Drift", "Conflict/Drift"),
        ("0.16.2", old, "Conflict/Drift"),
        ("0.16.3", "Conflict/Drift", "Conflict/Drift"),
    ] {
        let report = plain(version, "").sharing(fair(true)).report();
        assert_eq!(
            [verdict(&report, BETWEEN), verdict(&report, WITHIN)],
            [between, within],
            "{version}"
        );
    }
    let report = plain("0.14.8", "").sharing(fair(true)).report();
    assert!(message(&report, BETWEEN).contains("needs Kueue 0.15.6, or 0.16.3 or later"));
    assert!(message(&report, WITHIN).contains("needs Kueue 0.15 or later"));

    let before = world(3).with(node("a", "H100", 8)).sharing(fair(true)).applied();
    assert!(
        [BETWEEN, WITHIN]
            .iter()
            .all(|subject| message(&before.report(), subject).contains("kueue-operator 1.4"))
    );
    let spec = &before.get(CLUSTER_QUEUE, "vision")["spec"];
    assert_eq!((&spec["fairSharing"], &spec["cohortName"]), (&Value::Null, &json!("research")));
}

#[test]
fn the_printed_configuration_keeps_the_rest_of_the_file_and_ends_the_drift() {
    let text = printed(&plain("0.19.2", "# ours\nnamespace: kueue-system\n").sharing(fair(true)));

    assert!(text.contains("# ours\n"), "{text}");
    assert_eq!(parsed(&text)["admissionFairSharing"]["usageHalfLifeTime"], "6h");
    let settings = text.split_once("kind: Configuration\n").unwrap().1;
    let report = plain("0.19.2", settings).sharing(fair(true)).report();
    assert_eq!([verdict(&report, BETWEEN), verdict(&report, WITHIN)], ["Enabled/Requested"; 2]);
}

#[test]
fn someone_elses_choice_stands_and_their_queues_are_named() {
    let mut theirs = cluster_queue("lab", &[("cpu", "1")]);
    theirs["spec"]["cohortName"] = "labs".into();
    let choosing = |policy| {
        let config = json!({"integrations": {"frameworks": ["BatchJob"]}, "preemption": {"preemptionPolicy": policy}});
        four_nodes(fair(true))
            .written_by("kubectl", kueue(config))
            .written_by("kubectl", theirs.clone())
            .applied()
    };

    let classical = choosing("Classical");

    assert_eq!(verdict(&classical.report(), BETWEEN), "Conflict/OwnedByOther");
    assert_eq!(config(&classical)["preemption"]["preemptionPolicy"], "Classical");
    let report = choosing("FairSharing").report();
    assert_eq!(verdict(&report, BETWEEN), "Enabled/Requested");
    assert!(message(&report, BETWEEN).ends_with("these ClusterQueues too: lab"));
}
