//! Shares, borrowing, reclaim and priorities, on two nodes of 8 GPUs with jobs of 4.

use serde_json::{Value, json};

use crate::{
    cluster::{
        Cluster,
        objects::{Build, GPU, H100, gpu_job, gpu_node},
        snapshot::Snapshot,
    },
    support::{
        objects::{NAMESPACE, managed_namespace, object},
        rig::quota,
    },
};

const TEAM_LABEL: &str = "queue-steward.io/team";

/// `vision` and `speech` have half each, with these further settings.
fn halves(reclaim: &str, vision: Value, speech: Value) -> Value {
    let team = |name, more| json!({"name": name, "share": "50%"}).with(more);
    let teams = [team("vision", vision), team("speech", speech)];
    json!({"autoCreateQueues": true, "sharing": {"reclaim": reclaim, "teams": teams}})
}

fn plain_halves(reclaim: &str) -> Value {
    halves(reclaim, json!({}), json!({}))
}

/// Each team has a namespace of its name.
async fn cluster_with(settings: Value) -> Cluster {
    let cluster = Cluster::start().await;
    cluster.apply_all(&["a", "b"].map(|name| gpu_node(name, H100, 8))).await;
    let namespace = |team| managed_namespace(team).labelled(TEAM_LABEL, team);
    cluster.apply_all(&["vision", "speech"].map(namespace)).await;
    cluster.configure(settings).await;
    cluster.wait_until_ready().await;
    cluster
}

fn jobs(namespace: &str, numbers: std::ops::Range<u32>) -> impl Iterator<Item = Value> {
    numbers.map(move |number| gpu_job(&format!("{namespace}/job-{number}"), 4))
}

