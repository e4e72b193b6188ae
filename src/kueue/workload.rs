//! Kueue's Workload, in v1beta1 and v1beta2.

use std::{
    mem::take,
    time::{Duration, SystemTime},
};

use serde::Deserialize;

use super::names::{GATED_BY_ANNOTATION, QUEUE_GROUP, SLICE_REPLACEMENT_ANNOTATION};
use crate::k8s::{
    json::exact_list,
    meta::{
        Amounts, Condition, Conditions, Id, InternedLabels, Labels, Meta, Named, Resource, time,
    },
    pod::PodTemplate,
    quantity::Quantity,
};

pub type Workload = Resource<WorkloadSpec, WorkloadStatus>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    pub queue_name: String,
    #[serde(deserialize_with = "exact_list")]
    pub pod_sets: Vec<PodSet>,
    pub priority: i64,
    pub(crate) maximum_execution_time_seconds: Option<u64>,
    active: Option<bool>,
    priority_class_name: Option<String>,
    priority_class_ref: Option<Named>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSet {
    #[serde(default)]
    pub name: String,
    #[serde(default = "one")]
    pub count: i64,
    pub min_count: Option<i64>,
    pub template: PodTemplate,
    #[serde(default)]
    pub topology_request: TopologyRequest,
    /// Those of its template, after [`Workload::compact`].
    #[serde(skip)]
    pub(crate) labels: InternedLabels,
}

