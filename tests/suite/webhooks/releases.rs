//! Warnings that depend on Kueue's release, its configuration, or a LocalQueue named `default`.

use serde_json::{Value, json};

use super::{PRIORITY, QUEUE, Replica, labelled, local_queue, merged, plane_with, with_pod};
use crate::support::{
    control_plane::ControlPlane,
    crds,
    notebooks::{self, CertificateDirectory, NOTEBOOK, choose_profile, notebook, profile},
    objects::{self, object},
    wait::until,
};

#[tokio::test]
async fn warnings_follow_what_the_installed_kueue_does() {
    let plane = &plane_with(&[notebooks::hardware_profile_crd(), crds::kueue(3)]).await;
    plane.install_crds(&crds::queue_kinds("v1beta1", &["LocalQueue"])).await;
    plane.apply_all(&["team", "bare"].map(objects::managed_namespace)).await;
    plane.apply(&objects::namespace("outside")).await;
    for name in ["team/default", "outside/default"] {
        let old = json!({"apiVersion": "kueue.x-k8s.io/v1beta1"});
        plane.apply(&merged(local_queue(name), &old)).await;
    }
    let frameworks = json!({"frameworks": ["Deployment", "StatefulSet"]});
    plane.apply(&objects::kueue(json!({"integrations": frameworks}))).await;
    let _replica = Replica::serving(plane, &CertificateDirectory::create()).await;
    let queued = |object| labelled(object, json!({QUEUE: "default"}));
    let deployment = queued(objects::deployment("team/web", 1));
    let pod = queued(object(("v1", "Pod"), "team/pod", objects::pod_template()));
    let edit = async |patch: Value| plane.edit_with_warnings(NOTEBOOK, "team/lab", &patch).await;
    let label =
        async |key: &str, value: Value| edit(labelled(json!({}), json!({key: value}))).await;

    an_unlabelled_notebook_is_queued_only_beside_a_default_queue(plane).await;
    edit(with_pod(json!({}), json!({"affinity": {"nodeAffinity": {}}})))
        .await
        .warning_of(&["affinity"]);
    label(PRIORITY, "low".into()).await.warning_of(&["cannot gain a priority class"]);
    label(PRIORITY, "high".into()).await.warning_of(&["priority class cannot change"]);
    plane.dry_run(&deployment).await.warning_of(&["Framework Pod is not enabled"]);
    plane.dry_run(&pod).await.warning_of(&["will not be queued"]);

    plane.install_crds(&crds::queue_kinds("v1beta2", &["LocalQueue"])).await;
    until("the upgrade", async || plane.dry_run(&deployment).await, |it| it.warns_of(&[])).await;

    plane.dry_run(&pod).await.warning_of(&["gated and never admitted"]);
    label(PRIORITY, "low".into()).await.quietly();
    label(QUEUE, "default".into()).await.quietly();
    label(QUEUE, Value::Null).await.quietly();
}

async fn an_unlabelled_notebook_is_queued_only_beside_a_default_queue(plane: &ControlPlane) {
    let refused = ["requests cannot change"];
    for (namespace, warnings) in [("team", &refused[..]), ("bare", &[]), ("outside", &[])] {
        for (name, cpu) in [("small", 1), ("large", 2)] {
            plane.apply(&profile(&format!("{namespace}/{name}"), json!({"cpu": cpu}))).await;
        }
        let name = format!("{namespace}/lab");
        plane.apply(&notebook(&name, "small")).await;

        let switched = plane.edit_with_warnings(NOTEBOOK, &name, &choose_profile("large")).await;

        switched.warning_of(warnings);
    }
}
