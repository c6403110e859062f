//! What an output format implements.

use std::io::{self, Write};
use std::path::PathBuf;

use crate::files::record::Cell;
use crate::files::rows::NativeType;
use crate::{Kind, Schema};

pub(super) type Writer<'a> = dyn Write + Send + 'a;
pub(super) type Cells<'a, 'b> = &'a mut dyn Iterator<Item = Cell<'b>>;
pub(super) type BoxedEncoder<'a> = Box<dyn Encoder + 'a>;

/// What was written, for the summary.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteStatistics {
    /// Items or rows, without a header.
    pub row_count: u64,
    /// Cells that got a leading `'`, because a spreadsheet would run them as formulas.
    pub escaped_count: u64,
    /// Items written as comments, because the program that loads the format would misread them.
    pub commented_count: u64,
    /// The SHA-256 of the bytes written, after any compression, if the options ask for it.
    pub sha256: Option<[u8; 32]>,
    /// The file that an output from [`Output::divert`](crate::Output::divert) created.
    pub created_path: Option<PathBuf>,
}

/// What a result consists of, which decides the formats that can hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultShape {
    /// Items, or in a table format the holder's rows for them.
    Items(Schema),
    /// Items, each with a count.
    CountedItems,
    /// Identifiers next to the holder's rows.
    Identifiers,
    /// Counts and sums.
    Totals,
    /// XOR shares, which are always CSV.
    Shares,
}

/// One row of the registry of output formats.
#[derive(Debug)]
pub(super) struct FormatDescriptor {
    pub name: &'static str,
    /// The ends of the file names that select the format, without the leading dot.
    pub extensions: &'static [&'static str],
    /// `None` for a table format. Otherwise each row is one item, of one of these kinds.
    pub item_kinds: Option<&'static [Kind]>,
    pub subdomains: SubdomainRule,
    /// A bound on the bytes that the format adds to the text of an item.
    pub row_overhead_bytes: u64,
    /// A binary format is compressed already, and is never written to a terminal.
    pub is_binary: bool,
    pub create_encoder: for<'a> fn(&'a mut Writer, &Layout) -> io::Result<BoxedEncoder<'a>>,
}

/// Whether a domain in a format also stands for the names under it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SubdomainRule {
    Always,
    Never,
    /// The format can say either, or leaves it to the reader.
    Optional,
}

/// The columns and settings of one output.
pub(super) struct Layout {
    pub kind: Kind,
    pub column_names: Vec<String>,
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    pub column_types: Vec<ColumnType>,
    pub header: Header,
    /// The delimiter of the holder's table, if the rows come from one.
    pub source_delimiter: Option<u8>,
    pub subdomains: bool,
    /// The memory in bytes that an encoder may use for buffers.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    pub buffer_bytes: usize,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "parquet"), expect(dead_code))]
pub(super) enum ColumnType {
    Text,
    /// Each cell is a signed 64-bit integer.
    Integer,
    /// The column came from Parquet, and its cells come with their physical form.
    Native(NativeType),
}

/// Where the column names come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Header {
    /// The header of the holder's table.
    FromSource,
    /// The kind, because the rows are bare items.
    Generated,
    /// The names are placeholders, for formats that cannot do without.
    Absent,
}

/// Writes rows in one format.
pub(super) trait Encoder {
    /// Writes a row that has one cell for each column.
    fn write_row(&mut self, cells: Cells) -> io::Result<()>;

    /// Like `write_row`, for a layout with a [`ColumnType::Native`]. Each column has an element of
    /// `native_cells`.
    fn write_native_row(
        &mut self,
        cells: Cells,
        _native_cells: &mut dyn Iterator<Item = &[u8]>,
    ) -> io::Result<()> {
        self.write_row(cells)
    }

    /// Writes whatever is buffered and the format's trailer, and adds its counts to `statistics`.
    fn finish(&mut self, statistics: &mut WriteStatistics) -> io::Result<()>;

    /// Whether a spreadsheet that opens the output runs a cell that looks like a formula.
    fn needs_formula_guard(&self) -> bool {
        false
    }
}

/// The result exceeds a limit of the format, so writing it again in that format is futile.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct FormatLimit(pub String);

