//! What other people's ClusterQueues have of the same nodes comes off our quota.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    capacity::{Capacity, RowId, total_of},
    hardware::Hardware,
    members::{Members, Role},
};
use crate::{
    cluster::facts::queues::ClusterQueue,
    k8s::{meta::Labels, quantity::Quantity},
    kueue::resource_groups::quotas,
    plan::{
        context::Context,
        report::{Report, Topic, Verdict, why},
    },
    quota::shares::{spread, unit_of},
    text::some_of,
};

pub struct OtherQueues<'a> {
    pub context: &'a Context<'a>,
    pub hardware: &'a Hardware<'a>,
    pub members: &'a Members<'a>,
}

impl<'a> OtherQueues<'a> {
    /// Sets each row's `other_queues`, and the part of it that is the default queue's.
    pub fn subtract(&self, capacity: &mut Capacity<'_>, report: &mut Report) {
        let Self { context, members, .. } = *self;
        let ours: BTreeSet<&str> = members.ours.iter().map(|member| member.name()).collect();
        let all = context
            .cluster
            .cluster_queues
            .iter()
            .map(|(key, queue)| (key.name.as_str(), &queue.fact));
        let others = all.filter(|(name, queue)| !ours.contains(name) && !self.is_multikueue(queue));
        let others: Vec<(&str, &ClusterQueue)> = others.collect();
        if others.is_empty() {
            return;
        }
        let default = members.theirs.iter().find(|member| matches!(member.role, Role::Default));
        let default = default.map(|member| member.name());
        let (default, rest): (Vec<_>, Vec<_>) =
            others.iter().partition(|(name, _)| Some(*name) == default);
        self.take(&default, capacity);
        capacity.of_their_default = capacity.rows.iter().map(|row| row.other_queues).collect();
        self.take(&rest, capacity);

        let resources: Vec<&str> = capacity.by_resource.keys().copied().collect();
        for resource in resources {
            let has_quota = |queue: &ClusterQueue| {
                quotas(&queue.groups)
                    .any(|(_, quota)| quota.name == resource && quota.nominal_quota.is_positive())
            };
            let names = some_of(
                others.iter().filter(|(_, queue)| has_quota(queue)).map(|(name, _)| name),
                4,
            );
            self.keep_quota_in_use(resource, &names, capacity, report);
        }
    }

    /// The quota of a MultiKueue queue stands for other clusters' nodes.
    fn is_multikueue(&self, queue: &ClusterQueue) -> bool {
        let checks = &self.context.cluster.admission_checks;
        queue
            .checks
            .iter()
            .any(|name| checks.named(name).found().is_some_and(|check| check.fact.is_multikueue))
    }

    fn take(&self, queues: &[(&str, &ClusterQueue)], capacity: &mut Capacity<'_>) {
        static NO_LABELS: Labels = Labels::new();
        let mut amounts = BTreeMap::<(&str, &str), Quantity>::new();
        for (flavor, quota) in queues.iter().flat_map(|(_, queue)| quotas(&queue.groups)) {
            *amounts.entry((flavor, &quota.name)).or_default() += quota.nominal_quota;
        }
        let labels_of = |flavor: &str| {
            let live = self.context.cluster.flavors.named(flavor).found();
            live.map_or(&NO_LABELS, |live| &live.fact.node_labels)
        };
        // A flavor without labels selects every node, so it comes off what labelled flavors leave.
        let mut amounts = Vec::from_iter(amounts);
        amounts.sort_by_key(|((flavor, _), _)| labels_of(flavor).is_empty());
        for ((flavor, resource), mut amount) in amounts {
            let Some(rows) = capacity.by_resource.get(resource).cloned() else { continue };
            let labels = labels_of(flavor);
            if let Some(row) = capacity.row(flavor, resource).map(|row| &mut capacity.rows[row]) {
                let taken = amount.min(row.sum());
                row.other_queues += taken;
                amount = amount - taken;
                if !labels.is_empty() {
                    continue;
                }
            }
            let selected: Vec<Quantity> =
                rows.iter().map(|&row| self.selected(labels, row, capacity)).collect();
            let amount = amount.min(selected.iter().copied().sum());
            for (&row, part) in rows.iter().zip(spread(amount, &selected, unit_of(resource))) {
                let row = &mut capacity.rows[row];
                row.other_queues += part.min(row.sum());
            }
        }
    }

