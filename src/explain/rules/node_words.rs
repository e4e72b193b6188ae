//! Saying why pods do not fit on nodes.

use std::{cmp::Reverse, collections::BTreeSet};

use super::first_of;
use crate::{
    explain::{
        fleet::{Fleet, Host, Tenant},
        graph::Graph,
        placement::{Pods, Room, When},
    },
    k8s::{quantity::Quantity, selector::NodeConstraints},
    text::{nearest, some_of},
};

/// Why no node could ever take a pod.
#[derive(Clone)]
pub struct Lack {
    pub cause: String,
    pub message: String,
    pub advice: String,
    /// kubectl's arguments.
    pub command: Vec<String>,
}

fn lack_of(
    cause: impl Into<String>,
    message: String,
    advice: impl Into<String>,
    command: &[&str],
) -> Lack {
    let command = command.iter().map(|word| (*word).to_owned()).collect();
    Lack { cause: cause.into(), message, advice: advice.into(), command }
}

pub fn lack<'a>(fleet: &Fleet<'a>, pods: &Pods<'a>) -> Lack {
    let room = Room::new(fleet, When::Empty);
    if let Some(topology) =
        pods.topology.as_ref().filter(|_| room.hosts(pods).any(|it| room.slots(it, &pods.each) > 0))
    {
        let within =
            topology.required.map_or("its nodes".to_owned(), |level| format!("one {level}"));
        let message = format!(
            "Topology {} must place all {} of its pods at once, and even with nothing else running {within} can hold at most {}.",
            topology.name,
            pods.count,
            room.most(pods)
        );
        return lack_of(
            format!("Topology {}", topology.name),
            message,
            "Resubmit it with fewer or smaller pods",
            &["describe", "nodes"],
        );
    }
    let selected =
        (0..fleet.hosts.len()).filter(|&it| fleet.hosts[it].is_selected_by(&pods.constraints));
    let Some(any) = selected.clone().next() else { return unmatched(fleet, &pods.constraints) };
    let coverage = |&host: &usize| {
        let parts = pods
            .each
            .iter()
            .map(|(name, need)| (room.free(host, name).as_f64() / need.as_f64()).min(1.0));
        (Reverse((parts.sum::<f64>() * 1e6) as i64), host)
    };
    // An administrator keeps control-plane nodes closed on purpose.
    let is_roomy =
        |&it: &usize| room.slots(it, &pods.each) > 0 && !fleet.hosts[it].node.is_reserved();
    let nearest = selected.clone().find(is_roomy).or_else(|| room.hosts(pods).min_by_key(coverage));
    let place = nearest.or_else(|| selected.min_by_key(coverage)).unwrap_or(any);
    let (host, name) = (&fleet.hosts[place], fleet.hosts[place].node.name());
    let show = ["describe", "node", name];
    let lacking: Vec<_> =
        pods.each.iter().filter(|(it, need)| **need > room.free(place, it)).collect();
    if let Some(taint) =
        pods.constraints.untolerated(host.node.lasting_taints()).filter(|_| lacking.is_empty())
    {
        let message = format!(
            "No node that it may use can take its pods. Node {name} is large enough, but has the taint {taint}, which they do not tolerate."
        );
        return lack_of(
            format!("taint {}", taint.key),
            message,
            format!("If it may run there, resubmit it with a toleration for {}", taint.key),
            &show,
        );
    }
    if let Some(level) =
        pods.levels().iter().find(|it| host.node.label(it).is_none()).filter(|_| lacking.is_empty())
    {
        let message = format!(
            "Kueue places it only on nodes that have every label of its topology, and node {name} lacks {level}."
        );
        return lack_of(
            format!("label {level}"),
            message,
            "An administrator can label the nodes",
            &show,
        );
    }
    let needs = first_of(&lacking, 3, |(resource, need)| format!("{need} {resource}"));
    let has = first_of(&lacking, 3, |(resource, _)| {
        let stock = host.stock(resource);
        match stock.overhead.is_positive() {
            true => format!(
                "{} {resource} once DaemonSets have taken {} of its {}",
                room.free(place, resource),
                stock.overhead,
                stock.total
            ),
            false => format!("{} {resource}", stock.total),
        }
    });
    let message = match lacking.is_empty() {
        true => {
            format!("No node that it may use has room for one more pod. The nearest is {name}.")
        }
        false => format!(
            "One pod needs {needs}, more than any node that it may use has. The nearest, {name}, has {has}."
        ),
    };
    let cause = format!(
        "too much {} for one node",
        first_of(&lacking, 3, |(resource, _)| (*resource).clone())
    );
    lack_of(cause, message, "Resubmit it with smaller pods, or have a larger node added", &show)
}

