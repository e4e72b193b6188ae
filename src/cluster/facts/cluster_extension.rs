//! What OLM v1 says that it has installed.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    k8s::{
        json::{or_default, parse_object},
        meta::Resource,
    },
    store::Fact,
};

#[derive(Debug, PartialEq)]
pub struct ClusterExtension {
    pub(crate) package: String,
    pub(crate) namespace: String,
    /// That of the last bundle that was rolled out in full.
    pub(crate) version: Option<String>,
    /// Another bundle may be running already, and the status does not say which.
    pub(crate) in_transition: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    namespace: String,
    source: Source,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Source {
    catalog: Catalog,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Catalog {
    package_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    install: Option<Install>,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct Install {
    bundle: Bundle,
}

#[derive(Deserialize)]
struct Bundle {
    version: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    reason: String,
    observed_generation: Option<i64>,
}

impl Fact for ClusterExtension {
    fn read(json: &RawValue) -> Result<Self, String> {
        let Resource::<Spec, Status> { metadata, spec, status } = parse_object(json)?;
        // Progressing stays true at rest, with the reason Succeeded.
        let progress = status.conditions.iter().find(|condition| condition.r#type == "Progressing");
        let in_transition = progress.is_some_and(|progress| {
            let behind = progress
                .observed_generation
                .is_some_and(|observed| Some(observed) < metadata.generation);
            behind || progress.reason != "Succeeded"
        });
        Ok(Self {
            package: spec.source.catalog.package_name,
            namespace: spec.namespace,
            version: status.install.map(|install| install.bundle.version),
            in_transition,
        })
    }
}
