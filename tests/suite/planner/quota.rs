//! Floors, limits, tolerations, and quota that is not ours.

use serde_json::{Value, json};

use super::{
    queues::{queued, quota_of, tainted},
    world::World,
};
use crate::support::{
    objects::{self, CLUSTER_QUEUE, FLAVOR, NODE, STACK, node, object},
    rig::{condition, items, message, quotas, verdict},
};

const GPU: &str = "nvidia.com/gpu";

fn floored(world: World, floors: Value) -> World {
    world.setting(json!({"minimumQuota": floors, "capacity": {"lossDelay": "0s"}}))
}

fn offered(mut object: Value) -> Value {
    object["metadata"]["annotations"]["queue-steward.io/adopt"] = "true".into();
    object
}

fn with_gpus() -> World {
    queued().with(node("gpu", json!({GPU: "8"})))
}

#[test]
fn a_toleration_of_another_value_or_effect_does_not_count() {
    let mut gpu_node = node("gpu", json!({GPU: "8"}));
    gpu_node["spec"]["taints"] = json!([{"key": GPU, "value": "present", "effect": "NoSchedule"}]);
    for (toleration, tolerates) in [
        (json!({"key": GPU, "value": "true"}), false),
        (json!({"key": GPU, "operator": "Exists", "effect": "NoExecute"}), false),
        (json!({"key": GPU, "value": "present", "effect": "NoSchedule"}), true),
        (json!({"operator": "Exists"}), true),
    ] {
        let flavor =
            object(FLAVOR, "nvidia-gpu-flavor", json!({"spec": {"tolerations": [toleration]}}));
        let world = queued().with(gpu_node.clone());

        let theirs = world.clone().written_by("admin", flavor.clone()).report();
        let adopted = world.written_by("admin", offered(flavor)).applied();

        let said = message(&theirs, "flavor/nvidia-gpu-flavor");
        assert_eq!(said.contains("nvidia.com/gpu=present:NoSchedule"), !tolerates, "{said}");
        let added = &items(&adopted.get(FLAVOR, "nvidia-gpu-flavor")["spec"]["tolerations"])[1..];
        let expected = (!tolerates).then(|| json!({"key": GPU, "operator": "Exists"}));
        assert_eq!(added, expected.as_slice(), "{toleration}");
    }
}

#[test]
fn a_flavor_with_a_topology_is_never_edited() {
    let spec = json!({"topologyName": "racks", "nodeLabels": {"a": "b"}});
    let flavor = offered(object(FLAVOR, "nvidia-gpu-flavor", json!({"spec": spec})));
    let gpu_node = tainted(node("gpu", json!({GPU: "8"})), GPU, "NoSchedule");

    let report = queued().with(gpu_node).written_by("admin", flavor).report();

    assert_eq!(verdict(&report, "flavor/nvidia-gpu-flavor"), "Conflict/Drift");
    assert!(!report["objects"].to_string().contains("tolerations"));
}

#[test]
fn every_amd_partition_gets_amds_flavor_and_toleration() {
    let partitions =
        json!({"amd.com/dpx_nps2": "2", "amd.com/tpx_nps1": "3", "amd.com/qpx_nps4": "4"});
    let world =
        queued().with(tainted(node("amd", partitions), "amd.com/gpu", "NoSchedule")).applied();

    let all = quotas(world.get(CLUSTER_QUEUE, "default"));
    assert_eq!(all.keys().filter(|(flavor, _)| flavor == "amd-gpu-flavor").count(), 3);
    assert_eq!(world.get(FLAVOR, "amd-gpu-flavor")["spec"]["tolerations"][0]["key"], "amd.com/gpu");
}

