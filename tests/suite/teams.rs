//! Teams on a real API server: the order of writes, moves, refusals and taking over.

use std::collections::BTreeMap;

use queue_steward::k8s::quantity::Quantity;
use serde_json::{Value, json};

use crate::support::{
    control_plane::{ControlPlane, OPERATOR},
    fleet::{
        GPU, PRIORITY_CLASS, admitted, by_flavor, kueue_crds, namespace, node, sharing, stack,
    },
    objects::{self, CLUSTER_QUEUE, LOCAL_QUEUE, NODE, WORKLOAD},
    operator::Operator,
    proxy::{Fault, Proxy},
    requests::{name_of, url},
    rig::{condition, find, message, quota, quotas, text, verdict},
    wait::{eventually, until},
};

/// Sixteen GPUs of two models, and the namespace `ml` of the team `vision`.
pub async fn cluster() -> ControlPlane {
    let plane = ControlPlane::with_kueue_operator(4).await;
    plane.install_crds(&kueue_crds("v1beta2")).await;
    plane.apply_all(&[node("a", "A100", 8), node("h", "H100", 8), namespace("ml", "vision")]).await;
    plane
}

fn shares(vision: &str, nlp: &str) -> Value {
    stack(
        json!({"sharing": sharing(&[("vision", vision), ("nlp", nlp)]), "capacity": {"lossDelay": "0s"}}),
    )
}

/// The GPUs of `vision`, `nlp` and `default`.
pub async fn wait_for_gpus(plane: &ControlPlane, expected: [&str; 3]) {
    let look = async || {
        let queues = plane.list(CLUSTER_QUEUE).await;
        let of = |name| queues.iter().find(|it| name_of(it) == name).map(|it| quota(it, GPU));
        ["vision", "nlp", "default"].map(|name| of(name).unwrap_or_default())
    };
    until("the teams' GPUs", look, |seen| *seen == expected).await;
}

async fn wait_for_move(plane: &ControlPlane, to: &str) {
    plane.wait_for(LOCAL_QUEUE, "ml/default", |it| it["spec"]["clusterQueue"] == to).await;
}

async fn admit(plane: &ControlPlane, workload: &Value) {
    let mut spec = workload.clone();
    let status = spec.as_object_mut().unwrap().remove("status").unwrap();
    plane.apply(&spec).await;
    plane.set_status(WORKLOAD, &name_of(workload), &status).await;
}

/// The ClusterQueues' GPUs in all, after each write since the one that made `first`.
pub async fn sums_since(plane: &ControlPlane, first: &Value) -> Vec<Quantity> {
    let gpus =
        |queue: &Value| quotas(queue).into_iter().filter(|it| it.0.1 == GPU).map(|it| it.1).sum();
    let version = text(&first["metadata"]["resourceVersion"]);
    let path =
        format!("{}?watch=1&timeoutSeconds=1&resourceVersion={version}", url(CLUSTER_QUEUE, ""));
    let events = plane.shell(&format!("kubectl get --raw '{path}'")).stdout;
    let mut queues = BTreeMap::<String, Quantity>::from([(name_of(first), gpus(first))]);
    let sums = serde_json::Deserializer::from_slice(&events).into_iter::<Value>().map(|event| {
        let queue = &event.unwrap()["object"];
        queues.insert(name_of(queue), gpus(queue));
        queues.values().copied().sum()
    });
    sums.collect()
}

#[tokio::test]
async fn no_write_promises_a_gpu_twice_even_when_the_operator_is_killed_after_each() {
    let plane = cluster().await;
    let proxy = Proxy::start(&plane);
    let start = async || {
        Operator::start_with(&plane, &proxy.kubeconfig, &["--leader-elect=false", "--settle=0s"])
            .await
    };
    let operator = start().await;
    plane.set_stack(&stack(json!({}))).await;
    let first = plane.get(CLUSTER_QUEUE, "default").await;
    drop(operator);
    let mut by_model = shares("25%", "75%");
    by_model["spec"]["components"]["kueue"]["flavors"] = json!({"by": "Model"});

    for change in [shares("50%", "25%"), by_model, stack(json!({}))] {
        plane.apply(&change).await;
        loop {
            let mut written = false;
            proxy.set(move |call| match call.is_for("clusterqueues") && call.is_write() {
                true if std::mem::replace(&mut written, true) => Fault::Stall,
                true => Fault::LoseAnswer,
                false => Fault::None,
            });
            let before = plane.list(CLUSTER_QUEUE).await;
            let operator = start().await;
            let (mut is_done, settled) = (false, || operator.metric("settled") == Some(1.0));
            eventually("a write, or the end", async || {
                is_done = settled();
                is_done || plane.list(CLUSTER_QUEUE).await != before
            })
            .await;
            if is_done {
                break;
            }
        }
    }

    wait_for_gpus(&plane, ["0", "0", "16"]).await;
    let sums = sums_since(&plane, &first).await;
    assert!(sums.len() >= 10 && sums.iter().all(|sum| *sum <= Quantity::units(16)), "{sums:?}");
}

