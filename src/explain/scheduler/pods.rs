//! Some like pods, and all that they ask of a node.

use std::rc::Rc;

use super::{
    Scheduler,
    nodes::Nodes,
    requests::{least_charge, limit_defaults, mapped_requests},
};
use crate::{
    explain::{snapshot::Lookup, wanted::Want},
    k8s::{
        meta::{Amounts, InternedLabels},
        node::HOSTNAME_LABEL,
        pod::PodSpec,
        pod_conflicts::{PodTraits, host_ports},
        selector::NodeConstraints,
        taint::Toleration,
    },
    kueue::workload::{PodSet, Workload},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pods<'a> {
    pub count: i64,
    /// What each one requests.
    pub each: Amounts,
    pub constraints: NodeConstraints,
    /// What they need of a node beyond their own spec.
    pub ties: Vec<(Tie<'a>, NodeConstraints)>,
    /// Set only if they can conflict with another pod.
    pub traits: Option<Rc<PodTraits>>,
    /// Set if Kueue places them, all at once, before it admits them.
    pub topology: Option<InTopology<'a>>,
    pub unmodelled: Option<Unmodelled<'a>>,
    /// They get their work done even if only one runs at a time.
    pub take_turns: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tie<'a> {
    VolumeClaim(&'a str),
    RuntimeClass(&'a str),
}

/// Something else that decides where pods go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unmodelled<'a> {
    Scheduler(&'a str),
    OtherPods,
    UnreadVolume(&'a str),
    DeviceClaims,
    UnreadFlavor,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InTopology<'a> {
    pub name: &'a str,
    /// Widest first. Empty if the Topology could not be read.
    pub levels: Vec<&'a str>,
    /// The level of which one domain must hold them all.
    pub required: Option<&'a str>,
    /// The level of which one domain must hold each group of this many.
    pub slices: Option<(&'a str, i64)>,
}

impl<'a> Pods<'a> {
    /// For pods whose flavor could not be read, and may add any toleration.
    pub fn tolerate_any_taint(&mut self) {
        let any = Toleration { operator: Some("Exists".to_owned()), ..Toleration::default() };
        self.constraints.tolerations.push(any);
        self.unmodelled.get_or_insert(Unmodelled::UnreadFlavor);
    }

    /// Kueue's placement in a topology heeds neither ties nor other pods' ports and anti-affinity.
    pub fn as_kueue_sees(&self) -> Self {
        Self { ties: Vec::new(), traits: None, ..self.clone() }
    }

    /// How many must fit at once for any of them to start.
    pub fn fewest(&self) -> i64 {
        if self.topology.is_some() { self.count } else { self.count.min(1) }
    }

    /// How many must fit at once for the job to get done.
    pub fn needed_at_once(&self) -> i64 {
        if self.take_turns { self.fewest() } else { self.count }
    }

    pub fn levels(&self) -> &[&'a str] {
        self.topology.as_ref().map_or(&[], |topology| &topology.levels)
    }

    /// Whether some of them must share a domain of their topology.
    pub fn are_grouped(&self) -> bool {
        self.topology
            .as_ref()
            .is_some_and(|topology| topology.required.is_some() || topology.slices.is_some())
    }

    pub fn conflict_with_each_other(&self) -> bool {
        let traits = self.traits.as_deref();
        traits.is_some_and(|own| {
            !own.host_ports.is_empty() || own.keys_apart_from(own).next().is_some()
        })
    }
}

impl<'a> Scheduler<'a> {
    /// The pods of a pod set, with what Kueue adds when it admits them in these flavors.
    pub fn pods_of_set(
        &self,
        nodes: &Nodes<'a>,
        workload: &'a Workload,
        pod_set: &'a PodSet,
        count: i64,
        flavors: &[&str],
    ) -> Pods<'a> {
        let (namespace, spec) = (&workload.metadata.namespace, &pod_set.template.spec);
        let mut pods = self.pods(nodes, namespace, spec, || pod_set.labels.clone(), count);
        pods.take_turns = self.graph.job_of(workload).is_some_and(|job| job.has_independent_pods);
        self.in_flavors(pods, pod_set, flavors)
    }

    pub fn in_flavors(
        &self,
        mut pods: Pods<'a>,
        pod_set: &'a PodSet,
        flavors: &[&str],
    ) -> Pods<'a> {
        for name in flavors {
            let Some(flavor) = self.snapshot.flavors.named(name).found() else {
                pods.tolerate_any_taint();
                continue;
            };
            pods.constraints.node_selector.extend(flavor.spec.node_labels.clone());
            pods.constraints.tolerations.extend(flavor.spec.tolerations.clone());
            if let Some(name) = &flavor.spec.topology_name {
                let topology = self.snapshot.topologies.named(name).found();
                pods.topology = Some(InTopology {
                    name,
                    levels: topology.into_iter().flat_map(|topology| topology.levels()).collect(),
                    required: pod_set.topology_request.required.as_deref(),
                    slices: pod_set.topology_request.slices(),
                });
            }
        }
        pods
    }

    pub fn pods(
        &self,
        nodes: &Nodes<'a>,
        namespace: &str,
        spec: &'a PodSpec,
        labels: impl FnOnce() -> InternedLabels,
        count: i64,
    ) -> Pods<'a> {
        let (each, counts_all_devices) = self.requests_on_node(nodes, namespace, spec);
        let has_traits = !spec.anti_affinity().is_empty() || !host_ports(spec).is_empty();
        let traits = (has_traits || !nodes.repelling.is_empty())
            .then(|| PodTraits::new(namespace, labels(), spec));
        let traits = traits.filter(|own| {
            has_traits
                || nodes.repelling.iter().any(|other| own.keys_apart_from(other).next().is_some())
        });
        // Only the scheduler knows how pods that avoid each other spread over zones.
        let spreads = count > 1
            && traits
                .as_ref()
                .is_some_and(|own| own.keys_apart_from(own).any(|key| key != HOSTNAME_LABEL));
        let depends_on_other_pods = spreads
            || spec.has_affinity_or_spread()
            || !spec.anti_affinity().iter().all(|term| term.is_understood());
        let unmodelled = [
            spec.custom_scheduler().map(Unmodelled::Scheduler),
            depends_on_other_pods.then_some(Unmodelled::OtherPods),
            (!counts_all_devices).then_some(Unmodelled::DeviceClaims),
        ];
        let mut pods = Pods {
            count,
            each,
            constraints: NodeConstraints::of(spec),
            ties: Vec::new(),
            traits: traits.map(Rc::new),
            topology: None,
            unmodelled: unmodelled.into_iter().flatten().next(),
            take_turns: false,
        };
        if !counts_all_devices {
            self.want(Want::ResourceSlices);
        }
        self.add_ties(&mut pods, namespace, spec);
        pods
    }

    /// What a pod takes of a node, and whether that has all of its devices.
    fn requests_on_node(
        &self,
        nodes: &Nodes<'a>,
        namespace: &str,
        spec: &PodSpec,
    ) -> (Amounts, bool) {
        let (snapshot, mut each) = (self.snapshot, Amounts::new());
        let defaults = limit_defaults(snapshot, namespace);
        for (name, amount) in spec.requests_as_created(&defaults, snapshot.runtime_class_of(spec)) {
            *each.entry(nodes.devices.name_of(&name).to_owned()).or_default() += amount;
        }
        let mut counted_claims = 0;
        for (mapping, request) in mapped_requests(snapshot, namespace, spec) {
            *each.entry(mapping.name.clone()).or_default() += least_charge(request);
            counted_claims +=
                usize::from(mapping.counter().is_none() && request.selectors.is_empty());
        }
        each.retain(|_, amount| amount.is_positive());
        // A class that we cannot see, or another scheduler, may provide what no node lists.
        let may_come_from_elsewhere =
            snapshot.was_denied("DeviceClass") || spec.custom_scheduler().is_some();
        let all = each.len();
        each.retain(|name, _| {
            let is_unlisted = may_come_from_elsewhere && name.contains('/') && !nodes.offer(name);
            !is_unlisted && !nodes.devices.uncounted.contains(name.as_str())
        });
        let is_whole = each.len() == all && counted_claims >= spec.resource_claims.len();
        (each, is_whole)
    }

    fn add_ties(&self, pods: &mut Pods<'a>, namespace: &str, spec: &'a PodSpec) {
        let snapshot = self.snapshot;
        if let Some((name, class)) =
            spec.runtime_class_name.as_deref().zip(snapshot.runtime_class_of(spec))
        {
            let node_selector = class.scheduling.node_selector.clone();
            pods.constraints.tolerations.extend(class.scheduling.tolerations.clone());
            pods.ties.push((
                Tie::RuntimeClass(name),
                NodeConstraints { node_selector, ..NodeConstraints::default() },
            ));
        }
        for claim in spec.volume_claims() {
            let bound = snapshot
                .volume_claims
                .get(namespace, claim)
                .found()
                .and_then(|claim| claim.volume());
            let Some(volume) = bound else { continue };
            self.want(Want::Volumes);
            match snapshot.volumes.named(volume) {
                Lookup::Found(volume) => {
                    let terms = volume.node_terms().to_vec();
                    pods.ties.push((
                        Tie::VolumeClaim(claim),
                        NodeConstraints { terms, ..NodeConstraints::default() },
                    ));
                }
                Lookup::Absent | Lookup::Unknown => {
                    pods.unmodelled = Some(Unmodelled::UnreadVolume(claim))
                }
            }
        }
        pods.ties.retain(|(_, constraints)| *constraints != NodeConstraints::default());
    }
}