    /// How much of what a row has left is on nodes with these labels.
    fn selected(&self, labels: &Labels, row: RowId, capacity: &Capacity<'_>) -> Quantity {
        let row = &capacity.rows[row];
        if labels.is_empty() {
            return row.sum();
        }
        let sets =
            self.hardware.sets.iter().zip(&capacity.node_flavors).filter(|(set, flavors)| {
                flavors.get(&row.resource) == Some(&row.flavor)
                    && labels.iter().all(|(key, value)| set.label(key) == Some(value))
            });
        let terms = sets.flat_map(|(set, _)| &set.terms).filter(|(name, _)| **name == row.resource);
        terms.map(|(_, terms)| terms.counted()).sum::<Quantity>().min(row.sum())
    }

    /// Where the `others` have all of a resource, queues of ours that use it keep what they have.
    fn keep_quota_in_use(
        &self,
        resource: &str,
        others: &str,
        capacity: &mut Capacity<'_>,
        report: &mut Report,
    ) {
        let rows = &capacity.by_resource[resource];
        let taken: Vec<Quantity> =
            rows.iter().map(|&row| capacity.rows[row].other_queues).collect();
        let in_all: Quantity = taken.iter().copied().sum();
        if in_all.is_zero() || rows.iter().any(|&row| capacity.rows[row].sum().is_positive()) {
            return;
        }
        let live = total_of(&capacity.live, resource);
        let has_pending_work = self.members.live().any(|queue| queue.has_pending_work);
        let is_in_use =
            has_pending_work || self.members.live().any(|queue| queue.in_use.contains(resource));
        let start =
            format!("other ClusterQueues ({others}) have all the {resource} that the nodes offer");
        let advice =
            "Lower the quota of those other queues, or hand them to queue-steward as teams";
        let verdict = if is_in_use && live.is_positive() {
            for (&row, part) in rows.iter().zip(spread(live.min(in_all), &taken, unit_of(resource)))
            {
                capacity.rows[row].other_queues = capacity.rows[row].other_queues.above(part);
            }
            let why = why!(
                WouldDisrupt,
                "{start}. The stack's queues are in use, so they keep their quota of {live} for \
                 now, and that hardware is promised twice. {advice}"
            );
            Verdict::withheld(why).blocking()
        } else {
            let why = why!(Overcommitted, "{start}, so the stack's queues have none. {advice}");
            Verdict::withheld(why).blocking().harmless_if(!has_pending_work)
        };
        report.add(Topic::Quota, resource, verdict);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::plan::queues::tests::{GPU, MODEL, cluster};

    #[test]
    fn no_more_comes_off_than_the_nodes_that_their_flavor_selects_have() {
        let cluster = cluster(json!({})).with_other_queue("lab", 99, json!({MODEL: "H100"}));

        assert_eq!(cluster.term(GPU, |sum| sum.other_queues), "h100=8");
    }

    #[test]
    fn a_flavor_without_labels_comes_off_what_labelled_flavors_leave() {
        let cluster = cluster(json!({}))
            .with_other_queue("anywhere", 6, json!({}))
            .with_other_queue("lab", 4, json!({MODEL: "H100"}));

        assert_eq!(cluster.term(GPU, |sum| sum.other_queues), "a100=4 h100=6");
    }

    #[test]
    fn idle_queues_of_ours_are_left_with_nothing_where_others_have_it_all() {
        let cluster = cluster(json!({})).applied().with_other_queue("lab", 16, json!({}));

        assert_eq!(cluster.gpus_of("default"), "");
        assert_eq!(cluster.reason("quota/nvidia.com/gpu").unwrap(), "Overcommitted");
    }
}
