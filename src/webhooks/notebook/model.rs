//! The parts of a Notebook that a profile bears on.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{
    k8s::{
        pod::{Container, Requirements},
        taint::Toleration,
    },
    text::clipped,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Notebook {
    pub namespace: String,
    /// Empty while the API server has yet to generate it.
    pub name: String,
    pub profile: Option<ProfileName>,
    /// The text of our annotation, which anybody may have written.
    pub record: Option<String>,
    pub placement: Placement,
    pub containers: Vec<Container>,
    /// What is set for the pod as a whole.
    pub pod_resources: Requirements,
    /// Whether it comes from applying a manifest, and not from editing the live object.
    pub applied: bool,
    pub running: bool,
    pub terminating: bool,
}

/// The namespace is always filled in, because Open Data Hub adds that annotation by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProfileName {
    pub namespace: String,
    pub name: String,
}

/// Where a notebook runs: as it has it, as a profile gives it, or as we injected it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
}

impl Notebook {
    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers.iter().find(|container| container.name == name)
    }

    /// The one that is named like the notebook, or else the only one.
    pub fn main_container(&self) -> Option<&Container> {
        let lone = self.containers.first().filter(|_| self.containers.len() == 1);
        self.container(&self.name).or(lone)
    }

    pub fn resources_of(&mut self, container: &str) -> Option<&mut Requirements> {
        let found = self.containers.iter_mut().find(|candidate| candidate.name == container);
        found.map(|container| &mut container.resources)
    }
}

impl fmt::Display for ProfileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HardwareProfile {:?}", clipped(&self.name, 253))
    }
}
