//! Each write that queue-steward withholds for running work does harm that work when it is forced.

use queue_steward::kueue::names::{MANAGED_LABEL, OLD_MANAGED_LABEL};
use serde_json::{Value, json};

use crate::{
    cluster::{
        Cluster, POD,
        objects::{Build, deployment, job, node, pod, stateful_set},
        snapshot::Pod,
    },
    support::{
        crds,
        objects::{JOB, NAMESPACE, managed_namespace, namespace, object},
        requests::{kind_of, name_of},
        rig::{frameworks, text},
        wait::until,
    },
};

const LEADER_WORKER_SET: (&str, &str) = ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet");
const SERVING: [&str; 3] = ["Deployment", "StatefulSet", "LeaderWorkerSet"];

async fn cluster_with(namespaces: &[Value]) -> Cluster {
    let cluster = Cluster::start().await;
    cluster.apply(&node("cpu", json!({}))).await;
    cluster.apply_all(namespaces).await;
    cluster
}

/// Starts a Job that names a queue, and returns its running pod.
async fn run_job(cluster: &Cluster, name: &str) -> Pod {
    cluster.submit(&job(name, 1, json!({"cpu": 1})).in_queue("default")).await;
    let now = cluster.at_rest().await;
    assert_eq!(now.nodes_of(name), ["cpu"]);
    now.pods_of(name)[0].clone()
}

async fn assert_still_runs(cluster: &Cluster, pod: &Pod) {
    let now = cluster.at_rest().await;
    assert!(now.pods.contains(pod) && now.workload(&pod.owner).is_none(), "{now:?}");
}

async fn wait_until_stopped(cluster: &Cluster, pod: &Pod) {
    let stopped = format!("Kueue to stop {}", pod.owner);
    cluster
        .wait_until(&stopped, |now| !now.pods.contains(pod) && now.workload(&pod.owner).is_some())
        .await;
}

