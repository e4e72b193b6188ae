//! What the Helm chart takes from the base, so that its rights, webhooks and CRD cannot differ.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    generate::{Files, Result, read, render},
    olm::{is_viewer_role, only, operator_role},
};

const WEBHOOK_KINDS: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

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
    let rules = json!({
        "cluster": operator_role(base)?["rules"],
        "viewer": base.iter().find(|it| is_viewer_role(it)).ok_or("no viewer role")?["rules"],
        "namespace": only(base, "Role")?["rules"],
    });
    let mut webhooks = json!({});
    for kind in WEBHOOK_KINDS {
        webhooks[kind] = only(base, kind)?["webhooks"].clone();
    }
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
