//! Table rows with several keys, several values or a group, for matching customer records.

use std::collections::BTreeMap;
use std::fmt;

use crate::canonical::text;
use crate::items::Items;
use crate::kind::Kind;
use crate::limits::{MAX_GROUPS, MAX_LABEL_BYTES, MAX_RECORD_COLUMNS};
use crate::schema::Schema;
use crate::set::ItemSet;

/// Stands for an empty key cell.
const NO_KEY: u32 = u32::MAX;

/// The key columns of a [`RecordSet`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RecordKeys {
    /// One key, as in an ordinary list.
    Single(Schema),
    /// A column for each kind. A record matches if any of its keys does; columns of one kind match
    /// each other.
    Any(Vec<Kind>),
}

/// Why rows do not make a [`RecordSet`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains it")]
pub enum RecordError {
    #[error("a record has from 1 to {MAX_RECORD_COLUMNS} key columns, and at most as many values")]
    ColumnCount,
    #[error("the table has more than {MAX_GROUPS} groups")]
    TooManyGroups,
    #[error("a group label has a control character or more than {MAX_LABEL_BYTES} bytes")]
    InvalidLabel,
    #[error("a key is longer than {max_bytes} bytes")]
    KeyTooLong { max_bytes: usize },
    #[error("the values of a repeated record add up to more than a signed 64-bit number holds")]
    ValueOverflow,
}

/// Whether `label` can name a group. The empty label can.
pub fn is_valid_label(label: &str) -> bool {
    label.len() <= MAX_LABEL_BYTES && !label.contains(char::is_control)
}

/// Distinct records. Rows with the same keys and the same group are one record, whose values are
/// their sums.
pub struct RecordSet {
    layout: RecordKeys,
    keys: ItemSet,
    /// For each record, the index in `keys` for each key column, and then its group.
    fields: Vec<u32>,
    value_count: usize,
    values: Vec<i64>,
    labels: Option<Vec<String>>,
}

/// Collects the rows of a [`RecordSet`].
pub struct RecordSetBuilder {
    layout: RecordKeys,
    keys: Items,
    fields: Vec<u32>,
    value_count: usize,
    values: Vec<i64>,
    groups: Option<BTreeMap<String, u32>>,
}

impl RecordKeys {
    /// The number of keys in a record.
    pub fn key_count(&self) -> usize {
        if let Self::Any(kinds) = self { kinds.len() } else { 1 }
    }

    /// With several kinds, a key is stored as text that starts with its kind's name.
    fn get_stored_schema(&self) -> Schema {
        if let Self::Single(schema) = self { *schema } else { Kind::Text.into() }
    }
}

impl RecordSetBuilder {
    /// A builder for rows with `value_count` values, and with a group if `is_grouped`.
    pub fn new(
        layout: RecordKeys,
        value_count: usize,
        is_grouped: bool,
    ) -> Result<Self, RecordError> {
        if !(1..=MAX_RECORD_COLUMNS).contains(&layout.key_count())
            || value_count > MAX_RECORD_COLUMNS
        {
            return Err(RecordError::ColumnCount);
        }
        let (keys, groups) =
            (Items::new(layout.get_stored_schema().width()), is_grouped.then(BTreeMap::new));
        Ok(Self { layout, keys, fields: Vec::new(), value_count, values: Vec::new(), groups })
    }

    /// Adds a row. Each of `keys` is canonical, or empty to match nothing. `label` is ignored
    /// without groups. Panics if the number of keys or of values is not the builder's.
    pub fn push_row(
        &mut self,
        keys: &[&[u8]],
        values: &[i64],
        label: &str,
    ) -> Result<(), RecordError> {
        assert_eq!((keys.len(), values.len()), (self.layout.key_count(), self.value_count));
        let max_bytes = self.keys.width().max();
        if keys.iter().any(|key| key.len() > max_bytes) {
            return Err(RecordError::KeyTooLong { max_bytes });
        }
        let group = self.find_group(label)?;
        for (column, &key) in keys.iter().enumerate() {
            self.fields.push(if key.is_empty() { NO_KEY } else { self.keys.len() as u32 });
            match &self.layout {
                _ if key.is_empty() => {}
                RecordKeys::Single(_) => self.keys.push(key),
                RecordKeys::Any(kinds) => {
                    self.keys.push_joined([kinds[column].name().as_bytes(), b":", key])
                }
            }
        }
        self.fields.push(group);
        self.values.extend(values);
        Ok(())
    }

    fn find_group(&mut self, label: &str) -> Result<u32, RecordError> {
        let Some(groups) = &mut self.groups else { return Ok(0) };
        // Two spellings would split a group, and `min_overlap` could then withhold both parts.
        let label = &*text::parse(label).or(Err(RecordError::InvalidLabel))?;
        match (groups.get(label), groups.len()) {
            (Some(&group), _) => Ok(group),
            _ if !is_valid_label(label) => Err(RecordError::InvalidLabel),
            (_, MAX_GROUPS) => Err(RecordError::TooManyGroups),
            (_, group) => Ok(*groups.entry(label.to_owned()).or_insert(group as u32)),
        }
    }

