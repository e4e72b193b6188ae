//! The explainer on a cluster that is full of work, none of which has been told yet.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    fleet,
    footprint::{add_memory, mebibytes, through_heartbeats},
    results::{Figure, Results, p95_ratio, percentile},
    site::Site,
    support::{
        control_plane::{ADMIN, EXPLAINER},
        objects::{JOB, WORKLOAD},
        operator::Operator,
        steward,
    },
    waiting::ratio,
};

const REVIEWS: usize = 9;
const SUBMISSIONS: usize = 100;
/// Every job with a number that divides by it names a queue that does not exist.
const HOPELESS_EVERY: usize = 100;

pub async fn measure(sites: &[Site], results: &mut Results) {
    let mut smaller: Option<(Duration, Duration, f64)> = None;
    for site in sites {
        let own = on_site(site, results).await;
        if let Some(usual) = smaller.replace(own) {
            results.add(
                site.size,
                ratio("The explainer's start, against usual", own.0, usual.0, Some(12.0)),
            );
            results.add(site.size, ratio("A review, against usual", own.1, usual.1, Some(12.0)));
            let detail = String::new();
            results.add(
                site.size,
                Figure {
                    name: "The explainer's memory, against usual",
                    value: own.2 / usual.2,
                    unit: "×",
                    at_most: Some(12.0),
                    detail,
                },
            );
        }
    }
}

/// Returns its time to start, its time for a review, and its memory.
async fn on_site(site: &Site, results: &mut Results) -> (Duration, Duration, f64) {
    let plane = &site.plane;
    let hopeless = || {
        (0..site.size.count())
            .step_by(HOPELESS_EVERY)
            .map(|number| format!("{}/waiting", fleet::team(number)))
    };
    for name in hopeless() {
        plane.edit(WORKLOAD, &name, &json!({"spec": {"queueName": "gone"}})).await;
    }
    let unwatched = submissions(site).await;
    let (port, started) = (plane.install_explainer().await, Instant::now());
    let mut explainer = plane.start_explainer(port).await;
    let start = started.elapsed();

    tell_everyone(site, &explainer, results).await;
    let writes = || {
        plane.writes_by(EXPLAINER).iter().filter(|write| write.resource != "usagerecords").count()
    };
    let before = (writes(), explainer.metric("explainer_surveys_total").unwrap());
    let (cpu, seconds) = through_heartbeats(site, &explainer).await;
    let surveys = explainer.metric("explainer_surveys_total").unwrap() - before.1;
    let detail =
        format!("{surveys} surveys, {:.1}% of a core", cpu.as_secs_f64() * 100.0 / seconds);
    let value = (writes() - before.0) as f64;
    results.add(
        site.size,
        Figure {
            name: "The explainer's writes through heartbeats, records aside",
            value,
            unit: "",
            at_most: Some(0.0),
            detail,
        },
    );

    let review = reviews(site, results).await;
    let watched = submissions(site).await;
    results.add(
        site.size,
        p95_ratio("Creating a Job with /warn-hopeless, p95", &watched, &unwatched, None),
    );
    add_memory(
        site,
        "The explainer's peak resident memory",
        &explainer,
        site.target(192.0),
        results,
    );
    let memory = mebibytes(&explainer, "VmHWM");
    explainer.process.terminate().await;
    for name in hopeless() {
        plane.edit(WORKLOAD, &name, &json!({"spec": {"queueName": "default"}})).await;
    }
    (start, review, memory)
}

async fn tell_everyone(site: &Site, explainer: &Operator, results: &mut Results) {
    let (count, started) = (site.size.count(), Instant::now());
    while explainer.metric(r#"explainer_events_total{outcome="written"}"#) < Some(count as f64) {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    let (took, mut events) = (started.elapsed(), site.plane.explainers_events().await);
    events.sort_by_key(|event| {
        event["metadata"]["resourceVersion"]
            .as_str()
            .and_then(|version| version.parse::<u64>().ok())
    });
    let last_hopeless =
        events.iter().rposition(|event| event["type"] == "Warning").expect("a Warning") + 1;
    let detail = format!(
        "{count} in {took:.0?}; all {} hopeless jobs among the first {last_hopeless}",
        count / HOPELESS_EVERY
    );
    results.add(
        site.size,
        Figure {
            name: "Events a second",
            value: count as f64 / took.as_secs_f64(),
            unit: "",
            at_most: Some(50.0),
            detail,
        },
    );
}

/// Each comes after a change, so the model is built anew for it.
async fn reviews(site: &Site, results: &mut Results) -> Duration {
    let (plane, team, mut times) = (&site.plane, fleet::team(1), Vec::new());
    for round in 0..REVIEWS {
        plane
            .edit(
                JOB,
                &format!("{team}/waiting"),
                &json!({"metadata": {"labels": {"round": round.to_string()}}}),
            )
            .await;
        let started = Instant::now();
        let answer = plane.ask(&team, json!({"explain": {"kind": "Job", "name": "waiting"}})).await;
        times.push(started.elapsed());
        assert_eq!(
            answer.object["answer"]["findings"][0]["reason"], "WaitingForQuota",
            "{answer:?}"
        );
    }
    let (kubeconfig, started) = (plane.kubeconfig(ADMIN), Instant::now());
    let outcome = steward::run(
        ["explain", "job/waiting", "-n", &team, "--kubeconfig", kubeconfig.to_str().unwrap()],
        "",
    );
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    let (command, review) = (started.elapsed(), percentile(&times, 50));
    results.add(
        site.size,
        ratio("A review of one job, against explain", review, command, site.target(0.1)),
    );
    review
}

/// As dry runs, which leave the cluster as it is.
async fn submissions(site: &Site) -> Vec<Duration> {
    let mut job = fleet::suspended_job(&format!("{}/new", fleet::team(1)));
    job["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "default"});
    let mut times = Vec::new();
    for _ in 0..SUBMISSIONS {
        let started = Instant::now();
        assert!(site.plane.dry_run(&job).await.accepted);
        times.push(started.elapsed());
    }
    times
}
