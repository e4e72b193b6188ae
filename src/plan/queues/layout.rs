//! The flavors of each resource group, in the order in which Kueue tries them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    coverage::{Coverage, GroupOf},
    floors::Floors,
    hardware::Hardware,
    is_handed_over,
    members::Members,
};
use crate::{
    api::quota::{Flavors, FlavorsBy},
    cluster::{
        facts::quota_origins::{Pool, StoredLayout},
        history::NodeFlavors,
    },
    k8s::node::OS_LABEL,
    kueue::{capabilities::Feature, queues::QueueApi},
    plan::{
        context::Context,
        report::{Report, Topic, Verdict, why},
    },
    quota::{
        accelerator::{Vendor, model_of},
        node_sets::NodeSet,
        pools::{self, PoolCapacity},
    },
    text::some_of,
};

/// Kueue's limit on flavors times resources.
const MAX_PAIRS_PER_GROUP: usize = 512;

#[derive(Debug)]
pub struct Flavor {
    pub name: String,
    /// Its name without the suffix that a topology adds.
    pub base_name: String,
    pub pool: Pool,
    pub capacity: PoolCapacity,
}

#[derive(Debug)]
pub struct Group<'a> {
    pub of: GroupOf,
    pub resources: &'a [String],
    pub flavors: Vec<Flavor>,
    pub max_flavors: usize,
}

pub struct Layout<'a> {
    pub groups: Vec<Group<'a>>,
    /// In one ClusterQueue, over all groups.
    pub max_flavors: usize,
    /// The settings differ from those that made the live flavors.
    pub is_new: bool,
    pub by: FlavorsBy,
    rules: Rules<'a>,
    /// Pools that share another's flavor.
    merged: BTreeMap<Pool, Pool>,
}

/// What decides in which pool a node's resources count.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub by: FlavorsBy,
    pub flavors: &'a Flavors,
    pub coverage: &'a Coverage,
    pub has_topology: bool,
}

pub struct Planner<'a> {
    pub context: &'a Context<'a>,
    pub api: QueueApi,
    pub hardware: &'a Hardware<'a>,
    pub floors: &'a Floors<'a>,
    pub members: &'a Members<'a>,
    pub stored: Option<&'a StoredLayout>,
}

/// A pool within its resource group.
type PoolKey = (GroupOf, Pool);
type Pools = BTreeMap<PoolKey, PoolCapacity>;

impl<'a> Rules<'a> {
    /// The labels without which Kueue places no job on a node, so that it counts in no pool.
    pub fn required_labels(&self) -> Vec<&'a str> {
        if !self.has_topology {
            return Vec::new();
        }
        self.flavors.topology.iter().map(String::as_str).chain([OS_LABEL]).collect()
    }

    /// Where a set's resource counts, if it is covered.
    fn pool_of(&self, set: &NodeSet<'_>, resource: &str) -> Option<PoolKey> {
        let group = *self.coverage.group_of.get(resource)?;
        if self.required_labels().iter().any(|key| set.label(key).is_none()) {
            return None;
        }
        let pool = match self.by {
            FlavorsBy::Pool if !set.nodeless => Pool::of_nodes(set, set.vendor, self.flavors),
            FlavorsBy::Model => Pool::of_model(set, group.vendor(), self.flavors),
            FlavorsBy::Pool | FlavorsBy::Vendor => group.unlabelled(),
        };
        Some((group, pool))
    }

    /// The flavor without labels that can take a pool's place.
    fn unlabelled(&self, group: GroupOf, capacity: &PoolCapacity) -> Pool {
        let vendors = capacity.terms.keys().filter_map(|name| self.coverage.vendors.get(name));
        match (self.by, group) {
            (FlavorsBy::Pool, GroupOf::Rest) => Pool::unlabelled(vendors.min().copied()),
            _ => group.unlabelled(),
        }
    }

    /// Where a floor for `resource` adds what is lacking. Under `Pool` a job takes its cpu from the
    /// flavor of its accelerator, so the other floors follow one for an accelerator.
    fn pool_of_floor(&self, resource: &str, floors: &Floors<'_>) -> Option<PoolKey> {
        let group = *self.coverage.group_of.get(resource)?;
        let mut names = [resource].into_iter().chain(floors.keys().copied());
        let vendor = names.find_map(|name| self.coverage.vendors.get(name).copied());
        match (self.by, group) {
            (FlavorsBy::Pool, GroupOf::Rest) => Some((group, Pool::unlabelled(vendor))),
            _ => Some((group, group.unlabelled())),
        }
    }

    /// Work that needs no accelerator tries other pools first, and a flavor that selects less comes later.
    fn rank<'f>(&self, flavor: &'f Flavor) -> impl Ord + use<'a, 'f> {
        let Flavor { pool, capacity, base_name, .. } = flavor;
        let accelerated = pool.vendor.is_some()
            || model_of(None, None, |key| pool.labels.get(key).map(String::as_str)).is_some()
            || capacity.terms.keys().any(|name| self.coverage.vendors.contains_key(name));
        (accelerated, pool.model(self.flavors).is_none(), Reverse(pool.labels.len()), base_name)
    }
}

