//! Deciding when each planned change is sent.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use kube::Client;
use serde_json::value::RawValue;
use tokio::{task::JoinSet, time::Instant};

use super::{
    brake::Brake, inquiries::Inquiries, metrics::Metrics, next_of, send::send, setbacks::History,
    settle::Settle,
};
use crate::{
    cluster::{
        Cluster, Setback, client::CallError, questions::Question, source::Source, table::Key,
    },
    plan::desired::{Action, Desired},
};

const AT_ONCE: usize = 16;

type Id = (Source, Key);

pub struct Done {
    desired: Desired,
    result: Result<Option<Box<RawValue>>, CallError>,
}

impl Done {
    pub fn restarted_kueue(&self) -> bool {
        self.result.is_ok() && self.desired.restarts_kueue()
    }
}

pub struct Writes {
    client: Client,
    metrics: Arc<Metrics>,
    settle: Settle,
    histories: HashMap<Id, History>,
    brakes: HashMap<Source, Brake>,
    /// Free to go, from the last plan.
    queue: VecDeque<Desired>,
    in_flight: HashSet<Id>,
    tasks: JoinSet<Done>,
    /// When a change that is held back will be free.
    alarm: Option<Instant>,
    busy: bool,
}

/// What other changes have to wait for.
#[derive(Default)]
struct Pending {
    kueue: bool,
    new_flavor: bool,
    new_cluster_queue: bool,
    namespaces: HashSet<String>,
}

impl Pending {
    fn holds_back(&self, desired: &Desired) -> bool {
        match desired.content.source() {
            // A resource once covered stays covered, so quota must not follow mappings that may change.
            Source::Flavors => self.kueue,
            // A missing flavor would stop the whole queue.
            Source::ClusterQueues => self.kueue || self.new_flavor,
            Source::LocalQueues => {
                desired.action == Action::Create
                    && (self.new_cluster_queue || self.namespaces.contains(&desired.key.namespace))
            }
            _ => false,
        }
    }

    fn add(&mut self, desired: &Desired, setback: bool) {
        let creates = desired.action == Action::Create;
        match desired.content.source() {
            Source::Kueue => self.kueue |= !setback,
            Source::Flavors => self.new_flavor |= creates,
            Source::ClusterQueues => self.new_cluster_queue |= creates,
            Source::Namespaces => drop(self.namespaces.insert(desired.key.name.clone())),
            _ => {}
        }
    }
}

impl Writes {
    pub fn new(client: Client, settle: Duration, metrics: Arc<Metrics>) -> Self {
        Self {
            client,
            metrics,
            settle: Settle::new(settle),
            histories: HashMap::new(),
            brakes: HashMap::new(),
            queue: VecDeque::new(),
            in_flight: HashSet::new(),
            tasks: JoinSet::new(),
            alarm: None,
            busy: false,
        }
    }

    /// Takes the changes of a new plan, in its order. `provisional` says that an open question may
    /// still change the `Kueue` resource. Returns whether the cluster's setbacks have changed.
    pub fn schedule(
        &mut self,
        changes: Vec<Desired>,
        provisional: bool,
        cluster: &mut Cluster,
    ) -> bool {
        let now = Instant::now();
        if !provisional && !changes.iter().any(|desired| desired.content.source() == Source::Kueue)
        {
            self.settle.end();
        }
        self.abandon_queue();
        self.busy = false;
        let mut pending = Pending { kueue: provisional, ..Pending::default() };
        let mut setbacks = BTreeMap::new();
        let mut wanted = HashSet::new();
        for desired in changes {
            let (id, is_kueue) = (desired.id(), desired.content.source() == Source::Kueue);
            let held = (is_kueue && provisional)
                || self.in_flight.contains(&id)
                || pending.holds_back(&desired);
            let (mut free_at, setback) = match held {
                true => (now, cluster.setbacks.get(&id).cloned()),
                false => self.consider(&id, &desired, now),
            };
            pending.add(&desired, setback.is_some());
            if !held {
                if is_kueue {
                    free_at = free_at.max(self.settle.due(desired.fingerprint(), now));
                }
                // The status must not wait for what keeps being deleted: it has to say so.
                let deferred = desired.action == Action::Create
                    && self.histories.get(&id).is_some_and(|it| it.defers_creation(now));
                self.busy |= setback.is_none() && !deferred;
                match free_at <= now {
                    true => self.queue.push_back(desired),
                    false => {
                        self.alarm = Some(self.alarm.map_or(free_at, |alarm| alarm.min(free_at)))
                    }
                }
            }
            self.busy |= setback.is_none() && self.in_flight.contains(&id);
            if setback == Some(Setback::Paused) && cluster.setbacks.get(&id) != setback.as_ref() {
                tracing::warn!(kind = id.0.kind().kind, name = %id.1, "our write keeps being undone; pausing it");
            }
            setbacks.extend(setback.map(|setback| (id.clone(), setback)));
            wanted.insert(id);
        }
        // Whatever has waited longest goes first, so that no few objects use up every try.
        self.queue
            .make_contiguous()
            .sort_by_cached_key(|desired| retry_at(&self.histories, desired));
        self.brakes.retain(|source, _| wanted.iter().any(|(wanted, _)| wanted == source));
        self.histories.retain(|id, history| {
            wanted.contains(id) || {
                history.recovered();
                history.is_worth_keeping(now)
            }
        });
        std::mem::replace(&mut cluster.setbacks, setbacks) != cluster.setbacks
    }

