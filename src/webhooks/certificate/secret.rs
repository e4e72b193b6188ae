//! Keeping our own certificate in its Secret, and its trust in our webhook configurations.
//!
//! Every replica does so, leader or not. Each write names the version that it read, so they agree.

use std::time::{Duration, SystemTime};

use axum_server::tls_rustls::RustlsConfig;
use futures::future::join_all;
use k8s_openapi::api::{admissionregistration::v1::WebhookClientConfig, core::v1::Secret};
use kube::{
    Client,
    api::{ObjectMeta, Patch, PatchParams},
};
use rustls::pki_types::ServerName;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use super::{
    pair::{self, Hosts, Pair},
    renewal::{self, Bundle, Certificates, Situation, TIME_TO_TRUST},
};
use crate::{
    api::names::{MANAGED_BY_LABEL, STEWARD},
    client::{
        backoff::Backoff,
        requests::{CallError, Collection, timely},
        watch::follow,
    },
    k8s::{managed_fields::CREATE_ONLY, meta::Key},
    text::with_causes,
    webhooks::metrics::Metrics,
};

const CERT_MANAGER_ANNOTATION: &str = "cert-manager.io/inject-ca-from";
/// Quota matters more than the webhooks, so the operator then starts without them.
const START_TIMEOUT: Duration = Duration::from_secs(10);
/// No event says that time has passed.
const LOOK_AGAIN: Duration = Duration::from_mins(10);
/// It bounds the writes in a fight with someone who keeps undoing ours.
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot read {0}")]
    Read(String, #[source] CallError),
    #[error("cannot write {0}")]
    Write(String, #[source] CallError),
    #[error("cannot make a certificate")]
    Issue(#[from] rcgen::Error),
    #[error(transparent)]
    Serve(#[from] pair::Error),
    #[error(
        "cert-manager sets the caBundle of {0}; remove its annotation {CERT_MANAGER_ANNOTATION}"
    )]
    LeftToCertManager(String),
}

/// One object, which we may reach by its name alone.
struct Named {
    collection: Collection,
    name: String,
}

/// A mutating or a validating one.
#[derive(Deserialize)]
struct Configuration {
    metadata: ObjectMeta,
    #[serde(default)]
    webhooks: Vec<Webhook>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Webhook {
    name: String,
    client_config: WebhookClientConfig,
}

pub struct Keeper {
    client: Client,
    secret: Key,
    /// By resource and name.
    configurations: &'static [(&'static str, &'static str)],
    config: RustlsConfig,
    served: Option<Pair>,
    /// Since when, by our own clock, the Secret has held this and every webhook has trusted it.
    in_step: Option<(Certificates, Instant)>,
}

impl Keeper {
    /// Returns once the API server would accept this replica, so that it is not ready sooner.
    pub async fn start(
        client: Client,
        secret: Key,
        configurations: &'static [(&str, &str)],
    ) -> Result<Self, pair::Error> {
        let config = RustlsConfig::from_config(pair::refusing_config()?);
        let mut keeper =
            Self { client, secret, configurations, config, served: None, in_step: None };
        let first = async {
            while keeper.reconcile().await.is_err() {
                sleep(PAUSE).await;
            }
        };
        // `keep_fresh` tries again, and says what is wrong.
        let _ = timeout(START_TIMEOUT, first).await;
        Ok(keeper)
    }

    pub fn config(&self) -> RustlsConfig {
        self.config.clone()
    }

    pub async fn keep_fresh(mut self, metrics: &Metrics) -> ! {
        let (client, changed, never) = (self.client.clone(), Notify::new(), Notify::new());
        let objects = named(self.configurations).chain([self.secret()]);
        let watched: Vec<Collection> = objects.map(|object| object.alone()).collect();
        let watches = watched
            .iter()
            .map(|collection| follow(&client, collection, &never, |_| changed.notify_one()));
        let keep = async {
            let mut backoff = Backoff::default();
            loop {
                let result = self.reconcile().await;
                let wait = match &result {
                    Ok(()) => {
                        backoff = Backoff::default();
                        metrics.set_certificate_failing(false);
                        if self.is_renewing() { TIME_TO_TRUST } else { LOOK_AGAIN }
                    }
                    // The other replica was first.
                    Err(Error::Write(_, error)) if error.code() == Some(409) => Duration::ZERO,
                    Err(error) => {
                        let error = with_causes(error);
                        tracing::warn!(error, "cannot keep the webhook certificate");
                        metrics.set_certificate_failing(true);
                        backoff.fail()
                    }
                };
                sleep(PAUSE).await;
                let _ = timeout(wait, changed.notified()).await;
            }
        };
        tokio::join!(keep, join_all(watches)).0
    }

    fn is_renewing(&self) -> bool {
        self.in_step.as_ref().is_some_and(|(certificates, _)| certificates.next.is_some())
    }

    fn secret(&self) -> Named {
        let collection = Collection::new("v1", "secrets").within(Some(&self.secret.namespace));
        Named { collection, name: self.secret.name.clone() }
    }

    async fn reconcile(&mut self) -> Result<(), Error> {
        let in_step = self.in_step.take();
        // These are read before the Secret, so that no patch can replace a bundle with an older one.
        let found = self.read_configurations().await?;
        let webhooks = || found.iter().flat_map(|(_, configuration)| &configuration.webhooks);
        let hosts: Hosts =
            webhooks().filter_map(|webhook| webhook.host(&self.secret.namespace)).collect();
        if hosts.is_empty() {
            return Ok(());
        }
        let mut trusted = Bundle::default();
        for bundle in webhooks().filter_map(|webhook| webhook.client_config.ca_bundle.as_ref()) {
            trusted.add(&bundle.0);
        }
        let secret: Option<Secret> = self.secret().get(&self.client).await?;
        let stored = secret.as_ref().and_then(|secret| Certificates::read(secret.data.as_ref()?));
        let in_step = in_step.filter(|(seen, _)| {
            stored.as_ref() == Some(seen)
                && webhooks().all(|webhook| webhook.trusts(&seen.bundle()))
        });

        let situation = Situation {
            hosts: &hosts,
            now: SystemTime::now(),
            served: self.served.as_ref(),
            trusted: &trusted,
            in_step_for: in_step.as_ref().map_or(Duration::ZERO, |(_, since)| since.elapsed()),
        };
        let wanted = renewal::step(stored.as_ref(), &situation)?;
        if stored.as_ref() != Some(&wanted) {
            self.store(&wanted, secret.as_ref()).await?;
        }
        let bundle = wanted.bundle();
        let patches = found.iter().map(|(object, found)| self.trust(object, found, &bundle));
        let patched: Result<(), Error> = join_all(patches).await.into_iter().collect();
        // One configuration that cannot be patched must not cost the others their webhooks.
        self.serve(&wanted.serving)?;
        patched?;
        let unchanged = in_step.filter(|(seen, _)| *seen == wanted);
        self.in_step = Some(unchanged.unwrap_or((wanted, Instant::now())));
        Ok(())
    }

    /// Each with only the webhooks that call this installation.
    async fn read_configurations(&self) -> Result<Vec<(Named, Configuration)>, Error> {
        let mut all = Vec::new();
        for object in named(self.configurations) {
            if let Some(mut found) = object.get::<Configuration>(&self.client).await? {
                found.webhooks.retain(|webhook| webhook.host(&self.secret.namespace).is_some());
                all.push((object, found));
            }
        }
        Ok(all)
    }

    async fn store(&self, wanted: &Certificates, live: Option<&Secret>) -> Result<(), Error> {
        let mut data = wanted.data();
        let patch = match live {
            Some(Secret { metadata, .. }) => Patch::Merge(
                json!({"metadata": {"resourceVersion": metadata.resource_version}, "data": data}),
            ),
            // Unlike a plain create, an apply can be allowed for one name.
            None => {
                data.retain(|_, bytes| bytes.is_some());
                let metadata = json!({
                    "name": self.secret.name,
                    "resourceVersion": CREATE_ONLY,
                    "labels": {MANAGED_BY_LABEL: STEWARD},
                });
                Patch::Apply(
                    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}),
                )
            }
        };
        self.secret().patch(&self.client, &patch).await
    }

    async fn trust(
        &self,
        object: &Named,
        Configuration { metadata, webhooks }: &Configuration,
        bundle: &Bundle,
    ) -> Result<(), Error> {
        if webhooks.iter().all(|webhook| webhook.trusts(bundle)) {
            return Ok(());
        }
        if metadata
            .annotations
            .as_ref()
            .is_some_and(|annotations| annotations.contains_key(CERT_MANAGER_ANNOTATION))
        {
            return Err(Error::LeftToCertManager(object.describe()));
        }
        let trusting = |webhook: &Webhook| json!({"name": webhook.name, "clientConfig": {"caBundle": bundle.to_pem()}});
        let patch = json!({
            "metadata": {"resourceVersion": metadata.resource_version},
            "webhooks": Value::from_iter(webhooks.iter().map(trusting)),
        });
        object.patch(&self.client, &Patch::Strategic(patch)).await
    }

    fn serve(&mut self, pair: &Pair) -> Result<(), pair::Error> {
        if self.served.as_ref() != Some(pair) {
            self.config.reload_from_config(pair.server_config()?);
            self.served = Some(pair.clone());
            tracing::info!("loaded a new webhook certificate");
        }
        Ok(())
    }
}

