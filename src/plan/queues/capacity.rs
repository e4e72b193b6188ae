//! For each flavor and resource, the sum that gives the quota to share out.

use std::{collections::BTreeMap, time::SystemTime};

use foldhash::HashMap;
use typed_index_collections::TiVec;

use super::{floors::Floors, hardware::Hardware, layout::Layout, members::Members};
use crate::{
    api::{quota::FlavorsBy, status::QuotaStatus, values::Delay},
    cluster::{
        facts::queues::ClusterQueue,
        history::{CapacityHistory, NodeFlavors},
    },
    k8s::quantity::Quantity,
    kueue::resource_groups::quotas,
    plan::{
        context::Context,
        report::{Report, Topic, Verdict, why},
    },
    quota::{
        accelerator::Vendor,
        index::index_type,
        loss_delay::{Baseline, LossDelay},
        node_sets::NodeSetId,
    },
    text::some_of,
};

index_type!(
    /// One resource in one flavor: what Kueue calls a `FlavorResource`.
    RowId
);

pub type PerRow<T> = TiVec<RowId, T>;

/// Quota by flavor and resource.
pub type Totals<'a> = HashMap<(&'a str, &'a str), Quantity>;

pub fn totals<'a>(queues: impl Iterator<Item = &'a ClusterQueue>) -> Totals<'a> {
    let mut totals = Totals::default();
    for (flavor, quota) in queues.flat_map(|queue| quotas(&queue.groups)) {
        *totals.entry((flavor, &quota.name)).or_default() += quota.nominal_quota;
    }
    totals
}

/// Over all flavors.
pub fn total_of(totals: &Totals<'_>, resource: &str) -> Quantity {
    totals.iter().filter(|((_, name), _)| *name == resource).map(|(_, amount)| *amount).sum()
}

pub struct Capacity<'a> {
    /// By group, then flavor, then resource.
    pub rows: PerRow<QuotaStatus>,
    /// For each resource its rows, in the order of their flavors.
    pub by_resource: BTreeMap<&'a str, Vec<RowId>>,
    /// What our queues have now.
    pub live: Totals<'a>,
    /// What the default queue has while it is someone else's. Empty if no queue is.
    pub of_their_default: PerRow<Quantity>,
    pub node_flavors: TiVec<NodeSetId, NodeFlavors>,
    pub history: CapacityHistory,
    /// When the next loss will have lasted long enough.
    pub changes_at: Option<SystemTime>,
}

/// How far a row is below what the live quota stands for.
#[derive(Clone, Copy, Default)]
struct Loss {
    own: Quantity,
    /// In a resource's last row: what the resource has lost that none of its rows accounts for.
    unassigned: Quantity,
}

impl<'a> Capacity<'a> {
    pub fn count(
        context: &Context<'a>,
        hardware: &Hardware<'_>,
        layout: &Layout<'a>,
        floors: &Floors<'_>,
        members: &Members<'a>,
        report: &mut Report,
    ) -> Self {
        let mut capacity = Self {
            rows: PerRow::new(),
            by_resource: BTreeMap::new(),
            live: totals(members.live()),
            node_flavors: hardware.sets.iter().map(|set| layout.flavors_of(set)).collect(),
            of_their_default: PerRow::new(),
            history: CapacityHistory::default(),
            changes_at: None,
        };
        let unchecked = capacity.add_rows(layout);
        let previous = capacity.previous(context);
        if !context.asked.loss_delay().is_zero() {
            // A new layout or an adopted queue says nothing of what there was in these flavors.
            // Nor does an upgrade's lower quota wait: the work under it is protected only now.
            let is_continued = !layout.is_new
                && !members.have_older_shares()
                && members.ours.iter().all(|member| !member.handed_over);
            capacity.delay_losses(context, hardware, is_continued.then_some(&previous));
            capacity.end_delays_that_block_growth(context, hardware, layout);
            capacity.report_delays(context, hardware, report);
        }
        capacity.keep_what_is_uncounted(hardware, &previous, &unchecked);
        capacity.add_floors(layout, floors, report);
        capacity
    }

    /// Returns, for each row, how much of `unavailable` admitted work may hold for all that is known.
    fn add_rows(&mut self, layout: &Layout<'a>) -> PerRow<Quantity> {
        let mut unchecked = PerRow::new();
        for group in &layout.groups {
            for flavor in &group.flavors {
                for resource in group.resources {
                    let terms = flavor.capacity.terms.get(resource).copied().unwrap_or_default();
                    let row = self.rows.push_and_get_key(QuotaStatus {
                        flavor: flavor.name.clone(),
                        resource: resource.clone(),
                        allocatable: terms.allocatable,
                        daemon_sets: terms.daemon_sets,
                        unavailable: terms.unavailable,
                        scalable: terms.scalable,
                        ..QuotaStatus::default()
                    });
                    self.by_resource.entry(resource).or_default().push(row);
                    unchecked.push(terms.unchecked);
                }
            }
        }
        unchecked
    }

