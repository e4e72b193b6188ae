//! Dividing capacity among teams. Whatever the settings, the parts add up to exactly the whole.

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
        let sharing = || teams.iter().zip(&guaranteed).filter(|(_, own)| own.is_none());
        let in_all: Percent = sharing().map(|(team, _)| team.share).sum();
        let mut own = |(index, (team, guaranteed)): (usize, (&&Team, &Option<Quantity>))| {
            guaranteed.unwrap_or_else(|| {
                let share = share_of(flavor.base, team.share, unit);
                let most = left.portion(team.share.weight(), in_all.weight(), unit);
                let is_squeezed = most < share && flavor.base == flavor.available;
                division.squeezed.extend(is_squeezed.then_some(index));
                share.min(most)
            })
        };
        let parts = teams.iter().zip(&guaranteed).enumerate().map(&mut own).collect();
        division.quota.push(parts);
    }
    division
}

/// Cuts `asked` in proportion if it is more than `most`, and returns what is then given.
fn cut_to(asked: &mut [Option<Quantity>], most: Quantity, unit: Quantity) -> Quantity {
    let total: Quantity = asked.iter().flatten().copied().sum();
    for amount in asked.iter_mut().flatten().filter(|_| total > most) {
        *amount = most.portion(*amount, total, unit);
    }
    asked.iter().flatten().copied().sum()
}

/// Takes up to `amount` off all of `quota` in proportion, and returns what it took.
pub fn take_from_all(quota: &mut [Quantity], amount: Quantity, unit: Quantity) -> Quantity {
    let taken = amount.min(quota.iter().copied().sum());
    let mut owed = taken;
    let parts = spread(taken, quota, unit);
    // Rounding can ask a fraction more of one than it has. The second round finds that elsewhere.
    for parts in [parts, vec![taken; quota.len()]] {
        for (own, part) in quota.iter_mut().zip(parts) {
            let part = part.min(*own).min(owed);
            (*own, owed) = (*own - part, owed - part);
        }
    }
    taken
}
