//! The caller's rows that a result selects. They are looked up only on request.

use std::ops::Range;
use std::sync::Arc;

use pyo3::prelude::*;
use veilset::lists::{AnyList, ItemSet, KeptRow};

use crate::array::Array;
use crate::error::Result;
use crate::input::ParsedInput;

/// Which rows a result selects.
pub enum RowSelector {
    /// Every row that contains one of these items.
    AllWithItems(Arc<ItemSet>),
    /// The first row that contains each of these items, in their order.
    FirstWithItems(Arc<ItemSet>),
    /// Every row of the records at these indices.
    Records(Vec<usize>),
    /// The first row of the item at each index, and a null row for `None`.
    FirstPerItem(Vec<Option<usize>>),
}

/// Some rows of a parsed list.
#[pyclass(frozen, module = "veilset._native")]
pub struct RowSelection {
    pub input: Py<ParsedInput>,
    pub selector: RowSelector,
}

#[pymethods]
impl RowSelection {
    /// The indices of the rows in the caller's columns.
    fn find_indices(&self, py: Python) -> Result<Array> {
        py.detach(|| {
            let mut indices = self.select_rows(|row| row.line(), |_| None)?;
            if matches!(self.selector, RowSelector::AllWithItems(_)) {
                indices.sort_unstable();
                indices.dedup();
            }
            Ok(Array::from_indices(indices))
        })
    }

    /// The cells of the rows in the caller's files. A line list's row is its item.
    fn read_cells(&self, py: Python) -> Result<Vec<Option<Vec<String>>>> {
        let schema = self.input.get().list.schema();
        py.detach(|| {
            self.select_rows(
                |row| row.cells().map(str::to_owned).collect(),
                |item| Some(schema.render_fields(item).collect()),
            )
        })
    }
}

impl RowSelection {
    /// Converts each selected row with `convert_row`, or its item if the item has no kept row.
    fn select_rows<T>(
        &self,
        convert_row: impl Fn(KeptRow) -> T,
        convert_item: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<Vec<Option<T>>> {
        let input = self.input.get();
        let (own_items, reparsed) = (input.load_items()?, input.parse_with_rows()?);
        let (item_indices, is_first_only) = match &self.selector {
            RowSelector::Records(indices) => {
                let AnyList::Memory(list) = reparsed.as_ref().unwrap_or(&input.list) else {
                    unreachable!("records are never spilled");
                };
                return Ok(list.select_record_rows(indices).map(convert_row).map(Some).collect());
            }
            RowSelector::AllWithItems(items) | RowSelector::FirstWithItems(items) => {
                let is_first_only = matches!(self.selector, RowSelector::FirstWithItems(_));
                let flags = flag_members(&own_items, items);
                (
                    &Vec::from_iter((0..flags.len()).filter(|&index| flags[index]).map(Some)),
                    is_first_only,
                )
            }
            RowSelector::FirstPerItem(item_indices) => (item_indices, true),
        };
        let mut is_selected = vec![false; own_items.len()];
        item_indices.iter().flatten().for_each(|&item_index| is_selected[item_index] = true);

        // Rows are visited in the items' order, so each item's rows are one range of `rows`.
        let (mut rows, mut ranges) = (Vec::new(), vec![0..0; own_items.len()]);
        let mut item_index = 0;
        reparsed.as_ref().unwrap_or(&input.list).visit_rows(|item, row| {
            while own_items.get(item_index) != item {
                item_index += 1;
            }
            let range = &mut ranges[item_index];
            if is_selected[item_index] && (Range::is_empty(range) || !is_first_only) {
                *range = rows.len() - range.len()..rows.len() + 1;
                rows.push(Some(convert_row(row)));
            }
        })?;

        let mut selected = Vec::with_capacity(item_indices.len());
        for &item_index in item_indices {
            match item_index.map(|index| (index, ranges[index].clone())) {
                None => selected.push(None),
                Some((index, range)) if range.is_empty() => {
                    selected.push(convert_item(own_items.get(index)));
                }
                Some((_, range)) => selected.extend(rows[range].iter_mut().map(Option::take)),
            }
        }
        Ok(selected)
    }
}

/// For each of `items`, whether `members` contains it.
pub fn flag_members(items: &ItemSet, members: &ItemSet) -> Vec<bool> {
    let shared = items.intersection(members);
    let mut shared = shared.iter().peekable();
    items.iter().map(|item| shared.next_if_eq(&item).is_some()).collect()
}
