//! Whether a node can take the pods.

use serde_json::json;

use super::{
    hardware::{GPU, HOST, MODEL, gpus, gpus_in},
    world::{World, container, cpu, cpu_in, in_both_versions},
};
use crate::support::objects::{object, stack};

/// Nothing that we can see keeps it from being admitted.
const FITS: [&str; 1] = ["Unrecognized"];

#[test]
fn a_pod_larger_than_any_node_outranks_a_full_queue_and_the_nearest_node_is_named() {
    in_both_versions(|world| {
        world.spec(
            "ClusterQueue/shared",
            json!({"resourceGroups": cpu_in(&[("default-flavor", 300)])}),
        );
        world.running_job("first", 150).job("train", cpu(200));
        world.explain("job/train").is(&["WaitingForQuota"]);

        world.node("small", cpu(32)).node("large", cpu(96));
        let report = world.explain("job/train");
        report.is(&["FitsNoNode", "WaitingForQuota"]).waiting_helps(false).omits("will help");
        report.says("200 cpu").says("The nearest, node large, has 96 cpu");
    });
}

#[test]
fn a_nodes_daemon_sets_are_taken_off_it() {
    in_both_versions(|world| {
        world.node("only", cpu(4)).job("train", cpu(4)).explain("job/train").is(&FITS);

        let template = json!({"spec": {"containers": [container("agent", cpu(1))]}});
        world.add(object(
            ("apps/v1", "DaemonSet"),
            "system/agent",
            json!({"spec": {"template": template}}),
        ));
        world.explain("job/train").is(&["FitsNoNode"]).says("3 cpu once DaemonSets have taken 1");
    });
}

#[test]
fn a_misspelt_model_gets_the_nearest_value_before_and_after_admission() {
    in_both_versions(|world| {
        let selector = json!({"nodeSelector": {MODEL: "H100-80G"}});
        world.two_gpu_nodes().job("early", gpus(1)).pod_spec("early", selector.clone());
        world.unplaced_job("late", 1).spec("Pod/late-0", selector);

        world.explain("job/early").is(&["FitsNoNode"]).says("Did you mean H100-80GB?");
        let report = world.explain("job/late");
        report.is(&["FitsNoNode", "Unschedulable"]).waiting_helps(false).says("H100-80GB?");
    });
}

#[test]
fn a_taint_closes_a_node_unless_the_pod_or_its_flavor_tolerates_it() {
    in_both_versions(|world| {
        let taints = json!({"taints": [{"key": "reserved", "effect": "NoSchedule"}]});
        world.node("only", cpu(4)).spec("Node/only", taints).job("train", cpu(1));
        world.explain("job/train").is(&["FitsNoNode"]).says("taint reserved");

        let tolerations = json!({"tolerations": [{"key": "reserved", "operator": "Exists"}]});
        world.spec("ResourceFlavor/default-flavor", tolerations).explain("job/train").is(&FITS);
    });
}

#[test]
fn waiting_may_help_where_a_node_that_fits_could_be_added() {
    in_both_versions(|world| {
        world.two_gpu_nodes().unplaced_job("train", 6);
        world.explain("job/train").waiting_helps(false);
        let mut scaling = world.clone();
        scaling.event("Pod/train-0", "TriggeredScaleUp", "pod triggered scale-up");
        scaling.explain("job/train").waiting_helps(()).says("triggered scale-up");

        world.remove("Node/").node("plain", cpu(4)).add(stack(json!({"minimumQuota": gpus(8)})));
        world.explain("job/train").waiting_helps(()).says("minimumQuota expects nodes");
    });
}

#[test]
fn an_autoscaled_group_counts_only_if_its_nodes_could_take_the_pod() {
    let with_group = |gpus: u32, most: u32| {
        let annotations = json!({
            "machine.openshift.io/cluster-api-autoscaler-node-group-max-size": most.to_string(),
            "machine.openshift.io/vCPU": "96", "machine.openshift.io/GPU": gpus.to_string(),
        });
        let kind = ("machine.openshift.io/v1beta1", "MachineSet");
        let mut world = World::new("v1beta2");
        world.add(object(
            kind,
            "machines/large",
            json!({"metadata": {"annotations": annotations}}),
        ));
        world.two_gpu_nodes().unplaced_job("train", 6).explain("job/train")
    };
    with_group(8, 3).waiting_helps(()).says("MachineSet large autoscales");
    with_group(4, 3).waiting_helps(false);
    with_group(8, 0).waiting_helps(false);
}

