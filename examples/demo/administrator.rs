//! What an administrator sees.

use serde_json::json;

use crate::{
    show,
    support::{
        control_plane::ControlPlane,
        fleet,
        objects::{self, CLUSTER_QUEUE, LOCAL_QUEUE, counters_gate, stack},
        rig::{quotas, text},
    },
};

pub async fn install(plane: &ControlPlane) {
    show::step("A Managed stack, and no kueue-operator yet");
    plane.apply(&stack(json!({}))).await;
    show::decision(plane, "kueue/cluster", "Withheld/KueueOperatorNotInstalled").await;

    show::step("kueue-operator 1.1 is installed");
    plane.install_silent_kueue_operator(1).await;
    show::decision(plane, "framework/TrainJob", "Withheld/VersionTooOld").await;
    show::kueue(plane).await;
    show::ready(plane, "False/NotReported").await;

    show::step("Kueue starts, and kueue-operator reports it available");
    plane.report_kueue(&[("Available", "True")]).await;
    show::ready(plane, "True/InStep").await;
}

pub async fn upgrade(plane: &ControlPlane) {
    show::step("It is upgraded to 1.2");
    plane.install_silent_kueue_operator(2).await;
    show::decision(plane, "framework/TrainJob", "Enabled/Default").await;
    show::kueue(plane).await;
}

pub async fn map_devices(plane: &ControlPlane) {
    show::step("The stack asks to charge GPUs by memory, and 1.4 arrives");
    plane
        .set_stack(&stack(json!({"dra": {"deviceClassMappings": [objects::gpu_memory_mapping()]}})))
        .await;
    plane.install_silent_kueue_operator(4).await;
    show::decision(plane, "mapping/gpu.memory", "Fallback/CountersUnsupported").await;
    show::kueue(plane).await;

    show::step("The feature gate is turned on");
    plane.apply(&counters_gate(true)).await;
    show::decision(plane, "mapping/gpu.memory", "Enabled/Requested").await;
    show::kueue(plane).await;
}

pub async fn keep_queues(plane: &ControlPlane) {
    show::step("Two nodes and a network driver arrive");
    let offering = |gpus: u32| json!({"cpu": "15500m", "memory": "64Gi", "ephemeral-storage": "100Gi", "nvidia.com/gpu": gpus});
    let models = [("a", 0, "Example"), ("b", 4, "Tesla-T4")];
    let node = |(name, gpus, model)| {
        fleet::labelled(objects::node(name, offering(gpus)), fleet::MODEL, model)
    };
    plane.apply_all(&models.map(node)).await;
    plane
        .apply_all(&[
            objects::partitioned_slice("a", "gpu.example.com"),
            objects::slice("b", "dra.net", 2),
        ])
        .await;
    plane.apply_all(&["gpu.example.com", "dra.net"].map(objects::driver_class)).await;
    show::decision(plane, "deviceclass/dra.net", "Enabled/Discovered").await;
    show::kueue(plane).await;

    show::step("autoCreateQueues is set, and the namespace team is labelled");
    plane.install_crds(&fleet::kueue_crds("v1beta2")).await;
    let dra = json!({"deviceClassMappings": [objects::gpu_memory_mapping()]});
    plane
        .apply_all(&[
            stack(json!({"dra": dra, "autoCreateQueues": true})),
            objects::managed_namespace("team"),
        ])
        .await;
    let local = plane.wait_for(LOCAL_QUEUE, "team/default", |queue| !queue.is_null()).await;
    for ((flavor, resource), amount) in quotas(&plane.get(CLUSTER_QUEUE, "default").await) {
        show::line("quota", format!("{flavor:<20}{resource:<19}{amount}"));
    }
    show::line(
        "LocalQueue",
        format!("team/default feeds ClusterQueue {}", text(&local["spec"]["clusterQueue"])),
    );
}