fn named(configurations: &'static [(&str, &str)]) -> impl Iterator<Item = Named> + Send {
    configurations.iter().map(|&(plural, name)| Named {
        collection: Collection::new("admissionregistration.k8s.io/v1", plural),
        name: name.to_owned(),
    })
}

impl Named {
    fn describe(&self) -> String {
        format!("{}/{}", self.collection.plural, self.name)
    }

    fn alone(self) -> Collection {
        let fields = Some(format!("metadata.name={}", self.name));
        Collection { fields, ..self.collection.metadata_only() }
    }

    async fn get<T: serde::de::DeserializeOwned>(
        &self,
        client: &Client,
    ) -> Result<Option<T>, Error> {
        let found = self.collection.get(client, &self.name).await;
        found.map_err(|error| Error::Read(self.describe(), error))
    }

    async fn patch(&self, client: &Client, patch: &Patch<Value>) -> Result<(), Error> {
        let send = async {
            let params = PatchParams::apply(STEWARD);
            let request = self.collection.request().patch(&self.name, &params, patch)?;
            timely(client.request_text(request)).await
        };
        send.await.map_err(|error| Error::Write(self.describe(), error))?;
        tracing::info!(object = self.describe(), "wrote the webhook certificate");
        Ok(())
    }
}

impl Webhook {
    /// The name that the API server expects in the certificate. Nothing if it calls a Service in
    /// another namespace, which is another installation's.
    fn host(&self, own_namespace: &str) -> Option<String> {
        let host = match &self.client_config.service {
            Some(service) if service.namespace != own_namespace => return None,
            Some(service) => format!("{}.{own_namespace}.svc", service.name),
            None => {
                let url: http::Uri = self.client_config.url.as_ref()?.parse().ok()?;
                url.host()?.trim_matches(['[', ']']).to_owned()
            }
        };
        ServerName::try_from(host.as_str()).is_ok().then_some(host)
    }

    fn trusts(&self, bundle: &Bundle) -> bool {
        self.client_config.ca_bundle.as_ref() == Some(&bundle.to_pem())
    }
}
