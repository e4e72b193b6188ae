//! What the webhooks keep of the `DataScienceStack`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    api::{
        sharing::Department,
        stack::{ManagementState, UnknownField},
        values::RunTime,
    },
    cluster::facts,
    k8s::release::Release,
    kueue::framework::Framework,
    store::Fact,
};

#[derive(Debug, Deserialize)]
#[serde(try_from = "Box<RawValue>")]
pub struct Stack {
    /// The LocalQueue that each managed namespace is given, if any is.
    pub local_queue: Option<String>,
    pub default_cluster_queue: String,
    pub team_label: Option<String>,
    /// Each with its own `maxRunTime`.
    pub teams: BTreeMap<String, Option<RunTime>>,
    pub departments: Vec<Department>,
    max_run_time: Option<RunTime>,
    pub disabled: Vec<Framework>,
    pub kueue_operator: Option<Release>,
    /// The subjects of the decisions that keep something from being written.
    objections: BTreeSet<String>,
}

impl TryFrom<Box<RawValue>> for Stack {
    type Error = String;

    /// Reads it as the planner does, with the last good settings in the place of mistaken ones.
    fn try_from(json: Box<RawValue>) -> Result<Self, String> {
        let facts::Stack { spec, status, uses_last_good_settings, .. } = Fact::read(&json)?;
        let asked = spec.components.kueue;
        let is_understood = uses_last_good_settings
            || !asked.unknown_fields.iter().any(UnknownField::is_under_kueue);
        let makes_queues = is_understood
            && asked.auto_create_queues
            && asked.management_state != ManagementState::Removed;
        let teams = asked.sharing.iter().flat_map(|sharing| &sharing.teams);
        let subjects = status.decisions.iter().map(|decision| &decision.subject);
        Ok(Self {
            local_queue: makes_queues.then(|| asked.local_queue_name().to_owned()),
            default_cluster_queue: asked.cluster_queue_name().to_owned(),
            team_label: asked.sharing.as_ref().map(|sharing| sharing.namespace_label().to_owned()),
            teams: teams.map(|team| (team.name.clone(), team.max_run_time)).collect(),
            departments: asked
                .sharing
                .iter()
                .flat_map(|sharing| sharing.departments.clone())
                .collect(),
            max_run_time: asked.sharing.as_ref().and_then(|sharing| sharing.max_run_time),
            kueue_operator: status.kueue_operator(),
            objections: subjects
                .filter(|subject| status.objection(subject).is_some())
                .cloned()
                .collect(),
            disabled: asked.frameworks.disable,
        })
    }
}

impl Stack {
    pub fn limits_run_time(&self) -> bool {
        self.local_queue.is_some()
            && !self.objections.contains("sharing/maxRunTime")
            && (self.max_run_time.is_some() || self.teams.values().any(Option::is_some))
    }

    /// Of a ClusterQueue of ours.
    pub fn max_run_time(&self, queue: &str) -> Option<RunTime> {
        self.teams.get(queue).copied().flatten().or(self.max_run_time)
    }

    /// Whether the status gives cause to doubt that this LocalQueue is about to be made. It names
    /// only the first few of a long run, so silence proves nothing.
    pub fn objects_to(&self, namespace: &str, queue: &str) -> bool {
        let subjects = [format!("localqueue/{namespace}/{queue}"), format!("localqueue/{queue}")];
        subjects.iter().any(|subject| self.objections.contains(subject))
    }
}
