//! Events, in `v1` and in `events.k8s.io/v1`.

use serde::Deserialize;

use super::{json::or_default, meta::Owner};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    #[serde(alias = "regarding")]
    pub involved_object: Owner,
    pub reason: String,
    #[serde(alias = "note")]
    pub message: String,
    #[serde(alias = "deprecatedLastTimestamp")]
    last_timestamp: Option<String>,
    event_time: Option<String>,
    #[serde(deserialize_with = "or_default")]
    series: Series,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Series {
    last_observed_time: Option<String>,
}

impl Event {
    /// When it last happened, to the second and without the zone, which is UTC.
    pub fn time(&self) -> &str {
        let times = [&self.series.last_observed_time, &self.last_timestamp, &self.event_time];
        times.into_iter().flatten().find_map(|time| time.get(..19)).unwrap_or_default()
    }
}
