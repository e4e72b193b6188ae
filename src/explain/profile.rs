//! A HardwareProfile, as far as it names a queue.

use serde::Deserialize;

use crate::k8s::meta::Resource;

pub type HardwareProfile = Resource<ProfileSpec>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ProfileSpec {
    scheduling: Scheduling,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Scheduling {
    kueue: ProfileQueue,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ProfileQueue {
    local_queue_name: Option<String>,
}

impl HardwareProfile {
    pub fn queue(&self) -> Option<&str> {
        self.spec.scheduling.kueue.local_queue_name.as_deref()
    }
}
