//! `KIND/NAME`, as kubectl users type it.

use std::{fmt, str::FromStr};

use crate::k8s::meta::Id;

/// Files have no discovery documents to learn these from.
const SHORT_NAMES: [(&str, &str); 14] = [
    ("po", "Pod"),
    ("deploy", "Deployment"),
    ("rs", "ReplicaSet"),
    ("sts", "StatefulSet"),
    ("ds", "DaemonSet"),
    ("cj", "CronJob"),
    ("wl", "Workload"),
    ("kwl", "Workload"),
    ("kueueworkload", "Workload"),
    ("kueueworkloads", "Workload"),
    ("lws", "LeaderWorkerSet"),
    ("js", "JobSet"),
    ("aw", "AppWrapper"),
    ("sparkapp", "SparkApplication"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// In lower case: a kind, its plural or a short name.
    pub word: String,
    pub group: Option<String>,
    pub name: String,
}

#[derive(Debug, thiserror::Error)]
#[error("expected KIND/NAME, such as job/train or notebook/research")]
pub struct ParseError;

impl FromStr for Target {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (kind, name) = text.split_once('/').ok_or(ParseError)?;
        let kind = kind.to_lowercase();
        let (word, group) = match kind.split_once('.') {
            Some((word, rest)) => (word, Some(without_version(rest).to_owned())),
            None => (kind.as_str(), None),
        };
        if word.is_empty() || name.contains('/') || ["", ".", ".."].contains(&name) {
            return Err(ParseError);
        }
        Ok(Self { word: word.to_owned(), group, name: name.to_owned() })
    }
}

/// `v1.apps` is `apps`.
fn without_version(group: &str) -> &str {
    let (first, rest) = group.split_once('.').unwrap_or((group, ""));
    let is_version = first.strip_prefix('v').is_some_and(|n| n.starts_with(char::is_numeric));
    if is_version { rest } else { group }
}

impl Target {
    /// The part before the slash.
    pub fn kind(&self) -> String {
        match self.group.as_deref() {
            None | Some("") => self.word.clone(),
            Some(group) => format!("{}.{group}", self.word),
        }
    }

    /// Like kubectl, takes the start of a group for the whole.
    pub fn allows_group(&self, group: &str) -> bool {
        self.group.as_deref().is_none_or(|typed| {
            group.strip_prefix(typed).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        })
    }

    pub fn means_kind(&self, kind: &str) -> bool {
        let word = self.word.as_str();
        let stems = [Some(word), word.strip_suffix('s'), word.strip_suffix("es")];
        stems.into_iter().flatten().any(|stem| stem.eq_ignore_ascii_case(kind))
            || word.strip_suffix("ies").is_some_and(|s| format!("{s}y").eq_ignore_ascii_case(kind))
            || SHORT_NAMES.contains(&(word, kind))
    }

    pub fn matches(&self, id: Id<'_>) -> bool {
        id.name == self.name && self.allows_group(id.group) && self.means_kind(id.kind)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind(), self.name)
    }
}
