//! Kueue's rule for holding a pod's choice of nodes against a flavor's labels.

use k8s_openapi::api::core::v1::NodeSelectorTerm;

use crate::k8s::{meta::Labels, selector::satisfies};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unmet<'a> {
    Selector { key: &'a str, wanted: &'a str },
    Affinity,
}

/// Kueue does not look at nodes, so it tests only some label keys: those of the flavor or, before
/// 0.17.6 and 0.18.2, those of any flavor in its resource group.
pub fn unmet<'a>(
    flavor_labels: &Labels,
    is_tested: impl Fn(&str) -> bool,
    selector: &'a Labels,
    terms: &[NodeSelectorTerm],
) -> Option<Unmet<'a>> {
    let label = |key: &str| flavor_labels.get(key).map(String::as_str);
    let mut tested = selector.iter().filter(|(key, _)| is_tested(key));
    if let Some((key, wanted)) = tested.find(|(key, wanted)| label(key) != Some(wanted)) {
        return Some(Unmet::Selector { key, wanted });
    }
    let holds = |term: &NodeSelectorTerm| {
        let rules = term.match_expressions.iter().flatten();
        rules.filter(|rule| is_tested(&rule.key)).all(|rule| satisfies(label(&rule.key), rule))
    };
    (!terms.is_empty() && !terms.iter().any(holds)).then_some(Unmet::Affinity)
}
