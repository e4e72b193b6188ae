use serde_json::{Value, json};

use super::world::{World, world};
use crate::support::{
    crds,
    objects::{
        self, CLUSTER_QUEUE, FLAVOR, LOCAL_QUEUE, NAMESPACE, NODE, RESOURCE_SLICE, counters_gate,
        device_class, driver_class, managed_namespace, node, partitioned_slice, slice,
    },
    rig::{condition, items, message, quota, quotas, text, verdict},
};

const GPU: &str = "gpu.example.com";

pub fn queued() -> World {
    world(5)
        .asking(json!({"autoCreateQueues": true, "capacity": {"lossDelay": "0s"}}))
        .with_all(crds::queues("v1beta2"))
        .with(node("a", json!({"cpu": "4", "pods": "250"})))
}

pub fn quota_of(world: &World, resource: &str) -> String {
    quota(world.clone().applied().get(CLUSTER_QUEUE, "default"), resource)
}

pub fn tainted(mut node: Value, key: &str, effect: &str) -> Value {
    node["spec"]["taints"] = json!([{"key": key, "effect": effect}]);
    node
}

fn in_pool(mut slice: Value, name: &str, generation: u32, count: u32) -> Value {
    slice["metadata"]["name"] = name.into();
    slice["spec"]["pool"] =
        json!({"name": "a", "generation": generation, "resourceSliceCount": count});
    slice
}

#[test]
fn quota_is_the_exact_sum_without_control_plane_and_infra_nodes() {
    let offering = |name| {
        node(name, json!({"cpu": "1500m", "memory": "1Ei", "rdma/ib": "2", "hugepages-2Mi": "0"}))
    };
    let world = queued().with_all([
        tainted(offering("cordoned"), "node.kubernetes.io/unschedulable", "NoSchedule"),
        tainted(offering("shy"), "node-role.kubernetes.io/infra", "PreferNoSchedule"),
        tainted(offering("infra"), "node-role.kubernetes.io/infra", "NoSchedule"),
        tainted(offering("evicting"), "node-role.kubernetes.io/infra", "NoExecute"),
        tainted(offering("master"), "node-role.kubernetes.io/control-plane", "NoSchedule"),
    ]);

    let got = ["cpu", "memory", "ephemeral-storage", "rdma/ib", "hugepages-2Mi", "pods"]
        .map(|name| quota_of(&world, name));

    assert_eq!(got, ["7", "2Ei", "0", "4", "", ""]);
}

#[test]
fn each_vendor_gets_a_flavor_that_tolerates_its_taints() {
    let mig =
        tainted(node("mig", json!({"nvidia.com/mig-1g.5gb": "7"})), "nvidia.com/gpu", "NoSchedule");
    let world = queued()
        .with(mig)
        .with(tainted(node("amd", json!({"amd.com/gpu": "8"})), "team", "NoSchedule"))
        .applied();
    let tolerated = |flavor| {
        items(&world.get(FLAVOR, flavor)["spec"]["tolerations"])
            .iter()
            .map(|one| text(&one["key"]))
            .collect::<Vec<_>>()
    };

    assert_eq!(
        world.get(CLUSTER_QUEUE, "default")["spec"]["resourceGroups"][0]["flavors"][0]["name"],
        "default-flavor"
    );
    assert_eq!(world.get(FLAVOR, "default-flavor")["spec"], json!({}));
    assert_eq!(tolerated("nvidia-gpu-flavor"), ["nvidia.com/gpu", "nvidia.com/mig-1g.5gb"]);
    assert_eq!(tolerated("amd-gpu-flavor"), ["amd.com/gpu"]);
}

#[test]
fn minimum_quota_is_a_floor_and_covers_what_no_node_has() {
    let world = queued()
        .asking(
            json!({"autoCreateQueues": true, "minimumQuota": {"cpu": "2", "nvidia.com/gpu": 64}}),
        )
        .applied();
    let all = quotas(world.get(CLUSTER_QUEUE, "default"));

    assert_eq!(quota_of(&world, "cpu"), "4");
    assert_eq!(all[&("nvidia-gpu-flavor".into(), "nvidia.com/gpu".into())].to_string(), "64");
}

#[test]
fn a_resource_once_covered_stays_covered() {
    let world = queued().with(node("b", json!({"amd.com/gpu": "8"}))).applied().without(NODE, "b");

    assert_eq!(quota_of(&world, "amd.com/gpu"), "0");
}

