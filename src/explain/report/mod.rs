//! Explanations as text for people, and as JSON for programs.

mod json;
mod page;
mod tree;

use std::collections::BTreeMap;

pub use json::json;
use page::{Page, Style};

use super::{
    Explainer, Explanation,
    finding::{Finding, Outlook, Reason},
    snapshot::Visibility,
};
use crate::{k8s::meta::Id, text::some_of};

const FINDINGS_SHOWN: usize = 8;
const CAUSES_SHOWN: usize = 5;
const OBJECTS_SHOWN: usize = 5;

/// The chain as a tree, then each cause and its fix.
pub fn one<'a>(explainer: &Explainer<'a>, explanation: &Explanation<'a>, colour: bool) -> String {
    let mut page = Page::new(colour);
    tree::draw(&mut page, explainer, explanation.subject);
    let mut last_outlook = None;
    for finding in explanation.findings.iter().take(FINDINGS_SHOWN) {
        page.gap();
        page.line(0, &finding.reason.to_string(), style(finding));
        let repeated = last_outlook.replace(finding.outlook) == Some(finding.outlook);
        body(&mut page, finding, "", !repeated);
    }
    if let more @ 1.. = explanation.findings.len().saturating_sub(FINDINGS_SHOWN) {
        page.gap();
        page.line(0, &format!("{more} more findings are in -o json."), Style::Dim);
    }
    sight(&mut page, &explainer.snapshot.sight);
    page.finish()
}

/// Everything that waits, grouped by root cause, with one of each group explained.
pub fn survey(
    explainer: &Explainer<'_>,
    waiting: &[Explanation<'_>],
    namespace: Option<&str>,
    colour: bool,
) -> String {
    type Groups<'e> = BTreeMap<&'e str, (&'e Finding, Vec<Id<'e>>)>;
    let mut reasons: BTreeMap<Reason, Groups<'_>> = BTreeMap::new();
    for explanation in waiting {
        let Some(finding) = explanation.obstacle() else { continue };
        let groups = reasons.entry(finding.reason).or_default();
        groups.entry(&finding.cause).or_insert((finding, Vec::new())).1.push(explanation.id);
    }
    let mut page = Page::new(colour);
    let place = namespace.map_or("any namespace".to_owned(), |name| format!("namespace {name}"));
    let snapshot = explainer.snapshot;
    let no_work_in_files = snapshot.sight.from_files
        && snapshot.objects.is_empty()
        && snapshot.workloads.all().next().is_none();
    let partial = no_work_in_files || snapshot.was_denied("Workload") || snapshot.was_denied("Pod");
    let headline = match (waiting.len(), namespace) {
        (0, _) if partial => format!("Nothing that could be read waits in {place}."),
        (0, _) => format!("Nothing waits in {place}."),
        (count, Some(_)) => format!("{count} waiting in {place}"),
        (count, None) => format!("{count} waiting"),
    };
    page.line(0, &headline, Style::Bold);
    let name = |id: &Id<'_>| id.seen_from(namespace.unwrap_or_default());
    for (reason, groups) in reasons {
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|(_, ids)| std::cmp::Reverse(ids.len()));
        let (shown, rest) = groups.split_at(groups.len().min(CAUSES_SHOWN));
        for (finding, ids) in shown {
            page.gap();
            page.line(0, &format!("{reason}: {} ({})", finding.cause, ids.len()), style(finding));
            page.paragraph(2, &some_of(ids.iter().map(name), OBJECTS_SHOWN), Style::Bold);
            let example =
                ids.first().filter(|_| ids.len() > 1).map(|id| format!("For {}: ", name(id)));
            body(&mut page, finding, &example.unwrap_or_default(), true);
        }
        if !rest.is_empty() {
            let count: usize = rest.iter().map(|(_, ids)| ids.len()).sum();
            page.gap();
            let more =
                format!("{reason}: and {count} more, for other causes; -o json has them all.");
            page.line(0, &more, Style::Dim);
        }
    }
    sight(&mut page, &explainer.snapshot.sight);
    page.finish()
}

fn body(page: &mut Page, finding: &Finding, lead: &str, with_outlook: bool) {
    page.paragraph(2, &format!("{lead}{}", finding.message), Style::Plain);
    if let Some(sentence) = finding.outlook.sentence().filter(|_| with_outlook) {
        page.line(2, sentence, Style::Bold);
    }
    if let Some(fix) = &finding.fix {
        page.paragraph(2, &format!("Fix: {}.", fix.advice), Style::Plain);
        page.line(4, &fix.command, Style::Command);
    }
}

fn style(finding: &Finding) -> Style {
    match finding.outlook {
        Outlook::Stuck => Style::Bad,
        _ if [Reason::Running, Reason::Finished].contains(&finding.reason) => Style::Good,
        _ => Style::Notable,
    }
}

fn sight(page: &mut Page, sight: &Visibility) {
    if sight.unread.is_empty() {
        return;
    }
    page.gap();
    let mut by_cause: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (kind, why) in &sight.unread {
        by_cause.entry(why).or_default().push(kind);
    }
    if !sight.from_files {
        page.paragraph(0, &format!("Could see: {}.", some_of(&sight.read, 40)), Style::Dim);
    }
    for (why, kinds) in by_cause {
        page.paragraph(0, &format!("Could not see ({why}): {}.", kinds.join(", ")), Style::Dim);
    }
}
