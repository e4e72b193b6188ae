//! What a stretch of time adds up to. The figures of two stretches can be added.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use crate::k8s::meta::Name;

/// An amount times a time, in thousandths of a device, a core or a GiB for one second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Consumption(u64);

impl Consumption {
    pub fn of(amount: f64, seconds: f64) -> Self {
        Self((amount * seconds * 1000.0).round() as u64)
    }

    pub fn hours(self) -> f64 {
        self.0 as f64 / 3_600_000.0
    }
}

impl std::ops::AddAssign for Consumption {
    fn add_assign(&mut self, more: Self) {
        self.0 = self.0.saturating_add(more.0);
    }
}

/// Whose work it was.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    /// As `name/uid`, so that a namespace of the same name is another. Empty for several together.
    pub namespace: Name,
    pub queue: Name,
}

impl Owner {
    pub fn namespace_key(name: &str, uid: &str) -> Name {
        Name::new(format!("{name}/{uid}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlavorResource {
    pub flavor: Name,
    pub resource: Name,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Held {
    pub all: Consumption,
    pub borrowed: Consumption,
    /// All that the admissions held which ended in a preemption in this stretch.
    pub preempted: Consumption,
}

impl std::ops::AddAssign for Held {
    fn add_assign(&mut self, more: Self) {
        self.all += more.all;
        self.borrowed += more.borrowed;
        self.preempted += more.preempted;
    }
}

/// Both only for the time that was watched, so that one is a part of the other.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hardware {
    pub all: Consumption,
    pub used: Consumption,
}

impl std::ops::AddAssign for Hardware {
    fn add_assign(&mut self, more: Self) {
        self.all += more.all;
        self.used += more.used;
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Waits {
    pub preempted: u64,
    /// How many admissions came after each wait, in seconds to two significant digits.
    pub admitted: BTreeMap<u64, u64>,
}

impl Waits {
    pub fn admission_after(seconds: u64) -> Self {
        let step = 10u64.pow(seconds.checked_ilog10().unwrap_or(0).saturating_sub(1));
        Self { preempted: 0, admitted: [((seconds + step / 2) / step * step, 1)].into() }
    }

    pub fn admissions(&self) -> u64 {
        self.admitted.values().fold(0, |sum, count| sum.saturating_add(*count))
    }

    /// By nearest rank. Nothing if nothing was admitted.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let mut left = self.admissions().saturating_mul(percent).div_ceil(100);
        let reached = self.admitted.iter().find(|(_, count)| {
            left = left.saturating_sub(**count);
            left == 0
        });
        reached.map(|(seconds, _)| *seconds)
    }
}

impl std::ops::AddAssign for Waits {
    fn add_assign(&mut self, more: Self) {
        self.preempted = self.preempted.saturating_add(more.preempted);
        for (seconds, count) in more.admitted {
            let sum = self.admitted.entry(seconds).or_default();
            *sum = sum.saturating_add(count);
        }
    }
}

/// A key may be in several rows until [`Self::add`] sums them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    pub held: Vec<((Owner, FlavorResource), Held)>,
    /// Nominal quota by ClusterQueue, for the time that was watched.
    pub quota: Vec<((Name, FlavorResource), Consumption)>,
    pub hardware: Vec<(FlavorResource, Hardware)>,
    /// By the flavor of the work's accelerators, or else its first.
    pub waits: Vec<((Owner, Name), Waits)>,
    /// The resources that are accelerators.
    pub accelerators: BTreeSet<Name>,
}

impl Figures {
    /// Leaves each key once, and in order.
    pub fn add(&mut self, more: Self) {
        fn sum<K: Ord, V: Default + std::ops::AddAssign>(
            rows: &mut Vec<(K, V)>,
            more: Vec<(K, V)>,
        ) {
            rows.extend(more);
            rows.sort_by(|(one, _), (other, _)| one.cmp(other));
            rows.dedup_by(|(key, value), (first_key, first)| {
                let is_same = key == first_key;
                if is_same {
                    *first += std::mem::take(value);
                }
                is_same
            });
        }
        sum(&mut self.held, more.held);
        sum(&mut self.quota, more.quota);
        sum(&mut self.hardware, more.hardware);
        sum(&mut self.waits, more.waits);
        self.accelerators.extend(more.accelerators);
    }

    /// Counts the namespaces that are not `kept` together. The queues' sums stay as they are.
    pub fn merge_namespaces(&mut self, kept: impl Fn(&Name) -> bool) {
        let of_held = self.held.iter_mut().map(|((owner, _), _)| owner);
        for owner in of_held.chain(self.waits.iter_mut().map(|((owner, _), _)| owner)) {
            if !kept(&owner.namespace) {
                owner.namespace = Name::default();
            }
        }
        self.add(Self::default());
    }

    /// Those that held the most first, and accelerators count first.
    pub fn namespaces(&self) -> Vec<Name> {
        let mut sizes = BTreeMap::<&Name, [Consumption; 2]>::new();
        sizes.extend(
            self.waits.iter().map(|((owner, _), _)| (&owner.namespace, Default::default())),
        );
        for ((owner, of), held) in &self.held {
            sizes.entry(&owner.namespace).or_default()
                [usize::from(!self.accelerators.contains(&of.resource))] += held.all;
        }
        let mut all = Vec::from_iter(sizes.into_iter().filter(|(name, _)| !name.is_empty()));
        all.sort_by_key(|(_, size)| std::cmp::Reverse(*size));
        all.into_iter().map(|(name, _)| name.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_keep_two_digits_and_give_percentiles_by_nearest_rank() {
        let mut waits = Waits::default();
        assert_eq!(waits.percentile(50), None);

        [0, 0, 1, 7, 42, 99, 104, 996, 5449, 86_400]
            .into_iter()
            .for_each(|seconds| waits += Waits::admission_after(seconds));

        assert_eq!(
            [10, 50, 80, 90, 100].map(|percent| waits.percentile(percent).unwrap()),
            [0, 42, 1000, 5400, 86_000]
        );
    }
}
