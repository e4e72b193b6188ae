//! How many admitted jobs get a node under each layout of flavors, and moving between layouts.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    cluster::{
        Cluster,
        objects::{A100, Build, GPU, H100, MODEL_LABEL, daemon_set, gpu_job, gpu_node, job, node},
        snapshot::Snapshot,
        supplied::Supplied,
    },
    support::objects::managed_namespace,
};

/// Two CPU nodes, four with 4 A100s and one with 8 H100s.
fn mixed_fleet() -> Vec<Value> {
    let cpu = (0..2).map(|n| node(&format!("cpu-{n}"), json!({"cpu": "32", "memory": "128Gi"})));
    let a100 = (0..4).map(|n| gpu_node(&format!("a100-{n}"), A100, 4));
    cpu.chain(a100).chain([gpu_node("h100-0", H100, 8)]).collect()
}

/// Without `gpus` it needs none, and without a `model` it takes any.
fn mixed_job(number: usize, pods: u32, (cpu, gpus, model): (u32, u32, Option<&str>)) -> Value {
    let mut requests = json!({"cpu": cpu, "memory": format!("{}Gi", 2 * cpu)});
    if gpus > 0 {
        requests[GPU] = gpus.into();
    }
    let selector = model.map(|model| json!({MODEL_LABEL: model}));
    job(&format!("team/job-{number:02}"), pods, requests)
        .in_queue("default")
        .with_pod_spec(json!({"nodeSelector": selector}))
}

/// Three rounds of ten, which ask for 39 GPUs and 222 cpu.
fn mixed_jobs() -> impl Iterator<Item = Value> {
    let round = [
        (6, 3, None),
        (12, 0, None),
        (8, 4, Some(H100)),
        (2, 1, None),
        (8, 0, None),
        (4, 2, Some(A100)),
        (20, 0, None),
        (4, 2, Some(H100)),
        (2, 1, Some(A100)),
        (8, 0, None),
    ];
    round.repeat(3).into_iter().enumerate().map(|(number, shape)| mixed_job(number, 1, shape))
}

fn by(layout: &str) -> Value {
    json!({"autoCreateQueues": true, "flavors": {"by": layout}})
}

fn by_pool_and_host() -> Value {
    by("Pool").with(json!({"flavors": {"topology": ["kubernetes.io/hostname"]}}))
}

async fn cluster_of(objects: &[Value], settings: Value) -> Cluster {
    let cluster = Cluster::start().await;
    cluster.apply_all(objects).await;
    cluster.apply(&managed_namespace("team")).await;
    cluster.configure(settings).await;
    cluster.wait_until_ready().await;
    cluster
}

