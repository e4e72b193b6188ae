//! Keeps Kueue on OpenShift in step with the cluster.
//!
//! Imports point one way: [`text`] ← [`k8s`] ← [`kueue`] ← [`api`] ← [`client`] ← [`store`] ←
//! [`cluster`] ← [`quota`] ← [`plan`] ← [`operator`] ← [`cli`]. [`webhooks`] and [`explain`] stand
//! beside [`plan`], and decide in pure functions as it does. [`terminal`] uses only [`text`].

pub mod api;
pub mod cli;
pub mod client;
pub mod cluster;
pub mod explain;
pub mod k8s;
pub mod kueue;
pub mod operator;
pub mod plan;
pub mod quota;
pub mod store;
pub mod terminal;
pub mod text;
pub mod webhooks;
