//! A node, small enough to keep thousands.

use std::{mem::take, ops::Deref};

use serde::Deserialize;

use crate::k8s::{meta::InternedLabels, node};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "node::Node")]
pub struct Node {
    without_labels: node::Node,
    labels: InternedLabels,
}

impl From<node::Node> for Node {
    fn from(mut node: node::Node) -> Self {
        node.metadata.annotations.clear();
        let labels = InternedLabels::new(take(&mut node.metadata.labels));
        Self { without_labels: node, labels }
    }
}

impl Node {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        self.labels.keys()
    }
}

impl Deref for Node {
    type Target = node::Node;

    fn deref(&self) -> &node::Node {
        &self.without_labels
    }
}
