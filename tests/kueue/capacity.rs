//! Quota less DaemonSets and unavailable nodes is what the scheduler can still place.

use queue_steward::k8s::quantity::Quantity;
use serde_json::{Value, json};

use crate::{
    cluster::{
        Cluster,
        objects::{Build, GPU, H100, daemon_set, gpu_job, gpu_node, node, pod},
    },
    support::{
        objects::{NODE, managed_namespace},
        requests::name_of,
        rig::{quota, quotas},
    },
};

const POOL_LABEL: &str = "example.com/pool";

fn container(name: &str, resources: Value) -> Value {
    json!({"name": name, "image": "main", "resources": resources})
}

fn requesting(name: &str, cpu: &str, memory: &str) -> Value {
    container(name, json!({"requests": {"cpu": cpu, "memory": memory}}))
}

fn daemon_sets() -> Vec<Value> {
    let sidecar = requesting("sidecar", "200m", "300Mi").with(json!({"restartPolicy": "Always"}));
    let affinity = |terms: Value| {
        let required = json!({"nodeSelectorTerms": terms});
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}})
    };
    let rule = |key, operator, values: &[&str]| json!([{"key": key, "operator": operator, "values": values}]);
    let specs = [
        ("everywhere", json!({"tolerations": [{"operator": "Exists"}]})),
        ("default-tolerations", json!({})),
        ("init", json!({"initContainers": [requesting("init", "1500m", "1Mi")]})),
        (
            "sidecar",
            json!({"initContainers": [
                requesting("before", "900m", "1Mi"), sidecar, requesting("after", "800m", "1Mi"),
            ]}),
        ),
        (
            "limits",
            json!({"containers": [
                container("only", json!({"limits": {"cpu": "330m", "memory": "70Mi"}})),
                container("both", json!({"limits": {"cpu": 2, "memory": "9Mi"}, "requests": {"cpu": "7m"}})),
            ]}),
        ),
        (
            "selector",
            json!({"nodeSelector": {POOL_LABEL: "gpu"}, "tolerations": [{"key": GPU, "operator": "Exists"}]}),
        ),
        ("other-value", json!({"tolerations": [{"key": "dedicated", "value": "other"}]})),
        (
            "affinity",
            json!({"affinity": affinity(json!([
                {"matchExpressions": rule(POOL_LABEL, "NotIn", &["plain", "pressed", "cordoned"])},
                {"matchFields": rule("metadata.name", "In", &["pressed"])},
            ])), "tolerations": [{"key": "dedicated", "operator": "Exists"}]}),
        ),
        ("too-large", json!({"containers": [requesting("main", "100", "1Mi")]})),
    ];
    let build = |(bit, (name, spec)): (usize, (&str, Value))| {
        // Each has an amount of its own, so that no two mistakes cancel out.
        let requests =
            json!({"cpu": format!("{}m", 1 << bit), "memory": format!("{}Mi", 1 << bit)});
        daemon_set(&format!("default/{name}"), requests)
            .with_pod_spec(json!({"tolerations": null}))
            .with_pod_spec(spec)
    };
    specs.into_iter().enumerate().map(build).collect()
}

/// Each node is a pool of its own. A pod of exactly its quota must fit it, and no larger one.
#[tokio::test]
#[ignore = "needs Kueue"]
async fn the_quota_of_a_node_is_exactly_what_its_daemon_sets_leave() {
    let plain = |name| node(name, json!({}));
    let nodes = [
        plain("plain"),
        gpu_node("gpu", H100, 2),
        plain("dedicated").tainted("dedicated", "database"),
        plain("pressed")
            .tainted("node.kubernetes.io/disk-pressure", "")
            .tainted("node.kubernetes.io/memory-pressure", ""),
        plain("cordoned")
            .tainted("node.kubernetes.io/unschedulable", "")
            .with(json!({"spec": {"unschedulable": true}})),
    ];
    let names = nodes.each_ref().map(name_of);
    let cluster = Cluster::start().await;
    cluster.apply_all(&nodes.map(|node| node.clone().labelled(POOL_LABEL, &name_of(&node)))).await;
    cluster.apply_all(&daemon_sets()).await;
    let flavors = json!({"by": "Pool", "labels": [POOL_LABEL]});
    let capacity = json!({"subtractUnavailable": false});
    cluster
        .configure(json!({"autoCreateQueues": true, "flavors": flavors, "capacity": capacity}))
        .await;
    cluster.wait_until_ready().await;
    cluster.at_rest().await;

    let quotas = quotas(&cluster.get(cluster.kind("ClusterQueue"), "default").await);
    let flavors = cluster.list(cluster.kind("ResourceFlavor")).await;
    let probe = async |kind: &str, more: [&str; 2]| {
        for name in &names {
            let flavor = flavors.iter().find(|it| it["spec"]["nodeLabels"][POOL_LABEL] == **name);
            let flavor = name_of(flavor.unwrap_or_else(|| panic!("no flavor for {name}")));
            let amount = |resource: &str, more: &str| {
                quotas[&(flavor.clone(), resource.to_owned())] + more.parse::<Quantity>().unwrap()
            };
            let requests =
                json!({"cpu": amount("cpu", more[0]), "memory": amount("memory", more[1])});
            let spec = json!({"nodeSelector": {POOL_LABEL: name}, "tolerations": [{"operator": "Exists"}]});
            let probe = pod(&format!("default/{kind}-{name}"), requests);
            cluster.submit(&probe.with(json!({"spec": spec}))).await;
        }
        let now = cluster.at_rest().await;
        let placed =
            names.iter().filter(|name| !now.nodes_of(&format!("default/{kind}-{name}")).is_empty());
        Vec::from_iter(placed.cloned())
    };

    assert_eq!(probe("more-cpu", ["1m", "0"]).await, [""; 0], "{quotas:?}");
    assert_eq!(probe("more-memory", ["0", "1"]).await, [""; 0], "{quotas:?}");
    assert_eq!(probe("exact", ["0", "0"]).await, names, "{quotas:?}");
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn nothing_is_admitted_for_a_cordoned_or_unready_node_and_what_runs_there_costs_nobody() {
    let cluster = Cluster::start().await;
    cluster.apply_all(&[managed_namespace("team"), gpu_node("cordoned", H100, 8)]).await;
    let capacity = json!({"subtractUnavailable": true, "lossDelay": "0s"});
    cluster.configure(json!({"autoCreateQueues": true, "capacity": capacity})).await;
    cluster.wait_until_ready().await;
    cluster.submit_in_turn([gpu_job("team/early", 4)]).await;
    let wait_for_quota = async |gpus: &str| {
        cluster
            .wait_for(cluster.kind("ClusterQueue"), "default", |it| quota(it, GPU) == gpus)
            .await;
    };

    cluster.edit(NODE, "cordoned", &json!({"spec": {"unschedulable": true}})).await;
    let unready = gpu_node("unready", H100, 8)
        .tainted("node.kubernetes.io/not-ready", "")
        .with(json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}));
    cluster.apply_all(&[unready, gpu_node("sound", H100, 8)]).await;
    wait_for_quota("12").await;
    let now = cluster.submit_in_turn((0..4).map(|n| gpu_job(&format!("team/late-{n}"), 4))).await;
    assert_eq!((now.gpus(|_| true), now.busy_gpus()), (12, 12));

    cluster.edit(NODE, "cordoned", &json!({"spec": {"unschedulable": false}})).await;
    cluster.wait_until("the node to be used again", |now| now.busy_gpus() == 16).await;
    assert_eq!(cluster.at_rest().await.stranded(), [""; 0]);
}
