//! Kueue's configuration file, from the `Kueue` resource as kueue-operator reads it.

use queue_steward::kueue::{framework::Framework, names::MANAGED_LABEL};
use serde_json::{Value, json};

use super::supplied::Supplied;
use crate::support::rig::{items, text};

/// `config` is the resource's `spec.config`.
pub fn frameworks(config: &Value) -> Vec<Framework> {
    let named = |name| Framework::named(&text(name)).expect("a framework");
    items(&config["integrations"]["frameworks"]).iter().map(named).collect()
}

pub fn managed_namespaces() -> Value {
    json!({"matchLabels": {MANAGED_LABEL: "true"}})
}

/// All but where Kueue listens. A setting that is not translated fails the test.
pub fn translate(config: &Value, kueue: &Supplied) -> Value {
    let mut file = json!({
        "apiVersion": format!("config.kueue.x-k8s.io/{}", kueue.api()),
        "kind": "Configuration",
        "managedJobsNamespaceSelector": managed_namespaces(),
        "clientConnection": {"qps": 50, "burst": 100},
    });
    for (name, setting) in config.as_object().expect("spec.config") {
        let part = match name.as_str() {
            "integrations" => integrations(config),
            "workloadManagement" => {
                json!({"manageJobsWithoutQueueName": setting["labelPolicy"] == "None"})
            }
            "preemption" => fair_sharing(setting, kueue),
            "admissionFairSharing" => admission_fair_sharing(&setting["custom"]),
            "gangScheduling" if setting["policy"] == "None" => without_timeout(kueue),
            "resources" => device_class_mappings(setting),
            _ => panic!("the stand-in for kueue-operator does not translate spec.config.{name}"),
        };
        json_patch::merge(&mut file, &part);
    }
    file
}

fn integrations(config: &Value) -> Value {
    let (setting, frameworks) = (&config["integrations"], frameworks(config));
    let external =
        |entry: &Value| ["resource", "version", "group"].map(|part| text(&entry[part])).join(".");
    let mut part = json!({"integrations": {
        "frameworks": Value::from_iter(frameworks.iter().map(|on| on.row().integration)),
        "externalFrameworks": Value::from_iter(items(&setting["externalFrameworks"]).iter().map(external)),
        "labelKeysToCopy": Value::from_iter(items(&setting["labelKeysToCopy"]).iter().map(|label| text(&label["key"]))),
    }});
    if frameworks.contains(&Framework::SparkApplication) {
        part["featureGates"]["SparkApplicationIntegration"] = true.into();
    }
    part
}

/// From 0.19 Kueue has a pods-ready timeout by default, which kueue-operator sets to a year.
fn without_timeout(kueue: &Supplied) -> Value {
    if kueue.minor < 19 { json!({}) } else { json!({"waitForPodsReady": {"timeout": "8760h"}}) }
}

fn fair_sharing(preemption: &Value, kueue: &Supplied) -> Value {
    if preemption["preemptionPolicy"] != "FairSharing" {
        return json!({});
    }
    let strategies = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"];
    let mut sharing = json!({"preemptionStrategies": strategies});
    if kueue.api() == "v1beta1" {
        sharing["enable"] = true.into();
    }
    json!({"fairSharing": sharing})
}

fn admission_fair_sharing(custom: &Value) -> Value {
    let weights = items(&custom["resourceWeights"]).iter();
    let weights =
        weights.map(|entry| (text(&entry["name"]), text(&entry["weight"]).parse::<f64>().unwrap()));
    json!({"admissionFairSharing": {
        "usageHalfLifeTime": format!("{}s", custom["usageHalfLifeTimeSeconds"]),
        "usageSamplingInterval": "5m",
        "resourceWeights": Value::from_iter(weights),
    }})
}

fn device_class_mappings(resources: &Value) -> Value {
    let mut part = json!({});
    let mut mappings = items(&resources["deviceClassMappings"]).to_vec();
    let sources =
        mappings.iter_mut().filter_map(|mapping| mapping.get_mut("sources")?.as_array_mut());
    for source in sources.flatten() {
        // Kueue's unions have no `type`.
        json_patch::merge(
            source,
            &json!({"type": null, "counter": {"deviceSelector": {"type": null}}}),
        );
        part["featureGates"]["KueueDRAIntegrationPartitionableDevices"] = true.into();
    }
    part["resources"]["deviceClassMappings"] = mappings.into();
    part
}
