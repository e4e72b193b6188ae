//! What every object has: its name, metadata and conditions.

use std::{collections::BTreeMap, fmt, time::SystemTime};

use internment::ArcIntern;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{
    json::{exact_list, or_default},
    names::group_of,
    quantity::Quantity,
};

/// A string that thousands of objects repeat, stored once.
pub type Name = ArcIntern<String>;

/// A part of an object that is skipped, not parsed.
pub type Unread = IgnoredAny;
pub type Labels = BTreeMap<String, String>;
pub type Amounts = BTreeMap<String, Quantity>;

/// Labels of which thousands of sets are kept. Most are the same on every object, so they are interned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct InternedLabels(Box<[(Name, Name)]>);

impl InternedLabels {
    pub fn new(labels: Labels) -> Self {
        Self(labels.into_iter().map(|(key, value)| (Name::new(key), Name::new(value))).collect())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let index = self.0.binary_search_by(|(own, _)| own.as_str().cmp(key)).ok()?;
        Some(&self.0[index].1)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| key.as_str())
    }

    pub fn to_map(&self) -> Labels {
        self.0.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }
}

/// Its group and kind.
pub const NOTEBOOK: (&str, &str) = ("kubeflow.org", "Notebook");

/// Names an object. It prints as kubectl users write it: `job/train`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id<'a> {
    pub namespace: &'a str,
    pub group: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
}

impl Id<'_> {
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    pub fn is_notebook(&self) -> bool {
        (self.group, self.kind) == NOTEBOOK
    }

    /// With its namespace, unless that is the reader's own.
    pub fn seen_from(&self, namespace: &str) -> String {
        if self.namespace == namespace {
            self.to_string()
        } else {
            format!("{self} in {}", self.namespace)
        }
    }
}

impl fmt::Display for Id<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.to_lowercase(), self.name)
    }
}

/// Managed fields are large, so they are skipped unless `Fields` is a type that reads them.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "Fields: Default + Deserialize<'de>")]
pub struct Meta<Fields = Unread> {
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub namespace: String,
    #[serde(deserialize_with = "or_default")]
    pub uid: String,
    #[serde(deserialize_with = "or_default")]
    pub labels: Labels,
    #[serde(deserialize_with = "or_default")]
    pub annotations: Labels,
    #[serde(deserialize_with = "exact_list")]
    pub owner_references: Vec<Owner>,
    /// RFC 3339 in UTC, so its text sorts by time.
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub generation: Option<i64>,
    #[serde(deserialize_with = "or_default")]
    pub managed_fields: Fields,
}

impl<Fields> Meta<Fields> {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    /// The controller, or else the first owner.
    pub fn owner(&self) -> Option<&Owner> {
        self.controller().or(self.owner_references.first())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    controller: Option<bool>,
}

impl Owner {
    pub fn id<'a>(&'a self, namespace: &'a str) -> Id<'a> {
        Id { namespace, group: group_of(&self.api_version), kind: &self.kind, name: &self.name }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    #[serde(rename = "lastTransitionTime")]
    pub since: Option<String>,
}

/// A timestamp as the API server writes it.
pub fn time(text: Option<&str>) -> Option<SystemTime> {
    humantime::parse_rfc3339(text?).ok()
}

/// In whole seconds since 1970, which is as fine as the API server keeps a time.
pub fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

#[derive(Debug, Default, Deserialize)]
pub struct Conditions(#[serde(deserialize_with = "exact_list")] Vec<Condition>);

impl Conditions {
    pub fn when_true(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type && condition.status == "True")
    }

    pub fn when_false(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type && condition.status == "False")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A status of which only the conditions matter.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PlainStatus {
    pub conditions: Conditions,
}

/// The usual shape of an object.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(
    bound = "Spec: Default + Deserialize<'de>, Status: Default + Deserialize<'de>, Fields: Default + Deserialize<'de>"
)]
pub struct Resource<Spec = Unread, Status = Unread, Fields = Unread> {
    #[serde(default = "Meta::default")]
    pub metadata: Meta<Fields>,
    #[serde(default, deserialize_with = "or_default")]
    pub spec: Spec,
    #[serde(default, deserialize_with = "or_default")]
    pub status: Status,
}

/// An object or a template of which only the spec is parsed.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct WithSpec<T: Default> {
    pub spec: T,
}

/// An object of which only a few fields of the metadata are parsed.
#[derive(Deserialize)]
pub struct WithMetadata<T> {
    pub metadata: T,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(default)]
pub struct Key {
    /// Empty for what is cluster-scoped.
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn named(name: &str) -> Self {
        Self::new("", name)
    }

    pub(crate) fn of(object: &RawValue) -> serde_json::Result<Self> {
        serde_json::from_str(object.get()).map(|WithMetadata { metadata }| metadata)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}
