//! The decisions about teams that get less than the stack seems to promise them.

use std::collections::BTreeMap;

use super::{capacity::Capacity, hardware::Hardware, layout::Flavor};
use crate::{
    api::quota::{Guarantee, Percent, Team},
    k8s::quantity::Quantity,
    plan::report::{Report, Topic, Verdict, Why, why},
    quota::shares::{CutGuarantee, Division, PerFlavor, PerTeam, Supply, TeamId},
    text::{nearest, some_of},
};

pub struct TeamAdvice<'a> {
    teams: &'a PerTeam<&'a Team>,
    flavors: &'a BTreeMap<&'a str, &'a Flavor>,
    /// The accelerators of which a team's share is not one device.
    rounded_to_zero: BTreeMap<TeamId, Vec<&'a str>>,
    below_one_node: Vec<(TeamId, Why)>,
}

impl<'a> TeamAdvice<'a> {
    pub fn new(teams: &'a PerTeam<&'a Team>, flavors: &'a BTreeMap<&'a str, &'a Flavor>) -> Self {
        Self { teams, flavors, rounded_to_zero: BTreeMap::new(), below_one_node: Vec::new() }
    }

    pub fn report_cuts(&self, resource: &str, division: &Division, report: &mut Report) {
        for &CutGuarantee { team, asked, given } in &division.cut_guarantees {
            let Team { name, guarantees, .. } = self.teams[team];
            let why = why!(
                Overcommitted,
                "team {name} is guaranteed {asked} {resource} and gets {given}. The guarantees \
                 exceed the hardware, so each is cut in proportion. Lower them, or add nodes"
            );
            let unknown = guarantees.iter().find_map(|guarantee| self.unknown_flavor(guarantee));
            report.add(Topic::Team, name, Verdict::conflict(why).and(unknown).blocking());
        }
        for &team in &division.below_share {
            let Team { name, share, .. } = self.teams[team];
            let why = why!(
                Overcommitted,
                "team {name} gets less than its share of {share} of {resource}, because other \
                 teams' guarantees come first. Lower those guarantees, or add nodes"
            );
            report.add(Topic::Team, name, Verdict::fallback(why));
        }
    }

    fn unknown_flavor(&self, guarantee: &Guarantee) -> Option<String> {
        let name = guarantee.flavor.as_deref()?;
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
        let is_unoffered = |guarantee: &&Guarantee| {
            guarantee.amount.is_positive()
                && !capacity.by_resource.contains_key(&*guarantee.resource)
        };
        for Team { name, guarantees, .. } in self.teams.iter().copied() {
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
            let Team { name, share, .. } = self.teams[team];
            let why = why!(
                RoundsToZero,
                "team {name} has a share of {share}, which is less than one {} in every flavor. \
                 So it can only borrow. Give it a guarantee of whole devices",
                some_of(resources, 4)
            );
            report.add(Topic::Team, name, Verdict::fallback(why));
        }
        for (team, why) in self.below_one_node {
            report.add(Topic::Team, &self.teams[team].name, Verdict::fallback(why));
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

    fn below_one_node(&self, team: &Team, quota: &PerFlavor<Quantity>) -> Option<Why> {
        let (node, largest_quota) = (self.largest_node()?, quota.iter().max()?);
        let fills_a_node = |(own, size): (&Quantity, &Quantity)| own.is_positive() && own >= size;
        if quota.iter().zip(&self.node_sizes).any(fills_a_node) {
            return None;
        }
        Some(why!(
            BelowOneNode,
            "team {} has at most {largest_quota} {} in any pool, and a node has up to {node}. Its \
             jobs for a whole node must borrow, so other teams' smaller jobs can always go first. \
             Give it a guarantee of one node's devices",
            team.name,
            self.resource
        ))
    }

    fn short_by_a_node(&self, team: &Team, quota: &PerFlavor<Quantity>) -> Option<Why> {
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
