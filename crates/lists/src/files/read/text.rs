//! Decodes a byte stream, and buffers it for line-by-line or token-by-token reading.

use std::borrow::Cow;
use std::io::{self, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::limits::{MAX_LINE_BYTES, check_row_size};
use crate::files::error::ReadError;

/// The size of one read; small enough to stay in the cache.
pub const CHUNK_BYTES: usize = 128 << 10;

/// A line of a file.
pub struct Line<'a> {
    /// From 1.
    pub number: u64,
    /// Without the line terminator.
    pub bytes: &'a [u8],
    /// LF, CRLF or CR; empty at the end of the file.
    pub terminator: &'a [u8],
}

/// Like [`String::from_utf8_lossy`], and faster for valid text.
#[inline]
pub fn decode_lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// A buffered stream of UTF-8, which is not yet validated.
pub struct TextReader<'a> {
    reader: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    /// The offset in `buffer` of the first unconsumed byte.
    start: usize,
    is_exhausted: bool,
    line_count: u64,
}

impl<'a> TextReader<'a> {
    /// Converts from `encoding`. The byte order mark must already be consumed.
    pub fn new(reader: Box<dyn Read + 'a>, encoding: &'static Encoding) -> Self {
        let reader = if encoding == UTF_8 {
            reader
        } else {
            let decoder = DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(reader);
            Box::new(BufReader::new(InvalidateReplacements(decoder)))
        };
        Self { reader, buffer: Vec::new(), start: 0, is_exhausted: false, line_count: 0 }
    }

    pub fn from_text(text: &'a str) -> Self {
        Self::new(Box::new(text.as_bytes()), UTF_8)
    }

    /// The next line, ended by LF, CRLF or CR.
    #[inline]
    pub fn next_line(&mut self) -> Result<Option<Line<'_>>, ReadError> {
        let (len, terminator_len) = loop {
            let rest = self.buffered();
            match memchr::memchr2(b'\n', b'\r', rest) {
                Some(len) if rest[len] == b'\n' => break (len, 1),
                Some(len) if len + 1 < rest.len() || self.is_exhausted => {
                    break (len, 1 + usize::from(rest.get(len + 1) == Some(&b'\n')));
                }
                None if self.is_exhausted && rest.is_empty() => return Ok(None),
                None if self.is_exhausted || rest.len() > MAX_LINE_BYTES => break (rest.len(), 0),
                _ => self.fill_buffer(CHUNK_BYTES)?,
            }
        };
        self.line_count += 1;
        let number = self.line_count;
        check_row_size(number, 1, len)?;
        let (bytes, terminator) = self.consume(len + terminator_len).split_at(len);
        Ok(Some(Line { number, bytes, terminator }))
    }

    /// The bytes that have been read and not consumed.
    #[inline]
    pub fn buffered(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// The consumed bytes that the next [`fill_buffer`](Self::fill_buffer) discards.
    pub fn consumed(&self) -> &[u8] {
        &self.buffer[..self.start]
    }

    /// Whether the stream has no bytes after the buffered ones.
    pub fn is_exhausted(&self) -> bool {
        self.is_exhausted
    }

    #[inline]
    pub fn consume(&mut self, len: usize) -> &[u8] {
        self.start += len;
        &self.buffer[self.start - len..self.start]
    }

    /// Reads up to `len` more bytes.
    #[cold]
    pub fn fill_buffer(&mut self, len: usize) -> io::Result<()> {
        self.buffer.drain(..self.start);
        self.start = 0;
        self.buffer.reserve(len);
        self.is_exhausted =
            self.reader.by_ref().take(len as u64).read_to_end(&mut self.buffer)? < len;
        Ok(())
    }
}

/// The decoder writes U+FFFD for invalid input. Making that invalid UTF-8 prevents lossy keys.
struct InvalidateReplacements<R>(R);

impl<R: Read> Read for InvalidateReplacements<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // The decoder splits a character only for a tiny buffer, which `BufReader` never passes.
        let len = self.0.read(buffer)?;
        let mut rest = &mut buffer[..len];
        while let Some(found) = memchr::memmem::find(rest, "\u{fffd}".as_bytes()) {
            rest = &mut rest[found..];
            rest[0] = 0xff;
        }
        Ok(len)
    }
}
