//! `flavors.topology`: the Topology, the names of its flavors, and where it is withheld.

use super::{
    floors::Floors,
    layout::{self, Flavor, Layout, Rules},
    members::Members,
    taints::TaintRules,
};
use crate::{
    api::names::{KUEUE_OPERATOR, STEWARD},
    cluster::facts::quota_origins::{SeenAutoscaler, StoredLayout},
    k8s::{
        meta::{Key, Labels},
        node::OS_LABEL,
    },
    kueue::{capabilities::Feature, queues::QueueApi},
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
    store::{AnyTable, Health},
    text::some_of,
};

/// Before it, what one flavor has placed on a node is free as far as another knows.
const OVERLAPPING_FLAVORS: Feature = Feature::since(0, 18);
/// Before it, a pod stays pinned to a node that has been drained.
const LEAVES_DRAINED_NODES: Feature = Feature::since(0, 17);

pub struct Planner<'a> {
    pub context: &'a Context<'a>,
    pub rules: &'a TaintRules<'a>,
    pub floors: &'a Floors<'a>,
    pub members: &'a Members<'a>,
    pub stored: Option<&'a StoredLayout>,
}

/// Kueue wants a flavor with a topology to select some label. Every flavor gets this one, since an
/// older Kueue closes a flavor without it to the jobs that select it.
pub fn labels_of(flavor: &Flavor) -> Labels {
    let mut labels = flavor.pool.labels.clone();
    labels.entry(OS_LABEL.to_owned()).or_insert_with(|| "linux".to_owned());
    labels
}

/// The labels without which Kueue places no job on a node.
pub fn required_labels(levels: &[String]) -> Vec<&str> {
    levels.iter().map(String::as_str).chain([OS_LABEL]).collect()
}

impl<'a> Planner<'a> {
    /// The layout, with the Topology if that is asked for and strands nothing. `rules` are those
    /// that hold with it.
    pub fn plan(
        &self,
        api: QueueApi,
        layouts: &layout::Planner<'a>,
        rules: Rules<'a>,
        report: &mut Report,
    ) -> (Layout<'a>, Option<Desired>) {
        let levels = &self.context.asked.flavors.topology;
        let plain = Rules { required_labels: &[], ..rules };
        if levels.is_empty() {
            return (layouts.plan(plain, report), None);
        }
        let key = Key::named(&suffixed(STEWARD, levels));
        let mut with_topology = Report::default();
        let mut layout = layouts.plan(rules, &mut with_topology);
        if let Some(why) = self.objection(rules.required_labels, &layout) {
            let consequence =
                "until then flavors have no topology. To accept that, remove flavors.topology";
            report.add(
                Topic::Topology,
                &key.name,
                Verdict::withheld(why).and(Some(consequence)).blocking(),
            );
            return (layouts.plan(plain, report), None);
        }
        report.absorb(with_topology);
        self.report_left_out(rules.required_labels, report);
        let topology = self.put_in_force(api, key, &mut layout, report);
        (layout, Some(topology))
    }

    /// A sign that has gone proves nothing, and each change of mind would rename every flavor.
    pub fn seen_autoscaler(&self) -> Option<SeenAutoscaler> {
        let levels = Some(&self.context.asked.flavors.topology).filter(|it| !it.is_empty())?;
        let remembered = self.stored.and_then(|stored| stored.autoscaler.clone());
        remembered.filter(|seen| seen.levels == *levels).or_else(|| {
            let sign = self.rules.hardware.sign_of_autoscaler.clone()?;
            Some(SeenAutoscaler { sign, levels: levels.clone() })
        })
    }

    fn report_left_out(&self, required: &[&str], report: &mut Report) {
        for key in required {
            if let Some(nodes) = self.rules.hardware.nodes_where(|_, set| set.label(key).is_none())
            {
                let why = why!(
                    LabelMissing,
                    "Kueue places no job on a node without this label, so the quota leaves out {nodes}"
                );
                report.add(Topic::Topology, key, Verdict::fallback(why));
            }
        }
    }

