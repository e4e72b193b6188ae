//! `queue-steward explainer`, against a real API server. The tests write Kueue's part.

mod events;
mod privacy;
mod reviews;

use serde_json::json;

use super::{
    live::{QUEUE_KINDS, install, load, with_limits},
    world::World,
};
use crate::support::{
    control_plane::{ControlPlane, USER},
    crds,
    objects::{CLUSTER_ROLE, object},
    wait::eventually,
};

/// With the explainer installed and not started. Returns its webhooks' port too.
async fn cluster_of(world: &mut World) -> (ControlPlane, u16) {
    let plane = ControlPlane::start().await;
    install(&plane, &crds::queue_kinds("v1beta2", &[&QUEUE_KINDS[..], &["Topology"]].concat()))
        .await;
    load(&plane, with_limits(world)).await;
    let port = plane.install_explainer().await;
    (plane, port)
}

/// No controller aggregates the shipped role here, so it is bound by itself.
pub async fn let_user_ask(plane: &ControlPlane, namespace: &str) {
    let group = "rbac.authorization.k8s.io";
    let binding = json!({
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "queue-steward-explainer-user"},
        "subjects": [{"apiGroup": group, "kind": "User", "name": USER}],
    });
    plane
        .apply(&object((CLUSTER_ROLE.0, "RoleBinding"), &format!("{namespace}/ask"), binding))
        .await;
    let asking = json!({"verb": "create", "group": "queue-steward.io", "resource": "queuereviews", "namespace": namespace});
    eventually("the user's rights", async || plane.allows(USER, &asking).await).await;
}
