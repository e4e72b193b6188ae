//! Commands for an administrator to paste.

use serde_json::{Value, json};

use super::draft::Draft;
use crate::{
    api::names::ADOPT_ANNOTATION,
    cluster::{plain_kueue::PlainKueue, source::Source},
    k8s::meta::Key,
    kueue::{
        deployment::{ConfigSource, Helm},
        queues::managed_namespaces,
    },
    text::shell_word,
};

/// Where the commands expect the output of `plan -o kueue-config`.
pub const CONFIG_FILE: &str = "kueue-config.yaml";

fn patch_kueue(operations: &Value) -> String {
    format!("kubectl patch kueue cluster --type=json -p {}", shell_word(&operations.to_string()))
}

/// The `test` makes the patch fail, and not hit another entry, if the list has changed since.
pub fn remove_framework(draft: &Draft<'_>, name: &str) -> String {
    if let Some(plain) = draft.context.capabilities.plain() {
        return edit_config(plain);
    }
    let live = &draft.live.spec;
    let index = live.frameworks.iter().position(|other| other == name).unwrap_or_default();
    let path = format!("/spec/config/integrations/frameworks/{index}");
    patch_kueue(
        &json!([{"op": "test", "path": path, "value": name}, {"op": "remove", "path": path}]),
    )
}

pub fn remove_mapping(draft: &Draft<'_>, name: &str) -> String {
    if let Some(plain) = draft.context.capabilities.plain() {
        return edit_config(plain);
    }
    let live = &draft.live.spec;
    let index = live.mappings.iter().position(|other| other.name == name).unwrap_or_default();
    let entry = format!("/spec/config/resources/deviceClassMappings/{index}");
    // An empty list is invalid, and so is an empty `resources`.
    let removed = if live.mappings.len() == 1 { "/spec/config/resources" } else { &entry };
    let test = json!({"op": "test", "path": format!("{entry}/name"), "value": name});
    patch_kueue(&json!([test, {"op": "remove", "path": removed}]))
}

fn edit_config(kueue: &PlainKueue) -> String {
    format!(
        "save `queue-steward plan -o kueue-config` as {CONFIG_FILE}, and take it out there. {}",
        hand_to_kueue(kueue)
    )
}

/// How to put [`CONFIG_FILE`] in force. Kueue reads its file once, so each way restarts it.
pub fn hand_to_kueue(kueue: &PlainKueue) -> String {
    const VALUE: &str = "managerConfig.controllerManagerConfigYaml";
    let namespace = shell_word(&kueue.key.namespace);
    match (&kueue.deployment.helm, &kueue.deployment.config) {
        (Some(Helm { release: Some(release), chart_version: Some(version) }), _) => format!(
            "Then run: helm upgrade {} oci://registry.k8s.io/kueue/charts/kueue --version {} \
             -n {namespace} --reuse-values --set-file {VALUE}={CONFIG_FILE}",
            shell_word(release),
            shell_word(version),
        ),
        (Some(_), _) => {
            format!("Then make it the value {VALUE} wherever Kueue's chart is rendered.")
        }
        (None, ConfigSource::ConfigMap { name, key }) => {
            let map = format!("configmap {} -n {namespace}", shell_word(name));
            format!(
                "Then run: kubectl create {map} {} --dry-run=client -o yaml | kubectl patch {map} \
                 --patch-file=/dev/stdin && kubectl rollout restart deployment {} -n {namespace}",
                shell_word(&format!("--from-file={key}={CONFIG_FILE}")),
                shell_word(&kueue.key.name),
            )
        }
        (None, _) => "Then pass it to Kueue with --config.".to_owned(),
    }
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
