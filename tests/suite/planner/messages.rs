//! What `plan` says, word for word. After a rewording, run these with `INSTA_UPDATE=always` and read
//! the diff.

use insta::assert_snapshot;
use queue_steward::plan::render;
use serde_json::json;

use super::world::{World, mixed_fleet, world};
use crate::support::{
    fleet::{
        GPU, HOSTNAME, admitted, kueue_crds, machine_crds, machine_set, namespace, node, pod_on,
        sharing, tainted,
    },
    objects,
};

/// Without those of the frameworks, which are the same in each of these clusters.
fn decisions(world: &World) -> String {
    let plan = world.plan();
    let shown =
        plan.decisions.iter().filter(|decision| !decision.subject.starts_with("framework/"));
    let lines = shown.map(|decision| {
        format!(
            "{} {}/{}\n  {}\n",
            decision.subject, decision.outcome, decision.reason, decision.message
        )
    });
    lines.collect()
}

#[test]
fn the_text_of_a_lower_share_under_running_work() {
    let with_share = |share| json!({"sharing": sharing(&[("vision", share)])});
    let shared = world(4)
        .with_all(kueue_crds("v1beta2"))
        .with(tainted(node("h1", "H100", 8), GPU))
        .setting(with_share("50%"))
        .applied();

    let lowered =
        shared.with(admitted("detect/train", ("vision", "h100"), 4)).setting(with_share("25%"));

    assert_snapshot!(render::text(&lowered.plan()).unwrap());
}

#[test]
fn teams_that_get_less_than_they_ask_for() {
    let guarantees = json!([{"resource": GPU, "flavor": "h100", "amount": 12}]);
    let teams = json!([
        {"name": "vision", "share": "10%", "guarantees": guarantees},
        {"name": "speech", "share": "50%"},
        {"name": "search", "share": "12.5%"},
        {"name": "interns", "share": "1%"},
    ]);
    let world = mixed_fleet(json!({"sharing": {"reclaim": "Any", "teams": teams}}));

    assert_snapshot!(decisions(&world.with(namespace("detect", "vison"))));
}

#[test]
fn a_change_of_flavors_under_running_work() {
    let by = |by: &str| json!({"flavors": {"by": by}, "sharing": sharing(&[("vision", "50%")])});
    let running = [
        admitted("detect/train", ("vision", "nvidia-gpu-flavor"), 6),
        pod_on("detect/train", "h1"),
    ];

    let world = mixed_fleet(by("Vendor")).applied().with_all(running).setting(by("Pool"));

    assert_snapshot!(decisions(&world));
}

#[test]
fn a_topology_and_a_floor_beside_an_autoscaler() {
    let settings = json!({"flavors": {"topology": [HOSTNAME]}, "minimumQuota": {GPU: 40}});
    let world = mixed_fleet(settings).with_all(machine_crds()).with(machine_set("l4", "L4", 3));

    assert_snapshot!(decisions(&world));
}

#[test]
fn lost_and_tainted_nodes_beside_someone_elses_queue() {
    let before = mixed_fleet(json!({"flavors": {"by": "Vendor"}})).applied();

    let world = before
        .without(objects::NODE, "a2")
        .with(tainted(node("c2", "", 0), "dedicated"))
        .with(objects::cluster_queue("research", &[("cpu", "999")]));

    assert_snapshot!(decisions(&world));
}
