//! Explanations as text for people, and as JSON for programs.

pub(super) mod json;
mod tree;

use std::collections::BTreeMap;

pub use json::json;

use super::{
    Explainer, Explanation,
    finding::{Finding, Outlook, Reason},
    snapshot::Visibility,
};
use crate::{
    k8s::meta::Id,
    terminal::{Page, Style, Table},
    text::some_of,
};

const FINDINGS_SHOWN: usize = 8;
const CAUSES_SHOWN: usize = 5;
const OBJECTS_SHOWN: usize = 5;
const KINDS_SHOWN: usize = 4;
/// What cannot be seen is named in this order, and then by the alphabet.
const TELLING_KINDS: [&str; 6] = [
    "Workload",
    "LocalQueue",
    "ClusterQueue",
    "Node",
    "other namespaces' Workloads",
    "other namespaces' Pods",
];

/// The answer and its fix, any other findings, and then the chain as a tree.
pub fn one<'a>(explainer: &Explainer<'a>, explanation: &Explanation<'a>, colour: bool) -> String {
    let mut page = Page::new(colour);
    findings(&mut page, &explanation.findings, Some(explanation.id));
    page.gap();
    tree::draw(&mut page, explainer, explanation.subject);
    // A certain answer needs no word on what was hidden.
    if explanation
        .obstacle()
        .is_some_and(|it| it.outlook != Outlook::Stuck || it.reason == Reason::Unrecognized)
    {
        sight(&mut page, &explainer.snapshot.sight);
    }
    page.finish()
}

/// With a `subject`, the first heading names it and says whether waiting helps.
pub(super) fn findings(page: &mut Page, findings: &[Finding], mut subject: Option<Id<'_>>) {
    let mut last_outlook = None;
    for finding in findings.iter().take(FINDINGS_SHOWN) {
        match subject.take() {
            Some(id) => page.span(&format!("{}: ", id.seen_from("")), Style::Bold),
            None => page.gap(),
        }
        let repeated = last_outlook.replace(finding.outlook) == Some(finding.outlook);
        let outlook = finding.outlook.sentence().filter(|_| !repeated).map(|it| format!(". {it}"));
        page.line(0, &format!("{}{}", finding.reason, outlook.unwrap_or_default()), style(finding));
        body(page, finding, "", false);
    }
    if let more @ 1.. = findings.len().saturating_sub(FINDINGS_SHOWN) {
        page.gap();
        page.line(0, &format!("{more} more findings are in -o json."), Style::Dim);
    }
}

/// Each one with its place, in the order of the line.
fn list(page: &mut Page, waiting: &[Explanation<'_>]) {
    let place = |it: &Explanation<'_>| it.findings.iter().find_map(|finding| finding.place);
    let mut rows: Vec<_> =
        waiting.iter().filter_map(|it| Some((place(it), it.id, it.obstacle()?))).collect();
    rows.sort_by_key(|(place, id, _)| (place.map(|it| it.ahead), *id));
    let mut table = Table::new(["NAME", "WHY", "WAITING HELPS", ">AHEAD OF IT"]);
    for (place, id, finding) in rows {
        let helps = finding
            .outlook
            .waiting_helps()
            .map_or("maybe", |helps| if helps { "yes" } else { "no" });
        let ahead = place.map(|it| {
            if it.exact { it.ahead.to_string() } else { format!("at least {}", it.ahead) }
        });
        table.row([
            id.to_string(),
            finding.reason.to_string(),
            helps.to_owned(),
            ahead.unwrap_or_default(),
        ]);
    }
    table.write(page);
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
        && snapshot.objects().next().is_none()
        && snapshot.workloads.all().next().is_none();
    let partial = no_work_in_files || snapshot.was_denied("Workload") || snapshot.was_denied("Pod");
    let headline = match (waiting.len(), namespace) {
        (0, _) if partial => format!("Nothing that could be read waits in {place}."),
        (0, _) => format!("Nothing waits in {place}."),
        (count, Some(_)) => format!("{count} waiting in {place}"),
        (count, None) => format!("{count} waiting"),
    };
    page.line(0, &headline, Style::Bold);
    if namespace.is_some() && !waiting.is_empty() {
        page.gap();
        list(&mut page, waiting);
    }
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
        if !fix.command.is_empty() {
            page.line(4, &fix.command, Style::Command);
        }
    }
}

fn style(finding: &Finding) -> Style {
    match finding.outlook {
        Outlook::Stuck => Style::Bad,
        _ if [Reason::Running, Reason::Finished].contains(&finding.reason) => Style::Good,
        _ => Style::Notable,
    }
}

pub(super) fn sight(page: &mut Page, sight: &Visibility) {
    if sight.unread.is_empty() {
        return;
    }
    page.gap();
    let mut by_cause: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (kind, why) in &sight.unread {
        by_cause.entry(why).or_default().push(kind);
    }
    for (why, mut kinds) in by_cause {
        kinds.sort_by_key(|kind| {
            TELLING_KINDS.iter().position(|it| it == kind).unwrap_or(usize::MAX)
        });
        let shown = if sight.from_files { kinds.len() } else { KINDS_SHOWN };
        page.paragraph(
            0,
            &format!("Could not see ({why}): {}.", some_of(kinds, shown)),
            Style::Dim,
        );
    }
}
