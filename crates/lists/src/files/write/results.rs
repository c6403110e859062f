//! One writer for each shape of result, over items in memory or in spill files.

use std::collections::HashSet;
use std::{io, thread};

use super::cursor::{Cursor, SortedItems};
use super::encoder::{ResultShape, WriteStatistics};
use super::error::WriteError;
use super::output::Output;
use super::table::{TableSpec, TableWriter};
use crate::files::rows::Row;
use crate::large::encoding::{put_number, take_len};
use crate::{AnyList, Batch, ItemSet, Items, LargeSet, List};

type Result = std::result::Result<WriteStatistics, WriteError>;
/// One of the holder's items, and its encoded rows.
type Owner<'a> = (&'a [u8], &'a [u8]);

/// The result of Private-ID: sorted identifiers, each with the holder's item if it has one.
#[derive(Clone, Copy)]
pub enum Identifiers<'a> {
    /// For a list in memory.
    Indexed {
        /// The holder's list.
        list: &'a List,
        /// The identifiers.
        ids: &'a Items,
        /// For each identifier, the index of its item in `list.set`.
        own: &'a [Option<usize>],
    },
    /// For a list of any size.
    Joined {
        /// The holder's list.
        list: &'a AnyList,
        /// The sorted batches from [`AnyList::identify`].
        ids: &'a LargeSet,
    },
}

impl Output {
    /// Writes `items`. Those that `own` lacks count as the peer's.
    pub fn write_set<'a>(
        self,
        items: impl Into<SortedItems<'a>>,
        own: impl Into<SortedItems<'a>>,
    ) -> Result {
        let (items, own) = (items.into(), own.into());
        let spec = TableSpec::for_items(items.schema());
        self.write_table(spec, &|table| {
            thread::scope(|scope| {
                // Most results have no formula, and then `own` is never read.
                let mut cursor = None;
                visit_items(items, |item| {
                    table.write_item(None, item, || {
                        cursor.get_or_insert_with(|| Cursor::new(own, scope)).contains(item)
                    })
                })
            })
        })
    }

    /// Like [`write_set`](Self::write_set), with each item's value in a last column, `count`.
    /// Panics if `items` has no values.
    pub fn write_counts<'a>(
        self,
        items: impl Into<SortedItems<'a>>,
        own: impl Into<SortedItems<'a>>,
    ) -> Result {
        let (items, own) = (items.into(), own.into());
        let spec = TableSpec { has_counts: true, ..TableSpec::for_items(items.schema()) };
        self.write_table(spec, &|table| {
            thread::scope(|scope| {
                let mut cursor = Cursor::new(own, scope);
                items.visit_batches(|batch| {
                    batch.items.iter().enumerate().try_for_each(|(index, item)| {
                        table.set_count(batch.values.expect("`items` has no values")[index]);
                        table.write_item(None, item, || cursor.contains(item))
                    })
                })
            })
        })
    }

    /// Writes the items of `own` and the peer's items `added`, merged in order.
    pub fn write_union<'a>(
        self,
        own: impl Into<SortedItems<'a>>,
        added: impl Into<SortedItems<'a>>,
    ) -> Result {
        let (own, added) = (own.into(), added.into());
        let spec = TableSpec::for_items(added.schema());
        self.write_table(spec, &|table| {
            thread::scope(|scope| {
                let mut cursor = Cursor::new(own, scope);
                visit_items(added, |item| {
                    let write_own = |own: &[u8]| table.write_item(None, own, || Ok(true));
                    let is_own = cursor.advance(Some(item), write_own)?.is_some();
                    table.write_item(None, item, || Ok(is_own))
                })?;
                cursor.advance(None, |own| table.write_item(None, own, || Ok(true))).map(drop)
            })
        })
    }

    /// Writes every row of `list` that holds an item of `selected`, under its header and in the
    /// order of the items. An item without a row, or in a format without rows, is written alone.
    pub fn write_rows<'a>(
        self,
        list: impl Into<SortedItems<'a>>,
        selected: impl Into<SortedItems<'a>>,
    ) -> Result {
        let (list, selected) = (list.into(), selected.into());
        let tables = list.get_tables().filter(|_| self.format().is_table());
        if tables.is_none() {
            return self.write_set(selected, list);
        }
        let spec = TableSpec { tables, ..TableSpec::for_items(selected.schema()) };
        self.write_table(spec, &|table| {
            thread::scope(|scope| {
                // A row that belongs to several items, as that of a range does, is written once.
                let (mut cursor, mut written_rows) = (Cursor::new(list, scope), HashSet::new());
                visit_items(selected, |item| match cursor.seek(item)? {
                    rows @ (None | Some([])) => table.write_item(None, item, || Ok(rows.is_some())),
                    Some(rows) => Row::decode_all(rows)
                        .filter(|row| !row.is_shared || written_rows.insert((row.table, row.line)))
                        .try_for_each(|row| table.write_own_row(None, row)),
                })
            })
        })
    }

    /// Writes the rows of the records of `list` at `indices`, under its header and in reading order.
    pub fn write_record_rows(self, list: &List, indices: &[usize]) -> Result {
        let tables = SortedItems::from(list).get_tables();
        self.write_table(
            TableSpec { tables, ..TableSpec::for_items(list.set.schema()) },
            &|table| {
                let mut rows = list.records.iter().flat_map(|records| records.select_rows(indices));
                rows.try_for_each(|row| table.write_own_row(None, row))
            },
        )
    }

    /// Writes one row for each identifier: the identifier in hexadecimal, then the holder's first
    /// row with that item, or the item itself, or empty cells if only the peer has it.
    pub fn write_ids(self, ids: Identifiers) -> Result {
        let list: SortedItems = match ids {
            Identifiers::Indexed { list, .. } => list.into(),
            Identifiers::Joined { list, .. } => list.into(),
        };
        let spec = TableSpec {
            tables: list.get_tables(),
            has_ids: true,
            ..TableSpec::for_items(list.schema())
        };
        self.write_table(spec, &|table| {
            let mut digits = Vec::new();
            ids.visit(|id, owner| {
                digits.resize(2 * id.len(), 0);
                let hex =
                    base16ct::lower::encode_str(id, &mut digits).expect("two digits for each byte");
                match owner.map(|(item, rows)| (item, Row::decode_all(rows).next())) {
                    Some((_, Some(row))) => table.write_own_row(Some(hex), row),
                    Some((item, None)) => table.write_item(Some(hex), item, || Ok(true)),
                    None => table.write_blank_row(hex),
                }
            })
        })
    }

    fn write_table(
        self,
        spec: TableSpec,
        write_rows: &dyn Fn(&mut TableWriter) -> io::Result<()>,
    ) -> Result {
        self.check_shape(match spec {
            TableSpec { has_ids: true, .. } => ResultShape::Identifiers,
            TableSpec { has_counts: true, .. } => ResultShape::CountedItems,
            TableSpec { schema, .. } => ResultShape::Items(schema),
        })?;
        let options = self.options.clone();
        self.write(&|writer, format| {
            let mut table = TableWriter::new(writer, format, &options, spec)?;
            write_rows(&mut table)?;
            table.finish()
        })
    }
}

