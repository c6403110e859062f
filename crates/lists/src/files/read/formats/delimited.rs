//! Tables as text: CSV, TSV, and fields separated by white space.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use crate::canonical::spelling::trim;
use crate::files::builder::Builder;
use crate::files::content_error::ContentError;
use crate::files::error::ReadError;
use crate::files::options::ReadOptions;
use crate::files::read::input::{FormatClass, FormatReader, Input, Sample};
use crate::files::read::leftovers::is_code_fence;
use crate::files::read::limits::{MAX_LINE_BYTES, check_row_size};
use crate::files::read::line_entry::strip_comment;
use crate::files::read::table::header::{has_requested_names, is_content, is_entry, is_label};
use crate::files::read::table::{TableReader, TableTraits};
use crate::files::read::text::TextReader;
use crate::files::record::{Cell, Record};
use crate::kind::Kind;

/// How many rows decide the delimiter.
const SAMPLED_ROWS: usize = 100;

/// Delimited text. The first rows can override the `default_delimiter`.
pub struct Delimited {
    default_delimiter: u8,
}

pub const CSV: Delimited = Delimited { default_delimiter: b',' };
pub const TSV: Delimited = Delimited { default_delimiter: b'\t' };

impl FormatReader for Delimited {
    /// Without its extension, a table reaches [`read_delimited`] through the line list reader.
    fn recognize(&self, _: &Sample, _: &ReadOptions) -> bool {
        false
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        let delimiter =
            find_delimiter(&input.sample, Some(self.default_delimiter), builder.options);
        read_delimited(input.into_text()?, delimiter.unwrap_or(self.default_delimiter), builder)
    }

    fn class(&self) -> FormatClass {
        FormatClass::Table
    }
}

/// The delimiter that splits `sample` best, if any does. `preferred` wins a tie.
pub fn find_delimiter(sample: &Sample, preferred: Option<u8>, options: &ReadOptions) -> Option<u8> {
    let candidates = if preferred == Some(b',') { *b",;\t|" } else { *b"\t,;|" };
    let scored = candidates.map(|delimiter| {
        (score_delimiter(sample, delimiter, preferred.is_none(), options), delimiter)
    });
    let (score, delimiter) = scored.into_iter().min_by_key(|&(score, _)| Reverse(score))?;
    (score > (0, 0)).then_some(delimiter)
}

/// The width of the header, if the options name it; or else, how many rows agree on a width.
fn score_delimiter(
    sample: &Sample,
    delimiter: u8,
    is_line_list: bool,
    options: &ReadOptions,
) -> (usize, usize) {
    let mut parser = RecordParser::new(TextReader::from_text(&sample.text), delimiter);
    let mut record = Record::default();
    let (mut row_count, mut header_width, mut widths) = (0, 0, BTreeMap::new());
    while row_count < SAMPLED_ROWS && parser.read_record(&mut record).unwrap_or(false) {
        if options.iter_column_names().next().is_some() && has_requested_names(&record, options) {
            header_width = header_width.max(record.cells.len());
        }
        if !is_content(&record, options.kind) {
            continue;
        }
        row_count += 1;
        let first = record.cells.get(0).text;
        // In a line list, a semicolon at the start or after a space begins a comment.
        let is_comment = is_line_list
            && delimiter == b';'
            && (first.is_empty() || first.ends_with(char::is_whitespace));
        if record.cells.len() > 1 && !is_comment {
            *widths.entry(record.cells.len()).or_insert(0) += 1;
        }
    }
    let agreeing = widths.into_values().max().filter(|&agreeing| 2 * agreeing >= row_count);
    (header_width, if header_width > 0 { 0 } else { agreeing.unwrap_or(0) })
}

/// Whether `sample` starts with a row of several names, above a row as wide that has an entry.
pub fn has_header_row(sample: &Sample, delimiter: u8, kind: Kind) -> bool {
    let mut parser = RecordParser::new(TextReader::from_text(&sample.text), delimiter);
    let mut rows = std::iter::from_fn(|| {
        let mut record = Record::default();
        parser.read_record(&mut record).ok()?.then_some(record)
    })
    .filter(|record| is_content(record, kind));
    let (Some(header), Some(data)) = (rows.next(), rows.next()) else { return false };
    header.cells.len() > 1
        && header.cells.len() == data.cells.len()
        && header.cells.iter().all(|cell| is_label(kind, cell.text) && !is_entry(kind, cell.text))
        && data.cells.iter().any(|cell| is_entry(kind, cell.text))
}

pub fn read_delimited(
    text: TextReader,
    delimiter: u8,
    builder: &mut Builder,
) -> Result<(), ReadError> {
    let mut table = TableReader::new(builder.options, TableTraits::for_delimited_text(delimiter));
    let (mut parser, mut record) = (RecordParser::new(text, delimiter), Record::default());
    while parser.read_record(&mut record)? {
        table.push_record(&record, None, builder)?;
    }
    table.finish(None, builder)
}

