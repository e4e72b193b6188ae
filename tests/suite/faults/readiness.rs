//! The status says what is there, whatever has been planned.

use serde_json::{Value, json};

use super::fixture::{self, converged};
use crate::support::{
    control_plane::{ControlPlane, Options},
    objects::{CLUSTER_QUEUE, FLAVOR, KUEUE, LOCAL_QUEUE, STACK, stack},
    operator::Operator,
    rig::{condition, frameworks, items, verdict},
    wait::eventually,
};

const RUNNING: [(&str, &str); 3] =
    [("Available", "True"), ("Progressing", "False"), ("Degraded", "False")];
/// The old pods are still ready, and the new one is not.
const ROLLING: [(&str, &str); 3] =
    [("Available", "True"), ("Progressing", "False"), ("Degraded", "True")];

#[tokio::test]
async fn ready_waits_for_kueue_to_start_and_to_restart() {
    let plane = ControlPlane::with_olm(Options::default()).await;
    plane.install_silent_kueue_operator(4).await;
    let operator = Operator::start(&plane, &[]).await;

    let status = plane.set_stack(&stack(json!({}))).await;
    assert_eq!(
        ["Ready", "KueueConfigured", "KueueAvailable"].map(|name| condition(&status, name)),
        ["False/NotReported", "True/InStep", "Unknown/NotReported"]
    );
    plane.report_kueue(&[("Available", "False")]).await;
    plane.wait_for_condition("Ready", "False/KueueUnavailable").await;
    plane.report_kueue(&RUNNING).await;
    plane.wait_for_condition("Ready", "True/InStep").await;

    operator.settled().await;
    let statuses = r#"writes_total{kind="DataScienceStack"}"#;
    let before = operator.metric(statuses).unwrap();
    plane.apply(&stack(json!({"frameworks": {"disable": ["RayJob"]}}))).await;
    // The new settings are stored at once, in a write that leaves the rest of the status as it was.
    let has_settings =
        |stack: &Value| stack["status"]["lastGoodSettings"] != status["lastGoodSettings"];
    let edited = plane.wait_for(STACK, "default", has_settings).await;
    assert_eq!(edited["status"]["observedGeneration"], status["observedGeneration"]);
    operator.wait_for_metric("kueue_restarts_total", 1.0).await;
    plane.report_kueue(&ROLLING).await;
    plane.wait_for_condition("Ready", "False/KueueDegraded").await;
    operator.settled().await;
    assert_eq!(operator.metric(statuses), Some(before + 2.0), "the old pods counted as the new");
    plane.report_kueue(&RUNNING).await;
    plane.wait_for_condition("Ready", "True/InStep").await;
}

#[tokio::test]
async fn what_keeps_being_deleted_is_reported_absent() {
    let plane = fixture::cluster().await;
    let operator = Operator::start(&plane, &[]).await;
    let mut needing_ray = fixture::stack(&[]);
    needing_ray["spec"]["components"]["ray"] = json!({"managementState": "Managed"});
    plane.apply(&needing_ray).await;

    for (kind, name, area) in [
        (LOCAL_QUEUE, "team-0/default", "QueuesReady"),
        (CLUSTER_QUEUE, "default", "QueuesReady"),
        (KUEUE, "cluster", "KueueConfigured"),
    ] {
        converged(&plane, &operator).await;
        let deleting = eventually("the deletions to be stopped", async || {
            if !plane.get(kind, name).await.is_null() {
                plane.delete(kind, name).await;
            }
            false
        });
        let reported = plane.wait_for_status(name, |status| {
            [area, "Ready"].iter().all(|name| condition(status, name) == "False/Pending")
        });
        let status = tokio::select! {
            status = reported => status,
            () = deleting => unreachable!(),
        };

        if kind == KUEUE {
            assert_eq!(items(&status["frameworks"]), [Value::Null; 0]);
            assert_eq!(condition(&status, "RayReady"), "False/Pending");
            assert_eq!(verdict(&status, "framework/BatchJob"), "Withheld/Pending");
        }
    }
    converged(&plane, &operator).await;
    assert!(frameworks(&plane.kueue().await).contains("RayJob"));
}

#[tokio::test]
async fn nothing_is_ready_while_one_of_its_objects_is_stuck_terminating() {
    let plane = fixture::cluster().await;
    let operator = Operator::start(&plane, &[]).await;
    let finalizers = |list: &[&str]| json!({"metadata": {"finalizers": list}});

    for (kind, name) in [
        (LOCAL_QUEUE, "team-0/default"),
        (CLUSTER_QUEUE, "default"),
        (KUEUE, "cluster"),
        (FLAVOR, "default-flavor"),
    ] {
        converged(&plane, &operator).await;
        plane.edit(kind, name, &finalizers(&["example.com/in-use"])).await;
        plane.delete(kind, name).await;

        let message = plane.wait_for_condition("Ready", "False/Terminating").await;
        assert!(message.contains(name), "{message}");

        plane.edit(kind, name, &finalizers(&[])).await;
        plane.wait_for_condition("Ready", "True/InStep").await;
    }
}
