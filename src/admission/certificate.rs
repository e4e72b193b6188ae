//! The serving certificate, which follows its files.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use axum_server::tls_rustls::RustlsConfig;
use rustls::{
    ServerConfig,
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
};

use crate::text::with_causes;

const CHAIN: &str = "tls.crt";
const KEY: &str = "tls.key";
/// Comparing contents sees a swapped symlink and a rewrite alike, which inotify does not.
const POLL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {0}")]
    Read(&'static str, #[source] io::Error),
    #[error("cannot parse {0} as PEM")]
    Parse(&'static str, #[source] pem::Error),
    #[error("cannot serve {CHAIN} with {KEY}")]
    Pair(#[from] rustls::Error),
}

#[derive(PartialEq)]
struct Files {
    chain: Vec<u8>,
    key: Vec<u8>,
}

impl Files {
    fn read(directory: &Path) -> Result<Self, Error> {
        let read = |name| fs::read(directory.join(name)).map_err(|error| Error::Read(name, error));
        Ok(Self { chain: read(CHAIN)?, key: read(KEY)? })
    }

    /// Fails unless the key is the certificate's, so half a rotation is never served.
    fn server_config(&self) -> Result<Arc<ServerConfig>, Error> {
        let chain = CertificateDer::pem_slice_iter(&self.chain)
            .collect::<Result<_, _>>()
            .map_err(|error| Error::Parse(CHAIN, error))?;
        let key =
            PrivateKeyDer::from_pem_slice(&self.key).map_err(|error| Error::Parse(KEY, error))?;
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but kube uses it too")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        Ok(Arc::new(config))
    }
}

pub struct Certificate {
    directory: PathBuf,
    served: Files,
    config: RustlsConfig,
}

impl Certificate {
    pub fn load(directory: &Path) -> Result<Self, Error> {
        let served = Files::read(directory)?;
        let config = RustlsConfig::from_config(served.server_config()?);
        Ok(Self { directory: directory.to_owned(), served, config })
    }

    pub fn config(&self) -> RustlsConfig {
        self.config.clone()
    }

    pub async fn keep_fresh(mut self) -> ! {
        let mut complaint = None;
        loop {
            tokio::time::sleep(POLL).await;
            let failure = self.refresh().err().map(|error| with_causes(&error));
            if let Some(error) = failure.as_ref().filter(|_| failure != complaint) {
                tracing::warn!(%error, "keeping the webhook certificate that was loaded before");
            }
            complaint = failure;
        }
    }

    fn refresh(&mut self) -> Result<(), Error> {
        let files = Files::read(&self.directory)?;
        if files != self.served {
            self.config.reload_from_config(files.server_config()?);
            self.served = files;
            tracing::info!("loaded a new webhook certificate");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair() -> (String, String) {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        (made.cert.pem(), made.signing_key.serialize_pem())
    }

    #[test]
    fn only_a_whole_pair_replaces_the_one_in_use() {
        let directory = tempfile::tempdir().unwrap();
        let write = |name, text: &str| fs::write(directory.path().join(name), text).unwrap();
        let ((old_chain, old_key), (chain, key)) = (pair(), pair());
        write(CHAIN, &old_chain);
        write(KEY, &old_key);
        let mut certificate = Certificate::load(directory.path()).unwrap();
        let first = certificate.config().get_inner();

        for (name, text) in [(CHAIN, ""), (CHAIN, &chain[..200]), (CHAIN, &chain), (KEY, "")] {
            write(name, text);
            assert!(certificate.refresh().is_err(), "{name}: {text}");
            assert!(Arc::ptr_eq(&first, &certificate.config().get_inner()));
        }
        write(KEY, &key);
        certificate.refresh().unwrap();

        assert!(!Arc::ptr_eq(&first, &certificate.config().get_inner()));
    }
}
