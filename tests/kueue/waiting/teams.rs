//! `explain` on the queues that `sharing` keeps.

use serde_json::json;

use super::{GPU, report};
use crate::{
    cluster::{
        Cluster,
        objects::{Build, job, node},
    },
    support::{control_plane::ADMIN, objects::managed_namespace, rig::text},
};

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_team_learns_who_borrows_its_share_and_the_pasted_fix_takes_it_back() {
    let cluster = Cluster::start().await;
    let names = ["vision", "speech"];
    cluster.apply(&node("gpu", json!({GPU: "8"}))).await;
    cluster
        .apply_all(&names.map(|it| managed_namespace(it).labelled("queue-steward.io/team", it)))
        .await;
    let teams = names.map(|name| json!({"name": name, "share": "50%"}));
    cluster
        .configure(
            json!({"autoCreateQueues": true, "sharing": {"reclaim": "Never", "teams": teams}}),
        )
        .await;
    cluster.wait_until_ready().await;
    for (name, gpus) in [("speech/sweep", 8), ("vision/train", 2)] {
        cluster.submit(&job(name, 1, json!({GPU: gpus})).in_queue("default")).await;
        cluster.at_rest().await;
    }

    let finding =
        &report(&cluster, ADMIN, &["explain", "job/train", "-n", "vision"]).await["findings"][0];
    for expected in ["team vision (50%) is 4", "team speech (4)", "does not take it back"] {
        assert!(text(&finding["message"]).contains(expected), "{finding}");
    }
    assert!(text(&finding["fix"]).starts_with("kubectl patch dss"), "{finding}");
    assert!(cluster.shell(&text(&finding["fix"])).status.success());
    cluster
        .wait_until("the share to be reclaimed", |now| now.nodes_of("vision/train") == ["gpu"])
        .await;
}
