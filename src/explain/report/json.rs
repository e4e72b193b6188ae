//! `-o json`.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    explain::{
        Explainer, Explanation,
        finding::{Finding, Reason},
        line::Place,
    },
    k8s::meta::Id,
};

#[derive(Serialize)]
struct Report<'a> {
    findings: Vec<Entry<'a>>,
    /// Why, by kind.
    unseen: &'a BTreeMap<String, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry<'a> {
    object: String,
    namespace: &'a str,
    reason: Reason,
    message: String,
    waiting_helps: Option<bool>,
    advice: &'a str,
    fix: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<Place>,
}

impl<'a> Entry<'a> {
    pub fn new(id: Id<'a>, finding: &'a Finding) -> Self {
        Self {
            object: id.to_string(),
            namespace: id.namespace,
            reason: finding.reason,
            message: match finding.outlook.sentence() {
                Some(outlook) => format!("{} {outlook}", finding.message),
                None => finding.message.clone(),
            },
            waiting_helps: finding.outlook.waiting_helps(),
            advice: finding.fix.as_ref().map_or("", |fix| &fix.advice),
            fix: finding.fix.as_ref().map_or("", |fix| &fix.command),
            place: finding.place,
        }
    }
}

pub fn json(
    explainer: &Explainer<'_>,
    explanations: &[Explanation<'_>],
) -> serde_json::Result<String> {
    let findings = explanations
        .iter()
        .flat_map(|it| it.findings.iter().map(|finding| Entry::new(it.id, finding)));
    let report = Report { findings: findings.collect(), unseen: &explainer.snapshot.sight.unread };
    crate::terminal::json(&report)
}
