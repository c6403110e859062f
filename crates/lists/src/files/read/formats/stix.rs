//! STIX 2.1 bundles and TAXII envelopes. Each current indicator with an equality pattern is a row.
//!
//! A bundle can have several versions of an indicator, so they are sorted by identifier first.

use crate::files::builder::Builder;
use crate::files::error::ReadError;
use crate::files::options::ReadOptions;
use crate::files::read::table::{TableReader, TableTraits};
use crate::kind::Kind;
use std::borrow::Cow;
use std::time::SystemTime;

use chrono::{DateTime, NaiveDateTime, Utc};

use crate::files::error::FileError;
use crate::files::filter::parse_timestamp;
use crate::files::line_error::{LineError, RecordUnit};
use crate::files::read::input::{FormatReader, Input, Sample};
use crate::files::read::json::{JsonCursor, Member, parse_members};
use crate::files::read::limits::MAX_FEED_OBJECT_BYTES;
use crate::files::record::{Cell, Record};
use crate::files::rows::Row;
use crate::items::Items;
use crate::large::{Batch, ExternalSorter};
use crate::message::quote_excerpt;

/// The first three come from the pattern and the indicator's state; the others are its members.
const COLUMNS: [&str; 9] = [
    "value",
    "type",
    "state",
    "modified",
    "created",
    "valid_from",
    "valid_until",
    "confidence",
    "name",
];
const STATE: usize = 2;
const MODIFIED: usize = 3;
/// The size of one sorted run of indicators.
const RUN_BYTES: usize = 4 << 20;

pub struct Stix;

impl FormatReader for Stix {
    fn recognize(&self, sample: &Sample, _: &ReadOptions) -> bool {
        let has = |name| sample.has_json_string(name);
        has("bundle") && sample.text.contains("\"bundle--")
            || has("objects") && has("spec_version")
            || has("pattern") && sample.text.contains("\"indicator--")
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        builder.current.unit = RecordUnit::Record;
        let is_wrapped =
            input.sample.has_json_string("objects") || !input.sample.has_json_string("pattern");
        let mut cursor = JsonCursor::new(input.into_text()?);
        let mut collector = IndicatorCollector::new(builder);
        let mut read_object = |cursor: &mut JsonCursor| {
            collector.push_object(cursor.take_value(MAX_FEED_OBJECT_BYTES)?, builder)
        };
        let mut read_value = |cursor: &mut JsonCursor| match is_wrapped {
            true => cursor.visit_object(|cursor, name| match name {
                "objects" => cursor.visit_array(&mut read_object),
                _ => cursor.skip_value(),
            }),
            false => read_object(cursor),
        };
        while let Some(first) = cursor.peek_byte()? {
            if first == b'[' {
                cursor.visit_array(&mut read_value)?
            } else {
                read_value(&mut cursor)?
            }
        }
        collector.finish(builder)
    }
}

struct IndicatorCollector {
    sorter: ExternalSorter,
    identifiers: Items,
    /// One encoded row for each of `identifiers`.
    rows: Items,
    record: Record,
    encoded: Vec<u8>,
    now: NaiveDateTime,
}

impl IndicatorCollector {
    fn new(builder: &Builder) -> Self {
        Self {
            sorter: ExternalSorter::new(Kind::Text, builder.spill),
            identifiers: Items::new(Kind::Text.width()),
            rows: Items::new(Batch::PAYLOAD_WIDTH),
            record: Record::default(),
            encoded: Vec::new(),
            now: DateTime::<Utc>::from(SystemTime::now()).naive_utc(),
        }
    }

    fn push_object(&mut self, json: &str, builder: &mut Builder) -> Result<(), ReadError> {
        let record = &mut self.record;
        record.start(record.line + 1);
        let members = parse_members(json).unwrap_or_default();
        let get = |name: &str| {
            members
                .iter()
                .find(|member| member.name == name)
                .map(Member::to_text)
                .unwrap_or_default()
        };
        let (object_type, pattern, valid_until) = (get("type"), get("pattern"), get("valid_until"));
        if !object_type.is_empty()
            && object_type != "indicator"
            && !get("id").starts_with("indicator--")
        {
            builder.current.ignored_count += 1;
            return Ok(());
        }
        let expiry = parse_timestamp(&valid_until);
        if pattern.is_empty() || expiry.is_none() && !valid_until.is_empty() {
            let expected = "a STIX object, with a pattern and valid times if it is an indicator";
            builder.current.reject_line(record.line, || LineError::Syntax {
                text: quote_excerpt(json),
                expected,
            });
            return Ok(());
        }
        // STIX 2.0 has no `pattern_type`, and its `labels` are the later `indicator_types`.
        let equality =
            parse_equality(&pattern).filter(|_| matches!(&*get("pattern_type"), "" | "stix"));
        let is_benign =
            ["indicator_types", "labels"].iter().any(|name| get(name).contains("\"benign\""));
        let state = match equality {
            _ if get("revoked") == "true" => "revoked",
            Some(_) if !is_benign && expiry.is_none_or(|expiry| self.now < expiry) => "active",
            _ => "inactive",
        };
        let (path, value) = equality.unwrap_or_default();
        [&value, get_indicator_type(path), state]
            .into_iter()
            .for_each(|text| record.cells.push(Cell::text(text)));
        for name in &COLUMNS[MODIFIED..] {
            let is_needed = *name == "modified" || builder.options.requires_table();
            record.cells.push(Cell::text(&if is_needed { get(name) } else { "".into() }));
        }
        match get("id") {
            id if id.is_empty() => self.identifiers.push(&record.line.to_be_bytes()),
            id => self.identifiers.push(id.as_bytes()),
        }
        Row::encode(record, 0, false, &mut self.encoded);
        self.rows.push(&self.encoded);
        if self.identifiers.as_bytes().len() + self.rows.as_bytes().len() >= RUN_BYTES {
            self.flush_run()?;
        }
        Ok(())
    }