impl<'a> Planner<'a> {
    pub fn plan(&self, rules: Rules<'a>, report: &mut Report) -> Layout<'a> {
        let Self { context, stored, .. } = *self;
        let known = stored_pools(stored, rules.flavors, rules.by);
        let is_new = if rules.by.is_vendor() { stored.is_some() } else { known.is_none() };
        let none = BTreeMap::new();
        let known = known.unwrap_or(&none);
        let mut pools = self.pools(&rules, known);

        let coverage = rules.coverage;
        let group = |(&of, resources): (&GroupOf, &'a Vec<String>)| {
            let width = resources.len() + usize::from(coverage.covers_pods && of == GroupOf::Rest);
            Group { of, resources, flavors: Vec::new(), max_flavors: MAX_PAIRS_PER_GROUP / width }
        };
        let groups = coverage.groups.iter().map(group).collect();
        let (max_flavors, merged) = (self.max_flavors(), BTreeMap::new());
        let mut layout = Layout { groups, max_flavors, is_new, by: rules.by, rules, merged };
        let is_held = |pool: &Pool| {
            let name = known.iter().find(|(_, other)| *other == pool).map(|(name, _)| name);
            let name = name.map(|name| {
                stored.and_then(|stored| stored.with_topology.get(name)).unwrap_or(name)
            });
            let mut in_use = self.members.live().flat_map(|queue| &queue.flavors_in_use);
            name.is_some_and(|name| in_use.any(|used| **used == *name))
        };
        layout.merge_smallest(&mut pools, is_held, report);

        let is_taken = |name: &str, pool: &Pool| {
            context.cluster.flavors.named(name).found().is_some_and(|live| {
                let is_offered = is_handed_over(context, live.fact.claim);
                live.fact.topology.is_some()
                    || (live.fact.node_labels != pool.labels && !is_offered)
            })
        };
        let names =
            pools::names(pools.keys().map(|(_, pool)| pool), rules.flavors, known, is_taken);
        for (((of, pool), capacity), name) in pools.into_iter().zip(names) {
            if let Some(group) = layout.groups.iter_mut().find(|group| group.of == of) {
                group.flavors.push(Flavor { base_name: name.clone(), name, pool, capacity });
            }
        }
        for group in &mut layout.groups {
            group.flavors.sort_by(|a, b| rules.rank(a).cmp(&rules.rank(b)));
        }
        layout
    }

    /// With more flavors than a LocalQueue's status takes, Kueue could write no such status.
    fn max_flavors(&self) -> usize {
        let crd = self.context.cluster.local_queue_crd.only();
        let by_schema = crd.and_then(|crd| {
            crd.fact.schema(self.api.version())?.at("status.flavorsReservation")?.max_items
        });
        let is_longer = self.context.capabilities.offers(Feature::LONGER_QUEUE_STATUS);
        by_schema.unwrap_or(if is_longer { 64 } else { 16 }).min(64)
    }

    /// Those of the nodes, those that are `known` from before, and those that a floor needs.
    fn pools(&self, rules: &Rules<'_>, known: &BTreeMap<String, Pool>) -> Pools {
        let (hardware, floors, coverage) = (self.hardware, self.floors, rules.coverage);
        let mut pools = Pools::new();
        for (id, set) in hardware.sets.iter_enumerated() {
            for (name, terms) in set.terms.iter().filter(|(_, terms)| terms.exists()) {
                let Some(pool) = rules.pool_of(set, name) else { continue };
                let capacity = pools.entry(pool).or_default();
                capacity.sets.insert(id);
                *capacity.terms.entry(name.to_string()).or_default() += *terms;
            }
        }
        let kept = known.values().filter_map(|pool| {
            let is_its_group = |group: &&GroupOf| match rules.by {
                FlavorsBy::Pool => {
                    (**group == GroupOf::NodelessDevices) == (*pool == Pool::nodeless())
                }
                _ => group.unlabelled().vendor == pool.vendor,
            };
            Some((*coverage.groups.keys().find(is_its_group)?, pool.clone()))
        });
        let total = |name: &str| {
            hardware.resources.get(name).map(|counted| counted.total).unwrap_or_default()
        };
        let lacking = floors.iter().filter(|(name, floor)| **floor > total(name));
        for pool in kept {
            pools.entry(pool).or_default();
        }
        for pool in lacking.filter_map(|(name, _)| rules.pool_of_floor(name, floors)) {
            pools.entry(pool).or_default().has_floor = true;
        }
        for &group in coverage.groups.keys() {
            if pools.keys().all(|(other, _)| *other != group) {
                pools.entry((group, group.unlabelled())).or_default();
            }
        }
        pools
    }
}

impl<'a> Layout<'a> {
    /// Past Kueue's limits, pools without nodes go, and then the smallest share a flavor without labels.
    fn merge_smallest(
        &mut self,
        pools: &mut Pools,
        is_held: impl Fn(&Pool) -> bool,
        report: &mut Report,
    ) {
        let candidates = self.merge_order(pools, is_held);
        let mut counts = BTreeMap::<GroupOf, usize>::new();
        for (group, _) in pools.keys() {
            *counts.entry(*group).or_default() += 1;
        }
        let mut sharing = Vec::new();
        for (of, pool) in candidates {
            let is_full = |group: &Group<'_>| group.of == of && counts[&of] > group.max_flavors;
            if pools.len() <= self.max_flavors && !self.groups.iter().any(is_full) {
                continue;
            }
            let before = pools.len();
            let capacity = pools.remove(&(of, pool.clone())).unwrap_or_default();
            if !capacity.sets.is_empty() {
                let into = self.rules.unlabelled(of, &capacity);
                pools.entry((of, into.clone())).or_default().absorb(capacity);
                sharing.push(Vec::from_iter(pool.labels.values().cloned()).join("/"));
                self.merged.insert(pool, into);
            }
            counts.entry(of).and_modify(|count| *count -= before - pools.len());
        }
        if !sharing.is_empty() {
            let why = why!(
                LimitExceeded,
                "there are more node pools than Kueue takes flavors: at most {} in a queue, and \
                 {MAX_PAIRS_PER_GROUP} pairs of flavor and resource in a group. So the {} \
                 smallest pools share a flavor without labels: {}",
                self.max_flavors,
                sharing.len(),
                some_of(sharing, 8)
            );
            report.add(Topic::Capacity, "flavors", Verdict::fallback(why));
        }
    }

