//! A namespace's move to another team, whole and cut short.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    control_plane::ControlPlane,
    fleet::{kueue_crds, namespace, node, sharing, stack},
    objects::{LOCAL_QUEUE, NAMESPACE, object},
    operator::Operator,
    proxy::{Call, Fault, Proxy},
    wait::eventually,
};

const QUEUE: &str = "ml/default";
const SAVED: &str = "queue-steward.io/moving-local-queue";

fn with_their_fields(weight: &str) -> Value {
    let metadata = json!({"labels": {"cost-center": "7"}, "annotations": {"contact": "ann"}});
    let spec = json!({"fairSharing": {"weight": weight}});
    object(LOCAL_QUEUE, QUEUE, json!({"metadata": metadata, "spec": spec}))
}

/// Waits until the queue is ours and feeds `team`, and checks that it has their fields.
async fn assert_moved(plane: &ControlPlane, team: &str, weight: &str) {
    let is_moved = |queue: &Value| {
        queue["spec"]["clusterQueue"] == team
            && queue["metadata"]["annotations"]["queue-steward.io/adopt"] != "true"
    };
    let queue = plane.wait_for(LOCAL_QUEUE, QUEUE, is_moved).await;
    assert_eq!(queue["metadata"]["labels"]["cost-center"], "7");
    assert_eq!(queue["metadata"]["annotations"]["contact"], "ann");
    assert_eq!(queue["spec"]["fairSharing"]["weight"], weight);
}

#[tokio::test]
async fn a_move_keeps_others_fields_theirs_wherever_the_operator_dies() {
    let plane = ControlPlane::with_kueue_operator(4).await;
    plane.install_crds(&kueue_crds("v1beta2")).await;
    plane.apply_all(&[node("a", "A100", 8), namespace("ml", "vision")]).await;
    // Its first move is the one that adopts it.
    let mut theirs = with_their_fields("2");
    theirs["spec"]["clusterQueue"] = "elsewhere".into();
    plane.try_apply_as("gitops", "", &theirs).await.unwrap();
    let offer = json!({"metadata": {"annotations": {"queue-steward.io/adopt": "true"}}});
    plane.edit(LOCAL_QUEUE, QUEUE, &offer).await;
    let proxy = Proxy::start(&plane);
    let mut operator = Operator::start_with(&plane, &proxy.kubeconfig, &[]).await;
    plane
        .set_stack(&stack(json!({"sharing": sharing(&[("vision", "50%"), ("nlp", "50%")])})))
        .await;
    assert_moved(&plane, "vision", "2").await;

    plane.apply(&namespace("ml", "nlp")).await;
    assert_moved(&plane, "nlp", "2").await;
    plane.wait_for(NAMESPACE, "ml", |it| it["metadata"]["annotations"][SAVED].is_null()).await;
    plane.try_apply_as("gitops", "", &with_their_fields("3")).await.expect("it is still theirs");

    // After the delete, and after the create.
    for (method, team) in [("POST", "vision"), ("PATCH", "nlp")] {
        let is_next = move |call: &Call| {
            call.is_write() && call.is_for("localqueues") && call.method == method
        };
        proxy.inject(Fault::Stall, is_next);
        plane.apply(&namespace("ml", team)).await;
        eventually("the move to be under way", async || !proxy.calls(is_next).is_empty()).await;
        operator.process.signal(Signal::KILL);
        assert_eq!(plane.get(LOCAL_QUEUE, QUEUE).await.is_null(), method == "POST");

        proxy.heal();
        operator = Operator::start_with(&plane, &proxy.kubeconfig, &[]).await;
        assert_moved(&plane, team, "3").await;
        operator.settled().await;
    }
    plane.apply(&namespace("ml", "vision")).await;
    assert_moved(&plane, "vision", "3").await;
    operator.settled().await;

    let invalid = json!({"metadata": {"name": "default", "labels": {"not a key": ""}}});
    let saved = json!({"metadata": {"annotations": {SAVED: invalid.to_string()}}});
    plane.edit(NAMESPACE, "ml", &saved).await;
    plane.delete(LOCAL_QUEUE, QUEUE).await;
    let plain = plane.wait_for(LOCAL_QUEUE, QUEUE, |queue| !queue.is_null()).await;
    assert_eq!(
        plain["metadata"]["labels"],
        json!({"app.kubernetes.io/managed-by": "queue-steward"})
    );
}
