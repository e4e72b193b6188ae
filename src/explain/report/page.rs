//! Lines for a terminal. All text passes through [`printable`] here.

use crate::text::printable;

const WIDTH: usize = 88;

#[derive(Clone, Copy)]
pub enum Style {
    Plain,
    Bold,
    Dim,
    Good,
    Notable,
    Bad,
    Command,
}

pub struct Page {
    text: String,
    colour: bool,
}

impl Page {
    pub fn new(colour: bool) -> Self {
        Self { text: String::new(), colour }
    }

    pub fn span(&mut self, text: &str, style: Style) {
        let code = match style {
            Style::Plain => None,
            Style::Bold => Some("1"),
            Style::Dim => Some("2"),
            Style::Good => Some("1;32"),
            Style::Notable => Some("1;33"),
            Style::Bad => Some("1;31"),
            Style::Command => Some("36"),
        };
        self.text += &match code.filter(|_| self.colour) {
            Some(code) => format!("\x1b[{code}m{}\x1b[0m", printable(text)),
            None => printable(text),
        };
    }

    pub fn gap(&mut self) {
        self.text.push('\n');
    }

    /// Never wrapped, so that a command can be pasted.
    pub fn line(&mut self, indent: usize, text: &str, style: Style) {
        self.text += &" ".repeat(indent);
        self.span(text, style);
        self.gap();
    }

    pub fn paragraph(&mut self, indent: usize, text: &str, style: Style) {
        let mut line = String::new();
        for word in text.split(' ') {
            if !line.is_empty() && indent + line.len() + word.len() >= WIDTH {
                self.line(indent, line.trim_end(), style);
                line.clear();
            }
            line.extend([word, " "]);
        }
        self.line(indent, line.trim_end(), style);
    }

    pub fn finish(self) -> String {
        self.text
    }
}
