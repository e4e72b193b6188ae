//! An object as it arrives, with only its identity parsed.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use crate::k8s::{
    json::parse_object,
    meta::{Key, WithMetadata},
};

/// One state of one object. A write names it, so that it cannot land on any other.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Revision {
    pub uid: Box<str>,
    pub version: u64,
}

pub struct RawObject<'a> {
    pub json: &'a RawValue,
    pub(super) key: Key,
    pub(super) revision: Revision,
    pub(super) terminating: bool,
    pub(super) labels: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    name: String,
    namespace: Option<String>,
    uid: Option<Box<str>>,
    resource_version: Option<String>,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(borrow)]
    labels: Option<&'a RawValue>,
}

impl<'a> RawObject<'a> {
    /// Under a key of the caller's choosing, since a manifest may leave its namespace out.
    pub fn at(key: Key, json: &'a RawValue) -> Self {
        Self { json, key, revision: Revision::default(), terminating: false, labels: None }
    }

    pub(super) fn identify(json: &'a RawValue) -> Result<Self, String> {
        let WithMetadata::<Metadata> { metadata } = parse_object(json)?;
        if metadata.name.is_empty() {
            return Err("metadata.name is missing".to_owned());
        }
        let version = metadata.resource_version.and_then(|text| text.parse().ok()).unwrap_or(0);
        Ok(Self {
            json,
            key: Key { namespace: metadata.namespace.unwrap_or_default(), name: metadata.name },
            revision: Revision { uid: metadata.uid.unwrap_or_default(), version },
            terminating: metadata.deletion_timestamp.is_some(),
            labels: metadata.labels,
        })
    }
}
