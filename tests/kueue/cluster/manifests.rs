//! Kueue's CRDs and webhook configurations, pointed at a loopback port.

use k8s_openapi::ByteString;
use queue_steward::kueue::{framework::Framework, names::QUEUE_GROUP};
use serde_json::{Value, json};

use super::{configuration::managed_namespaces, supplied::Supplied};
use crate::support::{crds::read_objects, rig::text};

const POD_TEMPLATE: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties\
                            /podSets/items/properties/template";

/// Where the API server finds Kueue's webhooks.
pub struct Endpoint {
    pub port: u16,
    /// The PEM of the authority that signed their certificate.
    pub authority: String,
}

impl Endpoint {
    fn client_config(&self, path: &str) -> Value {
        let url = format!("https://127.0.0.1:{}{path}", self.port);
        json!({"url": url, "caBundle": ByteString(self.authority.clone().into_bytes())})
    }
}

/// With only the version in use, no descriptions and no schema for a Workload's pod template.
/// Kueue rewrites its CRDs several times at each start, and those parts cost most of that time.
pub fn crds(kueue: &Supplied, endpoint: &Endpoint) -> Vec<Value> {
    let mut crds = read_objects(&kueue.manifests.join("crd/bases"));
    for crd in &mut crds {
        let versions = crd["spec"]["versions"].as_array_mut().unwrap();
        // Kueue 0.15 stores v1beta1, and reads and writes v1beta2.
        versions
            .sort_by_key(|version| (version["name"] != kueue.api(), version["storage"] != true));
        versions.truncate(1);
        versions[0]["storage"] = true.into();
        drop_descriptions(crd);
        if let Some(template) = crd.pointer_mut(POD_TEMPLATE) {
            *template = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        }
        // One version needs no conversion, but Kueue does not start until it has put its CA here.
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": endpoint.client_config("/convert")});
        crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    }
    crds
}

fn drop_descriptions(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            fields.retain(|name, value| !(name == "description" && value.is_string()));
            fields.values_mut().for_each(drop_descriptions);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_descriptions),
        _ => {}
    }
}

/// As kueue-operator keeps them: for Kueue's own kinds, and for the frameworks that are on, in
/// managed namespaces only.
pub fn webhooks(kueue: &Supplied, endpoint: &Endpoint, frameworks: &[Framework]) -> Vec<Value> {
    use Framework::*;
    let mut frameworks = frameworks.to_vec();
    let through_pods = [Deployment, StatefulSet, LeaderWorkerSet];
    if kueue.operator_minor >= 3 && through_pods.iter().any(|kind| frameworks.contains(kind)) {
        frameworks.push(Pod);
    }
    let mut configurations = read_objects(&kueue.manifests.join("webhook/manifests.yaml"));
    for configuration in &mut configurations {
        configuration["webhooks"].as_array_mut().unwrap().retain_mut(|webhook| {
            let path = text(&webhook["clientConfig"]["service"]["path"]);
            webhook["clientConfig"] = endpoint.client_config(&path);
            webhook["namespaceSelector"] = managed_namespaces();
            let rule = &webhook["rules"][0];
            let (group, plural) = (text(&rule["apiGroups"][0]), text(&rule["resources"][0]));
            group == QUEUE_GROUP
                || frameworks.iter().any(|on| on.row().group == group && on.row().plural == plural)
        });
    }
    configurations
}
