//! Judgements as text and as JSON.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Judgement, MostNow, Verdict};
use crate::{
    explain::{
        Explainer,
        line::Place,
        report::{self, json::Entry},
    },
    terminal::{Page, Style},
    text::some_of,
};

impl Judgement<'_> {
    fn summary(&self) -> String {
        let mut sentences = vec![self.message.clone()];
        if !self.preempts.is_empty() {
            let names = self.preempts.iter().map(|id| id.seen_from(self.id.namespace));
            sentences.push(format!("It would preempt {}.", some_of(names, 8)));
        }
        sentences.extend(self.place.and_then(|place| match place {
            Place { ahead: 0, exact: true } => Some("It would be first in line.".to_owned()),
            Place { ahead: 0, .. } => None,
            _ => Some(format!("It would have {place}.")),
        }));
        if !self.most_now.is_empty() {
            let each = self
                .most_now
                .iter()
                .map(|it| format!("{} {} in {}", it.amount, it.resource, it.flavor));
            sentences.push(format!("The most that would start now is {}.", some_of(each, 6)));
        }
        sentences.join(" ")
    }
}

pub fn text(explainer: &Explainer<'_>, judgements: &[Judgement<'_>], colour: bool) -> String {
    let mut page = Page::new(colour);
    for (index, judgement) in judgements.iter().enumerate() {
        if index > 0 {
            page.gap();
        }
        let style = match judgement.verdict {
            Verdict::Starts => Style::Good,
            Verdict::Never => Style::Bad,
            Verdict::Waits | Verdict::Unknown => Style::Notable,
        };
        page.span(&format!("{}: ", judgement.id.seen_from("")), Style::Bold);
        page.line(0, &format!("{:?}", judgement.verdict), style);
        page.paragraph(2, &judgement.summary(), Style::Plain);
        report::findings(&mut page, &judgement.findings, None);
    }
    if judgements.iter().any(|it| it.verdict == Verdict::Unknown) {
        report::sight(&mut page, &explainer.snapshot.sight);
    }
    page.finish()
}

pub fn json(explainer: &Explainer<'_>, judgements: &[Judgement<'_>]) -> serde_json::Result<String> {
    #[derive(Serialize)]
    struct Report<'r> {
        verdicts: Vec<Row<'r>>,
        unseen: &'r BTreeMap<String, String>,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Row<'r> {
        object: String,
        namespace: &'r str,
        verdict: Verdict,
        message: String,
        preempts: Vec<Preempted<'r>>,
        place: Option<Place>,
        most_now: &'r [MostNow<'r>],
        findings: Vec<Entry<'r>>,
    }
    #[derive(Serialize)]
    struct Preempted<'r> {
        object: String,
        namespace: &'r str,
    }
    let verdicts = judgements.iter().map(|it| Row {
        object: it.id.to_string(),
        namespace: it.id.namespace,
        verdict: it.verdict,
        message: it.summary(),
        preempts: it
            .preempts
            .iter()
            .map(|id| Preempted { object: id.to_string(), namespace: id.namespace })
            .collect(),
        place: it.place,
        most_now: &it.most_now,
        findings: it.findings.iter().map(|finding| Entry::new(it.id, finding)).collect(),
    });
    let report = Report { verdicts: verdicts.collect(), unseen: &explainer.snapshot.sight.unread };
    crate::terminal::json(&report)
}
