//! What fails `plan --require-ready` although it leaves `Ready` true.

use serde_json::{Value, json};

use super::world::{World, mixed_fleet};
use crate::support::{
    fleet::{labelled, namespace, sharing},
    objects::{self, LOCAL_QUEUE, STACK, object},
    rig::condition,
};

fn with_teams(teams: &[&str]) -> Value {
    let teams: Vec<_> = teams.iter().map(|&name| (name, "50%")).collect();
    json!({"sharing": sharing(&teams)})
}

/// The namespace `ml` is in the team `vision`, and the status has recorded the settings.
fn in_force() -> World {
    let world = mixed_fleet(with_teams(&["vision", "nlp"])).with(namespace("ml", "vision"));
    let world = world.applied();
    assert_eq!(world.plan().unmet, [""; 0]);
    world
}

fn edited(world: World, settings: Value) -> World {
    let stored = world.get(STACK, "default")["spec"]["components"]["kueue"].to_string();
    let status = json!({"lastGoodSettings": stored});
    world.setting(settings).edit(STACK, "default", |stack| stack["status"] = status)
}

#[track_caller]
fn assert_only_unmet(world: &World, start: &str) {
    let unmet = world.plan().unmet;
    assert!(matches!(&unmet[..], [only] if only.starts_with(start)), "{unmet:?}");
    assert_eq!(condition(&world.report(), "Ready"), "True/InStep");
}

#[test]
fn a_misspelt_team_label_is_unmet() {
    let world = in_force().with(namespace("lost", "vison"));

    assert_only_unmet(&world, "namespace/lost: TeamUnknown");
}

#[test]
fn a_team_can_be_deleted_only_once_nothing_is_left_in_it() {
    let theirs = object(LOCAL_QUEUE, "ml/main", json!({"spec": {"clusterQueue": "nlp"}}));
    let without_nlp = edited(in_force(), with_teams(&["vision"]));

    assert_only_unmet(&edited(in_force(), with_teams(&["nlp"])), "namespace/ml: TeamUnknown");
    assert_eq!(without_nlp.plan().unmet, [""; 0]);
    assert_only_unmet(&without_nlp.with(theirs), "localqueue/ml/main: TeamUnknown");
}

#[test]
fn sharing_can_be_removed_once_the_namespaces_have_left_their_teams() {
    let left = edited(in_force(), with_teams(&["vision", "nlp"]));
    let left = left.with(objects::managed_namespace("ml"));

    assert_only_unmet(&edited(in_force(), json!({})), "sharing/teams: TeamUnknown");
    assert_eq!(left.plan().unmet, [""; 0]);
    assert_eq!(edited(left.applied(), json!({})).plan().unmet, [""; 0]);
}

#[test]
fn a_namespace_label_that_the_namespaces_lack_is_unmet() {
    let mut settings = with_teams(&["vision", "nlp"]);
    settings["sharing"]["namespaceLabel"] = "example.com/team".into();
    let world = edited(in_force(), settings);
    let relabelled = labelled(objects::managed_namespace("ml"), "example.com/team", "vision");

    assert_only_unmet(&world, "sharing/teams: TeamUnknown");
    assert_eq!(world.with(relabelled).plan().unmet, [""; 0]);
}