#[tokio::test]
async fn kubectl_shows_accelerators_and_teams_in_its_wide_output_only() {
    let plane = cluster().await;
    let _operator = Operator::start(&plane, &[]).await;
    let shown = |flags| {
        let table = plane.shell(&format!("kubectl get dss --no-headers {flags}")).stdout;
        Vec::from_iter(String::from_utf8(table).unwrap().split_whitespace()).join(" ")
    };
    plane.set_stack(&shares("50%", "25%")).await;

    assert!(shown("-o wide").contains(" 16 nvidia.com/gpu nlp, vision "), "{}", shown("-o wide"));
    assert!(shown("").starts_with("default True ") && !shown("").contains(GPU), "{}", shown(""));

    plane.set_stack(&objects::stack(json!({}))).await;
    assert!(!shown("-o wide").contains(GPU), "{}", shown("-o wide"));
}

#[tokio::test]
async fn a_refused_queue_and_hung_local_queues_hold_up_no_other_quota() {
    let plane = cluster().await;
    let proxy = Proxy::start(&plane);
    let operator = Operator::start_with(&plane, &proxy.kubeconfig, &[]).await;
    plane.set_stack(&shares("50%", "25%")).await;
    wait_for_gpus(&plane, ["8", "4", "4"]).await;
    proxy.set(|call| match call.is_write() {
        true if call.uri.contains("clusterqueues/vision") => Fault::Refuse(403),
        true if call.is_for("localqueues") => Fault::Stall,
        _ => Fault::None,
    });
    for number in 0..20 {
        plane.apply(&namespace(&format!("hung-{number}"), "nlp")).await;
    }
    eventually("hung writes", async || proxy.calls(|it| it.fault == Fault::Stall).len() >= 16)
        .await;

    plane.apply(&node("b", "A100", 16)).await;
    wait_for_gpus(&plane, ["8", "8", "8"]).await;
    assert_eq!(proxy.calls(|it| it.fault == Fault::Stall).len(), 16, "none has timed out yet");

    plane.apply(&shares("12.5%", "62.5%")).await;
    wait_for_gpus(&plane, ["8", "16", "8"]).await;
    proxy.heal();
    proxy.cut_watches();
    wait_for_gpus(&plane, ["4", "20", "8"]).await;
    operator.wait_for_metric(r#"team_quota{team="nlp",resource="nvidia.com/gpu"}"#, 20.0).await;
}

#[tokio::test]
async fn a_namespace_moves_with_its_running_work_and_a_move_is_finished_after_a_crash() {
    let plane = cluster().await;
    let proxy = Proxy::start(&plane);
    let mut operator =
        Operator::start_with(&plane, &proxy.kubeconfig, &["--leader-elect=false"]).await;
    plane.set_stack(&shares("50%", "25%")).await;
    admit(&plane, &admitted("ml/train", ("vision", "a100"), 5)).await;

    plane.apply(&namespace("ml", "nlp")).await;
    wait_for_move(&plane, "nlp").await;
    assert_eq!(quota(&plane.get(CLUSTER_QUEUE, "nlp").await, GPU), "3", "quota moves first");
    assert!(
        plane
            .wait_for_decision("clusterqueue/vision", "Enabled/Draining")
            .await
            .contains("ml/train")
    );
    plane.delete(WORKLOAD, "ml/train").await;
    wait_for_gpus(&plane, ["8", "4", "4"]).await;

    proxy.inject(Fault::Refuse(403), |call| call.is_for("localqueues") && call.method == "POST");
    plane.apply(&namespace("ml", "vision")).await;
    plane.wait_for_decision("localqueue/ml/default", "Withheld/WriteFailed").await;
    wait_for_move(&plane, "nlp").await;

    proxy.inject(Fault::Stall, |call| call.is_for("localqueues") && call.method == "PATCH");
    plane.wait_for(LOCAL_QUEUE, "ml/default", Value::is_null).await;
    operator.process.terminate().await;
    let _next = Operator::start(&plane, &["--leader-elect=false"]).await;
    wait_for_move(&plane, "vision").await;
}

#[tokio::test]
async fn a_hand_written_queue_is_taken_over_and_what_its_author_set_stays_theirs() {
    let plane = cluster().await;
    let mut theirs = objects::cluster_queue("vision", &[("cpu", "8")]);
    theirs["spec"]["preemption"] = json!({"reclaimWithinCohort": "LowerPriority"});
    let uid = plane.apply(&theirs).await["metadata"]["uid"].clone();
    let operator = Operator::start(&plane, &[]).await;

    let status = plane.set_stack(&shares("50%", "25%")).await;
    assert_eq!(quota(&plane.get(CLUSTER_QUEUE, "nlp").await, "cpu"), "6");
    plane.follow_advice(&message(&status, "clusterqueue/vision"));

    wait_for_gpus(&plane, ["8", "4", "4"]).await;
    let drift = plane.wait_for_decision("clusterqueue/vision", "Conflict/Drift").await;
    assert!(drift.contains("reclaimWithinCohort"), "{drift}");
    let queue = plane.get(CLUSTER_QUEUE, "vision").await;
    assert_eq!(
        (&queue["metadata"]["uid"], &queue["spec"]["cohortName"]),
        (&uid, &json!("queue-steward"))
    );
    assert_eq!(queue["spec"]["preemption"]["reclaimWithinCohort"], "LowerPriority");
    operator.settled().await;
    assert_eq!(plane.plan(&["--check"]).code, Some(0));
}

#[tokio::test]
async fn teams_priorities_and_a_topology_work_on_both_queue_apis_and_then_write_nothing() {
    let plane = ControlPlane::with_kueue_operator(4).await;
    plane.install_crds(&kueue_crds("v1beta1")).await;
    plane.apply_all(&[node("a", "A100", 8), namespace("ml", "vision")]).await;
    let mut operator = Operator::start(&plane, &[]).await;
    let settings = |classes: Value| {
        stack(json!({
            "flavors": {"by": "Pool", "topology": ["kubernetes.io/hostname"]},
            "sharing": {"reclaim": "Any", "teams": [{"name": "vision", "share": "50%", "limit": "75%", "lend": false}]},
            "priorities": {"preempt": "LowerPriority", "classes": classes},
        }))
    };
    let old = |kind: (&str, &'static str)| ("kueue.x-k8s.io/v1beta1", kind.1);

    let status = plane.set_stack(&settings(json!([{"name": "urgent", "value": 1000}]))).await;

    assert_eq!(condition(&status, "Ready"), "True/InStep");
    assert_eq!(find(&status["teams"], "name", "vision")["quota"][GPU], "4");
    assert_eq!(plane.get(old(PRIORITY_CLASS), "urgent").await["value"], 1000);
    assert!(by_flavor(&plane.get(old(CLUSTER_QUEUE), "vision").await, GPU).starts_with("a100-"));
    operator.settled().await;
    let writes = plane.writes_by(OPERATOR);
    assert!(writes.iter().all(|write| write.code < 300), "{writes:?}");
    operator.process.terminate().await;
    let operator = Operator::start(&plane, &[]).await;
    operator.settled().await;
    operator.after(plane.delete(NODE, "a")).await;
    let later = plane.writes_by(OPERATOR).split_off(writes.len());
    assert!(later.iter().all(|write| !write.uri.contains("kueue.x-k8s.io")), "{later:?}");

    let status = plane.set_stack(&settings(json!([]))).await;
    assert_eq!(verdict(&status, "priorityclass/urgent"), "/");
    assert!(plane.get(old(PRIORITY_CLASS), "urgent").await.is_null());
}

#[tokio::test]
async fn the_advice_to_hand_over_mends_an_edited_policy_and_a_local_queue_that_feeds_another() {
    let plane = cluster().await;
    let _operator = Operator::start(&plane, &[]).await;
    plane
        .apply_all(&[
            objects::cluster_queue("old", &[("cpu", "1")]),
            objects::managed_namespace("plain"),
        ])
        .await;
    for name in ["ml/default", "plain/default"] {
        let theirs = objects::object(LOCAL_QUEUE, name, json!({"spec": {"clusterQueue": "old"}}));
        plane.try_create_as("kubectl-create", &theirs).await.unwrap();
    }
    plane.set_stack(&shares("50%", "25%")).await;
    let never = json!({"spec": {"preemption": {"reclaimWithinCohort": "Never"}}});
    plane.edit(CLUSTER_QUEUE, "vision", &never).await;

    plane.follow_advice(&plane.wait_for_decision("clusterqueue/vision", "Conflict/Drift").await);
    plane
        .wait_for(CLUSTER_QUEUE, "vision", |it| {
            it["spec"]["preemption"]["reclaimWithinCohort"] == "Any"
        })
        .await;
    plane.wait_for_decision("clusterqueue/vision", "Enabled/InStep").await;

    for (name, queue) in [("ml/default", "vision"), ("plain/default", "default")] {
        let subject = format!("localqueue/{name}");
        plane.follow_advice(&plane.wait_for_decision(&subject, "Conflict/OwnedByOther").await);

        let is_adopted =
            |it: &Value| it["metadata"]["annotations"]["queue-steward.io/adopt"] == "done";
        assert_eq!(
            plane.wait_for(LOCAL_QUEUE, name, is_adopted).await["spec"]["clusterQueue"],
            queue
        );
        plane.wait_for_decision(&subject, "/").await;
    }
}