    /// Empty for a resource that is not covered.
    pub fn rows_of(&self, resource: &str) -> &[RowId] {
        self.by_resource.get(resource).map_or(&[], Vec::as_slice)
    }

    /// The hardware that a resource's quota stands for, over all flavors.
    pub fn total(&self, resource: &str) -> Quantity {
        self.rows_of(resource).iter().map(|&row| self.rows[row].capacity()).sum()
    }

    /// What our queues have of a row now.
    pub fn live_quota(&self, row: &QuotaStatus) -> Quantity {
        self.live.get(&(row.flavor.as_str(), row.resource.as_str())).copied().unwrap_or_default()
    }

    pub fn row(&self, flavor: &str, resource: &str) -> Option<RowId> {
        self.rows_of(resource).iter().copied().find(|&row| self.rows[row].flavor == flavor)
    }

    /// The capacity that the live quota stands for. The status tells what else went into it.
    fn previous(&self, context: &Context<'a>) -> Totals<'a> {
        let mut previous = self.live.clone();
        for row in context.cluster.stack().into_iter().flat_map(|stack| &stack.status.quota) {
            if let Some(live) = previous.get_mut(&(row.flavor.as_str(), row.resource.as_str())) {
                let undeducted = row.capacity().min(*live + row.draining + row.other_queues);
                let added = row.minimum + Quantity::ZERO.above(row.draining);
                *live = live.above(added).max(undeducted);
            }
        }
        previous
    }

    /// For each row, how far it is below `previous`, up to `limit`. What another flavor has gained
    /// may be the same hardware, so no more is found than the resource has lost in all.
    fn losses(&self, previous: &Totals<'_>, limit: impl Fn(RowId) -> Quantity) -> PerRow<Loss> {
        let mut losses: PerRow<Loss> = self.rows.iter().map(|_| Loss::default()).collect();
        for (&resource, rows) in &self.by_resource {
            let mut unassigned = total_of(previous, resource).above(self.total(resource));
            for &id in rows {
                let row = &self.rows[id];
                let before = previous.get(&(row.flavor.as_str(), resource)).copied();
                let lost = before.unwrap_or_default().above(row.capacity());
                losses[id].own = lost.min(limit(id)).min(unassigned);
                unassigned = unassigned - losses[id].own;
            }
            if let Some(&last) = rows.last() {
                losses[last].unassigned = unassigned;
            }
        }
        losses
    }

    fn delay_losses(
        &mut self,
        context: &Context<'_>,
        hardware: &Hardware<'_>,
        previous: Option<&Totals<'_>>,
    ) {
        let (cluster, delay) = (context.cluster, context.asked.loss_delay());
        let baselines = self.baselines(context, previous.unwrap_or(&Totals::default()));
        // A preview has no clock, so every loss is still recent.
        let Some(now) = cluster.now else {
            for (row, Baseline { lost, stored }) in self.rows.iter_mut().zip(baselines) {
                let stored = stored.filter(|_| lost.is_positive());
                row.delayed = lost;
                row.delayed_since = stored.and_then(|stored| stored.delayed_since.clone());
            }
            return;
        };
        let mut loss_delay = LossDelay { history: cluster.capacity_history.clone(), now, delay };
        loss_delay.follow_nodes(&hardware.sets.raw, &self.node_flavors.raw);
        self.changes_at = loss_delay.apply(&mut self.rows.raw, &baselines.raw);
        self.history = loss_delay.history;
    }

    fn baselines<'c>(&self, context: &Context<'c>, previous: &Totals<'_>) -> PerRow<Baseline<'c>> {
        let gained = self.accelerators_that_gained(previous);
        let limit = |row: RowId| {
            let resource = self.rows[row].resource.as_str();
            let vendor = Vendor::of_name(resource);
            let may_be_sliced =
                gained.iter().any(|other| *other != resource && Vendor::of_name(other) == vendor);
            if may_be_sliced { Quantity::ZERO } else { Quantity::MAX }
        };
        let stored: HashMap<(&str, &str), &QuotaStatus> = (context.cluster.stack().into_iter())
            .flat_map(|stack| &stack.status.quota)
            .map(|row| ((row.flavor.as_str(), row.resource.as_str()), row))
            .collect();
        let baseline = |(loss, row): (Loss, &QuotaStatus)| Baseline {
            lost: loss.own,
            stored: stored.get(&(row.flavor.as_str(), row.resource.as_str())).copied(),
        };
        self.losses(previous, limit).into_iter().zip(&self.rows).map(baseline).collect()
    }

    /// The accelerators of which there is more than `previous`. Without a history of the nodes, what
    /// the same vendor has lost meanwhile may have been sliced into them.
    fn accelerators_that_gained(&self, previous: &Totals<'_>) -> Vec<&'a str> {
        (self.by_resource.keys().copied())
            .filter(|resource| Vendor::of_name(resource).is_some())
            .filter(|resource| self.total(resource) > total_of(previous, resource))
            .collect()
    }

    /// A job in a flavor gets its labels as a selector. An autoscaler that knows no node with them adds
    /// none, so in a pool without nodes that job would hold its quota for ever.
    fn end_delays_that_block_growth(
        &mut self,
        context: &Context<'_>,
        hardware: &Hardware<'_>,
        layout: &Layout<'_>,
    ) {
        if hardware.sign_of_autoscaler.is_none() && context.asked.minimum_quota.is_empty() {
            return;
        }
        for flavor in layout.flavors().filter(|flavor| !flavor.pool.labels.is_empty()) {
            let has_nodes =
                flavor.capacity.sets.iter().any(|&set| !hardware.sets[set].nodes.is_empty());
            if !has_nodes
                && !hardware.groups.all.iter().any(|group| group.declares(&flavor.pool.labels))
            {
                for row in self.rows.iter_mut().filter(|row| row.flavor == flavor.name) {
                    (row.delayed, row.delayed_since) = (Quantity::ZERO, None);
                }
            }
        }
    }

    fn report_delays(&self, context: &Context<'_>, hardware: &Hardware<'_>, report: &mut Report) {
        let delayed = self.rows.iter().filter(|row| row.delayed.is_positive());
        let delayed = some_of(
            delayed.map(|row| format!("{} {} in {}", row.delayed, row.resource, row.flavor)),
            8,
        );
        if !delayed.is_empty() && !hardware.nodes_unknown {
            let why = why!(
                Delayed,
                "the cluster has lost {delayed}. The quota keeps that until it has been gone for \
                 {}, which is capacity.lossDelay",
                Delay(context.asked.loss_delay())
            );
            report.add(Topic::Capacity, "lossDelay", Verdict::enabled(why));
        }
    }

    /// What cannot be counted now stays as it is.
    fn keep_what_is_uncounted(
        &mut self,
        hardware: &Hardware<'_>,
        previous: &Totals<'_>,
        unchecked: &PerRow<Quantity>,
    ) {
        let is_provisional = |row: &QuotaStatus| hardware.is_provisional(&row.resource);
        let limit = |row: RowId| {
            if is_provisional(&self.rows[row]) { Quantity::MAX } else { unchecked[row] }
        };
        let losses = self.losses(previous, limit);
        for (row, loss) in self.rows.iter_mut().zip(losses) {
            row.delayed += loss.own;
            if is_provisional(row) {
                row.delayed += loss.unassigned;
            }
        }
    }

    fn add_floors(&mut self, layout: &Layout<'_>, floors: &Floors<'_>, report: &mut Report) {
        let mut raised = Vec::new();
        for (&resource, floor) in floors {
            let lacking = floor.above(self.total(resource));
            if lacking.is_positive()
                && let Some(flavor) = layout.flavor_of_floor(resource, floors)
                && let Some(row) = self.row(flavor, resource)
            {
                self.rows[row].minimum = lacking;
                raised.push(row);
            }
        }
        for row in raised.into_iter().filter(|_| layout.by == FlavorsBy::Pool) {
            let QuotaStatus { flavor, resource, .. } = &self.rows[row];
            let is_lacking = |name: &&str| {
                self.row(flavor, name).is_some_and(|id| self.rows[id].sum().is_zero())
            };
            if let Some(lacking) = ["cpu", "memory"].into_iter().find(is_lacking) {
                let why = why!(
                    NotCovered,
                    "minimumQuota adds {resource} to the flavor {flavor}, but that flavor has no \
                     {lacking}, so no job can use it. Set minimumQuota for {lacking} too, above \
                     what the nodes have"
                );
                report.add(Topic::Quota, resource, Verdict::withheld(why));
            }
        }
    }
}
