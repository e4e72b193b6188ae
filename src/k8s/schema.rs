//! A CRD's structural schema, for asking whether the server would take a value.
//!
//! CEL rules are no part of it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schema {
    properties: BTreeMap<String, Schema>,
    additional_properties: Option<Additional>,
    items: Option<Box<Schema>>,
    required: Vec<String>,
    #[serde(rename = "enum")]
    choices: Vec<Value>,
    pattern: Option<String>,
    min_length: Option<usize>,
    max_length: Option<usize>,
    min_items: Option<usize>,
    pub max_items: Option<usize>,
    minimum: Option<serde_json::Number>,
    maximum: Option<serde_json::Number>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    open: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
enum Additional {
    Allowed(bool),
    Shaped(Box<Schema>),
}

impl Schema {
    /// The schema at a path such as `spec.list.*.name`, where `*` is a list's items.
    pub fn at(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, |schema, field| schema.child(field))
    }

    fn child(&self, field: &str) -> Option<&Self> {
        static ANYTHING: std::sync::LazyLock<Schema> =
            std::sync::LazyLock::new(|| Schema { open: true, ..Schema::default() });
        let declared =
            if field == "*" { self.items.as_deref() } else { self.properties.get(field) };
        declared.or(match &self.additional_properties {
            Some(Additional::Shaped(schema)) => Some(schema),
            Some(Additional::Allowed(true)) => Some(&ANYTHING),
            _ => self.open.then_some(&ANYTHING),
        })
    }

    /// The first thing wrong with `value`, which stands at `path`.
    pub fn check(&self, path: &str, value: &Value) -> Result<(), String> {
        let fail = |problem: String| Err(format!("{path}: {problem}"));
        if !self.choices.is_empty() && !self.choices.contains(value) {
            let choices = self.choices.iter().filter_map(Value::as_str);
            return fail(format!("{value} is not one of {}", crate::text::some_of(choices, 20)));
        }
        let sized = |size: usize, least: Option<usize>, most: Option<usize>, unit: &str| match (
            least.filter(|least| size < *least),
            most.filter(|most| size > *most),
        ) {
            (Some(least), _) => fail(format!("needs at least {least} {unit}")),
            (_, Some(most)) => fail(format!("takes at most {most} {unit}")),
            _ => Ok(()),
        };
        match value {
            Value::String(text) => {
                sized(text.chars().count(), self.min_length, self.max_length, "characters")?;
                match self.pattern.as_deref().and_then(|pattern| regex::Regex::new(pattern).ok()) {
                    Some(form) if !form.is_match(text) => {
                        fail(format!("{value} must match {form}"))
                    }
                    _ => Ok(()),
                }
            }
            Value::Number(number) => match (&self.minimum, &self.maximum) {
                (Some(least), _) if number.as_f64() < least.as_f64() => {
                    fail(format!("{number} is below {least}"))
                }
                (_, Some(most)) if number.as_f64() > most.as_f64() => {
                    fail(format!("{number} is above {most}"))
                }
                _ => Ok(()),
            },
            Value::Array(items) => {
                sized(items.len(), self.min_items, self.max_items, "items")?;
                let Some(schema) = self.child("*") else { return fail("is not a list".into()) };
                let mut items = items.iter().enumerate();
                items.try_for_each(|(index, item)| schema.check(&format!("{path}[{index}]"), item))
            }
            Value::Object(fields) => {
                for (field, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                    let path = format!("{path}.{field}");
                    let schema =
                        self.child(field).ok_or_else(|| format!("{path}: unknown field"))?;
                    schema.check(&path, value)?;
                }
                match self.required.iter().find(|field| value[field].is_null()) {
                    Some(field) => Err(format!("{path}.{field}: is required")),
                    None => Ok(()),
                }
            }
            Value::Null | Value::Bool(_) => Ok(()),
        }
    }
}
