//! Requests, flavors, quota and cohorts.

use serde_json::{Value, json};

use super::world::{World, container, cpu, cpu_in, in_both_versions};
use crate::support::objects::{object, stack};

/// Nothing that we can see keeps it from being admitted.
const FITS: [&str; 1] = ["Unrecognized"];

fn limit_range(defaults: Value) -> Value {
    let limits = json!([{"type": "Container", "defaultRequest": defaults}]);
    object(("v1", "LimitRange"), "team/defaults", json!({"spec": {"limits": limits}}))
}

/// Puts `shared` in cohort `all`, beside a ClusterQueue `lender` with 6 cpu.
pub fn with_lender(world: &mut World) -> &mut World {
    let cohort = world.by_version("cohort", "cohortName");
    let spec = json!({cohort: "all", "resourceGroups": cpu_in(&[("default-flavor", 6)])});
    world
        .add_queued("ClusterQueue", "lender", json!({"spec": spec}))
        .spec("ClusterQueue/shared", json!({cohort: "all"}))
}

fn cpu_quota<'w>(world: &'w mut World, queue: &str) -> &'w mut Value {
    &mut world.at(queue)["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]
}

fn reservation(cores: u32) -> Value {
    let resources = json!([{"name": "cpu", "total": cores.to_string()}]);
    json!({"status": {"flavorsReservation": [{"name": "default-flavor", "resources": resources}]}})
}

#[test]
fn waiting_for_quota_gives_the_shortfall_the_holders_and_the_priority() {
    in_both_versions(|world| {
        let class = world.by_version(
            json!({"priorityClassName": "high"}),
            json!({"priorityClassRef": {"name": "high"}}),
        );
        world.add_queued("WorkloadPriorityClass", "high", json!({"value": 150}));
        world.running_job("first", 3).job("train", cpu(3));
        world.spec("Workload/train", class).spec("Workload/train", json!({"priority": 200}));

        let report = world.explain("job/train");
        report
            .is(&["WaitingForQuota"])
            .waiting_helps(true)
            .says("2 cpu short")
            .says("job/first (3, priority 0)");
        report
            .says("has priority 200")
            .says("changed to 150")
            .says("does not stop work of a lower");
    });
}

#[test]
fn quota_that_unseen_workloads_hold_is_counted() {
    in_both_versions(|world| {
        world.job("train", cpu(2)).edit("ClusterQueue/shared", reservation(3));
        world.explain("job/train").is(&["WaitingForQuota"]).says("could not be seen (3)");
    });
}

#[test]
fn waiting_is_not_promised_to_help_against_a_server_that_never_ends() {
    in_both_versions(|world| {
        world.deployment("main").admit("model-a-0", 3).job("train", cpu(2));
        world
            .explain("job/train")
            .is(&["WaitingForQuota"])
            .waiting_helps(())
            .says("deployment/model");
    });
}

#[test]
fn a_pod_is_charged_its_peak_with_sidecars_limits_and_overhead() {
    in_both_versions(|world| {
        let mut sidecar = container("proxy", cpu(1));
        sidecar["restartPolicy"] = "Always".into();
        let limited = json!({"name": "main", "resources": {"limits": cpu(2)}});
        let spec = |unpack| {
            json!({
                "initContainers": [container("early", cpu(3)), sidecar, container("unpack", cpu(unpack))],
                "containers": [limited, container("log", cpu(1))],
                "overhead": {"cpu": "250m"},
            })
        };
        world.job("train", cpu(1)).at("Workload/train")["spec"]["podSets"][0]["count"] = 4.into();

        world.pod_spec("train", spec(1)).explain("job/train").is(&["ExceedsQuota"]).says(" 17 cpu");
        world.pod_spec("train", spec(5)).explain("job/train").is(&["ExceedsQuota"]).says(" 25 cpu");
    });
}

