//! Where a party's items come from.

use std::borrow::Cow;
use std::io;

use veilset_lists::{Batch, ItemSet, Items, LargeSet, RecordSet, Schema};

/// Items in one batch of an in-memory list, so that the list is never copied whole.
pub(crate) const BATCH_ITEMS: usize = 1 << 17;

/// Ascending batches of a list.
pub type Batches<'a> = Box<dyn Iterator<Item = io::Result<Batch>> + Send + 'a>;

/// A set of distinct canonical items, in memory or not, with optional values.
pub trait BatchSource: Sync {
    /// The schema of the items.
    fn schema(&self) -> Schema;

    /// The number of distinct items.
    fn item_count(&self) -> usize;

    /// Whether each item has a value, for `sum` or `shares`.
    fn has_values(&self) -> bool;

    /// The whole list, if it is in memory. Any other list runs in shards.
    fn as_memory(&self) -> Option<MemoryList<'_>>;

    /// The list as records, if it is one. A job then uses these, and none of the items.
    fn as_records(&self) -> Option<&RecordSet> {
        None
    }

    /// All items and values in ascending order, in batches of bounded size. Every call yields the same items.
    fn read_batches(&self) -> Batches<'_>;
}

/// A list in memory.
#[derive(Clone, Copy, Debug)]
pub struct MemoryList<'a> {
    /// The items.
    pub items: &'a ItemSet,
    /// The value of each item, in the set's order.
    pub values: Option<&'a [i64]>,
}

impl<'a> MemoryList<'a> {
    fn split_into_batches(self) -> Batches<'a> {
        let item_count = self.items.len();
        Box::new((0..item_count).step_by(BATCH_ITEMS).map(move |first| {
            let range = first..item_count.min(first + BATCH_ITEMS);
            Ok(Batch::from_range(self.items, self.values, None, range))
        }))
    }
}

/// One party's items in one shard.
#[derive(Clone, Debug)]
pub struct ShardInput {
    /// The list's items.
    pub real: Batch,
    /// The dummy items from a [`PaddingGenerator`](crate::shard::PaddingGenerator).
    pub padding: Batch,
}

impl From<Batch> for ShardInput {
    fn from(real: Batch) -> Self {
        Self { padding: ItemSet::empty(real.items.schema()).into(), real }
    }
}

/// The input of one exchange: this party's distinct items, followed by its dummy items.
///
/// While the peer is connected, all code does the same work for both, so that no duration depends
/// on `real_count`.
#[derive(Clone)]
pub struct LocalInput<'a> {
    pub items: Cow<'a, Items>,
    /// One for each item, or none.
    pub values: Cow<'a, [i64]>,
    pub real_count: usize,
}

impl<'a> LocalInput<'a> {
    pub fn from_items(items: Cow<'a, Items>, real_count: usize) -> Self {
        Self { items, values: Cow::Borrowed(&[]), real_count }
    }

    pub fn to_borrowed(&self) -> LocalInput<'_> {
        let (items, values) = (Cow::Borrowed(&*self.items), Cow::Borrowed(&*self.values));
        LocalInput { items, values, real_count: self.real_count }
    }
}

impl<'a> From<MemoryList<'a>> for LocalInput<'a> {
    fn from(MemoryList { items, values }: MemoryList<'a>) -> Self {
        let values = values.unwrap_or_default().into();
        Self { items: Cow::Borrowed(items), values, real_count: items.len() }
    }
}

impl From<&ShardInput> for LocalInput<'static> {
    fn from(ShardInput { real, padding }: &ShardInput) -> Self {
        let byte_count = real.items.as_bytes().len() + padding.items.as_bytes().len();
        let mut items =
            Items::with_capacity(real.items.width(), real.len() + padding.len(), byte_count);
        items.append(&real.items);
        items.append(&padding.items);
        let values = real.values.iter().chain(&padding.values).flatten().copied().collect();
        Self { items: Cow::Owned(items), values, real_count: real.len() }
    }
}

/// Implements [`BatchSource`] for a type that is always in memory.
macro_rules! implement_in_memory {
    ($type:ty, |$list:ident| $items:expr, $values:expr $(, $records:expr)?) => {
        impl BatchSource for $type {
            $(fn as_records(&self) -> Option<&RecordSet> {
                let $list = self;
                $records
            })?

            fn schema(&self) -> Schema {
                let $list = self;
                ItemSet::schema($items)
            }

            fn item_count(&self) -> usize {
                let $list = self;
                $items.len()
            }

            fn has_values(&self) -> bool {
                self.as_memory().is_some_and(|list| list.values.is_some())
            }

            fn as_memory(&self) -> Option<MemoryList<'_>> {
                let $list = self;
                Some(MemoryList { items: $items, values: $values })
            }

            fn read_batches(&self) -> Batches<'_> {
                let $list = self;
                MemoryList { items: $items, values: $values }.split_into_batches()
            }
        }
    };
}

implement_in_memory!(ItemSet, |set| set, None);
implement_in_memory!(MemoryList<'_>, |list| list.items, list.values);
implement_in_memory!(Batch, |batch| &batch.items, batch.values.as_deref());
#[cfg(feature = "files")]
implement_in_memory!(
    veilset_lists::List,
    |list| &list.set,
    list.values.as_deref(),
    list.records.as_ref().map(|records| &records.set)
);

impl BatchSource for LargeSet {
    fn schema(&self) -> Schema {
        Self::schema(self)
    }

    fn item_count(&self) -> usize {
        self.len()
    }

    fn has_values(&self) -> bool {
        Self::has_values(self)
    }

    fn as_memory(&self) -> Option<MemoryList<'_>> {
        None
    }

    fn read_batches(&self) -> Batches<'_> {
        Box::new(self.key_batches())
    }
}

#[cfg(feature = "files")]
mod files {
    use veilset_lists::{AnyList, RecordSet, Schema};

    use super::{BatchSource, Batches, MemoryList};

    fn get_inner(list: &AnyList) -> &dyn BatchSource {
        match list {
            AnyList::Memory(list) => list,
            AnyList::Large(list) => &list.set,
        }
    }

    impl BatchSource for AnyList {
        fn schema(&self) -> Schema {
            get_inner(self).schema()
        }

        fn item_count(&self) -> usize {
            get_inner(self).item_count()
        }

        fn has_values(&self) -> bool {
            get_inner(self).has_values()
        }

        fn as_memory(&self) -> Option<MemoryList<'_>> {
            get_inner(self).as_memory()
        }

        fn as_records(&self) -> Option<&RecordSet> {
            get_inner(self).as_records()
        }

        fn read_batches(&self) -> Batches<'_> {
            get_inner(self).read_batches()
        }
    }
}
