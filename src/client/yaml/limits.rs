//! What is refused before the parser sees it. The parser holds a whole document before it checks
//! anything, so its own limits come too late to save time or memory.

/// The parser refuses anything deeper.
pub(super) const MAX_LEVELS: usize = 128;
const MAX_DOCUMENT_BYTES: usize = 512 << 20;
/// The parser keeps about a hundred bytes for each value, however short its text.
const MAX_SEPARATORS: usize = 30_000_000;
/// The parser looks at every open bracket for each token. Brackets in strings are counted too, so
/// the scan bounds that work instead of refusing at `MAX_LEVELS`.
const MAX_NESTING_WORK: usize = 50_000_000;

pub(super) enum Excess {
    Depth { line: usize },
    Size(String),
}

pub(super) fn check(text: &str) -> Result<(), Excess> {
    let (mut bytes, mut separators, mut open, mut work) = (0, 0, 0usize, 0);
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        if line.starts_with("---") && line[3..].starts_with(char::is_whitespace) {
            (bytes, separators, open) = (0, 0, 0);
        }
        if line.trim_ascii_start().starts_with("- ") {
            open = 0;
        }
        bytes += line.len();
        // What ends the string or comment that the scan is in, and the brackets open outside it.
        let mut quoted: Option<(u8, usize)> = None;
        let (mut previous, mut dashes) = (b' ', 0);
        for &byte in line.as_bytes() {
            match (byte, quoted) {
                (b'[' | b'{' | b',' | b'\n', _) => {
                    open += usize::from(matches!(byte, b'[' | b'{'));
                    separators += 1;
                    work += open.saturating_sub(MAX_LEVELS);
                }
                (b' ', _) if matches!(previous, b'-' | b'?') => {
                    dashes += 1;
                    separators += 1;
                    work += usize::saturating_sub(dashes, MAX_LEVELS);
                }
                (b']' | b'}', Some((_, outside))) if open == outside => {}
                (b']' | b'}', _) => open = open.saturating_sub(1),
                (b'"' | b'\'', Some((end, _))) if byte == end && previous != b'\\' => quoted = None,
                (b'"' | b'\'', None) if b"[{,: ".contains(&previous) => quoted = Some((byte, open)),
                (b'#', None) if previous == b' ' => quoted = Some((b'\n', open)),
                _ => {}
            }
            previous = byte;
            if work > MAX_NESTING_WORK {
                return Err(Excess::Depth { line: number });
            }
            if bytes > MAX_DOCUMENT_BYTES || separators > MAX_SEPARATORS {
                return Err(Excess::Size(format!(
                    "at line {number}, a YAML document passes the limit of {} MiB, or of {} million \
                     lines, entries and brackets; save it with -o json, or one kind to a file",
                    MAX_DOCUMENT_BYTES >> 20,
                    MAX_SEPARATORS / 1_000_000,
                )));
            }
        }
    }
    Ok(())
}
