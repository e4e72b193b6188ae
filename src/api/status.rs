//! The status of a `DataScienceStack`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::names::KUEUE_OPERATOR;
use crate::k8s::release::Release;

// What is stored is text rather than our enums, so that any release can read any other's status.

/// What queue-steward found and decided.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StackStatus {
    /// The generation of the spec that this status answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The installed operators that decisions depend on.
    #[serde(default)]
    pub operators: Vec<OperatorStatus>,
    /// The job frameworks in force in the Kueue resource.
    #[serde(default)]
    pub frameworks: Vec<String>,
    /// Why each setting is what it is. Long runs are summarised; `queue-steward plan` lists them all.
    #[serde(default)]
    pub decisions: Vec<Decision>,
    /// Ready, KueueConfigured, KueueAvailable, DevicesMapped, QueuesReady, and one for each Managed component.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

impl StackStatus {
    pub(crate) fn kueue_operator(&self) -> Option<Release> {
        let operator = self.operators.iter().find(|it| it.name == KUEUE_OPERATOR)?;
        Release::parse(&operator.version)
    }

    /// Why a setting such as `framework/TrainJob` was not written.
    pub(crate) fn objection(&self, subject: &str) -> Option<&Decision> {
        let objections = [Outcome::Withheld, Outcome::Conflict].map(|it| it.to_string());
        self.decisions.iter().find(|it| it.subject == subject && objections.contains(&it.outcome))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OperatorStatus {
    /// The name with which its ClusterServiceVersions begin.
    pub name: String,
    /// The version that counts, or "unknown".
    pub version: String,
    /// Where it is installed.
    pub namespace: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    /// What was considered, such as framework/TrainJob or mapping/gpu.memory.
    pub subject: String,
    /// Enabled, Withheld, Fallback or Conflict.
    pub outcome: String,
    /// The cause, as one word.
    pub reason: String,
    /// What was found, and what would change the outcome.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What the condition is about.
    pub r#type: String,
    /// Whether it holds.
    pub status: Truth,
    /// The cause, as one word.
    #[serde(default)]
    pub reason: String,
    /// The cause, for people.
    #[serde(default)]
    pub message: String,
    /// The generation of the spec that this answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the status last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Truth {
    True,
    False,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Enabled,
    Withheld,
    Fallback,
    Conflict,
}

/// `docs/troubleshooting.md` has a row for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Default,
    Requested,
    Discovered,
    Retained,
    InStep,
    Removed,

    KueueOperatorNotInstalled,
    VersionTooOld,
    VersionUnknown,
    NotInSchema,
    DependencyMissing,
    DisabledByUser,
    DRAUnavailable,
    CountersUnsupported,
    InvalidSelector,
    OwnedByOther,
    LimitExceeded,
    InvalidLegacyConfig,
    WouldDisrupt,
    Drift,

    WouldStopKueue,
    SelectorUnchecked,
    CountUnknown,
    NotCovered,
    NamespaceNotSelected,
    NameTaken,
    GroupTooWide,
    Terminating,
    ReadFailed,
    WriteFailed,
    KueueDegraded,
    KueueUnavailable,
    NotReported,
    UnknownField,
    UnknownResource,
    Pending,
}

macro_rules! display_as_variant_name {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&format!("{self:?}"))
            }
        }
    )*};
}
display_as_variant_name!(Truth, Outcome, Reason);
