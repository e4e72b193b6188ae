//! The queue name that a new job gets, from a replica on standby while no leader makes the queue.

use serde_json::{Value, json};

use super::{QUEUE, Replica, labelled, labels, merged};
use crate::support::{
    control_plane::{ControlPlane, OPERATOR},
    crds, fleet,
    notebooks::{CertificateDirectory, webhooks_on_loopback},
    objects::{self, JOB, KUEUE, LOCAL_QUEUE, STACK, managed_namespace, object, pod_template},
    operator::Operator,
    process::free_port,
    wait::until,
};

const UNQUEUED: &str = "queue-steward.io/unqueued";

#[tokio::test]
async fn a_new_job_gets_the_default_queue_only_while_that_is_sure_to_come() {
    let plane = &ControlPlane::with_kueue_operator(5).await;
    plane.install_crds(&fleet::kueue_crds("v1beta2")).await;
    plane.install_crds(&[crds::job("kubeflow.org", "TFJob")]).await;
    plane.apply_all(&[fleet::node("a", "", 0), managed_namespace("old")]).await;
    plane.apply_all(&[managed_namespace("busy"), job("busy/first")]).await;
    plane.apply(&fleet::stack(json!({"frameworks": {"disable": ["StatefulSet"]}}))).await;
    let mut leader = Operator::start(plane, &[]).await;
    let said = plane.wait_for_decision("localqueue/busy/default", "Withheld/WouldDisrupt").await;
    plane.wait_for(LOCAL_QUEUE, "old/default", Value::is_object).await;
    plane.wait_for(KUEUE, "cluster", Value::is_object).await;
    leader.process.terminate().await;
    assert!(plane.get(LOCAL_QUEUE, "busy/default").await.is_null(), "{said}");
    let _standby = standby_as_under_olm(plane).await;
    let writes = plane.writes_by(OPERATOR).len();

    a_namespace_that_was_made_a_moment_ago_counts(plane).await;
    only_what_kueue_would_take_is_labelled(plane).await;
    none_is_given_while_the_queue_is_withheld(plane).await;
    a_queue_that_is_being_replaced_is_not_withheld(plane).await;
    none_is_given_unless_the_stack_asks_for_that_queue(plane).await;

    assert_eq!(plane.writes_by(OPERATOR).len(), writes);
}

