//! DeviceClasses, claims and their templates.

use k8s_openapi::api::resource::v1::DeviceSelector;
use serde::Deserialize;

use super::meta::{Name, Named, Resource, Unread, WithSpec};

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
    pub selectors: Vec<Unread>,
}

/// The devices that a ResourceClaim was given.
#[derive(Debug, Deserialize)]
#[serde(from = "Resource<ClaimSpec, ClaimStatus>")]
pub struct Claim {
    /// The first pod that uses it.
    pub pod: Option<String>,
    /// Each with the class that it was requested from.
    pub devices: Box<[(Name, AllocatedDevice)]>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimStatus {
    allocation: Allocation,
    reserved_for: Vec<Named>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Allocation {
    devices: AllocatedDevices,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct AllocatedDevices {
    results: Vec<AllocatedDevice>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AllocatedDevice {
    request: Name,
    pub driver: Name,
    pub pool: Name,
    pub device: Name,
    admin_access: Option<bool>,
}

impl From<Resource<ClaimSpec, ClaimStatus>> for Claim {
    fn from(Resource { spec, status, .. }: Resource<ClaimSpec, ClaimStatus>) -> Self {
        let results = status.allocation.devices.results.into_iter();
        let devices =
            results.filter(|result| result.admin_access != Some(true)).filter_map(|result| {
                let request =
                    spec.devices.requests.iter().find(|request| request.name == *result.request)?;
                Some((Name::from_ref(request.exactly.as_ref()?.device_class_name.as_str()), result))
            });
        let pod = status.reserved_for.into_iter().next().map(|pod| pod.name);
        Self { pod, devices: devices.collect() }
    }
}
