//! Dividing capacity among teams. Whatever the settings, the parts add up to exactly the whole.

use typed_index_collections::TiVec;

use super::{
    apportion::{Party, apportion_in_lots},
    index::index_type,
    pools::stable_hash,
};
use crate::{api::values::Percent, k8s::quantity::Quantity};

index_type!(
    /// One of the teams among which a resource is divided.
    TeamId
);
index_type!(
    /// One of the flavors that have the resource which is divided.
    FlavorId
);

pub type PerTeam<T> = TiVec<TeamId, T>;
pub type PerFlavor<T> = TiVec<FlavorId, T>;

/// What a team is entitled to at one moment.
#[derive(Clone, Debug)]
pub struct Team<'a> {
    pub name: &'a str,
    pub share: Percent,
    pub guarantees: Vec<Guarantee<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Guarantee<'a> {
    pub resource: &'a str,
    pub flavor: Option<&'a str>,
    pub amount: Quantity,
}

/// The step to which a team's quota is rounded down.
pub fn unit_of(resource: &str) -> Quantity {
    if resource == "cpu" { Quantity::MILLI } else { Quantity::units(1) }
}

pub fn share_of(amount: Quantity, share: Percent, unit: Quantity) -> Quantity {
    amount.portion(share.weight(), Percent::ALL.weight(), unit)
}

/// `amount` in proportion to `weights`. The parts add up to it, and while it is no more than the
/// weights in all, none exceeds its weight by a whole `unit`.
pub fn spread(amount: Quantity, weights: &[Quantity], unit: Quantity) -> Vec<Quantity> {
    let total_weight: Quantity = weights.iter().copied().sum();
    let (mut weight_so_far, mut given) = (Quantity::ZERO, Quantity::ZERO);
    let mut parts = Vec::with_capacity(weights.len());
    for &weight in weights {
        // Rounding the running total, and not each part, leaves nothing over.
        weight_so_far += weight;
        let due = if weight_so_far == total_weight {
            amount
        } else {
            amount.portion(weight_so_far, total_weight, unit)
        };
        parts.push(due - given);
        given = due;
    }
    parts
}

/// What there is of one resource in one flavor.
#[derive(Clone, Copy, Debug)]
pub struct Supply<'a> {
    /// Without the suffix that a topology adds.
    pub flavor: &'a str,
    /// Its whole name, which a guarantee may use too.
    pub full_name: &'a str,
    /// What shares are shares of.
    pub base: Quantity,
    /// What there is to give. It is less than `base` while the default queue is not ours.
    pub available: Quantity,
    pub rounding: Rounding<'a>,
}

/// How shares of a [`Supply`] become amounts.
#[derive(Clone, Copy, Debug)]
pub enum Rounding<'a> {
    /// Each team's share, rounded down.
    Down,
    /// Whole devices in lots of this many, with none left over by rounding. A lot is one device,
    /// or those of one node.
    Devices { lot: u64 },
    /// In the place of its share, each team has this part of a whole: its part of the pool's devices.
    WithDevices { parts: &'a PerTeam<Quantity>, whole: Quantity },
}

/// The division of one resource.
#[derive(Debug, Default, PartialEq)]
pub struct Division {
    /// What a flavor has beyond these is the default queue's.
    pub quota: PerFlavor<PerTeam<Quantity>>,
    pub cut_guarantees: Vec<CutGuarantee>,
    /// The teams that get less than their share, because guarantees come first.
    pub below_share: Vec<TeamId>,
}

/// A team whose guarantees the hardware cannot meet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CutGuarantee {
    pub team: TeamId,
    pub asked: Quantity,
    pub given: Quantity,
}

