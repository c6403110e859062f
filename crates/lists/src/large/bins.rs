//! Partitioning a set that does not fit in memory.

use std::io;

use super::batch::Batch;
use super::columns::Columns;
use super::spill::{SpillContext, SpillStore};
use crate::schema::Schema;

/// The total size of the bins' buffers, for up to 2,048 bins.
const BUFFER_BYTES: usize = 8 << 20;
/// The minimum and maximum size of one write.
const RECORD_BYTES: (usize, usize) = (4 << 10, 64 << 10);

/// Items partitioned into bins, each of which can be loaded alone.
pub struct Bins {
    schema: Schema,
    store: SpillStore,
    bins: Vec<Bin>,
    record_bytes: usize,
    encoded: Vec<u8>,
}

#[derive(Clone)]
struct Bin {
    records: Vec<usize>,
    /// The number of items in `records`.
    written: usize,
    buffer: Columns,
}

impl Bins {
    /// `count` empty bins.
    pub fn new(schema: impl Into<Schema>, count: usize, spill: &SpillContext) -> Self {
        let schema = schema.into();
        let bin = Bin { records: Vec::new(), written: 0, buffer: Columns::new(schema.width()) };
        let share = BUFFER_BYTES / count.next_power_of_two();
        let record_bytes = share.clamp(RECORD_BYTES.0, RECORD_BYTES.1);
        let (store, bins) = (SpillStore::new(spill), vec![bin; count]);
        Self { schema, store, bins, record_bytes, encoded: Vec::new() }
    }

    /// The number of bins.
    pub fn bin_count(&self) -> usize {
        self.bins.len()
    }

    /// How many items were put in `bin`, repeats included.
    pub fn len(&self, bin: usize) -> usize {
        self.bins[bin].written + self.bins[bin].buffer.len()
    }

    /// Puts each item of `batch` in its bin. Panics unless each has one.
    pub fn push(&mut self, batch: &Batch, bin_of_each_item: &[u32]) -> io::Result<()> {
        assert_eq!(batch.items.schema(), self.schema, "a batch of another schema");
        assert_eq!(batch.len(), bin_of_each_item.len(), "a bin for each item");
        let view = batch.view();
        // Empty bins too have the columns that the others have.
        let first = &self.bins[0].buffer;
        if view.values.is_some() && first.values.is_none()
            || view.payload.is_some() && first.payload.is_none()
        {
            self.bins.iter_mut().for_each(|bin| bin.buffer.extend(view, 0..0));
        }
        let has_only_items = self.bins[0].buffer.has_only_items();
        for (index, &bin) in bin_of_each_item.iter().enumerate() {
            let Bin { records, written, buffer } = &mut self.bins[bin as usize];
            let buffered_bytes = if has_only_items {
                buffer.items.push(view.items.get(index));
                buffer.items.as_bytes().len()
            } else {
                buffer.extend(view, index..index + 1);
                buffer.memory_bytes()
            };
            if buffered_bytes >= self.record_bytes {
                buffer.view().encode(0..buffer.len(), &mut self.encoded);
                records.push(self.store.push(&[&self.encoded])?);
                *written += buffer.len();
                buffer.clear();
            }
        }
        Ok(())
    }

    /// The items of `bin`, with repeats merged. Items that were pushed in order need no sorting.
    pub fn load(&self, bin: usize) -> io::Result<Batch> {
        let mut columns = Columns::new(self.schema.width());
        columns.items.reserve(self.len(bin));
        let Bin { records, buffer, .. } = &self.bins[bin];
        records.iter().try_for_each(|&record| {
            self.store.visit_record(record, |bytes| columns.decode(bytes))?
        })?;
        columns.extend(buffer.view(), 0..buffer.len());
        columns.sort(&mut Vec::new())?;
        Ok(columns.into_batch(self.schema))
    }
}
