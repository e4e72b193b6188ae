//! What our own webhook would add to a new Workload.

use std::sync::Arc;

use crate::{
    explain::{
        scheduler::quota::{FlavorResource, QuotaTree},
        snapshot::Snapshot,
    },
    k8s::{meta::Name, selector::satisfies},
    kueue::{queues::ClusterQueue, resource_groups::ResourceGroup, workload::Workload},
    steering::{
        affinity::Terms,
        decide,
        demand::Demand,
        pool::{Flavor, Group, NodeMatch, Pool},
    },
};

pub struct Steering<'a> {
    snapshot: &'a Snapshot,
    quota: QuotaTree<'a>,
}

impl<'a> Steering<'a> {
    /// Nothing if the operator has said that it serves no webhooks.
    pub fn new(snapshot: &'a Snapshot) -> Option<Self> {
        let is_off = snapshot
            .managed_stack()
            .is_some_and(|stack| stack.status.objection("webhook/steering").is_some());
        let quota = || {
            QuotaTree::new(snapshot.cluster_queues.all(), snapshot.cohorts.all(), |_| {
                Default::default()
            })
        };
        (!is_off).then(|| Self { snapshot, quota: quota() })
    }

    pub fn apply(&self, workload: &mut Workload) {
        let Some(groups) = self.groups(workload) else { return };
        for place in 0..workload.spec.pod_sets.len() {
            if let Some(terms) = self.terms(workload, place, &groups) {
                workload.spec.pod_sets[place].template.spec.require_node_terms(terms);
            }
        }
    }

    /// Nothing for a queue in which no work is steered.
    fn groups(&self, workload: &Workload) -> Option<Vec<Group>> {
        let snapshot = self.snapshot;
        let queue =
            snapshot.cluster_queues.named(snapshot.cluster_queue_name(workload)?).found()?;
        let mut checks = queue.checks().filter_map(|name| snapshot.checks.named(name).found());
        if !snapshot.keeps_quota_of(queue) || checks.any(|check| check.is_multikueue()) {
            return None;
        }
        queue.quota().iter().map(|group| self.group(queue, group)).collect()
    }

    fn group(&self, queue: &ClusterQueue, group: &'a ResourceGroup) -> Option<Group> {
        let member = self.quota.member(queue.name());
        let pools = group.flavors.iter().map(|listed| {
            let most = |resource: &'a String| {
                (
                    resource.clone(),
                    self.quota.maximum(member, FlavorResource { flavor: &listed.name, resource }),
                )
            };
            Some(Pool {
                name: Name::from_ref(&listed.name),
                flavor: Arc::new(Flavor::new(self.snapshot.flavors.named(&listed.name).found()?)),
                max_quota: group.covered_resources.iter().map(most).collect(),
            })
        });
        let resources = group.covered_resources.iter().map(Name::from_ref).collect();
        Some(Group { resources, pools: pools.collect::<Option<_>>()? })
    }

    fn terms(&self, workload: &Workload, place: usize, groups: &[Group]) -> Option<Terms> {
        let (snapshot, pod_set) = (self.snapshot, &workload.spec.pod_sets[place]);
        let mut demand =
            Demand::of(workload, pod_set, pod_set.template.spec.required_node_terms().to_vec())?;
        let volumes = demand.volume_claims.iter().filter_map(|claim| {
            let name = snapshot
                .volume_claims
                .get(&workload.metadata.namespace, claim)
                .found()?
                .volume()?;
            Some(snapshot.volumes.named(name).found()?.node_terms().to_vec())
        });
        demand.add_volumes(&volumes.collect::<Vec<_>>())?;
        let doubtful = decide::pools_to_look_at(&demand, groups).into_iter();
        let matches = doubtful
            .map(|(group, pool)| (pool.name.clone(), self.node_match(&demand, group, pool)));
        decide::steer(&demand, groups, &matches.collect())
    }

    fn node_match(&self, demand: &Demand, group: &Group, pool: &Pool) -> NodeMatch {
        let rules = group.nodes_of(pool);
        let members = self
            .snapshot
            .nodes
            .all()
            .filter(|node| rules.iter().all(|rule| satisfies(node.label(&rule.key), rule)));
        match members
            .map(|node| demand.constraints.selects(node.name(), |key| node.label(key)))
            .max()
        {
            Some(true) => NodeMatch::Some,
            Some(false) => NodeMatch::None,
            None => NodeMatch::Unknown,
        }
    }
}
