//! How `plan -f` grows from the usual size to ten times that.

use std::{ffi::OsString, time::Instant};

use serde_json::json;

use crate::{
    fleet,
    results::{Figure, Results, percentile},
    site::{Site, Size},
    support::{objects::*, rig::items, steward},
};

const ROUNDS: usize = 5;

pub async fn plan(name: &str, sites: [&Site; 2], results: &mut Results) {
    let mut commands = Vec::new();
    for site in sites {
        let kinds = [
            STACK,
            CRD,
            CSV,
            OPERATOR_CONDITION,
            KUEUE,
            NAMESPACE,
            NODE,
            DEVICE_CLASS,
            RESOURCE_SLICE,
            FLAVOR,
            CLUSTER_QUEUE,
            LOCAL_QUEUE,
            ("apps/v1", "DaemonSet"),
            fleet::NODE_POOL,
        ];
        for kind in kinds {
            let list =
                json!({"apiVersion": "v1", "kind": "List", "items": site.plane.list(kind).await});
            site.plane.scratch.write(&format!("dump/{}.json", kind.1), list.to_string());
        }
        commands.push(("plan", "-f", site.plane.scratch.path("dump").into()));
    }
    compare(name, &commands, &[], "objects", results);
}

/// Runs the two commands in turn, and compares their median times. `list` names what they print.
fn compare(
    name: &str,
    commands: &[(&str, &str, OsString)],
    more: &[&str],
    list: &str,
    results: &mut Results,
) {
    let (mut times, mut printed) = ([Vec::new(), Vec::new()], [0; 2]);
    for _ in 0..ROUNDS {
        for (side, (command, flag, path)) in commands.iter().enumerate() {
            let words =
                [*command, "-o", "json"].into_iter().chain(more.iter().copied()).chain([*flag]);
            let started = Instant::now();
            let outcome = steward::run(words.map(OsString::from).chain([path.clone()]), "");
            times[side].push(started.elapsed());
            printed[side] = items(&outcome.json()[list]).len();
        }
    }
    assert!(printed[1] >= Size::Large.count(), "{name} printed only {printed:?} {list}");
    let [usual, large] = times.map(|times| percentile(&times, 50));
    let detail =
        format!("{large:.2?} for {} {list} against {usual:.2?} for {}", printed[1], printed[0]);
    let value = large.div_duration_f64(usual);
    results.add(Size::Large, Figure { name, value, unit: "×", at_most: Some(12.0), detail });
}
