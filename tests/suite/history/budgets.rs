//! Budgets: in a plan, in `explain` and `usage`, and under a running operator.

use std::time::{Duration, SystemTime};

use queue_steward::history::period::{DAY, now};
use serde_json::{Value, json};

use crate::{
    explain::{self, hardware::gpus, world::in_both_versions},
    planner::world::{World, four_nodes, to_json},
    support::{
        control_plane::OPERATOR,
        fleet::{GPU, in_seconds, stack},
        objects::{CLUSTER_QUEUE, CRD},
        operator::Operator,
        proxy::{Fault, Proxy},
        records::{self, MadeUp, USAGE_RECORD, days_ago},
        requests::name_of,
        rig::{condition, find, items, message, quota, verdict},
        steward,
    },
    teams::cluster,
};

fn sharing(per: &str) -> Value {
    let budgets = json!([{"resource": GPU, "hours": 100, "per": per}]);
    let vision = json!({"name": "vision", "share": "25%", "limit": "75%", "budgets": budgets});
    json!({"reclaim": "Any", "teams": [vision, {"name": "nlp", "share": "25%"}]})
}

fn spending(day: u64, hours: f64) -> Value {
    let day = MadeUp::of_day(day).held(("a/1", "vision", "h100"), [hours / 2.0, 0.0, 0.0]);
    day.held(("b/2", "vision", "a100"), [hours / 2.0, 0.0, 0.0])
        .held(("c/3", "nlp", "h100"), [500.0, 0.0, 0.0])
        .object()
}

/// A Monday, which is recent whenever the test runs.
fn monday() -> u64 {
    days_ago((now() / DAY + 3) % 7 + 7)
}

