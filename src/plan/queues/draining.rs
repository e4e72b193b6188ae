//! Quota in use moves only as it is freed.
//!
//! A running workload stays charged to the queue and flavor that admitted it. What it holds is
//! taken off wherever such work is charged from now on, until it ends.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::{
    capacity::{Capacity, PerRow, RowId},
    flavor_moves::may_get_extra_quota,
    flavor_plan::FlavorPlan,
    members::{MemberId, Members},
    moving_quota::{Handover, MemberAmounts, RowQuota},
    routing::Routing,
    teams::NominalQuota,
};
use crate::{
    api::status::QuotaStatus,
    cluster::{
        history::NodeFlavors,
        questions::holdings::{Holding, Holdings},
    },
    k8s::{meta::Labels, quantity::Quantity},
    plan::{
        context::Context,
        report::{Report, Topic, Verdict, why},
    },
    quota::node_sets::PODS,
    text::some_of,
};

const MAX_HOLDERS_NAMED: usize = 3;

/// What some like Workloads hold of one resource in one flavor.
#[derive(Clone, Copy)]
struct Charge<'a> {
    holding: &'a Holding,
    flavor: &'a str,
    resource: &'a str,
    amount: Quantity,
    /// Nothing if that flavor no longer counts the resource.
    row: Option<RowId>,
    /// The queue that it is charged to.
    holder: MemberId,
    /// The queue that such work is charged to from now on.
    successor: MemberId,
}

/// A charge for hardware that now counts under another flavor.
struct Displaced<'a> {
    charge: Charge<'a>,
    /// Where that hardware counts. Several rows while the pods' node is not known.
    counts_in: Vec<RowId>,
}

#[derive(Default)]
struct RowAmounts(BTreeMap<RowId, MemberAmounts>);

impl RowAmounts {
    fn add(&mut self, row: RowId, member: MemberId, amount: Quantity) {
        *self.0.entry(row).or_default().entry(member).or_default() += amount;
    }

    fn of(&self, row: RowId) -> Option<&MemberAmounts> {
        self.0.get(&row)
    }
}

pub struct Draining<'a> {
    pub context: &'a Context<'a>,
    pub flavors: &'a FlavorPlan<'a>,
    pub members: &'a Members<'a>,
    pub routing: &'a Routing<'a>,
    /// Work in any other flavor is taken to be on that flavor's own nodes.
    pub may_drain: &'a BTreeSet<String>,
}

/// What has to wait for running work to end.
#[derive(Debug, Default)]
pub struct Drains {
    /// The flavors in which each queue holds what counts under another.
    pub flavors: BTreeMap<MemberId, BTreeSet<String>>,
    /// The queues that keep quota for work that has moved away.
    pub former_queues: BTreeSet<MemberId>,
}

impl Drains {
    pub fn is_empty(&self) -> bool {
        self.flavors.is_empty() && self.former_queues.is_empty()
    }
}

impl<'a> Draining<'a> {
    pub fn apply(
        &self,
        holdings: &'a Holdings,
        capacity: &mut Capacity<'_>,
        nominal: &mut NominalQuota,
        report: &mut Report,
    ) -> Drains {
        let charges = self.charges(holdings, capacity);
        let changes_queue = |charge: &Charge<'_>| charge.holder != charge.successor;
        if self.may_drain.is_empty() && !charges.iter().any(changes_queue) {
            return Drains::default();
        }
        let mut held = RowAmounts::default();
        for charge in &charges {
            if let Some(row) = charge.row {
                held.add(row, charge.holder, charge.amount);
            }
        }
        let (in_place, displaced) = self.locate(charges, capacity);
        let taken = self.take_off_new_flavors(&displaced, &held, capacity, nominal);
        self.give_extra_quota(&displaced, taken, capacity, nominal);
        let moved: Vec<Charge<'_>> = in_place.into_iter().filter(changes_queue).collect();
        self.follow_namespaces(&moved, &held, capacity, nominal);

        report_flavors(&displaced, report);
        self.report_queues(&moved, report);
        let mut drains = Drains::default();
        for Displaced { charge, .. } in &displaced {
            drains.flavors.entry(charge.holder).or_default().insert(charge.flavor.to_owned());
        }
        drains.former_queues.extend(moved.iter().map(|charge| charge.holder));
        drains
    }

