//! Hardware and quota, as pure functions for the planner and `explain`.

pub mod accelerator;
pub(crate) mod daemon_sets;
pub(crate) mod inventory;
pub(crate) mod ledger;
