//! A stand-in for every node's kubelet: a bound pod runs until a test ends it or it is deleted.

use futures::{AsyncBufReadExt, StreamExt};
use serde_json::{Value, json};

use super::POD;
use crate::support::{
    control_plane::ControlPlane,
    requests::{name_of, url},
};

pub async fn run(plane: &ControlPlane) {
    // A watch with no resource version starts with every pod, so one that ends loses nothing.
    loop {
        let watch = http::Request::get("/api/v1/pods?watch=true&fieldSelector=spec.nodeName!%3D");
        let events = plane.client.request_stream(watch.body(Vec::new()).unwrap()).await.unwrap();
        let mut events = std::pin::pin!(events.lines());
        while let Some(Ok(line)) = events.next().await {
            let event: Value = serde_json::from_str(&line).unwrap();
            if event["type"] == "ADDED" || event["type"] == "MODIFIED" {
                tend(plane, &event["object"]).await;
            }
        }
    }
}

pub fn has_ended(pod: &Value) -> bool {
    pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed"
}

async fn tend(plane: &ControlPlane, pod: &Value) {
    let metadata = &pod["metadata"];
    if metadata["deletionTimestamp"].is_null() {
        if pod["status"]["phase"] == "Pending" {
            set_phase(plane, pod, "Running").await;
        }
    } else if !has_ended(pod) {
        set_phase(plane, pod, "Failed").await;
    } else if metadata["deletionGracePeriodSeconds"] != 0 {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}});
        write(plane, "DELETE", &url(POD, &name_of(pod)), ("application/json", &options)).await;
    }
}

/// Does nothing if the pod has changed since it was read.
pub async fn set_phase(plane: &ControlPlane, pod: &Value, phase: &str) {
    let ready = if phase == "Running" { "True" } else { "False" };
    let now = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
    let conditions = ["Ready", "ContainersReady"]
        .map(|name| json!({"type": name, "status": ready, "lastTransitionTime": now}));
    let patch = json!({
        "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
        "status": {"phase": phase, "conditions": conditions},
    });
    let url = format!("{}/status", url(POD, &name_of(pod)));
    write(plane, "PATCH", &url, ("application/strategic-merge-patch+json", &patch)).await;
}

async fn write(plane: &ControlPlane, method: &str, url: &str, body: (&str, &Value)) {
    if let Err(error) = plane.raw(method, url, Some(body)).await {
        assert!(matches!(error.code(), Some(404 | 409)), "{method} {url}: {error}");
    }
}
