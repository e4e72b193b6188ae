//! The stack's settings for flavors, capacity, teams and priorities.

use std::{borrow::Cow, fmt, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{
    k8s::{json::or_default, quantity::Quantity},
    kueue::mapping::{QUALIFIED_NAME, SUBDOMAIN},
};

const TEAM_LABEL: &str = "queue-steward.io/team";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.topology) || size(self.topology) == 0 || !has(self.by) || self.by == 'Pool'",
    "message": "topology needs by: Pool",
}, {
    "rule": "!has(self.labels) || size(self.labels) == 0 || !has(self.by) || self.by == 'Pool'",
    "message": "labels needs by: Pool",
}]))]
pub struct Flavors {
    /// One flavor for each Pool of nodes, with its own cpu and memory; for each accelerator Model; or for each Vendor. The default is Pool wherever labels tell the pools apart, and Vendor elsewhere.
    pub by: Option<FlavorsBy>,
    /// A node label that names the accelerator model. It is tried before the built-in ones.
    #[schemars(length(max = 253), regex(pattern = QUALIFIED_NAME))]
    pub model_label: Option<String>,
    /// More node labels that tell pools apart. Pool only.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 7), inner(length(max = 253), regex(pattern = QUALIFIED_NAME)))]
    pub labels: Vec<String>,
    /// Node labels, widest first, by which Kueue places each job before it admits it. Pool only.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(max = 253), regex(pattern = QUALIFIED_NAME)))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, a == b))",
        "message": "a topology level cannot be named twice",
    }, {
        "rule": "!('kubernetes.io/hostname' in self) || self[size(self) - 1] == 'kubernetes.io/hostname'",
        "message": "kubernetes.io/hostname must be the last level of topology",
    }]))]
    pub topology: Vec<String>,
}

impl Flavors {
    /// Nothing where the stack leaves the choice to us.
    pub(crate) fn asked_by(&self) -> Option<FlavorsBy> {
        let needs_pools = !self.labels.is_empty() || !self.topology.is_empty();
        self.by.or(needs_pools.then_some(FlavorsBy::Pool))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum FlavorsBy {
    #[default]
    Vendor,
    Model,
    Pool,
}

impl FlavorsBy {
    pub(crate) fn is_vendor(&self) -> bool {
        *self == Self::Vendor
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Capacity {
    /// Take the requests of its DaemonSets off each node; true if not set.
    pub subtract_daemon_sets: Option<bool>,
    /// Count a cordoned or unready node only for what admitted work still holds on it; true if not set.
    pub subtract_unavailable: Option<bool>,
    /// Count a MachineSet, MachineDeployment or NodePool that autoscales at its maximum size; true if not set.
    pub follow_autoscalers: Option<bool>,
    /// How long a loss must last before quota falls, such as 90s or 10m. The default is 10m, or 0s with neither sharing nor subtractUnavailable.
    pub loss_delay: Option<Delay>,
}

impl Capacity {
    pub fn subtracts_daemon_sets(&self) -> bool {
        self.subtract_daemon_sets.unwrap_or(true)
    }

    pub fn subtracts_unavailable(&self) -> bool {
        self.subtract_unavailable.unwrap_or(true)
    }

    pub fn follows_autoscalers(&self) -> bool {
        self.follow_autoscalers.unwrap_or(true)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sharing {
    /// Whether a team preempts those who borrow its share: Never, LowerPriority or Any.
    pub reclaim: Reclaim,
    /// The namespace label whose value names the team; queue-steward.io/team if not set.
    #[schemars(length(max = 253), regex(pattern = QUALIFIED_NAME))]
    pub namespace_label: Option<String>,
    /// Each team gets a ClusterQueue of its name. The default queue has what is left.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub teams: Vec<Team>,
}

impl Sharing {
    pub fn namespace_label(&self) -> &str {
        self.namespace_label.as_deref().unwrap_or(TEAM_LABEL)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Reclaim {
    Never,
    LowerPriority,
    Any,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.limit) || double(self.limit.replace('%', '')) >= double(self.share.replace('%', ''))",
    "message": "limit cannot be below share",
}]))]
pub struct Team {
    /// The name of its ClusterQueue, and the value of its namespaces' label.
    #[schemars(length(max = 63), regex(pattern = SUBDOMAIN))]
    pub name: String,
    /// Its part of each pool, such as 12.5%.
    pub share: Percent,
    /// The most that it may use, with borrowing.
    pub limit: Option<Percent>,
    /// Whether others may borrow what it leaves idle; true if not set.
    pub lend: Option<bool>,
    /// Amounts that replace the share.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub guarantees: Vec<Guarantee>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Guarantee {
    /// Such as nvidia.com/gpu.
    #[schemars(length(max = 253), regex(pattern = QUALIFIED_NAME))]
    pub resource: String,
    /// Without it, the amount is spread over the flavors in proportion.
    #[schemars(length(max = 253), regex(pattern = SUBDOMAIN))]
    pub flavor: Option<String>,
    /// The team's nominal quota.
    #[schemars(schema_with = "quantity")]
    pub amount: Quantity,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Priorities {
    /// Whether a waiting job preempts lower ones of its own queue: Never or LowerPriority.
    pub preempt: Preempt,
    /// Each becomes a WorkloadPriorityClass.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub classes: Vec<PriorityClass>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Preempt {
    Never,
    LowerPriority,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PriorityClass {
    /// What jobs put in their kueue.x-k8s.io/priority-class label.
    #[schemars(length(max = 63), regex(pattern = SUBDOMAIN))]
    pub name: String,
    /// Higher goes first. A job with no class has 0.
    #[schemars(range(min = i32::MIN, max = i32::MAX))]
    pub value: i32,
}

pub(super) fn quantity(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "minimum": 0,
        "maxLength": 64,
        "pattern": r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,4})?$",
    })
}

/// A type that is written as a string of one form.
macro_rules! written_as {
    ($name:ident, $longest:literal, $pattern:literal) => {
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "maxLength": $longest, "pattern": $pattern})
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    };
}

/// In millionths of the whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Percent(u32);
written_as!(Percent, 9, r"^(100(\.0{1,4})?|[0-9]{1,2}(\.[0-9]{1,4})?)%$");

impl Percent {
    pub const ALL: Self = Self(1_000_000);

    /// Its weight against [`Self::ALL`]'s.
    pub(crate) fn weight(self) -> Quantity {
        Quantity::units(self.0.into())
    }
}

impl std::iter::Sum for Percent {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        Self(parts.fold(0, |sum, part| sum.saturating_add(part.0)))
    }
}

impl TryFrom<String> for Percent {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let number = text.strip_suffix('%').and_then(|number| number.parse::<f64>().ok());
        let number = number.filter(|number| (0.0..=100.0).contains(number));
        number
            .map(|number| Self((number * 1e4).round() as u32))
            .ok_or_else(|| format!("{text:?} is not a percentage such as 12.5%"))
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}%", f64::from(self.0) / 1e4))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Delay(pub Duration);
written_as!(Delay, 32, r"^([0-9]{1,6}(ms|s|m|h))+$");

impl TryFrom<String> for Delay {
    type Error = humantime::DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_duration(&text).map(Self)
    }
}

impl fmt::Display for Delay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0.as_millis();
        let units = [(3_600_000, "h"), (60_000, "m"), (1000, "s")];
        let whole = units.into_iter().find(|(size, _)| millis > 0 && millis.is_multiple_of(*size));
        let (size, unit) = whole.unwrap_or((1, "ms"));
        write!(f, "{}{unit}", millis / size)
    }
}
