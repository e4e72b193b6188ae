//! A cluster with some of everything that the operator keeps, and the checks that follow a fault.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::{
    control_plane::{ControlPlane, OPERATOR, has_dra},
    crds,
    objects::{self, CLUSTER_QUEUE, FLAVOR, KUEUE, LOCAL_QUEUE, NAMESPACE, STACK},
    operator::Operator,
    requests::name_of,
    rig::{items, text},
    wait::until,
};

pub fn random() -> fastrand::Rng {
    let seed = std::env::var("QUEUE_STEWARD_SEED").map_or(1, |seed| seed.parse().unwrap());
    eprintln!("QUEUE_STEWARD_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}

pub fn stack(enable: &[&str]) -> Value {
    objects::stack(
        json!({"autoCreateQueues": true, "frameworks": {"enable": enable}, "capacity": {"lossDelay": "0s"}}),
    )
}

pub fn node(name: &str) -> Value {
    objects::node(name, json!({"cpu": "8", "memory": "32Gi", "nvidia.com/gpu": "2"}))
}

/// One node, three managed namespaces and a stack, on which no operator has run yet.
pub async fn cluster() -> ControlPlane {
    let plane = ControlPlane::with_kueue_operator(4).await;
    plane.install_crds(&crds::queues("v1beta2")).await;
    plane.apply(&node("node-0")).await;
    if has_dra() {
        let driver = "gpu.example.com";
        plane
            .apply_all(&[objects::driver_class(driver), objects::slice("node-0", driver, 2)])
            .await;
    }
    add_namespaces(&plane, "team", 3).await;
    plane.apply(&stack(&[])).await;
    plane
}

pub async fn add_namespaces(plane: &ControlPlane, prefix: &str, count: usize) {
    for number in 0..count {
        plane.apply(&objects::managed_namespace(&format!("{prefix}-{number}"))).await;
    }
}

/// Waits until `plan` has nothing left to change, and the status says what `plan` says.
pub async fn converged(plane: &ControlPlane, operator: &Operator) {
    let verdicts = |of: &Value, list: &str| -> BTreeSet<_> {
        let fields = ["subject", "outcome", "type", "status", "reason"];
        items(&of[list]).iter().map(|item| fields.map(|field| text(&item[field]))).collect()
    };
    let difference = async || {
        operator.settled().await;
        let plan = plane.plan(&["--check", "-o", "json"]);
        if plan.code != Some(0) {
            return Some(format!("{:?}", plane.plan(&["--check"])));
        }
        let (plan, stack) = (plan.json(), plane.get(STACK, "default").await);
        let agree = |list| verdicts(&plan, list) == verdicts(&stack["status"], list);
        (!agree("decisions") || !agree("conditions")).then(|| stack["status"].to_string())
    };
    until("the cluster to be as planned", difference, Option::is_none).await;
    operator.settled().await;

    let managed = plane.list(NAMESPACE).await.into_iter().filter(|namespace| {
        namespace["metadata"]["labels"]["kueue.openshift.io/managed"] == "true"
    });
    assert_eq!(
        plane.list(LOCAL_QUEUE).await.iter().map(name_of).collect::<BTreeSet<_>>(),
        managed.map(|namespace| format!("{}/default", name_of(&namespace))).collect(),
    );
}

/// The UID of each object that the operator keeps.
pub struct Uids(BTreeMap<String, Value>);

impl Uids {
    pub async fn take(plane: &ControlPlane) -> Self {
        let mut uids = BTreeMap::new();
        for kind in [KUEUE, FLAVOR, CLUSTER_QUEUE, LOCAL_QUEUE] {
            for object in plane.list(kind).await {
                let name = format!("{} {}", kind.1, name_of(&object));
                uids.insert(name, object["metadata"]["uid"].clone());
            }
        }
        Self(uids)
    }

    /// The objects that have gone or been replaced since.
    pub async fn lost(&self, plane: &ControlPlane) -> Vec<&str> {
        let Self(now) = Self::take(plane).await;
        let lost = self.0.iter().filter(|(name, uid)| now.get(*name) != Some(uid));
        lost.map(|(name, _)| name.as_str()).collect()
    }

    pub async fn assert_intact(&self, plane: &ControlPlane) {
        assert_eq!(self.lost(plane).await, [""; 0]);
    }
}

/// How many of the operator's writes to a resource the server answered with `code`.
pub fn answered(plane: &ControlPlane, resource: &str, code: u64) -> usize {
    let writes = plane.writes_by(OPERATOR);
    writes.iter().filter(|write| write.resource == resource && write.code == code).count()
}

/// A write whose sender died may be logged as a timeout, so the log can show too few but not too many.
pub fn assert_nothing_was_written_twice(plane: &ControlPlane, resource: &str) {
    let mut written = BTreeSet::new();
    for write in plane.writes_by(OPERATOR) {
        if write.resource == resource && write.code < 300 {
            assert!(written.insert(write.uri.clone()), "{write:?}");
        }
    }
    assert!(!written.is_empty());
}
