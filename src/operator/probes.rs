//! `/healthz`, `/readyz` and `/metrics`.

use std::{fmt, io};

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use tokio::net::TcpListener;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Both probes succeed whenever the process answers, which it does on the thread that plans.
/// Failing them for a lost API server or Lease would only take the webhooks down too.
pub async fn serve(
    listener: TcpListener,
    metrics: impl Fn() -> Result<String, fmt::Error> + Clone + Send + Sync + 'static,
) -> io::Result<()> {
    let render = move || {
        std::future::ready(match metrics() {
            Ok(text) => Ok(([(CONTENT_TYPE, OPEN_METRICS)], text)),
            Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
        })
    };
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(async || "ok\n"))
        .route("/metrics", get(render));
    axum::serve(listener, routes).await
}
