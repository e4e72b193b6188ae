//! `/label-job`: gives a new job the queue name that Kueue would, were our `default` LocalQueue
//! there already. So no job escapes while that queue is being made or replaced.

use json_patch::{AddOperation, Patch, PatchOperation, jsonptr::PointerBuf};
use kube::Client;
use serde_json::json;

use super::{
    cache::{Lookup, in_time},
    kueue::{Installation, Kueue},
    review::{Request, Verdict},
    routing::{AskedQueue, Routing},
};
use crate::{
    api::names::{MANAGED_BY_LABEL, STEWARD},
    cluster::questions::{Answer, Question, UNQUEUED_LABEL, could_be_on, live::Batch},
    k8s::{
        meta::{Key, Meta, NOTEBOOK, Resource},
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

pub struct LabelJob<'a> {
    pub client: &'a Client,
    pub kueue: &'a Kueue,
    pub routing: &'a Routing,
}

impl LabelJob<'_> {
    pub async fn review(&self, request: &Request<'_>) -> Verdict {
        let created = request.object.filter(|_| request.old_object.is_none());
        if let Some(object) = created
            && let Ok(Resource { metadata, .. }) = serde_json::from_str::<Resource>(object.get())
            && let Some((key, value)) = self.label(request, &metadata).await
        {
            return Verdict::Allow { patch: adding(&metadata, key, value), warnings: Vec::new() };
        }
        Verdict::unchanged([])
    }

    /// A wrong label leaves a job waiting for a queue that never comes, so any doubt means none.
    async fn label(&self, request: &Request<'_>, job: &Meta) -> Option<(&str, &str)> {
        let Request { kind, namespace, .. } = request;
        let framework = Framework::of_kind(&kind.group, &kind.kind)?;
        // Under OLM every pod of the cluster comes here, and most must cost no lookup.
        if names_a_queue(job) || (framework == Framework::Pod && job.owner().is_some()) {
            return None;
        }
        let asked = self.routing.asked_queue(self.kueue, namespace, CATCH_ALL_QUEUE).await?;
        let (installation, managed) = self.kueue.for_namespace(namespace).await;
        let build = match (&installation, asked.stack.kueue_operator) {
            (Installation::Plain(kueue), _) => kueue.build.clone(),
            (_, Some(release)) => Build::of_operator(release),
            (_, None) => self.kueue.build(&installation, namespace).await,
        };
        let kind = JobKind { version: kind.version.as_deref(), ..JobKind::of(framework) };
        if managed != Some(true) || !takes_default_queue(kind, job, installation.spec()?, &build) {
            return None;
        }
        if self.queue_is_assured(namespace, &asked, &installation).await == Some(true) {
            return Some((QUEUE_NAME_LABEL, CATCH_ALL_QUEUE));
        }
        (framework == Framework::BatchJob).then_some((UNQUEUED_LABEL, "true"))
    }

    /// Whether the LocalQueue exists, or nothing keeps the planner from making it.
    async fn queue_is_assured(
        &self,
        namespace: &str,
        asked: &AskedQueue,
        installation: &Installation,
    ) -> Option<bool> {
        let (queues, key) = (&self.kueue.local_queues, Key::new(namespace, CATCH_ALL_QUEUE));
        match queues.get(Some(namespace), CATCH_ALL_QUEUE).await {
            // Kueue's cache may not have it yet.
            Lookup::Found(_) => return Some(true),
            // That is how a namespace changes team.
            Lookup::Missing if queues.was_just_deleted(&key) => return Some(true),
            Lookup::Missing => {}
            Lookup::KindMissing | Lookup::Unknown(_) => return None,
        }
        if asked.stack.objects_to(namespace, CATCH_ALL_QUEUE) {
            return Some(false);
        }
        let ours = format!("{MANAGED_BY_LABEL}={STEWARD}");
        let (destination, ours, unqueued) = tokio::join!(
            self.routing.destination(asked),
            queues.names_in(namespace, Some(&ours)),
            self.ask(Question::UnqueuedServers { namespace: namespace.to_owned() }),
        );
        // The planner makes none without a ClusterQueue, nor beside one of ours with an older name.
        if destination.found().is_none() || ours.ok()?.iter().any(|name| name != CATCH_ALL_QUEUE) {
            return Some(false);
        }
        let Answer::Objects(unqueued) = unqueued? else { return None };
        let is_plain = matches!(installation, Installation::Plain(_));
        let frameworks = Framework::ALL.iter().filter(|&&framework| {
            could_be_on(framework, installation.spec(), is_plain, &asked.stack.disabled)
        });
        let kinds: Vec<&str> = frameworks.map(|framework| framework.row().kind).collect();
        if !unqueued.within(None).any(|running| kinds.contains(&running.kind.as_str())) {
            return Some(true);
        }
        let in_use = self.ask(Question::ReservedThrough { queue: key }).await?;
        Some(matches!(in_use, Answer::Objects(workloads) if !workloads.is_empty()))
    }

    /// The planner's own question, because a replica on standby has no plan to go by.
    async fn ask(&self, question: Question) -> Option<Answer> {
        let answers = in_time(async { Ok(Batch(vec![question]).answer(self.client, "").await) });
        answers.await.ok()?.pop().map(|(_, answer)| answer)
    }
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
    let has_queued_owner = owner.is_some_and(|it| (it.group, it.kind) != NOTEBOOK && is_queued(it));
    build.has(Feature::DEFAULT_QUEUE) && is_queued(kind) && !has_queued_owner
}

fn adding(job: &Meta, key: &str, value: &str) -> Patch {
    let (path, value) = if job.labels.is_empty() {
        (PointerBuf::from_tokens(["metadata", "labels"]), json!({key: value}))
    } else {
        (PointerBuf::from_tokens(["metadata", "labels", key]), json!(value))
    };
    Patch(vec![PatchOperation::Add(AddOperation { path, value })])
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
