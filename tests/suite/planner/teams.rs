//! `sharing` and `priorities`.

use queue_steward::plan::render;
use serde_json::{Value, json};

use super::world::{World, mixed_fleet, world};
use crate::support::{
    fleet::{
        GPU, PRIORITY_CLASS, TEAM, admitted, by_flavor, kueue_crds, labelled, namespace, node,
        sharing,
    },
    objects::{self, CLUSTER_QUEUE, LOCAL_QUEUE, WORKLOAD, object},
    rig::{condition, items, message, verdict},
};

fn settings(sharing: Value) -> Value {
    json!({"flavors": {"by": "Model"}, "sharing": sharing})
}

fn two_teams() -> Value {
    sharing(&[("vision", "50%"), ("nlp", "25%")])
}

fn shared(sharing: Value) -> World {
    mixed_fleet(settings(sharing)).with(namespace("ml", "vision"))
}

fn gpus(world: &World) -> [String; 3] {
    ["vision", "nlp", "default"].map(|queue| world.quota(queue, GPU))
}

fn feeds<'a>(world: &'a World, namespace: &str) -> &'a Value {
    &world.get(LOCAL_QUEUE, &format!("{namespace}/default"))["spec"]["clusterQueue"]
}

#[test]
fn each_team_has_its_share_in_whole_devices_and_the_default_queue_the_rest() {
    let world = shared(sharing(&[("vision", "50%"), ("nlp", "12.5%")]))
        .with(node("a3", "A100", 1))
        .applied();

    assert_eq!(gpus(&world), ["a100=5 h100=4", "a100=1 h100=1", "a100=3 h100=3"]);
    assert_eq!(world.quota("nlp", "cpu"), "default-flavor=10");
    for queue in ["vision", "nlp", "default"] {
        let spec = &world.get(CLUSTER_QUEUE, queue)["spec"];
        assert_eq!(spec["cohortName"], "queue-steward");
        assert_eq!(spec["preemption"], json!({"reclaimWithinCohort": "Any"}));
        assert_eq!(spec["flavorFungibility"]["whenCanBorrow"], "TryNextFlavor");
    }
    let selector = &world.get(CLUSTER_QUEUE, "vision")["spec"]["namespaceSelector"];
    assert_eq!(selector["matchLabels"][TEAM], "vision");
    assert_eq!(feeds(&world, "ml"), "vision");
    let teams = &world.report()["teams"];
    assert_eq!((&teams[1]["namespaces"], &teams[1]["quota"][GPU]), (&json!(1), &json!("9")));
}

#[test]
fn the_older_queue_api_spells_the_cohort_its_own_way() {
    let world = shared(two_teams()).with_all(kueue_crds("v1beta1")).applied();

    let queue = world.get(CLUSTER_QUEUE, "vision");
    assert_eq!(queue["apiVersion"], "kueue.x-k8s.io/v1beta1");
    assert_eq!(queue["spec"]["cohort"], "queue-steward");
    assert_eq!(world.plan().changes().count(), 0);
}

#[test]
fn a_limit_and_a_refusal_to_lend_become_kueues_limits_and_go_with_their_setting() {
    let mut limited = two_teams();
    (limited["teams"][0]["limit"], limited["teams"][0]["lend"]) = (json!("75%"), json!(false));
    let a100 = |world: &World| {
        world.get(CLUSTER_QUEUE, "vision")["spec"]["resourceGroups"][1]["flavors"][0]["resources"]
            [0]
        .clone()
    };

    let world = shared(limited).applied();
    assert_eq!(
        a100(&world),
        json!({"name": GPU, "nominalQuota": "4", "borrowingLimit": "2", "lendingLimit": "0"})
    );

    let world = world.setting(settings(two_teams())).applied();
    assert_eq!(a100(&world), json!({"name": GPU, "nominalQuota": "4"}));
}

