//! `flavors`: by model, by pool, with a topology, and changed under running work.

use serde_json::{Value, json};

use super::world::{World, mixed_fleet, world};
use crate::support::{
    crds,
    fleet::{
        GPU, HOSTNAME, MODEL, POD, TOPOLOGY, admitted, labelled, machine_crds, machine_set, node,
        pod_on, tainted,
    },
    objects::{
        self, CLUSTER_QUEUE, CSV, FLAVOR, NODE, OPERATOR_CONDITION, OPERATORS_NAMESPACE, WORKLOAD,
    },
    requests::{kind_of, name_of},
    rig::{condition, items, message, quotas, text, verdict},
};

fn by(layout: &str) -> Value {
    json!({"flavors": {"by": layout}, "capacity": {"lossDelay": "0s"}})
}

fn with_topology() -> Value {
    json!({"flavors": {"by": "Pool", "topology": [HOSTNAME]}})
}

fn flavors(world: &World) -> Vec<&Value> {
    world.objects.iter().filter(|it| kind_of(it).1 == FLAVOR.1).collect()
}

#[test]
fn two_models_under_one_flavor_are_named_with_the_setting_that_helps() {
    let world = mixed_fleet(by("Vendor")).applied();

    assert_eq!(world.quota("default", GPU), "nvidia-gpu-flavor=16");
    let advice = message(&world.report(), "flavor/nvidia-gpu-flavor");
    assert!(advice.contains("A100, H100") && advice.contains("by: Model"), "{advice}");
}

#[test]
fn each_model_has_a_flavor_and_unlabelled_gpus_come_last() {
    let world = mixed_fleet(by("Model")).with(node("new", "", 2)).applied();

    assert_eq!(world.quota("default", GPU), "a100=8 h100=8 nvidia-gpu-flavor=2");
    assert_eq!(world.quota("default", "cpu"), "default-flavor=80");
    assert_eq!(world.get(FLAVOR, "h100")["spec"]["nodeLabels"], json!({MODEL: "H100"}));
    assert_eq!(world.get(FLAVOR, "h100")["spec"]["tolerations"][0]["key"], GPU);
    assert_eq!(world.get(FLAVOR, "default-flavor")["spec"], json!({}));
}

#[test]
fn the_model_label_of_the_stack_is_tried_first() {
    let world = mixed_fleet(json!({"flavors": {"by": "Model", "modelLabel": "example.com/gpu"}}))
        .with(labelled(node("h1", "H100", 8), "example.com/gpu", "big"))
        .applied();

    assert_eq!(world.quota("default", GPU), "a100=8 big=8");
}

#[test]
fn devices_from_dra_count_under_the_flavor_of_their_node() {
    let driver = "gpu.nvidia.com";
    let world = mixed_fleet(by("Model"))
        .with_all([
            node("d1", "B200", 0),
            objects::driver_class(driver),
            objects::slice("d1", driver, 3),
        ])
        .applied();

    assert_eq!(world.quota("default", driver), "a100=0 b200=3 h100=0");
}

#[test]
fn a_pool_has_its_own_cpu_and_those_with_accelerators_come_last() {
    let spot = "karpenter.sh/capacity-type";
    let world = mixed_fleet(json!({"flavors": {"by": "Pool", "labels": [spot]}}))
        .with(tainted(labelled(node("a2", "A100", 4), spot, "spot"), spot))
        .applied();

    assert_eq!(world.quota("default", "cpu"), "default-flavor=16 a100-spot=16 a100=16 h100=16");
    assert_eq!(world.quota("default", GPU), "default-flavor=0 a100-spot=4 a100=4 h100=8");
    assert_eq!(items(&world.get(CLUSTER_QUEUE, "default")["spec"]["resourceGroups"]).len(), 1);
    assert_eq!(world.get(FLAVOR, "a100-spot")["spec"]["tolerations"][0]["key"], spot);
}

#[test]
fn an_administrators_taint_is_named_and_a_whole_pools_is_passed_on() {
    let world = mixed_fleet(by("Pool"))
        .with_all([
            tainted(node("h1", "H100", 8), "research"),
            tainted(node("a1", "A100", 4), "repair"),
        ])
        .applied();

    assert_eq!(world.get(FLAVOR, "h100")["spec"]["nodeTaints"][0]["key"], "research");
    assert!(world.get(FLAVOR, "a100")["spec"]["nodeTaints"].is_null());
    let report = world.report();
    assert_eq!(verdict(&report, "taint/research"), "Enabled/Tainted");
    assert_eq!(verdict(&report, "taint/repair"), "Fallback/Tainted");
    assert!(message(&report, "taint/repair").contains("a1"));
}

#[test]
fn a_pool_whose_nodes_have_gone_keeps_its_flavor_at_zero() {
    let world = mixed_fleet(by("Model")).applied().without(NODE, "h1").applied();

    assert_eq!(world.quota("default", GPU), "a100=8 h100=0");
}

