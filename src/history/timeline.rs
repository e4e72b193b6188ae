//! The last hour of what was held, by whom and under which quota, from the watches.
//!
//! Every replica keeps one, so that whichever writes next can give the figures of any interval.
//! Times are Kueue's own where a Workload has them, and otherwise when the change was seen.

use std::{
    collections::{BTreeSet, VecDeque},
    mem::take,
};

use foldhash::HashMap;

use super::{
    figures::{Consumption, Figures, FlavorResource, Owner},
    interval,
    period::Period,
    spans::{self, Amounts, Event, EventKind, Span, State},
};
use crate::{
    k8s::{
        managed_fields::dotted,
        meta::{Condition, Key, Name, time, unix_seconds},
        quantity::Quantity,
    },
    kueue::{queues::ClusterQueue, resource_groups::quotas, workload::Workload},
};

/// How long what has ended is kept for a writer that cannot write.
const KEPT_SECONDS: u64 = 3600;
/// Kueue's changes reach us a moment after the time that they name.
const LAG_SECONDS: u64 = 2;

#[derive(Default)]
pub struct Timeline {
    watched_since: Option<u64>,
    /// All before this was seen by an earlier watch, and is not caught up again.
    seen_until: u64,
    known_until: u64,
    /// The end of the last span of work that can no longer be read off its Workload.
    last_release: Option<u64>,
    admissions: HashMap<Key, Admission>,
    /// For a Workload that has lost its quota: its UID, and when.
    requeued: HashMap<Key, (String, u64)>,
    queues: HashMap<Name, Span>,
    hardware: Option<Span>,
    accelerators: BTreeSet<Name>,
    /// Each with when it was added.
    ended: VecDeque<(u64, Span)>,
    events: VecDeque<(u64, Event)>,
}

/// One reservation of quota.
struct Admission {
    uid: String,
    reserved_at: u64,
    owner: Owner,
    flavor: Name,
    is_preempted: bool,
    /// What it holds, since when. Nothing once it has finished.
    holds: Option<(u64, Amounts)>,
    /// What it held before that.
    consumed: Vec<(FlavorResource, Consumption)>,
}

/// A Workload as it is now, with what it does not say itself.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub workload: &'a Workload,
    pub namespace_uid: &'a str,
    /// The ClusterQueue in which it has quota, or waits.
    pub queue: &'a str,
}

fn since(condition: Option<&Condition>) -> Option<u64> {
    time(condition?.since.as_deref()).map(unix_seconds)
}

impl Seen<'_> {
    fn owner(self) -> Owner {
        let namespace = Owner::namespace_key(&self.workload.metadata.namespace, self.namespace_uid);
        Owner { namespace, queue: Name::from_ref(self.queue) }
    }

    /// Nothing unless it has an admission, which a finished Workload keeps.
    fn reserved_at(self) -> Option<u64> {
        self.workload.status.admission.as_ref()?;
        since(self.workload.status.conditions.when_true("QuotaReserved"))
    }

    fn finished_at(self) -> Option<u64> {
        since(self.workload.status.conditions.when_true("Finished"))
    }

    /// When it lost its quota, if it has none.
    fn released_at(self) -> Option<u64> {
        since(self.workload.refusal())
    }

    fn is_preempted(self) -> bool {
        self.workload.eviction().is_some_and(|eviction| eviction.reason == "Preempted")
    }

    fn queued_at(self) -> Option<u64> {
        let created = time(self.workload.metadata.creation_timestamp.as_deref()).map(unix_seconds);
        created.max(since(self.workload.status.conditions.when_true("Requeued")))
    }
}

impl Timeline {
    pub fn is_watching(&self) -> bool {
        self.watched_since.is_some()
    }

    /// Every Workload and queue that exists is then to be observed, which catches them up.
    pub fn start_watching(&mut self, now: u64) {
        self.watched_since = Some(now.max(self.seen_until));
    }

    pub fn stop_watching(&mut self, now: u64) {
        let Some(from) = self.watched_since.take() else { return };
        // What was seen in this second has been counted.
        self.seen_until = now + 1;
        let admissions = take(&mut self.admissions).into_values();
        let held = admissions.filter_map(|Admission { holds, owner, .. }| {
            holds.map(|(from, amounts)| Span::since(from, State::Held(owner, amounts)))
        });
        let others = take(&mut self.queues).into_values().chain(self.hardware.take());
        for span in held.chain(others).chain([Span::since(from, State::Watched)]) {
            self.end(span, self.seen_until, now);
        }
        self.requeued.clear();
    }

    /// Says that every change up to `now` has been observed.
    pub fn advance(&mut self, now: u64) {
        if !self.is_watching() || self.hardware.is_none() {
            return;
        }
        self.known_until = self.known_until.max(now.saturating_sub(LAG_SECONDS));
        let horizon = self.horizon();
        while self.ended.pop_front_if(|(added, _)| *added < horizon).is_some() {}
        while self.events.pop_front_if(|(added, _)| *added < horizon).is_some() {}
    }

