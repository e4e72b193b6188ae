//! What becomes of a Notebook that is being created or updated.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    keep::keep_injected,
    model::{Notebook, Placement, ProfileName},
    profile::Profile,
    record::Record,
    resources,
};
use crate::{
    api::names::{HARDWARE_PROFILE_ANNOTATION, INJECTED_ANNOTATION},
    kueue::names::CATCH_ALL_QUEUE,
    text::{clipped, some_of},
    webhooks::cache::GetError,
};

#[derive(Debug)]
pub enum Decision {
    Admit { notebook: Box<Notebook>, warnings: Vec<String> },
    Deny(String),
}

/// The profile to look up for [`decide`]: one that the notebook did not name before.
pub fn profile_to_apply<'a>(old: Option<&Notebook>, sent: &'a Notebook) -> Option<&'a ProfileName> {
    sent.profile.as_ref().filter(|_| is_new_choice(old, sent))
}

fn is_new_choice(old: Option<&Notebook>, sent: &Notebook) -> bool {
    !sent.terminating && old.is_none_or(|old| old.profile != sent.profile)
}

pub fn decide(
    old: Option<&Notebook>,
    sent: &Notebook,
    lookup: Option<&Result<Arc<Profile>, GetError>>,
) -> Decision {
    let mut draft = Draft { notebook: sent.clone(), warnings: Vec::new() };
    match sent.profile.as_ref().zip(lookup) {
        Some((name, Ok(profile))) => {
            let container = draft.take_back(old);
            draft.apply(name, profile, container);
        }
        Some((name, Err(GetError::NotFound))) => return missing(name, ""),
        Some((name, Err(GetError::KindNotServed))) => {
            return missing(name, ": the HardwareProfile CRD is not installed");
        }
        Some((name, Err(GetError::Failed(error)))) => {
            draft.keep(old);
            draft.warnings.push(format!(
                "{name} was not applied, because it could not be read: {}. To apply it, remove \
                 the annotation {HARDWARE_PROFILE_ANNOTATION} and then set it again.",
                clipped(&error.to_string(), 300),
            ));
        }
        None if is_new_choice(old, sent) => {
            let container = draft.take_back(old);
            if let Some(own) = container.and_then(|name| draft.notebook.resources_of(&name)) {
                resources::add_required_limits(own);
            }
        }
        None => draft.keep(old),
    }
    draft.warn_of_unqueued_devices(sent);
    let Draft { notebook, warnings } = draft;
    Decision::Admit { notebook: Box::new(notebook), warnings }
}

fn missing(name: &ProfileName, why: &str) -> Decision {
    let namespace = clipped(&name.namespace, 63);
    Decision::Deny(format!("{name} does not exist in namespace {namespace:?}{why}"))
}

struct Draft {
    notebook: Notebook,
    warnings: Vec<String>,
}

impl Draft {
    /// Takes back what we injected earlier, and returns the container that had it.
    ///
    /// The stored record outlives an update that drops the annotation. The one that was sent is
    /// from a copied notebook, or from our own first pass over this very request.
    fn take_back(&mut self, old: Option<&Notebook>) -> Option<String> {
        let stored = old.and_then(|old| old.record.clone());
        let sent = self.notebook.record.take().filter(|sent| Some(sent) != stored.as_ref());
        let mut container = None;
        for text in stored.iter().chain(&sent) {
            match Record::parse(text) {
                Some(record) => {
                    container = record.take_back(&mut self.notebook).container.or(container);
                }
                None => self.warnings.push(format!(
                    "The annotation {} cannot be read, so what it lists was not taken back.",
                    INJECTED_ANNOTATION
                )),
            }
        }
        container
    }

    /// Devices that we could not take back, such as a count that the user changed, stay.
    fn warn_of_unqueued_devices(&mut self, sent: &Notebook) {
        if sent.placement.queue.is_none() || self.notebook.placement.queue.is_some() {
            return;
        }
        let kept = self.notebook.containers.iter().zip(&sent.containers).flat_map(|(own, sent)| {
            resources::devices(&own.resources).filter(|name| sent.resources.names(name))
        });
        let kept: BTreeSet<_> = kept.map(|name| clipped(name, 253)).collect();
        if !kept.is_empty() {
            self.warnings.push(format!(
                "The notebook no longer names a queue, but still asks for {}. Unless its \
                 namespace has a LocalQueue named {CATCH_ALL_QUEUE}, it takes that outside Kueue.",
                some_of(Vec::from_iter(kept), 3)
            ));
        }
    }

    fn keep(&mut self, old: Option<&Notebook>) {
        if let Some(old) = old
            && self.notebook.profile.is_some()
            && !self.notebook.terminating
        {
            keep_injected(old, &mut self.notebook);
        }
    }

    fn apply(&mut self, name: &ProfileName, profile: &Profile, earlier_container: Option<String>) {
        let Profile { sizes, placement, defects } = profile;
        let mut record = Record::new(name);
        record.placement = self.place(name, placement);
        record.container = self.main_container(earlier_container);
        let pod = self.notebook.pod_resources.clone();
        match record.container.as_deref().and_then(|name| self.notebook.resources_of(name)) {
            Some(own) => {
                record.resources = resources::fill(own, &pod, sizes);
                self.warnings.extend(resources::objections(own, sizes, &name.to_string()));
            }
            None if sizes.is_empty() => {}
            None => self.warnings.push(format!(
                "The resources of {name} were not applied: no container is named {:?}, like the \
                 notebook.",
                clipped(&self.notebook.name, 253)
            )),
        }
        if !defects.is_empty() {
            let defects = some_of(defects, 3);
            self.warnings.push(format!("Left out of {name}, as not valid in a pod: {defects}."));
        }
        self.notebook.record = record.to_text();
    }

    /// A lone container is no sidecar, and it stays the main one after sidecars have joined it.
    fn main_container(&self, earlier: Option<String>) -> Option<String> {
        let earlier = || self.notebook.container(&earlier?);
        self.notebook.main_container().or_else(earlier).map(|container| container.name.clone())
    }

    /// Gives the notebook the profile's placement, and returns the part that it did not have.
    fn place(&mut self, name: &ProfileName, wanted: &Placement) -> Placement {
        let Placement { queue, priority_class, node_selector, tolerations } = wanted;
        let own = &mut self.notebook.placement;
        let mut if_new = |what: &str, before: Option<String>, value: &String| {
            if let Some(before) = before.as_ref().filter(|&before| before != value) {
                let before = clipped(before, 63);
                self.warnings
                    .push(format!("{name} replaces the {what} {before:?} with {value:?}."));
            }
            (before.as_ref() != Some(value)).then(|| value.clone())
        };
        let mut added = Placement::default();
        if let Some(queue) = queue {
            added.queue = if_new("queue", own.queue.replace(queue.clone()), queue);
        }
        if let Some(class) = priority_class {
            let before = own.priority_class.replace(class.clone());
            added.priority_class = if_new("priority class", before, class);
        }
        for (key, value) in node_selector {
            let before = own.node_selector.insert(key.clone(), value.clone());
            let value = if_new(&format!("node selector {key}"), before, value);
            added.node_selector.extend(value.map(|value| (key.clone(), value)));
        }
        let mut lacking: BTreeSet<_> = tolerations.iter().collect();
        own.tolerations.retain(|toleration| !lacking.remove(toleration));
        added.tolerations = tolerations.iter().filter(|it| lacking.contains(it)).cloned().collect();
        // The profile's come first, which is Open Data Hub's order too.
        own.tolerations.splice(..0, tolerations.iter().cloned());
        added
    }
}
