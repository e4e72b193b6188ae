//! The queues that queue-steward generates admit jobs, and those jobs get a node.

use std::collections::BTreeMap;

use serde_json::json;

use crate::{
    cluster::{
        Cluster,
        objects::{Build, GPU, daemon_set, job, node},
    },
    support::{
        objects::{managed_namespace, object, stack},
        rig::{message, verdict},
    },
};

const GPU_FLAVOR: &str = "nvidia-gpu-flavor";

/// The namespace `team`, the node `cpu`, and the tainted node `gpu` with two GPUs.
async fn two_nodes() -> Cluster {
    let cluster = Cluster::start().await;
    let gpu = node("gpu", json!({GPU: "2"})).tainted(GPU, "present");
    cluster.apply_all(&[managed_namespace("team"), node("cpu", json!({})), gpu]).await;
    cluster
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn jobs_created_the_moment_the_stack_is_ready_are_admitted_and_run() {
    let cluster = two_nodes().await;
    cluster.apply(&stack(json!({"autoCreateQueues": true}))).await;

    cluster.wait_until_ready().await;
    cluster.submit(&job("team/prepare", 1, json!({"cpu": 1})).in_queue("default")).await;
    cluster.submit(&job("team/train", 2, json!({"cpu": 1, GPU: 1})).in_queue("default")).await;
    // Kueue gives a job the queue `default` only once it has seen that LocalQueue.
    cluster.wait_until("a first admission", |now| !now.admitted().is_empty()).await;
    cluster.submit(&job("team/unlabelled", 1, json!({"cpu": 1}))).await;

    let now = cluster.at_rest().await;
    let admitted = BTreeMap::from([
        ("team/prepare", vec!["default-flavor"]),
        ("team/train", vec!["default-flavor", GPU_FLAVOR]),
        ("team/unlabelled", vec!["default-flavor"]),
    ]);
    assert_eq!(now.admitted(), admitted);
    assert_eq!(now.nodes_of("team/prepare"), ["cpu"]);
    assert_eq!(now.nodes_of("team/train"), ["gpu", "gpu"]);
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_job_beyond_the_hardware_waits_until_another_ends_or_a_node_joins() {
    let cluster = two_nodes().await;
    cluster.configure(json!({"autoCreateQueues": true})).await;
    let submit = async |name| {
        cluster.submit(&job(name, 1, json!({GPU: 2})).in_queue("default")).await;
        cluster.at_rest().await
    };
    submit("team/first").await;
    assert_eq!(Vec::from_iter(submit("team/second").await.admitted().into_keys()), ["team/first"]);

    cluster.finish("team/first").await;
    assert_eq!(cluster.at_rest().await.nodes_of("team/second"), ["gpu"]);

    assert_eq!(submit("team/third").await.workload("team/third").unwrap().admitted_by, None);
    cluster.apply(&node("new", json!({GPU: "2"})).tainted(GPU, "present")).await;
    cluster
        .wait_until("the new node to be used", |now| now.nodes_of("team/third") == ["new"])
        .await;
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_flavor_that_tolerates_another_value_than_the_taint_strands_pods_and_is_reported() {
    let cluster = two_nodes().await;
    cluster.configure(json!({"autoCreateQueues": true})).await;
    let (flavor, subject) = (cluster.kind("ResourceFlavor"), format!("flavor/{GPU_FLAVOR}"));
    let in_step = verdict(&cluster.wait_for_status("the status", |_| true).await, &subject);

    let toleration =
        json!({"key": GPU, "operator": "Equal", "value": "true", "effect": "NoSchedule"});
    cluster.edit(flavor, GPU_FLAVOR, &json!({"spec": {"tolerations": [toleration]}})).await;
    cluster.submit(&job("team/stranded", 1, json!({GPU: 1})).in_queue("default")).await;

    let now = cluster.at_rest().await;
    assert_eq!(now.admitted()["team/stranded"], [GPU_FLAVOR]);
    assert_eq!(now.pods_of("team/stranded")[0].node, None);

    let reported = |status: &_| verdict(status, &subject) != in_step;
    let status = cluster.wait_for_status("the flavor to be reported", reported).await;
    cluster.follow_advice(&message(&status, &subject));
    cluster
        .wait_for(flavor, GPU_FLAVOR, |now| now["spec"]["tolerations"] != json!([toleration]))
        .await;
    cluster.submit(&job("team/placed", 1, json!({GPU: 1})).in_queue("default")).await;
    assert_eq!(cluster.at_rest().await.nodes_of("team/placed"), ["gpu"]);
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn with_a_topology_on_our_flavor_a_job_that_fits_the_quota_but_no_node_waits() {
    let cluster = Cluster::start().await;
    let agent = daemon_set("default/agent", json!({"cpu": 2}));
    let nodes = ["a", "b"].map(|name| node(name, json!({})));
    cluster.apply_all(&[&nodes[..], &[managed_namespace("team"), agent]].concat()).await;
    cluster.configure(json!({"autoCreateQueues": true})).await;
    let levels = json!({"spec": {"levels": [{"nodeLabel": "kubernetes.io/hostname"}]}});
    cluster.apply(&object(cluster.kind("Topology"), "hosts", levels)).await;
    let placed =
        json!({"spec": {"topologyName": "hosts", "nodeLabels": {"kubernetes.io/os": "linux"}}});
    cluster.edit(cluster.kind("ResourceFlavor"), "default-flavor", &placed).await;
    assert_eq!(cluster.at_rest().await.nodes_of("default/agent"), ["a", "b"]);

    cluster.submit(&job("team/too-wide", 1, json!({"cpu": 15})).in_queue("default")).await;
    cluster.submit(&job("team/fits", 2, json!({"cpu": 14})).in_queue("default")).await;

    let now = cluster.at_rest().await;
    assert_eq!(Vec::from_iter(now.admitted().into_keys()), ["team/fits"]);
    assert_eq!(now.nodes_of("team/fits"), ["a", "b"]);
}
