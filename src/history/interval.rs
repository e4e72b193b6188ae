//! Adding up the spans and events of one interval.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{
    figures::{Consumption, Figures, FlavorResource, Hardware, Held, Owner, Waits},
    period::Period,
    spans::{Event, EventKind, State},
};
use crate::k8s::meta::Name;

/// One queue's use of one resource in one flavor.
#[derive(Default)]
struct Account<'a> {
    held: Vec<(Period, &'a Owner, f64)>,
    /// While the queue is known to have been able to borrow. It is zero where the queue had no quota.
    quota: Vec<(Period, f64)>,
}

/// The spans are cut to the interval. Returns how many of its seconds were watched too.
pub fn add_up<'a>(
    spans: &[(Period, &'a State)],
    events: impl Iterator<Item = &'a Event>,
) -> (Figures, u64) {
    let mut figures = Figures::default();
    let watched = spans.iter().filter(|(_, state)| **state == State::Watched);
    let watched = Vec::from_iter(watched.map(|(period, _)| *period));
    let mut accounts = HashMap::<(&Name, &FlavorResource), Account<'_>>::default();
    let mut borrowers = HashMap::<&Name, Vec<_>>::default();
    for &(period, state) in spans {
        let during = |amount: &f64| while_watched(*amount, period, &watched);
        match state {
            State::Watched => {}
            State::Held(owner, amounts) => {
                for (of, amount) in amounts {
                    accounts
                        .entry((&owner.queue, of))
                        .or_default()
                        .held
                        .push((period, owner, *amount));
                }
            }
            State::Quota { queue, may_borrow, amounts } => {
                figures.quota.extend(
                    amounts
                        .iter()
                        .map(|(of, amount)| ((queue.clone(), of.clone()), during(amount))),
                );
                if *may_borrow {
                    borrowers.entry(queue).or_default().push((period, amounts));
                }
            }
            State::Hardware(amounts) => {
                figures.hardware.extend(amounts.iter().map(|(of, amount)| {
                    (of.clone(), Hardware { all: during(amount), ..Hardware::default() })
                }));
            }
        }
    }
    for ((queue, of), mut account) in accounts {
        for &(period, amounts) in borrowers.get(queue).into_iter().flatten() {
            account.quota.push((
                period,
                amounts.iter().find(|(other, _)| other == of).map_or(0.0, |(_, quota)| *quota),
            ));
        }
        account.add_to(&mut figures, of, &watched);
    }
    events.for_each(|event| add_event(&mut figures, event));
    (figures, watched.iter().map(|period| period.length()).sum())
}

fn while_watched(amount: f64, period: Period, watched: &[Period]) -> Consumption {
    let parts = watched.iter().filter_map(|watched| period.within(*watched));
    Consumption::of(amount, parts.map(Period::length).sum::<u64>() as f64)
}

impl Account<'_> {
    fn add_to(&self, figures: &mut Figures, of: &FlavorResource, watched: &[Period]) {
        let (borrowed_until, mut used) = (self.borrowed_seconds(), Consumption::default());
        for &(period, owner, amount) in &self.held {
            let held = Held {
                all: Consumption::of(amount, period.length() as f64),
                borrowed: Consumption::of(
                    amount,
                    borrowed_until[&period.until] - borrowed_until[&period.from],
                ),
                preempted: Consumption::default(),
            };
            figures.held.push(((owner.clone(), of.clone()), held));
            used += while_watched(amount, period, watched);
        }
        figures.hardware.push((of.clone(), Hardware { used, ..Hardware::default() }));
    }

    /// At each time that anything changes: the seconds so far, each weighed by the part of the
    /// queue's use that was above its quota. So all of its work borrows in the same proportion.
    fn borrowed_seconds(&self) -> HashMap<u64, f64> {
        let mut changes = BTreeMap::<u64, f64>::new();
        for &(period, _, amount) in &self.held {
            *changes.entry(period.from).or_default() += amount;
            *changes.entry(period.until).or_default() -= amount;
        }
        for time in self.quota.iter().flat_map(|(period, _)| [period.from, period.until]) {
            changes.entry(time).or_default();
        }
        let (mut last, mut used, mut seconds) = (0, 0.0, 0.0);
        let sums = changes.into_iter().map(|(time, change)| {
            let exceeded =
                self.quota.iter().find(|(period, quota)| period.contains(last) && used > *quota);
            seconds +=
                exceeded.map_or(0.0, |(_, quota)| (used - quota) / used * (time - last) as f64);
            (last, used) = (time, used + change);
            (time, seconds)
        });
        sums.collect()
    }
}

fn add_event(figures: &mut Figures, Event { owner, flavor, kind, .. }: &Event) {
    let waits = match kind {
        EventKind::Admission { waited_seconds } => Waits::admission_after(*waited_seconds),
        EventKind::Preemption(lost) => {
            let rows = lost.iter().map(|(of, preempted)| {
                ((owner.clone(), of.clone()), Held { preempted: *preempted, ..Held::default() })
            });
            figures.held.extend(rows);
            Waits { preempted: 1, ..Waits::default() }
        }
    };
    figures.waits.push(((owner.clone(), flavor.clone()), waits));
}
