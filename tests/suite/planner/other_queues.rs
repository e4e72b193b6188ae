//! ClusterQueues that are someone else's, over the same nodes as ours.

use serde_json::{Value, json};

use super::world::{World, mixed_fleet};
use crate::support::{
    fleet::{GPU, MODEL, labelled, node, sharing},
    objects::{self, CLUSTER_QUEUE, FLAVOR, object},
    rig::{condition, verdict},
};

/// A queue with `gpus` in a flavor of its name, which has these labels.
fn theirs(name: &str, gpus: u32, labels: Value) -> [Value; 2] {
    let mut queue = objects::cluster_queue(name, &[(GPU, &gpus.to_string())]);
    queue["spec"]["resourceGroups"][0]["flavors"][0]["name"] = name.into();
    [queue, object(FLAVOR, name, json!({"spec": {"nodeLabels": labels}}))]
}

fn gpus(world: World) -> String {
    world.applied().quota("default", GPU).replace("default-flavor=0 ", "")
}

#[test]
fn their_quota_comes_off_the_pools_that_their_flavor_selects() {
    let world = mixed_fleet(json!({})).with(labelled(node("a1", "A100", 4), "rack", "1"));
    let beside = |amount, labels| gpus(world.clone().with_all(theirs("research", amount, labels)));

    assert_eq!(beside(6, json!({MODEL: "H100"})), "a100=8 h100=2");
    assert_eq!(beside(99, json!({"rack": "1"})), "a100=4 h100=8");
    assert_eq!(beside(8, json!({"rack": "elsewhere"})), "a100=8 h100=8");
    assert_eq!(beside(8, json!({})), "a100=4 h100=4");
}

#[test]
fn gpus_in_a_flavor_named_as_that_of_our_cpu_nodes_come_off_too() {
    let tutorial = objects::cluster_queue("research", &[(GPU, "4")]);

    assert_eq!(gpus(mixed_fleet(json!({})).with(tutorial)), "a100=6 h100=6");
}

#[test]
fn teams_share_what_is_left() {
    let world = mixed_fleet(json!({"sharing": sharing(&[("vision", "50%")])}));

    let world = world.with_all(theirs("research", 4, json!({MODEL: "H100"}))).applied();

    assert_eq!(world.quota("vision", GPU), "default-flavor=0 a100=4 h100=2");
}

#[test]
fn a_queue_of_multikueue_stands_for_no_hardware_here() {
    let [mut queue, flavor] = theirs("remote", 8, json!({}));
    queue["spec"]["admissionChecksStrategy"] = json!({"admissionChecks": [{"name": "dispatch"}]});
    let spec = json!({"spec": {"controllerName": "kueue.x-k8s.io/multikueue"}});
    let check = object((CLUSTER_QUEUE.0, "AdmissionCheck"), "dispatch", spec);

    assert_eq!(gpus(mixed_fleet(json!({})).with_all([queue, flavor, check])), "a100=8 h100=8");
}

#[test]
fn a_queue_of_ours_that_is_in_use_is_not_left_with_nothing() {
    let half = mixed_fleet(json!({})).with_all(theirs("research", 8, json!({}))).applied();
    let all = half.with_all(theirs("research", 16, json!({})));
    assert_eq!(condition(&all.report(), "Ready"), "True/InStep");
    assert_eq!(gpus(all.clone()), "a100=0 h100=0");

    let usage = json!([{"name": "a100", "resources": [{"name": GPU, "total": "1"}]}]);
    let in_use =
        all.edit(CLUSTER_QUEUE, "default", |it| it["status"]["flavorsReservation"] = usage);

    let report = in_use.report();
    assert_eq!(verdict(&report, "quota/nvidia.com/gpu"), "Withheld/WouldDisrupt");
    assert_eq!(condition(&report, "Ready"), "False/WouldDisrupt");
    assert_eq!(gpus(in_use), "a100=4 h100=4");
}
