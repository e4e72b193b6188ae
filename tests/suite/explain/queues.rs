//! From the queue label to a ClusterQueue that can admit.

use serde_json::json;

use super::world::{QUEUE_LABEL, condition, cpu, in_both_versions};

#[test]
fn a_misspelt_queue_is_matched_to_the_nearest() {
    in_both_versions(|world| {
        world.add_queued("LocalQueue", "team/batch", json!({"spec": {"clusterQueue": "shared"}}));
        let report = world.job_in("mian", "train", cpu(1)).explain("job/train");
        report.is(&["LocalQueueMissing"]).waiting_helps(false).says("Did you mean main?");
        assert_eq!(
            report.fix(),
            "kubectl label job/train -n team kueue.x-k8s.io/queue-name=main --overwrite"
        );
    });
}

#[test]
fn a_deployment_may_change_queue_only_while_no_replica_is_ready() {
    in_both_versions(|world| {
        let report = world.deployment("mian").explain("deployment/model");
        report
            .is(&["LocalQueueMissing"])
            .says("may still be changed")
            .says("label deployment/model");

        world.edit("Deployment/model", json!({"status": {"readyReplicas": 1}}));
        world.explain("deployment/model").says("scale it to zero, then put it in queue main");

        world.label("Deployment/model", QUEUE_LABEL, "serving");
        let report = world
            .spec("Workload/model-a-0", json!({"queueName": "serving"}))
            .explain("deployment/model");
        report
            .says("cannot be changed")
            .says(r#""kind":"LocalQueue""#)
            .says(world.version)
            .omits("kubectl label");
    });
}

#[test]
fn a_pod_left_on_the_old_queue_is_stale_and_its_queue_is_not_missed() {
    in_both_versions(|world| {
        world.deployment("mian").label("Deployment/model", QUEUE_LABEL, "main");
        let report = world.explain("deployment/model");
        report
            .is(&["StaleQueueName"])
            .says("still waits in mian")
            .says("delete replicaset/model-a");

        world.label("Deployment/model", QUEUE_LABEL, "other");
        world.explain("deployment/model").is(&["LocalQueueMissing", "StaleQueueName"]);
    });
}

#[test]
fn replicas_with_one_cause_are_one_finding_even_without_their_replica_set() {
    in_both_versions(|world| {
        world
            .deployment("mian")
            .queued_pod("model-a-1", "ReplicaSet/model-a", "mian")
            .remove("ReplicaSet/");
        world.explain("deployment/model").is(&["LocalQueueMissing"]).says("1 more");
    });
}

#[test]
fn a_missing_cluster_queue_is_named() {
    in_both_versions(|world| {
        world.job("train", cpu(1)).spec("LocalQueue/main", json!({"clusterQueue": "shraed"}));
        world
            .explain("job/train")
            .is(&["ClusterQueueMissing"])
            .says("shraed")
            .says("Did you mean shared?");
    });
}

#[test]
fn a_missing_flavor_is_found_though_kueue_only_says_inactive() {
    in_both_versions(|world| {
        world.job("train", cpu(1)).refuse("train", "ClusterQueue shared is inactive");
        world.remove("ResourceFlavor/").add_queued("ResourceFlavor", "spot", json!({}));
        world.explain("job/train").is(&["FlavorMissing"]).says("ResourceFlavor default-flavor");
    });
}

#[test]
fn either_queue_may_be_stopped() {
    in_both_versions(|world| {
        world.job("train", cpu(1));
        for (queue, policy) in
            [("LocalQueue/main", "Hold"), ("ClusterQueue/shared", "HoldAndDrain")]
        {
            let report =
                world.clone().spec(queue, json!({"stopPolicy": policy})).explain("job/train");
            report
                .is(&["QueueStopped"])
                .says(policy)
                .says(&format!("patch {}", queue.to_lowercase()));
        }
    });
}

#[test]
fn a_namespace_must_be_selected_and_no_selector_selects_none() {
    in_both_versions(|world| {
        let rule = json!({"key": "tier", "operator": "In", "values": ["gold"]});
        world.job("train", cpu(1)).spec(
            "ClusterQueue/shared",
            json!({"namespaceSelector": {"matchExpressions": [rule]}}),
        );
        world.explain("job/train").is(&["NamespaceNotSelected"]).says(r#"{"tier":"gold"}"#);

        world.spec("ClusterQueue/shared", json!({"namespaceSelector": null}));
        world.explain("job/train").is(&["NamespaceNotSelected"]).says("selects nothing");
    });
}

#[test]
fn every_obstacle_is_reported_in_the_order_of_the_chain() {
    in_both_versions(|world| {
        world
            .job("train", json!({"cpu": "9", "rdma/ib": "1"}))
            .spec("ClusterQueue/shared", json!({"stopPolicy": "Hold"}));
        world.explain("job/train").is(&["QueueStopped", "ResourceNotCovered", "ExceedsQuota"]);
    });
}

#[test]
fn a_kind_that_is_not_in_the_input_is_unknown_and_not_missing() {
    in_both_versions(|world| {
        world.job("train", cpu(1));
        for kind in ["LocalQueue", "ClusterQueue", "ResourceFlavor", "Namespace"] {
            let report = world.clone().remove(kind).explain("job/train");
            report.is(&["Unrecognized"]);
            assert_eq!(report.0["unseen"][kind], "not in the input");
        }
    });
}

#[test]
fn kueue_is_believed_about_objects_that_cannot_be_seen() {
    in_both_versions(|world| {
        world.job("train", cpu(1));
        let inactive = [condition(
            "Active",
            false,
            "FlavorNotFound",
            "references missing ResourceFlavor(s): default-flavor.",
        )];
        world
            .clone()
            .remove("ResourceFlavor/")
            .conditions("ClusterQueue/shared", &inactive)
            .explain("job/train")
            .is(&["FlavorMissing"]);

        world.remove("ClusterQueue/").remove("LocalQueue/");
        for (said, reason) in [
            ("LocalQueue main doesn't exist", "LocalQueueMissing"),
            ("LocalQueue main is inactive", "QueueStopped"),
            ("ClusterQueue shared doesn't exist", "ClusterQueueMissing"),
            ("resource cpu unavailable in ClusterQueue", "ResourceNotCovered"),
            ("insufficient unused quota for cpu in flavor a", "WaitingForQuota"),
            ("request (9) > maximum capacity (4)", "ExceedsQuota"),
        ] {
            world.refuse("train", said).explain("job/train").is(&[reason]);
        }
    });
}

#[test]
fn kueue_is_quoted_but_not_believed_against_objects_that_can_be_seen() {
    in_both_versions(|world| {
        world.job("train", cpu(1)).refuse("train", "LocalQueue main doesn't exist");
        world
            .explain("job/train")
            .is(&["Unrecognized"])
            .says(r#"Kueue says: "LocalQueue main doesn't exist""#);
    });
}