#[test]
fn nothing_is_counted_twice_under_one_name() {
    let class = |name| {
        let mut class = device_class(name, "device.driver == 'gpu.example.com'");
        class["spec"]["extendedResourceName"] = "example.com/gpu".into();
        class
    };
    let both_ways = [node("b", json!({"example.com/gpu": "4"})), slice("b", GPU, 4)];
    let world =
        queued().with_all([class("one"), class("two"), slice("a", GPU, 2)]).with_all(both_ways);

    assert_eq!(quota_of(&world, "example.com/gpu"), "6");
}

#[test]
fn a_pool_counts_at_its_highest_generation_and_cannot_fall_while_incomplete() {
    let counted =
        queued().with(driver_class(GPU)).with(in_pool(slice("a", GPU, 4), "old", 1, 1)).applied();

    assert_eq!(quota_of(&counted.clone().with(in_pool(slice("a", GPU, 3), "new", 2, 1)), GPU), "3");
    assert_eq!(
        quota_of(&counted.clone().with(in_pool(slice("a", GPU, 4), "twin", 1, 1)), GPU),
        "4"
    );
    assert_eq!(quota_of(&counted.clone().with(in_pool(slice("a", GPU, 0), "new", 2, 2)), GPU), "4");
    assert_eq!(quota_of(&counted.with(in_pool(slice("a", GPU, 6), "new", 2, 2)), GPU), "6");
}

#[test]
fn a_counter_adds_the_sets_that_devices_draw_on_even_from_another_slice() {
    let (mut devices, mut counters) = (partitioned_slice("a", GPU), partitioned_slice("a", GPU));
    devices["spec"]["sharedCounters"] = json!([]);
    counters["spec"]["devices"] = json!([]);
    let unused = json!({"name": "unused", "counters": {"memory": {"value": "1Ti"}}});
    counters["spec"]["sharedCounters"].as_array_mut().unwrap().push(unused);
    let pool = [in_pool(devices, "devices", 1, 2), in_pool(counters, "counters", 1, 2)];
    let world = queued()
        .with_all([counters_gate(true), driver_class(GPU), partitioned_slice("b", GPU)])
        .with_all(pool);

    assert_eq!(quota_of(&world, "gpu.example.com/memory"), "160Gi");
    let without_counters = world.with(counters_gate(false));
    assert_eq!(quota_of(&without_counters, GPU), "6");
    assert!(
        message(&without_counters.report(), "deviceclass/gpu.example.com").contains("upper bound")
    );
}

#[test]
fn a_device_that_allows_multiple_allocations_is_not_rationed() {
    let shared =
        |slice: &mut Value| slice["spec"]["devices"][0]["allowMultipleAllocations"] = true.into();
    let world = queued().with_all([driver_class("dra.net"), slice("a", "dra.net", 1)]).edit(
        RESOURCE_SLICE,
        "a-dra.net",
        shared,
    );

    assert_eq!(quota_of(&world, "dra.net"), "1M");
}

#[test]
fn a_selector_that_cannot_be_evaluated_leaves_the_count_unknown_and_the_quota_standing() {
    let counted = queued().with_all([driver_class(GPU), slice("a", GPU, 4)]).applied();

    let world = counted.with(device_class(GPU, "device.attributes['gpu.example.com'].absent == 1"));

    assert_eq!(world.plan().changes().count(), 0);
    assert_eq!(verdict(&world.report(), "quota/gpu.example.com"), "Withheld/CountUnknown");
    assert!(message(&world.report(), "deviceclass/gpu.example.com").contains("count is unknown"));
}

#[test]
fn a_group_takes_sixteen_resources_before_kueue_0_14() {
    let many: Value =
        (0..20).map(|index| (format!("example.org/r{index:02}"), json!("1"))).collect();
    let report = |minor| {
        world(minor)
            .asking(json!({"autoCreateQueues": true}))
            .with(node("a", many.clone()))
            .report()
    };

    assert_eq!(verdict(&report(1), "quota/example.org/r13"), "Withheld/LimitExceeded");
    assert_eq!(condition(&report(2), "QueuesReady"), "True/InStep");
}

#[test]
fn files_without_nodes_lower_no_quota() {
    let report = queued().applied().without(NODE, "a").report();

    assert_eq!(report["changes"], json!([]));
    assert!(report["notes"].to_string().contains("no Node"));
}

