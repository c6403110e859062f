//! JSON documents. The records are the elements of the one array that has the key.

use crate::files::builder::Builder;
use crate::files::error::ReadError;
use crate::files::options::ReadOptions;
use crate::files::read::table::{TableReader, TableTraits};
use crate::kind::Kind;
use serde_json::value::RawValue;

use crate::files::content_error::ContentError;
use crate::files::filter::Column;
use crate::files::line_error::RecordUnit;
use crate::files::read::input::{FormatClass, FormatReader, Input, Sample};
use crate::files::read::json::{JsonColumns, JsonCursor, parse_members};
use crate::files::read::limits::{MAX_JSON_DEPTH, MAX_LINE_BYTES};
use crate::files::read::table::header::is_same_name;
use crate::files::record::Record;
use crate::message::quote_excerpt;

/// A path is copied for every member under it, so no array is looked for under a longer one.
const MAX_PATH_BYTES: usize = 1024;

pub struct Json;

impl FormatReader for Json {
    fn recognize(&self, sample: &Sample, options: &ReadOptions) -> bool {
        sample.is_json() && (options.kind != Kind::Text || options.requires_table())
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        builder.current.unit = RecordUnit::Record;
        let is_sequence = is_record_sequence(&input.sample.text, builder.options);
        let mut cursor = JsonCursor::new(input.into_text()?);
        let mut document =
            Document { builder, selected_path: None, first_mismatch: None, has_arrays: false };
        if is_sequence {
            return document.read_records("", &mut cursor, |cursor, visit| {
                while cursor.peek_byte()?.is_some() {
                    visit(cursor)?;
                }
                Ok(())
            });
        }
        document.walk_value(&mut cursor, "")?;
        let malformed =
            |detail: &str| ContentError::Malformed { format: "JSON", detail: detail.into() }.into();
        match (document.selected_path, document.first_mismatch) {
            _ if cursor.peek_byte()?.is_some() => {
                Err(malformed("text follows the end of the document"))
            }
            (None, Some(mismatch)) => Err(mismatch),
            (None, None) if !document.has_arrays => Err(malformed("it has no array of records")),
            _ => Ok(()),
        }
    }

    fn class(&self) -> FormatClass {
        FormatClass::Table
    }
}

/// Whether the top-level values are themselves the records, as in the output of `jq`.
fn is_record_sequence(text: &str, options: &ReadOptions) -> bool {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    match values.next() {
        None => true,
        Some(Ok(first)) if !first.get().starts_with('[') => {
            let members = parse_members(first.get()).unwrap_or_default();
            let is_key = |name: &str| matches!(options.columns.first(), Some(Column::Name(key)) if is_same_name(name, key));
            values.next().is_some()
                || members
                    .iter()
                    .any(|member| is_key(&member.name) && !member.value.starts_with(['[', '{']))
                || !has_array(first.get(), MAX_JSON_DEPTH)
        }
        Some(_) => false,
    }
}

fn has_array(json: &str, max_depth: usize) -> bool {
    let members = || parse_members(json).unwrap_or_default();
    max_depth == 0
        || json.starts_with('[')
        || members().iter().any(|member| has_array(member.value, max_depth - 1))
}

type RecordVisitor<'v, 'c> = dyn FnMut(&mut JsonCursor<'c>) -> Result<(), ReadError> + 'v;

struct Document<'a, 'b> {
    builder: &'a mut Builder<'b>,
    /// The path of the array whose records were read.
    selected_path: Option<String>,
    /// Why the first array that was passed over does not have the key.
    first_mismatch: Option<ReadError>,
    has_arrays: bool,
}

impl Document<'_, '_> {
    fn walk_value(&mut self, cursor: &mut JsonCursor, path: &str) -> Result<(), ReadError> {
        match cursor.peek_byte()? {
            Some(b'{') => cursor.visit_object(|cursor, name| match path {
                _ if path.len() + name.len() > MAX_PATH_BYTES => cursor.skip_value(),
                "" => self.walk_value(cursor, name),
                _ => self.walk_value(cursor, &format!("{path}.{name}")),
            }),
            Some(b'[') => {
                self.read_records(path, cursor, |cursor, visit| cursor.visit_array(visit))
            }
            _ => cursor.skip_value(),
        }
    }

    /// Reads the records that `visit_records` finds as a table. If they do not have the key and
    /// are nested in the document, they are counted and left out.
    fn read_records<'c>(
        &mut self,
        path: &str,
        cursor: &mut JsonCursor<'c>,
        visit_records: impl FnOnce(
            &mut JsonCursor<'c>,
            &mut RecordVisitor<'_, 'c>,
        ) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        let builder = &mut *self.builder;
        let options = make_relative(builder.options, path);
        let is_nested = !path.is_empty();
        let requires_entry = is_nested && options.columns.is_empty() && options.kind != Kind::Text;
        let mut table =
            TableReader::new(&options, TableTraits { requires_entry, ..TableTraits::default() });
        let mut columns = JsonColumns::new(&options, if is_nested { path } else { "value" });
        let (mut record, mut record_count, mut mismatch) = (Record::default(), 0, None);
        let counted_before = builder.current.line_count();
        let check_result =
            |result: Result<(), ReadError>, mismatch: &mut Option<ReadError>| match result {
                Err(error) if is_nested && is_missing_key(&error) => {
                    *mismatch = Some(error);
                    Ok(())
                }
                result => result,
            };
        visit_records(cursor, &mut |cursor| {
            record_count += 1;
            if mismatch.is_some() {
                return cursor.skip_value();
            }
            record.start(record_count);
            columns.parse_record(cursor.take_value(MAX_LINE_BYTES)?, &mut record)?;
            check_result(table.push_record(&record, Some(&columns.names), builder), &mut mismatch)
        })?;
        self.has_arrays = true;
        if mismatch.is_none() && record_count > 0 {
            check_result(table.finish(Some(&columns.names), builder), &mut mismatch)?;
        }
        if mismatch.is_some() {
            builder.current.ignored_count +=
                record_count - (builder.current.line_count() - counted_before);
            self.first_mismatch = self.first_mismatch.take().or(mismatch);
        } else if record_count > 0
            && let Some(first) = self.selected_path.replace(path.into())
        {
            return Err(ContentError::SeveralArrays {
                first: quote_excerpt(&first),
                second: quote_excerpt(path),
            }
            .into());
        }
        Ok(())
    }
}

fn is_missing_key(error: &ReadError) -> bool {
    let ReadError::Content(error) = error else { return false };
    matches!(
        **error,
        ContentError::MissingColumn { .. }
            | ContentError::NoKeyColumn { .. }
            | ContentError::UnreadableLine { .. }
    )
}

/// `options` without the prefix `path.` in their column names.
fn make_relative(options: &ReadOptions, path: &str) -> ReadOptions {
    let mut options = options.clone();
    let filtered = options.filters.iter_mut().map(|filter| &mut filter.column);
    let of_records = options.extra_value_columns.iter_mut().chain(&mut options.group_by);
    let columns = options.columns.iter_mut().chain(&mut options.value_column);
    for column in columns.chain(of_records).chain(filtered) {
        if let Column::Name(name) = column
            && let Some(rest) = crate::canonical::spelling::strip_prefix_any_case(name, path)
            && let Some(relative) = rest.strip_prefix('.')
        {
            *name = relative.to_owned();
        }
    }
    options
}
