//! Quota in use moves only as it is freed.
//!
//! A running workload stays charged to the queue and flavor that admitted it. What it holds is
//! taken off wherever such work is charged from now on, until it ends.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::{
    capacity::Capacity,
    hardware::Hardware,
    layout::Layout,
    members::{Members, Role},
    routing::Routing,
    teams::Nominal,
};
use crate::{
    cluster::{
        history::NodeFlavors,
        questions::holdings::{Holding, Holdings},
    },
    k8s::{
        meta::{Labels, Name},
        quantity::Quantity,
    },
    plan::{
        context::Context,
        report::{Report, Topic, Verdict, why},
    },
    quota::{
        node_sets::PODS,
        shares::{take_from_all, unit_of},
    },
    text::some_of,
};

/// The flavors in which work may hold what now counts under another: those that are retired, those
/// that shrink while another grows, and those that were found to be so before.
pub fn doubtful_flavors(capacity: &Capacity<'_>, members: &Members<'_>) -> BTreeSet<String> {
    let live =
        |flavor, resource| capacity.live.get(&(flavor, resource)).copied().unwrap_or_default();
    let growing = capacity.rows.iter().filter(|row| row.sum() > live(&row.flavor, &row.resource));
    let growing: BTreeSet<&str> = growing.map(|row| row.resource.as_str()).collect();
    let listed: BTreeSet<&str> = capacity.rows.iter().map(|row| row.flavor.as_str()).collect();
    let doubtful = capacity.live.iter().filter(|&(&(flavor, resource), &amount)| {
        let planned = capacity.row(flavor, resource).map(|row| capacity.rows[row].sum());
        let is_covered = capacity.by_resource.contains_key(resource);
        match planned {
            Some(planned) => planned < amount && growing.contains(resource),
            None => is_covered && (amount.is_positive() || !listed.contains(flavor)),
        }
    });
    let recorded = members.live().flat_map(|queue| queue.origins.draining.iter().cloned());
    doubtful.map(|((flavor, _), _)| (*flavor).to_owned()).chain(recorded).collect()
}

/// Amounts by resource, with some of those who hold them.
#[derive(Debug, Default)]
struct Held<'a> {
    amounts: BTreeMap<&'a str, Quantity>,
    holders: BTreeSet<String>,
}

impl<'a> Held<'a> {
    fn add(&mut self, holding: &Holding, resource: &'a str, amount: Quantity) {
        *self.amounts.entry(resource).or_default() += amount;
        let namespace = &holding.of.local_queue.namespace;
        let named = holding.workloads.iter().take(3usize.saturating_sub(self.holders.len()));
        self.holders.extend(named.map(|name| format!("{namespace}/{name}")));
    }

    fn describe(&self) -> String {
        let mut amounts: Vec<_> = self.amounts.iter().collect();
        amounts.sort_by_key(|(name, _)| !name.contains('/'));
        let amounts = some_of(amounts.iter().map(|(name, amount)| format!("{amount} {name}")), 4);
        match self.holders.is_empty() {
            true => amounts,
            false => format!("{amounts} (such as Workload {})", some_of(&self.holders, 3)),
        }
    }
}

/// One flavor and resource of a holding.
#[derive(Clone, Copy)]
struct Part<'a> {
    holding: &'a Holding,
    flavor: &'a str,
    resource: &'a str,
    amount: Quantity,
    /// Its row, unless that flavor no longer counts the resource.
    row: Option<usize>,
    /// The member that it is charged to, and the one that such work is charged to from now on.
    holder: usize,
    successor: usize,
}

pub struct Draining<'a> {
    pub context: &'a Context<'a>,
    pub hardware: &'a Hardware<'a>,
    pub layout: &'a Layout<'a>,
    pub members: &'a Members<'a>,
    pub routing: &'a Routing<'a>,
    pub doubtful: &'a BTreeSet<String>,
}

/// What has to wait for running work to end.
#[derive(Debug, Default)]
pub struct Drained {
    /// By member, the flavors in which it holds what counts under another.
    pub flavors: BTreeMap<usize, BTreeSet<String>>,
    /// The members that keep quota for work that has moved away.
    pub former_queues: BTreeSet<usize>,
}

