//! The leader's writes of records: the seconds since the last write, and deleting old days.

use std::{sync::Arc, time::Duration};

use kube::Client;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::sleep;

use super::{history::History, metrics::Metrics};
use crate::{
    api::sharing::Per,
    client::requests::CallError,
    history::{
        figures::Figures,
        period::{self, DAY, Period},
        record::{Header, Record, Spec, day_of},
        stored,
    },
    k8s::meta::WithMetadata,
};

const DEFAULT_KEEP_DAYS: u32 = 400;
/// After each write, which keeps them under ten a minute.
const PAUSE: Duration = Duration::from_secs(7);
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// Work that goes on could be caught up later, but a report is to be at most a minute behind.
const HEARTBEAT_SECONDS: u64 = 45;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("cannot encode it: {0}")]
    Encode(#[from] std::io::Error),
}

/// The newest record, as it was last read or written.
#[derive(Clone)]
struct Latest {
    name: String,
    until: u64,
    keep_days: Option<u32>,
}

struct Recorder<'a> {
    client: &'a Client,
    history: &'a Arc<History>,
    metrics: &'a Metrics,
    /// The day on which the records were listed. Nothing once another writer may have been at them.
    listed_on: Option<u64>,
    /// The earliest first.
    records: Vec<(String, Period)>,
    latest: Option<Latest>,
    deleted_last: bool,
}

pub async fn run(client: &Client, history: &Arc<History>, metrics: &Metrics) -> ! {
    let mut recorder = Recorder {
        client,
        history,
        metrics,
        listed_on: None,
        records: Vec::new(),
        latest: None,
        deleted_last: true,
    };
    loop {
        let stepped = recorder.step().await;
        let is_failing = match &stepped {
            Ok(_) => false,
            // Another replica has written, and the next try goes on from there.
            Err(Error::Call(error)) if error.code() == Some(409) => false,
            Err(error) => {
                if metrics.recording_failing.get() == 0 {
                    tracing::warn!(cause = error.to_string(), "cannot write the record");
                }
                true
            }
        };
        metrics.recording_failing.set(is_failing.into());
        recorder.listed_on.take_if(|_| stepped.is_err());
        sleep(if matches!(stepped, Ok(false)) { LOOK_AGAIN } else { PAUSE }).await;
    }
}

impl Recorder<'_> {
    /// Makes at most one write, and says whether it did.
    async fn step(&mut self) -> Result<bool, Error> {
        let known = self.history.timeline().known().filter(|_| self.history.keep_days() != Some(0));
        let Some(known) = known else { return Ok(false) };
        if self.listed_on != Some(known.until / DAY) {
            self.list(known.until).await?;
        }
        let is_due = self.latest.as_ref().is_none_or(|latest| {
            let is_urgent = || self.history.timeline().has_release_since(latest.until);
            known.until >= latest.until + HEARTBEAT_SECONDS
                || (known.until > latest.until && is_urgent())
        });
        let kept_from = known.until.saturating_sub(u64::from(self.keep_days()) * DAY);
        // The newest says how long to keep the others, and where to go on from.
        let is_expired = self.records.len() > 1 && self.records[0].1.until <= kept_from;
        self.deleted_last = is_expired && !(is_due && self.deleted_last);
        if self.deleted_last {
            stored::delete(self.client, &self.records.remove(0).0).await?;
        } else if is_due {
            self.record(known, kept_from).await?;
        }
        Ok(self.deleted_last || is_due)
    }

    /// A stack that is deleted, or cannot be read, must not shorten it.
    fn keep_days(&self) -> u32 {
        let stored = self.latest.as_ref().and_then(|latest| latest.keep_days);
        self.history
            .keep_days()
            .filter(|days| *days > 0)
            .unwrap_or(stored.unwrap_or_default().max(DEFAULT_KEEP_DAYS))
    }

    async fn list(&mut self, now: u64) -> Result<(), CallError> {
        self.records = stored::names(self.client).await?;
        // One from a clock that was wrong would stop recording until its day.
        self.records.retain(|(_, day)| day.from <= now);
        self.latest = match self.records.last() {
            Some((name, _)) => {
                stored::get(self.client, name).await?.map(|object| Latest::of(name, &object))
            }
            None => None,
        };
        self.listed_on = Some(now / DAY);
        Ok(())
    }

    async fn record(&mut self, known: Period, kept_from: u64) -> Result<(), Error> {
        let mut live = None;
        if let Some(latest) = &mut self.latest {
            let Some(object) = stored::get(self.client, &latest.name).await? else {
                self.listed_on = None;
                return Ok(());
            };
            *latest = Latest::of(&latest.name, &object);
            live = Some((latest.name.clone(), object));
        }
        let from = self.latest.as_ref().map_or(known.from, |latest| latest.until.max(kept_from));
        let (history, keep_days) = (self.history.clone(), self.keep_days());
        // This takes a tenth of a second on a large cluster, for which the webhooks must not wait.
        let prepared = tokio::task::spawn_blocking(move || {
            prepare(&history, live, Period { from, until: known.until }, keep_days)
        })
        .await;
        let Some(write) =
            prepared.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?
        else {
            return Ok(());
        };
        stored::write(self.client, &write.name, write.version.as_deref(), &write.spec).await?;
        if write.version.is_none() {
            self.records.extend(day_of(&write.name).map(|day| (write.name.clone(), day)));
        }
        self.latest =
            Some(Latest { name: write.name, until: write.until, keep_days: Some(keep_days) });
        self.metrics.counters.add(write.added);
        Ok(())
    }
}

