//! `queue-steward usage`, from files.

use serde_json::{Value, json};

use super::{
    hardware::{GPU, MODEL, gpus, gpus_in},
    teams::{held, teams},
    world::{World, in_both_versions},
};
use crate::support::{
    objects::{counter_mapping, driver_class, object, partitioned_slice, slice},
    rig::{find, items},
};

fn usage(world: &World) -> Value {
    world.command("usage", &["-o", "json"]).json()
}

fn fields(row: &Value, names: &[&str]) -> Value {
    names.iter().map(|name| row[name].clone()).collect()
}

/// Of 12 GPUs, 5 are queued work's, 1 is taken outside Kueue, and 4 are on a cordoned node.
fn morning(world: &mut World) -> &mut World {
    world.two_gpu_nodes().node("c", gpus(4)).label("Node/c", MODEL, "A100");
    world.spec("Node/c", json!({"unschedulable": true})).kueue(&["BatchJob"]);
    world.job_on("a", "first", 3).job_on("b", "second", 2).pod_on("a", "outside", 1);
    let created = json!({"metadata": {"creationTimestamp": "2020-01-01T00:00:00Z"}});
    world.job("train", gpus(4)).edit("Workload/train", created)
}

#[test]
fn every_accelerator_is_used_outside_unavailable_or_idle() {
    in_both_versions(|world| {
        let usage = usage(morning(world));

        let names = [
            "hardware",
            "quota",
            "reserved",
            "outsideKueue",
            "unavailable",
            "idle",
            "stranded",
            "largestPod",
        ];
        let row = &usage["flavors"][0];
        assert_eq!(fields(row, &names), json!(["12", "8", "5", "1", "4", "2", "2", "2"]));
        assert_eq!(
            fields(find(&row["models"], "model", "A100"), &["hardware", "unavailable"]),
            json!(["4", "4"])
        );
        let waiting = &usage["waiting"][0];
        assert_eq!(
            fields(waiting, &["queue", "workloads", "requests"]),
            json!(["shared", 1, gpus(4)])
        );
        assert!(waiting["oldestSeconds"].as_u64() > Some(365 * 86_400), "{waiting}");
        assert_eq!(usage["warnings"], json!([]));
    });
}

#[test]
fn the_text_is_one_plain_screen_however_long_the_names() {
    let world = &mut World::new("v1beta2");
    let text = morning(world).command("usage", &[]).stdout;
    let expected = "\
FLAVOR            TOTAL  QUOTA  USED  OUTSIDE  DOWN  IDLE  STRANDED  MAX POD
nvidia.com/gpu
  default-flavor     12      8     5        1     4     2         2        2  █████▒xxxx░░
    A100              4            0        0     4     0         0        0  xxxxxxxxxxxx
    H100-80GB         8            5        1     0     2         2        2  ████████▒░░░
";
    assert!(text.starts_with(expected) && text.contains("job/train in team"), "{text}");

    for number in 0..60 {
        let name = format!("{}-{number}", "long".repeat(14));
        world.add_queued("ResourceFlavor", &name, json!({"spec": {"nodeLabels": {"pool": name}}}));
        world.add_queued(
            "ClusterQueue",
            &name,
            json!({"spec": {"resourceGroups": gpus_in(&[(&name, 1)])}}),
        );
    }
    let text = world.command("usage", &[]).stdout;
    assert!(
        text.lines().all(|line| line.chars().count() <= 100) && !text.contains('\u{1b}'),
        "{text}"
    );
    assert!(
        text.matches("nvidia.com/gpu ").count() > 60 && text.contains("more are in -o json"),
        "{text}"
    );
}

#[test]
fn each_team_is_shown_against_its_share_and_a_namespace_sees_its_own_queues() {
    in_both_versions(|world| {
        held(held(teams(world, "Any"), "vision", 7), "speech", 1);
        world.spec("Workload/speech-work", json!({"queueName": "other"}));
        world.edit("Workload/speech-work", json!({"metadata": {"namespace": "elsewhere"}}));

        let row = find(&usage(world)["queues"], "queue", "vision").clone();
        assert_eq!(
            fields(&row, &["share", "quota", "reserved", "borrowed"]),
            json!(["50%", "4", "7", "3"])
        );
        let own = world.command("usage", &["-n", "team", "-o", "json"]).json();
        assert_eq!(own["queues"], json!([row]));
        assert_eq!(
            own["holders"],
            json!([{"object": "job/vision-work", "queue": "vision", "reserved": gpus(7)}])
        );
    });
}

