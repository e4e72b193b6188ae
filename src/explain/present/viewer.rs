//! Who is told, and so which names may be said. Every name of an object, a node or a node's label
//! goes through here, and so does every message that somebody else wrote.

use crate::{
    api::names::MODEL_LABELS,
    explain::{few::Few, scheduler::nodes::NodeName},
    k8s::meta::Id,
    text::clipped,
};

const MAX_QUOTE_BYTES: usize = 600;

#[derive(Clone, Copy, Default)]
pub struct Viewer<'v> {
    /// The one namespace that they may know of, if they may not know of others, nor of nodes.
    pub confined_to: Option<&'v str>,
    /// Without it, a command would go to whichever cluster is current.
    pub context: Option<&'v str>,
}

/// Words for a viewer, about one object.
#[derive(Clone, Copy)]
pub struct Voice<'v> {
    pub viewer: Viewer<'v>,
    pub subject: Id<'v>,
}

impl<'v> Viewer<'v> {
    pub fn about(self, subject: Id<'v>) -> Voice<'v> {
        Voice { viewer: self, subject }
    }

    pub fn sees_everything(self) -> bool {
        self.confined_to.is_none()
    }

    /// Cluster-scoped objects are queues, flavors and classes, which anybody may know of.
    pub fn may_name(self, id: Id<'_>) -> bool {
        self.confined_to.is_none_or(|own| match id.kind {
            "Namespace" => id.name == own,
            "Node" | "NodePool" => false,
            _ => id.namespace == own || id.namespace.is_empty(),
        })
    }

    /// As somebody who is in `namespace` knows it.
    pub fn object(self, id: Id<'_>, namespace: &str) -> String {
        if self.may_name(id) {
            id.seen_from(namespace)
        } else {
            "work in another namespace".to_owned()
        }
    }

    /// Empty for a confined viewer, since it could hold any name.
    pub fn quote(self, speaker: &str, text: &str) -> String {
        let text = clipped(text.trim().trim_end_matches('.'), MAX_QUOTE_BYTES);
        if self.sees_everything() && !text.is_empty() {
            format!("{speaker} says: \"{text}\".")
        } else {
            String::new()
        }
    }
}

impl Voice<'_> {
    pub fn object(self, id: Id<'_>) -> String {
        self.viewer.object(id, self.subject.namespace)
    }

    pub fn objects(self, ids: &Few<Id<'_>>) -> String {
        let mut names: Vec<_> = ids.first.iter().map(|id| self.object(*id)).collect();
        names.dedup();
        list(&Few { first: names, more: ids.more }, String::clone)
    }

    /// With its kind spelt out, as in `ResourceQuota budget`.
    pub fn named(self, id: Id<'_>) -> String {
        if self.viewer.may_name(id) {
            format!("{} {}", id.kind, id.name)
        } else {
            format!("a {}", id.kind)
        }
    }

    pub fn node(self, NodeName(name): NodeName<'_>) -> String {
        if self.viewer.sees_everything() { format!("node {name}") } else { "one node".to_owned() }
    }

    pub fn nodes(self, nodes: &Few<NodeName<'_>>) -> String {
        match nodes.first.len() + nodes.more {
            count @ 2.. if !self.viewer.sees_everything() => format!("{count} nodes"),
            _ => list(nodes, |node| self.node(*node)),
        }
    }

    /// The value of a node's label, unless that could be the node's name.
    pub fn label_value<'l>(self, key: &str, value: &'l str) -> Option<&'l str> {
        let is_model = MODEL_LABELS.iter().any(|(label, _)| *label == key);
        (self.viewer.sees_everything() || is_model).then_some(value)
    }

    pub fn label(self, key: &str, value: &str) -> String {
        self.label_value(key, value).map_or(key.to_owned(), |value| format!("{key}={value}"))
    }
}

/// "a, b and c", or "a, b, c and 7 more".
pub fn list<T>(few: &Few<T>, describe: impl Fn(&T) -> String) -> String {
    let more = (few.more > 0).then(|| format!("{} more", few.more));
    let words: Vec<_> = few.first.iter().map(describe).chain(more).collect();
    match words.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} and {last}", rest.join(", ")),
        _ => words.concat(),
    }
}

pub fn names<T: ToString>(few: &Few<T>) -> String {
    list(few, T::to_string)
}

/// Joins those that are not empty.
pub fn sentences(all: impl IntoIterator<Item = String>) -> String {
    all.into_iter().filter(|sentence| !sentence.is_empty()).collect::<Vec<_>>().join(" ")
}

pub fn capital(text: String) -> String {
    let is_object = text.split(' ').next().is_some_and(|word| word.contains('/'));
    match text.split_at_checked(1) {
        Some((first, rest)) if !is_object => first.to_uppercase() + rest,
        _ => text,
    }
}
