//! Adding nodes at an autoscaler's pace, and counting the ClusterQueue writes that follow.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    fleet,
    site::{Site, in_bulk},
    support::{
        control_plane::OPERATOR,
        objects::{NODE, RESOURCE_SLICE},
        operator::Operator,
        requests::name_of,
    },
};

const MINUTE: Duration = Duration::from_secs(60);
/// Longer than the operator holds back a change of quota.
pub const QUIET: Duration = Duration::from_secs(15);

/// 500 at the large size.
pub fn burst_size(site: &Site) -> usize {
    (site.size.count() / 10).max(40)
}

/// Adds nodes and their slices to a pool, evenly over a minute. They are numbered from `first`.
pub async fn burst(site: &Site, pool: usize, first: usize) {
    let (started, count) = (Instant::now(), burst_size(site));
    in_bulk(count, async |n| {
        sleep_until(started + MINUTE * n as u32 / count as u32).await;
        site.create(&fleet::node_in(pool, first + n)).await;
        site.create(&fleet::slice(first + n)).await;
    })
    .await;
}

/// Deletes every node and slice that the site was not built with.
pub async fn undo(site: &Site) {
    for kind in [NODE, RESOURCE_SLICE] {
        let mut names = Vec::from_iter(site.plane.list(kind).await.iter().map(name_of));
        names.retain(|name| *name >= fleet::node_name(site.size.count()));
        in_bulk(names.len(), async |n| site.plane.delete(kind, &names[n]).await).await;
    }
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