#[test]
fn quota_beyond_the_hardware_and_admitted_work_that_does_not_run_are_warned_of() {
    in_both_versions(|world| {
        world.two_gpu_nodes().remove("Node/b").unplaced_job("giant", 6).job_on("a", "fine", 1);

        let usage = usage(world);
        let reasons =
            Value::from_iter(items(&usage["warnings"]).iter().map(|it| it["reason"].clone()));
        assert_eq!(reasons, json!(["Overcommitted", "AdmittedNotRunning"]), "{usage:#}");
        assert!(usage["warnings"][1]["message"].to_string().contains("job/giant"));
    });
}

#[test]
fn what_was_not_read_is_null_and_never_zero() {
    let world = &mut World::new("v1beta2");
    let names = ["hardware", "reserved", "idle"];
    assert_eq!(
        fields(&usage(morning(world).remove("Pod/"))["flavors"][0], &names),
        json!(["12", "5", null])
    );
    let without_nodes = usage(world.remove("Node/"));
    assert_eq!(fields(&without_nodes["flavors"][0], &names), json!([null, "5", null]));
    assert_eq!(without_nodes["warnings"], json!([]));
    assert_eq!(without_nodes["unseen"]["Node"], "not in the input");
}

#[test]
fn devices_and_counters_are_counted_under_their_mappings_name() {
    const DRIVER: &str = "gpu.example.com";
    let whole = json!({"name": GPU, "deviceClassNames": [DRIVER]});
    for (mapping, slice, device, expected) in [
        (whole, slice("a", DRIVER, 4), "device-0", ["4", "1", "3"]),
        (
            counter_mapping(GPU, DRIVER, "true"),
            partitioned_slice("a", DRIVER),
            "half-0",
            ["80Gi", "40Gi", "40Gi"],
        ),
    ] {
        let world = &mut World::new("v1beta2");
        world.two_gpu_nodes().remove("Node/").node("a", json!({"cpu": "8"})).pod_on("a", "user", 0);
        world.kueue(&["BatchJob"]).add(driver_class(DRIVER)).add(slice);
        world.spec(
            "Kueue/cluster",
            json!({"config": {"resources": {"deviceClassMappings": [mapping]}}}),
        );
        let results = json!([{"request": "gpu", "driver": DRIVER, "pool": "a", "device": device}]);
        let claim = json!({
            "spec": {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": DRIVER}}]}},
            "status": {"allocation": {"devices": {"results": results}}, "reservedFor": [{"resource": "pods", "name": "user"}]},
        });
        world.add(object(("resource.k8s.io/v1", "ResourceClaim"), "team/gpu", claim));

        assert_eq!(
            fields(&usage(world)["flavors"][0], &["hardware", "outsideKueue", "idle"]),
            json!(expected)
        );
    }
}

#[test]
fn in_csv_a_name_that_looks_like_a_formula_stays_text() {
    let world = &mut World::new("v1beta2");
    let groups = gpus_in(&[("@flavor", 2), ("-1,\"x\"", 3)]);
    world.remove("ClusterQueue/").add_queued(
        "ClusterQueue",
        "=1+1",
        json!({"spec": {"resourceGroups": groups}}),
    );
    let expected = "\
queue,flavor,resource,quota,reserved,borrowed
'=1+1,\"'-1,\"\"x\"\"\",nvidia.com/gpu,3,0,0
'=1+1,'@flavor,nvidia.com/gpu,2,0,0
";
    assert_eq!(world.command("usage", &["-o", "csv"]).stdout, expected);
}

#[test]
fn a_flavor_that_selects_only_the_os_has_the_nodes_that_no_other_names() {
    let (world, os) = (&mut World::new("v1beta2"), "kubernetes.io/os");
    world.two_gpu_nodes().node("c", gpus(1));
    for node in ["Node/a", "Node/b", "Node/c"] {
        world.label(node, os, "linux");
    }
    let groups = gpus_in(&[("default-flavor", 1), ("h100", 8)]);
    world
        .spec("ResourceFlavor/default-flavor", json!({"nodeLabels": {os: "linux"}}))
        .add_queued("ResourceFlavor", "h100", json!({"spec": {"nodeLabels": {MODEL: "H100-80GB"}}}))
        .spec("ClusterQueue/shared", json!({"resourceGroups": groups}));

    let usage = usage(world);

    let hardware = |flavor| &find(&usage["flavors"], "flavor", flavor)["hardware"];
    assert_eq!([hardware("default-flavor"), hardware("h100")], ["1", "8"]);
}
