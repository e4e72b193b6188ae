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
        rig::{find, items},
        wait::PATIENCE,
    },
};

/// Kueue's next retry falls within it.
pub const AFTER_SUBMITTING: Duration = Duration::from_secs(4);
/// The scheduler's longest backoff falls within it.
pub const AFTER_FINISHING: Duration = Duration::from_secs(12);
/// A cluster that still changes after this long never stops, and fails the test.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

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
    /// Has an entry that was not seen before whenever a job, a Workload or a pod gets further.
    states: BTreeSet<String>,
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
        let version = |it: &Value| format!("{} {}", name_of(it), it["metadata"]["resourceVersion"]);
        // Kueue 0.14 can write two messages in turn, without end, on the head of a StrictFIFO line.
        // A Workload's version would then never come to rest.
        let status = |it: &Value| format!("{} {}", name_of(it), it["status"]);
        let states = (jobs.iter().chain(&pods).map(version))
            .chain(workloads.iter().map(status))
            .chain([format!("{} pods, {} Workloads", pods.len(), workloads.len())])
            .collect();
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
        Self { jobs, running_pods, states, unsettled }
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
        let (mut seen, mut since, started) = (BTreeSet::new(), Instant::now(), Instant::now());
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
            if let Some(changed) = now.states.difference(&seen).next() {
                assert!(started.elapsed() < LONGEST_WAIT, "the cluster keeps changing: {changed}");
                seen.extend(now.states);
                since = Instant::now();
            } else if unchanged_for > PATIENCE {
                assert_eq!(now.unsettled, None, "the cluster did not come to rest");
                return now;
            } else if unchanged_for > quiet && is_done && now.unsettled.is_none() {
                return now;
            }
        }
    }
}
