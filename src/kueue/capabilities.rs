//! What each version of Kueue can do. The planner, `explain` and the webhooks all ask here.

use std::collections::BTreeMap;

use crate::k8s::release::Release;

/// Each kueue-operator, and the oldest Kueue that it runs.
const OPERATORS: [(Release, Release); 6] = [
    (Release::new(1, 0), Release::new(0, 11)),
    (Release::new(1, 1), Release::new(0, 12)),
    (Release::new(1, 2), Release::new(0, 14)),
    (Release::new(1, 3), Release::new(0, 16)),
    (Release::new(1, 4), Release::new(0, 18)),
    (Release::new(1, 5), Release::new(0, 19).with_patch(1)),
];

#[derive(Clone, Copy, Debug)]
pub struct Feature {
    /// The first Kueue that has it.
    pub since: Release,
    /// The patch of an earlier series that has it too.
    backport: Option<Release>,
    /// Its feature gate under each of its names, the oldest first.
    gates: &'static [Gate],
}

#[derive(Debug)]
struct Gate {
    name: &'static str,
    since: Release,
    on_by_default_since: Option<Release>,
}

const fn gate(name: &'static str, since: u64, on_by_default_since: Option<u64>) -> Gate {
    let on_by_default_since = match on_by_default_since {
        Some(minor) => Some(Release::new(0, minor)),
        None => None,
    };
    Gate { name, since: Release::new(0, since), on_by_default_since }
}

impl Feature {
    /// The first Kueue that queue-steward works with, where kueue-operator does not run it.
    pub const OLDEST_PLAIN: Self = Self::since(0, 12);
    pub const V1BETA2: Self = Self::since(0, 15);
    /// A framework that needs Pod brings it along, listed or not.
    pub const POD_IMPLIED: Self = Self::since(0, 15);
    /// Without it, Kueue takes a job that names a queue in any namespace.
    pub const ONLY_SELECTED_NAMESPACES: Self =
        Self::behind(&[gate("ManagedJobsNamespaceSelectorAlwaysRespected", 13, Some(15))]);
    /// A LocalQueue named `default` takes the jobs that name no queue.
    pub(crate) const DEFAULT_QUEUE: Self =
        Self::behind(&[gate("LocalQueueDefaulting", 10, Some(12))]);
    /// Without it, a LocalQueue named `default` labels new jobs even where Kueue manages none.
    pub const DEFAULT_QUEUE_ONLY_IF_SELECTED: Self = Self::since_patch(19, 1);
    /// A running StatefulSet may go from one priority class to another, and the requests of its pod
    /// as a whole may be fixed.
    pub const NEWER_STATEFUL_SET_RULES: Self = Self::since(0, 16);
    /// Without it, Workloads of one priority and one second are in no fixed order.
    pub(crate) const TIES_BY_UID: Self = Self::since_patch(16, 2).and_in(15, 5);
    pub(crate) const TOPOLOGY: Self =
        Self::behind(&[gate("TopologyAwareScheduling", 14, Some(14))]);
    /// Without it, a flavor is closed to a pod that selects a label which only other flavors have.
    pub(crate) const SELECTORS_PER_FLAVOR: Self = Self::since_patch(18, 2).and_in(17, 6);
    /// Without it, a LocalQueue's status takes 16 flavors, and is refused past that.
    pub(crate) const LONGER_QUEUE_STATUS: Self = Self::since_patch(18, 1).and_in(17, 5);
    /// `flavorFungibility.preference`. Earlier it has its values swapped, or can choose a flavor
    /// with nothing to preempt and then wait.
    pub(crate) const PREFERENCE: Self = Self::since_patch(19, 1).and_in(18, 5);
    /// Without it, borrowing anything can keep a queue from reclaiming under fair sharing.
    pub(crate) const FAIR_RECLAIM_WITHIN_NOMINAL: Self = Self {
        gates: &[gate("FairSharingPreemptWithinNominal", 15, Some(15))],
        ..Self::since_patch(16, 3).and_in(15, 6)
    };
    /// Earlier it is an alpha feature.
    pub(crate) const ADMISSION_FAIR_SHARING: Self =
        Self::behind(&[gate("AdmissionFairSharing", 15, Some(15))]);
    /// Earlier, Kueue can rewrite a Workload at its time limit without end, and never free its quota.
    pub(crate) const FREES_QUOTA_AT_TIME_LIMIT: Self = Self::since_patch(13, 2).and_in(12, 7);
    /// The kind Cohort, in the API version of the queues.
    pub(crate) const COHORTS: Self = Self::since(0, 13);
    /// Without it, work is preempted for room in a topology only if it holds quota that is short.
    pub(crate) const PREEMPTS_ANY_FOR_TOPOLOGY: Self = Self::since(0, 18);
    /// Without it, `waitForPodsReady` is off unless it is configured.
    pub(crate) const PODS_READY_BY_DEFAULT: Self = Self::since(0, 19);
    pub(crate) const ADMISSION_GATES: Self =
        Self::behind(&[gate("AdmissionGatedBy", 17, Some(19))]);
    /// A WorkloadPriorityClass named `default` ranks the jobs that name none.
    pub(crate) const DEFAULT_PRIORITY_CLASS: Self =
        Self::behind(&[gate("WorkloadPriorityClassDefaulting", 18, Some(20))]);
    pub const MAPPINGS: Self = Self::behind(&[
        gate("DynamicResourceAllocation", 14, None),
        gate("KueueDRAIntegration", 18, Some(18)),
    ]);
    pub const COUNTERS: Self =
        Self::behind(&[gate("KueueDRAIntegrationPartitionableDevices", 18, Some(19))]);
    pub const SPARK: Self = Self::behind(&[gate("SparkApplicationIntegration", 17, None)]);