#[test]
fn a_floor_is_on_the_sum_and_adds_to_the_flavor_without_labels() {
    let settings = json!({"flavors": {"by": "Model"}, "minimumQuota": {GPU: 20}});

    let world = mixed_fleet(settings).applied();

    assert_eq!(world.quota("default", GPU), "a100=8 h100=8 nvidia-gpu-flavor=4");
}

fn many_models(models: std::ops::RangeInclusive<u32>) -> impl Iterator<Item = Value> + Clone {
    models.map(|size| node(&format!("n{size}"), &format!("m{size}"), size))
}

/// Its LocalQueue CRD states no limit, so the version tells.
fn on_kueue_operator(minor: u32, settings: Value) -> World {
    let kinds = ["ResourceFlavor", "ClusterQueue", "LocalQueue", "Topology"];
    let crds = kinds.map(|kind| crds::open("kueue.x-k8s.io", kind, "Cluster", &["v1beta2"]));
    world(minor).with_all(crds).setting(settings)
}

#[test]
fn past_what_a_local_queues_status_takes_the_smallest_pools_share_a_flavor() {
    for (minor, most) in [(3, 16), (5, 64)] {
        let world = on_kueue_operator(minor, by("Model")).with_all(many_models(1..=70)).applied();

        assert_eq!(flavors(&world).len(), most);
        assert!(world.get(FLAVOR, "m1").is_null() && !world.get(FLAVOR, "m70").is_null());
        assert_eq!(verdict(&world.report(), "capacity/flavors"), "Fallback/LimitExceeded");
    }
}

#[test]
fn pools_that_have_gone_make_way_before_live_ones_share_a_flavor() {
    let old =
        [node("unlabelled", "", 1), node("cpu", "", 0)].into_iter().chain(many_models(51..=64));
    let full = on_kueue_operator(3, by("Pool")).with_all(old.clone()).applied();
    let usage = json!([{"name": "m51", "resources": [{"name": GPU, "total": "1"}]}]);
    let gone = old.fold(full, |world, node| world.without(NODE, &name_of(&node)));
    let held = gone.edit(CLUSTER_QUEUE, "default", |it| it["status"]["flavorsReservation"] = usage);

    let world = held.with_all(many_models(1..=15)).applied();

    let listed = world.quota("default", GPU);
    assert!((1..=15).all(|size| listed.contains(&format!("m{size}={size}"))), "{listed}");
    assert_eq!((listed.split(' ').count(), listed.contains("m51=0")), (16, true), "{listed}");
    assert_eq!(verdict(&world.report(), "capacity/flavors"), "/");
}

#[test]
fn tpus_and_gkes_slices_have_flavors_of_their_own() {
    let gke = |name, gpus, key, value| {
        let node = labelled(node(name, "", gpus), "cloud.google.com/gke-accelerator", "a100");
        labelled(node, &format!("cloud.google.com/{key}"), value)
    };
    let mut tpu = labelled(node("tpu", "", 0), "cloud.google.com/gke-tpu-accelerator", "v6e");
    tpu["status"]["allocatable"]["google.com/tpu"] = "4".into();
    let nodes = [
        gke("whole", 2, "gke-nodepool", "whole"),
        gke("sliced", 7, "gke-gpu-partition-size", "1g.5gb"),
        gke("shared", 8, "gke-gpu-sharing-strategy", "mps"),
        tpu,
    ];

    let world = on_kueue_operator(5, json!({})).with_all(nodes).applied();

    assert_eq!(world.quota("default", GPU), "a100-1g.5gb=7 a100-mps=8 a100-whole=2 v6e=0");
    let traits =
        |name| &world.get(FLAVOR, name)["metadata"]["annotations"]["queue-steward.io/pool"];
    let is_partial = |name| traits(name).to_string().contains("partialDevices");
    assert_eq!(["a100-1g.5gb", "a100-mps", "a100-whole"].map(is_partial), [true, true, false]);
}

#[test]
fn an_odd_node_is_left_out_of_a_topology_and_another_system_is_another_pool() {
    let windows = labelled(node("w", "", 0), "kubernetes.io/os", "windows");
    let odd = [objects::node("bare", json!({"cpu": "1000"})), windows];

    let world = mixed_fleet(with_topology()).with_all(odd).applied();

    let report = world.report();
    assert_eq!(condition(&report, "Ready"), "True/InStep");
    assert_eq!(verdict(&report, "topology/kubernetes.io/hostname"), "Fallback/LabelMissing");
    assert!(message(&report, "topology/kubernetes.io/hostname").ends_with("bare"));
    let by_system =
        quotas(world.get(CLUSTER_QUEUE, "default")).into_iter().filter(|it| it.0.1 == "cpu");
    let by_system = by_system.map(|((flavor, _), cpu)| {
        format!(
            "{}={cpu}",
            text(&world.get(FLAVOR, &flavor)["spec"]["nodeLabels"]["kubernetes.io/os"])
        )
    });
    assert_eq!(Vec::from_iter(by_system), ["linux=32", "windows=16", "linux=16", "linux=16"]);
}

