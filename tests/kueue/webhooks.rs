//! What our webhooks change about the pool that a job gets, and about whether Kueue sees it at all.

use std::time::{Duration, Instant};

use queue_steward::kueue::names::QUEUE_NAME_LABEL;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    cluster::{
        Cluster, POD, kubelet,
        objects::{
            A100, Build, GPU, H100, MODEL_LABEL, gpu_job, gpu_node, job, node, pod, stateful_set,
        },
        snapshot::{Snapshot, owner},
    },
    support::{
        fleet::{self, HOSTNAME, TEAM},
        objects::{JOB, NAMESPACE, managed_namespace},
        requests::name_of,
        rig::items,
        volumes::bound_volume,
    },
};

const ZONE: &str = "topology.kubernetes.io/zone";
const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

/// With the managed namespace `team`, and the default flavors.
async fn cluster_of(nodes: &[Value], settings: Value) -> Cluster {
    let cluster = Cluster::start().await;
    cluster.apply_all(nodes).await;
    cluster.apply(&managed_namespace("team").labelled(TEAM, "a")).await;
    cluster.configure(json!({"autoCreateQueues": true}).with(settings)).await;
    cluster.wait_until_ready().await;
    cluster
}

fn halves() -> Value {
    json!({"sharing": fleet::sharing(&[("a", "50%"), ("b", "50%")])})
}

fn cpu_job(name: &str, cpu: u32) -> Value {
    job(name, 1, json!({"cpu": cpu}))
}

fn cpu_jobs(count: u32) -> impl Iterator<Item = Value> {
    (0..count).map(|number| cpu_job(&format!("team/cpu-{number}"), 4))
}

