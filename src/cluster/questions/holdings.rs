//! What admitted Workloads hold, and on which nodes. Workloads and pods come in any order, and only
//! a few fields of each are kept.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    k8s::{
        json::parse_object,
        meta::{Amounts, Key, Labels, Name, Resource, time, unix_seconds},
        pod::{PodSpec, Requirements},
        quantity::Quantity,
    },
    kueue::{
        job::JobStatus,
        names::{KUEUE_POD_LABEL, QUEUE_NAME_LABEL},
        queues::ClusterQueue,
        workload::{Stage, Workload},
    },
};

const POD_SET_LABEL: &str = "kueue.x-k8s.io/podset";
const WORKLOAD_ANNOTATION: &str = "kueue.x-k8s.io/workload";
const JOB_SET_LABEL: &str = "jobset.sigs.k8s.io/jobset-name";
const MAX_NAMED_WORKLOADS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holdings {
    /// In the order of their LocalQueues.
    pub(crate) all: Vec<Holding>,
    /// ClusterQueues whose newest spec Kueue has yet to see, so that it may still admit by the old one.
    pub(crate) unobserved: BTreeSet<String>,
}

impl Holdings {
    pub(crate) fn has_work_of(&self, local_queue: &Key) -> bool {
        self.all.binary_search_by(|holding| holding.of.local_queue.cmp(local_queue)).is_ok()
    }
}

/// What the Workloads of one holder hold together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Holding {
    pub of: Holder,
    /// In the order of `of.flavors`.
    pub amounts: Vec<Quantity>,
    /// The first few, by name.
    pub workloads: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Holder {
    /// Empty for what only the ClusterQueue's status shows.
    pub local_queue: Key,
    pub cluster_queue: Name,
    /// Each resource, with its flavor.
    pub flavors: Vec<(Name, Name)>,
    /// Only for the flavors that were asked about.
    pub node: Option<Name>,
    /// When its quota was reserved, in seconds since 1970. Only for the same flavors.
    pub admitted_at: Option<u64>,
    /// Of pods whose node is not known.
    pub node_selector: Labels,
}

impl Holding {
    /// Its first few Workloads, as `namespace/name`.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.workloads.iter().map(|name| format!("{}/{name}", self.of.local_queue.namespace))
    }

    /// Each flavor, resource and amount.
    pub fn usage(&self) -> impl Iterator<Item = (&str, &str, Quantity)> {
        let pairs = self.of.flavors.iter().zip(&self.amounts);
        pairs.map(|((resource, flavor), amount)| (flavor.as_str(), resource.as_str(), *amount))
    }
}

#[derive(Debug)]
struct AdmittedWorkload {
    cluster_queue: Name,
    local_queue: String,
    admitted_at: Option<u64>,
    /// The UIDs of its job or pods.
    owners: Vec<String>,
    /// The name of its JobSet, which a TrainJob shares.
    job_set: Option<String>,
    pod_sets: Vec<AdmittedPodSet>,
}

#[derive(Debug)]
struct AdmittedPodSet {
    name: Name,
    /// The pods that were admitted.
    count: i64,
    /// Those of them that have not ended, and so still use quota.
    charged: i64,
    flavors: Vec<(Name, Name)>,
    usage: Vec<Quantity>,
    node_selector: Labels,
}

impl AdmittedPodSet {
    fn usage_of(&self, pods: i64) -> impl Iterator<Item = Quantity> {
        let (pods, all) = (Quantity::units(pods), Quantity::units(self.count));
        self.usage.iter().map(move |amount| amount.portion(pods, all, Quantity::MILLI))
    }
}

#[derive(Debug)]
struct BoundPod {
    node: Name,
    /// Its own UID, and its owner's.
    uids: [String; 2],
    workload: Option<String>,
    job_set: Option<String>,
    pod_set: Option<Name>,
    /// Of a pod that has one of Kueue's marks, for when its Workload cannot be told.
    requests: Vec<(Name, Quantity)>,
}

