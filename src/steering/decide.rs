//! Which pools a pod set is to stay off. A pool is shut only while another is known to serve.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::NodeSelectorTerm;

use super::{
    affinity::{self, Terms, on_labels},
    demand::Demand,
    pool::{Group, Keys, NodeMatch, Pool},
};
use crate::k8s::{
    meta::{Labels, Name},
    selector::satisfies,
};

/// By flavor, for the pools that [`pools_to_look_at`] gave.
pub type Matches = BTreeMap<Name, NodeMatch>;

/// The pools of which only the nodes can tell whether the pod set selects them, each with its group.
pub fn pools_to_look_at<'a>(demand: &Demand, groups: &'a [Group]) -> Vec<(&'a Group, &'a Pool)> {
    let mut doubtful = Vec::new();
    for choice in choices(demand, groups) {
        let open: Vec<&Pool> = choice.open().filter(|pool| choice.has_quota(pool)).collect();
        let has_a_choice = open.len() > 1 && open.iter().any(|pool| !pool.flavor.labels.is_empty());
        if has_a_choice {
            let unsettled = open.into_iter().filter(|pool| !choice.labels_settle_it(pool));
            doubtful.extend(unsettled.map(|pool| (choice.group, pool)));
        }
    }
    doubtful
}

/// The pod set's new required node affinity. Nothing if it is to keep its own.
pub fn steer(demand: &Demand, groups: &[Group], matches: &Matches) -> Option<Terms> {
    let can_use_volumes = groups.iter().any(|group| {
        let mut requirements = demand.constraints.terms.iter().flat_map(on_labels);
        group.pools.iter().any(|pool| pool.flavor.has_topology)
            || requirements.any(|requirement| group.has_key(&requirement.key))
    });
    let base = if can_use_volumes { &demand.constraints.terms } else { &demand.own_terms };
    let mut terms = base.clone();
    let all = groups.iter().flat_map(|group| &group.pools);
    let all: Vec<&Labels> = all.map(|pool| &pool.flavor.labels).collect();
    for choice in choices(demand, groups) {
        let (kept, shut) = choice.divide(matches);
        let kept = kept.into_iter().filter(|pool| choice.has_quota(pool));
        let kept: Vec<&Labels> = kept.map(|pool| &pool.flavor.labels).collect();
        for pool in shut {
            let exclusion = affinity::excluding(&pool.flavor.labels, &kept, &all);
            if let Some(more) = exclusion.and_then(|excluding| affinity::both(&terms, &excluding)) {
                terms = more;
            }
        }
    }
    let is_safe = choices(demand, groups).all(|choice| choice.survives(&terms, matches));
    (is_safe && terms != demand.own_terms).then_some(terms)
}

/// A pod set's choice among the pools of one resource group.
#[derive(Clone, Copy)]
struct Choice<'d, 'g> {
    demand: &'d Demand,
    group: &'g Group,
}

fn choices<'d, 'g>(
    demand: &'d Demand,
    groups: &'g [Group],
) -> impl Iterator<Item = Choice<'d, 'g>> {
    // A LimitRange may add cpu, and a resource claim is charged under a name that we do not know.
    let concerned = |group: &&Group| {
        demand.has_resource_claims
            || group.covers("cpu")
            || demand.total.keys().any(|resource| group.covers(resource))
    };
    groups.iter().filter(concerned).map(move |group| Choice { demand, group })
}

