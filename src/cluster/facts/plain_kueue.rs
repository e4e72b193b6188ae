//! What we keep of the objects of a Kueue that kueue-operator does not run.

use std::{collections::BTreeMap, sync::Arc};

use kube::core::Selector;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    client::yaml,
    k8s::{
        json::parse_object,
        meta::{InternedLabels, Resource},
        names::NAMESPACE_NAME_LABEL,
    },
    kueue::{
        configuration::{CONFIG_GROUP, Configuration},
        deployment::{CONFIG_KEY, Deployment},
    },
    store::Fact,
};

/// Empty for any other Deployment, which only files have.
#[derive(Debug, PartialEq)]
pub struct KueueDeployment(pub(crate) Option<Box<Deployment>>);

impl Fact for KueueDeployment {
    fn read(json: &RawValue) -> Result<Self, String> {
        Ok(Self(Deployment::read(json)?.map(Box::new)))
    }
}

/// The files of a ConfigMap that may be Kueue's configuration, by key.
#[derive(Debug, PartialEq)]
pub struct KueueConfigMap(pub(crate) BTreeMap<String, Result<Arc<ConfigFile>, String>>);

#[derive(Debug, Default, PartialEq)]
pub(crate) struct ConfigFile {
    pub text: String,
    pub settings: Configuration,
}

impl Fact for KueueConfigMap {
    fn read(json: &RawValue) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct ConfigMap {
            data: Option<BTreeMap<String, Value>>,
        }
        let ConfigMap { data } = parse_object(json)?;
        let files = data.into_iter().flatten().filter_map(|(key, value)| {
            let text =
                value.as_str().filter(|text| key == CONFIG_KEY || text.contains(CONFIG_GROUP))?;
            Some((key, ConfigFile::parse(text).map(Arc::new)))
        });
        Ok(Self(files.collect()))
    }
}

impl ConfigFile {
    fn parse(text: &str) -> Result<Self, String> {
        let settings = yaml::first_document(text).map_err(|error| error.to_string())?;
        let settings: Configuration = settings.ok_or("it is empty")?;
        let version = settings.api_version.strip_prefix(CONFIG_GROUP);
        if !matches!(version, Some("/v1beta1" | "/v1beta2")) {
            return Err(format!(
                "its apiVersion is {:?}, not {CONFIG_GROUP}/v1beta1 or v1beta2",
                settings.api_version
            ));
        }
        if let Some(selector) = settings.managed_jobs_namespace_selector.clone() {
            Selector::try_from(selector)
                .map_err(|error| format!("managedJobsNamespaceSelector: {error}"))?;
        }
        Ok(Self { text: text.to_owned(), settings })
    }
}

/// For Kueue's selector. The label that repeats the namespace's name is left out.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "Resource")]
pub struct NamespaceLabels(pub(crate) InternedLabels);

impl From<Resource> for NamespaceLabels {
    fn from(Resource { mut metadata, .. }: Resource) -> Self {
        metadata.labels.remove(NAMESPACE_NAME_LABEL);
        Self(InternedLabels::new(metadata.labels))
    }
}

impl Fact for NamespaceLabels {
    fn read(json: &RawValue) -> Result<Self, String> {
        parse_object(json)
    }
}
