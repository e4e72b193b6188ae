//! Keeps Kueue on OpenShift in step with the cluster.
//!
//! Imports point one way: [`text`] ← [`k8s`] ← [`kueue`] ← [`api`] ← [`client`] ← [`store`] ←
//! [`cluster`] ← [`quota`] ← [`steering`] ← [`plan`] ← [`operator`] ← [`explainer`] ← [`cli`]. [`webhooks`] and [`explain`] stand
//! beside [`plan`], and decide in pure functions as it does. [`terminal`] uses only [`text`].

pub mod api;
pub mod cli;
pub mod client;
pub mod cluster;
mod explain;
mod explainer;
pub mod history;
pub mod k8s;
pub mod kueue;
mod operator;
pub mod plan;
mod quota;
mod steering;
pub mod store;
mod terminal;
mod text;
mod webhooks;
