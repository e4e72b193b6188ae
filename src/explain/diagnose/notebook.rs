//! Whether a HardwareProfile reached its Notebook, and the Notebook its StatefulSet.

use super::{
    cause::{Cause, Difference},
    finding::{Finding, Reason},
    fix::{Advice, Step},
};
use crate::{
    api::names::{HARDWARE_PROFILE_ANNOTATION, HARDWARE_PROFILE_NAMESPACE_ANNOTATION},
    explain::{Explainer, forecast::Outlook, graph::Unit},
    k8s::pod::{PodSpec, Requirements},
    kueue::{
        job::Object,
        names::{CATCH_ALL_QUEUE, PRIORITY_CLASS_LABEL},
    },
};

/// The namespace and name of the profile that a notebook asks for.
pub fn profile_of(notebook: &Object) -> Option<(&str, &str)> {
    let annotation = |key| notebook.metadata.annotation(key).filter(|value| !value.is_empty());
    let namespace =
        annotation(HARDWARE_PROFILE_NAMESPACE_ANNOTATION).unwrap_or(&notebook.metadata.namespace);
    Some((namespace, annotation(HARDWARE_PROFILE_ANNOTATION)?))
}

/// The notebook's queue, if its StatefulSet is in another.
pub fn renamed_queue<'a>(unit: &Unit<'a>) -> Option<&'a str> {
    let (wanted, actual) = (unit.notebook()?.queue_label()?, unit.queue()?);
    (wanted != actual).then_some(wanted)
}

pub fn drift<'a>(model: &Explainer<'a>, unit: &Unit<'a>) -> Option<Finding<'a>> {
    let notebook = unit.notebook()?;
    let finding =
        profile_unapplied(model, notebook).or_else(|| left_behind(model, unit, notebook))?;
    Some(if unit.is_held() { finding } else { finding.outlook(Outlook::NotWaiting) })
}

fn profile_unapplied<'a>(model: &Explainer<'a>, notebook: &'a Object) -> Option<Finding<'a>> {
    let ((namespace, profile), label) = (profile_of(notebook)?, notebook.queue_label());
    let queue = model
        .snapshot
        .profiles
        .get(namespace, profile)
        .found()?
        .queue()
        .filter(|queue| label != Some(queue))?;
    let reason = if label.is_some() { Reason::StaleQueueName } else { Reason::QueueLabelMissing };
    // The webhook acts only when the annotation changes.
    let steps = [None, Some(profile)].map(|value| Step::Annotate {
        object: notebook.id(),
        key: HARDWARE_PROFILE_ANNOTATION,
        value,
    });
    Some(
        Finding::new(
            reason,
            Cause::ProfileNotApplied { profile, queue, notebook: notebook.id(), label },
        )
        .fix(Advice::ChooseProfileAgain, steps),
    )
}

fn left_behind<'a>(
    model: &Explainer<'a>,
    unit: &Unit<'a>,
    object: &'a Object,
) -> Option<Finding<'a>> {
    let set = unit.job.filter(|job| job.id().is("apps", "StatefulSet"))?;
    let (notebook, profile) = (object.id(), profile_of(object).map(|(_, name)| name));
    let has_default =
        model.snapshot.local_queues.get(notebook.namespace, CATCH_ALL_QUEUE).found().is_some();
    let (reason, cause) = match (object.queue_label(), set.queue()) {
        (None, None) => return None,
        (Some(queue), None) => (
            Reason::QueueLabelMissing,
            Cause::QueueLabelMissing { object: set.id(), named_by: Some((notebook, queue)) },
        ),
        (wanted, Some(actual))
            if wanted.map_or(actual != CATCH_ALL_QUEUE && profile.is_some(), |wanted| {
                wanted != actual
            }) =>
        {
            let can_move = wanted.is_some() || has_default;
            (
                Reason::StaleQueueName,
                Cause::StatefulSetInOldQueue { notebook, wanted, actual, can_move },
            )
        }
        (_, Some(_)) => (
            Reason::StaleQueueName,
            Cause::StatefulSetDiffers { notebook, profile, difference: difference(object, set)? },
        ),
    };
    Some(Finding::new(reason, cause).fix(Advice::RecreateStatefulSet, [Step::Delete(set.id())]))
}

fn difference<'a>(notebook: &'a Object, set: &'a Object) -> Option<Difference<'a>> {
    let (wanted, actual) = (notebook.pod_spec()?, set.pod_spec()?);
    let requests = |spec: &PodSpec| {
        let main =
            spec.containers.iter().find(|container| container.name == notebook.metadata.name);
        Some(main.or(spec.containers.first())?.resources.effective(&Requirements::default()))
    };
    let (asked, given) = (requests(wanted)?, requests(actual)?);
    let [wanted_class, actual_class] =
        [notebook, set].map(|object| object.metadata.label(PRIORITY_CLASS_LABEL));
    if asked != given {
        Some(Difference::Requests(asked, given))
    } else if wanted.node_selector != actual.node_selector {
        Some(Difference::Field("nodeSelector"))
    } else if let Some(field) = set.shape.as_ref()?.change_in(notebook.shape.as_ref()?) {
        Some(Difference::Field(field))
    } else {
        (wanted_class != actual_class)
            .then_some(Difference::PriorityClass(wanted_class, actual_class))
    }
}
