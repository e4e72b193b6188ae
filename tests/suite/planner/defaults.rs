//! A stack with no settings: flavors by pool, wherever that does no worse than by vendor.

use std::time::{Duration, SystemTime};

use queue_steward::{cluster::RunningOperator, plan};
use serde_json::{Value, json};

use super::world::{World, mixed_fleet, to_json, world};
use crate::support::{
    crds,
    fleet::{
        GPU, NODE_POOL, cordoned, daemon_set, kueue_crds, labelled, machine_crds, machine_set,
        node, of_machine_set, sharing, tainted,
    },
    objects::{self, CLUSTER_QUEUE, FLAVOR, NODE, object},
    rig::{condition, message, text, verdict},
};

const BY_POOL: &str = "default-flavor=0 a100=8 h100=8";
const BY_VENDOR: &str = "nvidia-gpu-flavor=16";
const CHOICE: &str = "capacity/flavors.by";
const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

fn fleet(minor: u32, nodes: impl IntoIterator<Item = Value>) -> World {
    world(minor).with_all(kueue_crds("v1beta2")).with_all(nodes).setting(json!({}))
}

fn gpus(world: &World) -> String {
    world.quota("default", GPU)
}

fn node_pool(limits: Value) -> [Value; 2] {
    let startup = json!([{"key": "example.com/warming", "effect": "NoSchedule"}]);
    let spec = json!({"limits": limits, "template": {"spec": {"startupTaints": startup}}});
    [
        crds::open("karpenter.sh", NODE_POOL.1, "Cluster", &["v1"]),
        object(NODE_POOL, "gpu", json!({"spec": spec})),
    ]
}

fn of_node_pool(node: Value) -> Value {
    labelled(node, "karpenter.sh/nodepool", "gpu")
}

#[test]
fn quota_is_by_pool_and_counts_only_what_jobs_can_get() {
    let agent = daemon_set("agent", "1", json!({}));
    let more = [agent, cordoned(node("a2", "A100", 4)), machine_set("l4", "L4", 2)];

    let world = mixed_fleet(json!({})).with_all(machine_crds()).with_all(more).applied();

    assert_eq!(gpus(&world), "default-flavor=0 a100=4 h100=8 l4=8");
    assert_eq!(world.quota("default", "cpu"), "default-flavor=15 a100=15 h100=15 l4=62");
}

#[test]
fn a_pool_without_a_model_is_told_apart_by_a_label_that_only_its_nodes_have() {
    let cpu = labelled(node("c", "", 0), INSTANCE_TYPE, "m5");
    let typed = labelled(node("g", "", 4), INSTANCE_TYPE, "g5");
    let marked = labelled(typed.clone(), "nvidia.com/gpu.present", "true");

    let by_mark = fleet(3, [cpu.clone(), marked]).applied();
    assert_eq!(gpus(&by_mark), "default-flavor=0 nvidia-gpu-flavor-gpu.present=4");

    let by_type = fleet(5, [cpu.clone(), typed.clone()]).applied();
    assert_eq!(
        by_type.get(FLAVOR, "nvidia-gpu-flavor-g5")["spec"]["nodeLabels"],
        json!({INSTANCE_TYPE: "g5"})
    );
    let starting = labelled(node("new", "", 0), INSTANCE_TYPE, "g5");
    assert_eq!(
        by_type.with(starting).applied().quota("default", "cpu"),
        "default-flavor=16 nvidia-gpu-flavor-g5=32"
    );

    // This Kueue would close the cpu nodes' flavor to a job that selects their instance type.
    assert_eq!(gpus(&fleet(3, [cpu, typed]).applied()), "nvidia-gpu-flavor=4");
}

#[test]
fn with_no_such_label_flavors_are_by_vendor_until_the_advice_is_followed() {
    let world = mixed_fleet(json!({})).with(node("odd", "", 2)).applied();
    assert_eq!(gpus(&world), "nvidia-gpu-flavor=18");
    let report = world.report();
    assert_eq!(
        (verdict(&report, CHOICE), condition(&report, "Ready")),
        ("Fallback/LabelMissing".into(), "True/InStep".into())
    );
    assert!(
        message(&report, CHOICE)
            .contains("of odd apart. Give each the label nvidia.com/gpu.product=")
    );

    assert_eq!(gpus(&world.with(node("odd", "T4", 2)).applied()), format!("{BY_POOL} t4=2"));
}

