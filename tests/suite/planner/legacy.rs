use serde_json::{Value, json};

use super::world::{World, world};
use crate::support::{
    objects::{self, legacy_config},
    rig::{condition, frameworks, items, mappings, message, names, text, verdict},
};

const V1BETA2: &str = "apiVersion: config.kueue.x-k8s.io/v1beta2\n";

fn carrying(minor: u32, file: &str) -> World {
    world(minor)
        .asking(json!({"legacyConfig": {"namespace": "odh"}}))
        .with(legacy_config("odh", file))
}

fn config(world: World) -> Value {
    world.applied().kueue()["spec"]["config"].clone()
}

fn withheld(world: &World) -> Vec<String> {
    let report = world.report();
    let withheld =
        items(&report["decisions"]).iter().filter(|decision| decision["outcome"] == "Withheld");
    withheld
        .filter_map(|decision| Some(text(&decision["subject"]).strip_prefix("legacy/")?.to_owned()))
        .collect()
}

#[test]
fn each_config_api_keeps_its_own_defaults() {
    let gang = |file: &str| config(carrying(5, file))["gangScheduling"].clone();
    let by_workload =
        |admission| json!({"policy": "ByWorkload", "byWorkload": {"admission": admission}});
    let mut five_minutes = by_workload("Sequential");
    five_minutes["byWorkload"]["timeoutSeconds"] = 300.into();

    assert_eq!(gang("waitForPodsReady: {enable: true}"), five_minutes);
    assert_eq!(gang("waitForPodsReady: {timeout: 5m}"), json!({"policy": "None"}));
    assert_eq!(gang(&format!("{V1BETA2}waitForPodsReady: {{}}")), by_workload("Parallel"));
    assert_eq!(
        config(carrying(5, &format!("{V1BETA2}fairSharing: {{}}")))["preemption"]["preemptionPolicy"],
        "FairSharing"
    );
}

#[test]
fn a_file_without_wait_for_pods_ready_keeps_it_off() {
    let gated = format!(
        "{V1BETA2}waitForPodsReady: {{timeout: 1m}}\nfeatureGates: {{DisableWaitForPodsReady: true}}"
    );
    for file in ["", "fairSharing: {enable: true}", V1BETA2, &gated] {
        assert_eq!(
            config(carrying(5, file))["gangScheduling"],
            json!({"policy": "None"}),
            "{file}"
        );
    }
    assert_eq!(config(world(5))["gangScheduling"], Value::Null);
}

#[test]
fn a_default_that_the_release_shares_is_not_written() {
    let waiting = carrying(4, "waitForPodsReady: {enable: true}");

    assert_eq!(config(carrying(4, ""))["gangScheduling"], Value::Null);
    assert_eq!(withheld(&waiting), [""; 0]);
    assert_eq!(config(waiting)["gangScheduling"]["byWorkload"], json!({"admission": "Sequential"}));
}

#[test]
fn what_the_file_leaves_out_gives_way_to_someone_elses_choice() {
    let gang = json!({"policy": "ByWorkload", "byWorkload": {"admission": "Sequential", "timeoutSeconds": 60}});
    let theirs = json!({"integrations": {"frameworks": ["Pod"]}, "gangScheduling": gang});
    for file in ["", "waitForPodsReady: {enable: true}"] {
        let world = carrying(5, file).written_by("argocd", objects::kueue(theirs.clone()));

        let report = world.report();
        assert!(
            items(&report["decisions"]).iter().all(|it| it["outcome"] != "Conflict"),
            "{report}"
        );
        assert_eq!(config(world)["gangScheduling"], gang);
    }
}

#[test]
fn a_setting_waits_for_the_release_that_has_it() {
    let file = "waitForPodsReady: {enable: true, timeout: 1h30m}\nadmissionFairSharing: {usageHalfLifeTime: 1m}";

    assert_eq!(
        withheld(&carrying(3, file)),
        [
            "admissionFairSharing",
            "admissionFairSharing.usageHalfLifeTime",
            "waitForPodsReady.timeout"
        ]
    );
    assert_eq!(withheld(&carrying(4, file)), ["waitForPodsReady.timeout"]);
    assert_eq!(config(carrying(5, file))["gangScheduling"]["byWorkload"]["timeoutSeconds"], 5400);
}

