//! Kueue's own configuration file, in the config API's v1beta1 and v1beta2.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::kueue::mapping::Cel;

/// The fields of a section that we have no translation for.
pub type Rest = BTreeMap<String, Value>;

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a Kueue Configuration")]
pub struct File {
    pub api_version: Option<String>,
    pub manage_jobs_without_queue_name: Option<bool>,
    pub wait_for_pods_ready: Option<WaitForPodsReady>,
    pub integrations: Option<Integrations>,
    pub fair_sharing: Option<FairSharing>,
    pub admission_fair_sharing: Option<AdmissionFairSharing>,
    pub multi_kueue: Option<MultiKueue>,
    pub resources: Option<Resources>,
    #[serde(flatten)]
    pub rest: Rest,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WaitForPodsReady {
    pub enable: Option<bool>,
    pub block_admission: Option<bool>,
    pub timeout: Option<Seconds>,
    pub recovery_timeout: Option<Seconds>,
    pub requeuing_strategy: Option<Requeuing>,
    #[serde(flatten)]
    pub rest: Rest,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Requeuing {
    pub timestamp: Option<String>,
    pub backoff_limit_count: Option<i64>,
    pub backoff_base_seconds: Option<i64>,
    pub backoff_max_seconds: Option<i64>,
    #[serde(flatten)]
    pub rest: Rest,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Integrations {
    pub frameworks: Option<Vec<String>>,
    pub external_frameworks: Option<Vec<String>>,
    pub label_keys_to_copy: Option<Vec<String>>,
    #[serde(flatten)]
    pub rest: Rest,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FairSharing {
    pub enable: Option<bool>,
    pub preemption_strategies: Option<Vec<String>>,
    #[serde(flatten)]
    pub rest: Rest,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionFairSharing {
    pub usage_half_life_time: Option<Seconds>,
    pub usage_sampling_interval: Option<Seconds>,
    pub resource_weights: Option<BTreeMap<String, serde_json::Number>>,
    #[serde(flatten)]
    pub rest: Rest,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MultiKueue {
    pub external_frameworks: Option<Vec<Named>>,
    #[serde(flatten)]
    pub rest: Rest,
}

#[derive(Debug, Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resources {
    pub device_class_mappings: Option<Vec<FileMapping>>,
    #[serde(flatten)]
    pub rest: Rest,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileMapping {
    pub name: String,
    pub device_class_names: Vec<String>,
    pub sources: Option<Vec<FileSource>>,
}

#[derive(Debug, Deserialize)]
pub struct FileSource {
    pub counter: Option<FileCounter>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileCounter {
    pub name: String,
    pub driver: String,
    pub device_selector: Option<FileSelector>,
}

#[derive(Debug, Deserialize)]
pub struct FileSelector {
    pub cel: Option<Cel>,
}

/// A duration such as `1h30m`, rounded up.
#[derive(Clone, Copy, Debug)]
pub struct Seconds(pub i64);

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A visitor's error has the line of the value; one raised afterwards has the section's.
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = Seconds;
            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a duration such as 5m or 1h30m")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Seconds, E> {
                let duration = humantime::parse_duration(text)
                    .map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))?;
                Ok(Seconds(
                    duration.as_nanos().div_ceil(1_000_000_000).try_into().unwrap_or(i64::MAX),
                ))
            }
        }
        deserializer.deserialize_str(Visitor)
    }
}