#[test]
fn a_node_that_is_booting_does_not_change_the_choice_and_one_that_stays_unlabelled_does() {
    let at = |minutes: u64| SystemTime::UNIX_EPOCH + Duration::from_secs(60 * minutes);
    let booting = mixed_fleet(json!({})).applied().with(node("first", "", 2)).stepped_at(at(0));

    let next = booting.with(node("first", "H100", 2)).with(node("second", "", 2)).stepped_at(at(9));
    let later = next.stepped_at(at(18));
    assert_eq!(gpus(&later), "default-flavor=0 a100=8 h100=10 nvidia-gpu-flavor=2");

    assert_eq!(gpus(&later.stepped_at(at(19))), "nvidia-gpu-flavor=20");
}

#[test]
fn unlabelled_gpus_that_scale_to_zero_stay_by_vendor() {
    let world = fleet(5, [node("c", "", 0), node("g", "", 4)]).applied();

    assert!(gpus(&world.without(NODE, "g").applied()).starts_with("nvidia-gpu-flavor="));
}

#[test]
fn hardware_to_come_whose_labels_are_unknown_keeps_flavors_by_vendor() {
    let mut undeclared = machine_set("l4", "L4", 3);
    undeclared["spec"] = json!({});
    let scaled_up = mixed_fleet(json!({}))
        .with_all(machine_crds())
        .with(undeclared)
        .with_all(of_machine_set(node("l", "L4", 4), "l4"));
    let floored = mixed_fleet(json!({"minimumQuota": {GPU: 28}}));

    for (world, cause) in [(scaled_up, "MachineSet default/l4"), (floored, "minimumQuota")] {
        assert!(message(&world.report(), CHOICE).contains(cause));
        assert_eq!(gpus(&world.applied()), "nvidia-gpu-flavor=28");
    }
}

#[test]
fn an_upgrade_moves_to_pools_unless_something_of_an_administrators_names_the_old_flavors() {
    let old = mixed_fleet(json!({"flavors": {"by": "Vendor"}})).applied().setting(json!({}));
    assert_eq!(gpus(&old.clone().applied()), BY_POOL);

    let checked = old.clone().edit(CLUSTER_QUEUE, "default", |queue| {
        let check = json!({"name": "provision", "onFlavors": ["nvidia-gpu-flavor"]});
        queue["spec"]["admissionChecksStrategy"] = json!({"admissionChecks": [check]});
    });
    let edited = old.clone().edit(FLAVOR, "nvidia-gpu-flavor", |flavor| {
        flavor["spec"]["tolerations"] = json!([{"key": "spot", "operator": "Exists"}]);
    });
    let mut teams = sharing(&[("vision", "0%")]);
    teams["teams"][0]["guarantees"] =
        json!([{"resource": GPU, "flavor": "nvidia-gpu-flavor", "amount": 0}]);
    let guaranteed = old.setting(json!({"sharing": teams}));
    for (world, cause) in
        [(checked, "admission check"), (edited, "tolerations"), (guaranteed, "guarantee")]
    {
        let report = world.report();
        assert_eq!(verdict(&report, CHOICE), "Withheld/WouldDisrupt");
        assert!(message(&report, CHOICE).contains(cause));
        assert_eq!(gpus(&world.applied()), BY_VENDOR);
    }
}

#[test]
fn beside_an_autoscaler_an_empty_pool_has_quota_only_if_its_group_declares_its_labels() {
    let status = object(("v1", "ConfigMap"), "kube-system/cluster-autoscaler-status", json!({}));
    let emptied = mixed_fleet(json!({})).applied().without(NODE, "h1");

    assert_eq!(gpus(&emptied.clone().applied()), BY_POOL);
    assert_eq!(gpus(&emptied.clone().with(status).applied()), "default-flavor=0 a100=8 h100=0");
    let declared = emptied.with_all(machine_crds()).with(machine_set("h", "H100", 1));
    assert_eq!(gpus(&declared.applied()), BY_POOL);
}