    /// Returns the records, and for each row the index of its record.
    pub fn finish(mut self) -> Result<(RecordSet, Vec<usize>), RecordError> {
        let (keys, key_indices) =
            ItemSet::with_positions(self.layout.get_stored_schema(), &self.keys);
        let (field_count, value_count) = (self.layout.key_count() + 1, self.value_count);
        for row in self.fields.chunks_mut(field_count) {
            for key in row[..field_count - 1].iter_mut().filter(|key| **key != NO_KEY) {
                *key = key_indices[*key as usize] as u32;
            }
        }
        // The first key in the tuple settles most comparisons without a cache miss.
        let rows = self.fields.chunks(field_count).enumerate();
        let mut order = Vec::from_iter(rows.map(|(row, fields)| (fields[0], fields, row)));
        order.sort_unstable();

        let (mut fields, mut values, mut record_indices) =
            (Vec::new(), Vec::new(), vec![0; order.len()]);
        for (record, rows) in
            order.chunk_by(|left, right| (left.0, left.1) == (right.0, right.1)).enumerate()
        {
            fields.extend(rows[0].1);
            rows.iter().for_each(|row| record_indices[row.2] = record);
            for column in 0..value_count {
                let sum: i128 = rows
                    .iter()
                    .map(|row| i128::from(self.values[row.2 * value_count + column]))
                    .sum();
                values.push(sum.try_into().or(Err(RecordError::ValueOverflow))?);
            }
        }
        let labels = self.groups.map(|groups| {
            let mut labels = vec![String::new(); groups.len()];
            groups.into_iter().for_each(|(label, group)| labels[group as usize] = label);
            labels
        });
        Ok((
            RecordSet { layout: self.layout, keys, fields, value_count, values, labels },
            record_indices,
        ))
    }
}

impl RecordSet {
    /// The key columns.
    pub fn layout(&self) -> &RecordKeys {
        &self.layout
    }

    /// The distinct keys of all records. With [`RecordKeys::Any`] they are not canonical items.
    pub fn keys(&self) -> &ItemSet {
        &self.keys
    }

    /// The number of records.
    pub fn len(&self) -> usize {
        self.fields.len() / (self.layout.key_count() + 1)
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// The number of values in a record.
    pub fn value_count(&self) -> usize {
        self.value_count
    }

    /// The label of each group, if the records are grouped.
    pub fn labels(&self) -> Option<&[String]> {
        self.labels.as_deref()
    }

    /// The index in [`keys`](Self::keys) of the record's key in `column`, unless that is empty.
    pub fn get_key_index(&self, record: usize, column: usize) -> Option<u32> {
        Some(self.fields[record * (self.layout.key_count() + 1) + column])
            .filter(|&key| key != NO_KEY)
    }

    /// The index of the record's label, or 0 without groups.
    pub fn get_group(&self, record: usize) -> usize {
        self.fields[(record + 1) * (self.layout.key_count() + 1) - 1] as usize
    }

    /// The record's values.
    pub fn get_values(&self, record: usize) -> &[i64] {
        &self.values[record * self.value_count..][..self.value_count]
    }

    /// The records that have no key whose element of `is_removed` is set, without the keys and the
    /// groups that only the others have. Also returns each record's new index.
    pub fn remove_records_by_key(&self, is_removed: &[bool]) -> (Self, Vec<Option<usize>>) {
        const IS_SUBSET: &str = "a subset of valid, distinct records is valid";
        let builder =
            RecordSetBuilder::new(self.layout.clone(), self.value_count, self.labels.is_some());
        let (mut builder, mut kept_records) = (builder.expect(IS_SUBSET), Vec::new());
        for record in 0..self.len() {
            let get_key = |column| match (self.get_key_index(record, column), &self.layout) {
                (None, _) => Some(&[][..]),
                (Some(key), _) if is_removed[key as usize] => None,
                (Some(key), RecordKeys::Single(_)) => Some(self.keys.get(key as usize)),
                (Some(key), RecordKeys::Any(kinds)) => {
                    Some(&self.keys.get(key as usize)[kinds[column].name().len() + 1..])
                }
            };
            let keys: Option<Vec<_>> = (0..self.layout.key_count()).map(get_key).collect();
            let Some(keys) = keys else { continue };
            let label = self.labels().map_or("", |labels| &labels[self.get_group(record)]);
            builder.push_row(&keys, self.get_values(record), label).expect(IS_SUBSET);
            kept_records.push(record);
        }
        let (set, indices) = builder.finish().expect(IS_SUBSET);
        let mut new_indices = vec![None; self.len()];
        kept_records.into_iter().zip(indices).for_each(|(old, new)| new_indices[old] = Some(new));
        (set, new_indices)
    }
}

/// Shows the size only, since records are private.
impl fmt::Debug for RecordSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} records", self.len())
    }
}
