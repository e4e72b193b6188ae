//! A production GPU cluster's tasks on samples of its nodes, with and without our queues.
//!
//! Tasks arrive one by one and never end. With `--nocapture` it prints the table of
//! `docs/reference/flavors.md`.

mod chart;
mod trace;

use futures::{AsyncBufReadExt, Stream, StreamExt, stream};
use serde_json::{Value, json};
use trace::{Task, Trace};

use crate::{
    cluster::{Cluster, POD, snapshot::owner},
    support::{
        fleet::HOSTNAME,
        objects::{JOB, NODE, STACK, managed_namespace, namespace},
        requests::{Kind, url},
        rig::{condition, items},
        wait::{PATIENCE, eventually},
    },
};

const MANAGED: &str = "queued";
const UNMANAGED: &str = "unqueued";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Queues {
    NoKueue,
    Vendor,
    Default,
    Topology,
}

impl Queues {
    const ALL: [Self; 4] = [Self::NoKueue, Self::Vendor, Self::Default, Self::Topology];

    fn title(self) -> &'static str {
        match self {
            Self::NoKueue => "No Kueue",
            Self::Vendor => "`flavors.by: Vendor`, with plain allocatable",
            Self::Default => "The default stack",
            Self::Topology => "The default with a hostname topology",
        }
    }

    fn settings(self) -> Option<Value> {
        let allocatable = json!({"subtractDaemonSets": false, "subtractUnavailable": false, "followAutoscalers": false});
        let mut settings = match self {
            Self::NoKueue => return None,
            Self::Vendor => json!({"flavors": {"by": "Vendor"}, "capacity": allocatable}),
            Self::Default => json!({}),
            Self::Topology => json!({"flavors": {"topology": [HOSTNAME]}}),
        };
        settings["autoCreateQueues"] = true.into();
        Some(settings)
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    busy_gpus: u32,
    /// Those for which quota is held, busy or not.
    admitted_gpus: u32,
    admitted: usize,
    /// Jobs whose pod has a node.
    placed: usize,
}

#[tokio::test]
#[ignore = "needs real Kueue and QUEUE_STEWARD_SHARED"]
async fn the_default_stack_from_the_chart_keeps_more_gpus_busy_than_no_kueue() {
    let trace = Trace::read();
    let samples = std::env::var("QUEUE_STEWARD_SEEDS").map_or(10, |count| count.parse().unwrap());
    let mut cluster = Cluster::start().await;
    chart::install(&mut cluster).await;
    cluster.apply_all(&[managed_namespace(MANAGED), namespace(UNMANAGED)]).await;
    let (mut gpus, mut tasks, mut totals) = (0, 0, [Tally::default(); 4]);

    for seed in 1..=samples {
        let sample = trace.sample(seed);
        cluster.apply_all(&Vec::from_iter(sample.nodes.iter().map(|node| node.manifest()))).await;
        (gpus, tasks) = (gpus + sample.gpus(), tasks + sample.tasks.len());
        for (queues, total) in Queues::ALL.into_iter().zip(&mut totals) {
            let tally = replay(&cluster, queues, &sample.tasks).await;
            println!("sample {seed}, {} GPUs: {queues:?}: {tally:?}", sample.gpus());
            total.busy_gpus += tally.busy_gpus;
            total.admitted_gpus += tally.admitted_gpus;
            total.admitted += tally.admitted;
            total.placed += tally.placed;
        }
        delete_all(&cluster, NODE, "").await;
    }

    println!("\n{samples} samples, {tasks} tasks, Kueue 0.{}\n", cluster.supplied.minor);
    println!("| Queues | GPUs busy, of {gpus} | Admitted jobs that got a node |\n|---|---|---|");
    for (queues, Tally { busy_gpus, admitted, placed, .. }) in Queues::ALL.into_iter().zip(totals) {
        let placed = if queues == Queues::NoKueue {
            String::new()
        } else {
            format!("{placed} of {admitted}")
        };
        println!("| {} | {busy_gpus} | {placed} |", queues.title());
    }
    let events = cluster.list(("events.k8s.io/v1", "Event")).await.into_iter();
    let warnings =
        events.filter(|it| it["regarding"]["kind"] == STACK.1 && it["type"] == "Warning");
    assert_eq!(Vec::from_iter(warnings.map(|it| it["note"].to_string())), [""; 0]);
    let [no_kueue, _, default, _] = totals;
    assert!(default.placed * 100 >= default.admitted * 98, "{default:?}");
    // The aim is 8%. The rest is lost to jobs that have quota and fit no node, which a topology cures.
    assert!(default.busy_gpus * 100 >= no_kueue.busy_gpus * 105, "{default:?}, {no_kueue:?}");
}

