//! The `Kueue` resource's spec, as far as we have a say in it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::mapping::Mapping;
use crate::k8s::{
    json::or_default,
    managed_fields::{Step, dotted},
    meta::{PlainStatus, Resource},
};

pub const API_VERSION: &str = "kueue.openshift.io/v1";
pub const FRAMEWORKS: &str = "spec.config.integrations.frameworks";
pub const MAPPINGS: &str = "spec.config.resources.deviceClassMappings";

pub type Kueue = Resource<KueueSpec, PlainStatus>;

/// Lists keep the order that they have on the server, where another order is a new generation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct KueueSpec {
    pub management_state: Option<String>,
    pub frameworks: Vec<String>,
    pub mappings: Vec<Mapping>,
    pub settings: Vec<Setting>,
}

/// One value of `spec.config` other than a framework or mapping, or one entry of a list there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Setting {
    /// Below `spec.config`, such as `gangScheduling.policy`.
    pub path: String,
    pub value: SettingValue,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum SettingValue {
    Text(String),
    Number(i64),
    Entry(BTreeMap<String, String>),
}

impl Setting {
    /// For an entry of a list, its key field and that field's value.
    pub fn key(&self) -> Option<(&'static str, &str)> {
        let SettingValue::Entry(entry) = &self.value else { return None };
        ["group", "key", "name"].into_iter().find_map(|key| Some((key, entry.get(key)?.as_str())))
    }

    pub fn is_same_field(&self, other: &Self) -> bool {
        self.path == other.path && self.key() == other.key()
    }

    pub fn steps(&self) -> Vec<Step<'_>> {
        let key = self.key().map(|(field, value)| Step::Entry(field, value));
        dotted("spec.config").into_iter().chain(dotted(&self.path)).chain(key).collect()
    }
}

/// Whether Kueue takes jobs that name no queue.
pub(crate) fn takes_unlabelled(settings: &[Setting]) -> bool {
    settings.iter().any(|setting| {
        setting.path == "workloadManagement.labelPolicy"
            && setting.value == SettingValue::Text("None".into())
    })
}

pub fn framework_path(name: &str) -> Vec<Step<'_>> {
    dotted(FRAMEWORKS).into_iter().chain([Step::Member(name)]).collect()
}

pub fn mapping_path<'a>(name: &'a str, below: &[Step<'a>]) -> Vec<Step<'a>> {
    [&dotted(MAPPINGS), &[Step::Entry("name", name)][..], below].concat()
}

impl KueueSpec {
    pub(crate) fn mapping_of(&self, class: &str) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| mapping.has_class(class))
    }

    /// Without the order, which is no part of the meaning.
    pub fn sorted(&self) -> Self {
        let mut spec = self.clone();
        spec.frameworks.sort();
        spec.mappings.iter_mut().for_each(|mapping| mapping.device_class_names.sort());
        spec.mappings.sort();
        spec.settings.sort();
        spec
    }

    pub fn to_json(&self) -> Value {
        let Self { management_state, frameworks, mappings, settings } = self;
        let mut spec = json!({"config": {}});
        if let Some(state) = management_state {
            spec["managementState"] = json!(state);
        }
        let config = &mut spec["config"];
        if !frameworks.is_empty() {
            config["integrations"]["frameworks"] = json!(frameworks);
        }
        if !mappings.is_empty() {
            config["resources"]["deviceClassMappings"] = json!(mappings);
        }
        for Setting { path, value } in settings {
            let place = path.split('.').try_fold(&mut *config, |parent, field| {
                (parent.is_object() || parent.is_null()).then(|| &mut parent[field])
            });
            match (place, value) {
                (Some(Value::Array(list)), SettingValue::Entry(entry)) => list.push(json!(entry)),
                (Some(place), SettingValue::Entry(entry)) => *place = json!([entry]),
                (Some(place), scalar) => *place = json!(scalar),
                (None, _) => {}
            }
        }
        spec
    }
}

impl<'de> Deserialize<'de> for KueueSpec {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            management_state: Option<String>,
            #[serde(default, deserialize_with = "or_default")]
            config: Config,
        }
        #[derive(Default, Deserialize)]
        struct Config {
            integrations: Option<Integrations>,
            resources: Option<Resources>,
            #[serde(flatten)]
            rest: BTreeMap<String, Value>,
        }
        #[derive(Default, Deserialize)]
        struct Integrations {
            frameworks: Option<Vec<String>>,
            #[serde(flatten)]
            rest: BTreeMap<String, Value>,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Resources {
            device_class_mappings: Option<Vec<Mapping>>,
        }

        let Spec { management_state, config } = Spec::deserialize(deserializer)?;
        let integrations = config.integrations.unwrap_or_default();
        let nested = integrations.rest.into_iter();
        let nested = nested.map(|(field, value)| (format!("integrations.{field}"), value));
        let mut settings = Vec::new();
        for (path, value) in config.rest.into_iter().chain(nested) {
            flatten(&path, value, &mut settings);
        }
        let mappings = config
            .resources
            .and_then(|resources| resources.device_class_mappings)
            .unwrap_or_default();
        let frameworks = integrations.frameworks.unwrap_or_default();
        Ok(Self { management_state, frameworks, mappings, settings })
    }
}

/// A value of a shape that we never write is left out: it cannot be ours.
fn flatten(path: &str, value: Value, settings: &mut Vec<Setting>) {
    let setting =
        |value| Some(Setting { path: path.to_owned(), value: serde_json::from_value(value).ok()? });
    match value {
        Value::Object(fields) => {
            for (field, value) in fields {
                flatten(&format!("{path}.{field}"), value, settings);
            }
        }
        Value::Array(entries) => {
            let entries = entries.into_iter().filter_map(setting);
            settings.extend(entries.filter(|entry| entry.key().is_some()));
        }
        scalar => settings.extend(setting(scalar)),
    }
}
