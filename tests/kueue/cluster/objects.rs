//! Nodes and work that the real scheduler and controllers accept.

use queue_steward::kueue::names::QUEUE_NAME_LABEL;
use serde_json::{Value, json};

use super::{DAEMON_SET, POD, STATEFUL_SET};
use crate::support::objects::{self, JOB, object};

pub const GPU: &str = "nvidia.com/gpu";
pub const MODEL_LABEL: &str = "nvidia.com/gpu.product";
pub const A100: &str = "NVIDIA-A100-SXM4-80GB";
pub const H100: &str = "NVIDIA-H100-80GB-HBM3";

/// With 8 cpu and 64Gi for each GPU, and the label and taint that such a node usually has.
pub fn gpu_node(name: &str, model: &str, gpus: u32) -> Value {
    let allocatable = json!({
        "cpu": (8 * gpus).to_string(), "memory": format!("{}Gi", 64 * gpus), GPU: gpus.to_string(),
    });
    node(name, allocatable).labelled(MODEL_LABEL, model).tainted(GPU, "present")
}

/// A Job of one pod in the queue `default`.
pub fn gpu_job(name: &str, gpus: u32) -> Value {
    job(name, 1, json!({"cpu": 1, GPU: gpus})).in_queue("default")
}

/// A ready node with 16 cpu, 64Gi and room for 110 pods, unless `allocatable` says otherwise.
pub fn node(name: &str, allocatable: Value) -> Value {
    let usual = json!({"cpu": "16", "memory": "64Gi", "pods": "110"});
    objects::node(name, usual.with(allocatable))
        .with(json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}))
        .labelled("kubernetes.io/hostname", name)
        .labelled("kubernetes.io/os", "linux")
}

fn pod_spec(resources: Value) -> Value {
    let resources = json!({"requests": resources, "limits": resources});
    json!({"containers": [{"name": "main", "image": "main", "resources": resources}]})
}

/// A Job `namespace/name` with no queue label, of `pods` pods that each ask for `resources`.
pub fn job(name: &str, pods: u32, resources: Value) -> Value {
    let template = json!({"spec": pod_spec(resources).with(json!({"restartPolicy": "Never"}))});
    object(
        JOB,
        name,
        json!({"spec": {"parallelism": pods, "completions": pods, "template": template}}),
    )
}

pub fn pod(name: &str, resources: Value) -> Value {
    object(POD, name, json!({"spec": pod_spec(resources)}))
}

fn selecting_its_pods(name: &str, resources: Value) -> Value {
    let labels = json!({"app": name.rsplit('/').next()});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec(resources)});
    json!({"spec": {"selector": {"matchLabels": labels}, "template": template}})
}

pub fn deployment(name: &str, resources: Value) -> Value {
    object(objects::DEPLOYMENT, name, selecting_its_pods(name, resources))
}

pub fn stateful_set(name: &str, resources: Value) -> Value {
    object(STATEFUL_SET, name, selecting_its_pods(name, resources))
}

/// On every node, whatever its taints.
pub fn daemon_set(name: &str, resources: Value) -> Value {
    object(DAEMON_SET, name, selecting_its_pods(name, resources))
        .with_pod_spec(json!({"tolerations": [{"operator": "Exists"}]}))
}

pub trait Build: Sized {
    /// Applies a merge patch.
    fn with(self, patch: Value) -> Self;

    /// Adds a `NoSchedule` taint to a node.
    fn tainted(self, key: &str, value: &str) -> Self;

    fn labelled(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    fn in_queue(self, queue: &str) -> Self {
        self.labelled(QUEUE_NAME_LABEL, queue)
    }

    fn with_pod_spec(self, patch: Value) -> Self {
        self.with(json!({"spec": {"template": {"spec": patch}}}))
    }
}

impl Build for Value {
    fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self, &patch);
        self
    }

    fn tainted(self, key: &str, value: &str) -> Self {
        let mut taints = self["spec"]["taints"].as_array().cloned().unwrap_or_default();
        taints.push(json!({"key": key, "value": value, "effect": "NoSchedule"}));
        self.with(json!({"spec": {"taints": taints}}))
    }
}
