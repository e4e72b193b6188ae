//! What 400 days of records cost, with 200 teams that each have a budget.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use queue_steward::{
    client::requests::timely,
    history::period::{self, DAY, Period},
};
use serde_json::json;
use tokio::time::{sleep, sleep_until};

use crate::{
    fleet,
    footprint::{add_memory, cpu_time},
    results::{Figure, Results, percentile},
    site::{Site, Size, in_bulk},
    support::{
        control_plane::{ADMIN, EXPLAINER, OPERATOR},
        fleet::{GPU, admitted},
        objects::{FLAVOR, WORKLOAD},
        operator::{Operator, http_get},
        records::{Organisation, USAGE_RECORD, days_ago, written},
        requests::{name_of, url},
        steward,
    },
    teams,
    waiting::ratio,
};

const DAYS: u64 = 400;
const MONTH: u64 = 31;
const ROUNDS: usize = 9;
/// How long the writes are counted, idle and busy.
const MINUTES: u32 = 2;
const JOB_INTERVAL: Duration = Duration::from_millis(200);

pub async fn measure(size: Size, results: &mut Results) {
    let site = &Site::build(size).await;
    let (plane, mut settings) = (&site.plane, teams::organise(site).await);
    for team in settings["sharing"]["teams"].as_array_mut().unwrap() {
        team["budgets"] = json!([{"resource": GPU, "hours": 1_000_000, "per": "Month"}]);
    }
    let port = plane.install_explainer().await;
    site.start_with(settings.clone()).await.process.terminate().await;
    let mut flavors = Vec::from_iter(plane.list(FLAVOR).await.iter().map(name_of));
    flavors.retain(|name| name.contains("pool"));
    let teams = Vec::from_iter((0..size.count().min(200)).map(|number| teams::team(site, number)));
    let organisation = Organisation { teams, flavors, ..Organisation::large() };

    fill(site, &organisation, results).await;
    report(site, results).await;

    let (operator, explainer) =
        (site.start_with(settings).await, plane.start_explainer(port).await);
    plane.recorded_through(period::now()).await;
    let idle = sleep(Duration::from_secs(60) * MINUTES);
    count_writes(site, ("idle", 1.5), &explainer, idle, results).await;
    count_writes(
        site,
        ("as five jobs a second start and end", 10.0),
        &explainer,
        work(site, &organisation),
        results,
    )
    .await;

    let (started, from) = (Instant::now(), written(days_ago(91)));
    let answer = plane.ask(&fleet::team(0), json!({"report": {"from": from}})).await;
    assert!(answer.accepted, "{answer:?}");
    let value = started.elapsed().as_secs_f64();
    results.add(
        size,
        Figure {
            name: "History: a review of 92 days",
            value,
            unit: " s",
            at_most: None,
            detail: String::new(),
        },
    );
    add_memory(
        site,
        "History: the explainer's peak resident memory",
        &explainer,
        site.target(192.0),
        results,
    );
    add_memory(
        site,
        "History: the operator's peak resident memory",
        &operator,
        site.target(64.0),
        results,
    );
}

/// The pages of etcd's database that are in use.
fn megabytes_in_etcd(site: &Site) -> f64 {
    let metrics = http_get(site.plane.etcd_port, "/metrics").unwrap();
    let bytes = metrics
        .lines()
        .find_map(|line| line.strip_prefix("etcd_mvcc_db_total_size_in_use_in_bytes "));
    bytes.unwrap().parse::<f64>().unwrap() / 1e6
}

/// Today's is as large as any other, so that each write costs what it would at the end of a day.
async fn fill(site: &Site, organisation: &Organisation, results: &mut Results) {
    let (before, mut bytes) = (megabytes_in_etcd(site), 0);
    for ago in 0..DAYS {
        let day = Period { from: days_ago(ago), until: (days_ago(ago) + DAY).min(period::now()) };
        bytes += site.create(&organisation.record(day, ago)).await.to_string().len();
    }
    let detail =
        format!("{:.1} MB of JSON; {} flavors", bytes as f64 / 1e6, organisation.flavors.len());
    let value = megabytes_in_etcd(site) - before;
    results.add(
        site.size,
        Figure {
            name: "History: 400 days in etcd",
            value,
            unit: " MB",
            at_most: site.target(64.0),
            detail,
        },
    );
}

