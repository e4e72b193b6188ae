//! A DeviceClass mapping, in the `Kueue` resource's own shape.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::k8s::json::or_default;

use crate::k8s::names::{is_dns_label, is_dns_subdomain, is_qualified_name};

pub const MAX_MAPPINGS: usize = 16;
pub const MAX_CLASSES: usize = 8;
/// The `Kueue` CRD allows 253, but Kueue itself exits beyond this.
const MAX_DRIVER_LENGTH: usize = 63;
const MAX_SELECTOR_LENGTH: usize = 1024;

pub(crate) const SUBDOMAIN: &str =
    r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
pub(crate) const LABEL: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
pub(crate) const QUALIFIED_NAME: &str = r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub struct Mapping {
    /// The resource name under which ClusterQueues hold quota for these devices.
    #[schemars(length(max = 253), regex(pattern = QUALIFIED_NAME))]
    pub name: String,
    /// The DeviceClasses that are charged under this name.
    #[schemars(length(min = 1, max = 8), inner(length(max = 253), regex(pattern = QUALIFIED_NAME)))]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub device_class_names: Vec<String>,
    /// Charge a counter, such as memory, instead of whole devices.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1))]
    pub sources: Vec<Source>,
}

// Types are text, so that someone else's mapping of a newer kind can still be read.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[schemars(extend("required" = ["type", "counter"]))]
pub struct Source {
    /// The kind of source.
    #[schemars(extend("enum" = ["Counter"]))]
    pub r#type: String,
    /// The counter to charge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Counter")]
    pub counter: Option<Counter>,
}

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub struct Counter {
    /// The counter's name in the driver's ResourceSlices.
    #[schemars(length(max = 63), regex(pattern = LABEL))]
    pub name: String,
    /// The DRA driver that publishes the counter.
    #[schemars(length(max = 63), regex(pattern = SUBDOMAIN))]
    pub driver: String,
    /// The devices whose consumption is charged.
    pub device_selector: DeviceSelector,
}

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct DeviceSelector {
    /// The kind of selector.
    #[schemars(extend("enum" = ["CEL"]))]
    pub r#type: String,
    /// A selector written in CEL.
    pub cel: Cel,
}

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct Cel {
    /// A device selector as in a ResourceClaim. It is written only once the API server has compiled it.
    #[schemars(length(min = 1, max = 1024))]
    pub expression: String,
}

impl Source {
    pub fn counter(name: &str, driver: &str, selector: &str) -> Self {
        let cel = Cel { expression: selector.to_owned() };
        let device_selector = DeviceSelector { r#type: "CEL".to_owned(), cel };
        let counter = Counter { name: name.to_owned(), driver: driver.to_owned(), device_selector };
        Self { r#type: "Counter".to_owned(), counter: Some(counter) }
    }
}

impl Counter {
    pub fn selector(&self) -> &str {
        &self.device_selector.cel.expression
    }
}

impl Mapping {
    pub fn whole_devices(name: &str, classes: &[String]) -> Self {
        Self { name: name.to_owned(), device_class_names: classes.to_vec(), sources: Vec::new() }
    }

    pub fn counter(&self) -> Option<&Counter> {
        self.sources.iter().find_map(|source| source.counter.as_ref())
    }

    /// Whether both cannot be in one list.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.name == other.name
            || other.device_class_names.iter().any(|class| self.has_class(class))
    }

    pub fn has_class(&self, class: &str) -> bool {
        self.device_class_names.iter().any(|name| name == class)
    }

    /// Whether this charges every class of `other` just as `other` would.
    pub fn includes(&self, other: &Self) -> bool {
        self.name == other.name
            && self.sources == other.sources
            && other.device_class_names.iter().all(|class| self.has_class(class))
    }

    /// What would make the `Kueue` CRD refuse it, or Kueue exit.
    pub fn defect(&self) -> Option<String> {
        let classes = &self.device_class_names;
        let mut names = std::iter::once(&self.name).chain(classes);
        if let Some(name) = names.find(|name| !is_qualified_name(name) || name.len() > 253) {
            return Some(format!("Kueue takes only names shaped like a label key, not {name:?}"));
        }
        let distinct: BTreeSet<&String> = classes.iter().collect();
        if !(1..=MAX_CLASSES).contains(&classes.len()) || distinct.len() < classes.len() {
            return Some(format!("a mapping takes 1 to {MAX_CLASSES} different classes"));
        }
        if self.name == "pods" {
            return Some("Kueue keeps the resource name pods for itself".to_owned());
        }
        let counter = self.counter()?;
        if counter.driver.len() > MAX_DRIVER_LENGTH || !is_dns_subdomain(&counter.driver) {
            Some(format!(
                "counter.driver must be a DNS name of at most {MAX_DRIVER_LENGTH} characters"
            ))
        } else if !is_dns_label(&counter.name) {
            Some("counter.name must be a DNS label".to_owned())
        } else if !(1..=MAX_SELECTOR_LENGTH).contains(&counter.selector().chars().count()) {
            Some(format!("a selector takes 1 to {MAX_SELECTOR_LENGTH} characters"))
        } else {
            None
        }
    }

    pub fn unit(&self) -> String {
        match self.counter() {
            Some(counter) => format!("the counter {}", counter.name),
            None => "whole devices".to_owned(),
        }
    }
}
