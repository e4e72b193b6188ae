//! Capacity on a real API server: what changes it, when, and what is said of it.

use serde_json::{Value, json};

use crate::support::{
    control_plane::{ControlPlane, OPERATOR},
    fleet::{
        GPU, admitted, by_flavor, cordoned, daemon_set, kueue_crds, machine_crds, machine_set,
        node, pod_on, stack,
    },
    objects::{self, CLUSTER_QUEUE, NODE, STACK, WORKLOAD},
    operator::Operator,
    proxy::{Fault, Proxy},
    rig::{condition, quota, text},
    wait::until,
};

async fn cluster() -> ControlPlane {
    let plane = ControlPlane::with_kueue_operator(4).await;
    plane.install_crds(&kueue_crds("v1beta2")).await;
    plane
        .apply_all(&[node("a", "A100", 4), node("h", "H100", 8), objects::managed_namespace("ml")])
        .await;
    plane
}

async fn wait_for_gpus(plane: &ControlPlane, expected: &str) {
    plane.wait_for(CLUSTER_QUEUE, "default", |queue| by_flavor(queue, GPU) == expected).await;
}

async fn run(plane: &ControlPlane, flavor: &str, gpus: u32) {
    let mut workload = admitted("ml/train", ("default", flavor), gpus);
    let status = workload.as_object_mut().unwrap().remove("status").unwrap();
    plane.apply_all(&[workload, pod_on("ml/train", "h")]).await;
    plane.set_status(WORKLOAD, "ml/train", &status).await;
}

fn by_model(capacity: Value) -> Value {
    stack(json!({"flavors": {"by": "Model"}, "capacity": capacity}))
}

