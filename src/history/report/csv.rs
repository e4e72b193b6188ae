//! A report for a spreadsheet: a row for each subject and resource.

use std::collections::BTreeMap;

use super::{Report, Subject};
use crate::terminal::csv::{table, text_cell};

/// Waits are of no one resource. They stand in a subject's first row only, so that a column can be summed.
pub fn csv(report: &Report) -> csv::Result<String> {
    let mut waits: BTreeMap<_, _> =
        report.waits.iter().map(|row| (row.subject.name(), row)).collect();
    let main = report.main_resources();
    let mut usage = Vec::from_iter(&report.usage);
    usage.sort_by_key(|row| (row.subject.name(), !main.contains(&&*row.resource)));
    let rows = usage.into_iter().map(|row| {
        let names = [subject_cell(&row.subject), text_cell(&row.resource)];
        let hours =
            [Some(row.hours), Some(row.borrowed_hours), row.quota_hours, Some(row.preempted_hours)];
        let counts = waits.remove(row.subject.name()).map(|waits| {
            [Some(waits.admitted), Some(waits.preempted), waits.median_seconds, waits.p90_seconds]
        });
        names
            .into_iter()
            .chain(hours.map(number))
            .chain(counts.unwrap_or_default().map(number))
            .collect()
    });
    let titles = [
        report.by.name(),
        "resource",
        "hours",
        "borrowedHours",
        "quotaHours",
        "preemptedHours",
        "admitted",
        "preempted",
        "medianSeconds",
        "p90Seconds",
    ];
    table(&titles, rows)
}

/// A spreadsheet would make a number or a date of a name such as `007`, `1e5` or `2027-01`.
fn subject_cell(subject: &Subject) -> String {
    let name = subject.name();
    let is_numeric = name.starts_with(|first: char| first.is_ascii_digit())
        && name.chars().all(|it| it.is_ascii_digit() || "-.e".contains(it));
    if is_numeric && !matches!(subject, Subject::Day(_)) {
        format!("'{name}")
    } else {
        text_cell(name)
    }
}

fn number(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
