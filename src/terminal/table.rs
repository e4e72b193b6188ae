//! Aligned columns.

use comfy_table::{CellAlignment, TableStyle};

use super::page::{Page, Style};
use crate::text::printable;

const MAX_WIDTH: usize = 100;
/// No column is cut to less.
const MIN_CUT_WIDTH: usize = 12;
const COLUMN_GAP: u16 = 2;
const TIGHT_COLUMN_GAP: u16 = 1;

enum Row {
    Cells(Vec<String>, Style),
    /// Runs across the columns, and widens none.
    Text(String, Style),
}

/// The default has no row of titles.
#[derive(Default)]
pub struct Table {
    alignments: Vec<CellAlignment>,
    rows: Vec<Row>,
}

impl Table {
    /// A title that starts with `>` is of a right-aligned column.
    pub fn new(titles: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let column = |title: &str| match title.strip_prefix('>') {
            Some(title) => (printable(title), CellAlignment::Right),
            None => (printable(title), CellAlignment::Left),
        };
        let (titles, alignments) = titles.into_iter().map(|title| column(title.as_ref())).unzip();
        Self { alignments, rows: vec![Row::Cells(titles, Style::Bold)] }
    }

    pub fn heading(&mut self, text: &str) {
        self.rows.push(Row::Text(printable(text), Style::Notable));
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        let cells = cells.into_iter().map(|cell| printable(&cell)).collect();
        self.rows.push(Row::Cells(cells, Style::Plain));
    }

    /// For a row with a cell so long that the other rows should not make room for it.
    pub fn unaligned_row(&mut self, cells: &[String]) {
        let text = cells.join(&" ".repeat(COLUMN_GAP.into()));
        self.rows.push(Row::Text(printable(&text), Style::Plain));
    }

    /// Within 100 columns: the widest cells lose their middle.
    pub fn write(&self, page: &mut Page) {
        let widths = self.grid(COLUMN_GAP).column_max_content_widths();
        let mut widths: Vec<usize> = widths.into_iter().map(usize::from).collect();
        let fits = total_width(&widths, COLUMN_GAP) <= MAX_WIDTH;
        let gap = if fits { COLUMN_GAP } else { TIGHT_COLUMN_GAP };
        while total_width(&widths, gap) > MAX_WIDTH
            && let Some(widest) = widths.iter_mut().max().filter(|width| **width > MIN_CUT_WIDTH)
        {
            *widest -= 1;
        }
        let rows = self.rows.iter().map(|row| match row {
            Row::Text(text, style) => Row::Text(shortened(text, MAX_WIDTH), *style),
            Row::Cells(cells, style) => {
                let cells = cells.iter().zip(&widths).map(|(cell, width)| shortened(cell, *width));
                Row::Cells(cells.collect(), *style)
            }
        });
        Self { alignments: self.alignments.clone(), rows: rows.collect() }.draw(page, 0, gap);
    }

    /// However wide that is, for cells that must not be cut, such as amounts and commands.
    pub fn write_in_full(&self, page: &mut Page, indent: usize) {
        self.draw(page, indent, COLUMN_GAP);
    }

    fn draw(&self, page: &mut Page, indent: usize, gap: u16) {
        let grid = self.grid(gap);
        let mut lines = grid.lines();
        for row in &self.rows {
            match row {
                Row::Text(text, style) => page.line(indent, text, *style),
                Row::Cells(_, style) => {
                    page.line(indent, lines.next().unwrap_or_default().trim_end(), *style);
                }
            }
        }
    }

    /// One line for each row of cells.
    fn grid(&self, gap: u16) -> comfy_table::Table {
        let mut grid = comfy_table::Table::new();
        grid.load_style(TableStyle::new());
        for row in &self.rows {
            if let Row::Cells(cells, _) = row {
                let mut row = comfy_table::Row::from(cells);
                row.max_height(1);
                grid.add_row(row);
            }
        }
        for column in grid.column_iter_mut() {
            column.set_padding((0, gap));
        }
        for (column, alignment) in grid.column_iter_mut().zip(&self.alignments) {
            column.set_cell_alignment(*alignment);
        }
        grid
    }
}

fn total_width(widths: &[usize], gap: u16) -> usize {
    widths.iter().sum::<usize>() + usize::from(gap) * widths.len().saturating_sub(1)
}

/// Names differ at either end, and comfy-table can cut only the end.
fn shortened(text: &str, width: usize) -> String {
    let characters: Vec<char> = text.chars().collect();
    if characters.len() <= width {
        return text.to_owned();
    }
    let start = &characters[..width / 2];
    let end = &characters[characters.len() - (width - 1) / 2..];
    start.iter().chain(&['…']).chain(end).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(write: impl FnOnce(&mut Page)) -> String {
        let mut page = Page::new(false);
        write(&mut page);
        page.finish()
    }

    #[test]
    fn columns_align_and_a_heading_widens_none() {
        let mut table = Table::new(["FLAVOR", ">QUOTA", ""]);
        table.heading("nvidia.com/gpu");
        table.row(["  h100", "8", "██"].map(String::from));
        table.row(["a\nb", "1024", ""].map(String::from));

        assert_eq!(
            shown(|page| table.write(page)),
            "FLAVOR  QUOTA\nnvidia.com/gpu\n  h100      8  ██\na\\nb     1024\n"
        );
    }

    #[test]
    fn a_long_name_loses_its_middle_unless_the_table_is_written_in_full() {
        let name = format!("first-{}-last", "x".repeat(200));
        let mut table = Table::new(["NAME", ">JOBS"]);
        table.row([name.clone(), "3".to_owned()]);

        let fitted = shown(|page| table.write(page));
        let in_full = shown(|page| table.write_in_full(page, 2));

        let row = fitted.lines().last().unwrap();
        assert_eq!(row.chars().count(), MAX_WIDTH);
        assert!(row.starts_with("first-") && row.contains('…') && row.ends_with("-last    3"));
        assert!(in_full.ends_with(&format!("\n  {name}     3\n")), "{in_full}");
    }
}
