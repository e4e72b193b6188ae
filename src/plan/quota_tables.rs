//! A plan's quota as text: the sums, the teams against the flavors, and the work that it exposes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Plan;
use crate::{
    api::status::QuotaStatus,
    k8s::quantity::Quantity,
    kueue::resource_groups::quotas,
    text::{printable, some_of},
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
        let mut amounts = BTreeMap::<_, [Quantity; 2]>::new();
        for (side, groups) in desired.quota().into_iter().flat_map(<[_; 2]>::from).enumerate() {
            for (flavor, quota) in quotas(groups).filter(|it| !it.1.nominal_quota.is_zero()) {
                amounts.entry((flavor, &*quota.name)).or_default()[side] = quota.nominal_quota;
            }
        }
        all.extend(amounts.into_iter().map(|((flavor, resource), [before, after])| QueueQuota {
            queue: &desired.key.name,
            flavor,
            resource,
            before,
            after,
        }));
    }
    all
}

pub fn text(plan: &Plan) -> String {
    // Without queues of its own the plan has only the sums that the status last gave.
    if plan.quota.queues.is_empty() {
        return String::new();
    }
    let teams = if plan.quota.queues.len() > 1 { teams(plan) } else { String::new() };
    sums(&plan.quota.sums) + &teams
}

/// A term that is zero in every row has no column.
fn sums(sums: &[QuotaStatus]) -> String {
    let is_used = |index: usize| index == 0 || sums.iter().any(|it| !it.terms()[index].2.is_zero());
    let terms = |sum: &QuotaStatus| {
        sum.terms()
            .into_iter()
            .enumerate()
            .filter(|it| is_used(it.0))
            .map(|it| it.1)
            .collect::<Vec<_>>()
    };
    let titles =
        terms(&QuotaStatus::default()).into_iter().enumerate().map(|(index, (name, adds, _))| {
            let sign = if index == 0 {
                ""
            } else if adds {
                "+ "
            } else {
                "- "
            };
            format!("{sign}{name}")
        });
    let row = |flavor: &str, resource: &str, terms: Vec<String>, quota: String| {
        [flavor.to_owned(), resource.to_owned()].into_iter().chain(terms).chain([quota]).collect()
    };
    let mut rows = vec![row("flavor", "resource", titles.collect(), "= quota".to_owned())];
    for sum in sums {
        let amounts = terms(sum).into_iter().map(|it| it.2.to_string()).collect();
        rows.push(row(&sum.flavor, &sum.resource, amounts, sum.quota.to_string()));
    }
    table("Quota once applied", &rows)
}

/// One table for each resource that the teams' status shows, accelerators first.
fn teams(plan: &Plan) -> String {
    let all = queue_quotas(plan);
    let shown =
        |name: &&str| plan.quota.teams.first().is_none_or(|team| team.quota.contains_key(*name));
    let resources = all.iter().map(|it| it.resource).filter(shown);
    let resources: BTreeSet<_> =
        resources.map(|it| (["cpu", "memory"].contains(&it), it)).collect();
    let tables = resources.into_iter().map(|(_, resource)| {
        let cells = all.iter().filter(|it| it.resource == resource);
        let cells: BTreeMap<_, _> = cells.map(|it| ((it.queue, it.flavor), it)).collect();
        let flavors: BTreeSet<&str> = cells.keys().map(|(_, flavor)| *flavor).collect();
        let titles = ["queue"].iter().chain(&flavors).map(|it| (*it).to_owned()).collect();
        let queues = plan.objects.iter().filter(|it| it.quota().is_some()).map(|desired| {
            let queue = desired.key.name.as_str();
            let amounts = flavors.iter().map(|flavor| match cells.get(&(queue, flavor)) {
                Some(it) if it.before != it.after => format!("{} -> {}", it.before, it.after),
                Some(it) => it.after.to_string(),
                None => "0".to_owned(),
            });
            [queue.to_owned()].into_iter().chain(amounts).collect()
        });
        let rows: Vec<Vec<String>> = [titles].into_iter().chain(queues).collect();
        table(&format!("Teams' {resource}, before -> after"), &rows)
    });
    tables.collect()
}

/// A line for each queue, flavor and resource in which running work would be above the quota.
pub fn exposed(plan: &Plan) -> impl Iterator<Item = String> {
    plan.quota.exposed.iter().map(|it| {
        printable(&format!(
            "May be preempted: ClusterQueue {} holds {} {} in {}, and its quota would be {}. Among the holders: {}",
            it.queue,
            it.held,
            it.resource,
            it.flavor,
            it.quota,
            some_of(&it.workloads, 12)
        ))
    })
}

/// The first row has the titles. Without any other there is no table.
fn table(heading: &str, rows: &[Vec<String>]) -> String {
    if rows.len() < 2 {
        return String::new();
    }
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<usize> = (0..rows[0].len()).filter_map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("  {cell:width$}"));
        printable(cells.collect::<String>().trim_end()) + "\n"
    };
    format!("{}\n{}\n", printable(heading), rows.iter().map(line).collect::<String>())
}
