//! A thousand random jobs, each checked and then submitted. With `--nocapture` it prints the figures.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde_json::{Value, json};

use super::{
    admit_user,
    predictions::{by_job, check, having, hold_promises_to_account},
    progress::{AFTER_FINISHING, AFTER_SUBMITTING, Progress, Stage},
    random_pool::Pool,
    run, start_with,
};
use crate::{
    cluster::{Cluster, snapshot::owner},
    support::{
        control_plane::{ADMIN, USER},
        requests::name_of,
        rig::{items, text},
        wait::until,
    },
};

const POOLS: u64 = 18;
const ROUNDS: u64 = 14;

type ByJob = BTreeMap<String, Value>;

#[tokio::test]
#[ignore = "needs Kueue"]
async fn no_verdict_promise_or_victim_is_false_under_classical_preemption() {
    verify(0, "Classical").await;
    verify(1, "Classical").await;
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn no_verdict_promise_or_victim_is_false_under_fair_sharing() {
    verify(2, "FairSharing").await;
    verify(3, "FairSharing").await;
}

/// On a cluster with the pools of the `number`th run of seeds.
async fn verify(number: u64, policy: &str) {
    let cluster = start_with(json!({"preemption": {"preemptionPolicy": policy}})).await;
    if number.is_multiple_of(2) {
        // Only a managed stack reports kueue-operator's version, so half the clusters hide Kueue's.
        cluster.configure(json!({"managementState": "Managed", "autoCreateQueues": false})).await;
    }
    let first = number * POOLS
        + std::env::var("QUEUE_STEWARD_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut pools = join_all((first..first + POOLS).map(|seed| Pool::create(&cluster, seed))).await;
    let namespaces = pools.iter().flat_map(|pool| &pool.namespaces).map(String::as_str);
    admit_user(&cluster, &Vec::from_iter(namespaces)).await;
    // On the other clusters the user has only their own rights to go by.
    let explainer = if number == 0 {
        Some(cluster.start_explainer(cluster.install_explainer().await).await)
    } else {
        None
    };
    let mut warned = BTreeSet::new();
    Progress::at_rest(&cluster, AFTER_SUBMITTING).await;

    let (mut of_admin, mut of_user, mut wrong) = (ByJob::new(), ByJob::new(), Vec::new());
    for round in 1..=ROUNDS {
        let jobs = Vec::from_iter(pools.iter_mut().map(Pool::job));
        let (to_admin, mut to_user) = (check(&cluster, ADMIN, &jobs).await, ByJob::new());
        // A review is of one namespace.
        for jobs in jobs.chunks(if explainer.is_some() { 1 } else { jobs.len() }) {
            to_user.extend(check_patiently(&cluster, jobs).await);
        }
        let before = holders(&cluster).await;
        for job in &jobs {
            let created = cluster.create_with_warnings(job).await;
            assert!(created.accepted, "{created:?}");
            warned.extend(
                created
                    .warnings
                    .iter()
                    .any(|text| text.contains("never start"))
                    .then(|| name_of(job)),
            );
        }
        let starting = having(&to_admin, "verdict", json!("Starts"));
        let now = Progress::finishing(&cluster, |_| false, AFTER_SUBMITTING, &starting).await;
        let after = holders(&cluster).await;
        let stopped = Vec::from_iter(before.difference(&after).map(|(job, ..)| job.as_str()));
        for (job, said) in to_admin.iter().chain(&to_user) {
            if !is_true(said, now.jobs[job], &stopped) {
                let (namespace, name) = job.split_once('/').unwrap();
                let why =
                    run(&cluster, ADMIN, &["explain", &format!("job/{name}"), "-n", namespace], "")
                        .await;
                let failure = format!("{said}\nstopped: {stopped:?}\n{}", why.stdout);
                println!("false: {failure}");
                wrong.push(failure);
            }
        }
        of_admin.extend(to_admin);
        of_user.extend(to_user);
        if round == ROUNDS / 2 {
            let newest = BTreeSet::from_iter(jobs.iter().map(name_of));
            let ends = |job: &str| now.jobs[job] == Stage::Running && !newest.contains(job);
            Progress::finishing(&cluster, ends, AFTER_FINISHING, &BTreeSet::new()).await;
        }
    }
    let answers = hold_promises_to_account(&cluster).await;
    let end = Progress::read(&cluster).await;

    let refuted = of_admin
        .iter()
        .chain(&of_user)
        .filter(|(job, said)| said["verdict"] == "Never" && end.jobs[*job] == Stage::Complete);
    let preempted = preempted_for(&cluster).await;
    for (job, said) in refuted {
        match freed_by_later_job(job, said, &preempted) {
            Some(later) => println!("{job} ran once {later} had preempted the stuck work"),
            None => wrong.push(format!("it ran: {said}")),
        }
    }
    wrong.extend(
        warned
            .iter()
            .filter(|job| end.jobs[*job] == Stage::Complete)
            .map(|job| format!("{job} was warned, and ran")),
    );
    if explainer.is_some() {
        let differing =
            of_admin.iter().filter(|(job, said)| said["verdict"] != of_user[*job]["verdict"]);
        wrong.extend(
            differing
                .map(|(job, said)| format!("the user was told {}, and not {said}", of_user[job])),
        );
        let is_too_large = |said: &Value| {
            ["FitsNoNode", "ExceedsQuota"].contains(&&*text(&said["findings"][0]["reason"]))
                && said["verdict"] == "Never"
        };
        let unwarned =
            of_admin.iter().filter(|(job, said)| is_too_large(said) && !warned.contains(*job));
        wrong.extend(unwarned.map(|(_, said)| format!("no warning: {said}")));
        println!("{} jobs were warned", warned.len());
    }
    let victims: usize = of_admin.values().map(|said| items(&said["preempts"]).len()).sum();
    let verdicts = tally(&of_admin, "verdict");
    println!(
        "seeds from {first}, {policy}: administrator {verdicts:?}, {victims} victims; user {:?}; waiting helps {:?}",
        tally(&of_user, "verdict"),
        tally(&answers, "waitingHelps"),
    );
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(["Never", "Starts", "Waits"].iter().all(|verdict| verdicts.contains_key(*verdict)));
}

/// As the user, who may be over the explainer's rate limit for a moment.
async fn check_patiently(cluster: &Cluster, jobs: &[Value]) -> ByJob {
    let input = json!({"apiVersion": "v1", "kind": "List", "items": jobs}).to_string();
    let ask = async || run(cluster, USER, &["check", "-f", "-", "-o", "json"], &input).await;
    let outcome = until("an answer", ask, |outcome| outcome.stderr.is_empty()).await;
    by_job(&serde_json::from_str::<Value>(&outcome.stdout).unwrap()["verdicts"])
}

/// The owner and UID of each Workload that has quota, and how often it has been evicted.
async fn holders(cluster: &Cluster) -> BTreeSet<(String, String, u64)> {
    let workloads = cluster.list(cluster.kind("Workload")).await;
    let holding = workloads.iter().filter(|workload| workload["status"]["admission"].is_object());
    let identity = |workload: &Value| {
        let evictions = items(&workload["status"]["schedulingStats"]["evictions"]).iter();
        let count = evictions.filter_map(|eviction| eviction["count"].as_u64()).sum();
        (owner(workload), text(&workload["metadata"]["uid"]), count)
    };
    holding.map(identity).collect()
}

/// Each Workload that Kueue has preempted, by name, with the job that it made room for.
async fn preempted_for(cluster: &Cluster) -> Vec<(String, String)> {
    let workloads = cluster.list(cluster.kind("Workload")).await;
    let events = cluster.list(("v1", "Event")).await;
    let preemptions = events.iter().filter(|event| {
        event["reason"] == "Preempted" && event["involvedObject"]["kind"] == "Workload"
    });
    let pairs = preemptions.filter_map(|event| {
        let (victim, message) = (&event["involvedObject"], text(&event["message"]));
        let preemptor = workloads.iter().find(|workload| {
            let uid = &workload["metadata"]["uid"];
            *uid != victim["uid"] && message.contains(&text(uid))
        })?;
        Some((text(&victim["name"]), owner(preemptor)))
    });
    pairs.collect()
}

/// A verdict supposes that nothing more is submitted. So it is not false if the stuck work that it
/// names was preempted for a job of a later round.
fn freed_by_later_job<'p>(
    job: &str,
    said: &Value,
    preempted: &'p [(String, String)],
) -> Option<&'p str> {
    let round = |job: &str| job.split_once("/job-")?.1.parse::<u64>().ok();
    let stuck = Some(&said["findings"][0]).filter(|first| first["reason"] == "HeldByStuckWork")?;
    let (_, later) = preempted.iter().find(|(victim, preemptor)| {
        text(&stuck["fix"]).contains(&format!("/{victim} ")) && round(preemptor) > round(job)
    })?;
    Some(later)
}

