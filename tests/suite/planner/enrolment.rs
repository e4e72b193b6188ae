//! One label to join a team.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::world::{World, four_nodes};
use crate::support::{
    fleet::{self, TEAM, labelled},
    objects::{CLUSTER_QUEUE, LOCAL_QUEUE, NAMESPACE, namespace},
    rig::{text, verdict},
};

const MANAGED: &str = "kueue.openshift.io/managed";

fn with_vision() -> World {
    four_nodes(json!({"teams": [{"name": "vision", "share": "50%"}]}))
}

fn joining(name: &str) -> Value {
    labelled(namespace(name), TEAM, "vision")
}

/// Unlike `World::applied`, it keeps the namespace's own labels.
fn settled(mut world: World) -> World {
    for _ in 0..4 {
        for desired in world.step_at(SystemTime::now()).changes() {
            let manifest = desired.manifest();
            world = match manifest["kind"] == "Namespace" {
                true => world
                    .edit(NAMESPACE, &desired.key.name, |live| json_patch::merge(live, &manifest)),
                false => world.apply(desired),
            };
        }
    }
    world
}

/// Its managed label, and the ClusterQueue that it feeds.
fn state(world: &World, name: &str) -> [String; 2] {
    let queue = world.get(LOCAL_QUEUE, &format!("{name}/default"));
    [
        text(&world.get(NAMESPACE, name)["metadata"]["labels"][MANAGED]),
        text(&queue["spec"]["clusterQueue"]),
    ]
}

fn opting_out(world: World, name: &str) -> World {
    let removal = json!({"metadata": {"labels": {MANAGED: null}}});
    let finished = fleet::admitted("elsewhere/any", ("other", "h100"), 0);
    settled(world.with(finished).edit(NAMESPACE, name, |live| json_patch::merge(live, &removal)))
}

#[test]
fn the_team_label_is_enough_once() {
    let world = settled(with_vision().with(joining("ml")));
    assert_eq!(state(&world, "ml"), ["true", "vision"]);

    assert_eq!(state(&opting_out(world, "ml"), "ml"), ["", ""]);
}

#[test]
fn a_namespace_that_came_with_both_labels_can_still_opt_out() {
    let world = settled(with_vision().with(fleet::namespace("ml", "vision")));

    assert_eq!(state(&opting_out(world, "ml"), "ml"), ["", ""]);
}

#[test]
fn one_that_had_only_the_team_label_before_the_upgrade_is_reported_and_a_later_one_is_enrolled() {
    let released = with_vision().applied().edit(CLUSTER_QUEUE, "vision", |queue| {
        queue["metadata"]["annotations"]["queue-steward.io/origins"] = r#"{"team":{}}"#.into();
    });

    let world = settled(settled(released.with(joining("old"))).with(joining("new")));

    assert_eq!([state(&world, "old"), state(&world, "new")], [["", ""], ["true", "vision"]]);
    assert_eq!(verdict(&world.report(), "namespace/old"), "Fallback/NamespaceNotSelected");
}

#[test]
fn a_label_of_ones_own_is_reported_and_a_refusal_is_not() {
    let sharing =
        json!({"namespaceLabel": "org/team", "teams": [{"name": "vision", "share": "50%"}]});
    let own = |name| labelled(joining(name), "org/team", "vision");

    let world =
        settled(four_nodes(sharing).with(own("ml")).with(labelled(own("out"), MANAGED, "false")));

    assert_eq!(state(&world, "ml"), ["", ""]);
    assert_eq!(
        ["namespace/ml", "namespace/out"].map(|subject| verdict(&world.report(), subject)),
        ["Fallback/NamespaceNotSelected", "/"]
    );
}