    /// Before it, some of what was seen has been dropped.
    fn horizon(&self) -> u64 {
        self.known_until.saturating_sub(KEPT_SECONDS)
    }

    /// From the start of this watch up to where the figures are final. Nothing until some are.
    pub fn known(&self) -> Option<Period> {
        Some(Period { from: self.watched_since?, until: self.known_until })
            .filter(|known| known.length() > 0)
    }

    fn is_catching_up(&self) -> bool {
        self.known().is_none()
    }

    /// Whether figures after `time` would be lost with this process.
    pub fn has_release_since(&self, time: u64) -> bool {
        self.last_release >= Some(time)
    }

    fn end(&mut self, span: Span, until: u64, now: u64) {
        let period = Period { until, ..span.period };
        if period.length() > 0 {
            self.ended.push_back((now, Span { period, ..span }));
        }
    }

    /// Nothing if an earlier watch saw it. One that comes late counts in the first second that is still open.
    fn time_of_event(&self, at: u64) -> Option<u64> {
        if self.is_catching_up() {
            (at >= self.seen_until).then_some(at)
        } else {
            Some(at.max(self.known_until))
        }
    }

    fn add_event(&mut self, at: u64, (owner, flavor): (Owner, Name), kind: EventKind, now: u64) {
        if let Some(at) = self.time_of_event(at) {
            self.events.push_back((now, Event { at, owner, flavor, kind }));
        }
    }

    /// `seen` is nothing if it has been deleted.
    pub fn observe_workload(&mut self, key: &Key, seen: Option<Seen<'_>>, now: u64) {
        let mut admission = self.admissions.remove(key);
        let is_same =
            |admission: &Admission, seen: &Seen<'_>| admission.uid == seen.workload.metadata.uid;
        let goes_on = |admission: &Admission| {
            seen.is_some_and(|seen| {
                is_same(admission, &seen) && seen.reserved_at() == Some(admission.reserved_at)
            })
        };
        if let Some(mut ended) = admission.take_if(|admission| !goes_on(admission)) {
            let same = seen.filter(|seen| is_same(&ended, seen));
            let at = same
                .and_then(|seen| seen.released_at().or(seen.reserved_at()))
                .unwrap_or(now)
                .min(now);
            ended.is_preempted |= same.is_some_and(Seen::is_preempted);
            self.release(&mut ended, at, now);
            self.requeued.insert(key.clone(), (ended.uid, at));
        }
        let Some(seen) = seen else {
            self.requeued.remove(key);
            return;
        };
        let Some(reserved_at) = seen.reserved_at() else {
            return self.observe_pending(key, seen, now);
        };
        let amounts = spans::amounts(seen.workload.held());
        let mut admission =
            admission.unwrap_or_else(|| self.admit(key, seen, reserved_at, &amounts, now));
        admission.is_preempted |= seen.is_preempted();
        if let Some(finished_at) = seen.finished_at() {
            self.release(&mut admission, finished_at.min(now), now);
        } else if admission.holds.as_ref().is_some_and(|(_, before)| *before != amounts) {
            // Kueue gives no time for pods that have finished.
            let changed_at = self.stop_holding(&mut admission, now, now);
            admission.holds = Some((changed_at, amounts));
        }
        self.admissions.insert(key.clone(), admission);
    }

    /// An eviction that no watch of ours saw has left its time, but not what the Workload held.
    fn observe_pending(&mut self, key: &Key, seen: Seen<'_>, now: u64) {
        let Some(at) = seen.released_at().filter(|_| seen.workload.eviction().is_some()) else {
            return;
        };
        let is_new =
            self.requeued.insert(key.clone(), (seen.workload.metadata.uid.clone(), at)).is_none();
        if is_new && seen.is_preempted() {
            self.add_event(
                at,
                (seen.owner(), Name::default()),
                EventKind::Preemption(Vec::new()),
                now,
            );
        }
    }

    fn admit(
        &mut self,
        key: &Key,
        seen: Seen<'_>,
        reserved_at: u64,
        amounts: &Amounts,
        now: u64,
    ) -> Admission {
        let (uid, owner) = (seen.workload.metadata.uid.clone(), seen.owner());
        let requeued = self.requeued.remove(key).filter(|(of, _)| *of == uid).map(|(_, at)| at);
        let waited_seconds = seen
            .queued_at()
            .max(requeued)
            .map_or(0, |queued_at| reserved_at.saturating_sub(queued_at));
        // Every accelerator's name has a domain, and none of Kubernetes' own resources has.
        let main = amounts.iter().min_by_key(|(of, _)| {
            (!self.accelerators.contains(&of.resource), !of.resource.contains('.'))
        });
        let flavor = main.map(|(of, _)| of.flavor.clone()).unwrap_or_default();
        self.add_event(
            reserved_at,
            (owner.clone(), flavor.clone()),
            EventKind::Admission { waited_seconds },
            now,
        );
        let from = reserved_at.max(self.seen_until);
        let consumed = consumption(amounts, from - reserved_at).collect();
        Admission {
            uid,
            reserved_at,
            owner,
            flavor,
            is_preempted: false,
            holds: Some((from, amounts.clone())),
            consumed,
        }
    }

