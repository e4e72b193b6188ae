//! What the webhooks add to creating a Notebook, a Job and its Workload.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::{
    fleet,
    footprint::cpu_time,
    results::{Figure, Results, p95_ratio},
    site::{Site, in_bulk},
    support::{
        notebooks::{NOTEBOOK, node_profile, notebook, queue_profile, webhook_configurations},
        objects::{JOB, WORKLOAD, object, pod_template},
        operator::Operator,
        requests::{Kind, kind_of, name_of},
        rig::items,
        wait::eventually,
    },
};

const WARM_UP: usize = 20;
const SAMPLES: usize = 1000;

/// Has the webhooks start their own watches, whose memory counts.
pub async fn warm_up(site: &Site) {
    let (plane, team) = (&site.plane, fleet::team(0));
    plane.apply(&queue_profile(&format!("{team}/warm-up"), json!({"cpu": 2}), "default")).await;
    plane.register_webhooks_trusting(site.webhook_port, None).await;
    assert!(plane.dry_run(&notebook(&format!("{team}/warm-up"), "warm-up")).await.accepted);
    let job = job(&format!("{team}/warm-up"));
    eventually("a Job to be labelled", async || is_queued(&plane.dry_run(&job).await.object)).await;
    let job = plane.dry_run(&job).await.object;
    assert!(plane.dry_run(&fleet::workload(&name_of(&job), &job)).await.accepted);
    plane.unregister_webhooks().await;
}

/// The webhooks skip one namespace, so that creates with and without them can take turns.
pub async fn measure(site: &Site, operator: &Operator, results: &mut Results) {
    let (plane, with, without) = (&site.plane, fleet::team(0), fleet::team(1));
    let counts = json!({"cpu": 2, "memory": "8Gi", "nvidia.com/gpu": 1});
    let placement = json!({"nodeSelector": {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}});
    plane.apply(&node_profile(&format!("{with}/placed"), counts.clone(), placement)).await;
    plane.apply(&queue_profile(&format!("{with}/queued"), counts, "default")).await;
    plane.register_webhooks_trusting(site.webhook_port, None).await;
    let others =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [without]});
    for configuration in webhook_configurations() {
        let skip = (0..items(&configuration["webhooks"]).len()).map(|index| {
            let path = format!("/webhooks/{index}/namespaceSelector/matchExpressions");
            json!({"op": "add", "path": path, "value": [others]})
        });
        plane.edit(kind_of(&configuration), &name_of(&configuration), &skip.collect()).await;
    }
    let probe = notebook(&format!("{without}/probe"), "no-such-profile");
    eventually("one namespace to be skipped", async || plane.dry_run(&probe).await.accepted).await;

    let race = Race { site, operator, namespaces: [&with, &without] };
    for (profile, name) in [
        ("placed", "Creating a Notebook with the webhook, p95"),
        ("queued", "The same, with the queue warning too, p95"),
    ] {
        let has_limits = |created: &Value| {
            created["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"].is_object()
        };
        let make = |name: &str| workbench(&format!("{name}-{profile}"), profile);
        results.add(site.size, race.run(name, Some(1.5), make, Some(has_limits)).await);
    }
    // It names no queue, so it is labelled first and then checked for a warning.
    let name = "Creating a Job through both of its webhooks, p95";
    results.add(site.size, race.run(name, Some(2.0), job, Some(is_queued)).await);
    let owner = plane.dry_run(&job(&format!("{with}/owner"))).await.object;
    let name = "Creating its Workload through the steering webhook, p95";
    results.add(site.size, race.run(name, None, |name| fleet::workload(name, &owner), None).await);

    plane.unregister_webhooks().await;
    for kind in [NOTEBOOK, JOB, WORKLOAD] {
        delete_all(site, kind).await;
    }
}

/// Creates in a namespace that has the webhooks, and in one that has not.
struct Race<'a> {
    site: &'a Site,
    operator: &'a Operator,
    namespaces: [&'a str; 2],
}

impl Race<'_> {
    /// `was_changed` tells an object that has been through the webhooks, where any does.
    async fn run<'n>(
        &self,
        name: &'n str,
        at_most: Option<f64>,
        make: impl Fn(&str) -> Value,
        was_changed: Option<fn(&Value) -> bool>,
    ) -> Figure<'n> {
        let (mut times, cpu) = (<[Vec<Duration>; 2]>::default(), cpu_time(self.operator));
        for n in 0..WARM_UP + SAMPLES {
            for side in [n % 2, 1 - n % 2] {
                let sent = make(&format!("{}/timed-{n}", self.namespaces[side]));
                let started = Instant::now();
                let created = self.site.create(&sent).await;
                times[side].push(started.elapsed());
                assert!(was_changed.is_none_or(|it| it(&created) == (side == 0)), "{created}");
            }
        }
        let cpu = cpu_time(self.operator).saturating_sub(cpu) / (WARM_UP + SAMPLES) as u32;
        let mut figure = p95_ratio(name, &times[0][WARM_UP..], &times[1][WARM_UP..], at_most);
        figure.detail += &format!("; {cpu:.0?} of our CPU each");
        figure
    }
}

/// `explain` would count them. One call for a whole namespace can outlast its deadline.
async fn delete_all(site: &Site, kind: Kind<'_>) {
    let all = site.plane.list(kind).await;
    in_bulk(all.len(), async |n| site.plane.delete(kind, &name_of(&all[n])).await).await;
}

/// A training Job that names no queue.
fn job(name: &str) -> Value {
    let mut template = pod_template();
    let container = json!({
        "command": ["python", "train.py", "--epochs=90"],
        "env": [{"name": "OUTPUT", "value": format!("s3://checkpoints/{name}")}],
        "resources": {"limits": {"cpu": "4", "memory": "16Gi", "nvidia.com/gpu": "1"}},
    });
    json_patch::merge(&mut template["spec"]["containers"][0], &container);
    object(JOB, name, json!({"spec": {"template": template}}))
}

fn is_queued(job: &Value) -> bool {
    job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "default"
}

/// A Notebook with the environment, probes and volumes that a dashboard gives one.
fn workbench(name: &str, profile: &str) -> Value {
    let mut workbench = notebook(name, profile);
    let probe = json!({
        "httpGet": {"path": format!("/notebook/{name}/api"), "port": "notebook-port", "scheme": "HTTP"},
        "initialDelaySeconds": 10, "periodSeconds": 5, "timeoutSeconds": 1, "failureThreshold": 3,
    });
    let pod = &mut workbench["spec"]["template"]["spec"];
    pod["volumes"] = json!([
        {"name": "home", "persistentVolumeClaim": {"claimName": "home"}},
        {"name": "shm", "emptyDir": {"medium": "Memory"}},
    ]);
    let container = json!({
        "env": [
            {"name": "NOTEBOOK_ARGS", "value": format!("--ServerApp.port=8888 --ServerApp.base_url=/notebook/{name}")},
            {"name": "JUPYTER_IMAGE", "value": "jupyter"},
        ],
        "ports": [{"name": "notebook-port", "containerPort": 8888, "protocol": "TCP"}],
        "livenessProbe": probe, "readinessProbe": probe, "workingDir": "/opt/app-root/src",
        "volumeMounts": [{"name": "home", "mountPath": "/opt/app-root/src"}, {"name": "shm", "mountPath": "/dev/shm"}],
    });
    json_patch::merge(&mut pod["containers"][0], &container);
    workbench
}
