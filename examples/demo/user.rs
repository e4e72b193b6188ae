//! What somebody who uses the queues sees.

use serde_json::json;

use crate::{
    jobs::{self, Job},
    show,
    support::{control_plane::ControlPlane, notebooks, rig::text, wait::until},
};

pub async fn start_a_notebook(plane: &ControlPlane) {
    show::step("A notebook picks the HardwareProfile one-gpu");
    plane
        .apply(&notebooks::queue_profile(
            "team/one-gpu",
            json!({"cpu": 2, "nvidia.com/gpu": 1}),
            "default",
        ))
        .await;
    let notebook = plane.apply(&notebooks::notebook("team/lab", "one-gpu")).await;
    show::line("labels", &notebook["metadata"]["labels"]);
    show::line("resources", &notebook["spec"]["template"]["spec"]["containers"][0]["resources"]);
}

pub async fn ask_why(plane: &ControlPlane) {
    let job = |name, queue, place| Job { name, queue, gpus: 3, place };
    show::step("A Job misspells its queue");
    jobs::submit(plane, job("team/typo", "defualt", None)).await;
    show::command(plane, "explain job/typo -n team");

    show::step("Two Jobs each ask for three of the four GPUs");
    let place = ("default", "nvidia-gpu-flavor", "b");
    jobs::submit(plane, job("team/first", "default", Some(place))).await;
    jobs::submit(plane, job("team/second", "default", None)).await;
    show::command(plane, "explain job/second -n team");
    let look = async || {
        plane
            .explainers_events()
            .await
            .into_iter()
            .find(|event| event["involvedObject"]["name"] == "second")
    };
    let event = until("the Event", look, Option::is_some).await.unwrap();
    assert_eq!(event["reason"], "WaitingForQuota");
    println!("  $ kubectl describe job/second -n team");
    show::line("event", ["type", "reason", "message"].map(|field| text(&event[field])).join("  "));

    show::step("A Job asks for 800 GPUs");
    jobs::submit(plane, Job { name: "team/giant", queue: "default", gpus: 800, place: None }).await;
    jobs::clear(plane, "team");
}
