//! Which labels and optional parts of an object a table keeps. Whatever it leaves out costs no
//! memory, and causes no new plan when it changes.

use std::collections::{BTreeMap, BTreeSet};

use internment::ArcIntern;
use serde_json::value::RawValue;

use crate::k8s::{meta::Labels, selector::NodeConstraints};

/// Stands for a value that nothing compares with. No real label can have it.
const OTHER_VALUE: &str = "*";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kept {
    /// In files the stack may come last, so what matters is not known while they are read.
    every_label: bool,
    /// For each key, the values that are told apart, or nothing for all of them.
    labels: BTreeMap<String, Option<BTreeSet<String>>>,
    /// Which MachineSet, MachineDeployment or NodePool made a node.
    pub node_group: bool,
}

impl Kept {
    pub fn everything() -> Self {
        Self { every_label: true, labels: BTreeMap::new(), node_group: true }
    }

    pub fn label(&mut self, key: &str) {
        self.labels.insert(key.to_owned(), None);
    }

    /// Keeps whether an object has the label, and its value only if that is among `values`.
    pub fn label_among(&mut self, key: &str, values: &[String]) {
        if let Some(kept) = self.labels.entry(key.to_owned()).or_insert(Some(BTreeSet::new())) {
            kept.extend(values.iter().cloned());
        }
    }

    /// Keeps what it takes to tell whether a node meets `constraints`.
    pub fn labels_read_by(&mut self, constraints: &NodeConstraints) {
        for (key, value) in &constraints.node_selector {
            self.label_among(key, std::slice::from_ref(value));
        }
        let terms = constraints.terms.iter();
        for rule in terms.flat_map(|term| term.match_expressions.iter().flatten()) {
            match rule.operator.as_str() {
                "Gt" | "Lt" => self.label(&rule.key),
                _ => self.label_among(&rule.key, rule.values.as_deref().unwrap_or_default()),
            }
        }
    }

    /// The kept part of an object's `metadata.labels`, unless it is empty.
    pub(super) fn of(&self, labels: Option<&RawValue>) -> Option<ArcIntern<Labels>> {
        let labels = labels.filter(|_| self.every_label || !self.labels.is_empty())?;
        let mut labels: Labels = serde_json::from_str(labels.get()).ok()?;
        labels.retain(|key, value| match self.labels.get(key) {
            Some(Some(values)) if !values.contains(value) => {
                OTHER_VALUE.clone_into(value);
                true
            }
            kept => kept.is_some() || self.every_label,
        });
        (!labels.is_empty()).then(|| ArcIntern::new(labels))
    }
}
