//! Whether Kueue runs, and serves this kind of job.

use serde_json::json;

use super::{
    cause::{Cause, KueueFault, Speaker},
    finding::{Finding, Reason},
    fix::{Advice, KUEUE, STACK, Step, Task, add},
};
use crate::{
    api::status,
    cluster::plain_kueue::PlainKueue,
    explain::{Explainer, forecast::Outlook, graph::Unit, snapshot::Lookup},
    k8s::meta::Id,
    kueue::{
        deployment::State,
        framework::Framework,
        integrations::{JobKind, NotQueued},
        names::PARENT_ANNOTATION,
        workload::Workload,
    },
};

pub fn deployment(kueue: &PlainKueue) -> Id<'_> {
    Id { namespace: &kueue.key.namespace, group: "apps", kind: "Deployment", name: &kueue.key.name }
}

pub fn unavailable<'a>(
    model: &Explainer<'a>,
    unit: &Unit<'a>,
    workloads: &[&Workload],
) -> Option<Finding<'a>> {
    let snapshot = model.snapshot;
    let fault = |fault, outlook| {
        Finding::new(Reason::KueueUnavailable, Cause::Kueue(fault)).outlook(outlook)
    };
    let look = |finding: Finding<'a>, object| {
        finding.fix(Advice::Administrator(Task::Look), [Step::Describe(object)])
    };
    let set_up = |finding: Finding<'a>| {
        finding.fix(
            Advice::Administrator(Task::SetUpKueue),
            [Step::set_in_stack(json!({"managementState": "Managed"}))],
        )
    };
    let finding = match snapshot.kueue() {
        _ if snapshot.is_plain() => {
            let kueue = snapshot.plain_kueue()?;
            let finding = match &kueue.deployment.state {
                State::Available | State::Unreported => return None,
                State::Stalled(_) => fault(KueueFault::RolloutStuck, Outlook::Incidental),
                State::Unavailable => fault(KueueFault::Unavailable, Outlook::MayHelp),
                State::ScaledToZero => fault(KueueFault::ScaledToZero, Outlook::WillNotHelp),
            };
            look(finding, deployment(kueue))
        }
        Lookup::Found(kueue) => {
            let conditions = &kueue.status.conditions;
            let said = conditions.when_true("Degraded").or(conditions.when_false("Available"))?;
            let finding = match conditions.when_true("Available") {
                Some(_) => fault(KueueFault::Degraded, Outlook::Incidental),
                None => fault(KueueFault::Unavailable, Outlook::MayHelp),
            };
            look(finding.quote(Speaker::KueueOperator, &said.message), KUEUE)
        }
        _ if snapshot.no_queue_api => set_up(fault(KueueFault::NotInstalled, Outlook::WillNotHelp)),
        Lookup::Absent => {
            // A Kueue that was installed some other way has left its mark.
            let was_heard = workloads.iter().any(|workload| !workload.status.conditions.is_empty());
            set_up(fault(
                KueueFault::NoResource,
                if was_heard { Outlook::Incidental } else { Outlook::WillNotHelp },
            ))
        }
        Lookup::Unknown => return None,
    };
    if unit.is_held() {
        return Some(finding);
    }
    // With its webhooks down, the pods of a queued Deployment cannot even be created.
    let runs = !unit.pods.is_empty() && finding.outlook.waits();
    (workloads.is_empty() && unit.queue().is_some())
        .then(|| if runs { finding.outlook(Outlook::NotWaiting) } else { finding })
}

/// Whether Kueue's webhook would gate its pods, which its controller then ignores.
pub fn gates_in_vain<'a>(model: &Explainer<'a>, unit: &Unit<'a>) -> bool {
    not_queued(model, unit).is_some_and(|(_, why)| why == NotQueued::PodOnlyImplied)
        && unit.queue().is_some()
}

