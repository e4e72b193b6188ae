//! Our CRD, and the foreign types that we read or write.

pub mod accelerator;
pub mod fields;
pub mod framework;
pub(crate) mod integrations;
pub mod kueue;
pub mod mapping;
pub mod names;
pub mod quantity;
pub mod queue;
pub mod release;
pub mod schema;
pub mod stack;
pub mod status;
pub(crate) mod taint;
pub mod text;
pub(crate) mod unknown_fields;
pub mod yaml;

/// Reads `null` as absence, the way the API server does. YAML's bare `key:` is a null.
pub fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    <Option<T> as serde::Deserialize>::deserialize(deserializer).map(Option::unwrap_or_default)
}
