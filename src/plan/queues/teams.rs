//! Each queue's nominal quota, from the shares and guarantees of `sharing`.

use std::collections::BTreeMap;

use super::{
    capacity::Capacity,
    coverage::Coverage,
    hardware::Hardware,
    layout::{Flavor, Layout},
    members::Members,
};
use crate::{
    api::quota::{FlavorsBy, Guarantee, Percent, Team},
    k8s::quantity::Quantity,
    plan::report::{Report, Topic, Verdict, Why, why},
    quota::shares::{Division, Rounding, Supply, divide},
    text::{nearest, some_of},
};

/// By the capacity's row, then by the index among our members.
pub type Nominal = Vec<Vec<Quantity>>;

pub struct Shares {
    pub nominal: Nominal,
    /// By row, what a team's share and limit are percentages of.
    pub base: Vec<Quantity>,
}

pub struct Divider<'a> {
    pub capacity: &'a Capacity<'a>,
    pub layout: &'a Layout<'a>,
    pub coverage: &'a Coverage,
    pub hardware: &'a Hardware<'a>,
    pub members: &'a Members<'a>,
}

/// A pool's devices of every name: each team's, and all.
struct Devices {
    of_teams: Vec<Quantity>,
    in_all: Quantity,
}

impl Divider<'_> {
    pub fn divide(&self, report: &mut Report) -> Shares {
        let Self { capacity, layout, coverage, members, .. } = *self;
        let (positions, teams): (Vec<usize>, Vec<&Team>) = members
            .ours
            .iter()
            .enumerate()
            .filter_map(|(index, it)| Some((index, it.team()?)))
            .unzip();
        let flavors: BTreeMap<&str, &Flavor> = layout.flavors().map(|it| (&*it.name, it)).collect();
        // The default queue has what the teams leave, so its quota does not shrink their shares twice.
        let base = capacity.rows.iter().enumerate().map(|(index, row)| {
            row.sum() + capacity.of_their_default.get(index).copied().unwrap_or_default()
        });
        let mut shares = Shares {
            nominal: vec![vec![Quantity::ZERO; members.ours.len()]; capacity.rows.len()],
            base: base.collect(),
        };
        let mut devices = BTreeMap::<&str, Devices>::new();
        let mut deviceless = BTreeMap::<usize, Vec<&str>>::new();
        let mut rounding_advice = Vec::new();
        // Accelerators come first, since the rest of their pools goes with them.
        let (accelerators, others): (Vec<_>, Vec<_>) = capacity
            .by_resource
            .iter()
            .partition(|(name, _)| coverage.vendors.contains_key(**name));
        for (&resource, rows) in accelerators.into_iter().chain(others) {
            let is_accelerator = coverage.vendors.contains_key(resource);
            let supply = |&index: &usize| {
                let row = &capacity.rows[index];
                let rounding = match devices.get(row.flavor.as_str()) {
                    _ if is_accelerator => Rounding::Devices,
                    Some(Devices { of_teams, in_all }) if in_all.is_positive() => {
                        Rounding::WithDevices { parts: of_teams, whole: *in_all }
                    }
                    _ => Rounding::Down,
                };
                let (flavor, base) = (&flavors[row.flavor.as_str()].base_name, shares.base[index]);
                Supply { flavor, full_name: &row.flavor, base, available: row.sum(), rounding }
            };
            let supplies: Vec<Supply<'_>> = rows.iter().map(supply).collect();
            let division = divide(resource, &supplies, &teams);
            for ((&row, supply), parts) in rows.iter().zip(&supplies).zip(&division.quota) {
                for (&member, part) in positions.iter().zip(parts) {
                    shares.nominal[row][member] = *part;
                }
                if let Some(default) = members.default() {
                    shares.nominal[row][default] = supply.available - parts.iter().copied().sum();
                }
            }
            report_cuts(resource, &division, &teams, &flavors, report);
            if !is_accelerator || supplies.iter().all(|it| it.available.is_zero()) {
                continue;
            }
            let node_sizes = supplies.iter().map(|it| {
                self.hardware.largest_node(&flavors[it.full_name].capacity.sets, resource)
            });
            let pools = Pools { resource, supplies: &supplies, node_sizes: node_sizes.collect() };
            for (index, team) in teams.iter().enumerate() {
                let quota: Vec<Quantity> =
                    division.quota.iter().map(|parts| parts[index]).collect();
                let is_guaranteed = team.guarantees.iter().any(|it| it.resource == resource);
                if quota.iter().any(|it| it.is_positive()) {
                    let short = pools.short_by_a_node(team, &quota).filter(|_| !is_guaranteed);
                    rounding_advice
                        .extend(pools.below_one_node(&quota).or(short).map(|why| (*team, why)));
                } else if team.share.weight().is_positive() && !is_guaranteed {
                    deviceless.entry(index).or_default().push(resource);
                }
            }
            for (&row, parts) in
                rows.iter().zip(&division.quota).filter(|_| layout.by == FlavorsBy::Pool)
            {
                let none = || Devices {
                    of_teams: vec![Quantity::ZERO; teams.len()],
                    in_all: Quantity::ZERO,
                };
                let pool = devices.entry(&capacity.rows[row].flavor).or_insert_with(none);
                pool.in_all += shares.base[row];
                pool.of_teams.iter_mut().zip(parts).for_each(|(sum, part)| *sum += *part);
            }
        }
        report_unoffered(&teams, capacity, report);
        for (team, resources) in deviceless {
            let Team { name, share, .. } = teams[team];
            let why = why!(
                RoundsToZero,
                "its share of {share} is less than one {} in every flavor, so it can only borrow. A guarantee gives it whole devices",
                some_of(resources, 4)
            );
            report.add(Topic::Team, name, Verdict::fallback(why));
        }
        for (team, why) in rounding_advice {
            report.add(Topic::Team, &team.name, Verdict::fallback(why));
        }
        shares
    }
}

