//! The part of a pod template that Kueue never lets a queued StatefulSet change.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::k8s::{
    json::or_default,
    meta::{Amounts, WithSpec},
    pod::Templated,
};

/// What the notebook controller gives a first container that lists no port.
const NOTEBOOK_PORT: (&str, i64) = ("notebook-port", 8888);

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodShape {
    containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    init_containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    resources: Resources,
    #[serde(deserialize_with = "or_default")]
    node_selector: BTreeMap<String, String>,
    #[serde(deserialize_with = "or_default")]
    overhead: Amounts,
    tolerations: Opaque,
    affinity: Opaque,
    topology_spread_constraints: Opaque,
    resource_claims: Opaque,
    runtime_class_name: Opaque,
    priority: Opaque,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
    #[serde(deserialize_with = "or_default")]
    resources: Resources,
    #[serde(deserialize_with = "or_default")]
    ports: Vec<Port>,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct Resources {
    #[serde(deserialize_with = "or_default")]
    requests: Amounts,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    name: String,
    container_port: i64,
    protocol: String,
    host_port: i64,
    #[serde(rename = "hostIP")]
    host_ip: String,
}

impl Default for Port {
    fn default() -> Self {
        let (name, host_ip) = Default::default();
        Self { name, container_port: 0, protocol: "TCP".to_owned(), host_port: 0, host_ip }
    }
}

/// A value that is only compared. An empty field equals an absent one, as it does in Go.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(from = "Value")]
struct Opaque(Option<Value>);

impl From<Value> for Opaque {
    fn from(value: Value) -> Self {
        Self(without_empty(value))
    }
}

fn without_empty(value: Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::String(text) if text.is_empty() => None,
        Value::Array(items) if items.is_empty() => None,
        Value::Array(items) => Some(items.into_iter().map(without_empty).collect()),
        Value::Object(fields) => {
            let fields = fields.into_iter();
            Some(fields.filter_map(|(key, value)| Some((key, without_empty(value)?))).collect())
        }
        other => Some(other),
    }
}

impl PodShape {
    /// Of a Notebook or its StatefulSet, from the JSON of the whole object.
    pub fn of_notebook(json: &str) -> serde_json::Result<Self> {
        let mut shape = serde_json::from_str::<WithSpec<Templated<Self>>>(json)?.spec.template.spec;
        if let Some(first) = shape.containers.first_mut().filter(|first| first.ports.is_empty()) {
            let (name, container_port) = NOTEBOOK_PORT;
            first.ports.push(Port { name: name.to_owned(), container_port, ..Port::default() });
        }
        Ok(shape)
    }

    /// What `new` changes of it first, such as "node selector".
    pub fn change_in(&self, new: &Self) -> Option<&'static str> {
        let pairs = || {
            paired(&self.containers, &new.containers)
                .chain(paired(&self.init_containers, &new.init_containers))
        };
        let grown = new.containers.len() > self.containers.len()
            || new.init_containers.len() > self.init_containers.len();
        [
            (pairs().any(|(old, new)| old.resources != new.resources), "resource requests"),
            (self.node_selector != new.node_selector, "node selector"),
            (self.tolerations != new.tolerations, "tolerations"),
            (grown, "number of containers"),
            (pairs().any(|(old, new)| old.ports != new.ports), "ports"),
            (self.affinity != new.affinity, "affinity"),
            (self.resource_claims != new.resource_claims, "resource claims"),
            (
                self.topology_spread_constraints != new.topology_spread_constraints,
                "topology spread constraints",
            ),
            (self.runtime_class_name != new.runtime_class_name, "runtime class"),
            (self.priority != new.priority, "pod priority"),
            (self.overhead != new.overhead, "overhead"),
        ]
        .into_iter()
        .find_map(|(changed, what)| changed.then_some(what))
    }

    /// Kueue counts the requests of the pod as a whole only from 0.17.
    pub fn pod_requests_change_in(&self, new: &Self) -> bool {
        self.resources != new.resources
    }
}

/// Kueue compares containers by position. Other webhooks add sidecars after ours has run, so one
/// that is missing may be no change, and the rest of a shorter list are matched by name.
fn paired<'a>(
    old: &'a [Container],
    new: &'a [Container],
) -> impl Iterator<Item = (&'a Container, &'a Container)> {
    let named: BTreeMap<_, _> = old.iter().map(|container| (&container.name, container)).collect();
    new.iter().enumerate().filter_map(move |(index, container)| {
        let before = if old.len() == new.len() {
            old.get(index)
        } else {
            named.get(&container.name).copied()
        };
        Some((before?, container))
    })
}
