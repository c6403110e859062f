//! A part of a set that fits in memory.

use std::{fmt, io};

use super::columns::{Columns, PAYLOAD_WIDTH, View};
use crate::items::{Items, Width};
use crate::schema::Schema;
use crate::set::ItemSet;
use crate::sum_bounds::SumOverflow;

/// Sorted items, with an optional value and payload for each.
#[derive(Clone, PartialEq, Eq)]
pub struct Batch {
    /// The items.
    pub items: ItemSet,
    /// The value of each item.
    pub values: Option<Vec<i64>>,
    /// Bytes that go with each item, such as the holder's rows; best of width [`Batch::PAYLOAD_WIDTH`].
    pub payload: Option<Items>,
}

impl From<ItemSet> for Batch {
    fn from(items: ItemSet) -> Self {
        Self { items, values: None, payload: None }
    }
}

impl Batch {
    /// The width of every payload that this crate makes.
    pub const PAYLOAD_WIDTH: Width = PAYLOAD_WIDTH;

    /// Sorts canonical `items`. The values of a repeated item add up, and its payloads join in
    /// order. Panics unless all are of one length.
    pub fn from_unsorted(
        schema: impl Into<Schema>,
        items: Items,
        values: Option<Vec<i64>>,
        payload: Option<Items>,
    ) -> Result<Self, SumOverflow> {
        let mut columns = Columns { items, values, payload, origins: None };
        assert_aligned(columns.view());
        columns.sort(&mut Vec::new())?;
        Ok(columns.into_batch(schema.into()))
    }

    /// A copy of the items in `range`, with their values and payloads.
    pub fn from_range(
        items: &ItemSet,
        values: Option<&[i64]>,
        payload: Option<&Items>,
        range: std::ops::Range<usize>,
    ) -> Self {
        let mut copy = Columns::new(items.width());
        copy.extend(View { items, values, payload, origins: None }, range);
        copy.into_batch(items.schema())
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// The approximate memory that the items, values and payloads take.
    pub fn memory_bytes(&self) -> usize {
        self.view().memory_bytes(0..self.len())
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// The items at `indices`, which may come in any order. Panics if one is out of range.
    pub fn select(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        let mut indices = Vec::from_iter(indices);
        indices.sort_unstable();
        indices.dedup();
        let (view, mut chosen) = (self.view(), Columns::new(self.items.width()));
        chosen.extend(view, 0..0);
        indices.into_iter().for_each(|index| chosen.extend(view, index..index + 1));
        chosen.into_batch(self.items.schema())
    }

    /// The batch as bytes, for [`from_bytes`](Self::from_bytes) of the same version.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.view().encode(0..self.len(), &mut bytes);
        bytes
    }

    /// Undoes [`to_bytes`](Self::to_bytes). Not for a peer's bytes: the items are assumed to be
    /// canonical.
    pub fn from_bytes(schema: impl Into<Schema>, bytes: &[u8]) -> io::Result<Self> {
        let schema = schema.into();
        let mut columns = Columns::new(schema.width());
        columns.decode(bytes)?;
        columns.sort(&mut Vec::new())?;
        Ok(columns.into_batch(schema))
    }

    pub(crate) fn view(&self) -> View<'_> {
        let (values, payload) = (self.values.as_deref(), self.payload.as_ref());
        let view = View { items: &self.items, values, payload, origins: None };
        assert_aligned(view);
        view
    }
}

impl Columns {
    /// The items must be sorted and distinct.
    pub fn into_batch(self, schema: Schema) -> Batch {
        let items = ItemSet::from_sorted(schema, self.items);
        Batch { items, values: self.values, payload: self.payload }
    }
}

fn assert_aligned(view: View) {
    let lens = [view.values.map(<[_]>::len), view.payload.map(Items::len)];
    assert!(lens.iter().flatten().all(|&len| len == view.items.len()), "one for each item");
}

/// Shows no values: they are private.
impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("items", &self.items).finish_non_exhaustive()
    }
}
