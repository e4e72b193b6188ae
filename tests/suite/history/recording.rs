//! The explainer's writes of records. The tests write Kueue's part, with times of their own.

use queue_steward::history::period::{self, DAY, Period, now};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::cluster;
use crate::{
    shipping::alerts,
    support::{
        control_plane::{ControlPlane, EXPLAINER},
        fleet::admitted,
        objects::{STACK, WORKLOAD, stack},
        operator::Operator,
        process::free_port,
        proxy::{Call, Fault, Proxy},
        records::{MadeUp, USAGE_RECORD, at, days_ago, gpu_hours, read_time, written},
        requests::name_of,
        rig::{find, items},
        steward,
        wait::{eventually, until},
    },
};

/// A Workload in `ml` that has had GPUs since `from`, and has finished if there is an `until`.
fn job(name: &str, team: &str, gpus: u32, from: u64, until: Option<u64>) -> Value {
    let mut workload = admitted(&format!("ml/{name}"), (team, "h100"), gpus);
    let times = [("QuotaReserved", Some(from)), ("Finished", until)];
    let conditions = times.into_iter().filter_map(|(name, time)| {
        Some(json!({"type": name, "status": "True", "reason": name, "message": "", "lastTransitionTime": written(time?)}))
    });
    workload["status"]["conditions"] = conditions.collect();
    workload
}

fn gpu_seconds(report: &Value, team: &str, field: &str) -> u64 {
    (gpu_hours(report, team, field) * 3600.0).round() as u64
}

/// The last two hours have no record.
fn before_an_outage() -> (Value, u64) {
    let until = (now() - 7200) | 1;
    (MadeUp::of(Period { from: until - 1, until }).object(), until)
}

fn is_record(call: &Call) -> bool {
    call.is_write() && call.is_for("usagerecords")
}

#[tokio::test]
async fn each_second_counts_once_with_two_leaders_a_lost_answer_and_a_kill() {
    let (plane, _) = cluster().await;
    let proxy = Proxy::start_as(&plane, EXPLAINER);
    proxy.inject(Fault::LoseAnswer, is_record);
    plane.apply(&job("long", "speech", 3, now() - 60, None)).await;
    // Without an election, each believes that it leads.
    let start = async |kubeconfig| {
        Operator::serve(&steward::binary(), &plane, kubeconfig, &["explainer"]).await
    };
    let direct = plane.kubeconfig(EXPLAINER);

    let mut first = start(&proxy.kubeconfig).await;
    let began = plane.recorded_through(0).await;
    let rivals = [start(&direct).await, start(&direct).await];
    for rival in &rivals {
        rival.wait_for_metric("explainer_ready", 1.0).await;
    }
    first.process.signal(Signal::KILL);
    let from = at(now() + 1).await;
    plane.apply(&job("short", "vision", 5, from, None)).await;
    let until = at(from + 2).await;
    plane.apply(&job("short", "vision", 5, from, Some(until))).await;
    plane.delete(WORKLOAD, "ml/short").await;
    plane.recorded_through(until).await;

    let report = plane.report("team");
    let (first_second, end) = (read_time(&report["recordedSince"]), read_time(&report["to"]));
    assert_eq!(gpu_seconds(&report, "speech", "hours"), 3 * (end - first_second), "{report}");
    assert_eq!(
        ["hours", "borrowedHours"].map(|field| gpu_seconds(&report, "vision", field)),
        [10, 2],
        "{report}"
    );
    assert_eq!(find(&report["waits"], "team", "vision")["admitted"], 1);
    let series = r#"held_hours_total{team="speech",flavor="h100",resource="nvidia.com/gpu"}"#;
    let counted = async || {
        (rivals.iter().filter_map(|rival| rival.metric(series)).sum::<f64>() * 3600.0).round()
            as u64
    };
    crate::support::wait::until("the counters", counted, |sum| *sum == 3 * (end - began)).await;
}

#[tokio::test]
async fn after_an_outage_work_that_exists_is_caught_up_and_the_rest_lowers_coverage() {
    let (plane, port) = cluster().await;
    let (record, stopped) = before_an_outage();
    plane
        .apply_all(&[
            record,
            job("still-running", "speech", 2, stopped - 3600, None),
            job("finished-before", "vision", 8, stopped - 3600, Some(stopped - 60)),
            job("finished-meanwhile", "vision", 4, stopped + 1800, Some(stopped + 5400)),
        ])
        .await;

    let started = now();
    let explainer = plane.start_explainer(port).await;
    plane.recorded_through(started).await;

    let report = plane.report("team");
    let end = read_time(&report["to"]);
    assert_eq!(
        ["speech", "vision"].map(|team| gpu_seconds(&report, team, "hours")),
        [2 * (end - stopped), 4 * 3600]
    );
    assert_eq!(
        Vec::from_iter(items(&report["waits"]).iter().map(|row| (&row["team"], &row["admitted"]))),
        [(&json!("vision"), &json!(1))]
    );
    let watched =
        (report["coverage"].as_f64().unwrap() * (end - stopped + 1) as f64).round() as u64 - 1;
    assert!((1..=end - started).contains(&watched), "{report}");
    assert_eq!(gpu_seconds(&report, "vision", "quotaHours"), 4 * watched);
    let hardware = find(&report["hardware"], "resource", "nvidia.com/gpu");
    assert_eq!(
        ["hours", "usedHours"]
            .map(|field| (hardware[field].as_f64().unwrap() * 3600.0).round() as u64),
        [8 * watched, 2 * watched]
    );
    alerts::assert_dashboard_reads(&explainer.get("/metrics").unwrap());
}

