//! Escaping of characters that would control a terminal or reorder its text.

use std::borrow::Cow;
use std::io::{self, Write};

use unicode_normalization::char::is_combining_mark;

/// Replaces control, format and other unprintable characters with escapes such as `\u{202e}`.
/// Tabs and line feeds are kept.
pub fn escape_for_terminal(text: &str) -> Cow<'_, str> {
    if text.chars().all(is_printable) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        match is_printable(character) {
            true => escaped.push(character),
            false => escaped.extend(character.escape_unicode()),
        }
    }
    escaped.into()
}

fn is_printable(character: char) -> bool {
    if character.is_ascii() {
        return !character.is_ascii_control() || matches!(character, '\t' | '\n');
    }
    // `escape_debug` has the Unicode tables, but it also escapes combining marks.
    character.escape_debug().len() == 1 || is_combining_mark(character)
}

/// Applies [`escape_for_terminal`] to each write, which must end on a character boundary.
pub(super) struct TerminalWriter<W>(pub W);

impl<W: Write> Write for TerminalWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(escape_for_terminal(&String::from_utf8_lossy(bytes)).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
