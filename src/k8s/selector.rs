//! Matching labels as the scheduler does.

use std::hash::{Hash, Hasher};

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm};

use super::{
    meta::Labels,
    pod::PodSpec,
    taint::{Taint, Toleration, is_greater},
};

/// What a pod asks of its node, resources aside.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeConstraints {
    pub node_name: Option<String>,
    pub node_selector: Labels,
    /// Its required node affinity. One term must hold, if there are any.
    pub terms: Vec<NodeSelectorTerm>,
    pub tolerations: Vec<Toleration>,
}

// k8s-openapi derives neither of these for a term, so only its label keys and values are hashed.
impl Eq for NodeConstraints {}

impl Hash for NodeConstraints {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.node_name, &self.node_selector, &self.tolerations).hash(state);
        let rules = self.terms.iter().flat_map(|term| term.match_expressions.iter().flatten());
        rules.for_each(|rule| (&rule.key, &rule.values).hash(state));
    }
}

impl NodeConstraints {
    pub fn of(pod: &PodSpec) -> Self {
        Self {
            node_name: pod.node_name.clone().filter(|name| !name.is_empty()),
            node_selector: pod.node_selector.clone(),
            terms: pod.required_node_terms().to_vec(),
            tolerations: pod.tolerations.clone(),
        }
    }

    /// Whether the node of this name and these labels is one that the pod asks for.
    pub fn selects<'a>(&self, name: &str, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        let holds = |term: &NodeSelectorTerm| {
            let on_labels = term.match_expressions.as_deref().unwrap_or_default();
            let on_name = term.match_fields.as_deref().unwrap_or_default();
            // An empty term matches no node.
            on_labels.len() + on_name.len() > 0
                && on_labels.iter().all(|rule| satisfies(label(&rule.key), rule))
                && on_name.iter().all(|rule| satisfies(Some(name), rule))
        };
        self.node_name.as_deref().is_none_or(|wanted| wanted == name)
            && self.node_selector.iter().all(|(key, wanted)| label(key) == Some(wanted))
            && (self.terms.is_empty() || self.terms.iter().any(holds))
    }

    /// The first of `taints` that keeps the pod away.
    pub fn untolerated<'a>(
        &self,
        taints: impl IntoIterator<Item = &'a Taint>,
    ) -> Option<&'a Taint> {
        taints.into_iter().find(|taint| !taint.is_tolerated_by(&self.tolerations))
    }

    /// The node labels that [`Self::selects`] reads.
    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        let rules = self.terms.iter().flat_map(|term| term.match_expressions.iter().flatten());
        self.node_selector.keys().chain(rules.map(|rule| &rule.key)).map(String::as_str)
    }

    /// Whether it can tell apart two nodes that have the same labels.
    pub fn names_nodes(&self) -> bool {
        self.node_name.is_some() || self.terms.iter().any(|term| term.match_fields.is_some())
    }
}

pub fn satisfies(label: Option<&str>, rule: &NodeSelectorRequirement) -> bool {
    value_satisfies(label, &rule.operator, rule.values.as_deref().unwrap_or_default())
}

pub fn value_satisfies(label: Option<&str>, operator: &str, values: &[String]) -> bool {
    let listed = label.is_some_and(|label| values.iter().any(|value| value == label));
    let bound = values.first().map(String::as_str);
    match operator {
        "In" => listed,
        "NotIn" => !listed,
        "Exists" => label.is_some(),
        "DoesNotExist" => label.is_none(),
        "Gt" => is_greater(label, bound),
        "Lt" => is_greater(bound, label),
        _ => false,
    }
}
