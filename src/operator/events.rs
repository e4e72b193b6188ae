//! An Event for each decision that changes.

use std::hash::{DefaultHasher, Hash, Hasher};

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::{Client, api::PostParams};
use serde_json::json;

use super::metrics::Metrics;
use crate::{
    api::{
        names::{STACK_NAME, STEWARD},
        status::{Decision, Outcome},
    },
    client::requests::{CallError, Collection, timely},
    cluster::{source::Source, table::Revision},
    text::clipped,
};

const MOST_AT_ONCE: usize = 32;
const LONGEST_NOTE: usize = 1024;

/// The decisions whose outcome or reason is new, those that are not `Enabled` first.
pub fn news(old: &[Decision], new: &[Decision]) -> Vec<Decision> {
    let is_known = |new: &Decision| {
        old.iter().any(|old| {
            (&old.subject, &old.outcome, &old.reason) == (&new.subject, &new.outcome, &new.reason)
        })
    };
    let mut news: Vec<Decision> =
        new.iter().filter(|decision| !is_known(decision)).cloned().collect();
    news.sort_by_key(is_enabled);
    news.truncate(MOST_AT_ONCE);
    news
}

fn is_enabled(decision: &Decision) -> bool {
    decision.outcome == Outcome::Enabled.to_string()
}

/// An Event that cannot be sent is dropped: the status says the same.
pub async fn publish(client: &Client, stack: &Revision, news: Vec<Decision>, metrics: &Metrics) {
    let mut sent =
        stream::iter(news).map(|decision| send(client, stack, decision)).buffer_unordered(8);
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

async fn send(client: &Client, stack: &Revision, decision: Decision) -> Result<(), CallError> {
    let Decision { subject, outcome, reason, message } = &decision;
    tracing::info!(subject, outcome, reason, detail = message, "decided");
    // The same change gets the same name, so a retry or another replica cannot repeat it.
    let mut name = DefaultHasher::new();
    (&stack.uid, stack.version, subject, outcome, reason).hash(&mut name);
    let kind = Source::Stack.kind();
    let expected =
        is_enabled(&decision) || ["DisabledByUser", "Pending"].contains(&reason.as_str());
    let event = json!({
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"name": format!("{STACK_NAME}.{:016x}", name.finish())},
        "eventTime": format!("{:.6}", Timestamp::now()),
        "regarding": {"apiVersion": kind.api_version, "kind": kind.kind, "name": STACK_NAME, "uid": stack.uid},
        "type": if expected { "Normal" } else { "Warning" },
        "action": outcome,
        "reason": reason,
        "note": clipped(&format!("{subject} is {outcome}: {message}"), LONGEST_NOTE),
        "reportingController": "queue-steward.io/operator",
        "reportingInstance": STEWARD,
    });
    // Events about a cluster-scoped object belong in the namespace `default`.
    let events = Collection::new("events.k8s.io/v1", "events").within(Some("default"));
    let request =
        events.request().create(&PostParams::default(), event.to_string().into_bytes())?;
    timely(client.request_text(request)).await.map(drop)
}