impl Latest {
    /// One that does not even say how far it counts is taken to count all of its day.
    fn of(name: &str, object: &RawValue) -> Self {
        let (header, day) =
            (Header::read(object).ok(), day_of(name).unwrap_or(Period { from: 0, until: 0 }));
        let until = header
            .as_ref()
            .map_or(day.until, |header| header.period().until.clamp(day.from, day.until));
        Self { name: name.to_owned(), until, keep_days: header.and_then(|header| header.keep_days) }
    }
}

struct Write {
    name: String,
    /// Nothing for a new record.
    version: Option<String>,
    spec: Spec,
    until: u64,
    added: Figures,
}

/// The write for the first day of `open` of which anything is known. `live` is the newest record.
fn prepare(
    history: &History,
    live: Option<(String, Box<RawValue>)>,
    open: Period,
    keep_days: u32,
) -> std::io::Result<Option<Write>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Versioned {
        resource_version: String,
    }
    let days = (open.from / DAY..=open.until / DAY)
        .filter_map(|day| open.within(Period::around(day * DAY, Per::Day)));
    let mut known = days.map(|period| (period, history.timeline().figures(period)));
    let Some((period, (added, watched_seconds))) =
        known.find(|(_, (figures, watched))| *watched > 0 || !figures.held.is_empty())
    else {
        return Ok(None);
    };

    let mut name = period::date(period.from).to_string();
    let (mut version, mut record) =
        (None, Record { period, watched_seconds: 0, keep_days: None, figures: Figures::default() });
    if let Some((live_name, object)) = live.filter(|(live_name, _)| live_name.starts_with(&name)) {
        match Record::read(&live_name, &object) {
            Ok(read) => {
                version = Some(
                    serde_json::from_str::<WithMetadata<Versioned>>(object.get())?
                        .metadata
                        .resource_version,
                );
                (name, record) = (live_name, read);
            }
            // It may yet be mended, so it stays. Every replica would choose this name for the rest of the day.
            Err(problem) => {
                tracing::warn!(
                    record = live_name,
                    problem,
                    "a record is damaged; going on in another"
                );
                name = period::timestamp(period.from).strftime("%Y-%m-%d-%H%M%S").to_string();
            }
        }
    }
    record.period.until = period.until;
    record.watched_seconds += watched_seconds;
    record.keep_days = Some(keep_days);
    record.figures.add(added.clone());
    Ok(Some(Write { name, version, spec: record.into_spec()?, until: period.until, added }))
}
