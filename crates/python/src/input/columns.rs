//! Parses a list from columns in memory.

use std::fmt::Write;
use std::ops::ControlFlow;

use pyo3::prelude::*;
use veilset::lists::{
    self, BadLine, DuplicateKeyPolicy, FileError, LineError, ListBuilder, ReadOptions, RowStatus,
    SpillContext, Value,
};

use super::ParsedInput;
use crate::array::ItemType;
use crate::column::Column;
use crate::error::{InputError, Result, format_keyword};

/// The columns of a table that a job reads. All have the same row count.
#[derive(FromPyObject)]
pub struct TableColumns {
    key_columns: Vec<Py<Column>>,
    value_columns: Vec<Py<Column>>,
    group_column: Option<Py<Column>>,
    /// If there are any, rows with equal keys must also be equal in these columns.
    compared_columns: Vec<Py<Column>>,
    skip_nulls: bool,
    /// `None` if the caller has no such option, so that an error does not suggest it.
    skip_invalid: Option<bool>,
}

impl TableColumns {
    /// Takes `keep_rows` and the rules for entries from `options`. Spills the list if it needs more than
    /// `memory_limit` bytes.
    pub fn parse(
        &self,
        options: ReadOptions,
        memory_limit: usize,
        spill: &SpillContext,
    ) -> Result<ParsedInput> {
        let key_count = self.key_columns.len();
        // The builder reads only how many columns there are.
        let (value_count, placeholder) = (self.value_columns.len(), lists::Column::Number(1));
        let options = ReadOptions {
            columns: (1..=key_count).map(lists::Column::Number).collect(),
            value_column: (value_count > 0).then(|| placeholder.clone()),
            extra_value_columns: vec![placeholder.clone(); value_count.saturating_sub(1)],
            group_by: self.group_column.as_ref().map(|_| placeholder),
            skip_invalid: self.skip_invalid == Some(true),
            keep_rows: options.keep_rows || !self.compared_columns.is_empty(),
            duplicate_keys: match self.compared_columns[..] {
                [] => DuplicateKeyPolicy::Merge,
                _ => DuplicateKeyPolicy::RequireIdenticalRows,
            },
            ..options
        };
        let mut builder = ListBuilder::new(&options, memory_limit, spill);
        let (mut item_types, mut first_empty_index) = (vec![None; key_count], None);
        let mut row_indices = 0..;
        // Breaks with `Ok` at a bad row, which the builder then reports.
        let mut record_status = |status: std::result::Result<RowStatus, FileError>,
                                 key: &[Value]| {
            let row_index = row_indices.next();
            match status {
                Ok(RowStatus::Accepted) => merge_item_types(&mut item_types, key),
                Ok(RowStatus::EmptyKey) => first_empty_index = first_empty_index.or(row_index),
                Ok(RowStatus::Bad(_)) if self.skip_invalid == Some(true) => {}
                status => return ControlFlow::Break(status.map(drop)),
            }
            ControlFlow::Continue(())
        };
        let has_only_keys =
            value_count == 0 && self.group_column.is_none() && self.compared_columns.is_empty();
        let flow = match &self.key_columns[..] {
            [column] if has_only_keys => {
                column.get().visit_cells(|key| record_status(builder.push_key(key), &[key]))
            }
            _ => self.push_rows(&options, &mut builder, record_status),
        };
        flow.break_value().transpose()?;

        let list = match builder.finish() {
            Err(FileError::BadLines { ref statistics }) if let [input] = &statistics[..] => {
                let can_skip = self.skip_invalid == Some(false) && input.bad_value_count == 0;
                let advice = if can_skip { "; skip_invalid=True leaves such rows out" } else { "" };
                Err(InputError::new_err(describe_bad_row(&input.bad_lines[0]) + advice))?
            }
            list => list?,
        };
        let bad_row = list.statistics().iter().find_map(|input| input.bad_lines.first());
        let skipped_cause = bad_row.map(describe_bad_row).or_else(|| {
            first_empty_index.map(|index| format!("the entry at position {index} is null or empty"))
        });
        let item_types = item_types.iter().map(|found| found.unwrap_or(ItemType::Text)).collect();
        let item_types = if options.hash.is_some() { vec![ItemType::Text] } else { item_types };
        Ok(ParsedInput::new(list, item_types, skipped_cause))
    }

    /// Adds each row to `builder`, and passes its status and its key to `record_status`.
    fn push_rows<B>(
        &self,
        options: &ReadOptions,
        builder: &mut ListBuilder,
        mut record_status: impl FnMut(
            std::result::Result<RowStatus, FileError>,
            &[Value],
        ) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let (key_count, value_count) = (self.key_columns.len(), self.value_columns.len());
        let columns = self.key_columns.iter().chain(&self.value_columns).chain(&self.group_column);
        let mut readers = Vec::from_iter(columns.map(|column| column.get().iter()));
        let mut compared = Vec::from_iter(self.compared_columns.iter().map(|c| c.get().iter()));
        let (mut cells, mut compared_text) = (vec![Value::Null; readers.len()], String::new());
        // One of several alternative keys may be null, and so may a group's label.
        let required =
            if options.any_kinds.is_empty() { 0 } else { key_count }..key_count + value_count;

        for row_index in 0..self.key_columns.first().map_or(0, |key| key.get().row_count()) {
            for (cell, reader) in cells.iter_mut().zip(&mut readers) {
                *cell = reader.next().unwrap_or(Value::Null);
            }
            if self.skip_nulls
                && cells[required.clone()].iter().any(|cell| cell.simplify() == Value::Null)
            {
                cells.fill(Value::Null);
            }
            write_cells(
                compared.iter_mut().filter_map(Iterator::next),
                row_index,
                &mut compared_text,
            );
            let (key, rest) = cells.split_at(key_count);
            let group = rest.get(value_count).copied().unwrap_or(Value::Null);
            record_status(
                builder.push_cells(key, &rest[..value_count], group, &compared_text),
                key,
            )?;
        }
        ControlFlow::Continue(())
    }
}

#[inline]
fn merge_item_types(item_types: &mut [Option<ItemType>], key: &[Value]) {
    for (merged, &cell) in item_types.iter_mut().zip(key) {
        let item_type = ItemType::from_value(cell);
        *merged = Some(merged.map_or(item_type, |merged| merged.merge(item_type)));
    }
}

/// Replaces `text` by an encoding of `cells` that is equal only for equal cells.
#[inline]
fn write_cells<'a>(cells: impl Iterator<Item = Value<'a>>, row_index: usize, text: &mut String) {
    text.clear();
    for cell in cells {
        let start = text.len();
        // A cell that has no text differs from every other row's.
        let suffix = cell.write_text(text).map_or(row_index + 1, |()| 0);
        write!(text, ";{},{suffix};", text.len() - start).expect("a String accepts any write");
    }
}

fn describe_bad_row(BadLine { line: index, cause, .. }: &BadLine) -> String {
    match cause {
        LineError::Entry { text, cause, .. } => {
            format!(
                "the entry at position {index}, {text}, {}",
                cause.format_message(format_keyword)
            )
        }
        LineError::DuplicateKey { line: first_index, .. } => format!(
            "the row at position {index} has the key of the row at {first_index} and differs from \
             it, but id takes one row for each key"
        ),
        _ => format!("the row at position {index} {}", cause.format_message(format_keyword)),
    }
}
