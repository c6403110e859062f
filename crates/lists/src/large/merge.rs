//! A k-way merge of sorted runs, in batches of bounded size.

use std::io;
use std::ops::Range;

use super::columns::{Columns, View};
use super::spill::SpillStore;
use crate::items::Width;

/// Consecutive non-empty records of a store, whose items ascend throughout.
#[derive(Clone)]
pub(super) struct Run {
    pub records: Range<usize>,
    /// The memory that its largest record takes when decoded.
    pub max_record_bytes: usize,
}

/// The optional columns that a merge returns. Values are always returned.
#[derive(Clone, Copy)]
pub(super) struct Projection {
    pub payload: bool,
    pub origins: bool,
}

/// The merged items of some runs, in batches of at most one record from each.
pub(super) struct Merge<'a> {
    store: &'a SpillStore,
    width: Width,
    cursors: Vec<RunCursor>,
    scratch: Vec<u8>,
    projection: Projection,
}

struct RunCursor {
    unread: Range<usize>,
    record: Columns,
    /// The index of the first item of `record` that has not been merged.
    next: usize,
}

impl<'a> Merge<'a> {
    pub fn new(store: &'a SpillStore, width: Width, runs: &[Run], projection: Projection) -> Self {
        let open = |run: &Run| RunCursor {
            unread: run.records.clone(),
            record: Columns::new(width),
            next: 0,
        };
        let cursors = runs.iter().map(open).collect();
        Self { store, width, cursors, scratch: Vec::new(), projection }
    }

    fn merge_batch(&mut self) -> io::Result<Option<Columns>> {
        self.cursors
            .retain(|cursor| cursor.next < cursor.record.len() || !cursor.unread.is_empty());
        for cursor in self.cursors.iter_mut().filter(|cursor| cursor.next == cursor.record.len()) {
            cursor.record.clear();
            self.store.visit_record(cursor.unread.start, |bytes| cursor.record.decode(bytes))??;
            (cursor.next, cursor.unread.start) = (0, cursor.unread.start + 1);
        }
        // Every item up to the lowest of the records' last items is in memory.
        let last_items = self.cursors.iter().filter_map(|run| run.record.items.iter().next_back());
        let Some(bound) = last_items.min().map(<[u8]>::to_vec) else { return Ok(None) };
        let mut merged = Columns::new(self.width);
        for cursor in &mut self.cursors {
            let end = cursor.record.items.search(&bound).map_or_else(|end| end, |index| index + 1);
            let view = cursor.record.view();
            let payload = view.payload.filter(|_| self.projection.payload);
            let origins = view.origins.filter(|_| self.projection.origins);
            merged.extend(View { payload, origins, ..view }, cursor.next..end);
            cursor.next = end;
        }
        // A radix sort of the batch is faster than a heap that compares each item.
        merged.sort(&mut self.scratch)?;
        Ok(Some(merged))
    }
}

impl Iterator for Merge<'_> {
    type Item = io::Result<Columns>;

    fn next(&mut self) -> Option<Self::Item> {
        self.merge_batch().inspect_err(|_| self.cursors.clear()).transpose()
    }
}