fn time(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

/// With a budget of 100 hours a week, of which it spent 60 on Monday and these on Tuesday.
fn after_spending(hours: f64) -> World {
    let days = [
        spending(monday() - DAY, 1000.0),
        spending(monday(), 60.0),
        spending(monday() + DAY, hours),
    ];
    four_nodes(sharing("Week")).with_all(records::crds()).with_all(days)
}

fn wednesday() -> SystemTime {
    time(monday() + 2 * DAY)
}

/// Of the first flavor that has a quota of the resource.
fn borrowing_limit(queue: &Value, resource: &str) -> Value {
    let flavors =
        items(&queue["spec"]["resourceGroups"]).iter().flat_map(|group| items(&group["flavors"]));
    let mut quotas = flavors.map(|flavor| find(&flavor["resources"], "name", resource));
    quotas
        .find(|quota| !quota.is_null() && quota["nominalQuota"] != "0")
        .map_or(Value::Null, |quota| quota["borrowingLimit"].clone())
}

fn may_borrow(world: &World) -> Value {
    borrowing_limit(world.get(CLUSTER_QUEUE, "vision"), GPU)
}

#[test]
fn what_is_left_counts_the_teams_own_hours_in_this_period_over_all_flavors() {
    let world = after_spending(39.5).settled_at(wednesday());

    let report = to_json(&world.step_at(wednesday()));

    let until = records::written(monday() + 7 * DAY);
    let budget = json!({"team": "vision", "resource": GPU, "per": "Week", "hours": 100.0, "usedHours": 99.5, "leftHours": 0.5, "until": until});
    assert_eq!(find(&report["teams"], "name", "vision")["budgets"], json!([budget]));
    assert_eq!(
        (may_borrow(&world), verdict(&report, "budget/vision")),
        (json!("16"), "Enabled/InStep".to_owned())
    );
}

#[test]
fn a_spent_budget_stops_only_borrowing_of_its_resource_and_only_until_the_period_ends() {
    let within = after_spending(0.0).settled_at(wednesday());

    let spent = within.clone().with(spending(monday() + DAY, 40.0)).settled_at(wednesday());

    let queue = spent.get(CLUSTER_QUEUE, "vision");
    assert_eq!((may_borrow(&spent), quota(queue, GPU)), (json!("0"), "8".to_owned()));
    assert_eq!(
        borrowing_limit(queue, "cpu"),
        borrowing_limit(within.get(CLUSTER_QUEUE, "vision"), "cpu")
    );
    assert_eq!(spent.get(CLUSTER_QUEUE, "nlp"), within.get(CLUSTER_QUEUE, "nlp"));
    let report = to_json(&spent.step_at(wednesday()));
    assert_eq!(
        [verdict(&report, "budget/vision"), condition(&report, "Ready")],
        ["Fallback/BudgetSpent", "True/InStep"]
    );
    let renewed = time(monday() + 7 * DAY);
    assert_eq!(may_borrow(&spent.clone().settled_at(renewed - Duration::from_secs(1))), "0");
    assert_eq!(
        spent.settled_at(renewed).get(CLUSTER_QUEUE, "vision"),
        within.get(CLUSTER_QUEUE, "vision")
    );
}

#[test]
fn a_team_whose_records_cannot_be_read_may_borrow_and_is_told_why() {
    let spent = after_spending(40.0).settled_at(wednesday());
    let tuesday = name_of(&spending(monday() + DAY, 0.0));
    let damaged =
        spent.clone().edit(USAGE_RECORD, &tuesday, |record| record["spec"]["data"] = "AAAA".into());
    let mut uninstalled = spent.clone().without(CRD, "usagerecords.queue-steward.io");
    uninstalled.objects.retain(|object| object["kind"] != USAGE_RECORD.1);
    let unrecorded = spent.setting(json!({"sharing": sharing("Week"), "history": {"keepDays": 0}}));

    for (world, why) in
        [(damaged, &*tuesday), (uninstalled, "there are no records"), (unrecorded, "keepDays is 0")]
    {
        let world = world.settled_at(wednesday());

        assert_eq!(may_borrow(&world), "16", "{why}");
        let said = message(&to_json(&world.step_at(wednesday())), "budget/vision");
        assert!(said.contains(why), "{said}");
    }
}

#[test]
fn a_limit_that_somebody_wrote_comes_back_after_the_budget_is_renewed() {
    let mut unlimited = sharing("Week");
    unlimited["teams"][0]["limit"] = Value::Null;
    let written = after_spending(0.0).sharing(unlimited).settled_at(wednesday()).edit(
        CLUSTER_QUEUE,
        "vision",
        |queue| {
            let quotas =
                queue["spec"]["resourceGroups"][0]["flavors"].as_array_mut().unwrap().iter_mut();
            for quota in quotas.flat_map(|flavor| flavor["resources"].as_array_mut().unwrap()) {
                if quota["name"] == GPU && quota["nominalQuota"] == "8" {
                    quota["borrowingLimit"] = "3".into();
                }
            }
        },
    );
    let written = written.settled_at(wednesday());
    assert_eq!(may_borrow(&written), "3");

    let spent = written.with(spending(monday() + DAY, 40.0)).settled_at(wednesday());

    assert_eq!(may_borrow(&spent), "0");
    assert_eq!(may_borrow(&spent.settled_at(time(monday() + 7 * DAY))), "3");
}

#[test]
fn a_budget_of_a_misspelt_resource_is_reported() {
    let mut misspelt = sharing("Week");
    misspelt["teams"][0]["budgets"][0]["resource"] = "nvidia.com/gpus".into();

    let report = after_spending(40.0).sharing(misspelt).report();

    assert_eq!(verdict(&report, "budget/vision"), "Withheld/UnknownResource");
    assert!(message(&report, "budget/vision").contains("nvidia.com/gpu?"), "{report}");
}

#[test]
fn explain_usage_and_report_name_the_budget_and_no_job_is_called_hopeless_for_it() {
    in_both_versions(|world| {
        let until = in_seconds(3600);
        let budget = json!({"team": "vision", "resource": GPU, "per": "Month", "hours": 100.0, "usedHours": 104.0, "leftHours": 0.0, "until": until});
        let status = json!({"teams": [{"name": "vision", "namespaces": 1, "quota": {}, "budgets": [budget]}]});
        explain::teams::teams(world, "Any")
            .edit("DataScienceStack/default", json!({"status": status}));
        world.at("ClusterQueue/vision")["spec"]["resourceGroups"][0]["flavors"][0]["resources"]
            [0]["borrowingLimit"] = 0.into();
        explain::teams::held(world, "vision", 4).job("small", gpus(1)).job("large", gpus(6));

        world.explain("job/small").is(&["WaitingForQuota"]).says("budget").says(&until);
        let large = world.explain("job/large");
        large.says("budget").says(&until);
        assert_ne!(large.0["findings"][0]["waitingHelps"], false, "{large:?}");
        assert_eq!(world.command("usage", &["-o", "json"]).json()["budgets"], json!([budget]));
        let export = world.add(spending(monday(), 104.0)).dump();
        let report =
            steward::run(["report", "-f", "-", "--from", &records::written(monday())], export);
        for printed in [world.command("usage", &[]).stdout, report.stdout] {
            assert!(
                printed.lines().any(|line| line.starts_with("vision") && line.contains("spent")),
                "{printed}"
            );
        }
    });
}

#[tokio::test]
async fn the_operator_follows_the_records_and_lets_a_team_borrow_while_it_cannot_read_them() {
    let plane = cluster().await;
    plane.install_crds(&records::crds()).await;
    let proxy = Proxy::start(&plane);
    let operator = Operator::start_with(&plane, &proxy.kubeconfig, &[]).await;
    let wait_for_limit = async |limit: &str| {
        plane.wait_for(CLUSTER_QUEUE, "vision", |queue| borrowing_limit(queue, GPU) == limit).await
    };
    // Tomorrow's too, in case midnight comes meanwhile.
    let today = days_ago(0);
    let spend = async |hours| {
        plane.apply_all(&[spending(today, hours), spending(today + DAY, hours)]).await
    };
    plane.set_stack(&stack(json!({"sharing": sharing("Day")}))).await;

    spend(10.0).await;
    plane
        .wait_for_status("a record", |status| {
            !message(status, "budget/vision").contains("no records")
        })
        .await;
    spend(85.0).await;
    operator
        .wait_for_metric(
            r#"budget_used_ratio{team="vision",resource="nvidia.com/gpu",per="Day"}"#,
            0.85,
        )
        .await;
    plane
        .wait_for_status("what is left", |status| {
            find(&status["teams"], "name", "vision")["budgets"][0]["leftHours"] == 15.0
        })
        .await;
    let writes = plane.writes_by(OPERATOR).len();
    operator.after(spend(86.0)).await;
    assert_eq!(
        plane.writes_by(OPERATOR).len(),
        writes,
        "a new record alone is written only once a minute"
    );

    spend(100.0).await;
    wait_for_limit("0").await;
    plane.wait_for_decision("budget/vision", "Fallback/BudgetSpent").await;

    proxy.inject(Fault::Refuse(403), |call| call.is_for("usagerecords"));
    proxy.cut_watches();
    wait_for_limit("4").await;
    plane.wait_for_decision("budget/vision", "Withheld/ReadFailed").await;
}
