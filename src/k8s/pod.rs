//! Pod specs, and what a pod is charged for.

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorTerm};
use serde::{Deserialize, Serialize};

use super::{
    json::{exact_list, or_default},
    meta::{Amounts, Labels, Name, Named, Resource, Unread, WithSpec},
    quantity::Quantity,
    taint::Toleration,
};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    #[serde(deserialize_with = "exact_list")]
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
    restart_policy: Option<Name>,
    scheduler_name: Option<Name>,
    pub service_account_name: Option<String>,
    pub active_deadline_seconds: Option<u64>,
    #[serde(deserialize_with = "or_default")]
    pub volumes: Vec<Volume>,
    pub security_context: Option<Box<SecurityContext>>,
    pub host_network: bool,
    #[serde(rename = "hostPID")]
    pub host_pid: bool,
    #[serde(rename = "hostIPC")]
    pub host_ipc: bool,
    topology_spread_constraints: Vec<SpreadConstraint>,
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
    pub security_context: Option<Box<SecurityContext>>,
    #[serde(deserialize_with = "or_default")]
    pub ports: Box<[ContainerPort]>,
    restart_policy: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SpreadConstraint {
    when_unsatisfiable: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodAffinity {
    required_during_scheduling_ignored_during_execution: Vec<AffinityTerm>,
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
    pod_affinity: PodAffinity,
    pod_anti_affinity: PodAffinity,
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

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub persistent_volume_claim: Option<VolumeClaim>,
    pub host_path: Option<Unread>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeClaim {
    pub claim_name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerPort {
    pub(super) container_port: i32,
    pub(super) host_port: i32,
    pub(super) protocol: Option<String>,
    #[serde(rename = "hostIP")]
    pub(super) host_ip: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AffinityTerm {
    pub topology_key: String,
    pub(super) label_selector: Option<PodSelector>,
    pub(super) namespaces: Vec<String>,
    pub(super) namespace_selector: Option<PodSelector>,
    pub(super) match_label_keys: Vec<String>,
    pub(super) mismatch_label_keys: Vec<String>,
}

/// A label selector that can be hashed, which k8s-openapi's cannot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSelector {
    pub(super) match_labels: Labels,
    pub(super) match_expressions: Vec<Expression>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(super) struct Expression {
    pub(super) key: String,
    pub(super) operator: String,
    pub(super) values: Vec<String>,
}

/// Of a pod or of a container.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecurityContext {
    pub privileged: Option<bool>,
    pub allow_privilege_escalation: Option<bool>,
    pub run_as_non_root: Option<bool>,
    pub seccomp_profile: Option<Unread>,
    #[serde(deserialize_with = "or_default")]
    pub capabilities: Capabilities,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Capabilities {
    #[serde(deserialize_with = "or_default")]
    pub drop: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct RuntimeClass {
    pub overhead: Overhead,
    pub scheduling: RuntimeScheduling,
}

/// What the API server adds to the pods of a RuntimeClass.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RuntimeScheduling {
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overhead {
    pub pod_fixed: Amounts,
}

/// Why the API server refuses an amount.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InvalidAmount {
    Negative,
    /// Of an extended resource, as are those below.
    Fractional,
    WithoutLimit,
    UnlikeLimit,
}

impl Requirements {
    /// The first amount that the API server refuses, with its resource.
    pub(crate) fn invalid_amount(&self) -> Option<(&str, Quantity, InvalidAmount)> {
        self.requests.iter().chain(&self.limits).find_map(|(name, &amount)| {
            let is_extended = name.contains('/') && !name.contains("kubernetes.io/");
            let problem = match self.limits.get(name) {
                _ if amount < Quantity::ZERO => InvalidAmount::Negative,
                _ if !is_extended => return None,
                _ if !amount.is_multiple_of(Quantity::units(1)) => InvalidAmount::Fractional,
                None => InvalidAmount::WithoutLimit,
                Some(&limit) if limit != amount => InvalidAmount::UnlikeLimit,
                Some(_) => return None,
            };
            Some((name.as_str(), amount, problem))
        })
    }

    /// The first resource that it requests more of than its limit.
    pub(crate) fn above_limit(&self) -> Option<(&str, Quantity, Quantity)> {
        self.requests.iter().find_map(|(name, &request)| {
            let limit = *self.limits.get(name).filter(|limit| request > **limit)?;
            Some((name.as_str(), request, limit))
        })
    }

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

    /// With a LimitRange's defaults, as Kueue validates it.
    pub(crate) fn defaulted(&self, defaults: &Self) -> Self {
        let mut limits = defaults.limits.clone();
        limits.extend(self.limits.clone());
        Self { requests: self.effective(defaults), limits }
    }
}

impl PodSpec {
    pub(crate) fn volume_claims(&self) -> impl Iterator<Item = &str> {
        let claims = self.volumes.iter().filter_map(|it| it.persistent_volume_claim.as_ref());
        claims.map(|claim| claim.claim_name.as_str())
    }

    /// Whether it must be near other pods, or spread evenly among them.
    pub(crate) fn has_affinity_or_spread(&self) -> bool {
        let affinity = &self.affinity.pod_affinity;
        let mut spreads = self.topology_spread_constraints.iter();
        spreads.any(|spread| spread.when_unsatisfiable == "DoNotSchedule")
            || !affinity.required_during_scheduling_ignored_during_execution.is_empty()
    }

    /// Its required pod anti-affinity.
    pub(crate) fn anti_affinity(&self) -> &[AffinityTerm] {
        &self.affinity.pod_anti_affinity.required_during_scheduling_ignored_during_execution
    }

    /// Its scheduler, unless that is Kubernetes' own.
    pub(crate) fn custom_scheduler(&self) -> Option<&str> {
        let name = self.scheduler_name.as_ref().map(|name| name.as_str());
        name.filter(|name| !["", "default-scheduler"].contains(name))
    }

    pub fn required_node_terms(&self) -> &[NodeSelectorTerm] {
        let affinity = &self.affinity.node_affinity;
        &affinity.required_during_scheduling_ignored_during_execution.node_selector_terms
    }

    pub(crate) fn require_node_terms(&mut self, terms: Vec<NodeSelectorTerm>) {
        let affinity = &mut self.affinity.node_affinity;
        affinity.required_during_scheduling_ignored_during_execution.node_selector_terms = terms;
    }

    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    /// Whether its containers are restarted when they end, so that the pod never does.
    pub(crate) fn restarts(&self) -> bool {
        self.restart_policy.as_ref().is_some_and(|policy| policy.as_str() == "Always")
    }

    /// The most that one pod needs at any moment of its life, as Kueue counts it.
    pub fn requests(&self, defaults: &Requirements, runtime: Option<&RuntimeClass>) -> Amounts {
        self.peak(|own| own.effective(defaults), runtime)
    }

    /// The same for the scheduler. The API server lets a limit stand in for a request first.
    pub(crate) fn requests_as_created(
        &self,
        defaults: &Requirements,
        runtime: Option<&RuntimeClass>,
    ) -> Amounts {
        let requests = |own: &Requirements| {
            let mut amounts = own.effective(defaults);
            amounts.extend(own.effective(&Requirements::default()));
            amounts
        };
        self.peak(requests, runtime)
    }

    fn peak(
        &self,
        requests: impl Fn(&Requirements) -> Amounts,
        runtime: Option<&RuntimeClass>,
    ) -> Amounts {
        let (mut running, mut peak) = (Amounts::new(), Amounts::new());
        for container in &self.init_containers {
            let mut during = running.clone();
            add(&mut during, requests(&container.resources));
            raise(&mut peak, &during);
            if container.restart_policy.as_deref() == Some("Always") {
                running = during;
            }
        }
        for container in &self.containers {
            add(&mut running, requests(&container.resources));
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
