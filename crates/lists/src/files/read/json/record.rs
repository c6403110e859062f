//! A JSON object as a row, whose members are its cells.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::canonical::spelling::strip_prefix_any_case;
use crate::files::content_error::ContentError;
use crate::files::line_error::LineError;
use crate::files::options::ReadOptions;
use crate::files::read::limits::{MAX_JSON_DEPTH, check_row_size};
use crate::files::read::table::header::is_same_name;
use crate::files::record::{Cell, CellType, Record};
use crate::message::quote_excerpt;

/// A member of an object. Its value is valid JSON that is not parsed further.
pub struct Member<'a> {
    pub name: Cow<'a, str>,
    pub value: &'a str,
}

impl<'a> Member<'a> {
    /// The value's text: a string without quotes, the empty string for null, or else the JSON.
    pub fn to_text(&self) -> Cow<'a, str> {
        match self.value {
            "null" => "".into(),
            value => parse_string(value).unwrap_or(value.into()),
        }
    }
}

/// The members of `object` in their order; `None` if it is not one valid JSON object.
pub fn parse_members(object: &str) -> Option<Vec<Member<'_>>> {
    let mut parser = serde_json::Deserializer::from_str(object);
    let members = parser.deserialize_map(MemberVisitor).ok()?;
    parser.end().ok().map(|()| members)
}

/// The text of a valid JSON value, if it is a string of valid Unicode.
#[inline]
pub fn parse_string(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') {
        serde_json::from_str(json).ok().map(Cow::Owned)
    } else {
        Some(inner.into())
    }
}

struct MemberVisitor;

#[derive(serde::Deserialize)]
struct MemberName<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for MemberVisitor {
    type Value = Vec<Member<'de>>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::with_capacity(16);
        while let Some((MemberName(name), value)) = map.next_entry::<_, &RawValue>()? {
            members.push(Member { name, value: value.get() });
        }
        Ok(members)
    }
}

/// The columns of a sequence of JSON records, in the order of their first appearance.
pub struct JsonColumns {
    pub names: Vec<String>,
    indices: HashMap<String, usize>,
    /// The requested names that could be paths of nested members, such as `source.ip`.
    paths: Vec<String>,
    /// The column of a record that is not an object.
    scalar_name: String,
}

impl JsonColumns {
    pub fn new(options: &ReadOptions, scalar_name: &str) -> Self {
        let mut paths = Vec::from_iter(
            options.iter_column_names().filter(|name| name.contains('.')).map(str::to_owned),
        );
        paths.sort();
        paths.dedup();
        Self { names: Vec::new(), indices: HashMap::new(), paths, scalar_name: scalar_name.into() }
    }

    /// Fills the started `record` from `json`, or sets its error.
    pub fn parse_record(&mut self, json: &str, record: &mut Record) -> Result<(), ContentError> {
        let members = match json.bytes().next() {
            None => return Ok(()),
            Some(b'{') => parse_members(json),
            Some(b'[') => None,
            Some(_) => serde_json::from_str::<&RawValue>(json).ok().map(|value| {
                vec![Member { name: self.scalar_name.clone().into(), value: value.get() }]
            }),
        };
        let Some(mut members) = members else {
            // Python's `json` module writes NaN for a missing number.
            let expected = match json.contains("NaN") {
                true => "valid JSON (JSON has no NaN: write null)",
                false => "one whole JSON object, string or number",
            };
            record.error = Some(LineError::Syntax { text: quote_excerpt(json), expected });
            return Ok(());
        };
        let is_nested =
            |path: &&String| !members.iter().any(|member| is_same_name(&member.name, path));
        let nested = self
            .paths
            .iter()
            .filter(is_nested)
            .filter_map(|path| Some((path.clone(), find_nested(&members, path)?)));
        let nested = Vec::from_iter(nested);
        members.extend(nested.iter().map(|(path, value)| Member { name: path.into(), value }));
        self.push_members(&members, record)
    }

    /// Fills the started `record` with `members`, or sets its error.
    pub fn push_members(
        &mut self,
        members: &[Member],
        record: &mut Record,
    ) -> Result<(), ContentError> {
        // Records usually repeat the members of the first, which needs no lookup.
        if members.len() <= self.names.len()
            && members.iter().zip(&self.names).all(|(member, name)| member.name == **name)
        {
            members.iter().for_each(|member| push_cell(member.value, record));
            return Ok(());
        }
        let mut values = vec![None; self.names.len()];
        for member in members {
            let column = self.indices.get(&*member.name).copied().unwrap_or_else(|| {
                self.indices.insert(member.name.to_string(), self.names.len());
                self.names.push(member.name.to_string());
                values.push(None);
                self.names.len() - 1
            });
            check_row_size(record.line, self.names.len(), 0)?;
            if values[column].replace(member.value).is_some() {
                record.error =
                    Some(LineError::DuplicateMember { name: quote_excerpt(&member.name) });
            }
        }
        values.into_iter().for_each(|value| push_cell(value.unwrap_or("null"), record));
        Ok(())
    }
}

/// The value at `path` below `members`; an array of values if the path leads through arrays.
fn find_nested<'a>(members: &[Member<'a>], path: &str) -> Option<Cow<'a, str>> {
    let mut values = Vec::new();
    collect_nested(members, path, MAX_JSON_DEPTH, &mut values);
    match values[..] {
        [] => None,
        [value] => Some(value.into()),
        _ => Some(format!("[{}]", values.join(",")).into()),
    }
}

/// A member's own name may contain dots.
fn collect_nested<'a>(
    members: &[Member<'a>],
    path: &str,
    max_depth: usize,
    values: &mut Vec<&'a str>,
) {
    for member in members {
        match strip_prefix_any_case(path, &member.name).map(|rest| (rest, rest.strip_prefix('.'))) {
            Some(("", _)) => values.push(member.value),
            Some((_, Some(rest))) if max_depth > 0 => {
                let objects = match member.value.starts_with('[') {
                    true => serde_json::from_str::<Vec<&RawValue>>(member.value)
                        .unwrap_or_default()
                        .into_iter()
                        .map(RawValue::get)
                        .collect(),
                    false => vec![member.value],
                };
                for members in objects.into_iter().filter_map(parse_members) {
                    collect_nested(&members, rest, max_depth - 1, values);
                }
            }
            _ => {}
        }
    }
}

/// Numbers keep their spelling, so that long identifiers lose no digits.
#[inline]
fn push_cell(json: &str, record: &mut Record) {
    match parse_string(json) {
        Some(text) => record.cells.push(Cell::text(&text)),
        None if json == "null" => record.cells.push(Cell::NULL),
        None => {
            if json.starts_with('"') {
                record.mark_next_cell(crate::error::EntryError::NotUnicode);
            }
            record.cells.push(Cell { text: json, cell_type: CellType::Json });
        }
    }
}
