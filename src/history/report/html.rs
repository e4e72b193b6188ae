//! A report as one page that needs no network and has no script.

use std::cmp::Reverse;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    HardwareRow, Report, UsageRow,
    grid::{Grid, hours, percent, wait},
    part,
};
use crate::{
    api::review::By,
    history::{
        period::{DAY, date, seconds},
        record::day_of,
    },
    text::printable,
};

const STYLE: &str = include_str!("style.css");
/// The table behind a chart has the rest. A month of days fits.
const MAX_BARS: usize = 31;

pub fn html(report: &Report) -> String {
    let resources = report.main_resources();
    let title = if report.accelerators.is_empty() { "Cluster usage" } else { "GPU usage" };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) ", " (report.period()) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (title) }
                p.lead { (report.period()) }
                @for remark in report.remarks() { p.remark { (printable(&remark)) } }
                @for resource in resources { (of_resource(report, resource)) }
                (waits(report))
                @if !report.budgets.is_empty() {
                    h2 { "Budgets" }
                    (table(Grid::of_budgets(&report.budgets)))
                }
                footer {
                    "An hour is one device, or one core, held for an hour, whether or not it was busy. "
                    "A share is the quota that a team could count on. Made by queue-steward."
                }
            }
        }
    };
    page.into_string() + "\n"
}

fn of_resource(report: &Report, resource: &str) -> Markup {
    let usage = report.usage_of(resource);
    let hardware = Vec::from_iter(report.hardware.iter().filter(|row| row.resource == resource));
    let sum = |of: fn(&HardwareRow) -> f64| hardware.iter().map(|row| of(row)).sum::<f64>();
    let figures = [
        (hours(usage.iter().map(|row| row.hours).sum()), "hours held"),
        (percent(part(sum(|row| row.used_hours), sum(|row| row.hours))), "of the hardware in use"),
        (hours(sum(HardwareRow::idle_hours)), "hours idle"),
        (hours(usage.iter().map(|row| row.preempted_hours).sum()), "hours ended by preemption"),
    ];
    html! {
        h2 { (printable(resource)) }
        div.figures { @for (value, meaning) in figures { p { b { (value) } (meaning) } } }
        (hours_held(report.by, &usage))
        @if !hardware.is_empty() {
            h3 { "Use of each model, day by day" }
            div.models { @for row in &hardware { (day_by_day(report, row)) } }
            (idle_hardware(&hardware))
        }
    }
}

/// A bar of two parts, with a mark. Each is a length from 0 to 1, from the left.
struct Bar<'a> {
    name: &'a str,
    dark: f64,
    light: f64,
    mark: Option<f64>,
    value: String,
}

fn length(part: f64) -> String {
    format!("{:.2}%", part.clamp(0.0, 1.0) * 100.0)
}

/// `legend` says what the dark part, the light part and the mark stand for.
fn chart<'a>(
    legend: &[&str],
    bars: impl ExactSizeIterator<Item = Bar<'a>>,
    behind: Grid,
) -> Markup {
    let left_out = bars.len().saturating_sub(MAX_BARS);
    html! {
        p.legend { @for (meaning, class) in legend.iter().zip(["dark", "light", "mark"]) { span { i class=(class) {} (meaning) } } }
        @for Bar { name, dark, light, mark, value } in bars.take(MAX_BARS) {
            div.bar {
                span.name { (printable(name)) }
                svg aria-hidden="true" {
                    rect.light y="3" height="14" width=(length(light)) {}
                    rect.dark y="3" height="14" width=(length(dark)) {}
                    @if let Some(mark) = mark { rect.mark x=(length(mark)) height="20" width="2" {} }
                }
                span.value { (value) }
            }
        }
        @if left_out > 0 { p.legend { (left_out) " more are in the table." } }
        (behind_a_chart(behind))
    }
}

