//! Matching labels as the scheduler does.

use k8s_openapi::api::core::v1::NodeSelectorRequirement;

use super::taint::is_greater;

pub fn satisfies(label: Option<&str>, rule: &NodeSelectorRequirement) -> bool {
    let values = rule.values.as_deref().unwrap_or_default();
    let listed = label.is_some_and(|label| values.iter().any(|value| value == label));
    let bound = values.first().map(String::as_str);
    match rule.operator.as_str() {
        "In" => listed,
        "NotIn" => !listed,
        "Exists" => label.is_some(),
        "DoesNotExist" => label.is_none(),
        "Gt" => is_greater(label, bound),
        "Lt" => is_greater(bound, label),
        _ => false,
    }
}
