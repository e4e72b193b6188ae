//! Kinds, and builders for the objects that many tests need.

use serde_json::{Value, json};

use super::requests::Kind;

pub const STACK: Kind = ("queue-steward.io/v1alpha1", "DataScienceStack");
pub const KUEUE: Kind = ("kueue.openshift.io/v1", "Kueue");
pub const CRD: Kind = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
pub const CSV: Kind = ("operators.coreos.com/v1alpha1", "ClusterServiceVersion");
pub const OPERATOR_CONDITION: Kind = ("operators.coreos.com/v2", "OperatorCondition");
pub const FEATURE_GATE: Kind = ("config.openshift.io/v1", "FeatureGate");
pub const NAMESPACE: Kind = ("v1", "Namespace");
pub const NODE: Kind = ("v1", "Node");
pub const DEVICE_CLASS: Kind = ("resource.k8s.io/v1", "DeviceClass");
pub const RESOURCE_SLICE: Kind = ("resource.k8s.io/v1", "ResourceSlice");
pub const FLAVOR: Kind = ("kueue.x-k8s.io/v1beta2", "ResourceFlavor");
pub const CLUSTER_QUEUE: Kind = ("kueue.x-k8s.io/v1beta2", "ClusterQueue");
pub const LOCAL_QUEUE: Kind = ("kueue.x-k8s.io/v1beta2", "LocalQueue");
pub const WORKLOAD: Kind = ("kueue.x-k8s.io/v1beta2", "Workload");
pub const JOB: Kind = ("batch/v1", "Job");
pub const DEPLOYMENT: Kind = ("apps/v1", "Deployment");
pub const LEADER_WORKER_SET: Kind = ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet");
pub const CLUSTER_ROLE: Kind = ("rbac.authorization.k8s.io/v1", "ClusterRole");
pub const CLUSTER_ROLE_BINDING: Kind = ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding");

/// The namespace of the operators that [`csv`] describes.
pub const OPERATORS_NAMESPACE: &str = "openshift-kueue-operator";

/// `rest` (an object) with a kind and a name, which is `name` or `namespace/name`.
pub fn object((api_version, kind): Kind<'_>, name: &str, mut rest: Value) -> Value {
    rest["apiVersion"] = api_version.into();
    rest["kind"] = kind.into();
    match name.split_once('/') {
        Some((namespace, name)) => {
            rest["metadata"]["namespace"] = namespace.into();
            rest["metadata"]["name"] = name.into();
        }
        None => rest["metadata"]["name"] = name.into(),
    }
    rest
}

/// A stack whose `kueue` is `Managed`, unless the given settings say otherwise.
pub fn stack(mut kueue: Value) -> Value {
    if kueue["managementState"].is_null() {
        kueue["managementState"] = "Managed".into();
    }
    object(STACK, "default", json!({"spec": {"components": {"kueue": kueue}}}))
}

pub fn kueue(config: Value) -> Value {
    object(KUEUE, "cluster", json!({"spec": {"managementState": "Managed", "config": config}}))
}

pub fn namespace(name: &str) -> Value {
    object(NAMESPACE, name, json!({}))
}

pub fn managed_namespace(name: &str) -> Value {
    object(NAMESPACE, name, json!({"metadata": {"labels": {"kueue.openshift.io/managed": "true"}}}))
}

/// A namespace with only the older label.
pub fn old_namespace(name: &str) -> Value {
    object(NAMESPACE, name, json!({"metadata": {"labels": {"kueue-managed": "true"}}}))
}

pub fn csv(name: &str, phase: &str) -> Value {
    let spec = json!({"displayName": name, "install": {"strategy": "deployment"}});
    let name = format!("{OPERATORS_NAMESPACE}/{name}");
    object(CSV, &name, json!({"spec": spec, "status": {"phase": phase}}))
}

/// The OperatorCondition that OLM makes for a CSV that has its UID.
pub fn operator_condition(csv: &Value) -> Value {
    let owner = json!({
        "apiVersion": CSV.0, "kind": CSV.1, "controller": true,
        "name": csv["metadata"]["name"], "uid": csv["metadata"]["uid"],
    });
    let rest = json!({"metadata": {"ownerReferences": [owner]}, "spec": {}});
    object(OPERATOR_CONDITION, &super::requests::name_of(csv), rest)
}

