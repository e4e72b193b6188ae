//! Kueue's objects and tables.

pub(crate) mod capabilities;
pub(crate) mod config;
pub(crate) mod configuration;
pub(crate) mod deployment;
pub(crate) mod flavor_match;
pub mod framework;
pub(crate) mod integrations;
pub(crate) mod job;
pub(crate) mod mapping;
pub mod names;
pub(crate) mod pod_sets;
pub(crate) mod pod_shape;
pub(crate) mod queues;
pub(crate) mod resource_groups;
pub(crate) mod scheduler_settings;
pub(crate) mod workload;
