//! A plan's quota as text: the sums, the teams against the flavors, and the work that it exposes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Plan;
use crate::{
    api::status::QuotaStatus,
    k8s::quantity::Quantity,
    kueue::resource_groups::{ResourceGroup, quotas},
    terminal::{Page, Style, Table},
    text::some_of,
};

/// One ClusterQueue's nominal quota for one resource in one flavor.
#[derive(Debug, Serialize)]
pub struct QueueQuota<'a> {
    queue: &'a str,
    flavor: &'a str,
    resource: &'a str,
    before: Quantity,
    after: Quantity,
}

/// In the plan's order of queues, without what is zero before and after.
pub fn queue_quotas(plan: &Plan) -> Vec<QueueQuota<'_>> {
    let mut all = Vec::new();
    for desired in &plan.objects {
        let Some((before, after)) = desired.quota() else { continue };
        let (before, after) = (nonzero_quotas(before), nonzero_quotas(after));
        let keys: BTreeSet<_> = before.keys().chain(after.keys()).copied().collect();
        all.extend(keys.into_iter().map(|key @ (flavor, resource)| QueueQuota {
            queue: &desired.key.name,
            flavor,
            resource,
            before: before.get(&key).copied().unwrap_or_default(),
            after: after.get(&key).copied().unwrap_or_default(),
        }));
    }
    all
}

/// By flavor and resource.
fn nonzero_quotas(groups: &[ResourceGroup]) -> BTreeMap<(&str, &str), Quantity> {
    quotas(groups)
        .filter(|(_, quota)| !quota.nominal_quota.is_zero())
        .map(|(flavor, quota)| ((flavor, &*quota.name), quota.nominal_quota))
        .collect()
}

pub fn write(page: &mut Page, plan: &Plan) {
    // Without queues of its own the plan has only the sums that the status last gave.
    if !plan.quota.queues.is_empty() && !plan.quota.sums.is_empty() {
        write_table(page, "Quota once applied", &sums_table(&plan.quota.sums));
    }
    if plan.quota.queues.len() > 1 {
        let quotas = queue_quotas(plan);
        for resource in team_resources(plan, &quotas) {
            let heading = format!("Teams' {resource}, before -> after");
            write_table(page, &heading, &teams_table(plan, &quotas, resource));
        }
    }
}

pub fn write_calendar(page: &mut Page, plan: &Plan) {
    let mut table = Table::new(["at", "team", "guarantee", ""]);
    plan.quota.calendar.iter().for_each(|change| table.row(change.cells()));
    if !plan.quota.calendar.is_empty() {
        write_table(page, "Calendar", &table);
    }
}

fn write_table(page: &mut Page, heading: &str, table: &Table) {
    page.line(0, heading, Style::Bold);
    table.write_in_full(page, 2);
    page.gap();
}

/// But for the first, a term that is zero in every row has no column.
fn sums_table(sums: &[QuotaStatus]) -> Table {
    let mut titles = vec!["flavor".to_owned(), "resource".to_owned()];
    let mut shown_terms = Vec::new();
    for (term, (name, adds, _)) in QuotaStatus::default().terms().into_iter().enumerate() {
        if term == 0 {
            titles.push(name.to_owned());
        } else if sums.iter().any(|sum| !amount_of(sum, term).is_zero()) {
            titles.push(format!("{} {name}", if adds { '+' } else { '-' }));
        } else {
            continue;
        }
        shown_terms.push(term);
    }
    titles.push("= quota".to_owned());

    let mut table = Table::new(titles);
    for sum in sums {
        let mut cells = vec![sum.flavor.clone(), sum.resource.clone()];
        cells.extend(shown_terms.iter().map(|term| amount_of(sum, *term).to_string()));
        cells.push(sum.quota.to_string());
        table.row(cells);
    }
    table
}

fn amount_of(sum: &QuotaStatus, term: usize) -> Quantity {
    let (_, _, amount) = sum.terms()[term];
    amount
}

/// The resources that the teams' status shows, accelerators first.
fn team_resources<'a>(plan: &Plan, quotas: &[QueueQuota<'a>]) -> Vec<&'a str> {
    let is_in_status = |resource: &&str| {
        plan.quota.teams.first().is_none_or(|team| team.quota.contains_key(*resource))
    };
    let resources = quotas.iter().map(|quota| quota.resource).filter(is_in_status);
    let mut resources = Vec::from_iter(resources.collect::<BTreeSet<_>>());
    resources.sort_by_key(|resource| ["cpu", "memory"].contains(resource));
    resources
}

fn teams_table(plan: &Plan, quotas: &[QueueQuota<'_>], resource: &str) -> Table {
    let by_queue_and_flavor: BTreeMap<_, _> = quotas
        .iter()
        .filter(|quota| quota.resource == resource)
        .map(|quota| ((quota.queue, quota.flavor), quota))
        .collect();
    let flavors: BTreeSet<&str> = by_queue_and_flavor.keys().map(|(_, flavor)| *flavor).collect();
    let mut table = Table::new(["queue"].iter().chain(&flavors));
    for desired in plan.objects.iter().filter(|desired| desired.quota().is_some()) {
        let queue = desired.key.name.as_str();
        let cell = |flavor: &&str| match by_queue_and_flavor.get(&(queue, *flavor)) {
            Some(quota) if quota.before == quota.after => quota.after.to_string(),
            Some(quota) => format!("{} -> {}", quota.before, quota.after),
            None => "0".to_owned(),
        };
        table.row([queue.to_owned()].into_iter().chain(flavors.iter().map(cell)));
    }
    table
}

/// A line for each queue, flavor and resource in which running work would be above the quota.
pub fn exposed(plan: &Plan) -> impl Iterator<Item = String> {
    plan.quota.exposed.iter().map(|exposed| {
        format!(
            "May be preempted: ClusterQueue {} holds {} {} in {}, and its quota would be {}. Among the holders: {}",
            exposed.queue,
            exposed.held,
            exposed.resource,
            exposed.flavor,
            exposed.quota,
            some_of(&exposed.workloads, 12)
        )
    })
}
