//! `flavors.topology`: the Topology, the names of its flavors, and where it is withheld.

use super::{
    floors::Floors,
    hardware::Hardware,
    layout::{Flavor, Layout},
    members::Members,
    taints::TaintRules,
};
use crate::{
    api::names::{KUEUE_OPERATOR, STEWARD},
    cluster::{
        facts::quota_origins::StoredLayout,
        table::{AnyTable, Health},
    },
    k8s::{
        meta::{Key, Labels},
        node::OS_LABEL,
        release::Release,
    },
    kueue::queues::QueueApi,
    plan::{
        capabilities::Support,
        context::Context,
        desired::{Action, Content, Desired},
        report::{Report, Topic, Verdict, Why, why},
    },
    quota::{
        node_sets::{NodeSet, PODS},
        pools::suffixed,
    },
    text::some_of,
};

const TOPOLOGY_SINCE: Release = Release::new(1, 2);
/// Before it, what one flavor has placed on a node is free as far as another knows.
const OVERLAP_SINCE: Release = Release::new(1, 4);

pub struct Planner<'a> {
    pub context: &'a Context<'a>,
    pub rules: &'a TaintRules<'a>,
    pub floors: &'a Floors<'a>,
    pub members: &'a Members<'a>,
    pub stored: Option<&'a StoredLayout>,
}

/// Kueue wants a flavor with a topology to select some label.
pub fn labels_of(flavor: &Flavor) -> Labels {
    match flavor.pool.labels.is_empty() {
        true => Labels::from([(OS_LABEL.to_owned(), "linux".to_owned())]),
        false => flavor.pool.labels.clone(),
    }
}

impl<'a> Planner<'a> {
    /// The Topology, if it is asked for and strands nothing. The layout's flavors are then renamed:
    /// a topology can never be taken off a flavor, so it must not take the plain names.
    pub fn plan(
        &self,
        api: QueueApi,
        layout: &mut Layout<'a>,
        report: &mut Report,
    ) -> Option<Desired> {
        let levels = Some(&self.context.asked.flavors.topology).filter(|it| !it.is_empty())?;
        let key = Key::named(&suffixed(STEWARD, levels));
        let mut say = |verdict| report.add(Topic::Topology, &key.name, verdict);
        if let Some(why) = self.objection(levels, layout) {
            let consequence =
                "until then flavors have no topology. To accept that, remove flavors.topology";
            say(Verdict::withheld(why).and(Some(consequence)).blocking());
            return None;
        }
        let live = self.context.cluster.topologies.get(&key);
        say(match live {
            Some(live) if live.terminating => Verdict::terminating(),
            Some(live) if live.fact.levels != *levels => {
                let why = why!(
                    OwnedByOther,
                    "it has other levels ({}); delete it",
                    some_of(&live.fact.levels, 8)
                );
                Verdict::conflict(why).blocking()
            }
            _ => Verdict::enabled(why!(
                InStep,
                "Kueue places each job by {} before it admits it",
                some_of(levels, 8)
            )),
        });
        for index in 0..layout.groups.len() {
            let group = &layout.groups[index];
            let name = |flavor| {
                let (taints, labels) = (self.rules.to_tolerate(group, flavor), labels_of(flavor));
                let stored = self.stored.and_then(|it| it.with_topology.get(&flavor.base_name));
                let still_fits = |name: &&String| {
                    self.context.cluster.flavors.named(name).is_some_and(|live| {
                        let live = &live.fact;
                        live.topology.as_ref() == Some(&key.name)
                            && live.node_labels == labels
                            && taints.untolerated(&live.tolerations).is_none()
                    })
                };
                let new = || suffixed(&flavor.base_name, &(&labels, taints.added_to(&[]), levels));
                stored.filter(still_fits).cloned().unwrap_or_else(new)
            };
            let names: Vec<String> = group.flavors.iter().map(name).collect();
            layout.groups[index]
                .flavors
                .iter_mut()
                .zip(names)
                .for_each(|(it, name)| it.name = name);
        }
        let action = if live.is_some() { Action::Keep } else { Action::Create };
        Some(Desired::new(key, Content::Topology { api, levels: levels.clone() }, action))
    }

