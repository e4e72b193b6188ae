//! Getting objects from the API server and from files.

pub(crate) mod backoff;
pub(crate) mod discovery;
pub mod files;
pub mod requests;
pub mod watch;
pub mod yaml;
