//! Reading Kubernetes objects from files, directories and standard input.

mod sources;

use std::{io, path::PathBuf};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::yaml;
use crate::{
    k8s::{json::parse_object, names::group_of},
    text::clipped,
};

/// For all the inputs of one command together.
pub const LIMIT_BYTES: u64 = 1 << 30;
/// Each level reads its items again, so the time grows with the depth.
const MAX_NESTED_LISTS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{file}: cannot read: {cause}")]
    Read { file: String, cause: io::Error },
    #[error("{file}: the input is over the limit of 1 GiB")]
    TooLarge { file: String },
    #[error("{file}: the directory has no .yaml, .yml or .json file")]
    EmptyDirectory { file: String },
    #[error("{file}: not valid YAML or JSON: {cause}")]
    Syntax { file: String, cause: yaml::Error },
    #[error("{place}: {problem}")]
    Invalid { place: String, problem: String },
}

/// One object of the input.
#[derive(Debug)]
pub struct Document<'a> {
    /// The file, and where in it.
    pub place: &'a str,
    pub api_version: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    pub namespace: Option<&'a str>,
    pub json: &'a RawValue,
}

impl Document<'_> {
    pub fn group(&self) -> &str {
        group_of(self.api_version)
    }

    /// The object as `T`. An error names the file, the object and the field.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        parse_object(self.json).map_err(|problem| self.invalid(problem))
    }

    pub fn invalid(&self, problem: impl Into<String>) -> Error {
        let scope = self.namespace.map(|namespace| format!("{namespace}/")).unwrap_or_default();
        let place = format!("{}: {} {scope}{}", self.place, self.kind, self.name);
        Error::Invalid { place, problem: problem.into() }
    }
}

/// Visits every object of `inputs` in order, with `List`s opened. `-` is standard input.
/// What a failed export leaves behind is refused, since it would read as an empty cluster.
pub fn read(
    inputs: &[PathBuf],
    mut visit: impl FnMut(&Document<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut budget = LIMIT_BYTES;
    let mut objects = 0usize;
    for file in sources::list(inputs)? {
        let (place, text) = (sources::label(&file), sources::load(&file, &mut budget)?);
        if text.trim().is_empty() {
            let problem = "it is empty; the command that wrote it may have failed".into();
            return Err(Error::Invalid { place, problem });
        }
        read_text(&place, &text, &mut |document| {
            objects += 1;
            visit(document)
        })?;
    }
    if objects == 0 && !inputs.is_empty() {
        let place = inputs.iter().map(|input| sources::label(input)).collect::<Vec<_>>().join(", ");
        let problem = "there is no object in it; kubectl writes an empty List when it is \
                       forbidden to read, or when the namespace is mistyped";
        return Err(Error::Invalid { place, problem: problem.into() });
    }
    Ok(())
}

/// Visits every object of one YAML or JSON text.
pub fn read_text(
    file: &str,
    text: &str,
    visit: &mut dyn FnMut(&Document<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let place = |index: usize| format!("{file}: document {}", index + 1);
    // JSON is YAML too, but it reads several times faster as itself, and may be concatenated.
    let as_json: Result<Vec<&RawValue>, _> =
        serde_json::Deserializer::from_str(text).into_iter().collect();
    match as_json {
        Ok(documents) => {
            let mut documents = documents.into_iter().enumerate();
            return documents
                .try_for_each(|(index, json)| open(&place(index), json, None, 0, visit));
        }
        Err(error) if error.is_eof() => {
            let problem =
                format!("not valid JSON: {error}; the text ends there, so it may be cut off");
            return Err(Error::Invalid { place: file.to_owned(), problem });
        }
        Err(_) => {}
    }
    for (index, json) in yaml::documents_as_json(text).enumerate() {
        let json = json.map_err(|cause| Error::Syntax { file: file.to_owned(), cause })?;
        let json = serde_json::from_str(&json)
            .map_err(|error| Error::Invalid { place: place(index), problem: error.to_string() })?;
        open(&place(index), json, None, 0, visit)?;
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head<'a> {
    api_version: Option<String>,
    kind: Option<String>,
    metadata: Option<HeadMetadata>,
    #[serde(borrow)]
    items: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct HeadMetadata {
    name: Option<String>,
    namespace: Option<String>,
}

/// What an API server answers in place of the objects.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    message: String,
}

/// `implied` is the apiVersion and kind of a typed list's items, which need not repeat them.
/// `depth` is the number of lists around `json`.
fn open(
    place: &str,
    json: &RawValue,
    implied: Option<(&str, &str)>,
    depth: usize,
    visit: &mut dyn FnMut(&Document<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let invalid = |problem: String| Error::Invalid { place: place.to_owned(), problem };
    let mut open_each = |items, implied| {
        if depth == MAX_NESTED_LISTS {
            return Err(invalid(format!("lists are nested past the limit of {MAX_NESTED_LISTS}")));
        }
        let items: Vec<&RawValue> =
            parse_object(items).map_err(|problem| invalid(format!("items: {problem}")))?;
        items.into_iter().enumerate().try_for_each(|(index, item)| {
            open(&format!("{place}, item {}", index + 1), item, implied, depth + 1, visit)
        })
    };
    match json.get().as_bytes() {
        b"null" => return Ok(()),
        [b'[', ..] => return open_each(json, implied),
        [b'{', ..] => {}
        _ => return Err(invalid("expected a Kubernetes object, with apiVersion and kind".into())),
    }
    let head: Head = parse_object(json).map_err(invalid)?;
    let api_version = head.api_version.as_deref().or(implied.map(|(version, _)| version));
    let kind = head.kind.as_deref().or(implied.map(|(_, kind)| kind));
    let metadata = head.metadata.unwrap_or_default();
    let item_kind = kind.and_then(|kind| kind.strip_suffix("List"));
    if head.items.is_some() && item_kind.is_none() && metadata.name.is_none() {
        let problem = "it has items but no `kind: List`; either that is misspelt, or the dump is \
                       cut off, since kubectl writes the kind last";
        return Err(invalid(problem.into()));
    }
    let kind = kind.ok_or_else(|| match depth {
        0 => invalid("kind is missing; the file is cut off, or is not a Kubernetes object".into()),
        _ => invalid("kind is missing".into()),
    })?;
    let api_version = api_version.ok_or_else(|| invalid("apiVersion is missing".into()))?;
    match (item_kind, head.items) {
        (Some(item_kind), Some(items)) => {
            return open_each(items, (!item_kind.is_empty()).then_some((api_version, item_kind)));
        }
        (Some(_), None) if metadata.name.is_none() => return Ok(()),
        _ => {}
    }
    if (api_version, kind) == ("v1", "Status") {
        let Status { message } = parse_object(json).map_err(invalid)?;
        let said = clipped(&message, 400);
        return Err(invalid(format!("the export failed: this is the API server's Status: {said}")));
    }
    let name = metadata.name.as_deref().unwrap_or_default();
    let namespace = metadata.namespace.as_deref().filter(|namespace| !namespace.is_empty());
    visit(&Document { place, api_version, kind, name, namespace, json })
}
