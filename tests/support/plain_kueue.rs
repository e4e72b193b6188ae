//! The objects of a Kueue that kueue-operator does not run, and of OLM v1.

use serde_json::{Value, json};

use super::{
    control_plane::ControlPlane,
    crds,
    objects::{self, DEPLOYMENT, object},
    requests::Kind,
};

pub const CONFIG_MAP: Kind = ("v1", "ConfigMap");
pub const CLUSTER_EXTENSION: Kind = ("olm.operatorframework.io/v1", "ClusterExtension");
pub const MANAGER: &str = "kueue-system/kueue-controller-manager";

/// Every framework that is on by default in Kueue 0.14 and later.
pub const USUAL_FRAMEWORKS: &str = "integrations:
  frameworks:
  - batch/job
  - deployment
  - pod
  - statefulset
  - kubeflow.org/pytorchjob
  - ray.io/raycluster
  - ray.io/rayjob
  - trainer.kubeflow.org/trainjob
";

/// An available Kueue. `prefix` is `namespace/name`, and `reference` ends the image: `:v0.19.2`.
pub fn manager(prefix: &str, reference: &str) -> Value {
    let mut manager = objects::deployment(&format!("{prefix}-controller-manager"), 1);
    manager["metadata"]["labels"] =
        json!({"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"});
    let (file, name) = ("controller_manager_config.yaml", prefix.split_once('/').unwrap().1);
    manager["spec"]["template"]["spec"] = json!({
        "containers": [{
            "name": "manager",
            "image": format!("registry.k8s.io/kueue/kueue{reference}"),
            "args": [format!("--config=/{file}")],
            "volumeMounts": [{"name": "config", "mountPath": format!("/{file}"), "subPath": file}],
        }],
        "volumes": [{"name": "config", "configMap": {"name": format!("{name}-manager-config")}}],
    });
    manager["status"] =
        json!({"observedGeneration": 1, "replicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    manager
}

/// As Kueue's chart marks it.
pub fn by_helm(mut manager: Value, release: &str, version: &str) -> Value {
    manager["metadata"]["labels"]["helm.sh/chart"] = format!("kueue-{version}").into();
    manager["metadata"]["labels"]["app.kubernetes.io/version"] = format!("v{version}").into();
    manager["metadata"]["annotations"]["meta.helm.sh/release-name"] = release.into();
    manager
}

pub fn config_file(version: &str, settings: &str) -> String {
    format!("apiVersion: config.kueue.x-k8s.io/{version}\nkind: Configuration\n{settings}")
}

pub fn config_map(prefix: &str, text: &str) -> Value {
    let data = json!({"data": {"controller_manager_config.yaml": text}});
    object(CONFIG_MAP, &format!("{prefix}-manager-config"), data)
}

pub fn extension_crd() -> Value {
    crds::real_or("olm-v1/clusterextensions", || {
        crds::open("olm.operatorframework.io", CLUSTER_EXTENSION.1, "Cluster", &["v1"])
    })
}

/// `progress` is the reason of its condition Progressing, which is `Succeeded` at rest.
pub fn extension(package: &str, version: &str, progress: &str) -> Value {
    let spec = json!({
        "namespace": "extensions",
        "serviceAccount": {"name": "installer"},
        "source": {"sourceType": "Catalog", "catalog": {"packageName": package}},
    });
    let status = json!({
        "install": {"bundle": {"name": format!("{package}.v{version}"), "version": version}},
        "conditions": [{
            "type": "Progressing", "status": "True", "reason": progress, "message": "",
            "lastTransitionTime": "2025-01-01T00:00:00Z",
        }],
    });
    object(CLUSTER_EXTENSION, &format!("my-{package}"), json!({"spec": spec, "status": status}))
}

impl ControlPlane {
    /// Kueue 0.19's CRDs, Deployment and ConfigMap. Nothing runs.
    pub async fn install_plain_kueue(&self, prefix: &str, settings: &str) {
        self.install_crds(&crds::queues("v1beta2")).await;
        self.apply(&objects::namespace(prefix.split_once('/').unwrap().0)).await;
        self.apply(&config_map(prefix, &config_file("v1beta2", settings))).await;
        self.apply(&manager(prefix, ":v0.19.2")).await;
    }

    pub async fn scale(&self, deployment: &str, replicas: u32) {
        self.edit(DEPLOYMENT, deployment, &json!({"spec": {"replicas": replicas}})).await;
    }
}