/// The value that was probably meant: a near spelling, or a longer name that contains it.
pub fn meant<'v>(typed: &str, values: &BTreeSet<&'v str>) -> Option<&'v str> {
    let contains =
        |value: &&str| typed.len() > 1 && value.to_lowercase().contains(&typed.to_lowercase());
    nearest(typed, values.iter().copied()).or_else(|| values.iter().copied().find(contains))
}

fn unmatched(fleet: &Fleet<'_>, constraints: &NodeConstraints) -> Lack {
    let nodes = || fleet.hosts.iter().map(|host| host.node);
    let rules = constraints.terms.iter().flat_map(|term| term.match_expressions.iter().flatten());
    let by_affinity = rules
        .filter(|rule| rule.operator == "In")
        .map(|it| (&it.key, it.values.as_deref().unwrap_or_default()));
    let by_selector =
        constraints.node_selector.iter().map(|(key, value)| (key, std::slice::from_ref(value)));
    for (key, wanted) in by_selector.chain(by_affinity) {
        let values: BTreeSet<_> = nodes().filter_map(|node| node.label(key)).collect();
        if wanted.iter().any(|value| values.contains(value.as_str())) {
            continue;
        }
        let label = format!("{key}={}", wanted.join(" or "));
        let near = match values.is_empty() {
            true => {
                let keys: BTreeSet<_> = nodes().flat_map(|node| node.label_keys()).collect();
                nearest(key, keys).map(|key| format!("the key {key}"))
            }
            false => wanted.iter().find_map(|typed| meant(typed, &values)).map(str::to_owned),
        };
        let (hint, advice) = match near {
            Some(near) => (format!("Did you mean {near}?"), format!("Resubmit it with {near}")),
            None if values.is_empty() => (
                "No node has that key.".to_owned(),
                "Resubmit it without that label, or have nodes labelled".to_owned(),
            ),
            None => (
                format!("Nodes have {}.", some_of(&values, 5)),
                "Resubmit it with a value that a node has".to_owned(),
            ),
        };
        let message = format!("Its pods need a node labelled {label}, and there is none. {hint}");
        return lack_of(format!("label {label}"), message, advice, &["get", "nodes", "-L", key]);
    }
    let keys: BTreeSet<_> = constraints.label_keys().collect();
    let message = match &constraints.node_name {
        Some(name) if nodes().all(|node| node.name() != name) => {
            format!("Its pods name node {name}, which does not exist.")
        }
        _ => format!(
            "No node matches all that its pods and its flavors select, by {}.",
            some_of(&keys, 5)
        ),
    };
    let columns = Vec::from_iter(keys).join(",");
    lack_of(
        "node selection",
        message,
        "Resubmit it with a placement that a node offers",
        &["get", "nodes", "-L", &columns],
    )
}

/// What the users of the pods that `counts` accepts know them by.
fn tenants<'f, 'a: 'f>(
    graph: &Graph<'a>,
    hosts: impl Iterator<Item = &'f Host<'a>>,
    counts: impl Fn(&Tenant<'a>) -> bool,
) -> String {
    let mut names = BTreeSet::new();
    for tenant in hosts.take(8).flat_map(|host| &host.tenants).filter(|it| counts(it)) {
        let top = graph.nodes[graph.lineage(tenant.index).last().unwrap_or(tenant.index)].id;
        let outside = if tenant.workload.is_none() { " (outside Kueue)" } else { "" };
        if !["DaemonSet", "Node"].contains(&top.kind) {
            names.insert(format!("{}{outside}", top.seen_from("")));
        }
    }
    some_of(names, 3)
}

