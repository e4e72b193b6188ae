//! `/warn-queue`.

use serde_json::{Value, json};

use super::{QUEUE, Replica, labelled, local_queue, merged, plane_with};
use crate::support::{
    control_plane::{ControlPlane, OPERATOR},
    crds,
    notebooks::{self, CertificateDirectory, notebook, plain_notebook, queue_profile},
    objects::{self, JOB, LOCAL_QUEUE, object},
    wait::until,
};

#[tokio::test]
async fn objects_that_name_a_queue_are_warned_and_never_denied() {
    let plane = &plane_with(&[notebooks::hardware_profile_crd()]).await;
    plane.apply_all(&[objects::managed_namespace("team"), objects::namespace("outside")]).await;
    let _replica = Replica::serving(plane, &CertificateDirectory::create()).await;

    without_kueue_no_queue_exists(plane).await;
    queues_are_found_in_either_api_version(plane).await;
    a_missing_queue_comes_with_the_nearest(plane).await;
    a_queue_counts_from_its_creation_to_its_deletion(plane).await;
    a_profiles_queue_is_checked_too(plane).await;
    an_unmanaged_namespace_comes_with_the_command(plane).await;
    a_disabled_framework_is_named(plane).await;
    nothing_is_said_without_a_label_or_to_a_controller(plane).await;

    assert_eq!(plane.writes_by(OPERATOR), []);
}

pub fn job(namespace: &str, queue: &str) -> Value {
    labelled(objects::running_job(&format!("{namespace}/job")), json!({QUEUE: queue}))
}

/// For a change that reaches the webhook through a watch.
pub async fn comes_to_warn_of(plane: &ControlPlane, object: &Value, parts: &[&str]) {
    let what = format!("the warnings {parts:?}");
    let answer = until(&what, async || plane.dry_run(object).await, |it| it.warns_of(parts)).await;
    assert!(answer.accepted, "{answer:#?}");
}

async fn without_kueue_no_queue_exists(plane: &ControlPlane) {
    plane.dry_run(&job("team", "training")).await.warning_of(&["Kueue is not installed"]);
}

async fn queues_are_found_in_either_api_version(plane: &ControlPlane) {
    for version in ["v1beta1", "v1beta2"] {
        plane.install_crds(&crds::queue_kinds(version, &["LocalQueue"])).await;
        comes_to_warn_of(plane, &job("team", "training"), &["It has no LocalQueue yet"]).await;
        let api_version = json!({"apiVersion": format!("kueue.x-k8s.io/{version}")});
        plane.apply(&merged(local_queue("team/training"), &api_version)).await;

        plane.dry_run(&job("team", "training")).await.quietly();

        if version == "v1beta1" {
            plane.remove_crd("localqueues.kueue.x-k8s.io").await;
        }
    }
}

async fn a_missing_queue_comes_with_the_nearest(plane: &ControlPlane) {
    plane.apply_all(&["team/batch", "outside/trainig"].map(local_queue)).await;
    let warning =
        r#"LocalQueue "trainig" does not exist in namespace team. Did you mean "training"?"#;

    let created = plane.create_with_warnings(&job("team", "trainig")).await;
    let relabel = async |queue| {
        plane.edit_with_warnings(JOB, "team/job", &labelled(json!({}), json!({QUEUE: queue}))).await
    };

    created.warning_of(&[warning]);
    relabel("Batch").await.warning_of(&[r#"Did you mean "batch"?"#]);
    relabel("batch").await.quietly();
    plane.delete(JOB, "team/job").await;
}

async fn a_queue_counts_from_its_creation_to_its_deletion(plane: &ControlPlane) {
    let job = job("team", "brief");
    plane.dry_run(&job).await.warning_of(&["does not exist"]);

    plane.apply(&local_queue("team/brief")).await;
    plane.dry_run(&job).await.quietly();

    plane.delete(LOCAL_QUEUE, "team/brief").await;
    comes_to_warn_of(plane, &job, &["does not exist"]).await;
}

async fn a_profiles_queue_is_checked_too(plane: &ControlPlane) {
    plane.apply(&queue_profile("team/astray", json!({}), "gone")).await;

    let answer = plane.dry_run(&notebook("team/lab", "astray")).await;

    answer.warning_of(&[r#"LocalQueue "gone" does not exist"#]);
}

async fn an_unmanaged_namespace_comes_with_the_command(plane: &ControlPlane) {
    let command = "kubectl label namespace outside kueue.openshift.io/managed=true";
    let job = job("outside", "trainig");
    plane.dry_run(&job).await.warning_of(&[command]);

    plane.apply(&objects::managed_namespace("outside")).await;
    plane.dry_run(&job).await.quietly();

    plane.apply(&objects::namespace("outside")).await;
    comes_to_warn_of(plane, &job, &[command]).await;
}

async fn a_disabled_framework_is_named(plane: &ControlPlane) {
    plane
        .install_crds(&[crds::kueue(3), crds::open("ray.io", "RayJob", "Namespaced", &["v1"])])
        .await;
    let enable = async |frameworks: &[&str]| {
        plane.apply(&objects::kueue(json!({"integrations": {"frameworks": frameworks}}))).await
    };
    let needs = [
        (object(("ray.io/v1", "RayJob"), "team/ray", json!({})), "RayJob"),
        (object(("v1", "Pod"), "team/pod", objects::pod_template()), "Pod"),
        (objects::deployment("team/web", 1), "Deployment"),
        (plain_notebook("team/lab"), "StatefulSet"),
        (job("team", "batch"), "BatchJob"),
    ];
    let all = needs.each_ref().map(|(_, framework)| *framework);
    for (object, framework) in needs {
        let object = labelled(object, json!({QUEUE: "batch"}));

        enable(&all.into_iter().filter(|other| *other != framework).collect::<Vec<_>>()).await;
        comes_to_warn_of(plane, &object, &[&format!("Framework {framework} is not enabled")]).await;

        enable(&all).await;
        comes_to_warn_of(plane, &object, &[]).await;
    }
}

async fn nothing_is_said_without_a_label_or_to_a_controller(plane: &ControlPlane) {
    let owner = json!({
        "apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "uid": "1", "controller": true,
    });
    let owned = merged(job("outside", "gone"), &json!({"metadata": {"ownerReferences": [owner]}}));

    plane.dry_run(&objects::deployment("outside/web", 1)).await.quietly();
    plane.dry_run(&owned).await.quietly();
}
