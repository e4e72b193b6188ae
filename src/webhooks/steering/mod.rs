//! `/steer-workload`: adds required node affinity to a pending Workload, so that Kueue picks a pool
//! that is right for it. Kueue never copies a Workload's affinity to the job or its pods.
//!
//! `nodes` and `volumes` look up what [`crate::steering`] decides by, and `record` writes the result.

mod nodes;
mod record;
mod volumes;

use std::sync::Arc;

use futures::future::join_all;
use kube::Client;
use serde_json::value::RawValue;

use self::{
    nodes::Nodes,
    record::{PodSetPatch, Record},
};
use super::{
    cache::{Cache, GetError},
    cluster_queue::ClusterQueue,
    kueue::{Kueue, in_both_versions},
    review::{Request, Verdict},
    routing::Routing,
};
use crate::{
    k8s::{meta::Name, pod::Requirements},
    kueue::{
        queues::AdmissionCheck,
        workload::{PodSet, Stage, Workload},
    },
    steering::{
        affinity::Terms,
        decide,
        demand::Demand,
        pool::{Flavor, Group, Pool},
    },
};

/// MultiKueue deletes a copy that differs from the original.
const MULTIKUEUE_ORIGIN_LABEL: &str = "kueue.x-k8s.io/multikueue-origin";

pub struct SteerWorkload {
    client: Client,
    flavors: Cache<Flavor>,
    checks: Cache<AdmissionCheck>,
    nodes: Nodes,
}

impl SteerWorkload {
    pub fn new(client: Client) -> Self {
        Self {
            flavors: Cache::new(client.clone(), in_both_versions("resourceflavors")),
            checks: Cache::new(client.clone(), in_both_versions("admissionchecks")),
            nodes: Nodes::new(client.clone()),
            client,
        }
    }

    pub async fn keep_in_sync(&self) -> ! {
        tokio::select! {
            never = self.flavors.keep_in_sync() => never,
            never = self.checks.keep_in_sync() => never,
        }
    }

    pub async fn review(&self, request: &Request<'_>, kueue: &Kueue, routing: &Routing) -> Verdict {
        let patch = self.patch(request, kueue, routing).await;
        Verdict::Allow { patch: patch.unwrap_or_default(), warnings: Vec::new() }
    }

    /// Nothing where a lookup failed, so that the Workload stays as it was sent.
    async fn patch(
        &self,
        request: &Request<'_>,
        kueue: &Kueue,
        routing: &Routing,
    ) -> Option<json_patch::Patch> {
        let read = |object: &RawValue| serde_json::from_str::<Workload>(object.get()).ok();
        if let Some(old) = request.old_object
            && !may_change(&read(old)?)
        {
            return None;
        }
        let (namespace, object) = (&request.namespace, request.object?);
        let workload = read(object).filter(may_change)?;
        let groups = match routing.cluster_queue(kueue, namespace, &workload.spec.queue_name).await
        {
            Ok(queue) => self.groups(&queue, routing).await?,
            Err(GetError::NotFound | GetError::KindNotServed) => Vec::new(),
            Err(GetError::Failed(_)) => return None,
        };
        let record = Record::of(&workload);
        let pod_sets = workload.spec.pod_sets.iter().map(async |pod_set| {
            let own = record.own_terms(pod_set);
            let demand = Demand::of(&workload, pod_set, own.clone());
            let steered = self.steer(namespace, demand, &groups).await;
            PodSetPatch { own, steered, needs_overhead: needs_overhead(pod_set, &groups) }
        });
        record::patch(object, &workload, join_all(pod_sets).await)
    }

    /// None of them, for a queue in which nothing is to be steered.
    async fn groups(&self, queue: &ClusterQueue, routing: &Routing) -> Option<Vec<Group>> {
        if !queue.is_ours {
            return Some(Vec::new());
        }
        for check in &queue.checks {
            let check = self.checks.get(None, check).await.ok()?;
            if check.is_multikueue() {
                return Some(Vec::new());
            }
        }
        let mut flavors = Vec::new();
        for group in queue.groups.iter() {
            let found = join_all(group.flavors.iter().map(|name| self.flavors.get(None, name)));
            let found = found.await.into_iter().map(Result::ok);
            flavors.push(found.collect::<Option<Vec<Arc<Flavor>>>>()?);
        }
        if flavors.iter().flatten().all(|flavor| flavor.labels.is_empty() && !flavor.has_topology) {
            return Some(Vec::new());
        }
        // Without its cohort a queue seems to have less, and so fewer pod sets are steered.
        let others = match queue.cohort {
            Some(_) => routing.cluster_queues.all().await.unwrap_or_default(),
            None => Vec::new(),
        };
        let stack = if others.is_empty() { None } else { routing.stack().await };
        let most = queue.max_quota(&others, stack.as_ref().map_or(&[], |stack| &stack.departments));
        let groups = queue.groups.iter().zip(flavors).map(|(group, flavors)| {
            let pool = |(name, flavor): (&Name, Arc<Flavor>)| {
                let amounts = group.resources.iter().filter_map(|resource| {
                    Some((resource.to_string(), *most.get(&(name.clone(), resource.clone()))?))
                });
                Pool { name: name.clone(), flavor, max_quota: amounts.collect() }
            };
            Group {
                resources: group.resources.clone(),
                pools: group.flavors.iter().zip(flavors).map(pool).collect(),
            }
        });
        Some(groups.collect())
    }

    async fn steer(
        &self,
        namespace: &str,
        demand: Option<Demand>,
        groups: &[Group],
    ) -> Option<Terms> {
        let mut demand = demand.filter(|_| !groups.is_empty())?;
        let volumes =
            volumes::node_affinity(&self.client, namespace, &demand.volume_claims).await?;
        demand.add_volumes(&volumes)?;
        let doubtful = decide::pools_to_look_at(&demand, groups);
        let matches = self.nodes.matches(&demand.constraints, &doubtful).await;
        decide::steer(&demand, groups, &matches)
    }
}

/// Kueue 0.19 finds room in a topology for no pod of a set that requests nothing. An overhead of
/// zero is a request, but it would hide that of a RuntimeClass.
fn needs_overhead(pod_set: &PodSet, groups: &[Group]) -> bool {
    let pod = &pod_set.template.spec;
    groups.iter().flat_map(|group| &group.pools).any(|pool| pool.flavor.has_topology)
        && pod.runtime_class_name.is_none()
        && pod.overhead.is_empty()
        && pod.requests(&Requirements::default(), None).is_empty()
}

/// Kueue refuses a change to the pod sets of a Workload that has quota.
fn may_change(workload: &Workload) -> bool {
    let metadata = &workload.metadata;
    matches!(workload.stage(), Stage::Pending | Stage::OnHold | Stage::Deactivated)
        && workload.status.admission.is_none()
        && metadata.deletion_timestamp.is_none()
        && metadata.label(MULTIKUEUE_ORIGIN_LABEL).is_none()
        // An elastic job that grows must stay in the flavor that it has.
 && workload.replaces().is_none()
}
