//! What `explain` and `usage` say of departments, fair shares, dates and time limits.

use serde_json::{Value, json};

use super::{
    hardware::{gpus, gpus_in},
    teams::{held, teams},
    world::{World, condition, in_both_versions},
};
use crate::support::{fleet::in_seconds, objects::kueue};

fn sharing(world: &mut World) -> &mut Value {
    &mut world.at("DataScienceStack/default")["spec"]["components"]["kueue"]["sharing"]
}

/// Puts one of the two teams in a department with this setting, whose Cohort has this limit.
fn in_department(
    world: &mut World,
    team: &str,
    mut department: Value,
    (limit, amount): (&str, u32),
) {
    let mut groups = gpus_in(&[("default-flavor", 0)]);
    groups[0]["flavors"][0]["resources"][0][limit] = amount.into();
    let cohort = world.by_version("cohort", "cohortName");
    teams(world, "Any")
        .add_queued(
            "Cohort",
            "research",
            json!({"spec": {"parentName": "queue-steward", "resourceGroups": groups}}),
        )
        .spec(&format!("ClusterQueue/{team}"), json!({cohort: "research"}));
    department["name"] = "research".into();
    sharing(world)["departments"] = json!([department]);
    sharing(world)["teams"][usize::from(team == "speech")]["department"] = "research".into();
}

#[test]
fn a_departments_limit_is_named_when_it_is_reached_and_when_it_is_too_low() {
    in_both_versions(|world| {
        in_department(world, "vision", json!({"limit": "75%"}), ("borrowingLimit", 2));
        held(world, "vision", 6).job("small", gpus(1)).job("large", gpus(7));

        world.explain("job/small").says("Its department, research, has 4 nvidia.com/gpu, and uses 6. The department's limit of 75% is 6.");
        let large = world.explain("job/large");
        large.is(&["ExceedsQuota"]).says("more than department research's limit of 75%");
        assert!(
            large.fix().contains(r#"/sharing/departments/0/limit","value":"88%""#),
            "{}",
            large.fix()
        );
        let rows = world.command("usage", &["-o", "json"]).json()["departments"].clone();
        assert_eq!(
            rows,
            json!([{"department": "research", "resource": "nvidia.com/gpu", "quota": "4", "reserved": "6", "limit": "6", "lends": true}])
        );
        assert!(world.command("usage", &[]).stdout.contains("DEPARTMENT"));
    });
}

#[test]
fn a_department_that_does_not_lend_is_named() {
    in_both_versions(|world| {
        in_department(world, "speech", json!({"lend": false}), ("lendingLimit", 0));

        world
            .job("large", gpus(7))
            .explain("job/large")
            .says("Department research lends its 4 only to its own teams.")
            .says("departments/0/lend");
    });
}

#[test]
fn a_job_that_a_later_guarantee_may_let_in_is_not_called_hopeless() {
    in_both_versions(|world| {
        in_department(world, "vision", json!({"limit": "50%"}), ("borrowingLimit", 0));
        let from = in_seconds(86_400);
        sharing(world)["teams"][0]["guarantees"] =
            json!([{"flavor": "default-flavor", "nodes": 1, "from": from}]);

        let report = world.job("large", gpus(7)).explain("job/large");

        report
            .waiting_helps(Value::Null)
            .says(&format!("guarantee of 1 node of default-flavor begins at {from}"));
        assert_eq!(world.command("usage", &["-o", "json"]).json()["calendar"][0]["at"], from);
    });
}

#[test]
fn a_fair_share_is_among_the_queues_that_want_more() {
    in_both_versions(|world| {
        let config = json!({"integrations": {"frameworks": ["BatchJob"]}, "preemption": {"preemptionPolicy": "FairSharing"}});
        held(held(teams(world, "Any"), "vision", 4), "speech", 4)
            .job("train", gpus(1))
            .add(kueue(config));
        world.spec("ClusterQueue/vision", json!({"fairSharing": {"weight": "3"}}));
        world.explain("job/train").says("the fair share of team vision is 100%");

        world.edit("ClusterQueue/speech", json!({"status": {"pendingWorkloads": 1}}));

        world.explain("job/train").says("the fair share of team vision is 75%");
        assert!(world.command("usage", &[]).stdout.contains("vision 75%"));
    });
}

#[test]
fn a_job_is_told_how_long_it_has_left_and_that_its_limit_stopped_it() {
    in_both_versions(|world| {
        world
            .running_job("train", 1)
            .spec("Workload/train", json!({"maximumExecutionTimeSeconds": 9030}));
        world.at("Workload/train")["status"]["conditions"][1]["lastTransitionTime"] =
            in_seconds(0).into();
        world
            .explain("job/train")
            .is(&["Running"])
            .says("It has 2h30m left: its time limit stops it at");

        let evicted =
            condition("Evicted", true, "DeactivatedDueToMaximumExecutionTimeExceeded", "");
        world.remove("Pod/").spec("Job/train", json!({"suspend": true}));
        world.edit("Workload/train", json!({"spec": {"active": false}, "status": {"admission": null, "conditions": [evicted]}}));

        world
            .explain("job/train")
            .is(&["Evicted"])
            .says("Kueue stopped job/train at its time limit of 2h30m");
    });
}
