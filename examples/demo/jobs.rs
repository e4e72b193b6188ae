//! Jobs, with what Kueue and the scheduler would make of them.

use serde_json::{Value, json};

use crate::{
    show,
    support::{
        control_plane::ControlPlane,
        fleet::{self, GPU, POD},
        objects::{self, JOB, WORKLOAD, object},
    },
};

pub struct Job<'a> {
    /// As `namespace/name`.
    pub name: &'a str,
    pub queue: &'a str,
    pub gpus: u32,
    /// The ClusterQueue, flavor and node of one that runs.
    pub place: Option<(&'a str, &'a str, &'a str)>,
}

fn requests(gpus: u32) -> Value {
    json!({GPU: gpus.to_string(), "cpu": gpus.to_string(), "memory": format!("{}Gi", 6 * gpus)})
}

pub fn template(gpus: u32) -> Value {
    let (mut template, asked) = (objects::pod_template(), requests(gpus));
    template["spec"]["containers"][0]["resources"] = json!({"requests": asked, "limits": asked});
    template
}

pub async fn submit(plane: &ControlPlane, Job { name, queue, gpus, place }: Job<'_>) {
    let template = template(gpus);
    let labels = json!({"kueue.x-k8s.io/queue-name": queue});
    let spec = json!({"suspend": place.is_none(), "template": template});
    let job = object(JOB, name, json!({"metadata": {"labels": labels}, "spec": spec}));
    let created = plane.create_with_warnings(&job).await;
    for warning in &created.warnings {
        show::line("warning", warning);
    }

    let job = &created.object["metadata"];
    let owner = json!({"apiVersion": JOB.0, "kind": JOB.1, "name": job["name"], "uid": job["uid"], "controller": true});
    let owned = |mut rest: Value| {
        rest["metadata"]["ownerReferences"] = json!([owner]);
        rest
    };
    let pod_sets = json!([{"name": "main", "count": 1, "template": template}]);
    let spec = json!({"queueName": queue, "priority": 0, "podSets": pod_sets});
    let mut workload = object(WORKLOAD, name, owned(json!({"spec": spec})));
    if let Some((cluster_queue, flavor, node)) = place {
        workload["status"] = fleet::admitted(name, (cluster_queue, flavor), gpus)["status"].take();
        let assigned = &mut workload["status"]["admission"]["podSetAssignments"][0];
        assigned["resourceUsage"] = requests(gpus);
        // A vendor's flavor has only its GPUs.
        let rest = if flavor == "nvidia-gpu-flavor" { "default-flavor" } else { flavor };
        assigned["flavors"] = json!({GPU: flavor, "cpu": rest, "memory": rest});
        let mut pod = owned(template.clone());
        pod["spec"]["nodeName"] = node.into();
        pod["status"] = json!({"phase": "Running"});
        plane.apply(&object(POD, name, pod)).await;
    }
    plane.apply(&workload).await;
}

/// Deletes every job of the namespace. The control plane has no garbage collector.
pub fn clear(plane: &ControlPlane, namespace: &str) {
    let line = format!("kubectl delete jobs,workloads,pods --all --force -n {namespace}");
    let output = plane.shell(&line);
    assert!(output.status.success(), "{output:?}");
}
