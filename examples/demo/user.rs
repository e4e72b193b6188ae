//! What somebody who uses the queues sees.

use serde_json::json;

use crate::{
    jobs::{self, Job},
    show,
    support::{control_plane::ControlPlane, notebooks},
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
    let place = ("default", "tesla-t4", "b");
    jobs::submit(plane, job("team/first", "default", Some(place))).await;
    jobs::submit(plane, job("team/second", "default", None)).await;
    show::command(plane, "explain job/second -n team");
    jobs::clear(plane, "team");
}
