//! What flavors by pool cost, with DaemonSets, an autoscaler and every capacity option.

use std::time::Instant;

use serde_json::{Value, json};

use crate::{
    fleet::{self, NODE_POOL, POOL_LABEL, POOLS},
    footprint::{add_memory, add_writes, through_heartbeats},
    results::{Figure, Results},
    scaling::{self, burst, burst_size, writes_through},
    site::{Site, in_bulk},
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

pub fn every_option() -> Value {
    let mut settings = by_pool();
    settings["flavors"]["topology"] = json!(["kubernetes.io/hostname"]);
    settings["capacity"] = json!({
        "subtractDaemonSets": true, "subtractUnavailable": true, "followAutoscalers": true, "lossDelay": "10m",
    });
    settings
}

/// Adds the DaemonSets, and the autoscaler of one pool.
pub async fn prepare(site: &Site) {
    let (plane, count) = (&site.plane, site.size.count());
    let stand_in = || crds::open("karpenter.sh", NODE_POOL.1, "Cluster", &["v1"]);
    plane.install_crds(&[crds::real_or("karpenter/nodepools", stand_in)]).await;
    plane.apply(&fleet::node_pool(AUTOSCALED, count / POOLS + 2 * burst_size(site))).await;
    plane.apply_all(&Vec::from_iter((0..DAEMON_SETS).map(fleet::daemon_set))).await;
}

pub async fn measure(site: &Site, results: &mut Results) {
    let (plane, count) = (&site.plane, site.size.count());
    prepare(site).await;
    let mut operator = site.start_with(json!({"autoCreateQueues": true})).await;
    let (plain, _) = through_heartbeats(site, &operator).await;
    operator.process.terminate().await;

    let mut operator = site.start_with(every_option()).await;
    webhook::warm_up(site).await;
    let (writes, generation) = (plane.writes_by(OPERATOR).len(), plane.generation().await);
    let (cpu, _) = through_heartbeats(site, &operator).await;
    let figure = Figure {
        name: "Pools: CPU through heartbeats, against no option",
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

    one_node(site, &operator, results).await;
    let (added, rebooted) =
        (format!("{} nodes", burst_size(site)), format!("{} nodes", rebooted(site)));
    let fixed = writes_through(site, &operator, burst(site, FIXED, count + 1)).await;
    let first = count + 1 + burst_size(site);
    let autoscaled = writes_through(site, &operator, burst(site, AUTOSCALED, first)).await;
    let rebooting = writes_through(site, &operator, rolling_reboot(site)).await;
    let restarts = plane.generation().await.unwrap() - generation.unwrap();
    for (name, value, at_most, detail) in [
        (
            "Pools: ClusterQueue writes as a pool grows for a minute",
            fixed.values().sum(),
            20.0,
            &*added,
        ),
        (
            "Pools: the same for a pool counted at its maximum",
            autoscaled.values().sum(),
            0.0,
            &added,
        ),
        ("Pools: the same through a rolling reboot", rebooting.values().sum(), 0.0, &rebooted),
        ("Pools: restarts of Kueue through all three", restarts as usize, 0.0, ""),
    ] {
        let (value, at_most, detail) = (value as f64, Some(at_most), detail.to_owned());
        results.add(site.size, Figure { name, value, unit: "", at_most, detail });
    }
    add_memory(site, "Pools: peak resident memory", &operator, site.target(56.0), results);
    operator.process.terminate().await;
    scaling::undo(site).await;
}

async fn one_node(site: &Site, operator: &Operator, results: &mut Results) {
    let before = quotas(&site.plane.get(CLUSTER_QUEUE, "default").await);
    let change = async {
        let started = Instant::now();
        site.create(&fleet::node_in(FIXED, site.size.count())).await;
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
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            plane.set_status(NODE, &node, &json!({"conditions": conditions})).await;
        }
        plane.edit(NODE, &node, &json!({"spec": {"unschedulable": null}})).await;
    })
    .await;
}
