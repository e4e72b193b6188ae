//! `/limit-run-time` and `/keep-run-time`: `maxRunTime`, as Kueue's own label on a job.
//!
//! A second label records the cap under which the job was submitted. So an update needs no lookup,
//! and a later change of `maxRunTime` reaches no earlier job.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    kueue::Kueue,
    label::setting_labels,
    review::{Request, Verdict},
    routing::Routing,
};
use crate::{
    api::names::MAX_RUN_TIME_LABEL,
    k8s::{
        meta::{Meta, Resource},
        names::group_of,
    },
    kueue::{
        capabilities::Build,
        framework::Framework,
        integrations::JobKind,
        names::{
            MAX_EXEC_TIME_LABEL, PARENT_ANNOTATION, POD_GROUP_LABEL, PREBUILT_WORKLOAD,
            QUEUE_NAME_LABEL,
        },
    },
};

type Job = Resource<Spec>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    /// Of a Pod.
    restart_policy: Option<String>,
    /// Of an AppWrapper.
    components: Vec<Component>,
}

#[derive(Deserialize)]
struct Component {
    template: Wrapped,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Wrapped {
    api_version: String,
    kind: String,
    spec: Option<Box<Spec>>,
}

pub async fn limit(request: &Request<'_>, kueue: &Kueue, routing: &Routing) -> Verdict {
    limited(request, kueue, routing).await.unwrap_or(Verdict::unchanged([]))
}

async fn limited(request: &Request<'_>, kueue: &Kueue, routing: &Routing) -> Option<Verdict> {
    let Request { kind, namespace, .. } = request;
    let framework = Framework::of_kind(&kind.group, &kind.kind)?;
    let stack = routing.stack().await.filter(|stack| stack.limits_run_time())?;
    let job: Job =
        serde_json::from_str(request.object.filter(|_| request.old_object.is_none())?.get())
            .ok()?;
    let local_queue =
        job.metadata.label(QUEUE_NAME_LABEL).filter(|_| takes_a_limit(framework, &job))?;
    let queue = routing
        .cluster_queue(kueue, namespace, local_queue)
        .await
        .ok()
        .filter(|queue| queue.is_ours)?;
    let cap = stack.max_run_time(&queue.name)?;
    let (installation, _) = kueue.for_namespace(namespace).await;
    let job_kind = JobKind { version: kind.version.as_deref(), ..JobKind::of(framework) };
    if installation.spec().is_some_and(|spec| spec.not_queued(job_kind, &Build::newest()).is_some())
    {
        return None;
    }
    let (seconds, is_capped) = (cap.seconds().to_string(), exceeds(&job.metadata, cap.seconds()));
    let warning = format!(
        "This {} may run for at most {cap} in queue {}. Kueue then stops it.",
        kind.kind, queue.name
    );
    Some(Verdict::Allow {
        patch: setting_labels(&job.metadata, &labels(&seconds, is_capped)),
        warnings: is_capped.then_some(warning).into_iter().collect(),
    })
}

/// Kueue refuses a change of its label while a job runs, so the same manifest could not be applied
/// again. And while the job waits, an update must not lift the cap.
pub fn keep(request: &Request<'_>) -> Verdict {
    let metadata = |object: Option<&RawValue>| {
        Some(serde_json::from_str::<Resource>(object?.get()).ok()?.metadata)
    };
    let kept = || {
        let (old, new) = (metadata(request.old_object)?, metadata(request.object)?);
        let cap = old.label(MAX_RUN_TIME_LABEL)?;
        let seconds = cap.parse().ok().filter(|seconds| !exceeds(&old, *seconds))?;
        Some(setting_labels(&new, &labels(cap, exceeds(&new, seconds))))
    };
    Verdict::Allow { patch: kept().unwrap_or_default(), warnings: Vec::new() }
}

fn labels(cap: &str, is_capped: bool) -> Vec<(&'static str, &str)> {
    [MAX_RUN_TIME_LABEL]
        .into_iter()
        .chain(is_capped.then_some(MAX_EXEC_TIME_LABEL))
        .map(|key| (key, cap))
        .collect()
}

/// Whether the job has no limit, or a longer one. One that is no number is left for Kueue to refuse.
fn exceeds(job: &Meta, cap: u32) -> bool {
    job.label(MAX_EXEC_TIME_LABEL)
        .is_none_or(|own| own.parse::<u64>().is_ok_and(|own| own > cap.into()))
}

fn takes_a_limit(framework: Framework, job: &Job) -> bool {
    let has = |key| job.metadata.label(key).or(job.metadata.annotation(key)).is_some();
    let is_part_of_another = job.metadata.controller().is_some_and(|owner| {
        Framework::of_kind(group_of(&owner.api_version), &owner.kind).is_some()
    });
    // Kueue stops a whole pod group if one pod's label differs, as it would if we missed that pod.
    ends(framework, &job.spec)
        && !is_part_of_another
        && ![PREBUILT_WORKLOAD, POD_GROUP_LABEL, PARENT_ANNOTATION].into_iter().any(has)
}

fn ends(framework: Framework, spec: &Spec) -> bool {
    match framework {
        Framework::Pod => spec.restart_policy.as_deref().is_some_and(|policy| policy != "Always"),
        Framework::AppWrapper => spec.components.iter().any(|Component { template }| {
            let wrapped = Framework::of_kind(group_of(&template.api_version), &template.kind);
            wrapped.is_some_and(|wrapped| {
                ends(wrapped, template.spec.as_deref().unwrap_or(&Spec::default()))
            })
        }),
        other => !other.is_service(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Framework::*, *};

    fn takes(framework: Framework, job: Value) -> bool {
        takes_a_limit(framework, &serde_json::from_value(job).unwrap())
    }

    #[test]
    fn only_work_that_ends_takes_a_limit() {
        let wrapping = |version, kind| json!({"spec": {"components": [{"template": {"apiVersion": version, "kind": kind}}]}});

        assert!(takes(RayJob, json!({})));
        assert!(!takes(RayCluster, json!({})));
        assert!(takes(Pod, json!({"spec": {"restartPolicy": "OnFailure"}})));
        assert!(!takes(Pod, json!({"spec": {"restartPolicy": "Always"}})));
        assert!(takes(AppWrapper, wrapping("batch/v1", "Job")));
        assert!(!takes(AppWrapper, wrapping("apps/v1", "Deployment")));
    }

    #[test]
    fn a_job_that_kueue_queues_as_part_of_something_else_takes_none() {
        let owned_by = |version, kind| json!({"metadata": {"ownerReferences": [{"apiVersion": version, "kind": kind, "controller": true}]}});
        let labelled = |key: &str| json!({"metadata": {"labels": {key: "a"}}, "spec": {"restartPolicy": "Never"}});

        assert!(takes(BatchJob, owned_by("batch/v1", "CronJob")));
        assert!(!takes(BatchJob, owned_by("jobset.x-k8s.io/v1alpha2", "JobSet")));
        assert!(!takes(BatchJob, labelled(PREBUILT_WORKLOAD)));
        assert!(!takes(Pod, labelled(POD_GROUP_LABEL)));
    }
}