/// Leaves nothing behind but the nodes.
async fn replay(cluster: &Cluster, queues: Queues, tasks: &[Task]) -> Tally {
    let is_queued = queues != Queues::NoKueue;
    let namespace = if is_queued { MANAGED } else { UNMANAGED };
    if let Some(settings) = queues.settings() {
        cluster.configure(settings).await;
        cluster.wait_until_ready().await;
        let is_active = |queue: &Value| condition(&queue["status"], "Active").starts_with("True/");
        cluster
            .wait_for(cluster.kind("LocalQueue"), &format!("{MANAGED}/default"), is_active)
            .await;
    }

    submit_in_order(cluster, namespace, is_queued, tasks).await;

    let at_rest = cluster.at_rest().await;
    assert_eq!(at_rest.workloads.len(), if is_queued { tasks.len() } else { 0 }, "a job escaped");
    let has_node =
        |task: &&Task| !at_rest.nodes_of(&format!("{namespace}/{}", task.name)).is_empty();
    let tally = Tally {
        busy_gpus: tasks.iter().filter(has_node).map(|task| task.requests.gpus).sum(),
        admitted_gpus: at_rest.gpus(|workload| workload.admitted_by.is_some()),
        admitted: at_rest.admitted().len(),
        placed: tasks.iter().filter(has_node).count(),
    };
    clear(cluster, namespace, is_queued).await;
    tally
}

/// Each job is created once Kueue has refused the one before, or the place of its pod is decided.
async fn submit_in_order(cluster: &Cluster, namespace: &str, is_queued: bool, tasks: &[Task]) {
    let mut watches = vec![Box::pin(watch(cluster, POD, namespace).await)];
    if is_queued {
        watches.push(Box::pin(watch(cluster, cluster.kind("Workload"), namespace).await));
    }
    let mut changes = stream::select_all(watches);
    let mut refused: Vec<&Task> = Vec::new();
    for task in tasks {
        cluster.submit(&task.job(namespace)).await;
        // Kueue 0.19 gives no answer to the like of one that it has refused.
        if refused.iter().any(|other| other.is_shaped_like(task)) {
            continue;
        }
        let job = format!("{namespace}/{}", task.name);
        loop {
            let changed = tokio::time::timeout(PATIENCE, changes.next()).await;
            let changed = changed.ok().flatten().unwrap_or_else(|| panic!("{job} has no answer"));
            if owner(&changed) != job {
                continue;
            }
            if condition(&changed["status"], "QuotaReserved").starts_with("False/") {
                refused.push(task);
                break;
            }
            // A pod is gated only where Kueue has chosen its node.
            if changed["spec"]["nodeName"].is_string()
                || !items(&changed["spec"]["schedulingGates"]).is_empty()
                || condition(&changed["status"], "PodScheduled") == "False/Unschedulable"
            {
                break;
            }
        }
    }
}

async fn watch(
    cluster: &Cluster,
    kind: Kind<'_>,
    namespace: &str,
) -> impl Stream<Item = Value> + use<> {
    let url = format!("{}?watch=true&resourceVersion=0", url(kind, &format!("{namespace}/")));
    let request = http::Request::get(url).body(Vec::new()).unwrap();
    let lines = cluster.client.request_stream(request).await.unwrap().lines();
    lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["object"].take())
}

/// The stack and its queues go too, or the next would inherit their flavors and `lossDelay`.
async fn clear(cluster: &Cluster, namespace: &str, is_queued: bool) {
    let scope = format!("{namespace}/");
    let queue = cluster.kind("ClusterQueue");
    if is_queued {
        cluster.steward.after(cluster.delete(STACK, "default")).await;
        // It would otherwise admit each waiting job as the others go.
        cluster.edit(queue, "default", &json!({"spec": {"stopPolicy": "Hold"}})).await;
    }
    delete_all(cluster, JOB, &scope).await;
    delete_all(cluster, POD, &scope).await;
    if is_queued {
        for kind in ["Workload", "LocalQueue"] {
            delete_all(cluster, cluster.kind(kind), &scope).await;
        }
        for kind in ["ClusterQueue", "ResourceFlavor", "Topology"] {
            delete_all(cluster, cluster.kind(kind), "").await;
        }
    }
}

/// `scope` is `namespace/`, or empty for a cluster-scoped kind.
async fn delete_all(cluster: &Cluster, kind: Kind<'_>, scope: &str) {
    let all = url(kind, scope);
    let options = json!({"propagationPolicy": "Background", "gracePeriodSeconds": 0});
    // A slow one is only cut short, and what it has deleted stays deleted.
    eventually(&format!("every {} to be deleted", kind.1), async || {
        cluster.raw("DELETE", &all, Some(("application/json", &options))).await.is_ok()
    })
    .await;
    eventually(&format!("every {} to go", kind.1), async || {
        let left = cluster.raw("GET", &format!("{all}?limit=1"), None).await.unwrap();
        items(&left["items"]).is_empty()
    })
    .await;
}
