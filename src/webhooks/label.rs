//! `/label-job`: gives a new job the queue name that Kueue would, were our `default` LocalQueue
//! there already. So no job escapes while that queue is being made or replaced.

use json_patch::{AddOperation, Patch, PatchOperation, jsonptr::PointerBuf};
use serde_json::json;

use super::{
    default_queue::DefaultQueue,
    kueue::Installation,
    review::{Request, Verdict},
};
use crate::{
    cluster::questions::UNQUEUED_LABEL,
    k8s::{
        meta::{Meta, NOTEBOOK, Resource},
        names::group_of,
    },
    kueue::{
        capabilities::{Build, Feature},
        config::KueueSpec,
        framework::Framework,
        integrations::JobKind,
        names::{CATCH_ALL_QUEUE, QUEUE_NAME_LABEL},
    },
};

pub async fn review(request: &Request<'_>, queue: &DefaultQueue<'_>) -> Verdict {
    let created = request.object.filter(|_| request.old_object.is_none());
    if let Some(object) = created
        && let Ok(Resource { metadata, .. }) = serde_json::from_str::<Resource>(object.get())
        && let Some(label) = label(request, &metadata, queue).await
    {
        return Verdict::Allow { patch: setting_labels(&metadata, &[label]), warnings: Vec::new() };
    }
    Verdict::unchanged([])
}

/// A wrong label leaves a job waiting for a queue that never comes, so any doubt means none.
async fn label(
    request: &Request<'_>,
    job: &Meta,
    queue: &DefaultQueue<'_>,
) -> Option<(&'static str, &'static str)> {
    let Request { kind, namespace, .. } = request;
    let framework = Framework::of_kind(&kind.group, &kind.kind)?;
    // Under OLM every pod of the cluster comes here, and most must cost no lookup.
    if names_a_queue(job) || (framework == Framework::Pod && job.owner().is_some()) {
        return None;
    }
    let asked = queue.asked(namespace).await?;
    let (installation, managed) = queue.kueue.for_namespace(namespace).await;
    let build = match (&installation, asked.stack.kueue_operator) {
        (Installation::Plain(kueue), _) => kueue.build.clone(),
        (_, Some(release)) => Build::of_operator(release),
        (_, None) => queue.kueue.build(&installation, namespace).await,
    };
    let kind = JobKind { version: kind.version.as_deref(), ..JobKind::of(framework) };
    if managed != Some(true) || !takes_default_queue(kind, job, installation.spec()?, &build) {
        return None;
    }
    if queue.is_assured(namespace, &asked, &installation).await == Some(true) {
        return Some((QUEUE_NAME_LABEL, CATCH_ALL_QUEUE));
    }
    (framework == Framework::BatchJob).then_some((UNQUEUED_LABEL, "true"))
}

/// Older releases of Kueue also read an annotation of the label's name.
fn names_a_queue(job: &Meta) -> bool {
    job.labels.contains_key(QUEUE_NAME_LABEL) || job.annotation(QUEUE_NAME_LABEL).is_some()
}

/// Kueue's own rule, for a job that names no queue in a namespace that has the default one.
fn takes_default_queue(kind: JobKind<'_>, job: &Meta, spec: &KueueSpec, build: &Build) -> bool {
    let is_queued = |kind| spec.not_queued(kind, build).is_none();
    let owner = job.controller().map(|owner| JobKind {
        group: group_of(&owner.api_version),
        version: None,
        kind: &owner.kind,
    });
    // A Notebook is queued through its StatefulSet, and not the other way round.
    let has_queued_owner =
        owner.is_some_and(|owner| (owner.group, owner.kind) != NOTEBOOK && is_queued(owner));
    build.has(Feature::DEFAULT_QUEUE) && is_queued(kind) && !has_queued_owner
}

/// The patch that gives an object these labels. It is empty if the object has them.
pub fn setting_labels(job: &Meta, labels: &[(&str, &str)]) -> Patch {
    let add = |path, value| PatchOperation::Add(AddOperation { path, value });
    if job.labels.is_empty() {
        return Patch(vec![add(
            PointerBuf::from_tokens(["metadata", "labels"]),
            labels.iter().copied().collect(),
        )]);
    }
    let lacking = labels.iter().filter(|(key, value)| job.label(key) != Some(value));
    Patch(
        lacking
            .map(|&(key, value)| {
                add(PointerBuf::from_tokens(["metadata", "labels", key]), json!(value))
            })
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::{Framework::*, *};
    use crate::k8s::release::Release;

    /// `owner` is an apiVersion and a kind, or empty. `minor` is kueue-operator's.
    fn takes(framework: Framework, owner: &str, on: &[&str], minor: u64) -> bool {
        let owners = owner.rsplit_once('/').map(
            |(version, kind)| json!([{"apiVersion": version, "kind": kind, "controller": true}]),
        );
        let job = serde_json::from_value(json!({"ownerReferences": owners})).unwrap();
        let spec = json!({"config": {"integrations": {"frameworks": on}}});
        let build = Build::of_operator(Release::new(1, minor));
        let spec = serde_json::from_value(spec).unwrap();
        takes_default_queue(JobKind::of(framework), &job, &spec, &build)
    }

    #[test]
    fn only_a_kind_that_kueue_queues_takes_the_default_queue() {
        assert!(takes(BatchJob, "", &["BatchJob"], 5));
        assert!(!takes(BatchJob, "", &["Pod"], 5));
        assert!(!takes(Pod, "", &["Deployment"], 5), "it would be gated and never admitted");
        assert!(!takes(BatchJob, "", &["BatchJob"], 0), "Kueue 0.11 has no default queue");
    }

    #[test]
    fn a_job_is_left_to_an_owner_that_kueue_queues() {
        let job_set = "jobset.x-k8s.io/v1alpha2/JobSet";

        assert!(!takes(BatchJob, job_set, &["BatchJob", "JobSet"], 5));
        assert!(takes(BatchJob, job_set, &["BatchJob"], 5));
        assert!(takes(BatchJob, "batch/v1/CronJob", &["BatchJob"], 5));
        assert!(takes(StatefulSet, "kubeflow.org/v1/Notebook", &["StatefulSet"], 5));
    }
}
