//! Keeping what we injected when a Notebook's manifest, which never had it, is sent again.
//!
//! `kubectl apply` replaces a custom resource's lists whole, and `kubectl replace` drops the
//! labels and our record too. The notebook would lose its GPU, or Kueue would refuse every later
//! change to its StatefulSet. Values come from the stored Notebook, never from the profile.

use super::{
    model::{Notebook, Placement},
    record::Record,
};
use crate::k8s::pod::Requirements;

pub fn keep_injected(old: &Notebook, notebook: &mut Notebook) {
    let replaced = notebook.record.is_none();
    let applied = notebook.applied && notebook.record == old.record;
    let record = old.record.as_deref().filter(|_| replaced || applied);
    let Some(record) = record.and_then(Record::parse) else { return };
    let mut own_before = old.clone();
    let had = record.take_back(&mut own_before);
    // A client that keeps some of our values has seen them, and means to drop the others.
    let kept = had.take_back(&mut notebook.clone());

    if kept.resources == Requirements::default()
        && notebook.pod_resources == old.pod_resources
        && let Some(container) = &had.container
        && let Some(before) = own_before.resources_of(container)
        && let Some(own) = kept.container.as_deref().and_then(|name| notebook.resources_of(name))
    {
        restore_resources(own, before, &had.resources);
    }
    let own = &mut notebook.placement;
    if kept.placement.tolerations.is_empty() {
        restore_tolerations(own, &old.placement, &had.placement);
    }
    if kept.placement.node_selector.is_empty() {
        for (key, value) in had.placement.node_selector.clone() {
            own.node_selector.entry(key).or_insert(value);
        }
    }
    if replaced {
        own.queue = own.queue.take().or(had.placement.queue.clone());
        own.priority_class = own.priority_class.take().or(had.placement.priority_class.clone());
        let standing = had.take_back(&mut notebook.clone());
        notebook.record = if standing == had { old.record.clone() } else { standing.to_text() };
    }
}

/// Restores our values only where the user's are unchanged, since only that pair is known to be valid.
fn restore_resources(own: &mut Requirements, before: &Requirements, ours: &Requirements) {
    let sent = own.clone();
    let as_before = |(name, _): &(String, _)| {
        sent.requests.get(name) == before.requests.get(name)
            && sent.limits.get(name) == before.limits.get(name)
    };
    own.requests.extend(ours.requests.clone().into_iter().filter(as_before));
    own.limits.extend(ours.limits.clone().into_iter().filter(as_before));
}

/// In the stored order if nothing else changed: to Kueue, another order is a change.
fn restore_tolerations(own: &mut Placement, stored: &Placement, ours: &Placement) {
    own.tolerations.splice(..0, ours.tolerations.iter().cloned());
    let (mut sent, mut before) = (own.tolerations.clone(), stored.tolerations.clone());
    sent.sort();
    before.sort();
    if sent == before {
        own.tolerations.clone_from(&stored.tolerations);
    }
}
