//! A legacy configuration in the terms of the newest `Kueue` resource.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::file::Rest;
use crate::{
    api::names::LEGACY_ANNOTATION,
    cluster::facts::LiveKueue,
    kueue::{
        config::{Setting, SettingValue},
        mapping::Mapping,
    },
    text::clipped,
};

/// Keeps the annotation, and so the `Kueue` resource, far below the server's size limit.
const MAX_DROPPED: usize = 100;

pub const GANG_POLICY: &str = "gangScheduling.policy";
pub const GANG_TIMEOUT: &str = "gangScheduling.byWorkload.timeoutSeconds";

/// Stored in an annotation: every later release must read it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Translation {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub frameworks: BTreeSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub settings: Vec<Carried>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mappings: Vec<Mapping>,
    /// What no `Kueue` resource can say, by its place in the file, with the cause.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub dropped: BTreeMap<String, String>,
    /// The timeout of a `waitForPodsReady` that gives none, if its config API has its own.
    #[serde(rename = "defaultTimeoutSeconds", skip_serializing_if = "Option::is_none")]
    pub default_timeout_seconds: Option<i64>,
    /// Filled by [`Self::with_defaults`].
    #[serde(skip)]
    pub defaults: Vec<Carried>,
}

/// An external framework has a `kind` here. Only the cluster knows the `resource` that replaces it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Carried {
    /// Its place in the file.
    pub from: String,
    #[serde(flatten)]
    pub setting: Setting,
}

impl Carried {
    pub fn new(from: &str, path: &str, value: SettingValue) -> Self {
        Self { from: from.to_owned(), setting: Setting { path: path.to_owned(), value } }
    }
}

impl Translation {
    pub fn remembered(live: &LiveKueue) -> Option<Self> {
        serde_json::from_str(live.annotations.get(LEGACY_ANNOTATION)?).ok()
    }

    /// Adds what the file meant by saying nothing, where a later Kueue means something else.
    ///
    /// They are derived and not stored, so a translation that outlived its file gets them too.
    pub fn with_defaults(mut self) -> Self {
        if !self.settings.iter().any(|carried| carried.setting.path == GANG_POLICY) {
            let off = SettingValue::Text("None".to_owned());
            self.defaults.push(Carried::new("waitForPodsReady", GANG_POLICY, off));
        }
        self.defaults.extend(self.default_timeout_seconds.map(|seconds| {
            Carried::new("waitForPodsReady.timeout", GANG_TIMEOUT, SettingValue::Number(seconds))
        }));
        self
    }

    pub fn set(&mut self, from: &str, path: &str, value: SettingValue) {
        self.settings.push(Carried::new(from, path, value));
    }

    pub fn text(&mut self, from: &str, path: &str, text: &str) {
        self.set(from, path, SettingValue::Text(text.to_owned()));
    }

    /// The number, if there is one and the `Kueue` resource can hold it.
    pub fn within(
        &mut self,
        from: &str,
        number: Option<i64>,
        range: RangeInclusive<i64>,
    ) -> Option<i64> {
        let number = number?;
        if range.contains(&number) {
            return Some(number);
        }
        let (least, most) = range.into_inner();
        self.drop(from, &format!("the Kueue resource takes {least} to {most}, not {number}"));
        None
    }

    pub fn number(
        &mut self,
        from: &str,
        path: &str,
        number: Option<i64>,
        range: RangeInclusive<i64>,
    ) {
        if let Some(number) = self.within(from, number, range) {
            self.set(from, path, SettingValue::Number(number));
        }
    }

    pub fn entry(&mut self, from: &str, path: &str, most: usize, fields: &[(&str, &str)]) {
        let fields = fields.iter().map(|&(field, value)| (field.to_owned(), value.to_owned()));
        let setting =
            Setting { path: path.to_owned(), value: SettingValue::Entry(fields.collect()) };
        let mut earlier =
            self.settings.iter().map(|carried| &carried.setting).filter(|other| other.path == path);
        let full = earlier.clone().count() >= most;
        match earlier.find(|other| other.is_same_field(&setting)) {
            Some(other) if *other == setting => {}
            Some(_) => {
                self.drop(from, "the Kueue resource takes one external framework for each group")
            }
            None if full => {
                self.drop(from, &format!("the Kueue resource takes at most {most} of these"))
            }
            None => self.set(from, path, setting.value),
        }
    }

    pub fn drop(&mut self, from: &str, cause: &str) {
        let (from, cause) = if self.dropped.len() < MAX_DROPPED {
            (clipped(from, 300), clipped(cause, 300))
        } else {
            ("...".to_owned(), "there are more settings that cannot be carried over".to_owned())
        };
        self.dropped.insert(from, cause);
    }

    pub fn drop_all(&mut self, prefix: &str, rest: Rest) {
        let says_nothing = |value: &Value| {
            value.is_null()
                || value.as_array().is_some_and(Vec::is_empty)
                || value.as_object().is_some_and(|fields| fields.is_empty())
        };
        for (field, _) in rest.iter().filter(|(_, value)| !says_nothing(value)) {
            self.drop(&format!("{prefix}{field}"), "the Kueue resource has no such setting");
        }
    }
}
