//! The jobs, pods and owners of every kind, in the order in which they were first read.
//!
//! A table would hold a second copy of each name, and there may be 50,000 pods.

use std::hash::{Hash, Hasher};

use indexmap::{Equivalent, IndexSet};

use crate::{k8s::meta::Id, kueue::job::Object};

#[derive(Debug, Default)]
pub struct Objects(IndexSet<ById, foldhash::fast::RandomState>);

impl Objects {
    pub fn iter(&self) -> impl Iterator<Item = &Object> {
        self.0.iter().map(|ById(object)| object)
    }

    pub fn put(&mut self, object: Object) {
        self.0.replace(ById(object));
    }

    pub fn remove(&mut self, id: Id<'_>) {
        self.0.swap_remove(&id);
    }

    pub fn remove_kind(&mut self, group: &str, kind: &str) {
        self.0.retain(|ById(object)| !object.id().is(group, kind));
    }
}

#[derive(Debug)]
struct ById(Object);

impl Hash for ById {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.id().hash(state);
    }
}

impl PartialEq for ById {
    fn eq(&self, other: &Self) -> bool {
        self.0.id() == other.0.id()
    }
}

impl Eq for ById {}

impl Equivalent<ById> for Id<'_> {
    fn equivalent(&self, other: &ById) -> bool {
        *self == other.0.id()
    }
}
