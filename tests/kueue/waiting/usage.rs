//! `usage` against what `kubectl describe nodes` and the queues' own status say.

use std::collections::BTreeMap;

use futures::future::join_all;
use queue_steward::k8s::quantity::Quantity;
use serde_json::{Value, json};

use super::{
    GPU,
    progress::{AFTER_SUBMITTING, Progress},
    random_pool::Pool,
    report, start, submit_all,
};
use crate::{
    cluster::Cluster,
    support::{
        control_plane::ADMIN,
        objects::NODE,
        rig::{find, items, text},
    },
};

fn amount(value: &Value) -> Quantity {
    serde_json::from_value(value.clone()).unwrap()
}

/// What the selected nodes have of a resource, and what their pods request of it.
fn described(cluster: &Cluster, labels: &Value, resource: &str) -> [Quantity; 2] {
    let pairs = labels.as_object().unwrap().iter().map(|(key, it)| format!("{key}={}", text(it)));
    let selector = Vec::from_iter(pairs).join(",");
    let output = cluster.shell(&format!("kubectl describe nodes -l {selector}"));
    let (mut sums, mut section) = (BTreeMap::<String, Quantity>::new(), String::new());
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        match Vec::from_iter(line.split_whitespace())[..] {
            [heading, ..] if !line.starts_with(' ') => section = heading.to_owned(),
            [name, value, ..] if name.trim_end_matches(':') == resource => {
                *sums.entry(section.clone()).or_default() += value.parse().unwrap();
            }
            _ => {}
        }
    }
    ["Allocatable:", "Allocated"].map(|section| sums.get(section).copied().unwrap_or_default())
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn usage_agrees_with_the_nodes_and_with_each_queues_status() {
    let cluster = start().await;
    let mut pools = join_all((0..8).map(|seed| Pool::create(&cluster, seed))).await;
    for _ in 0..6 {
        let jobs = Vec::from_iter(pools.iter_mut().map(Pool::job));
        submit_all(&cluster, &jobs).await;
    }
    Progress::at_rest(&cluster, AFTER_SUBMITTING).await;
    cluster.edit(NODE, "pool-0-node-1", &json!({"spec": {"unschedulable": true}})).await;

    let usage = report(&cluster, ADMIN, &["usage"]).await;

    let rows = items(&usage["flavors"]);
    assert!(rows.iter().any(|row| row["resource"] == GPU && amount(&row["inUse"]).is_positive()));
    for row in rows {
        let flavor = cluster.get(cluster.kind("ResourceFlavor"), &text(&row["flavor"])).await;
        let [has, requested] =
            described(&cluster, &flavor["spec"]["nodeLabels"], &text(&row["resource"]));
        let sum =
            |fields: &[&str]| fields.iter().map(|field| amount(&row[field])).sum::<Quantity>();
        let ours =
            [sum(&["hardware"]), sum(&["inUse", "outsideKueue"]), sum(&["idle", "unavailable"])];
        assert_eq!(ours, [has, requested, has - requested], "{row}");
    }
    let mut compared = 0;
    for queue in cluster.list(cluster.kind("ClusterQueue")).await {
        let (name, status) = (text(&queue["metadata"]["name"]), &queue["status"]);
        let waiting = find(&usage["waiting"], "queue", &name)["workloads"].as_u64();
        assert_eq!(status["pendingWorkloads"], waiting.unwrap_or(0), "{name}");
        for row in items(&usage["queues"]).iter().filter(|row| row["queue"] == name) {
            let flavor = find(&status["flavorsReservation"], "name", &text(&row["flavor"]));
            let stated = find(&flavor["resources"], "name", &text(&row["resource"]));
            let ours = [&row["reserved"], &row["borrowed"]].map(amount);
            assert_eq!(ours, [&stated["total"], &stated["borrowed"]].map(amount), "{row}");
            compared += 1;
        }
    }
    assert!(compared >= 2 * pools.len());
}
