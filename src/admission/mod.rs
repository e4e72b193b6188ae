//! The admission webhooks.
//!
//! `server` takes a `review` off the wire and hands it to `notebook` or `queue`. Each looks up
//! what it needs in a `cache`, its own or one of `kueue`, and then decides in pure functions.

mod cache;
mod certificate;
mod kueue;
mod metrics;
pub(crate) mod notebook;
mod plain_kueue;
mod queue;
mod review;
mod server;

pub use certificate::CertificateSource;
pub(crate) use metrics::Metrics;
pub use server::{Error, Webhooks};
