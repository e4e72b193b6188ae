//! Whole nodes, and guarantees in nodes and with dates.

use std::time::SystemTime;

use fastrand::Rng;
use queue_steward::k8s::quantity::Quantity;
use serde_json::{Value, json};

use super::world::{World, four_nodes, to_json, world};
use crate::support::{
    fleet::{COHORT, GPU, kueue_crds, machine_crds, machine_set, node},
    objects::CLUSTER_QUEUE,
    random,
    rig::{condition, find, items, message, quota, quotas, text, verdict},
    steward,
};

fn time(text: &str) -> SystemTime {
    humantime::parse_rfc3339(text).unwrap()
}

fn of(world: &World, queues: &[&str], resource: &str) -> Vec<String> {
    queues.iter().map(|name| quota(world.get(CLUSTER_QUEUE, name), resource)).collect()
}

fn in_march(nodes: u32) -> Value {
    json!([{"flavor": "h100", "nodes": nodes, "from": "2030-03-01T00:00:00Z", "until": "2030-03-15T01:00:00+01:00"}])
}

fn vision_in_march() -> World {
    let teams = json!([{"name": "vision", "share": "25%", "guarantees": in_march(3)}, {"name": "speech", "share": "25%"}]);
    four_nodes(json!({"teams": teams}))
}

#[test]
fn whole_nodes_turn_shares_of_17_7_and_7_into_16_8_and_8() {
    let teams = [("a", "53.34%"), ("b", "23.33%"), ("c", "23.33%")]
        .map(|(name, share)| json!({"name": name, "share": share}));

    let world = four_nodes(json!({"wholeNodes": true, "teams": teams})).applied();

    assert_eq!(of(&world, &["a", "b", "c", "default"], GPU), ["16", "8", "8", "0"]);
    assert_eq!(of(&world, &["a", "b", "c"], "cpu"), ["32", "16", "16"]);
}

#[test]
fn a_guarantee_in_nodes_has_all_that_they_have_in_any_pool_even_before_the_first_node() {
    let nodes = |flavor| json!([{"flavor": flavor, "nodes": 2}]);
    let team = |name, flavor| json!({"name": name, "share": "0%", "guarantees": nodes(flavor)});
    let world = four_nodes(
        json!({"teams": [team("gpu", "h100"), team("cpu", "default-flavor"), team("later", "l4")]}),
    )
    .with_all(["x", "y", "z"].map(|name| node(name, "", 0)))
    .with_all(machine_crds())
    .with(machine_set("l4", "L4", 5))
    .applied();

    assert_eq!(of(&world, &["gpu", "cpu", "later"], GPU), ["16", "0", "8"]);
    assert_eq!(of(&world, &["gpu", "cpu", "later"], "memory"), ["128Gi", "128Gi", "256Gi"]);
}

#[test]
fn nodes_of_a_flavor_that_does_not_exist_are_reported() {
    let team =
        json!({"name": "vision", "share": "5%", "guarantees": [{"flavor": "h10", "nodes": 1}]});

    let report = four_nodes(json!({"teams": [team]})).report();

    assert_eq!(condition(&report, "Ready"), "False/Overcommitted");
    assert!(message(&report, "team/vision").contains("Did you mean h100?"), "{report}");
}

#[test]
fn a_dated_guarantee_holds_from_its_first_second_until_its_last() {
    for (now, gpus, next) in [
        ("2030-02-28T23:59:59Z", "8", json!("Begins")),
        ("2030-03-01T00:00:00Z", "24", json!("Ends")),
        ("2030-03-14T23:59:59Z", "24", json!("Ends")),
        ("2030-03-15T00:00:00Z", "8", Value::Null),
    ] {
        let world = vision_in_march().settled_at(time(now));

        assert_eq!(of(&world, &["vision"], GPU), [gpus], "{now}");
        let report = to_json(&world.step_at(time(now)));
        assert_eq!(find(&report["teams"], "name", "vision")["nextChange"]["change"], next, "{now}");
    }
}

