//! The explainer: it tells whoever waits why, with only one namespace's names, and records who held what.
//!
//! ```text
//! watches ── changes ──> model ── notices ──> events
//!                         ↑ ↓     figures ──> metrics
//!                        hooks    history ──> recorder
//! ```
//!
//! The watches and the model each have a thread, so that neither a long list nor a long survey
//! holds up a webhook, a probe or the Lease.

mod cache;
mod counters;
pub mod events;
mod history;
pub mod hooks;
mod metrics;
mod model;
mod notices;
mod questions;
mod rate_limit;
pub mod recorder;
mod registration;
mod report;
mod watches;

use std::{
    io,
    sync::{Arc, mpsc},
    thread,
};

use kube::Client;
use tokio::sync::oneshot;

use self::{history::History, metrics::Metrics, model::Model, notices::Notices, questions::Asked};
use crate::client::requests::ConnectError;

/// Past this many, the watches wait. That bounds the memory of a long list.
const MAX_WAITING_CHANGES: usize = 256;
const MAX_WAITING_QUESTIONS: usize = 64;

/// The way to the model's thread, and to what it has found.
pub struct Handle {
    questions: mpsc::SyncSender<Asked>,
    model: thread::Thread,
    pub notices: Arc<Notices>,
    pub metrics: Arc<Metrics>,
    pub history: Arc<History>,
}

/// The future ends if either thread does. The watches need a client of their own, on their thread.
pub fn start(
    connect: impl AsyncFnOnce() -> Result<Client, ConnectError> + Send + 'static,
) -> io::Result<(Arc<Handle>, impl Future<Output = ()>)> {
    let (send_change, changes) = mpsc::sync_channel(MAX_WAITING_CHANGES);
    let (send_question, questions) = mpsc::sync_channel(MAX_WAITING_QUESTIONS);
    let (notices, metrics) = (Arc::<Notices>::default(), Arc::<Metrics>::default());
    let ((model_runs, model_ended), (watches_run, watches_ended)) =
        (oneshot::channel::<()>(), oneshot::channel::<()>());

    let history = Arc::<History>::default();
    let model = Model::new(changes, questions, notices.clone(), metrics.clone(), history.clone());
    let model = thread::Builder::new().name("model".to_owned()).spawn(move || {
        let _runs = model_runs;
        model.run()
    })?;
    let changes = watches::Sender { changes: send_change, model: model.thread().clone() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    thread::Builder::new().name("watches".to_owned()).spawn(move || {
        let _run = watches_run;
        match runtime.block_on(connect()) {
            Ok(client) => runtime.block_on(watches::run(client, changes)),
            Err(error) => tracing::error!(cause = error.to_string(), "cannot start the watches"),
        }
    })?;
    let handle = Handle {
        questions: send_question,
        model: model.thread().clone(),
        notices,
        metrics,
        history,
    };
    Ok((Arc::new(handle), async {
        drop(futures::future::select(model_ended, watches_ended).await)
    }))
}
