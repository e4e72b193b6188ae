//! Each queue's nominal quota, from the shares and guarantees of `sharing`.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;

use super::{
    capacity::{Capacity, PerRow, RowId},
    flavor_plan::FlavorPlan,
    guarantees::Guarantees,
    layout::Flavor,
    members::{Members, PerMember},
    team_advice::TeamAdvice,
};
use crate::{
    api::quota::FlavorsBy,
    k8s::quantity::Quantity,
    plan::{context::Context, report::Report},
    quota::{
        calendar::{self, Change},
        shares::{Division, PerFlavor, PerTeam, Rounding, Supply, Team, cut_guarantees, divide},
    },
};

/// How many of the moments at which a guarantee begins are checked against the hardware.
const MAX_MOMENTS_CHECKED: usize = 128;

pub type NominalQuota = PerRow<PerMember<Quantity>>;

pub struct Shares {
    pub nominal: NominalQuota,
    /// What a team's share and limit are percentages of.
    pub base: PerRow<Quantity>,
}

/// One pool's accelerators of every name.
struct Devices {
    of_teams: PerTeam<Quantity>,
    in_all: Quantity,
}

/// By the name of the pool's flavor.
type DevicesByPool<'a> = BTreeMap<&'a str, Devices>;

pub struct Divider<'a> {
    capacity: &'a Capacity<'a>,
    flavors: &'a FlavorPlan<'a>,
    members: &'a Members<'a>,
    flavors_by_name: BTreeMap<&'a str, &'a Flavor>,
    guarantees: Guarantees<'a>,
    teams: PerTeam<Team<'a>>,
    now: Timestamp,
    whole_nodes: bool,
    base: PerRow<Quantity>,
}

impl<'a> Divider<'a> {
    pub fn new(
        context: &Context<'_>,
        capacity: &'a Capacity<'a>,
        flavors: &'a FlavorPlan<'a>,
        members: &'a Members<'a>,
    ) -> Self {
        // A default queue that is not ours stands for the percentage that the teams leave, so its
        // quota must not shrink their shares a second time.
        let base = capacity.rows.iter_enumerated().map(|(id, row)| {
            row.sum() + capacity.of_their_default.get(id).copied().unwrap_or_default()
        });
        let (guarantees, now) = (Guarantees::new(capacity, flavors), context.cluster.time());
        Self {
            capacity,
            flavors,
            members,
            flavors_by_name: flavors
                .layout
                .flavors()
                .map(|flavor| (&*flavor.name, flavor))
                .collect(),
            teams: members.teams().map(|(_, team)| guarantees.of(team, now)).collect(),
            guarantees,
            now,
            whole_nodes: context
                .asked
                .sharing
                .iter()
                .any(|sharing| sharing.whole_nodes == Some(true)),
            base: base.collect(),
        }
    }

    pub fn divide(self, report: &mut Report) -> Shares {
        let nothing: PerMember<_> = self.members.ours.iter().map(|_| Quantity::ZERO).collect();
        let mut nominal = NominalQuota::from(vec![nothing; self.capacity.rows.len()]);
        let mut devices = DevicesByPool::new();
        let mut advice = TeamAdvice::new(&self.teams, &self.flavors_by_name);
        // Accelerators come first, since the rest of their pools goes with them.
        let mut resources = Vec::from_iter(&self.capacity.by_resource);
        resources.sort_by_key(|(resource, _)| !self.is_accelerator(resource));
        for (&resource, rows) in resources {
            let supplies: PerFlavor<_> =
                rows.iter().map(|&row| self.supply(row, &devices)).collect();
            let division = divide(resource, &supplies, &self.teams);
            for (&row, parts) in rows.iter().zip(&division.quota) {
                self.assign(row, parts, &mut nominal[row]);
            }
            advice.report_cuts(resource, &division, report);
            let has_any = supplies.iter().any(|supply| !supply.available.is_zero());
            if self.is_accelerator(resource) && has_any {
                advice.check_rounding(resource, &supplies, &division, self.flavors.hardware);
                if self.flavors.layout.by == FlavorsBy::Pool {
                    self.count_devices(rows, &division, &mut devices);
                }
            }
        }
        advice.report_unoffered(self.capacity, report);
        for (_, team) in self.members.teams() {
            advice.report_nodes(team, self.now, &self.guarantees, self.flavors.layout.by, report);
        }
        self.check_calendar(report);
        advice.report_rounding(report);
        Shares { nominal, base: self.base }
    }

