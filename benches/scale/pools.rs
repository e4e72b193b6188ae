//! What flavors by pool cost, with DaemonSets, an autoscaler and every capacity option.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::{
    commands,
    fleet::{self, NODE_POOL, POOL_LABEL, POOLS},
    footprint::{add_memory, add_writes, through_heartbeats},
    results::{Figure, Results},
    scaling::{MINUTE, add_node, burst, burst_size, writes_through},
    site::{Site, Size, in_bulk},
    support::{
        control_plane::OPERATOR,
        crds,
        objects::{CLUSTER_QUEUE, NODE},
        operator::Operator,
        rig::quotas,
    },
    webhook,
};

const DAEMON_SETS: usize = 30;
const AUTOSCALED: usize = 0;
pub const FIXED: usize = 1;

pub fn by_pool() -> Value {
    json!({"autoCreateQueues": true, "flavors": {"by": "Pool", "labels": [POOL_LABEL]}})
}

/// The topology is withheld, as a pool autoscales, but its label is kept of every node.
fn every_option() -> Value {
    let mut settings = by_pool();
    settings["flavors"]["topology"] = json!(["kubernetes.io/hostname"]);
    settings
}

/// With the DaemonSets, and the autoscaler of one pool.
async fn build(size: Size) -> Site {
    let site = Site::build(size).await;
    let (plane, count) = (&site.plane, size.count());
    let stand_in = || crds::open("karpenter.sh", NODE_POOL.1, "Cluster", &["v1"]);
    plane.install_crds(&[crds::real_or("karpenter/nodepools", stand_in)]).await;
    plane.apply(&fleet::node_pool(AUTOSCALED, count / POOLS + 2 * burst_size(&site))).await;
    plane.apply_all(&Vec::from_iter((0..DAEMON_SETS).map(fleet::daemon_set))).await;
    site
}

/// `against_usual` also compares the time to plan with that at the usual size.
pub async fn measure(size: Size, against_usual: bool, results: &mut Results) {
    let site = &build(size).await;
    let (plane, count) = (&site.plane, size.count());
    let capacity = json!({"subtractDaemonSets": false, "subtractUnavailable": false, "followAutoscalers": false});
    let least =
        json!({"autoCreateQueues": true, "flavors": {"by": "Vendor"}, "capacity": capacity});
    let mut operator = site.start_with(least).await;
    let (plain, _) = through_heartbeats(site, &operator).await;
    operator.process.terminate().await;

    let operator = site.start_with(every_option()).await;
    assert_by_pool(site).await;
    webhook::warm_up(site).await;
    let (writes, generation) = (plane.writes_by(OPERATOR).len(), plane.generation().await);
    let (cpu, _) = through_heartbeats(site, &operator).await;
    let figure = Figure {
        name: "Pools: CPU through heartbeats, against every option off",
        value: cpu.div_duration_f64(plain),
        unit: "×",
        at_most: site.target(1.5),
        detail: format!("{cpu:.0?} against {plain:.0?}"),
    };
    results.add(site.size, figure);
    add_writes(
        site,
        "Pools: writes while idle and through heartbeats",
        writes,
        String::new(),
        results,
    );

    if against_usual {
        let usual = &build(Size::Usual).await;
        usual.start_with(every_option()).await.process.terminate().await;
        commands::plan("Pools: plan -f, against usual", [usual, site], results).await;
    }

    one_node(site, &operator, results).await;
    let added = burst_size(site);
    let fixed = writes_through(site, &operator, burst(site, FIXED, count + 1, MINUTE)).await;
    let both = async {
        let scaling = burst(site, AUTOSCALED, count + 1 + added, MINUTE / 3);
        tokio::join!(scaling, rolling_reboot(site));
    };
    let free = writes_through(site, &operator, both).await;
    let restarts = plane.generation().await.unwrap() - generation.unwrap();
    for (name, value, at_most, detail) in [
        (
            "Pools: ClusterQueue writes as a pool grows for a minute",
            fixed.values().sum(),
            20.0,
            format!("{added} nodes"),
        ),
        (
            "Pools: the same as one counted at its maximum grows, and nodes reboot",
            free.values().sum(),
            0.0,
            format!("{added} added, {} rebooted", rebooted(site)),
        ),
        ("Pools: restarts of Kueue through both", restarts as usize, 0.0, String::new()),
    ] {
        let (value, at_most) = (value as f64, Some(at_most));
        results.add(size, Figure { name, value, unit: "", at_most, detail });
    }
    add_memory(site, "Pools: peak resident memory", &operator, site.target(56.0), results);
}

/// A figure would mean nothing if the settings had been withheld.
pub async fn assert_by_pool(site: &Site) {
    let quotas = quotas(&site.plane.get(CLUSTER_QUEUE, "default").await);
    let pools = quotas.iter().filter(|((_, name), amount)| name == "cpu" && amount.is_positive());
    assert_eq!(pools.count(), POOLS.min(site.size.count()), "{quotas:?}");
}

async fn one_node(site: &Site, operator: &Operator, results: &mut Results) {
    let before = quotas(&site.plane.get(CLUSTER_QUEUE, "default").await);
    let change = async {
        let started = Instant::now();
        add_node(site, FIXED, site.size.count()).await;
        site.plane.wait_for(CLUSTER_QUEUE, "default", |queue| quotas(queue) != before).await;
        let (name, value) = ("Pools: one new node to its quota", started.elapsed().as_secs_f64());
        let figure = Figure { name, value, unit: " s", at_most: Some(5.0), detail: String::new() };
        results.add(site.size, figure);
    };
    writes_through(site, operator, change).await;
}

fn rebooted(site: &Site) -> usize {
    site.size.count().min(200)
}

/// Sixteen nodes at a time are cordoned, go unready, and come back.
async fn rolling_reboot(site: &Site) {
    in_bulk(rebooted(site), async |number| {
        let (plane, node) = (&site.plane, fleet::node_name(number));
        let mut unready = fleet::conditions(0);
        unready[3]["status"] = "Unknown".into();
        plane.edit(NODE, &node, &json!({"spec": {"unschedulable": true}})).await;
        for conditions in [unready, fleet::conditions(0)] {
            tokio::time::sleep(Duration::from_secs(1)).await;
            plane.set_status(NODE, &node, &json!({"conditions": conditions})).await;
        }
        plane.edit(NODE, &node, &json!({"spec": {"unschedulable": null}})).await;
    })
    .await;
}