#[test]
fn guarantees_replace_the_share_and_are_cut_in_proportion_beyond_the_hardware() {
    let with = |vision: Value, nlp: Value| {
        let mut teams = two_teams();
        (teams["teams"][0]["guarantees"], teams["teams"][1]["guarantees"]) =
            (json!([vision]), json!([nlp]));
        shared(teams).applied()
    };
    let h100 = |amount: u32| json!({"resource": GPU, "flavor": "h100", "amount": amount});

    let world = with(h100(6), json!({"resource": GPU, "amount": 2}));
    assert_eq!(gpus(&world), ["a100=4 h100=6", "a100=1 h100=1", "a100=3 h100=1"]);
    assert_eq!(condition(&world.report(), "Ready"), "True/InStep");

    let world = with(h100(12), h100(4));
    assert_eq!(gpus(&world), ["a100=4 h100=6", "a100=2 h100=2", "a100=2 h100=0"]);
    assert_eq!(condition(&world.report(), "Ready"), "False/Overcommitted");
}

#[test]
fn shares_above_the_whole_or_a_name_used_twice_change_nothing() {
    let world = shared(two_teams()).applied().with(node("a3", "A100", 4));

    for teams in [
        [("vision", "80%"), ("nlp", "25%")],
        [("nlp", "1%"), ("nlp", "2%")],
        [("default", "1%"), ("nlp", "2%")],
    ] {
        let report = world.clone().setting(settings(sharing(&teams))).report();
        assert_eq!(report["changes"], json!([]), "{teams:?}");
        assert_eq!(condition(&report, "Ready"), "False/Overcommitted");
    }
}

#[test]
fn a_share_of_no_device_and_a_label_that_names_no_team_are_said() {
    let world = shared(sharing(&[("vision", "1%")])).with(namespace("lost", "vison")).applied();

    let report = world.report();
    assert_eq!(verdict(&report, "team/vision"), "Fallback/RoundsToZero");
    assert_eq!(verdict(&report, "namespace/lost"), "Fallback/TeamUnknown");
    assert!(message(&report, "namespace/lost").contains("did you mean vision?"));
    assert_eq!(feeds(&world, "lost"), "default");
}

#[test]
fn a_former_queue_gets_what_work_that_has_moved_would_otherwise_borrow() {
    let world = shared(two_teams()).applied().with(admitted("ml/train", ("vision", "h100"), 5));

    let moved = world.with(namespace("ml", "nlp")).applied();
    assert_eq!(feeds(&moved, "ml"), "nlp");
    assert_eq!(gpus(&moved), ["a100=4 h100=5", "a100=2 h100=1", "a100=2 h100=2"]);
    assert_eq!(verdict(&moved.report(), "clusterqueue/vision"), "Enabled/Draining");

    let ended = moved.without(WORKLOAD, "ml/train").applied();
    assert_eq!(gpus(&ended), ["a100=4 h100=4", "a100=2 h100=2", "a100=2 h100=2"]);
}

#[test]
fn turning_sharing_off_gives_everything_back_as_work_ends() {
    let world = shared(two_teams()).applied().with(admitted("ml/train", ("vision", "h100"), 6));

    let off = world.setting(json!({"flavors": {"by": "Model"}})).applied();
    assert_eq!(gpus(&off), ["a100=0 h100=6", "a100=0 h100=0", "a100=8 h100=2"]);
    assert_eq!(feeds(&off, "ml"), "default");

    let ended = off.without(WORKLOAD, "ml/train").applied().applied();
    assert_eq!(gpus(&ended), ["a100=0 h100=0", "a100=0 h100=0", "a100=8 h100=8"]);
    assert_eq!(verdict(&ended.report(), "clusterqueue/vision"), "Enabled/Retained");
    assert!(ended.get(CLUSTER_QUEUE, "default")["spec"]["cohortName"].is_null());
}

