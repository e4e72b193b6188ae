//! Records against a watch of the test's own, and budgets.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use fastrand::Rng;
use queue_steward::{
    client::{
        requests::Collection,
        watch::{Event, follow},
    },
    history::period::{DAY, Period, now},
};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::{
    cluster::{
        Cluster, POD, kubelet,
        objects::{Build, GPU, job},
        snapshot::owner,
    },
    organisation::{TEAMS, cluster_with, join, settles_at, sharing, submit},
    support::{
        control_plane::{ADMIN, EXPLAINER},
        fleet::TEAM,
        objects::{JOB, namespace},
        records::{MadeUp, USAGE_RECORD, at, days_ago, gpu_hours},
        requests::name_of,
        rig::{condition, find, items, text},
        steward,
        wait::until,
    },
};

const STEPS: u64 = 120;
const SECONDS_A_STEP: u64 = 4;
/// The GPUs of each team's share.
const QUOTA: u64 = 8;

/// GPU-seconds by the test's own clock. No time comes from Kueue.
#[derive(Debug, Default)]
struct Ledger {
    /// By UID: the namespace, the team and the GPUs.
    holding: BTreeMap<String, (String, String, u64)>,
    counted_until: u64,
    by_namespace: BTreeMap<String, u64>,
    by_team: BTreeMap<String, u64>,
    borrowed: BTreeMap<String, u64>,
    /// By UID and time.
    preemptions: BTreeSet<(String, String)>,
    partly_finished: bool,
}

impl Ledger {
    fn see(&mut self, event: Event<'_>) {
        let (Event::Listed(json) | Event::Changed(json) | Event::Deleted(json)) = event else {
            return;
        };
        self.count_until(now());
        let workload: Value = serde_json::from_str(json.get()).unwrap();
        let (metadata, status) = (&workload["metadata"], &workload["status"]);
        self.holding.remove(&text(&metadata["uid"]));
        if condition(status, "Evicted") == "True/Preempted" {
            let at = text(&find(&status["conditions"], "type", "Evicted")["lastTransitionTime"]);
            self.preemptions.insert((text(&metadata["uid"]), at));
        }
        let is = |name| condition(status, name).starts_with("True/");
        if is("QuotaReserved") && !is("Finished") && !matches!(event, Event::Deleted(_)) {
            let pod_set = &workload["spec"]["podSets"][0];
            let each: u64 =
                text(&pod_set["template"]["spec"]["containers"][0]["resources"]["requests"][GPU])
                    .parse()
                    .unwrap();
            let ended = status["reclaimablePods"][0]["count"].as_u64().unwrap_or_default();
            self.partly_finished |= ended > 0;
            let held = (
                text(&metadata["namespace"]),
                text(&status["admission"]["clusterQueue"]),
                each * (pod_set["count"].as_u64().unwrap() - ended),
            );
            self.holding.insert(text(&metadata["uid"]), held);
        }
    }

    fn count_until(&mut self, now: u64) {
        let seconds = now - std::mem::replace(&mut self.counted_until, now);
        let mut teams = BTreeMap::<_, u64>::new();
        for (namespace, team, gpus) in self.holding.values() {
            *self.by_namespace.entry(namespace.clone()).or_default() += gpus * seconds;
            *teams.entry(team).or_default() += gpus;
        }
        for (team, gpus) in teams {
            *self.by_team.entry(team.clone()).or_default() += gpus * seconds;
            *self.borrowed.entry(team.clone()).or_default() += gpus.saturating_sub(QUOTA) * seconds;
        }
    }
}

