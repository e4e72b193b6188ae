//! Which resources our ClusterQueues cover, and in which resource group.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    floors::{self, Floors},
    hardware::{BASICS, Hardware},
    members::Members,
};
use crate::{
    api::{names::DEFAULT_FLAVOR, quota::FlavorsBy},
    cluster::facts::{
        ownership::Adoption,
        queues::ClusterQueue,
        quota_origins::{Pool, StoredLayout},
    },
    k8s::{quantity::Quantity, release::Release},
    kueue::{queues::QueueApi, resource_groups::quotas},
    plan::{
        context::Context,
        report::{Report, Topic, Verdict, why},
    },
    quota::{accelerator::Vendor, node_sets::PODS, pools::NODELESS_FLAVOR},
};

/// With a topology, Kueue admits no pod set that gets no flavor, and one without requests gets a
/// flavor only by `pods`. This many are no cap.
pub const ANY_NUMBER_OF_PODS: Quantity = Quantity::units(1_000_000);
const MOST_RESOURCES_IN_ALL: usize = 256;
const LARGER_GROUPS_SINCE: Release = Release::new(1, 2);

/// What tells one resource group from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GroupOf {
    /// Whatever is in no other group.
    Rest,
    Vendor(&'static Vendor),
    NodelessDevices,
}

impl GroupOf {
    pub fn vendor(self) -> Option<&'static Vendor> {
        if let Self::Vendor(vendor) = self { Some(vendor) } else { None }
    }

    /// The pool of its flavor without labels.
    pub fn unlabelled(self) -> Pool {
        match self {
            Self::NodelessDevices => Pool::nodeless(),
            other => Pool::unlabelled(other.vendor()),
        }
    }
}

#[derive(Debug, Default)]
pub struct Coverage {
    /// `pods` is in none: whether it is covered is each queue's own affair.
    pub groups: BTreeMap<GroupOf, Vec<String>>,
    pub group_of: BTreeMap<String, GroupOf>,
    /// The covered resources that are accelerators.
    pub vendors: BTreeMap<String, &'static Vendor>,
    pub minimum_quota_only: BTreeSet<String>,
    /// Resources that are covered now, and will not be.
    pub leaving: BTreeSet<String>,
    /// One of the queues may cover pods, which takes a place in the first group.
    pub covers_pods: bool,
}

/// Whether the queue keeps a cap on pods. Only an adopted one can have been given one on purpose.
pub fn caps_pods(queue: &ClusterQueue) -> bool {
    let pods = quotas(&queue.groups).filter(|(_, it)| it.name == PODS);
    let most = pods.map(|(_, it)| it.nominal_quota).max();
    queue.claim.adoption != Adoption::None && most.is_some_and(|cap| cap != ANY_NUMBER_OF_PODS)
}

pub fn basics_first(name: &str) -> (usize, &str) {
    (BASICS.iter().position(|basic| *basic == name).unwrap_or(BASICS.len()), name)
}

