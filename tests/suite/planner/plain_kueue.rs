//! A Kueue that kueue-operator does not run.

use queue_steward::client::yaml;
use serde_json::{Value, json};

use super::world::{World, world};
use crate::support::{
    objects::{
        self, CLUSTER_QUEUE, DEPLOYMENT, LOCAL_QUEUE, NAMESPACE, driver_class, managed_namespace,
        object, old_namespace, running_job, slice,
    },
    plain_kueue::{MANAGER, USUAL_FRAMEWORKS, by_helm, config_file, config_map, manager},
    rig::{condition, message, quota, verdict},
};

const PREFIX: &str = "kueue-system/kueue";
const GPU: &str = "gpu.example.com";
const GPU_CLASS: &str = "deviceclass/gpu.example.com";
const MAPPED: &str =
    "resources:\n  deviceClassMappings:\n  - {name: gpu, deviceClassNames: [gpu.example.com]}\n";
const BY_LABEL: &str = "managedJobsNamespaceSelector: {matchLabels: {batch: 'on'}}\n";

pub fn plain(version: &str, settings: &str) -> World {
    let api = if version < "0.15" { "v1beta1" } else { "v1beta2" };
    World::default()
        .with(manager(PREFIX, &format!(":v{version}")))
        .with(config_map(PREFIX, &config_file(api, settings)))
        .with(objects::node("a", json!({"cpu": "4"})))
        .asking(json!({"autoCreateQueues": true}))
}

fn with_gpus(world: World) -> World {
    world.with(driver_class(GPU)).with(slice("a", GPU, 4))
}

pub fn printed(world: &World) -> String {
    world.plan().kueue_config.unwrap().unwrap().text
}

pub fn parsed(text: &str) -> Value {
    yaml::first_document(text).unwrap().unwrap()
}

fn quota_of(world: &World, resource: &str) -> String {
    quota(world.clone().applied().get(CLUSTER_QUEUE, "default"), resource)
}

fn gets_queue(world: &World) -> bool {
    !world.clone().applied().get(LOCAL_QUEUE, "team/default").is_null()
}

#[test]
fn a_deployment_counts_as_kueue_and_only_queues_are_written() {
    for (version, api) in [("0.12.0", "v1beta1"), ("0.14.8", "v1beta1"), ("0.19.2", "v1beta2")] {
        let world = plain(version, "").with(managed_namespace("team"));

        let plan = world.plan();

        let written: Vec<_> = plan.changes().map(|it| it.content.api_version()).collect();
        assert_eq!(written, vec![format!("kueue.x-k8s.io/{api}"); 3], "{version}");
        let kueue = &plan.operators[0];
        assert_eq!(
            [&kueue.name, &kueue.version, &kueue.namespace],
            ["kueue", version, "kueue-system"]
        );
        assert_eq!(plan.frameworks, ["BatchJob"]);
        assert_eq!(condition(&world.report(), "Ready"), "True/InStep");
    }
}

#[test]
fn kueue_0_11_is_too_old_for_anything() {
    let world = plain("0.11.9", "");

    assert_eq!(condition(&world.report(), "Ready"), "False/VersionTooOld");
    assert_eq!(world.plan().changes().count(), 0);
}

