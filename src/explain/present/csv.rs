//! `usage -o csv`: a row for each queue, flavor and resource.

use crate::{explain::usage::Usage, k8s::quantity::Quantity, text::printable};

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

pub fn table(titles: &[&str], rows: impl Iterator<Item = Vec<String>>) -> csv::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(titles)?;
    for row in rows {
        writer.write_record(row)?;
    }
    writer.flush()?;
    Ok(String::from_utf8_lossy(writer.get_ref()).into_owned())
}

/// A spreadsheet takes a cell that starts with one of `=+-@` for a formula, unless `'` comes first.
/// Some also begin a new cell at a semicolon.
pub fn text_cell(name: &str) -> String {
    let guard = |part: &str| {
        if part.trim_start().starts_with(['=', '+', '-', '@']) {
            format!("'{part}")
        } else {
            part.to_owned()
        }
    };
    printable(name).split(';').map(guard).collect::<Vec<_>>().join(";")
}
