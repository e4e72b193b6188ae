//! A framework goes on only where Kueue can run it.

use serde_json::{Value, json};

use crate::{
    cluster::{
        Cluster,
        objects::{Build, job, node, stateful_set},
    },
    support::{
        crds,
        objects::{KUEUE, managed_namespace, object},
        rig::frameworks,
    },
};

/// Turns a framework on behind queue-steward's back, which no stack can do.
async fn force(cluster: &Cluster, framework: &str) {
    cluster.configure(json!({"managementState": "Removed"})).await;
    let add = json!([{"op": "add", "path": "/spec/config/integrations/frameworks/-", "value": framework}]);
    cluster.edit(KUEUE, "cluster", &add).await;
}

fn trainer_crds() -> [Value; 3] {
    let crd = |kind, scope| crds::open("trainer.kubeflow.org", kind, scope, &["v1alpha1"]);
    [
        crd("TrainJob", "Namespaced"),
        crd("TrainingRuntime", "Namespaced"),
        crd("ClusterTrainingRuntime", "Cluster"),
    ]
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn train_job_without_the_job_set_crd_is_withheld_because_kueue_would_exit() {
    let cluster = Cluster::start().await;
    cluster.install_crds(&trainer_crds()).await;

    cluster.configure(json!({})).await;
    assert!(!frameworks(&cluster.kueue().await).contains("TrainJob"));

    force(&cluster, "TrainJob").await;
    let log = cluster.wait_for_kueue_to_exit().await;
    assert!(log.contains("JobSet") || log.contains("trainjob"), "{log}");
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn mpi_job_at_v1_is_withheld_because_such_jobs_would_bypass_quota() {
    let cluster = Cluster::start().await;
    cluster.install_crds(&[crds::open("kubeflow.org", "MPIJob", "Namespaced", &["v1"])]).await;
    cluster.apply_all(&[managed_namespace("team"), node("cpu", json!({}))]).await;

    cluster.configure(json!({"autoCreateQueues": true})).await;
    assert!(!frameworks(&cluster.kueue().await).contains("MPIJob"));

    force(&cluster, "MPIJob").await;
    cluster.wait_for_kueue().await;
    let kind = ("kubeflow.org/v1", "MPIJob");
    let beyond_quota = job("team/batch", 1, json!({"cpu": 100})).in_queue("default");
    let launcher = json!({"replicas": 1, "template": beyond_quota["spec"]["template"]});
    let spec = json!({"mpiReplicaSpecs": {"Launcher": launcher}});
    cluster.submit(&object(kind, "team/mpi", json!({"spec": spec})).in_queue("default")).await;
    cluster.submit(&beyond_quota).await;

    let now = cluster.at_rest().await;
    assert_eq!(now.workload("team/batch").unwrap().admitted_by, None);
    assert_eq!(now.workload("team/mpi"), None);
    assert_eq!(cluster.get(kind, "team/mpi").await["spec"], spec, "it was not suspended");
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn stateful_sets_are_queued_without_pod_from_operator_1_3_and_withheld_before() {
    let cluster = Cluster::start().await;
    cluster.apply_all(&[managed_namespace("team"), node("cpu", json!({}))]).await;

    cluster.configure(json!({"autoCreateQueues": true, "frameworks": {"disable": ["Pod"]}})).await;
    cluster.submit(&stateful_set("team/lab", json!({"cpu": 1})).in_queue("default")).await;

    let implied = cluster.supplied.operator_minor >= 3;
    assert_eq!(frameworks(&cluster.kueue().await).contains("StatefulSet"), implied);
    let now = cluster.at_rest().await;
    assert_eq!(now.nodes_of("team/lab"), ["cpu"]);
    assert_eq!(now.admitted().len(), usize::from(implied));
}
