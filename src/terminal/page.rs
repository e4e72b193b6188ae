//! Lines and paragraphs, in colour or without.

use anstyle::AnsiColor;
use textwrap::WordSplitter;

use crate::text::printable;

const MAX_PARAGRAPH_WIDTH: usize = 87;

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

impl Style {
    fn ansi(self) -> anstyle::Style {
        match self {
            Self::Plain => anstyle::Style::new(),
            Self::Bold => anstyle::Style::new().bold(),
            Self::Dim => anstyle::Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default().bold(),
            Self::Notable => AnsiColor::Yellow.on_default().bold(),
            Self::Bad => AnsiColor::Red.on_default().bold(),
            Self::Command => AnsiColor::Cyan.on_default(),
        }
    }
}

pub struct Page {
    text: String,
    colour: bool,
}

impl Page {
    pub fn new(colour: bool) -> Self {
        Self { text: String::new(), colour }
    }

    /// Adds to the current line.
    pub fn span(&mut self, text: &str, style: Style) {
        let ansi = if self.colour { style.ansi() } else { anstyle::Style::new() };
        self.text += &format!("{ansi}{}{ansi:#}", printable(text));
    }

    /// Ends the current line, or adds an empty one.
    pub fn gap(&mut self) {
        self.text.push('\n');
    }

    /// Never wrapped, so that a command can be pasted.
    pub fn line(&mut self, indent: usize, text: &str, style: Style) {
        self.text += &" ".repeat(indent);
        self.span(text, style);
        self.gap();
    }

    /// Wrapped only at spaces, so that a name can be copied.
    pub fn paragraph(&mut self, indent: usize, text: &str, style: Style) {
        let options = textwrap::Options::new(MAX_PARAGRAPH_WIDTH.saturating_sub(indent))
            .word_splitter(WordSplitter::NoHyphenation)
            .break_words(false);
        for line in textwrap::wrap(&printable(text), options) {
            self.line(indent, &line, style);
        }
    }

    pub fn finish(self) -> String {
        self.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_paragraph_wraps_between_words_and_a_line_never_does() {
        let name = "a-long-name".repeat(9);
        let text = format!("Queue {name} is\nfull.");
        let mut page = Page::new(false);

        page.paragraph(2, &text, Style::Bad);
        page.line(4, &text, Style::Command);

        assert_eq!(
            page.finish(),
            format!("  Queue\n  {name}\n  is\\nfull.\n    Queue {name} is\\nfull.\n")
        );
    }

    #[test]
    fn colour_ends_with_its_span() {
        let mut page = Page::new(true);

        page.span("kubectl", Style::Command);
        page.span(" plain", Style::Plain);

        assert_eq!(page.finish(), "\x1b[36mkubectl\x1b[0m plain");
    }
}
