//! Checks, evictions, and pods that were let go.

use serde_json::{Value, json};

use super::world::{World, condition, cpu, in_both_versions, uid};

fn with_check<'w>(world: &'w mut World, state: &str, message: &str) -> &'w mut World {
    let listed = world.by_version(
        json!({"admissionChecks": ["capacity"]}),
        json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "capacity"}]}}),
    );
    let states = json!([{"name": "budget", "state": "Ready"}, {"name": "capacity", "state": state, "message": message}]);
    world
        .spec("ClusterQueue/shared", listed)
        .edit("Workload/train", json!({"status": {"admissionChecks": states}}))
}

fn evicted(reason: &str, message: &str) -> Value {
    condition("Evicted", true, reason, message)
}

#[test]
fn an_open_check_is_named_with_its_state_and_message() {
    in_both_versions(|world| {
        world.job("train", cpu(1)).reserve("train", 1);
        for state in ["Pending", "Retry"] {
            let report = with_check(world, state, "no machines yet").explain("job/train");
            report
                .is(&["AdmissionCheckPending"])
                .says("capacity")
                .says(state)
                .says("no machines yet")
                .omits("budget");
        }
        with_check(world, "Rejected", "never").explain("job/train").is(&["AdmissionCheckRejected"]);
    });
}

#[test]
fn a_check_that_is_evicting_a_workload_comes_before_the_eviction() {
    in_both_versions(|world| {
        let conditions =
            [condition("QuotaReserved", true, "QuotaReserved", ""), evicted("AdmissionCheck", "")];
        world.job("train", cpu(1)).reserve("train", 1).conditions("Workload/train", &conditions);
        let report = with_check(world, "Pending", "Reset. Previously: Retry").explain("job/train");
        report.is(&["AdmissionCheckPending", "Evicted"]).says("capacity").says("Retry");
    });
}

#[test]
fn a_check_that_has_not_been_asked_yet_is_not_the_cause() {
    in_both_versions(|world| {
        world.running_job("first", 3).job("train", cpu(3));
        with_check(world, "Pending", "").explain("job/train").is(&["WaitingForQuota"]);
    });
}

#[test]
fn a_rejection_is_found_after_kueue_has_reset_the_check() {
    in_both_versions(|world| {
        world.job("train", cpu(1)).spec("Workload/train", json!({"active": false}));
        world.conditions(
            "Workload/train",
            &[evicted("DeactivatedDueToAdmissionCheck", "zone a is full")],
        );

        let report =
            with_check(world, "Pending", "Reset. Previously: Rejected").explain("job/train");
        report
            .is(&["AdmissionCheckRejected"])
            .waiting_helps(false)
            .says("AdmissionCheck capacity")
            .says("zone a is full");
    });
}

#[test]
fn a_missing_check_stops_the_whole_queue() {
    in_both_versions(|world| {
        world.job("train", cpu(1)).add_queued("AdmissionCheck", "other", json!({}));
        let report = with_check(world, "Pending", "").explain("job/train");
        report.is(&["AdmissionCheckPending"]).waiting_helps(false).says("capacity does not exist");
    });
}

#[test]
fn a_preemptor_is_found_by_its_uid() {
    in_both_versions(|world| {
        let account = format!("made way for (UID: {}) today", uid("Workload/urgent"));
        world.running_job("urgent", 3).spec("Workload/urgent", json!({"priority": 100}));
        world.job("train", cpu(3)).conditions("Workload/train", &[evicted("Preempted", &account)]);
        world
            .explain("job/train")
            .is(&["Preempted", "WaitingForQuota"])
            .says("stopped it for job/urgent (priority 100");

        world
            .remove("Workload/urgent")
            .explain("job/train")
            .says("gone or could not be seen")
            .omits("UID");
    });
}

#[test]
fn an_eviction_says_why_and_when_it_is_tried_again() {
    in_both_versions(|world| {
        let conditions =
            [evicted("PodsReadyTimeout", ""), condition("Requeued", false, "PodsReadyTimeout", "")];
        let status = json!({"conditions": conditions, "requeueState": {"requeueAt": "2026-01-01T00:05:00Z"}});
        world.job("train", cpu(1)).edit("Workload/train", json!({"status": status}));
        world.explain("job/train").is(&["Evicted"]).says("not all ready").says("00:05:00Z");
    });
}

#[test]
fn a_drained_queue_is_the_root_cause_of_its_evictions() {
    in_both_versions(|world| {
        world
            .job("train", cpu(1))
            .conditions("Workload/train", &[evicted("ClusterQueueStopped", "")]);
        world.spec("ClusterQueue/shared", json!({"stopPolicy": "HoldAndDrain"}));
        world.explain("job/train").is(&["QueueStopped", "Evicted"]).omits("Waiting will help");
    });
}

#[test]
fn a_deactivated_workload_was_stopped_by_somebody_or_given_up_by_kueue() {
    in_both_versions(|world| {
        world.job("train", cpu(1)).spec("Workload/train", json!({"active": false}));
        world.explain("job/train").is(&["Stopped"]).says(r#"{"active":true}"#);

        world
            .conditions("Workload/train", &[evicted("DeactivatedDueToRequeuingLimitExceeded", "")]);
        world
            .explain("job/train")
            .is(&["Evicted"])
            .waiting_helps(false)
            .says("RequeuingLimitExceeded");
    });
}

#[test]
fn a_workload_that_kueue_gave_up_has_to_be_replaced_even_after_it_is_reactivated() {
    in_both_versions(|world| {
        let reason = "DeactivatedDueToAdmissionCheck";
        let given_up = [evicted(reason, ""), condition("Requeued", false, reason, "")];
        world.job("train", cpu(1)).conditions("Workload/train", &given_up);
        with_check(world, "Pending", "Reset. Previously: Rejected");

        for active in [false, true] {
            let report =
                world.spec("Workload/train", json!({"active": active})).explain("job/train");
            report.is(&["AdmissionCheckRejected"]).waiting_helps(false);
            assert_eq!(report.fix(), "kubectl delete workload.kueue.x-k8s.io/train -n team");
        }
    });
}

#[test]
fn admitted_does_not_mean_schedulable() {
    in_both_versions(|world| {
        world
            .running_job("train", 1)
            .spec("ResourceFlavor/default-flavor", json!({"nodeLabels": {"pool": "a"}}));
        world.conditions(
            "Pod/train-0",
            &[condition("PodScheduled", false, "Unschedulable", "0/3 nodes match")],
        );
        world.explain("job/train").is(&["Unschedulable"]).says("0/3 nodes match").says("pool=a");
    });
}

#[test]
fn a_pod_that_cannot_pull_its_image_is_not_called_running() {
    in_both_versions(|world| {
        let waiting =
            json!({"state": {"waiting": {"reason": "ImagePullBackOff", "message": "no such tag"}}});
        world
            .running_job("train", 1)
            .edit("Pod/train-0", json!({"status": {"containerStatuses": [waiting]}}));
        world
            .explain("job/train")
            .is(&["Unrecognized"])
            .says("ImagePullBackOff")
            .says("no such tag");
    });
}
