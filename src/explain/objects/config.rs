//! What configures Kueue, its devices and its notebooks.

use serde::Deserialize;

use super::{Resource, Unread};
use crate::api::{
    integrations::Integrations,
    names::{KUEUE_OPERATOR, MANAGED_LABEL},
    release::Release,
};

pub type Namespace = Resource<Unread, Unread>;
pub type Kueue = Resource<KueueSpec>;
pub type Stack = Resource<StackSpec, StackStatus>;
pub type DeviceClass = Resource<DeviceClassSpec, Unread>;
pub type ClaimTemplate = Resource<ClaimTemplateSpec, Unread>;
pub type HardwareProfile = Resource<ProfileSpec, Unread>;

impl Namespace {
    pub fn is_managed(&self) -> bool {
        self.metadata.label(MANAGED_LABEL) == Some("true")
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KueueSpec {
    pub management_state: String,
    pub config: KueueConfig,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KueueConfig {
    pub integrations: Integrations,
    pub resources: Devices,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Devices {
    pub device_class_mappings: Vec<Mapping>,
}

impl Devices {
    pub fn mapping_of(&self, class: &str) -> Option<&Mapping> {
        let mut mappings = self.device_class_mappings.iter();
        mappings.find(|mapping| mapping.device_class_names.iter().any(|name| name == class))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mapping {
    pub name: String,
    device_class_names: Vec<String>,
    pub sources: Vec<Unread>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct StackSpec {
    pub components: Components,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Components {
    pub kueue: StackKueue,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StackKueue {
    pub management_state: String,
    pub frameworks: FrameworkChoices,
    pub dra: Devices,
    pub auto_create_queues: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct FrameworkChoices {
    pub enable: Vec<String>,
    pub disable: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct StackStatus {
    decisions: Vec<Decision>,
    operators: Vec<Operator>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Operator {
    name: String,
    version: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Decision {
    subject: String,
    outcome: String,
    pub reason: String,
    pub message: String,
}

impl Stack {
    pub(crate) fn kueue_operator(&self) -> Option<Release> {
        let operator = self.status.operators.iter().find(|it| it.name == KUEUE_OPERATOR)?;
        Release::parse(&operator.version)
    }

    /// Why the operator did not write a setting such as `framework/TrainJob`.
    pub fn objection(&self, subject: &str) -> Option<&Decision> {
        self.status.decisions.iter().find(|decision| {
            decision.subject == subject && ["Withheld", "Conflict"].contains(&&*decision.outcome)
        })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceClassSpec {
    pub extended_resource_name: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClaimTemplateSpec {
    spec: ClaimSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ClaimSpec {
    devices: DeviceClaim,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct DeviceClaim {
    requests: Vec<DeviceRequest>,
}

impl ClaimTemplate {
    pub fn requests(&self) -> &[DeviceRequest] {
        &self.spec.spec.devices.requests
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceRequest {
    pub name: String,
    pub exactly: Option<ExactRequest>,
    pub first_available: Vec<Unread>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExactRequest {
    pub device_class_name: String,
    pub allocation_mode: String,
    pub count: Option<i64>,
    pub admin_access: bool,
}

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
