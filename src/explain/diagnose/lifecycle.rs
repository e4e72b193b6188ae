//! Things that do not wait for Kueue: they have ended, were stopped, or wait for their schedule.

use serde_json::json;

use super::{
    cause::{Cause, Note, Speaker},
    eviction,
    finding::{Finding, Reason},
    fix::{Advice, Step},
    queues,
};
use crate::{
    api::names::NOTEBOOK_STOPPED_ANNOTATION,
    explain::{Explainer, forecast::Outlook, graph::Unit},
    kueue::{job::Object, names::QUEUE_NAME_LABEL, workload::Workload},
};

fn at_ease(reason: Reason, cause: Cause<'_>) -> Finding<'_> {
    Finding::new(reason, cause).outlook(Outlook::NotWaiting)
}

pub fn at_rest<'a>(unit: &Unit<'a>) -> Option<Finding<'a>> {
    stopped(unit).or_else(|| ended(unit.job?, &unit.pods)).or_else(|| all_finished(unit))
}

fn stopped<'a>(unit: &Unit<'a>) -> Option<Finding<'a>> {
    let key = NOTEBOOK_STOPPED_ANNOTATION;
    if let Some(object) = unit
        .notebook()
        .filter(|notebook| notebook.metadata.annotation(key).is_some())
        .map(Object::id)
    {
        return Some(
            at_ease(Reason::Stopped, Cause::NotebookStopped(object))
                .fix(Advice::Start, [Step::Annotate { object, key, value: None }]),
        );
    }
    (unit.id.is_replicated() && unit.job?.replicas == Some(0)).then(|| {
        at_ease(Reason::Stopped, Cause::ScaledToZero(unit.id))
            .fix(Advice::Start, [Step::ScaleToOne(unit.id)])
    })
}

pub fn ended<'a>(object: &'a Object, pods: &[&'a Object]) -> Option<Finding<'a>> {
    // These report a failure that they then recover from.
    let recovers = object.id().is_replicated() || object.id().is_notebook();
    let (end, message) = object.status.ending().filter(|_| !recovers)?;
    let has_failed = end == "Failed";
    let finding = at_ease(Reason::Finished, Cause::Ended { object: object.id(), has_failed })
        .quote(Speaker::Controller, message);
    Some(if has_failed { eviction::with_failure(finding, pods) } else { finding })
}

fn all_finished<'a>(unit: &Unit<'a>) -> Option<Finding<'a>> {
    let ends =
        unit.workloads.iter().map(|workload| workload.status.conditions.when_true("Finished"));
    let end = ends.collect::<Option<Vec<_>>>()?.pop()?;
    let goes_on =
        unit.id.is_replicated() && unit.pods.iter().any(|pod| pod.status.ending().is_none());
    (!goes_on).then(|| {
        at_ease(Reason::Finished, Cause::WorkloadFinished).quote(Speaker::Kueue, &end.message)
    })
}

pub fn on_hold(workload: &Workload) -> Finding<'_> {
    at_ease(Reason::Stopped, Cause::OnHold)
        .quote(Speaker::Kueue, workload.refusal().map_or("", |refusal| &refusal.message))
}

/// For a CronJob that has no Job at present.
pub fn between_runs<'a>(model: &Explainer<'a>, unit: &Unit<'a>) -> Option<Vec<Finding<'a>>> {
    let (object, id) = (unit.job?, unit.id);
    let cron = object.cron.as_deref()?;
    if object.suspended {
        let resume = Step::Patch(id, json!({"spec": {"suspend": false}}));
        return Some(vec![
            at_ease(Reason::Stopped, Cause::CronSuspended(id)).fix(Advice::Start, [resume]),
        ]);
    }
    let queue = cron.spec.job_template.metadata.label(QUEUE_NAME_LABEL);
    let cause = Cause::BetweenRuns {
        cron: id,
        schedule: &cron.spec.schedule,
        last_run: cron.status.last_schedule_time.as_deref(),
    };
    let finding = at_ease(Reason::Scheduled, cause)
        .note((cron.spec.concurrency_policy == "Forbid").then_some(Note::ForbidsConcurrency))
        .note(
            (queue.is_none() && object.queue_label().is_some())
                .then_some(Note::LabelBelongsInJobTemplate),
        );
    let ahead = queue.into_iter().flat_map(|queue| queues::follow(model, unit, queue).findings);
    Some(
        [finding]
            .into_iter()
            .chain(ahead.map(|finding| finding.outlook(Outlook::Incidental)))
            .collect(),
    )
}

/// For a CronJob whose Job waits.
pub fn skipped_runs(object: &Object) -> Option<Finding<'_>> {
    let (policy, cron) = (object.cron.as_deref()?.spec.concurrency_policy.as_str(), object.id());
    ["Forbid", "Replace"].contains(&policy).then(|| {
        Finding::new(
            Reason::RunsSkipped,
            Cause::RunsSkipped { cron, replaces: policy == "Replace" },
        )
        .outlook(Outlook::Incidental)
        .fix(
            Advice::AllowConcurrentRuns,
            [Step::Patch(cron, json!({"spec": {"concurrencyPolicy": "Allow"}}))],
        )
    })
}
