//! Which pools a pod set is to stay off. The webhook writes that into a Workload, and `check`
//! supposes it of one that has not been submitted.
//!
//! `demand` is what a pod set asks for, and `pool` what a flavor offers. `decide` chooses the pools,
//! and `affinity` spells that.

pub mod affinity;
pub mod decide;
pub mod demand;
pub mod pool;
#[cfg(test)]
mod tests;
