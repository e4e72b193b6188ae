//! What we injected, kept in an annotation so that it can be taken back.
//!
//! This is a stored format: add optional fields, and raise `VERSION` for anything else. Whoever
//! can edit the Notebook can edit it, so it can name nothing but the fields that a profile sets,
//! and it counts only for values that the Notebook really has.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::model::{Notebook, Placement, ProfileName};
use crate::k8s::{
    meta::Amounts,
    pod::{Container, Requirements},
};

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    version: u32,
    /// `namespace/name`, for people to read.
    profile: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    #[serde(flatten)]
    pub resources: Requirements,
    #[serde(flatten)]
    pub placement: Placement,
}

impl Record {
    pub fn new(ProfileName { namespace, name }: &ProfileName) -> Self {
        Self { version: VERSION, profile: format!("{namespace}/{name}"), ..Self::default() }
    }

    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(|record: &Self| record.version == VERSION)
    }

    pub fn to_text(&self) -> Option<String> {
        serde_json::to_string(self).ok()
    }

    /// Removes each value that is still as we injected it, and returns the record of those.
    pub fn take_back(&self, notebook: &mut Notebook) -> Self {
        let mut taken = self.clone();
        let Placement { queue, priority_class, node_selector, tolerations } = &mut taken.placement;
        let own = &mut notebook.placement;
        *queue = own.queue.take_if(|own| Some(own) == queue.as_mut());
        *priority_class = own.priority_class.take_if(|own| Some(own) == priority_class.as_mut());
        take_entries(&mut own.node_selector, node_selector);
        let mut ours: BTreeSet<_> = tolerations.drain(..).collect();
        tolerations.extend(own.tolerations.extract_if(.., |toleration| ours.remove(toleration)));

        let container = self.container_in(notebook).map(|container| container.name.clone());
        match container.as_deref().and_then(|name| notebook.resources_of(name)) {
            Some(Requirements { requests, limits }) => {
                take_entries(requests, &mut taken.resources.requests);
                take_entries(limits, &mut taken.resources.limits);
            }
            None => taken.resources = Requirements::default(),
        }
        taken.container = container.or(taken.container);
        taken
    }

    /// A copy of a notebook often renames the container, and brings our values along in it.
    fn container_in<'a>(&self, notebook: &'a Notebook) -> Option<&'a Container> {
        let within = |ours: &Amounts, own: &Amounts| {
            ours.iter().all(|(name, amount)| own.get(name) == Some(amount))
        };
        let only_holder = || {
            let mut holders =
                notebook.containers.iter().filter(|Container { resources, .. }| {
                    within(&self.resources.requests, &resources.requests)
                        && within(&self.resources.limits, &resources.limits)
                });
            holders.next().filter(|_| holders.next().is_none())
        };
        let named = notebook.container(self.container.as_ref()?);
        named.or_else(|| notebook.main_container()).or_else(only_holder)
    }
}

/// Leaves in `ours` the entries that `own` had too, and removes those from `own`.
fn take_entries<T: PartialEq>(own: &mut BTreeMap<String, T>, ours: &mut BTreeMap<String, T>) {
    ours.retain(|key, value| own.get(key) == Some(value));
    own.retain(|key, _| !ours.contains_key(key));
}
