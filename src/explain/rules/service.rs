//! Whether Kueue runs, and serves this kind of job.

use serde_json::json;

use super::{plain_kueue, quote};
use crate::{
    api::{names::STACK_NAME, status},
    explain::{
        Explainer,
        finding::{Finding, Outlook, Reason},
        graph::Unit,
        kubectl::{KUEUE, add},
        snapshot::Lookup,
    },
    kueue::{
        framework::Framework,
        integrations::{JobKind, NotQueued},
        names::PARENT_ANNOTATION,
        workload::Workload,
    },
};

pub fn unavailable(
    explainer: &Explainer<'_>,
    unit: &Unit<'_>,
    workloads: &[&Workload],
) -> Option<Finding> {
    let down = |message: &str| Finding::new(Reason::KueueUnavailable, "Kueue", message);
    let look = |finding: Finding| {
        finding.fix("An administrator can see why", explainer.kubectl.describe(KUEUE))
    };
    let manage = |finding: Finding| {
        let patch = explainer.kubectl.set_in_stack(json!({"managementState": "Managed"}));
        finding.fix("With kueue-operator installed, an administrator can have it set up", patch)
    };
    let finding = match explainer.snapshot.kueue() {
        _ if explainer.snapshot.is_plain() => {
            plain_kueue::unavailable(explainer, explainer.snapshot.plain_kueue()?)?
        }
        Lookup::Found(kueue) => {
            let conditions = &kueue.status.conditions;
            let degraded = conditions.when_true("Degraded");
            let said = degraded.or(conditions.when_false("Available"))?;
            let (state, outlook) = match conditions.when_true("Available") {
                Some(_) => ("Kueue runs, but is degraded.", Outlook::Aside),
                None => (
                    "Kueue is not available, and admits nothing until it is back.",
                    Outlook::Unsure,
                ),
            };
            look(down(state).and(quote("kueue-operator", &said.message)).outlook(outlook))
        }
        _ if explainer.snapshot.no_queue_api => {
            manage(down("Kueue is not installed: the cluster does not serve kueue.x-k8s.io."))
        }
        Lookup::Absent => {
            // A Kueue that was installed some other way has left its mark.
            let heard = workloads.iter().any(|workload| !workload.status.conditions.is_empty());
            let finding =
                manage(down("There is no Kueue resource, so kueue-operator runs no Kueue."));
            if heard { finding.outlook(Outlook::Aside) } else { finding }
        }
        Lookup::Unknown => return None,
    };
    if unit.is_held() {
        Some(finding)
    } else if workloads.is_empty() && unit.queue().is_some() {
        // With its webhooks down, the pods of a queued Deployment cannot even be created.
        let runs = !unit.pods.is_empty() && finding.outlook.waits();
        Some(if runs { finding.outlook(Outlook::Settled) } else { finding })
    } else {
        None
    }
}

/// Whether Kueue's webhook would gate its pods, which its controller then ignores.
pub fn gates_in_vain(explainer: &Explainer<'_>, unit: &Unit<'_>) -> bool {
    not_queued(explainer, unit).is_some_and(|(_, why)| why == NotQueued::PodOnlyImplied)
        && unit.queue().is_some()
}

fn not_queued<'a>(explainer: &Explainer<'_>, unit: &Unit<'a>) -> Option<(JobKind<'a>, NotQueued)> {
    let (snapshot, kind) = (explainer.snapshot, unit.id.kind);
    let spec = &snapshot.kueue().found()?.spec;
    let job = match unit.job {
        // With the label in its template alone, its pods are queued as bare ones.
        Some(job) if job.queue_label().is_none() && job.queue().is_some() => {
            JobKind::of(Framework::Pod)
        }
        job => {
            // A Workload shows that the CRD serves Kueue's version as well as this one.
            let version =
                job.filter(|_| unit.workloads.is_empty()).and_then(|it| it.version.as_deref());
            JobKind { group: unit.id.group, version, kind }
        }
    };
    Some((job, spec.not_queued(job, &snapshot.build())?))
}

pub fn framework_disabled(explainer: &Explainer<'_>, unit: &Unit<'_>) -> Option<Finding> {
    let ((job, why), kind) = (not_queued(explainer, unit)?, unit.id.kind);
    let finding = |cause: String, message| Finding::new(Reason::FrameworkDisabled, cause, message);
    let (off, consequence) = match why {
        NotQueued::NoFramework => {
            let message = format!(
                "Kueue has no framework for {kind}, so the queue label on it does nothing. Put the label on the Jobs or pods that it makes."
            );
            return Some(finding(kind.to_owned(), message));
        }
        NotQueued::OtherVersion(queued) => {
            let (group, own) = (job.group, job.version.unwrap_or_default());
            let message = format!(
                "Kueue queues {kind} only as {group}/{queued}, and this one is {own}. It takes an operator whose CRD serves {queued}."
            );
            return Some(finding(format!("{kind} {own}"), message));
        }
        NotQueued::PodOnlyImplied
            if unit.job.is_none_or(|pod| pod.metadata.annotation(PARENT_ANNOTATION).is_some()) =>
        {
            return None;
        }
        NotQueued::PodOnlyImplied => (
            vec![Framework::Pod],
            "It gates such pods all the same, and admits only those of a Deployment, StatefulSet or LeaderWorkerSet that names a queue.",
        ),
        NotQueued::Disabled(off) => (off, ""),
    };
    let off: Vec<&str> = off.into_iter().map(Framework::name).collect();
    let names = off.join(" and ");
    let message = format!("Kueue does not queue a {kind}: its frameworks lack {names}.");
    Some(enable(explainer, &off, finding(format!("framework {names}"), message).and(consequence)))
}

fn enable(explainer: &Explainer<'_>, off: &[&str], finding: Finding) -> Finding {
    const ADVICE: &str = "An administrator can turn it on, which restarts Kueue and suspends such jobs that name a queue";
    if explainer.snapshot.is_plain() {
        return plain_kueue::reconfigure(explainer, finding);
    }
    let Some(stack) = explainer.snapshot.managed_stack() else {
        let additions = off.iter().map(|&name| add("/spec/config/integrations/frameworks/-", name));
        return finding.fix(ADVICE, explainer.kubectl.patch(KUEUE, &additions.collect()));
    };
    let objection =
        off.iter().find_map(|name| stack.status.objection(&format!("framework/{name}")));
    let finding = finding.and(quote("queue-steward", objection.map_or("", |it| &it.message)));
    let overridable = [status::Reason::DisabledByUser, status::Reason::WouldDisrupt];
    if objection.is_some_and(|it| overridable.iter().all(|reason| it.reason != reason.to_string()))
    {
        let show = explainer.kubectl.run(&["describe", "dss", STACK_NAME]);
        return finding
            .fix("Asking for it is not enough. An administrator can see what it needs", show);
    }
    // A merge patch replaces a list, so each is written out whole.
    let choices = &stack.spec.components.kueue.frameworks;
    let others = |list: &[Framework]| -> Vec<&str> {
        list.iter().map(|framework| framework.name()).filter(|name| !off.contains(name)).collect()
    };
    let enabled = [&others(&choices.enable), off].concat();
    let mut lists = json!({"enable": enabled});
    let disabled = others(&choices.disable);
    if disabled.len() != choices.disable.len() {
        lists["disable"] = json!(Some(disabled).filter(|list| !list.is_empty()));
    }
    finding.fix(ADVICE, explainer.kubectl.set_in_stack(json!({"frameworks": lists})))
}
