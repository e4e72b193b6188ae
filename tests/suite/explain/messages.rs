//! What `explain` says, word for word. After a rewording, run these with `INSTA_UPDATE=always` and
//! read the diff.

use insta::assert_snapshot;
use serde_json::json;

use super::{
    hardware::{MODEL, gpus},
    teams::{held, teams},
    world::World,
};

fn answer(world: &World) -> String {
    let text = world.run(&["job/train"]).stdout;
    let (findings, _tree) =
        text.split_at(text.find("\n└─").into_iter().chain(text.find("\n├─")).min().unwrap());
    findings.rsplit_once("\n\n").unwrap().0.to_owned()
}

fn two_nodes() -> World {
    let mut world = World::new("v1beta2");
    world.two_gpu_nodes();
    world
}

#[test]
fn jobs_that_can_never_start() {
    let with_spec = |spec| answer(two_nodes().job("train", gpus(1)).pod_spec("train", spec));
    let answers = [
        answer(two_nodes().job_in("mian", "train", gpus(1))),
        answer(two_nodes().job("train", gpus(5))),
        answer(two_nodes().job("train", gpus(4)).pod_set("train", json!({"count": 3}))),
        answer(two_nodes().job("train", json!({"nvidia.com/gpus": "1"}))),
        with_spec(json!({"nodeSelector": {MODEL: "H100-80G"}})),
        answer(two_nodes().unplaced_job("giant", 8).job("train", gpus(1))),
    ];

    assert_snapshot!(answers.join("\n\n"));
}

#[test]
fn jobs_that_wait_for_others() {
    let mut lent = World::new("v1beta2");
    held(teams(&mut lent, "Never"), "speech", 7).job("train", gpus(2));
    let answers = [
        answer(two_nodes().job_on("a", "first", 4).job_on("b", "second", 3).job("train", gpus(2))),
        answer(
            two_nodes().job_on("a", "first", 2).job_on("b", "second", 3).unplaced_job("train", 3),
        ),
        answer(&lent),
    ];

    assert_snapshot!(answers.join("\n\n"));
}

#[test]
fn a_pod_that_a_topology_pinned_against_a_host_port() {
    let mut world = two_nodes();
    world.topology().pod_on("a", "server", 1).unplaced_job("train", 1);
    for pod in ["Pod/server", "Pod/train-0"] {
        world.at(pod)["spec"]["containers"][0]["ports"] =
            json!([{"containerPort": 80, "hostPort": 80}]);
    }
    world.spec("Pod/server", json!({"restartPolicy": "Always"}));
    world.spec("Pod/train-0", json!({"nodeSelector": {"kubernetes.io/hostname": "a"}}));

    assert_snapshot!(answer(&world));
}
