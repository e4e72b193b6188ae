//! Where flavors by pool, and a topology, could do worse than flavors by vendor.

use serde_json::{Value, json};

use crate::{
    cluster::{
        Cluster,
        objects::{A100, Build, GPU, H100, MODEL_LABEL, gpu_job, gpu_node, job, node},
        snapshot::Snapshot,
    },
    support::{
        fleet::{
            HOSTNAME, POD, by_flavor, machine_crds, machine_set, namespace, of_machine_set, sharing,
        },
        objects::{self, NODE, driver_class, managed_namespace, object, slice},
    },
};

/// With a node `cpu` and the namespace `team`, under `autoCreateQueues` and these settings.
async fn cluster_of(objects: &[Value], settings: Value) -> Cluster {
    let cluster = Cluster::start().await;
    cluster.install_crds(&machine_crds()).await;
    cluster.apply_all(&[node("cpu", json!({})), managed_namespace("team")]).await;
    cluster.apply_all(objects).await;
    cluster.configure(settings.with(json!({"autoCreateQueues": true}))).await;
    cluster.wait_until_ready().await;
    cluster
}

async fn wait_for_node(cluster: &Cluster, job: &str, node: &str) {
    cluster.wait_until(&format!("{job} to run on {node}"), |now| now.nodes_of(job) == [node]).await;
}

