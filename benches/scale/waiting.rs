//! `usage`, `explain` and `check` on a cluster that is full of work.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    process::Command,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use queue_steward::client::requests::{connect, timely};
use serde_json::{Value, json};

use crate::{
    fleet,
    results::{Figure, Results, percentile},
    site::{Site, in_bulk},
    support::{
        control_plane::{ADMIN, USER, program},
        objects::{self, CLUSTER_ROLE_BINDING, WORKLOAD, object},
        requests::{Kind, name_of},
        rig::items,
        steward,
    },
};

const POD: Kind = ("v1", "Pod");
const GPU: &str = "nvidia.com/gpu";
const ROUNDS: usize = 3;
/// The API server's time varies from run to run, so a ratio of two sizes needs more of them.
const WHOLE_CLUSTER_ROUNDS: usize = 9;
const PODS_A_NODE: usize = 10;
/// Each takes two of its node's eight GPUs.
const PODS_A_JOB: usize = 4;
/// Those that both commands read, and that a cluster of this size has many of.
const KINDS: &str =
    "nodes,resourceslices,namespaces,pods,jobs,workloads.kueue.x-k8s.io,localqueues";

struct Run {
    time: Duration,
    mebibytes: f64,
}

/// `sites` are in order of size, and filled. Their operator has made its queues and stopped.
pub async fn measure(sites: &[Site], results: &mut Results) {
    let mut smaller: Option<[Duration; 2]> = None;
    for site in sites {
        let times = whole_cluster(site, results);
        let pairs = smaller.replace(times).into_iter().flatten().zip(times);
        for (name, (usual, large)) in ["usage", "explain -A"].into_iter().zip(pairs) {
            results
                .add(site.size, ratio(&format!("{name}, against usual"), large, usual, Some(12.0)));
        }
        one_job(site, results).await;
    }
}

pub fn ratio(name: &str, ours: Duration, base: Duration, at_most: Option<f64>) -> Figure<'_> {
    let detail = format!("{ours:.2?} against {base:.2?}");
    Figure { name, value: ours.div_duration_f64(base), unit: "×", at_most, detail }
}

/// In each namespace one Job that fills a node, and one that waits.
pub async fn fill(site: &Site) {
    let rbac = "rbac.authorization.k8s.io";
    let binding = json!({
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"apiGroup": rbac, "kind": "User", "name": USER}],
    });
    site.plane.apply(&object(CLUSTER_ROLE_BINDING, "reader", binding)).await;
    in_bulk(site.size.count(), async |number| {
        let name = format!("{}/waiting", fleet::team(number));
        let job = site.create(&fleet::suspended_job(&name)).await;
        site.create(&fleet::workload(&name, &job)).await;
        site.plane.set_status(WORKLOAD, &name, &fleet::waiting_for_quota()).await;

        let name = format!("{}/running", fleet::team(number));
        let mut job = fleet::suspended_job(&name);
        json_patch::merge(
            &mut job,
            &json!({"spec": {"suspend": false, "parallelism": PODS_A_JOB}}),
        );
        let job = site.create(&job).await;
        let mut workload = fleet::workload(&name, &job);
        workload["spec"]["podSets"][0]["count"] = PODS_A_JOB.into();
        site.create(&workload).await;
        site.plane.set_status(WORKLOAD, &name, &admitted()).await;
        for index in 0..PODS_A_NODE {
            let of_job = (index < PODS_A_JOB).then_some((&job, &workload));
            let pod = site.create(&pod(number, index, of_job)).await;
            site.plane.set_status(POD, &name_of(&pod), &running()).await;
        }
    })
    .await;
}

