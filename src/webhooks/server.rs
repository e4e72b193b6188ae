//! HTTPS, and the bounds on what one client can cost.

use std::{
    io,
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body, Bytes, HttpBody},
    http::StatusCode,
    routing::post,
};
use axum_server::{Handle, Server, accept::NoDelayAcceptor, tls_rustls::RustlsAcceptor};
use kube::Client;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{
    cache::with_deadline,
    certificate::{self, Certificate, CertificateSource},
    default_queue::DefaultQueue,
    kueue::Kueue,
    label,
    metrics::{Hook, Metrics, Outcome},
    notebook::MutateNotebook,
    queue,
    review::{Review, Verdict},
    routing::Routing,
    steering::SteerWorkload,
};
use crate::text::clipped;

/// An update carries the object twice, and etcd stores none above 1.5 MiB.
const MAX_BODY_BYTES: usize = 4 << 20;
/// Larger bodies take turns. That bounds memory, and they cannot hold up the usual ones.
const USUAL_BODY: u64 = 256 << 10;
const LARGE_BODIES_AT_ONCE: usize = 2;
/// For each of the handshake, the first request's head, a body, and the drain at shutdown.
const PATIENCE: Duration = Duration::from_secs(5);
/// Longer than the API server's 90 seconds, or its next request could cross our hanging up.
const IDLE: Duration = Duration::from_secs(100);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot load the webhook certificate")]
    LoadCertificate(#[from] certificate::Error),
    #[error("cannot listen for webhooks on {0}")]
    Listen(SocketAddr, #[source] io::Error),
    #[error("cannot serve webhooks")]
    Serve(#[source] io::Error),
}

/// All of our webhooks, on a port that already listens.
pub struct Webhooks {
    server: Server<SocketAddr>,
    certificate: Certificate,
    hooks: Hooks,
}

struct Hooks {
    client: Client,
    notebook: MutateNotebook,
    steering: SteerWorkload,
    kueue: Kueue,
    routing: Routing,
    large_bodies: Semaphore,
    metrics: Metrics,
}

type Refusal = (StatusCode, String);

impl Webhooks {
    pub(crate) async fn bind(
        client: Client,
        address: SocketAddr,
        certificate: CertificateSource,
        metrics: Metrics,
    ) -> Result<Self, Error> {
        let certificate = Certificate::load(&client, certificate).await?;
        let server = TcpListener::bind(address)
            .and_then(axum_server::from_tcp)
            .map_err(|error| Error::Listen(address, error))?;
        metrics.start_at_zero();
        let hooks = Hooks {
            notebook: MutateNotebook::new(client.clone()),
            steering: SteerWorkload::new(client.clone()),
            kueue: Kueue::new(client.clone()),
            routing: Routing::new(client.clone()),
            client,
            large_bodies: Semaphore::new(LARGE_BODIES_AT_ONCE),
            metrics,
        };
        Ok(Self { server, certificate, hooks })
    }

    /// Serves until `shutdown`, and then finishes the requests that have begun.
    pub async fn serve(self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { server, certificate, hooks } = self;
        let hooks = Arc::new(hooks);
        let mut routes = Router::new();
        for hook in Hook::ALL {
            let hooks = hooks.clone();
            let answer = move |body: Body| async move { hooks.answer(hook, body).await };
            routes = routes.route(&format!("/{}", hook.name()), post(answer));
        }
        let tls = RustlsAcceptor::new(certificate.config())
            .handshake_timeout(PATIENCE)
            .acceptor(NoDelayAcceptor::new());
        let handle = Handle::new();
        let mut server = server
            .acceptor(tls)
            .handle(handle.clone())
            .http1_only()
            .first_request_timeout(PATIENCE);
        server.http_builder().http1().header_read_timeout(IDLE).max_buf_size(64 << 10);
        let drain = async {
            shutdown.await;
            handle.graceful_shutdown(Some(PATIENCE));
            std::future::pending().await
        };
        tokio::select! {
            ended = server.serve(routes.into_make_service()) => ended.map_err(Error::Serve),
            never = drain => never,
            never = certificate.keep_fresh(&hooks.metrics) => never,
            never = hooks.notebook.keep_in_sync() => never,
            never = hooks.steering.keep_in_sync() => never,
            never = hooks.routing.keep_in_sync() => never,
            never = hooks.kueue.keep_in_sync() => never,
        }
    }
}

impl Hooks {
    async fn answer(&self, hook: Hook, body: Body) -> Result<Json<Value>, Refusal> {
        let mut observation = self.metrics.observe(hook);
        let answer = with_deadline(self.review(hook, body)).await;
        observation.outcome = answer.as_ref().map_or(Outcome::Invalid, |(outcome, _)| *outcome);
        answer.map(|(_, review)| Json(review))
    }

    async fn review(&self, hook: Hook, body: Body) -> Result<(Outcome, Value), Refusal> {
        let (body, _turn) = self.receive(body).await?;
        let Review { request } = serde_json::from_slice(&body).map_err(malformed)?;
        let Self { client, kueue, routing, .. } = self;
        let default_queue = DefaultQueue { client, kueue, routing };
        let verdict = match hook {
            // It reads only the metadata.
            Hook::LabelJob => label::review(&request, &default_queue).await,
            _ if request.is_too_intricate() => Verdict::unchanged([
                "This object has too many fields for queue-steward, which left it alone."
                    .to_owned(),
            ]),
            Hook::SteerWorkload => self.steering.review(&request, kueue, routing).await,
            Hook::MutateNotebook => self.notebook.review(&request, kueue).await,
            Hook::WarnQueue => queue::review(&request, kueue, &default_queue).await,
        };
        Ok((Outcome::of(&verdict), verdict.into_review(&request.uid).map_err(malformed)?))
    }

    async fn receive(&self, body: Body) -> Result<(Bytes, Option<SemaphorePermit<'_>>), Refusal> {
        let advice = || format!("send a whole body of at most {MAX_BODY_BYTES} bytes");
        let too_large = || (StatusCode::PAYLOAD_TOO_LARGE, advice());
        let size = body.size_hint();
        if size.lower() > MAX_BODY_BYTES as u64 {
            return Err(too_large());
        }
        let read = async {
            let turn = match size.upper() {
                Some(size) if size <= USUAL_BODY => None,
                _ => self.large_bodies.acquire().await.ok(),
            };
            let bytes =
                axum::body::to_bytes(body, MAX_BODY_BYTES).await.map_err(|_| too_large())?;
            Ok((bytes, turn))
        };
        let too_slow = |_| (StatusCode::REQUEST_TIMEOUT, "the body came too slowly".to_owned());
        tokio::time::timeout(PATIENCE, read).await.map_err(too_slow)?
    }
}

fn malformed(error: serde_json::Error) -> Refusal {
    (StatusCode::BAD_REQUEST, clipped(&format!("not an AdmissionReview: {error}"), 300))
}