impl Coverage {
    pub fn plan(
        context: &Context<'_>,
        (api, by): (QueueApi, FlavorsBy),
        hardware: &Hardware<'_>,
        floors: &Floors<'_>,
        (members, stored): (&Members<'_>, Option<&StoredLayout>),
        report: &mut Report,
    ) -> Self {
        let covers_pods =
            members.live().any(caps_pods) || !context.asked.flavors.topology.is_empty();
        let mut coverage = Self { covers_pods, ..Self::default() };
        // Each resource that is covered now, with its first flavor.
        let mut covered: BTreeMap<&str, &str> = BTreeMap::new();
        for group in members.live().flat_map(|queue| &queue.groups) {
            for (name, flavor) in
                group.covered_resources.iter().filter_map(|it| Some((it, group.flavors.first()?)))
            {
                covered.entry(name).or_insert(&flavor.name);
            }
        }
        covered.remove(PODS);
        let is_in_use = |name: &str| members.live().any(|queue| queue.in_use.contains(name));
        let only_from_floors =
            floors::only_from_floors(context, hardware, members, covered.keys().copied());
        for &name in &only_from_floors {
            if !(floors.contains_key(name) || is_in_use(name) || hardware.unseen) {
                covered.remove(name);
                coverage.leaving.insert(name.to_owned());
            }
        }
        let wanted = hardware.offered().chain(floors.keys().copied().filter(|name| *name != PODS));
        let mut names: Vec<&str> =
            BASICS.into_iter().chain(covered.keys().copied()).chain(wanted).collect();
        names.sort_by_key(|name| {
            (basics_first(name).0, !covered.contains_key(name), !floors.contains_key(name), *name)
        });
        names.dedup();

        let most = most_resources(context, api);
        for name in names {
            let old = covered.get(name).copied();
            let vendor =
                hardware.stocks.get(name).and_then(|it| it.vendor).or(Vendor::of_name(name));
            let vendor = match (stored, old) {
                (Some(stored), _) => {
                    stored.vendors.get(name).and_then(|it| Vendor::of_flavor(it)).or(vendor)
                }
                // An upgrade must not move a resource that is in use to another flavor.
                (None, Some(DEFAULT_FLAVOR)) if by.is_vendor() && is_in_use(name) => None,
                (None, old) => old.and_then(Vendor::of_flavor).or(vendor),
            };
            let group = match by {
                FlavorsBy::Pool if is_nodeless(hardware, name, old) => GroupOf::NodelessDevices,
                FlavorsBy::Pool => GroupOf::Rest,
                _ => vendor.map_or(GroupOf::Rest, GroupOf::Vendor),
            };
            let reserved = usize::from(coverage.covers_pods);
            let in_group = coverage.groups.get(&group).map_or(0, Vec::len)
                + if group == GroupOf::Rest { reserved } else { 0 };
            if coverage.group_of.len() + reserved >= MOST_RESOURCES_IN_ALL || in_group >= most {
                let why = why!(
                    LimitExceeded,
                    "a resource group covers at most {most} resources, so workloads that ask for {name} wait"
                );
                let verdict = Verdict::withheld(why).vital_if(floors.contains_key(name));
                report.add(Topic::Quota, name, verdict);
                continue;
            }
            let is_new = old.is_none() && !hardware.offers(name) && !BASICS.contains(&name);
            if is_new || only_from_floors.contains(name) {
                coverage.minimum_quota_only.insert(name.to_owned());
            }
            coverage.groups.entry(group).or_default().push(name.to_owned());
            coverage.group_of.insert(name.to_owned(), group);
            coverage.vendors.extend(vendor.map(|vendor| (name.to_owned(), vendor)));
        }
        for resources in coverage.groups.values_mut() {
            resources.sort_by(|a, b| basics_first(a).cmp(&basics_first(b)));
        }
        coverage
    }
}

/// Whether only devices of no one node stand behind it, or did when there last were any.
fn is_nodeless(hardware: &Hardware<'_>, resource: &str, flavor: Option<&str>) -> bool {
    let has_it = |nodeless| {
        let mut terms =
            hardware.sets.iter().filter(|set| set.nodeless == nodeless).flat_map(|set| &set.terms);
        terms.any(|(name, terms)| **name == *resource && terms.exists())
    };
    (flavor == Some(NODELESS_FLAVOR) || has_it(true)) && !has_it(false)
}

pub fn most_resources(context: &Context<'_>, api: QueueApi) -> usize {
    let crd = context.cluster.cluster_queue_crd.only();
    let by_schema = crd.and_then(|crd| {
        crd.fact.schema(api.version())?.at("spec.resourceGroups.*.coveredResources")?.max_items
    });
    by_schema.unwrap_or(if context.capabilities.has(LARGER_GROUPS_SINCE) { 64 } else { 16 })
}
