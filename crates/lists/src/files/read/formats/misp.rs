//! MISP events and attribute searches in JSON. Each attribute is a row.

use crate::files::builder::Builder;
use crate::files::error::ReadError;
use crate::files::options::ReadOptions;
use crate::files::read::table::{TableReader, TableTraits};
use serde_json::value::RawValue;

use crate::files::content_error::ContentError;
use crate::files::line_error::{LineError, RecordUnit};
use crate::files::read::input::{FormatReader, Input, Sample};
use crate::files::read::json::{JsonCursor, Member, parse_members};
use crate::files::read::limits::MAX_FEED_OBJECT_BYTES;
use crate::files::record::{Cell, Record};
use crate::message::quote_excerpt;

const COLUMNS: [&str; 9] = [
    "value",
    "type",
    "to_ids",
    "category",
    "comment",
    "timestamp",
    "first_seen",
    "last_seen",
    "object_relation",
];

pub struct Misp;

impl FormatReader for Misp {
    fn recognize(&self, sample: &Sample, _: &ReadOptions) -> bool {
        let has = |name| sample.has_json_string(name);
        let start = String::from_iter(
            sample.text.chars().filter(|next| !next.is_whitespace() && *next != '[').take(24),
        );
        (start.starts_with("{\"Event\":{") || start.starts_with("{\"response\":{\"Event\":{"))
            && ["Attribute", "Object", "Orgc", "info"].into_iter().any(has)
            || has("Attribute") && has("to_ids")
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        builder.current.unit = RecordUnit::Record;
        let table = TableReader::new(builder.options, TableTraits::for_feed(0));
        let names = COLUMNS.map(String::from);
        let mut reader =
            EventReader { table, builder, names, record: Record::default(), has_events: false };
        let mut cursor = JsonCursor::new(input.into_text()?);
        while cursor.peek_byte()?.is_some() {
            reader.walk_value(&mut cursor)?;
        }
        if !reader.has_events {
            return Err(ContentError::Malformed {
                format: "MISP",
                detail: "it has no Event or Attribute".into(),
            }
            .into());
        }
        reader.table.finish(Some(&reader.names), reader.builder)
    }
}

struct EventReader<'a, 'b> {
    table: TableReader<'b>,
    builder: &'a mut Builder<'b>,
    names: [String; COLUMNS.len()],
    record: Record,
    has_events: bool,
}

impl EventReader<'_, '_> {
    /// Related events and proposed attributes are in other members, and so are passed over.
    fn walk_value(&mut self, cursor: &mut JsonCursor) -> Result<(), ReadError> {
        if cursor.peek_byte()? == Some(b'[') {
            return cursor.visit_array(|cursor| self.walk_value(cursor));
        }
        cursor.visit_object(|cursor, name| {
            self.has_events |= matches!(name, "response" | "Event" | "Attribute" | "Object");
            match (name, cursor.peek_byte()?) {
                ("response" | "Event", Some(b'[' | b'{')) => self.walk_value(cursor),
                ("Attribute", Some(b'{')) => {
                    self.read_attribute(cursor.take_value(MAX_FEED_OBJECT_BYTES)?, false)
                }
                ("Attribute", Some(b'[')) => cursor.visit_array(|cursor| {
                    self.read_attribute(cursor.take_value(MAX_FEED_OBJECT_BYTES)?, false)
                }),
                ("Object", Some(b'[')) => cursor.visit_array(|cursor| {
                    self.read_object(cursor.take_value(MAX_FEED_OBJECT_BYTES)?)
                }),
                _ => cursor.skip_value(),
            }
        })
    }

    fn read_object(&mut self, json: &str) -> Result<(), ReadError> {
        let Some(members) = parse_members(json) else { return self.read_attribute(json, false) };
        for member in
            members.iter().filter(|member| member.name == "Attribute" && member.value != "null")
        {
            match serde_json::from_str::<Vec<&RawValue>>(member.value) {
                Ok(attributes) => attributes
                    .iter()
                    .try_for_each(|json| self.read_attribute(json.get(), is_deleted(&members)))?,
                Err(_) => self.read_attribute(member.value, is_deleted(&members))?,
            }
        }
        Ok(())
    }

    fn read_attribute(&mut self, json: &str, is_object_deleted: bool) -> Result<(), ReadError> {
        let record = &mut self.record;
        record.start(record.line + 1);
        let members = parse_members(json).unwrap_or_default();
        let find = |name: &str| members.iter().find(|member| member.name == name);
        if is_object_deleted || is_deleted(&members) {
            self.builder.current.ignored_count += 1;
            return Ok(());
        }
        if find("type").and(find("value")).is_none() {
            let expected = "a MISP attribute with a type and a value";
            record.error = Some(LineError::Syntax { text: quote_excerpt(json), expected });
        }
        for name in COLUMNS {
            match (name, find(name).map(Member::to_text)) {
                // The CSV export writes 0 and 1, and a filter should work on both.
                ("to_ids", Some(flag)) => {
                    record.cells.push(Cell::text(if is_true(&flag) { "1" } else { "0" }))
                }
                (_, Some(text)) => record.cells.push(Cell::text(&text)),
                (_, None) => record.cells.push(Cell::NULL),
            }
        }
        self.table.push_record(record, Some(&self.names), self.builder)
    }
}

fn is_true(flag: &str) -> bool {
    matches!(flag, "true" | "1")
}

fn is_deleted(members: &[Member]) -> bool {
    members.iter().any(|member| member.name == "deleted" && is_true(&member.to_text()))
}