fn hours_held(by: By, rows: &[&UsageRow]) -> Markup {
    let longest = rows
        .iter()
        .take(MAX_BARS)
        .map(|row| row.hours.max(row.quota_hours.unwrap_or_default()))
        .fold(0.0, f64::max);
    let scaled = |hours| part(hours, longest).unwrap_or_default();
    let bars = rows.iter().map(|row| Bar {
        name: row.subject.name(),
        dark: scaled(row.hours - row.borrowed_hours),
        light: scaled(row.hours),
        mark: row.quota_hours.map(scaled),
        value: match row.part_of_share() {
            Some(part) => format!("{} h, {} of share", hours(row.hours), percent(Some(part))),
            None => format!("{} h", hours(row.hours)),
        },
    });
    let legend = ["within the share", "borrowed", "the share"];
    html! {
        h3 { "Hours by " (by.name()) }
        @if rows.is_empty() { p { "Nothing was held, and no queue had quota." } }
        @else { (chart(&legend[..if by == By::Namespace { 2 } else { 3 }], bars, Grid::of_usage(by, rows))) }
    }
}

fn idle_hardware(rows: &[&HardwareRow]) -> Markup {
    let longest = rows.iter().map(|row| row.hours).fold(0.0, f64::max);
    let bars = rows.iter().map(|row| Bar {
        name: &row.flavor,
        dark: part(row.used_hours, longest).unwrap_or_default(),
        light: part(row.hours, longest).unwrap_or_default(),
        mark: None,
        value: format!(
            "{} h idle, {}",
            hours(row.idle_hours()),
            percent(part(row.idle_hours(), row.hours))
        ),
    });
    html! {
        h3 { "Idle hardware" }
        (chart(&["held", "idle"], bars, Grid::of_hardware("flavor", rows.iter().copied())))
    }
}

/// A column for each day that has a record, as high as the part of the hardware that was in use.
fn day_by_day(report: &Report, model: &HardwareRow) -> Markup {
    let days = Vec::from_iter(
        report
            .daily
            .iter()
            .filter(|row| (&row.flavor, &row.resource) == (&model.flavor, &model.resource)),
    );
    let (from, to) = (seconds(report.from.0), seconds(report.to.0));
    let column = |row: &HardwareRow| {
        Some((
            day_of(row.day.as_ref()?)?.from.saturating_sub(from) / DAY,
            row.part_used()?.min(1.0) * 100.0,
        ))
    };
    html! {
        figure {
            figcaption { b { (printable(&model.flavor)) } " " (percent(model.part_used())) " in use" }
            svg viewBox={ "0 0 " (to.saturating_sub(from).div_ceil(DAY)) " 100" } preserveAspectRatio="none" aria-hidden="true" {
                @for (x, height) in days.iter().filter_map(|row| column(row)) {
                    rect.light x=(x) width="0.85" height="100" {}
                    rect.dark x=(x) width="0.85" y=(format!("{:.1}", 100.0 - height)) height=(format!("{height:.1}")) {}
                }
            }
            p.axis { span { (date(from)) } span { (date(to.saturating_sub(1))) } }
            (behind_a_chart(Grid::of_hardware("day", days.iter().copied())))
        }
    }
}

fn waits(report: &Report) -> Markup {
    let mut rows = Vec::from_iter(report.waits.iter().filter(|row| row.admitted > 0));
    if report.by != By::Day {
        rows.sort_by_key(|row| Reverse(row.p90_seconds));
    }
    let longest =
        rows.iter().take(MAX_BARS).filter_map(|row| row.p90_seconds).max().unwrap_or_default();
    let scaled = |seconds: Option<u64>| {
        part(seconds.unwrap_or_default() as f64, longest as f64).unwrap_or_default()
    };
    let bars = rows.iter().map(|row| Bar {
        name: row.subject.name(),
        dark: scaled(row.median_seconds),
        light: scaled(row.p90_seconds),
        mark: None,
        value: format!("{} and {}", wait(row.median_seconds), wait(row.p90_seconds)),
    });
    html! {
        h2 { "Waits" }
        @if report.waits.is_empty() { p { "No work was admitted." } }
        @else { (chart(&["half started within", "nine in ten started within"], bars, Grid::of_waits(report.by, &report.waits))) }
    }
}

fn behind_a_chart(grid: Grid) -> Markup {
    html! { details { summary { "Table" } (table(grid)) } }
}

fn table(Grid { titles, rows }: Grid) -> Markup {
    html! {
        div.table {
            table {
                thead { tr { @for title in &titles { th.number[title.starts_with('>')] { (title.trim_start_matches('>').to_lowercase()) } } } }
                tbody {
                    @for row in rows { tr { @for (cell, title) in row.iter().zip(&titles) { td.number[title.starts_with('>')] { (printable(cell)) } } } }
                }
            }
        }
    }
}
