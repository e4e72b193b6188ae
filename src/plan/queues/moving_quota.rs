//! Taking quota off some queues for the work of others, without exposing any that runs.

use std::collections::BTreeMap;

use super::members::{Member, MemberId, Members, PerMember};
use crate::{
    api::status::QuotaStatus,
    k8s::quantity::Quantity,
    kueue::resource_groups::quotas,
    quota::shares::{take_above, unit_of},
};

pub type MemberAmounts = BTreeMap<MemberId, Quantity>;

/// Work that is charged to one queue, while its namespace's new work goes to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handover {
    pub holder: MemberId,
    pub successor: MemberId,
}

/// One flavor's quota for one resource.
pub struct RowQuota<'a> {
    /// What each queue is to get.
    nominal: &'a mut PerMember<Quantity>,
    /// What each has now.
    live: PerMember<Quantity>,
    /// What each one's admitted work holds.
    held: PerMember<Quantity>,
    /// The part of that which is not borrowed.
    used: PerMember<Quantity>,
    unit: Quantity,
}

impl<'a> RowQuota<'a> {
    pub fn of(
        row: &QuotaStatus,
        nominal: &'a mut PerMember<Quantity>,
        members: &Members<'_>,
        held: Option<&MemberAmounts>,
    ) -> Self {
        let live_quota = |member: &Member<'_>| {
            let mut all = member.queue().into_iter().flat_map(|queue| quotas(&queue.groups));
            let found =
                all.find(|(flavor, quota)| *flavor == row.flavor && quota.name == row.resource);
            found.map_or(Quantity::ZERO, |(_, quota)| quota.nominal_quota)
        };
        let held_by = |member| held.and_then(|held| held.get(&member)).copied().unwrap_or_default();
        let live = members.ours.iter().map(live_quota).collect();
        Self::new(nominal, live, members.ours.keys().map(held_by).collect(), unit_of(&row.resource))
    }

    fn new(
        nominal: &'a mut PerMember<Quantity>,
        live: PerMember<Quantity>,
        held: PerMember<Quantity>,
        unit: Quantity,
    ) -> Self {
        // Nothing is borrowed in a retired flavor, and all of it is in use when that comes back.
        let was_retired = live.iter().all(|amount| amount.is_zero());
        let used = if was_retired {
            held.clone()
        } else {
            live.iter().zip(&held).map(|(live, held)| *live.min(held)).collect()
        };
        Self { nominal, live, held, used, unit }
    }

    /// Takes off what work holds on these nodes under another flavor: each amount off its own queue,
    /// and what that queue lacks off all. Returns what was taken.
    pub fn take_off(&mut self, amounts: &MemberAmounts) -> Quantity {
        let wanted: Quantity = amounts.values().copied().sum();
        let mut taken = Quantity::ZERO;
        for (&member, &amount) in amounts {
            taken += take_one(&mut self.nominal[member], self.used[member], amount);
        }
        // First goes what a queue would gain, then what lies idle, and only then what is in use.
        let before_any_gain: PerMember<Quantity> =
            self.live.iter().zip(&self.used).map(|(live, used)| *live.max(used)).collect();
        let nothing = self.live.iter().map(|_| Quantity::ZERO).collect();
        for floors in [&before_any_gain, &self.used, &nothing] {
            taken += take_above(&mut self.nominal.raw, &floors.raw, wanted - taken, self.unit);
        }
        taken
    }

    /// A former team has no share. It keeps `amount` for its work, so that this drains.
    pub fn keep_for_former(&mut self, Handover { holder, successor }: Handover, amount: Quantity) {
        let mut taken = Quantity::ZERO;
        for floors in [&self.live, &self.used] {
            let mut floors = floors.clone();
            floors[holder] = Quantity::MAX;
            taken += take_one(&mut self.nominal[successor], floors[successor], amount - taken);
            taken += take_above(&mut self.nominal.raw, &floors.raw, amount - taken, self.unit);
        }
        self.nominal[holder] += taken;
    }

    /// Work of a namespace that has changed team uses up to `amount` of what its new team leaves idle.
    /// That goes only to queues that would otherwise be borrowing, its own first: as free quota it
    /// would let a queue preempt.
    pub fn charge_to_successor(
        &mut self,
        Handover { holder, successor }: Handover,
        amount: Quantity,
    ) {
        let mut left = amount;
        for borrower in [holder].into_iter().chain(self.held.keys()) {
            let borrowed = self.held[borrower].above(self.nominal[borrower]).min(left);
            let taken = take_one(&mut self.nominal[successor], self.held[successor], borrowed);
            self.nominal[borrower] += taken;
            left = left - taken;
        }
    }
}