#[test]
fn guarantees_that_will_overlap_beyond_the_hardware_are_reported_now_with_the_date() {
    let later = json!([{"flavor": "h100", "nodes": 2, "from": "2030-03-10T00:00:00Z"}]);
    let teams = json!([{"name": "vision", "share": "25%", "guarantees": in_march(3)}, {"name": "speech", "share": "25%", "guarantees": later}]);

    let report =
        to_json(&four_nodes(json!({"teams": teams})).step_at(time("2030-01-01T00:00:00Z")));

    assert_eq!(verdict(&report, "team/speech"), "Conflict/Overcommitted");
    assert!(
        message(&report, "team/speech")
            .starts_with("from 2030-03-10T00:00:00Z, team speech is guaranteed 16")
    );
    assert_eq!(condition(&report, "Ready"), "True/InStep");
}

#[test]
fn plan_prints_the_calendar_and_previews_a_moment() {
    let input: String = vision_in_march().objects.iter().map(Value::to_string).collect();
    let plan = |args: &[&str]| steward::run([&["plan", "-f", "-"], args].concat(), &input);

    let text = plan(&["--at", "2030-02-01T00:00:00Z"]).stdout;
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    assert!(
        words.contains("2030-03-01T00:00:00Z vision 3 nodes of h100 begins 2030-03-15T00:00:00Z"),
        "{text}"
    );

    let during = plan(&["--at", "2030-03-02T00:00:00+02:00", "-o", "json"]).json();
    assert_eq!(find(&during["teams"], "name", "vision")["quota"][GPU], "24");
    assert_eq!(items(&during["calendar"]).len(), 1);

    let no_zone = plan(&["--at", "2030-03-02T00:00:00"]);
    assert!(no_zone.code != Some(0) && no_zone.stderr.contains("--at"), "{}", no_zone.stderr);
}

#[test]
fn the_sum_is_exact_limits_hold_and_more_hardware_costs_no_team_a_device() {
    const QUEUES: [&str; 5] = ["a", "b", "c", "d", "default"];
    let gpus = |queue: &Value, flavor: &str| {
        quotas(queue).get(&(flavor.to_owned(), GPU.to_owned())).copied().unwrap_or_default()
    };
    for seed in 0..25 {
        let random = &mut Rng::with_seed(seed);
        let (sharing, now) = (
            random::organisation(random),
            time(&format!("2030-{:02}-15T00:00:00Z", random.u8(1..13))),
        );
        let mut world = world(4).with_all(kueue_crds("v1beta2")).sharing(sharing.clone());
        let (mut hardware, mut before) = ([0, 0], [[Quantity::ZERO; 5]; 2]);
        for number in 0..6 {
            let pool = if number < 2 { number } else { random.usize(..2) };
            let (model, size) = [("A100", 4), ("H100", 8)][pool];
            hardware[pool] += i64::from(size);
            world = world.with(node(&format!("n{number}"), model, size));
            let planned = world.clone().stepped_at(now);

            let flavor = model.to_lowercase();
            let given = QUEUES.map(|name| gpus(planned.get(CLUSTER_QUEUE, name), &flavor));
            assert_eq!(
                given.into_iter().sum::<Quantity>(),
                Quantity::units(hardware[pool]),
                "seed {seed}"
            );
            assert!(
                (0..4).all(|team| given[team] >= before[pool][team]),
                "seed {seed}: {given:?} after {:?}",
                before[pool]
            );
            before[pool] = given;

            for department in items(&sharing["departments"]) {
                let members = items(&sharing["teams"])
                    .iter()
                    .zip(given)
                    .filter(|(team, _)| team["department"] == department["name"]);
                let own: Quantity = members.map(|(_, gpus)| gpus).sum();
                let flavors = &planned.get(COHORT, &text(&department["name"]))["spec"]["resourceGroups"]
                    [0]["flavors"];
                let limit = find(&find(flavors, "name", &flavor)["resources"], "name", GPU)["borrowingLimit"].clone();
                let percent: i64 =
                    text(&department["limit"]).trim_end_matches('%').parse().unwrap();
                let most = Quantity::units(hardware[pool] * percent / 100).max(own);
                assert_eq!(own + serde_json::from_value(limit).unwrap(), most, "seed {seed}");
            }
        }
    }
}
