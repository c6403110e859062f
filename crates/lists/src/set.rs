//! Sorted sets of canonical items.

use std::cmp::Ordering;
use std::ops::Deref;

use crate::error::BadEntry;
use crate::items::{Items, compare};
use crate::kind::Kind;
use crate::message::quote_excerpt;
use crate::schema::Schema;
use crate::sort;

/// Distinct items of one [`Schema`], in byte order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ItemSet {
    schema: Schema,
    items: Items,
}

impl ItemSet {
    /// Sorts `items` and drops repeats. They must be canonical: see [`Schema::is_canonical`].
    ///
    /// Panics if their width is not the schema's.
    pub fn new(schema: impl Into<Schema>, mut items: Items) -> Self {
        sort::sort_distinct(&mut items, &mut Vec::new());
        Self::from_sorted(schema.into(), items)
    }

    /// Like [`new`](Self::new), and also gives the position in the set of each of `items`.
    pub fn with_positions(schema: impl Into<Schema>, items: &Items) -> (Self, Vec<usize>) {
        let mut positions = vec![0; items.len()];
        let sorted =
            sort::sort_distinct_by_index(items, |index, position| positions[index] = position);
        (Self::from_sorted(schema.into(), sorted), positions)
    }

    /// The set without items.
    pub fn empty(schema: impl Into<Schema>) -> Self {
        let schema = schema.into();
        Self { schema, items: Items::new(schema.width()) }
    }

    pub(crate) fn from_sorted(schema: Schema, items: Items) -> Self {
        assert_eq!(schema.width(), items.width(), "items of another width than their schema's");
        Self { schema, items }
    }

    /// The set of these entries, or the first that is not of `kind`.
    pub fn parse<S: AsRef<str>>(
        kind: Kind,
        entries: impl IntoIterator<Item = S>,
    ) -> Result<Self, BadEntry> {
        let mut items = Items::new(kind.width());
        for (index, entry) in entries.into_iter().enumerate() {
            let entry = entry.as_ref();
            let bad = |cause| BadEntry { index, text: quote_excerpt(entry), cause };
            kind.parse_into(entry, &mut items).map_err(bad)?;
        }
        Ok(Self::new(kind, items))
    }

    /// What the items are.
    pub fn schema(&self) -> Schema {
        self.schema
    }

    /// The kind of the items.
    pub fn kind(&self) -> Kind {
        self.schema.kind
    }

    /// The items, without a copy.
    pub fn into_items(self) -> Items {
        self.items
    }

    /// Each item as text.
    pub fn to_strings(&self) -> Vec<String> {
        self.iter().map(|item| self.schema.render(item)).collect()
    }

    /// The index of `item` in the set.
    pub fn position(&self, item: &[u8]) -> Option<usize> {
        self.search(item).ok()
    }

    /// Whether `item` is in the set.
    pub fn contains(&self, item: &[u8]) -> bool {
        self.position(item).is_some()
    }

    /// The items that `keep`, called on each in order, accepts.
    pub fn filter(&self, mut keep: impl FnMut(&[u8]) -> bool) -> Self {
        let mut kept = Self::empty(self.schema);
        kept.items.extend(self.iter().filter(|item| keep(item)));
        kept
    }

    /// The items of either set. Panics if the schemas differ.
    pub fn union(&self, other: &Self) -> Self {
        self.merge(other, |_| true)
    }

    /// The items of both sets. Panics if the schemas differ.
    pub fn intersection(&self, other: &Self) -> Self {
        self.merge(other, Ordering::is_eq)
    }

    /// The items that `other` lacks. Panics if the schemas differ.
    pub fn difference(&self, other: &Self) -> Self {
        self.merge(other, Ordering::is_lt)
    }

    /// Walks both sets; `keep` sees `Less` for an item of `self` alone, `Greater` for `other`'s.
    fn merge(&self, other: &Self, keep: impl Fn(Ordering) -> bool) -> Self {
        assert_eq!(self.schema, other.schema, "sets of different schemas");
        let (our_len, their_len) = (self.len(), other.len());
        let bytes = self.as_bytes().len() + other.as_bytes().len();
        let mut items = Items::with_capacity(self.width(), our_len + their_len, bytes);
        let (mut ours, mut theirs) = (0, 0);
        while ours < our_len && theirs < their_len {
            let (our_item, their_item) = (self.get(ours), other.get(theirs));
            let order = compare(our_item, their_item);
            if keep(order) {
                items.push(std::hint::select_unpredictable(order.is_le(), our_item, their_item));
            }
            ours += usize::from(order.is_le());
            theirs += usize::from(order.is_ge());
        }
        if keep(Ordering::Less) {
            items.extend((ours..our_len).map(|index| self.get(index)));
        }
        if keep(Ordering::Greater) {
            items.extend((theirs..their_len).map(|index| other.get(index)));
        }
        Self { schema: self.schema, items }
    }
}

impl Deref for ItemSet {
    type Target = Items;

    fn deref(&self) -> &Items {
        &self.items
    }
}
