//! Result columns for Python.

use std::net::Ipv6Addr;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array as _, ArrayRef, FixedSizeBinaryArray, Int64Array, LargeBinaryArray, LargeStringArray,
    UInt64Array, new_empty_array,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{ArrowError, Field, FieldRef};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};
use pyo3_arrow::ffi::to_array_pycapsules;
use pyo3_arrow::input::AnyArray;
use veilset::lists::{ItemSet, Items, Kind, Value, Width};

use crate::column::iterate_array;

/// The Python type of the caller's entries, in which items are returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ItemType {
    Text,
    /// An IPv4 address has 4 bytes, or 16 if all of the caller's entries had 16.
    Bytes {
        is_always_16_bytes: bool,
    },
    Integer,
}

impl ItemType {
    #[inline]
    pub fn from_value(value: Value) -> Self {
        match value.simplify() {
            Value::Bytes(bytes) => Self::Bytes { is_always_16_bytes: bytes.len() == 16 },
            Value::Integer(_) => Self::Integer,
            _ => Self::Text,
        }
    }

    /// The type of a column that has entries of both types.
    #[inline]
    pub fn merge(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Bytes { .. }, Self::Bytes { .. }) => Self::Bytes { is_always_16_bytes: false },
            _ => Self::Text,
        }
    }
}

/// An Arrow array.
#[pyclass(frozen, module = "veilset._native")]
pub struct Array {
    array: ArrayRef,
    field: FieldRef,
}

#[pymethods]
impl Array {
    /// NumPy's name for the type, if it is an integer type.
    #[getter]
    fn integer_type(&self) -> Option<String> {
        let data_type = self.array.data_type();
        data_type.is_integer().then(|| data_type.to_string().to_lowercase())
    }

    /// The byte count of each value, if it is fixed.
    #[getter]
    fn fixed_width(&self) -> Option<i32> {
        self.array.as_fixed_size_binary_opt().map(FixedSizeBinaryArray::value_length)
    }

    /// The PyCapsule interface allows a producer to ignore `requested_schema`.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyTuple>> {
        drop(requested_schema);
        Ok(to_array_pycapsules(py, self.field.clone(), &self.array, None)?)
    }

    fn to_list<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let type_error = || PyTypeError::new_err("the array's type has no Python equivalent");
        let objects = iterate_array(&self.array).ok_or_else(type_error)?.map(|value| match value {
            Value::Text(text) => text.into_bound_py_any(py),
            Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
            Value::Integer(integer) => match i64::try_from(integer) {
                Ok(small) => small.into_bound_py_any(py),
                Err(_) => integer.into_bound_py_any(py),
            },
            Value::Null => Ok(py.None().into_bound(py)),
            _ => Err(type_error()),
        });
        PyList::new(py, objects.collect::<PyResult<Vec<_>>>()?)
    }

    /// The entries of `column` at the indices in this array, with a null for each null index.
    fn take_from(&self, py: Python, column: AnyArray) -> PyResult<Self> {
        let (mut chunks, field) = column.into_chunked_array()?.into_inner();
        chunks.push(new_empty_array(field.data_type()));
        let array = py.detach(|| -> Result<_, ArrowError> {
            let column =
                arrow_select::concat::concat(&Vec::from_iter(chunks.iter().map(AsRef::as_ref)))?;
            arrow_select::take::take(&column, &self.array, None)
        });
        Ok(Self { array: array.map_err(|error| PyValueError::new_err(error.to_string()))?, field })
    }
}

impl Array {
    pub fn new(array: impl arrow_array::Array + 'static) -> Self {
        let field = Field::new("", array.data_type().clone(), true).into();
        Self { array: Arc::new(array), field }
    }

    /// Row indices, with a null for `None`.
    pub fn from_indices(indices: impl IntoIterator<Item = Option<u64>>) -> Self {
        Self::new(Int64Array::from_iter(indices.into_iter().map(|index| Some(index? as i64))))
    }

