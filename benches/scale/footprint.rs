//! What the operator costs while nothing that matters changes.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, Instant},
};

use serde_json::json;
use tokio::time::{sleep, sleep_until};

use crate::{
    fleet,
    results::{Figure, Results},
    site::{Site, Size, in_bulk},
    support::{
        control_plane::OPERATOR,
        objects::{DEPLOYMENT, NODE, deployment},
        operator::Operator,
    },
};

const IDLE: Duration = Duration::from_secs(5);
const HEARTBEATS: usize = 1500;
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(10);

pub fn mebibytes(operator: &Operator, field: &str) -> f64 {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", operator.process.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<f64>().unwrap() / 1024.0
}

/// Of every thread. `stat` counts in hundredths of a second, too coarse for the webhooks.
pub fn cpu_time(operator: &Operator) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{}/task", operator.process.id())).unwrap();
    let time = |thread: std::fs::DirEntry| {
        let text = std::fs::read_to_string(thread.path().join("schedstat")).ok()?;
        text.split(' ').next()?.parse().ok().map(Duration::from_nanos)
    };
    threads.flatten().filter_map(time).sum()
}

pub fn memory(site: &Site, operator: &Operator, results: &mut Results) {
    let at_most = match site.size {
        Size::Small => Some(20.0),
        Size::Usual => None,
        Size::Large => Some(64.0),
    };
    add_memory(site, "Peak resident memory", operator, at_most, results);
}

pub fn add_memory(
    site: &Site,
    name: &str,
    operator: &Operator,
    at_most: Option<f64>,
    results: &mut Results,
) {
    let detail =
        format!("{:.1} MiB of it is the program's own files", mebibytes(operator, "RssFile"));
    let value = mebibytes(operator, "VmHWM");
    results.add(site.size, Figure { name, value, unit: " MiB", at_most, detail });
}

/// Only Kueue's own Deployment is watched, so the others must cost nothing.
pub async fn beside_deployments(site: &Site, operator: &Operator, results: &mut Results) {
    let (count, before) = (site.size.count(), mebibytes(operator, "RssAnon"));
    in_bulk(count, async |number| {
        site.create(&deployment(&format!("default/web-{number}"), 0)).await;
    })
    .await;
    operator.settled().await;
    let figure = Figure {
        name: "Memory added by as many Deployments as nodes",
        value: (mebibytes(operator, "RssAnon") - before).max(0.0),
        unit: " MiB",
        at_most: Some(0.5),
        detail: format!("{count} Deployments"),
    };
    results.add(site.size, figure);
    // The commands are measured on the same cluster.
    in_bulk(count, async |number| {
        site.plane.delete(DEPLOYMENT, &format!("default/web-{number}")).await;
    })
    .await;
}

/// `before` is how many writes there had been.
pub fn add_writes(site: &Site, name: &str, before: usize, detail: String, results: &mut Results) {
    let value = (site.plane.writes_by(OPERATOR).len() - before) as f64;
    results.add(site.size, Figure { name, value, unit: "", at_most: Some(0.0), detail });
}

/// The operator's CPU time through a run of heartbeats, and how many seconds the run took.
pub async fn through_heartbeats(site: &Site, operator: &Operator) -> (Duration, f64) {
    // A heartbeat that repeated an earlier run's time would change nothing, and cause no event.
    static SENT: AtomicUsize = AtomicUsize::new(1);
    let first = SENT.fetch_add(HEARTBEATS, Ordering::Relaxed);
    sleep(IDLE).await;
    let (started, cpu) = (tokio::time::Instant::now(), cpu_time(operator));
    in_bulk(HEARTBEATS, async |beat| {
        sleep_until(started + HEARTBEAT_INTERVAL * beat as u32).await;
        let node = fleet::node_name(beat % site.size.count());
        let status = json!({"conditions": fleet::conditions(first + beat)});
        site.plane.set_status(NODE, &node, &status).await;
    })
    .await;
    (cpu_time(operator).saturating_sub(cpu), started.elapsed().as_secs_f64())
}

pub async fn when_quiet(site: &Site, operator: &Operator, results: &mut Results) {
    operator.settled().await;
    let writes = site.plane.writes_by(OPERATOR).len();
    let (cpu, seconds) = through_heartbeats(site, operator).await;
    let figure = Figure {
        name: "CPU during 100 node heartbeats a second",
        // Against the time that they should have taken, so that a slow server flatters nothing.
        value: 100.0 * cpu.div_duration_f64(HEARTBEAT_INTERVAL * HEARTBEATS as u32),
        unit: "% of a core",
        at_most: (site.size == Size::Large).then_some(5.0),
        detail: format!("{HEARTBEATS} in {seconds:.1}s"),
    };
    results.add(site.size, figure);
    operator.settled().await;
    add_writes(site, "Writes while idle and through heartbeats", writes, String::new(), results);
}

pub async fn on_restart(site: &Site, results: &mut Results) {
    let (writes, started) = (site.plane.writes_by(OPERATOR).len(), Instant::now());
    let mut operator = site.start_operator().await;
    operator.settled().await;
    let detail = format!("settled after {:.1?}", started.elapsed());
    operator.process.terminate().await;
    add_writes(site, "Writes on restart", writes, detail, results);
}
