//! Converts a run's output to the dictionary from which the package builds its results.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::{
    BooleanArray, FixedSizeBinaryArray, Int64Array, UInt8Array, UInt32Array, UInt64Array,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use veilset::lists::{ItemSet, Kind};
use veilset::{Ids, OperationOutput, RunSummary, ShardOutput, Shares};

use crate::array::{Array, ItemType};
use crate::delivery::DeliveryStatus;
use crate::error::{format_keyword, serialize_report};
use crate::input::ParsedInput;
use crate::items::ResultItems;
use crate::rows::{RowSelection, RowSelector, flag_members};
use crate::totals::set_totals_fields;

/// One party's result, in memory.
pub struct RunOutput {
    pub output: OperationOutput,
    pub summary: RunSummary,
    /// With a previous union, its items that the new one lacks.
    pub removed: Option<ItemSet>,
    /// With counts, how many members have each item of the union.
    pub counts: Option<Vec<i64>>,
    pub delivery: DeliveryStatus,
}

impl RunOutput {
    pub fn into_fields<'py>(
        self,
        py: Python<'py>,
        input: &Py<ParsedInput>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let DeliveryStatus { warnings, held_path, late_error } = self.delivery;
        let fields = convert_summary(py, self.summary, warnings, held_path)?;
        fields.set_item("late_error", late_error.map(|error| PyErr::from(error).into_value(py)))?;
        let wrap_items = |items| ResultItems { items, item_types: input.get().item_types.clone() };
        let select_rows = |selector| RowSelection { input: input.clone_ref(py), selector };
        fields.set_item("removed", self.removed.map(|items| wrap_items(items.into())))?;
        fields
            .set_item("counts", self.counts.map(|counts| Array::new(Int64Array::from(counts))))?;
        match self.output {
            OperationOutput::Union(union) => {
                fields.set_item("items", wrap_items(union.all.into()))?;
                fields.set_item("added", wrap_items(union.added.into()))?;
                fields.set_item("left_out", wrap_items(union.left_out.into()))?;
            }
            OperationOutput::Intersection(items) => {
                let items = Arc::new(items);
                fields.set_item("items", wrap_items(items.clone()))?;
                let aligned_rows = select_rows(RowSelector::FirstWithItems(items.clone()));
                fields.set_item("aligned_rows", aligned_rows)?;
                fields.set_item("rows", select_rows(RowSelector::AllWithItems(items)))?;
            }
            OperationOutput::MatchingRecords(indices) => {
                fields.set_item("rows", select_rows(RowSelector::Records(indices)))?;
            }
            OperationOutput::Ids(Ids { ids, own }) => {
                fields.set_item("ids", py.detach(|| convert_ids(&ids)))?;
                fields.set_item("rows", select_rows(RowSelector::FirstPerItem(own)))?;
            }
            output => set_itemless_fields(&fields, &output)?,
        }
        Ok(fields)
    }
}

pub fn convert_summary(
    py: Python<'_>,
    mut summary: RunSummary,
    other_warnings: Vec<String>,
    held_path: Option<PathBuf>,
) -> PyResult<Bound<'_, PyDict>> {
    let warnings = summary.warnings.iter().map(|warning| warning.format_message(format_keyword));
    summary.report.warnings = warnings.chain(other_warnings).collect();
    let held_note = held_path
        .map(|path| format!("; output is unchanged, and the result is in {}", path.display()));
    summary.report.error = (summary.policy_violation).map(|violation| {
        violation.format_message(format_keyword) + held_note.as_deref().unwrap_or("")
    });
    let fields = PyDict::new(py);
    fields.set_item("report", serialize_report(&summary.report))?;
    fields.set_item("warnings", summary.report.warnings)?;
    fields.set_item("policy_violation", summary.report.error)?;
    Ok(fields)
}

/// One shard's output for Ray, with its keys as text.
pub fn convert_shard<'py>(py: Python<'py>, shard: ShardOutput) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    match shard.output {
        OperationOutput::Union(union) => {
            let is_added = BooleanArray::from(flag_members(&union.all, &union.added));
            fields.set_item("keys", Array::from_keys_as_text(&union.all))?;
            fields.set_item("is_added", Array::new(is_added))?;
        }
        OperationOutput::Intersection(items) => {
            fields.set_item("keys", Array::from_keys_as_text(&items))?;
        }
        OperationOutput::Ids(Ids { ids, own }) => {
            let key_indices = own.into_iter().map(|index| Some(index? as u64));
            fields.set_item("keys", Array::from_keys_as_text(shard.items))?;
            fields.set_item("ids", convert_ids(&ids))?;
            fields.set_item("key_indices", Array::from_indices(key_indices))?;
        }
        output => set_itemless_fields(&fields, &output)?,
    }
    Ok(fields)
}

fn set_itemless_fields(fields: &Bound<PyDict>, output: &OperationOutput) -> PyResult<()> {
    match output {
        OperationOutput::Count(count) => fields.set_item("count", count),
        OperationOutput::Sum { count, sum } => {
            fields.set_item("count", count).and(fields.set_item("sum", sum))?;
            fields.set_item("sums", [sum])
        }
        OperationOutput::Totals(totals) => set_totals_fields(fields, totals),
        OperationOutput::Shares(shares) => {
            fields.set_item("shares", fields.py().detach(|| convert_shares(shares)))
        }
        _ => Ok(()),
    }
}

fn convert_ids(ids: &ItemSet) -> Array {
    Array::from_items(Kind::Md5, ids, ItemType::Text)
}

/// The columns `member`, `length`, `item` and `value`.
fn convert_shares(shares: &Shares) -> Vec<Array> {
    let width = shares.rows().next().map_or(1, |share| share.item.len());
    let mut items = Vec::with_capacity(width * shares.rows().len());
    shares.rows().for_each(|share| items.extend_from_slice(share.item));
    vec![
        Array::new(UInt8Array::from_iter_values(shares.rows().map(|share| share.member.into()))),
        Array::new(UInt32Array::from_iter_values(shares.rows().map(|share| share.length))),
        Array::new(FixedSizeBinaryArray::new(width as i32, items.into(), None)),
        Array::new(UInt64Array::from_iter_values(shares.rows().map(|share| share.value))),
    ]
}
