//! Kueue's own configuration file, in the config API's v1beta1 and v1beta2.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::kueue::configuration::FileMapping;

/// The fields of a section that we have no translation for.
pub type Rest = BTreeMap<String, Value>;

/// Every field of a section is optional, and those that it does not declare are kept in `rest`.
macro_rules! sections {
    ($($(#[$attribute:meta])* $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Debug, Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        $(#[$attribute])*
        pub struct $name {
            $(pub $field: Option<$type>,)*
            #[serde(flatten)]
            pub rest: Rest,
        }
    )*};
}

sections! {
    #[serde(expecting = "a Kueue Configuration")]
    File {
        api_version: String,
        manage_jobs_without_queue_name: bool,
        wait_for_pods_ready: WaitForPodsReady,
        integrations: Integrations,
        fair_sharing: FairSharing,
        admission_fair_sharing: AdmissionFairSharing,
        multi_kueue: MultiKueue,
        resources: Resources,
    }
    WaitForPodsReady {
        enable: bool,
        block_admission: bool,
        timeout: Seconds,
        recovery_timeout: Seconds,
        requeuing_strategy: Requeuing,
    }
    Requeuing {
        timestamp: String,
        backoff_limit_count: i64,
        backoff_base_seconds: i64,
        backoff_max_seconds: i64,
    }
    Integrations {
        frameworks: Vec<String>,
        external_frameworks: Vec<String>,
        label_keys_to_copy: Vec<String>,
    }
    FairSharing { enable: bool, preemption_strategies: Vec<String> }
    AdmissionFairSharing {
        usage_half_life_time: Seconds,
        usage_sampling_interval: Seconds,
        resource_weights: BTreeMap<String, serde_json::Number>,
    }
    MultiKueue { external_frameworks: Vec<Named> }
    Resources { device_class_mappings: Vec<FileMapping> }
}

#[derive(Debug, Deserialize)]
pub struct Named {
    pub name: String,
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
