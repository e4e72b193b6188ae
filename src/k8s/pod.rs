//! Pod specs, and what a pod is charged for.

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorTerm};
use serde::{Deserialize, Serialize};

use super::{
    meta::{Amounts, Labels, Named, Resource, WithSpec},
    taint::Toleration,
};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub resources: Requirements,
    pub overhead: Amounts,
    pub runtime_class_name: Option<String>,
    pub priority_class_name: Option<String>,
    pub node_name: Option<String>,
    pub node_selector: Labels,
    affinity: Affinity,
    pub tolerations: Vec<Toleration>,
    pub resource_claims: Vec<PodClaim>,
    pub scheduling_gates: Vec<Named>,
}

pub type PodTemplate = Resource<PodSpec>;

/// The spec of a Notebook or a StatefulSet, with `Pod` for what is read of its pods' spec.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Templated<Pod: Default> {
    pub template: WithSpec<Pod>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub resources: Requirements,
    restart_policy: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirements {
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    pub requests: Amounts,
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    pub limits: Amounts,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeAffinity {
    required_during_scheduling_ignored_during_execution: NodeSelector,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodClaim {
    pub resource_claim_name: Option<String>,
    pub resource_claim_template_name: Option<String>,
}

pub type LimitRange = Resource<LimitRangeSpec>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct LimitRangeSpec {
    limits: Vec<Limit>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limit {
    r#type: String,
    default: Amounts,
    default_request: Amounts,
}

impl LimitRange {
    /// What it gives a container that says nothing.
    pub fn defaults(&self) -> Requirements {
        let mut defaults = Requirements::default();
        for limit in self.spec.limits.iter().filter(|limit| limit.r#type == "Container") {
            defaults.requests.extend(limit.default_request.clone());
            defaults.limits.extend(limit.default.clone());
        }
        defaults
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct RuntimeClass {
    pub overhead: Overhead,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overhead {
    pub pod_fixed: Amounts,
}

impl Requirements {
    pub fn names(&self, resource: &str) -> bool {
        self.requests.contains_key(resource) || self.limits.contains_key(resource)
    }

    /// Kueue applies a LimitRange before it lets limits stand in for requests.
    pub fn effective(&self, defaults: &Self) -> Amounts {
        let weakest_first = [&defaults.limits, &self.limits, &defaults.requests, &self.requests];
        let mut amounts = Amounts::new();
        amounts.extend(weakest_first.into_iter().flat_map(Amounts::clone));
        amounts
    }
}

impl PodSpec {
    pub fn required_node_terms(&self) -> &[NodeSelectorTerm] {
        let affinity = &self.affinity.node_affinity;
        &affinity.required_during_scheduling_ignored_during_execution.node_selector_terms
    }

    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    /// The most that one pod needs at any moment of its life.
    pub fn requests(&self, defaults: &Requirements, runtime: Option<&RuntimeClass>) -> Amounts {
        let (mut running, mut peak) = (Amounts::new(), Amounts::new());
        for container in &self.init_containers {
            let mut during = running.clone();
            add(&mut during, container.resources.effective(defaults));
            raise(&mut peak, &during);
            if container.restart_policy.as_deref() == Some("Always") {
                running = during;
            }
        }
        for container in &self.containers {
            add(&mut running, container.resources.effective(defaults));
        }
        raise(&mut peak, &running);
        peak.extend(self.resources.effective(&Requirements::default()));
        let overhead = match runtime {
            Some(runtime) if self.overhead.is_empty() => &runtime.overhead.pod_fixed,
            _ => &self.overhead,
        };
        add(&mut peak, overhead.clone());
        peak
    }
}

fn add(total: &mut Amounts, more: Amounts) {
    for (name, amount) in more {
        *total.entry(name).or_default() += amount;
    }
}

fn raise(peak: &mut Amounts, to: &Amounts) {
    for (name, amount) in to {
        let highest = peak.entry(name.clone()).or_default();
        *highest = (*highest).max(*amount);
    }
}
