//! The commands in decisions, each followed until its decision has gone. Those that hand over a
//! queue or a flavor are followed in `queues.rs`.

use serde_json::{Value, json};

use crate::support::{
    control_plane::{ControlPlane, has_dra},
    fleet::{PRIORITY_CLASS, kueue_crds, namespace, node, sharing},
    objects::{
        self, CLUSTER_QUEUE, CLUSTER_ROLE_BINDING, DEPLOYMENT, JOB, LOCAL_QUEUE, NAMESPACE,
        counter_mapping, legacy_config, object, stack,
    },
    operator::Operator,
    plain_kueue::{MANAGER, USUAL_FRAMEWORKS},
    rig::{mappings, names, verdict},
};

/// Waits until `subject` has the verdict `before`, runs its command, and waits for `after`.
async fn follow(plane: &ControlPlane, subject: &str, before: &str, after: &str) {
    plane.follow_advice(&plane.wait_for_decision(subject, before).await);
    plane.wait_for_decision(subject, after).await;
}

#[tokio::test]
async fn advice_on_other_peoples_objects_works() {
    let plane = ControlPlane::with_kueue_operator(4).await;
    plane.install_crds(&kueue_crds("v1beta2")).await;
    plane.apply_all(&[node("a", "A100", 8), namespace("ml", "vision")]).await;
    let mut config = json!({
        "integrations": {"frameworks": ["BatchJob"]},
        "preemption": {"preemptionPolicy": "Classical"},
    });
    if has_dra() {
        let without_support = counter_mapping("memory", "gpu.example.com", "true");
        config["resources"] = json!({"deviceClassMappings": [without_support]});
    }
    plane.try_create_as("gitops", &objects::kueue(config)).await.unwrap();
    let _operator = Operator::start(&plane, &[]).await;

    if has_dra() {
        on_mappings(&plane).await;
    }
    on_a_setting(&plane).await;
    on_a_binding(&plane).await;
    on_a_namespace(&plane).await;
    on_queues_and_classes(&plane).await;
    beside_the_objects_of_a_plan(&plane).await;
}

async fn on_mappings(plane: &ControlPlane) {
    let ours = json!({"name": "nic", "deviceClassNames": ["nic.example.com"]});
    plane.set_stack(&stack(json!({"dra": {"deviceClassMappings": [ours]}}))).await;
    follow(plane, "mapping/memory", "Conflict/OwnedByOther", "/").await;
    assert_eq!(mappings(&plane.kueue().await), names("nic=nic.example.com"));

    let counter = counter_mapping("nic", "nic.example.com", "true");
    plane.apply(&objects::counters_gate(true)).await;
    plane.apply(&stack(json!({"dra": {"deviceClassMappings": [counter]}}))).await;
    let has_counter = |kueue: &Value| mappings(kueue) == names("nic=nic.example.com:memory");
    plane.wait_for(objects::KUEUE, "cluster", has_counter).await;
    plane.apply(&objects::counters_gate(false)).await;
    follow(plane, "mapping/nic", "Conflict/OwnedByOther", "Withheld/CountersUnsupported").await;
    assert_eq!(mappings(&plane.kueue().await), names(""));
}

async fn on_a_setting(plane: &ControlPlane) {
    let file = "apiVersion: config.kueue.x-k8s.io/v1beta1\nfairSharing: {enable: true}\n";
    plane.apply(&legacy_config("default", file)).await;
    plane.apply(&stack(json!({"legacyConfig": {"namespace": "default"}}))).await;

    plane.follow_advice(
        &plane.wait_for_decision("legacy/fairSharing", "Conflict/OwnedByOther").await,
    );

    let is_fair =
        |kueue: &Value| kueue["spec"]["config"]["preemption"]["preemptionPolicy"] == "FairSharing";
    plane.wait_for(objects::KUEUE, "cluster", is_fair).await;
}

async fn on_a_binding(plane: &ControlPlane) {
    let name = "queue-steward-batch-admins";
    let theirs = format!("kubectl create clusterrolebinding {name} --clusterrole=view --group=old");
    assert!(plane.shell(&theirs).status.success());
    plane.apply(&stack(json!({"adminGroups": ["ops"]}))).await;

    follow(plane, &format!("access/{name}"), "Conflict/OwnedByOther", "/").await;

    plane.wait_for(CLUSTER_ROLE_BINDING, name, |it| it["subjects"][0]["name"] == "ops").await;
}

