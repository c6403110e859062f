//! Excel workbooks.

use crate::files::builder::Builder;
use crate::files::error::ReadError;
use crate::files::options::ReadOptions;
use crate::files::read::table::{TableReader, TableTraits};
use std::io::{BufRead, BufReader};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Style};
use chrono::NaiveDate;

use crate::error::EntryError;
use crate::files::content_error::{ContentError, Limit};
use crate::files::filter::{Column, parse_timestamp};
use crate::files::line_error::RecordUnit;
use crate::files::read::input::{
    FormatClass, FormatReader, Input, ReadSeek, Sample, SeekableInput,
};
use crate::files::read::limits::{
    MAX_COMPRESSION_RATIO, MAX_LINE_BYTES, check_expansion, check_limit, check_row_size,
};
use crate::files::read::table::header::{is_entry, is_same_name};
use crate::files::read::text::CHUNK_BYTES;
use crate::files::record::{Cell, Record};
use crate::kind::Kind;
use crate::message::quote_excerpt;
use crate::value::Value;

/// Excel keeps 15 significant digits, and replaces the others with zeros.
const MIN_ROUNDED_NUMBER: f64 = 1e15;
const NANOSECONDS_PER_MILLISECOND: i128 = 1_000_000;
/// The memory that the parser needs for each tag of a part that it loads whole, besides the text.
const BYTES_PER_TAG: usize = 12;

/// How many cells of each worksheet are searched for the key.
const MAX_PROBED_CELLS: usize = 10_000;

type Workbook = calamine::Xlsx<Box<dyn ReadSeek>>;

pub struct Xlsx;

impl FormatReader for Xlsx {
    /// Any other zip archive has been unwrapped by now.
    fn recognize(&self, sample: &Sample, _: &ReadOptions) -> bool {
        sample.bytes.starts_with(b"PK\x03\x04")
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        builder.current.unit = RecordUnit::Row;
        let file = input.into_seekable(builder.memory_limit)?;
        check_parts(&file, builder.memory_limit.saturating_mul(2))?;
        let mut workbook = Workbook::new(file.reopen()?).map_err(report_malformed)?;
        let sheet = select_sheet(&mut workbook, builder.options)?;
        let mut cells = workbook.worksheet_cells_reader(&sheet).map_err(report_malformed)?;
        let padded_widths = Vec::from_iter(cells.styles().iter().map(get_padded_width));
        let mut table = TableReader::new(
            builder.options,
            TableTraits { is_untyped: true, ..TableTraits::default() },
        );
        let (mut record, mut buffer) = (Record::default(), String::new());
        let mut push_row = |record: &mut Record, builder: &mut Builder| {
            record.has_comment_marker = record.cells.trimmed(0).starts_with('#');
            // A cell of a worksheet has no quotes that could mark it as data.
            record.is_first_cell_quoted = true;
            if record.line > 0 { table.push_record(record, None, builder) } else { Ok(()) }
        };
        while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(report_malformed)? {
            let (row, column) = cell.get_position();
            let (line, column) = (u64::from(row) + 1, column as usize);
            if *cell.get_value() == DataRef::Empty {
                continue;
            }
            if line != record.line {
                push_row(&mut record, builder)?;
                record.start(line);
            }
            if column < record.cells.len() {
                return Err(report_malformed(format_args!(
                    "the cells of row {line} are out of order"
                ))
                .into());
            }
            check_row_size(line, column + 1, record.cells.text_len())?;
            (record.cells.len()..column).for_each(|_| record.cells.push(Cell::NULL));
            push_cell(
                cell.get_value(),
                padded_widths.get(style).copied().unwrap_or(0),
                &mut record,
                &mut buffer,
            );
        }
        push_row(&mut record, builder)?;
        table.finish(None, builder)
    }

    fn class(&self) -> FormatClass {
        FormatClass::Binary
    }
}

fn report_malformed(error: impl std::fmt::Display) -> ContentError {
    ContentError::from_parser_error("an Excel workbook", error)
}

