//! `flavors.by` where the stack does not set it: `Pool`, unless that would do worse than `Vendor`.

use std::time::{Duration, SystemTime};

use super::{
    coverage::max_resources_per_group,
    floors::Floors,
    hardware::{BASICS, Hardware},
    layout::stored_pools,
    members::Members,
};
use crate::{
    api::{
        names::{DEFAULT_FLAVOR, POOL_LABELS},
        quota::FlavorsBy,
    },
    cluster::facts::{
        node_group::Bound,
        queues::{ClusterQueue, Flavor},
        quota_origins::{StoredLayout, UnlabelledNode},
    },
    k8s::meta::unix_seconds,
    kueue::{capabilities::Feature, queues::QueueApi, resource_groups::quotas},
    plan::{
        context::Context,
        report::{Report, Topic, Verdict, Why, why},
    },
    quota::{
        accelerator::{Vendor, model_keys},
        node_sets::{NodeSet, NodeSetId, PODS},
        pool_labels::PoolLabels,
    },
};

/// A node gets its model label some minutes after its accelerators, and loses it while the labeller restarts.
const TIME_TO_BE_LABELLED: Duration = Duration::from_secs(600);
const SUBJECT: &str = "flavors.by";

pub struct Choice {
    pub by: FlavorsBy,
    /// The node that will make the default `Vendor`, unless it gets a label first.
    pub unlabelled: Option<UnlabelledNode>,
}

impl Choice {
    fn of(by: FlavorsBy) -> Self {
        Self { by, unlabelled: None }
    }

    pub fn changes_at(&self) -> Option<SystemTime> {
        let since = Duration::from_secs(self.unlabelled.as_ref()?.since);
        SystemTime::UNIX_EPOCH.checked_add(since.checked_add(TIME_TO_BE_LABELLED)?)
    }
}

pub struct Chooser<'a> {
    pub context: &'a Context<'a>,
    pub api: QueueApi,
    pub floors: &'a Floors<'a>,
    pub members: &'a Members<'a>,
    pub stored: Option<&'a StoredLayout>,
}

