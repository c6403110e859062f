//! Extracts the keys, the values and the group of a row that is a record.

use super::{BodyReader, Skip, is_total_label};
use crate::error::EntryError;
use crate::files::builder::Builder;
use crate::files::read::leftovers::is_null_marker;
use crate::files::record::Record;
use crate::files::record_collector::RecordField;
use crate::items::Items;
use crate::kind::Kind;

impl BodyReader<'_> {
    pub(super) fn push_record_cells(
        &mut self,
        record: &Record,
        builder: &mut Builder,
    ) -> Result<(), Skip> {
        let (options, layout) = (self.options, &self.layout);
        if let Some(column) = record.find_invalid_text().filter(|_| self.keeps_rows()) {
            return Err(Skip::BadCell(column, EntryError::NotUnicode));
        }
        let get_value_column = |index: usize| match index {
            0 => layout.value.expect("further values follow a first"),
            _ => layout.record_columns[index - 1],
        };
        let first_value = layout.value.and_then(|column| self.get_value(record, column).ok());
        let first_value = first_value.map(i128::from);
        if first_value == Some(self.total) && is_total_label(record.cells.get(layout.key[0]).text) {
            return Err(Skip::BadCell(layout.key[0], EntryError::TotalLabel));
        }
        let group_column = options.group_by.as_ref().and(layout.record_columns.last().copied());
        let label = group_column.map_or(Ok(""), |column| match record.cells.trimmed(column) {
            _ if record.get_cell_error(column).is_some() => Err(EntryError::InvalidLabel),
            label if self.traits.is_untyped && is_null_marker(Kind::Text, label) => Ok(""),
            label => Ok(label),
        });

        let mut key_skip = None;
        let push_key = |index: usize, items: &mut Items| {
            let pushed = match options.any_kinds.get(index) {
                None => self.push_key(record, items),
                Some(&kind) => self.get_entry(record, layout.key[index], kind).and_then(|entry| {
                    let parsed = kind.parse_into(&entry, items);
                    parsed.map_err(|cause| Skip::BadCell(layout.key[index], cause))
                }),
            };
            pushed.map_err(|skip| match skip {
                Skip::BadCell(_, cause) if cause.is_empty_key() => cause,
                Skip::BadCell(_, cause) if !options.any_kinds.is_empty() => cause,
                skip => {
                    key_skip = Some(skip);
                    EntryError::Malformed { kind: options.kind }
                }
            })
        };
        let get_value = |index| self.get_value(record, get_value_column(index));
        let pushed = builder.push_record(push_key, get_value, label);
        pushed.map_err(|(field, cause)| match (key_skip, field) {
            (Some(skip), _) => skip,
            _ if cause.is_empty_key() => self.classify_empty_key(record),
            (_, RecordField::Key(index)) => Skip::BadCell(layout.key[index], cause),
            (_, RecordField::Value(index)) => Skip::BadCell(get_value_column(index), cause),
            (_, RecordField::Group) => Skip::BadCell(group_column.unwrap_or(0), cause),
        })?;
        self.total += first_value.unwrap_or(0);
        Ok(())
    }
}