fn choosing(choice: &str, frameworks: &[&str]) -> Value {
    json!({"autoCreateQueues": true, "frameworks": {choice: frameworks}})
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn turning_a_framework_on_stops_a_running_job_that_names_a_queue() {
    let cluster = cluster_with(&[managed_namespace("team")]).await;
    cluster.configure(choosing("disable", &["BatchJob"])).await;
    let pod = run_job(&cluster, "team/train").await;

    cluster.configure(choosing("disable", &[])).await;
    cluster.wait_for_decision("framework/BatchJob", "Withheld/WouldDisrupt").await;
    assert_still_runs(&cluster, &pod).await;

    cluster.configure(choosing("enable", &["BatchJob"])).await;
    wait_until_stopped(&cluster, &pod).await;
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_job_in_an_unmanaged_namespace_is_stopped_by_0_14_and_by_no_later_kueue() {
    let cluster = cluster_with(&[managed_namespace("team"), namespace("outside")]).await;
    cluster.configure(choosing("disable", &["BatchJob"])).await;
    let pod = run_job(&cluster, "outside/train").await;

    cluster.configure(choosing("disable", &[])).await;

    if cluster.supplied.minor < 15 {
        cluster.wait_for_decision("framework/BatchJob", "Withheld/WouldDisrupt").await;
        assert_still_runs(&cluster, &pod).await;
        cluster.configure(choosing("enable", &["BatchJob"])).await;
        wait_until_stopped(&cluster, &pod).await;
    } else {
        wait_until_on(&cluster, "BatchJob").await;
        // Kueue has been through the older job by the time that it has admitted a newer one.
        run_job(&cluster, "team/later").await;
        assert!(cluster.at_rest().await.admitted().contains_key("team/later"));
        assert_still_runs(&cluster, &pod).await;
    }
}

async fn wait_until_on(cluster: &Cluster, framework: &str) {
    until(framework, async || frameworks(&cluster.kueue().await), |on| on.contains(framework))
        .await;
    cluster.wait_for_kueue().await;
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn migrating_the_namespace_label_stops_a_job_that_kueue_had_left_alone() {
    let cluster = cluster_with(&[namespace("old")]).await;
    cluster.configure(json!({"autoCreateQueues": true})).await;
    let label =
        async |key: &str| cluster.edit(NAMESPACE, "old", &json!({}).labelled(key, "true")).await;
    if cluster.supplied.minor < 15 {
        // This Kueue has taken the job already, so the label is what lets it run.
        cluster.submit(&job("old/train", 1, json!({"cpu": 1})).in_queue("default")).await;
        cluster.wait_until("a Workload", |now| now.workload("old/train").is_some()).await;
        cluster.at_rest().await;
        label(OLD_MANAGED_LABEL).await;
        cluster
            .wait_until("the job to be admitted", |now| now.admitted().contains_key("old/train"))
            .await;
        return;
    }
    let pod = run_job(&cluster, "old/train").await;

    label(OLD_MANAGED_LABEL).await;
    cluster.wait_for_reason("WouldDisrupt", "old").await;
    assert!(cluster.get(NAMESPACE, "old").await["metadata"]["labels"][MANAGED_LABEL].is_null());
    assert_still_runs(&cluster, &pod).await;

    label(MANAGED_LABEL).await;
    // Kueue does not watch namespaces for this: it acts at the job's next event, of any kind.
    let event = json!({"metadata": {"annotations": {"example.com/note": "any"}}});
    cluster
        .wait_for(cluster.kind("LocalQueue"), "old/default", |queue| queue["status"].is_object())
        .await;
    cluster.edit(JOB, "old/train", &event).await;
    wait_until_stopped(&cluster, &pod).await;
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_running_pod_that_names_a_queue_holds_nothing_back_and_is_left_alone() {
    let cluster = cluster_with(&[managed_namespace("team")]).await;
    cluster.configure(choosing("disable", &["Pod", "Deployment", "StatefulSet"])).await;
    cluster.submit(&pod("team/older", json!({"cpu": 1})).in_queue("default")).await;
    let older = cluster.at_rest().await.pods_of("team/older")[0].clone();
    let before = cluster.get(POD, "team/older").await;

    cluster.configure(choosing("disable", &[])).await;
    wait_until_on(&cluster, "Pod").await;
    cluster.submit(&pod("team/newer", json!({"cpu": 1})).in_queue("default")).await;

    assert!(cluster.at_rest().await.admitted().contains_key("team/newer"));
    assert_still_runs(&cluster, &older).await;
    assert_eq!(cluster.get(POD, "team/older").await, before);
}

/// A cluster with LeaderWorkerSet's operator, and a managed namespace for each serving kind.
async fn serving_cluster() -> Cluster {
    let cluster = cluster_with(&SERVING.map(|kind| managed_namespace(&kind.to_lowercase()))).await;
    let operator = ("operator.openshift.io/v1", "LeaderWorkerSetOperator");
    let crds = [
        crds::open("leaderworkerset.x-k8s.io", LEADER_WORKER_SET.1, "Namespaced", &["v1"]),
        crds::open("operator.openshift.io", operator.1, "Cluster", &["v1"]),
    ];
    cluster.install_crds(&crds).await;
    cluster.apply(&object(operator, "cluster", json!({}))).await;
    cluster
}

/// One of each serving kind, ready and with no queue label.
async fn serve(cluster: &Cluster) -> [Value; 3] {
    let cpu = || json!({"cpu": 1});
    let template = json!({"spec": pod("worker", cpu())["spec"]});
    // No controller runs for it, so its status is ours to give.
    let group = json!({
        "spec": {"replicas": 1, "leaderWorkerTemplate": {"size": 1, "workerTemplate": template}},
        "status": {"replicas": 1, "readyReplicas": 1},
    });
    let servers = [
        deployment("deployment/server", cpu()),
        stateful_set("statefulset/server", cpu()),
        object(LEADER_WORKER_SET, "leaderworkerset/server", group),
    ];
    cluster.apply_all(&servers).await;
    for server in &servers {
        cluster
            .wait_for(kind_of(server), &name_of(server), |now| now["status"]["readyReplicas"] == 1)
            .await;
    }
    servers
}

/// Why a harmless edit would be refused, if it would.
async fn refusal(cluster: &Cluster, server: &Value) -> Option<String> {
    let note = json!({"metadata": {"annotations": {"example.com/note": "any"}}});
    let answer = cluster.dry_run_edit(kind_of(server), &name_of(server), &note).await;
    (!answer.accepted).then(|| text(&answer.object["message"]))
}

async fn wait_until_frozen(cluster: &Cluster, server: &Value) {
    let frozen = |refusal: &Option<String>| {
        refusal.as_ref().is_some_and(|why| why.contains("queue-name") && why.contains("immutable"))
    };
    until(&name_of(server), async || refusal(cluster, server).await, frozen).await;
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn turning_a_serving_framework_on_freezes_what_runs_beside_a_local_queue_named_default() {
    let cluster = serving_cluster().await;
    cluster.configure(choosing("disable", &SERVING)).await;
    let servers = serve(&cluster).await;

    cluster.configure(choosing("disable", &[])).await;
    for (framework, server) in SERVING.iter().zip(&servers) {
        cluster.wait_for_decision(&format!("framework/{framework}"), "Withheld/WouldDisrupt").await;
        assert_eq!(refusal(&cluster, server).await, None);
    }

    cluster.configure(choosing("enable", &SERVING)).await;
    for server in &servers {
        wait_until_frozen(&cluster, server).await;
    }
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn creating_a_local_queue_named_default_freezes_what_runs_beside_it() {
    let cluster = serving_cluster().await;
    cluster.configure(json!({})).await;
    wait_until_on(&cluster, "LeaderWorkerSet").await;
    let servers = serve(&cluster).await;

    cluster.configure(json!({"autoCreateQueues": true})).await;

    for server in &servers {
        let namespace = text(&server["metadata"]["namespace"]);
        let queue = (cluster.kind("LocalQueue"), format!("{namespace}/default"));
        cluster.wait_for_reason("WouldDisrupt", &namespace).await;
        assert_eq!(cluster.get(queue.0, &queue.1).await, Value::Null);
        assert_eq!(refusal(&cluster, server).await, None);

        cluster
            .apply(&object(queue.0, &queue.1, json!({"spec": {"clusterQueue": "default"}})))
            .await;
        wait_until_frozen(&cluster, server).await;
    }
}
