//! `capacity`: DaemonSets, unavailable nodes, autoscalers and the delay of losses.

use std::time::{Duration, SystemTime};

use queue_steward::plan::{self, render};
use serde_json::{Value, json};

use super::world::{World, mixed_fleet, to_json};
use crate::support::{
    crds,
    fleet::{
        GPU, MODEL, NODE_POOL, admitted, cordoned, daemon_set, labelled, machine_crds, machine_set,
        node, of_machine_set, pod_on, tainted,
    },
    objects::{NODE, object},
    rig::{items, message, verdict},
};

/// Losses count at once, unless `capacity` says otherwise.
fn counting(mut capacity: Value) -> World {
    if capacity["lossDelay"].is_null() {
        capacity["lossDelay"] = "0s".into();
    }
    mixed_fleet(json!({"flavors": {"by": "Pool"}, "capacity": capacity}))
}

fn autoscaling() -> World {
    counting(json!({"followAutoscalers": true})).with_all(machine_crds())
}

fn sum<'a>(report: &'a Value, flavor: &str, resource: &str) -> &'a Value {
    let mut sums = items(&report["quota"]).iter();
    sums.find(|it| it["flavor"] == flavor && it["resource"] == resource).unwrap()
}

#[test]
fn a_daemon_set_comes_off_the_nodes_that_it_would_run_on() {
    let sets =
        [daemon_set("logs", "500m", json!({})), daemon_set("driver", "2", json!({MODEL: "A100"}))];
    let world = counting(json!({"subtractDaemonSets": true}))
        .with_all(sets)
        .with(tainted(node("h1", "H100", 8), GPU));

    assert_eq!(
        *sum(&world.report(), "a100", "cpu"),
        json!({"flavor": "a100", "resource": "cpu", "allocatable": "32", "daemonSets": "5", "quota": "27"})
    );
    let text = render::text(&world.plan()).unwrap();
    let rows: Vec<String> =
        text.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" ")).collect();
    for row in ["flavor resource allocatable - daemonSets = quota", "a100 cpu 32 5 27"] {
        assert!(rows.iter().any(|it| it == row), "{text}");
    }
    assert_eq!(world.applied().quota("default", "cpu"), "default-flavor=15500m a100=27 h100=16");
}

#[test]
fn an_unavailable_node_counts_for_what_admitted_work_holds_on_it() {
    let mut unready = node("a1", "A100", 4);
    unready["status"]["conditions"][0]["status"] = "Unknown".into();
    let world = counting(json!({"subtractUnavailable": true}))
        .with_all([cordoned(node("h1", "H100", 8)), unready])
        .with_all([admitted("ml/train", ("default", "h100"), 3), pod_on("ml/train", "h1")]);

    assert_eq!(sum(&world.report(), "h100", GPU)["unavailable"], "5");
    assert_eq!(world.applied().quota("default", GPU), "default-flavor=0 a100=4 h100=3");
}

#[test]
fn no_pods_are_asked_for_while_every_node_is_available() {
    let world = counting(json!({"subtractUnavailable": true})).applied();
    let asked = |world: &World| world.plan().questions.len();

    assert_eq!(asked(&world.clone().with(cordoned(node("h1", "H100", 8)))), asked(&world) + 1);
}

#[test]
fn a_machine_set_counts_at_its_maximum_and_a_live_node_gives_its_shape() {
    let world = autoscaling().with(machine_set("l4", "L4", 3)).applied();
    assert!(world.quota("default", GPU).ends_with("l4=12"));
    assert!(world.quota("default", "cpu").ends_with("l4=96"));
    assert_eq!(verdict(&world.report(), "autoscaler/machineset/default/l4"), "Enabled/Discovered");

    let world = world.with_all(of_machine_set(node("l4-0", "L4", 4), "l4")).applied();
    assert!(world.quota("default", "cpu").ends_with("l4=48"));

    let starting = of_machine_set(node("l4-1", "", 0), "l4");
    assert_eq!(world.with_all(starting).plan().changes().count(), 0);
}

#[test]
fn a_flavor_selects_no_label_that_the_autoscaler_cannot_know() {
    let mut set = machine_set("l4", "L4", 3);
    set["spec"] = json!({});

    let world = autoscaling().with(set).applied();

    assert!(world.quota("default", GPU).ends_with("nvidia-gpu-flavor=12"));
}

