//! Objects of the size and shape that an OpenShift cluster with NVIDIA's drivers has.

use serde_json::{Map, Value, json};

use crate::support::{
    objects::{self, JOB, LOCAL_QUEUE, NODE, WORKLOAD, object},
    requests::Kind,
};

const DRIVER: &str = "gpu.nvidia.com";
const MODEL_LABEL: &str = "nvidia.com/gpu.product";
pub const MODEL: &str = "NVIDIA-H100-80GB-HBM3";
pub const DEVICES_A_NODE: usize = 8;
pub const POOLS: usize = 16;
pub const POOL_LABEL: &str = "karpenter.sh/nodepool";
pub const NODE_POOL: Kind = ("karpenter.sh/v1", "NodePool");

pub fn node_name(number: usize) -> String {
    format!("worker-{number:04}.ocp.example.com")
}

pub fn team(number: usize) -> String {
    format!("team-{number:04}")
}

fn hex(seed: usize) -> String {
    format!("{:032x}", fastrand::Rng::with_seed(seed as u64).u128(..))
}

pub fn node(number: usize) -> Value {
    node_in(number % POOLS, number)
}

pub fn node_in(pool: usize, number: usize) -> Value {
    let (name, pool) = (node_name(number), format!("pool-{pool}"));
    let features =
        (0..40).map(|n| (format!("feature.node.kubernetes.io/cpu-cpuid.FLAG{n}"), json!("true")));
    let mut labels: Map<String, Value> = features.collect();
    for (key, value) in [
        ("kubernetes.io/hostname", name.as_str()),
        (POOL_LABEL, pool.as_str()),
        ("kubernetes.io/arch", "amd64"),
        ("kubernetes.io/os", "linux"),
        ("node-role.kubernetes.io/worker", ""),
        ("node.kubernetes.io/instance-type", "p5.48xlarge"),
        ("topology.kubernetes.io/zone", ["zone-a", "zone-b", "zone-c"][number % 3]),
        (MODEL_LABEL, MODEL),
    ] {
        labels.insert(key.to_owned(), value.into());
    }
    let rendered = format!("rendered-worker-{}", hex(0));
    let annotations = json!({
        "machine.openshift.io/machine": format!("openshift-machine-api/{name}"),
        "machineconfiguration.openshift.io/currentConfig": rendered,
        "machineconfiguration.openshift.io/desiredConfig": rendered,
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
    });
    // The kubelet reports at most 50.
    let images = (0..50).map(|n| {
        let digest = format!(
            "quay.io/openshift-release-dev/ocp-v4.0-art-dev@sha256:{}{}",
            hex(n),
            hex(n + 50)
        );
        json!({"names": [digest], "sizeBytes": 400_000_000 + n * 1_000_003})
    });
    let resources = json!({
        "cpu": "191500m", "memory": format!("{}Ki", 2_095_000_000 + number), "pods": "250",
        "ephemeral-storage": "1727851483143", "hugepages-1Gi": "0", "hugepages-2Mi": "0",
    });
    let status = json!({
        "allocatable": resources, "capacity": resources, "conditions": conditions(0),
        "images": images.collect::<Value>(),
        "addresses": [{"type": "Hostname", "address": name}],
        "nodeInfo": {
            "machineID": hex(number), "systemUUID": hex(number + 1), "bootID": hex(number + 2),
            "kernelVersion": "5.14.0-570.el9.x86_64", "osImage": "Red Hat Enterprise Linux CoreOS 9.6",
            "containerRuntimeVersion": "cri-o://1.34.1", "kubeletVersion": "v1.34.1",
            "operatingSystem": "linux", "architecture": "amd64",
        },
    });
    let taint = json!({"key": "nvidia.com/gpu", "effect": "NoSchedule"});
    let metadata = json!({"labels": labels, "annotations": annotations});
    object(
        NODE,
        &name,
        json!({"metadata": metadata, "spec": {"taints": [taint]}, "status": status}),
    )
}

/// A node's conditions at its heartbeat of this number.
pub fn conditions(beat: usize) -> Value {
    let at = format!("2026-01-01T{:02}:{:02}:{:02}Z", beat / 3600, beat / 60 % 60, beat % 60);
    let all = [
        (
            "MemoryPressure",
            "False",
            "KubeletHasSufficientMemory",
            "kubelet has sufficient memory available",
        ),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
        ("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
    ];
    let condition = |(kind, status, reason, message)| {
        json!({
            "type": kind, "status": status, "reason": reason, "message": message,
            "lastHeartbeatTime": at, "lastTransitionTime": "2026-01-01T00:00:00Z",
        })
    };
    all.into_iter().map(condition).collect()
}

/// A Karpenter NodePool whose limits allow for `nodes` nodes.
pub fn node_pool(pool: usize, nodes: usize) -> Value {
    let limits = json!({
        "cpu": 192 * nodes, "memory": format!("{}Ti", 2 * nodes), "nvidia.com/gpu": DEVICES_A_NODE * nodes,
    });
    let template = json!({"metadata": {"labels": {MODEL_LABEL: MODEL}}, "spec": {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
        "requirements": [{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["p5.48xlarge"]}],
        "taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}],
    }});
    object(
        NODE_POOL,
        &format!("pool-{pool}"),
        json!({"spec": {"limits": limits, "template": template}}),
    )
}

/// A third each run on every node, on one pool by selector, and on two zones by affinity.
pub fn daemon_set(number: usize) -> Value {
    let mut agent = objects::deployment(&format!("kube-system/agent-{number}"), 1);
    agent["kind"] = "DaemonSet".into();
    agent["spec"].as_object_mut().unwrap().remove("replicas");
    let pod = &mut agent["spec"]["template"]["spec"];
    pod["tolerations"] = json!([{"operator": "Exists"}]);
    pod["containers"][0]["resources"] = json!({"requests": {"cpu": "50m", "memory": "128Mi"}});
    let zones =
        json!({"key": "topology.kubernetes.io/zone", "operator": "NotIn", "values": ["zone-c"]});
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [zones]}]});
    match number % 3 {
        0 => {}
        1 => pod["nodeSelector"] = json!({POOL_LABEL: format!("pool-{}", number % POOLS)}),
        _ => {
            pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                terms
        }
    }
    agent
}

