//! Spelling a choice of pools as required node affinity.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm};

use crate::k8s::{meta::Labels, node::OS_LABEL};

/// Alternatives, of which one must hold. With none, every node will do.
pub type Terms = Vec<NodeSelectorTerm>;

const MAX_TERMS: usize = 64;

pub fn requirement(key: &str, operator: &str, value: &str) -> NodeSelectorRequirement {
    let values = Some(vec![value.to_owned()]);
    NodeSelectorRequirement { key: key.to_owned(), operator: operator.to_owned(), values }
}

pub fn term(requirements: Vec<NodeSelectorRequirement>) -> NodeSelectorTerm {
    NodeSelectorTerm { match_expressions: Some(requirements), match_fields: None }
}

pub fn on_labels(term: &NodeSelectorTerm) -> &[NodeSelectorRequirement] {
    term.match_expressions.as_deref().unwrap_or_default()
}

pub fn on_name(term: &NodeSelectorTerm) -> &[NodeSelectorRequirement] {
    term.match_fields.as_deref().unwrap_or_default()
}

/// Adds a requirement, into an earlier one where both say what a label must not be.
pub fn require(all: &mut Vec<NodeSelectorRequirement>, new: &NodeSelectorRequirement) {
    let merges = |old: &&mut NodeSelectorRequirement| {
        old.key == new.key && old.operator == "NotIn" && new.operator == "NotIn"
    };
    if let Some(old) = all.iter_mut().find(merges) {
        let values: BTreeSet<_> = old.values.iter().chain(&new.values).flatten().cloned().collect();
        old.values = Some(values.into_iter().collect());
    } else if !all.contains(new) {
        all.push(new.clone());
    }
}

/// What holds where both do. Nothing if that takes too many terms.
pub fn both(left: &[NodeSelectorTerm], right: &[NodeSelectorTerm]) -> Option<Terms> {
    if left.is_empty() || right.is_empty() {
        return Some([left, right].concat());
    }
    if left.len() * right.len() > MAX_TERMS {
        return None;
    }
    let join = |left: &[NodeSelectorRequirement], right: &[NodeSelectorRequirement]| {
        let mut all = left.to_vec();
        right.iter().for_each(|new| require(&mut all, new));
        Some(all).filter(|all| !all.is_empty())
    };
    let pairs = left.iter().flat_map(|left| right.iter().map(move |right| (left, right)));
    let terms = pairs.map(|(left, right)| NodeSelectorTerm {
        match_expressions: join(on_labels(left), on_labels(right)),
        match_fields: join(on_name(left), on_name(right)),
    });
    Some(terms.collect())
}

/// Terms that the flavor with these `labels` fails, and each of `kept` passes. Nothing if one of
/// those has all of its labels. `all` has every flavor's.
///
/// Only `NotIn` will do: Kueue's releases differ on `In` and `Exists` for a flavor that lacks the
/// key, and `DoesNotExist` would also shut out pools that come later.
pub fn excluding(labels: &Labels, kept: &[&Labels], all: &[&Labels]) -> Option<Terms> {
    let has = |other: &Labels, (key, value): (&String, &String)| other.get(key) == Some(value);
    if labels.is_empty() || kept.iter().any(|kept| labels.iter().all(|label| has(kept, label))) {
        return None;
    }
    let not = |(key, value): (&String, &String)| term(vec![requirement(key, "NotIn", value)]);
    let own = labels.iter().filter(|&label| !kept.iter().any(|kept| has(kept, label)));
    // A topology tests nodes too, and those have an operating system whether or not their flavor says so.
    let own = own.filter(|&(key, value)| (key.as_str(), value.as_str()) != (OS_LABEL, "linux"));
    let rarest = own.min_by_key(|&label| all.iter().filter(|other| has(other, label)).count());
    Some(match rarest {
        Some(label) => vec![not(label)],
        None => labels.iter().map(not).collect(),
    })
}
