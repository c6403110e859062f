//! Walks a JSON document of any size. serde_json parses each value that the caller takes whole.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use crate::files::content_error::{ContentError, Limit};
use crate::files::error::ReadError;
use crate::files::line_error::LineError;
use crate::files::read::limits::{
    MAX_FEED_OBJECT_BYTES, MAX_JSON_DEPTH, MAX_LINE_BYTES, check_limit,
};
use crate::files::read::text::{CHUNK_BYTES, TextReader};

pub struct JsonCursor<'a> {
    text: TextReader<'a>,
    depth: usize,
    /// The line breaks in the text that has left the buffer.
    discarded_line_count: u64,
}

impl<'a> JsonCursor<'a> {
    pub fn new(text: TextReader<'a>) -> Self {
        Self { text, depth: 0, discarded_line_count: 0 }
    }

    /// The first byte of the next token; `None` at the end of the file.
    #[inline]
    pub fn peek_byte(&mut self) -> Result<Option<u8>, ReadError> {
        loop {
            let buffered = self.text.buffered();
            let rest = buffered.trim_ascii_start();
            let (space_count, next) = (buffered.len() - rest.len(), rest.first().copied());
            self.text.consume(space_count);
            if next.is_some() || self.text.is_exhausted() {
                return Ok(next);
            }
            self.fill_buffer()?;
        }
    }

    /// Consumes the next value, and returns its text. It may have up to `max_bytes`.
    pub fn take_value(&mut self, max_bytes: usize) -> Result<&str, ReadError> {
        self.peek_byte()?;
        let len = loop {
            let buffered = self.text.buffered();
            let mut values =
                serde_json::Deserializer::from_slice(buffered).into_iter::<IgnoredAny>();
            let (result, len) = (values.next(), values.byte_offset());
            let can_grow = !self.text.is_exhausted() && buffered.len() <= max_bytes;
            match result {
                // A number at the end of the buffer may continue.
                Some(Ok(_)) if len < buffered.len() || !can_grow => break len,
                _ if can_grow => self.fill_buffer()?,
                Some(Err(error)) if error.is_eof() && !self.text.is_exhausted() => {
                    break buffered.len();
                }
                Some(Err(error)) => {
                    let message = error.to_string();
                    let cause = match buffered.first() {
                        Some(b']' | b'}') => "trailing comma",
                        Some(b'/' | b'#') => "JSON has no comments",
                        Some(b'`') => "remove the Markdown fence",
                        _ => message.split(" at line ").next().unwrap_or_default(),
                    };
                    return Err(self.report_syntax_error(cause, error.line() as u64));
                }
                _ => return Err(self.report_syntax_error("expected a value", 1)),
            }
        };
        check_limit(Limit::RecordBytes, len, max_bytes)?;
        let value = &self.text.buffered()[..len];
        let levels_left = MAX_JSON_DEPTH - self.depth;
        if len > 2 * levels_left
            && memchr::memchr2_iter(b'[', b'{', value).nth(levels_left).is_some()
        {
            check_limit(Limit::JsonDepth, self.depth + measure_depth(value), MAX_JSON_DEPTH)?;
        }
        if let Err(error) = str::from_utf8(value) {
            let line = self.get_line() + count_lines(&value[..error.valid_up_to()]);
            return Err(ContentError::UnreadableLine { line, cause: LineError::Encoding }.into());
        }
        Ok(str::from_utf8(self.text.consume(len)).expect("validated above"))
    }

    /// Consumes the next value, whatever its size.
    pub fn skip_value(&mut self) -> Result<(), ReadError> {
        match self.peek_byte()? {
            Some(b'[') => self.visit_array(Self::skip_value),
            Some(b'{') => self.visit_object(|cursor, _| cursor.skip_value()),
            _ => self.take_value(MAX_FEED_OBJECT_BYTES).map(drop),
        }
    }

    /// Calls `visit` at each element of the next value, an array. `visit` must consume the element.
    pub fn visit_array(
        &mut self,
        visit: impl FnMut(&mut Self) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        self.visit_sequence(*b"[]", visit)
    }

    /// Like [`visit_array`](Self::visit_array), for the members of an object.
    pub fn visit_object(
        &mut self,
        mut visit: impl FnMut(&mut Self, &str) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        self.visit_sequence(*b"{}", |cursor| {
            let name = super::record::parse_string(cursor.take_value(MAX_LINE_BYTES)?)
                .map(Cow::into_owned);
            let name =
                name.ok_or_else(|| cursor.report_syntax_error("expected a member's name", 1))?;
            cursor.expect_byte(b':')?;
            visit(cursor, &name)
        })
    }

    fn visit_sequence(
        &mut self,
        [open, close]: [u8; 2],
        mut visit: impl FnMut(&mut Self) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        self.expect_byte(open)?;
        self.depth += 1;
        check_limit(Limit::JsonDepth, self.depth, MAX_JSON_DEPTH)?;
        if self.peek_byte()? != Some(close) {
            visit(self)?;
            while self.peek_byte()? == Some(b',') {
                self.text.consume(1);
                visit(self)?;
            }
        }
        self.depth -= 1;
        self.expect_byte(close)
    }

    fn expect_byte(&mut self, expected: u8) -> Result<(), ReadError> {
        if self.peek_byte()? != Some(expected) {
            return Err(
                self.report_syntax_error(&format!("expected `{}`", char::from(expected)), 1)
            );
        }
        self.text.consume(1);
        Ok(())
    }

    /// Doubles the buffered text, so that parsing a long value again takes linear time in total.
    fn fill_buffer(&mut self) -> Result<(), ReadError> {
        self.discarded_line_count += count_lines(self.text.consumed());
        Ok(self.text.fill_buffer(self.text.buffered().len().max(CHUNK_BYTES))?)
    }

    fn get_line(&self) -> u64 {
        1 + self.discarded_line_count + count_lines(self.text.consumed())
    }

    /// `relative_line` is 1 for the current line.
    fn report_syntax_error(&self, cause: &str, relative_line: u64) -> ReadError {
        let detail = format!("line {}: {cause}", self.get_line() + relative_line.saturating_sub(1));
        ContentError::Malformed { format: "JSON", detail }.into()
    }
}

fn count_lines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

/// The deepest nesting in a valid JSON value.
fn measure_depth(value: &[u8]) -> usize {
    let (mut depth, mut max_depth, mut is_in_string) = (0, 0, false);
    let mut bytes = value.iter();
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => (depth, max_depth) = (depth + 1, max_depth.max(depth + 1)),
            (b']' | b'}', false) => depth -= 1,
            _ => {}
        }
    }
    max_depth
}
