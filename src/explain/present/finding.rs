//! One finding in words, as text and as JSON, and the word on what could not be read.

use std::collections::BTreeMap;

use serde::Serialize;

use super::viewer::{Viewer, sentences};
use crate::{
    explain::{
        diagnose::finding::{Finding, Reason},
        forecast::Outlook,
        scheduler::lines::Place,
        snapshot::Visibility,
    },
    k8s::meta::Id,
    terminal::{Page, Style},
    text::{clipped, printable, some_of},
};

const FINDINGS_SHOWN: usize = 8;
const MAX_LINE_BYTES: usize = 700;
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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Worded<'a> {
    object: String,
    namespace: &'a str,
    pub reason: Reason,
    /// It ends with whether waiting helps.
    pub message: String,
    pub waiting_helps: Option<bool>,
    pub advice: String,
    pub fix: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<Place>,
}

impl<'a> Worded<'a> {
    pub fn new(viewer: Viewer<'_>, subject: Id<'a>, finding: &Finding<'_>) -> Self {
        let voice = viewer.about(subject);
        Self {
            object: subject.to_string(),
            namespace: subject.namespace,
            reason: finding.reason,
            message: sentences([
                message(viewer, subject, finding),
                outlook(finding.outlook).to_owned(),
            ]),
            waiting_helps: finding.outlook.waiting_helps(),
            advice: finding.fix.as_ref().map(|fix| voice.advice(&fix.advice)).unwrap_or_default(),
            fix: finding.fix.as_ref().map(|fix| voice.command(fix)).unwrap_or_default(),
            place: finding.place,
        }
    }
}

/// With its fix, as one line, for an Event or a warning. The fix is never cut off.
pub fn in_one_line(viewer: Viewer<'_>, subject: Id<'_>, finding: &Finding<'_>) -> String {
    let Worded { advice, fix, .. } = Worded::new(viewer, subject, finding);
    let advice = if advice.is_empty() {
        advice
    } else {
        format!("Fix: {advice}{}", if fix.is_empty() { "." } else { ":" })
    };
    let message = clipped(&message(viewer, subject, finding), MAX_LINE_BYTES);
    printable(&sentences([message, outlook(finding.outlook).to_owned(), advice, fix]))
}

pub fn message(viewer: Viewer<'_>, subject: Id<'_>, finding: &Finding<'_>) -> String {
    let voice = viewer.about(subject);
    sentences(
        [voice.cause(&finding.cause)]
            .into_iter()
            .chain(finding.notes.iter().map(|note| voice.note(note))),
    )
}

pub fn outlook(outlook: Outlook) -> &'static str {
    match outlook {
        Outlook::WillNotHelp => "Waiting will not help.",
        Outlook::WillHelp => "Waiting will help.",
        Outlook::MayHelp => "Waiting may help.",
        Outlook::NotWaiting | Outlook::Incidental => "",
    }
}

/// With `names_subject`, the first heading begins with that.
pub fn write_all(
    page: &mut Page,
    viewer: Viewer<'_>,
    subject: Id<'_>,
    findings: &[Finding<'_>],
    names_subject: bool,
) {
    let mut last_outlook = None;
    for finding in findings.iter().take(FINDINGS_SHOWN) {
        if names_subject && last_outlook.is_none() {
            page.span(&format!("{}: ", subject.seen_from("")), Style::Bold);
        } else {
            page.gap();
        }
        let is_repeated = last_outlook.replace(finding.outlook) == Some(finding.outlook);
        let heading = match outlook(finding.outlook) {
            sentence if is_repeated || sentence.is_empty() => finding.reason.to_string(),
            sentence => format!("{}. {sentence}", finding.reason),
        };
        page.line(0, &heading, style(finding));
        page.paragraph(2, &message(viewer, subject, finding), Style::Plain);
        write_fix(page, viewer, subject, finding);
    }
    if let more @ 1.. = findings.len().saturating_sub(FINDINGS_SHOWN) {
        page.gap();
        page.line(0, &format!("{more} more findings are in -o json."), Style::Dim);
    }
}

pub fn write_fix(page: &mut Page, viewer: Viewer<'_>, subject: Id<'_>, finding: &Finding<'_>) {
    let (Some(fix), voice) = (&finding.fix, viewer.about(subject)) else { return };
    page.paragraph(2, &format!("Fix: {}.", voice.advice(&fix.advice)), Style::Plain);
    let command = voice.command(fix);
    if !command.is_empty() {
        page.line(4, &command, Style::Command);
    }
}

pub fn style(finding: &Finding<'_>) -> Style {
    match finding.outlook {
        Outlook::WillNotHelp => Style::Bad,
        _ if [Reason::Running, Reason::Finished].contains(&finding.reason) => Style::Good,
        _ => Style::Notable,
    }
}

/// Why each kind could not be read. An error may name an object, so a confined viewer gets no cause.
pub fn unseen<'s>(viewer: Viewer<'_>, sight: &'s Visibility) -> BTreeMap<&'s str, &'s str> {
    let why = |why: &'s String| if viewer.sees_everything() { why.as_str() } else { "not read" };
    sight.unread.iter().map(|(kind, cause)| (kind.as_str(), why(cause))).collect()
}

pub fn write_unseen(page: &mut Page, viewer: Viewer<'_>, sight: &Visibility) {
    let mut by_cause: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (kind, why) in unseen(viewer, sight) {
        by_cause.entry(why).or_default().push(kind);
    }
    if !by_cause.is_empty() {
        page.gap();
    }
    for (why, mut kinds) in by_cause {
        kinds.sort_by_key(|kind| {
            TELLING_KINDS.iter().position(|telling| telling == kind).unwrap_or(usize::MAX)
        });
        let shown = if sight.from_files { kinds.len() } else { KINDS_SHOWN };
        page.paragraph(
            0,
            &format!("Could not see ({why}): {}.", some_of(kinds, shown)),
            Style::Dim,
        );
    }
}
