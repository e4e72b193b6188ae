//! Starting on what each released version stored.
//!
//! A `version-N.json` has the objects that version applied to [`cluster`], and the status it wrote.

use serde_json::{Value, json};

use crate::support::{
    control_plane::{ControlPlane, OPERATOR},
    crds,
    fleet::{GPU, node, stack, tainted},
    objects::{self, STACK},
    operator::Operator,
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

#[tokio::test]
async fn on_what_version_1_stored_nothing_is_written_but_the_status() {
    let (plane, stored) = (cluster().await, include_str!("version-1.json"));
    let stored: Value = serde_json::from_str(stored).unwrap();
    for object in items(&stored["objects"]) {
        plane.try_apply_as("queue-steward", "", object).await.unwrap();
    }
    plane.set_status(STACK, "default", &stored["status"]).await;

    let operator = Operator::start(&plane, &[]).await;
    let status = plane.wait_for_status("the sums", |status| status["quota"].is_array()).await;
    operator.settled().await;

    assert_eq!(condition(&status, "Ready"), "True/InStep");
    let written = plane.writes_by(OPERATOR).into_iter().map(|write| write.resource);
    assert_eq!(written.collect::<Vec<_>>(), ["datasciencestacks/status"]);
}

fn settings_of_version_2() -> Value {
    let mut teams = crate::support::fleet::sharing(&[("vision", "50%"), ("nlp", "25%")]);
    (teams["teams"][0]["limit"], teams["teams"][1]["lend"]) = (json!("75%"), json!(false));
    json!({
        "flavors": {"by": "Model"},
        "minimumQuota": {"amd.com/gpu": 4},
        "sharing": teams,
        "priorities": {"preempt": "LowerPriority", "classes": [{"name": "urgent", "value": 10}]},
    })
}

#[tokio::test]
#[ignore]
async fn record() {
    let plane = cluster().await;
    plane.install_crds(&crate::support::fleet::kueue_crds("v1beta2")).await;
    plane.apply(&crate::support::fleet::namespace("ml", "vision")).await;
    plane.apply(&stack(settings_of_version_2())).await;
    let op = Operator::start_from(
        std::path::Path::new("/tmp/b/old/queue-steward"),
        &plane,
        &plane.kubeconfig(OPERATOR),
        &[],
    )
    .await;
    let status = plane.wait_for_status("x", |s| condition(s, "Ready") == "True/InStep").await;
    op.settled().await;
    let kc = plane.kubeconfig("admin");
    let out = std::process::Command::new("/tmp/b/old/queue-steward")
        .args(["plan", "-o", "json", "--kubeconfig"])
        .arg(kc)
        .output()
        .unwrap();
    let plan: Value = serde_json::from_slice(&out.stdout).unwrap();
    std::fs::write(
        "/tmp/b/v2.json",
        json!({"objects": plan["objects"], "status": status, "changes": plan["changes"]})
            .to_string(),
    )
    .unwrap();
}