    pub const fn since(major: u64, minor: u64) -> Self {
        Self { since: Release::new(major, minor), backport: None, gates: &[] }
    }

    const fn since_patch(minor: u64, patch: u64) -> Self {
        Self { since: Release::new(0, minor).with_patch(patch), backport: None, gates: &[] }
    }

    const fn and_in(self, minor: u64, patch: u64) -> Self {
        Self { backport: Some(Release::new(0, minor).with_patch(patch)), ..self }
    }

    /// Such as `0.13 or later`.
    pub(crate) fn releases(self) -> String {
        match self.backport {
            Some(backport) => format!("{backport}, or {} or later", self.since),
            None => format!("{} or later", self.since.series()),
        }
    }

    fn is_in(self, version: Release) -> bool {
        let is_backported = |patch: Release| patch <= version && patch.series() == version.series();
        version >= self.since || self.backport.is_some_and(is_backported)
    }

    const fn behind(gates: &'static [Gate]) -> Self {
        Self { since: gates[0].since, backport: None, gates }
    }

    /// All that the Kueue of this kueue-operator has.
    pub fn of_operator(release: Release) -> Self {
        let row = OPERATORS.iter().rfind(|(operator, _)| *operator <= release);
        Self { since: row.unwrap_or(&OPERATORS[0]).1, backport: None, gates: &[] }
    }

