//! `queue-steward explainer`.

use std::{fmt, process::ExitCode, sync::Arc};

use kube::Client;

use super::{
    Connection, Failure,
    service::{Program, Service},
};
use crate::{
    api::names::EXPLAINER,
    explainer::{self, Handle},
    webhooks::{self, Hooks},
};

#[derive(Debug, clap::Args)]
pub struct ExplainerCommand {
    #[command(flatten)]
    service: Service,
}

struct Explainer {
    client: Client,
    handle: Arc<Handle>,
}

impl ExplainerCommand {
    pub async fn execute(self, connection: &Connection) -> Result<ExitCode, Failure> {
        self.service.start_logging();
        let (client, for_watches) = (connection.client().await?, connection.clone());
        let (handle, stopped) = explainer::start(async move || for_watches.client().await)?;
        tokio::select! {
            served = self.service.serve(&client, Explainer { client: client.clone(), handle }) => served?,
            () = stopped => return Err("a thread of the explainer has failed".into()),
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Program for Explainer {
    const LEASE: &str = EXPLAINER;

    fn hooks(&self) -> (impl Hooks, webhooks::Metrics) {
        (
            explainer::hooks::ExplainerHooks::new(self.client.clone(), self.handle.clone()),
            self.handle.metrics.webhooks.clone(),
        )
    }

    fn metrics(&self) -> impl Fn() -> Result<String, fmt::Error> + Clone + Send + Sync + 'static {
        let metrics = self.handle.metrics.clone();
        move || metrics.render()
    }

    fn set_leader(&self, is_leader: bool) {
        self.handle.metrics.leader.set(is_leader.into());
        self.handle.metrics.recording_failing.set(0);
    }

    async fn write(&self) -> ! {
        let Handle { notices, metrics, history, .. } = &*self.handle;
        tokio::select! {
            never = explainer::events::record(&self.client, notices, metrics) => never,
            never = explainer::recorder::run(&self.client, history, metrics) => never,
        }
    }
}
