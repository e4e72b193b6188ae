//! A certificate that someone else renews, and that follows its files.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use axum_server::tls_rustls::RustlsConfig;

use super::pair::{CHAIN, Error, KEY, Pair};
use crate::{text::with_causes, webhooks::metrics::Metrics};

/// Comparing contents sees a swapped symlink and a rewrite alike, which inotify does not.
const POLL: Duration = Duration::from_secs(1);

pub struct Mounted {
    directory: PathBuf,
    served: Pair,
    config: RustlsConfig,
}

impl Mounted {
    pub fn load(directory: &Path) -> Result<Self, Error> {
        let served = read(directory)?;
        let config = RustlsConfig::from_config(served.server_config()?);
        Ok(Self { directory: directory.to_owned(), served, config })
    }

    pub fn config(&self) -> RustlsConfig {
        self.config.clone()
    }

    pub async fn keep_fresh(mut self, metrics: &Metrics) -> ! {
        let mut complaint = None;
        loop {
            tokio::time::sleep(POLL).await;
            let failure = self.refresh().err().map(|error| with_causes(&error));
            if let Some(error) = failure.as_ref().filter(|_| failure != complaint) {
                tracing::warn!(%error, "keeping the webhook certificate that was loaded before");
            }
            metrics.set_certificate_failing(failure.is_some());
            complaint = failure;
        }
    }

    fn refresh(&mut self) -> Result<(), Error> {
        let pair = read(&self.directory)?;
        if pair != self.served {
            self.config.reload_from_config(pair.server_config()?);
            self.served = pair;
            tracing::info!("loaded a new webhook certificate");
        }
        Ok(())
    }
}

fn read(directory: &Path) -> Result<Pair, Error> {
    let read = |name| {
        let text = fs::read_to_string(directory.join(name));
        text.map_err(|error| Error::Read(name, directory.to_owned(), error))
    };
    Ok(Pair { chain: read(CHAIN)?, key: read(KEY)? })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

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
        let mut certificate = Mounted::load(directory.path()).unwrap();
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
