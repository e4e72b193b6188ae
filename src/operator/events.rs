//! An Event for each decision that changes.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::{Client, api::PostParams};
use serde_json::json;

use super::{metrics::Metrics, quota_changes::QUOTA_CHANGED};
use crate::{
    api::{
        names::{STACK_NAME, STEWARD},
        status::{Decision, Reason},
    },
    client::requests::{CallError, Collection, call},
    cluster::source::Source,
    store::Revision,
    text::clipped,
};

const MAX_EVENTS_AT_ONCE: usize = 32;
const MAX_NOTE_LENGTH: usize = 1024;

/// A decision whose outcome or reason is new, or that has come to matter; or a change of quota.
pub struct News {
    pub decision: Decision,
    pub is_warning: bool,
}

/// Decisions, and the subjects that they withhold with nothing amiss.
type Decided<'a> = (&'a [Decision], &'a BTreeSet<String>);

/// Warnings come first.
pub fn news((old, was_harmless): Decided<'_>, (new, harmless): Decided<'_>) -> Vec<News> {
    // Asking for a framework that was already withheld changes neither its outcome nor its reason.
    let is_known = |new: &Decision| {
        (harmless.contains(&new.subject) || !was_harmless.contains(&new.subject))
            && old.iter().any(|old| old.subject == new.subject && old.agrees_with(new))
    };
    let expected = [Reason::DisabledByUser, Reason::Pending].map(|reason| reason.to_string());
    let news = new.iter().filter(|decision| !is_known(decision)).map(|decision| News {
        decision: decision.clone(),
        is_warning: !decision.is_enabled()
            && !harmless.contains(&decision.subject)
            && !expected.contains(&decision.reason),
    });
    let mut news = Vec::from_iter(news);
    news.sort_by_key(|item| (!item.is_warning, item.decision.is_enabled()));
    news.truncate(MAX_EVENTS_AT_ONCE);
    news
}

/// An Event that cannot be sent is dropped: the status says the same.
pub async fn publish(client: &Client, stack: &Revision, news: Vec<News>, metrics: &Metrics) {
    let mut sent = stream::iter(news).map(|news| send(client, stack, news)).buffer_unordered(8);
    while let Some(result) = sent.next().await {
        match result {
            Ok(()) => metrics.wrote("Event", false),
            Err(error) if error.code() == Some(409) => {}
            Err(error) => {
                metrics.failed("event");
                return tracing::warn!(cause = error.to_string(), "cannot record an Event");
            }
        }
    }
}

async fn send(client: &Client, stack: &Revision, news: News) -> Result<(), CallError> {
    let Decision { subject, outcome, reason, message } = &news.decision;
    let note = if reason == QUOTA_CHANGED {
        tracing::info!(subject, detail = message, "quota changed");
        format!("{subject}: {message}")
    } else {
        tracing::info!(subject, outcome, reason, detail = message, "decided");
        format!("{subject} is {outcome}: {message}")
    };
    // The same change gets the same name, so a retry or another replica cannot repeat it.
    let mut name = DefaultHasher::new();
    (&stack.uid, stack.version, subject, outcome, reason).hash(&mut name);
    let kind = Source::Stack.kind();
    let event = json!({
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"name": format!("{STACK_NAME}.{:016x}", name.finish())},
        "eventTime": format!("{:.6}", Timestamp::now()),
        "regarding": {"apiVersion": kind.api_version, "kind": kind.kind, "name": STACK_NAME, "uid": stack.uid},
        "type": if news.is_warning { "Warning" } else { "Normal" },
        "action": outcome,
        "reason": reason,
        "note": clipped(&note, MAX_NOTE_LENGTH),
        "reportingController": "queue-steward.io/operator",
        "reportingInstance": STEWARD,
    });
    // Events about a cluster-scoped object belong in the namespace `default`.
    let events = Collection::new("events.k8s.io/v1", "events").within(Some("default"));
    let request =
        events.request().create(&PostParams::default(), event.to_string().into_bytes())?;
    call(client, request).await.map(drop)
}