fn conditions(types: &[&str]) -> Value {
    let holding = |name| json!({"type": name, "status": "True", "reason": name, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    types.iter().map(holding).collect()
}

fn admitted() -> Value {
    let flavor = fleet::MODEL.to_lowercase();
    let assignment = json!({
        "name": "main", "count": PODS_A_JOB,
        "flavors": {"cpu": flavor, "memory": flavor, GPU: flavor},
        "resourceUsage": {"cpu": "64", "memory": "512Gi", GPU: "8"},
    });
    let admission = json!({"clusterQueue": "default", "podSetAssignments": [assignment]});
    json!({"admission": admission, "conditions": conditions(&["QuotaReserved", "Admitted"])})
}

fn running() -> Value {
    let state = json!({"running": {"startedAt": "2026-01-01T00:00:00Z"}});
    let main = json!({"name": "main", "image": "main", "imageID": "main", "ready": true, "restartCount": 0, "state": state});
    let conditions = conditions(&["Initialized", "Ready", "ContainersReady", "PodScheduled"]);
    json!({"phase": "Running", "conditions": conditions, "containerStatuses": [main]})
}

/// A Job's, or else a DaemonSet's.
fn pod(node: usize, index: usize, of_job: Option<(&Value, &Value)>) -> Value {
    let (namespace, mut pod) = match of_job {
        Some((job, workload)) => {
            let mut pod = job["spec"]["template"].clone();
            pod["metadata"]["ownerReferences"] = workload["metadata"]["ownerReferences"].clone();
            pod["metadata"]["annotations"]["kueue.x-k8s.io/workload"] =
                workload["metadata"]["name"].clone();
            (fleet::team(node), pod)
        }
        None => {
            let (mut pod, agent) = (objects::pod_template(), format!("agent-{index}"));
            let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": agent, "uid": agent, "controller": true});
            pod["metadata"] = json!({"labels": {"app": agent}, "ownerReferences": [owner]});
            pod["spec"]["restartPolicy"] = "Always".into();
            pod["spec"]["containers"][0]["resources"] =
                json!({"requests": {"cpu": "100m", "memory": "128Mi"}});
            ("kube-system".to_owned(), pod)
        }
    };
    pod["spec"]["nodeName"] = fleet::node_name(node).into();
    object(POD, &format!("{namespace}/pod-{node}-{index}"), pod)
}

/// Runs it to its end, with its output in the file `output`, and samples its peak memory.
fn run(site: &Site, mut command: Command, user: &str, args: &[&str]) -> Run {
    command.args(args).args(["-o", "json", "--kubeconfig"]).arg(site.plane.kubeconfig(user));
    command.stdout(File::create(site.plane.scratch.path("output")).unwrap());
    let (started, mut kibibytes) = (Instant::now(), 0.0);
    let mut child = command.spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let peak = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
        kibibytes = peak.map_or(kibibytes, |peak| peak.parse().unwrap());
        std::thread::sleep(Duration::from_millis(5));
    }
    let time = started.elapsed();
    assert!(child.wait().unwrap().success(), "{args:?} failed");
    Run { time, mebibytes: kibibytes / 1024.0 }
}

fn output(site: &Site) -> Value {
    serde_json::from_slice(&fs::read(site.plane.scratch.path("output")).unwrap()).unwrap()
}

fn whole_cluster(site: &Site, results: &mut Results) -> [Duration; 2] {
    let count = site.size.count();
    let mut kubectl = Command::new(program("kubectl"));
    kubectl.env("HOME", site.plane.scratch.path("home"));
    let base = run(site, kubectl, ADMIN, &["get", KINDS, "-A"]);
    [&["usage"][..], &["explain", "-A"]].map(|args| {
        let runs = [(); WHOLE_CLUSTER_ROUNDS].map(|()| run(site, steward::command(), ADMIN, args));
        let (name, output) = (args.join(" "), output(site));
        match args[0] {
            "usage" => assert_eq!(output["waiting"][0]["workloads"], count),
            _ => assert_eq!(items(&output["findings"]).len(), count),
        }
        let time = percentile(&runs.each_ref().map(|run| run.time), 50);
        results.add(
            site.size,
            ratio(&format!("{name}, against kubectl get"), time, base.time, site.target(1.0)),
        );
        results.add(
            site.size,
            Figure {
                name: &format!("Peak resident memory of {name}"),
                value: runs.iter().map(|run| run.mebibytes).fold(0.0, f64::max),
                unit: " MiB",
                at_most: site.target(256.0),
                detail: format!("kubectl's is {:.0} MiB", base.mebibytes),
            },
        );
        time
    })
}

async fn one_job(site: &Site, results: &mut Results) {
    let (plane, team) = (&site.plane, fleet::team(0));
    let manifest =
        plane.scratch.write("job.json", fleet::suspended_job(&format!("{team}/new")).to_string());
    let bare = connect(Some(&plane.kubeconfig(ADMIN)), None).await.unwrap();
    for args in
        [&["explain", "job/waiting", "-n", &team][..], &["check", "-f", manifest.to_str().unwrap()]]
    {
        let (mut ours, mut base, mut lists_of_pods) = (Vec::new(), Vec::new(), 0);
        for _ in 0..ROUNDS {
            let earlier = plane.requests_by(USER).len();
            ours.push(run(site, steward::command(), USER, args).time);
            assert!(output(site).to_string().contains("WaitingForQuota"), "{}", output(site));

            let requests = plane.requests_by(USER).split_off(earlier);
            let of_others = |uri: &str| !uri.contains(&format!("/namespaces/{team}/"));
            lists_of_pods +=
                requests.iter().filter(|it| it.resource == "pods" && of_others(&it.uri)).count();
            // A list's pages can only be read one after the other.
            let mut by_path: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
            for request in &requests {
                by_path
                    .entry(request.uri.split('?').next().unwrap())
                    .or_default()
                    .push(&request.uri);
            }
            let started = Instant::now();
            let replay = async |pages: Vec<&str>| {
                for uri in pages {
                    let request = http::Request::get(uri).body(Vec::new()).unwrap();
                    let answer = timely(bare.request_text(request)).await;
                    assert!(
                        answer.as_ref().err().is_none_or(|it| it.is_not_found()),
                        "{uri}: {answer:?}"
                    );
                }
            };
            stream::iter(by_path.into_values()).for_each_concurrent(16, replay).await;
            base.push(started.elapsed());
        }
        let (name, [ours, base]) = (args[0], [ours, base].map(|times| percentile(&times, 50)));
        results.add(
            site.size,
            ratio(&format!("{name} of one job, against its reads"), ours, base, site.target(2.0)),
        );
        results.add(
            site.size,
            Figure {
                name: &format!("Requests of {name} for other namespaces' pods"),
                value: lists_of_pods as f64,
                unit: "",
                at_most: Some(0.0),
                detail: String::new(),
            },
        );
    }
}
