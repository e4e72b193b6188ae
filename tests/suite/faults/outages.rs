//! An API server that goes away, a watch that is forbidden, and days on which nothing happens.

use std::{collections::BTreeSet, time::Instant};

use serde_json::json;

use super::fixture::{self, Uids, add_namespaces, converged};
use crate::support::{
    audit::Request,
    control_plane::{ControlPlane, OPERATOR},
    objects::{CLUSTER_QUEUE, CLUSTER_ROLE, NODE, namespace, node},
    operator::Operator,
    rig::{items, quota},
    wait::until,
};

const NODES_HEALTHY: &str = r#"watch_healthy{resource="nodes"}"#;

#[tokio::test]
async fn an_outage_or_a_forbidden_watch_is_visible_removes_nothing_and_passes() {
    let mut plane = fixture::cluster().await;
    plane.apply(&fixture::node("node-1")).await;
    let mut operator = Operator::start(&plane, &[]).await;
    converged(&plane, &operator).await;
    let (uids, kueue) = (Uids::take(&plane).await, plane.kueue().await);

    heartbeats_and_a_restart_write_nothing(&plane, &mut operator).await;

    // An open watch outlives the right to it, so the restart is also what makes this bite.
    let role = plane.get(CLUSTER_ROLE, "queue-steward").await;
    let rule = items(&role["rules"]).iter().position(|rule| rule["resources"] == json!(["nodes"]));
    let path = format!("/rules/{}/verbs", rule.unwrap());
    let allow = |verbs: &[&str]| json!([{"op": "replace", "path": path, "value": verbs}]);
    plane.edit(CLUSTER_ROLE, "queue-steward", &allow(&["list"])).await;
    let stopped = Instant::now();
    plane.stop_api_server();
    operator.wait_for_metric(NODES_HEALTHY, 0.0).await;
    operator.wait_for_metric(r#"condition{type="Ready"}"#, 0.0).await;
    assert!(operator.process.log().contains("cannot reach the API server"));
    assert!(operator.get("/healthz").is_some());
    plane.start_api_server().await;

    let only_nodes = |status: &serde_json::Value| {
        let mut unread = items(&status["decisions"]).to_vec();
        unread.retain(|decision| decision["subject"].as_str().unwrap().starts_with("watch/"));
        matches!(&unread[..], [one] if one["subject"] == "watch/nodes"
            && one["message"].as_str().unwrap().contains("forbidden"))
    };
    plane.wait_for_status("only nodes to be unreadable", only_nodes).await;
    plane.wait_for_condition("Ready", "False/ReadFailed").await;
    plane.delete(NODE, "node-1").await;
    operator.after(add_namespaces(&plane, "meanwhile", 1)).await;
    assert_eq!(quota(&plane.get(CLUSTER_QUEUE, "default").await, "cpu"), "16");
    assert_eq!(operator.metric(NODES_HEALTHY), Some(0.0));

    let refused = |request: &Request| request.resource == "nodes" && request.code == 403;
    let tries = plane.requests_by(OPERATOR).into_iter().filter(refused).count() as u64;
    // From the fourth failure on, the waits are of 1.5 seconds or more, and double.
    assert!((1..=2 + stopped.elapsed().as_secs() / 3).contains(&tries), "{tries} tries");

    plane.edit(CLUSTER_ROLE, "queue-steward", &allow(&["list", "watch"])).await;
    converged(&plane, &operator).await;
    assert_eq!(quota(&plane.get(CLUSTER_QUEUE, "default").await, "cpu"), "8");
    assert_eq!(operator.metric(NODES_HEALTHY), Some(1.0));
    assert_eq!(plane.kueue().await, kueue);
    uids.assert_intact(&plane).await;
    assert_labels_are_bounded(&operator);
}

async fn heartbeats_and_a_restart_write_nothing(plane: &ControlPlane, operator: &mut Operator) {
    let (writes, mut random) = (plane.writes_by(OPERATOR), fixture::random());
    for second in 0..20 {
        let ready = json!({
            "type": "Ready",
            "status": "True",
            "lastHeartbeatTime": format!("2026-01-01T00:00:{second:02}Z"),
        });
        let node = format!("node-{}", random.u8(0..2));
        plane.set_status(NODE, &node, &json!({"conditions": [ready]})).await;
    }
    // A node that offers nothing comes down the same watch, after every heartbeat.
    operator.after(plane.apply(&node("empty", json!({})))).await;
    operator.after(plane.apply(&namespace("unmanaged"))).await;

    operator.process.terminate().await;
    *operator = Operator::start(plane, &[]).await;
    until("a plan", async || operator.metric("reconciles_total"), |plans| *plans > Some(0.0)).await;
    operator.settled().await;
    assert_eq!(plane.writes_by(OPERATOR), writes);
}

/// Beside the quota's flavors and resources, no label carries an object's name or an error's text.
fn assert_labels_are_bounded(operator: &Operator) {
    let metrics = operator.get("/metrics").unwrap();
    let metrics: String =
        metrics.lines().filter(|it| !it.starts_with("queue_steward_quota")).collect();
    let pair = regex::Regex::new(r#"(\w+)="([^"]*)""#).unwrap();
    let fixed = regex::Regex::new(r"^([A-Za-z]+|[a-z]+\.[a-z][a-z0-9.-]+|[0-9.]+|\+Inf)$").unwrap();
    let mut labels = BTreeSet::new();
    for (_, [label, value]) in pair.captures_iter(&metrics).map(|found| found.extract()) {
        assert!(fixed.is_match(value) && value != "default", "{label}={value}");
        labels.insert(label);
    }
    assert_eq!(labels, ["kind", "le", "operation", "outcome", "reason", "resource", "type"].into());
}
