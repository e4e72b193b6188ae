//! What 200 teams in 20 departments cost, on flavors by pool.

use std::time::{Duration, Instant};

use queue_steward::client::requests::Collection;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    fleet,
    footprint::{add_memory, add_writes, through_heartbeats},
    pools::{FIXED, assert_by_pool, by_pool},
    queues::{Events, SAMPLES},
    results::{Figure, Results, p95_ratio},
    scaling::{MINUTE, QUIET, burst, burst_size, writes_through},
    site::{Site, Size, in_bulk},
    support::{
        control_plane::OPERATOR,
        objects::{CLUSTER_QUEUE, LOCAL_QUEUE, NAMESPACE},
        operator::Operator,
    },
    webhook,
};

/// For the plans that follow a move. The status follows only every few seconds, so it is not waited for.
const REST: Duration = Duration::from_millis(150);
/// How often the time for one new node is taken.
const NEW_NODES: usize = 5;
const DEPARTMENTS: usize = 20;

fn teams(site: &Site) -> usize {
    site.size.count().min(200)
}

pub fn team(site: &Site, number: usize) -> String {
    format!("group-{:03}", number % teams(site))
}

async fn join(site: &Site, namespace: usize, team: &str) {
    let label = json!({"metadata": {"labels": {"queue-steward.io/team": team}}});
    site.plane.edit(NAMESPACE, &fleet::team(namespace), &label).await;
}

/// Puts each namespace in a team, and returns the stack's settings for those.
pub async fn organise(site: &Site) -> Value {
    in_bulk(site.size.count(), async |n| join(site, n, &team(site, n)).await).await;
    // Of three sizes, which come to 90% for 200 teams.
    let share = |n: usize| ["0.3%", "0.45%", "0.6%"][n % 3];
    let department = |n: usize| format!("department-{:02}", n % DEPARTMENTS);
    let listed = (0..teams(site))
        .map(|n| json!({"name": team(site, n), "share": share(n), "department": department(n)}));
    let departments = (0..DEPARTMENTS).map(|n| json!({"name": department(n), "limit": "20%"}));
    let mut settings = by_pool();
    settings["sharing"] = json!({"reclaim": "Any", "teams": Value::from_iter(listed), "departments": Value::from_iter(departments)});
    settings
}

pub async fn measure(size: Size, results: &mut Results) {
    let (site, count) = (&Site::build(size).await, size.count());
    let settings = organise(site).await;
    let mut operator = site.start_with(settings).await;
    site.plane.wait_for_condition("Ready", "True/InStep").await;
    assert_by_pool(site).await;
    webhook::warm_up(site).await;

    let writes = site.plane.writes_by(OPERATOR).len();
    through_heartbeats(site, &operator).await;
    add_writes(
        site,
        "Teams: writes while idle and through heartbeats",
        writes,
        String::new(),
        results,
    );
    change_of_team(site, results).await;
    add_memory(site, "Teams: peak resident memory", &operator, site.target(64.0), results);

    let writes = writes_through(site, &operator, burst(site, FIXED, count + 1, MINUTE)).await;
    let figure = Figure {
        name: "Teams: most writes to one ClusterQueue as a pool grows for a minute",
        value: *writes.values().max().expect("the new nodes raise some quota") as f64,
        unit: "",
        at_most: Some(20.0),
        detail: format!(
            "{} nodes; {} writes in all",
            burst_size(site),
            writes.values().sum::<usize>()
        ),
    };
    results.add(site.size, figure);

    // A queue's last write of the burst would otherwise hold back its next one.
    sleep(QUIET).await;
    let mut samples = Vec::new();
    for n in 0..NEW_NODES {
        samples.push(one_node(site, &operator, count + 1 + burst_size(site) + n).await);
    }
    let writes: usize = samples.iter().map(|it| it.writes).sum();
    let figure = Figure {
        name: "Teams: writes for one new node, beyond one for each queue that changes",
        value: writes as f64 - samples.iter().map(|it| it.changes.len() as f64).sum::<f64>(),
        unit: "",
        at_most: Some(0.0),
        detail: format!("{writes} writes for {NEW_NODES} nodes"),
    };
    results.add(site.size, figure);
    add_memory(
        site,
        "Teams: the same, with a tenth more nodes",
        &operator,
        site.target(64.0),
        results,
    );
    operator.process.terminate().await;

    samples.sort_by_key(|it| it.took);
    let NewNode { took, changes, .. } = &samples[NEW_NODES / 2];
    let queues = Collection::new(CLUSTER_QUEUE.0, "clusterqueues");
    let started = Instant::now();
    for state in 0..2 {
        in_bulk(changes.len(), async |n| site.apply_barely(&queues, &changes[n][state]).await)
            .await;
    }
    let bare = started.elapsed() / 2;
    let figure = Figure {
        name: "Teams: one new node to the last ClusterQueue, against bare applies",
        value: took.div_duration_f64(bare),
        unit: "×",
        at_most: site.target(2.0),
        detail: format!(
            "{took:.2?} against {bare:.2?} for {} queues; the slowest took {:.2?}",
            changes.len(),
            samples[NEW_NODES - 1].took
        ),
    };
    results.add(site.size, figure);
}

