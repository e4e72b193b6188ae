//! Adding nodes at an autoscaler's pace, and counting the ClusterQueue writes that follow.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    fleet,
    site::{Site, in_bulk},
    support::{control_plane::OPERATOR, operator::Operator},
};

pub const MINUTE: Duration = Duration::from_secs(60);
/// Longer than the operator holds back a change of quota.
pub const QUIET: Duration = Duration::from_secs(7);

/// 500 at the large size.
pub fn burst_size(site: &Site) -> usize {
    (site.size.count() / 10).max(40)
}

pub async fn add_node(site: &Site, pool: usize, number: usize) {
    site.create(&fleet::node_in(pool, number)).await;
    site.create(&fleet::slice(number)).await;
}

/// Adds nodes to a pool, evenly over `time`. They are numbered from `first`.
pub async fn burst(site: &Site, pool: usize, first: usize, time: Duration) {
    let (started, count) = (Instant::now(), burst_size(site));
    in_bulk(count, async |n| {
        sleep_until(started + time * n as u32 / count as u32).await;
        add_node(site, pool, first + n).await;
    })
    .await;
}

/// How often each ClusterQueue is written from the start of `change` until all is quiet again.
pub async fn writes_through(
    site: &Site,
    operator: &Operator,
    change: impl Future<Output = ()>,
) -> BTreeMap<String, usize> {
    let before = site.plane.writes_by(OPERATOR).len();
    change.await;
    sleep(QUIET).await;
    operator.settled().await;
    let mut counts = BTreeMap::new();
    for write in &site.plane.writes_by(OPERATOR)[before..] {
        if write.resource == "clusterqueues" {
            let path = write.uri.split('?').next().unwrap();
            *counts.entry(path.rsplit('/').next().unwrap().to_owned()).or_default() += 1;
        }
    }
    counts
}