    /// Reports the guarantees that today's hardware could not meet when their time comes.
    fn check_calendar(&self, report: &mut Report) {
        let guaranteed = || {
            self.members.teams().map(|(_, team)| team).filter(|team| !team.guarantees.is_empty())
        };
        let boundaries = calendar::after(guaranteed(), self.now).into_iter();
        let moments: BTreeSet<Timestamp> = boundaries
            .filter(|boundary| boundary.change == Change::Begins)
            .map(|boundary| boundary.at)
            .collect();
        let no_devices = DevicesByPool::new();
        for time in moments.into_iter().take(MAX_MOMENTS_CHECKED) {
            let teams: PerTeam<_> =
                guaranteed().map(|team| self.guarantees.of(team, time)).collect();
            let advice = TeamAdvice::new(&teams, &self.flavors_by_name);
            let resources: BTreeSet<&str> = teams
                .iter()
                .flat_map(|team| &team.guarantees)
                .map(|guarantee| guarantee.resource)
                .collect();
            for resource in resources {
                let supplies = self
                    .capacity
                    .rows_of(resource)
                    .iter()
                    .map(|&row| self.supply(row, &no_devices));
                let cuts = cut_guarantees(resource, &supplies.collect(), &teams);
                advice.report_future_cuts(time, resource, &cuts, report);
            }
        }
    }

    fn is_accelerator(&self, resource: &str) -> bool {
        self.flavors.coverage.vendors.contains_key(resource)
    }

    fn supply<'s>(&'s self, id: RowId, devices: &'s DevicesByPool<'_>) -> Supply<'s> {
        let row = &self.capacity.rows[id];
        let of_pool = devices.get(row.flavor.as_str()).filter(|pool| pool.in_all.is_positive());
        let flavor = self.flavors_by_name[row.flavor.as_str()];
        let rounding = if self.is_accelerator(&row.resource) {
            let node = self
                .whole_nodes
                .then(|| self.flavors.hardware.node_size(&flavor.capacity.sets, &row.resource));
            let devices = node.unwrap_or_default().count_of(Quantity::units(1));
            Rounding::Devices { lot: devices.unsigned_abs().max(1) }
        } else if let Some(Devices { of_teams, in_all }) = of_pool {
            Rounding::WithDevices { parts: of_teams, whole: *in_all }
        } else {
            Rounding::Down
        };
        Supply {
            flavor: &flavor.base_name,
            full_name: &row.flavor,
            base: self.base[id],
            available: row.sum(),
            rounding,
        }
    }

    /// Each team's queue gets its part of a row, and the default queue what they leave.
    fn assign(&self, row: RowId, parts: &PerTeam<Quantity>, nominal: &mut PerMember<Quantity>) {
        for ((member, _), &part) in self.members.teams().zip(parts) {
            nominal[member] = part;
        }
        if let Some(default) = self.members.default() {
            nominal[default] = self.capacity.rows[row].sum() - parts.iter().copied().sum();
        }
    }

    fn count_devices(&self, rows: &[RowId], division: &Division, devices: &mut DevicesByPool<'a>) {
        for (&row, parts) in rows.iter().zip(&division.quota) {
            let pool = devices.entry(&self.capacity.rows[row].flavor).or_insert_with(|| Devices {
                of_teams: self.teams.iter().map(|_| Quantity::ZERO).collect(),
                in_all: Quantity::ZERO,
            });
            pool.in_all += self.base[row];
            for (team, &part) in parts.iter_enumerated() {
                pool.of_teams[team] += part;
            }
        }
    }
}
