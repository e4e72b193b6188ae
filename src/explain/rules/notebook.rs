//! Whether a HardwareProfile reached its Notebook, and the Notebook its StatefulSet.

use crate::{
    api::names::{HARDWARE_PROFILE_ANNOTATION, HARDWARE_PROFILE_NAMESPACE_ANNOTATION},
    explain::{
        Explainer,
        finding::{Finding, Outlook, Reason},
        graph::Unit,
    },
    k8s::{
        meta::Amounts,
        pod::{PodSpec, Requirements},
    },
    kueue::{
        job::Object,
        names::{CATCH_ALL_QUEUE, PRIORITY_CLASS_LABEL, QUEUE_NAME_LABEL},
    },
};

/// The namespace and name of the profile that a notebook asks for.
pub fn profile_of(notebook: &Object) -> Option<(&str, &str)> {
    let annotation = |key| notebook.metadata.annotation(key).filter(|value| !value.is_empty());
    let namespace = annotation(HARDWARE_PROFILE_NAMESPACE_ANNOTATION);
    Some((
        namespace.unwrap_or(&notebook.metadata.namespace),
        annotation(HARDWARE_PROFILE_ANNOTATION)?,
    ))
}

/// The notebook's queue, if its StatefulSet is in another.
pub fn renamed_queue<'a>(unit: &Unit<'a>) -> Option<&'a str> {
    let (wanted, actual) = (unit.notebook()?.queue_label()?, unit.queue()?);
    (wanted != actual).then_some(wanted)
}

pub fn drift(explainer: &Explainer<'_>, unit: &Unit<'_>) -> Option<Finding> {
    let notebook = unit.notebook()?;
    let finding = profile_unapplied(explainer, notebook)
        .or_else(|| left_behind(explainer, unit, notebook))?;
    Some(if unit.is_held() { finding } else { finding.outlook(Outlook::Settled) })
}

fn profile_unapplied(explainer: &Explainer<'_>, notebook: &Object) -> Option<Finding> {
    let (namespace, name) = profile_of(notebook)?;
    let queue = explainer.snapshot.profiles.get(namespace, name).found()?.queue()?;
    let (reason, state) = match notebook.queue_label() {
        Some(label) if label == queue => return None,
        Some(label) => (Reason::StaleQueueName, format!("is labelled for queue {label}")),
        None => (Reason::QueueLabelMissing, format!("has no label {QUEUE_NAME_LABEL}")),
    };
    let message = format!(
        "HardwareProfile {name} names queue {queue}, but {} {state}. The profile was edited after it was chosen, or the webhook was down.",
        notebook.id()
    );
    // The webhook acts only when the annotation changes.
    let annotate = |change: String| explainer.kubectl.on("annotate", notebook.id(), &[&change]);
    let remove = annotate(format!("{HARDWARE_PROFILE_ANNOTATION}-"));
    let restore = annotate(format!("{HARDWARE_PROFILE_ANNOTATION}={name}"));
    let finding = Finding::new(reason, format!("HardwareProfile {namespace}/{name}"), message);
    Some(finding.fix("Choose the profile again", format!("{remove} && {restore}")))
}

fn left_behind(explainer: &Explainer<'_>, unit: &Unit<'_>, notebook: &Object) -> Option<Finding> {
    let set = unit.job.filter(|job| job.id().is("apps", "StatefulSet"))?;
    let (from, to) = (notebook.id(), set.id());
    let (reason, message) = match (notebook.queue_label(), set.queue()) {
        (Some(queue), None) => (
            Reason::QueueLabelMissing,
            format!(
                "{from} names queue {queue}, but the label {QUEUE_NAME_LABEL} did not reach {to}."
            ),
        ),
        (Some(wanted), Some(actual)) if wanted != actual => (
            Reason::StaleQueueName,
            format!(
                "{from} names queue {wanted}, but {to} is still in {actual}. Its queue can change only while no replica is ready."
            ),
        ),
        (None, Some(actual)) if actual != CATCH_ALL_QUEUE && profile_of(notebook).is_some() => {
            let default =
                explainer.snapshot.local_queues.get(to.namespace, CATCH_ALL_QUEUE).found();
            let rule = match default {
                Some(_) => "It can move to the default queue only while no replica is ready.",
                None => "A StatefulSet's queue label can never be removed.",
            };
            let message = format!("{from} names no queue, but {to} is still in {actual}. {rule}");
            (Reason::StaleQueueName, message)
        }
        (_, None) => return None,
        (_, Some(_)) => {
            let difference = difference(notebook, set)?;
            let source = match profile_of(notebook) {
                Some((_, profile)) => format!("HardwareProfile {profile}"),
                None => format!("A change to {from}"),
            };
            let message = format!(
                "{source} did not reach {to}: {difference}. Kueue refuses such a change to a queued StatefulSet."
            );
            (Reason::StaleQueueName, message)
        }
    };
    Some(Finding::new(reason, "a notebook's StatefulSet", message).fix(
        "Have the StatefulSet recreated, which restarts the notebook and keeps its volumes",
        explainer.kubectl.on("delete", to, &[]),
    ))
}

fn difference(notebook: &Object, set: &Object) -> Option<String> {
    let (wanted, actual) = (notebook.pod_spec()?, set.pod_spec()?);
    let requests = |spec: &PodSpec| {
        let main = spec.containers.iter().find(|it| it.name == notebook.metadata.name);
        Some(main.or(spec.containers.first())?.resources.effective(&Requirements::default()))
    };
    let (asked, given) = (requests(wanted)?, requests(actual)?);
    let class =
        |object: &Object| object.metadata.label(PRIORITY_CLASS_LABEL).unwrap_or("unset").to_owned();
    if asked != given {
        Some(format!(
            "the notebook asks for {}, the StatefulSet for {}",
            list(&asked),
            list(&given)
        ))
    } else if wanted.node_selector != actual.node_selector {
        Some("their node selectors differ".to_owned())
    } else if let Some(what) = set.shape.as_ref()?.change_in(notebook.shape.as_ref()?) {
        Some(format!("they differ in their {what}"))
    } else {
        let (asked, given) = (class(notebook), class(set));
        (asked != given).then(|| format!("its priority class is still {given}, not {asked}"))
    }
}

fn list(amounts: &Amounts) -> String {
    let parts: Vec<_> = amounts.iter().map(|(name, amount)| format!("{amount} {name}")).collect();
    if parts.is_empty() { "nothing".to_owned() } else { parts.join(" and ") }
}
