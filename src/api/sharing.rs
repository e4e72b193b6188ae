//! The stack's `sharing`: teams, their departments, and what each may use.

use std::fmt;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    names::TEAM_LABEL,
    values::{Percent, RunTime, quantity, time},
};
use crate::{
    k8s::{json::or_default, quantity::Quantity},
    kueue::mapping::{QUALIFIED_NAME, SUBDOMAIN},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.teams) || self.teams.all(t, !has(t.department) || (has(self.departments) && self.departments.exists(d, d.name == t.department)))",
    "message": "teams[].department must be the name of one of departments",
}, {
    "rule": "!has(self.teams) || !has(self.departments) || self.departments.all(d, self.teams.all(t, t.name != d.name))",
    "message": "departments[].name cannot be the name of a team",
}, {
    // Percentages have four decimals, and a sum of doubles may be a little too large.
    "rule": "!has(self.teams) || size(self.teams) == 0 || !has(self.departments) || self.departments.all(d, !has(d.limit) || double(d.limit.replace('%', '')) + 0.00005 >= self.teams.map(t, has(t.department) && t.department == d.name ? double(t.share.replace('%', '')) : 0.0).sum())",
    "message": "departments[].limit cannot be below the shares of its teams",
}, {
    "rule": "!has(self.maxRunTime) || self.maxRunTime.matches('[1-9]')",
    "message": "maxRunTime cannot be zero",
}]))]
pub struct Sharing {
    /// Whether a team preempts those who borrow its share: Never, LowerPriority or Any.
    pub reclaim: Reclaim,
    /// The namespace label whose value names the team; queue-steward.io/team if not set.
    #[schemars(length(max = 253), regex(pattern = QUALIFIED_NAME))]
    pub namespace_label: Option<String>,
    /// Divide each accelerator pool by nodes, and not by devices; false if not set.
    pub whole_nodes: Option<bool>,
    /// Kueue's two kinds of fair sharing. Turning one on or off restarts Kueue.
    pub fair_sharing: Option<FairSharing>,
    /// How long a new job may hold quota in any of these queues, such as 72h. Services and notebooks have no limit.
    pub max_run_time: Option<RunTime>,
    /// Groups of teams. Each becomes a Cohort of its name.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub departments: Vec<Department>,
    /// Each team gets a ClusterQueue of its name. The default queue has what is left.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub teams: Vec<Team>,
}

impl Sharing {
    pub fn namespace_label(&self) -> &str {
        self.namespace_label.as_deref().unwrap_or(TEAM_LABEL)
    }

    pub(crate) fn teams_of<'a>(&'a self, department: &'a str) -> impl Iterator<Item = &'a Team> {
        self.teams.iter().filter(move |team| team.department.as_deref() == Some(department))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Reclaim {
    Never,
    LowerPriority,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FairSharing {
    /// Busy teams split idle hardware in proportion to their shares, whoever came first; false if not set.
    pub between_teams: Option<bool>,
    /// In a team, a namespace that has used little goes before one that has used much; false if not set.
    pub within_teams: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Department {
    /// The name of its Cohort.
    #[schemars(length(max = 63), regex(pattern = SUBDOMAIN))]
    pub name: String,
    /// The most that its teams may use together, with borrowing.
    pub limit: Option<Percent>,
    /// Whether teams outside it may borrow what its teams leave idle; true if not set.
    pub lend: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.limit) || double(self.limit.replace('%', '')) >= double(self.share.replace('%', ''))",
    "message": "limit cannot be below share",
}, {
    "rule": "!has(self.maxRunTime) || self.maxRunTime.matches('[1-9]')",
    "message": "maxRunTime cannot be zero",
}]))]
pub struct Team {
    /// The name of its ClusterQueue, and the value of its namespaces' label.
    #[schemars(length(max = 63), regex(pattern = SUBDOMAIN))]
    pub name: String,
    /// The name of one of the departments.
    #[schemars(length(max = 63), regex(pattern = SUBDOMAIN))]
    pub department: Option<String>,
    /// Its part of each pool, such as 12.5%.
    pub share: Percent,
    /// The most that it may use, with borrowing.
    pub limit: Option<Percent>,
    /// Whether others may borrow what it leaves idle; true if not set.
    pub lend: Option<bool>,
    /// How long its new jobs may hold quota, in the place of sharing.maxRunTime.
    pub max_run_time: Option<RunTime>,
    /// Amounts that replace the share.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub guarantees: Vec<Guarantee>,
    /// Once it has spent one, it borrows no more of that resource until the period ends.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub budgets: Vec<Budget>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Budget {
    /// Such as nvidia.com/gpu.
    #[schemars(length(max = 253), regex(pattern = QUALIFIED_NAME))]
    pub resource: String,
    /// Amount times hours, over all flavors, borrowed or not. Memory is in GiB-hours.
    #[schemars(range(min = 1, max = i32::MAX), with = "i32")]
    pub hours: u32,
    /// Day, Week or Month, in UTC. A week begins on Monday.
    pub per: Per,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Per {
    Day,
    Week,
    Month,
}

impl Team {
    pub(crate) fn guarantees_at(&self, time: Timestamp) -> impl Iterator<Item = &Guarantee> {
        self.guarantees.iter().filter(move |guarantee| {
            guarantee.from.as_ref().is_none_or(|from| from.0 <= time)
                && guarantee.until.as_ref().is_none_or(|until| time < until.0)
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.nodes) || has(self.flavor)",
    "message": "nodes needs flavor",
}, {
    "rule": "has(self.nodes) ? !has(self.resource) && !has(self.amount) : has(self.resource) && has(self.amount)",
    "message": "give either resource and amount, or nodes",
}, {
    "rule": "!has(self.from) || !has(self.until) || self.from < self.until",
    "message": "until must be after from",
}]))]
pub struct Guarantee {
    /// Such as nvidia.com/gpu.
    #[schemars(length(max = 253), regex(pattern = QUALIFIED_NAME))]
    pub resource: Option<String>,
    /// Without it, the amount is spread over the flavors in proportion.
    #[schemars(length(max = 253), regex(pattern = SUBDOMAIN))]
    pub flavor: Option<String>,
    /// The team's nominal quota.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity")]
    pub amount: Option<Quantity>,
    /// This many nodes of the flavor, with all that they have, in the place of resource and amount.
    #[schemars(range(min = 0, max = 100_000), with = "Option<i32>")]
    pub nodes: Option<u32>,
    /// When it begins, such as 2027-03-01T00:00:00Z.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "time")]
    pub from: Option<Time>,
    /// When it ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "time")]
    pub until: Option<Time>,
}

/// What it gives, such as `2 nodes of h100`.
impl fmt::Display for Guarantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.nodes {
            Some(1) => write!(f, "1 node")?,
            Some(nodes) => write!(f, "{nodes} nodes")?,
            None => {
                let resource = self.resource.as_deref().unwrap_or_default();
                write!(f, "{} {resource}", self.amount.unwrap_or_default())?;
            }
        }
        self.flavor.iter().try_for_each(|flavor| write!(f, " of {flavor}"))
    }
}