    /// For a write that is wanted now: when it may be sent, and what there is to report.
    fn consider(&mut self, id: &Id, desired: &Desired, now: Instant) -> (Instant, Option<Setback>) {
        let (free_at, setback) = self.histories.get_mut(id).map_or((now, None), |history| {
            history.consider(desired.fingerprint(), desired.action == Action::Create, now)
        });
        let Some(brake) = self.brakes.get(&id.0) else { return (free_at, setback) };
        let until = brake.until(retry_at(&self.histories, desired).is_some());
        (
            free_at.max(until.unwrap_or(now)),
            setback.or(brake.outage().cloned().map(Setback::Failed)),
        )
    }

    /// The plan that it came from can no longer be trusted.
    pub fn abandon_queue(&mut self) {
        self.queue = VecDeque::new();
        self.alarm = None;
    }

    /// Drops the writes that relied on answers which no longer hold.
    pub fn reconsider(&mut self, overturned: &BTreeSet<Question>) {
        if !overturned.is_empty() {
            self.queue.retain(|desired| {
                desired.rests_on.iter().all(|question| !overturned.contains(question))
            });
        }
    }

    /// `current` says that the plan still reflects every fact.
    pub fn dispatch(&mut self, cluster: &Cluster, current: bool, inquiries: &mut Inquiries) {
        while self.in_flight.len() < AT_ONCE
            && let Some(mut desired) = self.queue.pop_front()
        {
            let source = desired.content.source();
            let in_bulk = matches!(source, Source::LocalQueues | Source::Namespaces);
            let unconfirmed =
                desired.rests_on.iter().filter(|question| !inquiries.confirm(question)).count();
            // What is skipped here is in the next plan, if it is still wanted.
            if unconfirmed > 0 || !(current || in_bulk) {
                continue;
            }
            // A change of status moves the version without changing any fact.
            if let Some(latest) = cluster.table(source).revision(&desired.key).filter(|_| current) {
                match &mut desired.action {
                    Action::Update(update) => update.of = latest.clone(),
                    Action::Delete(of) => *of = latest.clone(),
                    Action::Keep | Action::Create => {}
                }
            }
            self.in_flight.insert(desired.id());
            let client = self.client.clone();
            self.tasks
                .spawn(async move { Done { result: send(&client, &desired).await, desired } });
        }
    }

    pub async fn next_done(&mut self) -> Done {
        next_of(&mut self.tasks).await
    }

    pub fn record(&mut self, Done { desired, result }: Done, cluster: &mut Cluster) {
        let (id, now) = (desired.id(), Instant::now());
        self.in_flight.remove(&id);
        let (source, verb, name) = (id.0, desired.verb(), &desired.key);
        let (kind, history) = (source.kind().kind, self.histories.entry(id).or_default());
        let object = match result {
            Ok(object) => object,
            Err(error) => {
                history.failed(&error, now);
                if error.code() != Some(409) {
                    self.brake(source, &error, now);
                }
                self.metrics.failed("write");
                return tracing::warn!(verb, kind, %name, cause = error.to_string(), "write failed");
            }
        };
        history.succeeded(desired.fingerprint(), desired.action == Action::Create, now);
        self.brakes.remove(&source);
        // Until the watch catches up, the next plan would otherwise ask for the same write.
        match (&desired.action, object) {
            (Action::Delete(of), _) => cluster.table_mut(source).forget(name, &of.uid),
            (_, Some(object)) => cluster.table_mut(source).written(&object),
            (_, None) => {}
        }
        if source == Source::Kueue {
            self.settle.end();
        }
        let restarts_kueue = desired.restarts_kueue();
        self.metrics.wrote(kind, restarts_kueue);
        tracing::info!(verb, kind, %name, restarts_kueue, "wrote");
    }

    fn brake(&mut self, source: Source, error: &CallError, now: Instant) {
        let brake = self.brakes.entry(source).or_insert_with(|| Brake::new(now));
        brake.failed(error, now);
        self.queue.retain(|desired| {
            desired.content.source() != source
                || brake.until(retry_at(&self.histories, desired).is_some()).is_none()
        });
    }

    pub fn alarm(&self) -> Option<Instant> {
        self.alarm
    }

    /// Whether a change is on its way. One that has failed, is paused or backs off is not.
    pub fn is_busy(&self) -> bool {
        self.busy
    }
}

fn retry_at(histories: &HashMap<Id, History>, desired: &Desired) -> Option<Instant> {
    histories.get(&desired.id())?.retry_at()
}
