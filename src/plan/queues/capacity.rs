//! For each flavor and resource, the sum that gives the quota to share out.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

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
    quota::loss_delay::LossDelay,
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
    /// By the index of a set of nodes.
    pub node_flavors: Vec<NodeFlavors>,
    pub history: CapacityHistory,
    /// When the next loss will have lasted long enough.
    pub changes_at: Option<Instant>,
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
            let is_continued = !layout.is_new && members.ours.iter().all(|it| !it.handed_over);
            capacity.delay_losses(context, hardware, is_continued.then_some(&previous), report);
        }
        capacity.keep_what_is_uncounted(hardware, &previous, &unchecked);
        capacity.add_floors(context, layout, floors, report);
        capacity.subtract_other_queues(context, members, report);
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
                *live = live.above(row.minimum).max(undeducted);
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
        report: &mut Report,
    ) {
        let (cluster, delay) = (context.cluster, context.asked.loss_delay());
        let lost = self.losses(previous.unwrap_or(&Totals::default()), |_| Quantity::MAX);
        let lost: Vec<Quantity> = lost.into_iter().map(|(own, _)| own).collect();
        match cluster.now {
            Some(now) => {
                let mut waits = LossDelay { history: cluster.capacity_history.clone(), now, delay };
                waits.follow_nodes(&hardware.sets, &self.node_flavors);
                self.changes_at = waits.apply(&mut self.rows, &lost);
                self.history = waits.history;
            }
            None => self.rows.iter_mut().zip(lost).for_each(|(row, lost)| row.delayed = lost),
        }
        let delayed = self.rows.iter().filter(|row| row.delayed.is_positive());
        let delayed = some_of(
            delayed.map(|it| format!("{} {} in {}", it.delayed, it.resource, it.flavor)),
            8,
        );
        if !delayed.is_empty() && !hardware.unseen {
            let why = why!(
                Delayed,
                "quota falls once these losses have lasted {}: {delayed}",
                Delay(delay)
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

    fn add_floors(
        &mut self,
        context: &Context<'_>,
        layout: &Layout<'_>,
        floors: &Floors<'_>,
        report: &mut Report,
    ) {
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
        for row in raised.into_iter().filter(|_| context.asked.flavors.by == FlavorsBy::Pool) {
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

    /// Only under `sharing`, and only in our flavors. Any other quota of theirs is reported.
    fn subtract_other_queues(
        &mut self,
        context: &Context<'_>,
        members: &Members<'_>,
        report: &mut Report,
    ) {
        let ours: BTreeSet<&str> = members.ours.iter().map(|member| member.name()).collect();
        let is_shared = context.asked.sharing.is_some();
        let not_taken_off = match is_shared {
            true => "what the teams share, since those flavors are not ours",
            false => "the default queue's, which is the whole cluster until sharing divides it",
        };
        for (key, queue) in
            context.cluster.cluster_queues.iter().filter(|it| !ours.contains(&*it.0.name))
        {
            let mut elsewhere = BTreeSet::new();
            for (flavor, quota) in
                quotas(&queue.fact.groups).filter(|it| it.1.nominal_quota.is_positive())
            {
                match self.row(flavor, &quota.name).filter(|_| is_shared) {
                    Some(row) => {
                        let row = &mut self.rows[row];
                        row.other_queues += quota.nominal_quota.min(row.sum());
                    }
                    None if self.by_resource.contains_key(&*quota.name) => {
                        elsewhere.insert(flavor);
                    }
                    None => {}
                }
            }
            if !elsewhere.is_empty() && members.theirs.iter().all(|member| member.key != *key) {
                let why = why!(
                    OwnedByOther,
                    "its quota in {} is not taken off {not_taken_off}. If it stands for the same \
                     nodes, that hardware is promised twice",
                    some_of(elsewhere, 4)
                );
                report.add(Topic::ClusterQueue, &key.name, Verdict::conflict(why).harmless());
            }
        }
    }
}
