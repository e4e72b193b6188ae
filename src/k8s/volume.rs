//! Volumes, as far as they decide where a pod can run.

use k8s_openapi::api::core::v1::{NodeSelectorTerm, VolumeNodeAffinity};
use serde::Deserialize;

use super::meta::WithSpec;

pub type VolumeClaim = WithSpec<ClaimSpec>;
pub type Volume = WithSpec<VolumeSpec>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    volume_name: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    node_affinity: Option<VolumeNodeAffinity>,
}

impl VolumeClaim {
    /// Nothing while it is not bound. Its volume will then be made where its pod is.
    pub fn volume(&self) -> Option<&str> {
        self.spec.volume_name.as_deref().filter(|name| !name.is_empty())
    }
}

impl Volume {
    /// A node must meet one of these to mount it, if there are any.
    pub fn node_terms(&self) -> &[NodeSelectorTerm] {
        let required =
            self.spec.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref());
        required.map_or(&[], |selector| &selector.node_selector_terms)
    }
}