impl<'g> Choice<'_, 'g> {
    /// The pools that stay open to the pod set, and those that are to be shut.
    fn divide(self, matches: &Matches) -> (Vec<&'g Pool>, Vec<&'g Pool>) {
        let selects_no_node = |pool: &Pool| matches.get(&pool.name) == Some(&NodeMatch::None);
        let mut pools = (self.open().collect(), Vec::new());
        self.shut(&mut pools, matches, selects_no_node, |_, _| false);
        // Work without an accelerator is never sent to nodes that have one for this reason.
        let stays_too_small = |pool: &Pool| {
            self.demand.wants_accelerator
                && self.has_too_small_nodes(pool)
                && !pool.flavor.traits.autoscaled
        };
        self.shut(&mut pools, matches, stays_too_small, |_, _| false);
        let selects = |pool: &Pool, others: &[&Pool]| self.selects(pool, others);
        self.shut(&mut pools, matches, |pool| self.has_only_slices(pool), selects);
        self.shut(&mut pools, matches, |pool| self.is_reserved_for_accelerators(pool), selects);
        pools
    }

    /// Shuts each open pool that `is_wrong`, unless no other serves or it `is_wanted` over those.
    fn shut(
        self,
        (open, shut): &mut (Vec<&'g Pool>, Vec<&'g Pool>),
        matches: &Matches,
        is_wrong: impl Fn(&Pool) -> bool,
        is_wanted: impl Fn(&Pool, &[&Pool]) -> bool,
    ) {
        let others = open.iter().copied().filter(|pool| !is_wrong(pool));
        let others: Vec<&Pool> = others.filter(|pool| self.serves(pool, matches)).collect();
        let has_substitute = |pool: &Pool| others.iter().any(|other| self.can_replace(other, pool));
        shut.extend(open.extract_if(.., |pool| {
            is_wrong(pool) && has_substitute(pool) && !is_wanted(pool, &others)
        }));
    }

    /// The pools that some release of Kueue would consider, and that its volumes allow.
    fn open(self) -> impl Iterator<Item = &'g Pool> {
        let wanted = &self.demand.constraints;
        self.group.pools.iter().filter(move |pool| {
            wanted.untolerated(&pool.flavor.taints).is_none()
                && self.group.passes(pool, Keys::OfFlavor, &wanted.node_selector, &wanted.terms)
        })
    }

    fn has_quota(self, pool: &Pool) -> bool {
        let mut requested = self.demand.total.keys().filter(|name| self.group.covers(name));
        requested.all(|resource| pool.offers(resource))
    }

    /// Whether the flavor has every label that the pod set selects by.
    fn labels_settle_it(self, pool: &Pool) -> bool {
        let wanted = &self.demand.constraints;
        !wanted.names_nodes() && wanted.label_keys().all(|key| pool.label(key).is_some())
    }

    /// Whether the pod set could run in this open pool, once that is idle.
    fn serves(self, pool: &Pool, matches: &Matches) -> bool {
        let mut charged = self.demand.total.iter().filter(|(name, _)| self.group.covers(name));
        charged.all(|(name, needed)| pool.max_quota.get(name).is_some_and(|most| most >= needed))
            && !self.has_too_small_nodes(pool)
            && (self.labels_settle_it(pool) || matches.get(&pool.name) == Some(&NodeMatch::Some))
    }

    /// Kueue looks only at the pool's quota, so it would admit a pod that then finds no node.
    fn has_too_small_nodes(self, pool: &Pool) -> bool {
        let largest = &pool.flavor.traits.largest_node;
        let mut needs = self.demand.on_one_node.iter();
        needs.any(|(name, needed)| largest.get(name).is_some_and(|offered| offered < needed))
    }

    /// A resource claim may be for anything that `pool` has.
    fn can_replace(self, other: &Pool, pool: &Pool) -> bool {
        let mut offered = pool.max_quota.keys().filter(|resource| pool.offers(resource));
        !self.demand.has_resource_claims || offered.all(|resource| other.offers(resource))
    }

    fn has_only_slices(self, pool: &Pool) -> bool {
        let partial = &pool.flavor.traits.partial_devices;
        self.demand.total.keys().any(|resource| partial.contains(resource))
    }

    fn is_reserved_for_accelerators(self, pool: &Pool) -> bool {
        let taints = &pool.flavor.traits.accelerator_taints;
        !self.demand.wants_accelerator && self.demand.constraints.untolerated(taints).is_some()
    }

    /// Whether the pod set asks for a label of `pool` that none of `others` has.
    fn selects(self, pool: &Pool, others: &[&Pool]) -> bool {
        let wanted = &self.demand.constraints;
        let is_its_own = |key: &str| {
            pool.label(key).is_some()
                && others.iter().all(|other| other.label(key) != pool.label(key))
        };
        let mut requirements = wanted.terms.iter().flat_map(on_labels);
        wanted.node_selector.keys().any(|key| is_its_own(key))
            || requirements.any(|rule| {
                let holds = |pool: &Pool| satisfies(pool.label(&rule.key), rule);
                match rule.operator.as_str() {
                    "In" => holds(pool) && is_its_own(&rule.key),
                    "Exists" | "Gt" | "Lt" => {
                        holds(pool) && !others.iter().any(|other| holds(other))
                    }
                    _ => false,
                }
            })
    }

    /// Whether `terms` leave a pool that serves, on every release of Kueue on which it had one.
    fn survives(self, terms: &[NodeSelectorTerm], matches: &Matches) -> bool {
        let selector = &self.demand.constraints.node_selector;
        let mut best: Vec<&Pool> = self.open().filter(|pool| self.serves(pool, matches)).collect();
        if best.is_empty() {
            best = self.open().collect();
        }
        [Keys::OfFlavor, Keys::OfGroup].into_iter().all(|keys| {
            let has_one = |terms| {
                best.iter().any(|candidate| self.group.passes(candidate, keys, selector, terms))
            };
            has_one(terms) || !has_one(&self.demand.own_terms)
        })
    }
}
