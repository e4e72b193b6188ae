//! What each team has spent of its budgets.
//!
//! Only what a readable record shows counts. So an outage or a damaged record can let a team borrow
//! for longer, and can never stop it.

use std::time::SystemTime;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    capacity::Capacity,
    members::{Members, PerMember},
};
use crate::{
    api::{
        sharing::{Budget, Team},
        status::BudgetStatus,
    },
    cluster::source::Source,
    history::{
        figures::Consumption,
        period::{self, Period},
        record::day_of,
    },
    plan::{
        capabilities::unreadable,
        context::Context,
        report::{Report, Topic, Verdict, Why, why},
    },
    store::{AnyTable, Health},
    text::{nearest, some_of},
};

pub type Budgets = PerMember<Vec<BudgetStatus>>;

pub fn count(
    context: &Context<'_>,
    members: &Members<'_>,
    capacity: &Capacity<'_>,
    report: &mut Report,
) -> Budgets {
    let of_members = members.ours.iter().map(|member| {
        let Some(team) = member.team().filter(|team| !team.budgets.is_empty()) else {
            return Vec::new();
        };
        if let Some(why) = obstacle(context) {
            report.add(
                Topic::Budget,
                &team.name,
                Verdict::withheld(why).and(Some("so no budget limits the team")),
            );
            return Vec::new();
        }
        let budgets =
            Vec::from_iter(team.budgets.iter().map(|budget| status(context, team, budget)));
        report.add(Topic::Budget, &team.name, verdict(context, &budgets, capacity));
        budgets
    });
    of_members.collect()
}

/// When a budget begins anew. Records may have stopped by then, and would then cause no plan.
pub fn renewed_at(budgets: &Budgets) -> Option<SystemTime> {
    budgets.iter().flatten().map(|budget| budget.until.0.into()).min()
}

fn obstacle(context: &Context<'_>) -> Option<Why> {
    let records = &context.cluster.usage_records;
    if context.asked.keep_days() == Some(0) {
        Some(why!(DependencyMissing, "history.keepDays is 0, and nothing is recorded"))
    } else if *records.health() == Health::Absent {
        Some(why!(
            DependencyMissing,
            "the UsageRecord CRD, which comes with the explainer, is not installed"
        ))
    } else {
        (!records.is_known()).then(|| unreadable(Source::UsageRecords))
    }
}

fn status(context: &Context<'_>, team: &Team, budget: &Budget) -> BudgetStatus {
    let period = Period::around(period::seconds(context.cluster.time()), budget.per);
    let mut used = Consumption::default();
    for (key, record) in context.cluster.usage_records.iter() {
        if day_of(&key.name).is_some_and(|day| period.contains(day.from)) {
            used += record.fact.by(&team.name, &budget.resource);
        }
    }
    let (hours, hundredths) = (f64::from(budget.hours), (used.hours() * 100.0).floor());
    BudgetStatus {
        team: team.name.clone(),
        resource: budget.resource.clone(),
        per: format!("{:?}", budget.per),
        hours,
        used_hours: hundredths / 100.0,
        left_hours: (hours * 100.0 - hundredths).max(0.0) / 100.0,
        until: Time(period::timestamp(period.until)),
    }
}

/// It has no figure that changes, since each new message is a write of the status.
fn verdict(context: &Context<'_>, budgets: &[BudgetStatus], capacity: &Capacity<'_>) -> Verdict {
    let spent =
        budgets.iter().filter(|budget| budget.is_spent()).max_by_key(|budget| budget.until.0);
    if let Some(BudgetStatus { team, resource, hours, until, per, .. }) = spent {
        return Verdict::fallback(why!(
            BudgetSpent,
            "team {team} has spent its {hours}-hour budget of {resource} for this {}. It keeps its share, and borrows no more until {}",
            per.to_lowercase(),
            until.0
        ));
    }
    if let Some(BudgetStatus { resource, .. }) =
        budgets.iter().find(|budget| !capacity.by_resource.contains_key(&*budget.resource))
    {
        let meant = nearest(resource, capacity.by_resource.keys().copied())
            .map(|meant| format!("did you mean {meant}?"));
        return Verdict::withheld(why!(
            UnknownResource,
            "no queue has {resource}, so its budget limits nothing"
        ))
        .and(meant);
    }
    let records = &context.cluster.usage_records;
    if records.iter().next().is_none() {
        return Verdict::enabled(why!(InStep, "there are no records, so nothing counts as spent"));
    }
    let damaged = some_of(
        records.iter().filter(|(_, record)| record.fact.is_damaged()).map(|(key, _)| key),
        4,
    );
    let uncounted = (!damaged.is_empty())
        .then(|| format!("these records are damaged, and do not count: {damaged}"));
    Verdict::enabled(why!(InStep, "the team is within its budgets")).and(uncounted)
}
