//! Following one collection: list, watch, and start over after a failure.
//!
//! kube's watcher does not say when a watch is open, so with it a cache that can list but not
//! watch looks healthy. Here a collection is in sync only once its watch is open, and until a few
//! tries to resume that have failed.

use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use kube::{Client, api::WatchParams, core::Status};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use super::{
    backoff::Backoff,
    requests::{CallError, Collection, DEADLINE, Position, timely},
};
use crate::k8s::meta::WithMetadata;

/// The server ends each watch after this long, so a longer silence is a dead connection.
const WATCH_SECONDS: u32 = 120;
/// A watch that lasts this long resets the backoff.
const STEADY_WATCH_DURATION: Duration = Duration::from_secs(5);
/// The server closes a kind's watches whenever its CRD changes. Only a quicker close is suspect.
const MIN_WATCH_DURATION: Duration = Duration::from_secs(1);
/// An expired version, a lost connection or a 429 is reported only after this many in a row.
const MAX_ROUTINE_FAILURES: u32 = 3;

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A full list begins. What it does not mention before `Synced` is gone.
    Listing,
    Listed(&'a RawValue),
    /// The list is complete as of `version`, and the watch is open.
    Synced {
        version: &'a str,
    },
    Changed(&'a RawValue),
    Deleted(&'a RawValue),
    /// What was seen so far may be out of date, until the next `Synced`.
    Failed {
        error: &'a CallError,
        /// Those reported since the last `Synced`.
        earlier_failures: u32,
    },
}

/// Reports on `collection` until the future is dropped. `retry_now` cuts a backoff short.
pub async fn follow(
    client: &Client,
    collection: &Collection,
    retry_now: &Notify,
    mut report: impl FnMut(Event<'_>),
) -> ! {
    let (mut backoff, mut earlier_failures) = (Backoff::default(), 0u32);
    loop {
        let mut relay = |event: Event<'_>| {
            if matches!(event, Event::Synced { .. }) {
                earlier_failures = 0;
            }
            report(event);
        };
        let Err(error) = list_and_watch(client, collection, &mut backoff, &mut relay).await;
        let expired = error.code() == Some(410) && backoff.failures() < MAX_ROUTINE_FAILURES;
        if expired || is_routine(&error, backoff) {
            report(Event::Listing);
        } else {
            report(Event::Failed { error: &error, earlier_failures });
            earlier_failures = earlier_failures.saturating_add(1);
        }
        let _ = timeout(backoff.after(&error), retry_now.notified()).await;
    }
}

fn is_routine(error: &CallError, backoff: Backoff) -> bool {
    let is_transient = error.is_outage() && !matches!(error, CallError::TimedOut);
    is_transient && backoff.failures() < MAX_ROUTINE_FAILURES
}

async fn list_and_watch(
    client: &Client,
    collection: &Collection,
    backoff: &mut Backoff,
    report: &mut impl FnMut(Event<'_>),
) -> Result<std::convert::Infallible, CallError> {
    report(Event::Listing);
    let listed = |object: &RawValue| {
        report(Event::Listed(object));
        Ok(())
    };
    let mut version = collection.list(client, listed).await?;
    let params = WatchParams {
        label_selector: collection.labels.clone(),
        field_selector: collection.fields.clone(),
        ..WatchParams::default().timeout(WATCH_SECONDS)
    };
    let silence = Duration::from_secs(WATCH_SECONDS.into()) + DEADLINE;
    let mut synced = false;
    loop {
        let request = if collection.metadata_only {
            collection.request().watch_metadata(&params, &version)?
        } else {
            collection.request().watch(&params, &version)?
        };
        let mut opened = None;
        let ended = async {
            let mut lines = std::pin::pin!(timely(client.request_stream(request)).await?.lines());
            opened = Some(Instant::now());
            if !synced {
                synced = true;
                report(Event::Synced { version: &version });
            }
            while let Some(line) =
                timeout(silence, lines.next()).await.map_err(|_| CallError::TimedOut)?
            {
                let line = line.map_err(|error| CallError::Unreachable(error.to_string()))?;
                version = deliver(&line, report)?;
            }
            Ok::<(), CallError>(())
        }
        .await;
        let lasted = opened.map_or(Duration::ZERO, |opened| opened.elapsed());
        if lasted >= STEADY_WATCH_DURATION {
            *backoff = Backoff::default();
        }
        match ended {
            Ok(()) if lasted >= MIN_WATCH_DURATION => {}
            Ok(()) => sleep(backoff.fail()).await,
            // Listing again is the last thing that a struggling server needs.
            Err(error) if is_routine(&error, *backoff) => sleep(backoff.after(&error)).await,
            Err(error) => return Err(error),
        }
    }
}

/// Reports one line of a watch, and returns the resource version to resume from.
fn deliver(line: &str, report: &mut impl FnMut(Event<'_>)) -> Result<String, CallError> {
    #[derive(Deserialize)]
    struct Line<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }

    let Line { r#type, object } = serde_json::from_str(line)?;
    match r#type {
        "ADDED" | "MODIFIED" => report(Event::Changed(object)),
        "DELETED" => report(Event::Deleted(object)),
        "ERROR" => {
            let status: Status = serde_json::from_str(object.get())?;
            return Err(CallError::Refused(status.boxed()));
        }
        _bookmark => {}
    }
    Ok(serde_json::from_str::<WithMetadata<Position>>(object.get())?.metadata.resource_version)
}
