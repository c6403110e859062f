//! Sorted items in memory or in spill files, and a cursor over them.

use std::io;
use std::thread::Scope;

use crate::files::rows::Tables;
use crate::items::compare;
use crate::{AnyList, Batch, ItemSet, Items, LargeSet, List, Schema};

/// Sorted items of any size, with their rows if they were read from tables.
///
/// A reference to an [`ItemSet`], [`Batch`], [`LargeSet`], [`List`] or [`AnyList`] converts to this.
#[derive(Clone, Copy)]
pub struct SortedItems<'a> {
    storage: Storage<'a>,
    tables: Option<&'a Tables>,
}

#[derive(Clone, Copy)]
enum Storage<'a> {
    Memory(BatchView<'a>),
    Spilled(&'a LargeSet),
}

/// A borrowed [`Batch`].
#[derive(Clone, Copy)]
pub(crate) struct BatchView<'a> {
    pub items: &'a ItemSet,
    pub values: Option<&'a [i64]>,
    pub payload: Option<&'a Items>,
}

impl<'a> From<&'a Batch> for BatchView<'a> {
    fn from(Batch { items, values, payload }: &'a Batch) -> Self {
        Self { items, values: values.as_deref(), payload: payload.as_ref() }
    }
}

impl<'a> From<&'a Batch> for SortedItems<'a> {
    fn from(batch: &'a Batch) -> Self {
        Self { storage: Storage::Memory(batch.into()), tables: None }
    }
}

impl<'a> From<&'a ItemSet> for SortedItems<'a> {
    fn from(set: &'a ItemSet) -> Self {
        Self {
            storage: Storage::Memory(BatchView { items: set, values: None, payload: None }),
            tables: None,
        }
    }
}

impl<'a> From<&'a LargeSet> for SortedItems<'a> {
    fn from(set: &'a LargeSet) -> Self {
        Self { storage: Storage::Spilled(set), tables: None }
    }
}

impl<'a> From<&'a List> for SortedItems<'a> {
    fn from(list: &'a List) -> Self {
        let batch = BatchView {
            items: &list.set,
            values: list.values.as_deref(),
            payload: list.rows.as_ref(),
        };
        Self { storage: Storage::Memory(batch), tables: Some(&list.tables) }
    }
}

impl<'a> From<&'a AnyList> for SortedItems<'a> {
    fn from(list: &'a AnyList) -> Self {
        match list {
            AnyList::Memory(list) => list.into(),
            AnyList::Large(list) => {
                Self { storage: Storage::Spilled(&list.set), tables: Some(&list.tables) }
            }
        }
    }
}

impl<'a> SortedItems<'a> {
    /// What the items are.
    pub fn schema(self) -> Schema {
        match self.storage {
            Storage::Memory(batch) => batch.items.schema(),
            Storage::Spilled(set) => set.schema(),
        }
    }

    /// The tables whose rows were kept, if any.
    pub(super) fn get_tables(self) -> Option<&'a Tables> {
        self.tables.filter(|tables| !tables.is_empty())
    }

    /// Calls `visit` with each batch, in order.
    pub(crate) fn visit_batches(
        self,
        mut visit: impl FnMut(BatchView) -> io::Result<()>,
    ) -> io::Result<()> {
        match self.storage {
            Storage::Memory(batch) => visit(batch),
            Storage::Spilled(set) => std::thread::scope(|scope| {
                set.batches_ahead(scope)
                    .try_for_each(|batch| batch.and_then(|batch| visit((&batch).into())))
            }),
        }
    }
}

/// An index into [`SortedItems`] that only moves forward.
pub(super) struct Cursor<'a> {
    source: CursorSource<'a>,
    next_index: usize,
}

enum CursorSource<'a> {
    Memory(&'a ItemSet, Option<&'a Items>),
    Spilled(Batch, Box<dyn Iterator<Item = io::Result<Batch>> + 'a>),
}

impl<'a> Cursor<'a> {
    pub fn new(items: SortedItems<'a>, scope: &'a Scope<'a, '_>) -> Self {
        let source = match items.storage {
            Storage::Memory(batch) => CursorSource::Memory(batch.items, batch.payload),
            Storage::Spilled(set) => {
                CursorSource::Spilled(ItemSet::empty(set.schema()).into(), set.batches_ahead(scope))
            }
        };
        Self { source, next_index: 0 }
    }

    #[inline]
    fn get_batch(&self) -> (&Items, Option<&Items>) {
        match &self.source {
            CursorSource::Memory(set, payload) => (set, *payload),
            CursorSource::Spilled(batch, _) => (&batch.items, batch.payload.as_ref()),
        }
    }

    /// Calls `visit` with each item before `bound`, or with all that remain. If `bound` itself is
    /// an item, moves past it and returns its payload.
    #[inline]
    pub fn advance(
        &mut self,
        bound: Option<&[u8]>,
        mut visit: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<Option<&[u8]>> {
        'batches: loop {
            let items = self.get_batch().0;
            for index in self.next_index..items.len() {
                let item = items.get(index);
                match bound.map(|bound| compare(item, bound)).filter(|order| order.is_ge()) {
                    None => visit(item)?,
                    Some(order) if order.is_eq() => {
                        self.next_index = index + 1;
                        break 'batches;
                    }
                    Some(_) => {
                        self.next_index = index;
                        return Ok(None);
                    }
                }
            }
            self.next_index = items.len();
            let CursorSource::Spilled(batch, rest) = &mut self.source else { return Ok(None) };
            let Some(next) = rest.next() else { return Ok(None) };
            (*batch, self.next_index) = (next?, 0);
        }
        Ok(Some(self.get_batch().1.map_or(&[], |rows| rows.get(self.next_index - 1))))
    }

    /// Skips the items before `item`, and returns its payload if it is present.
    #[inline]
    pub fn seek(&mut self, item: &[u8]) -> io::Result<Option<&[u8]>> {
        self.advance(Some(item), |_| Ok(()))
    }

    /// Like [`seek`](Self::seek), but does not move past `item`.
    pub fn contains(&mut self, item: &[u8]) -> io::Result<bool> {
        let is_present = self.seek(item)?.is_some();
        self.next_index -= usize::from(is_present);
        Ok(is_present)
    }
}
