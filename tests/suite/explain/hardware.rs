//! Nodes for a [`World`], and jobs whose pods are on them.

use serde_json::{Value, json};

use super::world::{World, condition, container};
use crate::support::objects::{self, object};

pub const GPU: &str = "nvidia.com/gpu";
pub const MODEL: &str = "nvidia.com/gpu.product";
pub const HOST: &str = "kubernetes.io/hostname";

pub fn gpus(count: u32) -> Value {
    json!({GPU: count.to_string()})
}

/// One resource group of GPUs alone.
pub fn gpus_in(flavors: &[(&str, u32)]) -> Value {
    let flavors = flavors.iter().map(|(name, quota)| {
        json!({"name": name, "resources": [{"name": GPU, "nominalQuota": quota.to_string()}]})
    });
    json!([{"coveredResources": [GPU], "flavors": Value::from_iter(flavors)}])
}

impl World {
    pub fn node(&mut self, name: &str, allocatable: Value) -> &mut Self {
        let address = format!("Node/{name}");
        self.add(objects::node(name, allocatable))
            .label(&address, HOST, name)
            .conditions(&address, &[condition("Ready", true, "KubeletReady", "")])
    }

    /// Nodes `a` and `b` with four H100s each, and a quota of all eight.
    pub fn two_gpu_nodes(&mut self) -> &mut Self {
        for name in ["a", "b"] {
            self.node(name, gpus(4)).label(&format!("Node/{name}"), MODEL, "H100-80GB");
        }
        self.spec(
            "ClusterQueue/shared",
            json!({"resourceGroups": gpus_in(&[("default-flavor", 8)])}),
        )
    }

    /// `shared` uses 3 of its 4 GPUs, and `strict`, with LocalQueue `side`, 2 of its 4, in one cohort.
    pub fn beside_a_strict_queue(&mut self) -> &mut Self {
        let cohort = self.by_version("cohort", "cohortName");
        let groups = gpus_in(&[("default-flavor", 4)]);
        let spec = json!({cohort: "all", "namespaceSelector": {}, "resourceGroups": groups});
        self.two_gpu_nodes()
            .spec("ClusterQueue/shared", spec.clone())
            .add_queued("ClusterQueue", "strict", json!({"spec": spec}))
            .spec("ClusterQueue/strict", json!({"queueingStrategy": "StrictFIFO"}))
            .add_queued("LocalQueue", "team/side", json!({"spec": {"clusterQueue": "strict"}}))
            .job_on("a", "first", 3)
            .job_on("b", "second", 2)
            .spec("Workload/second", json!({"queueName": "side"}))
            .admission("second", json!({"clusterQueue": "strict"}))
    }

    /// Gives `default-flavor` the Topology `hosts`.
    pub fn topology(&mut self) -> &mut Self {
        self.add_queued("Topology", "hosts", json!({"spec": {"levels": [{"nodeLabel": HOST}]}}))
            .spec("ResourceFlavor/default-flavor", json!({"topologyName": "hosts"}))
    }

    /// Merges into a Workload's first pod set.
    pub fn pod_set(&mut self, workload: &str, patch: Value) -> &mut Self {
        json_patch::merge(
            &mut self.at(&format!("Workload/{workload}"))["spec"]["podSets"][0],
            &patch,
        );
        self
    }

    /// Merges into a Workload's admission.
    pub fn admission(&mut self, workload: &str, patch: Value) -> &mut Self {
        self.edit(&format!("Workload/{workload}"), json!({"status": {"admission": patch}}))
    }

    pub fn charge(&mut self, workload: &str, flavor: &str, count: u32) -> &mut Self {
        let assignment = json!({"name": "main", "count": 1, "flavors": {GPU: flavor}, "resourceUsage": gpus(count)});
        self.admit(workload, 0).admission(workload, json!({"podSetAssignments": [assignment]}))
    }

    /// An admitted Job that has no pod.
    pub fn admitted_job(&mut self, name: &str, count: u32) -> &mut Self {
        self.job(name, gpus(count))
            .charge(name, "default-flavor", count)
            .spec(&format!("Job/{name}"), json!({"suspend": false}))
    }

    /// A running pod that nothing owns.
    pub fn pod_on(&mut self, node: &str, name: &str, count: u32) -> &mut Self {
        let mut main = container("main", gpus(count));
        main["resources"]["limits"] = gpus(count);
        let spec = json!({"nodeName": node, "restartPolicy": "Never", "containers": [main]});
        let pod = json!({"spec": spec, "status": {"phase": "Running"}});
        self.add(object(("v1", "Pod"), &format!("team/{name}"), pod))
    }

    /// An admitted Job with the running pod `<name>-0`.
    pub fn job_on(&mut self, node: &str, name: &str, count: u32) -> &mut Self {
        self.admitted_job(name, count)
            .pod_on(node, &format!("{name}-0"), count)
            .own(&format!("Pod/{name}-0"), &format!("Job/{name}"))
    }

    /// An admitted Job whose pod `<name>-0` the scheduler has refused.
    pub fn unplaced_job(&mut self, name: &str, count: u32) -> &mut Self {
        let refusal = condition("PodScheduled", false, "Unschedulable", "0/2 nodes are available");
        let status = json!({"phase": "Pending", "conditions": [refusal]});
        let patch = json!({"spec": {"nodeName": null}, "status": status});
        self.job_on("", name, count).edit(&format!("Pod/{name}-0"), patch)
    }

    /// `about` is an address. The object need not exist any more.
    pub fn event(&mut self, about: &str, reason: &str, message: &str) -> &mut Self {
        let (kind, name) = about.split_once('/').unwrap();
        let event = json!({
            "involvedObject": {"kind": kind, "name": name},
            "reason": reason, "message": message, "lastTimestamp": "2026-01-01T00:00:00Z",
        });
        self.add(object(("v1", "Event"), &format!("team/{name}.{reason}"), event))
    }
}
