//! The admission webhooks.
//!
//! `server` takes a `review` off the wire and `operator` hands it to `label`, `run_time`, `steering`, `notebook` or
//! `queue`. Each looks up what it needs in a `cache`, its own or one of `kueue` or `routing`, and
//! then decides in pure functions.

mod cache;
mod certificate;
mod cluster_queue;
mod default_queue;
mod kueue;
mod label;
mod metrics;
pub(crate) mod notebook;
mod operator;
mod plain_kueue;
mod queue;
mod review;
mod routing;
mod run_time;
mod server;
mod stack;
mod steering;

pub(crate) use cache::lock;
pub use certificate::CertificateSource;
pub(crate) use metrics::Metrics;
pub use operator::OperatorHooks;
pub use review::{MAX_JSON_VALUES, Request, Verdict};
pub use server::{Hooks, Webhooks};
