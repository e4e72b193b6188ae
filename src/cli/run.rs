//! `queue-steward run`: the operator.

use std::{fmt, process::ExitCode, sync::Arc, time::Duration};

use kube::Client;

use super::{
    Connection, Failure,
    service::{Program, Service, duration},
};
use crate::{
    api::names::STEWARD,
    operator::{self, Options, metrics::Metrics},
    webhooks::{self, Hooks, OperatorHooks},
};

#[derive(Debug, clap::Args)]
pub struct Run {
    /// How long the desired Kueue spec must stand still before it is written; at most five times this
    #[arg(long, default_value = "2s", value_parser = duration, value_name = "DURATION")]
    settle: Duration,
    #[command(flatten)]
    service: Service,
}

struct Operator {
    client: Client,
    options: Options,
    metrics: Arc<Metrics>,
}

impl Run {
    pub async fn execute(self, connection: &Connection) -> Result<ExitCode, Failure> {
        let Self { settle, service } = self;
        service.start_logging();
        let client = connection.client().await?;
        let options = Options {
            namespace: service.namespace(&client),
            settle,
            serves_webhooks: service.serves_webhooks(),
        };
        service
            .serve(&client, Operator { client: client.clone(), options, metrics: Arc::default() })
            .await?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Program for Operator {
    const LEASE: &str = STEWARD;

    fn hooks(&self) -> (impl Hooks, webhooks::Metrics) {
        (OperatorHooks::new(self.client.clone()), self.metrics.webhooks.clone())
    }

    fn metrics(&self) -> impl Fn() -> Result<String, fmt::Error> + Clone + Send + Sync + 'static {
        let metrics = self.metrics.clone();
        move || metrics.render()
    }

    fn set_leader(&self, is_leader: bool) {
        self.metrics.set_leader(is_leader);
    }

    async fn write(&self) -> ! {
        operator::run(&self.client, &self.options, &self.metrics).await
    }
}
