//! The AdmissionReview on the wire.
//!
//! kube's own types parse both objects in full, and send the patch as an array of numbers.

use json_patch::Patch;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::text::{clipped, printable};

/// The API server cuts every warning short once they add up to 4,096 characters.
const MAX_WARNINGS: usize = 10;
const MAX_TEXT_LENGTH: usize = 1024;
/// Parsed, each JSON value takes far more memory than its text. A usual object has a few hundred.
pub const MAX_JSON_VALUES: usize = 20_000;

#[derive(Debug, Deserialize)]
pub struct Review<'a> {
    #[serde(borrow)]
    pub request: Request<'a>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a> {
    pub uid: String,
    pub kind: GroupKind,
    #[serde(default)]
    pub namespace: String,
    /// Absent when the object is being deleted.
    #[serde(borrow)]
    pub object: Option<&'a RawValue>,
    /// Absent when the object is being created.
    #[serde(borrow)]
    pub old_object: Option<&'a RawValue>,
    pub options: Option<Options>,
    #[serde(default)]
    pub dry_run: bool,
    #[serde(default)]
    pub user_info: UserInfo,
    /// What follows the webhook's name in the path.
    #[serde(skip)]
    pub key: &'a str,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct UserInfo {
    pub username: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    #[serde(default)]
    pub field_manager: String,
}

#[derive(Debug, Deserialize)]
pub struct GroupKind {
    #[serde(default)]
    pub group: String,
    pub version: Option<String>,
    pub kind: String,
}

impl Request<'_> {
    pub fn is_too_intricate(&self) -> bool {
        self.object.iter().chain(&self.old_object).any(|object| {
            object.get().bytes().filter(|byte| matches!(byte, b',' | b'{' | b'[')).count()
                > MAX_JSON_VALUES
        })
    }
}

#[derive(Debug)]
pub enum Verdict {
    Allow { patch: Patch, warnings: Vec<String> },
    Deny(String),
}

impl Verdict {
    pub fn unchanged(warnings: impl IntoIterator<Item = String>) -> Self {
        Self::Allow { patch: Patch::default(), warnings: warnings.into_iter().collect() }
    }

    pub fn into_review(self, uid: &str) -> serde_json::Result<Value> {
        // The API server drops a warning that has a control character in it.
        let text = |text: &String| clipped(&printable(text), MAX_TEXT_LENGTH);
        let mut response = json!({"uid": uid, "allowed": matches!(self, Self::Allow { .. })});
        match self {
            Self::Deny(message) => {
                response["status"] = json!({"code": 400, "message": text(&message)});
            }
            Self::Allow { patch, warnings } => {
                if !patch.is_empty() {
                    response["patchType"] = "JSONPatch".into();
                    response["patch"] =
                        serde_json::to_value(ByteString(serde_json::to_vec(&patch)?))?;
                }
                if !warnings.is_empty() {
                    response["warnings"] = warnings.iter().take(MAX_WARNINGS).map(text).collect();
                }
            }
        }
        Ok(json!({
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": response,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_are_printable_and_bounded() {
        let noisy = format!("a\n\u{1b}[2J{}", "x".repeat(5000));

        let review = Verdict::unchanged(vec![noisy; 100]).into_review("1").unwrap();

        let warnings = review["response"]["warnings"].as_array().unwrap();
        assert_eq!(warnings.len(), MAX_WARNINGS);
        let first = warnings[0].as_str().unwrap();
        assert!(first.starts_with(r"a\n\u{1b}[2J") && first.len() == MAX_TEXT_LENGTH, "{first}");
    }
}
