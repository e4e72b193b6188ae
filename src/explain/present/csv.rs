//! `usage -o csv`: a row for each queue, flavor and resource.

use crate::{
    explain::usage::Usage,
    k8s::quantity::Quantity,
    terminal::csv::{table, text_cell},
};

/// Amounts are plain numbers, in cores, bytes or devices, so that a spreadsheet can add them up.
pub fn usage(usage: &Usage<'_>) -> csv::Result<String> {
    let number = |figure: Option<Quantity>| {
        figure.map(|amount| amount.as_f64().to_string()).unwrap_or_default()
    };
    let rows = usage.queues.iter().map(|row| {
        let names = [row.queue, row.flavor, row.resource].map(text_cell);
        names.into_iter().chain([row.quota, Some(row.reserved), row.borrowed].map(number)).collect()
    });
    table(&["queue", "flavor", "resource", "quota", "reserved", "borrowed"], rows)
}
