//! DeviceClasses and claim templates.

use k8s_openapi::api::resource::v1::DeviceSelector;
use serde::Deserialize;

use super::meta::{Resource, Unread, WithSpec};

pub type DeviceClass = Resource<DeviceClassSpec>;
pub type ClaimTemplate = Resource<WithSpec<ClaimSpec>>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceClassSpec {
    pub selectors: Option<Vec<DeviceSelector>>,
    pub extended_resource_name: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClaimSpec {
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
