//! `maxRunTime`, as the labels that a job gets and keeps.

use queue_steward::{
    api::names::MAX_RUN_TIME_LABEL,
    kueue::{framework::Framework, names::MAX_EXEC_TIME_LABEL},
};
use serde_json::{Value, json};

use super::{QUEUE, Replica, labelled, labels};
use crate::planner::world::world;
use crate::support::{
    control_plane::ControlPlane,
    crds,
    fleet::{self, POD},
    notebooks::{CertificateDirectory, notebook_crd, webhook_configurations},
    objects::{self, JOB, LOCAL_QUEUE, object, pod_template, running_job},
    rig::{find, items, text, verdict},
    wait::until,
};

fn limit(job: &Value) -> String {
    text(&labels(job)[MAX_EXEC_TIME_LABEL])
}

fn with_limit(job: Value, seconds: &str) -> Value {
    labelled(job, json!({MAX_EXEC_TIME_LABEL: seconds}))
}

fn stack(for_all: &str) -> Value {
    let teams = json!([{"name": "vision", "share": "50%", "maxRunTime": "1d"}]);
    fleet::stack(json!({"sharing": {"reclaim": "Any", "maxRunTime": for_all, "teams": teams}}))
}

#[tokio::test]
async fn a_new_job_gets_its_queues_limit_and_keeps_it() {
    let plane = &ControlPlane::with_kueue_operator(5).await;
    plane
        .install_crds(
            &[
                fleet::kueue_crds("v1beta2"),
                vec![
                    notebook_crd(),
                    crds::job("ray.io", "RayJob"),
                    crds::job("ray.io", "RayCluster"),
                ],
            ]
            .concat(),
        )
        .await;
    let theirs = object(LOCAL_QUEUE, "ml/lab", json!({"spec": {"clusterQueue": "lab"}}));
    plane
        .apply_all(&[
            fleet::node("a", "H100", 8),
            fleet::namespace("ml", "vision"),
            objects::managed_namespace("web"),
        ])
        .await;
    plane.apply_all(&[objects::cluster_queue("lab", &[("cpu", "1")]), theirs]).await;
    let _replica = Replica::serving(plane, &CertificateDirectory::create()).await;
    let earlier = plane.apply(&running_job("web/earlier")).await;
    plane.set_stack(&stack("72h")).await;
    plane.wait_for_decision("sharing/maxRunTime", "Enabled/Requested").await;
    let given = async |job: Value| limit(&plane.dry_run(&job).await.object);
    until(
        "the limit to be given",
        async || given(running_job("ml/a")).await,
        |seen| seen == "86400",
    )
    .await;

    let told = plane
        .dry_run(&running_job("web/a"))
        .await
        .warning_of(&["may run for at most 72h in queue default"]);
    assert_eq!(limit(&told), "259200");
    assert_eq!(limit(&plane.dry_run(&with_limit(running_job("ml/a"), "60")).await.quietly()), "60");
    assert_eq!(
        given(object(JOB, "ml/unlabelled", json!({"spec": {"template": pod_template()}}))).await,
        "86400"
    );
    assert_eq!(given(object(POD, "ml/pod", pod_template())).await, "86400");
    assert_eq!(
        given(object(("ray.io/v1", "RayJob"), "ml/ray", json!({"spec": {}}))).await,
        "86400"
    );
    assert_eq!(given(objects::deployment("ml/service", 1)).await, "");
    assert_eq!(given(labelled(running_job("ml/a"), json!({QUEUE: "lab"}))).await, "");
    let edited = plane.edit(JOB, "web/earlier", &labelled(json!({}), json!({"note": "a"}))).await;
    assert_eq!([limit(&earlier), limit(&edited)], ["", ""]);

    let manifest = with_limit(running_job("web/long"), "999999");
    assert_eq!(limit(&plane.apply(&manifest).await), "259200");
    plane.set_stack(&stack("1h")).await;
    assert_eq!(limit(&plane.apply(&manifest).await), "259200");
    let lifted =
        json!({"metadata": {"labels": {MAX_EXEC_TIME_LABEL: null, MAX_RUN_TIME_LABEL: null}}});
    assert_eq!(limit(&plane.edit(JOB, "web/long", &lifted).await), "259200");
    assert_eq!(limit(&plane.apply(&with_limit(manifest, "60")).await), "60");
}

#[test]
fn both_webhooks_have_a_rule_for_every_framework_but_the_services() {
    let services = ["Deployment", "StatefulSet", "LeaderWorkerSet", "RayCluster", "RayService"];
    for name in ["limit-run-time.queue-steward.io", "keep-run-time.queue-steward.io"] {
        let rules = find(&webhook_configurations()[1]["webhooks"], "name", name)["rules"].clone();
        for row in Framework::ALL.iter().map(|framework| framework.row()) {
            let is_covered = items(&rules)
                .iter()
                .any(|rule| items(&rule["resources"]).contains(&row.plural.into()));
            assert_eq!(is_covered, !services.contains(&row.name), "{name}: {}", row.name);
        }
    }
}

#[test]
fn a_time_limit_is_withheld_from_a_kueue_that_may_not_free_the_quota() {
    for (minor, expected) in [(1, "Withheld/VersionTooOld"), (2, "Enabled/Requested")] {
        let report = world(minor).sharing(json!({"maxRunTime": "1h"})).report();

        assert_eq!(verdict(&report, "sharing/maxRunTime"), expected);
    }
}
