//! Before there is a Workload, and after it has ended.

use serde_json::json;

use super::world::{QUEUE_LABEL, World, condition, cpu, in_both_versions};
use crate::support::objects::{object, stack};

const MANAGED: &str = "kueue.openshift.io/managed";

#[test]
fn an_admitted_job_with_running_pods_is_running() {
    in_both_versions(|world| {
        world
            .running_job("train", 1)
            .explain("job/train")
            .is(&["Running"])
            .says("Its pod is running");
    });
}

#[test]
fn a_job_has_finished_whether_it_or_its_workload_says_so() {
    in_both_versions(|world| {
        world.job("train", cpu(1));
        let ended = [condition("Finished", true, "Succeeded", "all done")];
        world
            .clone()
            .conditions("Workload/train", &ended)
            .explain("job/train")
            .is(&["Finished"])
            .says("all done");
        let failed = [condition("Failed", true, "BackoffLimitExceeded", "too many tries")];
        world.remove("Workload/").conditions("Job/train", &failed);
        world.explain("job/train").is(&["Finished"]).says("has failed").says("too many tries");
    });
}

#[test]
fn a_stateful_set_at_zero_replicas_is_stopped_with_or_without_a_workload() {
    in_both_versions(|world| {
        world
            .replicated("StatefulSet", "model", "main")
            .spec("StatefulSet/model", json!({"replicas": 0}));
        world.explain("sts/model").is(&["Stopped"]).says("--replicas=1");
        world.workload("model", "main", cpu(1)).own("Workload/model", "StatefulSet/model");
        world.conditions("Workload/model", &[condition("QuotaReserved", false, "OnHold", "")]);
        world.explain("sts/model").is(&["Stopped"]);
    });
}

#[test]
fn an_unavailable_kueue_comes_first_for_what_waits_and_not_at_all_for_what_runs() {
    in_both_versions(|world| {
        let down = [
            condition("Available", false, "NotEnoughReplicas", ""),
            condition("Degraded", true, "MissingDependency", "cert-manager is absent"),
        ];
        world.kueue(&["BatchJob"]).conditions("Kueue/cluster", &down);
        world.running_job("first", 3).job("train", cpu(3));

        world
            .explain("job/train")
            .is(&["KueueUnavailable", "WaitingForQuota"])
            .says("cert-manager is absent");
        world.explain("job/first").is(&["Running"]);
    });
}

#[test]
fn a_job_in_an_unmanaged_namespace_is_stranded_or_bypasses_the_queue() {
    in_both_versions(|world| {
        world.job("train", cpu(1)).remove("Workload/").label("Namespace/team", MANAGED, "false");
        world
            .explain("job/train")
            .is(&["NamespaceNotManaged"])
            .waiting_helps(false)
            .says("kueue.openshift.io/managed=true --overwrite && kubectl annotate job/train");

        world.spec("Job/train", json!({"suspend": false})).pod("train-0", "Job/train");
        world.explain("job/train").is(&["NamespaceNotManaged", "Running"]).says("bypasses");
    });
}

#[test]
fn an_unmanaged_namespace_is_not_the_root_cause_where_kueue_queued_the_job_anyway() {
    in_both_versions(|world| {
        world.job("train", cpu(9)).refuse("train", "too large").label(
            "Namespace/team",
            MANAGED,
            "no",
        );
        world.explain("job/train").is(&["ExceedsQuota", "NamespaceNotManaged"]);
    });
}

