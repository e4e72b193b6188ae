//! What `run` and `explainer` share: flags, logging, probes, webhooks, the Lease and stopping.

use std::{fmt, io::IsTerminal, net::SocketAddr, path::PathBuf, time::Duration};

use clap::{Args, ValueEnum};
use futures::FutureExt;
use kube::Client;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::oneshot,
};
use tracing_subscriber::EnvFilter;

use super::Failure;
use crate::{
    k8s::{
        meta::Key,
        names::{is_dns_label, is_dns_subdomain},
    },
    operator::{leader::Elector, probes},
    webhooks::{self, CertificateSource, Hooks, Webhooks},
};

const LONGEST_DURATION: Duration = Duration::from_secs(3600);

#[derive(Debug, Args)]
pub struct Service {
    /// Its own namespace, for its Lease, its Secret and any dry runs [default: the context's]
    #[arg(long, short, value_parser = namespace)]
    namespace: Option<String>,
    /// Write only while holding a Lease, so that several replicas can run
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", value_name = "BOOL")]
    leader_elect: Option<bool>,
    /// How long a standby waits for a leader that has died
    #[arg(long, default_value = "15s", value_parser = lease_duration, value_name = "DURATION")]
    lease_duration: Duration,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, default_value = "127.0.0.1:8080", value_name = "ADDRESS")]
    http_bind: SocketAddr,
    /// Where to serve the webhooks
    #[arg(long, default_value = "127.0.0.1:9443", value_name = "ADDRESS")]
    webhook_bind: SocketAddr,
    /// The directory with tls.crt and tls.key for the webhooks; it wins over --webhook-cert-secret
    #[arg(long, value_name = "DIR")]
    webhook_cert_dir: Option<PathBuf>,
    /// The Secret in which to make and renew that certificate; with neither, no webhooks are served
    #[arg(long, value_parser = secret_name, value_name = "NAME")]
    webhook_cert_secret: Option<String>,
    /// The form of the log on standard error; RUST_LOG sets its level
    #[arg(long, value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// What one replica runs.
pub trait Program {
    const LEASE: &str;

    fn hooks(&self) -> (impl Hooks, webhooks::Metrics);

    fn metrics(&self) -> impl Fn() -> Result<String, fmt::Error> + Clone + Send + Sync + 'static;

    fn set_leader(&self, is_leader: bool);

    /// Runs while this replica leads.
    async fn write(&self) -> !;
}

impl Service {
    pub fn namespace(&self, client: &Client) -> String {
        self.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned())
    }

    pub fn serves_webhooks(&self) -> bool {
        self.webhook_cert_dir.is_some() || self.webhook_cert_secret.is_some()
    }

    /// Until it is told to stop.
    pub async fn serve<P: Program>(self, client: &Client, program: P) -> Result<(), Failure> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let namespace = self.namespace(client);
        let own = self
            .webhook_cert_secret
            .map(|name| CertificateSource::Secret(Key::new(&namespace, &name)));
        // Bound before the probes, so that a replica that is ready has this port open.
        let webhooks = match self.webhook_cert_dir.map(CertificateSource::Directory).or(own) {
            Some(source) => {
                let (hooks, metrics) = program.hooks();
                Some(Webhooks::bind(client, hooks, self.webhook_bind, source, metrics).await?)
            }
            None => None,
        };
        let listener = TcpListener::bind(self.http_bind).await;
        let listener = listener.map_err(|error| {
            format!("cannot listen on {} (--http-bind): {error}", self.http_bind)
        })?;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace, http = %listener.local_addr()?, "started");

        let mut elector = (self.leader_elect == Some(true))
            .then(|| Elector::new(client.clone(), &namespace, P::LEASE, self.lease_duration));
        let (stop, stopping) = oneshot::channel::<()>();
        let operate = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
                served = probes::serve(listener, program.metrics()) => served?,
                () = lead(&program, elector.as_mut()) => {}
            }
            tracing::info!("stopping");
            // The Lease is handed over while the webhooks drain.
            drop(stop);
            if let Some(elector) = elector {
                elector.release().await;
            }
            Ok::<(), Failure>(())
        };
        let admit = async {
            if let Some(webhooks) = webhooks {
                webhooks.serve(stopping.map(drop)).await?;
            }
            Ok(())
        };
        tokio::try_join!(operate, admit)?;
        Ok(())
    }

    pub fn start_logging(&self) {
        // kube logs every failed connection as an error, beside our own report of it.
        let filter = EnvFilter::try_from_default_env()
            .unwrap_or_else(|_| EnvFilter::new("info,kube_client=off"));
        let log = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(std::io::stderr)
            .with_target(false);
        match self.log_format {
            LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
            LogFormat::Json => log.json().flatten_event(true).init(),
        }
    }
}

async fn lead(program: &impl Program, elector: Option<&mut Elector>) {
    let Some(elector) = elector else {
        program.set_leader(true);
        program.write().await
    };
    loop {
        elector.acquire().await;
        program.set_leader(true);
        tokio::select! {
            // After a long pause both are due, and the Lease must be looked at first.
            biased;
            () = elector.hold() => {}
            _ = program.write() => {}
        }
        program.set_leader(false);
    }
}

fn namespace(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.to_owned()).ok_or("not a namespace's name")
}

fn secret_name(text: &str) -> Result<String, &'static str> {
    is_dns_subdomain(text).then(|| text.to_owned()).ok_or("not a Secret's name")
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text)
        .map_err(|error| format!("{error}; write it like 500ms or 2s"))?;
    (duration <= LONGEST_DURATION)
        .then_some(duration)
        .ok_or_else(|| "it can be at most 1h".to_owned())
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|duration| duration.as_secs() >= 1)
        .ok_or_else(|| "it must be at least 1s".to_owned())
}
