//! Whatever a user or a controller made to run pods: a Job, a Notebook, a ReplicaSet, a Pod.

use std::time::{Duration, SystemTime};

use internment::ArcIntern;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{
    framework::Framework,
    names::{PARENT_ANNOTATION, QUEUE_NAME_LABEL},
    pod_shape::PodShape,
};
use crate::k8s::{
    json::parse_object,
    meta::{
        Amounts, Conditions, Id, InternedLabels, Meta, NOTEBOOK, Name, Named, Resource, Unread,
        time,
    },
    pod::{PodSpec, PodTemplate, Requirements},
    pod_conflicts::PodTraits,
};

const ADMISSION_GATE: &str = "kueue.x-k8s.io/admission";
/// Kueue puts it on the pods of an admitted job.
const WORKLOAD_ANNOTATION: &str = "kueue.x-k8s.io/workload";
const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Debug)]
pub struct Object {
    group: Name,
    kind: Name,
    /// Of a framework's custom resource, whose CRD may be another project's.
    pub(crate) version: Option<String>,
    /// Of a Notebook or a StatefulSet.
    pub(crate) shape: Option<Box<PodShape>>,
    pub metadata: Meta,
    pub replicas: Option<i64>,
    pub suspended: bool,
    /// The labels and spec of its pods, or of itself if it is a pod that is not running well.
    pub template: Option<Box<PodTemplate>>,
    pub status: JobStatus,
    /// Of a pod that has a node and has not ended.
    pub(crate) binding: Option<Binding>,
    /// When Kubernetes stops a running Job or pod, for its `activeDeadlineSeconds`.
    pub(crate) deadline: Option<SystemTime>,
    /// It has `activeDeadlineSeconds`, whether or not they have begun to count.
    pub(crate) is_time_limited: bool,
    /// A Job that is not Indexed. Its pods have no names to find each other by.
    pub(crate) has_independent_pods: bool,
    /// A Deployment that stops no old pod until a new one is ready.
    pub(crate) needs_surge: bool,
    pub(crate) cron: Option<Box<Resource<CronSpec, CronStatus>>>,
}

/// What a pod takes of its node.
#[derive(Debug)]
pub(crate) struct Binding {
    pub node: Name,
    pub requests: ArcIntern<Amounts>,
    pub workload: Option<Box<str>>,
    pub restarts: bool,
    /// It has started, and is not ready.
    pub is_unready: bool,
    pub traits: ArcIntern<PodTraits>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CronSpec {
    pub schedule: String,
    pub concurrency_policy: String,
    pub job_template: Resource,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CronStatus {
    pub active: Vec<Named>,
    pub last_schedule_time: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "Template: Default + Deserialize<'de>")]
pub struct JobSpec<Template = PodTemplate> {
    pub replicas: Option<i64>,
    suspend: Option<bool>,
    active_deadline_seconds: Option<u64>,
    completion_mode: Option<String>,
    run_policy: RunPolicy,
    strategy: Strategy,
    template: Option<Template>,
    /// Of a Workload.
    pub queue_name: Option<String>,
    /// Of a pod.
    pub containers: Option<Unread>,
}

/// Of a Deployment.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    rolling_update: Option<RollingUpdate>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_unavailable: Option<IntOrString>,
}

