//! Doing what OLM and the other operators would do.

use serde_json::{Value, json};

use super::{
    control_plane::{ControlPlane, OPERATOR, repository},
    crds,
    objects::{self, CRD, CSV, KUEUE, OPERATOR_CONDITION, OPERATORS_NAMESPACE},
    requests::name_of,
    wait::eventually,
};

/// The `Kueue` CRD, with `Available` as the default status. Kueue is then available from the moment
/// of its creation, with no write for a test to race with, until a test sets another status.
pub fn available_kueue_crd(minor: u32) -> Value {
    let mut crd = crds::kueue(minor);
    for version in crd["spec"]["versions"].as_array_mut().unwrap() {
        version["schema"]["openAPIV3Schema"]["properties"]["status"]["default"] =
            kueue_status(&[("Available", "True")]);
    }
    crd
}

fn kueue_status(conditions: &[(&str, &str)]) -> Value {
    let conditions = conditions.iter().map(|(name, status)| {
        json!({"type": name, "status": status, "lastTransitionTime": "2025-01-01T00:00:00Z"})
    });
    json!({"conditions": conditions.collect::<Vec<_>>(), "readyReplicas": 0})
}

impl ControlPlane {
    /// Installs or upgrades CRDs, and waits until their stored versions are served.
    pub async fn install_crds(&self, crds: &[Value]) {
        for crd in crds {
            let mut crd = crd.clone();
            crd.as_object_mut().unwrap().remove("status");
            self.apply(&crd).await;
        }
        for crd in crds {
            let spec = &crd["spec"];
            let versions = spec["versions"].as_array().unwrap();
            let stored = versions.iter().find(|version| version["storage"] == true).unwrap();
            let [group, version, plural] =
                [&spec["group"], &stored["name"], &spec["names"]["plural"]]
                    .map(|part| part.as_str().unwrap());
            let url = format!("/apis/{group}/{version}/{plural}?limit=1");
            eventually(&url, async || self.raw("GET", &url, None).await.is_ok()).await;
        }
    }

    pub async fn remove_crd(&self, name: &str) {
        self.delete(CRD, name).await;
        self.wait_for(CRD, name, Value::is_null).await;
    }

    /// Our CRD, our namespace and exactly the permissions that we ship.
    pub async fn install_steward(&self) {
        self.apply(&objects::namespace("queue-steward")).await;
        self.apply_all(&crds::read_objects(&repository().join("deploy/base/rbac.yaml"))).await;
        let ours = repository().join("crds/datasciencestacks.yaml");
        self.install_crds(&crds::read_objects(&ours)).await;
        let nodes = json!({"verb": "list", "resource": "nodes"});
        eventually("the operator's rights", async || self.allows(OPERATOR, &nodes).await).await;
    }

    /// `attributes` are a SubjectAccessReview's `resourceAttributes`.
    pub async fn allows(&self, user: &str, attributes: &Value) -> bool {
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {"user": user, "groups": ["system:authenticated"], "resourceAttributes": attributes},
        });
        self.try_create_as("admin", &review).await.unwrap()["status"]["allowed"] == true
    }

    pub async fn install_olm(&self) {
        self.install_crds(&crds::olm()).await;
        self.apply(&objects::namespace(OPERATORS_NAMESPACE)).await;
    }

    /// A CSV such as `kueue-operator.v1.2.0`, and its OperatorCondition.
    pub async fn install_csv(&self, name: &str, phase: &str) {
        let csv = self.apply(&objects::csv(name, phase)).await;
        self.apply(&objects::operator_condition(&csv)).await;
    }

    pub async fn remove_csv(&self, name: &str) {
        let name = format!("{OPERATORS_NAMESPACE}/{name}");
        self.delete(CSV, &name).await;
        self.delete(OPERATOR_CONDITION, &name).await;
    }

    /// Installs kueue-operator `1.<minor>.0`, or upgrades to it in OLM's own order of steps.
    /// It reports every `Kueue` resource available.
    pub async fn install_kueue_operator(&self, minor: u32) {
        self.install_kueue_release(minor, available_kueue_crd(minor)).await;
    }

    /// One that reports nothing but what [`Self::report_kueue`] is given.
    pub async fn install_silent_kueue_operator(&self, minor: u32) {
        self.install_kueue_release(minor, crds::kueue(minor)).await;
    }

    /// Sets the `Kueue` resource's conditions, each a type and a status.
    pub async fn report_kueue(&self, conditions: &[(&str, &str)]) {
        self.set_status(KUEUE, "cluster", &kueue_status(conditions)).await;
    }

    async fn install_kueue_release(&self, minor: u32, crd: Value) {
        let installed = self.list(CSV).await;
        let names = installed.iter().map(name_of);
        let old: Vec<String> = names
            .filter_map(|name| Some(name.split_once('/')?.1.to_owned()))
            .filter(|name| name.starts_with("kueue-operator."))
            .collect();
        let new = format!("kueue-operator.v1.{minor}.0");
        self.install_crds(&[crd]).await;
        for name in &old {
            self.apply(&objects::csv(name, "Replacing")).await;
        }
        self.install_csv(&new, "Installing").await;
        self.apply(&objects::csv(&new, "Succeeded")).await;
        for name in old.iter().filter(|name| **name != new) {
            self.remove_csv(name).await;
        }
    }
}
