//! What the webhooks add to creating a Notebook.

use std::time::Instant;

use serde_json::{Value, json};

use crate::{
    fleet,
    footprint::cpu_time,
    results::{Results, p95_ratio},
    site::{Site, in_bulk},
    support::{
        notebooks::{NOTEBOOK, node_profile, notebook, queue_profile, webhook_configurations},
        operator::Operator,
        requests::{kind_of, name_of},
        wait::eventually,
    },
};

const WARM_UP: usize = 20;
const SAMPLES: usize = 1000;

/// Has the webhooks start their own watches, whose memory counts.
pub async fn warm_up(site: &Site) {
    let (plane, team) = (&site.plane, fleet::team(0));
    plane.apply(&queue_profile(&format!("{team}/warm-up"), json!({"cpu": 2}), "default")).await;
    plane.register_webhooks(site.webhook_port, &site.certificates).await;
    assert!(plane.dry_run(&notebook(&format!("{team}/warm-up"), "warm-up")).await.accepted);
    plane.unregister_webhooks().await;
}

/// The webhooks skip one namespace, so that creates with and without them can take turns.
pub async fn measure(site: &Site, operator: &Operator, results: &mut Results) {
    let (plane, with, without) = (&site.plane, fleet::team(0), fleet::team(1));
    let counts = json!({"cpu": 2, "memory": "8Gi", "nvidia.com/gpu": 1});
    let placement = json!({"nodeSelector": {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}});
    plane.apply(&node_profile(&format!("{with}/placed"), counts.clone(), placement)).await;
    plane.apply(&queue_profile(&format!("{with}/queued"), counts, "default")).await;
    plane.register_webhooks(site.webhook_port, &site.certificates).await;
    let others =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [without]});
    let skip = json!([{"op": "add", "path": "/webhooks/0/namespaceSelector", "value": {"matchExpressions": [others]}}]);
    for configuration in webhook_configurations() {
        plane.edit(kind_of(&configuration), &name_of(&configuration), &skip).await;
    }
    let probe = notebook(&format!("{without}/probe"), "no-such-profile");
    eventually("one namespace to be skipped", async || plane.dry_run(&probe).await.accepted).await;

    for (profile, name) in [
        ("placed", "Creating a Notebook with the webhook, p95"),
        ("queued", "The same, with the queue warning too, p95"),
    ] {
        let (mut times, cpu) = ([Vec::new(), Vec::new()], cpu_time(operator));
        for n in 0..WARM_UP + SAMPLES {
            for side in [n % 2, 1 - n % 2] {
                let sent =
                    workbench(&format!("{}/{profile}-{n}", [&with, &without][side]), profile);
                let started = Instant::now();
                let created = site.create(&sent).await;
                times[side].push(started.elapsed());
                let resources = &created["spec"]["template"]["spec"]["containers"][0]["resources"];
                assert_eq!(resources["limits"].is_object(), side == 0, "{created}");
            }
        }
        let cpu = cpu_time(operator).saturating_sub(cpu) / (WARM_UP + SAMPLES) as u32;
        let mut figure = p95_ratio(name, &times[0][WARM_UP..], &times[1][WARM_UP..], Some(1.5));
        figure.detail += &format!("; {cpu:.0?} of our CPU each");
        results.add(site.size, figure);
    }
    plane.unregister_webhooks().await;
    // `explain` would count them. One call for a whole namespace can outlast its deadline.
    let notebooks = plane.list(NOTEBOOK).await;
    in_bulk(notebooks.len(), async |n| plane.delete(NOTEBOOK, &name_of(&notebooks[n])).await).await;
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