impl Strategy {
    fn max_unavailable(&self, replicas: i64) -> Option<i64> {
        match self.rolling_update.as_ref()?.max_unavailable.as_ref()? {
            IntOrString::Int(count) => Some((*count).into()),
            IntOrString::String(percent) => {
                Some(percent.strip_suffix('%')?.parse::<i64>().ok()?.saturating_mul(replicas) / 100)
            }
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct RunPolicy {
    suspend: Option<bool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobStatus {
    pub conditions: Conditions,
    pub ready_replicas: i64,
    pub phase: String,
    active: Active,
    start_time: Option<Box<str>>,
    job_deployment_status: String,
    application_state: ApplicationState,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ApplicationState {
    state: String,
}

/// A Job counts its pods in `status.active`. Other kinds mean other things by it.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Active {
    Pods(usize),
    Other(Unread),
}

impl Default for Active {
    fn default() -> Self {
        Self::Pods(0)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Terminated {
    pub reason: String,
    pub exit_code: i64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<Waiting>,
    terminated: Option<Terminated>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Waiting {
    pub reason: String,
    pub message: String,
}

impl Id<'_> {
    pub fn framework(&self) -> Option<Framework> {
        Framework::of_kind(self.group, self.kind)
    }

    /// Whether it keeps a number of pods running, each gated by Kueue.
    pub fn is_replicated(&self) -> bool {
        self.framework().is_some_and(|framework| framework.row().needs_pod)
    }
}

impl JobStatus {
    pub(crate) fn active_pods(&self) -> usize {
        if let Active::Pods(count) = self.active { count } else { 0 }
    }

    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses.iter().chain(&self.container_statuses)
    }

    /// A container that has failed, or that is waiting to be restarted after a failure.
    pub(crate) fn failed_container(&self) -> Option<(&str, &Terminated)> {
        self.containers().find_map(|ContainerStatus { name, state, last_state }| {
            let last = last_state.terminated.as_ref().filter(|_| state.waiting.is_some());
            let end = state.terminated.as_ref().or(last).filter(|end| end.exit_code != 0)?;
            Some((name.as_str(), end))
        })
    }

    /// Such as `Complete` or `Failed`, and any message, once it has ended.
    pub fn ending(&self) -> Option<(&'static str, &str)> {
        let states = [&self.phase, &self.job_deployment_status, &self.application_state.state];
        ["Complete", "Completed", "Succeeded", "Failed", "Finished"].into_iter().find_map(|end| {
            let stated = states.iter().any(|state| state.eq_ignore_ascii_case(end)).then_some("");
            let message =
                self.conditions.when_true(end).map(|condition| condition.message.as_str());
            Some((end, message.or(stated)?))
        })
    }
}

impl<Template> JobSpec<Template> {
    pub fn is_suspended(&self) -> bool {
        self.suspend.or(self.run_policy.suspend).unwrap_or(false)
    }
}

impl Object {
    pub fn parse(group: &str, kind: &str, json: &RawValue) -> Result<Self, String> {
        let is_pod = (group, kind) == ("", "Pod");
        let (mut metadata, spec, status) = if is_pod {
            let pod: Resource<PodSpec, JobStatus> = parse_object(json)?;
            let active_deadline_seconds = pod.spec.active_deadline_seconds;
            let template =
                Some(Resource { metadata: Meta::default(), spec: pod.spec, status: IgnoredAny });
            let spec = JobSpec { template, active_deadline_seconds, ..JobSpec::default() };
            (pod.metadata, spec, pod.status)
        } else {
            match parse_object::<Resource<JobSpec, JobStatus>>(json) {
                Ok(job) => (job.metadata, job.spec, job.status),
                Err(problem) if ["apps", "batch"].contains(&group) => return Err(problem),
                // Any other kind may mean something else by the same field names.
                Err(_) => {
                    let other: Resource = parse_object(json)?;
                    (other.metadata, JobSpec::default(), JobStatus::default())
                }
            }
        };
        let custom = Framework::of_kind(group, kind).and_then(Framework::crd);
        let typed = custom.and_then(|_| parse_object::<Typed>(json).ok());
        let has_shape = matches!((group, kind), NOTEBOOK | ("apps", "StatefulSet"));
        metadata.annotations.remove(LAST_APPLIED_ANNOTATION);

        let allowed = spec.active_deadline_seconds.filter(|_| !spec.is_suspended());
        let deadline = allowed.and_then(|seconds| {
            time(status.start_time.as_deref())?.checked_add(Duration::from_secs(seconds))
        });
        let is_cron = (group, kind) == ("batch", "CronJob");
        let object = Self {
            binding: None,
            deadline,
            is_time_limited: !is_pod && spec.active_deadline_seconds.is_some(),
            has_independent_pods: (group, kind) == ("batch", "Job")
                && spec.completion_mode.as_deref() != Some("Indexed"),
            needs_surge: spec.strategy.max_unavailable(spec.replicas.unwrap_or(1)) == Some(0),
            cron: is_cron.then(|| parse_object(json)).transpose()?,
            version: typed.and_then(|it| Some(it.api_version.split_once('/')?.1.to_owned())),
            shape: has_shape
                .then(|| PodShape::of_notebook(json.get()).ok().map(Box::new))
                .flatten(),
            group: Name::from_ref(group),
            kind: Name::from_ref(kind),
            metadata,
            replicas: spec.replicas,
            suspended: spec.is_suspended(),
            template: spec.template.map(Box::new),
            status,
        };
        Ok(if is_pod { object.into_compact_pod() } else { object })
    }

    /// A cluster has tens of thousands of pods with nothing to explain. Of those, only what they
    /// take of their node and who owns them is kept.
    fn into_compact_pod(mut self) -> Self {
        let spec = self.pod_spec().filter(|_| self.status.ending().is_none());
        self.binding = spec.and_then(|spec| {
            Some(Binding {
                node: Name::from_ref(spec.node_name.as_deref().filter(|name| !name.is_empty())?),
                requests: ArcIntern::new(spec.requests(&Requirements::default(), None)),
                workload: self.metadata.annotation(WORKLOAD_ANNOTATION).map(Box::from),
                restarts: spec.restarts(),
                is_unready: self.status.phase == "Running"
                    && self.status.conditions.when_false("Ready").is_some(),
                traits: ArcIntern::new(PodTraits::new(
                    &self.metadata.namespace,
                    InternedLabels::new(self.metadata.labels.clone()),
                    spec,
                )),
            })
        });
        if ["Running", "Succeeded"].contains(&self.status.phase.as_str())
            && self.stuck_container().is_none()
            && self.status.conditions.when_false("PodScheduled").is_none()
        {
            self.template = None;
            self.status = JobStatus { phase: self.status.phase, ..JobStatus::default() };
            if self.metadata.owner().is_some() {
                let queue = self.metadata.labels.remove_entry(QUEUE_NAME_LABEL);
                self.metadata.labels = queue.into_iter().collect();
                let parent = self.metadata.annotations.remove_entry(PARENT_ANNOTATION);
                self.metadata.annotations = parent.into_iter().collect();
            }
        }
        self
    }

    pub fn id(&self) -> Id<'_> {
        let Meta { namespace, name, .. } = &self.metadata;
        Id { namespace, group: &self.group, kind: &self.kind, name }
    }

    pub fn pod_spec(&self) -> Option<&PodSpec> {
        self.template.as_ref().map(|template| &template.spec)
    }

    pub fn queue_label(&self) -> Option<&str> {
        self.metadata.label(QUEUE_NAME_LABEL)
    }

    /// Pods can be queued one by one, through a label in their template alone.
    pub fn queue(&self) -> Option<&str> {
        let template = self.template.as_ref().filter(|_| self.id().is_replicated());
        self.queue_label().or_else(|| template?.metadata.label(QUEUE_NAME_LABEL))
    }

    pub fn gates(&self) -> impl Iterator<Item = &str> {
        let gates = self.pod_spec().into_iter().flat_map(|spec| &spec.scheduling_gates);
        gates.map(|gate| gate.name.as_str())
    }

    pub fn is_gated_by_kueue(&self) -> bool {
        self.gates().any(|gate| gate == ADMISSION_GATE)
    }

    /// A container that is kept from starting by more than the time that starting takes.
    pub fn stuck_container(&self) -> Option<&Waiting> {
        self.status
            .containers()
            .filter_map(|status| status.state.waiting.as_ref())
            .find(|waiting| !["ContainerCreating", "PodInitializing"].contains(&&*waiting.reason))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Typed {
    api_version: String,
}
