//! What the Helm chart takes from the base, so that its rights, webhooks and CRD cannot differ.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    generate::{Files, Result, read, render},
    olm::{is_viewer_role, only, operator_role, take_certificate_rules},
};

pub fn files(root: &Path, base: &[Value]) -> Result<Files> {
    let version = env!("CARGO_PKG_VERSION");
    let description = json!({
        "apiVersion": "v2",
        "name": env!("CARGO_PKG_NAME"),
        "description": env!("CARGO_PKG_DESCRIPTION"),
        "type": "application",
        "version": version,
        "appVersion": version,
        // Without the suffix, Helm refuses versions such as 1.31.4-eks-2d5f260.
        "kubeVersion": ">=1.29.0-0",
    });
    let (mut cluster, mut namespace) = (operator_role(base)?, only(base, "Role")?.clone());
    let for_certificate = [&mut cluster, &mut namespace].map(take_certificate_rules);
    let rules = json!({
        "cluster": cluster["rules"],
        "clusterForCertificate": for_certificate[0],
        "namespace": namespace["rules"],
        "namespaceForCertificate": for_certificate[1],
        "viewer": base.iter().find(|it| is_viewer_role(it)).ok_or("no viewer role")?["rules"],
    });
    let configurations = base.iter().filter(|object| object["webhooks"].is_array()).map(
        |it| json!({"kind": it["kind"], "name": it["metadata"]["name"], "webhooks": it["webhooks"]}),
    );
    let webhooks = json!({"configurations": Value::from_iter(configurations)});
    let monitoring = json!({
        "ServiceMonitor": read(&root.join("deploy/monitoring/service-monitor.yaml"))?["spec"],
        "PrometheusRule": read(&root.join("deploy/monitoring/alerts.yaml"))?["spec"],
    });
    let documents = [
        ("Chart.yaml", description),
        ("generated/crd.yaml", only(base, "CustomResourceDefinition")?.clone()),
        ("generated/rules.yaml", rules),
        ("generated/webhooks.yaml", webhooks),
        ("generated/monitoring.yaml", monitoring),
    ];
    let file = |(path, document)| Ok((format!("deploy/chart/{path}"), render(&[document])?));
    documents.into_iter().map(file).collect()
}
