//! Whatever a user or a controller made to run pods: a Job, a Notebook, a ReplicaSet, a Pod.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{framework::Framework, names::QUEUE_NAME_LABEL, pod_shape::PodShape};
use crate::k8s::{
    json::parse_object,
    meta::{Conditions, Id, Meta, NOTEBOOK, Resource, Unread},
    pod::{PodSpec, PodTemplate},
};

const ADMISSION_GATE: &str = "kueue.x-k8s.io/admission";

#[derive(Debug)]
pub struct Object {
    group: String,
    kind: String,
    /// Of a framework's custom resource, whose CRD may be another project's.
    pub(crate) version: Option<String>,
    /// Of a Notebook or a StatefulSet.
    pub(crate) shape: Option<Box<PodShape>>,
    pub metadata: Meta,
    pub replicas: Option<i64>,
    pub suspended: bool,
    /// The labels and spec of its pods, or of itself if it is one.
    pub template: Option<PodTemplate>,
    pub status: JobStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "Template: Default + Deserialize<'de>")]
pub struct JobSpec<Template = PodTemplate> {
    pub replicas: Option<i64>,
    suspend: Option<bool>,
    run_policy: RunPolicy,
    template: Option<Template>,
    /// Of a Workload.
    pub queue_name: Option<String>,
    /// Of a pod.
    pub containers: Option<Unread>,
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

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: ContainerState,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<Waiting>,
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
        let (metadata, spec, status) = if (group, kind) == ("", "Pod") {
            let pod: Resource<PodSpec, JobStatus> = parse_object(json)?;
            let template =
                Resource { metadata: Meta::default(), spec: pod.spec, status: IgnoredAny };
            (pod.metadata, JobSpec { template: Some(template), ..JobSpec::default() }, pod.status)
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
        Ok(Self {
            version: typed.and_then(|it| Some(it.api_version.split_once('/')?.1.to_owned())),
            shape: has_shape
                .then(|| PodShape::of_notebook(json.get()).ok().map(Box::new))
                .flatten(),
            group: group.to_owned(),
            kind: kind.to_owned(),
            metadata,
            replicas: spec.replicas,
            suspended: spec.is_suspended(),
            template: spec.template,
            status,
        })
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
        let all = self.status.init_container_statuses.iter().chain(&self.status.container_statuses);
        all.filter_map(|status| status.state.waiting.as_ref())
            .find(|waiting| !["ContainerCreating", "PodInitializing"].contains(&&*waiting.reason))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Typed {
    api_version: String,
}