#[test]
fn a_topology_covers_pods_and_an_adopted_queue_does_not_keep_that_as_a_cap() {
    let adopt = |queue: &mut Value| {
        queue["metadata"]["annotations"]["queue-steward.io/adopt"] = "true".into()
    };
    let world =
        mixed_fleet(with_topology()).applied().edit(CLUSTER_QUEUE, "default", adopt).applied();
    assert_eq!(world.quota("default", "pods").matches("=1M").count(), 3);

    assert_eq!(world.setting(json!({})).applied().quota("default", "pods"), "");
}

#[test]
fn a_sign_of_an_autoscaler_is_remembered_until_the_topology_is_edited() {
    let status =
        objects::object(("v1", "ConfigMap"), "kube-system/cluster-autoscaler-status", json!({}));
    let ready = |world: &World| condition(&world.report(), "Ready");
    let seen = mixed_fleet(with_topology()).with(status.clone()).applied();

    let gone = seen.without(kind_of(&status), &name_of(&status)).applied();
    assert_eq!(ready(&gone), "False/WouldStrand");

    let edited = gone.setting(json!({})).applied().setting(with_topology()).applied();
    assert_eq!(ready(&edited), "True/InStep");
}

#[test]
fn every_flavor_gets_the_topology_and_other_levels_make_other_flavors() {
    let world = mixed_fleet(with_topology()).applied();

    let topology = world.objects.iter().find(|it| kind_of(it).1 == TOPOLOGY.1).unwrap();
    assert_eq!(topology["spec"]["levels"], json!([{"nodeLabel": HOSTNAME}]));
    assert_eq!(flavors(&world).len(), 3);
    for flavor in flavors(&world) {
        assert_eq!(flavor["spec"]["topologyName"], name_of(topology));
        assert!(flavor["spec"]["nodeLabels"].is_object());
    }
    let levels = json!({"flavors": {"by": "Pool", "topology": ["kubernetes.io/os", HOSTNAME]}});
    let plan = world.setting(levels).plan();
    let verbs = plan.changes().filter(|it| it.manifest()["kind"] == FLAVOR.1).map(|it| it.verb());
    assert_eq!(verbs.collect::<Vec<_>>(), ["create"; 3]);
}

#[test]
fn a_topology_is_withheld_where_it_would_strand_work() {
    let world = mixed_fleet(with_topology());
    let current = format!("{OPERATORS_NAMESPACE}/kueue-operator.v1.4.0");
    let old = world.clone().without(CSV, &current).without(OPERATOR_CONDITION, &current);
    let old = old.with(crds::kueue(1)).with_csv("kueue-operator.v1.1.0", "Succeeded");
    let cases = [
        (old, "False/VersionTooOld", "1.2"),
        (
            world.clone().setting(json!({"flavors": {"topology": ["example.com/rakc"]}})),
            "False/WouldStrand",
            "example.com/rakc",
        ),
        (
            world.with_all(machine_crds()).with(machine_set("l4", "L4", 3)),
            "False/WouldStrand",
            "l4",
        ),
    ];

    for (world, ready, named) in cases {
        let world = world.applied();
        let report = world.report();
        assert_eq!(condition(&report, "Ready"), ready);
        assert!(report["conditions"][0]["message"].to_string().contains(named), "{report}");
        assert!(world.quota("default", GPU).starts_with("default-flavor=0 a100=8 h100=8"));
    }
}

#[test]
fn what_a_retired_flavor_holds_comes_off_the_flavor_of_its_node_until_it_ends() {
    let work = admitted("ml/train", ("default", "nvidia-gpu-flavor"), 3);
    let world = mixed_fleet(by("Vendor")).applied().with(work).setting(by("Model"));

    let unplaced = world.clone().applied();
    assert_eq!(unplaced.quota("default", GPU), "a100=5 h100=5 nvidia-gpu-flavor=0");

    let placed = world.with(pod_on("ml/train", "h1")).applied();
    assert_eq!(placed.quota("default", GPU), "a100=8 h100=5 nvidia-gpu-flavor=0");
    let report = placed.report();
    assert_eq!(verdict(&report, "flavor/nvidia-gpu-flavor"), "Enabled/Draining");
    let said = message(&report, "flavor/nvidia-gpu-flavor");
    assert!(said.contains("3 nvidia.com/gpu") && said.contains("ml/train"), "{said}");

    let ended = placed.without(WORKLOAD, "ml/train").without(POD, "ml/train").applied();
    assert_eq!(ended.quota("default", GPU), "a100=8 h100=8");
    assert!(!ended.get(FLAVOR, "nvidia-gpu-flavor").is_null());
}

#[test]
fn settings_without_auto_create_queues_say_so() {
    let report = mixed_fleet(json!({})).asking(by("Model")).report();

    assert_eq!(condition(&report, "Ready"), "False/DependencyMissing");
    assert!(message(&report, "field/spec.components.kueue.flavors").contains("autoCreateQueues"));
}