pub fn device_classes() -> [Value; 3] {
    let class = |name, kind| {
        let selector = format!(
            "device.driver == '{DRIVER}' && device.attributes['{DRIVER}'].type == '{kind}'"
        );
        objects::device_class(name, &selector)
    };
    let mut whole = class(DRIVER, "gpu");
    whole["spec"]["extendedResourceName"] = "nvidia.com/gpu".into();
    [whole, class("mig.nvidia.com", "mig"), class("vfio.gpu.nvidia.com", "vfio")]
}

pub fn slice(node: usize) -> Value {
    let device = |index: usize| {
        let attributes = json!({
            "addressingMode": {"string": "HMM"},
            "architecture": {"string": "Hopper"},
            "brand": {"string": "Nvidia"},
            "cudaComputeCapability": {"version": "9.0.0"},
            "cudaDriverVersion": {"version": "13.0.0"},
            "driverVersion": {"version": "580.82.7"},
            "minor": {"int": index},
            "productName": {"string": "NVIDIA H100 80GB HBM3"},
            "resource.kubernetes.io/pciBusID": {"string": format!("0000:{:02x}:00.0", 0x18 + index * 17)},
            "resource.kubernetes.io/pcieRoot": {"string": format!("pci0000:{:02x}", 0x15 + index * 17)},
            "type": {"string": "gpu"},
            "uuid": {"string": format!("GPU-{}", hex(node * DEVICES_A_NODE + index))},
        });
        json!({"name": format!("gpu-{index}"), "attributes": attributes, "capacity": {"memory": {"value": "81559Mi"}}})
    };
    let mut slice = objects::slice(&node_name(node), DRIVER, 0);
    slice["spec"]["devices"] = (0..DEVICES_A_NODE).map(device).collect();
    slice
}

/// With the labels and annotations that OpenShift gives a project.
pub fn namespace(name: &str, managed: bool) -> Value {
    let mut namespace =
        if managed { objects::managed_namespace(name) } else { objects::namespace(name) };
    for mode in ["audit", "warn"] {
        namespace["metadata"]["labels"][format!("pod-security.kubernetes.io/{mode}")] =
            "restricted".into();
    }
    namespace["metadata"]["annotations"] = json!({
        "openshift.io/display-name": name,
        "openshift.io/sa.scc.mcs": "s0:c27,c14",
        "openshift.io/sa.scc.supplemental-groups": "1000730000/10000",
        "openshift.io/sa.scc.uid-range": "1000730000/10000",
    });
    namespace
}

/// What the operator would create there.
pub fn local_queue(namespace: &str) -> Value {
    let labels = json!({"app.kubernetes.io/managed-by": "queue-steward"});
    let rest = json!({"metadata": {"labels": labels}, "spec": {"clusterQueue": "default"}});
    object(LOCAL_QUEUE, &format!("{namespace}/default"), rest)
}

pub fn suspended_job(name: &str) -> Value {
    let mut job = objects::running_job(name);
    let amounts = json!({"cpu": "16", "memory": "128Gi", "nvidia.com/gpu": "2"});
    job["spec"]["suspend"] = true.into();
    job["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"requests": amounts, "limits": amounts});
    job
}

/// The Workload of a Job that the server has created.
pub fn workload(name: &str, job: &Value) -> Value {
    let owner = json!({
        "apiVersion": JOB.0, "kind": JOB.1, "controller": true,
        "name": job["metadata"]["name"], "uid": job["metadata"]["uid"],
    });
    let pod_set =
        json!({"name": "main", "count": 1, "template": {"spec": job["spec"]["template"]["spec"]}});
    let spec = json!({"queueName": "default", "priority": 0, "podSets": [pod_set]});
    object(WORKLOAD, name, json!({"metadata": {"ownerReferences": [owner]}, "spec": spec}))
}

pub fn waiting_for_quota() -> Value {
    json!({"conditions": [{
        "type": "QuotaReserved", "status": "False", "reason": "Pending",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
        "message": "couldn't assign flavors to pod set main: insufficient unused quota for \
                    nvidia.com/gpu in flavor nvidia-gpu-flavor, 2 more needed",
    }]})
}
