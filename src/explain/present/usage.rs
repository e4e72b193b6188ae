//! One screen of tables, within 100 columns.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{finding, usage_json::Json, viewer::Viewer};
use crate::{
    api::status::BudgetStatus,
    explain::{
        snapshot::Snapshot,
        usage::{Figure, FlavorRow, OnNodes, QueueRow},
    },
    k8s::quantity::{Quantity, is_in_bytes},
    terminal::{Page, Style, Table},
    text::{some_of, span},
};

const BAR: usize = 12;
const ROWS_SHOWN: usize = 16;
const WARNINGS_SHOWN: usize = 5;

/// Short enough for a column: `11`, `1.5`, `12.3k`, `80Gi`.
fn short(resource: &str, figure: Figure) -> String {
    let Some(value) = figure.map(Quantity::as_f64) else { return "?".to_owned() };
    let is_bytes = is_in_bytes(resource) || value >= f64::from(1 << 28);
    let (base, suffixes) = if is_bytes {
        (1024.0, ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])
    } else if value < 1e5 {
        (f64::INFINITY, [""; 7])
    } else {
        (1000.0, ["", "k", "M", "G", "T", "P", "E"])
    };
    let steps = (1..suffixes.len()).take_while(|&it| value >= f64::powi(base, it as i32)).count();
    let scaled = value / base.powi(steps as i32);
    let digits = if scaled < 100.0 { 10.0 } else { 1.0 };
    format!("{}{}", (scaled * digits).round() / digits, suffixes[steps])
}

/// Each part in proportion to `whole`. A part that is not zero gets at least one mark.
fn bar(parts: &[(Figure, char)], whole: Quantity) -> String {
    let parts: Vec<_> = parts
        .iter()
        .filter_map(|(part, mark)| Some((part.filter(|it| it.is_positive())?.as_f64(), *mark)))
        .collect();
    let whole = whole.as_f64().max(parts.iter().map(|(part, _)| part).sum());
    let (mut marks, mut so_far) = (Vec::new(), 0.0);
    for (index, (part, mark)) in parts.iter().enumerate() {
        so_far += part;
        let end = ((so_far / whole * BAR as f64).round() as usize).max(marks.len() + 1);
        marks.resize(end.min(BAR - (parts.len() - 1 - index)), *mark);
    }
    marks.into_iter().collect()
}

fn node_cells(resource: &str, it: &OnNodes) -> Vec<String> {
    let usable = it.idle.zip(it.stranded).map(|(idle, stranded)| idle - stranded);
    let parts = [
        (it.in_use, '█'),
        (it.outside_kueue, '▒'),
        (it.unavailable, 'x'),
        (it.stranded, '░'),
        (usable, '·'),
    ];
    let figures =
        [it.in_use, it.outside_kueue, it.unavailable, it.idle, it.stranded, it.largest_pod];
    figures
        .into_iter()
        .map(|it| short(resource, it))
        .chain([bar(&parts, it.hardware.unwrap_or_default())])
        .collect()
}

fn flavors(page: &mut Page, usage: &Json<'_>) {
    let has_any = |it: &&FlavorRow<'_>| {
        [it.quota, it.on_nodes.hardware, Some(it.reserved)]
            .iter()
            .flatten()
            .any(|it| it.is_positive())
    };
    let is_main = |it: &&FlavorRow<'_>| {
        it.is_accelerator || ["cpu", "memory"].contains(&it.resource) || it.reserved.is_positive()
    };
    let rows: Vec<_> = usage.flavors.iter().filter(has_any).filter(is_main).collect();
    if rows.iter().all(|it| it.quota.is_none() && it.on_nodes.hardware.is_none()) {
        return;
    }
    let mut table = Table::new([
        "FLAVOR",
        ">TOTAL",
        ">QUOTA",
        ">USED",
        ">OUTSIDE",
        ">DOWN",
        ">IDLE",
        ">STRANDED",
        ">MAX POD",
        "",
    ]);
    for same in rows[..rows.len().min(2 * ROWS_SHOWN)].chunk_by(|a, b| a.resource == b.resource) {
        let resource = same[0].resource;
        table.heading(resource);
        for FlavorRow { flavor, quota, on_nodes, models, .. } in same {
            table.row(
                [
                    format!("  {flavor}"),
                    short(resource, on_nodes.hardware),
                    short(resource, *quota),
                ]
                .into_iter()
                .chain(node_cells(resource, on_nodes)),
            );
            let is_named = matches!(&models[..], [only] if only.model.is_empty() || flavor.contains(&only.model.to_lowercase()));
            for model in models.iter().filter(|_| !is_named).take(ROWS_SHOWN) {
                let name = if model.model.is_empty() { "no model label" } else { model.model };
                table.row(
                    [
                        format!("    {name}"),
                        short(resource, model.on_nodes.hardware),
                        String::new(),
                    ]
                    .into_iter()
                    .chain(node_cells(resource, &model.on_nodes)),
                );
            }
        }
    }
    table.write(page);
    more(page, rows.len(), 2 * ROWS_SHOWN, "json");
    if rows.iter().any(|it| it.on_nodes.idle.is_some()) {
        page.line(0, "█ queued work  ▒ outside Kueue  x cordoned or not ready  ░ too small for what waits  · idle", Style::Dim);
    }
    page.gap();
}