#[inline]
fn visit_items(
    items: SortedItems,
    mut visit: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    items.visit_batches(|batch| batch.items.iter().try_for_each(&mut visit))
}

impl Identifiers<'_> {
    fn visit(
        self,
        mut visit: impl FnMut(&[u8], Option<Owner>) -> io::Result<()>,
    ) -> io::Result<()> {
        match self {
            Self::Indexed { list, ids, own } => {
                assert_eq!(ids.len(), own.len(), "`ids` and `own` differ in length");
                let mut ids = ids.iter();
                own.chunks(256).try_for_each(|indices| {
                    // Loading a chunk of items before writing any lets their cache misses overlap.
                    let get_owner = |index| (list.set.get(index), list.payload(index));
                    let owners = Vec::from_iter(indices.iter().map(|index| index.map(get_owner)));
                    for (item, rows) in owners.iter().flatten() {
                        std::hint::black_box((item.first().copied(), rows.first().copied()));
                    }
                    owners.into_iter().zip(&mut ids).try_for_each(|(owner, id)| visit(id, owner))
                })
            }
            Self::Joined { ids, .. } => SortedItems::from(ids).visit_batches(|batch| {
                let owners =
                    batch.payload.expect("`AnyList::identify` gives each identifier a payload");
                batch.items.iter().zip(owners.iter()).try_for_each(|(id, mut owner)| {
                    visit(id, take_len(&mut owner).map(|length| owner.split_at(length)))
                })
            }),
        }
    }
}

impl AnyList {
    /// Joins identifiers with this list's items and rows, for [`Identifiers::Joined`]. For each of
    /// `ids`, `own` has the index of its item in `items`, a part of this list. `payload` has the
    /// rows of `items` if the list is spilled.
    pub fn identify(
        &self,
        ids: ItemSet,
        own: &[Option<usize>],
        items: &ItemSet,
        payload: Option<&Items>,
    ) -> Batch {
        let (mut owners, mut length) = (Items::new(Batch::PAYLOAD_WIDTH), Vec::new());
        for &index in own {
            let Some(index) = index else {
                owners.push(&[]);
                continue;
            };
            let item = items.get(index);
            let rows = match self {
                Self::Memory(list) if list.rows.is_some() => {
                    list.set.position(item).map(|index| list.payload(index))
                }
                _ => payload.map(|payload| payload.get(index)),
            };
            length.clear();
            put_number(&mut length, item.len() as u64);
            owners.push_joined([&length, item, rows.unwrap_or_default()]);
        }
        Batch { items: ids, values: None, payload: Some(owners) }
    }
}
