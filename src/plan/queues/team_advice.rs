//! The decisions about teams that get less than the stack seems to promise them.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use super::{capacity::Capacity, guarantees::Guarantees, hardware::Hardware, layout::Flavor};
use crate::{
    api::{quota::FlavorsBy, sharing, values::Percent},
    k8s::quantity::Quantity,
    plan::report::{Report, Topic, Verdict, Why, why},
    quota::shares::{CutGuarantee, Division, Guarantee, PerFlavor, PerTeam, Supply, Team, TeamId},
    text::{nearest, some_of},
};

pub struct TeamAdvice<'a> {
    teams: &'a PerTeam<Team<'a>>,
    flavors: &'a BTreeMap<&'a str, &'a Flavor>,
    /// The accelerators of which a team's share is not one device.
    rounded_to_zero: BTreeMap<TeamId, Vec<&'a str>>,
    below_one_node: Vec<(TeamId, Why)>,
}

impl<'a> TeamAdvice<'a> {
    pub fn new(teams: &'a PerTeam<Team<'a>>, flavors: &'a BTreeMap<&'a str, &'a Flavor>) -> Self {
        Self { teams, flavors, rounded_to_zero: BTreeMap::new(), below_one_node: Vec::new() }
    }

    pub fn report_cuts(&self, resource: &str, division: &Division, report: &mut Report) {
        for &CutGuarantee { team, asked, given } in &division.cut_guarantees {
            let Team { name, guarantees, .. } = &self.teams[team];
            let why = why!(
                Overcommitted,
                "team {name} is guaranteed {asked} {resource} and gets {given}. The guarantees \
                 exceed the hardware, so each is cut in proportion. Lower them, or add nodes"
            );
            let unknown =
                guarantees.iter().find_map(|guarantee| self.unknown_flavor(guarantee.flavor));
            report.add(Topic::Team, name, Verdict::conflict(why).and(unknown).blocking());
        }
        for &team in &division.below_share {
            let Team { name, share, .. } = &self.teams[team];
            let why = why!(
                Overcommitted,
                "team {name} gets less than its share of {share} of {resource}, because other \
                 teams' guarantees come first. Lower those guarantees, or add nodes"
            );
            report.add(Topic::Team, name, Verdict::fallback(why));
        }
    }

    /// Nothing is amiss yet, so these leave the stack Ready.
    pub fn report_future_cuts(
        &self,
        time: Timestamp,
        resource: &str,
        cuts: &[CutGuarantee],
        report: &mut Report,
    ) {
        for &CutGuarantee { team, asked, given } in cuts {
            let Team { name, guarantees, .. } = &self.teams[team];
            let why = why!(
                Overcommitted,
                "from {time}, team {name} is guaranteed {asked} {resource} and would get {given}. The \
                 guarantees of that time exceed today's hardware. Lower or move them, or add nodes"
            );
            let unknown =
                guarantees.iter().find_map(|guarantee| self.unknown_flavor(guarantee.flavor));
            report.add(Topic::Team, name, Verdict::conflict(why).and(unknown));
        }
    }

    /// Of its guarantees in nodes that have not ended.
    pub fn report_nodes(
        &self,
        team: &sharing::Team,
        now: Timestamp,
        guarantees: &Guarantees<'_>,
        by: FlavorsBy,
        report: &mut Report,
    ) {
        let name = &team.name;
        let in_nodes = team.guarantees.iter().filter(|guarantee| guarantee.nodes.is_some());
        for guarantee in
            in_nodes.filter(|guarantee| guarantee.until.iter().all(|until| now < until.0))
        {
            let begins = guarantee.from.as_ref().map(|from| from.0).filter(|from| now < *from);
            let when = begins.map(|from| format!("from {from}, ")).unwrap_or_default();
            let verdict = if guarantees.is_of_unknown_nodes(guarantee) {
                let why = why!(
                    Overcommitted,
                    "{when}team {name} is guaranteed {guarantee}, and the cluster has no such node"
                );
                Verdict::conflict(why)
                    .and(self.unknown_flavor(guarantee.flavor.as_deref()))
                    .blocking_if(begins.is_none())
            } else if by != FlavorsBy::Pool {
                Verdict::fallback(why!(
                    NotCovered,
                    "team {name} is guaranteed {guarantee}. Flavors are by {by:?}, so that gives it only \
                     what this flavor counts, and not their cpu and memory. Set flavors.by to Pool"
                ))
            } else {
                continue;
            };
            report.add(Topic::Team, name, verdict);
        }
    }

