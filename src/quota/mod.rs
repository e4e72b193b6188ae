//! Hardware and quota, as pure functions for the planner and `explain`.

pub mod accelerator;
pub(crate) mod apportion;
pub(crate) mod autoscalers;
pub(crate) mod calendar;
pub(crate) mod daemon_sets;
pub(crate) mod index;
pub(crate) mod inventory;
pub(crate) mod loss_delay;
pub(crate) mod node_groups;
pub(crate) mod node_sets;
pub(crate) mod pool_labels;
pub(crate) mod pools;
pub(crate) mod shares;
