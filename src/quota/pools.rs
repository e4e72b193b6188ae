//! Which flavor counts each node's resources, and what the flavors are called.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    accelerator::{Vendor, model_of},
    node_sets::{NodeSet, NodeSetId, Terms},
};
use crate::{
    api::{
        names::{DEFAULT_FLAVOR, PARTITION_LABELS, POOL_LABELS},
        quota::Flavors,
    },
    cluster::facts::quota_origins::Pool,
    k8s::{
        meta::Labels,
        names::{is_dns_subdomain, is_label_value},
        node::OS_LABEL,
        quantity::Quantity,
    },
};

/// Under `Pool`, the flavor of devices that belong to no one node, and so to no pool.
pub const NODELESS_FLAVOR: &str = "nodeless-devices";
/// Kueue puts a flavor's name in a label. This leaves room for a topology's suffix.
const MAX_NAME_LENGTH: usize = 56;
const HASH_DIGITS: usize = 6;

/// What the nodes of one pool come to.
#[derive(Debug, Default)]
pub struct PoolCapacity {
    pub terms: BTreeMap<String, Terms>,
    pub sets: BTreeSet<NodeSetId>,
    /// `minimumQuota` adds to it.
    pub has_floor: bool,
}

impl PoolCapacity {
    pub fn absorb(&mut self, other: Self) {
        self.sets.extend(other.sets);
        for (name, terms) in other.terms {
            *self.terms.entry(name).or_default() += terms;
        }
    }

    /// Its accelerators and its cpu, cordons aside.
    pub fn size(&self, is_accelerator: impl Fn(&str) -> bool) -> (Quantity, Quantity) {
        let of = |counts: &dyn Fn(&str) -> bool| {
            let terms = self.terms.iter().filter(|(name, _)| counts(name));
            terms.map(|(_, terms)| terms.allocatable + terms.scalable).sum()
        };
        (of(&is_accelerator), of(&|name| name == "cpu"))
    }
}

impl Pool {
    pub fn unlabelled(vendor: Option<&Vendor>) -> Self {
        Self { vendor: vendor.map(|vendor| vendor.flavor.to_owned()), labels: Labels::new() }
    }

    pub fn nodeless() -> Self {
        Self { vendor: Some(NODELESS_FLAVOR.to_owned()), labels: Labels::new() }
    }

    /// Under `Model`, the pool in which a set's resource of this `vendor` counts.
    pub fn of_model(set: &NodeSet<'_>, vendor: Option<&Vendor>, flavors: &Flavors) -> Self {
        let mut pool = Self::unlabelled(vendor);
        if let Some(model) = vendor.and_then(|_| model(set, vendor, flavors)) {
            pool.labels.extend([model]);
            pool.select(set, PARTITION_LABELS.into_iter().chain(set.pool_label));
        }
        pool
    }

    /// Under `Pool`, the pool of a set whose accelerators are this `vendor`'s.
    pub fn of_nodes(set: &NodeSet<'_>, vendor: Option<&Vendor>, flavors: &Flavors) -> Self {
        let model = model(set, vendor, flavors);
        // Nodes of one model are one pool, even while some have lost their accelerators.
        let mut pool = Self::unlabelled(vendor.filter(|_| model.is_none()));
        pool.labels.extend(model);
        pool.select(set, PARTITION_LABELS.into_iter().chain(set.pool_label));
        pool.select(set, flavors.labels.iter().map(String::as_str));
        // A flavor with a topology selects one operating system.
        if !flavors.topology.is_empty() && set.label(OS_LABEL) != Some("linux") {
            pool.select(set, [OS_LABEL]);
        }
        pool
    }

    /// Adds those of the labels that the set has.
    fn select<'k>(&mut self, set: &NodeSet<'_>, keys: impl IntoIterator<Item = &'k str>) {
        for key in keys {
            let value = set.label(key).filter(|value| is_label_value(value));
            self.labels.extend(value.map(|value| (key.to_owned(), value.to_owned())));
        }
    }

    /// Whether its `nvidia.com/gpu` are slices of a GPU, or shared.
    pub fn has_partial_devices(&self) -> bool {
        let is_partial = |model: &String| model.contains("-MIG-") || model.ends_with("-SHARED");
        self.labels.get("nvidia.com/gpu.product").is_some_and(is_partial)
            || PARTITION_LABELS.iter().any(|key| self.labels.contains_key(*key))
    }

    /// Its model label's key and value.
    pub fn model<'a>(&'a self, flavors: &'a Flavors) -> Option<(&'a str, &'a str)> {
        model_of(flavors.model_label.as_deref(), None, |key| {
            self.labels.get(key).map(String::as_str)
        })
    }

    /// The name that its labels spell. It may be invalid, or another pool's too.
    fn spelling(&self, flavors: &Flavors) -> String {
        let model = self.model(flavors);
        let first = match (model, &self.vendor) {
            (Some((_, value)), _) => value,
            (None, Some(vendor)) => vendor,
            (None, None) if self.labels.is_empty() => DEFAULT_FLAVOR,
            (None, None) => "cpu",
        };
        let others = self
            .labels
            .iter()
            .filter(|(key, _)| model.is_none_or(|(model_key, _)| model_key != *key));
        let others = others.map(|(key, value)| {
            let is_flag = value == "true" && POOL_LABELS.contains(&key.as_str());
            if value.is_empty() || is_flag { key.rsplit('/').next().unwrap_or(key) } else { value }
        });
        let words: Vec<&str> = [first].into_iter().chain(others).collect();
        words.join("-").to_lowercase().replace('_', "-")
    }
}