struct NewNode {
    /// Until the last ClusterQueue changed.
    took: Duration,
    writes: usize,
    /// Each ClusterQueue that changed, before and after.
    changes: Vec<[Value; 2]>,
}

async fn one_node(site: &Site, operator: &Operator, number: usize) -> NewNode {
    let applied = async || {
        let queues = site.plane.list(CLUSTER_QUEUE).await.into_iter();
        Vec::from_iter(queues.map(|mut queue| {
            let kept = ["name", "labels", "annotations"];
            queue["metadata"].as_object_mut().unwrap().retain(|field, _| kept.contains(&&**field));
            queue
        }))
    };
    let (before, mut took) = (applied().await, Duration::ZERO);
    // With a device plugin, so that its GPUs come in the same event.
    let mut node = fleet::node_in(FIXED, number);
    node["status"]["allocatable"]["nvidia.com/gpu"] = fleet::DEVICES_A_NODE.to_string().into();
    let mut events = Events::of(site, &Collection::new(CLUSTER_QUEUE.0, "clusterqueues")).await;
    let change = async {
        let started = Instant::now();
        site.create(&node).await;
        while events.next_within(QUIET).await.is_some() {
            took = started.elapsed();
        }
    };
    let writes: usize = writes_through(site, operator, change).await.values().sum();

    let mut changes =
        Vec::from_iter(before.into_iter().zip(applied().await).map(<[Value; 2]>::from));
    changes.retain(|[before, after]| before["spec"] != after["spec"]);
    assert!(!changes.is_empty(), "the new node raised no quota");
    NewNode { took, writes, changes }
}

async fn change_of_team(site: &Site, results: &mut Results) {
    let bare = |n| format!("unshared-{n}");
    in_bulk(SAMPLES, async |n| drop(site.create(&fleet::namespace(&bare(n), false)).await)).await;
    let mut events = Events::of(site, &Collection::new(LOCAL_QUEUE.0, "localqueues")).await;
    let (mut ours, mut base) = (Vec::new(), Vec::new());
    for n in 0..SAMPLES {
        sleep(REST).await;
        let started = Instant::now();
        site.create_queue_barely(&bare(n)).await;
        base.push(started.elapsed());

        sleep(REST).await;
        let (namespace, round) = (n % site.size.count(), n / site.size.count());
        let (started, team) = (Instant::now(), team(site, namespace + round + 1));
        join(site, namespace, &team).await;
        let in_namespace = format!(r#""namespace":"{}""#, fleet::team(namespace));
        events.until(&[&in_namespace, &format!(r#""clusterQueue":"{team}""#)]).await;
        ours.push(started.elapsed());
    }
    let name = "Teams: a change of team to the new LocalQueue, p95";
    results.add(site.size, p95_ratio(name, &ours, &base, site.target(15.0)));
}
