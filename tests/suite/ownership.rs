//! Living with what others have written.

use serde_json::{Value, json};

use crate::{
    support::{
        control_plane::{ControlPlane, OPERATOR},
        crds,
        objects::{self, JOB, KUEUE, LOCAL_QUEUE, STACK, managed_namespace, stack},
        operator::Operator,
        rig::{condition, frameworks, message, names, verdict},
    },
    upgrades::BASE,
};

fn listing(list: &str) -> Value {
    objects::kueue(json!({"integrations": {"frameworks": list.split(' ').collect::<Vec<_>>()}}))
}

#[tokio::test]
async fn adoption_changes_nothing_and_an_administrators_settings_survive() {
    let plane = ControlPlane::with_kueue_operator(1).await;
    let mut theirs =
        listing("StatefulSet RayJob TFJob Pod RayCluster PyTorchJob Deployment BatchJob");
    theirs["spec"]["logLevel"] = "Debug".into();
    theirs["spec"]["config"]["preemption"] = json!({"preemptionPolicy": "FairSharing"});
    let before = plane.apply(&theirs).await;
    let operator = Operator::start(&plane, &[]).await;

    assert_eq!(condition(&plane.set_stack(&stack(json!({}))).await, "Ready"), "True/InStep");
    assert_eq!(plane.kueue().await, before);

    let status = plane
        .set_stack(&stack(json!({"frameworks": {"enable": ["MPIJob"], "disable": ["RayCluster"]}})))
        .await;
    theirs["spec"]["config"]["integrations"]["frameworks"]
        .as_array_mut()
        .unwrap()
        .push("MPIJob".into());
    assert_eq!(plane.kueue().await["spec"]["config"], theirs["spec"]["config"]);
    assert_eq!(plane.kueue().await["spec"]["logLevel"], "Debug");
    assert_eq!(verdict(&status, "framework/RayCluster"), "Conflict/OwnedByOther");
    assert_eq!(condition(&status, "Ready"), "False/OwnedByOther");
    plane.follow_advice(&message(&status, "framework/RayCluster"));
    plane.wait_for_decision("framework/RayCluster", "Withheld/DisabledByUser").await;

    let generation = plane.generation().await;
    operator
        .after(plane.install_crds(&[crds::open(
            "kubeflow.org",
            "MPIJob",
            "Namespaced",
            &["v2beta1"],
        )]))
        .await;
    plane.set_stack(&stack(json!({"frameworks": {"disable": ["RayCluster"]}}))).await;
    assert_eq!(plane.generation().await, generation, "only the annotation changed");

    plane.edit(KUEUE, "cluster", &json!({"spec": {"managementState": "Removed"}})).await;
    plane.follow_advice(&plane.wait_for_decision("kueue/cluster", "Conflict/OwnedByOther").await);
    plane.wait_for_condition("Ready", "True/InStep").await;

    plane.delete(KUEUE, "cluster").await;
    let back = plane.wait_for(KUEUE, "cluster", |kueue| !kueue.is_null()).await;
    assert_ne!(back["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(frameworks(&back), names(&format!("{BASE} MPIJob").replace("RayCluster", "")));
    assert_eq!(operator.metric("errors_total{operation=\"write\"}"), Some(0.0));
}

#[tokio::test]
async fn unmanaged_only_creates_and_removed_leaves_everything() {
    let plane = ControlPlane::with_kueue_operator(1).await;
    let operator = Operator::start(&plane, &[]).await;
    let in_state = |state: &str| stack(json!({"managementState": state}));

    assert_eq!(
        condition(&plane.set_stack(&in_state("Removed")).await, "KueueConfigured"),
        "False/Removed"
    );
    assert!(plane.kueue().await.is_null());
    plane.set_stack(&in_state("Unmanaged")).await;
    let created = plane.kueue().await;
    assert_eq!(frameworks(&created), names(BASE));

    plane.install_kueue_operator(2).await;
    plane.wait_for_decision("framework/TrainJob", "Conflict/Drift").await;
    assert!(plane.wait_for_condition("KueueConfigured", "False/Drift").await.contains("TrainJob"));
    plane.set_stack(&in_state("Removed")).await;
    operator.after(plane.delete(STACK, "default")).await;

    assert_eq!(plane.kueue().await, created);
    assert_eq!(
        plane.writes_by(OPERATOR).iter().filter(|write| write.resource == "kueues").count(),
        1
    );
}

#[tokio::test]
async fn batch_job_stays_off_while_a_queued_job_runs_unless_it_is_asked_for() {
    let plane = ControlPlane::with_kueue_operator(1).await;
    let of_open_data_hub = listing(BASE.trim_start_matches("BatchJob "));
    plane.try_create_as("manager", &of_open_data_hub).await.unwrap();
    plane.apply_all(&[managed_namespace("team"), objects::running_job("team/train")]).await;
    let operator = Operator::start(&plane, &[]).await;

    let status = plane.set_stack(&stack(json!({}))).await;
    assert_eq!(verdict(&status, "framework/BatchJob"), "Withheld/WouldDisrupt");
    assert!(message(&status, "framework/BatchJob").contains("team/train"));
    assert_eq!(
        (condition(&status, "Ready").as_str(), plane.generation().await),
        ("True/InStep", Some(1))
    );

    plane.set_stack(&stack(json!({"frameworks": {"enable": ["BatchJob"]}}))).await;
    assert_eq!(frameworks(&plane.kueue().await), names(BASE));

    plane.set_stack(&stack(json!({"frameworks": {"disable": ["BatchJob"]}}))).await;
    assert_eq!(
        verdict(&plane.set_stack(&stack(json!({}))).await, "framework/BatchJob"),
        "Withheld/WouldDisrupt"
    );
    let now = "2026-01-01T00:00:00Z";
    let conditions =
        ["SuccessCriteriaMet", "Complete"].map(|name| json!({"type": name, "status": "True"}));
    plane
        .set_status(
            JOB,
            "team/train",
            &json!({"startTime": now, "completionTime": now, "conditions": conditions}),
        )
        .await;
    plane.wait_for_decision("framework/BatchJob", "Enabled/Default").await;
    assert_eq!(frameworks(&plane.kueue().await), names(BASE));

    operator.settled().await;
    let of_jobs =
        plane.requests_by(OPERATOR).into_iter().filter(|request| request.resource == "jobs");
    assert_eq!(
        of_jobs.map(|request| request.verb).collect::<std::collections::BTreeSet<_>>(),
        names("list"),
        "no cache of Jobs"
    );
}

#[tokio::test]
async fn deployment_stays_off_while_one_runs_unqueued_beside_a_local_queue_named_default() {
    let plane = ControlPlane::with_kueue_operator(4).await;
    plane.install_crds(&crds::queues("v1beta2")).await;
    plane.try_create_as("manager", &listing("Pod")).await.unwrap();
    let queue =
        objects::object(LOCAL_QUEUE, "team/default", json!({"spec": {"clusterQueue": "any"}}));
    plane.apply_all(&[managed_namespace("team"), objects::deployment("team/web", 1), queue]).await;
    let _operator = Operator::start(&plane, &[]).await;

    let status = plane.set_stack(&stack(json!({}))).await;

    assert_eq!(verdict(&status, "framework/Deployment"), "Withheld/WouldDisrupt");
    assert_eq!(verdict(&status, "framework/StatefulSet"), "Enabled/Default");
    plane.delete(LOCAL_QUEUE, "team/default").await;
    plane.wait_for_decision("framework/Deployment", "Enabled/Default").await;
}
