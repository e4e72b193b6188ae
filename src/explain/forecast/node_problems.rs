//! Whether pods fit on nodes if they wait, and what is in the way: for ever, or now.

use std::{cmp::Reverse, collections::BTreeSet, rc::Rc};

use super::{Forecaster, Outlook, growth::Growth};
use crate::{
    explain::{
        few::Few,
        scheduler::{
            nodes::{BoundPod, Conflict, NodeId, NodeName, Nodes, Stay},
            placement::{FreeCapacity, When},
            pods::{Pods, Tie},
        },
    },
    k8s::{meta::Id, quantity::Quantity, selector::NodeConstraints, taint::Taint},
    text::nearest,
};

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Fits,
    /// Only this many of them at a time.
    InTurns(i64),
    /// Only on nodes that are out of service, or that are taken by pods which do not end.
    Blocked,
    Never,
}

/// Pods that no node of today could take.
#[derive(Clone, Debug)]
pub struct NoNode<'a> {
    /// Nothing if it is the only one.
    pub pod_set: Option<&'a str>,
    pub lack: Rc<Lack<'a>>,
    pub growth: Option<Growth<'a>>,
}

impl NoNode<'_> {
    pub fn outlook(&self) -> Outlook {
        if self.growth.is_some() { Outlook::MayHelp } else { Outlook::WillNotHelp }
    }
}

/// Why no node could ever take a pod.
#[derive(Clone, Debug)]
pub enum Lack<'a> {
    TopologyTooSmall {
        topology: &'a str,
        level: Option<&'a str>,
        count: i64,
        most: i64,
    },
    /// It would fit somewhere, but for this.
    Tied {
        tie: Tie<'a>,
        keys: Vec<String>,
    },
    Conflict(PodConflict<'a>),
    Taint {
        node: NodeName<'a>,
        taint: &'a Taint,
    },
    LevelLabel {
        node: NodeName<'a>,
        level: &'a str,
    },
    /// With nothing `short`, the nodes have as many pods as they allow.
    TooLarge {
        nearest: NodeName<'a>,
        short: Vec<Short>,
    },
    Label {
        key: String,
        wanted: Vec<String>,
        hint: LabelHint<'a>,
    },
    NoSuchNode(String),
    /// Each label is on some node, and no node has them all.
    Selection {
        keys: Vec<String>,
    },
}

#[derive(Clone, Debug)]
pub struct Short {
    pub resource: String,
    pub needed: Quantity,
    pub total: Quantity,
    pub daemon_sets: Quantity,
}

#[derive(Clone, Debug)]
pub enum LabelHint<'a> {
    NearKey(&'a str),
    NearValue(&'a str),
    Values(Few<&'a str>),
}

#[derive(Clone, Copy, Debug)]
pub struct PodConflict<'a> {
    /// Nothing for anti-affinity.
    pub port: Option<i32>,
    pub with: Option<Id<'a>>,
}

/// What has pods on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occupant<'a> {
    pub id: Id<'a>,
    pub is_queued: bool,
}

/// What keeps pods from fitting, even after others have ended.
#[derive(Clone, Debug)]
pub enum Hindrance<'a> {
    InTurns { most: i64, count: i64 },
    Blocked { down: Few<NodeName<'a>>, lasting: Few<Occupant<'a>> },
    Never(Rc<Lack<'a>>),
}

