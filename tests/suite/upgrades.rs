//! Following kueue-operator through installs and upgrades.

use serde_json::{Value, json};

use crate::support::{
    control_plane::{ControlPlane, OPERATOR, Options},
    crds,
    objects::{self, CSV, KUEUE, OPERATORS_NAMESPACE, object, stack},
    operator::Operator,
    rig::{condition, find, frameworks, names, text, verdict},
};

pub const BASE: &str = "BatchJob Deployment Pod PyTorchJob RayCluster RayJob StatefulSet";

#[tokio::test]
async fn an_upgrade_from_1_0_to_1_5_takes_at_most_one_generation_a_step() {
    let plane = ControlPlane::start().await;
    let mut operator = Operator::start(&plane, &[]).await;
    plane.install_steward().await;
    plane.apply(&stack(json!({}))).await;
    let advice = plane.wait_for_condition("Ready", "False/KueueOperatorNotInstalled").await;
    assert!(advice.contains("Install") && advice.contains("kueue-operator"), "{advice}");
    plane.install_olm().await;

    let steps = [
        (0, "", 1),
        (1, "", 1),
        (2, "TrainJob", 2),
        (3, "TrainJob", 2),
        (4, "TrainJob SparkApplication", 3),
        (5, "TrainJob SparkApplication", 3),
    ];
    for (minor, more, generation) in steps {
        plane.install_kueue_operator(minor).await;
        let version = format!("1.{minor}.0");
        let status = plane
            .wait_for_status(&version, |status| {
                status["operators"][0]["version"] == version
                    && condition(status, "Ready") == "True/InStep"
            })
            .await;
        operator.settled().await;

        let kueue = plane.kueue().await;
        assert_eq!(frameworks(&kueue), names(&format!("{BASE} {more}")), "{version}");
        assert_eq!(kueue["metadata"]["generation"], generation, "{version}");
        assert_eq!(status["frameworks"], kueue["spec"]["config"]["integrations"]["frameworks"]);
        assert_eq!(status["operators"][0]["namespace"], OPERATORS_NAMESPACE);
    }

    let kueue = plane.kueue().await;
    assert_eq!(kueue["spec"]["managementState"], "Managed");
    assert!(kueue["metadata"]["ownerReferences"].is_null());
    let rejected: Vec<_> =
        plane.writes_by(OPERATOR).into_iter().filter(|write| write.code >= 300).collect();
    assert_eq!(rejected, []);
    assert_eq!(operator.metric("kueue_restarts_total"), Some(2.0));
    let events = Value::Array(plane.list(("v1", "Event")).await);
    let said = |reason| text(&find(&events, "reason", reason)["message"]);
    assert!(said("VersionTooOld").contains("needs kueue-operator 1."), "{events}");
    assert!(events.to_string().contains("framework/TrainJob is Enabled"), "{events}");

    let writes = plane.writes_by(OPERATOR);
    assert_eq!(operator.process.terminate().await.code(), Some(0));
    Operator::start(&plane, &[]).await.settled().await;
    assert_eq!(plane.writes_by(OPERATOR), writes, "a restart writes nothing");
}

