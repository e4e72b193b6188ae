//! CSV that is safe to open in a spreadsheet.

use crate::text::printable;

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
