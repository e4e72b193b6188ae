//! How far each Job has got, where many of them never get their pods.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::{
    cluster::{Cluster, POD, kubelet, snapshot::owner},
    support::{
        objects::JOB,
        requests::name_of,
        rig::{find, items, text},
        wait::PATIENCE,
    },
};

/// Kueue's next retry falls within it.
pub const AFTER_SUBMITTING: Duration = Duration::from_secs(4);
/// The scheduler's longest backoff falls within it.
pub const AFTER_FINISHING: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Waiting,
    /// Every one of its pods is.
    Running,
    Complete,
}

pub struct Progress {
    /// By `namespace/name`.
    pub jobs: BTreeMap<String, Stage>,
    running_pods: Vec<Value>,
    /// Changes whenever a job, a Workload or a pod does.
    versions: Vec<String>,
    /// Something on which a controller has yet to act.
    unsettled: Option<String>,
}

fn holds(object: &Value, condition: &str) -> bool {
    find(&object["status"]["conditions"], "type", condition)["status"] == "True"
}

fn is_settled(pod: &Value) -> bool {
    let scheduled = find(&pod["status"]["conditions"], "type", "PodScheduled");
    let gates = items(&pod["spec"]["schedulingGates"]);
    pod["metadata"]["deletionTimestamp"].is_null()
        && (pod["status"]["phase"] != "Pending"
            || scheduled["reason"] == "Unschedulable"
            || gates.iter().any(|gate| gate["name"] == "kueue.x-k8s.io/admission"))
}

impl Progress {
    pub async fn read(cluster: &Cluster) -> Self {
        let (jobs, pods) = (cluster.list(JOB).await, cluster.list(POD).await);
        let workloads = cluster.list(cluster.kind("Workload")).await;
        let all = jobs.iter().chain(&pods).chain(&workloads);
        let versions = all.map(|it| text(&it["metadata"]["resourceVersion"])).collect();
        let by_job: BTreeMap<_, _> = workloads.iter().map(|it| (owner(it), it)).collect();
        let lags = |job: &&Value| match by_job.get(&name_of(job)) {
            Some(workload) if holds(job, "Complete") => !holds(workload, "Finished"),
            Some(workload) => {
                holds(workload, "Admitted") == (job["spec"]["suspend"] == true)
                    || (holds(workload, "Evicted") && holds(workload, "QuotaReserved"))
            }
            None => true,
        };
        let unsettled = jobs.iter().find(lags).or(pods.iter().find(|pod| !is_settled(pod)));
        let unsettled = unsettled.map(|it| format!("{}: {}", name_of(it), it["status"]));

        let running_pods =
            Vec::from_iter(pods.into_iter().filter(|it| it["status"]["phase"] == "Running"));
        let mut running: BTreeMap<String, u64> = BTreeMap::new();
        running_pods.iter().for_each(|pod| *running.entry(owner(pod)).or_default() += 1);
        let stage = |job: &Value| match running.get(&name_of(job)) {
            _ if holds(job, "Complete") => Stage::Complete,
            Some(&pods) if job["spec"]["parallelism"] == pods => Stage::Running,
            _ => Stage::Waiting,
        };
        let jobs = jobs.iter().map(|job| (name_of(job), stage(job))).collect();
        Self { jobs, running_pods, versions, unsettled }
    }

    /// Waits until nothing has changed for `quiet`.
    pub async fn at_rest(cluster: &Cluster, quiet: Duration) -> Self {
        Self::finishing(cluster, |_| false, quiet, &BTreeSet::new()).await
    }

    /// Lets each running pod of the `chosen` Jobs succeed, until nothing has changed for `quiet`.
    /// While one of the `awaited` has not run, it takes [`PATIENCE`] without a change to give up.
    pub async fn finishing(
        cluster: &Cluster,
        chosen: impl Fn(&str) -> bool,
        quiet: Duration,
        awaited: &BTreeSet<String>,
    ) -> Self {
        let (mut versions, mut since) = (Vec::new(), Instant::now());
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let unchanged_for = since.elapsed();
            let now = Self::read(cluster).await;
            for pod in &now.running_pods {
                if now.jobs.contains_key(&owner(pod)) && chosen(&owner(pod)) {
                    kubelet::set_phase(cluster, pod, "Succeeded").await;
                }
            }
            let is_done = awaited.iter().all(|job| now.jobs[job] != Stage::Waiting);
            if now.versions != versions {
                (versions, since) = (now.versions, Instant::now());
            } else if unchanged_for > PATIENCE {
                assert_eq!(now.unsettled, None, "the cluster did not come to rest");
                return now;
            } else if unchanged_for > quiet && is_done && now.unsettled.is_none() {
                return now;
            }
        }
    }
}
