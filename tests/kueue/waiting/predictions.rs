//! `explain`'s promises and `check`'s verdicts, held against what then happens.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    cluster_queue, in_cohort, local_queue,
    progress::{AFTER_FINISHING, AFTER_SUBMITTING, Progress, Stage},
    report, run, start, submit_all,
};
use crate::{
    cluster::{
        Cluster,
        objects::{Build, deployment, job, node},
    },
    support::{
        control_plane::ADMIN,
        objects::{managed_namespace, object},
        rig::{items, text},
    },
};

/// Flavor `plain`, on a node so large that only quota makes a job wait.
pub async fn add_plain_flavor(cluster: &Cluster) {
    let flavor = object(cluster.kind("ResourceFlavor"), "plain", json!({}));
    cluster.apply_all(&[flavor, node("large", json!({"cpu": "32"}))]).await;
}

/// The first entry for each Job, by `namespace/name`.
pub fn by_job(entries: &Value) -> BTreeMap<String, Value> {
    let named = items(entries).iter().rev().filter_map(|entry| {
        let name = entry["object"].as_str()?.strip_prefix("job/")?;
        Some((format!("{}/{name}", text(&entry["namespace"])), entry.clone()))
    });
    named.collect()
}

pub fn having(entries: &BTreeMap<String, Value>, field: &str, value: Value) -> BTreeSet<String> {
    entries.iter().filter(|(_, it)| it[field] == value).map(|(job, _)| job.clone()).collect()
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn jobs_submitted_together_to_a_strict_line_get_no_false_answer() {
    let cluster = start().await;
    // Only a managed stack reports kueue-operator's version, from which `explain` knows Kueue's order.
    cluster.configure(json!({"managementState": "Managed", "autoCreateQueues": false})).await;
    let teams = ["a", "b", "c", "d"];
    add_plain_flavor(&cluster).await;
    for team in teams {
        let queue = cluster_queue(&cluster, team, "plain", &[("cpu", 4)])
            .with(json!({"spec": {"queueingStrategy": "StrictFIFO"}}));
        cluster
            .apply_all(&[managed_namespace(team), queue, local_queue(&cluster, team, team)])
            .await;
    }
    let job = |team, name: &str, cpu: u32| {
        job(&format!("{team}/{name}"), 1, json!({"cpu": cpu})).in_queue("main")
    };
    submit_all(&cluster, &teams.map(|team| job(team, "holder", 4))).await;
    Progress::at_rest(&cluster, AFTER_SUBMITTING).await;
    for team in teams {
        // The third is above the quota, so whatever Kueue puts behind it never runs.
        let line = [1, 1, 5, 1, 1].into_iter().enumerate();
        let line = line.map(|(number, cpu)| job(team, &format!("job-{number}"), cpu));
        submit_all(&cluster, &Vec::from_iter(line)).await;
    }
    let orders_by_uid = cluster.supplied.minor >= 18;

    let answers = hold_promises_to_account(&cluster).await;

    assert_eq!(answers.len(), 20);
    if orders_by_uid {
        assert_eq!(having(&answers, "waitingHelps", Value::Null), BTreeSet::new());
    }
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn quota_that_kueue_reserves_for_another_queues_head_is_not_promised() {
    let cluster = start().await;
    add_plain_flavor(&cluster).await;
    for (team, strategy, held) in [("a", "StrictFIFO", 2), ("b", "BestEffortFIFO", 3)] {
        let queue = cluster_queue(&cluster, team, "plain", &[("cpu", 4)])
            .with(json!({"spec": {"queueingStrategy": strategy}}));
        let queue = in_cohort(&cluster, queue, "all");
        cluster
            .apply_all(&[managed_namespace(team), queue, local_queue(&cluster, team, team)])
            .await;
        let server = deployment(&format!("{team}/server"), json!({"cpu": held}));
        cluster.submit(&server.in_queue("main")).await;
    }
    cluster.at_rest().await;
    let job = |name, cpu: u32| [job(name, 1, json!({"cpu": cpu})).in_queue("main")];

    // Three cpus are free, and the head needs four.
    for (name, cpu, verdict, stage) in [
        ("a/head", 4, "Waits", Stage::Waiting),
        ("b/own-share", 1, "Starts", Stage::Running),
        ("b/borrower", 2, "Unknown", Stage::Waiting),
    ] {
        assert_eq!(check(&cluster, ADMIN, &job(name, cpu)).await[name]["verdict"], verdict);
        submit_all(&cluster, &job(name, cpu)).await;
        assert_eq!(Progress::at_rest(&cluster, AFTER_SUBMITTING).await.jobs[name], stage);
    }

    let answers = hold_promises_to_account(&cluster).await;
    assert!(text(&answers["b/borrower"]["message"]).contains("job/head in a"), "{answers:#?}");
}

/// Returns what `explain` said of each job that waited.
pub async fn hold_promises_to_account(cluster: &Cluster) -> BTreeMap<String, Value> {
    let before = Progress::at_rest(cluster, AFTER_FINISHING).await;

    let answers = by_job(&report(cluster, ADMIN, &["explain", "-A"]).await["findings"]);
    let waiting = before.jobs.iter().filter(|(_, stage)| **stage == Stage::Waiting);
    let unanswered = Vec::from_iter(waiting.filter(|(job, _)| !answers.contains_key(*job)));
    // Asked about one job it reads less, and must come to the same answer.
    let mut differing = Vec::new();
    for (job, in_survey) in answers.iter().step_by(10) {
        let (namespace, name) = job.split_once('/').unwrap();
        let alone =
            report(cluster, ADMIN, &["explain", &format!("job/{name}"), "-n", namespace]).await;
        let alone = &alone["findings"][0];
        if alone["waitingHelps"] != in_survey["waitingHelps"] {
            differing.push(format!("{alone} {in_survey}"));
        }
    }
    let [will, will_not, may] =
        [json!(true), json!(false), Value::Null].map(|it| having(&answers, "waitingHelps", it));
    may.iter().for_each(|job| println!("may help: {job}: {}", answers[job]["message"]));
    let after = Progress::finishing(cluster, |_| true, AFTER_FINISHING, &will).await;
    let has_run = |job: &&String| after.jobs[*job] == Stage::Complete;
    let wrong = will.iter().filter(|job| !has_run(job)).chain(will_not.iter().filter(has_run));
    let wrong = Vec::from_iter(wrong.map(|job| answers[job].to_string()));
    println!(
        "{} waiting: {} will, {} will not, {} may, of which {} ran",
        answers.len(),
        will.len(),
        will_not.len(),
        may.len(),
        may.iter().filter(has_run).count()
    );
    assert!(wrong.is_empty(), "false: {wrong:#?}");
    assert!(differing.is_empty(), "other when asked alone: {differing:#?}");
    assert!(unanswered.is_empty(), "waiting, and not listed: {unanswered:?}");
    answers
}

pub async fn check(cluster: &Cluster, user: &str, jobs: &[Value]) -> BTreeMap<String, Value> {
    let input = json!({"apiVersion": "v1", "kind": "List", "items": jobs}).to_string();
    let outcome = run(cluster, user, &["check", "-f", "-", "-o", "json"], &input).await;
    let report: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
    let verdicts = by_job(&report["verdicts"]);
    let is_refused = verdicts.values().any(|it| it["verdict"] == "Never");
    assert_eq!((outcome.code, verdicts.len()), (Some(if is_refused { 2 } else { 0 }), jobs.len()));
    verdicts
}
