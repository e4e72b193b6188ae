//! Which taints a flavor tolerates, which it passes on as `nodeTaints`, and which nothing handles.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    coverage::Coverage,
    hardware::Hardware,
    layout::{Flavor, Group},
};
use crate::{
    api::quota::{Flavors, FlavorsBy},
    k8s::taint::{Taint, Toleration},
    plan::report::{Report, Topic, Verdict, why},
    quota::{accelerator::Vendor, node_sets::NodeSetId},
    text::some_of,
};

/// Of a flavor's tolerations, and of its `nodeTaints`.
pub const MAX_PER_FLAVOR: usize = 8;

#[derive(Clone, Copy)]
pub struct TaintRules<'a> {
    pub by: FlavorsBy,
    pub flavors: &'a Flavors,
    pub hardware: &'a Hardware<'a>,
    pub coverage: &'a Coverage,
}

impl<'a> TaintRules<'a> {
    fn vendor_of(&self, taint: &Taint) -> Option<&'static Vendor> {
        self.coverage.vendors.get(&taint.key).copied().or(Vendor::of_name(&taint.key))
    }

    /// Whether the flavor of a node that has it tolerates it.
    pub fn is_handled(&self, taint: &Taint) -> bool {
        self.vendor_of(taint).is_some() || self.flavors.labels.contains(&taint.key)
    }

    pub fn on_nodes_of(&self, flavor: &Flavor) -> impl Iterator<Item = &'a [&'a Taint]> + Clone {
        let sets = &self.hardware.sets;
        flavor.capacity.sets.iter().map(move |&id| &sets[id].taints[..])
    }

    pub fn tolerated_by(&self, group: &Group<'a>, flavor: &Flavor) -> Taints<'a> {
        let (vendor, by_pool) = (flavor.pool.vendor.as_deref(), self.by == FlavorsBy::Pool);
        let is_its = |other: &Vendor| Some(other.flavor) == vendor;
        let seen: BTreeSet<&Taint> = if by_pool {
            self.on_nodes_of(flavor)
                .flatten()
                .copied()
                .filter(|taint| self.is_handled(taint))
                .collect()
        } else {
            let all = self.hardware.taints.iter().copied();
            all.filter(|taint| self.vendor_of(taint).is_some_and(is_its)).collect()
        };
        let accelerators = group.resources.iter().filter(|name| {
            let own = self.coverage.vendors.get(*name);
            name.contains('/')
                && own.is_some_and(|own| is_its(own) || flavor.capacity.terms.contains_key(*name))
        });
        Taints {
            seen: seen.into_iter().collect(),
            expected: accelerators.map(String::as_str).collect(),
            leaving: &self.coverage.leaving,
        }
    }

    /// The other taints that all of a pool's nodes have. Nothing while it has no node.
    pub fn node_taints(&self, flavor: &Flavor) -> Option<Vec<Taint>> {
        if self.by != FlavorsBy::Pool {
            return Some(Vec::new());
        }
        let all = self.on_nodes_of(flavor);
        let first =
            all.clone().next()?.iter().filter(|taint| taint.repels() && !self.is_handled(taint));
        let common: BTreeSet<_> =
            first.filter(|taint| all.clone().all(|set| set.contains(taint))).collect();
        Some(common.into_iter().take(MAX_PER_FLAVOR).map(|taint| (*taint).clone()).collect())
    }

    /// Names the nodes that have a taint which no flavor tolerates. `is_heeded` says that Kueue
    /// admits no job to that set of nodes that does not tolerate it.
    pub fn report(&self, is_heeded: impl Fn(NodeSetId, &Taint) -> bool, report: &mut Report) {
        let mut tainted = BTreeMap::<&str, (&Taint, Vec<&str>, bool)>::new();
        for (id, set) in
            self.hardware.sets.iter_enumerated().filter(|(_, set)| !set.nodes.is_empty())
        {
            for &taint in
                set.taints.iter().filter(|taint| taint.repels() && !self.is_handled(taint))
            {
                let (_, nodes, heeded) =
                    tainted.entry(&taint.key).or_insert((taint, Vec::new(), true));
                nodes.extend(set.nodes.iter().map(|(name, _)| name));
                *heeded &= is_heeded(id, taint);
            }
        }
        for (key, (taint, nodes, heeded)) in tainted {
            let start = format!(
                "the taint {taint} is on {}, and no flavor tolerates it",
                some_of(nodes, 5)
            );
            let verdict = if heeded {
                Verdict::enabled(why!(
                    Tainted,
                    "{start}. Kueue admits a job to those nodes only if the job tolerates it"
                ))
            } else {
                Verdict::fallback(why!(
                    Tainted,
                    "{start}. Those nodes count as quota, so Kueue may admit a job that then finds no \
                     node. Give them a label of their own and list it in flavors.labels"
                ))
            };
            report.add(Topic::Taint, key, verdict);
        }
    }
}

/// What a flavor should tolerate.
pub struct Taints<'a> {
    /// Nodes have them now.
    seen: Vec<&'a Taint>,
    /// A pool that scales up from zero may have taints of these keys.
    expected: Vec<&'a str>,
    /// Resources that leave the queue, and take their toleration with them.
    leaving: &'a BTreeSet<String>,
}

impl Taints<'_> {
    /// The key of a toleration that looks like one of ours, if no node has a taint of it.
    fn unused_key<'t>(&self, toleration: &'t Toleration) -> Option<&'t str> {
        let key = toleration.key.as_deref()?;
        let is_used = self.seen.iter().any(|taint| taint.key == key);
        (*toleration == Toleration::of_key(key) && !is_used).then_some(key)
    }

    /// Only an unused toleration of ours is taken away: when its resource leaves, or its place is needed.
    pub fn added_to(&self, live: &[Toleration]) -> Vec<Toleration> {
        let mut all = live.to_vec();
        all.retain(|one| self.unused_key(one).is_none_or(|key| !self.leaving.contains(key)));
        for taint in &self.seen {
            if taint.is_tolerated_by(&all) {
                continue;
            }
            let is_spare = |one: &Toleration| {
                self.unused_key(one).is_some_and(|key| self.expected.contains(&key))
            };
            if all.len() >= MAX_PER_FLAVOR
                && let Some(spare) = all.iter().rposition(is_spare)
            {
                all.remove(spare);
            }
            if all.len() < MAX_PER_FLAVOR {
                all.push(Toleration::of_key(&taint.key));
            }
        }
        for key in &self.expected {
            if all.len() < MAX_PER_FLAVOR && !all.iter().any(|one| one.is_for(key)) {
                all.push(Toleration::of_key(key));
            }
        }
        all
    }

    pub fn untolerated(&self, tolerations: &[Toleration]) -> Option<String> {
        let missing = self.seen.iter().filter(|taint| !taint.is_tolerated_by(tolerations));
        let missing = some_of(missing, MAX_PER_FLAVOR);
        (!missing.is_empty()).then(|| {
            format!(
                "the flavor does not tolerate the taint {missing}, so each pod needs its own \
                 toleration"
            )
        })
    }
}
