//! Edits under full load, with `reclaim: Any`, evict nothing and promise no GPU twice.
//!
//! Every team has jobs waiting throughout. So quota that is promised twice for a moment admits one
//! for good, and quota that exposes a job for a moment evicts it.

use std::{collections::BTreeSet, path::PathBuf};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    cluster::{
        Cluster,
        objects::{A100, Build, GPU, H100, MODEL_LABEL, daemon_set, gpu_job, gpu_node, node},
        snapshot::Snapshot,
    },
    support::{
        fleet::{HOSTNAME, TEAM, namespace, sharing},
        objects::{NAMESPACE, NODE, stack},
        requests::name_of,
        rig::find,
    },
};

const HALVES: [(&str, &str); 2] = [("a", "50%"), ("b", "50%")];

fn settings(flavors: Value, teams: &[(&str, &str)]) -> Value {
    json!({"autoCreateQueues": true, "flavors": flavors, "sharing": sharing(teams)})
}

/// Two nodes of 8 A100s, and a namespace for each team.
async fn two_nodes(flavors: Value, teams: &[(&str, &str)]) -> Cluster {
    let cluster = Cluster::start().await;
    cluster.apply_all(&["n1", "n2"].map(|name| gpu_node(name, A100, 8))).await;
    cluster.apply_all(&Vec::from_iter(teams.iter().map(|(team, _)| namespace(team, team)))).await;
    cluster.configure(settings(flavors, teams)).await;
    cluster.wait_until_ready().await;
    cluster
}

async fn submit(cluster: &Cluster, namespace: &str, numbers: std::ops::Range<u32>) {
    for number in numbers {
        cluster.submit(&gpu_job(&format!("{namespace}/job-{number}"), 1)).await;
    }
}

async fn settled(cluster: &Cluster) -> Snapshot {
    cluster.wait_for_status("the edit to be answered", |_| true).await;
    cluster.wait_for_kueue().await;
    cluster.at_rest().await
}

async fn set_model(cluster: &Cluster, node: &str, model: Option<&str>) {
    let patch = json!({"metadata": {"labels": {MODEL_LABEL: model}}});
    cluster.steward.after(cluster.edit(NODE, node, &patch)).await;
}

async fn join(cluster: &Cluster, namespace: &str, team: &str) {
    cluster.edit(NAMESPACE, namespace, &json!({}).labelled(TEAM, team)).await;
    let has_moved = |queue: &Value| queue["spec"]["clusterQueue"] == team;
    cluster.wait_for(cluster.kind("LocalQueue"), &format!("{namespace}/default"), has_moved).await;
}