/// The GPUs that are charged to `vision`, and to `speech`.
fn usage(now: &Snapshot) -> [u32; 2] {
    ["vision", "speech"].map(|team| now.gpus(|job| job.admitted_by.as_deref() == Some(team)))
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_team_borrows_idle_gpus_and_their_owner_gets_them_back_only_with_reclaim() {
    let cluster = cluster_with(plain_halves("Never")).await;
    let borrowing = cluster.submit_in_turn(jobs("vision", 0..4)).await;
    assert_eq!((usage(&borrowing), borrowing.busy_gpus()), ([16, 0], 16));

    let now = cluster.submit_in_turn(jobs("speech", 0..3)).await;
    assert_eq!((usage(&now), now.stopped_since(&borrowing).len()), ([16, 0], 0));

    cluster.configure(plain_halves("Any")).await;
    cluster.wait_until("speech to have its half", |now| usage(now) == [8, 8]).await;
    let now = cluster.at_rest().await;
    assert_eq!(
        (usage(&now), now.busy_gpus(), now.stopped_since(&borrowing).len()),
        ([8, 8], 16, 2)
    );
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_team_borrows_nothing_that_is_not_lent_and_no_more_than_its_limit() {
    let cluster = cluster_with(halves("Any", json!({}), json!({"lend": false}))).await;
    assert_eq!(usage(&cluster.submit_in_turn(jobs("vision", 0..4)).await), [8, 0]);

    cluster.configure(halves("Any", json!({"limit": "75%"}), json!({}))).await;

    cluster.wait_until("vision to borrow", |now| usage(now)[0] > 8).await;
    assert_eq!(usage(&cluster.at_rest().await), [12, 0]);
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_namespace_that_changes_team_under_load_loses_no_running_job() {
    let cluster = cluster_with(plain_halves("Any")).await;
    cluster.apply(&managed_namespace("mover").labelled(TEAM_LABEL, "vision")).await;
    cluster.wait_for(cluster.kind("LocalQueue"), "mover/default", |it| !it.is_null()).await;
    let load = jobs("mover", 0..2).chain(jobs("speech", 0..2)).chain(jobs("mover", 2..3));
    let before = cluster.submit_in_turn(load).await;
    assert_eq!(usage(&before), [8, 8]);

    cluster.edit(NAMESPACE, "mover", &json!({}).labelled(TEAM_LABEL, "speech")).await;
    for job in jobs("mover", 3..8) {
        cluster.submit(&job).await;
    }
    let has_moved = |queue: &Value| queue["spec"]["clusterQueue"] == "speech";
    cluster.wait_for(cluster.kind("LocalQueue"), "mover/default", has_moved).await;
    cluster.steward.settled().await;

    let now = cluster.at_rest().await;
    assert_eq!((now.admitted(), &now.pods), (before.admitted(), &before.pods));

    cluster.finish("mover/job-0").await;
    cluster.wait_until("a waiting job to follow", |now| usage(now) == [4, 12]).await;
    assert_eq!(cluster.at_rest().await.stopped_since(&before), ["mover/job-0"]);
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn each_share_grows_with_a_new_node() {
    let keeps = json!({"lend": false});
    let cluster = cluster_with(halves("Any", keeps.clone(), keeps)).await;
    let before = cluster.submit_in_turn(jobs("vision", 0..4).chain(jobs("speech", 0..4))).await;
    assert_eq!(usage(&before), [8, 8]);

    cluster.apply(&gpu_node("c", H100, 8)).await;

    cluster.wait_until("the new GPUs to be used", |now| now.busy_gpus() == 24).await;
    let now = cluster.at_rest().await;
    assert_eq!((usage(&now), now.stopped_since(&before).len()), ([12, 12], 0));
    for team in ["vision", "speech"] {
        assert_eq!(quota(&cluster.get(cluster.kind("ClusterQueue"), team).await, GPU), "12");
    }
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn turning_sharing_on_and_off_under_load_evicts_nothing_and_admits_nothing_twice() {
    let unshared = json!({"autoCreateQueues": true});
    let cluster = cluster_with(unshared.clone()).await;
    let in_turns = jobs("vision", 0..4).zip(jobs("speech", 0..4)).flat_map(<[Value; 2]>::from);
    let mut before = cluster.submit_in_turn(in_turns).await;

    for (settings, ended) in [(plain_halves("Any"), "vision/job-0"), (unshared, "speech/job-0")] {
        cluster.configure(settings.clone()).await;

        let now = cluster.at_rest().await;
        assert_eq!((now.admitted(), &now.pods), (before.admitted(), &before.pods), "{settings}");

        cluster.finish(ended).await;
        let refilled = |now: &Snapshot| now.workload(ended).is_none() && now.busy_gpus() == 16;
        cluster.wait_until("the freed GPUs to be used", refilled).await;
        let now = cluster.at_rest().await;
        assert_eq!((now.gpus(|_| true), now.stopped_since(&before)), (16, vec![ended]));
        before = now;
    }
}

/// As `docs/guides/take-over.md` says. The queues had 12 and 4 GPUs, in a flavor of their own.
#[tokio::test]
#[ignore = "needs Kueue"]
async fn taking_over_hand_written_queues_under_load_evicts_nothing_and_admits_nothing_twice() {
    let cluster = cluster_with(json!({})).await;
    let [flavor, cluster_queue, local_queue] =
        ["ResourceFlavor", "ClusterQueue", "LocalQueue"].map(|kind| cluster.kind(kind));
    let tolerations = json!([{"key": GPU, "operator": "Exists"}]);
    cluster.submit(&object(flavor, "by-hand", json!({"spec": {"tolerations": tolerations}}))).await;
    for (team, gpus) in [("vision", 12), ("speech", 4)] {
        let resources =
            json!([{"name": "cpu", "nominalQuota": 64}, {"name": GPU, "nominalQuota": gpus}]);
        let flavors = json!([{"name": "by-hand", "resources": resources}]);
        let groups = json!([{"coveredResources": ["cpu", GPU], "flavors": flavors}]);
        let spec = json!({"spec": {"namespaceSelector": {}, "resourceGroups": groups}});
        cluster.submit(&object(cluster_queue, team, spec)).await;
        let spec = json!({"spec": {"clusterQueue": team}});
        cluster.submit(&object(local_queue, &format!("{team}/default"), spec)).await;
    }
    let before = cluster.submit_in_turn(jobs("vision", 0..4).chain(jobs("speech", 0..3))).await;
    assert_eq!(usage(&before), [12, 4]);

    let adopt = json!({"metadata": {"annotations": {"queue-steward.io/adopt": "true"}}});
    for team in ["vision", "speech"] {
        cluster.edit(cluster_queue, team, &adopt).await;
    }
    cluster.configure(plain_halves("Never")).await;
    for team in ["vision", "speech"] {
        cluster.edit(local_queue, &format!("{team}/default"), &adopt).await;
    }
    cluster.wait_for_decision("flavor/by-hand", "Enabled/Draining").await;
    cluster.wait_until_ready().await;

    let now = cluster.at_rest().await;
    assert_eq!((now.admitted(), &now.pods), (before.admitted(), &before.pods));

    cluster.finish("vision/job-0").await;
    let refilled = |now: &Snapshot| now.workload("vision/job-0").is_none() && now.busy_gpus() == 16;
    cluster.wait_until("the freed GPUs to be used", refilled).await;
    let now = cluster.at_rest().await;
    assert_eq!((usage(&now), now.stopped_since(&before)), ([8, 8], vec!["vision/job-0"]));
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn an_urgent_job_pushes_out_one_of_a_sweep_only_with_preemption() {
    let priorities = |preempt| {
        let classes = json!([{"name": "urgent", "value": 1000}, {"name": "sweep", "value": -100}]);
        json!({"autoCreateQueues": true, "priorities": {"preempt": preempt, "classes": classes}})
    };
    let of_class = |class, job: Value| job.labelled("kueue.x-k8s.io/priority-class", class);
    let cluster = cluster_with(priorities("Never")).await;
    let sweep = jobs("vision", 0..6).map(|job| of_class("sweep", job));
    let before = cluster
        .submit_in_turn(sweep.chain([of_class("urgent", gpu_job("speech/urgent", 4))]))
        .await;
    assert_eq!((before.busy_gpus(), before.pods_of("speech/urgent").len()), (16, 0));

    cluster.configure(priorities("LowerPriority")).await;

    cluster
        .wait_until("the urgent job to run", |now| now.nodes_of("speech/urgent").len() == 1)
        .await;
    let now = cluster.at_rest().await;
    assert_eq!((now.busy_gpus(), now.stopped_since(&before).len()), (16, 1));
}
