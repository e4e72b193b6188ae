//! From a HardwareProfile to a Notebook to its StatefulSet.

use serde_json::json;

use super::world::{QUEUE_LABEL, World, container, cpu, in_both_versions};
use crate::support::objects::object;

/// Notebook `lab` on profile `small`, its StatefulSet and the running pod `lab-0`.
pub fn notebook(world: &mut World) -> &mut World {
    let scheduling = json!({"type": "Queue", "kueue": {"localQueueName": "main"}});
    let profile = ("infrastructure.opendatahub.io/v1", "HardwareProfile");
    let metadata = json!({"labels": {QUEUE_LABEL: "main"}, "annotations": {"opendatahub.io/hardware-profile-name": "small"}});
    let spec = json!({"template": {"spec": {"containers": [container("lab", cpu(1))]}}});
    world
        .add(object(profile, "team/small", json!({"spec": {"scheduling": scheduling}})))
        .add(object(
            ("kubeflow.org/v1", "Notebook"),
            "team/lab",
            json!({"metadata": metadata, "spec": spec}),
        ))
        .replicated("StatefulSet", "lab", "main")
        .spec("StatefulSet/lab", spec)
        .own("StatefulSet/lab", "Notebook/lab")
        .pod("lab-0", "StatefulSet/lab")
}

/// Kueue 0.14 makes a StatefulSet's Workload for its pods, later releases for the set itself.
pub fn queued<'w>(world: &'w mut World, queue: &str) -> &'w mut World {
    let owner = world.by_version("Pod/lab-0", "StatefulSet/lab");
    world.workload("lab", queue, cpu(1)).own("Workload/lab", owner)
}

#[test]
fn a_notebook_is_explained_through_its_stateful_set() {
    in_both_versions(|world| {
        queued(notebook(world), "main").running_job("first", 4);
        world.explain("notebook/lab").is(&["WaitingForQuota"]).says("job/first");
        world.admit("lab", 1).explain("notebook/lab").is(&["Running"]);
    });
}

#[test]
fn a_stopped_notebook_is_started_by_its_annotation_and_not_by_scaling() {
    in_both_versions(|world| {
        notebook(world).edit(
            "Notebook/lab",
            json!({"metadata": {"annotations": {"kubeflow-resource-stopped": "x"}}}),
        );
        world.spec("StatefulSet/lab", json!({"replicas": 0}));
        world
            .explain("notebook/lab")
            .is(&["Stopped"])
            .says("kubeflow-resource-stopped-")
            .omits("scale");
    });
}

#[test]
fn a_profile_that_did_not_reach_the_notebook_is_chosen_again() {
    in_both_versions(|world| {
        notebook(world).label("Notebook/lab", QUEUE_LABEL, ()).label(
            "StatefulSet/lab",
            QUEUE_LABEL,
            (),
        );
        let report = world.explain("notebook/lab");
        report
            .is(&["QueueLabelMissing", "Running"])
            .says("HardwareProfile small")
            .says("hardware-profile-name=small");
    });
}

#[test]
fn a_label_that_did_not_reach_the_stateful_set_is_noticed() {
    in_both_versions(|world| {
        notebook(world).label("StatefulSet/lab", QUEUE_LABEL, ());
        world
            .explain("notebook/lab")
            .is(&["QueueLabelMissing", "Running"])
            .says("did not reach statefulset/lab");

        queued(world, "gone").label("StatefulSet/lab", QUEUE_LABEL, "gone");
        world
            .explain("notebook/lab")
            .is(&["StaleQueueName"])
            .waiting_helps(false)
            .says("delete statefulset/lab");
    });
}

#[test]
fn a_new_profiles_resources_that_did_not_reach_the_stateful_set_are_noticed() {
    in_both_versions(|world| {
        queued(notebook(world), "main").admit("lab", 1);
        world.spec(
            "Notebook/lab",
            json!({"template": {"spec": {"containers": [container("lab", cpu(2))]}}}),
        );
        world
            .explain("notebook/lab")
            .is(&["StaleQueueName", "Running"])
            .says("asks for 2 cpu, the StatefulSet for 1 cpu");
    });
}

#[test]
fn any_other_change_that_kueue_kept_from_the_stateful_set_is_noticed() {
    in_both_versions(|world| {
        queued(notebook(world), "main").admit("lab", 1);
        let claims =
            json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]});

        let mut claiming = world.clone();
        claiming.spec("Notebook/lab", json!({"template": {"spec": claims}}));
        claiming.explain("notebook/lab").is(&["StaleQueueName", "Running"]).says("resource claims");

        world.label("StatefulSet/lab", "kueue.x-k8s.io/priority-class", "low");
        world.explain("notebook/lab").is(&["StaleQueueName", "Running"]).says("still low");
    });
}

#[test]
fn a_notebook_without_a_stateful_set_is_not_blamed_on_a_framework() {
    in_both_versions(|world| {
        notebook(world).remove("StatefulSet/").remove("Pod/").kueue(&["Pod", "StatefulSet"]);
        world.explain("notebook/lab").is(&["Unrecognized"]).says("that notebook/lab owns");
    });
}