    fn unknown_flavor(&self, flavor: Option<&str>) -> Option<String> {
        let name = flavor?;
        let base_names = || self.flavors.values().map(|flavor| flavor.base_name.as_str());
        if self.flavors.contains_key(name) || base_names().any(|base| base == name) {
            return None;
        }
        Some(match nearest(name, base_names()) {
            Some(meant) => format!("there is no flavor {name}. Did you mean {meant}?"),
            None => format!("there is no flavor {name}, only {}", some_of(base_names(), 8)),
        })
    }

    pub fn report_unoffered(&self, capacity: &Capacity<'_>, report: &mut Report) {
        let is_unoffered = |guarantee: &&Guarantee<'_>| {
            guarantee.amount.is_positive() && !capacity.by_resource.contains_key(guarantee.resource)
        };
        for Team { name, guarantees, .. } in self.teams {
            if let Some(Guarantee { resource, amount, .. }) = guarantees.iter().find(is_unoffered) {
                let why = why!(
                    Overcommitted,
                    "team {name} is guaranteed {amount} {resource}, which no node offers"
                );
                let meant = nearest(resource, capacity.by_resource.keys().copied());
                let meant = meant.map(|meant| format!("did you mean {meant}?"));
                report.add(Topic::Team, name, Verdict::conflict(why).and(meant).blocking());
            }
        }
    }

    /// Notes what rounding to whole devices costs each team, for [`Self::report_rounding`].
    pub fn check_rounding(
        &mut self,
        resource: &'a str,
        supplies: &PerFlavor<Supply<'_>>,
        division: &Division,
        hardware: &Hardware<'_>,
    ) {
        let node_size = |supply: &Supply<'_>| {
            hardware.largest_node(&self.flavors[supply.full_name].capacity.sets, resource)
        };
        let pools = Pools {
            resource,
            in_all: supplies.iter().map(|supply| supply.base).sum(),
            node_sizes: supplies.iter().map(node_size).collect(),
        };
        for (id, team) in self.teams.iter_enumerated() {
            let quota: PerFlavor<Quantity> = division.quota.iter().map(|parts| parts[id]).collect();
            let is_guaranteed =
                team.guarantees.iter().any(|guarantee| guarantee.resource == resource);
            if quota.iter().any(|amount| amount.is_positive()) {
                let short = pools.short_by_a_node(team, &quota).filter(|_| !is_guaranteed);
                if let Some(why) = pools.below_one_node(team, &quota).or(short) {
                    self.below_one_node.push((id, why));
                }
            } else if team.share.weight().is_positive() && !is_guaranteed {
                self.rounded_to_zero.entry(id).or_default().push(resource);
            }
        }
    }

    pub fn report_rounding(self, report: &mut Report) {
        for (team, resources) in self.rounded_to_zero {
            let Team { name, share, .. } = &self.teams[team];
            let why = why!(
                RoundsToZero,
                "team {name} has a share of {share}, which rounds to no {} in every flavor. \
                 So it can only borrow. Give it a guarantee",
                some_of(resources, 4)
            );
            report.add(Topic::Team, name, Verdict::fallback(why));
        }
        for (team, why) in self.below_one_node {
            report.add(Topic::Team, self.teams[team].name, Verdict::fallback(why));
        }
    }
}

/// The pools that have one accelerator.
struct Pools<'a> {
    resource: &'a str,
    in_all: Quantity,
    /// The most that one node has.
    node_sizes: PerFlavor<Quantity>,
}

impl Pools<'_> {
    fn largest_node(&self) -> Option<Quantity> {
        self.node_sizes.iter().copied().filter(|size| size.is_positive()).max()
    }

    fn below_one_node(&self, team: &Team<'_>, quota: &PerFlavor<Quantity>) -> Option<Why> {
        let (node, largest_quota) = (self.largest_node()?, quota.iter().max()?);
        let fills_a_node = |(own, size): (&Quantity, &Quantity)| own.is_positive() && own >= size;
        if quota.iter().zip(&self.node_sizes).any(fills_a_node) {
            return None;
        }
        Some(why!(
            BelowOneNode,
            "team {} has at most {largest_quota} {} in any pool, and a node has up to {node}. Its \
             jobs for a whole node must borrow, so other teams' smaller jobs can always go first. \
             Set sharing.wholeNodes, or give it a guarantee of one node",
            team.name,
            self.resource
        ))
    }

    fn short_by_a_node(&self, team: &Team<'_>, quota: &PerFlavor<Quantity>) -> Option<Why> {
        let exact =
            self.in_all.portion(team.share.weight(), Percent::ALL.weight(), Quantity::units(1));
        let given: Quantity = quota.iter().copied().sum();
        if exact.above(given) < self.largest_node()? {
            return None;
        }
        Some(why!(
            BelowOneNode,
            "the share of team {} is rounded in each pool. That leaves it {given} {} in all, a node \
             or more short of {exact}. Give it a guarantee of {exact}",
            team.name,
            self.resource
        ))
    }
}
