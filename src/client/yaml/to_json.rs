//! A YAML value as JSON, with merge keys applied and aliases expanded within an allowance.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

const SPARE_VALUES: usize = 1_000_000;
const SPARE_BYTES: usize = 16 << 20;
/// More than fit in the largest request that an API server takes.
const MAX_OBJECT_VALUES: usize = 2_000_000;

pub(super) struct Allowance {
    /// What the text may still expand to, with `bytes`. Only aliases can use these up.
    values: usize,
    bytes: usize,
    /// The values in the trees that are being built.
    held: usize,
}

impl Allowance {
    pub fn of(text: &str) -> Self {
        Self { values: text.len() + SPARE_VALUES, bytes: 2 * text.len() + SPARE_BYTES, held: 0 }
    }

    fn spend<E: de::Error>(&mut self, values: usize, bytes: usize) -> Result<(), E> {
        let left = self.values.checked_sub(values).zip(self.bytes.checked_sub(bytes));
        (self.values, self.bytes) = left.ok_or_else(|| {
            E::custom(format_args!(
                "aliases expand past the limit of {SPARE_VALUES} values or {} MiB",
                SPARE_BYTES >> 20
            ))
        })?;
        self.held += values;
        if self.held > MAX_OBJECT_VALUES {
            return Err(E::custom(format_args!(
                "an object passes the limit of {MAX_OBJECT_VALUES} values"
            )));
        }
        Ok(())
    }
}

pub(super) fn tree<'de, D: Deserializer<'de>>(
    document: D,
    allowance: &mut Allowance,
) -> Result<Value, D::Error> {
    allowance.held = 0;
    ToJson { allowance, items: None }.deserialize(document)
}

/// As JSON text. Only one item of a list is a tree at a time, since a tree is ten times the size.
pub(super) fn text<'de, D: Deserializer<'de>>(
    document: D,
    allowance: &mut Allowance,
) -> Result<String, D::Error> {
    allowance.held = 0;
    let mut items = String::new();
    let mut root = ToJson { allowance, items: Some(&mut items) }.deserialize(document)?;
    if items.is_empty() {
        return Ok(root.to_string());
    }
    let mut at = &mut root;
    let mut closing = Vec::new();
    let mut opening = String::new();
    while let Value::Object(fields) = at {
        opening.push_str("{\"items\":");
        let others = fields.iter().filter(|(key, _)| *key != "items");
        let others = others.map(|(key, value)| format!(",{}:{value}", Value::from(key.as_str())));
        closing.push(others.collect::<String>() + "}");
        at = fields.entry("items").or_insert(Value::Null);
    }
    items.insert_str(0, &opening);
    items.extend(closing.into_iter().rev());
    Ok(items)
}

struct ToJson<'a> {
    allowance: &'a mut Allowance,
    /// Takes the text of the sequence that is this value, or is reached from it by `items` keys.
    /// The tree then has null in its place.
    items: Option<&'a mut String>,
}

impl<'de> DeserializeSeed<'de> for ToJson<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<Value, D::Error> {
        self.allowance.spend(1, 0)?;
        value.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ToJson<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold, with no !tag")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        self.allowance.spend(0, value.len())?;
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut sequence: A) -> Result<Value, A::Error> {
        let (mut values, held) = (Vec::new(), self.allowance.held);
        while let Some(value) =
            sequence.next_element_seed(ToJson { allowance: self.allowance, items: None })?
        {
            match &mut self.items {
                Some(text) => {
                    self.allowance.held = held;
                    text.push(if text.is_empty() { '[' } else { ',' });
                    text.push_str(&serde_json::to_string(&value).map_err(de::Error::custom)?);
                }
                None => values.push(value),
            }
        }
        match self.items.filter(|text| !text.is_empty()) {
            Some(text) => {
                text.push(']');
                Ok(Value::Null)
            }
            None => Ok(Value::Array(values)),
        }
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut mapping: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = mapping.next_key_seed(NewKey(&fields))? {
            self.allowance.spend(0, key.len())?;
            let items = self.items.take_if(|_| key == "items");
            let value = mapping.next_value_seed(ToJson { allowance: self.allowance, items })?;
            fields.insert(key, value);
        }
        let merged = match fields.remove("<<") {
            Some(Value::Array(several)) => several,
            one => Vec::from_iter(one),
        };
        for defaults in merged {
            let Value::Object(defaults) = defaults else {
                return Err(de::Error::custom("<< takes a mapping, or a list of mappings"));
            };
            for (key, value) in defaults {
                fields.entry(key).or_insert(value);
            }
        }
        Ok(Value::Object(fields))
    }
}

/// Refuses a repeated key while the parser is on it, so that the error has that key's line.
struct NewKey<'a>(&'a Map<String, Value>);

impl<'de> DeserializeSeed<'de> for NewKey<'_> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<String, D::Error> {
        key.deserialize_str(self)
    }
}

impl Visitor<'_> for NewKey<'_> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        if !self.0.contains_key(key) {
            return Ok(key.to_owned());
        }
        let hint = match key {
            "apiVersion" | "kind" => " (files joined with >> or cat need a line --- between them)",
            _ => "",
        };
        Err(E::custom(format_args!("duplicate entry with key {key:?}{hint}")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_limit_on_values_is_for_each_item_and_not_for_the_list() {
        let half = Value::Array(vec![Value::Null; MAX_OBJECT_VALUES / 2]);
        let read = |document: Value| {
            text(document, &mut Allowance { values: usize::MAX, bytes: usize::MAX, held: 0 })
        };

        assert!(read(json!({"items": [half, half]})).is_ok());
        let refusal = read(json!({"items": [[half, half]]})).unwrap_err();
        assert!(refusal.to_string().contains("limit of 2000000 values"), "{refusal}");
    }
}
