//! What Kueue has admitted, where the pods are, and whether any of it is about to change.

use std::collections::{BTreeMap, BTreeSet};

use queue_steward::{k8s::quantity::Quantity, kueue::names::QUEUE_NAME_LABEL};
use serde::Deserialize;
use serde_json::Value;

use super::{kubelet::has_ended, objects::GPU};
use crate::support::{
    requests::name_of,
    rig::{find, items, text},
};

/// A Workload that has not finished.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    /// The `namespace/name` of its job.
    pub owner: String,
    /// The ClusterQueue that admitted it.
    pub admitted_by: Option<String>,
    pub flavors: BTreeSet<String>,
    /// Those that it is charged for.
    pub gpus: u32,
}

/// A pod that has not ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    pub uid: String,
    /// The `namespace/name` of its controller, or its own.
    pub owner: String,
    pub node: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub workloads: Vec<Workload>,
    pub pods: Vec<Pod>,
}

impl Snapshot {
    pub fn workload(&self, owner: &str) -> Option<&Workload> {
        self.workloads.iter().find(|workload| workload.owner == owner)
    }

    /// The flavors of each admitted job.
    pub fn admitted(&self) -> BTreeMap<&str, Vec<&str>> {
        let admitted = self.workloads.iter().filter(|workload| workload.admitted_by.is_some());
        admitted
            .map(|one| (&*one.owner, one.flavors.iter().map(String::as_str).collect()))
            .collect()
    }

    pub fn pods_of(&self, owner: &str) -> Vec<&Pod> {
        self.pods.iter().filter(|pod| pod.owner == owner).collect()
    }

    /// The node of each of its pods that has one, sorted.
    pub fn nodes_of(&self, owner: &str) -> Vec<&str> {
        let mut nodes =
            Vec::from_iter(self.pods_of(owner).into_iter().filter_map(|pod| pod.node.as_deref()));
        nodes.sort_unstable();
        nodes
    }

    /// The admitted jobs that have a pod with no node.
    pub fn stranded(&self) -> Vec<&str> {
        let lacks_node = |job: &&str| {
            let pods = self.pods_of(job);
            pods.is_empty() || pods.iter().any(|pod| pod.node.is_none())
        };
        self.admitted().into_keys().filter(lacks_node).collect()
    }

    /// The GPUs that Kueue has given to the Workloads that count.
    pub fn gpus(&self, counts: impl Fn(&Workload) -> bool) -> u32 {
        self.workloads.iter().filter(|one| counts(one)).map(|one| one.gpus).sum()
    }

    /// The GPUs of the admitted jobs whose every pod has a node.
    pub fn busy_gpus(&self) -> u32 {
        let stranded = self.stranded();
        self.gpus(|one| !stranded.contains(&one.owner.as_str()))
    }

    /// The jobs of `earlier`'s pods that have since gone, even if others have replaced them.
    pub fn stopped_since<'a>(&self, earlier: &'a Self) -> Vec<&'a str> {
        let gone = earlier.pods.iter().filter(|pod| !self.pods.iter().any(|it| it.uid == pod.uid));
        gone.map(|pod| pod.owner.as_str()).collect()
    }

    pub(super) fn has_waiting(&self) -> bool {
        self.workloads.iter().any(|workload| workload.admitted_by.is_none())
            || self.pods.iter().any(|pod| pod.node.is_none())
    }
}

/// What the API server holds.
pub(super) struct Objects {
    pub jobs: Vec<Value>,
    /// Deployments, StatefulSets and DaemonSets.
    pub apps: Vec<Value>,
    pub pods: Vec<Value>,
    pub workloads: Vec<Value>,
    pub cluster_queues: Vec<Value>,
}

fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    &find(&object["status"]["conditions"], "type", name)["status"]
}

fn holds(object: &Value, name: &str) -> bool {
    condition(object, name) == "True"
}

fn shape(workload: &Value) -> Vec<[&Value; 3]> {
    let spec = &workload["spec"];
    let sets = items(&spec["podSets"]).iter();
    sets.map(|set| [&spec["priority"], &set["count"], &set["template"]["spec"]]).collect()
}

fn count(number: &Value) -> usize {
    number.as_u64().unwrap_or_default() as usize
}

pub fn owner(object: &Value) -> String {
    match object["metadata"]["ownerReferences"][0]["name"].as_str() {
        Some(name) => format!("{}/{name}", text(&object["metadata"]["namespace"])),
        None => name_of(object),
    }
}

impl Objects {
    fn unfinished_workloads(&self) -> impl Iterator<Item = &Value> {
        self.workloads.iter().filter(|workload| !holds(workload, "Finished"))
    }

    fn live_pods(&self) -> impl Iterator<Item = &Value> {
        self.pods.iter().filter(|pod| !has_ended(pod))
    }