/// An autoscaler adds a node only for a pending pod that selects no more than its group declares.
async fn scales_from_zero(cluster: &Cluster, group_declares: Value, [machine, node]: [Value; 2]) {
    cluster.submit_in_turn([gpu_job("team/first", 4)]).await;
    cluster.finish("team/first").await;
    cluster.steward.after(cluster.delete(NODE, "gpu")).await;

    let now = cluster.submit_in_turn([gpu_job("team/second", 4)]).await;
    assert_eq!(now.stranded(), ["team/second"]);
    let pods = cluster.list(POD).await;
    let pending = pods.iter().find(|pod| pod["spec"]["nodeName"].is_null()).unwrap();
    assert_eq!(pending["spec"]["nodeSelector"], group_declares);

    cluster.apply_all(&[machine, node]).await;
    wait_for_node(cluster, "team/second", "gpu").await;
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_pool_that_declares_its_model_scales_to_zero_and_back() {
    let member = of_machine_set(gpu_node("gpu", A100, 4), "a100");
    let cluster =
        cluster_of(&[&member[..], &[machine_set("a100", A100, 2)]].concat(), json!({})).await;

    scales_from_zero(&cluster, json!({MODEL_LABEL: A100}), member).await;
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_pool_that_only_minimum_quota_stands_for_scales_to_zero_and_back() {
    let member = of_machine_set(gpu_node("gpu", A100, 4), "unseen");
    let cluster = cluster_of(&member, json!({"minimumQuota": {GPU: 8}})).await;

    scales_from_zero(&cluster, Value::Null, member).await;
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_fleet_with_no_model_labels_runs_its_jobs_and_keeps_other_work_off_its_gpus() {
    let unlabelled = |name| node(name, json!({GPU: "4"})).tainted(GPU, "present");
    let marked = |name| unlabelled(name).labelled("nvidia.com/gpu.present", "true");
    for fleet in [["g1", "g2"].map(unlabelled), ["g1", "g2"].map(marked)] {
        let cluster = cluster_of(&fleet, json!({})).await;
        let gpu_jobs = (0..2).map(|n| gpu_job(&format!("team/train-{n}"), 4));
        let others = (0..2)
            .map(|n| job(&format!("team/prepare-{n}"), 1, json!({"cpu": 10})).in_queue("default"));

        let now = cluster.submit_in_turn(others.chain(gpu_jobs)).await;

        assert_eq!(now.busy_gpus(), 8);
        assert_eq!(
            [now.nodes_of("team/prepare-0"), now.nodes_of("team/prepare-1")],
            [vec!["cpu"], vec![]]
        );
    }
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn jobs_that_claim_devices_run_on_each_pool() {
    const DRIVER: &str = "gpu.example.com";
    let models = [("a", A100), ("h", H100)];
    let nodes = models.map(|(name, model)| node(name, json!({})).labelled(MODEL_LABEL, model));
    let slices = models.map(|(name, _)| slice(name, DRIVER, 1));
    let cluster =
        cluster_of(&[&nodes[..], &slices, &[driver_class(DRIVER)]].concat(), json!({})).await;
    let requests = json!([{"name": "gpu", "exactly": {"deviceClassName": DRIVER}}]);
    let spec = json!({"spec": {"spec": {"devices": {"requests": requests}}}});
    cluster.apply(&object(("resource.k8s.io/v1", "ResourceClaimTemplate"), "team/gpu", spec)).await;
    let claiming = (0..3).map(|number| {
        let claims =
            json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]});
        job(&format!("team/job-{number}"), 1, json!({"cpu": 1}))
            .in_queue("default")
            .with_pod_spec(claims)
    });

    let now = cluster.submit_in_turn(claiming).await;

    let mut used = [now.nodes_of("team/job-0"), now.nodes_of("team/job-1")].concat();
    used.sort_unstable();
    assert_eq!(used, ["a", "h"], "{now:?}");
    // Before 0.18, Kueue does not count devices.
    assert_eq!(now.admitted().len(), if cluster.supplied.minor < 18 { 3 } else { 2 });
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn with_a_topology_an_odd_node_a_job_without_requests_and_one_for_linux_are_no_trouble() {
    let windows = node("windows", json!({})).labelled("kubernetes.io/os", "windows");
    let odd = node("odd", json!({})).with(json!({"metadata": {"labels": {HOSTNAME: null}}}));
    let cluster = cluster_of(
        &[gpu_node("gpu", H100, 8), windows, odd],
        json!({"flavors": {"topology": [HOSTNAME]}}),
    )
    .await;
    let on = |system: &str| json!({"nodeSelector": {"kubernetes.io/os": system}});

    let now = cluster
        .submit_in_turn([
            job("team/bare", 1, json!({})).in_queue("default").with_pod_spec(on("linux")),
            gpu_job("team/linux", 1).with_pod_spec(on("linux")),
            job("team/windows", 1, json!({"cpu": 1}))
                .in_queue("default")
                .with_pod_spec(on("windows")),
        ])
        .await;

    let nodes = ["team/bare", "team/linux", "team/windows"].map(|job| now.nodes_of(job));
    assert_eq!(nodes, [["cpu"], ["gpu"], ["windows"]]);
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn beside_a_hand_written_queue_no_more_gpus_are_admitted_than_there_are() {
    let cluster = cluster_of(&["a", "b"].map(|name| gpu_node(name, A100, 8)), json!({})).await;
    let tolerations = json!([{"key": GPU, "operator": "Exists"}]);
    let flavor = json!({"spec": {"nodeLabels": {MODEL_LABEL: A100}, "tolerations": tolerations}});
    let mut queue = objects::cluster_queue("theirs", &[("cpu", "8"), (GPU, "8")]);
    queue["apiVersion"] = cluster.kind("").0.into();
    queue["spec"]["resourceGroups"][0]["flavors"][0]["name"] = "theirs".into();
    let local = object(
        cluster.kind("LocalQueue"),
        "team/theirs",
        json!({"spec": {"clusterQueue": "theirs"}}),
    );
    cluster
        .apply_all(&[object(cluster.kind("ResourceFlavor"), "theirs", flavor), queue, local])
        .await;
    cluster
        .wait_for(cluster.kind("ClusterQueue"), "default", |it| by_flavor(it, GPU).ends_with("=8"))
        .await;
    let jobs =
        (0..8).map(|n| gpu_job(&format!("team/job-{n}"), 4).in_queue(["default", "theirs"][n % 2]));

    let now = cluster.submit_in_turn(jobs).await;

    assert_eq!((now.gpus(|_| true), now.busy_gpus()), (16, 16));
}

fn gpus_of(now: &Snapshot, team: &str) -> u32 {
    now.gpus(|job| job.admitted_by.as_deref() == Some(team))
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_small_team_reclaims_its_guaranteed_node_with_all_of_its_cpu() {
    let mut teams = sharing(&[("small", "5%"), ("large", "50%")]);
    teams["teams"][0]["guarantees"] = json!([{"resource": GPU, "amount": 8}]);
    let objects = [
        gpu_node("a", A100, 8),
        gpu_node("b", A100, 8),
        namespace("small", "small"),
        namespace("large", "large"),
    ];
    let cluster = cluster_of(&objects, json!({"sharing": teams})).await;
    let whole_node = |name: &str| job(name, 1, json!({"cpu": 60, GPU: 8})).in_queue("default");
    cluster.submit_in_turn(["large/one", "large/two"].map(whole_node)).await;

    cluster.submit(&whole_node("small/own")).await;

    cluster
        .wait_until("the guarantee to be reclaimed", |now| now.nodes_of("small/own").len() == 1)
        .await;
    assert_eq!(gpus_of(&cluster.at_rest().await, "large"), 8);
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_team_takes_back_its_own_pool_before_it_borrows_another_where_kueue_can() {
    let mut teams = sharing(&[("owner", "0%"), ("borrower", "0%")]);
    teams["teams"][0]["guarantees"] =
        json!([{"resource": GPU, "flavor": H100.to_lowercase(), "amount": 8}]);
    let objects = [
        gpu_node("a", A100, 8),
        gpu_node("h", H100, 8),
        namespace("owner", "owner"),
        namespace("borrower", "borrower"),
    ];
    let cluster = cluster_of(&objects, json!({"sharing": teams})).await;
    let on_h100 = json!({"nodeSelector": {MODEL_LABEL: H100}});
    cluster.submit_in_turn([gpu_job("borrower/job", 8).with_pod_spec(on_h100)]).await;

    cluster.submit(&gpu_job("owner/job", 8)).await;

    wait_for_node(&cluster, "owner/job", if cluster.supplied.minor < 19 { "a" } else { "h" }).await;
}
