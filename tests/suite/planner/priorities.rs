//! What `plan` says of the work that a priority class reaches.

use serde_json::{Value, json};

use super::world::{World, mixed_fleet};
use crate::support::{
    fleet::{PRIORITY_CLASS, admitted, kueue_crds},
    plain_kueue::{config_file, config_map, manager},
    rig::message,
};

fn class(name: &str, value: i32, preempt: &str) -> Value {
    json!({"priorities": {"preempt": preempt, "classes": [{"name": name, "value": value}]}})
}

fn running(name: &str, class: &str) -> Value {
    let mut workload = admitted(name, ("default", "a100"), 1);
    workload["spec"]["priorityClassRef"] =
        json!({"group": "kueue.x-k8s.io", "kind": PRIORITY_CLASS.1, "name": class});
    workload
}

fn on_kueue(version: &str, settings: Value) -> World {
    let api = if version < "0.15" { "v1beta1" } else { "v1beta2" };
    World::default()
        .with_all(kueue_crds(api))
        .with(manager("kueue-system/kueue", &format!(":v{version}")))
        .with(config_map("kueue-system/kueue", &config_file(api, "")))
        .setting(settings)
}

fn notes(world: &World) -> String {
    Vec::from_iter(world.plan().notes).join("\n")
}

#[test]
fn a_new_value_lists_the_workloads_that_it_reaches_and_what_follows() {
    let world = mixed_fleet(class("sweep", 10, "LowerPriority")).applied();
    let world = world.with_all([running("ml/train", "sweep"), running("ml/other", "urgent")]);

    for (value, preempt, effect) in [
        (5, "LowerPriority", "Those that run may then be preempted"),
        (20, "LowerPriority", "Those that wait may then preempt"),
        (5, "Never", "reorders those that wait"),
    ] {
        let edited = world.clone().setting(class("sweep", value, preempt));

        let said = notes(&edited);
        assert!(said.contains(effect) && said.contains("Among them: ml/train"), "{said}");
        assert!(!said.contains("ml/other"), "{said}");
        assert_eq!(edited.applied().get(PRIORITY_CLASS, "sweep")["value"], value);
    }
    assert!(!notes(&world).contains("ml/train"));
}

#[test]
fn before_kueue_0_15_a_new_value_reaches_no_workload() {
    for (version, reaches) in [("0.14.8", false), ("0.15.3", true)] {
        let world = on_kueue(version, class("sweep", 10, "LowerPriority")).applied();
        let world = world.with(running("ml/train", "sweep"));

        let said = notes(&world.setting(class("sweep", 5, "LowerPriority")));

        assert_eq!(said.contains("ml/train"), reaches, "{said}");
        assert_eq!(said.contains("new Workloads only"), !reaches, "{said}");
    }
}

#[test]
fn preemption_by_priority_is_said_to_go_by_pods_classes_too() {
    let names_pods = |preempt| {
        notes(&mixed_fleet(class("sweep", 10, preempt))).contains("its pods' PriorityClass")
    };

    assert_eq!(["LowerPriority", "Never"].map(names_pods), [true, false]);
}

#[test]
fn a_class_named_default_is_said_to_rank_every_job_from_kueue_0_20() {
    let said = |version, name| {
        let report = on_kueue(version, class(name, 10, "Never")).report();
        message(&report, &format!("priorityclass/{name}"))
    };

    assert!(said("0.20.0", "default").starts_with("its value is 10; Kueue gives it to every new"));
    assert!(said("0.19.2", "default").starts_with("its value is 10; from 0.20"));
    assert_eq!(said("0.20.0", "sweep"), "its value is 10");
}
