//! CronJobs, which wait for their schedule and not for Kueue.

use serde_json::json;

use super::queues;
use crate::{
    explain::{
        Explainer,
        finding::{Finding, Outlook, Reason},
        graph::Unit,
    },
    kueue::{job::Object, names::QUEUE_NAME_LABEL},
};

/// For one that has no Job at present.
pub fn between_runs<'a>(explainer: &Explainer<'a>, unit: &Unit<'a>) -> Option<Vec<Finding>> {
    let (object, id) = (unit.job?, unit.id);
    let cron = object.cron.as_deref()?;
    if object.suspended {
        let resume = explainer.kubectl.patch(id, &json!({"spec": {"suspend": false}}));
        let finding =
            Finding::new(Reason::Stopped, "", format!("{id} is suspended, and makes no Jobs."));
        return Some(vec![finding.outlook(Outlook::Settled).fix("Resume it", resume)]);
    }
    let state = match &cron.status.last_schedule_time {
        Some(time) => format!("last ran at {time}"),
        None => "has not run yet".to_owned(),
    };
    let message = format!(
        "{id} {state}. Its schedule is \"{}\", and each run is queued as a Job of its own.",
        cron.spec.schedule
    );
    let mut finding = Finding::new(Reason::Scheduled, "", message).outlook(Outlook::Settled);
    if cron.spec.concurrency_policy == "Forbid" {
        finding = finding.and("With concurrencyPolicy Forbid, runs are skipped while an earlier one waits in the queue.");
    }
    let queue = cron.spec.job_template.metadata.label(QUEUE_NAME_LABEL);
    if queue.is_none() && object.queue_label().is_some() {
        finding =
            finding.and("Its queue label does not reach those Jobs: it belongs in jobTemplate.");
    }
    let ahead =
        queue.map(|queue| queues::follow(explainer, unit, queue).findings).unwrap_or_default();
    Some(
        [finding]
            .into_iter()
            .chain(ahead.into_iter().map(|it| it.outlook(Outlook::Aside)))
            .collect(),
    )
}

/// For a CronJob whose Job waits.
pub fn skipped_runs(explainer: &Explainer<'_>, object: &Object) -> Option<Finding> {
    let (cron, id) = (object.cron.as_deref()?, object.id());
    let (effect, advice) = match cron.spec.concurrency_policy.as_str() {
        "Forbid" => (
            "a Job that waits counts as running, so every run is skipped until it has ended",
            "To queue each run, allow them side by side",
        ),
        "Replace" => (
            "each run replaces the Job that waits, and starts from the end of the line",
            "To keep its place, allow runs side by side",
        ),
        _ => return None,
    };
    let message = format!("{id} has concurrencyPolicy {}: {effect}.", cron.spec.concurrency_policy);
    let allow = explainer.kubectl.patch(id, &json!({"spec": {"concurrencyPolicy": "Allow"}}));
    Some(Finding::new(Reason::RunsSkipped, "", message).outlook(Outlook::Aside).fix(advice, allow))
}