#[test]
fn enough_in_all_and_on_no_one_node_is_fragmented_with_or_without_a_topology() {
    in_both_versions(|world| {
        world.two_gpu_nodes().job_on("a", "first", 2).job_on("b", "second", 3);
        let admitted = world.clone().unplaced_job("train", 3).explain("job/train");
        admitted
            .is(&["Fragmented", "Unschedulable"])
            .waiting_helps(true)
            .says("2 on node a and 1 on node b");

        let held_back = world.topology().job("train", gpus(3)).explain("job/train");
        held_back.is(&["Fragmented"]).waiting_helps(true).says("2 on node a and 1 on node b");
    });
}

#[test]
fn room_that_lasting_pods_or_a_cordon_take_is_not_promised() {
    in_both_versions(|world| {
        world
            .two_gpu_nodes()
            .pod_on("a", "server", 2)
            .job_on("b", "first", 2)
            .unplaced_job("train", 3);
        world.spec("Pod/server", json!({"restartPolicy": "Always"}));
        world.explain("job/train").waiting_helps(true);

        world.spec("Node/b", json!({"unschedulable": true}));
        let report = world.explain("job/train");
        report
            .waiting_helps(())
            .says("node b, cordoned or not ready")
            .says("pod/server (outside Kueue)");
    });
}

#[test]
fn pods_that_fit_only_in_turns_are_promised_a_run_unless_they_may_wait_for_each_other() {
    in_both_versions(|world| {
        world.two_gpu_nodes().remove("Node/b").job_on("a", "first", 4);
        world.job("train", gpus(3)).pod_set("train", json!({"count": 2}));
        world.explain("job/train").waiting_helps(true);

        world.spec("Job/train", json!({"completionMode": "Indexed"}));
        world.explain("job/train").waiting_helps(()).says("Only 1 of the 2 pods");
    });
}

#[test]
fn a_gang_that_no_domain_could_ever_hold_fits_no_node() {
    in_both_versions(|world| {
        world.two_gpu_nodes().topology().job("train", gpus(2));
        world.pod_set("train", json!({"count": 3, "topologyRequest": {"required": HOST}}));
        world.explain("job/train").is(&["FitsNoNode"]).waiting_helps(false).says("at most 2");
    });
}

#[test]
fn a_topology_or_a_level_that_the_queue_lacks_is_an_invalid_request() {
    in_both_versions(|world| {
        world.two_gpu_nodes().job("train", gpus(1));
        let slices = json!({"podSetSliceRequiredTopology": HOST, "podSetSliceSize": 1});
        for request in [json!({"required": HOST}), json!({"unconstrained": true}), slices] {
            let mut asking = world.clone();
            asking.pod_set("train", json!({"topologyRequest": request}));
            asking
                .explain("job/train")
                .is(&["InvalidRequest", "NoMatchingFlavor"])
                .waiting_helps(false);
            asking.topology().explain("job/train").is(&FITS);
        }
        world.topology().pod_set("train", json!({"topologyRequest": {"required": "rack"}}));
        world.explain("job/train").says(&format!("one of the levels {HOST}"));
    });
}

#[test]
fn a_flavor_with_a_topology_is_closed_to_a_job_that_asks_for_none_unless_all_have_one() {
    in_both_versions(|world| {
        world.two_gpu_nodes().topology().job("train", gpus(2)).explain("job/train").is(&FITS);

        let groups = gpus_in(&[("default-flavor", 7), ("plain", 1)]);
        world.add_queued("ResourceFlavor", "plain", json!({}));
        world.spec("ClusterQueue/shared", json!({"resourceGroups": groups}));
        world.explain("job/train").is(&["ExceedsQuota"]).says("only jobs that ask for a topology");
    });
}

#[test]
fn from_0_16_devices_may_be_in_a_plain_flavor_of_their_own_group() {
    in_both_versions(|world| {
        let groups =
            [cpu_in(&[("default-flavor", 4)]), gpus_in(&[("devices", 4)])].map(|it| it[0].clone());
        let totals = json!([{"name": "main", "resources": {"cpu": "1", GPU: "1"}}]);
        world.topology().add_queued("ResourceFlavor", "devices", json!({})).job("train", cpu(1));
        world.spec("ClusterQueue/shared", json!({"resourceGroups": groups}));
        world.pod_set("train", json!({"topologyRequest": {"required": HOST}}));
        world.edit("Workload/train", json!({"status": {"resourceRequests": totals}}));
        let expected = world.by_version("InvalidRequest", FITS[0]);
        assert_eq!(world.explain("job/train").all("reason")[0], expected);
    });
}