async fn on_a_namespace(plane: &ControlPlane) {
    plane.apply_all(&[objects::namespace("old"), objects::running_job("old/job")]).await;
    plane.apply(&objects::old_namespace("old")).await;

    follow(plane, "namespace/old", "Withheld/WouldDisrupt", "/").await;

    let labels = &plane.get(NAMESPACE, "old").await["metadata"]["labels"];
    assert_eq!(labels["kueue.openshift.io/managed"], "true");
    plane.delete(JOB, "old/job").await;
}

async fn on_queues_and_classes(plane: &ControlPlane) {
    plane.apply(&object(PRIORITY_CLASS, "urgent", json!({"value": 5}))).await;
    let priorities = json!({"preempt": "Never", "classes": [{"name": "urgent", "value": 9}]});
    let mut settings = json!({"autoCreateQueues": true, "priorities": priorities});
    plane.apply(&stack(settings.clone())).await;
    follow(plane, "priorityclass/urgent", "Conflict/OwnedByOther", "Enabled/InStep").await;
    assert_eq!(plane.get(PRIORITY_CLASS, "urgent").await["value"], 9);

    plane.edit(CLUSTER_QUEUE, "default", &json!({"spec": {"namespaceSelector": null}})).await;
    follow(plane, "clusterqueue/default", "Conflict/NamespaceNotSelected", "Enabled/InStep").await;

    settings["defaultLocalQueueName"] = "main".into();
    plane.apply(&stack(settings)).await;
    follow(plane, "localqueue/ml/default", "Conflict/Drift", "/").await;
    plane.wait_for(LOCAL_QUEUE, "ml/main", |queue| !queue.is_null()).await;
}

/// With the operator stopped, `plan -o yaml` and its remarks move a namespace and drop a class.
async fn beside_the_objects_of_a_plan(plane: &ControlPlane) {
    plane.set_stack(&stack(json!({"managementState": "Removed"}))).await;
    let edited = stack(json!({
        "autoCreateQueues": true,
        "defaultLocalQueueName": "main",
        "sharing": sharing(&[("vision", "50%")]),
        "priorities": {"preempt": "Never"},
    }));
    let edited = plane.scratch.write("stack.json", edited.to_string());
    let plan = |flag| plane.plan(&["--live", "-f", edited.to_str().unwrap(), flag]);

    let printed = plan("-oyaml");
    let run = |start: &str| {
        let line = printed.stderr.lines().find(|line| line.starts_with(start));
        plane.follow_advice(line.unwrap_or_else(|| panic!("{start}: {printed:?}")));
    };
    run("First run");
    plane.follow_advice(&format!(
        "kubectl apply --server-side --field-manager=queue-steward -f {}",
        plane.scratch.write("plan.yaml", &printed.stdout).display()
    ));
    run("Also run");

    assert_eq!(plane.get(LOCAL_QUEUE, "ml/main").await["spec"]["clusterQueue"], "vision");
    let again = plan("--check");
    assert_eq!(again.code, Some(0), "{again:?}");
}

#[tokio::test]
async fn advice_on_the_file_of_a_kueue_from_manifests_works() {
    let plane = ControlPlane::start().await;
    plane.install_steward().await;
    plane.install_plain_kueue("kueue-system/kueue", USUAL_FRAMEWORKS).await;
    let _operator = Operator::start(&plane, &[]).await;
    let frameworks = json!({"enable": ["TFJob"], "disable": ["RayJob"]});
    let status = plane.set_stack(&stack(json!({"frameworks": frameworks}))).await;
    assert_eq!(verdict(&status, "framework/TFJob"), "Conflict/Drift");
    let advice = plane.wait_for_decision("framework/RayJob", "Conflict/OwnedByOther").await;

    let printed = plane.plan(&["-o", "kueue-config"]);
    let (_, command) = advice.split_once("Then run: ").unwrap();
    assert!(printed.stderr.trim_end().ends_with(command), "{printed:?}");
    plane.scratch.write("kueue-config.yaml", printed.stdout.replace("  - ray.io/rayjob\n", ""));
    let followed = plane.shell(&format!("cd {} && {command}", plane.scratch.path("").display()));

    assert!(followed.status.success(), "{followed:?}");
    plane.wait_for_decision("framework/RayJob", "Withheld/DisabledByUser").await;
    plane.wait_for_decision("framework/TFJob", "Enabled/Requested").await;
    assert_eq!(plane.get(DEPLOYMENT, MANAGER).await["metadata"]["generation"], 2, "it restarts");
}
