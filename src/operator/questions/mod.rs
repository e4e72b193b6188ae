//! Asking the API server the questions that are due.

mod scheduler;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use kube::Client;
use scheduler::{Outdated, Scheduler};
use tokio::{sync::Semaphore, task::JoinSet, time::Instant};

use super::{metrics::Metrics, next_of, writes};
use crate::{
    cluster::{
        Cluster,
        questions::{Answer, Question, live::Batch},
    },
    k8s::meta::Key,
    plan::desired::Desired,
};

const AT_ONCE: usize = 8;

pub struct Done {
    answers: Vec<(Question, Answer)>,
    took: Duration,
}

pub struct Questions {
    pub scheduler: Scheduler,
    client: Client,
    namespace: String,
    metrics: Arc<Metrics>,
    slots: Arc<Semaphore>,
    tasks: JoinSet<Done>,
    /// The LocalQueues that are to move with their work, and for which what is held has been read anew.
    moving: BTreeSet<Key>,
}

impl Questions {
    pub fn new(client: Client, namespace: String, metrics: Arc<Metrics>) -> Self {
        let (slots, tasks) = (Arc::new(Semaphore::new(AT_ONCE)), JoinSet::new());
        Self {
            scheduler: Scheduler::default(),
            client,
            namespace,
            metrics,
            slots,
            tasks,
            moving: BTreeSet::new(),
        }
    }

    pub fn start_due(&mut self) {
        for batch in Batch::group(self.scheduler.take_due(Instant::now())) {
            let (client, namespace, slots) =
                (self.client.clone(), self.namespace.clone(), self.slots.clone());
            self.tasks.spawn(async move {
                let _slot = slots.acquire().await;
                let started = Instant::now();
                Done { answers: batch.answer(&client, &namespace).await, took: started.elapsed() }
            });
        }
    }

    pub async fn next_done(&mut self) -> Done {
        next_of(&mut self.tasks).await
    }

    /// Returns the questions whose answer is no longer what it was.
    pub fn record(&mut self, done: Done, cluster: &mut Cluster) -> BTreeSet<Question> {
        if let Some((question, Answer::Failed(cause))) = done.answers.first() {
            self.metrics.failed("look");
            tracing::warn!(?question, cause, "cannot check; the change that depends on it waits");
        }
        self.scheduler.record(done.answers, done.took, cluster, Instant::now())
    }

    /// Work may have been admitted between an answer and a write, under what the write replaced.
    pub fn take_in(&mut self, write: &writes::Done, cluster: &mut Cluster) {
        let (lowered, now) = (write.lowered_flavors(), Instant::now());
        let places_them = |question: &Question| match question {
            Question::Holdings { placed, .. } => {
                lowered.iter().any(|flavor| placed.contains(*flavor))
            }
            _ => false,
        };
        if !lowered.is_empty() {
            self.scheduler.outdate(places_them, Outdated::Unusable, cluster, now);
        }
        if let Some(key) = write.moved_local_queue() {
            self.moving.remove(key);
            self.scheduler.outdate(is_of_holdings, Outdated::Approximate, cluster, now);
        }
    }

    /// A new spec may move quota that is in use, so an old answer on what is held must not serve it.
    pub fn stack_edited(&mut self, cluster: &mut Cluster) {
        self.scheduler.outdate(is_of_holdings, Outdated::Unusable, cluster, Instant::now());
    }

    /// Work that was admitted just before its namespace changed team is missing from an earlier answer.
    pub fn follow_moves(&mut self, changes: &[Desired], cluster: &mut Cluster) {
        let known = self.moving.len();
        let moves = changes.iter().filter(|desired| desired.replacement().is_some());
        let with_work = moves.filter(|desired| desired.rests_on.iter().any(is_of_holdings));
        self.moving.extend(with_work.map(|desired| desired.key.clone()));
        if self.moving.len() > known {
            self.scheduler.outdate(is_of_holdings, Outdated::Unusable, cluster, Instant::now());
        }
    }

    pub fn is_idle(&self) -> bool {
        self.tasks.is_empty()
    }
}

fn is_of_holdings(question: &Question) -> bool {
    matches!(question, Question::Holdings { .. })
}
