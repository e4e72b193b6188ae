//! What a plan asks only while it matters, and how objects answer it.

pub(crate) mod holdings;
pub(crate) mod live;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::Bound,
};

use holdings::Holdings;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    k8s::{
        json::parse_object,
        meta::{Amounts, Key, Resource, Unread},
    },
    kueue::{
        config::KueueSpec,
        framework::Framework,
        job::{JobSpec, JobStatus},
        names::{KUEUE_POD_LABEL, QUEUE_NAME_LABEL},
        queues::QueueApi,
        workload::{Stage, Workload},
    },
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Question {
    /// Does the API server compile this device selector?
    Selector(String),
    /// Under which resource name is this kind served?
    Plural { api_version: String, kind: String },
    /// Which versions does this CRD serve? A change to the CRD makes it another question.
    ServedVersions { crd: String, resource_version: u64 },
    /// Which running jobs would Kueue take over? `unlabelled` counts those that name no queue too.
    RunningJobs { framework: Framework, unlabelled: bool },
    /// Which LocalQueues take the workloads that name no queue?
    CatchAllQueues,
    /// Which objects of the [`HARMED_BY_DEFAULT_QUEUE`] kinds run in this namespace without a queue label?
    UnqueuedServers { namespace: String },
    /// Which Workloads hold quota through this LocalQueue, which may be gone?
    ReservedThrough { queue: Key },
    /// Which Workloads of this LocalQueue have not finished?
    UnfinishedWorkloads { queue: Key },
    /// The same, where the API is known, which saves its discovery.
    UnfinishedIn { api: QueueApi, queue: Key },
    /// Which Workloads of this WorkloadPriorityClass have not finished?
    UnfinishedOfClass { api: QueueApi, class: String },
    /// What does admitted work hold on this node?
    AdmittedOn { api: QueueApi, node: String },
    /// What does admitted work hold in each ClusterQueue, and in these flavors on which nodes?
    Holdings { api: QueueApi, placed: BTreeSet<String> },
}

impl Question {
    /// Whether the answer can change the `Kueue` resource, rather than only queues.
    pub fn concerns_kueue(&self) -> bool {
        matches!(
            self,
            Self::Selector(_)
                | Self::Plural { .. }
                | Self::ServedVersions { .. }
                | Self::RunningJobs { .. }
                | Self::CatchAllQueues
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Compiles,
    DoesNotCompile(String),
    Plural(Option<String>),
    Versions(Vec<String>),
    Objects(Sample),
    Amounts(Amounts),
    Holdings(Holdings),
    /// The question could not be put, for this cause.
    Failed(String),
    /// Files cannot tell. The plan goes ahead as if all were well, and says so.
    NotChecked,
}

/// The first few objects of each namespace and kind, with and without a queue label.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample(BTreeMap<String, Vec<Example>>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Example {
    pub kind: String,
    pub labelled: bool,
    pub key: Key,
}

impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

impl Sample {
    pub(crate) const EACH: usize = 3;

    pub fn add(&mut self, kind: &str, key: &Key) {
        self.add_job(kind, key, false);
    }

    pub(crate) fn add_job(&mut self, kind: &str, key: &Key, labelled: bool) {
        self.insert(Example { kind: kind.to_owned(), labelled, key: key.clone() });
    }

    pub fn and(mut self, other: &Self) -> Self {
        other.within(None).for_each(|example| self.insert(example.clone()));
        self
    }

    fn insert(&mut self, example: Example) {
        let kept = self.0.entry(example.key.namespace.clone()).or_default();
        let Err(place) = kept.binary_search(&example) else { return };
        let first = kept.partition_point(|other| {
            (&other.kind, other.labelled) < (&example.kind, example.labelled)
        });
        kept.insert(place, example);
        let alike = |other: &Example| {
            (&other.kind, other.labelled) == (&kept[first].kind, kept[first].labelled)
        };
        if kept.get(first + Self::EACH).is_some_and(alike) {
            kept.remove(first + Self::EACH);
        }
    }