/// Reads a line list as a table: white space separates fields, except in `text`.
pub fn read_space_separated(mut text: TextReader, builder: &mut Builder) -> Result<(), ReadError> {
    let kind = builder.options.kind;
    let mut table = TableReader::new(builder.options, TableTraits::for_delimited_text(b'\t'));
    let mut record = Record::default();
    while let Some(line) = text.next_line()? {
        record.start(line.number);
        let decoded = String::from_utf8_lossy(line.bytes);
        let is_lossy = matches!(decoded, std::borrow::Cow::Owned(_));
        let fields = strip_comment(kind, trim(&decoded))
            .split(|character: char| kind != Kind::Text && character.is_whitespace());
        for field in fields.filter(|field| !field.is_empty()) {
            if is_lossy && field.contains('\u{fffd}') {
                record.mark_next_cell(crate::error::EntryError::NotUnicode);
            }
            record.cells.push(Cell::text(field));
        }
        check_row_size(line.number, record.cells.len(), 0)?;
        table.push_record(&record, None, builder)?;
    }
    table.finish(None, builder)
}

/// Feeds the CSV parser a line at a time, which gives exact line numbers and reveals open quotes.
struct RecordParser<'a> {
    text: TextReader<'a>,
    delimiter: u8,
    parser: Reader,
    field: Vec<u8>,
}

impl<'a> RecordParser<'a> {
    fn new(text: TextReader<'a>, delimiter: u8) -> Self {
        let parser = ReaderBuilder::new().delimiter(delimiter).build();
        Self { text, delimiter, parser, field: vec![0; MAX_LINE_BYTES + 3] }
    }

    /// Reads the next row, blank or not, into `record`; false at the end.
    fn read_record(&mut self, record: &mut Record) -> Result<bool, ReadError> {
        let Some(mut line) = self.text.next_line()? else { return Ok(false) };
        record.start(line.number);
        // Concatenated files have a byte order mark in the middle.
        line.bytes = line.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line.bytes);
        let is_comment = line.bytes.starts_with(b"#")
            || line.bytes.starts_with(b";") && self.delimiter != b';'
            || line.bytes.starts_with(b"// ");
        record.is_first_cell_quoted = line.bytes.starts_with(b"\"");
        if is_code_fence(line.bytes) {
            return Ok(true);
        }
        if !str::from_utf8(line.bytes)
            .is_ok_and(|text| split_simple_line(text, self.delimiter, record))
        {
            record.cells.clear();
            let mut field_len = 0;
            let mut is_field_start = true;
            'lines: loop {
                let terminator = if line.terminator.is_empty() { b"\n" } else { line.terminator };
                for mut input in [line.bytes, terminator] {
                    // An empty input would tell the parser that the file has ended.
                    while !input.is_empty() {
                        if is_field_start {
                            input = skip_spaces_before_quote(input);
                        }
                        let (result, read_len, written_len) =
                            self.parser.read_field(input, &mut self.field[field_len..]);
                        (input, field_len) = (&input[read_len..], field_len + written_len);
                        check_row_size(
                            record.line,
                            record.cells.len(),
                            record.cells.text_len() + field_len,
                        )?;
                        is_field_start = matches!(result, ReadFieldResult::Field { .. });
                        if let ReadFieldResult::Field { record_end } = result {
                            record.push_bytes(&self.field[..std::mem::take(&mut field_len)]);
                            if record_end {
                                break 'lines;
                            }
                        }
                    }
                }
                if is_comment && record.cells.get(0).text.starts_with("# ") {
                    self.parser.reset();
                    break;
                }
                // The parser is lenient: it would take the rows after a stray quote as one cell.
                line = match self.text.next_line()? {
                    Some(line) if closes_quote_properly(line.bytes, self.delimiter) => line,
                    _ => return Err(ContentError::UnclosedQuote { line: record.line }.into()),
                };
            }
        }
        record.has_comment_marker = is_comment || record.cells.trimmed(0).starts_with('#');
        check_row_size(record.line, record.cells.len(), 0)?;
        Ok(true)
    }
}

/// The fast path: splits a line whose quotes, if any, each enclose a whole cell. False otherwise.
#[inline]
fn split_simple_line(line: &str, delimiter: u8, record: &mut Record) -> bool {
    let (bytes, mut start, mut is_in_quotes) = (line.as_bytes(), 0, false);
    // `end` is before the closing quote of a quoted cell.
    let mut end = None;
    for index in memchr::memchr2_iter(delimiter, b'"', bytes) {
        match (bytes[index] == delimiter, is_in_quotes) {
            (true, true) => {}
            (true, false) => {
                record.cells.push(Cell::text(&line[start..end.take().unwrap_or(index)]));
                start = index + 1;
            }
            (false, false) if index == start => (start, is_in_quotes) = (index + 1, true),
            (false, true) if bytes.get(index + 1).is_none_or(|&next| next == delimiter) => {
                (end, is_in_quotes) = (Some(index), false)
            }
            (false, _) => return false,
        }
    }
    record.cells.push(Cell::text(&line[start..end.unwrap_or(line.len())]));
    !is_in_quotes
}

/// In `a, "b, c"`, the parser would take the quotes after the space as text.
fn skip_spaces_before_quote(field: &[u8]) -> &[u8] {
    let space_count = field.iter().take_while(|&&byte| byte == b' ').count();
    if field.get(space_count) == Some(&b'"') { &field[space_count..] } else { field }
}

/// Whether a line that starts inside quotes stays inside them, or leaves them where a cell ends.
fn closes_quote_properly(mut line: &[u8], delimiter: u8) -> bool {
    while let Some(quote) = memchr::memchr(b'"', line) {
        match line.get(quote + 1) {
            Some(b'"') => line = &line[quote + 2..],
            next => return next.is_none_or(|&next| next == delimiter),
        }
    }
    true
}
