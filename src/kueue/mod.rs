//! Kueue's objects and tables.

pub(crate) mod capabilities;
pub mod config;
pub(crate) mod configuration;
pub(crate) mod deployment;
pub mod framework;
pub(crate) mod integrations;
pub(crate) mod job;
pub mod mapping;
pub mod names;
pub(crate) mod pod_sets;
pub(crate) mod pod_shape;
pub(crate) mod queues;
pub mod resource_groups;
pub(crate) mod workload;