/// The flavors of one accelerator, with the most of it that a node of each has.
struct Pools<'a> {
    resource: &'a str,
    supplies: &'a [Supply<'a>],
    node_sizes: Vec<Quantity>,
}

impl Pools<'_> {
    /// The sizes of the nodes that there are.
    fn sizes(&self) -> impl Iterator<Item = Quantity> {
        self.node_sizes.iter().copied().filter(|size| size.is_positive())
    }

    fn below_one_node(&self, quota: &[Quantity]) -> Option<Why> {
        let has_a_node = |(own, size): (&Quantity, &Quantity)| own.is_positive() && own >= size;
        let (size, most) = (self.sizes().max()?, quota.iter().max()?);
        (!quota.iter().zip(&self.node_sizes).any(has_a_node)).then(|| {
            why!(
                BelowOneNode,
                "it has at most {most} {} in any pool, and a node has up to {size}. A job for a whole node can \
                 only borrow, so smaller jobs of other teams can pass it for ever. A guarantee gives it a node's worth",
                self.resource
            )
        })
    }

    fn short_by_a_node(&self, team: &Team, quota: &[Quantity]) -> Option<Why> {
        let in_all: Quantity = self.supplies.iter().map(|supply| supply.base).sum();
        let exact = in_all.portion(team.share.weight(), Percent::ALL.weight(), Quantity::units(1));
        let given: Quantity = quota.iter().copied().sum();
        (exact.above(given) >= self.sizes().max()?).then(|| {
            why!(
                BelowOneNode,
                "its share is rounded in each pool, which leaves it {given} {} in all, a node or more short of {exact}. A guarantee fixes the total",
                self.resource
            )
        })
    }
}

fn report_cuts(
    resource: &str,
    division: &Division,
    teams: &[&Team],
    flavors: &BTreeMap<&str, &Flavor>,
    report: &mut Report,
) {
    for &(team, asked, given) in &division.cut {
        let why = why!(
            Overcommitted,
            "it is guaranteed {asked} {resource} and gets {given}: the guarantees exceed the hardware, and are cut in proportion"
        );
        let unknown = teams[team].guarantees.iter().find_map(|it| unknown_flavor(it, flavors));
        report.add(Topic::Team, &teams[team].name, Verdict::conflict(why).and(unknown).blocking());
    }
    for &team in &division.squeezed {
        let why = why!(
            Overcommitted,
            "it gets less than its share of {resource}, because other teams' guarantees come first"
        );
        report.add(Topic::Team, &teams[team].name, Verdict::fallback(why));
    }
}

fn report_unoffered(teams: &[&Team], capacity: &Capacity<'_>, report: &mut Report) {
    for team in teams {
        let mut asked = team.guarantees.iter().filter(|it| it.amount.is_positive());
        if let Some(it) = asked.find(|it| !capacity.by_resource.contains_key(&*it.resource)) {
            let why = why!(
                Overcommitted,
                "it is guaranteed {} {}, which no node offers",
                it.amount,
                it.resource
            );
            let meant = nearest(&it.resource, capacity.by_resource.keys().copied());
            let meant = meant.map(|name| format!("did you mean {name}?"));
            report.add(Topic::Team, &team.name, Verdict::conflict(why).and(meant).blocking());
        }
    }
}

fn unknown_flavor(guarantee: &Guarantee, flavors: &BTreeMap<&str, &Flavor>) -> Option<String> {
    let name = guarantee.flavor.as_deref()?;
    let base_names = || flavors.values().map(|flavor| flavor.base_name.as_str());
    let is_known = flavors.contains_key(name) || base_names().any(|base| base == name);
    (!is_known).then(|| match nearest(name, base_names()) {
        Some(meant) => format!("there is no flavor {name}. Did you mean {meant}?"),
        None => format!("there is no flavor {name}, only {}", some_of(base_names(), 8)),
    })
}
