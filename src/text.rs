//! Putting other people's text into messages, commands and terminals.

use std::fmt::Display;

use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

/// One shell word that stands for exactly `text`.
pub fn shell_word(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@+".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// Whether a character could drive a terminal, forge a line, or hide or reorder the text around it.
pub fn is_unprintable(character: char) -> bool {
    use GeneralCategory::{Control, Format, LineSeparator, ParagraphSeparator};
    if character.is_ascii() {
        return character.is_ascii_control();
    }
    matches!(character.general_category(), Control | Format | LineSeparator | ParagraphSeparator)
}

/// `text` with its [unprintable](is_unprintable) characters escaped.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// `text` cut to at most `limit` bytes, with a mark where it was cut.
pub fn clipped(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(limit.saturating_sub(3))])
}

/// "a, b, c and 7 more".
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>, shown: usize) -> String {
    let mut items = items.into_iter();
    let first: Vec<String> = items.by_ref().take(shown).map(|item| item.to_string()).collect();
    match items.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// A length of time, rounded down: `45s`, `12m`, `3h05m` or `4d12h`.
pub fn span(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m", seconds / 60),
        3600..172_800 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        _ if seconds % 86_400 < 3600 => format!("{}d", seconds / 86_400),
        _ => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// The candidate that `typed` is likely a typo of. A difference of case alone always is one.
pub(crate) fn nearest<'a>(
    typed: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let lower = typed.to_lowercase();
    // Two edits turn any short name into another, and a long prefix makes unlike names look alike.
    let most = (typed.rsplit('/').next().unwrap_or(typed).len() / 3).clamp(1, 3);
    let others = candidates
        .into_iter()
        .filter(|name| *name != typed && name.len().abs_diff(typed.len()) <= most);
    let scored =
        others.map(|name| (strsim::damerau_levenshtein(&lower, &name.to_lowercase()), name));
    scored.min().filter(|(distance, _)| *distance <= most).map(|(_, name)| name)
}

/// An error with its causes, leaving out those that it already quotes.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |error| error.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_a_word_back_unchanged() {
        for text in ["plain", "", "a b", "it's", "$(exit 3)", "`x`;\"\\", "a\nb", "*"] {
            let script = format!("printf %s {}", shell_word(text));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), text);
        }
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(printable("a\n\u{1b}[2Jé"), "a\\n\\u{1b}[2Jé");
    }

    #[test]
    fn characters_that_hide_or_reorder_text_are_escaped() {
        let bidi = ['\u{202a}', '\u{202e}', '\u{2066}', '\u{2069}', '\u{200f}', '\u{61c}'];
        let invisible = ['\u{200b}', '\u{200d}', '\u{2060}', '\u{feff}', '\u{ad}', '\u{e0041}'];
        let line_breaks = ['\u{85}', '\u{2028}', '\u{2029}'];
        for character in bidi.into_iter().chain(invisible).chain(line_breaks) {
            let escaped = format!("a\\u{{{:x}}}b", u32::from(character));
            assert_eq!(printable(&format!("a{character}b")), escaped);
        }
        assert_eq!(printable("队列 שלום e\u{301} █…"), "队列 שלום e\u{301} █…");
    }

    #[test]
    fn only_a_likely_slip_has_a_nearest_name() {
        let known = ["kueue", "ray", "nvidia.com/gpu", "cpu"];
        for (typed, meant) in [
            ("KUEUE", Some("kueue")),
            ("keueue", Some("kueue")),
            ("nvidia.com/gpus", Some("nvidia.com/gpu")),
            ("nvidai.com/gpu", Some("nvidia.com/gpu")),
            ("amd.com/gpu", None),
            ("kueue", None),
            ("tpv", None),
        ] {
            assert_eq!(nearest(typed, known), meant, "{typed}");
        }
    }

    #[test]
    fn long_things_are_cut() {
        assert_eq!(clipped("ééééé", 6), "é...");
        assert_eq!(some_of(1..=5, 2), "1, 2 and 3 more");
    }
}
