//! The kept rows of a list, from one table or several.

use std::collections::HashMap;

use super::record::{Cell, CellType, Record};
use crate::large::encoding::{put_number, take_len, take_number};

/// In the order of their declaration.
const CELL_TYPES: [CellType; 4] =
    [CellType::Text, CellType::Json, CellType::Binary, CellType::Null];

/// The type of a column whose cells are also kept in their physical form.
#[cfg(feature = "parquet")]
pub(super) type NativeType = parquet::schema::types::TypePtr;
#[cfg(not(feature = "parquet"))]
pub(super) type NativeType = Box<std::convert::Infallible>;

/// The tables of a list, under one header: columns of the same name are one column.
#[derive(Default)]
pub(super) struct Tables {
    /// The names of all columns.
    pub names: Vec<String>,
    /// Whether any table had a header; without one the names are generated.
    pub has_header: bool,
    /// Where the first table has its key.
    pub key_columns: Vec<usize>,
    /// The first table's separator, if it has one.
    pub delimiter: Option<u8>,
    tables: Vec<Table>,
}

struct Table {
    file: usize,
    /// For each of `Tables::names`, the table's own column.
    columns: Vec<Option<usize>>,
    /// For each of the table's own columns, if it is a Parquet file.
    native_types: Vec<Option<NativeType>>,
}

/// A kept row. The payload of an item is its rows, encoded back to back.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub table: usize,
    pub line: u64,
    /// Whether it belongs to several items, as the row of a range does.
    pub is_shared: bool,
    cells: &'a [u8],
    native_cells: &'a [u8],
}

impl<'a> Row<'a> {
    /// Replaces `out` with a row: table, line and flag, then its cells and their physical forms,
    /// both after their length.
    pub fn encode(record: &Record, table: usize, is_shared: bool, out: &mut Vec<u8>) {
        out.clear();
        for cell in record.cells.iter() {
            put_number(out, (cell.text.len() * CELL_TYPES.len() + cell.cell_type as usize) as u64);
            out.extend_from_slice(cell.text.as_bytes());
        }
        let len = out.len();
        for number in [table as u64, 2 * record.line + u64::from(is_shared), len as u64] {
            put_number(out, number);
        }
        out.rotate_left(len);
        put_number(out, record.native_cells.len() as u64);
        out.extend_from_slice(&record.native_cells);
    }

    /// A copy of `payload` in which every row is marked as belonging to several items.
    pub fn mark_shared(payload: &[u8]) -> Vec<u8> {
        let mut marked = Vec::with_capacity(payload.len());
        for row in Row::decode_all(payload) {
            for number in [row.table as u64, 2 * row.line + 1, row.cells.len() as u64] {
                put_number(&mut marked, number);
            }
            marked.extend_from_slice(row.cells);
            put_number(&mut marked, row.native_cells.len() as u64);
            marked.extend_from_slice(row.native_cells);
        }
        marked
    }

    /// The rows in an item's payload.
    pub fn decode_all(mut payload: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let (table, line) = (take_len(&mut payload)?, take_number(&mut payload)?);
            let len = take_len(&mut payload)?;
            let cells = payload.split_off(..len)?;
            let len = take_len(&mut payload)?;
            let native_cells = payload.split_off(..len)?;
            Some(Self { table, line: line / 2, is_shared: line % 2 == 1, cells, native_cells })
        })
    }

    pub fn own_cells(mut self) -> impl Iterator<Item = Cell<'a>> {
        std::iter::from_fn(move || {
            let number = take_len(&mut self.cells)?;
            let text = str::from_utf8(self.cells.split_off(..number / CELL_TYPES.len())?).ok()?;
            Some(Cell { text, cell_type: CELL_TYPES[number % CELL_TYPES.len()] })
        })
    }
}

impl Tables {
    /// Whether no table has been read.
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    pub fn len(&self) -> usize {
        self.tables.len()
    }

    pub fn header(&self) -> Option<&[String]> {
        self.has_header.then_some(&self.names)
    }

    /// Ends the table being read, which came from the `file`th file and has these columns.
    pub fn end_table(&mut self, file: usize, names: &[String], key_columns: &[usize]) {
        if self.tables.is_empty() {
            self.key_columns = key_columns.to_vec();
        }
        let mut unmatched: HashMap<String, Vec<usize>> = HashMap::new();
        for (column, name) in self.names.iter().enumerate().rev() {
            unmatched.entry(name.to_lowercase()).or_default().push(column);
        }
        let mut columns = vec![None; self.names.len()];
        for (own, name) in names.iter().enumerate() {
            match unmatched.get_mut(&name.to_lowercase()).and_then(Vec::pop) {
                Some(column) => columns[column] = Some(own),
                None => {
                    self.names.push(name.clone());
                    columns.push(Some(own));
                }
            }
        }
        self.tables.push(Table { file, columns, native_types: Vec::new() });
    }

    /// The index of a row's file, and its line there.
    pub fn get_origin(&self, row: Row) -> (usize, u64) {
        (self.tables[row.table].file, row.line)
    }

    /// Does nothing if the table at `table_index` was not kept.
    #[cfg(feature = "parquet")]
    pub fn set_native_types(&mut self, table_index: usize, types: Vec<Option<NativeType>>) {
        if let Some(table) = self.tables.get_mut(table_index) {
            table.native_types = types;
        }
    }

    /// The type of `column`, if every table that has the column gives it the same one.
    pub fn get_native_type(&self, column: usize) -> Option<NativeType> {
        let mut types = self.tables.iter().filter_map(|table| {
            let own_column = (*table.columns.get(column)?)?;
            Some(table.native_types.get(own_column).and_then(Option::as_ref))
        });
        let first = types.next()??;
        types.all(|other| other == Some(first)).then(|| first.clone())
    }

    /// The physical form of a row's cell for each of the names, which is empty if there is none.
    pub fn iter_native_cells<'a>(&self, row: Row<'a>) -> impl Iterator<Item = &'a [u8]> {
        let mut encoded = row.native_cells;
        let own_cells = Vec::from_iter(std::iter::from_fn(|| {
            let len = take_len(&mut encoded)?;
            encoded.split_off(..len)
        }));
        let columns = &self.tables[row.table].columns;
        (0..self.names.len()).map(move |column| {
            let own_column = columns.get(column).copied().flatten();
            own_column.and_then(|index| own_cells.get(index).copied()).unwrap_or_default()
        })
    }

    /// A row's cell for each of the names.
    pub fn cells<'a>(&self, row: Row<'a>) -> impl Iterator<Item = Cell<'a>> {
        let columns = &self.tables[row.table].columns;
        // The first table's cells are in order already, which saves an allocation a row.
        let mut in_order = row.own_cells().take(if row.table == 0 { columns.len() } else { 0 });
        let others = if row.table == 0 { Vec::new() } else { row.own_cells().collect() };
        (0..self.names.len()).map(move |column| {
            let other = || others.get((*columns.get(column)?)?).copied();
            in_order.next().or_else(other).unwrap_or(Cell::NULL)
        })
    }
}
