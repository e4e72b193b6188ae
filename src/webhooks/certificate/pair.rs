//! A certificate and its key.

use std::{
    collections::BTreeSet,
    io,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::{
    ConfigBuilder, RootCertStore, ServerConfig,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    crypto::CryptoProvider,
    pki_types::{
        CertificateDer, PrivateKeyDer, ServerName, UnixTime,
        pem::{self, PemObject},
    },
    server::{ResolvesServerCertUsingSni, WantsServerCert},
};

use crate::api::names::STEWARD;

pub const CHAIN: &str = "tls.crt";
pub const KEY: &str = "tls.key";
/// An API server whose clock is behind ours must accept a new certificate too.
const BACKDATED: Duration = Duration::from_hours(24);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {0} in {dir}", dir = .1.display())]
    Read(&'static str, PathBuf, #[source] io::Error),
    #[error("cannot parse {0} as PEM")]
    Parse(&'static str, #[source] pem::Error),
    #[error("cannot serve {CHAIN} with {KEY}")]
    Serve(#[from] rustls::Error),
}

/// The host names and addresses under which the API server calls us.
pub type Hosts = BTreeSet<String>;

/// Both are PEM.
#[derive(Clone, PartialEq)]
pub struct Pair {
    pub chain: String,
    pub key: String,
}

impl Pair {
    /// It is its own authority, so no key exists that could sign for any other name.
    pub fn self_signed(
        hosts: &Hosts,
        now: SystemTime,
        lifetime: Duration,
    ) -> Result<Self, rcgen::Error> {
        let mut params = CertificateParams::new(Vec::from_iter(hosts.iter().cloned()))?;
        params.distinguished_name.push(DnType::CommonName, STEWARD);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.not_before = (now - BACKDATED).into();
        params.not_after = (now + lifetime).into();
        let key = KeyPair::generate()?;
        Ok(Self { chain: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// Fails unless the key is the certificate's, so half a rotation is never served.
    pub fn server_config(&self) -> Result<Arc<ServerConfig>, Error> {
        let chain = CertificateDer::pem_slice_iter(self.chain.as_bytes())
            .collect::<Result<_, _>>()
            .map_err(|error| Error::Parse(CHAIN, error))?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())
            .map_err(|error| Error::Parse(KEY, error))?;
        Ok(Arc::new(server_builder()?.with_single_cert(chain, key)?))
    }

    /// Whether a client that trusts this certificate would accept it for each of `hosts` at `time`.
    pub fn is_valid(&self, hosts: &Hosts, time: SystemTime) -> bool {
        let verify = |host: &String| {
            let certificate = CertificateDer::from_pem_slice(self.chain.as_bytes()).ok()?;
            let mut roots = RootCertStore::empty();
            roots.add(certificate.clone()).ok()?;
            let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider());
            let host = ServerName::try_from(host.as_str()).ok()?;
            let time =
                UnixTime::since_unix_epoch(time.duration_since(SystemTime::UNIX_EPOCH).ok()?);
            verifier.build().ok()?.verify_server_cert(&certificate, &[], &host, &[], time).ok()
        };
        hosts.iter().all(|host| verify(host).is_some())
    }
}

/// For a server that has no certificate yet. It ends each handshake at once, so no caller waits.
pub fn refusing_config() -> Result<Arc<ServerConfig>, Error> {
    Ok(Arc::new(server_builder()?.with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new()))))
}

fn server_builder() -> Result<ConfigBuilder<ServerConfig, WantsServerCert>, rustls::Error> {
    let builder = ServerConfig::builder_with_provider(provider());
    Ok(builder.with_safe_default_protocol_versions()?.with_no_client_auth())
}

fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but kube uses it too")]
    Arc::new(rustls::crypto::ring::default_provider())
}