    fn charges(&self, holdings: &'a Holdings, capacity: &Capacity<'_>) -> Vec<Charge<'a>> {
        let ours = &self.members.ours;
        let by_name: HashMap<&str, MemberId> =
            ours.iter_enumerated().map(|(id, member)| (member.name(), id)).collect();
        let mut charges = Vec::new();
        for holding in &holdings.all {
            let Some(&holder) = by_name.get(holding.of.cluster_queue.as_str()) else { continue };
            let next = self.routing.charged_to(&holding.of.local_queue);
            let next = next.and_then(|name| by_name.get(name.as_str()).copied());
            let successor = match next {
                Some(next) if !ours[next].is_former() => next,
                // A former team has no share, so what stays in its queue comes out of the default's.
                _ if ours[holder].is_former() => self.members.default().unwrap_or(holder),
                _ => holder,
            };
            for (flavor, resource, amount) in holding.usage() {
                if resource != PODS && capacity.by_resource.contains_key(resource) {
                    let row = capacity.row(flavor, resource);
                    charges.push(Charge {
                        holding,
                        flavor,
                        resource,
                        amount,
                        row,
                        holder,
                        successor,
                    });
                }
            }
        }
        charges
    }

    /// The charges that are in the flavor that counts their nodes, and the others.
    fn locate(
        &self,
        charges: Vec<Charge<'a>>,
        capacity: &Capacity<'_>,
    ) -> (Vec<Charge<'a>>, Vec<Displaced<'a>>) {
        let flavors_of_nodes = self.flavors_of_nodes(capacity);
        let row_of_node = |charge: &Charge<'_>| {
            let flavors = flavors_of_nodes.get(charge.holding.of.node.as_ref()?.as_str())?;
            capacity.row(flavors.get(charge.resource)?, charge.resource)
        };
        let mut free: PerRow<Quantity> = capacity.rows.iter().map(QuotaStatus::sum).collect();
        let (mut in_place, mut displaced, mut without_node) = (Vec::new(), Vec::new(), Vec::new());
        for charge in charges {
            if charge.row.is_some() && !self.may_drain.contains(charge.flavor) {
                in_place.push(charge);
                continue;
            }
            match row_of_node(&charge) {
                Some(row) if Some(row) == charge.row => {
                    free[row] = free[row].above(charge.amount);
                    in_place.push(charge);
                }
                Some(row) => displaced.push(Displaced { charge, counts_in: vec![row] }),
                None => without_node.push(charge),
            }
        }
        // Pods whose node is not known are taken to be on their flavor's own, as far as there is room.
        for charge in without_node {
            let own =
                charge.row.filter(|_| !self.lacks_a_resource(&charge, charge.flavor, capacity));
            let fits = own.map_or(Quantity::ZERO, |row| free[row].min(charge.amount));
            if let Some(row) = own
                && fits.is_positive()
            {
                free[row] = free[row] - fits;
                in_place.push(Charge { amount: fits, ..charge });
            }
            if charge.amount > fits {
                displaced.push(Displaced {
                    charge: Charge { amount: charge.amount - fits, ..charge },
                    counts_in: self.usable_rows(&charge, capacity),
                });
            }
        }
        (in_place, displaced)
    }

    /// By node name. Empty while no flavor may drain, since a cluster has thousands.
    fn flavors_of_nodes<'c>(
        &self,
        capacity: &'c Capacity<'_>,
    ) -> HashMap<&'a str, &'c NodeFlavors> {
        if self.may_drain.is_empty() {
            return HashMap::default();
        }
        (self.flavors.hardware.sets.iter().zip(&capacity.node_flavors))
            .flat_map(|(set, flavors)| set.nodes.iter().map(move |&(name, _)| (name, flavors)))
            .collect()
    }

    /// A flavor that counts a resource and has none of it has no node for a charge's pods.
    fn lacks_a_resource(&self, charge: &Charge<'_>, name: &str, capacity: &Capacity<'_>) -> bool {
        let Some(flavor) = self.flavors.layout.flavors().find(|flavor| flavor.name == name) else {
            return true;
        };
        charge.holding.of.flavors.iter().any(|(resource, _)| {
            capacity.row(name, resource).is_some()
                && !flavor.capacity.terms.contains_key(resource.as_str())
        })
    }

    /// The rows of the other flavors whose nodes a charge's pods could be on.
    fn usable_rows(&self, charge: &Charge<'_>, capacity: &Capacity<'_>) -> Vec<RowId> {
        let workload = &charge.holding.of;
        let selectors: Vec<&Labels> = (workload.flavors.iter())
            .filter_map(|(_, name)| self.context.cluster.flavors.named(name).found())
            .map(|assigned| &assigned.fact.node_labels)
            .chain([&workload.node_selector])
            .collect();
        let flavors = self.flavors.layout.flavors().filter(|flavor| {
            let contradicts =
                |(key, value)| flavor.pool.labels.get(key).is_some_and(|own| own != value);
            flavor.name != charge.flavor
                && !selectors.iter().copied().flatten().any(contradicts)
                && !self.lacks_a_resource(charge, &flavor.name, capacity)
        });
        flavors.filter_map(|flavor| capacity.row(&flavor.name, charge.resource)).collect()
    }

    /// Returns how much of each resource was taken.
    fn take_off_new_flavors(
        &self,
        displaced: &[Displaced<'a>],
        held: &RowAmounts,
        capacity: &mut Capacity<'_>,
        nominal: &mut NominalQuota,
    ) -> BTreeMap<String, Quantity> {
        let mut wanted = RowAmounts::default();
        for Displaced { charge, counts_in } in displaced {
            for &row in counts_in {
                wanted.add(row, charge.successor, charge.amount);
            }
        }
        let mut taken_in_all = BTreeMap::<String, Quantity>::new();
        for (id, amounts) in wanted.0 {
            let row = &mut capacity.rows[id];
            let taken =
                RowQuota::of(row, &mut nominal[id], self.members, held.of(id)).take_off(&amounts);
            row.draining += taken;
            *taken_in_all.entry(row.resource.clone()).or_default() += taken;
        }
        taken_in_all
    }

    /// Gives the flavor that displaced work is charged to what was `taken` off the others for it.
    fn give_extra_quota(
        &self,
        displaced: &[Displaced<'a>],
        mut taken: BTreeMap<String, Quantity>,
        capacity: &mut Capacity<'_>,
        nominal: &mut NominalQuota,
    ) {
        for Displaced { charge, .. } in displaced {
            // Pods without a node may only have found no room, and more quota would let in more.
            let runs_elsewhere = charge.holding.of.node.is_some()
                || self.lacks_a_resource(charge, charge.flavor, capacity);
            if let Some(row) = charge.row
                && let Some(left) = taken.get_mut(charge.resource)
                && runs_elsewhere
                && may_get_extra_quota(self.flavors, charge.flavor, charge.resource)
            {
                let amount = charge.amount.min(*left);
                *left = *left - amount;
                nominal[row][charge.holder] += amount;
                capacity.rows[row].draining = capacity.rows[row].draining - amount;
            }
        }
    }

    /// Moves quota between queues, for work whose namespace now belongs to another.
    fn follow_namespaces(
        &self,
        moved: &[Charge<'a>],
        held: &RowAmounts,
        capacity: &Capacity<'_>,
        nominal: &mut NominalQuota,
    ) {
        let mut by_row = BTreeMap::<RowId, BTreeMap<Handover, Quantity>>::new();
        for &Charge { row, holder, successor, amount, .. } in moved {
            let Some(row) = row else { continue };
            *by_row.entry(row).or_default().entry(Handover { holder, successor }).or_default() +=
                amount;
        }
        for (row, amounts) in by_row {
            let mut quota =
                RowQuota::of(&capacity.rows[row], &mut nominal[row], self.members, held.of(row));
            let (of_former, of_listed): (Vec<_>, Vec<_>) = (amounts.into_iter())
                .partition(|(handover, _)| self.members.ours[handover.holder].is_former());
            for (handover, amount) in of_former {
                quota.keep_for_former(handover, amount);
            }
            for (handover, amount) in of_listed {
                quota.charge_to_successor(handover, amount);
            }
        }
    }

    fn report_queues(&self, moved: &[Charge<'a>], report: &mut Report) {
        let mut by_queue = BTreeMap::<MemberId, Held<'_>>::new();
        for charge in moved {
            by_queue.entry(charge.holder).or_default().add(charge);
        }
        for (member, held) in by_queue {
            let name = self.members.ours[member].name();
            let why = why!(
                Draining,
                "work that now belongs to another queue holds {} in ClusterQueue {name}. That work \
                 stays charged to {name} until it ends",
                held.describe()
            );
            report.add(Topic::ClusterQueue, name, Verdict::enabled(why));
        }
    }
}

fn report_flavors(displaced: &[Displaced<'_>], report: &mut Report) {
    let mut by_flavor = BTreeMap::<&str, Held<'_>>::new();
    for Displaced { charge, .. } in displaced {
        by_flavor.entry(charge.flavor).or_default().add(charge);
    }
    for (flavor, held) in by_flavor {
        let why = why!(
            Draining,
            "running work holds {} in flavor {flavor}, on nodes that other flavors now count. Those \
             flavors have that much less quota until the work ends",
            held.describe()
        );
        report.add(Topic::Flavor, flavor, Verdict::enabled(why));
    }
}

/// For a message: amounts by resource, with some of the Workloads that hold them.
#[derive(Debug, Default)]
struct Held<'a> {
    amounts: BTreeMap<&'a str, Quantity>,
    holders: BTreeSet<String>,
}

impl<'a> Held<'a> {
    fn add(&mut self, charge: &Charge<'a>) {
        *self.amounts.entry(charge.resource).or_default() += charge.amount;
        let room = MAX_HOLDERS_NAMED.saturating_sub(self.holders.len());
        self.holders.extend(charge.holding.names().take(room));
    }

    fn describe(&self) -> String {
        let mut amounts: Vec<_> = self.amounts.iter().collect();
        amounts.sort_by_key(|(name, _)| !name.contains('/'));
        let amounts = some_of(amounts.iter().map(|(name, amount)| format!("{amount} {name}")), 4);
        if self.holders.is_empty() {
            return amounts;
        }
        format!("{amounts} (such as Workload {})", some_of(&self.holders, MAX_HOLDERS_NAMED))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::plan::queues::tests::{GPU, TestCluster, cluster};

    /// Flavors become by pool while a Workload holds 3 GPUs in the vendor's flavor.
    fn leaving_the_vendors_flavor() -> TestCluster {
        let by_vendor = cluster(json!({"flavors": {"by": "Vendor"}})).applied();
        let running = by_vendor.with_workload("default", "nvidia-gpu-flavor", 3);
        running.with_settings(json!({"flavors": {"by": "Pool"}}))
    }

    #[test]
    fn work_in_a_retired_flavor_comes_off_the_flavor_of_its_node() {
        let cluster = leaving_the_vendors_flavor().with_pod_on("h100");

        assert_eq!(cluster.term(GPU, |sum| sum.draining), "h100=3");
        assert_eq!(cluster.gpus_of("default"), "a100=8 h100=5");
        assert_eq!(cluster.reason("flavor/nvidia-gpu-flavor").unwrap(), "Draining");
    }

    #[test]
    fn work_without_a_node_comes_off_every_flavor_that_it_could_use() {
        assert_eq!(leaving_the_vendors_flavor().gpus_of("default"), "a100=5 h100=5");
    }

    #[test]
    fn work_in_the_flavor_of_its_own_node_takes_nothing_off() {
        let cluster = cluster(json!({})).applied().with_workload("default", "h100", 3);

        assert_eq!(cluster.with_pod_on("h100").gpus_of("default"), "a100=8 h100=8");
    }

    #[test]
    fn a_removed_team_keeps_only_what_its_work_holds() {
        let sharing = json!({"reclaim": "Never", "teams": [{"name": "vision", "share": "50%"}]});
        let shared = cluster(json!({"sharing": sharing})).applied();

        let removed = shared.with_workload("vision", "h100", 3).with_settings(json!({}));

        assert_eq!(removed.gpus_of("vision"), "h100=3");
        assert_eq!(removed.gpus_of("default"), "a100=8 h100=5");
    }
}
