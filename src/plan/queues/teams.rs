//! Each queue's nominal quota, from the shares and guarantees of `sharing`.

use std::collections::BTreeMap;

use super::{
    capacity::{Capacity, totals},
    coverage::Coverage,
    layout::Layout,
    members::{Member, Members, Role},
};
use crate::{
    api::quota::{Guarantee, Team},
    k8s::quantity::Quantity,
    plan::report::{Report, Topic, Verdict, why},
    quota::shares::{Supply, divide},
    text::{nearest, some_of},
};

/// By the capacity's row, then by the index among our members.
pub type Nominal = Vec<Vec<Quantity>>;

pub struct Shares {
    pub nominal: Nominal,
    /// By row, what a team's share and limit are percentages of.
    pub base: Vec<Quantity>,
}

pub fn divide_all(
    capacity: &Capacity<'_>,
    (layout, coverage): (&Layout<'_>, &Coverage),
    members: &Members<'_>,
    report: &mut Report,
) -> Shares {
    let (positions, teams): (Vec<usize>, Vec<&Team>) =
        members.ours.iter().enumerate().filter_map(|(index, it)| Some((index, it.team()?))).unzip();
    let base_names: BTreeMap<&str, &str> =
        layout.flavors().map(|it| (&*it.name, &*it.base_name)).collect();
    // The default queue has what the teams leave, so its quota does not shrink their shares twice.
    let default = members.theirs.iter().filter(|it| matches!(it.role, Role::Default));
    let their_default = totals(default.filter_map(Member::queue));
    let base = capacity.rows.iter().map(|row| {
        let theirs = their_default.get(&(row.flavor.as_str(), row.resource.as_str()));
        row.sum() + theirs.copied().unwrap_or_default().min(row.other_queues)
    });
    let mut shares = Shares {
        nominal: vec![vec![Quantity::ZERO; members.ours.len()]; capacity.rows.len()],
        base: base.collect(),
    };
    let mut deviceless = BTreeMap::<usize, Vec<&str>>::new();
    for (&resource, rows) in &capacity.by_resource {
        let supply = |&index: &usize| {
            let row = &capacity.rows[index];
            let (flavor, base) = (base_names[row.flavor.as_str()], shares.base[index]);
            Supply { flavor, full_name: &row.flavor, base, available: row.sum() }
        };
        let supplies: Vec<Supply<'_>> = rows.iter().map(supply).collect();
        let division = divide(resource, &supplies, &teams);
        for ((&row, supply), parts) in rows.iter().zip(&supplies).zip(&division.quota) {
            positions
                .iter()
                .zip(parts)
                .for_each(|(&member, part)| shares.nominal[row][member] = *part);
            if let Some(default) = members.default() {
                shares.nominal[row][default] = supply.available - parts.iter().copied().sum();
            }
        }
        for (team, asked, given) in division.cut {
            let why = why!(
                Overcommitted,
                "it is guaranteed {asked} {resource} and gets {given}: the guarantees exceed the hardware, and are cut in proportion"
            );
            let unknown =
                teams[team].guarantees.iter().find_map(|it| unknown_flavor(it, &base_names));
            report.add(
                Topic::Team,
                &teams[team].name,
                Verdict::conflict(why).and(unknown).blocking(),
            );
        }
        for team in division.squeezed {
            let why = why!(
                Overcommitted,
                "it gets less than its share of {resource}, because other teams' guarantees come first"
            );
            report.add(Topic::Team, &teams[team].name, Verdict::fallback(why));
        }
        if coverage.vendors.contains_key(resource)
            && supplies.iter().any(|it| it.available.is_positive())
        {
            for (index, team) in
                teams.iter().enumerate().filter(|(_, it)| it.share.weight().is_positive())
            {
                let is_guaranteed = team.guarantees.iter().any(|it| it.resource == resource);
                if !is_guaranteed && division.quota.iter().all(|parts| parts[index].is_zero()) {
                    deviceless.entry(index).or_default().push(resource);
                }
            }
        }
    }
    for team in &teams {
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
    for (team, resources) in deviceless {
        let Team { name, share, .. } = teams[team];
        let why = why!(
            RoundsToZero,
            "its share of {share} is less than one {} in every flavor, so it can only borrow. A guarantee gives it whole devices",
            some_of(resources, 4)
        );
        report.add(Topic::Team, name, Verdict::fallback(why));
    }
    shares
}

fn unknown_flavor(guarantee: &Guarantee, base_names: &BTreeMap<&str, &str>) -> Option<String> {
    let name = guarantee.flavor.as_deref()?;
    let is_known = base_names.iter().any(|(full, base)| [*full, *base].contains(&name));
    (!is_known).then(|| match nearest(name, base_names.values().copied()) {
        Some(meant) => format!("there is no flavor {name}. Did you mean {meant}?"),
        None => format!("there is no flavor {name}, only {}", some_of(base_names.values(), 8)),
    })
}
