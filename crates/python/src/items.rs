//! Canonical items for Python.

use std::sync::Arc;

use pyo3::prelude::*;
use veilset::lists::ItemSet;

use crate::array::{Array, ItemType};

/// Items that are converted to arrays only on request.
#[pyclass(frozen, module = "veilset._native")]
pub struct ResultItems {
    pub items: Arc<ItemSet>,
    /// The type in which each key column is returned.
    pub item_types: Vec<ItemType>,
}

#[pymethods]
impl ResultItems {
    /// An array for each key column.
    fn to_arrays(&self, py: Python) -> Vec<Array> {
        py.detach(|| Array::from_keys(&self.items, &self.item_types))
    }
}