#[test]
fn pod_sets_add_up_and_partial_admission_needs_only_the_fewest_pods() {
    in_both_versions(|world| {
        let pod_sets = &mut world.job("train", cpu(2)).at("Workload/train")["spec"]["podSets"];
        let mut workers = pod_sets[0].clone();
        json_patch::merge(&mut workers, &json!({"name": "workers", "count": 2}));
        pod_sets.as_array_mut().unwrap().push(workers);
        world
            .explain("job/train")
            .is(&["ExceedsQuota"])
            .waiting_helps(false)
            .says("6 cpu")
            .says("at most 4");

        world.at("Workload/train")["spec"]["podSets"][1]["minCount"] = 1.into();
        world.explain("job/train").is(&FITS);
    });
}

#[test]
fn kueues_own_totals_win_over_the_pod_spec() {
    in_both_versions(|world| {
        let totals =
            json!([{"name": "main", "resources": {"cpu": "1", "example.com/credits": "5"}}]);
        world
            .job("train", cpu(9))
            .edit("Workload/train", json!({"status": {"resourceRequests": totals}}));
        world.explain("job/train").is(&["ResourceNotCovered"]).says("example.com/credits");
    });
}

#[test]
fn all_uncovered_resources_are_named_with_the_limit_range_that_added_one() {
    in_both_versions(|world| {
        world.job("train", json!({"cpu": "1", "rdma/ib": "1"}));
        world.add(limit_range(json!({"ephemeral-storage": "1Gi"})));

        let report = world.explain("job/train");
        report.is(&["ResourceNotCovered"]).says("ephemeral-storage and rdma/ib");
        report
            .says("The ephemeral-storage request is a default from LimitRange defaults")
            .omits("The rdma/ib request");
    });
}

#[test]
fn a_limit_range_is_blamed_for_a_default_that_is_already_in_a_deployments_pod() {
    in_both_versions(|world| {
        let defaults = json!({"ephemeral-storage": "1Gi"});
        world.deployment("main").add(limit_range(defaults.clone()));
        world.pod_spec("model-a-0", json!({"containers": [container("main", defaults)]}));
        world.explain("deployment/model").is(&["ResourceNotCovered"]).says("LimitRange defaults");
    });
}

#[test]
fn quota_that_the_operator_keeps_is_raised_in_the_stack_until_someone_takes_it_over() {
    in_both_versions(|world| {
        let owned_by = |manager| json!({"metadata": {"managedFields": [{"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": {"f:resourceGroups": {}}}}]}});
        // A floor is a sign of an autoscaler. Without one, more quota would find no hardware.
        let settings = json!({"autoCreateQueues": true, "minimumQuota": {"cpu": "4"}});
        world.job("train", cpu(9)).add(stack(settings));
        world.label("ClusterQueue/shared", "app.kubernetes.io/managed-by", "queue-steward");

        world
            .edit("ClusterQueue/shared", owned_by("queue-steward"))
            .explain("job/train")
            .says(r#"{"minimumQuota":{"cpu":"9"}}"#);
        world
            .edit("ClusterQueue/shared", owned_by("kubectl-edit"))
            .explain("job/train")
            .says("patch clusterqueue/shared");
    });
}

#[test]
fn a_flavor_is_closed_by_its_taints_and_node_labels() {
    in_both_versions(|world| {
        let taints = json!([{"key": "spot", "value": "true", "effect": "NoSchedule"}, {"key": "soft", "effect": "PreferNoSchedule"}]);
        world.job("train", cpu(1)).spec(
            "ResourceFlavor/default-flavor",
            json!({"nodeLabels": {"pool": "spot"}, "nodeTaints": taints}),
        );
        world
            .explain("job/train")
            .is(&["NoMatchingFlavor"])
            .says("spot=true:NoSchedule")
            .says("tolerations");

        world.pod_spec("train", json!({"tolerations": [{"key": "spot", "operator": "Exists"}], "nodeSelector": {"disk": "ssd"}}));
        world.explain("job/train").is(&FITS);

        let rule = json!({"key": "pool", "operator": "NotIn", "values": ["spot"]});
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}});
        world
            .clone()
            .pod_spec("train", json!({"affinity": {"nodeAffinity": required}}))
            .explain("job/train")
            .is(&["NoMatchingFlavor"])
            .says("affinity");

        world.pod_spec("train", json!({"nodeSelector": {"pool": "reserved"}}));
        world
            .explain("job/train")
            .is(&["NoMatchingFlavor"])
            .says("pool=reserved")
            .says("pool=spot");
    });
}

