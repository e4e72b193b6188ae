//! A Workload in its ClusterQueue: what it needs, and which flavors it may have for that.

use std::collections::BTreeSet;

use super::{
    Scheduler,
    quota::{FlavorResource, MemberId},
    requests::{PodSetRequests, Size},
};
use crate::{
    k8s::{meta::Amounts, pod::Requirements, quantity::Quantity, taint::Taint},
    kueue::{
        capabilities::Feature,
        flavor_match::{Unmet, unmet},
        queues::{ClusterQueue, FlavorSpec},
        resource_groups::ResourceGroup,
        workload::{PodSet, Workload},
    },
};

pub struct PendingWorkload<'a> {
    pub workload: &'a Workload,
    pub queue: &'a ClusterQueue,
    pub member: MemberId,
    pub pod_sets: Vec<PodSetRequests<'a>>,
    pub needs: Vec<FlavorNeed<'a>>,
    /// What the queue has no quota for at all.
    pub uncovered: Amounts,
    /// The admitted Workload whose quota it takes over, if its elastic job has grown.
    pub replaces: Option<&'a Workload>,
}

/// One flavor that must be chosen: for one resource group, and one pod set or group of them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FlavorNeed<'a> {
    /// Places in [`PendingWorkload::pod_sets`].
    pub pod_sets: Vec<usize>,
    pub amounts: Vec<(&'a str, Quantity)>,
    /// In the queue's order.
    pub allowed: Vec<&'a str>,
    pub ruled_out: Vec<(&'a str, Mismatch<'a>)>,
}

/// Why a pod set may not have a flavor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mismatch<'a> {
    Taint(&'a Taint),
    Labels(Unmet<'a>),
    /// It asks for a topology, and the flavor has none.
    NoTopology,
    /// The flavor's topology lacks this level.
    NoLevel(&'a str),
    /// It asks for no topology, and the flavor has one where others of the queue do not.
    OnlyTopology,
    /// An elastic job stays in the flavor that it has.
    RunsElsewhere,
}

/// Everything about a Workload that decides whether it gets quota.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct AdmissionKey<'a> {
    queue: MemberId,
    priority: i64,
    /// Only where the queue's policy compares it.
    queued_at: Option<&'a str>,
    replaces: Option<&'a str>,
    needs: Vec<FlavorNeed<'a>>,
}

impl<'a> FlavorNeed<'a> {
    pub fn in_flavor(
        &self,
        flavor: &'a str,
    ) -> impl Iterator<Item = (FlavorResource<'a>, Quantity)> {
        self.amounts
            .iter()
            .map(move |&(resource, amount)| (FlavorResource { flavor, resource }, amount))
    }
}

impl<'a> PendingWorkload<'a> {
    pub fn key(&self) -> AdmissionKey<'a> {
        let Self { workload, queue, member, needs, replaces, pod_sets: _, uncovered: _ } = self;
        let compares_age =
            queue.spec.preemption.within_cluster_queue == "LowerOrNewerEqualPriority";
        AdmissionKey {
            queue: *member,
            priority: workload.spec.priority,
            queued_at: workload.queued_at().filter(|_| compares_age),
            replaces: replaces.map(|old| old.metadata.uid.as_str()),
            needs: needs.clone(),
        }
    }

    /// Whether it could be charged for this resource in this flavor.
    pub fn may_use(&self, pair: FlavorResource<'_>) -> bool {
        self.needs.iter().any(|need| {
            need.allowed.contains(&pair.flavor)
                && need.amounts.iter().any(|(resource, _)| *resource == pair.resource)
        })
    }

    pub fn allowed_flavors(&self) -> impl Iterator<Item = &'a str> {
        self.needs.iter().flat_map(|need| &need.allowed).copied()
    }
}

