//! The IP range files of AWS, Google, Azure and Fastly.
//!
//! Each prefix is a row, with the column `prefix` and the other members that describe it.

use serde_json::value::RawValue;

use crate::files::builder::Builder;
use crate::files::error::ReadError;
use crate::files::line_error::{LineError, RecordUnit};
use crate::files::options::ReadOptions;
use crate::files::read::input::{FormatReader, Input, Sample};
use crate::files::read::json::{JsonColumns, JsonCursor, Member, parse_members};
use crate::files::read::limits::MAX_FEED_OBJECT_BYTES;
use crate::files::read::table::{TableReader, TableTraits};
use crate::files::record::Record;
use crate::kind::Kind;
use crate::message::quote_excerpt;

/// The top-level arrays: AWS's and Google's, Azure's, and Fastly's.
const ARRAYS: [&str; 5] = ["prefixes", "ipv6_prefixes", "values", "addresses", "ipv6_addresses"];
/// The members of their elements that hold prefixes.
const PREFIX_MEMBERS: [&str; 5] =
    ["ip_prefix", "ipv6_prefix", "ipv4Prefix", "ipv6Prefix", "addressPrefixes"];

/// A member is copied for every prefix of its element, so longer ones are not columns.
const MAX_DETAIL_BYTES: usize = 1024;

pub struct IpRanges;

impl FormatReader for IpRanges {
    /// With a key column, the file is read as an ordinary document.
    fn recognize(&self, sample: &Sample, options: &ReadOptions) -> bool {
        let has_any = |names: &[&str]| names.iter().any(|name| sample.has_json_string(name));
        matches!(options.kind, Kind::Ip | Kind::Cidr)
            && options.columns.is_empty()
            && sample.text.trim_start().starts_with('{')
            && (has_any(&ARRAYS) && has_any(&PREFIX_MEMBERS) || has_any(&["ipv6_addresses"]))
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        builder.current.unit = RecordUnit::Record;
        let mut table = TableReader::new(builder.options, TableTraits::for_feed(0));
        let mut columns = JsonColumns::new(builder.options, "prefix");
        let (mut cursor, mut record) = (JsonCursor::new(input.into_text()?), Record::default());
        let needs_details = builder.options.requires_table();
        let mut read_element = |cursor: &mut JsonCursor| {
            let json = cursor.take_value(MAX_FEED_OBJECT_BYTES)?;
            let Some((prefixes, mut members)) = split_element(json) else {
                record.start(record.line + 1);
                record.error =
                    Some(LineError::Syntax { text: quote_excerpt(json), expected: "an IP range" });
                return table.push_record(&record, Some(&columns.names), builder);
            };
            members.retain(|member| needs_details && member.value.len() <= MAX_DETAIL_BYTES);
            members.insert(0, Member { name: "prefix".into(), value: "null" });
            for prefix in prefixes {
                members[0].value = prefix;
                record.start(record.line + 1);
                columns.push_members(&members, &mut record)?;
                table.push_record(&record, Some(&columns.names), builder)?;
            }
            Ok(())
        };
        while cursor.peek_byte()?.is_some() {
            cursor.visit_object(|cursor, name| match ARRAYS.contains(&name) {
                true => cursor.visit_array(&mut read_element),
                false => cursor.skip_value(),
            })?;
        }
        table.finish(Some(&columns.names), builder)
    }
}

/// The prefixes of an element as JSON strings, and its other members.
fn split_element(json: &str) -> Option<(Vec<&str>, Vec<Member<'_>>)> {
    if json.starts_with('"') {
        return Some((vec![json], Vec::new()));
    }
    let mut members = parse_members(json)?;
    if let Some(index) = members.iter().position(|member| member.name == "properties") {
        let properties = parse_members(members.remove(index).value)?;
        members.extend(properties);
    }
    let mut prefixes = None;
    for member in members.extract_if(.., |member| PREFIX_MEMBERS.contains(&&*member.name)) {
        let prefixes: &mut Vec<&str> = prefixes.get_or_insert_default();
        match member.value.starts_with('[') {
            true => prefixes.extend(
                serde_json::from_str::<Vec<&RawValue>>(member.value)
                    .ok()?
                    .iter()
                    .map(|prefix| prefix.get()),
            ),
            false => prefixes.push(member.value),
        }
    }
    Some((prefixes?, members))
}
