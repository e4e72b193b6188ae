//! Taking quota off some queues for the work of others, without exposing any that runs.

use std::collections::BTreeMap;

use super::{capacity::Capacity, members::Members};
use crate::{
    k8s::quantity::Quantity,
    kueue::resource_groups::quotas,
    quota::shares::{take_above, unit_of},
};

/// One flavor's quota for one resource. Each list is by the index among our members.
pub struct RowQuota<'a> {
    nominal: &'a mut [Quantity],
    /// What each has now.
    live: Vec<Quantity>,
    held: Vec<Quantity>,
    /// What each holds within the quota that it has now.
    used: Vec<Quantity>,
    unit: Quantity,
}

impl<'a> RowQuota<'a> {
    /// `held` is by member.
    pub fn new(
        (capacity, row): (&Capacity<'_>, usize),
        nominal: &'a mut [Quantity],
        members: &Members<'_>,
        held: Option<&BTreeMap<usize, Quantity>>,
    ) -> Self {
        let row = &capacity.rows[row];
        let live = members.ours.iter().map(|member| {
            let mut all = member.queue().into_iter().flat_map(|queue| quotas(&queue.groups));
            let found =
                all.find(|(flavor, quota)| *flavor == row.flavor && quota.name == row.resource);
            found.map_or(Quantity::ZERO, |(_, quota)| quota.nominal_quota)
        });
        let live: Vec<Quantity> = live.collect();
        let held = (0..nominal.len()).map(|member| held.and_then(|it| it.get(&member)));
        let held: Vec<Quantity> = held.map(|it| it.copied().unwrap_or_default()).collect();
        // Nothing is borrowed in a retired flavor, and all of it is in use when that comes back.
        let was_retired = live.iter().all(|amount| amount.is_zero());
        let used = |(live, held): (&Quantity, &Quantity)| {
            if was_retired { *held } else { *live.min(held) }
        };
        let used = live.iter().zip(&held).map(used).collect();
        Self { nominal, live, held, used, unit: unit_of(&row.resource) }
    }

    /// Takes off what work holds on these nodes under another flavor: each amount off its member, and
    /// what that lacks off all. Returns what was taken.
    pub fn take_off(&mut self, amounts: &BTreeMap<usize, Quantity>) -> Quantity {
        let wanted: Quantity = amounts.values().copied().sum();
        let mut taken = Quantity::ZERO;
        for (&member, &amount) in amounts {
            taken += take_one(&mut self.nominal[member], self.used[member], amount);
        }
        // First what would be a gain, then what lies idle, and only then what is in use.
        let kept =
            Vec::from_iter(self.live.iter().zip(&self.used).map(|(live, used)| *live.max(used)));
        for floors in [&kept, &self.used, &vec![Quantity::ZERO; self.live.len()]] {
            taken += take_above(self.nominal, floors, wanted - taken, self.unit);
        }
        taken
    }

    /// A former team has no share. It keeps `amount` for its work, so that this drains.
    pub fn keep_for_former(&mut self, holder: usize, successor: usize, amount: Quantity) {
        let mut taken = Quantity::ZERO;
        for floors in [&self.live, &self.used] {
            let mut floors = floors.clone();
            floors[holder] = Quantity::MAX;
            taken += take_one(&mut self.nominal[successor], floors[successor], amount - taken);
            taken += take_above(self.nominal, &floors, amount - taken, self.unit);
        }
        self.nominal[holder] += taken;
    }

    /// Work of a namespace that has changed team uses up to `amount` of what its new team leaves idle.
    /// That goes only to queues that would otherwise be borrowing, its own first: as free quota it
    /// would let a queue preempt.
    pub fn charge_to_successor(&mut self, holder: usize, successor: usize, amount: Quantity) {
        let mut left = amount;
        for borrower in [holder].into_iter().chain(0..self.nominal.len()) {
            let borrowed = self.held[borrower].above(self.nominal[borrower]).min(left);
            let taken = take_one(&mut self.nominal[successor], self.held[successor], borrowed);
            self.nominal[borrower] += taken;
            left = left - taken;
        }
    }
}

fn take_one(quota: &mut Quantity, floor: Quantity, amount: Quantity) -> Quantity {
    let taken = amount.min(quota.above(floor));
    *quota = *quota - taken;
    taken
}