#[test]
fn an_entry_that_the_crd_would_refuse_withholds_only_itself() {
    let file = "
        waitForPodsReady: {enable: true, timeout: 5s}
        featureGates: {TopologyAwareScheduling: true}
        metrics: {bindAddress: ':8080'}
        integrations:
          labelKeysToCopy: [team, example.com/Cost_Center]
          externalFrameworks: [PipelineRun.v1.tekton.dev, TaskRun.v1.tekton.dev, Absent.v1.example.com, nonsense]";
    let world = carrying(5, file).with_crd("tekton.dev", "PipelineRun");

    assert_eq!(
        withheld(&world),
        [
            "featureGates.TopologyAwareScheduling",
            "integrations.externalFrameworks.Absent.v1.example.com",
            "integrations.externalFrameworks.TaskRun.v1.tekton.dev",
            "integrations.externalFrameworks.nonsense",
            "integrations.labelKeysToCopy.example.com/Cost_Center",
            "waitForPodsReady.timeout",
        ]
    );
    assert!(
        message(
            &world.report(),
            "legacy/integrations.externalFrameworks.PipelineRun.v1.tekton.dev"
        )
        .contains("plural")
    );
    let integrations = &config(world)["integrations"];
    assert_eq!(integrations["labelKeysToCopy"], json!([{"key": "team"}]));
    assert_eq!(
        integrations["externalFrameworks"],
        json!([{"group": "tekton.dev", "resource": "pipelineruns", "version": "v1"}])
    );
}

#[test]
fn its_frameworks_and_mappings_count_as_asked_for() {
    let file = "integrations: {frameworks: [kubeflow.org/mpijob]}\nresources: {deviceClassMappings: [{name: gpu, deviceClassNames: [a.io]}]}";
    let world = carrying(5, file).applied();

    assert!(frameworks(world.kueue()).contains("MPIJob"));
    assert_eq!(mappings(world.kueue()), names("gpu=a.io"));
}

#[test]
fn a_file_as_people_save_it_gives_the_same_result() {
    let clean = config(carrying(5, "fairSharing:\n  enable: true\n"));

    assert_eq!(clean["preemption"]["preemptionPolicy"], "FairSharing");
    assert_eq!(
        config(carrying(
            5,
            "\u{feff}# ours\r\n---\r\n---\r\nintegrations:\r\nfairSharing:\r\n  enable: true\r\n---\r\n"
        )),
        clean
    );
    assert_eq!(condition(&carrying(5, "").report(), "Ready"), "True/InStep");
}

#[test]
fn an_invalid_file_names_its_line_and_creates_nothing() {
    for (file, line) in [
        ("a: 1\nb: [\n", "line 3"),
        ("a: 1\nfairSharing:\n  enable: maybe\n", "line 3"),
        ("waitForPodsReady:\n  timeout: soon", "line 2"),
    ] {
        let report = carrying(5, file).report();

        assert_eq!(report["objects"], json!([]));
        assert_eq!(condition(&report, "Ready"), "False/InvalidLegacyConfig");
        assert!(message(&report, "legacy/kueue-manager-config").contains(line), "{report}");
    }
}

#[test]
fn someone_elses_policy_wins_and_takes_its_section_with_it() {
    let theirs = objects::kueue(
        json!({"integrations": {"frameworks": ["Pod"]}, "gangScheduling": {"policy": "None"}}),
    );
    let world =
        carrying(5, "waitForPodsReady: {enable: true, timeout: 1m}").written_by("argocd", theirs);

    assert_eq!(verdict(&world.report(), "legacy/waitForPodsReady"), "Conflict/OwnedByOther");
    assert_eq!(config(world)["gangScheduling"], json!({"policy": "None"}));
}

#[test]
fn stored_annotations_of_the_first_release_still_open() {
    let mut kueue = objects::kueue(json!({"integrations": {"frameworks": ["Pod", "TFJob"]}}));
    kueue["metadata"]["annotations"] = json!({
        "queue-steward.io/origins": r#"{"requestedFrameworks":["TFJob"]}"#,
        "queue-steward.io/legacy-config": r#"{"frameworks":["MPIJob"],"settings":[{"from":"fairSharing","path":"preemption.preemptionPolicy","value":"FairSharing"}],"mappings":[{"name":"gpu","deviceClassNames":["a.io"]}],"dropped":{"x":"y"}}"#,
    });

    let world = world(5).written_by("queue-steward", kueue).applied();

    assert!(
        frameworks(world.kueue()).contains("MPIJob")
            && !frameworks(world.kueue()).contains("TFJob")
    );
    assert_eq!(world.kueue()["spec"]["config"]["preemption"]["preemptionPolicy"], "FairSharing");
    assert_eq!(world.kueue()["spec"]["config"]["gangScheduling"], json!({"policy": "None"}));
    assert_eq!(
        (mappings(world.kueue()), withheld(&world)),
        (names("gpu=a.io"), vec!["x".to_owned()])
    );
}

#[test]
fn a_broken_file_removes_nothing_even_if_the_last_translation_is_lost() {
    let file = "
        fairSharing: {enable: true}
        integrations: {frameworks: [kubeflow.org/mpijob], labelKeysToCopy: [team]}
        resources: {deviceClassMappings: [{name: gpu, deviceClassNames: [a.io]}]}";
    let forgetful = carrying(5, file).applied().edit(objects::KUEUE, "cluster", |kueue| {
        kueue["metadata"]["annotations"]["queue-steward.io/legacy-config"] = "{".into()
    });

    let report = forgetful.with(legacy_config("odh", "[")).report();

    assert_eq!(report["changes"], json!([]));
    assert_eq!(condition(&report, "Ready"), "False/InvalidLegacyConfig");
}
