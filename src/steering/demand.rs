//! What one pod set needs of a pool.

use super::affinity::{self, Terms, on_labels, on_name};
use crate::{
    k8s::{
        meta::Amounts,
        node::HOSTNAME_LABEL,
        pod::{PodSpec, Requirements},
        quantity::Quantity,
        selector::NodeConstraints,
    },
    kueue::workload::{PodSet, Workload},
    quota::accelerator::Vendor,
};

const POD_GROUP_ANNOTATION: &str = "kueue.x-k8s.io/is-group-workload";

#[derive(Debug)]
pub struct Demand {
    /// Its affinity as the job has it.
    pub own_terms: Terms,
    /// The same and more, with the affinity of its volumes.
    pub constraints: NodeConstraints,
    pub volume_claims: Vec<String>,
    /// What must fit on one node.
    pub on_one_node: Amounts,
    /// What must fit in the quota of one pool.
    pub total: Amounts,
    pub has_resource_claims: bool,
    pub wants_accelerator: bool,
}

impl Demand {
    /// Nothing for a pod set that is better left alone.
    pub fn of(workload: &Workload, pod_set: &PodSet, own_terms: Terms) -> Option<Self> {
        // Kueue gives such a group one flavor, so a leader must be free to follow its workers.
        let is_grouped = pod_set.topology_request.pod_set_group_name.is_some();
        // An empty term matches no node, and would begin to if anything were added to it.
        let has_empty_term =
            own_terms.iter().any(|term| on_labels(term).is_empty() && on_name(term).is_empty());
        if is_grouped || has_empty_term {
            return None;
        }
        let pod = &pod_set.template.spec;
        // Pod sets that are steered alike may all end in the same pool.
        let alike = workload.spec.pod_sets.iter();
        let alike =
            alike.filter(|other| wants_accelerator(&other.template.spec) == wants_accelerator(pod));
        let own = requests(pod_set, fewest_pods(pod_set));
        let mut total: Amounts =
            own.keys().map(|name| (name.clone(), Quantity::default())).collect();
        for (name, amount) in alike.flat_map(|other| requests(other, fewest_pods(other))) {
            total.entry(name).and_modify(|sum| *sum += amount);
        }
        let shares_node = pod_set.topology_request.required.as_deref() == Some(HOSTNAME_LABEL);
        // A pod group's template is its first pod, and each of the others may have other volumes.
        let has_common_volumes =
            pod_set.count <= 1 || workload.metadata.annotation(POD_GROUP_ANNOTATION).is_none();
        let volume_claims = pod.volume_claims().filter(|_| has_common_volumes);
        Some(Self {
            constraints: NodeConstraints { terms: own_terms.clone(), ..NodeConstraints::of(pod) },
            own_terms,
            volume_claims: volume_claims.map(str::to_owned).collect(),
            on_one_node: if shares_node { own } else { requests(pod_set, 1) },
            total,
            has_resource_claims: !pod.resource_claims.is_empty(),
            wants_accelerator: wants_accelerator(pod),
        })
    }

    /// Takes the node affinity of each bound volume. Nothing if they make too many terms.
    pub fn add_volumes(&mut self, volumes: &[Terms]) -> Option<()> {
        for terms in volumes {
            self.constraints.terms = affinity::both(&self.constraints.terms, terms)?;
        }
        Some(())
    }
}

/// With partial admission Kueue may start fewer than `count`.
fn fewest_pods(pod_set: &PodSet) -> i64 {
    pod_set.min_count.unwrap_or(pod_set.count).max(1)
}

fn requests(pod_set: &PodSet, pods: i64) -> Amounts {
    let mut each = pod_set.template.spec.requests(&Requirements::default(), None);
    each.retain(|_, amount| amount.is_positive());
    each.insert("pods".to_owned(), Quantity::units(1));
    each.into_iter().map(|(name, amount)| (name, amount.times(pods))).collect()
}

fn wants_accelerator(pod: &PodSpec) -> bool {
    let requests = pod.requests(&Requirements::default(), None);
    !pod.resource_claims.is_empty()
        || requests
            .iter()
            .any(|(name, amount)| amount.is_positive() && Vendor::of_name(name).is_some())
}