    /// Returns the time that it stopped at, which is never before it began.
    fn stop_holding(&mut self, admission: &mut Admission, at: u64, now: u64) -> u64 {
        let Some((from, amounts)) = admission.holds.take() else { return at };
        let until = at.max(from);
        admission.consumed.extend(consumption(&amounts, until - from));
        self.end(Span::since(from, State::Held(admission.owner.clone(), amounts)), until, now);
        self.last_release = self.last_release.max(Some(until));
        until
    }

    fn release(&mut self, admission: &mut Admission, at: u64, now: u64) {
        if admission.holds.is_none() {
            return;
        }
        self.stop_holding(admission, at, now);
        let consumed = take(&mut admission.consumed);
        if admission.is_preempted {
            self.add_event(
                at,
                (admission.owner.clone(), admission.flavor.clone()),
                EventKind::Preemption(consumed),
                now,
            );
        }
    }

    /// `queue` is nothing if it has been deleted.
    pub fn observe_queue(&mut self, name: &str, queue: Option<&ClusterQueue>, now: u64) {
        let (name, now) = (Name::from_ref(name), now.max(self.seen_until));
        let state = queue.map(|queue| State::Quota {
            queue: name.clone(),
            may_borrow: queue.cohort().is_some(),
            amounts: spans::amounts(
                quotas(queue.quota())
                    .map(|(flavor, quota)| (flavor, &*quota.name, quota.nominal_quota)),
            ),
        });
        if self.queues.get(&name).map(|span| &span.state) == state.as_ref() {
            return;
        }
        let had_quota = self.queues.contains_key(&name);
        if let Some(span) = self.queues.remove(&name) {
            self.end(span, now, now);
        }
        // Work that is caught up borrowed against this quota, for as long as that has not changed.
        let changed_at = queue
            .filter(|_| self.is_catching_up() && !had_quota)
            .and_then(|queue| time(queue.metadata.managed_fields.last_change(&dotted("spec"))));
        let from = changed_at.map_or(now, |at| unix_seconds(at).clamp(self.seen_until, now));
        self.queues.extend(state.map(|state| (name, Span::since(from, state))));
    }

    /// What each flavor's nodes have, and which of the resources are accelerators.
    pub fn observe_hardware<'a>(
        &mut self,
        hardware: impl Iterator<Item = (&'a str, &'a str, Quantity)>,
        accelerators: impl Iterator<Item = &'a str>,
        now: u64,
    ) {
        let Some(watched_since) = self.watched_since else { return };
        let state = State::Hardware(spans::amounts(hardware));
        self.accelerators = accelerators.map(Name::from_ref).collect();
        self.hardware = Some(match self.hardware.take() {
            None => Span::since(watched_since, state),
            Some(span) if span.state == state => span,
            Some(span) => {
                self.end(span, now, now);
                Span::since(now, state)
            }
        });
    }

    /// The figures of an interval, and how many of its seconds were watched.
    pub fn figures(&self, interval: Period) -> (Figures, u64) {
        let holding = self.admissions.values().filter_map(|admission| {
            let (from, amounts) = admission.holds.clone()?;
            Some(Span::since(from, State::Held(admission.owner.clone(), amounts)))
        });
        let lasting = Vec::from_iter(
            holding.chain(self.watched_since.map(|from| Span::since(from, State::Watched))),
        );
        let all = lasting
            .iter()
            .chain(self.queues.values())
            .chain(&self.hardware)
            .chain(self.ended.iter().map(|(_, span)| span));
        let remembered = Period { from: interval.from.max(self.horizon()), ..interval };
        let spans = all.filter_map(|Span { period, state }| {
            let counted = match state {
                State::Held(..) | State::Quota { .. } => interval,
                State::Watched | State::Hardware(_) => remembered,
            };
            Some((period.within(counted)?, state))
        });
        let events =
            self.events.iter().map(|(_, event)| event).filter(|event| interval.contains(event.at));
        let (figures, watched) = interval::add_up(&Vec::from_iter(spans), events);
        (Figures { accelerators: self.accelerators.clone(), ..figures }, watched)
    }
}

fn consumption(
    amounts: &Amounts,
    seconds: u64,
) -> impl Iterator<Item = (FlavorResource, Consumption)> {
    amounts
        .iter()
        .filter(move |_| seconds > 0)
        .map(move |(of, amount)| (of.clone(), Consumption::of(*amount, seconds as f64)))
}

#[cfg(test)]
mod tests;
