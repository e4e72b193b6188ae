//! What becomes of the jobs beside one that Kueue admits, and that can never run.

use queue_steward::kueue::names::PRIORITY_CLASS_LABEL;
use serde_json::{Value, json};

use super::{
    cluster_queue, local_queue,
    predictions::{add_plain_flavor, hold_promises_to_account},
    progress::{AFTER_SUBMITTING, Progress, Stage},
    start, submit_all,
};
use crate::{
    cluster::objects::{Build, job, node},
    support::{
        objects::{managed_namespace, object},
        rig::text,
    },
};

fn queued(name: &str, cpu: u32) -> Value {
    job(name, 1, json!({"cpu": cpu})).in_queue("main")
}

fn without_its_volume(job: Value) -> Value {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "gone"}}]);
    job.with_pod_spec(json!({"volumes": volumes}))
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_pending_job_that_can_never_run_withdraws_the_promise_from_those_beside_it() {
    let cluster = start().await;
    add_plain_flavor(&cluster).await;
    for team in ["ahead", "behind"] {
        let queue = cluster_queue(&cluster, team, "plain", &[("cpu", 4)]);
        cluster
            .apply_all(&[managed_namespace(team), queue, local_queue(&cluster, team, team)])
            .await;
        submit_all(&cluster, &[queued(&format!("{team}/holder"), 4)]).await;
    }
    Progress::at_rest(&cluster, AFTER_SUBMITTING).await;
    let urgent = |job: Value| job.labelled(PRIORITY_CLASS_LABEL, "urgent");
    let jobs = [
        urgent(queued("ahead/train", 3)),
        without_its_volume(queued("ahead/reader", 4)),
        urgent(without_its_volume(queued("behind/reader", 4))),
        queued("behind/train", 3),
    ];
    submit_all(&cluster, &jobs).await;

    let answers = hold_promises_to_account(&cluster).await;

    for job in ["ahead/train", "behind/train"] {
        assert_eq!(answers[job]["waitingHelps"], Value::Null, "{answers:#?}");
        assert!(text(&answers[job]["message"]).contains("such as job/reader"), "{answers:#?}");
    }
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn room_in_a_topology_is_kept_for_pods_that_are_on_no_node() {
    let cluster = start().await;
    let levels = json!({"spec": {"levels": [{"nodeLabel": "kubernetes.io/hostname"}]}});
    let flavor = json!({"spec": {"topologyName": "hosts", "nodeLabels": {"pool": "placed"}}});
    cluster
        .apply_all(&[
            object(cluster.kind("Topology"), "hosts", levels),
            object(cluster.kind("ResourceFlavor"), "placed", flavor),
            node("small", json!({"cpu": "4"})).labelled("pool", "placed"),
            managed_namespace("team"),
            cluster_queue(&cluster, "team", "placed", &[("cpu", 8)]),
            local_queue(&cluster, "team", "team"),
        ])
        .await;
    for job in [without_its_volume(queued("team/reader", 2)), queued("team/train", 3)] {
        submit_all(&cluster, &[job]).await;
        let jobs = Progress::at_rest(&cluster, AFTER_SUBMITTING).await.jobs;
        assert!(jobs.values().all(|stage| *stage == Stage::Waiting), "{jobs:?}");
    }

    let answers = hold_promises_to_account(&cluster).await;

    let said = text(&answers["team/train"]["message"]);
    assert!(said.contains("keeps room on nodes for job/reader"), "{said}");
    assert_eq!(answers["team/train"]["waitingHelps"], Value::Null);
}
