//! JSON that is safe to show.

use serde::Serialize;

use crate::text::is_unprintable;

/// Pretty JSON with a final newline, and with unprintable characters as `\u` escapes.
pub fn json(value: &impl Serialize) -> serde_json::Result<String> {
    let json = serde_json::to_string_pretty(value)?;
    let mut escaped = String::with_capacity(json.len() + 1);
    for character in json.chars() {
        // serde_json escapes the newlines inside strings, so those that remain are its layout.
        if character != '\n' && is_unprintable(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                escaped += &format!("\\u{unit:04x}");
            }
        } else {
            escaped.push(character);
        }
    }
    escaped.push('\n');
    Ok(escaped)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unprintable_characters_are_escaped_and_read_back_unchanged() {
        let value = ["é\n\u{7f}\u{9b}\u{202e}\u{2028}\u{e0041}"];

        let shown = json(&value).unwrap();

        assert_eq!(shown, "[\n  \"é\\n\\u007f\\u009b\\u202e\\u2028\\udb40\\udc41\"\n]\n");
        assert_eq!(serde_json::from_str::<[String; 1]>(&shown).unwrap(), value);
    }
}
