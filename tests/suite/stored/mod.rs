//! Starting on what each released version stored.
//!
//! A `version-N.json` has the objects that version applied to [`cluster`], and the status it wrote.

use serde_json::{Value, json};

use crate::support::{
    control_plane::{ControlPlane, OPERATOR},
    crds,
    fleet::{GPU, kueue_crds, namespace, node, sharing, stack, tainted},
    objects::{self, STACK},
    operator::Operator,
    requests::{kind_of, name_of},
    rig::{condition, items},
};

async fn cluster() -> ControlPlane {
    let plane = ControlPlane::with_kueue_operator(4).await;
    plane.install_crds(&crds::queues("v1beta2")).await;
    let nodes = [tainted(node("a", "A100", 4), GPU), tainted(node("h", "H100", 8), "research")];
    plane.apply_all(&nodes).await;
    plane.apply_all(&[objects::managed_namespace("ml"), objects::old_namespace("older")]).await;
    let settings = json!({
        "frameworks": {"enable": ["MPIJob"]},
        "minimumQuota": {"amd.com/gpu": 2},
        "adminGroups": ["ml-admins"],
    });
    plane.apply(&stack(settings)).await;
    plane
}

/// Returns the objects as the API server then has them.
async fn restore(plane: &ControlPlane, stored: &str) -> Vec<Value> {
    let stored: Value = serde_json::from_str(stored).unwrap();
    let mut objects = Vec::new();
    for object in items(&stored["objects"]) {
        objects.push(plane.try_apply_as("queue-steward", "", object).await.unwrap());
    }
    plane.set_status(STACK, "default", &stored["status"]).await;
    objects
}

#[tokio::test]
async fn on_what_version_1_stored_nothing_is_written_but_the_status() {
    let plane = cluster().await;
    restore(&plane, include_str!("version-1.json")).await;

    let operator = Operator::start(&plane, &[]).await;
    let status = plane.wait_for_status("the sums", |status| status["quota"].is_array()).await;
    operator.settled().await;

    assert_eq!(condition(&status, "Ready"), "True/InStep");
    let written = plane.writes_by(OPERATOR).into_iter().map(|write| write.resource);
    assert_eq!(written.collect::<Vec<_>>(), ["datasciencestacks/status"]);
}

#[tokio::test]
async fn on_what_version_2_stored_no_spec_changes() {
    let plane = cluster().await;
    plane.install_crds(&kueue_crds("v1beta2")).await;
    let mut teams = sharing(&[("vision", "50%"), ("nlp", "25%")]);
    (teams["teams"][0]["limit"], teams["teams"][1]["lend"]) = (json!("75%"), json!(false));
    let settings = json!({
        "flavors": {"by": "Model"},
        "minimumQuota": {"amd.com/gpu": 4},
        "sharing": teams,
        "priorities": {"preempt": "LowerPriority", "classes": [{"name": "urgent", "value": 10}]},
    });
    plane.apply_all(&[namespace("ml", "vision"), stack(settings)]).await;
    let stored = restore(&plane, include_str!("version-2.json")).await;

    let operator = Operator::start(&plane, &[]).await;
    let status = plane.wait_for_status("our status", |it| !it["lastGoodSettings"].is_null()).await;
    operator.settled().await;

    assert_eq!(condition(&status, "Ready"), "True/InStep");
    for before in stored {
        let after = plane.get(kind_of(&before), &name_of(&before)).await;
        let identity =
            |it: &Value| ["uid", "generation"].map(|field| it["metadata"][field].clone());
        assert_eq!(identity(&after), identity(&before), "{after}");
    }
    assert_eq!(plane.plan(&["--check"]).code, Some(0));
}
