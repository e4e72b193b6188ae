//! The everyday questions of somebody with `edit` and Kueue's batch-user role in one namespace.

use queue_steward::kueue::names::PRIORITY_CLASS_LABEL;
use serde_json::{Value, json};

use super::{
    GPU, admit_user, cluster_queue, local_queue,
    progress::{AFTER_SUBMITTING, Progress},
    report, run, start, submit_all,
};
use crate::{
    cluster::{
        Cluster, POD,
        objects::{Build, deployment, job, node, pod},
    },
    support::{
        control_plane::USER,
        objects::{managed_namespace, object},
        rig::{items, text},
        wait::until,
    },
};

/// The namespaces `mine` and `theirs` share eight GPUs, and higher priorities preempt.
async fn shared_queue() -> Cluster {
    let cluster = start().await;
    let preemption = json!({"spec": {"preemption": {"withinClusterQueue": "LowerPriority"}}});
    cluster
        .apply_all(&[
            node("gpu", json!({GPU: "8"})),
            object(cluster.kind("ResourceFlavor"), "any", json!({})),
            cluster_queue(&cluster, "shared", "any", &[(GPU, 8)]).with(preemption),
        ])
        .await;
    for namespace in ["mine", "theirs"] {
        cluster
            .apply_all(&[managed_namespace(namespace), local_queue(&cluster, namespace, "shared")])
            .await;
    }
    admit_user(&cluster, &["mine"]).await;
    cluster
}

async fn sweep(cluster: &Cluster, namespace: &str, size: usize) {
    let one = |number| {
        job(&format!("{namespace}/sweep-{number}"), 1, json!({GPU: 1}))
            .in_queue("main")
            .labelled("sweep", "lr")
    };
    submit_all(cluster, &Vec::from_iter((0..size).map(one))).await;
    Progress::at_rest(cluster, AFTER_SUBMITTING).await;
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn beside_another_sweep_all_of_mine_wait_for_quota_and_no_place_is_overstated() {
    let cluster = shared_queue().await;
    sweep(&cluster, "theirs", 200).await;
    let server = deployment("mine/server", json!({GPU: 1})).with(json!({"spec": {"replicas": 3}}));
    cluster.submit(&server.in_queue("main")).await;
    sweep(&cluster, "mine", 200).await;

    let swept = report(&cluster, USER, &["explain", "-n", "mine", "-l", "sweep=lr"]).await;
    let served = report(&cluster, USER, &["explain", "deployment/server", "-n", "mine"]).await;
    assert_eq!([&swept, &served].map(|it| items(&it["findings"]).len()), [200, 1], "{served}");
    let workloads = cluster.list(cluster.kind("Workload")).await;
    let created = |workload: &Value| text(&workload["metadata"]["creationTimestamp"]);
    let pending = Vec::from_iter(workloads.iter().filter(|it| it["status"]["admission"].is_null()));
    for finding in items(&swept["findings"]) {
        let name = text(&finding["object"]).replace("job/", "");
        let is_own = |it: &&&Value| {
            it["metadata"]["namespace"] == "mine"
                && it["metadata"]["ownerReferences"][0]["name"] == name
        };
        let own = created(pending.iter().find(is_own).unwrap());
        let ahead = pending.iter().filter(|it| created(it) < own).count() as u64;
        assert_eq!(finding["reason"], "WaitingForQuota", "{finding}");
        // This Kueue serves no visibility API, so every place is counted from the user's own.
        assert_eq!(finding["place"]["exact"], false, "{finding}");
        assert!(finding["place"]["ahead"].as_u64().unwrap() <= ahead, "{ahead}: {finding}");
    }
    assert_eq!(served["findings"][0]["reason"], "WaitingForQuota", "{served}");
    let listed = run(&cluster, USER, &["explain", "-n", "mine"], "").await.stdout;
    assert_eq!(listed.lines().filter(|line| line.contains("  at least ")).count(), 201, "{listed}");
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_user_learns_what_preempted_a_deployment_and_a_plain_pod_and_which_class_was_meant() {
    let cluster = shared_queue().await;
    cluster.submit(&deployment("mine/server", json!({GPU: 4})).in_queue("main")).await;
    cluster.submit(&pod("mine/shell", json!({GPU: 4})).in_queue("main")).await;
    cluster
        .wait_until("both to run", |now| {
            now.pods.iter().filter(|it| it.node.is_some()).count() == 2
        })
        .await;
    let with_class = |name, class| {
        job(name, 1, json!({GPU: 8})).in_queue("main").labelled(PRIORITY_CLASS_LABEL, class)
    };
    cluster.submit(&with_class("mine/deadline", "urgent")).await;
    cluster.wait_until("the urgent job", |now| now.nodes_of("mine/deadline") == ["gpu"]).await;
    cluster.wait_for(POD, "mine/shell", Value::is_null).await;
    cluster.submit(&with_class("mine/typo", "urgnet")).await;

    for (target, expected) in [
        ("pod/shell", "stopped it for job/deadline"),
        ("deployment/server", "stopped it for job/deadline"),
        ("job/typo", "priority-class=urgent"),
    ] {
        let ask = async || {
            run(&cluster, USER, &["explain", target, "-n", "mine", "-o", "json"], "").await
        };
        let said = until(target, ask, |it| it.stdout.contains(expected)).await.stdout;
        assert!(!said.contains("UID") && !said.contains("create"), "{said}");
    }
}
