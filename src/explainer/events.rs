//! An Event for each wait and for each change of its cause. Only the leader writes them.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

use futures::{StreamExt, stream};
use kube::{
    Client,
    api::{Patch, PatchParams},
};
use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep;

use super::{
    metrics::Metrics,
    notices::{ByUid, Notice, Notices},
};
use crate::{
    api::names::EXPLAINER,
    client::{
        backoff::Backoff,
        requests::{CallError, Collection, call},
    },
    explain::forecast::Outlook,
    k8s::meta::{Named, Owner, time},
};

const CONTROLLER: &str = "queue-steward.io/explainer";
/// Most jobs get quota and nodes within it, and need no word.
const GRACE: Duration = Duration::from_secs(5);
/// The API server keeps an Event for an hour, unless it is set up otherwise.
const RENEW_AFTER: Duration = Duration::from_mins(30);
const RETRY_AFTER: Duration = Duration::from_mins(1);
/// This many at most are written, and then a second passes.
const BATCH: usize = 50;

/// The latest Event about one object.
struct Written {
    name: String,
    renew_at: SystemTime,
}

pub async fn record(client: &Client, notices: &Notices, metrics: &Metrics) -> ! {
    let mut backoff = Backoff::default();
    let mut written = loop {
        match already_written(client).await {
            Ok(written) => break written,
            Err(error) => {
                tracing::warn!(cause = error.to_string(), "cannot read the earlier Events");
                sleep(backoff.after(&error)).await;
            }
        }
    };
    loop {
        let due = notices
            .lock()
            .as_ref()
            .map(|all| next_batch(all, &mut written, metrics))
            .unwrap_or_default();
        let mut results = stream::iter(due)
            .map(|notice| async { (write(client, &notice).await, notice) })
            .buffered(8);
        while let Some((result, notice)) = results.next().await {
            if let Err(error) = &result {
                tracing::warn!(cause = error.to_string(), "cannot record an Event");
            }
            metrics.count_event(result.is_ok());
            let renew_at =
                SystemTime::now() + if result.is_ok() { RENEW_AFTER } else { RETRY_AFTER };
            written.insert(notice.uid.clone(), Written { name: name_for(&notice), renew_at });
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// The hopeless first, then what has not been told at all, and the longest waiting first.
fn next_batch(
    all: &ByUid,
    written: &mut HashMap<String, Written>,
    metrics: &Metrics,
) -> Vec<Notice> {
    written.retain(|uid, _| all.contains_key(uid));
    let now = SystemTime::now();
    let is_told = |notice: &Notice| {
        written
            .get(&notice.uid)
            .is_some_and(|last| last.renew_at > now && last.name == name_for(notice))
    };
    let mut due: Vec<_> = all.values().filter(|(notice, _)| !is_told(notice)).collect();
    metrics.set_events_pending(due.len());
    due.retain(|(_, since)| since.elapsed() >= GRACE);
    due.sort_by_cached_key(|(notice, since)| {
        (notice.outlook != Outlook::WillNotHelp, written.contains_key(&notice.uid), *since)
    });
    due.into_iter().take(BATCH).map(|(notice, _)| notice.clone()).collect()
}

/// The same on every replica, so that two which both believe they lead write one Event.
fn name_for(notice: &Notice) -> String {
    format!("{:.200}.{:016x}", notice.key.name, notice.cause)
}

async fn write(client: &Client, notice: &Notice) -> Result<(), CallError> {
    let Notice { key, api_version, kind, uid, reason, outlook, message, .. } = notice;
    let (name, now) =
        (name_for(notice), humantime::format_rfc3339_seconds(SystemTime::now()).to_string());
    // In `events.k8s.io` a message cannot be changed, and a renewal would keep the old numbers.
    let event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name},
        "involvedObject": {"apiVersion": api_version, "kind": kind, "namespace": key.namespace, "name": key.name, "uid": uid},
        "type": if *outlook == Outlook::WillNotHelp { "Warning" } else { "Normal" },
        "reason": reason,
        "message": message,
        "count": 1,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "source": {"component": CONTROLLER},
        "reportingComponent": CONTROLLER,
    });
    let events = Collection::new("v1", "events").within(Some(&key.namespace));
    let request = events.request().patch(
        &name,
        &PatchParams::apply(EXPLAINER).force(),
        &Patch::Apply(event),
    )?;
    call(client, request).await.map(drop)
}

