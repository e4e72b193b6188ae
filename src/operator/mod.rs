//! The operator: watch, plan, write, report.
//!
//! One loop owns every decision to write. Watches only fill the [`Cluster`](crate::cluster::Cluster)
//! and wake it, and each request runs beside it, so a slow one holds up nothing else.

mod events;
pub mod leader;
pub mod metrics;
pub mod probes;
mod questions;
mod quota_changes;
mod status;
mod watches;
mod writes;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use kube::Client;
use metrics::Metrics;
use questions::Questions;
use status::Publisher;
use tokio::time::{Instant, sleep_until};
use watches::{Shared, Watches};
use writes::Writes;

use crate::{
    api::names::STACK_NAME,
    cluster::{Cluster, RunningOperator},
    plan::{Plan, observed::Pending, plan},
};

/// While many writes are due, the watch event of each would otherwise cause a new plan.
const BULK_PLAN_INTERVAL: Duration = Duration::from_millis(500);
const BULK_CHANGES: usize = 32;

#[derive(Clone, Debug)]
pub struct Options {
    /// Ours. Selectors are compiled by a dry run in it.
    pub namespace: String,
    pub settle: Duration,
    pub serves_webhooks: bool,
}

/// Keeps the cluster in step until the future is dropped, which also ends every request of ours.
pub async fn run(client: &Client, options: &Options, metrics: &Arc<Metrics>) -> ! {
    let shared = Arc::new(Shared::default());
    shared.lock().operator = Some(RunningOperator { serves_webhooks: options.serves_webhooks });
    let mut operator = Operator {
        watches: Watches::new(client.clone(), shared.clone(), metrics.clone()),
        questions: Questions::new(client.clone(), options.namespace.clone(), metrics.clone()),
        writes: Writes::new(client.clone(), options.settle, metrics.clone()),
        publisher: Publisher::new(client.clone(), options.settle, metrics.clone()),
        metrics: metrics.clone(),
        stale: true,
        next_plan: Instant::now(),
        earliest_plan: Instant::now(),
        plan_due: None,
        generation: None,
    };
    loop {
        let alarm = operator.step(&shared);
        let Operator {
            watches, questions, writes, publisher, stale, next_plan, earliest_plan, ..
        } = &mut operator;
        tokio::select! {
            never = watches.supervise() => never,
            () = shared.changed() => {}
            () = sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {}
            done = writes.next_done() => {
                if done.restarted_kueue() {
                    publisher.expect_restart();
                }
                let wrote_quota = done.wrote_quota();
                publisher.wrote_quota |= wrote_quota;
                questions.take_in(&done, &mut shared.lock());
                writes.record(done, &mut shared.lock());
                *stale = true;
                // The raises that waited for these writes should not wait for a plan too.
                if wrote_quota && writes.scheduler.is_done_with_quota() {
                    *next_plan = *earliest_plan;
                }
            }
            done = questions.next_done() => {
                writes.scheduler.reconsider(&questions.record(done, &mut shared.lock()));
                *stale = true;
                // Writes wait for the last answer. Planning after each could mean thousands of plans.
                if questions.is_idle() {
                    *next_plan = Instant::now();
                }
            }
            done = publisher.next_done() => {
                publisher.record(done, &mut shared.lock());
                *stale = true;
            }
        }
    }
}

struct Operator {
    watches: Watches,
    questions: Questions,
    writes: Writes,
    publisher: Publisher,
    metrics: Arc<Metrics>,
    /// Something has changed since the last plan.
    stale: bool,
    next_plan: Instant,
    /// The soonest that a plan may follow the last, even when one is urgent.
    earliest_plan: Instant,
    /// When time alone changes the plan, as when a loss will have lasted for `lossDelay`.
    plan_due: Option<Instant>,
    /// Of the stack that was last planned.
    generation: Option<i64>,
}

impl Operator {
    /// Does what is due, and says when something next will be.
    fn step(&mut self, shared: &Shared) -> Option<Instant> {
        let mut cluster = shared.lock();
        let now = Instant::now();
        self.stale |= shared.take_change() || self.retry_at().is_some_and(|at| at <= now);
        if self.stale && now >= self.next_plan {
            if !self.watches.align(&mut cluster) {
                self.writes.scheduler.abandon_queue();
                self.metrics.set_settled(false);
                return None;
            }
            self.reconcile(&mut cluster);
        }
        self.writes.dispatch(!self.stale, |question| {
            self.questions.scheduler.confirm(question, Instant::now())
        });
        self.questions.start_due();
        let busy = self.stale
            || self.writes.scheduler.is_busy()
            || self.questions.scheduler.is_waiting()
            || self.publisher.is_busy();
        self.metrics.set_settled(!busy);
        let replan = if self.stale { Some(self.next_plan) } else { self.retry_at() };
        replan.into_iter().chain(self.questions.scheduler.alarm()).min()
    }

    /// When a write or a status that is held back will be free, or a loss begins to count.
    fn retry_at(&self) -> Option<Instant> {
        [self.writes.scheduler.alarm(), self.publisher.alarm(), self.plan_due]
            .into_iter()
            .flatten()
            .min()
    }

    fn reconcile(&mut self, cluster: &mut Cluster) {
        let started = Instant::now();
        // The last plan's writes would otherwise be in memory beside the next one's.
        self.writes.scheduler.abandon_queue();
        let now = SystemTime::now();
        cluster.now = Some(now);
        let generation = cluster.stack().and_then(|stack| stack.generation);
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.questions.stack_edited(cluster);
            self.writes.scheduler.stack_edited();
        }
        let active = cluster.stacks.named(STACK_NAME).found().filter(|stack| !stack.terminating);
        let mut plan: Plan = active.map(|stack| plan(&stack.fact, cluster)).unwrap_or_default();
        let mut changes = std::mem::take(&mut plan.objects);
        changes.retain(|desired| desired.is_change());
        if let Some(stack) = active {
            plan.limit_to_observed(&Pending::of(&changes, cluster), &stack.fact, cluster);
        }
        cluster.capacity_history = std::mem::take(&mut plan.quota.history);
        self.plan_due = plan
            .quota
            .changes_at
            .map(|at| Instant::now() + at.duration_since(now).unwrap_or_default());
        self.questions.follow_moves(&changes, cluster);
        let (questions, writes) = (&mut self.questions.scheduler, &mut self.writes.scheduler);
        questions.follow(std::mem::take(&mut plan.questions), cluster, Instant::now());
        questions.poll(&plan.polled, Instant::now());
        let pause = if changes.len() > BULK_CHANGES { BULK_PLAN_INTERVAL } else { Duration::ZERO };
        // The planner reads which writes are failing or paused, so a change there needs a new plan.
        let kueue_waits = questions.is_waiting_for_kueue();
        self.stale = writes.schedule(changes, kueue_waits, cluster, Instant::now());
        let working = self.stale || writes.is_busy() || questions.is_waiting();
        self.publisher.consider(plan, working, cluster);
        self.metrics.reconciled(started.elapsed());
        // However fast the cluster changes, planning takes at most half of the time.
        self.earliest_plan = Instant::now() + started.elapsed();
        self.next_plan = self.earliest_plan.max(Instant::now() + pause);
    }
}

/// The next result of `tasks`. It waits for ever while there are none.
async fn next_of<T: 'static>(tasks: &mut tokio::task::JoinSet<T>) -> T {
    match tasks.join_next().await {
        Some(Ok(done)) => done,
        // Carrying on would leave its object marked as in flight for good.
        Some(Err(error)) => std::panic::resume_unwind(error.into_panic()),
        None => std::future::pending().await,
    }
}
