//! Dividing capacity among teams. Whatever the settings, the parts add up to exactly the whole.

use super::{
    apportion::{Party, apportion},
    pools::stable_hash,
};
use crate::{
    api::quota::{Percent, Team},
    k8s::quantity::Quantity,
};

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
    let whole: Quantity = weights.iter().copied().sum();
    let (mut weight_so_far, mut given) = (Quantity::ZERO, Quantity::ZERO);
    let part = |weight: &Quantity| {
        weight_so_far += *weight;
        let so_far = match weight_so_far == whole {
            true => amount,
            false => amount.portion(weight_so_far, whole, unit),
        };
        so_far - std::mem::replace(&mut given, so_far)
    };
    weights.iter().map(part).collect()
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
    /// Whole devices, with none left over by rounding.
    Devices,
    /// In the place of its share, each team has this part of a whole: its part of the pool's devices.
    WithDevices { parts: &'a [Quantity], whole: Quantity },
}

/// The division of one resource.
#[derive(Debug, Default, PartialEq)]
pub struct Division {
    /// By flavor, then by team. What a flavor has beyond them is the default queue's.
    pub quota: Vec<Vec<Quantity>>,
    /// Each team whose guarantees are cut, with what it asks for and what it gets.
    pub cut: Vec<(usize, Quantity, Quantity)>,
    /// The teams that get less than their share, because guarantees come first.
    pub squeezed: Vec<usize>,
}

/// Guarantees for one flavor come first, then those for any flavor, then shares.
pub fn divide(resource: &str, flavors: &[Supply<'_>], teams: &[&Team]) -> Division {
    let unit = unit_of(resource);
    let whole_units = |amount: Quantity| amount.portion(unit, unit, unit);
    let guarantee = |team: &Team, is_for: &dyn Fn(Option<&str>) -> bool| {
        let all = team.guarantees.iter().filter(|it| it.resource == resource);
        let amounts =
            all.filter(|it| is_for(it.flavor.as_deref())).map(|it| whole_units(it.amount));
        amounts.reduce(|sum, more| sum + more)
    };
    let mut left: Vec<Quantity> = flavors.iter().map(|it| whole_units(it.available)).collect();
    let mut quota: Vec<Vec<Option<Quantity>>> = Vec::new();
    for (flavor, left) in flavors.iter().zip(&mut left) {
        let is_it =
            |name: Option<&str>| [Some(flavor.flavor), Some(flavor.full_name)].contains(&name);
        let mut asked: Vec<_> = teams.iter().map(|team| guarantee(team, &is_it)).collect();
        *left = *left - cut_to(&mut asked, *left, unit);
        quota.push(asked);
    }

    let mut anywhere: Vec<_> =
        teams.iter().map(|it| guarantee(it, &|name| name.is_none())).collect();
    cut_to(&mut anywhere, left.iter().copied().sum(), unit);
    for (team, amount) in anywhere.into_iter().enumerate() {
        let Some(amount) = amount else { continue };
        for (flavor, part) in spread(amount, &left, unit).into_iter().enumerate() {
            left[flavor] = left[flavor] - part;
            *quota[flavor][team].get_or_insert_default() += part;
        }
    }

    let mut division = Division::default();
    for (index, team) in teams.iter().enumerate() {
        let given = quota.iter().filter_map(|teams| teams[index]).sum();
        let asked = guarantee(team, &|_| true).filter(|asked| *asked > given);
        division.cut.extend(asked.map(|asked| (index, asked, given)));
    }
    for ((flavor, left), guaranteed) in flavors.iter().zip(left).zip(quota) {
        let shares = Shares { flavor, teams, guaranteed: &guaranteed, unit };
        let mut parts = shares.of_whole();
        if left < whole_units(flavor.base) {
            for (index, most) in shares.of_rest(left).into_iter().enumerate() {
                let exact = shares.rounded_down(index);
                let is_squeezed = most < exact && flavor.base == flavor.available;
                division.squeezed.extend(is_squeezed.then_some(index));
                parts[index] = parts[index].min(most);
            }
        }
        division
            .quota
            .push(guaranteed.iter().zip(parts).map(|(own, part)| own.unwrap_or(part)).collect());
    }
    division
}

/// The shares in one flavor of the teams that have no guarantee there.
struct Shares<'a> {
    flavor: &'a Supply<'a>,
    teams: &'a [&'a Team],
    guaranteed: &'a [Option<Quantity>],
    unit: Quantity,
}

impl Shares<'_> {
    fn weight(&self, team: usize) -> Quantity {
        match self.flavor.rounding {
            _ if self.guaranteed[team].is_some() => Quantity::ZERO,
            Rounding::WithDevices { parts, .. } => parts[team],
            Rounding::Down | Rounding::Devices => self.teams[team].share.weight(),
        }
    }

    fn whole(&self) -> Quantity {
        match self.flavor.rounding {
            Rounding::WithDevices { whole, .. } => whole,
            Rounding::Down | Rounding::Devices => Percent::ALL.weight(),
        }
    }

    fn rounded_down(&self, team: usize) -> Quantity {
        self.flavor.base.portion(self.weight(team), self.whole(), self.unit)
    }

    /// With the default queue taking the weight that the teams leave.
    fn of_whole(&self) -> Vec<Quantity> {
        self.divide(self.flavor.base, self.whole())
    }

    /// What each would get if the teams took all of `rest`.
    fn of_rest(&self, rest: Quantity) -> Vec<Quantity> {
        self.divide(rest, (0..self.teams.len()).map(|team| self.weight(team)).sum())
    }

    fn divide(&self, amount: Quantity, whole: Quantity) -> Vec<Quantity> {
        let weights = (0..self.teams.len()).map(|team| self.weight(team));
        if !matches!(self.flavor.rounding, Rounding::Devices) {
            return weights.map(|weight| amount.portion(weight, whole, self.unit)).collect();
        }
        let count = |amount: Quantity| amount.count_of(Quantity::units(1)).unsigned_abs();
        let party = |name: &str, weight| Party {
            weight: count(weight),
            tie_break: stable_hash(format!("{name}/{}", self.flavor.flavor).as_bytes())
                .wrapping_mul(0x9e37_79b9),
        };
        let default = party("", whole.above(weights.clone().sum()));
        let teams = self.teams.iter().zip(weights).map(|(team, weight)| party(&team.name, weight));
        let given = apportion(count(amount), &Vec::from_iter(teams.chain([default])));
        let of_teams = given.into_iter().take(self.teams.len());
        of_teams.map(|devices| Quantity::units(devices.cast_signed())).collect()
    }
}

/// Cuts `asked` in proportion if it is more than `most`, and returns what is then given.
fn cut_to(asked: &mut [Option<Quantity>], most: Quantity, unit: Quantity) -> Quantity {
    let total: Quantity = asked.iter().flatten().copied().sum();
    for amount in asked.iter_mut().flatten().filter(|_| total > most) {
        *amount = most.portion(*amount, total, unit);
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
            (*own, *spare, owed) = (*own - part, *spare - part, owed - part);
        }
    }
    taken
}