    /// The pools that may lose their flavor, first to last.
    fn merge_order(&self, pools: &Pools, is_held: impl Fn(&Pool) -> bool) -> Vec<PoolKey> {
        let group_has_nodes = |group: GroupOf| {
            pools.iter().any(|((of, _), capacity)| *of == group && !capacity.sets.is_empty())
        };
        // A flavor without labels is what others merge into, and what a floor adds to.
        let may_go = |((of, pool), capacity): &(&PoolKey, &PoolCapacity)| {
            !pool.labels.is_empty()
                || (capacity.sets.is_empty() && !capacity.has_floor && group_has_nodes(*of))
        };
        let mut candidates: Vec<_> = pools.iter().filter(may_go).collect();
        candidates.sort_by_cached_key(|&(key @ (_, pool), capacity)| {
            let has_nodes = !capacity.sets.is_empty();
            let size = capacity.size(|name| self.rules.coverage.vendors.contains_key(name));
            (has_nodes, !has_nodes && is_held(pool), size, Reverse(key))
        });
        candidates.into_iter().map(|(key, _)| key.clone()).collect()
    }

    pub fn flavors(&self) -> impl Iterator<Item = &Flavor> + Clone {
        self.groups.iter().flat_map(|group| &group.flavors)
    }

    fn named(&self, (of, pool): PoolKey) -> Option<&str> {
        let pool = self.merged.get(&pool).unwrap_or(&pool);
        let mut flavors =
            self.groups.iter().filter(|group| group.of == of).flat_map(|group| &group.flavors);
        flavors.find(|flavor| flavor.pool == *pool).map(|flavor| flavor.name.as_str())
    }

