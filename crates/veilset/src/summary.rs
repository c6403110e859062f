//! The statistics of a list that validation and padding need.

use std::io;

use serde::{Deserialize, Serialize};
use veilset_lists::{ItemSet, RecordSet, Schema, SumBounds, Width};

use crate::encoding;
use crate::input::{BatchSource, MemoryList};
use crate::lengths::{LengthHistogram, LengthSampler};

/// Secret statistics of a list. Those of disjoint parts can be [merged](Self::merge).
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ListSummary {
    pub(crate) item_count: usize,
    pub(crate) has_values: bool,
    /// The total length of the items.
    pub(crate) item_bytes: usize,
    pub(crate) max_item_bytes: usize,
    /// The chunks that the items fill in an envelope.
    pub(crate) chunk_count: usize,
    lengths: LengthHistogram,
    /// Whether an address or a network is not IPv4.
    pub(crate) has_ipv6: bool,
    pub(crate) max_magnitude: u64,
    #[serde(with = "SumBoundsFields")]
    pub(crate) sum_bounds: SumBounds,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "SumBounds")]
struct SumBoundsFields {
    lowest: i128,
    highest: i128,
}

/// IPv4 is one range of the items' order, so the first item and the last decide.
fn has_ipv6(items: &ItemSet) -> bool {
    let prefix = encoding::get_omitted_prefix(items.schema(), true);
    items.iter().take(1).chain(items.iter().next_back()).any(|item| !item.starts_with(prefix))
}

impl ListSummary {
    /// Reads `source` once, unless its item count says everything.
    pub fn from_source(source: &dyn BatchSource) -> io::Result<Self> {
        let (item_count, has_values) = (source.item_count(), source.has_values());
        if let Some(list) = source.as_memory() {
            return Ok(Self::from_list(list));
        }
        let must_read = has_values || encoding::has_addresses(source.schema());
        if let (Width::Fixed(width), false) = (source.schema().width(), must_read) {
            let item_bytes = item_count * width;
            return Ok(Self { item_count, item_bytes, max_item_bytes: width, ..Self::default() });
        }
        source.read_batches().try_fold(Self { has_values, ..Self::default() }, |summary, batch| {
            Ok(summary.merge(Self::from_source(&batch?)?))
        })
    }

    fn from_list(MemoryList { items, values }: MemoryList) -> Self {
        let mut lengths = LengthHistogram::default();
        let (max_item_bytes, chunk_count) = match items.width() {
            Width::Fixed(width) => (width, 0),
            Width::Variable { .. } => {
                items.iter().for_each(|item| lengths.add_length(item.len()));
                let max_item_bytes = items.iter().map(<[u8]>::len).max().unwrap_or(0);
                (max_item_bytes, encoding::count_all_chunks(items.schema(), items))
            }
        };
        Self {
            item_count: items.len(),
            has_values: values.is_some(),
            item_bytes: items.as_bytes().len(),
            max_item_bytes,
            chunk_count,
            lengths,
            has_ipv6: has_ipv6(items),
            max_magnitude: values
                .unwrap_or_default()
                .iter()
                .map(|value| value.unsigned_abs())
                .max()
                .unwrap_or(0),
            sum_bounds: SumBounds::from_values(values.unwrap_or_default()),
        }
    }

    /// Counts the records, and bounds the sums of every value column.
    pub(crate) fn from_records(records: &RecordSet) -> Self {
        let keys = Self::from_list(MemoryList { items: records.keys(), values: None });
        let item_bytes = keys.item_bytes.checked_div(keys.item_count).unwrap_or(0) * records.len();
        let mut summary = Self {
            item_count: records.len(),
            item_bytes,
            has_values: records.value_count() > 0,
            ..keys
        };
        for column in 0..records.value_count() {
            let values =
                Vec::from_iter((0..records.len()).map(|record| records.get_values(record)[column]));
            let SumBounds { lowest, highest } = SumBounds::from_values(&values);
            summary.sum_bounds.lowest = summary.sum_bounds.lowest.min(lowest);
            summary.sum_bounds.highest = summary.sum_bounds.highest.max(highest);
            summary.max_magnitude = values
                .iter()
                .map(|value| value.unsigned_abs())
                .fold(summary.max_magnitude, u64::max);
        }
        summary
    }

    /// The summary of the union of two disjoint lists.
    pub fn merge(self, other: Self) -> Self {
        Self {
            item_count: self.item_count + other.item_count,
            has_values: self.has_values || other.has_values,
            item_bytes: self.item_bytes + other.item_bytes,
            max_item_bytes: self.max_item_bytes.max(other.max_item_bytes),
            chunk_count: self.chunk_count + other.chunk_count,
            lengths: self.lengths.merge(other.lengths),
            has_ipv6: self.has_ipv6 || other.has_ipv6,
            max_magnitude: self.max_magnitude.max(other.max_magnitude),
            sum_bounds: self.sum_bounds.merge(other.sum_bounds),
        }
    }

    /// The number of distinct items.
    pub fn item_count(&self) -> usize {
        self.item_count
    }

    /// A sampler of lengths like those of the items.
    pub(crate) fn create_length_sampler(&self, schema: Schema) -> LengthSampler {
        self.lengths.create_sampler(self.get_mean_length(schema))
    }

    /// The true mean length, or a typical one for `schema` if the list is empty.
    pub(crate) fn get_mean_length(&self, schema: Schema) -> usize {
        match schema.width() {
            Width::Fixed(width) => width,
            Width::Variable { .. } => {
                let typical_length = encoding::get_default_mean(schema) / 2;
                self.item_bytes.checked_div(self.item_count).unwrap_or(typical_length)
            }
        }
    }
}