/// Work that is preempted may preempt in turn, so `stopped` can have more than the victims.
fn is_true(said: &Value, stage: Stage, stopped: &[&str]) -> bool {
    let was_stopped = |victim: &Value| {
        let (namespace, object) = (text(&victim["namespace"]), text(&victim["object"]));
        match object.split_once('/').unwrap() {
            ("deployment", name) => {
                stopped.iter().any(|pod| pod.starts_with(&format!("{namespace}/{name}-")))
            }
            (_, name) => stopped.contains(&format!("{namespace}/{name}").as_str()),
        }
    };
    let (namespace, victims) = (text(&said["namespace"]), items(&said["preempts"]));
    let pool = namespace.split_inclusive("-team-").next().unwrap();
    // The explainer tells a user of victims in other namespaces, and does not list them.
    let preempts = !victims.is_empty() || text(&said["message"]).contains("would preempt");
    let starts_alone = said["verdict"] == "Starts" && !preempts;
    said["verdict"] == "Unknown"
        || ((said["verdict"] == "Starts") == (stage == Stage::Running)
            && victims.iter().all(was_stopped)
            && !(starts_alone && stopped.iter().any(|job| job.starts_with(pool))))
}

fn tally(entries: &ByJob, field: &str) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for entry in entries.values() {
        *counts.entry(entry[field].to_string().replace('"', "")).or_default() += 1;
    }
    counts
}
