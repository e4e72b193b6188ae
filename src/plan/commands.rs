//! Commands for an administrator to paste.

use serde_json::{Value, json};

use crate::{
    api::names::ADOPT_ANNOTATION,
    cluster::source::Source,
    k8s::meta::Key,
    kueue::{config::KueueSpec, queues::managed_namespaces},
    text::shell_word,
};

fn patch_kueue(operations: &Value) -> String {
    format!("kubectl patch kueue cluster --type=json -p {}", shell_word(&operations.to_string()))
}

/// The `test` makes the patch fail, and not hit another entry, if the list has changed since.
pub fn remove_framework(live: &KueueSpec, name: &str) -> String {
    let index = live.frameworks.iter().position(|other| other == name).unwrap_or_default();
    let path = format!("/spec/config/integrations/frameworks/{index}");
    patch_kueue(
        &json!([{"op": "test", "path": path, "value": name}, {"op": "remove", "path": path}]),
    )
}

pub fn remove_mapping(live: &KueueSpec, name: &str) -> String {
    let index = live.mappings.iter().position(|other| other.name == name).unwrap_or_default();
    let entry = format!("/spec/config/resources/deviceClassMappings/{index}");
    // An empty list is invalid, and so is an empty `resources`.
    let removed = if live.mappings.len() == 1 { "/spec/config/resources" } else { &entry };
    let test = json!({"op": "test", "path": format!("{entry}/name"), "value": name});
    patch_kueue(&json!([test, {"op": "remove", "path": removed}]))
}

/// `path` is below `spec.config`.
pub fn remove_setting(path: &str) -> String {
    patch_kueue(
        &json!([{"op": "remove", "path": format!("/spec/config/{}", path.replace('.', "/"))}]),
    )
}

pub fn manage_kueue() -> String {
    patch_kueue(&json!([{"op": "add", "path": "/spec/managementState", "value": "Managed"}]))
}

pub fn kubectl(verb: &str, source: Source, key: &Key) -> String {
    let scope = match key.namespace.as_str() {
        "" => String::new(),
        namespace => format!(" -n {}", shell_word(namespace)),
    };
    format!("kubectl {verb} {} {}{scope}", source.kind().kind.to_lowercase(), shell_word(&key.name))
}

pub fn hand_over(source: Source, key: &Key) -> String {
    format!("{} --overwrite {ADOPT_ANNOTATION}=true", kubectl("annotate", source, key))
}

pub fn select_managed(queue: &Key) -> String {
    let patch = json!({"spec": {"namespaceSelector": managed_namespaces()}});
    let command = kubectl("patch", Source::ClusterQueues, queue);
    format!("{command} --type=merge -p {}", shell_word(&patch.to_string()))
}
