//! Our CRD, and the names that we rely on.

pub(crate) mod last_good;
pub mod names;
pub(crate) mod pool;
pub(crate) mod quota;
pub(crate) mod review;
pub(crate) mod sharing;
pub mod stack;
pub(crate) mod status;
mod unknown_fields;
pub(crate) mod values;