impl<'a> Scheduler<'a> {
    pub fn pending(
        &self,
        queue: &'a ClusterQueue,
        workload: &'a Workload,
        size: Size,
    ) -> PendingWorkload<'a> {
        let covers = |name: &str| {
            queue
                .quota()
                .iter()
                .any(|group| group.covered_resources.iter().any(|covered| covered == name))
        };
        let mut pod_sets = self.total_requests(workload, size);
        let mut uncovered = Amounts::new();
        for PodSetRequests { count, amounts, .. } in &mut pod_sets {
            if covers("pods") {
                amounts.insert("pods".to_owned(), Quantity::units(*count));
            }
            // Through Kueue 0.14 a request of zero counts.
            let blocks = |amount: &Quantity| amount.is_positive() || self.snapshot.old_queue_api;
            for (name, amount) in
                amounts.iter().filter(|(name, amount)| !covers(name) && blocks(amount))
            {
                *uncovered.entry(name.clone()).or_default() += *amount;
            }
        }
        if self.settings.ignores_undeclared {
            uncovered.clear();
        }
        let old = workload
            .replaces()
            .map(|name| self.snapshot.workloads.get(workload.id().namespace, name));
        let replaces = old.and_then(|old| old.found()).filter(|old| old.status.admission.is_some());
        let member = self.quota.member(queue.name());
        let mut pending = PendingWorkload {
            workload,
            queue,
            member,
            pod_sets,
            needs: Vec::new(),
            uncovered,
            replaces,
        };
        for places in pod_set_groups(workload) {
            for group in queue.quota() {
                let need = self.flavor_need(&pending, &places, group);
                pending.needs.extend(need);
            }
        }
        pending
    }

    fn flavor_need(
        &self,
        pending: &PendingWorkload<'a>,
        places: &[usize],
        group: &'a ResourceGroup,
    ) -> Option<FlavorNeed<'a>> {
        let pod_sets = || places.iter().map(|&place| &pending.pod_sets[place]);
        let total = |name: &'a String| {
            let each = pod_sets().filter_map(|requests| requests.amounts.get(name).copied());
            Some((name.as_str(), each.reduce(|sum, amount| sum + amount)?))
        };
        let amounts: Vec<_> = group.covered_resources.iter().filter_map(total).collect();
        amounts.first()?;
        let (mut allowed, mut ruled_out) = (Vec::new(), Vec::new());
        for name in group.flavors.iter().map(|flavor| flavor.name.as_str()) {
            match pod_sets()
                .find_map(|requests| self.mismatch(pending, group, name, requests.pod_set))
            {
                Some(mismatch) => ruled_out.push((name, mismatch)),
                None => allowed.push(name),
            }
        }
        Some(FlavorNeed { pod_sets: places.to_vec(), amounts, allowed, ruled_out })
    }

    fn mismatch(
        &self,
        pending: &PendingWorkload<'a>,
        group: &'a ResourceGroup,
        name: &str,
        pod_set: &'a PodSet,
    ) -> Option<Mismatch<'a>> {
        let held =
            pending.replaces.and_then(|old| old.assignments().find(|old| old.name == pod_set.name));
        if held.is_some_and(|held| held.flavors.values().all(|flavor| flavor != name)) {
            return Some(Mismatch::RunsElsewhere);
        }
        let (flavor, spec) =
            (&self.snapshot.flavors.named(name).found()?.spec, &pod_set.template.spec);
        if let Some(mismatch) = self.topology_mismatch(pending.queue, group, pod_set, flavor) {
            return Some(mismatch);
        }
        let tolerations = || spec.tolerations.iter().chain(&flavor.tolerations);
        if let Some(taint) =
            flavor.node_taints.iter().find(|taint| !taint.is_tolerated_by(tolerations()))
        {
            return Some(Mismatch::Taint(taint));
        }
        let is_tested = |key: &str| {
            flavor.node_labels.contains_key(key)
                || (self.tests_keys_of_group(pending.workload, name) && self.has_key(group, key))
        };
        unmet(&flavor.node_labels, is_tested, &spec.node_selector, spec.required_node_terms())
            .map(Mismatch::Labels)
    }

    /// v1beta2 spans both rules, so without Kueue's own version its complaint tells which is in force.
    fn tests_keys_of_group(&self, workload: &Workload, flavor: &str) -> bool {
        let is_plain =
            self.snapshot.plain_kueue().is_some_and(|kueue| kueue.build.version.is_some());
        let complaint = workload.refusal().map_or("", |refusal| &refusal.message);
        self.snapshot.old_queue_api
            || (is_plain && !self.build.has(Feature::SELECTORS_PER_FLAVOR))
            || complaint.contains(&format!("flavor {flavor} doesn't match node affinity"))
    }

    fn has_key(&self, group: &ResourceGroup, key: &str) -> bool {
        let flavors = group.flavors.iter().map(|flavor| self.snapshot.flavors.named(&flavor.name));
        flavors
            .filter_map(|flavor| flavor.found())
            .any(|flavor| flavor.spec.node_labels.contains_key(key))
    }

    fn topology_mismatch(
        &self,
        queue: &ClusterQueue,
        group: &ResourceGroup,
        pod_set: &'a PodSet,
        flavor: &FlavorSpec,
    ) -> Option<Mismatch<'a>> {
        let (snapshot, request) = (self.snapshot, &pod_set.topology_request);
        match (&flavor.topology_name, request.is_explicit()) {
            (None, false) => None,
            // From Kueue 0.16, devices from DRA may be in a group of their own that has no topology.
            (None, true) => {
                let requests = pod_set.template.spec.requests(&Requirements::default(), None);
                let is_requested =
                    group.covered_resources.iter().any(|name| requests.contains_key(name));
                (is_requested || snapshot.old_queue_api).then_some(Mismatch::NoTopology)
            }
            (Some(_), false) => {
                let mut flavors =
                    queue.flavors().filter_map(|name| snapshot.flavors.named(name).found());
                flavors
                    .any(|other| other.spec.topology_name.is_none())
                    .then_some(Mismatch::OnlyTopology)
            }
            (Some(name), true) => {
                let levels: BTreeSet<_> =
                    snapshot.topologies.named(name).found()?.levels().collect();
                request.levels().find(|level| !levels.contains(level)).map(Mismatch::NoLevel)
            }
        }
    }
}

/// The places of the pod sets that get their flavors together.
fn pod_set_groups(workload: &Workload) -> Vec<Vec<usize>> {
    let name =
        |place: usize| workload.spec.pod_sets[place].topology_request.pod_set_group_name.as_ref();
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for place in 0..workload.spec.pod_sets.len() {
        match groups.iter_mut().find(|group| name(place).is_some() && name(group[0]) == name(place))
        {
            Some(group) => group.push(place),
            None => groups.push(vec![place]),
        }
    }
    groups
}
