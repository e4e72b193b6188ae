//! What `explain`, `check` and `usage` say, against what Kueue and the scheduler then do.

mod admission_order;
mod explainer;
mod namespace_user;
mod predictions;
mod progress;
mod random_clusters;
mod random_pool;
mod teams;
mod usage;

use std::ffi::OsString;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, objects::Build},
    support::{
        control_plane::USER,
        crds::read_objects,
        objects::{CLUSTER_ROLE, kueue, object},
        rig::items,
        steward::{self, Outcome},
        wait::eventually,
    },
};

const GPU: &str = "nvidia.com/gpu";

/// Kueue with no queues and no pods-ready timeout, and the priority class `urgent`.
async fn start() -> Cluster {
    start_with(json!({})).await
}

/// The same, with more in the `Kueue` resource's `config`.
async fn start_with(settings: Value) -> Cluster {
    let cluster = Cluster::start().await;
    let integrations = json!({"frameworks": ["BatchJob", "Pod", "Deployment"]});
    let config = json!({"integrations": integrations, "gangScheduling": {"policy": "None"}});
    cluster.apply(&kueue(config.with(settings))).await;
    cluster.configure(json!({"managementState": "Removed"})).await;
    let class = object(cluster.kind("WorkloadPriorityClass"), "urgent", json!({"value": 100}));
    cluster.apply(&class).await;
    cluster
}

/// A ClusterQueue for every namespace, with one group: `(flavor, [(resource, quota)])`.
fn cluster_queue(cluster: &Cluster, name: &str, flavor: &str, quota: &[(&str, u32)]) -> Value {
    let resources = quota.iter().map(|(name, quota)| json!({"name": name, "nominalQuota": quota}));
    let group = json!({
        "coveredResources": Value::from_iter(quota.iter().map(|(name, _)| *name)),
        "flavors": [{"name": flavor, "resources": Value::from_iter(resources)}],
    });
    let spec = json!({"namespaceSelector": {}, "resourceGroups": [group]});
    object(cluster.kind("ClusterQueue"), name, json!({"spec": spec}))
}

fn in_cohort(cluster: &Cluster, queue: Value, cohort: &str) -> Value {
    let field = if cluster.supplied.api() == "v1beta1" { "cohort" } else { "cohortName" };
    queue.with(json!({"spec": {field: cohort}}))
}

/// The namespace's LocalQueue `main`.
fn local_queue(cluster: &Cluster, namespace: &str, cluster_queue: &str) -> Value {
    let spec = json!({"spec": {"clusterQueue": cluster_queue}});
    object(cluster.kind("LocalQueue"), &format!("{namespace}/main"), spec)
}

/// Binds [`USER`] to `edit` and to Kueue's batch-user role, in these namespaces alone.
async fn admit_user(cluster: &Cluster, namespaces: &[&str]) {
    for role in
        ["batch_user_role", "localqueue_viewer_role", "workload_viewer_role", "job_editor_role"]
    {
        let path = cluster.supplied.manifests.join(format!("rbac/{role}.yaml"));
        cluster.apply_all(&read_objects(&path)).await;
    }
    for role in ["edit", "batch-user-role"] {
        cluster.wait_for(CLUSTER_ROLE, role, |it| !items(&it["rules"]).is_empty()).await;
        for namespace in namespaces {
            let group = "rbac.authorization.k8s.io";
            let binding = json!({
                "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": role},
                "subjects": [{"apiGroup": group, "kind": "User", "name": USER}],
            });
            let name = format!("{namespace}/{role}");
            cluster.apply(&object((CLUSTER_ROLE.0, "RoleBinding"), &name, binding)).await;
        }
    }
    eventually("the user's rights", async || {
        let args = ["explain", "-n", namespaces[namespaces.len() - 1], "-o", "json"];
        let outcome = run(cluster, USER, &args, "").await;
        let is_seen = |kind| outcome.json()["unseen"][kind].is_null();
        outcome.code == Some(0) && ["Pod", "Workload", "LocalQueue"].into_iter().all(is_seen)
    })
    .await;
}

async fn submit_all(cluster: &Cluster, jobs: &[Value]) {
    stream::iter(jobs).for_each_concurrent(4, |job| cluster.submit(job)).await;
}

/// On a thread of its own, because the stand-ins' requests need this one.
async fn run(cluster: &Cluster, user: &str, args: &[&str], input: &str) -> Outcome {
    let mut args = Vec::from_iter(args.iter().map(OsString::from));
    args.extend(["--kubeconfig".into(), cluster.kubeconfig(user).into()]);
    let input = input.to_owned();
    tokio::task::spawn_blocking(|| steward::run(args, input)).await.unwrap()
}

async fn report(cluster: &Cluster, user: &str, args: &[&str]) -> Value {
    run(cluster, user, &[args, &["-o", "json"]].concat(), "").await.json()
}