#[derive(Debug, Default)]
pub(crate) struct AdmittedWork {
    workloads: BTreeMap<Key, AdmittedWorkload>,
    pods: BTreeMap<Key, BoundPod>,
    /// By ClusterQueue, then flavor and resource.
    reservations: BTreeMap<String, Vec<(String, String, Quantity)>>,
    unobserved: BTreeSet<String>,
}

impl AdmittedWork {
    pub fn add_workload(&mut self, json: &RawValue) -> Result<(), String> {
        let workload: Workload = parse_object(json)?;
        let Workload { metadata, spec, status } = &workload;
        let key = Key::new(&metadata.namespace, &metadata.name);
        let Some(admission) =
            status.admission.as_ref().filter(|_| workload.stage() != Stage::Finished)
        else {
            self.workloads.remove(&key);
            return Ok(());
        };
        let pod_sets = admission.pod_set_assignments.iter().map(|assigned| {
            let asked = spec.pod_sets.iter().find(|pod_set| pod_set.name == assigned.name);
            let count = assigned.count.or(asked.map(|asked| asked.count)).unwrap_or(1).max(1);
            let ended = status.reclaimable_pods.iter().find(|pods| pods.name == assigned.name);
            let used = assigned.resource_usage.iter().filter_map(|(resource, amount)| {
                let flavor = assigned.flavors.get(resource).filter(|_| amount.is_positive())?;
                Some(((Name::from_ref(resource), Name::from_ref(flavor)), *amount))
            });
            let (flavors, usage) = used.unzip();
            let selector = asked.map(|asked| asked.template.spec.node_selector.clone());
            // Ended pods are counted against all that were asked for, not those admitted.
            let left =
                asked.map_or(count, |asked| asked.count) - ended.map_or(0, |ended| ended.count);
            AdmittedPodSet {
                name: Name::from_ref(&assigned.name),
                count,
                charged: left.clamp(0, count),
                flavors,
                usage,
                node_selector: selector.unwrap_or_default(),
            }
        });
        let job_set =
            metadata.owner().filter(|owner| matches!(&*owner.kind, "JobSet" | "TrainJob"));
        let reserved = status.conditions.when_true("QuotaReserved");
        let admitted = AdmittedWorkload {
            admitted_at: reserved
                .and_then(|condition| time(condition.since.as_deref()))
                .map(unix_seconds),
            cluster_queue: Name::from_ref(&admission.cluster_queue),
            local_queue: spec.queue_name.clone(),
            owners: metadata.owner_references.iter().map(|owner| owner.uid.clone()).collect(),
            job_set: job_set.map(|owner| owner.name.clone()),
            pod_sets: pod_sets.collect(),
        };
        self.workloads.insert(key, admitted);
        Ok(())
    }

