//! Departments, dates and fair sharing on a real API server.

use fastrand::Rng;
use queue_steward::{api::stack::validate, k8s::quantity::Quantity};
use serde_json::{Value, json};

use crate::{
    support::{
        control_plane::{OPERATOR, repository},
        crds::read_objects,
        fleet::{COHORT, GPU, TEAM, in_seconds, labelled, node, stack},
        objects::{self, CLUSTER_QUEUE, LOCAL_QUEUE, STACK},
        operator::Operator,
        proxy::{Fault, Proxy},
        random,
        rig::{condition, find, verdict},
    },
    teams::{cluster, sums_since, wait_for_gpus},
};

fn in_research(vision: Value) -> Value {
    let mut teams = json!([vision, {"name": "nlp", "share": "25%"}]);
    json_patch::merge(
        &mut teams[0],
        &json!({"name": "vision", "share": "25%", "department": "research"}),
    );
    json!({"reclaim": "Any", "departments": [{"name": "research", "limit": "100%"}], "teams": teams})
}

#[tokio::test]
async fn no_write_promises_a_gpu_twice_through_random_edits_of_an_organisation() {
    let plane = cluster().await;
    plane.apply_all(&[node("a2", "A100", 8), node("h2", "H100", 8)]).await;
    let operator = Operator::start(&plane, &["--settle=0s"]).await;
    plane.set_stack(&stack(json!({}))).await;
    let first = plane.get(CLUSTER_QUEUE, "default").await;

    for seed in 0..8 {
        let status = plane
            .set_stack(&stack(json!({"sharing": random::organisation(&mut Rng::with_seed(seed))})))
            .await;
        assert!(!status.to_string().contains("WriteFailed"), "seed {seed}: {status}");
    }

    operator.settled().await;
    assert_eq!(plane.plan(&["--check"]).code, Some(0));
    let sums = sums_since(&plane, &first).await;
    assert!(sums.len() >= 40 && sums.iter().all(|sum| *sum <= Quantity::units(32)), "{sums:?}");
    assert_eq!(sums.last(), Some(&Quantity::units(32)));
}

#[tokio::test]
async fn no_queue_joins_a_cohort_before_it_exists_and_quota_goes_on_without_it() {
    let plane = cluster().await;
    let proxy = Proxy::start(&plane);
    proxy.inject(Fault::Refuse(403), |call| call.is_for("cohorts") && call.is_write());
    let _operator = Operator::start_with(&plane, &proxy.kubeconfig, &[]).await;

    plane.set_stack(&stack(json!({"sharing": in_research(json!({}))}))).await;

    plane.wait_for_decision("department/research", "Withheld/WriteFailed").await;
    wait_for_gpus(&plane, ["4", "4", "8"]).await;
    assert_eq!(plane.get(CLUSTER_QUEUE, "vision").await["spec"]["cohortName"], "queue-steward");

    proxy.heal();
    plane
        .wait_for(CLUSTER_QUEUE, "vision", |queue| queue["spec"]["cohortName"] == "research")
        .await;
    assert_eq!(plane.get(COHORT, "research").await["spec"]["parentName"], "queue-steward");

    plane.edit(COHORT, "research", &json!({"spec": {"resourceGroups": []}})).await;
    let advice = plane.wait_for_decision("department/research", "Conflict/OwnedByOther").await;
    plane.follow_advice(&advice);
    plane
        .wait_for(COHORT, "research", |cohort| cohort["spec"]["resourceGroups"][0].is_object())
        .await;
    plane.wait_for_decision("department/research", "Enabled/InStep").await;
}

#[tokio::test]
async fn the_operator_wakes_at_a_boundary_and_catches_up_on_one_that_it_slept_through() {
    let plane = cluster().await;
    let mut operator = Operator::start(&plane, &["--leader-elect=false"]).await;
    plane.set_stack(&stack(json!({"sharing": in_research(json!({}))}))).await;
    let dated = |from: u64, until: &str| {
        let guarantee =
            json!({"flavor": "h100", "nodes": 1, "from": in_seconds(from), "until": until});
        stack(json!({"sharing": in_research(json!({"guarantees": [guarantee]}))}))
    };

    let status = plane.set_stack(&dated(6, &in_seconds(3600))).await;
    assert_eq!(find(&status["teams"], "name", "vision")["nextChange"]["change"], "Begins");
    wait_for_gpus(&plane, ["10", "2", "4"]).await;

    operator.process.terminate().await;
    let end = in_seconds(2);
    plane.apply(&dated(0, &end)).await;
    crate::support::wait::eventually("the guarantee to end", async || in_seconds(0) >= end).await;
    let _next = Operator::start(&plane, &["--leader-elect=false"]).await;
    wait_for_gpus(&plane, ["4", "4", "8"]).await;
}

#[tokio::test]
async fn the_sample_restarts_kueue_once_each_way_and_then_writes_nothing() {
    let plane = cluster().await;
    plane
        .apply_all(&[
            node("big", "NVIDIA-H100-80GB-HBM3", 8),
            labelled(objects::namespace("new"), TEAM, "search"),
        ])
        .await;
    let operator = Operator::start(&plane, &[]).await;
    let sample = read_objects(&repository().join("deploy/samples/organisation.yaml")).remove(0);
    let mut without = sample.clone();
    without["spec"]["components"]["kueue"]["sharing"]["fairSharing"] =
        json!({"betweenTeams": false});
    plane.set_stack(&without).await;
    let first = plane.generation().await.unwrap();

    let status = plane.set_stack(&sample).await;

    assert_eq!(
        ["sharing/betweenTeams", "sharing/withinTeams"].map(|subject| verdict(&status, subject)),
        ["Enabled/Requested"; 2]
    );
    assert_eq!(verdict(&status, "sharing/maxRunTime"), "Withheld/WebhooksOff");
    assert_eq!(condition(&status, "Ready"), "False/WebhooksOff");
    assert_eq!(plane.generation().await, Some(first + 1));
    assert_eq!(plane.get(LOCAL_QUEUE, "new/default").await["spec"]["clusterQueue"], "search");
    operator.settled().await;
    let writes = plane.writes_by(OPERATOR).len();
    operator.after(plane.apply(&objects::namespace("other"))).await;
    assert_eq!(plane.writes_by(OPERATOR).len(), writes);

    plane.set_stack(&without).await;
    let config = &plane.kueue().await["spec"]["config"];
    assert_eq!([&config["preemption"], &config["admissionFairSharing"]], [&Value::Null; 2]);
    assert_eq!(plane.generation().await, Some(first + 2));
    assert_eq!(plane.plan(&["--check"]).code, Some(0));
}

#[tokio::test]
async fn the_largest_organisation_is_within_the_servers_cost_limits() {
    let plane = cluster().await;
    let departments =
        (0..64).map(|number| json!({"name": format!("{number:d>63}"), "limit": "1.2%"}));
    let guarantees = json!([{"resource": GPU, "amount": 1, "from": "2030-01-01T00:00:00Z", "until": "2031-01-01T00:00:00Z"}]);
    let teams = (0..256).map(|number| {
        json!({"name": format!("{number:t>63}"), "share": "0.3%", "department": format!("{:d>63}", number % 64), "guarantees": guarantees})
    });
    let largest = stack(
        json!({"sharing": {"reclaim": "Any", "departments": Value::from_iter(departments), "teams": Value::from_iter(teams)}}),
    );

    plane.apply(&largest).await;

    assert_eq!(validate(&plane.get(STACK, "default").await), Ok(()));
}
