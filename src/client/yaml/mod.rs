//! YAML in and out. serde_yaml is unmaintained, so no other module names it.

mod limits;
mod to_json;

use limits::{Excess, MAX_LEVELS};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, Error as _},
};
use to_json::Allowance;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Its text has the line and column, where the parser knows them.
    #[error(transparent)]
    Library(#[from] serde_yaml::Error),
    #[error("too many lists or brackets are open at line {0}; the limit is {MAX_LEVELS} levels")]
    TooDeep(usize),
}

pub fn to_string(value: &impl Serialize) -> Result<String, Error> {
    Ok(serde_yaml::to_string(value)?)
}

/// Each document of a stream, an empty one as null. Stop at the first error: it repeats.
pub fn documents(text: &str) -> impl Iterator<Item = Result<serde_json::Value, Error>> {
    each_document(text, to_json::tree)
}

/// Like [`documents`], as JSON text, which a long list needs far less memory for.
pub(crate) fn documents_as_json(text: &str) -> impl Iterator<Item = Result<String, Error>> {
    each_document(text, to_json::text)
}

fn each_document<'a, T>(
    text: &'a str,
    convert: fn(serde_yaml::Deserializer<'a>, &mut Allowance) -> serde_yaml::Result<T>,
) -> impl Iterator<Item = Result<T, Error>> {
    let refusal = check_limits(text).err();
    let parser = refusal.is_none().then(|| serde_yaml::Deserializer::from_str(text));
    let mut allowance = Allowance::of(text);
    let documents = parser.into_iter().flatten().map(move |document| {
        convert(document, &mut allowance).map_err(|error| match error.location() {
            Some(place) if place.index() >= text.trim_end().len() => {
                refused(format!("{error}; the text ends there, so it may be cut off"))
            }
            _ => error.into(),
        })
    });
    refusal.map(Err).into_iter().chain(documents)
}

fn check_limits(text: &str) -> Result<(), Error> {
    limits::check(text).map_err(|excess| match excess {
        Excess::Depth { line } => Error::TooDeep(line),
        Excess::Size(problem) => refused(problem),
    })
}

fn refused(problem: String) -> Error {
    serde_yaml::Error::custom(problem).into()
}

/// kubectl reads YAML 1.1, in which a bare `no` is false and `1_0` is ten. The library would leave
/// such strings unquoted, so a document that has one is written as JSON, which is YAML too.
pub fn for_kubectl(document: &serde_json::Value) -> Result<String, Error> {
    fn is_misread(value: &serde_json::Value) -> bool {
        use serde_json::Value::{Array, Object, String};
        let word = |text: &str| {
            ["y", "n", "yes", "no", "on", "off"].iter().any(|word| word.eq_ignore_ascii_case(text))
                || (text.contains('_') && text.starts_with(|c: char| c.is_ascii_digit()))
        };
        match value {
            String(text) => word(text),
            Array(items) => items.iter().any(is_misread),
            Object(fields) => fields.values().any(is_misread),
            _ => false,
        }
    }
    if is_misread(document) { Ok(format!("{document:#}\n")) } else { to_string(document) }
}

/// The first document that is not empty, read directly so that a wrong type has a line too.
pub fn first_document<T: DeserializeOwned>(text: &str) -> Result<Option<T>, Error> {
    let text = text.trim_start_matches('\u{feff}');
    check_limits(text)?;
    let mut read = serde_yaml::Deserializer::from_str(text).map(Option::<T>::deserialize);
    Ok(read.find_map(Result::transpose).transpose()?)
}