/// By the object's UID. A new leader goes on from these.
async fn already_written(client: &Client) -> Result<HashMap<String, Written>, CallError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Event {
        metadata: Named,
        involved_object: Owner,
        last_timestamp: Option<String>,
    }
    let ours = Collection {
        fields: Some(format!("reportingComponent={CONTROLLER}")),
        ..Collection::new("v1", "events")
    };
    let mut written = HashMap::<_, Written>::new();
    let listed = ours.list(client, |json| {
        let Event { metadata, involved_object, last_timestamp } = serde_json::from_str(json.get())?;
        // Others can write Events too, with any time in them.
        let at = time(last_timestamp.as_deref()).filter(|at| *at < SystemTime::now() + RETRY_AFTER);
        let renew_at = at.unwrap_or(SystemTime::UNIX_EPOCH) + RENEW_AFTER;
        if written.get(&involved_object.uid).is_none_or(|known| known.renew_at < renew_at) {
            written.insert(involved_object.uid, Written { name: metadata.name, renew_at });
        }
        Ok(())
    });
    listed.await?;
    Ok(written)
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::{
        explain::diagnose::finding::Reason,
        k8s::meta::{Key, Name},
    };

    fn waiting(uid: &str, outlook: Outlook, seconds: u64) -> (String, (Notice, Instant)) {
        let [api_version, kind, queue] = ["batch/v1", "Job", "main"].map(Name::from_ref);
        let (key, reason, message) =
            (Key::new("team", uid), Reason::WaitingForQuota, String::new());
        let notice = Notice {
            key,
            api_version,
            kind,
            uid: uid.to_owned(),
            queue,
            reason,
            outlook,
            cause: 1,
            message,
        };
        (uid.to_owned(), (notice, Instant::now() - Duration::from_secs(seconds)))
    }

    fn batch(all: &ByUid, written: &mut HashMap<String, Written>) -> Vec<String> {
        next_batch(all, written, &Metrics::default()).into_iter().map(|notice| notice.uid).collect()
    }

    #[test]
    fn a_batch_is_bounded_begins_with_the_hopeless_and_leaves_out_a_wait_that_has_just_begun() {
        let mut all: ByUid =
            (0..200).map(|number| waiting(&number.to_string(), Outlook::WillHelp, 20)).collect();
        all.extend([
            waiting("hopeless", Outlook::WillNotHelp, 10),
            waiting("new", Outlook::WillNotHelp, 0),
        ]);

        let batch = batch(&all, &mut HashMap::new());

        assert_eq!(
            (batch.len(), batch[0].as_str(), batch.contains(&"new".to_owned())),
            (50, "hopeless", false)
        );
    }

    #[test]
    fn an_event_is_written_again_only_for_another_cause_or_before_it_expires() {
        let all = ByUid::from([waiting("a", Outlook::WillHelp, 20)]);
        let (name, now) = (name_for(&all["a"].0), SystemTime::now());
        let is_due = |name: &str, renew_at| {
            let written = Written { name: name.to_owned(), renew_at };
            !batch(&all, &mut HashMap::from([("a".to_owned(), written)])).is_empty()
        };

        let due = [
            is_due(&name, now + RENEW_AFTER),
            is_due("a.other", now + RENEW_AFTER),
            is_due(&name, now),
        ];

        assert_eq!(due, [false, true, true]);
    }
}
