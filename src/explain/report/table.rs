//! Aligned columns that fit the page.

use super::page::{Page, Style};
use crate::text::printable;

const WIDTH: usize = 100;
const NARROWEST: usize = 12;

enum Row {
    Heading(String),
    Cells(Vec<String>),
}

pub struct Table {
    /// A title that starts with `>` is of a column of numbers.
    titles: &'static [&'static str],
    rows: Vec<Row>,
}

/// Names differ at either end, so the middle goes.
fn shortened(text: &str, width: usize) -> String {
    let all: Vec<char> = text.chars().collect();
    match all.len() <= width {
        true => text.to_owned(),
        false => all[..width / 2]
            .iter()
            .chain(&['…'])
            .chain(&all[all.len() - (width - 1) / 2..])
            .collect(),
    }
}

impl Table {
    pub fn new(titles: &'static [&'static str]) -> Self {
        Self { titles, rows: Vec::new() }
    }

    pub fn heading(&mut self, text: &str) {
        self.rows.push(Row::Heading(printable(text)));
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(Row::Cells(cells.into_iter().map(|cell| printable(&cell)).collect()));
    }

    pub fn write(&self, page: &mut Page) {
        let titles: Vec<_> =
            self.titles.iter().map(|it| it.trim_start_matches('>').to_owned()).collect();
        let mut widths: Vec<_> = titles.iter().map(String::len).collect();
        for row in &self.rows {
            let Row::Cells(cells) = row else { continue };
            widths
                .iter_mut()
                .zip(cells)
                .for_each(|(width, cell)| *width = cell.chars().count().max(*width));
        }
        let width = |widths: &[usize], gap| widths.iter().sum::<usize>() + gap * (widths.len() - 1);
        let gap = if width(&widths, 2) > WIDTH { 1 } else { 2 };
        for _ in WIDTH..width(&widths, gap) {
            widths
                .iter_mut()
                .max()
                .into_iter()
                .filter(|it| **it > NARROWEST)
                .for_each(|it| *it -= 1);
        }
        let line = |cells: &[String]| {
            let padded =
                cells.iter().zip(&widths).zip(self.titles).map(|((cell, &width), title)| {
                    let cell = shortened(cell, width);
                    if title.starts_with('>') {
                        format!("{cell:>width$}")
                    } else {
                        format!("{cell:<width$}")
                    }
                });
            padded.collect::<Vec<_>>().join(&" ".repeat(gap)).trim_end().to_owned()
        };
        page.line(0, &line(&titles), Style::Bold);
        for row in &self.rows {
            match row {
                Row::Heading(text) => page.line(0, &shortened(text, WIDTH), Style::Notable),
                Row::Cells(cells) => page.line(0, &line(cells), Style::Plain),
            }
        }
    }
}