pub fn counters_gate(on: bool) -> Value {
    // OpenShift lets no cluster leave CustomNoUpgrade, so only the list changes.
    let enabled: &[&str] = if on { &["DRAPartitionableDevices"] } else { &[] };
    let spec = json!({"featureSet": "CustomNoUpgrade", "customNoUpgrade": {"enabled": enabled}});
    object(FEATURE_GATE, "cluster", json!({"spec": spec}))
}

pub fn node(name: &str, allocatable: Value) -> Value {
    object(NODE, name, json!({"status": {"allocatable": allocatable, "capacity": allocatable}}))
}

pub fn device_class(name: &str, selector: &str) -> Value {
    object(DEVICE_CLASS, name, json!({"spec": {"selectors": [{"cel": {"expression": selector}}]}}))
}

/// A class that selects every device of the driver of the same name.
pub fn driver_class(driver: &str) -> Value {
    device_class(driver, &format!("device.driver == '{driver}'"))
}

/// A complete pool of plain devices, named `<node>-<driver>`.
pub fn slice(node: &str, driver: &str, devices: usize) -> Value {
    let devices: Vec<Value> =
        (0..devices).map(|i| json!({"name": format!("device-{i}")})).collect();
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": driver, "nodeName": node, "pool": pool, "devices": devices});
    object(RESOURCE_SLICE, &format!("{node}-{driver}"), json!({"spec": spec}))
}

/// One 80Gi GPU that can be had whole or as two halves.
pub fn partitioned_slice(node: &str, driver: &str) -> Value {
    let memory = |size: &str| json!({"memory": {"value": size}});
    let part = |name: &str, size| json!({"name": name, "consumesCounters": [{"counterSet": "gpu-0", "counters": memory(size)}]});
    let mut slice = slice(node, driver, 0);
    slice["spec"]["devices"] =
        json!([part("whole", "80Gi"), part("half-0", "40Gi"), part("half-1", "40Gi")]);
    slice["spec"]["sharedCounters"] = json!([{"name": "gpu-0", "counters": memory("80Gi")}]);
    slice
}

/// A mapping that charges the counter `memory` of the class's own driver.
pub fn counter_mapping(name: &str, class: &str, selector: &str) -> Value {
    let selector = json!({"type": "CEL", "cel": {"expression": selector}});
    let counter = json!({"name": "memory", "driver": class, "deviceSelector": selector});
    json!({"name": name, "deviceClassNames": [class], "sources": [{"type": "Counter", "counter": counter}]})
}

pub fn pod_template() -> Value {
    json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "main"}]}})
}

/// A Job that names a queue and is not suspended.
pub fn running_job(name: &str) -> Value {
    let labels = json!({"kueue.x-k8s.io/queue-name": "default"});
    object(JOB, name, json!({"metadata": {"labels": labels}, "spec": {"template": pod_template()}}))
}

/// A Deployment with no queue label.
pub fn deployment(name: &str, replicas: u32) -> Value {
    let mut template = pod_template();
    template["spec"]["restartPolicy"] = "Always".into();
    template["metadata"] = json!({"labels": {"app": "main"}});
    let selector = json!({"matchLabels": {"app": "main"}});
    let spec = json!({"replicas": replicas, "selector": selector, "template": template});
    object(DEPLOYMENT, name, json!({"spec": spec}))
}

pub fn legacy_config(namespace: &str, text: &str) -> Value {
    let data = json!({"data": {"controller_manager_config.yaml": text}});
    object(("v1", "ConfigMap"), &format!("{namespace}/kueue-manager-config"), data)
}

/// A ClusterQueue with one resource group on `default-flavor`.
pub fn cluster_queue(name: &str, quota: &[(&str, &str)]) -> Value {
    let covered: Vec<&str> = quota.iter().map(|(resource, _)| *resource).collect();
    let resources: Vec<Value> =
        quota.iter().map(|(name, amount)| json!({"name": name, "nominalQuota": amount})).collect();
    let group = json!({"coveredResources": covered, "flavors": [{"name": "default-flavor", "resources": resources}]});
    object(
        CLUSTER_QUEUE,
        name,
        json!({"spec": {"namespaceSelector": {}, "resourceGroups": [group]}}),
    )
}

/// The counter mapping `gpu.memory` of `gpu.example.com`, which falls back to `gpu`.
pub fn gpu_memory_mapping() -> Value {
    let mut mapping =
        counter_mapping("gpu.memory", "gpu.example.com", "device.driver == 'gpu.example.com'");
    mapping["fallbackName"] = "gpu".into();
    mapping
}