async fn run_mixed_jobs(settings: Value) -> Snapshot {
    let cluster = cluster_of(&mixed_fleet(), settings.clone()).await;
    let now = cluster.submit_in_turn(mixed_jobs()).await;
    let (admitted, busy) = (now.admitted().len(), now.busy_gpus());
    let placed = admitted - now.stranded().len();
    println!("{}: {placed} of {admitted} admitted jobs run, on {busy} GPUs", settings["flavors"]);
    now
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn mixed_jobs_by_vendor_are_admitted_for_gpus_that_they_cannot_use() {
    let now = run_mixed_jobs(by("Vendor")).await;

    assert!(now.gpus(|_| true) == 24 && now.busy_gpus() < 24, "{now:?}");
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn mixed_jobs_by_model_get_no_more_of_a_model_than_there_is() {
    let now = run_mixed_jobs(by("Model")).await;

    let of = |model: &str| now.gpus(|job| job.flavors.contains(&model.to_lowercase()));
    assert!((1..=16).contains(&of(A100)) && (1..=8).contains(&of(H100)), "{now:?}");
    assert_eq!(of(A100) + of(H100), now.gpus(|_| true));
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn mixed_jobs_by_pool_take_cpu_and_gpus_from_one_pool() {
    let now = run_mixed_jobs(by("Pool")).await;

    assert!(now.admitted().values().all(|flavors| flavors.len() == 1), "{now:?}");
    assert!(now.gpus(|_| true) >= 20, "{now:?}");
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn mixed_jobs_by_pool_and_host_all_get_a_node() {
    let now = run_mixed_jobs(by_pool_and_host()).await;

    assert_eq!(now.stranded(), [""; 0]);
    assert!(now.busy_gpus() >= 20, "{now:?}");
}

/// Nodes of one model differ in size, some have no model label, and some are cordoned.
fn random_fleet(random: &mut Rng, all_labelled: bool) -> Vec<Value> {
    let mut fleet = vec![daemon_set("default/agent", json!({"cpu": random.u32(1..=2)}))];
    fleet.push(gpu_node("first", H100, 8));
    for number in 0..random.usize(4..=8) {
        let (name, gpus) = (format!("node-{number}"), 1 << random.u32(..4));
        let node = match random.u8(..6) {
            0 | 1 => node(&name, json!({"cpu": (8 * gpus).to_string()})),
            2 if all_labelled => gpu_node(&name, A100, gpus),
            2 => gpu_node(&name, A100, gpus)
                .with(json!({"metadata": {"labels": {MODEL_LABEL: null}}})),
            model => gpu_node(&name, [A100, H100, "NVIDIA-L4"][usize::from(model) - 3], gpus),
        };
        fleet.push(node.with(json!({"spec": {"unschedulable": random.u8(..6) == 0}})));
    }
    fleet
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn on_random_fleets_by_pool_and_host_every_admitted_job_gets_a_node() {
    let seeds = std::env::var("QUEUE_STEWARD_SEEDS").map_or(3, |count| count.parse().unwrap());
    // An older Kueue cannot account for flavors that overlap, so the topology would be withheld.
    let all_labelled = Supplied::from_environment().minor < 18;
    for seed in 0..seeds {
        let random = &mut Rng::with_seed(seed);
        let cluster = cluster_of(&random_fleet(random, all_labelled), by_pool_and_host()).await;
        cluster.at_rest().await;
        let jobs = (0..20).map(|number| {
            let gpus = [0, 0, 1, 1, 2, 3, 4, 8][random.usize(..8)];
            let model =
                [None, None, Some(A100), Some(H100)][random.usize(..4)].filter(|_| gpus > 0);
            mixed_job(number, random.u32(1..=2), (random.u32(1..=14), gpus, model))
        });

        let now = cluster.submit_in_turn(jobs).await;

        println!(
            "seed {seed}: {} jobs admitted, on {} GPUs",
            now.admitted().len(),
            now.busy_gpus()
        );
        assert_eq!(now.stranded(), [""; 0], "seed {seed}: {now:?}");
        assert!(now.busy_gpus() > 0, "seed {seed}: {now:?}");
    }
}

/// Jobs wait throughout, so quota that is promised twice for a moment admits one for good.
#[tokio::test]
#[ignore = "needs Kueue"]
async fn changing_the_layout_while_the_gpus_are_full_evicts_nothing_and_admits_nothing_twice() {
    let mut cluster = cluster_of(&mixed_fleet(), by("Vendor")).await;
    let jobs = (0..13).map(|number| gpu_job(&format!("team/job-{number:02}"), 4));
    let mut before = cluster.submit_in_turn(jobs).await;
    assert_eq!((before.admitted().len(), before.busy_gpus()), (6, 24));

    let layouts = [by("Model"), by("Pool"), by_pool_and_host(), by("Model"), by("Vendor")];
    for (step, layout) in layouts.into_iter().enumerate() {
        cluster.configure(layout.clone()).await;
        cluster.restart_steward().await;

        let now = cluster.at_rest().await;
        assert_eq!((now.admitted(), &now.pods), (before.admitted(), &before.pods), "{layout}");

        // What one job frees goes to one that waits, under the new flavors.
        let ended = format!("team/job-{step:02}");
        cluster.finish(&ended).await;
        let refilled = |now: &Snapshot| now.workload(&ended).is_none() && now.busy_gpus() == 24;
        cluster.wait_until(&format!("the freed GPUs to be used under {layout}"), refilled).await;
        let now = cluster.at_rest().await;
        assert_eq!(
            (now.gpus(|_| true), now.stopped_since(&before)),
            (24, vec![&*ended]),
            "{layout}"
        );
        before = now;
    }
}