    /// Keeps a pod only if it runs on a node that is `wanted`.
    pub fn add_pod(
        &mut self,
        json: &RawValue,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<(), String> {
        let Resource::<PodSpec, JobStatus> { metadata, spec, status } = parse_object(json)?;
        let key = Key::new(&metadata.namespace, &metadata.name);
        // A pod that is being deleted is replaced on another node, even if its own never answers.
        let runs = status.ending().is_none()
            && metadata.deletion_timestamp.is_none()
            && metadata.owner().is_none_or(|owner| owner.kind != "DaemonSet");
        let Some(node) = spec.node_name.as_deref().filter(|node| runs && wanted(node)) else {
            self.pods.remove(&key);
            return Ok(());
        };
        let workload = metadata.annotation(WORKLOAD_ANNOTATION).map(str::to_owned);
        let marks = [POD_SET_LABEL, KUEUE_POD_LABEL, QUEUE_NAME_LABEL];
        let is_marked =
            workload.is_some() || marks.iter().any(|mark| metadata.label(mark).is_some());
        let requests = is_marked.then(|| spec.requests(&Requirements::default(), None));
        let requests = requests.into_iter().flatten();
        let owner = metadata.owner().map(|owner| owner.uid.clone()).unwrap_or_default();
        let pod = BoundPod {
            node: Name::from_ref(node),
            workload,
            job_set: metadata.label(JOB_SET_LABEL).map(str::to_owned),
            pod_set: metadata.label(POD_SET_LABEL).map(Name::from_ref),
            requests: requests.map(|(name, amount)| (Name::new(name), amount)).collect(),
            uids: [metadata.uid, owner],
        };
        self.pods.insert(key, pod);
        Ok(())
    }

    /// `is_live` says that Kueue may be admitting now, as it is not in a file.
    pub fn add_cluster_queue(&mut self, json: &RawValue, is_live: bool) -> Result<(), String> {
        #[derive(Default, Deserialize)]
        struct Status {
            conditions: Option<Vec<Observed>>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Observed {
            observed_generation: Option<i64>,
        }
        let ClusterQueue { metadata, status, .. } = parse_object(json)?;
        let Resource::<serde::de::IgnoredAny, Status> { status: Status { conditions }, .. } =
            parse_object(json)?;
        let observed =
            conditions.into_iter().flatten().filter_map(|condition| condition.observed_generation);
        if is_live && observed.max().is_some_and(|seen| Some(seen) < metadata.generation) {
            self.unobserved.insert(metadata.name.clone());
        }
        let reserved = status.flavors_reservation.into_iter().flat_map(|flavor| {
            let held = flavor.resources.into_iter().filter(|usage| usage.total.is_positive());
            held.map(move |usage| (flavor.name.clone(), usage.name, usage.total))
        });
        self.reservations.insert(metadata.name, reserved.collect());
        Ok(())
    }

    pub fn has_pods(&self) -> bool {
        !self.pods.is_empty()
    }

    pub fn namespaces_of_pods(&self) -> BTreeSet<String> {
        self.pods.keys().map(|key| key.namespace.clone()).collect()
    }

    /// The namespaces with a Workload that holds any of `flavors`.
    pub fn namespaces_holding(&self, flavors: &BTreeSet<String>) -> BTreeSet<String> {
        let holds = |workload: &AdmittedWorkload| {
            workload.pod_sets.iter().any(|set| uses_any_flavor(set, flavors))
        };
        let holders = self.workloads.iter().filter(|(_, workload)| holds(workload));
        holders.map(|(key, _)| key.namespace.clone()).collect()
    }

    /// Each pod, with its Workload and the index of its pod set where they can be told.
    fn matched_pods(&self) -> impl Iterator<Item = (&BoundPod, Option<(&Key, usize)>)> {
        let (mut by_owner, mut by_job_set) = (HashMap::default(), HashMap::default());
        for (key, workload) in &self.workloads {
            let owners = workload.owners.iter().filter(|uid| !uid.is_empty());
            by_owner.extend(owners.map(|uid| (uid.as_str(), key)));
            by_job_set.extend(workload.job_set.as_ref().map(|name| ((&key.namespace, name), key)));
        }
        self.pods.iter().map(move |(Key { namespace, .. }, pod)| {
            let named = pod.workload.as_ref().map(|name| Key::new(namespace, name));
            let owned = || pod.uids.iter().find_map(|uid| by_owner.get(uid.as_str()).copied());
            let of_job_set = || by_job_set.get(&(namespace, pod.job_set.as_ref()?)).copied();
            let found = named.and_then(|key| self.workloads.get_key_value(&key));
            let found =
                found.or_else(|| self.workloads.get_key_value(owned().or_else(of_job_set)?));
            let pod_set = found.and_then(|(key, workload)| {
                let sets = &workload.pod_sets;
                let named = sets.iter().position(|set| Some(&set.name) == pod.pod_set.as_ref());
                Some((key, named.or((sets.len() == 1).then_some(0))?))
            });
            (pod, pod_set)
        })
    }

    /// What admitted work holds on each node.
    pub fn by_node(&self) -> HashMap<&str, Amounts> {
        let mut nodes = HashMap::<&str, Amounts>::default();
        for (pod, pod_set) in self.matched_pods() {
            let held = nodes.entry(&pod.node).or_default();
            let mut add =
                |name: &Name, amount| *held.entry(name.to_string()).or_default() += amount;
            match pod_set.map(|(key, index)| &self.workloads[key].pod_sets[index]) {
                Some(set) => {
                    for ((resource, _), amount) in set.flavors.iter().zip(set.usage_of(1)) {
                        add(resource, amount);
                    }
                }
                None => pod.requests.iter().for_each(|(name, amount)| add(name, *amount)),
            }
        }
        nodes
    }

    /// Everything that is held. What is held in `placed` flavors is told apart by node.
    pub fn holdings(&self, placed: &BTreeSet<String>) -> Holdings {
        let mut nodes = BTreeMap::<(&Key, usize), Vec<&Name>>::new();
        for (pod, pod_set) in self.matched_pods() {
            if let Some(pod_set) = pod_set {
                nodes.entry(pod_set).or_default().push(&pod.node);
            }
        }
        let mut all = BTreeMap::<Holder, (Vec<Quantity>, Vec<String>)>::new();
        for (key, workload) in &self.workloads {
            for (index, set) in workload.pod_sets.iter().enumerate() {
                let is_placed = uses_any_flavor(set, placed);
                let bound = nodes.get(&(key, index)).filter(|_| is_placed).into_iter().flatten();
                let mut parts: Vec<_> =
                    bound.take(set.charged as usize).map(|&node| (Some(node), 1)).collect();
                parts.push((None, set.charged - parts.len() as i64));
                for (node, pods) in parts.into_iter().filter(|(_, pods)| *pods > 0) {
                    let selects = is_placed && node.is_none();
                    let holder = Holder {
                        cluster_queue: workload.cluster_queue.clone(),
                        local_queue: Key::new(&key.namespace, &workload.local_queue),
                        flavors: set.flavors.clone(),
                        node: node.cloned(),
                        admitted_at: workload.admitted_at.filter(|_| is_placed),
                        node_selector: if selects {
                            set.node_selector.clone()
                        } else {
                            Labels::new()
                        },
                    };
                    let (amounts, names) = all.entry(holder).or_default();
                    amounts.resize(set.usage.len(), Quantity::ZERO);
                    amounts.iter_mut().zip(set.usage_of(pods)).for_each(|(sum, more)| *sum += more);
                    if names.len() < MAX_NAMED_WORKLOADS && !names.contains(&key.name) {
                        names.push(key.name.clone());
                    }
                }
            }
        }
        let holding = |(of, (amounts, workloads))| Holding { of, amounts, workloads };
        let known: Vec<Holding> = all.into_iter().map(holding).collect();
        let mut all = self.only_in_statuses(&known, placed);
        all.extend(known);
        Holdings { all, unobserved: self.unobserved.clone() }
    }

    /// Kueue counts an admission in its queue's status before it records it in the Workload, and
    /// files may have no Workloads at all.
    fn only_in_statuses(&self, known: &[Holding], flavors: &BTreeSet<String>) -> Vec<Holding> {
        let mut sums = HashMap::<_, Quantity>::default();
        for holding in known {
            for (flavor, resource, amount) in holding.usage() {
                *sums.entry((holding.of.cluster_queue.as_str(), flavor, resource)).or_default() +=
                    amount;
            }
        }
        let mut more = Vec::new();
        for (queue, reserved) in &self.reservations {
            for (flavor, resource, total) in
                reserved.iter().filter(|(flavor, ..)| flavors.contains(flavor))
            {
                let sum = sums.get(&(queue.as_str(), flavor.as_str(), resource.as_str()));
                let amount = total.above(sum.copied().unwrap_or_default());
                let of = Holder {
                    cluster_queue: Name::from_ref(queue),
                    flavors: vec![(Name::from_ref(resource), Name::from_ref(flavor))],
                    ..Holder::default()
                };
                let holding = Holding { of, amounts: vec![amount], workloads: Vec::new() };
                more.extend(amount.is_positive().then_some(holding));
            }
        }
        more
    }
}

fn uses_any_flavor(pod_set: &AdmittedPodSet, flavors: &BTreeSet<String>) -> bool {
    pod_set.flavors.iter().any(|(_, flavor)| flavors.contains(flavor.as_str()))
}