/// Guarantees for one flavor come first, then those for any flavor, then shares.
pub fn divide(
    resource: &str,
    flavors: &PerFlavor<Supply<'_>>,
    teams: &PerTeam<Team<'_>>,
) -> Division {
    let unit = unit_of(resource);
    let guarantees = Guarantees::grant(resource, flavors, teams);
    let mut division =
        Division { cut_guarantees: guarantees.cuts(resource, teams), ..Division::default() };
    for (id, flavor) in flavors.iter_enumerated() {
        let (guaranteed, left) = (&guarantees.granted[id], guarantees.left[id]);
        let shares = Shares { flavor, teams, guaranteed, unit };
        let mut parts = shares.of_whole();
        if left < round_down(flavor.base, unit) {
            for (team, &affordable) in shares.of_rest(left).iter_enumerated() {
                if affordable < shares.rounded_down(team) && flavor.base == flavor.available {
                    division.below_share.push(team);
                }
                parts[team] = parts[team].min(affordable);
            }
        }
        let quota = guaranteed.iter().zip(parts).map(|(guarantee, part)| guarantee.unwrap_or(part));
        division.quota.push(quota.collect());
    }
    division
}

/// The guarantees that [`divide`] would cut.
pub fn cut_guarantees(
    resource: &str,
    flavors: &PerFlavor<Supply<'_>>,
    teams: &PerTeam<Team<'_>>,
) -> Vec<CutGuarantee> {
    Guarantees::grant(resource, flavors, teams).cuts(resource, teams)
}

fn round_down(amount: Quantity, unit: Quantity) -> Quantity {
    amount.portion(unit, unit, unit)
}

/// What the guarantees for one resource take.
struct Guarantees {
    /// Nothing where a team has no guarantee, and so gets its share.
    granted: PerFlavor<PerTeam<Option<Quantity>>>,
    /// What remains for shares.
    left: PerFlavor<Quantity>,
}

impl Guarantees {
    fn grant(resource: &str, flavors: &PerFlavor<Supply<'_>>, teams: &PerTeam<Team<'_>>) -> Self {
        let unit = unit_of(resource);
        let (mut granted, mut left) = (PerFlavor::new(), PerFlavor::new());
        for supply in flavors {
            let names = [Some(supply.flavor), Some(supply.full_name)];
            let asked_here =
                |team: &Team<'_>| guaranteed(team, resource, |name| names.contains(&name));
            let mut asked: PerTeam<_> = teams.iter().map(asked_here).collect();
            let available = round_down(supply.available, unit);
            left.push(available - cut_to(&mut asked, available, unit));
            granted.push(asked);
        }

        let asked_anywhere = |team: &Team<'_>| guaranteed(team, resource, |name| name.is_none());
        let mut anywhere: PerTeam<_> = teams.iter().map(asked_anywhere).collect();
        cut_to(&mut anywhere, left.iter().copied().sum(), unit);
        for (team, amount) in anywhere.into_iter_enumerated() {
            let Some(amount) = amount else { continue };
            for (flavor, part) in flavors.keys().zip(spread(amount, &left.raw, unit)) {
                left[flavor] = left[flavor] - part;
                *granted[flavor][team].get_or_insert_default() += part;
            }
        }
        Self { granted, left }
    }

    fn cuts(&self, resource: &str, teams: &PerTeam<Team<'_>>) -> Vec<CutGuarantee> {
        let cuts = teams.keys().filter_map(|team| {
            let asked = guaranteed(&teams[team], resource, |_| true)?;
            let given = self.granted.iter().filter_map(|in_flavor| in_flavor[team]).sum();
            (asked > given).then_some(CutGuarantee { team, asked, given })
        });
        cuts.collect()
    }
}

/// The sum of a team's guarantees for `resource` whose `flavor` field counts, if it has any.
fn guaranteed(
    team: &Team<'_>,
    resource: &str,
    counts: impl Fn(Option<&str>) -> bool,
) -> Option<Quantity> {
    (team.guarantees.iter())
        .filter(|guarantee| guarantee.resource == resource && counts(guarantee.flavor))
        .map(|guarantee| round_down(guarantee.amount, unit_of(resource)))
        .reduce(|sum, more| sum + more)
}

/// The shares in one flavor of the teams that have no guarantee there.
struct Shares<'a> {
    flavor: &'a Supply<'a>,
    teams: &'a PerTeam<Team<'a>>,
    guaranteed: &'a PerTeam<Option<Quantity>>,
    unit: Quantity,
}

