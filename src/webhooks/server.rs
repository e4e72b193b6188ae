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
    extract::Path,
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
    metrics::{Metrics, Outcome},
    review::{Request, Review, Verdict},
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

/// The webhooks of one program.
pub trait Hooks: Send + Sync + 'static {
    type Hook: Copy + Send + Sync;
    /// Each with its name, which is also its path.
    const ALL: &[(&str, Self::Hook)];
    /// The configurations that call them, by resource and name.
    const CONFIGURATIONS: &[(&str, &str)];

    fn review(
        &self,
        hook: Self::Hook,
        request: &Request<'_>,
    ) -> impl Future<Output = Verdict> + Send;

    /// Runs for as long as they are served.
    async fn keep_in_sync(&self) -> !;
}

/// Webhooks on a port that already listens.
pub struct Webhooks<H> {
    server: Server<SocketAddr>,
    certificate: Certificate,
    handler: Handler<H>,
}

struct Handler<H> {
    hooks: H,
    large_bodies: Semaphore,
    metrics: Metrics,
}

type Refusal = (StatusCode, String);

impl<H: Hooks> Webhooks<H> {
    pub(crate) async fn bind(
        client: &Client,
        hooks: H,
        address: SocketAddr,
        certificate: CertificateSource,
        metrics: Metrics,
    ) -> Result<Self, Error> {
        let certificate = Certificate::load(client, certificate, H::CONFIGURATIONS).await?;
        let server = TcpListener::bind(address)
            .and_then(axum_server::from_tcp)
            .map_err(|error| Error::Listen(address, error))?;
        H::ALL.iter().for_each(|(name, _)| metrics.start_at_zero(name));
        let handler =
            Handler { hooks, large_bodies: Semaphore::new(LARGE_BODIES_AT_ONCE), metrics };
        Ok(Self { server, certificate, handler })
    }

    /// Serves until `shutdown`, and then finishes the requests that have begun.
    pub async fn serve(self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { server, certificate, handler } = self;
        let (handler, mut routes) = (Arc::new(handler), Router::new());
        for &(name, hook) in H::ALL {
            let handler = handler.clone();
            let answer = post(move |key: Option<Path<String>>, body: Body| async move {
                handler.answer(name, hook, key.as_ref().map_or("", |key| key), body).await
            });
            routes = routes.route(&format!("/{name}"), answer.clone());
            routes = routes.route(&format!("/{name}/{{key}}"), answer);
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
            never = certificate.keep_fresh(&handler.metrics) => never,
            never = handler.hooks.keep_in_sync() => never,
        }
    }
}

impl<H: Hooks> Handler<H> {
    async fn answer(
        &self,
        name: &'static str,
        hook: H::Hook,
        key: &str,
        body: Body,
    ) -> Result<Json<Value>, Refusal> {
        let mut observation = self.metrics.observe(name);
        let answer = with_deadline(self.review(hook, key, body)).await;
        observation.outcome = answer.as_ref().map_or(Outcome::Invalid, |(outcome, _)| *outcome);
        answer.map(|(_, review)| Json(review))
    }

    async fn review(
        &self,
        hook: H::Hook,
        key: &str,
        body: Body,
    ) -> Result<(Outcome, Value), Refusal> {
        let (body, _turn) = self.receive(body).await?;
        let Review { request } = serde_json::from_slice(&body).map_err(malformed)?;
        let request = Request { key, ..request };
        let verdict = self.hooks.review(hook, &request).await;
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
