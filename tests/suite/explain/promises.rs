//! "Waiting will help" is said only where nothing could keep the quota from coming.

use serde_json::{Value, json};

use super::{
    hardware::{gpus, gpus_in},
    world::{World, condition, container, cpu, in_both_versions},
};
use crate::support::objects::{managed_namespace, stack};

#[test]
fn quota_that_stuck_work_holds_never_comes_unless_that_work_is_timed_out() {
    in_both_versions(|world| {
        world.two_gpu_nodes().unplaced_job("giant", 6).job("train", gpus(3)).kueue(&["BatchJob"]);
        let report = world.explain("job/train");
        report.is(&["HeldByStuckWork", "WaitingForQuota"]).waiting_helps(false).says("job/giant");

        let mut limited = world.clone();
        limited.spec("Workload/giant", json!({"maximumExecutionTimeSeconds": 60}));
        limited.explain("job/train").waiting_helps(true);
        world
            .spec("Kueue/cluster", json!({"config": {"gangScheduling": {"policy": "ByWorkload"}}}));
        world.explain("job/train").waiting_helps(true);
    });
}

#[test]
fn stuck_work_that_may_be_preempted_by_work_on_its_way_back_to_the_line_is_not_certain_to_stay() {
    in_both_versions(|world| {
        world.two_gpu_nodes().unplaced_job("giant", 6).job("train", gpus(3)).kueue(&["BatchJob"]);
        let preemption = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
        world.spec("ClusterQueue/shared", preemption);
        world.job_on("a", "urgent", 2).priority("urgent", 1);
        world.explain("job/train").waiting_helps(false);

        let mut evicted = world.clone();
        let holding = ["QuotaReserved", "Admitted", "Evicted"];
        evicted.conditions("Workload/urgent", &holding.map(|it| condition(it, true, it, "")));
        let mut backing_off = world.clone();
        backing_off.job("retry", gpus(3)).priority("retry", 1);
        backing_off
            .conditions("Workload/retry", &[condition("Requeued", false, "AdmissionCheck", "")]);

        evicted.explain("job/train").waiting_helps(());
        backing_off.explain("job/train").waiting_helps(());
    });
}

#[test]
fn stuck_work_is_not_certain_to_stay_if_work_that_is_preempted_could_then_reclaim_from_it() {
    in_both_versions(|world| {
        let (cohort, groups) =
            (world.by_version("cohort", "cohortName"), gpus_in(&[("default-flavor", 2)]));
        world.two_gpu_nodes().kueue(&["BatchJob"]);
        world.spec(
            "ClusterQueue/shared",
            json!({cohort: "all", "resourceGroups": gpus_in(&[("default-flavor", 4)])}),
        );
        for (name, reclaim) in [("lender", "Any"), ("third", "LowerPriority")] {
            let spec = json!({
                cohort: "all", "namespaceSelector": {}, "resourceGroups": groups,
                "preemption": {"reclaimWithinCohort": reclaim},
            });
            world.add_queued("ClusterQueue", name, json!({"spec": spec}));
            let local = json!({"spec": {"clusterQueue": name}});
            world.add_queued("LocalQueue", &format!("team/{name}"), local);
        }
        world.unplaced_job("giant", 5).priority("giant", 9);
        world.job_on("a", "lent", 3).spec("Workload/lent", json!({"queueName": "lender"}));
        world.admission("lent", json!({"clusterQueue": "lender"})).job("train", gpus(4));
        world.explain("job/train").waiting_helps(false);

        world.job_in("third", "owed", gpus(2)).priority("owed", 1);

        world.explain("job/train").waiting_helps(());
    });
}

#[test]
fn stuck_work_is_not_blamed_where_the_rest_of_the_quota_is_enough() {
    in_both_versions(|world| {
        world
            .two_gpu_nodes()
            .unplaced_job("giant", 6)
            .job_on("a", "first", 2)
            .job("train", gpus(2));
        world.explain("job/train").is(&["WaitingForQuota"]).waiting_helps(true);
    });
}

#[test]
fn pending_work_that_would_take_the_quota_and_never_run_withdraws_the_promise() {
    in_both_versions(|world| {
        world
            .two_gpu_nodes()
            .job_on("a", "first", 4)
            .job_on("b", "second", 4)
            .job("train", gpus(3));
        world.job("giant", gpus(6)).spec("Workload/giant", json!({"priority": 1}));
        world.explain("job/train").waiting_helps(()).says("such as job/giant");
    });
}

