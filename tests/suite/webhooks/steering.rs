//! What the steering webhook looks up, and which Workloads it leaves alone.

use serde_json::{Value, json};

use super::{Replica, labelled, merged, plane_with};
use crate::support::{
    control_plane::{ControlPlane, OPERATOR},
    crds,
    fleet::{self, GPU, HOSTNAME, MODEL},
    notebooks::CertificateDirectory,
    objects::{CLUSTER_QUEUE, FLAVOR, LOCAL_QUEUE, WORKLOAD, object, pod_template},
    rig::{items, text},
    volumes::bound_volume,
    wait::until,
};

const ZONE: &str = "topology.kubernetes.io/zone";
const RECORD: &str = "queue-steward.io/steered";

#[tokio::test]
async fn a_pending_workload_of_our_queue_is_kept_off_the_wrong_pools() {
    let plane = &plane_with(&fleet::kueue_crds("v1beta2")).await;
    plane
        .install_crds(&[crds::open("kueue.x-k8s.io", "AdmissionCheck", "Cluster", &["v1beta2"])])
        .await;
    lay_out(plane).await;
    let _replica = Replica::serving(plane, &CertificateDirectory::create()).await;
    let probe = workload("probe", "ours", 0, json!({}));
    until("steering", async || shut(plane, &probe).await, |shut| shut == "a100 h100").await;

    a_selector_is_held_against_each_pools_nodes(plane).await;
    a_bound_volume_counts_as_a_selector(plane).await;
    an_update_starts_again_from_the_jobs_own_affinity(plane).await;
    what_is_not_ours_to_steer_is_left_alone(plane).await;
    under_a_topology_a_pod_set_without_requests_gets_an_overhead(plane).await;

    assert_eq!(plane.writes_by(OPERATOR), []);
}

/// Zone a has a cpu node and ten A100 nodes, which is more than one lookup reads. Zone b has the H100s.
async fn lay_out(plane: &ControlPlane) {
    let node = |name: &str, model, zone| fleet::labelled(fleet::node(name, model, 8), ZONE, zone);
    plane
        .apply_all(&Vec::from_iter((0..10).map(|n| node(&format!("a100-{n}"), "a100", "a"))))
        .await;
    plane.apply_all(&[node("cpu", "", "a"), node("h100-0", "h100", "b")]).await;
    let traits = json!({"acceleratorTaints": [{"key": GPU, "effect": "NoSchedule"}]}).to_string();
    for model in ["a100", "h100"] {
        let metadata = json!({"annotations": {"queue-steward.io/pool": traits}});
        let spec = json!({"nodeLabels": {MODEL: model}});
        plane.apply(&object(FLAVOR, model, json!({"metadata": metadata, "spec": spec}))).await;
    }
    plane.apply(&object(FLAVOR, "cpu", json!({"spec": {}}))).await;
    let check = json!({"spec": {"controllerName": "kueue.x-k8s.io/multikueue"}});
    plane.apply(&object((FLAVOR.0, "AdmissionCheck"), "dispatch", check)).await;

    let flavors = [("cpu", 0), ("a100", 80), ("h100", 8)].map(|(name, gpus)| {
        let quota = [("cpu", 16), (GPU, gpus)]
            .map(|(name, amount)| json!({"name": name, "nominalQuota": amount}));
        json!({"name": name, "resources": quota})
    });
    let spec = json!({"resourceGroups": [{"coveredResources": ["cpu", GPU], "flavors": flavors}]});
    let checked = json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "dispatch"}]}});
    for (name, manager, more) in [
        ("ours", "queue-steward", json!({})),
        ("dispatching", "queue-steward", checked),
        ("theirs", "admin", json!({})),
    ] {
        let queue = object(CLUSTER_QUEUE, name, json!({"spec": merged(spec.clone(), &more)}));
        plane.try_apply_as(manager, "", &queue).await.unwrap();
        let feeds = json!({"spec": {"clusterQueue": name}});
        plane.apply(&object(LOCAL_QUEUE, &format!("default/{name}"), feeds)).await;
    }
}

fn workload(name: &str, queue: &str, gpus: u32, pod: Value) -> Value {
    let mut template = merged(pod_template(), &json!({"spec": pod}));
    template["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": 1, GPU: gpus}});
    let pod_set = json!({"name": "main", "count": 1, "template": template});
    let spec = json!({"queueName": queue, "podSets": [pod_set]});
    object(WORKLOAD, &format!("default/{name}"), json!({"spec": spec}))
}

fn requiring(terms: Value) -> Value {
    let required = json!({"nodeSelectorTerms": terms});
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}})
}

