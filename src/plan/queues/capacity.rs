//! For each flavor and resource, the sum that gives the quota to share out.

use std::{collections::BTreeMap, time::SystemTime};

use foldhash::HashMap;

use super::{floors::Floors, hardware::Hardware, layout::Layout, members::Members};
use crate::{
    api::{
        quota::{Delay, FlavorsBy},
        status::QuotaStatus,
    },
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
        loss_delay::{LossDelay, Unseen},
    },
    text::some_of,
};

/// Quota by flavor and resource.
pub type Totals<'a> = HashMap<(&'a str, &'a str), Quantity>;

pub fn totals<'a>(queues: impl Iterator<Item = &'a ClusterQueue>) -> Totals<'a> {
    let mut totals = Totals::default();
    for (flavor, quota) in queues.flat_map(|queue| quotas(&queue.groups)) {
        *totals.entry((flavor, &quota.name)).or_default() += quota.nominal_quota;
    }
    totals
}

pub struct Capacity<'a> {
    /// By group, then flavor, then resource.
    pub rows: Vec<QuotaStatus>,
    /// For each resource, its rows.
    pub by_resource: BTreeMap<&'a str, Vec<usize>>,
    /// What our queues have now.
    pub live: Totals<'a>,
    /// By row, what the default queue has of it while that is someone else's. Otherwise empty.
    pub of_their_default: Vec<Quantity>,
    /// By the index of a set of nodes.
    pub node_flavors: Vec<NodeFlavors>,
    pub history: CapacityHistory,
    /// When the next loss will have lasted long enough.
    pub changes_at: Option<SystemTime>,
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
            rows: Vec::new(),
            by_resource: BTreeMap::new(),
            live: totals(members.live()),
            node_flavors: hardware.sets.iter().map(|set| layout.flavors_of(set)).collect(),
            of_their_default: Vec::new(),
            history: CapacityHistory::default(),
            changes_at: None,
        };
        let mut unchecked = Vec::new();
        for group in &layout.groups {
            for flavor in &group.flavors {
                for resource in group.resources {
                    let terms = flavor.capacity.terms.get(resource).copied().unwrap_or_default();
                    capacity.by_resource.entry(resource).or_default().push(capacity.rows.len());
                    unchecked.push(terms.unchecked);
                    capacity.rows.push(QuotaStatus {
                        flavor: flavor.name.clone(),
                        resource: resource.clone(),
                        allocatable: terms.allocatable,
                        daemon_sets: terms.daemon_sets,
                        unavailable: terms.unavailable,
                        scalable: terms.scalable,
                        ..QuotaStatus::default()
                    });
                }
            }
        }
        let previous = capacity.previous(context);
        if !context.asked.loss_delay().is_zero() {
            // A new layout or an adopted queue says nothing of what there was in these flavors.
            // Nor does an upgrade's lower quota wait: the work under it is protected only now.
            let is_continued = !layout.is_new
                && !members.have_older_shares()
                && members.ours.iter().all(|it| !it.handed_over);
            capacity.delay_losses(context, hardware, is_continued.then_some(&previous));
            capacity.end_delays_that_block_growth(context, hardware, layout);
            capacity.report_delays(context, hardware, report);
        }
        capacity.keep_what_is_uncounted(hardware, &previous, &unchecked);
        capacity.add_floors(layout, floors, report);
        capacity
    }

    pub fn row(&self, flavor: &str, resource: &str) -> Option<usize> {
        self.by_resource.get(resource)?.iter().copied().find(|&row| self.rows[row].flavor == flavor)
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

    /// For each row, how far it is below `previous`, up to `most`. What another flavor has gained
    /// may be the same hardware, so no more is found than the resource has lost in all. Returns the
    /// rest of that loss too, for each resource's last row.
    fn losses(
        &self,
        previous: &Totals<'_>,
        most: impl Fn(usize) -> Quantity,
    ) -> Vec<(Quantity, Quantity)> {
        let mut before = BTreeMap::<&str, Quantity>::new();
        previous.iter().for_each(|((_, name), amount)| *before.entry(name).or_default() += *amount);
        let mut losses = vec![(Quantity::ZERO, Quantity::ZERO); self.rows.len()];
        for (resource, rows) in &self.by_resource {
            let now = rows.iter().map(|&row| self.rows[row].capacity()).sum();
            let mut in_all = before.get(resource).copied().unwrap_or_default().above(now);
            for &index in rows {
                let row = &self.rows[index];
                let before = previous.get(&(row.flavor.as_str(), *resource)).copied();
                let lost =
                    before.unwrap_or_default().above(row.capacity()).min(most(index)).min(in_all);
                (losses[index].0, in_all) = (lost, in_all - lost);
            }
            rows.last().into_iter().for_each(|&last| losses[last].1 = in_all);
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
        let none = Totals::default();
        let previous = previous.unwrap_or(&none);
        let converted = self.vendors_that_gained(previous);
        let most = |row: usize| {
            let vendor = Vendor::of_name(&self.rows[row].resource);
            let gained = converted
                .iter()
                .any(|(its, name)| Some(*its) == vendor && *name != self.rows[row].resource);
            if gained { Quantity::ZERO } else { Quantity::MAX }
        };
        let stored: HashMap<(&str, &str), &QuotaStatus> = (cluster.stack().into_iter())
            .flat_map(|stack| &stack.status.quota)
            .map(|row| ((row.flavor.as_str(), row.resource.as_str()), row))
            .collect();
        let unseen =
            self.losses(previous, most).into_iter().zip(&self.rows).map(|((lost, _), row)| {
                Unseen {
                    lost,
                    stored: stored.get(&(row.flavor.as_str(), row.resource.as_str())).copied(),
                }
            });
        let unseen: Vec<Unseen<'_>> = unseen.collect();
        let Some(now) = cluster.now else {
            for (row, Unseen { lost, stored }) in self.rows.iter_mut().zip(unseen) {
                row.delayed = lost;
                row.delayed_since =
                    stored.filter(|_| lost.is_positive()).and_then(|it| it.delayed_since.clone());
            }
            return;
        };
        let mut waits = LossDelay { history: cluster.capacity_history.clone(), now, delay };
        waits.follow_nodes(&hardware.sets, &self.node_flavors);
        self.changes_at = waits.apply(&mut self.rows, &unseen);
        self.history = waits.history;
    }

    /// The accelerators of which there is more than `previous`. Without a history of the nodes, what
    /// the same vendor has lost meanwhile may have been sliced into them.
    fn vendors_that_gained(&self, previous: &Totals<'_>) -> Vec<(&'static Vendor, &'a str)> {
        let gained = self.by_resource.iter().filter_map(|(&resource, rows)| {
            let vendor = Vendor::of_name(resource)?;
            let before =
                previous.iter().filter(|((_, name), _)| *name == resource).map(|(_, it)| *it);
            let now: Quantity = rows.iter().map(|&row| self.rows[row].capacity()).sum();
            (now > before.sum()).then_some((vendor, resource))
        });
        gained.collect()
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
            if !has_nodes && !hardware.groups.all.iter().any(|it| it.declares(&flavor.pool.labels))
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
            delayed.map(|it| format!("{} {} in {}", it.delayed, it.resource, it.flavor)),
            8,
        );
        if !delayed.is_empty() && !hardware.unseen {
            let why = why!(
                Delayed,
                "quota falls once these losses have lasted {}: {delayed}",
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
        unchecked: &[Quantity],
    ) {
        let is_provisional = |row: &QuotaStatus| hardware.is_provisional(&row.resource);
        let most =
            |row| if is_provisional(&self.rows[row]) { Quantity::MAX } else { unchecked[row] };
        let losses = self.losses(previous, most);
        for (row, (own, rest)) in self.rows.iter_mut().zip(losses) {
            row.delayed += own + if is_provisional(row) { rest } else { Quantity::ZERO };
        }
    }

    fn add_floors(&mut self, layout: &Layout<'_>, floors: &Floors<'_>, report: &mut Report) {
        let mut raised = Vec::new();
        for (&resource, floor) in floors {
            let rows = self.by_resource.get(resource).into_iter().flatten();
            let lacking = floor.above(rows.map(|&row| self.rows[row].capacity()).sum());
            let flavor = layout.flavor_of_floor(resource, floors).filter(|_| lacking.is_positive());
            if let Some(row) = flavor.and_then(|flavor| self.row(flavor, resource)) {
                self.rows[row].minimum = lacking;
                raised.push(row);
            }
        }
        for row in raised.into_iter().filter(|_| layout.by == FlavorsBy::Pool) {
            let QuotaStatus { flavor, resource, .. } = &self.rows[row];
            let is_lacking = |name: &&str| {
                self.row(flavor, name).is_some_and(|it| self.rows[it].sum().is_zero())
            };
            if let Some(lacking) = ["cpu", "memory"].into_iter().find(is_lacking) {
                let why = why!(
                    NotCovered,
                    "minimumQuota adds {resource} to the flavor {flavor}, which has no {lacking}, so no job \
                     can use it. Set a floor for {lacking} above what the nodes have"
                );
                report.add(Topic::Quota, resource, Verdict::withheld(why));
            }
        }
    }
}
