//! Our CRD, and the names that we rely on.

pub(crate) mod last_good;
pub mod names;
pub mod pool;
pub mod quota;
pub mod stack;
pub mod status;
mod unknown_fields;
