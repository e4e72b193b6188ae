//! The alerts and the manual, against what a running program exposes.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::Value;

use super::page;
use crate::support::{
    control_plane::repository,
    crds::read_objects,
    rig::{find, items, text},
};

pub fn of_group(name: &str) -> Vec<Value> {
    let rule = read_objects(&repository().join("deploy/monitoring/alerts.yaml")).remove(0);
    items(&find(&rule["spec"]["groups"], "name", name)["rules"]).to_vec()
}

/// The group's alerts select series of `metrics`, and the page lists exactly those metrics and alerts.
pub fn assert_fit(group: &str, metrics: &str, page_name: &str) {
    let alerts = of_group(group);
    alerts
        .iter()
        .filter(|alert| alert["alert"] != "QueueStewardDown")
        .for_each(|alert| assert_selects(&text(&alert["expr"]), metrics));
    let exposed = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    let exposed =
        exposed.map(
            |(name, kind)| {
                if kind == "counter" { format!("{name}_total") } else { name.to_owned() }
            },
        );
    let shipped = exposed.chain(alerts.iter().map(|alert| text(&alert["alert"])));
    let page = page(page_name);
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let rows =
        rows.filter(|name| name.starts_with("queue_steward_") || name.starts_with("QueueSteward"));

    assert_eq!(rows.map(str::to_owned).collect::<BTreeSet<_>>(), shipped.collect());
}

/// The dashboard reads only documented metrics, and its counters are among the explainer's `metrics`.
pub fn assert_dashboard_reads(metrics: &str) {
    let dashboard: Value =
        serde_json::from_str(include_str!("../../../deploy/monitoring/dashboard.json")).unwrap();
    let manual = page("explainer.md") + &page("metrics.md");
    let name = Regex::new(r"queue_steward_\w+").unwrap();
    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let expressions = Vec::from_iter(
        targets.map(|target| text(&target["expr"]).replace("$resource", "nvidia.com/gpu")),
    );
    assert!(!expressions.is_empty());
    for expression in expressions {
        for name in name.find_iter(&expression).map(|name| name.as_str()) {
            assert!(manual.contains(&format!("| `{name}`")), "{name}");
            if name.ends_with("_total") {
                assert_selects(&expression, metrics);
            }
        }
    }
}

fn assert_selects(expression: &str, metrics: &str) {
    let selector = Regex::new(r"(queue_steward_\w+)(\{[^}]*\})?").unwrap();
    let matcher = Regex::new(r#"(\w+)=~?"([^"]*)""#).unwrap();
    assert!(selector.is_match(expression), "{expression} reads nothing of ours");
    for selected in selector.captures_iter(expression) {
        let named = |line: &&str| line.split(['{', ' ']).next() == Some(&selected[1]);
        let series: String = metrics.lines().filter(named).collect();
        assert!(!series.is_empty(), "no {} in\n{metrics}", &selected[1]);
        for label in matcher.captures_iter(&selected[0]) {
            for value in label[2].split('|') {
                let pair = format!("{}=\"{value}\"", &label[1]);
                assert!(series.contains(&pair), "no {pair} in {series}");
            }
        }
    }
}