/// Submits a job, deletes one, or lets one pod succeed.
async fn act(cluster: &Cluster, step: u64, random: &mut Rng) {
    let mut running = cluster.list(POD).await;
    running.retain(|pod| {
        pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
    });
    running.sort_by_key(owner);
    // Nothing ends while the cluster is less than busy.
    let chosen = random.choice(&running).filter(|_| running.len() > 8);
    match (random.u32(0..10), chosen) {
        (0, Some(pod)) => cluster.delete(JOB, &owner(pod)).await,
        (1..6, Some(pod)) => kubelet::set_phase(cluster, pod, "Succeeded").await,
        _ => {
            let namespace = random.choice(["vision", "speech", "search", "moving"]).unwrap();
            let resources = json!({"cpu": 1, GPU: random.choice([1, 2, 4])});
            cluster
                .submit(
                    &job(&format!("{namespace}/step-{step}"), random.u32(1..=3), resources)
                        .in_queue("default"),
                )
                .await;
        }
    }
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn the_records_agree_with_a_watch_through_preemptions_deletions_a_move_and_three_kills() {
    let cluster = cluster_with(sharing([json!({}), json!({}), json!({})], json!({}))).await;
    join(&cluster, "moving", "vision").await;
    let port = cluster.install_explainer().await;
    let mut explainer = cluster.start_explainer(port).await;
    cluster.recorded_through(0).await;
    let seed = std::env::var("QUEUE_STEWARD_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (ledger, random) = (RefCell::new(Ledger::default()), &mut Rng::with_seed(seed));
    let (workloads, never) =
        (Collection::new(cluster.kind("Workload").0, "workloads"), Notify::new());

    let run = async {
        // They borrow everything, so that the others have to preempt.
        submit(&cluster, "moving", 0..2, 4).await;
        submit(&cluster, "vision", 0..6, 4).await;
        let began = now();
        for step in 1..=STEPS {
            at(began + step * SECONDS_A_STEP).await;
            act(&cluster, step, random).await;
            if step == STEPS / 3 {
                cluster.apply(&namespace("moving").labelled(TEAM, "speech")).await;
            } else if step % (STEPS / 4 + 1) == 0 {
                explainer.process.signal(Signal::KILL);
                until("its end", async || explainer.process.exit_status(), Option::is_some).await;
                explainer = cluster.launch_explainer(&cluster.kubeconfig(EXPLAINER), port).await;
            }
        }
        for job in cluster.list(JOB).await {
            cluster.delete(JOB, &name_of(&job)).await;
        }
        until(
            "the Workloads to go",
            async || cluster.list(cluster.kind("Workload")).await.len(),
            |left| *left == 0,
        )
        .await;
        cluster.recorded_through(now()).await;
    };
    tokio::select! {
        _ = run => {}
        never = follow(&cluster.client, &workloads, &never, |event| ledger.borrow_mut().see(event)) => never,
    }

    let (ledger, by_team) = (ledger.into_inner(), cluster.report("team"));
    assert!(
        ledger.partly_finished
            && !ledger.preemptions.is_empty()
            && ledger.by_team.len() == TEAMS.len(),
        "{ledger:?}"
    );
    let preempted: u64 =
        items(&by_team["waits"]).iter().filter_map(|row| row["preempted"].as_u64()).sum();
    println!(
        "coverage {}; {preempted} of {} preemptions",
        by_team["coverage"],
        ledger.preemptions.len()
    );
    let mut worst: f64 = 0.0;
    for (report, field, expected, whole) in [
        (&by_team, "hours", &ledger.by_team, &ledger.by_team),
        (&by_team, "borrowedHours", &ledger.borrowed, &ledger.by_team),
        (&cluster.report("namespace"), "hours", &ledger.by_namespace, &ledger.by_namespace),
    ] {
        for (subject, expected) in expected {
            let recorded = gpu_hours(report, subject, field) * 3600.0;
            println!(
                "{field} of {} {subject}: {recorded:.0} GPU-seconds, against {expected}",
                text(&report["by"])
            );
            worst = worst.max((recorded - *expected as f64).abs() / whole[subject] as f64);
        }
    }
    assert!(worst <= 0.01, "one is off by {:.2}%", worst * 100.0);
    assert!((1..=ledger.preemptions.len() as u64).contains(&preempted));
    assert!((0.85..1.0).contains(&by_team["coverage"].as_f64().unwrap()));
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_team_past_its_budget_keeps_its_share_and_its_jobs_and_borrows_again_in_the_next_period()
{
    let budgets = json!({"budgets": [{"resource": GPU, "hours": 1, "per": "Day"}]});
    let cluster = cluster_with(sharing([budgets, json!({}), json!({})], json!({}))).await;
    let port = cluster.install_explainer().await;
    let so_far = MadeUp::of(Period { from: days_ago(0), until: now() });
    cluster.apply(&so_far.held(("vision/1", "vision", "any"), [0.99, 0.0, 0.0]).object()).await;
    let mut explainer = cluster.start_explainer(port).await;
    submit(&cluster, "vision", 0..4, 4).await;
    settles_at(&cluster, [16, 0, 0]).await;

    cluster.wait_for_decision("budget/vision", "Fallback/BudgetSpent").await;
    cluster.steward.settled().await;
    submit(&cluster, "vision", 4..8, 4).await;

    settles_at(&cluster, [16, 0, 0]).await;
    let kubeconfig = cluster.kubeconfig(ADMIN);
    let said = steward::run(
        ["explain", "job/job-7", "-n", "vision", "--kubeconfig", kubeconfig.to_str().unwrap()],
        "",
    )
    .stdout;
    assert!(said.contains("budget"), "{said}");
    for number in 0..4 {
        assert_eq!(
            cluster.get(JOB, &format!("vision/job-{number}")).await["spec"]["suspend"],
            false
        );
        cluster.finish(&format!("vision/job-{number}")).await;
    }
    settles_at(&cluster, [8, 0, 0]).await;

    let midnight = days_ago(0) + DAY;
    if midnight - now() < 80 {
        println!("waiting for midnight");
        at(midnight).await;
    } else {
        // The clock cannot be moved, so the hours are.
        explainer.process.terminate().await;
        let yesterday =
            MadeUp::of_day(days_ago(1)).held(("vision/1", "vision", "any"), [2.0, 0.0, 0.0]);
        cluster.delete(USAGE_RECORD, &name_of(&MadeUp::of_day(days_ago(0)).object())).await;
        cluster.apply(&yesterday.object()).await;
    }
    settles_at(&cluster, [16, 0, 0]).await;
}
