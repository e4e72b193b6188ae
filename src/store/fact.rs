//! Keeping so little of an object that most changes to it, such as a heartbeat, change nothing.

use internment::ArcIntern;
use serde_json::value::RawValue;

use super::{
    fill::Stored,
    kept::Kept,
    raw::{RawObject, Revision},
    table::Table,
};
use crate::k8s::meta::{Key, Labels};

/// The few fields of an object that a decision reads.
pub trait Fact: PartialEq + Sized {
    fn read(json: &RawValue) -> Result<Self, String>;

    /// An irrelevant object is never parsed, so it can neither fail nor cause a new plan.
    fn is_relevant(_key: &Key) -> bool {
        true
    }

    /// Drops the optional parts that are not wanted.
    fn trim(&mut self, _kept: &Kept) {}
}

#[derive(Debug)]
pub struct Entry<F> {
    pub fact: F,
    pub revision: Revision,
    pub terminating: bool,
    /// Those that the table keeps.
    pub(crate) labels: Option<ArcIntern<Labels>>,
}

impl<F> Entry<F> {
    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels.as_ref()?.get(key).map(String::as_str)
    }
}

pub type FactTable<F> = Table<Entry<F>>;

impl<F> FactTable<F> {
    pub fn facts(&self) -> impl Iterator<Item = &F> {
        self.all().map(|entry| &entry.fact)
    }
}

impl<F: Fact> Stored for Entry<F> {
    fn parse(raw: &RawObject<'_>, kept: &Kept) -> Result<Option<Self>, String> {
        if !F::is_relevant(&raw.key) {
            return Ok(None);
        }
        let mut fact = F::read(raw.json)?;
        fact.trim(kept);
        let (revision, labels) = (raw.revision.clone(), kept.of(raw.labels));
        Ok(Some(Self { fact, revision, terminating: raw.terminating, labels }))
    }

    fn update(&mut self, newer: Self) -> bool {
        let is_same = (&self.fact, &self.revision.uid, self.terminating, &self.labels)
            == (&newer.fact, &newer.revision.uid, newer.terminating, &newer.labels);
        if is_same {
            // The old fact may have cached something.
            self.revision = newer.revision;
        } else {
            *self = newer;
        }
        !is_same
    }

    fn revision(&self) -> Option<&Revision> {
        Some(&self.revision)
    }
}
