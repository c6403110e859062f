//! Collects rows that have several keys, several values or a group, by one rule for all sources.

use super::error::FileError;
use super::options::ReadOptions;
use super::rows::Row;
use super::statistics::ReadStatistics;
use crate::error::EntryError;
use crate::items::Items;
use crate::large::columns::PAYLOAD_WIDTH;
use crate::records::{RecordError, RecordKeys, RecordSet, RecordSetBuilder};
use crate::sum_bounds::SumBounds;

/// The memory that sorting takes for each key and each value, beyond their bytes.
const FIELD_OVERHEAD_BYTES: usize = 48;

/// The part of a row that was rejected.
#[derive(Clone, Copy)]
pub(super) enum RecordField {
    Key(usize),
    Value(usize),
    Group,
}

/// The records of a list, and the rows that they came from.
pub struct RecordTable {
    /// The distinct records.
    pub set: RecordSet,
    /// For each accepted row in reading order, the index of its record.
    record_indices: Vec<usize>,
    /// The same rows, if they were kept.
    rows: Items,
}

impl RecordTable {
    /// The kept rows of the records at `indices`, in reading order.
    pub(super) fn select_rows(&self, indices: &[usize]) -> impl Iterator<Item = Row<'_>> {
        let mut is_selected = vec![false; self.set.len()];
        indices.iter().for_each(|&index| is_selected[index] = true);
        let rows = self.rows.iter().zip(&self.record_indices);
        rows.filter(move |&(_, &record)| is_selected[record])
            .flat_map(|(row, _)| Row::decode_all(row))
    }

    /// The table without the records, and their rows, that have a key marked in `is_removed`.
    pub(super) fn remove_records_by_key(&self, is_removed: &[bool]) -> Self {
        let (set, new_indices) = self.set.remove_records_by_key(is_removed);
        let row_records = || self.record_indices.iter().map(|&record| new_indices[record]);
        let mut rows = Items::new(PAYLOAD_WIDTH);
        rows.extend(
            self.rows.iter().zip(row_records()).filter_map(|(row, record)| record.and(Some(row))),
        );
        Self { set, record_indices: row_records().flatten().collect(), rows }
    }
}

pub(super) struct RecordCollector {
    builder: RecordSetBuilder,
    /// The current row's keys, each as one item or none, and its values.
    keys: Vec<Items>,
    values: Vec<i64>,
    pub rows: Items,
    field_bytes: usize,
}

impl RecordCollector {
    pub fn new(options: &ReadOptions) -> Result<Self, RecordError> {
        let to_stored = |&kind| options.hash.map_or(kind, |hash| hash.to_kind());
        let layout = match &options.any_kinds[..] {
            [] => RecordKeys::Single(options.schema()),
            kinds => RecordKeys::Any(kinds.iter().map(to_stored).collect()),
        };
        let create_key = |index| Items::new(options.get_key_schema(index).width());
        let keys = (0..layout.key_count()).map(create_key).collect();
        let value_count =
            options.value_column.as_ref().map_or(0, |_| 1 + options.extra_value_columns.len());
        Ok(Self {
            builder: RecordSetBuilder::new(layout, value_count, options.group_by.is_some())?,
            keys,
            values: vec![0; value_count],
            rows: Items::new(PAYLOAD_WIDTH),
            field_bytes: 0,
        })
    }

    pub fn count_memory_bytes(&self) -> usize {
        self.field_bytes + self.rows.as_bytes().len()
    }

    /// Adds a row, and returns how many of its cells `skip_invalid` has read as empty.
    /// `push_key` and `get_value` take the index of a key and of a value.
    pub fn push_row(
        &mut self,
        options: &ReadOptions,
        mut push_key: impl FnMut(usize, &mut Items) -> Result<(), EntryError>,
        get_value: impl Fn(usize) -> Result<i64, EntryError>,
        label: Result<&str, EntryError>,
    ) -> Result<u64, (RecordField, EntryError)> {
        let (mut key_error, mut skipped_count) = (None, 0);
        for (index, key) in self.keys.iter_mut().enumerate() {
            key.truncate(0);
            match push_key(index, key)
                .err()
                .or((key.len() > 1).then_some(EntryError::SeveralNetworks))
            {
                Some(cause) if !cause.is_empty_key() => {
                    key.truncate(0);
                    key_error = key_error.or(Some((RecordField::Key(index), cause)));
                    skipped_count += 1;
                }
                _ => {}
            }
        }
        // A row whose other key is valid can still match, and leaving it out would change a sum.
        let has_key = self.keys.iter().any(|key| !key.is_empty());
        match key_error {
            Some(error) if !(has_key && options.skip_invalid) => return Err(error),
            None if !has_key => return Err((RecordField::Key(0), EntryError::Empty)),
            _ => {}
        }
        for (index, value) in self.values.iter_mut().enumerate() {
            let filled = options.fill_missing_value(get_value(index), &mut skipped_count);
            *value = filled.map_err(|cause| (RecordField::Value(index), cause))?;
        }
        let label = label.map_err(|cause| (RecordField::Group, cause))?;

        let digests = options.hash.map(|hash| {
            let keys = self.keys.iter().enumerate();
            Vec::from_iter(
                keys.map(|(index, key)| hash.hash_items(options.get_key_schema(index), key)),
            )
        });
        let keys =
            Vec::from_iter(digests.as_ref().unwrap_or(&self.keys).iter().map(Items::as_bytes));
        self.builder.push_row(&keys, &self.values, label).map_err(|error| match error {
            RecordError::KeyTooLong { max_bytes } => {
                (RecordField::Key(0), EntryError::TooLong { max_bytes })
            }
            RecordError::TooManyGroups => (RecordField::Group, EntryError::TooManyGroups),
            _ => (RecordField::Group, EntryError::InvalidLabel),
        })?;
        self.field_bytes += keys.iter().map(|key| 2 * key.len()).sum::<usize>()
            + (keys.len() + self.values.len()) * FIELD_OVERHEAD_BYTES;
        Ok(skipped_count)
    }

    /// Merges the repeated rows, and reclassifies them in `statistics`.
    pub fn finish(self, statistics: &mut [ReadStatistics]) -> Result<RecordTable, FileError> {
        let (set, record_indices) = self.builder.finish().or(Err(FileError::SumOverflow))?;
        let (mut is_seen, mut rows) = (vec![false; set.len()], record_indices.iter());
        for file in statistics {
            let records = rows.by_ref().take(file.accepted_count as usize);
            let repeats = records.filter(|&&record| std::mem::replace(&mut is_seen[record], true));
            file.duplicate_count = repeats.count() as u64;
            file.accepted_count -= file.duplicate_count;
        }
        for column in 0..set.value_count() {
            let values =
                Vec::from_iter((0..set.len()).map(|record| set.get_values(record)[column]));
            SumBounds::from_values(&values).check_overflow()?;
        }
        Ok(RecordTable { set, record_indices, rows: self.rows })
    }
}