impl Drained {
    pub fn is_empty(&self) -> bool {
        self.flavors.is_empty() && self.former_queues.is_empty()
    }
}

impl<'a> Draining<'a> {
    pub fn apply(
        &self,
        holdings: &'a Holdings,
        capacity: &mut Capacity<'_>,
        nominal: &mut Nominal,
        report: &mut Report,
    ) -> Drained {
        let (in_place, displaced) = self.sort(self.parts(holdings, capacity), capacity);
        let mut drained = Drained::default();
        let mut by_flavor = BTreeMap::<&str, Held<'_>>::new();
        let (mut taken, mut strays) = (Moves::new(), Moves::new());
        for (part, rows) in displaced {
            by_flavor.entry(part.flavor).or_default().add(part.holding, part.resource, part.amount);
            drained.flavors.entry(part.holder).or_default().insert(part.flavor.to_owned());
            for row in rows {
                *taken.entry((row, part.successor)).or_default() += part.amount;
            }
            if let Some(row) = part.row {
                *strays.entry((row, part.holder)).or_default() += part.amount;
            }
        }
        take_off(&taken, capacity, nominal);
        make_room(&strays, capacity, nominal);
        for (flavor, held) in by_flavor {
            let why = why!(
                Draining,
                "running work holds {} in it. Until that ends, as much is taken off the flavors that now count its nodes",
                held.describe()
            );
            report.add(Topic::Flavor, flavor, Verdict::enabled(why));
        }

        let mut by_queue = BTreeMap::<usize, Held<'_>>::new();
        for part in in_place.into_iter().filter(|part| part.holder != part.successor) {
            let Some(quota) = part.row.map(|row| &mut nominal[row]) else { continue };
            let moved = part.amount.min(quota[part.successor]);
            quota[part.successor] = quota[part.successor] - moved;
            quota[part.holder] += moved;
            by_queue.entry(part.holder).or_default().add(part.holding, part.resource, part.amount);
        }
        for (member, held) in by_queue {
            let why = why!(
                Draining,
                "work that now belongs to another queue holds {} in it. Until that ends it keeps as much \
                 of that queue's quota, if there is so much",
                held.describe()
            );
            report.add(
                Topic::ClusterQueue,
                self.members.ours[member].name(),
                Verdict::enabled(why),
            );
            drained.former_queues.insert(member);
        }
        drained
    }

