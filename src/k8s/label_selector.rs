//! Getting a namespace into a label selector.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use super::{meta::Labels, names::NAMESPACE_NAME_LABEL};

/// The labels to set on a namespace so that `wanted` selects it. Nothing if none would do.
pub fn labels_to_match(wanted: &LabelSelector, namespace: &str, has: &Labels) -> Option<Labels> {
    let mut labels = has.clone();
    labels.insert(NAMESPACE_NAME_LABEL.to_owned(), namespace.to_owned());
    let mut changes = wanted.match_labels.clone().unwrap_or_default();
    for rule in wanted.match_expressions.iter().flatten().filter(|rule| rule.operator == "In") {
        let values = rule.values.as_deref().unwrap_or_default();
        if !labels.get(&rule.key).is_some_and(|value| values.contains(value)) {
            changes.extend(values.first().map(|value| (rule.key.clone(), value.clone())));
        }
    }
    changes.retain(|key, value| key != NAMESPACE_NAME_LABEL && labels.get(key) != Some(value));
    labels.extend(changes.clone());
    Selector::try_from(wanted.clone()).ok()?.matches(&labels).then_some(changes)
}