#[tokio::test]
async fn time_in_which_workloads_could_not_be_watched_is_not_called_watched() {
    let (plane, port) = cluster().await;
    let proxy = Proxy::start_as(&plane, EXPLAINER);
    plane
        .apply_all(&[job("gone", "vision", 1, now(), None), job("stays", "speech", 1, now(), None)])
        .await;
    let explainer = plane.launch_explainer(&proxy.kubeconfig, port).await;
    plane.recorded_through(0).await;

    proxy.inject(Fault::Refuse(403), |call| call.is_for("workloads"));
    proxy.cut_watches();
    explainer.wait_for_metric("explainer_ready", 0.0).await;
    let blind = now();
    plane.delete(WORKLOAD, "ml/gone").await;
    let healed = at(blind + 3).await;
    proxy.heal();
    plane.recorded_through(healed).await;

    let report = plane.report("team");
    let (began, end) = (read_time(&report["recordedSince"]), read_time(&report["to"]));
    assert_eq!(gpu_seconds(&report, "speech", "hours"), end - began);
    assert!((1..=blind + 1 - began).contains(&gpu_seconds(&report, "vision", "hours")), "{report}");
    assert!(
        report["coverage"].as_f64().unwrap() <= (end - began - 2) as f64 / (end - began) as f64,
        "{report}"
    );
}

async fn wait_for_days(plane: &ControlPlane, ago: &[u64], today: u64) {
    let older = async || {
        let names = plane.list(USAGE_RECORD).await.into_iter().map(|record| name_of(&record));
        Vec::from_iter(names.filter(|name| *name < period::date(today - DAY).to_string()))
    };
    let expected =
        Vec::from_iter(ago.iter().map(|days| period::date(today - days * DAY).to_string()));
    until("the older records", older, |names| *names == expected).await;
}

#[tokio::test]
async fn only_a_stacks_own_keep_days_above_zero_shortens_what_is_kept() {
    let (plane, _) = cluster().await;
    plane.install_steward().await;
    let today = days_ago(0);
    let mut days = [700, 450, 40, 20].map(|days| MadeUp::of_day(today - days * DAY));
    days[3].0.keep_days = Some(500);
    plane.apply_all(&days.map(MadeUp::object)).await;
    let keeping = |days: u32| stack(json!({"history": {"keepDays": days}}));
    let start = async || plane.launch_explainer(&plane.kubeconfig(EXPLAINER), free_port()).await;

    plane.apply(&keeping(0)).await;
    let explainer = start().await;
    explainer.wait_for_metric("explainer_ready", 1.0).await;
    explainer.wait_for_metric("explainer_leader", 1.0).await;
    // It would otherwise have written within three seconds.
    at(now() + 5).await;
    assert!(plane.writes_by(EXPLAINER).iter().all(|write| write.resource != "usagerecords"));

    // The stack that asked for 500 days is gone.
    plane.delete(STACK, "default").await;
    plane.recorded_through(today).await;
    wait_for_days(&plane, &[450, 40, 20], today).await;
    assert_eq!(plane.list(USAGE_RECORD).await.last().unwrap()["spec"]["keepDays"], 500);

    plane.apply(&keeping(41)).await;
    wait_for_days(&plane, &[40, 20], today).await;
}

#[tokio::test]
async fn a_damaged_record_is_left_as_it_is_and_the_day_goes_on_in_another() {
    let (plane, port) = cluster().await;
    let (mut record, stopped) = before_an_outage();
    record["spec"]["data"] = "AAAA".into();
    let damaged = plane.apply(&record).await;
    plane.apply(&job("train", "vision", 2, stopped - 60, Some(stopped + 3600))).await;
    let proxy = Proxy::start_as(&plane, EXPLAINER);
    proxy.inject(Fault::Refuse(500), is_record);

    let explainer = plane.launch_explainer(&proxy.kubeconfig, port).await;
    explainer.wait_for_metric("explainer_recording_failing", 1.0).await;
    proxy.heal();
    plane.recorded_through(stopped + 3600).await;

    assert_eq!(plane.get(USAGE_RECORD, &name_of(&record)).await, damaged);
    let report = plane.report("team");
    assert_eq!(report["damaged"][0]["record"], name_of(&record));
    assert_eq!(gpu_seconds(&report, "vision", "hours"), 2 * 3600);
    eventually("it to recover", async || {
        explainer.metric("explainer_recording_failing") == Some(0.0)
    })
    .await;
}