#[test]
fn a_disabled_framework_is_enabled_in_the_stack_without_losing_other_choices() {
    in_both_versions(|world| {
        world.job("train", cpu(1)).remove("Workload/").kueue(&["Pod"]);
        world
            .explain("job/train")
            .is(&["FrameworkDisabled"])
            .says("patch kueue.kueue.openshift.io/cluster");

        world.add(stack(
            json!({"frameworks": {"enable": ["MPIJob"], "disable": ["BatchJob", "RayJob"]}}),
        ));
        let report = world.explain("job/train");
        report
            .says("patch dss default")
            .says(r#""enable":["MPIJob","BatchJob"]"#)
            .says(r#""disable":["RayJob"]"#);
    });
}

#[test]
fn a_framework_that_the_operator_withholds_is_not_asked_for_again() {
    in_both_versions(|world| {
        let train_job =
            json!({"metadata": {"labels": {QUEUE_LABEL: "main"}}, "spec": {"suspend": true}});
        let decision = json!({"subject": "framework/TrainJob", "outcome": "Withheld", "reason": "VersionTooOld", "message": "needs 1.2"});
        world.add(object(("trainer.kubeflow.org/v1alpha1", "TrainJob"), "team/tune", train_job));
        world.kueue(&["BatchJob"]).add(stack(json!({})));
        world.edit("DataScienceStack/default", json!({"status": {"decisions": [decision]}}));

        world.explain("trainjob/tune").is(&["FrameworkDisabled"]).says("needs 1.2").omits("patch");
    });
}

#[test]
fn a_deployment_needs_the_pod_framework_only_before_it_is_implied() {
    in_both_versions(|world| {
        world.deployment("main").remove("Workload/").kueue(&["Deployment"]);
        let reason = world.by_version("FrameworkDisabled", "Unrecognized");
        world.explain("deploy/model").is(&[reason]);

        let mut on = |version: &str| {
            let operators =
                json!([{"name": "kueue-operator", "namespace": "kueue", "version": version}]);
            world.remove("DataScienceStack/").add(stack(json!({})));
            world.edit("DataScienceStack/default", json!({"status": {"operators": operators}}));
            world.explain("deploy/model")
        };
        on("1.2.0").is(&["FrameworkDisabled"]).says("lack Pod");
        on("1.3.0").is(&["Unrecognized"]);
    });
}

#[test]
fn an_implied_pod_framework_strands_pods_that_no_parent_queues() {
    let world = &mut World::new("v1beta2");
    world.deployment("main").remove("Workload/").kueue(&["Deployment"]);
    world.label("Deployment/model", QUEUE_LABEL, ());
    world.spec(
        "Deployment/model",
        json!({"template": {"metadata": {"labels": {QUEUE_LABEL: "main"}}}}),
    );

    world
        .explain("deploy/model")
        .is(&["FrameworkDisabled"])
        .says("holds such pods back all the same");
}

#[test]
fn an_external_framework_covers_its_own_resource_and_not_its_whole_group() {
    in_both_versions(|world| {
        let external =
            json!([{"group": "tekton.dev", "resource": "pipelineruns", "version": "v1"}]);
        world.kueue(&["BatchJob"]);
        world.spec(
            "Kueue/cluster",
            json!({"config": {"integrations": {"externalFrameworks": external}}}),
        );
        for kind in ["PipelineRun", "TaskRun"] {
            let run = json!({"metadata": {"labels": {QUEUE_LABEL: "main"}}});
            world.add(object(("tekton.dev/v1", kind), "team/build", run));
        }

        world.explain("taskrun/build").says("no framework for TaskRun");
        world.explain("pipelinerun/build").omits("no framework");
    });
}

#[test]
fn an_mpi_job_of_training_operator_bypasses_the_queues() {
    in_both_versions(|world| {
        world.kueue(&["MPIJob"]);
        for version in ["v1", "v2beta1"] {
            let job = json!({"metadata": {"labels": {QUEUE_LABEL: "main"}}});
            let api_version = format!("kubeflow.org/{version}");
            world.add(object((&api_version, "MPIJob"), &format!("team/{version}"), job));
        }

        world.explain("mpijob/v1").is(&["FrameworkDisabled"]).says("v2beta1").says("bypasses");
        world.explain("mpijob/v2beta1").omits("FrameworkDisabled");
    });
}

#[test]
fn a_job_without_the_queue_label_is_given_a_queue_that_exists() {
    in_both_versions(|world| {
        world.job("train", cpu(1)).remove("Workload/").label("Job/train", QUEUE_LABEL, ());
        world
            .explain("job/train")
            .is(&["QueueLabelMissing"])
            .says("kueue.x-k8s.io/queue-name=main");
    });
}

#[test]
fn a_missing_priority_class_explains_a_job_that_has_no_workload() {
    in_both_versions(|world| {
        world.job("train", cpu(1)).remove("Workload/").label(
            "Job/train",
            "kueue.x-k8s.io/priority-class",
            "hihg",
        );
        world.explain("job/train").is(&["PriorityClassMissing"]).says("could not be seen");

        world.add_queued("WorkloadPriorityClass", "high", json!({"value": 100}));
        world
            .explain("job/train")
            .is(&["PriorityClassMissing"])
            .waiting_helps(false)
            .says("priority-class=high");
    });
}

#[test]
fn so_does_a_missing_priority_class_of_its_pods() {
    in_both_versions(|world| {
        world
            .job("train", cpu(1))
            .spec("Job/train", json!({"template": {"spec": {"priorityClassName": "urgent"}}}));
        world
            .remove("Workload/")
            .explain("job/train")
            .says("PriorityClass urgent, which could not");

        world.add(object(("scheduling.k8s.io/v1", "PriorityClass"), "low", json!({"value": 1})));
        world.explain("job/train").is(&["PriorityClassMissing"]).waiting_helps(false);
    });
}

#[test]
fn any_kind_is_followed_down_its_owner_references_and_any_part_back_up() {
    in_both_versions(|world| {
        let odd = json!({"spec": {"replicas": "many", "template": 3}, "status": "fine"});
        world.add(object(("example.com/v1", "Pipeline"), "team/nightly", odd));
        world.job("train", cpu(9)).own("Job/train", "Pipeline/nightly").pod("train-0", "Job/train");

        for target in ["pipeline/nightly", "job/train", "pod/train-0", "workload/train"] {
            world.explain(target).is(&["ExceedsQuota"]);
        }
        world.remove("Pipeline/").explain("pipelines.example.com/nightly").is(&["ExceedsQuota"]);
    });
}

#[test]
fn the_workload_of_an_earlier_job_of_the_same_name_is_not_its_own() {
    in_both_versions(|world| {
        world.job("train", cpu(9)).edit("Job/train", json!({"metadata": {"uid": "recreated"}}));
        world.explain("job/train").is(&["Unrecognized"]).says("no record of job/train");
    });
}

#[test]
fn owners_and_cohorts_that_form_a_loop_are_still_explained() {
    in_both_versions(|world| {
        let (member, parent) = world.by_version(("cohort", "parent"), ("cohortName", "parentName"));
        world.add_queued("Cohort", "a", json!({"spec": {parent: "b"}}));
        world.add_queued("Cohort", "b", json!({"spec": {parent: "a"}}));
        world.spec("ClusterQueue/shared", json!({member: "a"}));
        world.job("train", cpu(9)).pod("train-0", "Job/train").own("Job/train", "Pod/train-0");
        world.explain("job/train").is(&["CohortLoop", "ExceedsQuota"]);
    });
}