    /// Renames the layout's flavors: a topology can never be taken off a flavor, so it must not take
    /// the plain names.
    fn put_in_force(
        &self,
        api: QueueApi,
        key: Key,
        layout: &mut Layout<'a>,
        report: &mut Report,
    ) -> Desired {
        let levels = &self.context.asked.flavors.topology;
        let mut say = |verdict| report.add(Topic::Topology, &key.name, verdict);
        let drained = if self.context.capabilities.offers(LEAVES_DRAINED_NODES) {
            ""
        } else {
            ", or on a node that has been drained"
        };
        let live = self.context.cluster.topologies.by_key(&key);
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
                "Kueue places each job by {} before it admits it. It can still pin a pod where that cannot \
                 run: against a host port or anti-affinity{drained}",
                some_of(levels, 8)
            )),
        });
        for index in 0..layout.groups.len() {
            let group = &layout.groups[index];
            let name = |flavor| {
                let (taints, labels) = (self.rules.to_tolerate(group, flavor), labels_of(flavor));
                let stored = self.stored.and_then(|it| it.with_topology.get(&flavor.base_name));
                let still_fits = |name: &&String| {
                    self.context.cluster.flavors.named(name).found().is_some_and(|live| {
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
        Desired::new(key, Content::Topology { api, levels: levels.clone() }, action)
    }

    fn objection(&self, required: &[&str], layout: &Layout<'a>) -> Option<Why> {
        let (cluster, hardware) = (self.context.cluster, self.rules.hardware);
        if let Some(why) = self.lacks("a topology", Feature::TOPOLOGY) {
            return Some(why);
        }
        let previewing = cluster.assumed.operators.contains_key(KUEUE_OPERATOR);
        if *cluster.topologies.health() == Health::Absent && !previewing {
            return Some(why!(DependencyMissing, "Kueue's Topology CRD is not installed"));
        }
        if let Some(SeenAutoscaler { sign, .. }) = self.seen_autoscaler() {
            return Some(why!(
                WouldStrand,
                "{sign}, and Kueue places jobs only on nodes that exist, so no pool would grow. This is \
                 remembered: once nothing autoscales, remove flavors.topology and set it again"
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
        // An odd node is left out. A label that none has is a mistake, and would stop every job.
        let live = || hardware.sets.iter().filter(|set| !set.nodes.is_empty());
        let has_accelerators = live().any(|set| hardware.has_accelerators(set));
        let counted = || live().filter(|set| !has_accelerators || hardware.has_accelerators(set));
        if let Some(first) = counted().next()
            && counted().all(|set| required.iter().any(|key| set.label(key).is_none()))
        {
            let key = required.iter().find(|key| first.label(key).is_none())?;
            let nodes = hardware.nodes_where(|_, set| set.label(key).is_none())?;
            return Some(why!(
                WouldStrand,
                "no job would be placed on {nodes}, for want of the label {key}"
            ));
        }
        let old = self.lacks("a topology on flavors that overlap", OVERLAPPING_FLAVORS)?;
        let (flavor, nodes) = self.overlap(layout)?;
        let message = format!("{}, and {flavor} also selects {nodes}", old.message);
        Some(Why { message, ..old })
    }

    /// A version that is unknown for the moment changes nothing either way.
    fn lacks(&self, what: &str, feature: Feature) -> Option<Why> {
        let in_force = self.stored.is_some_and(|stored| !stored.with_topology.is_empty());
        match self.context.capabilities.feature(what, feature) {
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
                    && layout.flavors().any(|other| other.capacity.sets.contains(&index))
                    && labels.iter().all(|(key, value)| set.label(key) == Some(value))
                    && set.taints.iter().all(|taint| taint.is_tolerated_by(&tolerations))
            };
            Some((flavor.name.as_str(), self.rules.hardware.nodes_where(is_open)?))
        })
    }
}
