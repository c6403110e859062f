//! Sorting a set that does not fit in memory.

use std::{fmt, io};

use super::ahead::read_ahead;
use super::batch::Batch;
use super::columns::View;
use super::merge::{Merge, Projection, Run};
use super::spill::{SpillContext, SpillStore};
use crate::schema::Schema;
use crate::sum_bounds::SumBounds;

/// About how much of a run is written, and later held in memory, at once.
const RECORD_BYTES: usize = 32 << 10;
/// The most memory for one record of each run in a merge. It limits the merge's fan-in.
const MERGE_BYTES: usize = 8 << 20;

/// Makes a [`LargeSet`] of batches that come in any order.
///
/// The values of a repeated item add up, and its payloads join in the order of pushing.
pub struct ExternalSorter {
    set: LargeSet,
    /// The last item of the last run.
    last: Vec<u8>,
    encoded: Vec<u8>,
}

impl ExternalSorter {
    /// A sorter without items.
    pub fn new(schema: impl Into<Schema>, spill: &SpillContext) -> Self {
        let set = LargeSet {
            schema: schema.into(),
            store: SpillStore::new(spill),
            runs: Vec::new(),
            len: 0,
            item_bytes: 0,
            has_values: false,
        };
        Self { set, last: Vec::new(), encoded: Vec::new() }
    }

    /// Adds the items of `batch`. Panics if its schema differs.
    pub fn push(&mut self, batch: Batch) -> io::Result<()> {
        assert_eq!(batch.items.schema(), self.set.schema, "a batch of another schema");
        self.push_sorted(batch.view())
    }

    /// Counts the distinct items. Fails with [`SumOverflow`](crate::SumOverflow) if a sum of some values would overflow.
    pub fn finish(self) -> io::Result<LargeSet> {
        self.finish_with(|_| {})
    }

    /// Like [`finish`](Self::finish), without a pass over the items, if none was pushed twice.
    pub fn finish_distinct(self) -> io::Result<LargeSet> {
        let LargeSet { runs, has_values, .. } = &self.set;
        if *has_values || count_mergeable_runs(runs) < runs.len() {
            self.finish()
        } else {
            Ok(self.set)
        }
    }

    pub(crate) fn push_sorted(&mut self, view: View) -> io::Result<()> {
        let LargeSet { store, runs, has_values, len, item_bytes, .. } = &mut self.set;
        *len += view.items.len();
        *item_bytes += view.items.as_bytes().len() as u64;
        *has_values |= view.values.is_some();
        let Some(last) = view.items.iter().next_back() else { return Ok(()) };
        if runs.is_empty() || view.items.get(0) <= &self.last[..] {
            runs.push(Run { records: store.len()..store.len(), max_record_bytes: RECORD_BYTES });
        }
        last.clone_into(&mut self.last);
        let (mut start, len) = (0, view.items.len());
        while start < len {
            let end = view.find_end(start, RECORD_BYTES);
            view.encode(start..end, &mut self.encoded);
            let run = runs.last_mut().expect("a run was started above");
            run.records.end = store.push(&[&self.encoded])? + 1;
            run.max_record_bytes = run.max_record_bytes.max(view.memory_bytes(start..end));
            start = end;
        }
        Ok(())
    }

    /// Like [`finish`](Self::finish), and passes all items to `inspect` in order.
    pub(crate) fn finish_with(self, mut inspect: impl FnMut(View)) -> io::Result<LargeSet> {
        let mut set = self.set;
        while count_mergeable_runs(&set.runs) < set.runs.len() {
            let mut fewer = Self::new(set.schema, set.store.spill());
            let mut rest = &set.runs[..];
            while let Some(runs @ [_, ..]) = rest.split_off(..count_mergeable_runs(rest)) {
                set.merge(runs).try_for_each(|merged| fewer.push_sorted(merged?.view()))?;
            }
            set = LargeSet { has_values: set.has_values, ..fewer.set };
        }
        let (mut len, mut item_bytes, mut bounds) = (0, 0, SumBounds::default());
        for merged in set.merge(&set.runs) {
            let merged = merged?;
            len += merged.len();
            item_bytes += merged.items.as_bytes().len() as u64;
            bounds =
                bounds.merge(SumBounds::from_values(merged.values.as_deref().unwrap_or_default()));
            inspect(merged.view());
        }
        bounds.check_overflow()?;
        Ok(LargeSet { len, item_bytes, ..set })
    }
}

/// How many of the first `runs` can be merged within [`MERGE_BYTES`]; at least two, if they exist.
fn count_mergeable_runs(runs: &[Run]) -> usize {
    let mut total_bytes = 0;
    let fitting = runs.iter().take_while(|run| {
        total_bytes += run.max_record_bytes;
        total_bytes <= MERGE_BYTES
    });
    fitting.count().max(2).min(runs.len())
}

/// Distinct items of one [`Schema`] that need not fit in memory, made by a [`ExternalSorter`].
///
/// It is kept as sorted runs and merged on each reading, which is quicker than writing it again.
pub struct LargeSet {
    schema: Schema,
    store: SpillStore,
    runs: Vec<Run>,
    len: usize,
    item_bytes: u64,
    has_values: bool,
}

impl LargeSet {
    /// What the items are.
    pub fn schema(&self) -> Schema {
        self.schema
    }

    /// The number of distinct items.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The length of all distinct items together.
    pub fn item_bytes(&self) -> u64 {
        self.item_bytes
    }

    /// Whether the items have values. No sum of some of them overflows.
    pub fn has_values(&self) -> bool {
        self.has_values
    }

    /// All items in order, in batches that are never empty and take about 8 MiB at most.
    pub fn batches(&self) -> impl Iterator<Item = io::Result<Batch>> + Send {
        self.merge_batches(true)
    }

    /// Like [`batches`](Self::batches), without payloads.
    pub fn key_batches(&self) -> impl Iterator<Item = io::Result<Batch>> + Send {
        self.merge_batches(false)
    }

    fn merge_batches(&self, payload: bool) -> impl Iterator<Item = io::Result<Batch>> + Send {
        Merge::new(
            &self.store,
            self.schema.width(),
            &self.runs,
            Projection { payload, origins: false },
        )
        .map(|merged| {
            let mut batch = merged?.into_batch(self.schema);
            if self.has_values && batch.values.is_none() {
                batch.values = Some(vec![0; batch.len()]);
            }
            Ok(batch)
        })
    }

    /// [`batches`](Self::batches), merged on another thread unless memory is short.
    pub fn batches_ahead<'a>(
        &'a self,
        scope: &'a std::thread::Scope<'a, '_>,
    ) -> Box<dyn Iterator<Item = io::Result<Batch>> + 'a> {
        let has_spare_memory = self.store.spill().budget() >= 8 * MERGE_BYTES;
        read_ahead(scope, self.batches(), has_spare_memory)
    }

    fn merge(&self, runs: &[Run]) -> Merge<'_> {
        Merge::new(
            &self.store,
            self.schema.width(),
            runs,
            Projection { payload: true, origins: true },
        )
    }
}

impl fmt::Debug for LargeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} items in {} runs", self.len, self.runs.len())
    }
}