fn one() -> i64 {
    1
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TopologyRequest {
    pub required: Option<String>,
    pub preferred: Option<String>,
    pub(crate) pod_set_group_name: Option<String>,
    unconstrained: Option<bool>,
    pod_set_slice_required_topology: Option<String>,
    pod_set_slice_size: Option<i64>,
    podset_slice_required_topology_constraints: Vec<SliceConstraint>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct SliceConstraint {
    topology: String,
    size: i64,
}

impl TopologyRequest {
    /// What Kueue makes of a pod template's annotations.
    pub(crate) fn of(template: &Meta) -> Self {
        let annotation = |name| template.annotation(&format!("{QUEUE_GROUP}/podset-{name}"));
        let layers = annotation("slice-required-topology-constraints");
        Self {
            required: annotation("required-topology").map(str::to_owned),
            preferred: annotation("preferred-topology").map(str::to_owned),
            pod_set_group_name: annotation("group-name").map(str::to_owned),
            unconstrained: annotation("unconstrained-topology").map(|value| value == "true"),
            pod_set_slice_required_topology: annotation("slice-required-topology")
                .map(str::to_owned),
            pod_set_slice_size: annotation("slice-size").and_then(|size| size.parse().ok()),
            podset_slice_required_topology_constraints: layers
                .and_then(|json| serde_json::from_str(json).ok())
                .unwrap_or_default(),
        }
    }

    /// Whether the pod set asks to be placed in a topology.
    pub(crate) fn is_explicit(&self) -> bool {
        self.levels().next().is_some()
            || self.unconstrained.is_some()
            || self.pod_set_slice_size.is_some()
    }

    /// The levels that a flavor's Topology must have.
    pub(crate) fn levels(&self) -> impl Iterator<Item = &str> {
        let layers = self.podset_slice_required_topology_constraints.iter().map(|it| &it.topology);
        let named = [&self.required, &self.preferred, &self.pod_set_slice_required_topology];
        named.into_iter().flatten().chain(layers).map(String::as_str)
    }

    /// The level of which one domain must hold each group of this many pods.
    pub(crate) fn slices(&self) -> Option<(&str, i64)> {
        let outermost = self.podset_slice_required_topology_constraints.first();
        (self.pod_set_slice_required_topology.as_deref().zip(self.pod_set_slice_size))
            .or(outermost.map(|layer| (layer.topology.as_str(), layer.size)))
            .filter(|(_, size)| *size > 0)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadStatus {
    pub conditions: Conditions,
    pub admission: Option<Admission>,
    pub admission_checks: Vec<CheckState>,
    pub resource_requests: Vec<PodSetRequest>,
    pub reclaimable_pods: Vec<Reclaimable>,
    pub requeue_state: RequeueState,
    /// The cluster to which MultiKueue has sent it.
    pub cluster_name: Option<String>,
    // v1beta1 misspells it.
    #[serde(alias = "accumulatedPastExexcutionTimeSeconds")]
    accumulated_past_execution_time_seconds: u64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Admission {
    pub cluster_queue: String,
    #[serde(deserialize_with = "exact_list")]
    pub pod_set_assignments: Vec<Assignment>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Assignment {
    /// Of the pod set.
    pub name: String,
    pub count: Option<i64>,
    /// By resource.
    pub flavors: Labels,
    pub resource_usage: Amounts,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct CheckState {
    pub name: String,
    pub state: String,
    pub message: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodSetRequest {
    pub name: String,
    pub resources: Amounts,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Reclaimable {
    pub name: String,
    pub count: i64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RequeueState {
    pub requeue_at: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Pending,
    /// It has quota, and waits for checks.
    Reserved,
    Admitted,
    /// Its StatefulSet has no replicas.
    OnHold,
    Deactivated,
    Finished,
}

impl Workload {
    pub fn id(&self) -> Id<'_> {
        let (namespace, name) = (&self.metadata.namespace, &self.metadata.name);
        Id { namespace, group: QUEUE_GROUP, kind: "Workload", name }
    }

    pub fn stage(&self) -> Stage {
        let holds = |condition| self.status.conditions.when_true(condition).is_some();
        if holds("Finished") {
            Stage::Finished
        } else if self.spec.active == Some(false) || self.was_given_up() {
            Stage::Deactivated
        } else if holds("Admitted") {
            Stage::Admitted
        } else if holds("QuotaReserved") {
            Stage::Reserved
        } else if self.refusal().is_some_and(|refusal| refusal.reason == "OnHold") {
            Stage::OnHold
        } else {
            Stage::Pending
        }
    }

    /// Kueue deactivated it. Setting `spec.active` again does not clear this condition.
    fn was_given_up(&self) -> bool {
        let requeued = self.status.conditions.when_false("Requeued");
        self.status.admission.is_none()
            && requeued.is_some_and(|it| it.reason.starts_with("DeactivatedDueTo"))
    }

    /// Kueue's own account of why it has no quota.
    pub fn refusal(&self) -> Option<&Condition> {
        self.status.conditions.when_false("QuotaReserved")
    }

    pub fn eviction(&self) -> Option<&Condition> {
        self.status.conditions.when_true("Evicted")
    }

    /// Drops the labels and annotations that its job has too, which are much of its size.
    pub(crate) fn compact(&mut self) {
        let kept = [GATED_BY_ANNOTATION, SLICE_REPLACEMENT_ANNOTATION];
        let annotations = take(&mut self.metadata.annotations).into_iter();
        self.metadata.annotations = annotations.filter(|(key, _)| kept.contains(&&**key)).collect();
        if self.metadata.owner().is_some() {
            self.metadata.labels.clear();
        }
        for pod_set in &mut self.spec.pod_sets {
            pod_set.labels = InternedLabels::new(take(&mut pod_set.template.metadata).labels);
        }
    }

    /// The controllers that keep it out of the line.
    pub(crate) fn gated_by(&self) -> Option<&str> {
        self.metadata.annotation(GATED_BY_ANNOTATION).filter(|gates| !gates.is_empty())
    }

    /// The name of the Workload whose place it takes, if its elastic job has grown.
    pub(crate) fn replaces(&self) -> Option<&str> {
        Some(self.metadata.annotation(SLICE_REPLACEMENT_ANNOTATION)?.split_once('/')?.1)
    }

    /// How many pods of a pod set have not finished for good.
    pub(crate) fn unfinished_pods(&self, pod_set: &PodSet) -> i64 {
        let done = self.status.reclaimable_pods.iter().find(|done| done.name == pod_set.name);
        pod_set.count.saturating_sub(done.map_or(0, |done| done.count)).max(0)
    }

    /// What orders it among Workloads of its priority. Two kinds of eviction send it to the back.
    pub(crate) fn queued_at(&self) -> Option<&str> {
        let sent_back =
            |it: &&Condition| ["PodsReadyTimeout", "AdmissionCheck"].contains(&&*it.reason);
        let evicted = self.eviction().filter(sent_back).and_then(|it| it.since.as_deref());
        evicted.or(self.metadata.creation_timestamp.as_deref())
    }

    /// Each pod set that has quota, and how many pods it should have now.
    pub(crate) fn admitted_pod_sets(&self) -> impl Iterator<Item = (&PodSet, &Assignment, i64)> {
        self.assignments().filter_map(|assignment| {
            let pod_set = self.spec.pod_sets.iter().find(|set| set.name == assignment.name)?;
            let admitted = assignment.count.unwrap_or(pod_set.count);
            Some((pod_set, assignment, admitted.min(self.unfinished_pods(pod_set))))
        })
    }

    /// By flavor and resource, for each pod set: what Kueue gave it, less the part of the pods that
    /// have finished. Of a finished Workload, what it held last.
    pub(crate) fn held(&self) -> impl Iterator<Item = (&str, &str, Quantity)> {
        let fewest = i64::from(self.stage() == Stage::Finished);
        self.assignments().flat_map(move |assignment| {
            let pod_set = self.spec.pod_sets.iter().find(|set| set.name == assignment.name);
            let admitted = assignment.count.or(pod_set.map(|set| set.count)).unwrap_or(1);
            let left = pod_set.map_or(admitted, |set| self.unfinished_pods(set)).max(fewest);
            assignment.resource_usage.iter().filter_map(move |(resource, &amount)| {
                let held = if left < admitted {
                    amount.portion(
                        Quantity::units(left),
                        Quantity::units(admitted),
                        Quantity::MILLI,
                    )
                } else {
                    amount
                };
                Some((assignment.flavors.get(resource)?.as_str(), resource.as_str(), held))
            })
        })
    }

    pub(crate) fn admitted_pods(&self) -> i64 {
        self.admitted_pod_sets().map(|(.., count)| count).fold(0, i64::saturating_add)
    }

    pub(crate) fn is_time_limited(&self) -> bool {
        self.spec.maximum_execution_time_seconds.is_some()
    }

    /// When its maximum execution time runs out, if it has one and is admitted.
    pub(crate) fn deadline(&self) -> Option<SystemTime> {
        let admitted = time(self.status.conditions.when_true("Admitted")?.since.as_deref())?;
        let spent = self.status.accumulated_past_execution_time_seconds;
        let left = self.spec.maximum_execution_time_seconds?.saturating_sub(spent);
        admitted.checked_add(Duration::from_secs(left))
    }

    pub fn priority_class(&self) -> Option<&str> {
        let reference = self.spec.priority_class_ref.as_ref().map(|class| class.name.as_str());
        reference.or(self.spec.priority_class_name.as_deref()).filter(|name| !name.is_empty())
    }

    pub fn assignments(&self) -> impl Iterator<Item = &Assignment> {
        self.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments)
    }
}

impl PodSet {
    /// Of `count` pods of `template`, as Kueue would make it.
    pub(crate) fn of(name: &str, count: i64, template: PodTemplate) -> Self {
        let topology_request = TopologyRequest::of(&template.metadata);
        let (name, labels) = (name.to_owned(), InternedLabels::default());
        Self { name, count, min_count: None, template, topology_request, labels }
    }
}
