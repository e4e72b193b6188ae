//! The serving certificate. It comes from `files` that someone else renews, or from a `secret` of
//! our own, whose `renewal` is decided in pure functions.

mod files;
mod pair;
mod renewal;
mod secret;

use std::path::PathBuf;

use axum_server::tls_rustls::RustlsConfig;
use kube::Client;
pub use pair::Error;

use self::{files::Mounted, secret::Keeper};
use super::metrics::Metrics;
use crate::k8s::meta::Key;

#[derive(Clone, Debug)]
pub enum CertificateSource {
    /// It has `tls.crt` and `tls.key`.
    Directory(PathBuf),
    /// The one Secret in which we make and renew our own.
    Secret(Key),
}

pub enum Certificate {
    Mounted(Mounted),
    Own(Box<Keeper>),
}

impl Certificate {
    pub async fn load(
        client: &Client,
        source: CertificateSource,
        configurations: &'static [(&str, &str)],
    ) -> Result<Self, Error> {
        Ok(match source {
            CertificateSource::Directory(directory) => Self::Mounted(Mounted::load(&directory)?),
            CertificateSource::Secret(secret) => {
                Self::Own(Box::new(Keeper::start(client.clone(), secret, configurations).await?))
            }
        })
    }

    pub fn config(&self) -> RustlsConfig {
        match self {
            Self::Mounted(mounted) => mounted.config(),
            Self::Own(keeper) => keeper.config(),
        }
    }

    pub async fn keep_fresh(self, metrics: &Metrics) -> ! {
        match self {
            Self::Mounted(mounted) => mounted.keep_fresh(metrics).await,
            Self::Own(keeper) => keeper.keep_fresh(metrics).await,
        }
    }
}