async fn report(site: &Site, results: &mut Results) {
    let (plane, kubeconfig) = (&site.plane, site.plane.kubeconfig(ADMIN));
    let [from, to] = [MONTH, 0].map(|ago| written(days_ago(ago)));
    let names = Vec::from_iter((1..=MONTH).map(|ago| period::date(days_ago(ago)).to_string()));
    let (mut ours, mut bare, mut kubectl) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let started = Instant::now();
        let outcome = steward::run(
            ["report", "--from", &from, "--to", &to, "--kubeconfig", kubeconfig.to_str().unwrap()],
            "",
        );
        ours.push(started.elapsed());
        assert_eq!(outcome.code, Some(0), "{outcome:?}");

        let started = Instant::now();
        let read = async |name: &String| {
            let request = http::Request::get(url(USAGE_RECORD, name)).body(Vec::new()).unwrap();
            timely(plane.client.request_text(request)).await.unwrap();
        };
        stream::iter(&names).for_each_concurrent(4, read).await;
        bare.push(started.elapsed());

        let started = Instant::now();
        assert!(
            plane
                .shell(&format!("kubectl get usagerecords -o json {}", names.join(" ")))
                .status
                .success()
        );
        kubectl.push(started.elapsed());
    }
    let [ours, bare, kubectl] = [ours, bare, kubectl].map(|times| percentile(&times, 50));
    results.add(
        site.size,
        ratio("History: a month's report, against bare reads", ours, bare, site.target(2.0)),
    );
    results.add(
        site.size,
        ratio("History: a month's report, against kubectl get", ours, kubectl, None),
    );
}

async fn count_writes(
    site: &Site,
    (when, at_most): (&str, f64),
    explainer: &Operator,
    during: impl Future,
    results: &mut Results,
) {
    let writes = || [EXPLAINER, OPERATOR].map(|user| site.plane.writes_by(user).len() as f64);
    let (before, cpu, started) = (writes(), cpu_time(explainer), Instant::now());
    during.await;
    let (after, minutes) = (writes(), started.elapsed().as_secs_f64() / 60.0);
    let core = (cpu_time(explainer).saturating_sub(cpu)).div_duration_f64(started.elapsed());
    let detail = format!(
        "{:.1}% of a core; the operator made {:.1} a minute",
        core * 100.0,
        (after[1] - before[1]) / minutes
    );
    let (name, value) = (
        &format!("History: the explainer's writes a minute, {when}"),
        (after[0] - before[0]) / minutes,
    );
    results.add(site.size, Figure { name, value, unit: "", at_most: Some(at_most), detail });
}

/// The busy namespaces take turns, and a tenth of them have a job at any time.
async fn work(site: &Site, organisation: &Organisation) {
    let (busy, started) = (organisation.busy.min(site.size.count()), tokio::time::Instant::now());
    let name = |job: usize| format!("{}/job-{job}", fleet::team(job % busy));
    in_bulk(
        (Duration::from_secs(60) * MINUTES).div_duration_f64(JOB_INTERVAL) as usize,
        async |job| {
            sleep_until(started + JOB_INTERVAL * job as u32).await;
            let place = (
                &*teams::team(site, job % busy),
                &*organisation.flavors[job % organisation.flavors.len()],
            );
            let mut workload = admitted(&name(job), place, 2);
            workload["status"]["conditions"][0]["lastTransitionTime"] =
                written(period::now()).into();
            site.plane.apply(&workload).await;
            if job >= busy / 10 {
                site.plane.delete(WORKLOAD, &name(job - busy / 10)).await;
            }
        },
    )
    .await;
}