/// Why pods that fit on empty nodes have no room now.
#[derive(Clone, Debug)]
pub enum Shortage<'a> {
    PodLimit,
    Conflict(PodConflict<'a>),
    TooLittle {
        need: Need,
        occupants: Few<Occupant<'a>>,
    },
    /// Enough is free in all, and no one domain of this level has room for all the pods.
    SplitByDomain {
        need: Need,
        level: &'a str,
        room: Few<(&'a str, i64)>,
    },
    /// Enough is free in all, but not on nodes that fit a pod.
    SplitByNode {
        need: Need,
        free: Few<(Quantity, NodeName<'a>)>,
    },
}

#[derive(Clone, Debug)]
pub struct Need {
    pub resource: String,
    pub each: Quantity,
    pub count: i64,
    /// On all the nodes that the pods may use.
    pub free: Quantity,
}

impl<'a> Forecaster<'a> {
    pub fn fit(&self, nodes: &Nodes<'a>, pods: &Pods<'a>) -> Fit {
        self.fits.get_or(pods, || {
            let eventually = FreeCapacity::new(nodes, When::Eventually);
            if eventually.holds(pods, pods.needed_at_once()) {
                Fit::Fits
            } else if eventually.holds(pods, pods.fewest()) {
                Fit::InTurns(eventually.most(pods))
            } else if FreeCapacity::new(nodes, When::Empty).holds(pods, pods.fewest()) {
                Fit::Blocked
            } else {
                Fit::Never
            }
        })
    }

    pub fn hindrance(&self, nodes: &Nodes<'a>, pods: &Pods<'a>) -> Option<Hindrance<'a>> {
        Some(match self.fit(nodes, pods) {
            Fit::Fits => return None,
            Fit::InTurns(most) => Hindrance::InTurns { most, count: pods.count },
            Fit::Blocked => {
                let up = large_enough(nodes, pods).filter(|&id| !nodes[id].node.is_unavailable());
                let is_in_the_way = |bound: &BoundPod<'a>| {
                    let takes_some =
                        nodes.taken_by(bound.pod).keys().any(|name| pods.each.contains_key(*name));
                    bound.stay == Stay::UntilStopped && (takes_some || pods.traits.is_some())
                };
                let lasting = self.occupants(nodes, up, is_in_the_way);
                Hindrance::Blocked { down: unavailable(nodes, pods).collect(), lasting }
            }
            Fit::Never => Hindrance::Never(self.lack(nodes, pods)),
        })
    }

    pub fn lack(&self, nodes: &Nodes<'a>, pods: &Pods<'a>) -> Rc<Lack<'a>> {
        self.lacks.get_or(pods, || {
            let empty = FreeCapacity::new(nodes, When::Empty);
            let untied = Pods { ties: Vec::new(), ..pods.clone() };
            let is_to_blame = |tie: &&(Tie<'a>, NodeConstraints)| {
                !empty.holds(&Pods { ties: vec![(*tie).clone()], ..untied.clone() }, pods.fewest())
            };
            let topology = pods
                .topology
                .as_ref()
                .filter(|_| empty.holds(&Pods { topology: None, ..pods.clone() }, 1));
            let tie = pods.ties.iter().find(is_to_blame).or(pods.ties.first());
            Rc::new(
                if let Some((tie, constraints)) =
                    tie.filter(|_| empty.holds(&untied, pods.fewest()))
                {
                    Lack::Tied { tie: *tie, keys: label_keys(constraints) }
                } else if let Some(topology) =
                    topology.filter(|_| large_enough(nodes, pods).next().is_some())
                {
                    let (count, most) = (pods.count, empty.most(pods));
                    Lack::TopologyTooSmall {
                        topology: topology.name,
                        level: topology.required,
                        count,
                        most,
                    }
                } else if let Some(conflict) = self.only_conflict(&empty, pods) {
                    Lack::Conflict(conflict)
                } else {
                    on_nearest_node(&empty, &untied.as_kueue_sees())
                },
            )
        })
    }

    /// A pod that is in the way, where resources alone would not be.
    fn only_conflict(
        &self,
        free: &FreeCapacity<'_, 'a>,
        pods: &Pods<'a>,
    ) -> Option<PodConflict<'a>> {
        pods.traits.as_ref()?;
        let alone = Pods { traits: None, ..pods.clone() };
        let mut roomy = free.suitable(pods).into_iter().filter(|&id| free.slots(id, &alone) > 0);
        let Conflict { port, pod, .. } = roomy.find_map(|id| free.conflict(id, pods))?;
        Some(PodConflict { port, with: pod.map(|(index, _)| self.graph.top(index)) })
    }

    /// For pods that have no room in `free`.
    pub fn shortage(&self, free: &FreeCapacity<'_, 'a>, pods: &Pods<'a>) -> Rc<Shortage<'a>> {
        let describe = || Rc::new(self.describe_shortage(free, pods));
        if free.is_as_read() { self.shortages.get_or(pods, describe) } else { describe() }
    }

    fn describe_shortage(&self, free: &FreeCapacity<'_, 'a>, pods: &Pods<'a>) -> Shortage<'a> {
        if let Some(conflict) = self.only_conflict(free, pods) {
            return Shortage::Conflict(conflict);
        }
        let (nodes, suitable) = (free.nodes, free.suitable(pods));
        let in_all =
            |name: &str| suitable.iter().map(|&id| free.amount(id, name)).sum::<Quantity>();
        let wanted = if free.holds(pods, 1) { pods.count } else { pods.fewest() };
        let short = pods.each.iter().find(|(name, each)| in_all(name) < each.times(wanted));
        let scarcest = pods.each.iter().min_by_key(|(name, each)| {
            suitable
                .iter()
                .map(|&id| free.amount(id, name).count_of(**each))
                .fold(0, i64::saturating_add)
        });
        let Some((resource, &each)) = short.or(scarcest) else { return Shortage::PodLimit };
        let need =
            Need { resource: resource.clone(), each, count: pods.count, free: in_all(resource) };
        if short.is_some() {
            let takes_some =
                |bound: &BoundPod<'a>| nodes.taken_by(bound.pod).contains_key(resource.as_str());
            return Shortage::TooLittle {
                need,
                occupants: self.occupants(nodes, suitable.iter().copied(), takes_some),
            };
        }
        let level = pods.topology.as_ref().and_then(|topology| topology.required);
        if let Some(level) =
            level.filter(|_| free.holds(&Pods { topology: None, ..pods.clone() }, 1))
        {
            let domains = free.by_domain(pods).into_iter();
            let mut room: Vec<_> =
                domains.map(|(domain, slots)| (*domain.last().unwrap_or(&""), slots)).collect();
            room.sort_by_key(|(_, slots)| Reverse(*slots));
            return Shortage::SplitByDomain { need, level, room: Few::of(room, 4) };
        }
        let mut amounts: Vec<_> =
            suitable.iter().map(|&id| (free.amount(id, resource), nodes[id].name())).collect();
        amounts.retain(|(amount, _)| amount.is_positive());
        amounts.sort_by_key(|&(amount, name)| (Reverse(amount), name));
        Shortage::SplitByNode { need, free: Few::of(amounts, 4) }
    }

    /// Of the first few nodes.
    fn occupants(
        &self,
        nodes: &Nodes<'a>,
        ids: impl Iterator<Item = NodeId>,
        counts: impl Fn(&BoundPod<'a>) -> bool,
    ) -> Few<Occupant<'a>> {
        let bound = ids.take(8).flat_map(|id| &nodes[id].pods);
        let bound = bound.filter(|bound| bound.stay != Stay::AsLongAsTheNode && counts(bound));
        let all = bound.map(|bound| Occupant {
            id: self.graph.top(bound.index),
            is_queued: bound.workload.is_some(),
        });
        all.collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// The nodes on which one of the pods would fit, were they empty and in service.
fn large_enough<'a>(nodes: &Nodes<'a>, pods: &Pods<'a>) -> impl Iterator<Item = NodeId> {
    let empty = FreeCapacity::new(nodes, When::Empty);
    empty.suitable(pods).into_iter().filter(move |&id| empty.slots(id, pods) > 0)
}

/// The nodes that would take one of the pods, and are cordoned or not ready.
pub fn unavailable<'a>(nodes: &Nodes<'a>, pods: &Pods<'a>) -> impl Iterator<Item = NodeName<'a>> {
    large_enough(nodes, pods)
        .filter(|&id| nodes[id].node.is_unavailable())
        .map(|id| nodes[id].name())
}

fn label_keys(constraints: &NodeConstraints) -> Vec<String> {
    constraints.label_keys().collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect()
}

fn on_nearest_node<'a>(empty: &FreeCapacity<'_, 'a>, pods: &Pods<'a>) -> Lack<'a> {
    let nodes = empty.nodes;
    let selected = nodes.ids().filter(|&id| nodes[id].is_selected_by(&pods.constraints));
    let distance = |&id: &NodeId| {
        let parts = pods
            .each
            .iter()
            .map(|(name, need)| (empty.amount(id, name).as_f64() / need.as_f64()).min(1.0));
        (Reverse((parts.sum::<f64>() * 1e6) as i64), id)
    };
    // An administrator keeps control-plane nodes closed on purpose.
    let roomy =
        selected.clone().find(|&id| empty.slots(id, pods) > 0 && !nodes[id].node.is_reserved());
    let nearest = roomy.or_else(|| empty.suitable(pods).into_iter().min_by_key(distance));
    let Some(id) = nearest.or_else(|| selected.min_by_key(distance)) else {
        return unmatched(nodes, &pods.constraints);
    };
    let (info, node) = (&nodes[id], nodes[id].name());
    let short = pods.each.iter().filter(|(name, need)| **need > empty.amount(id, name)).map(
        |(name, &needed)| {
            let resource = info.resource(name);
            Short {
                resource: name.clone(),
                needed,
                total: resource.total,
                daemon_sets: resource.overhead,
            }
        },
    );
    let short: Vec<_> = short.collect();
    let taint = pods.constraints.untolerated(info.node.lasting_taints());
    match (taint, pods.levels().iter().find(|level| info.node.label(level).is_none())) {
        (Some(taint), _) if short.is_empty() => Lack::Taint { node, taint },
        (_, Some(level)) if short.is_empty() => Lack::LevelLabel { node, level },
        _ => Lack::TooLarge { nearest: node, short },
    }
}