#[test]
fn a_group_without_a_bound_or_a_shape_counts_as_its_nodes_and_is_told_what_to_add() {
    for (missing, advice) in
        [("cluster-api-autoscaler-node-group-max-size", "max-size"), ("vCPU", "/cpu")]
    {
        let mut set = machine_set("l4", "L4", 3);
        set["metadata"]["annotations"]
            .as_object_mut()
            .unwrap()
            .remove(&format!("machine.openshift.io/{missing}"));

        let world = autoscaling().with(set).applied();

        let (report, subject) = (world.report(), "autoscaler/machineset/default/l4");
        assert_eq!(verdict(&report, subject), "Fallback/CountUnknown");
        assert!(message(&report, subject).contains(advice));
        assert_eq!(world.quota("default", GPU), "default-flavor=0 a100=8 h100=8");
    }
}

#[test]
fn a_machine_deployment_counts_once_with_its_machine_sets() {
    let group = "cluster.x-k8s.io";
    let annotations = json!({
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size": "1",
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "5",
    });
    let rest = json!({"metadata": {"annotations": annotations}, "spec": {"clusterName": "here"}});
    let deployment =
        object(("cluster.x-k8s.io/v1beta2", "MachineDeployment"), "default/big", rest.clone());
    let mut set = object(("cluster.x-k8s.io/v1beta2", "MachineSet"), "default/big-1", rest);
    set["metadata"]["ownerReferences"] = json!([{"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "MachineDeployment", "name": "big", "uid": "1", "controller": true}]);
    let world = autoscaling()
        .with_all(["MachineSet", "MachineDeployment"].map(|kind| crds::open(group, kind, "Namespaced", &["v1beta2"])))
        .with_all([deployment, set])
        .edit(NODE, "h1", |node| {
            node["metadata"]["annotations"] =
                json!({"cluster.x-k8s.io/owner-kind": "MachineSet", "cluster.x-k8s.io/owner-name": "big-1"});
        });

    assert_eq!(world.applied().quota("default", GPU), "default-flavor=0 a100=8 h100=40");
}

#[test]
fn a_node_pool_counts_at_its_limits() {
    let spec =
        json!({"limits": {GPU: "24"}, "template": {"metadata": {"labels": {MODEL: "H100"}}}});
    let world = autoscaling()
        .with(crds::open("karpenter.sh", NODE_POOL.1, "Cluster", &["v1"]))
        .with(object(NODE_POOL, "big", json!({"spec": spec})))
        .with(labelled(node("h1", "H100", 8), "karpenter.sh/nodepool", "big"))
        .applied();

    assert_eq!(world.quota("default", GPU), "default-flavor=0 a100=8 h100=24");
    assert_eq!(world.quota("default", "cpu"), "default-flavor=16 a100=32 h100=48");

    let joined = |gpus, cpu: &str| {
        let mut new = labelled(node("h2", "H100", gpus), "karpenter.sh/nodepool", "big");
        new["status"]["allocatable"]["cpu"] = cpu.into();
        world.clone().with(new)
    };
    for (gpus, cpu) in [(0, "16"), (8, "16100m")] {
        assert_eq!(joined(gpus, cpu).report()["changes"], json!([]), "{gpus} GPUs, {cpu} cpu");
    }
    let mixed = joined(8, "48").applied();
    assert_eq!(mixed.quota("default", "cpu"), "default-flavor=16 a100=32 h100=96");
}

#[test]
fn a_gain_counts_at_once_and_a_loss_that_has_only_begun_does_not() {
    let world = counting(json!({"lossDelay": "10m"})).applied();

    let grown = world.clone().with(node("h2", "H100", 8)).applied();
    assert_eq!(grown.quota("default", GPU), "default-flavor=0 a100=8 h100=16");

    let mut shrunk = world.without(NODE, "a1").snapshot();
    shrunk.cluster.now = Some(SystemTime::now() + Duration::from_secs(3600));
    let report = to_json(&plan::offline(&mut shrunk).unwrap());
    assert_eq!(report["changes"], json!([]));
    assert_eq!(sum(&report, "a100", GPU)["delayed"], "4");
    assert_eq!(verdict(&report, "capacity/lossDelay"), "Enabled/Delayed");
}

#[test]
fn a_node_that_moves_to_another_flavor_is_no_loss_to_wait_for() {
    let world = counting(json!({"lossDelay": "10m"})).applied();

    let world = world.with(node("a1", "H100", 4)).applied();

    assert_eq!(world.quota("default", GPU), "default-flavor=0 a100=4 h100=12");
}
