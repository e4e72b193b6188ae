//! Departments, fair sharing, whole nodes, dates and time limits, on four nodes of 8 GPUs.

use queue_steward::k8s::release::Release;
use serde_json::{Value, json};

use crate::{
    cluster::{
        Cluster,
        objects::{Build, GPU, H100, gpu_job, gpu_node, stateful_set},
        snapshot::Snapshot,
    },
    support::{
        control_plane::ADMIN,
        fleet::{TEAM, in_seconds},
        objects::{JOB, namespace},
        rig::quota,
        steward,
        wait::eventually,
    },
};

pub const TEAMS: [&str; 3] = ["vision", "speech", "search"];

/// `sharing` with these three teams, in the order of [`TEAMS`], and further settings.
pub fn sharing(teams: [Value; 3], more: Value) -> Value {
    let teams = teams
        .into_iter()
        .zip(TEAMS)
        .map(|(team, name)| json!({"name": name, "share": "25%"}).with(team));
    json!({"autoCreateQueues": true, "sharing": json!({"reclaim": "Any", "teams": Value::from_iter(teams)}).with(more)})
}

fn quarters(more: Value) -> Value {
    sharing([json!({}), json!({}), json!({})], more)
}

/// `vision` and `speech` are in it.
fn with_research(department: Value) -> Value {
    let member = || json!({"department": "research"});
    sharing(
        [member(), member(), json!({})],
        json!({"departments": [department.with(json!({"name": "research"}))]}),
    )
}

/// Each team has a namespace of its name, which has only the team's label.
pub async fn cluster_with(settings: Value) -> Cluster {
    let cluster = Cluster::start().await;
    cluster.apply_all(&["a", "b", "c", "d"].map(|name| gpu_node(name, H100, 8))).await;
    cluster.configure(settings).await;
    for team in TEAMS {
        join(&cluster, team, team).await;
    }
    cluster
}

pub async fn join(cluster: &Cluster, name: &str, team: &str) {
    cluster.apply(&namespace(name).labelled(TEAM, team)).await;
    cluster
        .wait_for(cluster.kind("LocalQueue"), &format!("{name}/default"), |queue| {
            queue["status"].is_object()
        })
        .await;
}

pub async fn submit(cluster: &Cluster, namespace: &str, numbers: std::ops::Range<u32>, gpus: u32) {
    for number in numbers {
        cluster.submit(&gpu_job(&format!("{namespace}/job-{number}"), gpus)).await;
    }
}

fn usage(now: &Snapshot) -> [u32; 3] {
    TEAMS.map(|team| now.gpus(|job| job.admitted_by.as_deref() == Some(team)))
}

/// Waits until the teams hold so many GPUs, and stay there.
pub async fn settles_at(cluster: &Cluster, expected: [u32; 3]) -> Snapshot {
    cluster.wait_until(&format!("{expected:?}"), |now| usage(now) == expected).await;
    let now = cluster.at_rest().await;
    assert_eq!(usage(&now), expected);
    now
}