/// For pods that fit on empty nodes, but not on what will be left of them.
pub fn blocked<'a>(graph: &Graph<'a>, fleet: &Fleet<'a>, pods: &Pods<'a>) -> String {
    let empty = Room::new(fleet, When::Empty);
    let large =
        empty.hosts(pods).filter(|&it| empty.slots(it, &pods.each) > 0).map(|it| &fleet.hosts[it]);
    let (down, up): (Vec<_>, Vec<_>) = large.partition(|host| host.node.is_unavailable());
    let down = first_of(&down, 3, |host| host.node.name().to_owned());
    let takes_some =
        |it: &Tenant<'a>| fleet.taken_by(it.pod).keys().any(|name| pods.each.contains_key(*name));
    let lasting = tenants(graph, up.into_iter(), |it| it.lasting && takes_some(it));
    let down = (!down.is_empty())
        .then(|| format!("It needs a node that is cordoned or not ready: {down}."));
    let lasting = (!lasting.is_empty()).then(|| {
        format!(
            "The nodes that it fits on are taken by {lasting}, whose pods do not end by themselves."
        )
    });
    Vec::from_iter(down.into_iter().chain(lasting)).join(" ")
}

/// Whether enough is free in all, and where it is.
pub fn crowding<'a>(graph: &Graph<'a>, room: &Room<'_, 'a>, pods: &Pods<'a>) -> (bool, String) {
    let (fleet, hosts) = (room.fleet, Vec::from_iter(room.hosts(pods)));
    let in_all = |resource: &str| hosts.iter().map(|&it| room.free(it, resource)).sum::<Quantity>();
    let wanted = if room.holds(pods, 1) { pods.count } else { pods.fewest() };
    let short = pods.each.iter().find(|(name, each)| in_all(name) < each.times(wanted));
    let scarcest = short.or_else(|| {
        pods.each.iter().min_by_key(|(name, each)| {
            hosts
                .iter()
                .map(|&it| room.free(it, name).count_of(**each))
                .fold(0, i64::saturating_add)
        })
    });
    let Some((resource, each)) = scarcest else {
        return (false, "The nodes that it may use have as many pods as they allow.".to_owned());
    };
    let need = match pods.count {
        1 => format!("Its pod needs {each} {resource} on one node"),
        count => format!("Its {count} pods need {each} {resource} each"),
    };
    if short.is_some() {
        let takes_some = |it: &Tenant<'a>| fleet.taken_by(it.pod).contains_key(resource.as_str());
        let holders = tenants(graph, hosts.iter().map(|&it| &fleet.hosts[it]), takes_some);
        let holders =
            if holders.is_empty() { holders } else { format!(" The rest is taken by {holders}.") };
        return (
            false,
            format!(
                "{need}, and the nodes that it may use have {} free in all.{holders}",
                in_all(resource)
            ),
        );
    }
    let spread = match pods.topology.as_ref().and_then(|it| it.required) {
        Some(level) if room.holds(&Pods { topology: None, ..pods.clone() }, 1) => {
            let mut domains = Vec::from_iter(room.by_domain(pods));
            domains.sort_by_key(|(_, slots)| Reverse(*slots));
            let each = first_of(&domains, 4, |(domain, slots)| {
                format!("{} for {slots}", domain.last().unwrap_or(&""))
            });
            format!("no one {level} has room for them all: {each}")
        }
        _ => {
            let mut free: Vec<_> = hosts
                .iter()
                .map(|&it| (room.free(it, resource), fleet.hosts[it].node.name()))
                .collect();
            free.retain(|(amount, _)| amount.is_positive());
            free.sort_by_key(|&(amount, name)| (Reverse(amount), name));
            let each = first_of(&free, 4, |(amount, name)| format!("{amount} on {name}"));
            format!("in pieces that are too small, or beside too little of something else: {each}")
        }
    };
    (true, format!("{need}. {} are free in all, but {spread}.", in_all(resource)))
}
