//! The explainer beside real Kueue, for a user of one namespace, and when it has failed.

use std::time::Instant;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{GPU, admit_user};
use crate::{
    cluster::{
        Cluster,
        objects::{A100, gpu_job, gpu_node},
    },
    support::{
        control_plane::USER,
        objects::{NAMESPACE, managed_namespace},
        rig::quota,
        wait::until,
    },
};

#[tokio::test]
#[ignore = "needs Kueue"]
async fn a_user_is_told_with_kubectl_alone_and_nothing_depends_on_the_explainer() {
    let cluster = Cluster::start().await;
    let mut explainer = cluster.start_explainer(cluster.install_explainer().await).await;
    cluster
        .apply_all(&[
            gpu_node("a", A100, 8),
            managed_namespace("mine"),
            managed_namespace("theirs"),
        ])
        .await;
    // Kueue's kinds come only now, after the explainer has started.
    cluster.configure(json!({"autoCreateQueues": true})).await;
    cluster.wait_until_ready().await;
    admit_user(&cluster, &["mine"]).await;
    let kubectl = |line: &str| {
        let output = cluster.shell(&format!(
            "kubectl --kubeconfig {} -n mine {line}",
            cluster.kubeconfig(USER).display()
        ));
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let giant = cluster.scratch.write("giant.json", gpu_job("mine/giant", 800).to_string());
    let create = async || kubectl(&format!("create --dry-run=server -f {}", giant.display()));
    let said =
        until("the warning", create, |said| said.contains("Warning: This will never start.")).await;
    assert_eq!(said.matches("Warning").count(), 1, "{said}");

    cluster.submit_in_turn([gpu_job("theirs/secret", 8)]).await;
    let submitted = Instant::now();
    cluster.submit(&gpu_job("mine/train", 2)).await;
    let describe = async || kubectl("describe job/train");
    let said =
        until("the Event", describe, |said| said.contains("queue-steward.io/explainer")).await;
    println!("told after {:.1?}:\n{}", submitted.elapsed(), said.split("Events:").last().unwrap());
    assert!(
        said.contains("held by work in another namespace")
            && said.contains("Waiting will help")
            && !said.contains("secret"),
        "{said}"
    );

    // Stopped, it takes connections and answers none, as when it is cut off or short of memory.
    for (number, signal) in [Signal::STOP, Signal::KILL].into_iter().enumerate() {
        explainer.process.signal(signal);
        let (node, job, namespace) =
            (format!("new-{number}"), format!("mine/job-{number}"), format!("gone-{number}"));
        cluster.apply_all(&[gpu_node(&node, A100, 8), managed_namespace(&namespace)]).await;
        let total = (16 + 8 * number).to_string();
        cluster
            .wait_for(cluster.kind("ClusterQueue"), "default", |queue| quota(queue, GPU) == total)
            .await;
        cluster.submit(&gpu_job(&job, 1)).await;
        cluster.wait_until("the job to run", |now| !now.nodes_of(&job).is_empty()).await;
        cluster.delete(NAMESPACE, &namespace).await;
        cluster.wait_for(NAMESPACE, &namespace, Value::is_null).await;
    }
}