#[tokio::test]
async fn a_change_of_quota_is_told_with_both_numbers_and_its_cause() {
    let plane = cluster().await;
    let operator = Operator::start(&plane, &[]).await;
    let capacity =
        json!({"subtractDaemonSets": true, "subtractUnavailable": true, "lossDelay": "0s"});
    plane.set_stack(&by_model(capacity)).await;
    run(&plane, "h100", 3).await;

    operator.after(plane.apply(&cordoned(node("h", "H100", 8)))).await;

    wait_for_gpus(&plane, "a100=4 h100=3").await;
    let said = "nvidia.com/gpu went from 8 to 3, as unavailable went from 0 to 5";
    let events = async || {
        plane.list(("v1", "Event")).await.iter().map(|it| text(&it["message"])).collect::<Vec<_>>()
    };
    until("an Event", events, |all| all.contains(&format!("flavor/h100: {said}"))).await;
    assert!(operator.process.log_tail(200).contains(said));
    let labels = r#"flavor="h100",resource="nvidia.com/gpu""#;
    assert_eq!(operator.metric(&format!("quota{{{labels}}}")), Some(3.0));
    assert_eq!(
        operator.metric(&format!(r#"quota_terms{{{labels},term="unavailable"}}"#)),
        Some(-5.0)
    );

    plane.delete(WORKLOAD, "ml/train").await;
    wait_for_gpus(&plane, "a100=4 h100=0").await;
    plane.apply(&daemon_set("driver", "2", json!({"kubernetes.io/os": "linux"}))).await;
    plane.wait_for(CLUSTER_QUEUE, "default", |queue| quota(queue, "cpu") == "14").await;
}

#[tokio::test]
async fn a_loss_counts_once_it_has_lasted_and_a_restart_neither_shortens_nor_begins_that_again() {
    let plane = cluster().await;
    let mut operator = Operator::start(&plane, &[]).await;
    plane.set_stack(&by_model(json!({"lossDelay": "1h"}))).await;
    let queue = plane.get(CLUSTER_QUEUE, "default").await;

    operator.after(plane.delete(NODE, "h")).await;
    operator.after(plane.apply(&node("h2", "H100", 8))).await;
    operator.after(plane.delete(NODE, "h2")).await;
    operator.process.terminate().await;
    let mut operator = Operator::start(&plane, &[]).await;
    operator.settled().await;
    assert_eq!(plane.get(CLUSTER_QUEUE, "default").await, queue);
    assert!(
        plane
            .wait_for_decision("capacity/lossDelay", "Enabled/Delayed")
            .await
            .contains("8 nvidia.com/gpu in h100")
    );

    operator.process.terminate().await;
    let mut status = plane.get(STACK, "default").await["status"].take();
    for row in status["quota"].as_array_mut().unwrap() {
        if row["delayedSince"].is_string() {
            row["delayedSince"] = "2020-01-01T00:00:00Z".into();
        }
    }
    plane.set_status(STACK, "default", &status).await;
    plane.delete(NODE, "a").await;
    let _operator = Operator::start(&plane, &[]).await;
    wait_for_gpus(&plane, "a100=4 h100=0").await;

    plane.apply(&by_model(json!({"lossDelay": "2s"}))).await;
    wait_for_gpus(&plane, "a100=0 h100=0").await;
}

#[tokio::test]
async fn gpus_that_come_back_as_slices_are_not_counted_twice() {
    let plane = cluster().await;
    let operator = Operator::start(&plane, &[]).await;
    plane.set_stack(&stack(json!({}))).await;
    let offer = async |name: &str, allocatable: Value| {
        operator.after(plane.set_status(NODE, name, &json!({"allocatable": allocatable}))).await
    };

    offer("a", json!({GPU: "0"})).await;
    offer("h", json!({GPU: "0"})).await;
    wait_for_gpus(&plane, "a100=4 h100=8").await;
    offer("h", json!({GPU: "2", "nvidia.com/mig-1g.10gb": "42"})).await;

    wait_for_gpus(&plane, "a100=4 h100=2").await;
}

#[tokio::test]
async fn an_autoscaler_that_is_absent_or_forbidden_costs_only_its_own_part() {
    let plane = cluster().await;
    let proxy = Proxy::start(&plane);
    let _operator = Operator::start_with(&plane, &proxy.kubeconfig, &[]).await;
    plane.set_stack(&by_model(json!({"followAutoscalers": true, "lossDelay": "0s"}))).await;
    let absent =
        plane.wait_for_decision("capacity/followAutoscalers", "Fallback/DependencyMissing").await;
    assert!(absent.contains("OpenShift MachineSets"), "{absent}");

    proxy.inject(Fault::Refuse(403), |call| call.is_for("machinesets"));
    plane.install_crds(&machine_crds()).await;
    plane.apply_all(&[machine_set("l4", "L4", 3), node("a2", "A100", 4)]).await;
    wait_for_gpus(&plane, "a100=8 h100=8").await;
    let status = plane
        .wait_for_status("the refusal", |it| it.to_string().contains("counted without it"))
        .await;
    assert_eq!(condition(&status, "Ready"), "True/InStep");

    proxy.heal();
    wait_for_gpus(&plane, "a100=8 h100=8 l4=12").await;
    plane.remove_crd("machinesets.machine.openshift.io").await;
    wait_for_gpus(&plane, "a100=8 h100=8 l4=0").await;
}

#[tokio::test]
async fn flavors_change_under_running_work_across_a_restart_and_back() {
    let plane = cluster().await;
    let mut operator = Operator::start(&plane, &[]).await;
    let by_vendor = stack(json!({"flavors": {"by": "Vendor"}}));
    plane.set_stack(&by_vendor).await;
    run(&plane, "nvidia-gpu-flavor", 6).await;

    plane.set_stack(&by_model(json!({}))).await;
    wait_for_gpus(&plane, "a100=4 h100=2 nvidia-gpu-flavor=0").await;
    operator.settled().await;
    let writes = plane.writes_by(OPERATOR);
    operator.process.terminate().await;
    let operator = Operator::start(&plane, &[]).await;
    operator.settled().await;
    assert_eq!(plane.writes_by(OPERATOR), writes);

    plane.delete(WORKLOAD, "ml/train").await;
    wait_for_gpus(&plane, "a100=4 h100=8").await;
    run(&plane, "h100", 5).await;
    plane.set_stack(&by_vendor).await;
    wait_for_gpus(&plane, "nvidia-gpu-flavor=7 h100=0").await;
}