/// Whether this Kueue is older than `plain` or, under kueue-operator, than `1.<operator>`.
/// If so, it checks that the setting is withheld with that version.
async fn is_withheld(cluster: &Cluster, subject: &str, plain: &str, operator: u32) -> bool {
    let first = Release::parse(plain).unwrap();
    let (is_older, version) = match cluster.supplied.plain {
        Some(version) => (version < first, plain.trim_end_matches(".0").to_owned()),
        None => {
            (cluster.supplied.operator_minor < operator, format!("kueue-operator 1.{operator}"))
        }
    };
    if is_older {
        let message = cluster.wait_for_decision(subject, "Withheld/VersionTooOld").await;
        assert!(message.contains(&version), "{message}");
    }
    is_older
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn busy_teams_split_idle_gpus_by_their_shares_and_each_can_still_reclaim_its_own() {
    let teams = ["37.5%", "12.5%", "50%"].map(|share| json!({"share": share}));
    let cluster =
        cluster_with(sharing(teams, json!({"fairSharing": {"betweenTeams": true}}))).await;
    submit(&cluster, "speech", 0..8, 4).await;
    settles_at(&cluster, [0, 32, 0]).await;

    submit(&cluster, "vision", 0..8, 4).await;

    let is_by_who_came_first = is_withheld(&cluster, "sharing/betweenTeams", "0.15.6", 4).await;
    settles_at(&cluster, if is_by_who_came_first { [12, 20, 0] } else { [24, 8, 0] }).await;
    submit(&cluster, "search", 0..4, 4).await;
    settles_at(&cluster, [12, 4, 16]).await;
}

/// The queues exist before the setting, as they do for whoever turns it on later.
#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_new_namespaces_job_goes_ahead_of_anothers_sweep() {
    let capped = || [json!({"limit": "25%"}), json!({}), json!({})];
    let cluster = cluster_with(sharing(capped(), json!({}))).await;
    cluster.configure(sharing(capped(), json!({"fairSharing": {"withinTeams": true}}))).await;
    join(&cluster, "newcomer", "vision").await;
    cluster.submit_in_turn((0..6).map(|number| gpu_job(&format!("vision/job-{number}"), 4))).await;
    cluster.submit_in_turn([gpu_job("newcomer/first", 4)]).await;

    cluster.finish("vision/job-0").await;

    let now = cluster
        .wait_until("the next job", |now| {
            now.workload("vision/job-0").is_none() && usage(now) == [8, 0, 0]
        })
        .await;
    let is_in_order_of_arrival = is_withheld(&cluster, "sharing/withinTeams", "0.15.0", 4).await;
    assert_eq!(now.admitted().contains_key("newcomer/first"), !is_in_order_of_arrival, "{now:?}");
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_department_stays_within_its_limit_and_may_lend_only_within_itself() {
    let cluster = cluster_with(with_research(json!({"limit": "75%", "lend": false}))).await;
    submit(&cluster, "search", 0..4, 8).await;
    if is_withheld(&cluster, "department/research", "0.13.0", 2).await {
        settles_at(&cluster, [0, 0, 32]).await;
        return;
    }
    settles_at(&cluster, [0, 0, 16]).await;

    submit(&cluster, "vision", 0..4, 8).await;
    settles_at(&cluster, [16, 0, 16]).await;

    for number in 0..4 {
        cluster.delete(JOB, &format!("search/job-{number}")).await;
    }
    settles_at(&cluster, [24, 0, 0]).await;
}

/// `vision` waits at its quota while `search` borrows that of `speech`. As the sibling of `speech`,
/// Kueue would let it take that back.
#[tokio::test]
#[ignore = "needs Kueue"]
async fn teams_join_and_leave_a_department_under_load_with_no_eviction() {
    let cluster = cluster_with(quarters(json!({}))).await;
    submit(&cluster, "search", 0..3, 8).await;
    settles_at(&cluster, [0, 0, 24]).await;
    submit(&cluster, "vision", 0..3, 8).await;
    let before = settles_at(&cluster, [8, 0, 24]).await;

    for settings in
        [with_research(json!({"lend": false})), quarters(json!({})), with_research(json!({}))]
    {
        cluster.configure(settings.clone()).await;

        let now = cluster.at_rest().await;
        assert_eq!((now.admitted(), &now.pods), (before.admitted(), &before.pods), "{settings}");
    }

    for job in ["search/job-0", "search/job-1"] {
        cluster.finish(job).await;
    }
    settles_at(&cluster, [24, 0, 8]).await;
    submit(&cluster, "speech", 0..1, 8).await;
    settles_at(&cluster, [16, 8, 8]).await;
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn with_whole_nodes_a_share_of_seven_gpus_is_sure_of_a_node() {
    let teams = ["53.34%", "23.33%", "23.33%"].map(|share| json!({"share": share}));
    let cluster = cluster_with(sharing(teams, json!({"wholeNodes": true}))).await;
    submit(&cluster, "vision", 0..4, 8).await;
    settles_at(&cluster, [32, 0, 0]).await;

    for team in ["speech", "search"] {
        submit(&cluster, team, 0..1, 8).await;
    }

    settles_at(&cluster, [16, 8, 8]).await;
    cluster.wait_until("all to run", |now| now.busy_gpus() == 32).await;
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_dated_guarantee_is_reclaimed_when_it_begins_and_lent_when_it_ends() {
    let with = |guarantees: Value| {
        sharing(
            [
                json!({"share": "0%", "guarantees": guarantees}),
                json!({"share": "100%"}),
                json!({"share": "0%"}),
            ],
            json!({}),
        )
    };
    let cluster = cluster_with(with(json!([]))).await;
    submit(&cluster, "speech", 0..4, 8).await;
    settles_at(&cluster, [0, 32, 0]).await;
    submit(&cluster, "vision", 0..2, 8).await;
    let (from, until) = (in_seconds(15), in_seconds(45));

    cluster
        .configure(with(
            json!([{"flavor": "nvidia-h100-80gb-hbm3", "nodes": 2, "from": from, "until": until}]),
        ))
        .await;

    assert_eq!(quota(&cluster.get(cluster.kind("ClusterQueue"), "vision").await, GPU), "0");
    cluster.wait_until("the guarantee to begin", |now| usage(now) == [16, 16, 0]).await;
    assert!((from..until.clone()).contains(&in_seconds(0)));
    cluster.wait_until("the guarantee to end", |now| usage(now) == [0, 32, 0]).await;
    assert!(in_seconds(0) >= until);
}

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_job_is_stopped_at_its_limit_and_a_notebook_is_not() {
    let cluster = cluster_with(quarters(json!({"maxRunTime": "15s"}))).await;
    let first = if cluster.supplied.minor == 12 { "0.12.7" } else { "0.13.2" };
    if is_withheld(&cluster, "sharing/maxRunTime", first, 2).await {
        let job = gpu_job("vision/train", 8);
        let has_no_limit =
            async || !cluster.dry_run(&job).await.object.to_string().contains("max-exec-time");
        return eventually("jobs to get no limit", has_no_limit).await;
    }
    // A Notebook is queued through its StatefulSet.
    cluster
        .submit(&stateful_set("vision/notebook", json!({"cpu": 1, GPU: 1})).in_queue("default"))
        .await;
    let before = cluster
        .wait_until("the notebook to run", |now| now.nodes_of("vision/notebook").len() == 1)
        .await;
    let manifest =
        gpu_job("vision/train", 8).labelled("kueue.x-k8s.io/max-exec-time-seconds", "3600");
    cluster.apply(&manifest).await;
    cluster.wait_until("the job to run", |now| now.nodes_of("vision/train").len() == 1).await;
    let explained = || {
        let kubeconfig = cluster.kubeconfig(ADMIN);
        steward::run(
            [
                "explain",
                "job/train",
                "-n",
                "vision",
                "-o",
                "json",
                "--kubeconfig",
                kubeconfig.to_str().unwrap(),
            ],
            "",
        )
        .stdout
    };

    cluster.apply(&manifest).await;
    assert!(explained().contains("s left: its time limit stops it at"), "{}", explained());

    let now = cluster
        .wait_until("the job to be stopped", |now| {
            now.pods_of("vision/train").is_empty() && usage(now) == [1, 0, 0]
        })
        .await;
    assert_eq!(now.pods_of("vision/notebook"), before.pods_of("vision/notebook"));
    assert!(explained().contains("at its time limit of 15s"), "{}", explained());
}