fn not_queued<'a>(model: &Explainer<'a>, unit: &Unit<'a>) -> Option<(JobKind<'a>, NotQueued)> {
    let job = match unit.job {
        // With the label in its template alone, its pods are queued as bare ones.
        Some(job) if job.queue_label().is_none() && job.queue().is_some() => {
            JobKind::of(Framework::Pod)
        }
        job => {
            // A Workload shows that the CRD serves Kueue's version as well as this one.
            let version =
                job.filter(|_| unit.workloads.is_empty()).and_then(|job| job.version.as_deref());
            JobKind { group: unit.id.group, version, kind: unit.id.kind }
        }
    };
    Some((job, model.snapshot.kueue().found()?.spec.not_queued(job, &model.build)?))
}

pub fn framework_disabled<'a>(model: &Explainer<'a>, unit: &Unit<'a>) -> Option<Finding<'a>> {
    let ((job, why), kind) = (not_queued(model, unit)?, unit.id.kind);
    let finding = |cause| Finding::new(Reason::FrameworkDisabled, cause);
    let (off, is_gated) = match why {
        NotQueued::NoFramework => return Some(finding(Cause::NoFramework { kind })),
        NotQueued::OtherVersion(queued) => {
            return Some(finding(Cause::OtherVersion {
                kind,
                own: job.version.unwrap_or_default(),
                queued,
            }));
        }
        NotQueued::PodOnlyImplied
            if unit.job.is_none_or(|pod| pod.metadata.annotation(PARENT_ANNOTATION).is_some()) =>
        {
            return None;
        }
        NotQueued::PodOnlyImplied => (vec![Framework::Pod], true),
        NotQueued::Disabled(off) => (off, false),
    };
    Some(enable(model, &off, finding(Cause::FrameworkOff { kind, off: off.clone(), is_gated })))
}

/// The fix for whatever a plain Kueue's configuration lacks, which only its installer may write.
pub fn reconfigure<'a>(model: &Explainer<'a>, finding: Finding<'a>) -> Finding<'a> {
    let has_stack = model.snapshot.managed_stack().is_some();
    finding
        .fix(Advice::Administrator(Task::ReconfigureKueue), [Step::PrintKueueConfig { has_stack }])
}

fn enable<'a>(model: &Explainer<'a>, off: &[Framework], finding: Finding<'a>) -> Finding<'a> {
    let advice = Advice::Administrator(Task::EnableFramework);
    if model.snapshot.is_plain() {
        return reconfigure(model, finding);
    }
    let Some(stack) = model.snapshot.managed_stack() else {
        let additions = off
            .iter()
            .map(|framework| add("/spec/config/integrations/frameworks/-", framework.name()));
        return finding.fix(advice, [Step::Patch(KUEUE, additions.collect())]);
    };
    let objection =
        off.iter().find_map(|framework| stack.status.objection(&format!("framework/{framework}")));
    let finding =
        finding.quote(Speaker::Steward, objection.map_or("", |objection| &objection.message));
    let overridable = [status::Reason::DisabledByUser, status::Reason::WouldDisrupt]
        .map(|reason| reason.to_string());
    if objection.is_some_and(|objection| !overridable.contains(&objection.reason)) {
        return finding.fix(Advice::Administrator(Task::Look), [Step::Describe(STACK)]);
    }
    // A merge patch replaces a list, so each is written out whole.
    let choices = &stack.spec.components.kueue.frameworks;
    let others = |list: &[Framework]| -> Vec<_> {
        list.iter().copied().filter(|framework| !off.contains(framework)).collect()
    };
    let (mut lists, disabled) =
        (json!({"enable": ([&others(&choices.enable), off].concat())}), others(&choices.disable));
    if disabled.len() != choices.disable.len() {
        lists["disable"] = json!(Some(disabled).filter(|list| !list.is_empty()));
    }
    finding.fix(advice, [Step::set_in_stack(json!({"frameworks": lists}))])
}
