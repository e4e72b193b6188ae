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
    moving_quota::RowQuota,
    routing::Routing,
    teams::Nominal,
};
use crate::{
    cluster::{
        history::NodeFlavors,
        questions::holdings::{Holding, Holdings},
    },
    k8s::{meta::Labels, quantity::Quantity},
    plan::{
        context::Context,
        report::{Report, Topic, Verdict, why},
    },
    quota::node_sets::PODS,
    text::some_of,
};

/// Where hardware goes from one flavor to another.
pub struct FlavorMoves {
    /// The flavors in which work may hold what now counts under another, or more than its queue is
    /// left: those that are retired, those that shrink while another grows, and those that were found
    /// to be so before.
    pub doubtful: BTreeSet<String>,
    /// Some quota has yet to leave its flavor.
    pub is_due: bool,
}

impl FlavorMoves {
    pub fn find(
        capacity: &Capacity<'_>,
        (layout, hardware): (&Layout<'_>, &Hardware<'_>),
        members: &Members<'_>,
    ) -> Self {
        let live =
            |flavor, resource| capacity.live.get(&(flavor, resource)).copied().unwrap_or_default();
        let growing =
            capacity.rows.iter().filter(|row| row.sum() > live(&row.flavor, &row.resource));
        let growing: BTreeSet<&str> = growing.map(|row| row.resource.as_str()).collect();
        let listed: BTreeSet<&str> = capacity.rows.iter().map(|row| row.flavor.as_str()).collect();
        let draining: BTreeSet<&String> =
            members.live().flat_map(|it| &it.origins.draining).collect();
        let former = members.live().filter_map(|queue| queue.origins.former_quota.as_ref());
        let recorded = former.flat_map(|it| it.amounts.keys()).chain(draining.iter().copied());
        let mut moves = Self { doubtful: recorded.cloned().collect(), is_due: false };
        for (&(flavor, resource), &amount) in &capacity.live {
            let is_leaving = match capacity.row(flavor, resource) {
                Some(row) => capacity.rows[row].sum() < amount && growing.contains(resource),
                None => {
                    capacity.by_resource.contains_key(resource)
                        && (amount.is_positive() || !listed.contains(flavor))
                }
            };
            if is_leaving {
                let is_for_strays = draining.iter().any(|it| *it == flavor)
                    && gets_quota_for_strays((layout, hardware), flavor, resource);
                moves.is_due |= amount.is_positive() && !is_for_strays;
                moves.doubtful.insert(flavor.to_owned());
            }
        }
        moves
    }
}