/// OLM can set neither a namespace selector nor a condition, so the handler sees everything.
async fn standby_as_under_olm(plane: &ControlPlane) -> Replica {
    let held = json!({"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}});
    let lease = ("coordination.k8s.io/v1", "Lease");
    plane.apply(&object(lease, "queue-steward/queue-steward", held)).await;
    let (certificates, port) = (CertificateDirectory::create(), free_port());
    let [bind, directory] = certificates.flags(port);
    let flags = ["--leader-elect", "--lease-duration=1h", &bind, &directory];
    let operator = Operator::start(plane, &flags).await;
    let mut configurations = webhooks_on_loopback(port, Some(&certificates.authority));
    let filters = json!({"namespaceSelector": null, "matchConditions": null});
    json_patch::merge(&mut configurations[0]["webhooks"][0], &filters);
    plane.apply_all(&configurations).await;
    let named = objects::running_job("busy/named");
    let look = async || plane.dry_run(&named).await;
    until("a warning of the withheld queue", look, |answer| answer.warns_of(&["does not exist"]))
        .await;
    wait_for_queue(plane, "old", "default").await;
    Replica { operator, port }
}

fn job(name: &str) -> Value {
    object(JOB, name, json!({"spec": {"template": pod_template()}}))
}

fn owned_by((api_version, kind): (&str, &str), object: Value) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": "a", "uid": "1", "controller": true});
    merged(object, &json!({"metadata": {"ownerReferences": [owner]}}))
}

/// The queue that it would be stored with.
async fn queue_of(plane: &ControlPlane, object: &Value) -> Value {
    labels(&plane.dry_run(object).await.quietly())[QUEUE].clone()
}

async fn wait_for_queue(plane: &ControlPlane, namespace: &str, expected: impl Into<Value>) {
    let (probe, expected) = (job(&format!("{namespace}/probe")), expected.into());
    // The stack may change between the two webhooks, so a warning proves nothing here.
    let look = async || labels(&plane.dry_run(&probe).await.object)[QUEUE].clone();
    until(namespace, look, |queue| *queue == expected).await;
}

async fn a_namespace_that_was_made_a_moment_ago_counts(plane: &ControlPlane) {
    plane.apply(&managed_namespace("new")).await;

    let created = plane.create_with_warnings(&job("new/train")).await.quietly();

    assert_eq!(labels(&created)[QUEUE], "default");
    let removal = json!({"metadata": {"labels": {QUEUE: null}}});
    let updated = plane.edit_with_warnings(JOB, "new/train?dryRun=All", &removal).await.quietly();
    assert!(labels(&updated)[QUEUE].is_null(), "{updated}");
}

async fn only_what_kueue_would_take_is_labelled(plane: &ControlPlane) {
    let pod = |name| object(fleet::POD, name, pod_template());
    let mut set = objects::deployment("new/set", 1);
    set["kind"] = "StatefulSet".into();
    for (sent, expected) in [
        (pod("new/bare"), json!("default")),
        (labelled(objects::deployment("new/web", 1), json!({"app": "web"})), json!("default")),
        (owned_by(("batch/v1", "CronJob"), job("new/nightly")), json!("default")),
        (owned_by(("apps/v1", "DaemonSet"), pod("new/agent")), Value::Null),
        (owned_by(("kubeflow.org/v1", "TFJob"), job("new/part")), Value::Null),
        (set, Value::Null),
        (job("default/unmanaged"), Value::Null),
        (pod("kube-system/unmanaged"), Value::Null),
    ] {
        assert_eq!(queue_of(plane, &sent).await, expected, "{sent}");
    }
    let own = plane.dry_run(&labelled(job("new/own"), json!({QUEUE: "other"}))).await;
    assert_eq!(labels(&own.warning_of(&["does not exist"]))[QUEUE], "other");
}

async fn none_is_given_while_the_queue_is_withheld(plane: &ControlPlane) {
    // The status names only the first of these.
    plane.apply_all(&[objects::namespace("serving"), objects::deployment("serving/web", 1)]).await;
    plane.apply_all(&[managed_namespace("serving"), managed_namespace("renamed")]).await;
    let ours = json!({"app.kubernetes.io/managed-by": "queue-steward"});
    plane.apply(&labelled(super::local_queue("renamed/earlier"), ours)).await;

    for namespace in ["busy", "serving", "renamed"] {
        let created = plane.dry_run(&job(&format!("{namespace}/next"))).await.quietly();

        assert!(labels(&created)[QUEUE].is_null(), "{created}");
        assert_eq!(labels(&created)[UNQUEUED], "true");
    }
}

async fn a_queue_that_is_being_replaced_is_not_withheld(plane: &ControlPlane) {
    plane.apply(&fleet::admitted("serving/running", ("default", "default-flavor"), 1)).await;

    assert_eq!(queue_of(plane, &job("serving/next")).await, "default");
}

async fn none_is_given_unless_the_stack_asks_for_that_queue(plane: &ControlPlane) {
    for settings in [
        json!({"autoCreateQueues": false}),
        json!({"autoCreateQueues": true, "defaultLocalQueueName": "batch"}),
        json!({"autoCreateQueues": true, "managementState": "Removed"}),
        json!({"autoCreateQueues": true, "defaultClusterQueueName": "not-yet"}),
    ] {
        plane.apply(&objects::stack(settings)).await;
        wait_for_queue(plane, "new", Value::Null).await;
        plane.apply(&fleet::stack(json!({}))).await;
        wait_for_queue(plane, "new", "default").await;
    }
    plane.delete(STACK, "default").await;
    wait_for_queue(plane, "new", Value::Null).await;
}
