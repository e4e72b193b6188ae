//! Nodes of several kinds, teams, and the work that runs on them.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::{
    crds,
    objects::{self, WORKLOAD, object},
    requests::Kind,
    rig::{items, quotas, text},
};

pub const GPU: &str = "nvidia.com/gpu";
pub const MODEL: &str = "nvidia.com/gpu.product";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const TEAM: &str = "queue-steward.io/team";
pub const POD: Kind = ("v1", "Pod");
pub const TOPOLOGY: Kind = ("kueue.x-k8s.io/v1beta2", "Topology");
pub const COHORT: Kind = ("kueue.x-k8s.io/v1beta2", "Cohort");
pub const PRIORITY_CLASS: Kind = ("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass");
pub const MACHINE_SET: Kind = ("machine.openshift.io/v1beta1", "MachineSet");
pub const MACHINE: Kind = ("machine.openshift.io/v1beta1", "Machine");
pub const NODE_POOL: Kind = ("karpenter.sh/v1", "NodePool");

/// All of Kueue's kinds that flavors, teams and priorities involve.
pub fn kueue_crds(version: &str) -> Vec<Value> {
    let more =
        crds::queue_kinds(version, &["Workload", "Topology", "WorkloadPriorityClass", "Cohort"]);
    [crds::queues(version), more].concat()
}

pub fn machine_crds() -> [Value; 2] {
    [("machinesets", MACHINE_SET.1), ("machines", MACHINE.1)].map(|(file, kind)| {
        let stand_in = || crds::open("machine.openshift.io", kind, "Namespaced", &["v1beta1"]);
        crds::real_or(&format!("machine-api/{file}"), stand_in)
    })
}

/// A stack with `autoCreateQueues` and these settings.
pub fn stack(mut settings: Value) -> Value {
    settings["autoCreateQueues"] = true.into();
    objects::stack(settings)
}

/// `sharing` that reclaims, with these teams and shares.
pub fn sharing(teams: &[(&str, &str)]) -> Value {
    let teams: Value =
        teams.iter().map(|(name, share)| json!({"name": name, "share": share})).collect();
    json!({"reclaim": "Any", "teams": teams})
}

/// The time so many seconds from now, as a stack takes it.
pub fn in_seconds(seconds: u64) -> String {
    humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_secs(seconds)).to_string()
}

/// A ready node with 16 cpu and 64Gi. An empty `model` leaves the label out.
pub fn node(name: &str, model: &str, gpus: u32) -> Value {
    let mut allocatable = json!({"cpu": "16", "memory": "64Gi"});
    if gpus > 0 {
        allocatable[GPU] = gpus.to_string().into();
    }
    let mut node = objects::node(name, allocatable);
    node["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
    node["metadata"]["labels"] = json!({HOSTNAME: name, "kubernetes.io/os": "linux"});
    if model.is_empty() { node } else { labelled(node, MODEL, model) }
}

pub fn labelled(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["labels"][key] = value.into();
    object
}

pub fn tainted(mut node: Value, key: &str) -> Value {
    node["spec"]["taints"] = json!([{"key": key, "effect": "NoSchedule"}]);
    node
}

pub fn cordoned(mut node: Value) -> Value {
    node["spec"]["unschedulable"] = true.into();
    node
}

pub fn namespace(name: &str, team: &str) -> Value {
    labelled(objects::managed_namespace(name), TEAM, team)
}

pub fn daemon_set(name: &str, cpu: &str, node_selector: Value) -> Value {
    let mut spec = objects::deployment(name, 1)["spec"].take();
    spec.as_object_mut().unwrap().remove("replicas");
    let pod = &mut spec["template"]["spec"];
    pod["containers"][0]["resources"] = json!({"requests": {"cpu": cpu}});
    pod["nodeSelector"] = node_selector;
    object(("apps/v1", "DaemonSet"), &format!("default/{name}"), json!({"spec": spec}))
}

/// It autoscales from zero to `most` nodes of 32 cpu and 4 GPUs of `model`.
pub fn machine_set(name: &str, model: &str, most: u32) -> Value {
    let annotations = json!({
        "machine.openshift.io/cluster-api-autoscaler-node-group-min-size": "0",
        "machine.openshift.io/cluster-api-autoscaler-node-group-max-size": most.to_string(),
        "machine.openshift.io/vCPU": "32",
        "machine.openshift.io/memoryMb": "131072",
        "machine.openshift.io/GPU": "4",
    });
    let spec = json!({"template": {"spec": {"metadata": {"labels": {MODEL: model}}}}});
    let rest = json!({"metadata": {"annotations": annotations}, "spec": spec});
    object(MACHINE_SET, &format!("default/{name}"), rest)
}

/// The node, as one of that MachineSet's, with its Machine.
pub fn of_machine_set(mut node: Value, set: &str) -> [Value; 2] {
    let name = format!("default/{}", node["metadata"]["name"].as_str().unwrap());
    node["metadata"]["annotations"] = json!({"machine.openshift.io/machine": name});
    let machine = object(MACHINE, &name, json!({"spec": {}}));
    [labelled(machine, "machine.openshift.io/cluster-api-machineset", set), node]
}

/// A Workload, as `namespace/name`, that a ClusterQueue has admitted for GPUs of a flavor.
pub fn admitted(name: &str, (queue, flavor): (&str, &str), gpus: u32) -> Value {
    let pod_set = json!({"name": "main", "count": 1, "template": objects::pod_template()});
    let assigned = json!({"name": "main", "count": 1, "flavors": {GPU: flavor}, "resourceUsage": {GPU: gpus.to_string()}});
    let conditions = ["QuotaReserved", "Admitted"].map(|name| {
        json!({"type": name, "status": "True", "reason": name, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"})
    });
    let admission = json!({"clusterQueue": queue, "podSetAssignments": [assigned]});
    let spec = json!({"queueName": "default", "podSets": [pod_set]});
    object(
        WORKLOAD,
        name,
        json!({"spec": spec, "status": {"admission": admission, "conditions": conditions}}),
    )
}

/// The pod of the Workload of the same name.
pub fn pod_on(name: &str, node: &str) -> Value {
    let mut pod = objects::pod_template();
    pod["spec"]["nodeName"] = node.into();
    pod["metadata"]["annotations"] = json!({"kueue.x-k8s.io/workload": name.rsplit('/').next()});
    object(POD, name, pod)
}

/// A ClusterQueue's quota for one resource, as `flavor=amount` in the queue's order.
pub fn by_flavor(queue: &Value, resource: &str) -> String {
    let all = quotas(queue);
    let groups = items(&queue["spec"]["resourceGroups"]).iter();
    let names = groups.flat_map(|it| items(&it["flavors"])).map(|it| text(&it["name"]));
    let amounts = names.filter_map(|name| {
        Some(format!("{name}={}", all.get(&(name.clone(), resource.to_owned()))?))
    });
    amounts.collect::<Vec<_>>().join(" ")
}