/// Work on another flavor's nodes still counts as use of its own. After a move from flavors by vendor,
/// the cpu of every GPU job does so in the flavor of the cpu nodes, and would close it for days. A
/// flavor that confines no pod can be given that quota back.
fn gets_quota_for_strays(
    (layout, hardware): (&Layout<'_>, &Hardware<'_>),
    flavor: &str,
    resource: &str,
) -> bool {
    !hardware.is_accelerator(resource)
        && layout.flavors().any(|it| {
            it.name == flavor && it.pool.labels.is_empty() && !it.capacity.sets.is_empty()
        })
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
        self.holders.extend(holding.names().take(3usize.saturating_sub(self.holders.len())));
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
        let parts = self.parts(holdings, capacity);
        let mut drained = Drained::default();
        if self.doubtful.is_empty() && parts.iter().all(|part| part.holder == part.successor) {
            return drained;
        }
        let mut held = ByRow::new();
        for part in &parts {
            part.row.into_iter().for_each(|row| add(&mut held, row, part.holder, part.amount));
        }
        let (in_place, displaced) = self.sort(parts, capacity);
        self.follow_flavors(&displaced, &held, capacity, nominal);
        let mut by_flavor = BTreeMap::<&str, Held<'_>>::new();
        for (part, _) in displaced {
            by_flavor.entry(part.flavor).or_default().add(part.holding, part.resource, part.amount);
            drained.flavors.entry(part.holder).or_default().insert(part.flavor.to_owned());
        }
        for (flavor, held) in by_flavor {
            let why = why!(
                Draining,
                "running work holds {} in it. Until that ends, as much is taken off the flavors that now count its nodes",
                held.describe()
            );
            report.add(Topic::Flavor, flavor, Verdict::enabled(why));
        }

        let moved: Vec<Part<'_>> =
            in_place.into_iter().filter(|it| it.holder != it.successor).collect();
        self.follow_namespaces(&moved, &held, capacity, nominal);
        let mut by_queue = BTreeMap::<usize, Held<'_>>::new();
        for part in moved {
            by_queue.entry(part.holder).or_default().add(part.holding, part.resource, part.amount);
        }
        for (member, held) in by_queue {
            let why = why!(
                Draining,
                "work that now belongs to another queue holds {} in it, and stays charged to it until it ends",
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

    fn follow_flavors(
        &self,
        displaced: &[(Part<'a>, Vec<usize>)],
        held: &ByRow,
        capacity: &mut Capacity<'_>,
        nominal: &mut Nominal,
    ) {
        let mut wanted = ByRow::new();
        for (part, rows) in displaced {
            rows.iter().for_each(|&row| add(&mut wanted, row, part.successor, part.amount));
        }
        let mut taken_in_all = BTreeMap::<String, Quantity>::new();
        for (row, amounts) in wanted {
            let mut quota =
                RowQuota::new((capacity, row), &mut nominal[row], self.members, held.get(&row));
            let taken = quota.take_off(&amounts);
            capacity.rows[row].draining += taken;
            *taken_in_all.entry(capacity.rows[row].resource.clone()).or_default() += taken;
        }
        for (part, _) in displaced {
            // Other work may only have found no room, and more quota would let more of it in.
            let is_elsewhere = part.holding.of.node.is_some()
                || self.lacks_a_resource(part, part.flavor, capacity);
            if let Some((row, taken)) = part.row.zip(taken_in_all.get_mut(part.resource))
                && is_elsewhere
                && gets_quota_for_strays((self.layout, self.hardware), part.flavor, part.resource)
            {
                let amount = part.amount.min(*taken);
                *taken = *taken - amount;
                nominal[row][part.holder] += amount;
                capacity.rows[row].draining = capacity.rows[row].draining - amount;
            }
        }
    }

    fn follow_namespaces(
        &self,
        moved: &[Part<'a>],
        held: &ByRow,
        capacity: &Capacity<'_>,
        nominal: &mut Nominal,
    ) {
        let mut by_row = BTreeMap::<usize, BTreeMap<(usize, usize), Quantity>>::new();
        for part in moved {
            let Some(row) = part.row else { continue };
            *by_row.entry(row).or_default().entry((part.holder, part.successor)).or_default() +=
                part.amount;
        }
        for (row, amounts) in by_row {
            let mut quota =
                RowQuota::new((capacity, row), &mut nominal[row], self.members, held.get(&row));
            let (of_former, of_listed): (Vec<_>, Vec<_>) =
                amounts.into_iter().partition(|((holder, _), _)| self.is_former(*holder));
            for ((holder, successor), amount) in of_former {
                quota.keep_for_former(holder, successor, amount);
            }
            for ((holder, successor), amount) in of_listed {
                quota.charge_to_successor(holder, successor, amount);
            }
        }
    }

    fn is_former(&self, member: usize) -> bool {
        matches!(self.members.ours[member].role, Role::Former)
    }

    /// A flavor that counts a resource and has none of it has no node for a part's pods.
    fn lacks_a_resource(&self, part: &Part<'_>, flavor: &str, capacity: &Capacity<'_>) -> bool {
        let Some(flavor) = self.layout.flavors().find(|it| it.name == flavor) else { return true };
        part.holding.of.flavors.iter().any(|(resource, _)| {
            capacity.row(&flavor.name, resource).is_some()
                && !flavor.capacity.terms.contains_key(resource.as_str())
        })
    }

    fn parts(&self, holdings: &'a Holdings, capacity: &Capacity<'_>) -> Vec<Part<'a>> {
        let positions: HashMap<&str, usize> =
            self.members.ours.iter().enumerate().map(|(index, it)| (it.name(), index)).collect();
        let is_former = |member: &usize| self.is_former(*member);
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
            let own = part.row.filter(|_| !self.lacks_a_resource(&part, part.flavor, capacity));
            let fits = own.map_or(Quantity::ZERO, |row| free[row].min(part.amount));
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
        let admitting = of
            .flavors
            .iter()
            .filter_map(|(_, name)| self.context.cluster.flavors.named(name).found());
        let selectors: Vec<&Labels> =
            admitting.map(|it| &it.fact.node_labels).chain([&of.node_selector]).collect();
        let flavors = self.layout.flavors().filter(|flavor| {
            let contradicts =
                |(key, value)| flavor.pool.labels.get(key).is_some_and(|own| own != value);
            flavor.name != part.flavor
                && !selectors.iter().copied().flatten().any(contradicts)
                && !self.lacks_a_resource(part, &flavor.name, capacity)
        });
        flavors.filter_map(|flavor| capacity.row(&flavor.name, part.resource)).collect()
    }
}

/// Amounts by row, then by member.
type ByRow = BTreeMap<usize, BTreeMap<usize, Quantity>>;

fn add(amounts: &mut ByRow, row: usize, member: usize, amount: Quantity) {
    *amounts.entry(row).or_default().entry(member).or_default() += amount;
}
