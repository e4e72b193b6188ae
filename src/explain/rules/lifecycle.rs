//! Things that do not wait, because they have ended or were stopped.

use super::{history, quote};
use crate::{
    api::names::NOTEBOOK_STOPPED_ANNOTATION,
    explain::{
        Explainer,
        finding::{Finding, Outlook, Reason},
        graph::Unit,
    },
    kueue::{job::Object, workload::Workload},
};

pub fn at_rest(explainer: &Explainer<'_>, unit: &Unit<'_>) -> Option<Finding> {
    let finding = stopped(explainer, unit)
        .or_else(|| ended(unit.job?, &unit.pods))
        .or_else(|| all_finished(unit));
    finding.map(|finding| finding.outlook(Outlook::Settled))
}

fn stopped(explainer: &Explainer<'_>, unit: &Unit<'_>) -> Option<Finding> {
    if let Some(notebook) = unit.notebook()
        && notebook.metadata.annotation(NOTEBOOK_STOPPED_ANNOTATION).is_some()
    {
        let removal = format!("{NOTEBOOK_STOPPED_ANNOTATION}-");
        let message = format!("{} is stopped, and asks for no quota.", notebook.id());
        let start = explainer.kubectl.on("annotate", notebook.id(), &[&removal]);
        return Some(Finding::new(Reason::Stopped, "", message).fix("Start it", start));
    }
    (unit.id.is_replicated() && unit.job?.replicas == Some(0)).then(|| {
        let message = format!("{} is scaled to zero, and asks for no quota.", unit.id);
        let start = explainer.kubectl.on("scale", unit.id, &["--replicas=1"]);
        Finding::new(Reason::Stopped, "", message).fix("Start it", start)
    })
}

pub fn ended(object: &Object, pods: &[&Object]) -> Option<Finding> {
    // These report a failure that they then recover from.
    let lasting = object.id().is_replicated() || object.id().is_notebook();
    let (end, message) = object.status.ending().filter(|_| !lasting)?;
    let how = if end == "Failed" { "failed" } else { "finished" };
    let finding = Finding::new(Reason::Finished, how, format!("{} has {how}.", object.id()));
    let finding = finding.and(quote("It", message)).outlook(Outlook::Settled);
    Some(if end == "Failed" { history::with_failure(finding, pods) } else { finding })
}

fn all_finished(unit: &Unit<'_>) -> Option<Finding> {
    let ends =
        unit.workloads.iter().map(|workload| workload.status.conditions.when_true("Finished"));
    let end = ends.collect::<Option<Vec<_>>>()?.pop()?;
    let goes_on =
        unit.id.is_replicated() && unit.pods.iter().any(|pod| pod.status.ending().is_none());
    let message = format!("Its Workload has finished ({}), and holds no quota.", end.reason);
    (!goes_on)
        .then(|| Finding::new(Reason::Finished, "", message).and(quote("Kueue", &end.message)))
}

pub fn on_hold(workload: &Workload) -> Finding {
    let said = workload.refusal().map_or("", |refusal| &refusal.message);
    Finding::new(Reason::Stopped, "", "Its Workload is on hold, and asks for no quota.")
        .and(quote("Kueue", said))
        .outlook(Outlook::Settled)
}