impl Chooser<'_> {
    /// Also gives the hardware's sets the labels by which they are told apart.
    pub fn choose(&self, hardware: &mut Hardware<'_>, report: &mut Report) -> Choice {
        let flavors = &self.context.asked.flavors;
        let asked = flavors.asked_by();
        let stored = stored_pools(self.stored, flavors, asked.unwrap_or(FlavorsBy::Pool));
        let labels = PoolLabels {
            flavors,
            stored: &Vec::from_iter(stored.into_iter().flat_map(|pools| pools.values())),
            may_share_keys: self.may_share_keys(),
        };
        let mut unlabelled = labels.assign(&mut hardware.sets);
        unlabelled.retain(|&id| hardware.has_accelerators(&hardware.sets[id]));
        let choice = asked.map_or_else(|| self.default(hardware, &unlabelled, report), Choice::of);
        if let Some(why) =
            lacking_label(hardware, &unlabelled).filter(|_| choice.by == FlavorsBy::Pool)
        {
            let meanwhile = "until then those nodes share a flavor without labels, and jobs that need no \
                 accelerator can use its quota";
            report.add(Topic::Capacity, SUBJECT, Verdict::fallback(why).and(Some(meanwhile)));
        }
        if !choice.by.is_vendor() {
            hardware.forget_orphaned_devices();
        }
        choice
    }

    fn may_share_keys(&self) -> bool {
        self.context.capabilities.offers(Feature::SELECTORS_PER_FLAVOR)
    }

    fn default(
        &self,
        hardware: &Hardware<'_>,
        unlabelled: &[NodeSetId],
        report: &mut Report,
    ) -> Choice {
        let mut by_vendor = |verdict: Verdict| {
            let meanwhile = "until then there is one flavor for each vendor, and Kueue can admit a job that no node has room for";
            report.add(Topic::Capacity, SUBJECT, verdict.and(Some(meanwhile)));
            Choice::of(FlavorsBy::Vendor)
        };
        if let Some(why) = self.unfit_for_pools(hardware) {
            return by_vendor(Verdict::withheld(why).harmless());
        }
        let is_by_pool = self.stored.is_some_and(|stored| stored.by == FlavorsBy::Pool);
        if let Some(why) = lacking_label(hardware, unlabelled) {
            let waiting = self.while_booting(hardware, unlabelled).filter(|_| is_by_pool);
            return waiting.unwrap_or_else(|| by_vendor(Verdict::fallback(why)));
        }
        if is_by_pool {
            return Choice::of(FlavorsBy::Pool);
        }
        if let Some(harm) = self.harm_of_moving() {
            let why = why!(
                WouldDisrupt,
                "each node pool would get its own flavor in place of one for each vendor, but \
                 {harm}. Change that, or set flavors.by"
            );
            return by_vendor(Verdict::withheld(why).harmless());
        }
        // Accelerators that are away may come back without a label.
        let covered = self.members.live().flat_map(|queue| quotas(&queue.groups));
        let mut known = covered.map(|(_, quota)| quota.name.as_str()).chain(hardware.offered());
        let has_had_some =
            known.any(|name| Vendor::of_name(name).is_some() || hardware.is_accelerator(name));
        let is_seen = |set: &NodeSet<'_>| !set.is_orphaned() && hardware.has_accelerators(set);
        let are_away = has_had_some && !hardware.sets.iter().any(is_seen);
        let is_undecided =
            are_away || (hardware.nodes_unknown && self.members.live().next().is_some());
        Choice::of(if is_undecided { FlavorsBy::Vendor } else { FlavorsBy::Pool })
    }

    /// `Pool`, unless one node has gone without a label for longer than starting takes.
    fn while_booting(&self, hardware: &Hardware<'_>, unlabelled: &[NodeSetId]) -> Option<Choice> {
        let nodes = || unlabelled.iter().flat_map(|&id| &hardware.sets[id].nodes);
        let now = self.context.cluster.now;
        let known = self.stored?.unlabelled.clone();
        let known = known.filter(|known| nodes().any(|(name, _)| *name == known.name));
        let first = nodes().next()?.0.to_owned();
        let new = now.map(|now| UnlabelledNode { name: first, since: unix_seconds(now) });
        let choice = Choice { by: FlavorsBy::Pool, unlabelled: known.or(new) };
        let has_lasted = now.zip(choice.changes_at()).is_some_and(|(now, due)| now >= due);
        (!has_lasted).then_some(choice)
    }

    /// What would leave jobs without a flavor that has all that they ask for.
    fn unfit_for_pools(&self, hardware: &Hardware<'_>) -> Option<Why> {
        let is_of_no_pool = |name: &&str| !BASICS.contains(name) && *name != PODS;
        let mut floors =
            self.floors.iter().filter(|(_, floor)| floor.is_positive()).map(|(name, _)| *name);
        if let Some(name) = floors.find(is_of_no_pool) {
            return Some(why!(
                LabelMissing,
                "minimumQuota for {name} gives quota for nodes that do not exist yet, whose \
                 labels and size are unknown. Remove it to get a flavor for each node pool"
            ));
        }
        let limit = max_resources_per_group(self.context, self.api);
        if hardware.offered().count() > limit {
            return Some(why!(
                LimitExceeded,
                "the nodes offer more than {limit} resources, which is all that this Kueue takes \
                 in one resource group. Upgrade Kueue to get a flavor for each node pool"
            ));
        }
        let with_accelerators = hardware.sets.iter().filter(|set| hardware.has_accelerators(set));
        let mut groups = with_accelerators.filter_map(|set| Some(&hardware.groups.all[set.group?]));
        let own_key = self.context.asked.flavors.model_label.as_deref();
        let group = groups.find(|group| {
            let declares = |key: &str| group.template.labels.contains_key(key);
            let can_be_empty =
                matches!(group.bound, Bound::Nodes { least: 0, .. } | Bound::Totals(_));
            let is_labelled = model_keys(own_key, None).any(declares)
                || (self.may_share_keys() && POOL_LABELS.into_iter().any(declares));
            can_be_empty && !is_labelled
        })?;
        Some(why!(
            LabelMissing,
            "{} {} can scale to zero, and does not declare the model of its nodes. Add a model label, such as nvidia.com/gpu.product, to its template",
            group.kind,
            group.key
        ))
    }

    /// What of an administrator's rests on the flavors by vendor.
    fn harm_of_moving(&self) -> Option<String> {
        let (cluster, live) = (self.context.cluster, self.members.live());
        let is_listed = |name: &str| {
            live.clone().any(|queue| quotas(&queue.groups).any(|(flavor, _)| flavor == name))
        };
        let is_by_vendor = |name: &str| {
            Vendor::of_flavor(name).is_some() || (name == DEFAULT_FLAVOR && is_listed(name))
        };
        for team in self.context.asked.sharing.iter().flat_map(|sharing| &sharing.teams) {
            let mut named =
                team.guarantees.iter().filter_map(|guarantee| guarantee.flavor.as_deref());
            if let Some(flavor) = named.find(|name| is_by_vendor(name)) {
                return Some(format!(
                    "a guarantee of the team {} names the flavor {flavor}",
                    team.name
                ));
            }
        }
        if let Some(flavor) =
            live.clone().flat_map(|queue| &queue.checked_flavors).find(|name| is_by_vendor(name))
        {
            return Some(format!("an admission check names the flavor {flavor}"));
        }
        let mut flavors = cluster.flavors.iter().filter(|(key, _)| is_by_vendor(&key.name));
        if let Some((key, _)) =
            flavors.find(|(key, flavor)| is_edited(&flavor.fact) && is_listed(&key.name))
        {
            return Some(format!(
                "the flavor {key} has node labels, taints or tolerations of yours"
            ));
        }
        let others = cluster
            .cluster_queues
            .iter()
            .filter(|(key, _)| self.members.named(&key.name).is_none());
        let shares_flavors = |other: &ClusterQueue| {
            let cohort = &other.policies.cohort.value;
            !cohort.is_empty()
                && live.clone().any(|ours| ours.policies.cohort.value == *cohort)
                && quotas(&other.groups).any(|(name, _)| is_by_vendor(name) && is_listed(name))
        };
        let (key, _) = others.into_iter().find(|(_, other)| shares_flavors(&other.fact))?;
        Some(format!("ClusterQueue {key} borrows and lends quota in the vendors' flavors"))
    }
}

/// Whether it has more than the tolerations that we give a vendor's flavor.
fn is_edited(flavor: &Flavor) -> bool {
    let is_a_vendors = |key: &Option<String>| key.as_deref().and_then(Vendor::of_name).is_some();
    !flavor.node_labels.is_empty()
        || !flavor.node_taints.is_empty()
        || flavor.tolerations.iter().any(|toleration| !is_a_vendors(&toleration.key))
}

fn lacking_label(hardware: &Hardware<'_>, unlabelled: &[NodeSetId]) -> Option<Why> {
    let set = &hardware.sets[*unlabelled.first()?];
    let key = model_keys(None, set.vendor).next().unwrap_or_default();
    let group = set.group.map(|id| &hardware.groups.all[id]);
    let nodes = hardware.nodes_where(|id, _| unlabelled.contains(&id));
    let nodes = nodes.or(group.map(|group| format!("the nodes of {} {}", group.kind, group.key)))?;
    Some(why!(
        LabelMissing,
        "no label tells the accelerators of {nodes} apart. Give each the label {key}=MODEL, or name one that they have in flavors.modelLabel"
    ))
}
