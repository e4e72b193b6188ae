//! Records, reports and budgets.

mod browser;
mod budgets;
mod recording;
mod report;
mod reviews;

use serde_json::{Value, json};

use crate::explain::{hardware::gpus_in, live::install};
use crate::support::{
    control_plane::ControlPlane,
    fleet::{kueue_crds, node},
    objects::{CLUSTER_QUEUE, FLAVOR, namespace, object},
};

/// Queues that somebody wrote, with no stack: `vision` and `speech` each have four of a node's eight GPUs.
/// The explainer is installed and not started. Returns its webhooks' port too.
async fn cluster() -> (ControlPlane, u16) {
    let plane = ControlPlane::start().await;
    install(&plane, &kueue_crds("v1beta2")).await;
    let queue = |name| -> Value {
        let spec = json!({"cohortName": "all", "namespaceSelector": {}, "resourceGroups": gpus_in(&[("h100", 4)])});
        object(CLUSTER_QUEUE, name, json!({"spec": spec}))
    };
    let flavor = object(FLAVOR, "h100", json!({"spec": {}}));
    plane
        .apply_all(&[
            node("a", "H100", 8),
            flavor,
            queue("vision"),
            queue("speech"),
            namespace("ml"),
        ])
        .await;
    let port = plane.install_explainer().await;
    (plane, port)
}