/// The parser has no limits and verifies no checksum, so every XML part is decompressed once first.
fn check_parts(file: &SeekableInput, memory_limit: usize) -> Result<(), ReadError> {
    let mut archive = zip::ZipArchive::new(file.reopen()?).map_err(report_malformed)?;
    let (file_bytes, mut expanded_bytes, mut memory_bytes) = (file.get_len()?, 0, 0);
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(report_malformed)?;
        let name = String::from_utf8_lossy(part.name_raw()).to_ascii_lowercase();
        let is_loaded_whole = ["sharedstrings.xml", "styles.xml", "workbook.xml", ".rels"]
            .iter()
            .any(|end| name.ends_with(end));
        if !is_loaded_whole && !name.contains("sheet") {
            continue;
        }
        let (mut reader, mut scanner) =
            (BufReader::with_capacity(CHUNK_BYTES, part), XmlScanner::default());
        while let chunk @ [_, ..] = reader.fill_buf()? {
            let len = chunk.len();
            expanded_bytes += len as u64;
            check_expansion(file_bytes, expanded_bytes, MAX_COMPRESSION_RATIO)?;
            let chunk_memory = scanner.scan_chunk(chunk);
            memory_bytes += if is_loaded_whole { chunk_memory } else { 0 };
            check_limit(
                Limit::RecordBytes,
                scanner.cell_bytes.max(scanner.tag_bytes),
                MAX_LINE_BYTES,
            )?;
            check_limit(Limit::DecoderMemory, memory_bytes, memory_limit)?;
            reader.consume(len);
        }
    }
    Ok(())
}

/// Measures XML without parsing it.
#[derive(Default)]
struct XmlScanner {
    /// The length of the current tag so far; 0 outside a tag.
    tag_bytes: usize,
    /// The text since the last end of a cell, a shared string or an empty element.
    cell_bytes: usize,
}

impl XmlScanner {
    /// Returns the memory that the chunk's contents take when loaded.
    fn scan_chunk(&mut self, chunk: &[u8]) -> usize {
        let (mut start, mut memory_bytes) = (0, 0);
        for end in memchr::memchr2_iter(b'<', b'>', chunk).chain([chunk.len()]) {
            let run = &chunk[start..end];
            if self.tag_bytes > 0 {
                self.tag_bytes += run.len();
            } else {
                self.cell_bytes += run.len();
                memory_bytes += run.len();
            }
            match chunk.get(end) {
                Some(b'<') => {
                    (self.tag_bytes, memory_bytes) =
                        (self.tag_bytes + 1, memory_bytes + BYTES_PER_TAG)
                }
                Some(_) if self.tag_bytes > 0 => {
                    self.tag_bytes = 0;
                    if let [.., b'/' | b':', b'c'] | [.., b'/' | b':', b's', b'i'] | [.., b'/'] =
                        run
                    {
                        self.cell_bytes = 0;
                    }
                }
                _ => {}
            }
            start = end + 1;
        }
        memory_bytes
    }
}

/// The requested worksheet, or else the only visible one that can have the key.
fn select_sheet(workbook: &mut Workbook, options: &ReadOptions) -> Result<String, ContentError> {
    let requested = options.sheet.as_deref();
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let available = Vec::from_iter(sheets.iter().map(|sheet| quote_excerpt(&sheet.name)));
    let selected = match requested {
        Some(requested) => {
            let by_number = || sheets.get(requested.parse::<usize>().ok()?.checked_sub(1)?);
            sheets.iter().find(|sheet| is_same_name(&sheet.name, requested)).or_else(by_number)
        }
        None => {
            let (mut filled, mut with_key) = (Vec::new(), Vec::new());
            let visible = Vec::from_iter(
                sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible),
            );
            for &sheet in visible.iter().filter(|_| visible.len() > 1) {
                if let Some(has_key) =
                    probe_sheet(workbook, &sheet.name, options).map_err(report_malformed)?
                {
                    filled.push(sheet);
                    with_key.extend(has_key.then_some(sheet));
                }
            }
            match (&filled[..], &with_key[..]) {
                ([], _) => visible.first().copied(),
                (&[only], _) | (_, &[only]) => Some(only),
                _ => None,
            }
        }
    };
    let not_selected =
        || ContentError::SheetNotSelected { requested: requested.map(quote_excerpt), available };
    selected.map(|sheet| sheet.name.clone()).ok_or_else(not_selected)
}