/// Team `a` runs four jobs on each node.
async fn with_half_of_each_node(flavors: Value) -> (Cluster, Snapshot) {
    let cluster = two_nodes(flavors, &HALVES).await;
    for number in 0..8 {
        let on = json!({"nodeSelector": {HOSTNAME: format!("n{}", 1 + number % 2)}});
        cluster.submit(&gpu_job(&format!("a/job-{number}"), 1).with_pod_spec(on)).await;
    }
    let before = cluster.at_rest().await;
    assert_eq!(before.busy_gpus(), 8);
    (cluster, before)
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_team_that_submits_while_flavors_change_preempts_nothing() {
    let (cluster, before) = with_half_of_each_node(json!({"by": "Vendor"})).await;

    cluster.apply(&stack(settings(json!({"by": "Model"}), &HALVES))).await;
    submit(&cluster, "b", 0..8).await;

    cluster.wait_until("b to have its half", |now| now.busy_gpus() == 16).await;
    let now = settled(&cluster).await;
    assert_eq!((now.stopped_since(&before), now.gpus(|_| true)), (vec![], 16));
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_model_label_that_goes_and_comes_back_evicts_nothing_and_reclaim_then_resumes() {
    let (cluster, before) = with_half_of_each_node(json!({})).await;

    set_model(&cluster, "n2", None).await;
    submit(&cluster, "b", 0..8).await;
    assert_eq!(settled(&cluster).await.stopped_since(&before), [""; 0]);
    set_model(&cluster, "n2", Some(A100)).await;

    cluster.wait_until("b to have its half", |now| now.busy_gpus() == 16).await;
    let now = settled(&cluster).await;
    assert_eq!((now.stopped_since(&before), now.gpus(|_| true)), (vec![], 16));
    let reclaims = |queue: &Value| queue["spec"]["preemption"]["reclaimWithinCohort"] == "Any";
    cluster.wait_for(cluster.kind("ClusterQueue"), "b", reclaims).await;
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn moving_a_running_namespace_gives_its_old_team_nothing_to_preempt_with() {
    let cluster = two_nodes(json!({}), &[("a", "50%"), ("b", "25%"), ("c", "25%")]).await;
    cluster.apply(&namespace("second", "a")).await;
    for (namespace, count) in [("a", 8), ("b", 2), ("c", 6), ("second", 4)] {
        submit(&cluster, namespace, 0..count).await;
        cluster.at_rest().await;
    }
    let before = cluster.at_rest().await;

    join(&cluster, "a", "b").await;

    let now = settled(&cluster).await;
    assert_eq!((now.stopped_since(&before), now.gpus(|_| true)), (vec![], 16));
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_removed_teams_work_drains_though_another_is_given_its_share() {
    let cluster = two_nodes(json!({}), &HALVES).await;
    submit(&cluster, "a", 0..8).await;
    cluster.at_rest().await;
    submit(&cluster, "b", 0..16).await;
    let before = cluster.at_rest().await;

    cluster.configure(settings(json!({}), &[("b", "95%")])).await;
    assert_eq!(settled(&cluster).await.stopped_since(&before), [""; 0]);

    cluster.finish("a/job-0").await;
    let of_b = |now: &Snapshot| now.gpus(|job| job.admitted_by.as_deref() == Some("b"));
    cluster.wait_until("b to get what is freed", |now| of_b(now) == 9).await;
    assert_eq!(settled(&cluster).await.stopped_since(&before), ["a/job-0"]);
}

const TEAMS: [(&str, &str); 3] = [("a", "50%"), ("b", "25%"), ("c", "25%")];
const GPU_NODES: [(&str, &str, u32); 3] = [("n1", A100, 8), ("n2", A100, 4), ("n3", H100, 4)];
const GPUS: u32 = 16;
const EDITS: u32 = 10;

fn random_flavors(random: &mut Rng) -> Value {
    let layouts = [
        json!({}),
        json!({"by": "Vendor"}),
        json!({"by": "Model"}),
        json!({"by": "Pool"}),
        json!({"labels": ["rack"]}),
    ];
    random.choice(layouts).unwrap()
}

/// Returns what it did.
async fn random_edit(cluster: &mut Cluster, random: &mut Rng) -> String {
    let (node, ..) = GPU_NODES[random.usize(..GPU_NODES.len())];
    match random.u8(..6) {
        0 | 1 => {
            let flavors = random_flavors(random);
            cluster.apply(&stack(settings(flavors.clone(), &TEAMS))).await;
            // In the middle of the move, if it is killed at all.
            let is_killed = random.bool();
            if is_killed {
                cluster.restart_steward().await;
            }
            format!("flavors {flavors}, killed: {is_killed}")
        }
        2 | 3 => {
            let model = random.choice([None, Some(A100), Some(H100)]).unwrap();
            let labels = json!({MODEL_LABEL: model, "rack": random.choice(["1", "2"])});
            cluster.edit(NODE, node, &json!({"metadata": {"labels": labels}})).await;
            format!("{node} labelled {labels}")
        }
        4 => {
            let (team, _) = TEAMS[random.usize(..TEAMS.len())];
            join(cluster, "mover", team).await;
            format!("mover joins {team}")
        }
        _ => {
            cluster.restart_steward().await;
            "restart".to_owned()
        }
    }
}

/// The jobs that have been admitted since `before` on borrowed GPUs. Where several GPUs are free at
/// once, Kueue lends one before their owner's next job has its turn, and that then reclaims it.
async fn new_borrowers(cluster: &Cluster, before: &Snapshot, now: &Snapshot) -> Vec<String> {
    let queues = cluster.list(cluster.kind("ClusterQueue")).await;
    let borrows = |name: &str, flavor: &str| {
        let queue = queues.iter().find(|queue| name_of(queue) == name).unwrap();
        let usage = find(&queue["status"]["flavorsReservation"], "name", flavor);
        find(&usage["resources"], "name", GPU)["borrowed"].as_str().is_some_and(|it| it != "0")
    };
    let earlier = before.admitted();
    let new = now.workloads.iter().filter(|job| !earlier.contains_key(job.owner.as_str()));
    let borrowing = new.filter(|job| {
        job.admitted_by
            .as_ref()
            .is_some_and(|queue| job.flavors.iter().any(|it| borrows(queue, it)))
    });
    borrowing.map(|job| job.owner.clone()).collect()
}

#[tokio::test]
#[ignore = "needs Kueue, and the last release in QUEUE_STEWARD_RELEASED"]
async fn random_edits_after_an_upgrade_evict_nothing_and_promise_no_gpu_twice() {
    let released = std::env::var_os("QUEUE_STEWARD_RELEASED").map(PathBuf::from);
    let released = released
        .expect("set QUEUE_STEWARD_RELEASED to the last release's binary; see docs/development.md");
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let first: u64 = number("QUEUE_STEWARD_SEED", 0);
    for seed in first..first + number("QUEUE_STEWARD_SEEDS", 2) {
        let random = &mut Rng::with_seed(seed);
        let mut cluster = Cluster::start_from(&released).await;
        cluster.apply_all(&GPU_NODES.map(|(name, model, gpus)| gpu_node(name, model, gpus))).await;
        cluster
            .apply_all(&[node("cpu", json!({})), daemon_set("default/agent", json!({"cpu": 1}))])
            .await;
        let namespaces = [("mover", "a"), ("a", "a"), ("b", "b"), ("c", "c")];
        cluster.apply_all(&namespaces.map(|(name, team)| namespace(name, team))).await;
        let flavors = if seed % 2 == 0 { json!({}) } else { json!({"by": "Pool"}) };
        cluster.configure(settings(flavors, &TEAMS)).await;
        cluster.wait_until_ready().await;
        for (namespace, count) in [("mover", 4), ("a", 18), ("b", 16), ("c", 16)] {
            submit(&cluster, namespace, 0..count).await;
        }
        let mut before = cluster.at_rest().await;
        assert_eq!(before.busy_gpus(), GPUS, "seed {seed}");

        let mut borrowers = BTreeSet::new();
        let stopped = |before: &Snapshot, now: &Snapshot, borrowers: &BTreeSet<String>| {
            let all = now.stopped_since(before).into_iter().map(str::to_owned);
            Vec::from_iter(all.filter(|job| !borrowers.contains(job)))
        };
        for step in 0..=EDITS {
            let edit = if step == 0 {
                cluster.restart_steward().await;
                "upgrade".to_owned()
            } else {
                random_edit(&mut cluster, random).await
            };
            // One job ends while the edit is being carried out.
            let stranded = before.stranded();
            let running = before.admitted().into_keys().filter(|job| !stranded.contains(job));
            let ended = random.choice(Vec::from_iter(running)).unwrap().to_owned();
            cluster.finish(&ended).await;

            let now = settled(&cluster).await;
            let admitted = now.gpus(|_| true);
            let (busy, exempt) = (now.busy_gpus(), borrowers.len());
            println!(
                "seed {seed}: {edit}: {admitted} GPUs admitted, {busy} busy, {exempt} borrowers so far"
            );
            borrowers.remove(&ended);
            assert_eq!(stopped(&before, &now, &borrowers), [ended], "seed {seed}, after {edit}");
            borrowers.extend(new_borrowers(&cluster, &before, &now).await);
            assert!(admitted <= GPUS, "seed {seed}, after {edit}: {now:?}");
            before = now;
        }

        // Once the labels are back, nothing stays withheld.
        cluster.apply_all(&GPU_NODES.map(|(name, model, gpus)| gpu_node(name, model, gpus))).await;
        cluster.configure(settings(json!({"by": "Vendor"}), &TEAMS)).await;
        cluster.wait_until("every GPU to be given out", |now| now.gpus(|_| true) == GPUS).await;
        assert_eq!(stopped(&before, &settled(&cluster).await, &borrowers), [""; 0], "seed {seed}");
    }
}