fn terms(workload: &Value) -> &[Value] {
    let affinity = &workload["spec"]["podSets"][0]["template"]["spec"]["affinity"]["nodeAffinity"];
    items(&affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"])
}

/// The models that its first term rules out.
fn models_shut(workload: &Value) -> String {
    let rules = terms(workload).iter().take(1).flat_map(|term| items(&term["matchExpressions"]));
    let rules = rules.filter(|rule| rule["key"] == MODEL && rule["operator"] == "NotIn");
    rules.flat_map(|rule| items(&rule["values"])).map(text).collect::<Vec<_>>().join(" ")
}

async fn shut(plane: &ControlPlane, workload: &Value) -> String {
    models_shut(&plane.dry_run(workload).await.quietly())
}

async fn a_selector_is_held_against_each_pools_nodes(plane: &ControlPlane) {
    let selecting = |key: &str, value: &str| json!({"nodeSelector": {key: value}});
    let rule =
        |key, operator, value| json!([{"key": key, "operator": operator, "values": [value]}]);
    let cases = [
        (1, selecting(ZONE, "a"), "h100"),
        (1, selecting(ZONE, "b"), "a100"),
        (1, selecting(ZONE, "nowhere"), ""),
        (1, selecting(ZONE, "no label, value"), ""),
        (1, selecting("kubernetes.io/os", "linux"), ""),
        (0, selecting("kubernetes.io/os", "linux"), "a100 h100"),
        (0, selecting(ZONE, "a"), "a100 h100"),
        (0, selecting(HOSTNAME, "h100-0"), "a100"),
        (1, requiring(json!([{"matchExpressions": rule(ZONE, "NotIn", "a")}])), "a100"),
        (1, requiring(json!([{"matchFields": rule("metadata.name", "In", "a100-9")}])), "h100"),
    ];
    for (gpus, pod, expected) in cases {
        assert_eq!(
            shut(plane, &workload("any", "ours", gpus, pod.clone())).await,
            expected,
            "{pod}"
        );
    }

    let lists = || {
        let requests = plane.requests_by(OPERATOR).into_iter();
        requests
            .filter(|request| request.resource == "nodes" && request.uri.contains("burst"))
            .count()
    };
    let burst = workload("any", "ours", 1, selecting(ZONE, "burst"));
    futures::future::join_all([(); 5].map(|()| shut(plane, &burst))).await;
    assert_eq!(until("the audit log", async || lists(), |count| *count > 0).await, 1);
}

async fn a_bound_volume_counts_as_a_selector(plane: &ControlPlane) {
    plane.apply_all(&bound_volume("default/data", ZONE, "b")).await;
    let mounting = |claim| {
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
        workload("any", "ours", 0, json!({"volumes": volumes}))
    };

    assert_eq!(shut(plane, &mounting("data")).await, "a100", "only the H100 node can mount it");
    assert_eq!(shut(plane, &mounting("not-yet-made")).await, "a100 h100");
}

async fn an_update_starts_again_from_the_jobs_own_affinity(plane: &ControlPlane) {
    let own = json!([{"matchExpressions": [{"key": ZONE, "operator": "Exists"}]}]);
    let sent = workload("train", "ours", 0, requiring(own.clone()));
    let created = plane.create_with_warnings(&sent).await.quietly();
    let edit = async |patch: Value| plane.edit(WORKLOAD, "default/train", &patch).await;
    assert_eq!(models_shut(&created), "a100 h100");

    assert_eq!(edit(json!({"metadata": {"labels": {"a": "b"}}})).await["spec"], created["spec"]);
    let moved = edit(json!({"spec": {"queueName": "theirs"}})).await;
    assert_eq!(terms(&moved), items(&own));
    assert!(moved["metadata"]["annotations"][RECORD].is_null());
    assert_eq!(edit(json!({"spec": sent["spec"]})).await["spec"], created["spec"]);
    let rewritten = edit(json!({"spec": workload("train", "ours", 1, json!({}))["spec"]})).await;
    assert!(terms(&rewritten).is_empty(), "{rewritten}");
}

async fn what_is_not_ours_to_steer_is_left_alone(plane: &ControlPlane) {
    let plain = |queue| workload("any", queue, 0, json!({}));
    let grown = json!({"kueue.x-k8s.io/workload-slice-replacement-for": "default/earlier"});
    for sent in [
        plain("theirs"),
        plain("dispatching"),
        plain("missing"),
        labelled(plain("ours"), json!({"kueue.x-k8s.io/multikueue-origin": "manager"})),
        merged(plain("ours"), &json!({"metadata": {"annotations": grown}})),
    ] {
        assert_eq!(shut(plane, &sent).await, "", "{sent}");
    }

    // Admitted before its queue was ours, so that any steering would be a change.
    let admitted = fleet::admitted("default/running", ("ours", "h100"), 1);
    let before = plane.apply(&admitted).await;
    let feeds = json!({"spec": {"clusterQueue": "ours"}});
    plane.apply(&object(LOCAL_QUEUE, "default/default", feeds)).await;
    let after =
        plane.edit(WORKLOAD, "default/running", &labelled(json!({}), json!({"a": "b"}))).await;
    assert_eq!(after["spec"], before["spec"]);
}

async fn under_a_topology_a_pod_set_without_requests_gets_an_overhead(plane: &ControlPlane) {
    let overhead = async |sent: Value| {
        let created = plane.dry_run(&sent).await.quietly();
        created["spec"]["podSets"][0]["template"]["spec"]["overhead"].clone()
    };
    let bare = |mut pod: Value| {
        pod["containers"] = json!([{"name": "main", "image": "busybox"}]);
        let mut sent = workload("any", "ours", 0, json!({}));
        json_patch::merge(&mut sent["spec"]["podSets"][0]["template"]["spec"], &pod);
        sent
    };
    assert_eq!(overhead(bare(json!({}))).await, Value::Null);

    let placed = json!({"topologyName": "hosts", "nodeLabels": {"kubernetes.io/os": "linux"}});
    plane.edit(FLAVOR, "cpu", &json!({"spec": placed})).await;

    let zero = json!({"cpu": "0"});
    until("an overhead", async || overhead(bare(json!({}))).await, |given| *given == zero).await;
    assert_eq!(overhead(bare(json!({"runtimeClassName": "kata"}))).await, Value::Null);
    assert_eq!(overhead(workload("any", "ours", 0, json!({}))).await, Value::Null);
}