    /// The first kueue-operator whose Kueue has it without a feature gate being set.
    pub fn first_operator(self) -> Option<Release> {
        let mut operators = OPERATORS.into_iter().map(|(operator, _)| operator);
        operators.find(|&operator| Build::of_operator(operator).has(self))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Availability {
    Yes,
    TooOld,
    GateOff(&'static str),
    VersionUnknown,
    /// It depends on a gate, and the gates are in a file that could not be read.
    GatesUnknown,
}

/// One Kueue: its version and its feature gates, as far as they are known.
#[derive(Clone, Debug, PartialEq)]
pub struct Build {
    pub version: Option<Release>,
    /// What it is at least, where `version` is unknown.
    pub oldest: Release,
    /// Those that are set.
    pub gates: Option<BTreeMap<String, bool>>,
}

impl Build {
    pub fn of_operator(release: Release) -> Self {
        let version = Feature::of_operator(release).since;
        Self { version: Some(version), oldest: version, gates: Some(BTreeMap::new()) }
    }

    /// The oldest that kueue-operator runs with this queue API, for those who may not read OLM's objects.
    pub fn of_queue_api(serves_v1beta2: bool) -> Self {
        Self::of_operator(if serves_v1beta2 { Release::new(1, 3) } else { Release::new(1, 0) })
    }

    pub(crate) fn newest() -> Self {
        Self::of_operator(OPERATORS[OPERATORS.len() - 1].0)
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.availability(feature) == Availability::Yes
    }

    pub fn availability(&self, feature: Feature) -> Availability {
        let set = |gate: &Gate| self.gates.as_ref()?.get(gate.name).copied();
        let version = self.version.unwrap_or(self.oldest);
        let in_use = match self.version {
            Some(_) if !feature.is_in(version) => return Availability::TooOld,
            Some(_) => feature.gates.iter().rfind(|gate| gate.since <= version),
            // Kueue does not start with a gate that it does not know.
            None => feature.gates.iter().rfind(|gate| set(gate).is_some()).or(feature.gates.last()),
        };
        let Some(gate) = in_use else {
            let old_enough = feature.is_in(version);
            return if old_enough { Availability::Yes } else { Availability::VersionUnknown };
        };
        let by_default = gate.on_by_default_since.is_some_and(|since| version >= since);
        match set(gate) {
            _ if self.gates.is_none() => Availability::GatesUnknown,
            Some(true) => Availability::Yes,
            None if by_default => Availability::Yes,
            None if self.version.is_none() => Availability::VersionUnknown,
            Some(false) | None => Availability::GateOff(gate.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Availability::*, *};

    fn build(minor: Option<u64>, gates: &[(&str, bool)]) -> Build {
        let gates = gates.iter().map(|&(name, on)| (name.to_owned(), on)).collect();
        let version = minor.map(|minor| Release::new(0, minor));
        Build { version, oldest: Feature::OLDEST_PLAIN.since, gates: Some(gates) }
    }

    #[test]
    fn mappings_follow_their_gate_through_its_change_of_name() {
        let (old, new) = ("DynamicResourceAllocation", "KueueDRAIntegration");
        let mappings = |minor, gates| build(minor, gates).availability(Feature::MAPPINGS);
        let (old_on, new_off) = ([(old, true)], [(new, false)]);

        assert_eq!(mappings(Some(13), &[]), TooOld);
        assert_eq!(mappings(Some(17), &[]), GateOff(old));
        assert_eq!(mappings(Some(14), &old_on), Yes);
        assert_eq!(mappings(Some(18), &[]), Yes);
        assert_eq!(mappings(Some(19), &new_off), GateOff(new));
        assert_eq!(mappings(None, &[]), VersionUnknown);
        assert_eq!(mappings(None, &old_on), Yes);
    }

    #[test]
    fn a_backport_counts_only_in_its_own_series() {
        let has = |version| {
            let version = Release::parse(version);
            Build { version, ..build(None, &[]) }.has(Feature::PREFERENCE)
        };

        let versions = ["0.17.8", "0.18.4", "0.18.5", "0.19.0", "0.19.1", "0.20.0"];

        assert_eq!(versions.map(has), [false, false, true, false, true, true]);
    }

    #[test]
    fn a_feature_arrives_with_the_first_operator_whose_kueue_has_it_on() {
        let first = |feature: Feature| feature.first_operator().map(Release::series);

        assert_eq!(first(Feature::POD_IMPLIED).as_deref(), Some("1.3"));
        assert_eq!(first(Feature::ONLY_SELECTED_NAMESPACES).as_deref(), Some("1.3"));
        assert_eq!(first(Feature::MAPPINGS).as_deref(), Some("1.4"));
        assert_eq!(first(Feature::SPARK), None);
    }
}
