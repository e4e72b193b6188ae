//! Registering the webhook that answers reviews, at a secret path.
//!
//! Any pod can reach a webhook's port, and the API server shows no credential. So the proof that a
//! review has passed RBAC is a key in the path, which stands only in the webhook's configuration.
//! No manifest can ship that, so it is made from the shipped configuration, which owns it.

use std::{sync::Mutex, time::Duration};

use futures::future::join;
use k8s_openapi::{
    api::admissionregistration::v1::{
        MutatingWebhook, MutatingWebhookConfiguration, ValidatingWebhook,
        ValidatingWebhookConfiguration, WebhookClientConfig,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    Client, Resource,
    api::{Patch, PatchParams},
};
use tokio::{sync::Notify, time::sleep};

use crate::{
    api::names::{EXPLAINER, MANAGED_BY_LABEL, STEWARD},
    client::{
        backoff::Backoff,
        requests::{CallError, Collection, timely},
        watch::follow,
    },
    k8s::managed_fields::CREATE_ONLY,
    webhooks::lock,
};

pub const ANSWER_REVIEW: &str = "answer-review";
pub const CHECK_REVIEW: &str = "check-review";

const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const KEY_DIGITS: usize = 32;
/// It bounds the writes in a fight with someone who keeps undoing ours.
const PAUSE: Duration = Duration::from_millis(250);

pub struct Registration {
    client: Client,
    key: Mutex<Option<String>>,
}

fn shipped() -> Collection {
    Collection::new(API_VERSION, "validatingwebhookconfigurations").in_pages_of(20)
}

fn own() -> Collection {
    Collection::new(API_VERSION, "mutatingwebhookconfigurations")
}

impl Registration {
    pub fn new(client: Client) -> Self {
        Self { client, key: Mutex::default() }
    }

    pub fn is_key(&self, offered: &str) -> bool {
        lock(&self.key).as_deref() == Some(offered)
    }

    /// Every replica does so. Each write names the version that it read, so they agree.
    pub async fn keep(&self) -> ! {
        let (changed, never) = (Notify::new(), Notify::new());
        let watched = [shipped().metadata_only(), own().named(EXPLAINER).metadata_only()];
        let [one, other] = watched
            .each_ref()
            .map(|collection| follow(&self.client, collection, &never, |_| changed.notify_one()));
        let keep = async {
            let mut backoff = Backoff::default();
            loop {
                match self.reconcile().await {
                    Ok(()) => {
                        backoff = Backoff::default();
                        changed.notified().await;
                    }
                    // The other replica was first.
                    Err(error) if error.code() == Some(409) => {}
                    Err(error) => {
                        tracing::warn!(cause = error.to_string(), "cannot register for reviews");
                        sleep(backoff.fail()).await;
                    }
                }
                sleep(PAUSE).await;
            }
        };
        tokio::join!(keep, join(one, other)).0
    }

    async fn reconcile(&self) -> Result<(), CallError> {
        let Some((source, checker)) = self.newest_shipped().await? else { return Ok(()) };
        let live: Option<MutatingWebhookConfiguration> = own().get(&self.client, EXPLAINER).await?;
        let live = live.unwrap_or_default();
        let key = live.webhooks.iter().flatten().find_map(|hook| key_in(&hook.client_config));
        let key = key.map_or_else(new_key, str::to_owned);
        let wanted = MutatingWebhookConfiguration {
            metadata: ObjectMeta {
                name: Some(EXPLAINER.to_owned()),
                labels: Some([(MANAGED_BY_LABEL.to_owned(), STEWARD.to_owned())].into()),
                owner_references: source.owner_ref(&()).map(|owner| vec![owner]),
                resource_version: live.metadata.resource_version.or(Some(CREATE_ONLY.to_owned())),
                ..ObjectMeta::default()
            },
            webhooks: Some(vec![answerer(checker, &key)]),
        };
        if wanted.webhooks != live.webhooks
            || wanted.metadata.owner_references != live.metadata.owner_references
        {
            let params = PatchParams::apply(STEWARD).force();
            let request = own().request().patch(EXPLAINER, &params, &Patch::Apply(wanted))?;
            timely(self.client.request_text(request)).await?;
        }
        *lock(&self.key) = Some(key);
        Ok(())
    }

    /// OLM makes up the name of a configuration, and has two of them during an upgrade.
    async fn newest_shipped(
        &self,
    ) -> Result<Option<(ValidatingWebhookConfiguration, ValidatingWebhook)>, CallError> {
        let (name, mut found) = (webhook_name(CHECK_REVIEW), Vec::new());
        let listing = shipped();
        let visit = |json: &serde_json::value::RawValue| {
            let mut one: ValidatingWebhookConfiguration = serde_json::from_str(json.get())?;
            let checker = one.webhooks.take().into_iter().flatten().find(|hook| hook.name == name);
            found.extend(checker.map(|checker| (one, checker)));
            Ok(())
        };
        listing.list(&self.client, visit).await?;
        Ok(found.into_iter().max_by_key(|(one, _)| one.metadata.creation_timestamp.clone()))
    }
}

fn webhook_name(hook: &str) -> String {
    format!("{hook}.queue-steward.io")
}

/// It is called when and where `checker` is, but for the path.
fn answerer(checker: ValidatingWebhook, key: &str) -> MutatingWebhook {
    let mut client_config = checker.client_config;
    let service_path = client_config.service.as_mut().and_then(|service| service.path.as_mut());
    for address in service_path.into_iter().chain(&mut client_config.url) {
        *address = format!("{}{ANSWER_REVIEW}/{key}", address.trim_end_matches(CHECK_REVIEW));
    }
    MutatingWebhook {
        name: webhook_name(ANSWER_REVIEW),
        client_config,
        // The error of a webhook that fails closed shows its path to the user.
        failure_policy: Some("Ignore".to_owned()),
        reinvocation_policy: Some("Never".to_owned()),
        admission_review_versions: checker.admission_review_versions,
        match_conditions: checker.match_conditions,
        match_policy: checker.match_policy,
        namespace_selector: checker.namespace_selector,
        object_selector: checker.object_selector,
        rules: checker.rules,
        side_effects: checker.side_effects,
        timeout_seconds: checker.timeout_seconds,
    }
}

fn key_in(config: &WebhookClientConfig) -> Option<&str> {
    let service_path = config.service.as_ref().and_then(|service| service.path.as_ref());
    let last = service_path.or(config.url.as_ref())?.rsplit('/').next()?;
    (last.len() == KEY_DIGITS).then_some(last)
}

fn new_key() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    format!("{:0KEY_DIGITS$x}", u128::from_ne_bytes(bytes))
}
