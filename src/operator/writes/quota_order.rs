//! Lower before you raise: which part of each ClusterQueue's change may be written now.
//!
//! The writes that it allows are safe together, in any order, whichever of them fail. It needs no
//! memory of earlier steps, so a restart between any two writes loses nothing.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::{HashMap, HashSet};

use crate::{
    k8s::{meta::Key, quantity::Quantity},
    kueue::resource_groups::quotas,
    plan::desired::{Action, Content, Desired},
    quota::node_sets::PODS,
};

/// By flavor and resource.
type Amounts<'a> = HashMap<(&'a str, &'a str), Quantity>;

#[derive(Debug, PartialEq)]
pub enum Step {
    Whole,
    /// The change with less than all of its raises.
    Part(Box<Desired>),
    Wait,
}

/// By how much a write changes each nominal quota. `pods` is a limit, and stands for no hardware.
fn differences(desired: &Desired) -> Amounts<'_> {
    let (before, after) = desired.quota().unwrap_or_default();
    let mut differences = Amounts::default();
    for (flavor, quota) in quotas(after) {
        differences.insert((flavor, &quota.name), quota.nominal_quota);
    }
    for (flavor, quota) in quotas(before) {
        let difference = differences.entry((flavor, &quota.name)).or_default();
        *difference = *difference - quota.nominal_quota;
    }
    differences.retain(|(_, resource), amount| *resource != PODS && !amount.is_zero());
    differences.shrink_to_fit();
    differences
}

fn raises<'a>(of: &Amounts<'a>) -> impl Iterator<Item = ((&'a str, &'a str), Quantity)> {
    of.iter().filter(|(_, amount)| amount.is_positive()).map(|(key, amount)| (*key, *amount))
}

fn lowered<'a>(of: &Amounts<'a>) -> impl Iterator<Item = (&'a str, &'a str)> {
    of.iter().filter(|(_, amount)| **amount < Quantity::ZERO).map(|(key, _)| *key)
}

/// The flavors in which a write lowers a quota.
pub fn lowered_flavors(desired: &Desired) -> BTreeSet<&str> {
    lowered(&differences(desired)).map(|(flavor, _)| flavor).collect()
}

/// How far the queues' sum is below what the plan gives it.
#[derive(Default)]
struct Headroom<'a> {
    in_flavor: Amounts<'a>,
    /// A flavor that has too much may stand for the same hardware as one that has too little.
    in_all: HashMap<&'a str, Quantity>,
}

impl<'a> Headroom<'a> {
    fn add(&mut self, key: (&'a str, &'a str), amount: Quantity) {
        *self.in_flavor.entry(key).or_default() += amount;
        *self.in_all.entry(key.1).or_default() += amount;
    }

    fn take(&mut self, key: (&'a str, &'a str), most: Quantity) -> Quantity {
        let taken = most.min(self.in_flavor[&key]).min(self.in_all[key.1]).max(Quantity::ZERO);
        self.add(key, Quantity::ZERO - taken);
        taken
    }
}

/// A step for each of `changes`. `sent` are the writes that may yet land, and `is_stuck` tells the
/// queues whose writes fail.
pub fn steps(changes: &[Desired], sent: &[&Desired], is_stuck: impl Fn(&Key) -> bool) -> Vec<Step> {
    let all: Vec<Amounts<'_>> = changes.iter().map(differences).collect();
    let stuck: Vec<bool> = changes.iter().map(|desired| is_stuck(&desired.key)).collect();
    let mut headroom = Headroom::default();
    all.iter().flatten().for_each(|(key, amount)| headroom.add(*key, *amount));

    // Work admitted to a flavor up to the moment that it shrinks may sit on the nodes of one that
    // grows. So that one waits for the next plan, which knows of all such work.
    let growing: HashSet<&str> = raises(&headroom.in_flavor).map(|(key, _)| key.1).collect();
    let shrinking: HashSet<_> =
        lowered(&headroom.in_flavor).filter(|key| growing.contains(key.1)).collect();
    let due = all
        .iter()
        .zip(&stuck)
        .filter(|(_, stuck)| !**stuck)
        .flat_map(|(change, _)| lowered(change));
    let due: HashSet<_> = due.collect();
    let moving: HashSet<&str> = due.intersection(&shrinking).map(|key| key.1).collect();
    let is_last_step = due.is_empty() && stuck.contains(&true);

    // Two writes to one queue name the same version, so at most one of them lands.
    let mut reserved = HashMap::<&Key, Amounts<'_>>::default();
    for desired in sent {
        for (key, amount) in raises(&differences(desired)) {
            let most = reserved.entry(&desired.key).or_default().entry(key).or_default();
            headroom.add(key, Quantity::ZERO - amount.above(*most));
            *most = amount.max(*most);
        }
    }

    let mut steps: Vec<Step> = changes.iter().map(|_| Step::Wait).collect();
    let mut order: Vec<usize> = (0..changes.len()).collect();
    order.sort_by_key(|&index| stuck[index]);
    for index in order {
        let (desired, own) = (&changes[index], reserved.get(&changes[index].key));
        let (mut taken, mut lacking) = (Vec::new(), Amounts::default());
        let mut wanted: Vec<_> = raises(&all[index]).collect();
        wanted.sort_unstable();
        for (key, amount) in wanted {
            let needed =
                amount.above(own.and_then(|own| own.get(&key)).copied().unwrap_or_default());
            let got =
                if moving.contains(key.1) { Quantity::ZERO } else { headroom.take(key, needed) };
            taken.push((key, got));
            lacking.extend((got < needed).then_some((key, needed - got)));
        }
        let shrunk = lowered(&all[index]).filter(|key| shrinking.contains(key));
        let shrunk: BTreeSet<&str> = shrunk.map(|(flavor, _)| flavor).collect();
        let lowers = lowered(&all[index]).next().is_some();
        let gains = raises(&all[index]).any(|(key, amount)| lacking.get(&key) != Some(&amount));
        steps[index] = if lacking.is_empty() && shrunk.is_empty() {
            Step::Whole
        } else if lowers || (gains && is_last_step && desired.action != Action::Create) {
            Step::Part(Box::new(part(desired, &lacking, &shrunk)))
        } else {
            taken.into_iter().for_each(|(key, amount)| headroom.add(key, amount));
            Step::Wait
        };
    }
    steps
}

/// The queue records the flavors that have `shrunk`, so that the next plan looks at what they hold.
fn part(desired: &Desired, lacking: &Amounts<'_>, shrunk: &BTreeSet<&str>) -> Desired {
    let mut part = desired.clone();
    if let Content::ClusterQueue { groups, origins, .. } = &mut part.content {
        origins.draining.extend(shrunk.iter().map(|flavor| (*flavor).to_owned()));
        for flavor in groups.iter_mut().flat_map(|group| &mut group.flavors) {
            for quota in Arc::make_mut(&mut flavor.resources) {
                if let Some(&amount) = lacking.get(&(flavor.name.as_str(), quota.name.as_str())) {
                    quota.nominal_quota = quota.nominal_quota - amount;
                    origins.cut_lending_limit(&flavor.name, quota);
                }
            }
        }
    }
    part
}

#[cfg(test)]
mod tests;