/// Takes up to `amount` off `quota`, as far as `floor`, and returns what it took.
fn take_one(quota: &mut Quantity, floor: Quantity, amount: Quantity) -> Quantity {
    let taken = amount.min(quota.above(floor));
    *quota = *quota - taken;
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first queue's work now belongs to the second.
    fn first_to_second() -> Handover {
        Handover { holder: 0.into(), successor: 1.into() }
    }

    /// Three queues' amounts of one row.
    struct Row {
        planned: [i64; 3],
        live: [i64; 3],
        held: [i64; 3],
    }

    impl Row {
        fn after(self, change: impl FnOnce(&mut RowQuota<'_>)) -> Vec<i64> {
            let amounts = |counts: [i64; 3]| PerMember::from_iter(counts.map(Quantity::units));
            let (mut nominal, one) = (amounts(self.planned), Quantity::units(1));
            change(&mut RowQuota::new(&mut nominal, amounts(self.live), amounts(self.held), one));
            nominal.iter().map(|amount| amount.count_of(one)).collect()
        }

        fn after_taking_off_the_first(self, count: i64) -> Vec<i64> {
            let amounts = MemberAmounts::from([(0.into(), Quantity::units(count))]);
            self.after(|quota| assert_eq!(quota.take_off(&amounts), Quantity::units(count)))
        }
    }

    #[test]
    fn displaced_work_comes_off_its_own_queue_first() {
        let row = Row { planned: [4, 4, 4], live: [4, 4, 4], held: [0, 0, 0] };

        assert_eq!(row.after_taking_off_the_first(3), [1, 4, 4]);
    }

    #[test]
    fn other_queues_lose_a_gain_first_then_idle_quota_and_last_what_they_use() {
        let row = || Row { planned: [0, 6, 4], live: [0, 4, 4], held: [0, 4, 1] };

        assert_eq!(row().after_taking_off_the_first(2), [0, 4, 4]);
        assert_eq!(row().after_taking_off_the_first(5), [0, 4, 1]);
        assert_eq!(row().after_taking_off_the_first(10), [0, 0, 0]);
    }

    #[test]
    fn work_in_a_retired_flavor_that_comes_back_does_not_count_as_borrowed() {
        let row = Row { planned: [0, 4, 4], live: [0, 0, 0], held: [0, 4, 0] };

        assert_eq!(row.after_taking_off_the_first(4), [0, 4, 0]);
    }

    #[test]
    fn a_former_team_keeps_its_works_quota_out_of_what_others_would_gain() {
        let row = Row { planned: [0, 5, 7], live: [4, 4, 4], held: [3, 4, 4] };

        let quota = row.after(|quota| quota.keep_for_former(first_to_second(), Quantity::units(3)));

        assert_eq!(quota, [3, 4, 5]);
    }

    #[test]
    fn a_new_team_gives_its_idle_quota_only_to_queues_that_borrow() {
        let after_move = |held| {
            Row { planned: [4, 4, 4], live: [4, 4, 4], held }
                .after(|quota| quota.charge_to_successor(first_to_second(), Quantity::units(3)))
        };

        assert_eq!(after_move([3, 0, 0]), [4, 4, 4]);
        assert_eq!(after_move([6, 0, 6]), [6, 1, 5]);
        assert_eq!(after_move([7, 3, 0]), [5, 3, 4]);
    }
}