    /// For each resource that a set has, the flavor under which it counts.
    pub fn flavors_of(&self, set: &NodeSet<'_>) -> NodeFlavors {
        let named = set.offered().filter_map(|name| {
            Some((name.to_owned(), self.named(self.rules.pool_of(set, name)?)?.to_owned()))
        });
        named.collect()
    }

    pub fn flavor_of_floor(&self, resource: &str, floors: &Floors<'_>) -> Option<&str> {
        self.named(self.rules.pool_of_floor(resource, floors)?)
    }

    /// What a later plan needs to know of it. Flavors by vendor need nothing.
    pub fn stored(&self) -> Option<Box<StoredLayout>> {
        let Rules { by, flavors, coverage, .. } = self.rules;
        let not_told_by_name =
            coverage.vendors.iter().filter(|(name, vendor)| Vendor::of_name(name) != Some(vendor));
        let suffixed = self.flavors().filter(|flavor| flavor.name != flavor.base_name);
        let stored = StoredLayout {
            pools: self
                .flavors()
                .map(|flavor| (flavor.base_name.clone(), flavor.pool.clone()))
                .collect(),
            with_topology: suffixed
                .map(|flavor| (flavor.base_name.clone(), flavor.name.clone()))
                .collect(),
            vendors: not_told_by_name
                .map(|(name, vendor)| (name.clone(), vendor.flavor.to_owned()))
                .collect(),
            by,
            model_label: flavors.model_label.clone(),
            labels: flavors.labels.iter().cloned().collect(),
            unlabelled: None,
            autoscaler: None,
        };
        (!by.is_vendor()).then(|| Box::new(stored))
    }
}

/// The pools that these same settings have produced so far, by name.
pub fn stored_pools<'a>(
    stored: Option<&'a StoredLayout>,
    flavors: &Flavors,
    by: FlavorsBy,
) -> Option<&'a BTreeMap<String, Pool>> {
    let labels = BTreeSet::from_iter(flavors.labels.iter().cloned());
    let is_alike = |stored: &&StoredLayout| {
        (stored.by, &stored.model_label, &stored.labels) == (by, &flavors.model_label, &labels)
    };
    stored.filter(is_alike).map(|stored| &stored.pools)
}