    /// The objects of one namespace, or of all.
    pub(crate) fn within(&self, namespace: Option<&str>) -> impl Iterator<Item = &Example> {
        let bound = namespace.map_or(Bound::Unbounded, Bound::Included);
        self.0.range::<str, _>((bound, bound)).flat_map(|(_, examples)| examples)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of_namespace(&self, namespace: &str) -> Self {
        let found = self.0.get_key_value(namespace);
        Self(found.into_iter().map(|(name, objects)| (name.clone(), objects.clone())).collect())
    }

    /// A few of those in the namespaces that count, for a message. Nothing if there are none.
    pub fn examples(&self, counts: impl Fn(&str) -> bool) -> Option<String> {
        let objects = self.within(None).filter(|example| counts(&example.key.namespace));
        let first: Vec<String> = objects.take(Self::EACH).map(Example::to_string).collect();
        (!first.is_empty()).then(|| first.join(", "))
    }
}

/// What the guards need of a job of any framework, or of a Workload.
#[derive(Debug)]
pub struct Job {
    pub key: Key,
    pub labelled: bool,
    pub finished: bool,
    /// Neither suspended, scaled to zero nor finished. A pod counts only with Kueue's mark.
    pub running: bool,
    /// A Workload's LocalQueue.
    pub queue: Option<String>,
    has_quota: bool,
    /// Its controller is of a kind that Kueue can queue.
    is_part_of_job: bool,
    /// It has [`UNQUEUED_LABEL`], and would need another pod only to replace one.
    is_late_and_started: bool,
}

/// The label webhook puts it on a Job that begins while the `default` LocalQueue is withheld.
pub(crate) const UNQUEUED_LABEL: &str = "queue-steward.io/unqueued";

/// Whether a batch Job has made every pod that it needs if none fails.
fn has_made_its_pods(json: &RawValue) -> bool {
    #[derive(Default, Deserialize)]
    struct Spec {
        completions: Option<u64>,
        parallelism: Option<u64>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Status {
        active: u64,
        succeeded: u64,
    }
    parse_object(json).is_ok_and(|Resource::<Spec, Status> { spec, status, .. }| {
        status.active + status.succeeded >= spec.completions.or(spec.parallelism).unwrap_or(1)
    })
}

impl Job {
    pub fn read(json: &RawValue) -> Result<Self, String> {
        let Resource::<JobSpec<Unread>, JobStatus> { metadata, spec, status } = parse_object(json)?;
        let (finished, suspended) = (status.ending().is_some(), spec.is_suspended());
        let scaled_away = spec.replicas == Some(0) && status.ready_replicas == 0;
        // Kueue leaves a Job's pods to the Job, and never touches a pod that it did not mark.
        let ignored_pod = spec.containers.is_some()
            && (!metadata.labels.contains_key(KUEUE_POD_LABEL)
                || metadata.owner_references.iter().any(|owner| owner.kind == "Job"));
        let controller = metadata.controller().map(|owner| owner.id(&metadata.namespace));
        Ok(Self {
            has_quota: !finished && status.conditions.when_true("QuotaReserved").is_some(),
            is_part_of_job: controller.is_some_and(|owner| owner.framework().is_some()),
            is_late_and_started: metadata.label(UNQUEUED_LABEL).is_some()
                && has_made_its_pods(json),
            key: Key { namespace: metadata.namespace, name: metadata.name },
            labelled: metadata.labels.contains_key(QUEUE_NAME_LABEL),
            finished,
            running: !(finished || suspended || scaled_away || ignored_pod),
            queue: spec.queue_name,
        })
    }

    /// Whether the namespace's first `default` LocalQueue must wait for it.
    ///
    /// A Job that began during that wait counts for less. Otherwise each would let the next one
    /// escape, and a namespace that is never idle would never get its queue.
    pub(crate) fn withholds_default_queue(&self, framework: Framework) -> bool {
        let is_exempt =
            framework == Framework::BatchJob && (self.is_part_of_job || self.is_late_and_started);
        self.running && !self.labelled && !is_exempt
    }

    pub(crate) fn is_reserved_through(&self, queue: &Key) -> bool {
        self.has_quota && self.is_unfinished_in(queue)
    }

    pub fn is_unfinished_in(&self, queue: &Key) -> bool {
        !self.finished
            && self.key.namespace == queue.namespace
            && self.queue.as_ref() == Some(&queue.name)
    }
}

/// A Workload's priority class, unless it has finished.
pub(super) fn class_of_unfinished(json: &RawValue) -> Result<(Key, Option<String>), String> {
    let workload: Workload = parse_object(json)?;
    let class = workload.priority_class().filter(|_| workload.stage() != Stage::Finished);
    let class = class.map(str::to_owned);
    Ok((Key { namespace: workload.metadata.namespace, name: workload.metadata.name }, class))
}

/// What a CRD says of its kind, without its schemas.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct CrdSpec {
    pub group: String,
    pub names: CrdNames,
    versions: Vec<CrdVersion>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct CrdNames {
    pub kind: String,
    pub plural: String,
}

#[derive(Debug, Deserialize)]
struct CrdVersion {
    name: String,
    served: Option<bool>,
}

impl CrdSpec {
    pub fn read(json: &RawValue) -> Result<Self, String> {
        parse_object(json).map(|crd: Resource<Self>| crd.spec)
    }

    /// Nothing for a CRD that was saved without its spec.
    pub fn served(&self) -> Option<Vec<String>> {
        let served = self.versions.iter().filter(|version| version.served != Some(false));
        (!self.versions.is_empty()).then(|| served.map(|version| version.name.clone()).collect())
    }
}

/// The kinds whose every update Kueue refuses once a LocalQueue named `default` would claim them.
pub(crate) const LONG_RUNNING: [Framework; 3] =
    [Framework::Deployment, Framework::StatefulSet, Framework::LeaderWorkerSet];

/// Those, and the Job, whose next pods Kueue would gate and queue one by one.
pub(crate) const HARMED_BY_DEFAULT_QUEUE: [Framework; 4] =
    [LONG_RUNNING[0], LONG_RUNNING[1], LONG_RUNNING[2], Framework::BatchJob];

/// Whether a framework is on in `live`, or a write of ours could turn it on.
pub(crate) fn could_be_on(
    framework: Framework,
    live: Option<&KueueSpec>,
    is_plain_kueue: bool,
    disabled: &[Framework],
) -> bool {
    let listed = live.map(|live| live.lists(framework));
    if is_plain_kueue {
        listed != Some(false)
    } else {
        listed == Some(true) || !disabled.contains(&framework)
    }
}