#[tokio::test]
async fn only_a_verified_version_unlocks_a_framework_and_doubt_takes_none_away() {
    let plane = ControlPlane::with_olm(Options::default()).await;
    plane.install_crds(&[crds::kueue(2)]).await;
    plane.install_csv("kueue-operator.v1.1.0", "Succeeded").await;
    let mut orphan = objects::csv("kueue-operator.v1.3.0", "Succeeded");
    orphan["metadata"]["uid"] = "5a1e0000-0000-0000-0000-000000000000".into();
    plane.apply(&objects::operator_condition(&orphan)).await;
    plane.install_csv("kueue-operator-extras.v1.4.0", "Succeeded").await;
    let operator = Operator::start(&plane, &[]).await;

    let status = plane.set_stack(&stack(json!({}))).await;
    assert_eq!(verdict(&status, "framework/TrainJob"), "Withheld/VersionTooOld");
    assert_eq!(frameworks(&plane.kueue().await), names(BASE));

    let mut installed = "kueue-operator.v1.1.0";
    for name in ["kueue-operator.v1.2.0", "kueue-operator.1.2.0", "kueue-operator.v1.10.0"] {
        plane.remove_csv(installed).await;
        plane.wait_for_condition("Ready", "False/KueueOperatorNotInstalled").await;
        plane.delete(KUEUE, "cluster").await;
        plane.install_csv(name, "Succeeded").await;
        plane.wait_for_decision("framework/TrainJob", "Enabled/Default").await;
        assert!(frameworks(&plane.kueue().await).contains("TrainJob"), "{name}");
        installed = name;
    }

    let before = plane.kueue().await;
    let csv = format!("{OPERATORS_NAMESPACE}/{installed}");
    operator.after(plane.set_status(CSV, &csv, &json!({"phase": "Installing"}))).await;
    plane.install_csv("kueue-operator.v1.1.0", "Replacing").await;
    plane.wait_for_decision("framework/TrainJob", "Enabled/VersionTooOld").await;
    plane.install_csv("kueue-operator.nightly", "Succeeded").await;
    plane.remove_csv("kueue-operator.v1.1.0").await;
    plane.remove_csv(installed).await;
    plane.wait_for_decision("framework/TrainJob", "Enabled/VersionUnknown").await;
    operator.settled().await;
    assert_eq!(plane.kueue().await, before);
}

#[tokio::test]
async fn job_operators_come_and_go_and_the_list_stops_at_the_schemas_limit() {
    let plane = ControlPlane::with_kueue_operator(2).await;
    let operator = Operator::start(&plane, &["--settle=1s"]).await;
    plane.set_stack(&stack(json!({}))).await;
    let kinds = ["MPIJob", "PaddleJob", "TFJob", "XGBoostJob"].map(|kind| ("kubeflow.org", kind));
    let jobs = kinds.into_iter().chain([
        ("workload.codeflare.dev", "AppWrapper"),
        ("ray.io", "RayCluster"),
        ("ray.io", "RayService"),
    ]);
    plane.install_crds(&jobs.map(|(group, kind)| crds::job(group, kind)).collect::<Vec<_>>()).await;
    let install = async |kind| {
        plane.install_crds(&[crds::open("operator.openshift.io", kind, "Cluster", &["v1"])]).await;
        plane.apply(&object(("operator.openshift.io/v1", kind), "cluster", json!({}))).await;
    };
    install("JobSetOperator").await;
    install("LeaderWorkerSetOperator").await;

    plane.wait_for_decision("framework/LeaderWorkerSet", "Withheld/LimitExceeded").await;
    let full = format!("{BASE} TrainJob MPIJob PaddleJob TFJob XGBoostJob AppWrapper JobSet");
    assert_eq!(frameworks(&plane.kueue().await), names(&full));
    assert_eq!(names(&full).len(), 14);

    let generation = plane.generation().await.unwrap();
    plane.install_kueue_operator(4).await;
    plane.wait_for_decision("framework/RayService", "Enabled/Discovered").await;
    assert_eq!(
        (frameworks(&plane.kueue().await).len(), plane.generation().await),
        (17, Some(generation + 1))
    );

    plane.remove_crd("tfjobs.kubeflow.org").await;
    plane.wait_for_decision("framework/TFJob", "Enabled/Retained").await;
    assert_eq!(plane.generation().await, Some(generation + 1), "tidying is no reason to write");
    plane.remove_crd("jobsetoperators.operator.openshift.io").await;
    plane.wait_for_decision("framework/JobSet", "Withheld/DependencyMissing").await;
    assert!(frameworks(&plane.kueue().await).is_disjoint(&names("TFJob JobSet")));
    install("JobSetOperator").await;
    plane.wait_for_decision("framework/JobSet", "Enabled/Discovered").await;

    plane.remove_crd("kueues.kueue.openshift.io").await;
    plane.wait_for_condition("KueueConfigured", "False/DependencyMissing").await;
    plane.install_crds(&[crds::kueue(4)]).await;
    plane.wait_for_condition("KueueConfigured", "True/InStep").await;
    assert_eq!(frameworks(&plane.kueue().await).len(), 16);
    assert_eq!(operator.metric("errors_total{operation=\"write\"}"), Some(0.0));
}
