//! A node, small enough to keep thousands.

use std::{mem::take, ops::Deref};

use serde::Deserialize;

use crate::k8s::{meta::Name, node};

/// Its labels are most of a node's size and nearly the same on every node, so they are interned.
#[derive(Debug, Deserialize)]
#[serde(from = "node::Node")]
pub struct Node {
    without_labels: node::Node,
    /// Sorted by key.
    labels: Box<[(Name, Name)]>,
}

impl From<node::Node> for Node {
    fn from(mut node: node::Node) -> Self {
        node.metadata.annotations.clear();
        let labels = take(&mut node.metadata.labels).into_iter();
        let labels = labels.map(|(key, value)| (Name::new(key), Name::new(value))).collect();
        Self { without_labels: node, labels }
    }
}

impl Node {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        let index = self.labels.binary_search_by(|(own, _)| own.as_str().cmp(key)).ok()?;
        Some(&self.labels[index].1)
    }

    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().map(|(key, _)| key.as_str())
    }
}

impl Deref for Node {
    type Target = node::Node;

    fn deref(&self) -> &node::Node {
        &self.without_labels
    }
}
