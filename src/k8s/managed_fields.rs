//! Who owns which field of an object, read from its `managedFields`.

use std::collections::BTreeMap;

use serde::Deserialize;

pub(crate) const FIELD_MANAGER: &str = "queue-steward";
/// No object has this version. A create ignores it, so an apply that names it can create but never change.
pub(crate) const CREATE_ONLY: &str = "1";

/// One step into an object.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    Field(&'a str),
    /// A member of a set of strings.
    Member(&'a str),
    /// The entry of a list whose key field has this value.
    Entry(&'a str, &'a str),
}

/// The steps of a path such as `spec.config`.
pub fn dotted(path: &str) -> Vec<Step<'_>> {
    path.split('.').map(Step::Field).collect()
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
struct Tree(BTreeMap<String, Tree>);

impl Tree {
    fn touches(&self, path: &[Step<'_>]) -> bool {
        let Some((step, rest)) = path.split_first() else { return true };
        self.0.iter().any(|(key, below)| is_step(key, *step) && below.touches(rest))
    }
}

fn is_step(key: &str, step: Step<'_>) -> bool {
    match (key.split_once(':'), step) {
        (Some(("f", name)), Step::Field(field)) => name == field,
        (Some(("v", json)), Step::Member(member)) => {
            serde_json::from_str::<String>(json).is_ok_and(|value| value == member)
        }
        (Some(("k", json)), Step::Entry(field, value)) => {
            serde_json::from_str::<BTreeMap<String, String>>(json)
                .is_ok_and(|keys| keys.get(field).is_some_and(|found| found == value))
        }
        _ => false,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Manager {
    manager: String,
    operation: String,
    /// RFC 3339 in UTC, so its text sorts by time.
    time: Option<String>,
    #[serde(rename = "fieldsV1")]
    fields: Tree,
    #[serde(skip)]
    owns_all: bool,
}

impl Manager {
    /// Only what we applied goes away when we stop applying it.
    fn is_us(&self) -> bool {
        self.manager == FIELD_MANAGER && self.operation == "Apply"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Ownership(Vec<Manager>);

impl Ownership {
    /// For what is no object of its own, and is all one owner's.
    pub(crate) fn wholly(owner: &str) -> Self {
        Self(vec![Manager { manager: owner.to_owned(), owns_all: true, ..Manager::default() }])
    }

    pub fn is_recorded(&self) -> bool {
        !self.0.is_empty()
    }

    /// Whether we own any part of the field, alone or not.
    pub fn ours(&self, path: &[Step<'_>]) -> bool {
        self.0.iter().any(|manager| manager.is_us() && manager.fields.touches(path))
    }

    /// The last time that an owner of any part of the field changed anything.
    pub(crate) fn last_change(&self, path: &[Step<'_>]) -> Option<&str> {
        let owners = self.0.iter().filter(|manager| manager.fields.touches(path));
        owners.filter_map(|owner| owner.time.as_deref()).max()
    }

    /// The other managers that own any part of the field.
    pub fn others(&self, path: &[Step<'_>]) -> Option<String> {
        let owners = self.0.iter().filter(|manager| {
            !manager.is_us() && (manager.owns_all || manager.fields.touches(path))
        });
        let mut names: Vec<&str> = owners.map(|owner| owner.manager.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        (!names.is_empty()).then(|| names.join(" and "))
    }

    /// Whose an existing field is, unless it is ours alone.
    pub fn theirs(&self, path: &[Step<'_>]) -> Option<String> {
        self.others(path).or_else(|| (!self.ours(path)).then(|| "someone else".to_owned()))
    }
}
