//! `flavors.topology`: the Topology, the names of its flavors, and where it is withheld.

use super::{
    floors::Floors,
    layout::{self, Flavor, Group, Layout, Rules},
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

/// In an older Kueue, what one flavor has placed on a node is free as far as another knows.
const OVERLAPPING_FLAVORS: Feature = Feature::since(0, 18);
/// In an older Kueue, a pod stays pinned to a node that has been drained.
const LEAVES_DRAINED_NODES: Feature = Feature::since(0, 17);

pub struct Planner<'a> {
    pub context: &'a Context<'a>,
    pub rules: TaintRules<'a>,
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

impl<'a> Planner<'a> {
    /// The layout, with the Topology if that is asked for and strands nothing.
    pub fn plan(
        &self,
        api: QueueApi,
        layouts: &layout::Planner<'a>,
        plain: Rules<'a>,
        report: &mut Report,
    ) -> (Layout<'a>, Option<Desired>) {
        let levels = &self.context.asked.flavors.topology;
        if levels.is_empty() {
            return (layouts.plan(plain, report), None);
        }
        let key = Key::named(&suffixed(STEWARD, levels));
        let rules = Rules { has_topology: true, ..plain };
        let required = rules.required_labels();
        let mut with_topology = Report::default();
        let mut layout = layouts.plan(rules, &mut with_topology);
        if let Some(why) = self.objection(&required, &layout) {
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
        self.report_left_out(&required, report);
        let topology = self.put_in_force(api, key, &mut layout, report);
        (layout, Some(topology))
    }

    /// A sign of an autoscaler is remembered: it may go while the autoscaler stays, and each change
    /// between topology and none renames every flavor.
    pub fn seen_autoscaler(&self) -> Option<SeenAutoscaler> {
        let levels =
            Some(&self.context.asked.flavors.topology).filter(|levels| !levels.is_empty())?;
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
            ", or one that has been drained"
        };
        let live = self.context.cluster.topologies.by_key(&key);
        say(match live {
            Some(live) if live.terminating => Verdict::terminating(),
            Some(live) if live.fact.levels != *levels => {
                let why = why!(
                    OwnedByOther,
                    "this Topology has other levels ({}) than flavors.topology. Delete it",
                    some_of(&live.fact.levels, 8)
                );
                Verdict::conflict(why).blocking()
            }
            _ => Verdict::enabled(why!(
                InStep,
                "Kueue finds nodes for each job, by {}, before it admits the job. It can still \
                 choose a node where a pod cannot run: one that a host port or anti-affinity \
                 rules out{drained}",
                some_of(levels, 8)
            )),
        });
        for group in &mut layout.groups {
            let name = |flavor| self.flavor_name(&key.name, group, flavor);
            let names: Vec<String> = group.flavors.iter().map(name).collect();
            for (flavor, name) in group.flavors.iter_mut().zip(names) {
                flavor.name = name;
            }
        }
        let action = if live.is_some() { Action::Keep } else { Action::Create };
        Desired::new(key, Content::Topology { api, levels: levels.clone() }, action)
    }

    /// The name that the flavor had under this topology while that still fits, or else a new one.
    fn flavor_name(&self, topology: &str, group: &Group<'a>, flavor: &Flavor) -> String {
        let (taints, labels) = (self.rules.tolerated_by(group, flavor), labels_of(flavor));
        let still_fits = |name: &&String| {
            self.context.cluster.flavors.named(name).found().is_some_and(|live| {
                let live = &live.fact;
                live.topology.as_deref() == Some(topology)
                    && live.node_labels == labels
                    && taints.untolerated(&live.tolerations).is_none()
            })
        };
        let stored = self.stored.and_then(|stored| stored.with_topology.get(&flavor.base_name));
        stored.filter(still_fits).cloned().unwrap_or_else(|| {
            let levels = &self.context.asked.flavors.topology;
            suffixed(&flavor.base_name, &(&labels, taints.added_to(&[]), levels))
        })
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
                "{sign}. With a topology Kueue admits a job only onto nodes that exist, so no pool \
                 would grow. Once nothing autoscales, remove flavors.topology and set it again"
            ));
        }
        if let Some((name, _)) =
            self.floors.iter().find(|(name, floor)| **name != PODS && floor.is_positive())
        {
            return Some(why!(
                WouldStrand,
                "minimumQuota for {name} gives quota for nodes that do not exist yet. With a \
                 topology Kueue admits a job only onto nodes that exist"
            ));
        }
        let mut resources = hardware.resources.iter();
        let has_nodeless = hardware.sets.iter().any(|set| set.nodeless);
        if let Some((name, _)) = resources
            .find(|(_, total)| total.has_devices && (total.vendor.is_some() || has_nodeless))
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
                "a topology gives every flavor a new name, and an admission check lists the old \
                 names in onFlavors"
            ));
        }
        if let Some(why) = self.label_that_no_node_has(required) {
            return Some(why);
        }
        let old = self.lacks("a topology on flavors that overlap", OVERLAPPING_FLAVORS)?;
        let (flavor, nodes) = self.overlap(layout)?;
        let message = format!("{}, and {flavor} also selects {nodes}", old.message);
        Some(Why { message, ..old })
    }

    /// An odd node is left out. A label that none has is a mistake, and would stop every job.
    fn label_that_no_node_has(&self, required: &[&str]) -> Option<Why> {
        let hardware = self.rules.hardware;
        let live = || hardware.sets.iter().filter(|set| !set.nodes.is_empty());
        let has_accelerators = live().any(|set| hardware.has_accelerators(set));
        let counted = || live().filter(|set| !has_accelerators || hardware.has_accelerators(set));
        let missing = |set: &NodeSet<'_>| required.iter().find(|key| set.label(key).is_none());
        if counted().any(|set| missing(set).is_none()) {
            return None;
        }
        let key = missing(counted().next()?)?;
        let nodes = hardware.nodes_where(|_, set| set.label(key).is_none())?;
        Some(why!(
            WouldStrand,
            "Kueue would place no job on {nodes}, which lack the label {key}. Give them that label"
        ))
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
        let mut flavors = layout
            .groups
            .iter()
            .flat_map(|group| group.flavors.iter().map(move |flavor| (group, flavor)));
        flavors.find_map(|(group, flavor)| {
            let (labels, tolerations) =
                (labels_of(flavor), self.rules.tolerated_by(group, flavor).added_to(&[]));
            let is_open = |id, set: &NodeSet<'_>| {
                !flavor.capacity.sets.is_empty()
                    && !flavor.capacity.sets.contains(&id)
                    && layout.flavors().any(|other| other.capacity.sets.contains(&id))
                    && labels.iter().all(|(key, value)| set.label(key) == Some(value))
                    && set.taints.iter().all(|taint| taint.is_tolerated_by(&tolerations))
            };
            Some((flavor.name.as_str(), self.rules.hardware.nodes_where(is_open)?))
        })
    }
}
