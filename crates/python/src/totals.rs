//! Converts the totals of a sum with decimal places, several value columns or groups.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use veilset::lists::format_amount;
use veilset::{GroupTotals, Totals};

/// Sets `groups`, or else `count`, `sums` and, for a single value column, `sum`.
pub fn set_totals_fields(fields: &Bound<PyDict>, totals: &Totals) -> PyResult<()> {
    let py = fields.py();
    let decimal_class = py.import("decimal")?.getattr("Decimal")?;
    let convert_sum = |&sum: &i64| match totals.decimals {
        0 => sum.into_bound_py_any(py),
        decimals => decimal_class.call1((format_amount(sum, decimals),)),
    };
    let convert_sums =
        |group: &GroupTotals| group.sums.iter().map(convert_sum).collect::<PyResult<Vec<_>>>();
    if let [all] = &totals.groups[..]
        && !totals.is_grouped
    {
        let sums = convert_sums(all)?;
        fields.set_item("count", all.count)?;
        fields.set_item("sum", sums.first().filter(|_| sums.len() == 1))?;
        return fields.set_item("sums", sums);
    }
    let groups =
        totals.groups.iter().map(|group| Ok((&group.label, group.count, convert_sums(group)?)));
    fields.set_item("groups", groups.collect::<PyResult<Vec<_>>>()?)
}
