//! `sharing.departments`.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::{
    plain_kueue::plain,
    world::{World, four_nodes, to_json},
};
use crate::support::{
    fleet::{COHORT, GPU, admitted, kueue_crds},
    objects::{CLUSTER_QUEUE, WORKLOAD, cluster_queue, object},
    rig::{condition, find, items, message, text, verdict},
};

/// Three teams of eight GPUs each. Those that are named are in the department.
fn research(mut department: Value, members: &[&str]) -> Value {
    department["name"] = "research".into();
    let teams = ["vision", "speech", "search"].map(|name| {
        json!({"name": name, "share": "25%", "department": members.contains(&name).then_some("research")})
    });
    json!({"departments": [department], "teams": teams})
}

fn cohort_of(world: &World, queue: &str) -> String {
    let spec = &world.get(CLUSTER_QUEUE, queue)["spec"];
    text(&spec["cohortName"]) + &text(&spec["cohort"])
}

fn limits(world: &World) -> &Value {
    let flavors = &world.get(COHORT, "research")["spec"]["resourceGroups"][0]["flavors"];
    find(&find(flavors, "name", "h100")["resources"], "name", GPU)
}

fn reclaims(world: &World) -> bool {
    world.get(CLUSTER_QUEUE, "vision")["spec"]["preemption"]["reclaimWithinCohort"] == "Any"
}

#[test]
fn a_department_is_a_cohort_with_limits_and_no_quota_on_both_queue_apis() {
    for version in ["v1beta1", "v1beta2"] {
        let asked = research(json!({"limit": "80%", "lend": false}), &["vision", "speech"]);

        let world = four_nodes(asked).with_all(kueue_crds(version)).applied();

        assert_eq!(world.get(COHORT, "research")["spec"]["parentName"], "queue-steward");
        assert_eq!(
            *limits(&world),
            json!({"name": GPU, "nominalQuota": "0", "borrowingLimit": "9", "lendingLimit": "0"})
        );
        assert_eq!(
            ["vision", "search"].map(|team| cohort_of(&world, team)),
            ["research", "queue-steward"]
        );
        let report = world.report();
        let status = &report["departments"][0];
        assert_eq!(
            [&status["teams"], &status["quota"][GPU], &status["limit"][GPU]],
            [&json!(2), &json!("16"), &json!("25")]
        );
        assert_eq!(find(&report["teams"], "name", "vision")["department"], "research");
        assert_eq!(report["changes"], json!([]));
    }
}

#[test]
fn departments_wait_for_kueue_0_13_and_the_teams_do_not() {
    let on = |version| plain(version, "").sharing(research(json!({}), &["vision"])).applied();

    let (before, first) = (on("0.12.10"), on("0.13.0"));

    assert_eq!(verdict(&before.report(), "department/research"), "Withheld/VersionTooOld");
    assert!(message(&before.report(), "department/research").contains("needs Kueue 0.13 or later"));
    assert_eq!(
        [cohort_of(&before, "vision"), cohort_of(&first, "vision")],
        ["queue-steward", "research"]
    );
}

#[test]
fn a_limit_rises_only_after_the_team_that_leaves_has_gone() {
    let (now, limited) = (SystemTime::now(), json!({"limit": "75%"}));
    let mut world = four_nodes(research(limited.clone(), &["vision", "speech"]))
        .applied()
        .sharing(research(limited, &["vision"]));

    while cohort_of(&world, "speech") == "research" {
        world = world.stepped_at(now);
        assert_eq!(limits(&world)["borrowingLimit"], "8");
    }

    assert_eq!(limits(&world.settled_at(now))["borrowingLimit"], "16");
}

#[test]
fn reclaim_pauses_while_a_new_department_could_preempt_work_that_was_safe() {
    let now = SystemTime::now();
    let full = [
        admitted("ml/own", ("vision", "h100"), 8),
        admitted("web/borrows", ("search", "h100"), 24),
    ];
    let flat = four_nodes(research(json!({}), &[])).applied().with_all(full);

    let first_step = flat.sharing(research(json!({}), &["vision", "speech"])).stepped_at(now);
    assert_eq!(
        (reclaims(&first_step), cohort_of(&first_step, "vision").as_str()),
        (false, "queue-steward")
    );

    let grouped = first_step.settled_at(now);
    assert_eq!((reclaims(&grouped), cohort_of(&grouped, "vision").as_str()), (false, "research"));
    assert!(message(&to_json(&grouped.step_at(now)), "sharing/reclaim").contains("web/borrows"));

    assert!(reclaims(&grouped.without(WORKLOAD, "web/borrows").settled_at(now)));
}

#[test]
fn reclaim_resumes_at_once_where_the_department_has_all_of_its_quota() {
    let borrowing = admitted("web/borrows", ("search", "h100"), 16);
    let flat = four_nodes(research(json!({}), &[])).applied().with(borrowing);

    let grouped =
        flat.sharing(research(json!({}), &["vision", "speech"])).settled_at(SystemTime::now());

    assert_eq!((reclaims(&grouped), cohort_of(&grouped, "vision").as_str()), (true, "research"));
}

#[test]
fn someone_elses_cohort_is_joined_only_under_the_common_one_and_can_be_handed_over() {
    let with_theirs = |parent: &str, adopt: bool| {
        let annotations = json!({"queue-steward.io/adopt": adopt.to_string()});
        let theirs =
            json!({"metadata": {"annotations": annotations}, "spec": {"parentName": parent}});
        four_nodes(research(json!({"limit": "50%"}), &["vision"]))
            .written_by("kubectl", object(COHORT, "research", theirs))
    };

    for (parent, joined) in [("queue-steward", "research"), ("elsewhere", "queue-steward")] {
        let world = with_theirs(parent, false).applied();
        assert_eq!(verdict(&world.report(), "department/research"), "Conflict/OwnedByOther");
        assert_eq!((cohort_of(&world, "vision").as_str(), limits(&world)), (joined, &Value::Null));
    }
    let adopted = with_theirs("elsewhere", true).applied();
    assert_eq!(
        (cohort_of(&adopted, "vision").as_str(), &limits(&adopted)["borrowingLimit"]),
        ("research", &json!("8"))
    );
}

#[test]
fn a_cohort_that_other_peoples_queues_name_is_not_pulled_under_ours() {
    let mut theirs = cluster_queue("lab", &[("cpu", "1")]);
    theirs["spec"]["cohortName"] = "research".into();

    let world =
        four_nodes(research(json!({}), &["vision"])).written_by("kubectl", theirs).applied();

    assert_eq!(verdict(&world.report(), "department/research"), "Conflict/NameTaken");
    assert_eq!(
        (world.get(COHORT, "research"), cohort_of(&world, "vision").as_str()),
        (&Value::Null, "queue-steward")
    );
}

#[test]
fn a_department_that_would_make_a_loop_leaves_the_queues_as_they_are() {
    let above = object(COHORT, "queue-steward", json!({"spec": {"parentName": "company"}}));
    let world = four_nodes(research(json!({}), &[])).written_by("kubectl", above).applied();

    for name in ["queue-steward", "company"] {
        let teams = json!([{"name": "vision", "share": "90%", "department": name}]);
        let report = world
            .clone()
            .sharing(json!({"departments": [{"name": name}], "teams": teams}))
            .report();

        assert_eq!(
            (condition(&report, "Ready").as_str(), items(&report["changes"])),
            ("False/NameTaken", &[][..])
        );
    }
}