#[test]
fn a_changed_name_creates_no_second_queue() {
    let kept = queued().with(managed_namespace("team")).applied();
    let renamed =
        |field: &str| kept.clone().asking(json!({"autoCreateQueues": true, field: "new"}));

    let cluster_queue = renamed("defaultClusterQueueName")
        .with_all([node("b", json!({"cpu": "1"})), managed_namespace("late")])
        .applied();
    assert!(cluster_queue.get(CLUSTER_QUEUE, "new").is_null());
    assert_eq!(quota_of(&cluster_queue, "cpu"), "5");
    assert_eq!(cluster_queue.get(LOCAL_QUEUE, "late/default")["spec"]["clusterQueue"], "default");
    assert_eq!(verdict(&cluster_queue.report(), "clusterqueue/new"), "Conflict/Drift");

    let local_queue = renamed("defaultLocalQueueName").report();
    assert_eq!(local_queue["changes"], json!([]));
    assert_eq!(verdict(&local_queue, "localqueue/team/default"), "Conflict/Drift");
}

#[test]
fn a_copy_of_our_queue_is_not_ours() {
    let mut copy = objects::cluster_queue("a-copy", &[("cpu", "1")]);
    copy["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "queue-steward"});

    assert_eq!(quota_of(&queued().written_by("kubectl", copy), "cpu"), "3");
}

#[test]
fn unmanaged_creates_once_and_turning_queues_off_deletes_nothing() {
    let unmanaged = json!({"managementState": "Unmanaged", "autoCreateQueues": true});
    let created = queued().asking(unmanaged).with(managed_namespace("team")).applied();
    assert!(!created.get(LOCAL_QUEUE, "team/default").is_null());

    let changed =
        created.with(node("b", json!({"amd.com/gpu": "1"}))).with(objects::namespace("team"));

    assert_eq!(changed.plan().changes().count(), 0);
    assert_eq!(verdict(&changed.report(), "clusterqueue/default"), "Conflict/Drift");
    assert_eq!(verdict(&changed.report(), "quota/amd.com/gpu"), "Withheld/NotCovered");
    assert_eq!(changed.asking(json!({})).plan().changes().count(), 0);
}

#[test]
fn a_terminating_namespace_or_one_that_said_no_gets_nothing() {
    let leaving = |namespace: &mut Value| {
        namespace["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into()
    };
    let labels = json!({"metadata": {"labels": {"kueue-managed": "true", "kueue.openshift.io/managed": "false"}}});
    let world = queued().applied().with(objects::object(NAMESPACE, "no", labels));

    assert_eq!(
        world
            .with(managed_namespace("team"))
            .edit(NAMESPACE, "team", leaving)
            .plan()
            .changes()
            .count(),
        0
    );
}

#[test]
fn only_a_local_queue_named_default_waits_for_unqueued_deployments() {
    let serving = queued().with(managed_namespace("team")).with(objects::deployment("team/web", 1));
    let report = serving.report();

    assert_eq!(verdict(&report, "localqueue/team/default"), "Withheld/WouldDisrupt");
    assert_eq!(
        [condition(&report, "QueuesReady"), condition(&report, "Ready")],
        ["False/WouldDisrupt", "True/InStep"]
    );
    let named = serving
        .asking(json!({"autoCreateQueues": true, "defaultLocalQueueName": "main"}))
        .applied();
    assert!(!named.get(LOCAL_QUEUE, "team/main").is_null());
}

#[test]
fn a_cluster_queue_that_can_admit_nothing_is_reported_whoever_keeps_it() {
    let unselective = |world: World| {
        let world = world.edit(CLUSTER_QUEUE, "default", |queue| {
            queue["spec"]["namespaceSelector"] = Value::Null
        });
        assert_eq!(world.plan().changes().count(), 0);
        condition(&world.report(), "QueuesReady")
    };
    let ours = queued().applied();
    let theirs =
        ours.clone().written_by("admin", objects::cluster_queue("default", &[("cpu", "4")]));

    assert_eq!(condition(&theirs.report(), "QueuesReady"), "True/InStep");
    assert_eq!([ours, theirs.clone()].map(unselective), ["False/NamespaceNotSelected"; 2]);
    let report = theirs.without(FLAVOR, "default-flavor").report();
    assert_eq!(verdict(&report, "flavor/default-flavor"), "Withheld/DependencyMissing");
}
