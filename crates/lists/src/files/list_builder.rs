//! Builds a list from rows in memory, with the same rules as for files.

use super::builder::Builder;
use super::error::FileError;
use super::line_error::{LineError, RecordUnit};
use super::list::AnyList;
use super::options::ReadOptions;
use super::record::{Cell, Record};
use crate::canonical::spelling::trim;
use crate::error::EntryError;
use crate::items::Items;
use crate::kind::Kind;
use crate::large::SpillContext;
use crate::message::quote_excerpt;
use crate::value::Value;

/// How [`ListBuilder::push_row`] classified a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowStatus {
    /// Its items are in the list.
    Accepted,
    /// Its key is null or empty, so it was counted and left out.
    EmptyKey,
    /// It was counted as a bad line.
    Bad(EntryError),
}

/// Builds a list from typed rows, and spills it if it exceeds a memory limit.
///
/// A row's line number, in the statistics and in [`KeptRow`](super::KeptRow), is its index from 0.
///
/// ```
/// use veilset_lists::{Kind, ListBuilder, ReadOptions, SpillContext, Value};
///
/// let (options, spill) = (ReadOptions::new(Kind::Text), SpillContext::in_memory());
/// let mut builder = ListBuilder::new(&options, 64 << 20, &spill);
/// builder.push_row(&[Value::Float(1001.0)], None, "")?;
/// builder.push_row(&[Value::Text("1001")], None, "")?;
/// assert_eq!(builder.finish()?.len(), 1);
/// # Ok::<(), veilset_lists::FileError>(())
/// ```
pub struct ListBuilder<'a> {
    builder: Builder<'a>,
    row_count: u64,
    record: Record,
    /// The kind of the key, if a row has only one cell and is not kept.
    plain_kind: Option<Kind>,
}

impl<'a> ListBuilder<'a> {
    /// Ignores the options that are about files, and uses only the number of each kind of column.
    /// `memory_limit` is in bytes.
    pub fn new(options: &'a ReadOptions, memory_limit: usize, spill: &'a SpillContext) -> Self {
        let mut builder = Builder::new(options, memory_limit, spill);
        builder.start_file("the input".into());
        (builder.current.format, builder.current.unit) = ("memory", RecordUnit::Row);
        let schema = options.get_key_schema(0);
        let is_plain = schema.columns == 1
            && !(options.keep_rows || options.has_records() || options.value_column.is_some());
        Self {
            builder,
            row_count: 0,
            record: Record::default(),
            plain_kind: is_plain.then_some(schema.kind),
        }
    }

    /// Adds the next row. `value` is ignored unless the options have a value column.
    ///
    /// [`DuplicateKeyPolicy`](super::DuplicateKeyPolicy) treats rows with equal keys and equal
    /// `other_cells` as identical. Pass the other cells' text or a digest of it, or `""` if the
    /// key is the whole row.
    #[inline]
    pub fn push_row(
        &mut self,
        key: &[Value],
        value: Option<Value>,
        other_cells: &str,
    ) -> Result<RowStatus, FileError> {
        self.push_cells(key, value.as_slice(), Value::Null, other_cells)
    }

    /// Like [`push_row`](Self::push_row), and faster, for a row that consists of one key cell.
    #[inline(always)]
    pub fn push_key(&mut self, key: Value) -> Result<RowStatus, FileError> {
        let builder = &mut self.builder;
        builder.spill_if_full()?;
        if self
            .plain_kind
            .is_some_and(|kind| kind.push_plain_value(key, &mut builder.pending.items))
        {
            self.row_count += 1;
            builder.current.accepted_count += 1;
            return Ok(RowStatus::Accepted);
        }
        self.push_row(&[key], None, "")
    }

    /// Like [`push_row`](Self::push_row), for options that may ask for records. `values` has a cell
    /// for each value column, and `group` is ignored without `group_by`.
    #[inline]
    pub fn push_cells(
        &mut self,
        key: &[Value],
        values: &[Value],
        group: Value,
        other_cells: &str,
    ) -> Result<RowStatus, FileError> {
        let (builder, line) = (&mut self.builder, self.row_count);
        if line == 0 {
            builder.enable_records()?;
        }
        self.row_count += 1;
        builder.spill_if_full()?;
        let (options, first) = (builder.options, builder.pending.len());
        let get_value =
            |index: usize| values.get(index).unwrap_or(&Value::Null).to_summand(options.decimals);
        let pushed = if builder.records.is_some() {
            let push_key = |index, items: &mut Items| {
                let cells = if options.any_kinds.is_empty() { key } else { &key[index..=index] };
                parse_key(options, index, cells, items)
            };
            let label = group.to_entry(Kind::Text).or(Err(EntryError::InvalidLabel));
            let label = label.as_deref().map(trim).map_err(|&cause| cause);
            builder.push_record(push_key, get_value, label).map_err(|(_, cause)| cause)
        } else {
            parse_key(options, 0, key, &mut builder.pending.items)
                .and_then(|()| builder.push_summand(first, || get_value(0)))
        };
        match pushed {
            Ok(()) => {
                builder.accept_line(first);
                if builder.options.keep_rows {
                    self.record.start(line);
                    self.record.cells.push(Cell::text(other_cells));
                    builder.keep_row(&self.record, first);
                }
                Ok(RowStatus::Accepted)
            }
            Err(cause) if cause.is_empty_key() => {
                builder.current.empty_key_count += 1;
                Ok(RowStatus::EmptyKey)
            }
            Err(cause) => {
                builder.reject_cell(line, first, cause, || {
                    let text = Vec::from_iter(
                        key.iter()
                            .chain(values)
                            .chain(options.group_by.as_ref().map(|_| &group))
                            .map(quote_value),
                    )
                    .join(", ");
                    LineError::Entry { text, column: None, cause }
                });
                Ok(RowStatus::Bad(cause))
            }
        }
    }

    /// Sorts the items, and applies the duplicate-key policy and the overflow check.
    pub fn finish(mut self) -> Result<AnyList, FileError> {
        if self.row_count == 0 {
            self.builder.enable_records()?;
        }
        if self.builder.options.keep_rows {
            self.builder.tables.end_table(0, &["other_cells".into()], &[]);
        }
        self.builder.end_file();
        self.builder.finish()
    }
}

/// Adds the row's key at `index`, which consists of `cells`.
#[inline]
fn parse_key(
    options: &ReadOptions,
    index: usize,
    cells: &[Value],
    items: &mut Items,
) -> Result<(), EntryError> {
    let schema = options.get_key_schema(index);
    match cells {
        &[Value::Text(text)] if options.subdomains => {
            schema.parse_into(&[options.strip_wildcard(text)], items)
        }
        _ if schema.kind == Kind::Phone => {
            let to_entry = |cell: &Value| {
                options.apply_region(schema.kind, cell.to_entry(schema.kind)?).map(String::from)
            };
            schema.parse_into(&cells.iter().map(to_entry).collect::<Result<Vec<_>, _>>()?, items)
        }
        _ => schema.parse_values_into(cells, items),
    }
}

fn quote_value(value: &Value) -> String {
    let mut text = String::new();
    match value {
        Value::Null => "null".into(),
        Value::Bytes(bytes) => format!("{} bytes", bytes.len()),
        Value::Text(text) => quote_excerpt(text),
        _ => value.write_text(&mut text).map_or_else(|_| "a date".into(), |()| text),
    }
}
