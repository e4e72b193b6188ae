//! Edits under running work that lower nobody's entitlement, on two nodes of 8 A100s.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::world::{World, world};
use crate::support::{
    fleet::{GPU, POD, admitted, kueue_crds, namespace, node, pod_on, sharing},
    objects::{CLUSTER_QUEUE, WORKLOAD},
    rig::{message, text, verdict},
};

const ORIGINS: &str = "queue-steward.io/origins";

fn halves() -> Value {
    sharing(&[("a", "50%"), ("b", "50%")])
}

/// Each team has a namespace of its name.
fn cluster(settings: Value) -> World {
    let nodes = ["n1", "n2"].map(|name| node(name, "A100", 8));
    let namespaces = ["a", "b", "c"].map(|team| namespace(team, team));
    world(5)
        .with_all(kueue_crds("v1beta2"))
        .with_all(nodes)
        .with_all(namespaces)
        .setting(settings)
        .applied()
}

/// Work of the team of its namespace's name.
fn running(name: &str, flavor: &str, gpus: u32, node: &str) -> [Value; 2] {
    [admitted(name, (&name[..1], flavor), gpus), pod_on(name, node)]
}

fn ended(world: World, name: &str) -> World {
    world.without(WORKLOAD, name).without(POD, name)
}

fn stepped(world: World) -> World {
    world.stepped_at(SystemTime::now())
}

/// The GPUs and the reclaim policy of `a`, and of `b`.
fn state(world: &World) -> [String; 2] {
    ["a", "b"].map(|team| {
        let policy = &world.get(CLUSTER_QUEUE, team)["spec"]["preemption"]["reclaimWithinCohort"];
        format!("{} {}", world.quota(team, GPU), text(policy))
    })
}

#[test]
fn no_queue_reclaims_while_quota_moves_between_flavors() {
    let by = |layout: &str| json!({"flavors": {"by": layout}, "sharing": halves()});
    let old = "nvidia-gpu-flavor";
    let work = [running("a/one", old, 4, "n1"), running("a/two", old, 4, "n2")].concat();
    let world = cluster(by("Vendor")).with_all(work).setting(by("Model"));

    let stopped = stepped(world);
    assert_eq!(state(&stopped), ["nvidia-gpu-flavor=8 Never"; 2]);
    let moved = stepped(stopped);
    assert_eq!(
        state(&moved),
        ["a100=0 nvidia-gpu-flavor=0 Never", "a100=8 nvidia-gpu-flavor=0 Never"]
    );
    let resumed = stepped(moved);
    assert_eq!(
        state(&resumed),
        ["a100=0 nvidia-gpu-flavor=0 Any", "a100=8 nvidia-gpu-flavor=0 Any"]
    );
    assert_eq!(resumed.step_at(SystemTime::now()).changes().count(), 0);
}

#[test]
fn work_in_a_retired_flavor_is_not_exposed_when_that_flavor_comes_back() {
    let by = |layout: &str| json!({"flavors": {"by": layout}, "sharing": halves()});
    let work = [
        running("a/one", "nvidia-gpu-flavor", 8, "n1"),
        running("a/two", "nvidia-gpu-flavor", 4, "n2"),
    ];
    let retired = cluster(by("Vendor")).with_all(work.concat()).setting(by("Model")).applied();

    let back = (0..4).fold(retired.setting(by("Vendor")), |world, _| stepped(world));

    assert_eq!(state(&back), ["nvidia-gpu-flavor=8 Never"; 2]);
}

fn with_a_node_relabelled() -> World {
    let work = [running("a/one", "a100", 4, "n1"), running("a/two", "a100", 4, "n2")].concat();
    cluster(json!({"sharing": halves()})).with_all(work).with(node("n2", "H100", 8))
}

#[test]
fn reclaim_stays_paused_while_earlier_work_is_above_the_new_quota() {
    let preview = with_a_node_relabelled().report();
    assert_eq!(verdict(&preview, "sharing/reclaim"), "Withheld/WouldDisrupt");
    assert!(message(&preview, "sharing/reclaim").contains("a/one"));
    assert_eq!(preview["exposed"], json!([]));

    let paused = (0..4).fold(with_a_node_relabelled(), |world, _| stepped(world));
    assert_eq!(state(&paused), ["a100=4 h100=0 Never", "a100=4 h100=4 Never"]);

    // What it borrows afterwards is not protected.
    let [mut later, pod] = running("a/later", "a100", 4, "n1");
    later["status"]["conditions"][0]["lastTransitionTime"] = "2026-01-01T00:00:01Z".into();
    let resumed = stepped(ended(paused, "a/two").with_all([later, pod]));
    assert_eq!(state(&resumed), ["a100=4 h100=4 Any"; 2]);
    assert!(
        !text(&resumed.get(CLUSTER_QUEUE, "a")["metadata"]["annotations"][ORIGINS])
            .contains("formerQuota")
    );
}

