//! Kueue's own configuration file, as far as it decides what is queued and charged.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    config::{KueueSpec, Setting, SettingValue},
    framework::Framework,
    mapping::{Cel, Mapping, Source},
};
use crate::k8s::{
    json::or_default,
    meta::{Amounts, Named},
};

pub const CONFIG_GROUP: &str = "config.kueue.x-k8s.io";

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a Kueue Configuration")]
pub struct Configuration {
    pub api_version: String,
    /// Kueue's own, if not that of its pod.
    pub namespace: Option<String>,
    #[serde(deserialize_with = "or_default")]
    manage_jobs_without_queue_name: bool,
    pub managed_jobs_namespace_selector: Option<LabelSelector>,
    #[serde(deserialize_with = "or_default")]
    pub feature_gates: BTreeMap<String, bool>,
    #[serde(deserialize_with = "or_default")]
    pub integrations: Integrations,
    #[serde(deserialize_with = "or_default")]
    multi_kueue: MultiKueue,
    #[serde(deserialize_with = "or_default")]
    pub resources: Resources,
    pub fair_sharing: Option<FairSharing>,
    pub admission_fair_sharing: Option<Value>,
    pub wait_for_pods_ready: Option<WaitForPodsReady>,
}

/// In v1beta2 the section turns it on, and in v1beta1 only `enable` does.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FairSharing {
    pub enable: bool,
    #[serde(deserialize_with = "or_default")]
    pub preemption_strategies: Vec<String>,
}

/// It is turned on as [`FairSharing`] is.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WaitForPodsReady {
    pub enable: bool,
    pub block_admission: Option<bool>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Integrations {
    #[serde(deserialize_with = "or_default")]
    pub frameworks: Vec<String>,
    /// Each as `Kind.version.group`.
    #[serde(deserialize_with = "or_default")]
    external_frameworks: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub pod_options: PodOptions,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodOptions {
    pub namespace_selector: Option<LabelSelector>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MultiKueue {
    #[serde(deserialize_with = "or_default")]
    external_frameworks: Vec<Named>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resources {
    #[serde(deserialize_with = "or_default")]
    pub device_class_mappings: Vec<FileMapping>,
    #[serde(deserialize_with = "or_default")]
    pub transformations: Vec<Transformation>,
    #[serde(deserialize_with = "or_default")]
    pub exclude_resource_prefixes: Vec<String>,
    pub quota_check_strategy: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Transformation {
    pub input: String,
    pub strategy: Option<String>,
    pub multiply_by: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub outputs: Amounts,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileMapping {
    pub name: String,
    pub device_class_names: Vec<String>,
    sources: Option<Vec<FileSource>>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct FileSource {
    counter: Option<FileCounter>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileCounter {
    name: String,
    driver: String,
    device_selector: Option<FileSelector>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct FileSelector {
    cel: Option<Cel>,
}

impl FileMapping {
    /// Whether it charges whole devices or one counter, which is all that quota is worked out for.
    pub fn is_countable(&self) -> bool {
        matches!(self.sources.as_deref(), None | Some([] | [FileSource { counter: Some(_) }]))
    }

    pub fn to_mapping(&self) -> Mapping {
        let source = |source: &FileSource| match &source.counter {
            Some(FileCounter { name, driver, device_selector }) => {
                let cel = device_selector.as_ref().and_then(|selector| selector.cel.as_ref());
                Source::counter(name, driver, cel.map_or("true", |cel| &cel.expression))
            }
            None => Source { r#type: "Capacity".to_owned(), counter: None },
        };
        let sources = self.sources.iter().flatten().map(source).collect();
        Mapping { sources, ..Mapping::whole_devices(&self.name, &self.device_class_names) }
    }

    /// A mapping as the file has it. Unlike the `Kueue` resource, the file names no types.
    pub fn entry(mapping: &Mapping) -> Value {
        let mut entry =
            json!({"name": mapping.name, "deviceClassNames": mapping.device_class_names});
        if let Some(counter) = mapping.counter() {
            let selector = json!({"cel": {"expression": counter.selector()}});
            entry["sources"] = json!([{"counter": {
                "name": counter.name, "driver": counter.driver, "deviceSelector": selector,
            }}]);
        }
        entry
    }
}

impl Configuration {
    /// The same in the words of the `Kueue` resource. A framework that we do not know keeps its name.
    pub fn to_spec(&self) -> KueueSpec {
        let name = |integration: &String| {
            Framework::of_integration(integration).map_or(integration.clone(), |it| it.to_string())
        };
        let mut frameworks: Vec<String> = self.integrations.frameworks.iter().map(name).collect();
        if frameworks.is_empty() {
            frameworks.push(Framework::BatchJob.to_string());
        }
        let external = self.integrations.external_frameworks.iter().filter_map(|name| {
            let (kind, rest) = name.split_once('.')?;
            let entry = [("group", rest.split_once('.')?.1), ("resource", &kind.to_lowercase())];
            let entry = entry.map(|(field, value)| (field.to_owned(), value.to_owned()));
            Some(("integrations.externalFrameworks", SettingValue::Entry(entry.into())))
        });
        let policy = ("workloadManagement.labelPolicy", SettingValue::Text("None".to_owned()));
        let settings = external.chain(self.manage_jobs_without_queue_name.then_some(policy));
        let mappings = self.resources.device_class_mappings.iter();
        KueueSpec {
            management_state: None,
            frameworks,
            mappings: mappings.map(FileMapping::to_mapping).collect(),
            settings: settings.map(|(path, value)| Setting { path: path.into(), value }).collect(),
        }
    }

    /// Kueue does not start with a kind that is both one of its frameworks and an external one.
    pub fn lists_as_external(&self, framework: Framework) -> bool {
        let row = framework.row();
        let name = format!("{}.{}.{}", row.kind, framework.version(), row.group);
        self.integrations.external_frameworks.contains(&name)
            || self.multi_kueue.external_frameworks.iter().any(|other| other.name == name)
    }
}
