//! Sending the writes that the scheduler lets go, and taking in their results.

mod backoff;
pub(super) mod debounce;
mod history;
mod local_queue_move;
pub(super) mod pace;
mod prerequisites;
mod quota_order;
mod quota_writes;
mod scheduler;
mod send;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use kube::Client;
use quota_writes::may_land;
use scheduler::Scheduler;
use send::send;
use serde_json::value::RawValue;
use tokio::{task::JoinSet, time::Instant};

use super::{metrics::Metrics, next_of};
use crate::{
    client::requests::CallError,
    cluster::{Cluster, questions::Question},
    k8s::meta::Key,
    plan::desired::{Action, Desired},
};

pub struct Done {
    desired: Desired,
    result: Result<Option<Box<RawValue>>, CallError>,
}

impl Done {
    pub fn restarted_kueue(&self) -> bool {
        self.result.is_ok() && self.desired.restarts_kueue()
    }

    pub fn wrote_quota(&self) -> bool {
        self.result.is_ok() && self.desired.quota().is_some()
    }

    pub fn moved_local_queue(&self) -> Option<&Key> {
        self.desired
            .replacement()
            .filter(|_| may_land(self.result.as_ref().err()))
            .map(|_| &self.desired.key)
    }

    /// The flavors in which quota has fallen, or may have.
    pub fn lowered_flavors(&self) -> BTreeSet<&str> {
        if may_land(self.result.as_ref().err()) {
            quota_order::lowered_flavors(&self.desired)
        } else {
            BTreeSet::new()
        }
    }
}

pub struct Writes {
    pub scheduler: Scheduler,
    client: Client,
    metrics: Arc<Metrics>,
    tasks: JoinSet<Done>,
}

impl Writes {
    pub fn new(client: Client, settle: Duration, metrics: Arc<Metrics>) -> Self {
        Self { scheduler: Scheduler::new(settle), client, metrics, tasks: JoinSet::new() }
    }

    pub fn dispatch(&mut self, current: bool, mut is_fresh: impl FnMut(&Question) -> bool) {
        while let Some(desired) = self.scheduler.next(current, &mut is_fresh) {
            let client = self.client.clone();
            self.tasks
                .spawn(async move { Done { result: send(&client, &desired).await, desired } });
        }
    }

    pub async fn next_done(&mut self) -> Done {
        next_of(&mut self.tasks).await
    }

    pub fn record(&mut self, Done { desired, result }: Done, cluster: &mut Cluster) {
        self.scheduler.record(&desired, result.as_ref().err(), Instant::now());
        let (source, verb, name) = (desired.content.source(), desired.verb(), &desired.key);
        let kind = source.kind().kind;
        // Until the watch catches up, the next plan would otherwise ask for the same write.
        match (&desired.action, result) {
            (_, Err(error)) => {
                self.metrics.failed("write");
                return tracing::warn!(verb, kind, %name, cause = error.to_string(), "write failed");
            }
            (Action::Delete(of), _) => cluster.table_mut(source).forget(name, &of.uid),
            (_, Ok(Some(object))) => cluster.table_mut(source).written(&object),
            (_, Ok(None)) => {}
        }
        let restarts_kueue = desired.restarts_kueue();
        self.metrics.wrote(kind, restarts_kueue);
        tracing::info!(verb, kind, %name, restarts_kueue, "wrote");
    }
}