/// The value that was probably meant: a near spelling, or a longer name that contains it.
pub fn meant<'v>(typed: &str, values: &BTreeSet<&'v str>) -> Option<&'v str> {
    let contains =
        |value: &&str| typed.len() > 1 && value.to_lowercase().contains(&typed.to_lowercase());
    nearest(typed, values.iter().copied()).or_else(|| values.iter().copied().find(contains))
}

fn unmatched<'a>(nodes: &Nodes<'a>, constraints: &NodeConstraints) -> Lack<'a> {
    let all = || nodes.all().iter().map(|info| info.node);
    let rules = constraints.terms.iter().flat_map(|term| term.match_expressions.iter().flatten());
    let by_affinity = rules.filter(|rule| rule.operator == "In");
    let by_affinity =
        by_affinity.map(|rule| (&rule.key, rule.values.as_deref().unwrap_or_default()));
    let by_selector =
        constraints.node_selector.iter().map(|(key, value)| (key, std::slice::from_ref(value)));
    for (key, wanted) in by_selector.chain(by_affinity) {
        let values: BTreeSet<_> = all().filter_map(|node| node.label(key)).collect();
        if wanted.iter().all(|value| !values.contains(value.as_str())) {
            let near = if values.is_empty() {
                nearest(key, all().flat_map(|node| node.label_keys()).collect::<BTreeSet<_>>())
                    .map(LabelHint::NearKey)
            } else {
                wanted.iter().find_map(|typed| meant(typed, &values)).map(LabelHint::NearValue)
            };
            let hint = near.unwrap_or_else(|| LabelHint::Values(Few::of(values, 5)));
            return Lack::Label { key: key.clone(), wanted: wanted.to_vec(), hint };
        }
    }
    match &constraints.node_name {
        Some(name) if nodes.named(name).is_none() => Lack::NoSuchNode(name.clone()),
        _ => Lack::Selection { keys: label_keys(constraints) },
    }
}
