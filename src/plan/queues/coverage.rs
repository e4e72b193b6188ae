//! Which resources our ClusterQueues cover, and in which resource group.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    floors::{self, Floors},
    hardware::{BASICS, Hardware},
    members::Members,
};
use crate::{
    api::{names::DEFAULT_FLAVOR, quota::FlavorsBy},
    cluster::facts::{ownership::Adoption, queues::ClusterQueue, quota_origins::Pool},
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
const MAX_COVERED_RESOURCES: usize = 256;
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
    let pods = quotas(&queue.groups).filter(|(_, quota)| quota.name == PODS);
    let cap = pods.map(|(_, quota)| quota.nominal_quota).max();
    queue.claim.adoption != Adoption::None && cap.is_some_and(|cap| cap != ANY_NUMBER_OF_PODS)
}

pub fn basics_first(name: &str) -> (usize, &str) {
    (BASICS.iter().position(|basic| *basic == name).unwrap_or(BASICS.len()), name)
}

pub struct Planner<'a> {
    pub context: &'a Context<'a>,
    pub api: QueueApi,
    pub by: FlavorsBy,
    pub hardware: &'a Hardware<'a>,
    pub floors: &'a Floors<'a>,
    pub members: &'a Members<'a>,
}

/// Each resource that our queues cover now, with its first flavor.
type Covered<'a> = BTreeMap<&'a str, &'a str>;

impl<'a> Planner<'a> {
    pub fn plan(&self, report: &mut Report) -> Coverage {
        let Self { context, api, hardware, floors, members, .. } = *self;
        let covers_pods =
            members.live().any(caps_pods) || !context.asked.flavors.topology.is_empty();
        let mut coverage = Coverage { covers_pods, ..Coverage::default() };
        let mut covered = self.covered();
        let only_from_floors =
            floors::only_from_floors(context, hardware, members, covered.keys().copied());
        for &name in &only_from_floors {
            if !(floors.contains_key(name) || self.is_in_use(name) || hardware.nodes_unknown) {
                covered.remove(name);
                coverage.leaving.insert(name.to_owned());
            }
        }

        let limit = max_resources_per_group(context, api);
        for name in self.by_importance(&covered) {
            let old_flavor = covered.get(name).copied();
            let vendor = self.vendor_of(name, old_flavor);
            let group = self.group_of(name, old_flavor, vendor);
            if !coverage.has_room(group, limit) {
                let why = why!(
                    LimitExceeded,
                    "the queues have no quota for {name}, so workloads that ask for it wait. A \
                     resource group covers at most {limit} resources"
                );
                let verdict = Verdict::withheld(why).blocking_if(floors.contains_key(name));
                report.add(Topic::Quota, name, verdict);
                continue;
            }
            let is_new = old_flavor.is_none() && !hardware.offers(name) && !BASICS.contains(&name);
            if is_new || only_from_floors.contains(name) {
                coverage.minimum_quota_only.insert(name.to_owned());
            }
            coverage.groups.entry(group).or_default().push(name.to_owned());
            coverage.group_of.insert(name.to_owned(), group);
            if let Some(vendor) = vendor {
                coverage.vendors.insert(name.to_owned(), vendor);
            }
        }
        for resources in coverage.groups.values_mut() {
            resources.sort_by(|a, b| basics_first(a).cmp(&basics_first(b)));
        }
        coverage
    }

    fn covered(&self) -> Covered<'a> {
        let mut covered = Covered::new();
        for group in self.members.live().flat_map(|queue| &queue.groups) {
            let Some(flavor) = group.flavors.first() else { continue };
            for name in group.covered_resources.iter().filter(|name| *name != PODS) {
                covered.entry(name).or_insert(&flavor.name);
            }
        }
        covered
    }

    fn is_in_use(&self, resource: &str) -> bool {
        self.members.live().any(|queue| queue.in_use.contains(resource))
    }

    /// The resources to cover. Where Kueue takes too few, the last are left out.
    fn by_importance(&self, covered: &Covered<'a>) -> Vec<&'a str> {
        let with_floor = self.floors.keys().copied().filter(|name| *name != PODS);
        let mut names = Vec::from(BASICS);
        names.extend(covered.keys().copied().chain(self.hardware.offered()).chain(with_floor));
        names.sort_by_key(|name| {
            let (rank, _) = basics_first(name);
            (rank, !covered.contains_key(name), !self.floors.contains_key(name), *name)
        });
        names.dedup();
        names
    }

    fn vendor_of(&self, resource: &str, old_flavor: Option<&str>) -> Option<&'static Vendor> {
        let counted = self.hardware.resources.get(resource).and_then(|total| total.vendor);
        let vendor = counted.or(Vendor::of_name(resource));
        if let Some(stored) = self.members.stored_layout() {
            let remembered = stored.vendors.get(resource);
            return remembered.and_then(|flavor| Vendor::of_flavor(flavor)).or(vendor);
        }
        // An upgrade must not move a resource that is in use to another flavor.
        if old_flavor == Some(DEFAULT_FLAVOR) && self.by.is_vendor() && self.is_in_use(resource) {
            return None;
        }
        old_flavor.and_then(Vendor::of_flavor).or(vendor)
    }

    fn group_of(
        &self,
        resource: &str,
        old_flavor: Option<&str>,
        vendor: Option<&'static Vendor>,
    ) -> GroupOf {
        match self.by {
            FlavorsBy::Pool if is_nodeless(self.hardware, resource, old_flavor) => {
                GroupOf::NodelessDevices
            }
            FlavorsBy::Pool => GroupOf::Rest,
            FlavorsBy::Model | FlavorsBy::Vendor => vendor.map_or(GroupOf::Rest, GroupOf::Vendor),
        }
    }
}

impl Coverage {
    fn has_room(&self, group: GroupOf, max_per_group: usize) -> bool {
        let for_pods = usize::from(self.covers_pods);
        let mut in_group = self.groups.get(&group).map_or(0, Vec::len);
        if group == GroupOf::Rest {
            in_group += for_pods;
        }
        self.group_of.len() + for_pods < MAX_COVERED_RESOURCES && in_group < max_per_group
    }
}

/// Whether only devices of no one node stand behind it, or did when there last were any.
fn is_nodeless(hardware: &Hardware<'_>, resource: &str, flavor: Option<&str>) -> bool {
    let is_offered = |nodeless| {
        let mut terms =
            hardware.sets.iter().filter(|set| set.nodeless == nodeless).flat_map(|set| &set.terms);
        terms.any(|(name, terms)| **name == *resource && terms.exists())
    };
    (flavor == Some(NODELESS_FLAVOR) || is_offered(true)) && !is_offered(false)
}

pub fn max_resources_per_group(context: &Context<'_>, api: QueueApi) -> usize {
    let crd = context.cluster.cluster_queue_crd.only();
    let by_schema = crd.and_then(|crd| {
        crd.fact.schema(api.version())?.at("spec.resourceGroups.*.coveredResources")?.max_items
    });
    by_schema.unwrap_or(if context.capabilities.has(LARGER_GROUPS_SINCE) { 64 } else { 16 })
}