#[test]
fn a_floor_for_pods_caps_nothing_and_lifts_the_cap_that_it_once_set() {
    let asked = floored(queued(), json!({"pods": 10}));
    let mut capped = objects::cluster_queue("default", &[("cpu", "4"), ("pods", "10")]);
    capped["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "queue-steward"});

    assert_eq!(quota_of(&asked, "pods"), "");
    assert_eq!(quota_of(&asked.written_by("queue-steward", capped), "pods"), "");
}

#[test]
fn a_floor_raises_an_adopted_cap_on_pods_only_while_it_is_set() {
    let theirs = offered(objects::cluster_queue("default", &[("cpu", "4"), ("pods", "5")]));
    let raised = floored(queued(), json!({"pods": 10})).written_by("admin", theirs).applied();

    assert_eq!(quota_of(&raised, "pods"), "10");
    assert_eq!(quota_of(&floored(raised, json!({})), "pods"), "5");
}

#[test]
fn a_likely_typo_in_a_floor_is_flagged_and_real_names_are_not() {
    let real = ["amd.com/gpu", "nvidia.com/mig-2g.5gb", "hugepages-1Mi", "example.org/licence"];
    let floors: Value =
        real.iter().chain(&["nvidia.com/gpus", "memroy"]).map(|name| (*name, json!(4))).collect();
    let world =
        with_gpus().with(node("b", json!({"nvidia.com/mig-1g.5gb": 7, "hugepages-2Mi": 1})));

    let report = floored(world, floors).report();

    assert_eq!(verdict(&report, "quota/nvidia.com/gpus"), "Conflict/UnknownResource");
    assert!(message(&report, "quota/nvidia.com/gpus").ends_with("Did you mean nvidia.com/gpu?"));
    assert!(message(&report, "quota/memroy").ends_with("Did you mean memory?"));
    for name in real {
        assert_eq!(verdict(&report, &format!("quota/{name}")), "Enabled/Requested");
    }
}

#[test]
fn what_only_a_floor_brought_leaves_with_it() {
    let before = with_gpus().applied();
    let floors = json!({"nvidia.com/gpus": 16, "amd.com/gpu": 4});
    let during = floored(before.clone(), floors).applied();
    assert_eq!(quota_of(&during, "amd.com/gpu"), "4");

    let after = floored(during, json!({})).applied();

    for (kind, name) in [(CLUSTER_QUEUE, "default"), (FLAVOR, "nvidia-gpu-flavor")] {
        assert_eq!(after.get(kind, name), before.get(kind, name));
    }
}

#[test]
fn a_resource_outlasts_its_floor_while_it_is_held_or_once_a_node_has_had_it() {
    let during = floored(queued(), json!({GPU: 4})).applied();
    let usage = json!([{"name": "nvidia-gpu-flavor", "resources": [{"name": GPU, "total": "1"}]}]);
    let held = floored(during.clone(), json!({}))
        .edit(CLUSTER_QUEUE, "default", |queue| queue["status"]["flavorsReservation"] = usage);
    let once_real = during.with(node("gpu", json!({GPU: "2"}))).applied().without(NODE, "gpu");

    assert_eq!(quota_of(&held, GPU), "0");
    // Applying drops the status, as if the holder had ended.
    assert_eq!(quota_of(&held.applied(), GPU), "");
    assert_eq!(quota_of(&floored(once_real.applied(), json!({})), GPU), "0");
}

#[test]
fn a_typo_in_a_queue_that_has_no_record_of_floors_leaves_when_it_is_reverted() {
    let unrecorded = floored(with_gpus(), json!({"nvidia.com/gpus": 16})).applied().edit(
        CLUSTER_QUEUE,
        "default",
        |queue| queue["metadata"]["annotations"] = json!({}),
    );
    let report = unrecorded.report();
    assert_eq!(report["changes"], json!([]));

    let reverted = floored(unrecorded, json!({}))
        .edit(STACK, "default", |stack| stack["status"]["decisions"] = report["decisions"].clone());

    assert_eq!(quota_of(&reverted, "nvidia.com/gpus"), "");
}

#[test]
fn adoption_keeps_limits_and_a_lending_limit_is_cut_only_while_the_quota_is_below_it() {
    let mut theirs = offered(objects::cluster_queue("default", &[("cpu", "20")]));
    theirs["spec"]["cohortName"] = "all".into();
    let cpu = "/spec/resourceGroups/0/flavors/0/resources/0";
    *theirs.pointer_mut(cpu).unwrap() =
        json!({"name": "cpu", "nominalQuota": "20", "lendingLimit": "6", "borrowingLimit": "9"});
    let limits = |world: &World| {
        let quota = world.get(CLUSTER_QUEUE, "default").pointer(cpu).unwrap();
        json!([quota["nominalQuota"], quota["lendingLimit"], quota["borrowingLimit"]])
    };

    let adopted = queued().written_by("admin", theirs).applied();
    let grown = adopted.clone().with(node("b", json!({"cpu": "12"}))).applied();

    assert_eq!(limits(&adopted), json!(["4", "4", "9"]));
    assert_eq!(adopted.plan().changes().count(), 0);
    assert_eq!(limits(&grown), json!(["16", "6", "9"]));
}

#[test]
fn quota_that_is_not_ours_is_reported_with_both_numbers_unless_the_queues_add_up() {
    let edited = |gpus| {
        let queue = objects::cluster_queue("default", &[("cpu", "4"), (GPU, gpus)]);
        with_gpus().applied().written_by("admin", queue)
    };

    for gpus in ["5", "50"] {
        let report = edited(gpus).report();
        assert_eq!(condition(&report, "QueuesReady"), "False/Drift");
        let expected = format!("ClusterQueue default has a quota of {gpus}, and the cluster has 8");
        assert_eq!(message(&report, "quota/nvidia.com/gpu"), expected);
    }
    let divided = edited("5").written_by("admin", objects::cluster_queue("team", &[(GPU, "3")]));
    for world in [edited("8"), divided] {
        assert_eq!(condition(&world.report(), "QueuesReady"), "True/InStep");
    }
}
