//! A column from Python, in a representation that can be read without the GIL.

mod arrow;
mod objects;

use std::ops::ControlFlow;

use arrow_array::ArrayRef;
use arrow_schema::FieldRef;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3_arrow::input::AnyArray;
use veilset::lists::Value;

pub use self::arrow::iterate_array;
use self::arrow::{Values, check_field, iterate_field, visit_field};
use self::objects::ObjectColumn;

/// Arrow arrays, which are shared with the caller, or copies of Python objects.
#[pyclass(frozen, module = "veilset._native")]
pub struct Column(Storage);

enum Storage {
    Arrow { chunks: Vec<ArrayRef>, field: FieldRef },
    Objects(ObjectColumn),
}

#[pymethods]
impl Column {
    #[new]
    fn new(entries: &Bound<PyAny>) -> PyResult<Self> {
        let type_error = |name| PyTypeError::new_err(format!("an entry cannot have type {name}"));
        if entries.hasattr("__arrow_c_array__")? || entries.hasattr("__arrow_c_stream__")? {
            let (chunks, field) = entries.extract::<AnyArray>()?.into_chunked_array()?.into_inner();
            check_field(&field).map_err(type_error)?;
            return Ok(Self(Storage::Arrow { chunks, field }));
        }
        let mut column = ObjectColumn::default();
        for object in entries.try_iter()? {
            let object = object?;
            if !column.try_push(&object)? {
                return Err(type_error(object.get_type().name()?.to_string()));
            }
        }
        Ok(Self(Storage::Objects(column)))
    }
}

impl Column {
    pub fn row_count(&self) -> usize {
        match &self.0 {
            Storage::Arrow { chunks, .. } => chunks.iter().map(|chunk| chunk.len()).sum(),
            Storage::Objects(column) => column.row_count(),
        }
    }

    /// Calls `visit` on each cell until it breaks.
    pub fn visit_cells<B>(&self, mut visit: impl FnMut(Value) -> ControlFlow<B>) -> ControlFlow<B> {
        match &self.0 {
            Storage::Arrow { chunks, field } => {
                chunks.iter().try_for_each(|chunk| visit_field(chunk, field, &mut visit))
            }
            Storage::Objects(column) => column.iter().try_for_each(visit),
        }
    }

    pub fn iter(&self) -> Values<'_> {
        match &self.0 {
            Storage::Arrow { chunks, field } => {
                Box::new(chunks.iter().flat_map(|chunk| iterate_field(chunk, field)))
            }
            Storage::Objects(column) => Box::new(column.iter()),
        }
    }
}