/// Whether the first cells of `sheet` can include the key; `None` if it has no cells.
fn probe_sheet(
    workbook: &mut Workbook,
    sheet: &str,
    options: &ReadOptions,
) -> Result<Option<bool>, calamine::XlsxError> {
    let is_key = |text: &str| match options.columns.first() {
        Some(Column::Name(name)) => is_same_name(text, name),
        _ => options.kind == Kind::Text || is_entry(options.kind, text),
    };
    let (mut cells, mut filled_count) = (workbook.worksheet_cells_reader(sheet)?, 0);
    while let Some(cell) = cells.next_cell()? {
        let text = match cell.get_value() {
            DataRef::Empty => continue,
            DataRef::SharedString(text) => text,
            DataRef::String(text) => text.as_str(),
            _ => "0",
        };
        filled_count += 1;
        // A sheet that is too long to probe may have the key further down.
        if is_key(text) || filled_count > MAX_PROBED_CELLS {
            return Ok(Some(true));
        }
    }
    Ok((filled_count > 0).then_some(false))
}

/// The number of digits to which a format such as `00000` pads an integer.
fn get_padded_width(style: &Style) -> usize {
    let code = style.number_format.as_ref().map_or("", |format| &format.format_code);
    if code.len() < 256 && code.bytes().all(|byte| byte == b'0') { code.len() } else { 0 }
}

fn push_cell(cell: &DataRef, padded_width: usize, record: &mut Record, buffer: &mut String) {
    let text;
    let value = match *cell {
        DataRef::Empty => Value::Null,
        DataRef::SharedString(text) => Value::Text(text),
        DataRef::String(ref text) | DataRef::DurationIso(ref text) => Value::Text(text),
        DataRef::Bool(flag) => Value::Boolean(flag),
        DataRef::Int(number) => Value::Integer(number.into()),
        DataRef::Float(number) => match Value::Float(number).simplify() {
            value if number.abs() >= MIN_ROUNDED_NUMBER => {
                record.mark_next_cell(EntryError::InexactFloat);
                value
            }
            Value::Integer(number) if padded_width > 1 => {
                text = format!("{number:0padded_width$}");
                Value::Text(&text)
            }
            value => value,
        },
        DataRef::DateTime(serial) => convert_serial_date(serial),
        DataRef::DateTimeIso(ref text) => {
            parse_timestamp(text).map(convert_timestamp).unwrap_or(Value::Text(text))
        }
        DataRef::Error(ref error) => {
            text = error.to_string();
            if text != "#N/A" {
                record.mark_next_cell(EntryError::SpreadsheetError);
            }
            Value::Text(&text)
        }
    };
    record.push_value(value, buffer);
}

fn convert_serial_date(serial: ExcelDateTime) -> Value<'static> {
    let (year, month, day, hour, minute, second, millisecond) = serial.to_ymd_hms_milli();
    let timestamp =
        NaiveDate::from_ymd_opt(year.into(), month.into(), day.into()).and_then(|date| {
            date.and_hms_milli_opt(hour.into(), minute.into(), second.into(), millisecond.into())
        });
    match (serial.as_f64(), timestamp) {
        // A time of day has no date part.
        (days @ 0.0..1.0, _) => Value::Time {
            nanoseconds: (days * 86_400e3).round() as i64 * NANOSECONDS_PER_MILLISECOND as i64,
        },
        (1.0.., Some(timestamp)) if serial.is_datetime() => convert_timestamp(timestamp),
        (days, _) => Value::Float(days),
    }
}

fn convert_timestamp(timestamp: chrono::NaiveDateTime) -> Value<'static> {
    let nanoseconds =
        i128::from(timestamp.and_utc().timestamp_millis()) * NANOSECONDS_PER_MILLISECOND;
    Value::Timestamp { nanoseconds, is_utc: false }
}
