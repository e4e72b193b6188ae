//! What `explain` prints.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use kube::core::Selector;
use serde::Serialize;

use super::{
    finding::{self, Worded},
    tree,
    viewer::Viewer,
};
use crate::{
    explain::{
        Explainer, Explanation, Target,
        diagnose::finding::{Finding, Reason},
        forecast::Outlook,
    },
    k8s::meta::Id,
    terminal::{Page, Style, Table},
    text::some_of,
};

const CAUSES_SHOWN: usize = 5;
const OBJECTS_SHOWN: usize = 5;

#[derive(Serialize)]
pub struct Json<'a> {
    findings: Vec<Worded<'a>>,
    unseen: BTreeMap<&'a str, &'a str>,
}

pub fn json<'a>(
    model: &Explainer<'a>,
    viewer: Viewer<'_>,
    explanations: &[Explanation<'a>],
) -> Json<'a> {
    let each = explanations
        .iter()
        .flat_map(|one| one.findings.iter().map(|found| Worded::new(viewer, one.id, found)));
    Json { findings: each.collect(), unseen: finding::unseen(viewer, &model.snapshot.sight) }
}

/// The answer and its fix, any other findings, and then the chain as a tree.
fn one<'a>(
    model: &Explainer<'a>,
    viewer: Viewer<'_>,
    explanation: &Explanation<'a>,
    mut page: Page,
) -> String {
    finding::write_all(&mut page, viewer, explanation.id, &explanation.findings, true);
    page.gap();
    tree::draw(&mut page, model, viewer, explanation.subject);
    // A certain answer needs no word on what was hidden.
    if explanation.obstacle().is_some_and(|first| {
        first.outlook != Outlook::WillNotHelp || first.reason == Reason::Unrecognized
    }) {
        finding::write_unseen(&mut page, viewer, &model.snapshot.sight);
    }
    page.finish()
}

/// For whichever was asked: one object, those with some labels, or all that wait.
pub fn text<'a>(
    model: &Explainer<'a>,
    viewer: Viewer<'_>,
    (target, selector, namespace): (Option<&Target>, Option<&Selector>, Option<&str>),
    explanations: &[Explanation<'a>],
    page: Page,
) -> String {
    match (target, explanations, selector) {
        (Some(_), [explanation], _) => one(model, viewer, explanation, page),
        (_, [], Some(selector)) => format!("Nothing that matches {selector} waits.\n"),
        _ => survey(model, viewer, explanations, namespace, page),
    }
}

/// Everything that waits, grouped by root cause, with one of each group explained.
fn survey(
    model: &Explainer<'_>,
    viewer: Viewer<'_>,
    waiting: &[Explanation<'_>],
    namespace: Option<&str>,
    mut page: Page,
) -> String {
    let (snapshot, place) = (
        model.snapshot,
        namespace.map_or("any namespace".to_owned(), |name| format!("namespace {name}")),
    );
    let has_no_work = snapshot.sight.from_files
        && snapshot.objects().next().is_none()
        && snapshot.workloads.all().next().is_none();
    let is_partial = has_no_work || snapshot.was_denied("Workload") || snapshot.was_denied("Pod");
    let headline = match (waiting.len(), namespace) {
        (0, _) if is_partial => format!("Nothing that could be read waits in {place}."),
        (0, _) => format!("Nothing waits in {place}."),
        (count, Some(_)) => format!("{count} waiting in {place}"),
        (count, None) => format!("{count} waiting"),
    };
    page.line(0, &headline, Style::Bold);
    if namespace.is_some() && !waiting.is_empty() {
        page.gap();
        list(&mut page, waiting);
    }
    let mut groups: HashMap<_, (&Finding<'_>, Vec<Id<'_>>)> = HashMap::new();
    for (first, id) in waiting.iter().filter_map(|one| Some((one.obstacle()?, one.id))) {
        groups.entry(first.group()).or_insert((first, Vec::new())).1.push(id);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|(first, ids)| (first.reason, Reverse(ids.len()), ids[0]));
    for same in groups.chunk_by(|(one, _), (other, _)| one.reason == other.reason) {
        let (shown, rest) = same.split_at(same.len().min(CAUSES_SHOWN));
        shown.iter().for_each(|(first, ids)| {
            write_group(&mut page, viewer, first, ids, namespace.unwrap_or_default())
        });
        if let Some((first, _)) = rest.first() {
            let count: usize = rest.iter().map(|(_, ids)| ids.len()).sum();
            page.gap();
            page.line(
                0,
                &format!(
                    "{}: and {count} more, for other causes; -o json has them all.",
                    first.reason
                ),
                Style::Dim,
            );
        }
    }
    finding::write_unseen(&mut page, viewer, &snapshot.sight);
    page.finish()
}

fn write_group(
    page: &mut Page,
    viewer: Viewer<'_>,
    first: &Finding<'_>,
    ids: &[Id<'_>],
    namespace: &str,
) {
    let about = first.about.filter(|about| viewer.may_name(*about)).map(
        |Id { namespace, kind, name, .. }| match namespace {
            "" => format!("{kind} {name}"),
            _ => format!("{kind} {namespace}/{name}"),
        },
    );
    let topic: Vec<_> = first.cause.detail().map(str::to_owned).into_iter().chain(about).collect();
    let topic = if topic.is_empty() { String::new() } else { format!(": {}", topic.join(" in ")) };
    page.gap();
    page.line(0, &format!("{}{topic} ({})", first.reason, ids.len()), finding::style(first));
    page.paragraph(
        2,
        &some_of(ids.iter().map(|id| id.seen_from(namespace)), OBJECTS_SHOWN),
        Style::Bold,
    );
    page.paragraph(2, &finding::message(viewer, ids[0], first), Style::Plain);
    page.line(2, finding::outlook(first.outlook), Style::Bold);
    finding::write_fix(page, viewer, ids[0], first);
}

/// Each one with its place, in the order of the line.
fn list(page: &mut Page, waiting: &[Explanation<'_>]) {
    let rows = waiting.iter().filter_map(|one| {
        Some((one.findings.iter().find_map(|found| found.place), one.id, one.obstacle()?))
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|(place, id, _)| (place.map(|place| place.ahead), *id));
    let mut table = Table::new(["NAME", "WHY", "WAITING HELPS", ">AHEAD OF IT"]);
    for (place, id, first) in rows {
        let helps =
            first.outlook.waiting_helps().map_or("maybe", |helps| if helps { "yes" } else { "no" });
        let ahead = place
            .map(|place| format!("{}{}", if place.exact { "" } else { "at least " }, place.ahead));
        table.row([
            id.to_string(),
            first.reason.to_string(),
            helps.to_owned(),
            ahead.unwrap_or_default(),
        ]);
    }
    table.write(page);
}
