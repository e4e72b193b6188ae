//! A namespace's ResourceQuota, as far as it limits pods.

use serde::Deserialize;

use super::{
    meta::{Amounts, Resource, Unread},
    pod::{PodSpec, Requirements},
    quantity::Quantity,
};

pub type ResourceQuota = Resource<QuotaSpec, QuotaStatus>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaSpec {
    hard: Amounts,
    scopes: Vec<String>,
    scope_selector: Option<Unread>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct QuotaStatus {
    used: Amounts,
}

/// What one pod takes of one limit of a quota.
pub struct Charge<'a> {
    /// Such as `requests.cpu`.
    pub key: &'a str,
    pub each: Quantity,
    pub used: Quantity,
    pub hard: Quantity,
}

impl ResourceQuota {
    /// Whether it counts the pod. `None` if that depends on a scope that is not evaluated here.
    pub fn applies_to(&self, spec: &PodSpec) -> Option<bool> {
        let terminating = spec.active_deadline_seconds.is_some();
        let scopes = self.spec.scopes.iter().map(|scope| match scope.as_str() {
            "Terminating" => Some(terminating),
            "NotTerminating" => Some(!terminating),
            _ => None,
        });
        let all = scopes.collect::<Option<Vec<_>>>()?;
        self.spec.scope_selector.is_none().then(|| all.into_iter().all(|holds| holds))
    }

    /// A limit on cpu or memory refuses a pod with a container that does not state that amount.
    pub fn unstated(&self, spec: &PodSpec, defaults: &Requirements) -> Option<&str> {
        self.spec.hard.keys().map(String::as_str).find(|key| {
            let (is_limit, resource) = split(key);
            let states = |own: Requirements| {
                if is_limit { own.limits } else { own.requests }.contains_key(resource)
            };
            ["cpu", "memory"].contains(&resource)
                && spec.resources == Requirements::default()
                && !spec
                    .all_containers()
                    .all(|container| states(container.resources.defaulted(defaults)))
        })
    }

    pub fn charges(&self, spec: &PodSpec, defaults: &Requirements) -> Vec<Charge<'_>> {
        let requests = spec.requests_as_created(defaults, None);
        let limit = |resource: &str| {
            let limits = spec
                .containers
                .iter()
                .map(|container| container.resources.defaulted(defaults).limits);
            limits.filter_map(|limits| limits.get(resource).copied()).sum()
        };
        let charges = self.spec.hard.iter().map(|(key, &hard)| {
            let each = match split(key) {
                (_, "pods" | "count/pods") => Quantity::units(1),
                (true, resource) if !resource.contains('/') => limit(resource),
                // An extended resource is limited only as `requests.<name>`.
                (false, resource) if resource != key || !key.contains('/') => {
                    requests.get(resource).copied().unwrap_or_default()
                }
                _ => Quantity::ZERO,
            };
            Charge { key, each, used: self.status.used.get(key).copied().unwrap_or_default(), hard }
        });
        charges.filter(|charge| charge.each.is_positive()).collect()
    }
}

/// Whether the key is about limits, and its resource.
fn split(key: &str) -> (bool, &str) {
    match key.strip_prefix("limits.") {
        Some(resource) => (true, resource),
        None => (false, key.strip_prefix("requests.").unwrap_or(key)),
    }
}
