//! `usage -o json`, with the parts of it that are words.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    finding,
    viewer::{Viewer, capital, list, names, sentences},
};
use crate::{
    api::status::{BudgetStatus, GuaranteeChange},
    explain::{
        few::Few,
        snapshot::Visibility,
        usage::{self, DepartmentRow, FlavorRow, QueueRow, Usage, Warning},
    },
    k8s::{meta::Amounts, quantity::Quantity},
};

#[derive(Serialize)]
pub struct Json<'u> {
    pub flavors: &'u [FlavorRow<'u>],
    pub queues: &'u [QueueRow<'u>],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub departments: &'u [DepartmentRow<'u>],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub calendar: &'u [GuaranteeChange],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub budgets: &'u [&'u BudgetStatus],
    pub waiting: Vec<Waiting<'u>>,
    /// Only with a namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holders: Option<Vec<Holder<'u>>>,
    pub warnings: Vec<WordedWarning>,
    unseen: BTreeMap<&'u str, &'u str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Waiting<'u> {
    pub queue: &'u str,
    pub workloads: usize,
    pub requests: &'u Amounts,
    pub oldest_seconds: Option<u64>,
    pub oldest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen: Option<usize>,
}

#[derive(Serialize)]
pub struct Holder<'u> {
    pub object: String,
    pub queue: &'u str,
    pub reserved: &'u BTreeMap<&'u str, Quantity>,
}

#[derive(Serialize)]
pub struct WordedWarning {
    pub reason: &'static str,
    pub message: String,
}

pub fn json<'u>(sight: &'u Visibility, viewer: Viewer<'_>, usage: &'u Usage<'u>) -> Json<'u> {
    let namespace = usage.namespace.as_deref().unwrap_or_default();
    let waiting = usage.waiting.iter().map(|line| Waiting {
        queue: line.queue,
        workloads: line.workloads,
        requests: &line.requests,
        oldest_seconds: line.oldest_seconds,
        oldest: line.oldest.map(|id| viewer.object(id, "")),
        seen: line.seen,
    });
    let holder = |holder: &'u usage::Holder<'u>| Holder {
        object: viewer.object(holder.id, namespace),
        queue: holder.queue,
        reserved: &holder.reserved,
    };
    Json {
        flavors: &usage.flavors,
        queues: &usage.queues,
        departments: &usage.departments,
        calendar: &usage.calendar,
        budgets: &usage.budgets,
        waiting: waiting.collect(),
        holders: usage.namespace.as_ref().map(|_| usage.holders.iter().map(holder).collect()),
        warnings: usage.warnings.iter().map(|warning| word(viewer, namespace, warning)).collect(),
        unseen: finding::unseen(viewer, sight),
    }
}

fn word(viewer: Viewer<'_>, namespace: &str, warning: &Warning<'_>) -> WordedWarning {
    let (reason, message) = match warning {
        Warning::Overcommitted { flavor, resource, quota, hardware } => (
            "Overcommitted",
            format!(
                "Flavor {flavor} has a quota of {quota} {resource}, and its nodes have {hardware}. Kueue will start work that finds no node, unless nodes are added."
            ),
        ),
        Warning::NoQuota { resource, amount } => (
            "NoQuota",
            format!(
                "{amount} {resource} are on nodes that no flavor with that resource selects, so no queued work can use them."
            ),
        ),
        Warning::QueueInactive { queue, cohort_loop: Some(cohorts), .. } => (
            "QueueInactive",
            format!(
                "Queue {queue} starts nothing, because cohorts {} are each other's parents.",
                names(cohorts)
            ),
        ),
        Warning::QueueInactive { queue, said, .. } => (
            "QueueInactive",
            sentences([format!("Queue {queue} starts nothing."), viewer.quote("Kueue", said)]),
        ),
        Warning::AdmittedNotRunning { id, queue, amounts, why } => {
            let amounts =
                list(&Few::of(amounts, 4), |(resource, amount)| format!("{amount} {resource}"));
            let why = why
                .as_ref()
                .filter(|_| viewer.may_name(*id))
                .map(|why| format!("{}: {}", why.reason, finding::message(viewer, *id, why)));
            let holds = format!(
                "{} holds {amounts} in {queue}, and is not running.",
                capital(viewer.object(*id, namespace))
            );
            ("AdmittedNotRunning", sentences([holds].into_iter().chain(why)))
        }
    };
    WordedWarning { reason, message }
}
