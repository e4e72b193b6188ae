//! The flavors of each resource group, in the order in which Kueue tries them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    coverage::{Coverage, GroupOf, LARGER_GROUPS_SINCE},
    floors::Floors,
    hardware::Hardware,
    is_handed_over,
};
use crate::{
    api::quota::{Flavors, FlavorsBy},
    cluster::{
        facts::quota_origins::{Pool, StoredLayout},
        history::NodeFlavors,
    },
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

/// Of a flavor and a resource, in one resource group.
const MOST_PAIRS: usize = 512;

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
    /// The most flavors that it may list.
    pub room: usize,
}

pub struct Layout<'a> {
    pub groups: Vec<Group<'a>>,
    /// The most flavors that a ClusterQueue may list.
    pub room: usize,
    /// The settings differ from those that made the live flavors.
    pub is_new: bool,
    rules: Rules<'a>,
    /// Pools that share another's flavor.
    merged: BTreeMap<Pool, Pool>,
}

struct Rules<'a> {
    flavors: &'a Flavors,
    coverage: &'a Coverage,
}

type Pools = BTreeMap<(GroupOf, Pool), PoolCapacity>;

impl Rules<'_> {
    /// Where a set's resource counts, if it is covered.
    fn pool_of(&self, set: &NodeSet<'_>, resource: &str) -> Option<(GroupOf, Pool)> {
        let group = *self.coverage.group_of.get(resource)?;
        let pool = match self.flavors.by {
            FlavorsBy::Pool if set.nodeless => group.unlabelled(),
            FlavorsBy::Pool => Pool::of_nodes(set, self.vendor_of(set), self.flavors),
            _ => Pool::of_resource(set, group.vendor(), self.flavors),
        };
        Some((group, pool))
    }

    /// A node whose device plugin is not up yet may still show its vendor by a taint.
    fn vendor_of(&self, set: &NodeSet<'_>) -> Option<&'static Vendor> {
        let offered = set.terms.iter().filter(|(_, terms)| terms.exists());
        (offered.filter_map(|(name, _)| self.coverage.vendors.get(name.as_str()).copied()).min())
            .or(set.expected_vendor)
            .or_else(|| set.taints.iter().find_map(|taint| Vendor::of_name(&taint.key)))
    }

    /// The flavor without labels that can take a pool's place.
    fn unlabelled(&self, group: GroupOf, capacity: &PoolCapacity) -> Pool {
        let vendors = capacity.terms.keys().filter_map(|name| self.coverage.vendors.get(name));
        match (self.flavors.by, group) {
            (FlavorsBy::Pool, GroupOf::Rest) => Pool::unlabelled(vendors.min().copied()),
            _ => group.unlabelled(),
        }
    }

    /// Where a floor for `resource` adds what is lacking. Under `Pool` a job takes its cpu from the
    /// flavor of its accelerator, so the other floors follow one for an accelerator.
    fn pool_of_floor(&self, resource: &str, floors: &Floors<'_>) -> Option<(GroupOf, Pool)> {
        let group = *self.coverage.group_of.get(resource)?;
        let mut names = [resource].into_iter().chain(floors.keys().copied());
        let vendor = names.find_map(|name| self.coverage.vendors.get(name).copied());
        match (self.flavors.by, group) {
            (FlavorsBy::Pool, GroupOf::Rest) => Some((group, Pool::unlabelled(vendor))),
            _ => Some((group, group.unlabelled())),
        }
    }

    /// Work that needs no accelerator tries other pools first, and a flavor that selects less comes later.
    fn rank<'f>(&self, flavor: &'f Flavor) -> impl Ord + use<'f> {
        let Flavor { pool, capacity, base_name, .. } = flavor;
        let accelerated = pool.vendor.is_some()
            || model_of(None, None, |key| pool.labels.get(key).map(String::as_str)).is_some()
            || capacity.terms.keys().any(|name| self.coverage.vendors.contains_key(name));
        (accelerated, pool.model(self.flavors).is_none(), Reverse(pool.labels.len()), base_name)
    }
}

