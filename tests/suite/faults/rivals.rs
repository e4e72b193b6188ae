//! Others who delete what we keep, or undo what we write.

use std::time::Instant;

use serde_json::{Value, json};

use super::fixture::{self, Uids, answered, converged};
use crate::support::{
    control_plane::{ControlPlane, OPERATOR, repository},
    crds,
    install::available_kueue_crd,
    objects::{CRD, KUEUE, STACK},
    operator::Operator,
    rig::{frameworks, items},
    wait::until,
};

#[tokio::test]
async fn a_crd_that_is_deleted_and_recreated_costs_only_the_objects_of_its_kind() {
    let (plane, mut random) = (fixture::cluster().await, fixture::random());
    let operator = Operator::start(&plane, &[]).await;
    converged(&plane, &operator).await;
    let ours = crds::read_objects(&repository().join("crds/datasciencestacks.yaml"));
    let mut all =
        [ours, crds::olm(), crds::queues("v1beta2"), vec![available_kueue_crd(4)]].concat();
    random.shuffle(&mut all);

    for crd in all {
        let (name, kind) = (&crd["metadata"]["name"], &crd["spec"]["names"]["kind"]);
        let (name, kind) = (name.as_str().unwrap(), kind.as_str().unwrap());
        let uids = Uids::take(&plane).await;

        operator.after(plane.remove_crd(name)).await;
        plane.install_crds(std::slice::from_ref(&crd)).await;
        plane.install_csv("kueue-operator.v1.4.0", "Succeeded").await;
        plane.apply(&fixture::stack(&[])).await;

        converged(&plane, &operator).await;
        let lost = uids.lost(&plane).await;
        assert!(lost.iter().all(|lost| lost.starts_with(&format!("{kind} "))), "{kind}: {lost:?}");
        assert_eq!(plane.generation().await, Some(1), "{kind}");
    }
    assert!(plane.writes_by(OPERATOR).iter().all(|write| write.verb != "delete"));
}

#[tokio::test]
async fn a_write_that_is_undone_three_times_is_paused_and_reported() {
    let plane = fixture::cluster().await;
    let operator = Operator::start(&plane, &[]).await;
    converged(&plane, &operator).await;
    let uids = Uids::take(&plane).await;
    let wanted = frameworks(&plane.kueue().await);

    // The first removal undoes the creation, and each later one a repair.
    for _ in 0..4 {
        let kueue = plane.wait_for(KUEUE, "cluster", |kueue| frameworks(kueue) == wanted).await;
        let list = items(&kueue["spec"]["config"]["integrations"]["frameworks"]);
        let index = list.iter().position(|name| name == "RayJob").unwrap();
        let path = format!("/spec/config/integrations/frameworks/{index}");
        plane.edit(KUEUE, "cluster", &json!([{"op": "remove", "path": path}])).await;
    }

    let advice = plane.wait_for_decision("kueue/cluster", "Conflict/Drift").await;
    assert!(advice.contains("undone three times"), "{advice}");
    plane.wait_for_condition("Ready", "False/Drift").await;
    operator.after(fixture::add_namespaces(&plane, "meanwhile", 1)).await;
    assert_eq!(answered(&plane, "kueues", 200), 3);
    assert_eq!(operator.metric("kueue_restarts_total"), Some(3.0));

    let mut agreeing = fixture::stack(&[]);
    agreeing["spec"]["components"]["kueue"]["frameworks"]["disable"] = json!(["RayJob"]);
    plane.apply(&agreeing).await;
    converged(&plane, &operator).await;
    assert_eq!(answered(&plane, "kueues", 200), 3);
    uids.assert_intact(&plane).await;

    a_status_that_does_not_stick_is_written_ever_more_slowly(&plane).await;
}

/// As when the binary has been upgraded and its CRD has not.
async fn a_status_that_does_not_stick_is_written_ever_more_slowly(plane: &ControlPlane) {
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/operators";
    let patch = json!([{"op": "remove", "path": field}]);
    let written = async || answered(plane, "datasciencestacks/status", 200);
    let (before, started) = (written().await, Instant::now());

    plane.edit(CRD, "datasciencestacks.queue-steward.io", &patch).await;
    let pruned = |stack: &Value| stack["status"]["operators"].is_null();
    plane.wait_for(STACK, "default", pruned).await;
    plane.apply(&fixture::stack(&["MPIJob"])).await;

    let repeats = until("four writes", written, |count| *count >= before + 4).await - before;
    let allowed = 3 + started.elapsed().as_millis() as usize / 375;
    assert!(repeats <= allowed, "{repeats} writes where {allowed} are allowed");
}