#[test]
fn only_older_releases_hold_a_selector_against_a_flavor_without_that_label() {
    in_both_versions(|world| {
        world.add_queued(
            "ResourceFlavor",
            "spot",
            json!({"spec": {"nodeLabels": {"pool": "spot"}}}),
        );
        world.spec(
            "ClusterQueue/shared",
            json!({"resourceGroups": cpu_in(&[("default-flavor", 4), ("spot", 4)])}),
        );
        world.job("train", cpu(1)).pod_spec("train", json!({"nodeSelector": {"pool": "reserved"}}));
        world.explain("job/train").is(&world.by_version(["NoMatchingFlavor"], FITS));
    });
}

#[test]
fn a_later_flavor_with_room_is_enough_unless_it_is_closed() {
    in_both_versions(|world| {
        world.add_queued("ResourceFlavor", "spot", json!({})).job("train", cpu(6));
        world.spec(
            "ClusterQueue/shared",
            json!({"resourceGroups": cpu_in(&[("default-flavor", 4), ("spot", 8)])}),
        );
        world.explain("job/train").is(&FITS);

        world.spec(
            "ResourceFlavor/spot",
            json!({"nodeTaints": [{"key": "spot", "effect": "NoExecute"}]}),
        );
        world.explain("job/train").is(&["ExceedsQuota"]).says("Flavor spot has the taint");
    });
}

#[test]
fn a_cohort_lends_within_the_borrowing_and_lending_limits() {
    in_both_versions(|world| {
        with_lender(world).job("train", cpu(9));
        world.explain("job/train").is(&FITS);

        let mut busy = world.clone();
        busy.edit("ClusterQueue/lender", reservation(5));
        busy.explain("job/train").is(&["WaitingForQuota"]).says("4 cpu short").says("queue lender");

        cpu_quota(world, "ClusterQueue/lender")["lendingLimit"] = "3".into();
        world
            .explain("job/train")
            .is(&["ExceedsQuota"])
            .says("at most 7")
            .says("even by borrowing");
        cpu_quota(world, "ClusterQueue/shared")["borrowingLimit"] = "1".into();
        world.explain("job/train").is(&["ExceedsQuota"]).says("at most 5");
    });
}

#[test]
fn a_parent_cohort_adds_its_own_quota() {
    in_both_versions(|world| {
        let parent = world.by_version("parent", "parentName");
        with_lender(world).job("train", cpu(31)).add_queued(
            "Cohort",
            "all",
            json!({"spec": {parent: "company"}}),
        );
        world.add_queued(
            "Cohort",
            "company",
            json!({"spec": {"resourceGroups": cpu_in(&[("default-flavor", 20)])}}),
        );
        world.explain("job/train").is(&["ExceedsQuota"]).says("at most 30");
    });
}

#[test]
fn a_cohort_with_unseen_members_is_not_declared_too_small() {
    in_both_versions(|world| {
        with_lender(world).remove("ClusterQueue/lender").job("train", cpu(9));
        world.refuse("train", "insufficient unused quota for cpu in flavor default-flavor");
        world.explain("job/train").is(&["WaitingForQuota"]).waiting_helps(true);
    });
}

pub const CPU_IN_USE: &str =
    "insufficient unused quota for cpu in flavor default-flavor, 1 more needed";

fn above_maximum(resource: &str, flavor: &str) -> String {
    format!(
        "insufficient quota for {resource} in flavor {flavor}, previously considered podsets \
         requests (0) + current podset request (6) > maximum capacity (3)"
    )
}

