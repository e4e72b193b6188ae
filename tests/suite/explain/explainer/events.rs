//! Events, and the metrics of the same surveys.

use serde_json::{Value, json};

use super::cluster_of;
use crate::{
    explain::{
        hardware::gpus,
        world::{QUEUE_LABEL, World},
    },
    shipping::alerts,
    support::{
        control_plane::{ControlPlane, EXPLAINER},
        objects::{JOB, NODE, WORKLOAD},
        operator::Operator,
        process::free_port,
        rig::text,
        wait::until,
    },
};

/// Waits for this many, and gives each as `kind/name type reason`.
async fn told(plane: &ControlPlane, count: usize) -> Vec<String> {
    let events =
        until("the Events", async || plane.explainers_events().await, |all| all.len() >= count)
            .await;
    let line = |event: &Value| {
        let about = &event["involvedObject"];
        let [kind, name, level, reason] =
            [&about["kind"], &about["name"], &event["type"], &event["reason"]].map(text);
        format!("{kind}/{name} {level} {reason}")
    };
    let mut lines = Vec::from_iter(events.iter().map(line));
    lines.sort();
    lines
}

async fn surveyed_after(explainer: &Operator, change: impl Future) {
    let before = explainer.metric("explainer_surveys_total");
    change.await;
    until("a survey", async || explainer.metric("explainer_surveys_total"), |now| *now > before)
        .await;
}

#[tokio::test]
async fn each_wait_is_told_once_on_what_the_user_made_even_through_a_failover() {
    let mut world = World::new("v1beta2");
    world.two_gpu_nodes().job_on("a", "first", 3).unplaced_job("wide", 4).job_on("b", "second", 1);
    world.job("train", gpus(2)).job_in("mian", "typo", gpus(1)).deployment("gone");
    let (plane, port) = cluster_of(&mut world).await;
    let mut leader = plane.start_explainer(port).await;
    leader.wait_for_metric("explainer_leader", 1.0).await;
    let standby = plane.launch_explainer(&plane.kubeconfig(EXPLAINER), free_port()).await;

    let expected = [
        "Deployment/model Warning LocalQueueMissing",
        "Job/train Normal WaitingForQuota",
        "Job/typo Warning LocalQueueMissing",
        "Job/wide Normal Fragmented",
    ];
    assert_eq!(told(&plane, 4).await, expected);
    let described =
        String::from_utf8(plane.shell("kubectl describe job/typo -n team").stdout).unwrap();
    assert!(
        described.contains(
            "Did you mean main? Waiting will not help. Fix: Put it in queue main: kubectl label"
        ),
        "{described}"
    );
    assert_eq!(
        leader.metric(r#"waiting_jobs{queue="",reason="LocalQueueMissing",waiting_helps="no"}"#),
        Some(2.0)
    );
    assert_eq!(
        leader.metric(r#"quota_without_node{queue="shared",resource="nvidia.com/gpu"}"#),
        Some(4.0)
    );
    assert_eq!(
        leader.metric(r#"idle_devices{flavor="default-flavor",resource="nvidia.com/gpu"}"#),
        Some(4.0)
    );
    alerts::assert_fit("queue-steward-explainer", &leader.get("/metrics").unwrap(), "explainer.md");

    // Neither a heartbeat, nor other numbers in the same cause, nor a new leader is news.
    let beat = json!({"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-02-02T00:00:00Z"}]});
    plane.set_status(NODE, "a", &beat).await;
    surveyed_after(&leader, plane.edit(WORKLOAD, "team/train", &json!({"spec": {"priority": 7}})))
        .await;
    leader.process.terminate().await;
    standby.wait_for_metric("explainer_leader", 1.0).await;
    plane.edit(JOB, "team/typo", &json!({"metadata": {"labels": {QUEUE_LABEL: "main"}}})).await;
    plane.edit(WORKLOAD, "team/typo", &json!({"spec": {"queueName": "main"}})).await;

    assert!(told(&plane, 5).await.contains(&"Job/typo Normal WaitingForQuota".to_owned()));
    standby.wait_for_metric("explainer_events_pending", 0.0).await;
    let writes = plane.writes_by(EXPLAINER);
    assert_eq!(writes.iter().filter(|write| write.resource == "events").count(), 5, "{writes:?}");
}