    fn parts(&self, holdings: &'a Holdings, capacity: &Capacity<'_>) -> Vec<Part<'a>> {
        let positions: HashMap<&str, usize> =
            self.members.ours.iter().enumerate().map(|(index, it)| (it.name(), index)).collect();
        let is_former = |member: &usize| matches!(self.members.ours[*member].role, Role::Former);
        let mut parts = Vec::new();
        for holding in &holdings.all {
            let Some(&holder) = positions.get(holding.of.cluster_queue.as_str()) else { continue };
            let next = self.routing.charged_to(&holding.of.local_queue);
            let next = next.and_then(|name| positions.get(name.as_str()).copied());
            // A former team has no share, so what stays in its queue comes out of the default's.
            let successor = (next.filter(|it| !is_former(it)))
                .or(self.members.default().filter(|_| is_former(&holder)))
                .unwrap_or(holder);
            for (flavor, resource, amount) in holding.usage() {
                if resource != PODS && capacity.by_resource.contains_key(resource) {
                    let row = capacity.row(flavor, resource);
                    parts.push(Part { holding, flavor, resource, amount, row, holder, successor });
                }
            }
        }
        parts
    }

    /// Those that are charged to the flavor that counts their nodes, and the others, each with the
    /// rows off which it comes.
    fn sort(
        &self,
        parts: Vec<Part<'a>>,
        capacity: &Capacity<'_>,
    ) -> (Vec<Part<'a>>, Vec<(Part<'a>, Vec<usize>)>) {
        let sets = self.hardware.sets.iter().zip(&capacity.node_flavors);
        let sets = sets.filter(|_| !self.doubtful.is_empty());
        let nodes: HashMap<&str, &NodeFlavors> = sets
            .flat_map(|(set, flavors)| set.nodes.iter().map(move |it| (it.0, flavors)))
            .collect();
        let mut free: Vec<Quantity> = capacity.rows.iter().map(|row| row.sum()).collect();
        let (mut in_place, mut displaced, mut unplaced) = (Vec::new(), Vec::new(), Vec::new());
        for part in parts {
            let node = part.holding.of.node.as_ref().and_then(|name| nodes.get(name.as_str()));
            let flavor = node.and_then(|flavors| flavors.get(part.resource));
            match flavor.and_then(|flavor| capacity.row(flavor, part.resource)) {
                _ if part.row.is_some() && !self.doubtful.contains(part.flavor) => {
                    in_place.push(part)
                }
                Some(row) if Some(row) == part.row => {
                    free[row] = free[row].above(part.amount);
                    in_place.push(part);
                }
                Some(row) => displaced.push((part, vec![row])),
                None => unplaced.push(part),
            }
        }
        // Pods whose node is not known are taken to be on their flavor's own, as far as there is room.
        for part in unplaced {
            let fits = part.row.map_or(Quantity::ZERO, |row| free[row].min(part.amount));
            if let Some(row) = part.row.filter(|_| fits.is_positive()) {
                free[row] = free[row] - fits;
                in_place.push(Part { amount: fits, ..part });
            }
            if part.amount > fits {
                let usable = self.usable_rows(&part, capacity);
                displaced.push((Part { amount: part.amount - fits, ..part }, usable));
            }
        }
        (in_place, displaced)
    }

    /// The rows of the other flavors whose nodes a part's pods could be on.
    fn usable_rows(&self, part: &Part<'_>, capacity: &Capacity<'_>) -> Vec<usize> {
        let of = &part.holding.of;
        let admitting =
            of.flavors.iter().filter_map(|(_, name)| self.context.cluster.flavors.named(name));
        let selectors: Vec<&Labels> =
            admitting.map(|it| &it.fact.node_labels).chain([&of.node_selector]).collect();
        let flavors = self.layout.flavors().filter(|flavor| {
            let contradicts =
                |(key, value)| flavor.pool.labels.get(key).is_some_and(|own| own != value);
            // A flavor that counts a resource and has none of it has no node for these pods.
            let lacks = |(resource, _): &(Name, Name)| {
                capacity.row(&flavor.name, resource).is_some()
                    && !flavor.capacity.terms.contains_key(resource.as_str())
            };
            flavor.name != part.flavor
                && !selectors.iter().copied().flatten().any(contradicts)
                && !of.flavors.iter().any(lacks)
        });
        flavors.filter_map(|flavor| capacity.row(&flavor.name, part.resource)).collect()
    }
}

/// Amounts by row and member.
type Moves = BTreeMap<(usize, usize), Quantity>;

/// Each amount comes off its member's quota, and what that lacks off the others'.
fn take_off(amounts: &Moves, capacity: &mut Capacity<'_>, nominal: &mut Nominal) {
    let mut lacking = BTreeMap::<usize, Quantity>::new();
    for (&(row, member), &amount) in amounts {
        let own = amount.min(nominal[row][member]);
        nominal[row][member] = nominal[row][member] - own;
        capacity.rows[row].draining += own;
        *lacking.entry(row).or_default() += amount - own;
    }
    for (row, amount) in lacking {
        let unit = unit_of(&capacity.rows[row].resource);
        capacity.rows[row].draining += take_from_all(&mut nominal[row], amount, unit);
    }
}

/// Work on another flavor's nodes still counts as use of its own. Its queue gets that much of the
/// flavor first, or it would seem to borrow, and others could preempt it.
fn make_room(strays: &Moves, capacity: &Capacity<'_>, nominal: &mut Nominal) {
    let rows: BTreeSet<usize> = strays.keys().map(|(row, _)| *row).collect();
    for row in rows {
        let held = || strays.range((row, 0)..(row + 1, 0));
        let in_all = held().map(|(_, amount)| *amount).sum();
        let mut room =
            take_from_all(&mut nominal[row], in_all, unit_of(&capacity.rows[row].resource));
        for (&(_, member), &amount) in held() {
            nominal[row][member] += amount.min(room);
            room = room.above(amount);
        }
    }
}