    /// A text column for each key column.
    pub fn from_keys_as_text(items: &ItemSet) -> Vec<Self> {
        Self::from_keys(items, &vec![ItemType::Text; items.schema().columns])
    }

    /// A column for each key column, in the type at the same index of `item_types`.
    pub fn from_keys(items: &ItemSet, item_types: &[ItemType]) -> Vec<Self> {
        let schema = items.schema();
        if let [item_type] = item_types {
            return vec![Self::from_items(schema.kind, items, *item_type)];
        }
        let mut columns = vec![Items::new(schema.kind.width()); schema.columns];
        for item in items.iter() {
            let fields = columns.iter_mut().zip(schema.fields(item));
            fields.for_each(|(column, field)| column.push(field));
        }
        let columns = columns.iter().zip(item_types);
        columns
            .map(|(column, &item_type)| Self::from_items(schema.kind, column, item_type))
            .collect()
    }

    /// Canonical items as `item_type` or, if that type cannot represent them all, as text.
    pub fn from_items(kind: Kind, items: &Items, item_type: ItemType) -> Self {
        let to_ipv4 =
            |item: &[u8]| Ipv6Addr::from(<[u8; 16]>::try_from(item).ok()?).to_ipv4_mapped();
        let converted = match (item_type, kind) {
            (ItemType::Text, _) | (_, Kind::Cidr) => None,
            (ItemType::Bytes { is_always_16_bytes: false }, Kind::Ip) => {
                let packed = items.iter().map(|item| to_ipv4(item).map_or(item, |_| &item[12..]));
                Some(Self::new(LargeBinaryArray::from_iter_values(packed)))
            }
            (ItemType::Bytes { .. }, _) => Some(Self::from_bytes(items)),
            (ItemType::Integer, Kind::Ip) => {
                let integers = items.iter().map(|item| Some(i64::from(to_ipv4(item)?.to_bits())));
                integers.collect::<Option<Vec<_>>>().map(Int64Array::from).map(Self::new)
            }
            (ItemType::Integer, _) => parse_integers::<i64>(items)
                .map(|integers| Self::new(Int64Array::from(integers)))
                .or_else(|| parse_integers::<u64>(items).map(UInt64Array::from).map(Self::new)),
        };
        converted.unwrap_or_else(|| Self::from_text(kind, items))
    }

    fn from_bytes(items: &Items) -> Self {
        match items.width() {
            Width::Fixed(width) => {
                let bytes = items.as_bytes().to_vec().into();
                Self::new(FixedSizeBinaryArray::new(width as i32, bytes, None))
            }
            Width::Variable { .. } => Self::new(LargeBinaryArray::from_iter_values(items.iter())),
        }
    }

    fn from_text(kind: Kind, items: &Items) -> Self {
        let (mut text, mut offsets) = (Vec::new(), Vec::with_capacity(items.len() + 1));
        offsets.push(0);
        if kind.is_digest() {
            // Encoding all digests in one call is faster than one call for each.
            text = base16ct::lower::encode_string(items.as_bytes()).into_bytes();
            offsets.extend(items.iter().scan(0, |offset, item| {
                *offset += 2 * item.len() as i64;
                Some(*offset)
            }));
        } else {
            text.reserve(items.as_bytes().len());
            offsets.extend(items.iter().map(|item| {
                kind.render_into(item, &mut text);
                text.len() as i64
            }));
        }
        Self::new(LargeStringArray::new(OffsetBuffer::new(offsets.into()), text.into(), None))
    }
}

/// The items as integers, if each is the canonical decimal text of one.
fn parse_integers<T: std::str::FromStr>(items: &Items) -> Option<Vec<T>> {
    let parse_integer = |item: &[u8]| match item {
        [b'+', ..] | [b'0', _, ..] | [b'-', b'0', ..] => None,
        _ => str::from_utf8(item).ok()?.parse().ok(),
    };
    items.iter().map(parse_integer).collect()
}
