//! The trait that every input format implements, and the input that it receives.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};

use encoding_rs::{Encoding, UTF_8};

use super::limits::check_limit;
use super::text::{CHUNK_BYTES, TextReader};
use crate::canonical::spelling::trim;
use crate::files::builder::Builder;
use crate::files::content_error::{ContentError, Limit};
use crate::files::error::ReadError;
use crate::files::options::ReadOptions;

/// How many statements at the start of a file decide its format.
const SAMPLED_STATEMENTS: usize = 200;

/// An input format. Each has one row in the registry.
pub trait FormatReader: Sync {
    /// Whether the start of a file has this format's syntax.
    fn recognize(&self, sample: &Sample, options: &ReadOptions) -> bool;

    /// Adds the file's entries to `builder`, and counts every line or record in its statistics.
    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError>;

    /// What the format is recognized by, and so how far its extension is trusted.
    fn class(&self) -> FormatClass {
        FormatClass::List
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FormatClass {
    /// Its magic number overrides any extension.
    Binary,
    /// Its extension selects it for every kind.
    Table,
    /// Its extension selects it, unless the kind is `text` or the file is a plain line list.
    List,
}

/// The start of a file, after decompression.
pub struct Sample {
    pub bytes: Vec<u8>,
    /// The decoded bytes. Its last line may be incomplete.
    pub text: String,
    encoding: &'static Encoding,
    bom_len: usize,
}

impl Sample {
    /// The first trimmed lines that are neither blank nor a comment.
    pub fn iter_statements(&self) -> impl Iterator<Item = &str> {
        let is_comment =
            |line: &str| ["#", ";", "//", "```"].iter().any(|mark| line.starts_with(mark));
        let lines = self.text.split(['\n', '\r']).map(trim);
        lines.filter(move |line| !line.is_empty() && !is_comment(line)).take(SAMPLED_STATEMENTS)
    }

    /// Whether the text starts as a JSON object or array does, rather than as `[2001:db8::1]`.
    pub fn is_json(&self) -> bool {
        let mut tokens = self.text.bytes().filter(|byte| !byte.is_ascii_whitespace());
        matches!(
            (tokens.next(), tokens.next()),
            (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'"' | b'{' | b']'))
        )
    }

    /// Whether the text is JSON that contains a string or a member called `name`.
    pub fn has_json_string(&self, name: &str) -> bool {
        self.is_json() && self.text.contains(&format!("\"{name}\""))
    }
}

/// A byte stream whose first bytes have been read.
pub struct Input<'a> {
    pub sample: Sample,
    /// Whether the options name the format, so that no heuristic may question it.
    pub is_format_explicit: bool,
    /// The names and values of Hive partitions in the file's path.
    pub partitions: Vec<(String, String)>,
    rest: Box<dyn Read + 'a>,
    /// The same bytes, if random access to them is possible without a copy.
    seekable: Option<SeekableInput>,
}

/// Input with random access.
pub enum SeekableInput {
    File(File),
    Memory(bytes::Bytes),
}

pub trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}

impl<'a> Input<'a> {
    pub fn new(
        mut reader: Box<dyn Read + 'a>,
        seekable: Option<SeekableInput>,
        options: &ReadOptions,
    ) -> io::Result<Self> {
        let mut bytes = Vec::with_capacity(CHUNK_BYTES);
        if reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut bytes)? < CHUNK_BYTES {
            // A terminal would wait for a second end of input.
            reader = Box::new(io::empty());
        }
        let named = options.encoding.map_or(UTF_8, |encoding| encoding.0);
        let (encoding, bom_len) = Encoding::for_bom(&bytes).unwrap_or((named, 0));
        let text = encoding.decode_without_bom_handling(&bytes[bom_len..]).0.into_owned();
        let sample = Sample { bytes, text, encoding, bom_len };
        Ok(Self {
            sample,
            is_format_explicit: false,
            partitions: Vec::new(),
            rest: reader,
            seekable,
        })
    }

    pub fn from_seekable(seekable: SeekableInput, options: &ReadOptions) -> io::Result<Self> {
        Self::new(seekable.reopen()?, Some(seekable), options)
    }

    pub fn into_stream(self) -> Box<dyn Read + 'a> {
        Box::new(Cursor::new(self.sample.bytes).chain(self.rest))
    }

    pub fn into_text(mut self) -> Result<TextReader<'a>, ContentError> {
        if let [_, 0, _, 0, ..] | [0, _, 0, _, ..] = self.sample.text.as_bytes() {
            return Err(ContentError::MissingByteOrderMark);
        }
        self.sample.bytes.drain(..self.sample.bom_len);
        let encoding = self.sample.encoding;
        Ok(TextReader::new(self.into_stream(), encoding))
    }

    /// Input that is not a regular file is copied to memory, up to `memory_limit` bytes.
    pub fn into_seekable(mut self, memory_limit: usize) -> Result<SeekableInput, ReadError> {
        if let Some(seekable) = self.seekable.take() {
            return Ok(seekable);
        }
        let mut bytes = Vec::new();
        self.into_stream().take((memory_limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
        check_limit(Limit::BufferedStream, bytes.len(), memory_limit)?;
        Ok(SeekableInput::Memory(bytes.into()))
    }
}

impl SeekableInput {
    pub fn get_len(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.len()),
            Self::Memory(bytes) => Ok(bytes.len() as u64),
        }
    }

    /// A reader at the start. Readers of a file share their position, so use one at a time.
    pub fn reopen(&self) -> io::Result<Box<dyn ReadSeek>> {
        Ok(match self {
            Self::File(file) => {
                let mut file = file.try_clone()?;
                file.rewind()?;
                Box::new(io::BufReader::new(file))
            }
            Self::Memory(bytes) => Box::new(Cursor::new(bytes.clone())),
        })
    }
}
