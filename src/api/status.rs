//! The status of a `DataScienceStack`.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{names::KUEUE_OPERATOR, values::Percent};
use crate::k8s::{quantity::Quantity, release::Release};

// What is stored is text rather than our enums, so that any release can read any other's status.
// A status in a file may have been trimmed, so reading it needs fewer fields than the schema does.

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
    /// The job frameworks in force in Kueue.
    #[serde(default)]
    pub frameworks: Vec<String>,
    /// How the quota of each flavor and resource comes about, over all the ClusterQueues that queue-steward keeps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quota: Vec<QuotaStatus>,
    /// Each team's nominal quota.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub teams: Vec<TeamStatus>,
    /// Each department's nominal quota.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub departments: Vec<DepartmentStatus>,
    /// The columns of `kubectl get -o wide`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
    /// The last spec.components.kueue that had no unknown field, as JSON. It stays in force while the spec has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_good_settings: Option<String>,
    /// Why each setting is what it is. Long runs are summarised; `queue-steward plan -v` lists them all.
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

    pub(crate) fn budgets(&self) -> impl Iterator<Item = &BudgetStatus> {
        self.teams.iter().flat_map(|team| &team.budgets)
    }

    /// Why a setting such as `framework/TrainJob` was not written.
    pub(crate) fn objection(&self, subject: &str) -> Option<&Decision> {
        let objections = [Outcome::Withheld, Outcome::Conflict].map(|it| it.to_string());
        self.decisions.iter().find(|it| it.subject == subject && objections.contains(&it.outcome))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// The first few accelerators that quota counts, over all flavors, such as "16 nvidia.com/gpu".
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub accelerators: String,
    /// The names of the first few teams.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub teams: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuotaStatus {
    /// The ResourceFlavor.
    pub flavor: String,
    /// Such as nvidia.com/gpu.
    pub resource: String,
    /// What the flavor's nodes offer.
    #[schemars(with = "String")]
    pub allocatable: Quantity,
    /// Less what their DaemonSets request.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "String")]
    pub daemon_sets: Quantity,
    /// Less what is free on cordoned and unready nodes.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "String")]
    pub unavailable: Quantity,
    /// Plus what autoscalers can add.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "String")]
    pub scalable: Quantity,
    /// Plus what has been lost for less than lossDelay, or cannot be counted now.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "String")]
    pub delayed: Quantity,
    /// When the latest of those losses began, so that a restart does not begin lossDelay again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub delayed_since: Option<Time>,
    /// Plus what minimumQuota adds.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "String")]
    pub minimum: Quantity,
    /// Less what running work holds under another flavor. Negative in the flavor that is given quota for such work.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "String")]
    pub draining: Quantity,
    /// Less the quota of ClusterQueues that are not ours.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "String")]
    pub other_queues: Quantity,
    /// The nominal quota.
    #[schemars(with = "String")]
    pub quota: Quantity,
}

impl QuotaStatus {
    /// Each term of the sum: its field's name, whether it adds, and its amount.
    pub(crate) fn terms(&self) -> [(&'static str, bool, Quantity); 8] {
        [
            ("allocatable", true, self.allocatable),
            ("daemonSets", false, self.daemon_sets),
            ("unavailable", false, self.unavailable),
            ("scalable", true, self.scalable),
            ("delayed", true, self.delayed),
            ("minimum", true, self.minimum),
            ("draining", false, self.draining),
            ("otherQueues", false, self.other_queues),
        ]
    }

    /// The hardware that the quota stands for.
    pub(crate) fn capacity(&self) -> Quantity {
        self.allocatable - self.daemon_sets - self.unavailable + self.scalable + self.delayed
    }

    pub(crate) fn sum(&self) -> Quantity {
        (self.capacity() + self.minimum - self.draining - self.other_queues).min(Quantity::MAX)
    }
}

fn is_zero(amount: &Quantity) -> bool {
    amount.is_zero()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TeamStatus {
    /// The team, and its ClusterQueue.
    pub name: String,
    /// How many managed namespaces it has.
    #[schemars(with = "i64")]
    pub namespaces: usize,
    /// By resource, over all flavors. Accelerators, cpu and memory, up to 16 in all.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    pub quota: BTreeMap<String, Quantity>,
    /// The department in whose Cohort its queue is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub department: Option<String>,
    /// Under fairSharing.betweenTeams, its weight when busy teams split idle hardware.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub fair_share: Option<Percent>,
    /// The next time that one of its guarantees begins or ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_change: Option<GuaranteeChange>,
    /// What is left of its budgets, while their records can be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<BudgetStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BudgetStatus {
    /// Whose budget it is.
    pub team: String,
    /// Such as nvidia.com/gpu.
    pub resource: String,
    /// Day, Week or Month.
    pub per: String,
    /// The budget.
    pub hours: f64,
    /// What the team has held in this period.
    pub used_hours: f64,
    /// Zero once it is spent.
    pub left_hours: f64,
    /// When the period ends.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub until: Time,
}

impl BudgetStatus {
    pub(crate) const TITLES: [&str; 6] =
        ["BUDGET OF", "RESOURCE", "PER", ">HOURS", ">LEFT", "UNTIL"];

    pub(crate) fn is_spent(&self) -> bool {
        self.left_hours <= 0.0
    }

    /// As a row under [`Self::TITLES`].
    pub(crate) fn cells(&self) -> [String; 6] {
        let left =
            if self.is_spent() { "spent".to_owned() } else { format!("{:.1}", self.left_hours) };
        [
            self.team.clone(),
            self.resource.clone(),
            self.per.to_lowercase(),
            self.hours.to_string(),
            left,
            self.until.0.to_string(),
        ]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GuaranteeChange {
    /// When it happens.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub at: Time,
    /// Whose guarantee it is.
    pub team: String,
    /// Begins or Ends.
    pub change: String,
    /// What is guaranteed, such as "2 nodes of nvidia-h100".
    pub guarantee: String,
}

impl GuaranteeChange {
    /// As a row of a calendar.
    pub(crate) fn cells(&self) -> [String; 4] {
        [
            self.at.0.to_string(),
            self.team.clone(),
            self.guarantee.clone(),
            self.change.to_lowercase(),
        ]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DepartmentStatus {
    /// The department, and its Cohort.
    pub name: String,
    /// How many teams it has.
    #[schemars(with = "i64")]
    pub teams: usize,
    /// The sum of its teams' quota.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    pub quota: BTreeMap<String, Quantity>,
    /// The most that they may use together, if it has a limit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub limit: BTreeMap<String, Quantity>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(!default)]
pub struct OperatorStatus {
    /// The name with which its ClusterServiceVersions begin, or "kueue" for a Kueue without kueue-operator.
    pub name: String,
    /// The version that counts, or "unknown".
    pub version: String,
    /// Where it is installed.
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(!default)]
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

impl Decision {
    pub(crate) fn is_enabled(&self) -> bool {
        self.outcome == Outcome::Enabled.to_string()
    }

    /// Whether the two differ in their subjects and messages at most.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        (&self.outcome, &self.reason) == (&other.outcome, &other.reason)
    }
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

/// `docs/reference/reasons.md` has a row for each.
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
    MultipleKueues,
    InvalidKueueConfig,
    Draining,
    Delayed,
    Tainted,
    WouldStrand,
    Overcommitted,
    RoundsToZero,
    TeamUnknown,
    BelowOneNode,
    NoUsableNodes,
    LabelMissing,
    Untainted,
    CountedTwice,
    WebhooksOff,
    BudgetSpent,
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