impl<'a> Layout<'a> {
    pub fn plan(
        context: &Context<'a>,
        hardware: &Hardware<'_>,
        coverage: &'a Coverage,
        floors: &Floors<'_>,
        stored: Option<&StoredLayout>,
        report: &mut Report,
    ) -> Self {
        let rules = Rules { flavors: &context.asked.flavors, coverage };
        let is_new = stored.map(settings_of)
            != Some(settings(rules.flavors)).filter(|it| !it.by.is_vendor());
        let none = BTreeMap::new();
        let stored = stored.filter(|_| !is_new).map_or(&none, |stored| &stored.pools);

        let mut pools = Pools::new();
        for (index, set) in hardware.sets.iter().enumerate() {
            for (name, terms) in set.terms.iter().filter(|(_, terms)| terms.exists()) {
                let Some(pool) = rules.pool_of(set, name) else { continue };
                let capacity = pools.entry(pool).or_default();
                capacity.sets.insert(index);
                *capacity.terms.entry(name.to_string()).or_default() += *terms;
            }
        }
        let kept = stored.values().filter_map(|pool| {
            let is_its = |group: &&GroupOf| match rules.flavors.by {
                FlavorsBy::Pool => {
                    (**group == GroupOf::NodelessDevices) == (*pool == Pool::nodeless())
                }
                _ => group.unlabelled().vendor == pool.vendor,
            };
            Some((*coverage.groups.keys().find(is_its)?, pool.clone()))
        });
        let total =
            |name: &str| hardware.stocks.get(name).map(|stock| stock.total).unwrap_or_default();
        let lacking = floors.iter().filter(|(name, floor)| **floor > total(name));
        for pool in kept.chain(lacking.filter_map(|(name, _)| rules.pool_of_floor(name, floors))) {
            pools.entry(pool).or_default();
        }
        for &group in coverage.groups.keys() {
            if pools.keys().all(|(other, _)| *other != group) {
                pools.entry((group, group.unlabelled())).or_default();
            }
        }

        let room = if context.capabilities.has(LARGER_GROUPS_SINCE) { 64 } else { 16 };
        let group = |(&of, resources): (&GroupOf, &'a Vec<String>)| {
            let width = resources.len() + usize::from(coverage.caps_pods && of == GroupOf::Rest);
            Group { of, resources, flavors: Vec::new(), room: MOST_PAIRS / width }
        };
        let groups = coverage.groups.iter().map(group).collect();
        let mut layout = Self { groups, room, is_new, rules, merged: BTreeMap::new() };
        layout.merge_smallest(&mut pools, report);

        let is_taken = |name: &str, pool: &Pool| {
            context.cluster.flavors.named(name).is_some_and(|live| {
                let is_offered = is_handed_over(context, live.fact.claim);
                live.fact.topology.is_some()
                    || (live.fact.node_labels != pool.labels && !is_offered)
            })
        };
        let names =
            pools::names(pools.keys().map(|it| &it.1), layout.rules.flavors, stored, is_taken);
        for (((of, pool), capacity), name) in pools.into_iter().zip(names) {
            let group = layout.groups.iter_mut().filter(|group| group.of == of);
            let flavor = Flavor { base_name: name.clone(), name, pool, capacity };
            group.zip([flavor]).for_each(|(group, flavor)| group.flavors.push(flavor));
        }
        for group in &mut layout.groups {
            group.flavors.sort_by(|a, b| layout.rules.rank(a).cmp(&layout.rules.rank(b)));
        }
        layout
    }

    /// Past Kueue's limits, the smallest pools share a flavor without labels.
    fn merge_smallest(&mut self, pools: &mut Pools, report: &mut Report) {
        let size =
            |it: &PoolCapacity| it.size(|name| self.rules.coverage.vendors.contains_key(name));
        let labelled = pools.iter().filter(|((_, pool), _)| !pool.labels.is_empty());
        let mut candidates: Vec<_> =
            labelled.map(|(id, it)| (size(it), Reverse(id.clone()))).collect();
        candidates.sort();
        let mut counts = BTreeMap::<GroupOf, usize>::new();
        pools.keys().for_each(|(group, _)| *counts.entry(*group).or_default() += 1);
        let mut sharing = Vec::new();
        for (_, Reverse((of, pool))) in candidates {
            let is_full = |group: &Group<'_>| group.of == of && counts[&of] > group.room;
            if pools.len() <= self.room && !self.groups.iter().any(is_full) {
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
                "a ClusterQueue takes at most {} flavors, and a resource group {MOST_PAIRS} pairs of flavor \
                 and resource, so the {} smallest pools share a flavor without labels: {}",
                self.room,
                sharing.len(),
                some_of(sharing, 8)
            );
            report.add(Topic::Capacity, "flavors", Verdict::fallback(why));
        }
    }

    pub fn flavors(&self) -> impl Iterator<Item = &Flavor> + Clone {
        self.groups.iter().flat_map(|group| &group.flavors)
    }

    fn named(&self, (of, pool): (GroupOf, Pool)) -> Option<&str> {
        let pool = self.merged.get(&pool).unwrap_or(&pool);
        let mut flavors = self.groups.iter().filter(|it| it.of == of).flat_map(|it| &it.flavors);
        flavors.find(|flavor| flavor.pool == *pool).map(|flavor| flavor.name.as_str())
    }

    /// For each resource that a set has, the flavor under which it counts.
    pub fn flavors_of(&self, set: &NodeSet<'_>) -> NodeFlavors {
        let offered = set.terms.iter().filter(|(_, terms)| terms.exists());
        let named = offered.filter_map(|(name, _)| {
            Some((name.to_string(), self.named(self.rules.pool_of(set, name)?)?.to_owned()))
        });
        NodeFlavors::new(named.collect())
    }

    pub fn flavor_of_floor(&self, resource: &str, floors: &Floors<'_>) -> Option<&str> {
        self.named(self.rules.pool_of_floor(resource, floors)?)
    }

    /// What a later plan needs to know of it. Flavors by vendor need nothing.
    pub fn stored(&self) -> Option<Box<StoredLayout>> {
        let Rules { flavors, coverage } = self.rules;
        let untold = coverage.vendors.iter().filter(|(name, it)| Vendor::of_name(name) != Some(it));
        let suffixed = self.flavors().filter(|flavor| flavor.name != flavor.base_name);
        let stored = StoredLayout {
            pools: self.flavors().map(|it| (it.base_name.clone(), it.pool.clone())).collect(),
            with_topology: suffixed.map(|it| (it.base_name.clone(), it.name.clone())).collect(),
            vendors: untold
                .map(|(name, vendor)| (name.clone(), vendor.flavor.to_owned()))
                .collect(),
            ..settings(flavors)
        };
        (!flavors.by.is_vendor()).then(|| Box::new(stored))
    }
}

fn settings(flavors: &Flavors) -> StoredLayout {
    let (model_label, labels) =
        (flavors.model_label.clone(), BTreeSet::from_iter(flavors.labels.clone()));
    StoredLayout { by: flavors.by, model_label, labels, ..StoredLayout::default() }
}

fn settings_of(stored: &StoredLayout) -> StoredLayout {
    let (model_label, labels) = (stored.model_label.clone(), stored.labels.clone());
    StoredLayout { by: stored.by, model_label, labels, ..StoredLayout::default() }
}
