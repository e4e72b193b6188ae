//! What the Helm chart takes from the base, so that its rights, webhooks and CRD cannot differ.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::{
    generate::{Files, Result, read, render},
    olm::{crd, is_for_users, is_for_webhooks, only, own_role, programs, take_rules},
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
    let (programs, mut rules, mut webhooks) = (programs(base), json!({}), json!({}));
    for (objects, for_users) in programs.iter().zip(["viewer", "user"]) {
        let name = only(objects, "Deployment")?["metadata"]["name"]
            .as_str()
            .ok_or("a Deployment has no name")?;
        let (mut cluster, mut namespace) = (own_role(objects)?, only(objects, "Role")?.clone());
        let for_webhooks =
            [&mut cluster, &mut namespace].map(|role| take_rules(role, is_for_webhooks));
        rules[name] = json!({
            "cluster": cluster["rules"],
            "clusterForWebhooks": for_webhooks[0],
            "namespace": namespace["rules"],
            "namespaceForWebhooks": for_webhooks[1],
        });
        rules[for_users] =
            objects.iter().find(|object| is_for_users(object)).ok_or("no role for users")?["rules"]
                .clone();
        let configurations = objects.iter().filter(|object| object["webhooks"].is_array());
        let brief = |object: &Value| json!({"kind": object["kind"], "name": object["metadata"]["name"], "webhooks": object["webhooks"]});
        webhooks[name] = configurations.map(brief).collect();
    }
    let monitoring = json!({
        "ServiceMonitor": read(&root.join("deploy/monitoring/service-monitor.yaml"))?["spec"],
        "PrometheusRule": read(&root.join("deploy/monitoring/alerts.yaml"))?["spec"],
    });
    let documents = [
        ("Chart.yaml", description),
        ("generated/crd.yaml", crd(base, "DataScienceStack")?.clone()),
        ("generated/queue-review.yaml", crd(base, "QueueReview")?.clone()),
        ("generated/usage-record.yaml", crd(base, "UsageRecord")?.clone()),
        ("generated/rules.yaml", rules),
        ("generated/webhooks.yaml", webhooks),
        ("generated/monitoring.yaml", monitoring),
    ];
    let file = |(path, document)| Ok((format!("deploy/chart/{path}"), render(&[document])?));
    let dashboard = fs::read_to_string(root.join("deploy/monitoring/dashboard.json"))?;
    documents
        .into_iter()
        .map(file)
        .chain([Ok(("deploy/chart/generated/dashboard.json".to_owned(), dashboard))])
        .collect()
}