    fn objection(&self, levels: &[String], layout: &Layout<'a>) -> Option<Why> {
        let (cluster, hardware) = (self.context.cluster, self.rules.hardware);
        if let Some(why) = self.lacks("a topology", TOPOLOGY_SINCE) {
            return Some(why);
        }
        let previewing = cluster.assumed.operators.contains_key(KUEUE_OPERATOR);
        if *cluster.topologies.health() == Health::Absent && !previewing {
            return Some(why!(DependencyMissing, "Kueue's Topology CRD is not installed"));
        }
        if let Some(group) = hardware.groups.all.iter().find(|group| group.can_grow()) {
            return Some(why!(
                WouldStrand,
                "{} {} autoscales, and Kueue places jobs only on nodes that exist, so it would never grow",
                group.kind,
                group.key
            ));
        }
        if let Some((name, _)) =
            self.floors.iter().find(|(name, it)| **name != PODS && it.is_positive())
        {
            return Some(why!(
                WouldStrand,
                "minimumQuota for {name} stands for nodes to come, and Kueue places jobs only on nodes that exist"
            ));
        }
        let mut stocks = hardware.stocks.iter();
        let has_nodeless = hardware.sets.iter().any(|set| set.nodeless);
        if let Some((name, _)) =
            stocks.find(|(_, it)| it.has_devices && (it.vendor.is_some() || has_nodeless))
        {
            return Some(why!(
                WouldStrand,
                "{name} comes from DRA, and Kueue's placement does not see such devices"
            ));
        }
        let mut live = self.members.live();
        if live.any(|queue| !queue.checked_flavors.is_empty()) {
            return Some(why!(
                WouldStrand,
                "an admission check's onFlavors names flavors, which would get new names"
            ));
        }
        for level in levels {
            if let Some(nodes) = nodes_where(hardware, |_, set| set.label(level).is_none()) {
                return Some(why!(
                    WouldStrand,
                    "no job would be placed on {nodes}, for want of the label {level}"
                ));
            }
        }
        let is_unlabelled = |set| {
            layout.flavors().any(|it| it.pool.labels.is_empty() && it.capacity.sets.contains(&set))
        };
        let is_other_os = |set: &NodeSet<'_>| set.label(OS_LABEL).is_some_and(|os| os != "linux");
        if let Some(nodes) =
            nodes_where(hardware, |index, set| is_other_os(set) && is_unlabelled(index))
        {
            return Some(why!(
                WouldStrand,
                "no job would be placed on {nodes} unless flavors.labels lists {OS_LABEL}"
            ));
        }
        let old = self.lacks("a topology on flavors that overlap", OVERLAP_SINCE)?;
        let (flavor, nodes) = self.overlap(layout)?;
        let message = format!("{}, and {flavor} also selects {nodes}", old.message);
        Some(Why { message, ..old })
    }

    /// A version that is unknown for the moment changes nothing either way.
    fn lacks(&self, what: &str, since: Release) -> Option<Why> {
        let in_force = self.stored.is_some_and(|stored| !stored.with_topology.is_empty());
        match self.context.capabilities.release(what, since) {
            Support::No(why) => Some(why),
            Support::Unknown(why) if !in_force => Some(why),
            _ => None,
        }
    }

    /// A flavor whose jobs could be placed on another's nodes, and some of those.
    fn overlap<'l>(&self, layout: &'l Layout<'a>) -> Option<(&'l str, String)> {
        let mut flavors =
            layout.groups.iter().flat_map(|group| group.flavors.iter().map(move |it| (group, it)));
        flavors.find_map(|(group, flavor)| {
            let (labels, tolerations) =
                (labels_of(flavor), self.rules.to_tolerate(group, flavor).added_to(&[]));
            let is_open = |index, set: &NodeSet<'_>| {
                !flavor.capacity.sets.is_empty()
                    && !flavor.capacity.sets.contains(&index)
                    && labels.iter().all(|(key, value)| set.label(key) == Some(value))
                    && set.taints.iter().all(|taint| taint.is_tolerated_by(&tolerations))
            };
            Some((flavor.name.as_str(), nodes_where(self.rules.hardware, is_open)?))
        })
    }
}

/// Some nodes of the sets that `counts`, if they have any.
fn nodes_where(
    hardware: &Hardware<'_>,
    counts: impl Fn(usize, &NodeSet<'_>) -> bool,
) -> Option<String> {
    let sets = hardware.sets.iter().enumerate().filter(|(index, set)| counts(*index, set));
    Some(some_of(sets.flat_map(|(_, set)| &set.nodes).map(|(name, _)| name), 3))
        .filter(|it| !it.is_empty())
}
