//! A `QueueReview`: a question that is created as a dry run, and comes back with its answer.
//! Its CRD is `deploy/base/queue-review.yaml`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const API_VERSION: &str = "queue-steward.io/v1alpha1";

#[derive(Debug, Serialize, Deserialize)]
pub struct QueueReview {
    pub spec: ReviewSpec,
    /// What the command prints with `-o json`.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub answer: Value,
    /// What it prints in `spec.format`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub printed: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReviewSpec {
    #[serde(flatten)]
    pub question: Question,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    /// The kubeconfig context that fixes are to name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Question {
    Explain(Subject),
    Check { manifest: Value },
    Usage {},
    Report(ReportQuestion),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReportQuestion {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    pub by: By,
}

/// What the rows of a report stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum By {
    #[default]
    Team,
    Namespace,
    Flavor,
    Day,
}

impl By {
    pub fn name(self) -> &'static str {
        match self {
            Self::Team => "team",
            Self::Namespace => "namespace",
            Self::Flavor => "flavor",
            Self::Day => "day",
        }
    }
}

/// With none of them, everything that waits.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Subject {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Format {
    Text,
    Csv,
}