#[test]
fn someone_elses_queue_stays_theirs_and_its_quota_is_not_shared_out() {
    let theirs = objects::cluster_queue("nlp", &[("cpu", "24")]);

    let world = shared(two_teams()).written_by("kubectl", theirs).applied();

    assert_eq!(by_flavor(world.get(CLUSTER_QUEUE, "nlp"), "cpu"), "default-flavor=24");
    assert_eq!(
        [world.quota("vision", "cpu"), world.quota("default", "cpu")],
        ["default-flavor=20"; 2]
    );
    assert!(message(&world.report(), "clusterqueue/nlp").contains("adopt=true"));
}

#[test]
fn a_plan_shows_teams_against_flavors_and_the_work_that_it_exposes() {
    let world = shared(two_teams()).applied().with(admitted("ml/train", ("vision", "h100"), 4));

    let lowered = world.setting(settings(sharing(&[("vision", "25%"), ("nlp", "25%")])));

    let text = render::text(&lowered.plan()).unwrap();
    let table = "Teams' nvidia.com/gpu, before -> after\n  queue    a100    h100\n  default  2 -> 4  2 -> 4\n  nlp      2       2\n  vision   4 -> 2  4 -> 2\n";
    assert!(text.contains(table), "{text}");
    assert!(
        text.contains("May be preempted: ClusterQueue vision holds 4 nvidia.com/gpu in h100"),
        "{text}"
    );
    let exposed = &lowered.report()["exposed"];
    assert_eq!((items(exposed).len(), &exposed[0]["workloads"]), (1, &json!(["ml/train"])));
}

#[test]
fn a_priority_class_is_kept_and_deleted_once_no_unfinished_workload_names_it() {
    let priorities =
        |classes| json!({"priorities": {"preempt": "LowerPriority", "classes": classes}});
    let world = mixed_fleet(priorities(json!([{"name": "sweep", "value": -100}]))).applied();
    assert_eq!(world.get(PRIORITY_CLASS, "sweep")["value"], -100);
    let preemption = &world.get(CLUSTER_QUEUE, "default")["spec"]["preemption"];
    assert_eq!(*preemption, json!({"withinClusterQueue": "LowerPriority"}));

    let mut work = admitted("ml/train", ("default", "nvidia-gpu-flavor"), 1);
    work["spec"]["priorityClassRef"] =
        json!({"group": "kueue.x-k8s.io", "kind": PRIORITY_CLASS.1, "name": "sweep"});
    let unlisted = world.with(work).setting(priorities(json!([]))).applied();
    assert!(message(&unlisted.report(), "priorityclass/sweep").contains("ml/train"));

    assert!(
        unlisted.without(WORKLOAD, "ml/train").applied().get(PRIORITY_CLASS, "sweep").is_null()
    );
}

#[test]
fn someone_elses_priority_class_is_neither_changed_nor_deleted() {
    let theirs = |name| object(PRIORITY_CLASS, name, json!({"value": 5}));
    let world = mixed_fleet(
        json!({"priorities": {"preempt": "Never", "classes": [{"name": "urgent", "value": 9}]}}),
    )
    .written_by("kubectl", theirs("urgent"))
    .written_by("kubectl", theirs("other"))
    .applied();

    assert_eq!(
        ["urgent", "other"].map(|name| &world.get(PRIORITY_CLASS, name)["value"]),
        [5; 2].map(|it| json!(it)).each_ref()
    );
    assert_eq!(verdict(&world.report(), "priorityclass/urgent"), "Conflict/OwnedByOther");
}

fn their_local_queue(name: &str, cluster_queue: &str) -> Value {
    object(LOCAL_QUEUE, name, json!({"spec": {"clusterQueue": cluster_queue}}))
}