/// A queue's rows of accelerators, or else of cpu. One that has nothing still gets a row.
fn main_rows<'r, 'a>(own: &'r [QueueRow<'a>], accelerators: &[&str]) -> Vec<&'r QueueRow<'a>> {
    let has_any = |row: &&QueueRow<'_>| {
        row.reserved.is_positive() || row.quota.is_some_and(Quantity::is_positive)
    };
    let rank = |row: &QueueRow<'_>| (!accelerators.contains(&row.resource), row.resource != "cpu");
    let best = own.iter().filter(has_any).map(rank).min();
    let mut rows: Vec<_> =
        own.iter().filter(has_any).filter(|row| Some(rank(row)) == best).collect();
    rows.sort_by_key(|row| (row.resource, row.flavor));
    if rows.is_empty() {
        rows.extend(own.iter().filter(|row| row.share.is_some()).min_by_key(|row| rank(row)));
    }
    rows
}

fn accelerators<'u>(usage: &Json<'u>) -> Vec<&'u str> {
    usage.flavors.iter().filter(|row| row.is_accelerator).map(|row| row.resource).collect()
}

/// Their accelerators, or else their cpu.
fn departments(page: &mut Page, usage: &Json<'_>) {
    let accelerators = accelerators(usage);
    let is_main = |resource| {
        if accelerators.is_empty() { resource == "cpu" } else { accelerators.contains(&resource) }
    };
    let rows = Vec::from_iter(usage.departments.iter().filter(|row| is_main(row.resource)));
    let mut table =
        Table::new(["DEPARTMENT", "RESOURCE", ">QUOTA", ">RESERVED", ">LIMIT", "LENDS", "TEAMS"]);
    for row in rows.iter().take(ROWS_SHOWN) {
        let teams = usage.queues.iter().filter(|queue| queue.department == Some(row.department));
        table.row([
            row.department.to_owned(),
            row.resource.to_owned(),
            short(row.resource, Some(row.quota)),
            short(row.resource, Some(row.reserved)),
            row.limit.map(|limit| short(row.resource, Some(limit))).unwrap_or_default(),
            if row.lends { "yes" } else { "no" }.to_owned(),
            some_of(BTreeSet::from_iter(teams.map(|queue| queue.queue)), 3),
        ]);
    }
    if !rows.is_empty() {
        page.gap();
        table.write(page);
        more(page, rows.len(), ROWS_SHOWN, "json");
    }
}

/// Of the queues in which work waits.
fn fair_shares(page: &mut Page, usage: &Json<'_>) {
    let shares = usage.waiting.iter().filter_map(|line| {
        let part = usage.queues.iter().find(|row| row.queue == line.queue)?.fair_share?;
        Some(format!("{} {:.0}%", line.queue, part * 100.0))
    });
    let shares = some_of(shares, ROWS_SHOWN / 2);
    if !shares.is_empty() {
        page.paragraph(
            0,
            &format!("Fair shares of what others leave idle: {shares}."),
            Style::Plain,
        );
    }
}

fn calendar(page: &mut Page, usage: &Json<'_>) {
    let mut table = Table::new(["AT", "TEAM", "GUARANTEE", ""]);
    usage.calendar.iter().take(ROWS_SHOWN / 4).for_each(|change| table.row(change.cells()));
    if !usage.calendar.is_empty() {
        page.gap();
        table.write(page);
        more(page, usage.calendar.len(), ROWS_SHOWN / 4, "json");
    }
}

/// Those with the least left come first.
fn budgets(page: &mut Page, usage: &Json<'_>) {
    let (mut table, mut budgets) = (Table::new(BudgetStatus::TITLES), usage.budgets.to_vec());
    budgets.sort_by(|one, other| {
        (one.left_hours / one.hours).total_cmp(&(other.left_hours / other.hours))
    });
    budgets.iter().take(ROWS_SHOWN / 2).for_each(|budget| table.row(budget.cells()));
    if !budgets.is_empty() {
        page.gap();
        table.write(page);
        more(page, budgets.len(), ROWS_SHOWN / 2, "json");
    }
}

