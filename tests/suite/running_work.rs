//! What a framework needs of the cluster, and the guard of running work, on a real API server.

use serde_json::json;

use crate::support::{
    control_plane::ControlPlane,
    crds,
    objects::{self, JOB, LEADER_WORKER_SET, LOCAL_QUEUE, NAMESPACE, object, stack},
    operator::Operator,
    rig::{frameworks, verdict},
    steward,
};

/// The operator comes to `expected`, and `plan` says the same of the cluster and of its dump.
async fn all_say(plane: &ControlPlane, subject: &str, expected: &str) {
    plane.wait_for_decision(subject, expected).await;
    let offline = steward::run(["plan", "-f", "-", "-o", "json"], plane.dump().await).json();
    assert_eq!(verdict(&offline, subject), expected);
    assert_eq!(verdict(&plane.plan(&["-o", "json"]).json(), subject), expected);
}

#[tokio::test]
async fn a_framework_follows_the_versions_of_its_crd_and_the_kinds_that_it_watches() {
    let plane = ControlPlane::with_kueue_operator(5).await;
    let mpi = |versions| [crds::open("kubeflow.org", "MPIJob", "Namespaced", versions)];
    plane.install_crds(&mpi(&["v1"])).await;
    let _operator = Operator::start(&plane, &[]).await;
    plane.set_stack(&stack(json!({}))).await;

    all_say(&plane, "framework/MPIJob", "Withheld/DependencyMissing").await;
    plane.install_crds(&mpi(&["v2beta1", "v1"])).await;
    all_say(&plane, "framework/MPIJob", "Enabled/Discovered").await;
    plane.install_crds(&mpi(&["v1"])).await;
    all_say(&plane, "framework/MPIJob", "Withheld/DependencyMissing").await;

    assert!(frameworks(&plane.kueue().await).contains("TrainJob"));
    plane.install_crds(&crds::trainer()).await;
    all_say(&plane, "framework/TrainJob", "Withheld/WouldStopKueue").await;
    assert!(!frameworks(&plane.kueue().await).contains("TrainJob"));
    plane.install_crds(&[crds::job("jobset.x-k8s.io", "JobSet")]).await;
    all_say(&plane, "framework/TrainJob", "Enabled/Default").await;
    plane.remove_crd("jobsets.jobset.x-k8s.io").await;
    all_say(&plane, "framework/TrainJob", "Withheld/WouldStopKueue").await;
}

#[tokio::test]
async fn the_managed_label_and_a_default_queue_wait_for_running_work() {
    let plane = ControlPlane::with_kueue_operator(5).await;
    plane.install_crds(&crds::queues("v1beta2")).await;
    plane.install_crds(&[crds::job("leaderworkerset.x-k8s.io", "LeaderWorkerSet")]).await;
    plane.apply_all(&[objects::old_namespace("old"), objects::managed_namespace("serving")]).await;
    plane
        .apply_all(&[
            objects::node("a", json!({"cpu": "4"})),
            objects::running_job("old/train"),
            object(LEADER_WORKER_SET, "serving/model", json!({"spec": {"replicas": 1}})),
        ])
        .await;
    let operator = Operator::start(&plane, &[]).await;
    plane.apply(&stack(json!({"autoCreateQueues": true}))).await;

    all_say(&plane, "namespace/old", "Withheld/WouldDisrupt").await;
    let said = plane.wait_for_decision("localqueue/serving/default", "Withheld/WouldDisrupt").await;
    assert!(said.contains("LeaderWorkerSet serving/model"), "{said}");
    operator.settled().await;
    let labels = plane.get(NAMESPACE, "old").await["metadata"]["labels"].clone();
    assert!(labels["kueue.openshift.io/managed"].is_null());
    assert!(plane.list(LOCAL_QUEUE).await.is_empty());

    plane.edit(JOB, "old/train", &json!({"spec": {"suspend": true}})).await;
    plane.delete(LEADER_WORKER_SET, "serving/model").await;
    for queue in ["old/default", "serving/default"] {
        plane.wait_for(LOCAL_QUEUE, queue, |queue| !queue.is_null()).await;
    }
    let labels = plane.get(NAMESPACE, "old").await["metadata"]["labels"].clone();
    assert_eq!(labels["kueue.openshift.io/managed"], "true");
}
