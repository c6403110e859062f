//! A list as read from files.

use std::{fmt, io};

use super::record_collector::RecordTable;
use super::rows::{Row, Tables};
use super::statistics::ReadStatistics;
use crate::items::Items;
use crate::large::LargeSet;
use crate::schema::Schema;
use crate::set::ItemSet;

/// The items of one or more files.
pub struct List {
    /// The distinct items.
    pub set: ItemSet,
    /// With a value column, the value of each item of `set`. No sum of some of them overflows.
    pub values: Option<Vec<i64>>,
    /// The rows as records, if [`ReadOptions::has_records`](super::ReadOptions::has_records).
    /// `set` is then empty.
    pub records: Option<Box<RecordTable>>,
    /// The statistics of each file.
    pub statistics: Vec<ReadStatistics>,
    pub(super) tables: Tables,
    /// The kept rows of each item of `set`.
    pub(super) rows: Option<Items>,
}

impl List {
    /// A list that came from no file.
    pub fn new(set: ItemSet) -> Self {
        Self {
            set,
            values: None,
            records: None,
            statistics: Vec::new(),
            tables: Tables::default(),
            rows: None,
        }
    }

    /// The names of the columns, if rows were kept and a table had a header.
    pub fn header(&self) -> Option<&[String]> {
        self.tables.header()
    }

    /// The kept rows that hold the item at `position` of the set, in reading order.
    pub fn rows(&self, position: usize) -> impl Iterator<Item = Vec<&str>> {
        let texts = |row| self.tables.cells(row).map(|cell| cell.text).collect();
        Row::decode_all(self.payload(position)).map(texts)
    }

    /// The kept rows of the records at `indices`, in reading order.
    pub fn select_record_rows(&self, indices: &[usize]) -> impl Iterator<Item = KeptRow<'_>> {
        let rows = self.records.iter().flat_map(move |records| records.select_rows(indices));
        rows.map(|row| KeptRow { tables: &self.tables, row })
    }

    pub(super) fn payload(&self, position: usize) -> &[u8] {
        self.rows.as_ref().map_or(&[], |rows| rows.get(position))
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("List").field("set", &self.set).finish_non_exhaustive()
    }
}

/// The items of files that did not fit in memory.
pub struct LargeList {
    /// The distinct items, with their values, and their kept rows as the payload.
    pub set: LargeSet,
    /// The statistics of each file.
    pub statistics: Vec<ReadStatistics>,
    pub(super) tables: Tables,
}

/// A row that was kept under [`ReadOptions::keep_rows`](super::ReadOptions::keep_rows).
#[derive(Clone, Copy)]
pub struct KeptRow<'a> {
    tables: &'a Tables,
    row: Row<'a>,
}

impl<'a> KeptRow<'a> {
    /// Its line number in its file, or its index in a [`ListBuilder`](super::ListBuilder).
    pub fn line(self) -> u64 {
        self.row.line
    }

    /// The text of its cell in each column of the header.
    pub fn cells(self) -> impl Iterator<Item = &'a str> {
        self.tables.cells(self.row).map(|cell| cell.text)
    }
}

/// A list of any size.
pub enum AnyList {
    /// It fits in memory.
    Memory(List),
    /// It was spilled.
    Large(LargeList),
}

impl AnyList {
    /// What the items are.
    pub fn schema(&self) -> Schema {
        match self {
            Self::Memory(list) => list.set.schema(),
            Self::Large(list) => list.set.schema(),
        }
    }

    /// The number of distinct items or records.
    pub fn len(&self) -> usize {
        match self {
            Self::Memory(List { records: Some(records), .. }) => records.set.len(),
            Self::Memory(list) => list.set.len(),
            Self::Large(list) => list.set.len(),
        }
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The statistics of each file.
    pub fn statistics(&self) -> &[ReadStatistics] {
        match self {
            Self::Memory(list) => &list.statistics,
            Self::Large(list) => &list.statistics,
        }
    }

    /// The names of the columns, if rows were kept and a table had a header.
    pub fn header(&self) -> Option<&[String]> {
        self.tables().header()
    }

    /// Calls `visit` with each item and each of its kept rows, by item and then in reading order.
    pub fn visit_rows(&self, mut visit: impl FnMut(&[u8], KeptRow)) -> io::Result<()> {
        let tables = self.tables();
        let mut visit_batch = |items: &Items, rows: Option<&Items>| {
            for (item, rows) in items.iter().zip(rows.into_iter().flat_map(Items::iter)) {
                Row::decode_all(rows).for_each(|row| visit(item, KeptRow { tables, row }));
            }
        };
        match self {
            Self::Memory(list) => visit_batch(&list.set, list.rows.as_ref()),
            Self::Large(list) => {
                for batch in list.set.batches() {
                    let batch = batch?;
                    visit_batch(&batch.items, batch.payload.as_ref());
                }
            }
        }
        Ok(())
    }

    pub(super) fn tables(&self) -> &Tables {
        match self {
            Self::Memory(list) => &list.tables,
            Self::Large(list) => &list.tables,
        }
    }
}