impl From<FormatLimit> for io::Error {
    fn from(limit: FormatLimit) -> Self {
        Self::other(limit)
    }
}

/// The only cell of a row in an item format.
pub(super) fn get_item<'a>(cells: Cells<'_, 'a>) -> &'a str {
    cells.next().expect("a row of an item format has one cell").text
}

/// Collects lines, and writes them in large chunks.
pub(super) struct LineBuffer<'a> {
    writer: &'a mut Writer<'a>,
    pub bytes: Vec<u8>,
}

impl<'a> LineBuffer<'a> {
    const CHUNK_BYTES: usize = 256 * 1024;

    pub fn new(writer: &'a mut Writer) -> Self {
        Self { writer, bytes: Vec::with_capacity(2 * Self::CHUNK_BYTES) }
    }

    #[inline]
    pub fn push(&mut self, parts: &[&str]) {
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part.as_bytes()));
    }

    /// Writes `parts` and a line feed.
    #[inline]
    pub fn write_line(&mut self, parts: &[&str]) -> io::Result<()> {
        self.push(parts);
        self.end_line()
    }

    #[inline]
    pub fn end_line(&mut self) -> io::Result<()> {
        self.bytes.push(b'\n');
        self.flush_if_full()
    }

    #[inline]
    pub fn flush_if_full(&mut self) -> io::Result<()> {
        if self.bytes.len() < Self::CHUNK_BYTES { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.write_all(&self.bytes)?;
        self.bytes.clear();
        Ok(())
    }
}

/// What an [`ItemEncoder`] wrote for an item.
#[derive(PartialEq)]
pub(super) enum Entry {
    Rule,
    Comment,
}

/// The encoder of a format that has a fixed header and independent lines for each item.
pub(super) struct ItemEncoder<'a, F> {
    buffer: LineBuffer<'a>,
    write_item: F,
    commented_count: u64,
}

impl<'a, F: Fn(&str, &mut LineBuffer) -> Entry + 'a> ItemEncoder<'a, F> {
    /// `write_item` pushes the lines of one item, without the last line feed.
    pub fn create(writer: &'a mut Writer, header: &str, write_item: F) -> BoxedEncoder<'a> {
        let mut buffer = LineBuffer::new(writer);
        buffer.push(&[header]);
        Box::new(Self { buffer, write_item, commented_count: 0 })
    }
}

impl<F: Fn(&str, &mut LineBuffer) -> Entry> Encoder for ItemEncoder<'_, F> {
    fn write_row(&mut self, cells: Cells) -> io::Result<()> {
        let entry = (self.write_item)(get_item(cells), &mut self.buffer);
        self.commented_count += u64::from(entry == Entry::Comment);
        self.buffer.end_line()
    }

    fn finish(&mut self, statistics: &mut WriteStatistics) -> io::Result<()> {
        statistics.commented_count += self.commented_count;
        self.buffer.flush()
    }
}

impl Layout {
    /// The column names without repeats, which a CSV header may have but a JSON object may not.
    pub fn get_unique_names(&self) -> Vec<String> {
        let mut used_names = std::collections::HashSet::new();
        let mut names = self.column_names.clone();
        for (index, name) in names.iter_mut().enumerate() {
            while !used_names.insert(name.clone()) {
                *name = format!("{name}_{}", index + 1);
            }
        }
        names
    }
}

/// Whether a rendered address or network is IPv6.
pub(super) fn is_ipv6(item: &str) -> bool {
    item.contains(':')
}

/// The current time in RFC 3339, with milliseconds.
pub(super) fn format_current_time() -> String {
    humantime::format_rfc3339_millis(std::time::SystemTime::now()).to_string()
}

pub(super) const ADDRESS_KINDS: &[Kind] = &[Kind::Ip, Kind::Cidr];
/// The kinds that threat intelligence formats have a type for: all but `text`.
pub(super) const INDICATOR_KINDS: &[Kind] = {
    use Kind::{Cidr, Domain, Email, Hash, Ip, Md5, Sha1, Sha256, Url};
    &[Ip, Cidr, Domain, Url, Email, Hash, Md5, Sha1, Sha256]
};