#[test]
fn setting_reclaim_to_never_and_back_ends_a_pause() {
    let paused = (0..3).fold(with_a_node_relabelled(), |world, _| stepped(world));
    let mut never = halves();
    never["reclaim"] = "Never".into();

    let back =
        stepped(paused.setting(json!({"sharing": never}))).setting(json!({"sharing": halves()}));

    assert_eq!(back.report()["exposed"][0]["queue"], "a");
    assert_eq!(state(&stepped(back)), ["a100=4 h100=0 Any", "a100=4 h100=4 Any"]);
}

#[test]
fn a_lower_share_exposes_at_once() {
    let world = cluster(json!({"sharing": halves()})).with_all(running("a/one", "a100", 8, "n1"));

    let lowered = world.setting(json!({"sharing": sharing(&[("a", "25%"), ("b", "75%")])}));

    assert_eq!(lowered.report()["exposed"][0]["workloads"], json!(["a/one"]));
    assert_eq!(state(&stepped(lowered)), ["a100=4 Any", "a100=12 Any"]);
}

#[test]
fn an_upgrade_that_lowers_a_queues_quota_exposes_nothing() {
    let as_it_was = |gpus: u32| {
        move |queue: &mut Value| {
            let origins = &mut queue["metadata"]["annotations"][ORIGINS];
            *origins = text(origins).replace(r#","shares":1"#, "").into();
            queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][3]["nominalQuota"] =
                gpus.into();
        }
    };
    let world = cluster(json!({"sharing": sharing(&[("a", "49%"), ("b", "49%")])}));
    let old = [("a", 7), ("b", 7), ("default", 2)];
    let old = old
        .into_iter()
        .fold(world, |world, (name, gpus)| world.edit(CLUSTER_QUEUE, name, as_it_was(gpus)));
    let busy = old.with(admitted("c/one", ("default", "a100"), 2));

    let upgraded = (0..3).fold(busy, |world, _| stepped(world));
    assert_eq!(state(&upgraded), ["a100=8 Never"; 2]);

    assert_eq!(state(&stepped(ended(upgraded, "c/one"))), ["a100=8 Any"; 2]);
}

#[test]
fn a_namespaces_move_gives_nobody_quota_to_preempt_with() {
    let teams = sharing(&[("a", "50%"), ("b", "25%"), ("c", "25%")]);
    let work = [("a", 8), ("b", 2), ("c", 6)];
    let work = work.map(|(team, gpus)| admitted(&format!("{team}/one"), (team, "a100"), gpus));

    let moved = cluster(json!({"sharing": teams})).with_all(work).with(namespace("a", "b"));

    assert_eq!(moved.report()["exposed"], json!([]));
    let moved = moved.applied();
    assert_eq!(["a", "b", "c"].map(|team| moved.quota(team, GPU)), ["a100=8", "a100=2", "a100=6"]);
}

#[test]
fn a_removed_teams_work_drains_whoever_gets_its_share() {
    let work = ["a", "b"].map(|team| admitted(&format!("{team}/one"), (team, "a100"), 8));
    let world = cluster(json!({"sharing": halves()})).with_all(work);

    let edited = world.setting(json!({"sharing": sharing(&[("b", "95%")])})).applied();
    assert_eq!(state(&edited), ["a100=8 Any"; 2]);

    assert_eq!(state(&ended(edited, "a/one").applied()), ["a100=0 Any", "a100=16 Any"]);
}

#[test]
fn the_cpu_of_gpu_jobs_from_before_pools_does_not_close_the_cpu_nodes() {
    let [mut work, pod] = running("c/one", "nvidia-gpu-flavor", 8, "n1");
    work["status"]["admission"]["clusterQueue"] = "default".into();
    let assigned = &mut work["status"]["admission"]["podSetAssignments"][0];
    (assigned["flavors"]["cpu"], assigned["resourceUsage"]["cpu"]) =
        ("default-flavor".into(), "16".into());
    let old = cluster(json!({"flavors": {"by": "Vendor"}})).with(node("cpu", "", 0)).applied();

    for world in [old.clone().with(work.clone()), old.with_all([work, pod])] {
        let moved = world.setting(json!({})).applied();

        assert_eq!(moved.quota("default", "cpu"), "default-flavor=32 a100=16 nvidia-gpu-flavor=0");
        assert_eq!(moved.plan().changes().count(), 0);
        assert_eq!(
            ended(moved, "c/one").applied().quota("default", "cpu"),
            "default-flavor=16 a100=32"
        );
    }
}