pub fn model(
    set: &NodeSet<'_>,
    vendor: Option<&Vendor>,
    flavors: &Flavors,
) -> Option<(String, String)> {
    let label = |key: &str| set.label(key).filter(|value| is_label_value(value));
    let (key, value) = model_of(flavors.model_label.as_deref(), vendor, label)?;
    Some((key.to_owned(), value.to_owned()))
}

/// A name for each pool. Pools whose labels spell the same name all get a suffix, so that none
/// depends on which came first. `is_taken` says that a flavor of this name selects other nodes.
pub fn names<'p>(
    pools: impl Iterator<Item = &'p Pool>,
    flavors: &Flavors,
    stored: &BTreeMap<String, Pool>,
    is_taken: impl Fn(&str, &Pool) -> bool,
) -> Vec<String> {
    let spelt: Vec<(&Pool, String)> = pools.map(|pool| (pool, pool.spelling(flavors))).collect();
    let is_fixed = |name: &str| {
        [DEFAULT_FLAVOR, NODELESS_FLAVOR].contains(&name) || Vendor::of_flavor(name).is_some()
    };
    let name = |(pool, plain): &(&Pool, String)| {
        let stored = stored.iter().find(|(_, stored)| stored == pool).map(|(name, _)| name);
        let is_free = is_dns_subdomain(plain)
            && plain.len() <= MAX_NAME_LENGTH
            && !is_fixed(plain)
            && spelt.iter().filter(|(_, other)| other == plain).count() == 1
            && stored.map_or_else(|| !is_taken(plain, pool), |stored| stored == plain);
        if is_free || pool.labels.is_empty() {
            return plain.clone();
        }
        let stem: String = plain.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let stem = stem[..stem.len().min(MAX_NAME_LENGTH - HASH_DIGITS - 1)].trim_matches('-');
        suffixed(stem, pool)
    };
    spelt.iter().map(name).collect()
}

/// `stem` with a hash of `content`.
pub fn suffixed(stem: &str, content: &impl serde::Serialize) -> String {
    let hash = stable_hash(&serde_json::to_vec(content).unwrap_or_default());
    format!("{stem}-{:0HASH_DIGITS$x}", (hash >> 24) ^ (hash & 0xff_ffff))
}

/// FNV-1a, since it must be the same in every release.
pub fn stable_hash(bytes: &[u8]) -> u32 {
    let step = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
    bytes.iter().fold(0x811c_9dc5, step)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODEL: &str = "nvidia.com/gpu.product";
    const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";

    fn by_capacity_type() -> Flavors {
        Flavors { labels: vec![CAPACITY_TYPE.to_owned()], ..Flavors::default() }
    }

    fn pool(labels: &[(&str, &str)]) -> Pool {
        let labels = labels.iter().map(|&(key, value)| (key.to_owned(), value.to_owned()));
        let set = NodeSet { labels: labels.collect(), ..NodeSet::default() };
        let vendor = set.label(MODEL).and(Vendor::of_name("nvidia.com/gpu"));
        Pool::of_nodes(&set, vendor, &by_capacity_type())
    }

    fn names_of(pools: &[Pool]) -> Vec<String> {
        names(pools.iter(), &by_capacity_type(), &BTreeMap::new(), |_, _| false)
    }

    #[test]
    fn only_the_model_and_the_listed_labels_tell_pools_apart() {
        let plain = pool(&[(MODEL, "L4")]);

        assert_eq!(pool(&[(MODEL, "L4"), ("rack", "7")]), plain);
        assert_ne!(pool(&[(MODEL, "T4")]), plain);
        assert_ne!(pool(&[(MODEL, "L4"), (CAPACITY_TYPE, "spot")]), plain);
    }

    #[test]
    fn a_flavor_is_named_after_the_values_of_its_labels() {
        let spot = (CAPACITY_TYPE, "spot");
        let pools = [pool(&[]), pool(&[spot]), pool(&[(MODEL, "NVIDIA_L4"), spot])];

        assert_eq!(names_of(&pools), ["default-flavor", "cpu-spot", "nvidia-l4-spot"]);
    }

    #[test]
    fn pools_that_spell_one_name_get_suffixes_whichever_came_first() {
        let (upper, lower) = (pool(&[(MODEL, "L4")]), pool(&[(MODEL, "l4")]));

        let names = names_of(&[upper.clone(), lower.clone()]);

        assert!(
            names.iter().all(|name| name.starts_with("l4-")) && names[0] != names[1],
            "{names:?}"
        );
        assert_eq!(names_of(&[lower, upper]), [names[1].clone(), names[0].clone()]);
    }

    #[test]
    fn a_name_that_other_nodes_have_gets_a_suffix_and_keeps_it_once_it_is_free() {
        let (pools, flavors) = ([pool(&[(MODEL, "L4")])], by_capacity_type());

        let while_taken = names(pools.iter(), &flavors, &BTreeMap::new(), |_, _| true);
        let stored = BTreeMap::from([(while_taken[0].clone(), pools[0].clone())]);

        assert_ne!(while_taken, ["l4"]);
        assert_eq!(names(pools.iter(), &flavors, &stored, |_, _| false), while_taken);
    }

    #[test]
    fn a_long_name_is_cut_to_leave_room_for_a_topologys_suffix() {
        let names = names_of(&[pool(&[(MODEL, &"x".repeat(63))])]);

        assert!(is_label_value(&suffixed(&names[0], &"topology")), "{names:?}");
    }

    #[test]
    fn the_hash_in_names_is_fnv_1a_in_every_release() {
        assert_eq!(stable_hash(b"foobar"), 0xbf9c_f968);
    }
}
