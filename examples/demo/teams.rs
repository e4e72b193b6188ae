//! A mixed GPU fleet, shared among teams.

use serde_json::{Value, json};

use crate::{
    jobs::{self, Job},
    show,
    support::{
        control_plane::ControlPlane,
        fleet::{self, GPU, POD, by_flavor},
        objects::{self, CLUSTER_QUEUE, LOCAL_QUEUE, NODE, RESOURCE_SLICE, object},
    },
};

const A100: &str = "NVIDIA-A100";
const H100: &str = "NVIDIA-H100";

fn stack(sharing: Value) -> Value {
    fleet::stack(json!({"sharing": sharing}))
}

/// Waits until the queue has that many A100s and H100s, and prints them.
async fn show_gpus(plane: &ControlPlane, queue: &str, [a100, h100]: [u32; 2]) {
    let awaited = format!("nvidia-a100={a100} nvidia-h100={h100}");
    let has_them = |it: &Value| by_flavor(it, GPU).contains(&awaited);
    plane.wait_for(CLUSTER_QUEUE, queue, has_them).await;
    show::line("quota", format!("{queue:<9}{awaited}"));
}

pub async fn replace_the_fleet(plane: &ControlPlane) {
    show::step("The nodes give way to A100s and H100s, and each pool gets a flavor");
    for slice in ["a-gpu.example.com", "b-dra.net"] {
        plane.delete(RESOURCE_SLICE, slice).await;
    }
    for node in ["a", "b"] {
        plane.delete(NODE, node).await;
    }
    let nodes = [("a100-1", A100, 4), ("a100-2", A100, 4), ("h100-1", H100, 8)];
    plane.apply_all(&nodes.map(|(name, model, gpus)| fleet::node(name, model, gpus))).await;
    plane.apply(&stack(Value::Null)).await;
    show_gpus(plane, "default", [8, 8]).await;
}

pub async fn share(plane: &ControlPlane) {
    show::step("The team vision gets 50% of everything, and speech 25%");
    let namespaces = [fleet::namespace("detect", "vision"), fleet::namespace("asr", "speech")];
    plane.apply(&stack(fleet::sharing(&[("vision", "50%"), ("speech", "25%")]))).await;
    plane.apply_all(&namespaces).await;
    for (queue, gpus) in [("vision", [4, 4]), ("speech", [2, 2]), ("default", [2, 2])] {
        show_gpus(plane, queue, gpus).await;
    }
    for (local, team) in [("detect/default", "vision"), ("asr/default", "speech")] {
        plane.wait_for(LOCAL_QUEUE, local, |it| it["spec"]["clusterQueue"] == team).await;
        show::line("LocalQueue", format!("{local} feeds ClusterQueue {team}"));
    }

    show::step("Two more H100 nodes arrive, one of them cordoned. Nobody edits a quota");
    let [ready, cordoned] = ["h100-2", "h100-3"].map(|name| fleet::node(name, H100, 8));
    plane.apply_all(&[fleet::cordoned(cordoned), ready]).await;
    for (queue, gpus) in [("vision", [4, 8]), ("speech", [2, 4]), ("default", [2, 4])] {
        show_gpus(plane, queue, gpus).await;
    }
}

pub async fn show_usage(plane: &ControlPlane) {
    show::step("The teams run jobs, and one pod takes a GPU outside Kueue");
    let running = [
        ("detect/pretrain", 8, ("vision", "nvidia-h100", "h100-1")),
        ("detect/finetune", 4, ("vision", "nvidia-h100", "h100-2")),
        ("detect/evaluate", 3, ("vision", "nvidia-a100", "a100-1")),
        ("asr/decode", 2, ("speech", "nvidia-a100", "a100-2")),
    ];
    for (name, gpus, place) in running {
        jobs::submit(plane, Job { name, queue: "default", gpus, place: Some(place) }).await;
    }
    let mut pod = jobs::template(1);
    pod["spec"]["nodeName"] = "a100-2".into();
    pod["status"] = json!({"phase": "Running"});
    plane.apply_all(&[objects::namespace("tools"), object(POD, "tools/debug", pod)]).await;
    jobs::submit(plane, Job { name: "asr/train", queue: "default", gpus: 8, place: None }).await;
    show::command(plane, "usage");
}
