//! Label selectors, as kubectl's `-l` takes them, and getting a namespace into one.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Expression, Selector, SelectorExt};

use super::{
    meta::Labels,
    names::{NAMESPACE_NAME_LABEL, is_qualified_name},
};

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a requirement such as team=vision, run!=7, 'size in (s,m)', sweep or !sweep")]
pub struct ParseError(String);

pub fn parse(text: &str) -> Result<Selector, ParseError> {
    let mut in_set = false;
    let requirements = text.split(|c| {
        in_set = (in_set || c == '(') && c != ')';
        c == ',' && !in_set
    });
    let parsed =
        requirements.map(|text| requirement(text.trim()).ok_or_else(|| ParseError(text.into())));
    parsed.collect()
}

fn requirement(text: &str) -> Option<Expression> {
    let key = |text: &str| Some(text.trim().to_owned()).filter(|key| is_qualified_name(key));
    let value = |text: &str| {
        let is_valid =
            |value: &String| value.is_empty() || (!value.contains('/') && is_qualified_name(value));
        Some(text.trim().to_owned()).filter(is_valid)
    };
    Some(
        if let Some((head, values)) = text.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            let values: BTreeSet<_> = values.split(',').map(value).collect::<Option<_>>()?;
            match head.trim().rsplit_once(' ')? {
                (name, "in") => Expression::In(key(name)?, values),
                (name, "notin") => Expression::NotIn(key(name)?, values),
                _ => return None,
            }
        } else if let Some((name, wanted)) = text.split_once("!=") {
            Expression::NotEqual(key(name)?, value(wanted)?)
        } else if let Some((name, wanted)) = text.split_once("==").or(text.split_once('=')) {
            Expression::Equal(key(name)?, value(wanted)?)
        } else if let Some(name) = text.strip_prefix('!') {
            Expression::DoesNotExist(key(name)?)
        } else {
            Expression::Exists(key(text)?)
        },
    )
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_that_kubectl_takes_is_read_and_others_are_refused() {
        let all = parse("a=1, b==2,c!=3,d in (x, y),e notin (z),f,!g").unwrap();
        assert_eq!(all.to_string(), "a=1,b=2,c!=3,d in (x,y),e notin (z),f,!g");
        for text in ["", "a=b=c", "a b", "a in x", "a within (x)", "=b", "a=$(id)"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
