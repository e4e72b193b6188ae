//! A report for a terminal, within 100 columns.

use super::{Report, grid::Grid};
use crate::terminal::{Page, Style, Table};

pub fn text(report: &Report, mut page: Page) -> String {
    page.line(0, &report.period(), Style::Bold);
    for remark in report.remarks() {
        page.paragraph(0, &remark, Style::Plain);
    }
    for resource in report.main_resources() {
        page.gap();
        page.paragraph(0, &format!("Hours of {resource}"), Style::Notable);
        let hardware = report.hardware.iter().filter(|row| row.resource == resource);
        write(
            &mut page,
            Grid::of_usage(report.by, &report.usage_of(resource)),
            "Nothing was held, and no queue had quota.",
        );
        page.gap();
        write(&mut page, Grid::of_hardware("flavor", hardware), "No flavor had any.");
    }
    page.gap();
    write(&mut page, Grid::of_waits(report.by, &report.waits), "No work was admitted.");
    if !report.budgets.is_empty() {
        page.gap();
        write(&mut page, Grid::of_budgets(&report.budgets), "");
    }
    page.gap();
    page.line(0, "Every resource is in -o json and -o csv.", Style::Dim);
    page.finish()
}

fn write(page: &mut Page, Grid { titles, rows }: Grid, if_empty: &str) {
    if rows.is_empty() {
        return page.line(0, if_empty, Style::Plain);
    }
    let mut table = Table::new(titles);
    rows.into_iter().for_each(|row| table.row(row));
    table.write(page);
}