impl Shares<'_> {
    fn weight(&self, team: TeamId) -> Quantity {
        if self.guaranteed[team].is_some() {
            return Quantity::ZERO;
        }
        match self.flavor.rounding {
            Rounding::WithDevices { parts, .. } => parts[team],
            Rounding::Down | Rounding::Devices { .. } => self.teams[team].share.weight(),
        }
    }

    fn teams_weight(&self) -> Quantity {
        self.teams.keys().map(|team| self.weight(team)).sum()
    }

    fn whole(&self) -> Quantity {
        match self.flavor.rounding {
            Rounding::WithDevices { whole, .. } => whole,
            Rounding::Down | Rounding::Devices { .. } => Percent::ALL.weight(),
        }
    }

    fn rounded_down(&self, team: TeamId) -> Quantity {
        let step = match self.flavor.rounding {
            Rounding::Devices { lot } => self.unit.times(lot.cast_signed()),
            Rounding::Down | Rounding::WithDevices { .. } => self.unit,
        };
        self.flavor.base.portion(self.weight(team), self.whole(), step)
    }

    /// With the default queue taking the weight that the teams leave.
    fn of_whole(&self) -> PerTeam<Quantity> {
        self.divide(self.flavor.base, self.whole())
    }

    /// What each would get if the teams took all of `rest`.
    fn of_rest(&self, rest: Quantity) -> PerTeam<Quantity> {
        self.divide(rest, self.teams_weight())
    }

    fn divide(&self, amount: Quantity, whole: Quantity) -> PerTeam<Quantity> {
        match self.flavor.rounding {
            Rounding::Devices { lot } => self.divide_devices(amount, whole, lot),
            Rounding::Down | Rounding::WithDevices { .. } => (self.teams.keys())
                .map(|team| amount.portion(self.weight(team), whole, self.unit))
                .collect(),
        }
    }

    fn divide_devices(&self, amount: Quantity, whole: Quantity, lot: u64) -> PerTeam<Quantity> {
        let count = |amount: Quantity| amount.count_of(Quantity::units(1)).unsigned_abs();
        let party = |name: &str, weight| Party {
            weight: count(weight),
            tie_break: tie_break(name, self.flavor.flavor),
        };
        let teams =
            self.teams.iter_enumerated().map(|(id, team)| party(team.name, self.weight(id)));
        let default_queue = party("", whole.above(self.teams_weight()));
        let given =
            apportion_in_lots(count(amount), lot, &Vec::from_iter(teams.chain([default_queue])));
        let of_teams = given.into_iter().take(self.teams.len());
        of_teams.map(|devices| Quantity::units(devices.cast_signed())).collect()
    }
}

/// It differs from flavor to flavor, so that one team does not win every tie.
fn tie_break(team: &str, flavor: &str) -> u32 {
    stable_hash(format!("{team}/{flavor}").as_bytes()).wrapping_mul(0x9e37_79b9)
}

/// Cuts `asked` in proportion if it is more than `available`, and returns what is then given.
fn cut_to(asked: &mut PerTeam<Option<Quantity>>, available: Quantity, unit: Quantity) -> Quantity {
    let total: Quantity = asked.iter().flatten().copied().sum();
    if total > available {
        for amount in asked.iter_mut().flatten() {
            *amount = available.portion(*amount, total, unit);
        }
    }
    asked.iter().flatten().copied().sum()
}

/// Takes up to `amount` off `quota`, in proportion to what each part has above its floor, and
/// returns what it took.
pub fn take_above(
    quota: &mut [Quantity],
    floors: &[Quantity],
    amount: Quantity,
    unit: Quantity,
) -> Quantity {
    let mut spare: Vec<Quantity> =
        quota.iter().zip(floors).map(|(own, floor)| own.above(*floor)).collect();
    let taken = amount.min(spare.iter().copied().sum());
    let mut owed = taken;
    // Rounding can ask a fraction more of one than it has. The second round finds that elsewhere.
    for parts in [spread(taken, &spare, unit), vec![taken; quota.len()]] {
        for ((own, spare), part) in quota.iter_mut().zip(&mut spare).zip(parts) {
            let part = part.min(*spare).min(owed);
            *own = *own - part;
            *spare = *spare - part;
            owed = owed - part;
        }
    }
    taken
}

#[cfg(test)]
mod tests;