fn queues(page: &mut Page, usage: &Json<'_>) {
    let accelerators = accelerators(usage);
    let by_queue = usage.queues.chunk_by(|one, other| one.queue == other.queue);
    let mut by_queue: Vec<_> = by_queue.map(|own| main_rows(own, &accelerators)).collect();
    let all: usize = by_queue.iter().map(Vec::len).sum();
    // Every queue keeps its busiest row, however long the table is.
    let each = if all > ROWS_SHOWN { (ROWS_SHOWN / by_queue.len()).max(1) } else { all };
    for own in by_queue.iter_mut().filter(|own| own.len() > each) {
        own.sort_by_key(|row| Reverse((row.reserved, row.quota)));
        own.truncate(each);
    }
    let rows = by_queue.concat();
    let mut table =
        Table::new(["QUEUE", "FLAVOR", "RESOURCE", ">QUOTA", ">RESERVED", ">BORROWED", ""]);
    for row in &rows {
        let name =
            row.share.map_or(row.queue.to_owned(), |share| format!("{} ({share})", row.queue));
        let parts = row.quota.map(|quota| {
            [
                (quota.min(row.reserved), '█'),
                (row.reserved.above(quota), '+'),
                (quota.above(row.reserved), '·'),
            ]
            .map(|(part, mark)| (Some(part), mark))
        });
        let figures =
            [row.quota, Some(row.reserved), row.borrowed].map(|it| short(row.resource, it));
        table.row(
            [name, row.flavor.to_owned(), row.resource.to_owned()]
                .into_iter()
                .chain(figures)
                .chain(parts.map(|it| bar(&it, Quantity::ZERO))),
        );
    }
    match all {
        0 => page.line(0, "No queue that could be read has or holds any quota.", Style::Plain),
        _ => table.write(page),
    }
    more(page, all, rows.len(), "csv");
}

/// Accelerators first.
fn amounts<'r>(all: impl Iterator<Item = (&'r str, &'r Quantity)>) -> String {
    let mut all: Vec<_> = all.filter(|(_, amount)| amount.is_positive()).collect();
    all.sort_by_key(|(resource, _)| !resource.contains(['/', '.']));
    some_of(
        all.into_iter()
            .take(2)
            .map(|(resource, amount)| format!("{} {resource}", short(resource, Some(*amount)))),
        2,
    )
}

fn more(page: &mut Page, all: usize, shown: usize, format: &str) {
    if all > shown {
        page.line(0, &format!("{} more are in -o {format}.", all - shown), Style::Dim);
    }
}

pub fn text(snapshot: &Snapshot, viewer: Viewer<'_>, usage: &Json<'_>, mut page: Page) -> String {
    flavors(&mut page, usage);
    queues(&mut page, usage);
    departments(&mut page, usage);
    calendar(&mut page, usage);
    budgets(&mut page, usage);
    if let Some(holders) = usage.holders.as_ref().filter(|it| !it.is_empty()) {
        let mut table = Table::new(["HELD BY", "QUEUE", "RESERVED"]);
        for it in holders.iter().take(ROWS_SHOWN) {
            table.row([
                it.object.clone(),
                it.queue.to_owned(),
                amounts(it.reserved.iter().map(|(name, amount)| (*name, amount))),
            ]);
        }
        page.gap();
        table.write(&mut page);
        more(&mut page, holders.len(), ROWS_SHOWN, "json");
    }
    page.gap();
    let mut table = Table::new(["WAITING IN", ">JOBS", "THEY ASK FOR", ">LONGEST", ""]);
    for it in usage.waiting.iter().take(ROWS_SHOWN / 2) {
        let count = if it.seen == Some(it.workloads) {
            format!("{}+", it.workloads)
        } else {
            it.workloads.to_string()
        };
        let mut requests =
            amounts(it.requests.iter().map(|(name, amount)| (name.as_str(), amount)));
        if it.seen.is_some() && !requests.is_empty() {
            requests.insert_str(0, "at least ");
        }
        table.row([
            it.queue.to_owned(),
            count,
            requests,
            it.oldest_seconds.map(span).unwrap_or_default(),
            it.oldest.clone().unwrap_or_default(),
        ]);
    }
    match (usage.waiting.is_empty(), snapshot.workloads.is_total()) {
        (true, true) => page.line(0, "Nothing waits in these queues.", Style::Plain),
        (true, false) => {
            page.line(0, "Nothing that could be read waits in these queues.", Style::Plain)
        }
        (false, _) => table.write(&mut page),
    }
    more(&mut page, usage.waiting.len(), ROWS_SHOWN / 2, "json");
    fair_shares(&mut page, usage);
    for warning in usage.warnings.iter().take(WARNINGS_SHOWN) {
        page.gap();
        page.line(0, warning.reason, Style::Bad);
        page.paragraph(2, &warning.message, Style::Plain);
    }
    more(&mut page, usage.warnings.len(), WARNINGS_SHOWN, "json");
    finding::write_unseen(&mut page, viewer, &snapshot.sight);
    page.finish()
}