#[test]
fn a_reservation_for_another_queues_head_is_named_and_withdraws_the_promise_if_it_may_last() {
    in_both_versions(|world| {
        world.beside_a_strict_queue().job_in("side", "head", gpus(4)).job("train", gpus(2));
        world.refuse("train", "Workload no longer fits after processing another workload");
        let reserved = "reserve the quota for job/head";
        world.explain("job/train").is(&["WaitingForQuota"]).waiting_helps(true).says(reserved);

        for held in ["first", "second"] {
            world.replicated("StatefulSet", held, "main");
            world.own(&format!("Workload/{held}"), &format!("StatefulSet/{held}"));
        }
        world.explain("job/train").waiting_helps(()).says(reserved);
    });
}

#[test]
fn a_message_that_no_rule_accounts_for_is_quoted_and_withdraws_the_promise() {
    in_both_versions(|world| {
        world.running_job("first", 3).job("train", cpu(3)).refuse("train", "a new kind of refusal");
        world
            .explain("job/train")
            .is(&["WaitingForQuota"])
            .waiting_helps(())
            .says("a new kind of refusal");
    });
}

#[test]
fn pods_that_need_other_pods_beside_them_get_no_promise() {
    let world = &mut World::new("v1beta2");
    let terms =
        json!([{"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "cache"}}}]);
    let affinity =
        json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    world.two_gpu_nodes().job_on("a", "first", 4).job_on("b", "second", 4).job("train", gpus(1));
    world.pod_spec("train", json!({"affinity": affinity}));
    world.explain("job/train").is(&["WaitingForQuota"]).waiting_helps(()).says("pod affinity");
}

#[test]
fn the_shortfall_is_what_must_be_freed_where_more_is_held_than_the_quota() {
    in_both_versions(|world| {
        world.spec(
            "ClusterQueue/shared",
            json!({"resourceGroups": gpus_in(&[("default-flavor", 8)])}),
        );
        world.job_on("a", "first", 11).job("train", gpus(1));
        world.explain("job/train").says("4 nvidia.com/gpu short").says("11 in use of 8");
    });
}

#[test]
fn each_flavors_holders_are_named_and_a_flavor_without_quota_is_not() {
    in_both_versions(|world| {
        for name in ["retired", "a100", "h100"] {
            world.add_queued("ResourceFlavor", name, json!({}));
        }
        let groups = gpus_in(&[("retired", 0), ("a100", 4), ("h100", 4)]);
        world.spec("ClusterQueue/shared", json!({"resourceGroups": groups}));
        world.job_on("a", "first", 4).charge("first", "a100", 4);
        world.job_on("b", "second", 4).charge("second", "h100", 4);
        let report = world.job("train", gpus(2)).explain("job/train");
        report
            .says("a100, nvidia.com/gpu is held by job/first")
            .says("h100, nvidia.com/gpu is held by job/second")
            .omits("retired");
        world.job("giant", gpus(5)).explain("job/giant").is(&["ExceedsQuota"]).omits("retired");
    });
}

#[test]
fn a_borrowing_limit_that_sets_the_ceiling_is_named_and_raised() {
    in_both_versions(|world| {
        let cohort = world.by_version("cohort", "cohortName");
        let mut groups = gpus_in(&[("default-flavor", 4)]);
        world.add_queued(
            "ClusterQueue",
            "lender",
            json!({"spec": {cohort: "all", "resourceGroups": groups}}),
        );
        groups[0]["flavors"][0]["resources"][0]["borrowingLimit"] = "1".into();
        world.spec("ClusterQueue/shared", json!({cohort: "all", "resourceGroups": groups}));
        let report = world.job("train", gpus(7)).explain("job/train");
        report
            .is(&["ExceedsQuota"])
            .says("a borrowingLimit of 1")
            .says(r#"borrowingLimit","value":"3""#);
    });
}

#[test]
fn a_deadline_says_when_the_quota_is_free_at_the_latest_and_nothing_else_does() {
    in_both_versions(|world| {
        world.two_gpu_nodes().job_on("a", "first", 4).job_on("b", "second", 4);
        world.job("train", gpus(4)).job("wide", gpus(4)).pod_set("wide", json!({"count": 2}));
        world.explain("job/train").omits("at the latest");

        world.spec("Workload/first", json!({"maximumExecutionTimeSeconds": 3600}));
        world.explain("job/train").says("by 2026-01-01T01:00:00Z at the latest");
        world.explain("job/wide").omits("at the latest");

        let status = json!({"startTime": "2026-01-01T00:00:00Z"});
        world
            .edit("Job/second", json!({"spec": {"activeDeadlineSeconds": 7200}, "status": status}));
        world.explain("job/wide").says("by 2026-01-01T02:00:00Z at the latest");

        world.remove("ClusterQueue/").refuse("train", "insufficient unused quota");
        world.explain("job/train").says("job/first frees its part by 2026-01-01T01:00:00Z");
    });
}

/// `big` is older than `train`, which would fit beside `first`.
fn strict_line(world: &mut World) -> &mut World {
    let created =
        |minute| json!({"metadata": {"creationTimestamp": format!("2025-01-01T00:0{minute}:00Z")}});
    world.spec("ClusterQueue/shared", json!({"queueingStrategy": "StrictFIFO"}));
    world.running_job("first", 2).job("big", cpu(4)).job("train", cpu(1));
    world.edit("Workload/big", created(1)).edit("Workload/train", created(2))
}

/// `big` can never be admitted. The UIDs are in the order of the names.
fn one_second_line(world: &mut World) -> &mut World {
    world.spec("ClusterQueue/shared", json!({"queueingStrategy": "StrictFIFO"}));
    world.running_job("first", 4);
    for (name, cores) in [("able", 1), ("big", 9), ("train", 1)] {
        let created = json!({"metadata": {"creationTimestamp": "2025-01-01T00:01:00Z"}});
        world.job(name, cpu(cores)).edit(&format!("Workload/{name}"), created);
    }
    world
}

#[test]
fn workloads_of_one_second_have_an_order_only_where_kueue_goes_by_uid() {
    for (api, operator, able, train) in [
        ("v1beta1", "1.2.0", None, None),
        ("v1beta2", "1.3.0", None, None),
        ("v1beta2", "1.4.0", Some(true), Some(false)),
    ] {
        let world = &mut World::new(api);
        let operators =
            json!([{"name": "kueue-operator", "namespace": "kueue", "version": operator}]);
        one_second_line(world).add(stack(json!({})));
        // Until the stack reports a version, it may be the oldest that serves this API.
        world.explain("job/able").waiting_helps(Value::Null);
        world.edit("DataScienceStack/default", json!({"status": {"operators": operators}}));

        world.explain("job/able").waiting_helps(able);
        let head = if able.is_some() { "job/able, which is first" } else { "may be job/able" };
        world.explain("job/train").waiting_helps(train).says("job/big").says(head);

        let later = json!({"metadata": {"creationTimestamp": "2025-01-01T00:01:01Z"}});
        world.edit("Workload/train", later).explain("job/train").waiting_helps(false);
    }
}

#[test]
fn usage_based_admission_leaves_open_the_order_between_local_queues() {
    in_both_versions(|world| {
        let scope = json!({"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}});
        strict_line(world).spec("ClusterQueue/shared", scope);
        world.pod_spec("big", json!({"containers": [container("main", cpu(9))]}));
        world.explain("job/train").waiting_helps(false);

        world.add_queued("LocalQueue", "team/side", json!({"spec": {"clusterQueue": "shared"}}));
        world.spec("Workload/big", json!({"queueName": "side"}));
        for priority in [0, 5] {
            world.spec("Workload/train", json!({"priority": priority}));
            world.explain("job/train").waiting_helps(Value::Null).says("job/big may be ahead");
        }
    });
}

#[test]
fn strict_fifo_sets_aside_a_workload_from_a_namespace_that_is_not_selected() {
    in_both_versions(|world| {
        strict_line(world).add(managed_namespace("other"));
        world.add_queued("LocalQueue", "other/main", json!({"spec": {"clusterQueue": "shared"}}));
        world.edit(
            "Workload/big",
            json!({"metadata": {"namespace": "other", "ownerReferences": []}}),
        );
        world.explain("job/train").says("nothing passes");

        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "team"}});
        world.spec("ClusterQueue/shared", json!({"namespaceSelector": selector}));
        world.explain("job/train").omits("nothing passes");
    });
}

#[test]
fn a_timeout_or_a_check_sends_a_workload_to_the_back_of_the_line_and_preemption_does_not() {
    in_both_versions(|world| {
        strict_line(world);
        for (reason, stays_first) in
            [("PodsReadyTimeout", false), ("AdmissionCheck", false), ("Preempted", true)]
        {
            world.conditions("Workload/big", &[condition("Evicted", true, reason, "")]);
            assert_eq!(
                world.explain("job/train").words().contains("nothing passes"),
                stays_first,
                "{reason}"
            );
        }
    });
}

#[test]
fn a_kueue_resource_set_to_removed_is_no_reason_because_its_operator_ignores_that() {
    in_both_versions(|world| {
        world.kueue(&["BatchJob"]).spec("Kueue/cluster", json!({"managementState": "Removed"}));
        world
            .running_job("first", 3)
            .job("train", cpu(3))
            .explain("job/train")
            .is(&["WaitingForQuota"]);
    });
}