    pub fn snapshot(&self) -> Snapshot {
        let workloads = self.unfinished_workloads().map(|workload| {
            let admission = &workload["status"]["admission"];
            let assigned = items(&admission["podSetAssignments"]).iter();
            let gpus = assigned.clone().filter_map(|set| {
                let amount = Quantity::deserialize(&set["resourceUsage"][GPU]).ok()?;
                Some(amount.to_string().parse::<u32>().unwrap())
            });
            let flavors = assigned.filter_map(|set| set["flavors"].as_object()).flatten();
            Workload {
                owner: owner(workload),
                admitted_by: holds(workload, "Admitted").then(|| text(&admission["clusterQueue"])),
                gpus: gpus.sum(),
                flavors: flavors.map(|(_, flavor)| text(flavor)).collect(),
            }
        });
        let pods = self.live_pods().map(|pod| Pod {
            uid: text(&pod["metadata"]["uid"]),
            owner: owner(pod),
            node: pod["spec"]["nodeName"].as_str().map(str::to_owned),
        });
        Snapshot { workloads: workloads.collect(), pods: pods.collect() }
    }

    /// The first object on which Kueue, the scheduler, a controller or the kubelet has yet to act.
    pub fn unsettled(&self) -> Option<String> {
        let first = |objects: &[Value], is_settled: fn(&Self, &Value) -> bool| {
            let object = objects.iter().find(|object| !is_settled(self, object))?;
            Some(format!("{} {}: {}", text(&object["kind"]), name_of(object), object["status"]))
        };
        first(&self.workloads, Self::workload_is_settled)
            .or_else(|| first(&self.jobs, Self::job_is_settled))
            .or_else(|| first(&self.apps, Self::app_is_settled))
            .or_else(|| first(&self.pods, Self::pod_is_settled))
            .or_else(|| first(&self.cluster_queues, Self::queue_is_settled))
    }

    fn workload_is_settled(&self, workload: &Value) -> bool {
        // Kueue says nothing of those behind the head of a StrictFIFO line.
        let strict = |queue: &Value| queue["spec"]["queueingStrategy"] == "StrictFIFO";
        // Nor, in 0.19, of one that is shaped like another that it has refused.
        let is_refused_twin = |other: &Value| {
            condition(other, "QuotaReserved") == "False" && shape(other) == shape(workload)
        };
        let tried = !condition(workload, "QuotaReserved").is_null()
            || self.unfinished_workloads().any(is_refused_twin);
        let being_evicted = holds(workload, "Evicted") && holds(workload, "QuotaReserved");
        holds(workload, "Finished")
            || !being_evicted && (tried || self.cluster_queues.iter().any(strict))
    }

    fn job_is_settled(&self, job: &Value) -> bool {
        let name = name_of(job);
        let workload = self.unfinished_workloads().find(|workload| owner(workload) == name);
        let admitted = workload.map(|workload| holds(workload, "Admitted"));
        let pods = self.live_pods().filter(|pod| owner(pod) == name).count();
        if holds(job, "Complete") || holds(job, "Failed") {
            workload.is_none()
        } else if job["spec"]["suspend"] == true {
            let queued = job["metadata"]["labels"][QUEUE_NAME_LABEL].is_string();
            pods == 0 && admitted == queued.then_some(false)
        } else {
            pods == count(&job["spec"]["parallelism"]) && admitted != Some(false)
        }
    }

    fn app_is_settled(&self, app: &Value) -> bool {
        let status = &app["status"];
        let (wanted, made) = match app["kind"] == "DaemonSet" {
            true => (&status["desiredNumberScheduled"], &status["currentNumberScheduled"]),
            false => (&app["spec"]["replicas"], &status["replicas"]),
        };
        status["observedGeneration"] == app["metadata"]["generation"]
            && count(wanted) == count(made)
    }

    fn pod_is_settled(&self, pod: &Value) -> bool {
        if !pod["metadata"]["deletionTimestamp"].is_null() {
            false
        } else if !items(&pod["spec"]["schedulingGates"]).is_empty() {
            let owners = [name_of(pod), owner(pod)];
            let waits = |workload: &Value| {
                owners.contains(&owner(workload)) && !holds(workload, "Admitted")
            };
            self.unfinished_workloads().any(waits)
        } else {
            let scheduled = find(&pod["status"]["conditions"], "type", "PodScheduled");
            pod["status"]["phase"] != "Pending" || scheduled["reason"] == "Unschedulable"
        }
    }

    fn queue_is_settled(&self, queue: &Value) -> bool {
        let charged = |workload: &&Value| {
            workload["status"]["admission"]["clusterQueue"] == queue["metadata"]["name"]
        };
        let active = find(&queue["status"]["conditions"], "type", "Active");
        active["observedGeneration"] == queue["metadata"]["generation"]
            && count(&queue["status"]["reservingWorkloads"])
                == self.unfinished_workloads().filter(charged).count()
    }
}
