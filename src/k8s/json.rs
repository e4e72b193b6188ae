//! Reading an object's JSON as the API server would.

use serde::Deserialize;
use serde_json::value::RawValue;

/// Reads `null` as absence, the way the API server does. YAML's bare `key:` is a null.
pub fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    <Option<T> as serde::Deserialize>::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// A list with no spare capacity. Most lists have one item, and would otherwise have room for four.
pub(crate) fn exact_list<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de>,
{
    let list: Vec<T> = or_default(deserializer)?;
    // Shrinking in place would leave a gap behind each list.
    let mut exact = Vec::with_capacity(list.len());
    exact.extend(list);
    Ok(exact)
}

/// An error names the field. Its line is left out: it would count from the object, not the file.
pub fn parse_object<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T, String> {
    serde_json::from_str(json.get()).or_else(|_| {
        let mut reader = serde_json::Deserializer::from_str(json.get());
        serde_path_to_error::deserialize(&mut reader).map_err(|error| {
            let text = error.to_string();
            text.rsplit_once(" at line ").map_or(text.clone(), |(cause, _)| cause.to_owned())
        })
    })
}
