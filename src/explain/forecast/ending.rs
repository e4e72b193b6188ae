//! Whether a Workload that has quota will give it back.

use super::{
    Forecaster, Outlook,
    pod_state::{PodProblem, PodState},
    prospect::Prospect,
};
use crate::{
    explain::wanted::Want,
    kueue::{
        job::Object,
        workload::{Stage, Workload},
    },
};

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// It runs to its end, or a time limit stops it, or Kueue evicts it when its pods do not start.
    Ends,
    /// It runs until somebody stops it, or its pods may not start.
    Uncertain,
    /// Its pods can never run, and nothing stops it.
    Never,
}

impl<'a> PodState<'a> {
    pub fn outlook(&self) -> Outlook {
        match self {
            Self::None | Self::Started { .. } | Self::Remote(_) => Outlook::NotWaiting,
            Self::Unschedulable { why: None, .. } => Outlook::MayHelp,
            Self::Unschedulable { why: Some(problem), .. } | Self::Problem(problem) => {
                problem.outlook()
            }
        }
    }

    pub fn into_problem(self) -> Option<PodProblem<'a>> {
        match self {
            Self::None | Self::Started { .. } | Self::Remote(_) => None,
            Self::Unschedulable { why, .. } => why,
            Self::Problem(problem) => Some(problem),
        }
    }
}

impl<'a> Forecaster<'a> {
    /// The state of an admitted Workload's pods, if something keeps them from running.
    pub fn trouble(&self, workload: &'a Workload) -> Option<PodState<'a>> {
        if workload.stage() != Stage::Admitted || workload.eviction().is_some() {
            return None;
        }
        let (namespace, conditions) = (&workload.metadata.namespace, &workload.status.conditions);
        let unit = self.graph.unit_of(workload);
        let has_started = |pod: &&&'a Object| {
            ["Running", "Succeeded"].contains(&&*pod.status.phase)
                && pod.stuck_container().is_none()
                && self.node_not_ready(pod).is_none()
        };
        if unit.pods.iter().filter(has_started).count() as i64 >= workload.admitted_pods().max(1)
            || (unit.pods.is_empty() && conditions.when_true("PodsReady").is_some())
        {
            return None;
        }
        let found =
            Some(self.pod_state(&unit, Some(workload))).filter(|state| state.outlook().waits());
        let is_suspect = found.is_some()
            || conditions.when_false("PodsReady").is_some()
            || self.snapshot.events.reports_pod_trouble(namespace);
        if is_suspect && !self.snapshot.pods.includes(namespace) {
            self.want(Want::Namespace(namespace.clone()));
        }
        found
    }

    /// Whether Kueue or Kubernetes takes its quota back even if its pods never start.
    pub fn times_out(&self, workload: &'a Workload) -> bool {
        // Kueue writes this condition only where it has a timeout.
        let is_watched = workload.status.conditions.when_false("PodsReady").is_some();
        self.graph.is_time_limited(workload)
            || (self.settings.are_known
                && self.settings.has_pods_ready_timeout.unwrap_or(is_watched))
    }

    /// `pods` is whether waiting helps its pods to run.
    pub(super) fn ending(&self, workload: &'a Workload, pods: Outlook) -> Ending {
        let may_hang = pods < Outlook::WillHelp && !self.times_out(workload);
        if may_hang && pods == Outlook::WillNotHelp {
            Ending::Never
        } else if may_hang || self.graph.never_ends(workload) {
            Ending::Uncertain
        } else {
            Ending::Ends
        }
    }

    /// Whether its pods would run if Kueue admitted it, other pending work aside.
    pub(super) fn pods_if_admitted(
        &self,
        workload: &'a Workload,
        prospect: &Prospect<'a>,
    ) -> Outlook {
        let unit = self.graph.unit_of(workload);
        let may_hang = prospect.may_hang || self.refusal_doubt(&unit, workload).is_some();
        let outlooks = [
            self.foreseen_refusal(&unit, workload).map(|refusal| refusal.outlook()),
            prospect.no_node.as_ref().filter(|_| may_hang).map(|no_node| no_node.outlook()),
            may_hang.then_some(Outlook::MayHelp),
        ];
        outlooks.into_iter().flatten().min().unwrap_or(Outlook::WillHelp)
    }
}