#[test]
fn quota_in_use_of_one_resource_promises_nothing_of_another() {
    in_both_versions(|world| {
        with_lender(world).job("train", json!({"cpu": "1", "memory": "32Gi"}));
        // Kueue tries a flavor's resources in no fixed order, and stops at the first that fails.
        let both = format!("{}, {CPU_IN_USE}", above_maximum("memory", "default-flavor"));
        world.refuse("train", &both).explain("job/train").is(&["ExceedsQuota"]);
        world.refuse("train", CPU_IN_USE).explain("job/train").waiting_helps(Value::Null);
    });
}

#[test]
fn kueues_message_means_waiting_only_if_the_last_pod_set_has_a_flavor_large_enough() {
    let of_pod_sets = |reasons: &[&str]| {
        let each = reasons.iter().enumerate();
        let each =
            each.map(|(n, why)| format!("couldn't assign flavors to pod set set-{n}: {why}"));
        Vec::from_iter(each).join("; ")
    };
    let [this_flavor, another] =
        ["default-flavor", "default"].map(|it| above_maximum("memory", it));
    let world = &mut World::new("v1beta2");
    world.job("train", cpu(1)).remove("ClusterQueue/");
    for (reasons, expected) in [
        (&[&*format!("{this_flavor}, {CPU_IN_USE}")][..], "ExceedsQuota"),
        (&[&format!("{another}, {CPU_IN_USE}")], "WaitingForQuota"),
        (&[CPU_IN_USE, &another], "ExceedsQuota"),
        (&[CPU_IN_USE, "flavor default-flavor doesn't match node affinity"], "NoMatchingFlavor"),
        (&[CPU_IN_USE, CPU_IN_USE], "WaitingForQuota"),
    ] {
        world.refuse("train", &of_pod_sets(reasons)).explain("job/train").is(&[expected]);
    }
}

#[test]
fn a_message_that_leaves_out_a_flavor_of_the_group_is_no_final_refusal() {
    in_both_versions(|world| {
        let groups = cpu_in(&[("default-flavor", 4), ("empty", 0)]);
        with_lender(world).add_queued("ResourceFlavor", "empty", json!({})).job("train", cpu(1));
        world.spec("ClusterQueue/shared", json!({"resourceGroups": groups}));
        let usage = |name| json!({"name": name, "resources": [{"name": "cpu", "total": "0"}]});
        let usage = ["default-flavor", "empty"].map(usage);
        world.edit("LocalQueue/main", json!({"status": {"flavorsReservation": usage}}));
        let mut hidden = world.clone();
        hidden.remove("ClusterQueue/");
        for said in [&above_maximum("cpu", "empty"), "flavor empty doesn't match node affinity"] {
            for (world, helps) in [(&mut *world, Some(true)), (&mut hidden, None)] {
                let report = world.refuse("train", said).explain("job/train");
                report.is(&["WaitingForQuota"]).waiting_helps(helps).says("flavor default-flavor");
            }
        }

        let both = ["default-flavor", "empty"].map(|it| above_maximum("cpu", it)).join(", ");
        hidden.refuse("train", &both).explain("job/train").is(&["ExceedsQuota"]);
    });
}

#[test]
fn strict_fifo_holds_a_job_that_fits_behind_the_head_of_the_line() {
    in_both_versions(|world| {
        world
            .running_job("first", 2)
            .job("big", cpu(4))
            .job("train", cpu(1))
            .spec("Workload/big", json!({"priority": 5}));
        world.explain("job/train").is(&FITS);

        world.spec("ClusterQueue/shared", json!({"queueingStrategy": "StrictFIFO"}));
        world
            .explain("job/train")
            .is(&["WaitingForQuota"])
            .waiting_helps(true)
            .says("nothing passes job/big");

        world.pod_spec("big", json!({"containers": [container("main", cpu(9))]}));
        world.explain("job/train").waiting_helps(false).says("workload.kueue.x-k8s.io/big");
    });
}

#[test]
fn a_request_of_zero_for_an_uncovered_resource_blocks_only_through_0_14() {
    in_both_versions(|world| {
        let report = world.job("train", json!({"cpu": "1", "rdma/ib": "0"})).explain("job/train");
        report.is(&world.by_version(["ResourceNotCovered"], FITS));
    });
}
