//! Kubernetes' own objects and rules.

pub(crate) mod daemon_set;
pub(crate) mod dra;
pub(crate) mod event;
pub(crate) mod json;
pub(crate) mod label_selector;
pub(crate) mod limit_range;
pub(crate) mod managed_fields;
pub(crate) mod meta;
pub(crate) mod names;
pub(crate) mod node;
pub(crate) mod pod;
pub(crate) mod pod_conflicts;
pub(crate) mod pod_security;
pub mod quantity;
pub mod release;
pub(crate) mod resource_quota;
pub mod schema;
pub(crate) mod selector;
pub(crate) mod taint;
pub(crate) mod volume;