#[test]
fn someone_elses_local_queue_is_named_where_its_work_could_no_longer_start() {
    let unmanaged = labelled(namespace("old", "vision"), "kueue.openshift.io/managed", "false");
    let queues = [("ml/main", "vision"), ("ml/other", "nlp"), ("old/main", "vision")];
    let world = shared(two_teams())
        .with(unmanaged)
        .with_all(queues.map(|(name, feeds)| their_local_queue(name, feeds)));

    let report = world.report();
    let verdicts = queues.map(|(name, _)| verdict(&report, &format!("localqueue/{name}")));
    assert_eq!(verdicts, ["/", "Conflict/NamespaceNotSelected", "Conflict/NamespaceNotSelected"]);
    assert!(message(&report, "localqueue/old/main").ends_with(
        "kubectl label namespace old --overwrite kueue.openshift.io/managed=true queue-steward.io/team=vision"
    ));

    let report = world.applied().setting(json!({"flavors": {"by": "Model"}})).report();
    assert_eq!(verdict(&report, "localqueue/ml/main"), "Conflict/TeamUnknown");
    assert_eq!(condition(&report, "QueuesReady"), "False/TeamUnknown");
}

#[test]
fn rounding_leaves_the_default_queue_nothing_and_favours_no_team_everywhere() {
    let pools = (0..7).map(|pool| node(&format!("n{pool}"), &format!("m{pool}"), 8));
    let thirds = sharing(&[("a", "33.33%"), ("b", "33.33%"), ("c", "33.33%")]);

    let world = world(5)
        .with_all(kueue_crds("v1beta2"))
        .with_all(pools)
        .setting(json!({"sharing": thirds}))
        .applied();

    assert_eq!(world.quota("default", GPU).matches("=0").count(), 7);
    for team in ["a", "b", "c"] {
        let quota = world.quota(team, GPU);
        let [twos, threes] = ["=2", "=3"].map(|amount| quota.matches(amount).count());
        assert!(twos + threes == 7 && (1..7).contains(&threes), "{team}: {quota}");
        assert_eq!(verdict(&world.report(), &format!("team/{team}")), "Fallback/BelowOneNode");
    }
}

#[test]
fn a_team_that_rounding_costs_a_node_is_named() {
    let pools = (0..12).map(|pool| node(&format!("n{pool}"), &format!("m{pool}"), 1));
    let teams = sharing(&[("large", "60%"), ("small", "40%")]);
    let world =
        world(5).with_all(kueue_crds("v1beta2")).with_all(pools).with(node("second", "m0", 1));

    let report = world.setting(json!({"sharing": teams})).report();

    assert!(
        message(&report, "team/small")
            .contains("1 nvidia.com/gpu in all, a node or more short of 5")
    );
    assert_eq!(verdict(&report, "team/large"), "/");
}

#[test]
fn a_guarantee_of_gpus_brings_their_cpu_and_memory() {
    let mut teams = sharing(&[("vision", "5%"), ("nlp", "50%")]);
    teams["teams"][0]["guarantees"] = json!([{"resource": GPU, "flavor": "a100", "amount": 4}]);

    let world = mixed_fleet(json!({"sharing": teams})).applied();

    assert_eq!(world.quota("vision", "cpu"), "default-flavor=800m a100=16 h100=0");
    assert!(world.quota("vision", "memory").contains("a100=64Gi"));
    assert_eq!(verdict(&world.report(), "team/vision"), "/");
}

#[test]
fn a_team_reclaims_before_it_borrows_only_where_kueue_does_that_right() {
    let preference = |minor, reclaim: &str| {
        let mut teams = two_teams();
        teams["reclaim"] = reclaim.into();
        let world = world(minor).with_all(kueue_crds("v1beta2")).setting(settings(teams)).applied();
        world.get(CLUSTER_QUEUE, "vision")["spec"]["flavorFungibility"]["preference"].clone()
    };

    assert_eq!(preference(5, "Any"), "PreemptionOverBorrowing");
    assert_eq!([preference(4, "Any"), preference(5, "Never")], [Value::Null, Value::Null]);
}