#[test]
fn a_node_pool_that_is_limited_only_in_gpus_starts_and_stays_one_flavor_as_it_grows() {
    const FLAVOR_NAME: &str = "nvidia-gpu-flavor-gpu";
    let mut cpu = node("c", "", 0);
    cpu["status"]["allocatable"]["ephemeral-storage"] = "64Gi".into();
    let empty = fleet(5, [cpu]).with_all(node_pool(json!({GPU: 16}))).applied();
    for (resource, amount) in
        [(GPU, "16"), ("cpu", "1024"), ("memory", "8Ti"), ("ephemeral-storage", "4Ti")]
    {
        let quota = empty.quota("default", resource);
        assert_eq!(
            quota.replace("1Ki", "1024").split(' ').next_back(),
            Some(&*format!("{FLAVOR_NAME}={amount}"))
        );
    }

    let mut first = tainted(of_node_pool(node("g", "H100", 8)), "example.com/warming");
    first["status"]["allocatable"]["vpc.amazonaws.com/efa"] = "4".into();
    let grown = empty.with(first).applied();

    assert_eq!(gpus(&grown), format!("default-flavor=0 {FLAVOR_NAME}=16"));
    assert!(grown.quota("default", "vpc.amazonaws.com/efa").ends_with("=8"));
    assert_eq!(grown.get(FLAVOR, FLAVOR_NAME)["spec"]["nodeTaints"], Value::Null);
}

#[test]
fn a_passing_taint_closes_no_flavor() {
    let passing = [
        "cloud.google.com/impending-node-termination",
        "NodeWithImpairedVolumes",
        "readiness.k8s.io/network",
        "ignore-taint.cluster-autoscaler.kubernetes.io/driver",
        "status-taint.cluster-autoscaler.kubernetes.io/repair",
    ];
    let world = mixed_fleet(json!({})).applied();

    for key in passing {
        assert_eq!(
            world.clone().with(tainted(node("h1", "H100", 8), key)).plan().changes().count(),
            0,
            "{key}"
        );
    }
}

#[test]
fn gpus_that_have_become_slices_are_no_loss_to_wait_for() {
    let mut sliced = node("h1", "H100", 0);
    sliced["status"]["allocatable"]["nvidia.com/mig-1g.10gb"] = "56".into();

    let world = mixed_fleet(json!({})).applied().with(sliced).applied();

    assert_eq!(gpus(&world), "default-flavor=0 a100=8 h100=0");
}

#[test]
fn ready_is_false_while_no_node_takes_jobs_and_no_pool_can_grow() {
    let closed = fleet(5, [cordoned(node("a", "A100", 4)), tainted(node("b", "", 0), "repair")]);
    let report = closed.report();
    assert_eq!(condition(&report, "Ready"), "False/NoUsableNodes");
    assert!(message(&report, "capacity/nodes").ends_with("tainted: b; cordoned or not ready: a"));

    let growing = closed.clone().with_all(machine_crds()).with(machine_set("l4", "L4", 1));
    for open in [growing, closed.with(tainted(node("g", "A100", 4), GPU))] {
        assert_eq!(condition(&open.report(), "Ready"), "True/InStep");
    }
}

#[test]
fn flavors_say_what_steering_needs_and_a_decision_what_is_lost_without_it() {
    let world =
        fleet(5, [objects::node("c", json!({"cpu": "8"})), tainted(node("h", "H100", 8), GPU)])
            .applied();

    let traits =
        |name| text(&world.get(FLAVOR, name)["metadata"]["annotations"]["queue-steward.io/pool"]);
    assert_eq!(traits("default-flavor"), r#"{"largestNode":{"cpu":"8"}}"#);
    assert!(
        traits("h100").starts_with(
            r#"{"acceleratorTaints":[{"effect":"NoSchedule","key":"nvidia.com/gpu"}]"#
        )
    );
    let steering = |serves_webhooks| {
        let mut snapshot = world.snapshot();
        snapshot.cluster.operator = Some(RunningOperator { serves_webhooks });
        verdict(&to_json(&plan::offline(&mut snapshot).unwrap()), "webhook/steering")
    };
    assert_eq!([true, false].map(steering), ["/", "Withheld/WebhooksOff"]);
}