#[test]
fn the_deployment_of_kueue_operator_is_not_a_second_kueue() {
    let mut operand = manager("openshift-kueue-operator/kueue", ":v0.18.0");
    operand["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "kueue.openshift.io/v1", "kind": "Kueue", "name": "cluster"}]);

    assert_eq!(world(4).with(operand).report(), world(4).report());
}

#[test]
fn the_deployments_state_is_kueue_available() {
    let stuck = json!([{"type": "Progressing", "status": "False", "message": "too slow"}]);
    let states = [
        (json!({"status": null}), "Unknown/NotReported"),
        (json!({"status": {"availableReplicas": 0, "readyReplicas": 0}}), "False/KueueUnavailable"),
        (json!({"spec": {"replicas": 0}}), "False/KueueUnavailable"),
        (json!({"status": {"conditions": stuck}}), "False/KueueDegraded"),
    ];
    for (patch, expected) in states {
        let world =
            plain("0.19.2", "").edit(DEPLOYMENT, MANAGER, |it| json_patch::merge(it, &patch));

        assert_eq!(condition(&world.report(), "KueueAvailable"), expected, "{patch}");
    }
}

#[test]
fn what_the_configuration_lacks_is_drift_and_has_no_quota_until_it_is_there() {
    let lacking = with_gpus(plain("0.19.2", ""));
    let mended = lacking.clone().with(config_map(PREFIX, &printed(&lacking)));

    for subject in ["kueue/cluster", "framework/Deployment", GPU_CLASS] {
        assert_eq!(verdict(&lacking.report(), subject), "Conflict/Drift", "{subject}");
    }
    assert_eq!([quota_of(&lacking, GPU), quota_of(&mended, GPU)], ["", "4"]);
    assert!(!mended.report().to_string().contains("Drift"));
    assert_eq!(printed(&mended), printed(&lacking));
}

#[test]
fn a_framework_is_drift_only_once_its_crd_is_installed() {
    let stock = plain("0.19.2", &USUAL_FRAMEWORKS.replace("  - kubeflow.org/pytorchjob\n", ""));
    let installed = stock.clone().with_crd("kubeflow.org", "PyTorchJob");

    assert_eq!(condition(&stock.report(), "KueueConfigured"), "True/InStep");
    assert!(stock.plan().harmless.contains("framework/PyTorchJob"));
    assert!(!printed(&stock).contains("pytorchjob"));
    assert_eq!(verdict(&installed.report(), "framework/PyTorchJob"), "Conflict/Drift");
}

#[test]
fn a_framework_that_was_asked_for_keeps_ready_false_until_kueue_has_it() {
    let world =
        plain("0.19.2", USUAL_FRAMEWORKS).asking(json!({"frameworks": {"enable": ["JobSet"]}}));

    assert_eq!(condition(&world.report(), "Ready"), "False/Drift");
    assert!(printed(&world).ends_with("trainjob\n  - jobset.x-k8s.io/jobset\n"));
}

#[test]
fn only_what_this_kueue_starts_with_is_added() {
    let all =
        json!({"frameworks": {"enable": ["TrainJob", "RayService", "SparkApplication", "JaxJob"]}});
    let external = "integrations: {externalFrameworks: [RayService.v1.ray.io]}\n";
    let cases = [
        ("0.12.0", "", "jaxjob"),
        ("0.16.0", "", "trainjob jaxjob"),
        ("0.17.0", "", "trainjob rayservice jaxjob"),
        ("0.17.0", external, "trainjob jaxjob"),
        (
            "0.19.2",
            "featureGates: {SparkApplicationIntegration: true}\n",
            "trainjob rayservice sparkapplication jaxjob",
        ),
    ];
    for (version, settings, expected) in cases {
        let text = printed(&plain(version, settings).asking(all.clone()));

        let names = ["trainjob", "rayservice", "sparkapplication", "jaxjob"];
        let added: Vec<_> = names.into_iter().filter(|name| text.contains(name)).collect();
        assert_eq!(added.join(" "), expected, "{version} {settings}");
        assert_eq!(parsed(&text)["integrations"]["frameworks"][0], "batch/job");
    }
}

#[test]
fn mappings_count_only_behind_their_gate_whether_it_is_in_the_file_or_a_flag() {
    let gate = "featureGates: {DynamicResourceAllocation: true}\n";
    let off = with_gpus(plain("0.14.8", MAPPED));
    let in_file = with_gpus(plain("0.14.8", &format!("{MAPPED}{gate}")));
    let by_flag = off.clone().edit(DEPLOYMENT, MANAGER, |it| {
        let args = &mut it["spec"]["template"]["spec"]["containers"][0]["args"];
        args.as_array_mut()
            .unwrap()
            .push("--feature-gates=A=false,DynamicResourceAllocation=true".into());
    });

    assert_eq!([&off, &in_file, &by_flag].map(|it| quota_of(it, "gpu")), ["", "4", "4"]);
    assert!(message(&off.report(), GPU_CLASS).contains("DynamicResourceAllocation"));
    assert_eq!(parsed(&printed(&off))["resources"], parsed(MAPPED)["resources"]);
}

#[test]
fn a_counter_is_printed_from_0_19_and_falls_back_before() {
    let asked = json!({"dra": {"deviceClassMappings": [objects::gpu_memory_mapping()]}});
    let mappings = |version| {
        let world = with_gpus(plain(version, "")).asking(asked.clone());
        parsed(&printed(&world))["resources"]["deviceClassMappings"].clone()
    };
    let selector = json!({"cel": {"expression": "device.driver == 'gpu.example.com'"}});
    let source = json!({"counter": {"name": "memory", "driver": GPU, "deviceSelector": selector}});

    assert_eq!(mappings("0.18.0"), json!([{"name": "gpu", "deviceClassNames": [GPU]}]));
    assert_eq!(mappings("0.19.0")[0]["sources"], json!([source]));
}

#[test]
fn every_line_of_the_file_is_kept() {
    let files = [
        "# ours\nintegrations:\n  frameworks: # sorted\n  - \"batch/job\"\n  # - pod\n  labelKeysToCopy: [a]\nleaderElection: {leaderElect: yes}\n",
        "resources:\n    excludeResourcePrefixes:\n        - a\nintegrations:\n    frameworks:\n        - batch/job",
        "integrations:\r\n  frameworks:\r\n    - batch/job\r\n",
        "#integrations:\n",
    ];
    for settings in files {
        let text = printed(&with_gpus(plain("0.19.2", settings)));

        let mut lines = text.lines();
        assert!(settings.lines().all(|old| lines.any(|new| new == old)), "{text}");
        assert_eq!(parsed(&text)["integrations"]["frameworks"][1], "deployment", "{text}");
        assert_eq!(parsed(&text)["resources"]["deviceClassMappings"][0]["name"], GPU, "{text}");
    }
}

#[test]
fn a_file_in_flow_style_keeps_its_values() {
    let text = printed(&plain(
        "0.19.2",
        "integrations: {frameworks: [pod, example.com/new]}\nwebhook: {port: 1}\n",
    ));

    let file = parsed(&text);
    let frameworks = file["integrations"]["frameworks"].as_array().unwrap();
    assert_eq!(frameworks[..3], ["pod", "example.com/new", "batch/job"]);
    assert_eq!(file["webhook"]["port"], 1);
}

#[test]
fn an_image_by_digest_is_named_and_nothing_new_is_counted_on() {
    let by_digest = manager(PREFIX, "@sha256:4f2a");
    let unknown = with_gpus(plain("0.19.2", "")).with(by_digest.clone());
    let labelled = unknown.clone().with(by_helm(by_digest, "kueue", "0.19.2"));

    let report = unknown.report();
    assert_eq!(verdict(&report, "kueue/version"), "Withheld/VersionUnknown");
    assert!(message(&report, "kueue/version").contains("kueue@sha256:4f2a"));
    assert_eq!(verdict(&report, GPU_CLASS), "Withheld/VersionUnknown");
    assert_eq!(unknown.plan().operators[0].version, "unknown");
    assert_eq!(quota_of(&unknown, "cpu"), "4");
    assert_eq!(verdict(&labelled.report(), GPU_CLASS), "Conflict/Drift");
}

#[test]
fn two_kueues_are_named_and_nothing_is_written_until_one_is_stopped() {
    let two = plain("0.19.2", "").with(manager("batch/batch-kueue", ":v0.18.0"));
    let second = "batch/batch-kueue-controller-manager";
    let one = two.clone().edit(DEPLOYMENT, second, |it| it["spec"]["replicas"] = json!(0));

    assert_eq!(condition(&two.report(), "Ready"), "False/MultipleKueues");
    let said = message(&two.report(), "kueue/cluster");
    assert!(said.contains(MANAGER) && said.contains(second), "{said}");
    assert_eq!(two.plan().changes().count(), 0);
    assert_eq!(one.report(), plain("0.19.2", "").report());
}

#[test]
fn a_kueue_beside_kueue_operators_is_named() {
    let both = world(4).applied().with(manager(PREFIX, ":v0.19.2"));

    assert_eq!(verdict(&both.report(), "kueue/cluster"), "Conflict/MultipleKueues");
    assert_eq!(both.plan().changes().count(), 0);
}

#[test]
fn a_configuration_that_does_not_parse_is_named_and_quota_stays() {
    let good = with_gpus(plain("0.19.2", MAPPED)).applied();
    let bad =
        ["a: [", "", "apiVersion: v1", &config_file("v1beta2", "integrations: {frameworks: 3}")]
            .map(|text| config_map(PREFIX, text));
    for map in bad {
        let world = good.clone().with(map);

        assert_eq!(condition(&world.report(), "Ready"), "False/InvalidKueueConfig");
        assert!(
            message(&world.report(), "kueue/cluster").contains("kueue-system/kueue-manager-config")
        );
        assert_eq!(world.plan().changes().count(), 0);
        assert!(world.plan().kueue_config.unwrap().is_err());
    }
}

#[test]
fn with_an_unknown_configuration_every_framework_counts_as_on() {
    let known = plain("0.19.2", "")
        .with(managed_namespace("team"))
        .with(objects::deployment("team/web", 1));
    let unknown = known.clone().with(config_map(PREFIX, "a: ["));

    assert!(gets_queue(&known), "Kueue does not take Deployments");
    assert!(!gets_queue(&unknown));
    assert_eq!(quota_of(&unknown, "cpu"), "4");
}

#[test]
fn a_framework_is_held_back_only_for_work_that_kueue_would_take() {
    let namespace = |labels| object(NAMESPACE, "team", json!({"metadata": {"labels": labels}}));
    let mut unlabelled = running_job("team/job");
    unlabelled["metadata"]["labels"] = json!({});
    let all = "manageJobsWithoutQueueName: true\n";
    let cases = [
        ("0.19.2", "", json!({}), running_job("team/job"), true),
        ("0.19.2", "", json!({}), running_job("kube-system/job"), false),
        (
            "0.19.2",
            BY_LABEL,
            json!({"kueue.openshift.io/managed": "true"}),
            running_job("team/job"),
            false,
        ),
        ("0.19.2", BY_LABEL, json!({"batch": "on"}), running_job("team/job"), true),
        ("0.14.8", BY_LABEL, json!({}), running_job("team/job"), true),
        ("0.19.2", "", json!({}), unlabelled.clone(), false),
        ("0.19.2", all, json!({}), unlabelled, true),
    ];
    for (version, settings, labels, job, held) in cases {
        let settings = format!("{settings}integrations:\n  frameworks:\n  - pod\n");
        let world = plain(version, &settings).with(namespace(labels)).with(job);

        let expected = if held { "Withheld/WouldDisrupt" } else { "Conflict/Drift" };
        assert_eq!(
            verdict(&world.report(), "framework/BatchJob"),
            expected,
            "{version} {settings}"
        );
        assert_eq!(printed(&world).contains("batch/job"), !held);
    }
}

#[test]
fn our_label_is_guarded_only_where_kueues_selector_reads_it() {
    let by_our_label =
        "managedJobsNamespaceSelector: {matchLabels: {kueue.openshift.io/managed: 'true'}}\n";
    for (settings, expected) in
        [("", "/"), (BY_LABEL, "/"), (by_our_label, "Withheld/WouldDisrupt")]
    {
        let world =
            plain("0.19.2", settings).with(old_namespace("team")).with(running_job("team/job"));

        assert_eq!(verdict(&world.report(), "namespace/team"), expected, "{settings}");
    }
}

#[test]
fn a_labelled_namespace_outside_the_selector_gets_a_queue_unless_that_would_strand_jobs() {
    let outside = |version| plain(version, BY_LABEL).with(managed_namespace("team"));
    let by_chart = by_helm(manager(PREFIX, ":v0.18.0"), "kueue", "0.18.0");

    assert_eq!(
        verdict(&outside("0.19.2").report(), "namespace/team"),
        "Conflict/NamespaceNotSelected"
    );
    assert!(gets_queue(&outside("0.19.2")) && gets_queue(&outside("0.14.8")));
    assert!(!gets_queue(&outside("0.18.0")));
    assert!(gets_queue(&outside("0.18.0").with(by_chart)));
}

#[test]
fn admin_groups_are_not_bound_to_a_role_that_the_release_lacks() {
    let world = World::default()
        .with(by_helm(manager("batch/batch-kueue", ":v0.19.2"), "batch", "0.19.2"))
        .with(config_map("batch/batch-kueue", &config_file("v1beta2", "")))
        .asking(json!({"adminGroups": ["ops"]}));

    assert!(
        message(&world.report(), "admingroup/ops")
            .contains("--clusterrole=batch-kueue-batch-admin-role")
    );
    assert_eq!(world.plan().changes().count(), 0);
    assert_eq!(
        world.plan().kueue_config.unwrap().unwrap().command,
        "Then run: helm upgrade batch oci://registry.k8s.io/kueue/charts/kueue --version 0.19.2 -n batch \
         --reuse-values --set-file managerConfig.controllerManagerConfigYaml=kueue-config.yaml"
    );
}
