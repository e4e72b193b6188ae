//! `-o csv`: a row for each queue, flavor and resource.

use super::{Figure, Usage};

/// Amounts are plain numbers, in cores, bytes or devices, so that a spreadsheet can add them up.
pub fn of(usage: &Usage<'_>) -> String {
    let number =
        |figure: Figure| figure.map(|amount| amount.as_f64().to_string()).unwrap_or_default();
    let rows = usage.queues.iter().map(|row| {
        let names = [row.queue, row.flavor, row.resource].map(cell);
        let amounts = [row.quota, Some(row.reserved), row.borrowed].map(number);
        format!("{},{}\n", names.join(","), amounts.join(","))
    });
    ["queue,flavor,resource,quota,reserved,borrowed\n".to_owned()].into_iter().chain(rows).collect()
}

/// A spreadsheet takes a cell that starts with one of `=+-@` for a formula, unless `'` comes first.
fn cell(name: &str) -> String {
    let name = crate::text::printable(name);
    let text =
        if name.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{name}") } else { name };
    if text.contains([',', ';', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}