/// The node of each pod that has one, sorted.
fn nodes(now: &Snapshot) -> Vec<&str> {
    let mut nodes = Vec::from_iter(now.pods.iter().filter_map(|pod| pod.node.as_deref()));
    nodes.sort_unstable();
    nodes
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_pod_is_not_admitted_to_a_pool_that_has_the_quota_and_too_small_nodes() {
    let fleet =
        [gpu_node("a100-1", A100, 4), gpu_node("a100-2", A100, 4), gpu_node("h100", H100, 8)];
    let cluster = cluster_of(&fleet, json!({})).await;

    let now = cluster.submit_in_turn([gpu_job("team/first", 8), gpu_job("team/second", 8)]).await;

    assert_eq!((nodes(&now), now.admitted().len()), (vec!["h100"], 1));
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn work_without_a_gpu_waits_for_the_cpu_pool_unless_it_has_a_reason_not_to() {
    let fleet = [node("cpu", json!({"cpu": "8"})), gpu_node("h100", H100, 8)];
    let cluster = cluster_of(&fleet, json!({})).await;

    let others = [pod("team/pod", json!({"cpu": 4})), stateful_set("team/set", json!({"cpu": 4}))];
    let now = cluster.submit_in_turn(cpu_jobs(5).chain(others)).await;
    assert_eq!((nodes(&now), now.admitted().len()), (vec!["cpu"; 2], 2));
    for object in [cluster.list(JOB).await, cluster.list(POD).await].concat() {
        assert!(!object["spec"].to_string().contains("ffinity"), "{object}");
    }

    // Kueue rewrites the Workload of a waiting job that changes.
    cluster.edit(JOB, "team/cpu-4", &json!({"spec": {"parallelism": 2}})).await;
    let tolerant = json!({"tolerations": [{"key": GPU, "operator": "Exists"}]});
    let now = cluster
        .submit_in_turn([
            cpu_job("team/tolerates", 4).with_pod_spec(tolerant),
            cpu_job("team/selects", 4).with_pod_spec(json!({"nodeSelector": {MODEL_LABEL: H100}})),
            cpu_job("team/large", 12),
            gpu_job("team/gpu", 1),
        ])
        .await;
    assert_eq!(nodes(&now), ["cpu", "cpu", "h100", "h100", "h100", "h100"]);
    assert_eq!(now.admitted().len(), 6);

    for job in cpu_jobs(5) {
        cluster.delete(JOB, &name_of(&job)).await;
    }
    let have_their_turn =
        |now: &Snapshot| ["team/pod", "team/set"].iter().all(|it| now.nodes_of(it) == ["cpu"]);
    cluster.wait_until("the Pod and the StatefulSet to run", have_their_turn).await;
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_team_borrows_cpu_nodes_and_leaves_its_share_of_the_gpu_pool_alone() {
    let fleet = [node("cpu", json!({"cpu": "16"})), gpu_node("h100", H100, 8)];
    let cluster = cluster_of(&fleet, halves()).await;

    let now = cluster.submit_in_turn(cpu_jobs(5)).await;
    assert_eq!((nodes(&now), now.admitted().len()), (vec!["cpu"; 4], 4));

    // Its Workload may well be there before its LocalQueue.
    cluster.apply(&managed_namespace("new").labelled(TEAM, "a")).await;
    cluster.submit(&cpu_job("new/first", 4)).await;
    cluster.wait_for(cluster.kind("LocalQueue"), "new/default", Value::is_object).await;
    let now = cluster.at_rest().await;
    assert_eq!(now.workload("new/first").unwrap().admitted_by, None);
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_whole_gpu_is_no_slice_and_a_selector_leads_to_a_pool_that_has_such_nodes() {
    let sliced = format!("{A100}-MIG-1g.10gb");
    let fleet = [
        gpu_node("a100", A100, 1).labelled(INSTANCE_TYPE, "p4d"),
        gpu_node("h100", H100, 2).labelled(INSTANCE_TYPE, "p5"),
        gpu_node("mig", &sliced, 7).labelled(INSTANCE_TYPE, "p4d"),
    ];
    let cluster = cluster_of(&fleet, json!({})).await;
    let selecting = |name, key: &str, value: &str| {
        gpu_job(name, 1).with_pod_spec(json!({"nodeSelector": {key: value}}))
    };

    let whole = (0..3).map(|number| gpu_job(&format!("team/whole-{number}"), 1));
    let chosen =
        [selecting("team/p5", INSTANCE_TYPE, "p5"), selecting("team/slice", MODEL_LABEL, &sliced)];
    let now = cluster.submit_in_turn(chosen.into_iter().chain(whole)).await;

    assert_eq!([now.nodes_of("team/p5"), now.nodes_of("team/slice")], [["h100"], ["mig"]]);
    assert_eq!(nodes(&now), ["a100", "h100", "h100", "mig"]);
    assert_eq!(now.workload("team/whole-2").unwrap().admitted_by, None);
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn with_a_topology_a_job_is_placed_where_its_volume_is() {
    let zones = ["zone-1", "zone-2", "zone-3"];
    let fleet = zones.map(|zone| gpu_node(zone, H100, 8).labelled(ZONE, zone));
    let cluster = cluster_of(&fleet, json!({"flavors": {"topology": [HOSTNAME]}})).await;

    for zone in &zones[1..] {
        let name = format!("team/{zone}");
        cluster.apply_all(&bound_volume(&name, ZONE, zone)).await;
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": zone}}]);

        let mounting = gpu_job(&name, 1).with_pod_spec(json!({"volumes": volumes}));
        let now = cluster.submit_in_turn([mounting]).await;

        assert_eq!(now.nodes_of(&name), [*zone]);
    }
}

/// The Jobs that Kueue has not admitted, or that it queues pod by pod.
async fn escaped(cluster: &Cluster, jobs: &[String]) -> Vec<String> {
    let all_run = |now: &Snapshot| jobs.iter().all(|job| !now.nodes_of(job).is_empty());
    let now = cluster.wait_until("every job to run", all_run).await;
    jobs.iter().filter(|job| !now.admitted().contains_key(job.as_str())).cloned().collect()
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn no_job_escapes_from_a_new_namespace_or_while_one_changes_team() {
    let cluster = cluster_of(&[node("cpu", json!({"cpu": "100", "pods": "500"}))], halves()).await;
    let small = |name: &str| job(name, 1, json!({"cpu": "100m"}));

    let mut jobs = Vec::new();
    for number in 0..20 {
        cluster.submit(&managed_namespace(&format!("new-{number}")).labelled(TEAM, "a")).await;
        jobs.push(format!("new-{number}/first"));
        cluster.submit(&small(&jobs[number])).await;
    }
    assert_eq!(escaped(&cluster, &jobs).await, [""; 0]);

    // A real move's gap is too short to be sure of hitting. This one lasts until the next plan.
    let queue = cluster.kind("LocalQueue");
    cluster.delete(queue, "new-0/default").await;
    jobs.push("new-0/in-the-gap".to_owned());
    cluster.submit(&small("new-0/in-the-gap")).await;
    for team in ["b", "a", "b"] {
        cluster.edit(NAMESPACE, "team", &json!({}).labelled(TEAM, team)).await;
        while cluster.get(queue, "team/default").await["spec"]["clusterQueue"] != team {
            assert!(jobs.len() < 450, "the namespace did not move");
            jobs.push(format!("team/job-{}", jobs.len()));
            cluster.submit(&small(&jobs[jobs.len() - 1])).await;
        }
    }
    assert_eq!(escaped(&cluster, &jobs).await, [""; 0]);
}

/// Lets the one running pod of this Job succeed, and returns the next.
async fn next_pod(cluster: &Cluster, job: &str) -> Value {
    let now = cluster.wait_until("a pod to run", |now| now.nodes_of(job).len() == 1).await;
    let first = now.pods_of(job)[0].uid.clone();
    let pod_with = async |uid: &str| {
        cluster.list(POD).await.into_iter().find(|pod| pod["metadata"]["uid"] == uid).unwrap()
    };
    cluster.at_rest().await;
    kubelet::set_phase(cluster, &pod_with(&first).await, "Succeeded").await;
    let has_next = |now: &Snapshot| now.pods_of(job).iter().any(|pod| pod.uid != first);
    let next =
        pod_with(&cluster.wait_until("its next pod", has_next).await.pods_of(job)[0].uid).await;
    assert_eq!(owner(&next), job);
    next
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn the_first_default_queue_waits_for_a_running_job_and_not_for_its_successors() {
    let cluster = Cluster::start().await;
    cluster.apply_all(&[node("cpu", json!({})), managed_namespace("team")]).await;
    cluster.configure(json!({})).await;
    let in_turns = |name| cpu_job(name, 1).with(json!({"spec": {"completions": 2}}));
    cluster.submit(&in_turns("team/first")).await;
    let queue = cluster.kind("LocalQueue");

    cluster.configure(json!({"autoCreateQueues": true})).await;
    cluster.wait_for_reason("WouldDisrupt", "Job team/first").await;
    cluster.submit(&in_turns("team/second")).await;
    let is_unqueued = |pod: Value| {
        items(&pod["spec"]["schedulingGates"]).is_empty()
            && pod["metadata"]["labels"][QUEUE_NAME_LABEL].is_null()
    };
    assert!(is_unqueued(next_pod(&cluster, "team/first").await));

    cluster.finish("team/first").await;
    cluster.wait_for_reason("WouldDisrupt", "such as Job team/second.").await;
    assert!(is_unqueued(next_pod(&cluster, "team/second").await));
    cluster.wait_for(queue, "team/default", Value::is_object).await;
    let now = cluster.submit_in_turn([cpu_job("team/third", 1)]).await;
    assert_eq!(Vec::from_iter(now.admitted().into_keys()), ["team/third"]);
    assert_eq!(nodes(&now), ["cpu"; 2]);
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn jobs_are_created_and_run_while_no_replica_answers() {
    let fleet = [node("cpu", json!({})), gpu_node("h100", H100, 8)];
    let mut cluster = cluster_of(&fleet, json!({})).await;

    cluster.steward.process.signal(Signal::STOP);
    let started = Instant::now();
    cluster.submit(&gpu_job("team/hung", 1)).await;
    assert!((2..5).contains(&started.elapsed().as_secs()), "{:?}", started.elapsed());
    cluster.wait_until("it to run", |now| now.nodes_of("team/hung") == ["h100"]).await;

    cluster.stop_steward().await;
    let started = Instant::now();
    cluster.submit(&cpu_job("team/unlabelled", 1)).await;
    assert!(started.elapsed() < Duration::from_secs(2), "{:?}", started.elapsed());
    let now =
        cluster.submit_in_turn([gpu_job("team/gpu", 1), pod("team/pod", json!({"cpu": 1}))]).await;
    assert_eq!((nodes(&now), now.admitted().len()), (vec!["cpu", "cpu", "h100", "h100"], 4));
}
