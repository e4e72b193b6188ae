//! Kueue's Workload, in v1beta1 and v1beta2.

use serde::Deserialize;

use super::names::QUEUE_GROUP;
use crate::k8s::{
    meta::{Amounts, Condition, Conditions, Id, Labels, Named, Resource},
    pod::PodTemplate,
};

pub type Workload = Resource<WorkloadSpec, WorkloadStatus>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    pub queue_name: String,
    pub pod_sets: Vec<PodSet>,
    pub priority: i64,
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
}

fn one() -> i64 {
    1
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct TopologyRequest {
    pub required: Option<String>,
    pub preferred: Option<String>,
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
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Admission {
    pub cluster_queue: String,
    pub pod_set_assignments: Vec<Assignment>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Assignment {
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

    pub fn priority_class(&self) -> Option<&str> {
        let reference = self.spec.priority_class_ref.as_ref().map(|class| class.name.as_str());
        reference.or(self.spec.priority_class_name.as_deref()).filter(|name| !name.is_empty())
    }

    pub fn assignments(&self) -> impl Iterator<Item = &Assignment> {
        self.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments)
    }
}