    fn flush_run(&mut self) -> Result<(), FileError> {
        let identifiers = std::mem::replace(&mut self.identifiers, Items::new(Kind::Text.width()));
        let rows = std::mem::replace(&mut self.rows, Items::new(Batch::PAYLOAD_WIDTH));
        let batch = Batch::from_unsorted(Kind::Text, identifiers, None, Some(rows))?;
        self.sorter.push(batch).map_err(FileError::from_spill_error)
    }

    fn finish(mut self, builder: &mut Builder) -> Result<(), ReadError> {
        self.flush_run()?;
        let mut table = TableReader::new(builder.options, TableTraits::for_feed(0));
        let (names, mut record) = (COLUMNS.map(String::from), self.record);
        for batch in self.sorter.finish().map_err(FileError::from_spill_error)?.batches() {
            let batch = batch.map_err(FileError::from_spill_error)?;
            for versions in batch.payload.iter().flat_map(Items::iter) {
                let current = find_current_version(versions);
                builder.current.ignored_count +=
                    (Row::decode_all(versions).count() - current.iter().len()) as u64;
                if let Some(row) = current {
                    record.start(row.line);
                    row.own_cells().for_each(|cell| record.cells.push(cell));
                    table.push_record(&record, Some(&names), builder)?;
                }
            }
        }
        table.finish(Some(&names), builder)
    }
}

/// The latest of an indicator's encoded `versions`, if it is active and none is revoked.
fn find_current_version(versions: &[u8]) -> Option<Row<'_>> {
    fn get_cell(row: Row<'_>, column: usize) -> &str {
        row.own_cells().nth(column).map_or("", |cell| cell.text)
    }
    let get_modified = |&row: &Row| parse_timestamp(get_cell(row, MODIFIED));
    let latest = Row::decode_all(versions).max_by(|a, b| get_modified(a).cmp(&get_modified(b)))?;
    let is_revoked = Row::decode_all(versions).any(|row| get_cell(row, STATE) == "revoked");
    (!is_revoked && get_cell(latest, STATE) == "active").then_some(latest)
}

/// The object path and the string of a pattern of the form `[path = 'string']`.
fn parse_equality(pattern: &str) -> Option<(&str, Cow<'_, str>)> {
    let comparison = pattern.trim().strip_prefix('[')?.strip_suffix(']')?;
    let (path, literal) = comparison.split_once('=')?;
    let (path, literal) = (path.trim(), literal.strip_prefix('=').unwrap_or(literal).trim());
    // These would be part of another operator, such as `!=` or `NOT =`.
    if path.contains(|next: char| next.is_whitespace() || "!<>(".contains(next)) {
        return None;
    }
    let literal = literal.strip_prefix('\'')?.strip_suffix('\'')?;
    if !literal.contains(['\\', '\'']) {
        return Some((path, literal.into()));
    }
    let (mut value, mut characters) = (String::new(), literal.chars());
    while let Some(character) = characters.next() {
        value.push(match character {
            '\\' => characters.next().filter(|escaped| matches!(escaped, '\\' | '\''))?,
            '\'' => return None,
            _ => character,
        });
    }
    Some((path, value.into()))
}

/// The indicator type of the values at an object path; the path itself if it has none.
fn get_indicator_type(path: &str) -> &str {
    match path.split_once(':') {
        Some((object_type, "value")) => object_type,
        Some(("file", property)) if let Some(algorithm) = property.strip_prefix("hashes.") => {
            algorithm.trim_matches(['\'', '"'])
        }
        Some(("email-message", "from_ref.value" | "sender_ref.value")) => "email-addr",
        _ => path,
    }
}
