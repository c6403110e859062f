//! Python objects as typed values.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDate, PyDateTime, PyFloat, PyInt, PyString, PyTime,
};
use veilset::lists::Value;

/// The proleptic Gregorian ordinal of 1970-01-01.
const UNIX_EPOCH_ORDINAL: i32 = 719_163;
const SECOND: i64 = 1_000_000_000;
const DAY: i64 = 86_400 * SECOND;
/// Stands for a `str` with a lone surrogate: no kind accepts it.
const INVALID_TEXT: Value = Value::Bytes(b"\xff");

/// Copies of Python objects. All text is in one buffer, and all bytes are in another.
#[derive(Default)]
pub struct ObjectColumn {
    entries: Vec<Entry>,
    text: String,
    bytes: Vec<u8>,
    /// The values of less common types, which are larger than an [`Entry`].
    other_values: Vec<Value<'static>>,
}

#[derive(Clone, Copy)]
enum Entry {
    Text { length: usize },
    Bytes { length: usize },
    Integer(i64),
    Other { index: usize },
}

impl ObjectColumn {
    pub fn row_count(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Value<'_>> {
        let (mut text, mut bytes) = (self.text.as_str(), self.bytes.as_slice());
        self.entries.iter().map(move |&entry| match entry {
            Entry::Text { length } => {
                let first;
                (first, text) = text.split_at(length);
                Value::Text(first)
            }
            Entry::Bytes { length } => Value::Bytes(bytes.split_off(..length).expect("stored")),
            Entry::Integer(integer) => Value::Integer(integer.into()),
            Entry::Other { index } => self.other_values[index],
        })
    }

    /// Appends `object`, or returns `false` if its type cannot be an entry.
    pub fn try_push(&mut self, object: &Bound<PyAny>) -> PyResult<bool> {
        if let Ok(text) = object.cast::<PyString>() {
            self.push_text(text);
        } else if let Ok(bytes) = object.cast::<PyBytes>() {
            self.push_bytes(bytes.as_bytes());
        } else if object.is_exact_instance_of::<PyInt>() {
            self.push_integer(object)?;
        } else if object.is_none() {
            self.push_value(Value::Null);
        } else if let Ok(float) = object.cast::<PyFloat>() {
            self.push_value(Value::Float(float.value()));
        } else if let Ok(flag) = object.cast::<PyBool>() {
            self.push_value(Value::Boolean(flag.is_true()));
        } else {
            return self.try_push_library_object(object);
        }
        Ok(true)
    }

    /// Recognises classes by name, so that their libraries need not be imported.
    fn try_push_library_object(&mut self, object: &Bound<PyAny>) -> PyResult<bool> {
        let (py, class) = (object.py(), object.get_type());
        let (module, name) = (class.module()?, class.name()?);
        match (module.to_str()?, name.to_str()?) {
            (_, "NAType" | "NaTType") => self.push_value(Value::Null),
            // A masked scalar has `__index__`, which ignores the mask.
            (_, "MaskedConstant" | "MaskedArray") if object.getattr("mask")?.is_truthy()? => {
                self.push_value(Value::Null);
            }
            ("numpy", "bool" | "bool_") => self.push_value(Value::Boolean(object.is_truthy()?)),
            ("numpy", "float32") => self.push_value(Value::Float32(object.extract()?)),
            ("numpy", "datetime64") => self.push_value(convert_datetime64(object)?),
            ("decimal", _) => self.push_value(convert_decimal(object)?),
            ("ipaddress", _) => self.push_text(&object.str()?),
            ("uuid", _) => self.push_value(Value::Uuid(object.getattr("bytes")?.extract()?)),
            ("builtins", "bytearray" | "memoryview") => {
                self.push_bytes(&PyByteArray::from(object)?.to_vec());
            }
            _ if object.hasattr(intern!(py, "__index__"))? => {
                self.push_integer(&object.call_method0(intern!(py, "__index__"))?)?;
            }
            _ => match convert_temporal(object)? {
                Some(value) => self.push_value(value),
                None => return Ok(false),
            },
        }
        Ok(true)
    }

    fn push_text(&mut self, text: &Bound<PyString>) {
        let Ok(text) = text.to_str() else { return self.push_value(INVALID_TEXT) };
        self.text.push_str(text);
        self.entries.push(Entry::Text { length: text.len() });
    }

    fn push_bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.entries.push(Entry::Bytes { length: bytes.len() });
    }

    fn push_integer(&mut self, integer: &Bound<PyAny>) -> PyResult<()> {
        if let Ok(small) = integer.extract() {
            self.entries.push(Entry::Integer(small));
        } else if let Ok(large) = integer.extract() {
            self.push_value(Value::Integer(large));
        } else {
            self.push_text(&integer.str()?);
        }
        Ok(())
    }

    fn push_value(&mut self, value: Value<'static>) {
        self.entries.push(Entry::Other { index: self.other_values.len() });
        self.other_values.push(value);
    }
}

/// A `decimal.Decimal`. One that exceeds 128 bits becomes infinity, which no kind accepts.
fn convert_decimal(decimal: &Bound<PyAny>) -> PyResult<Value<'static>> {
    if decimal.call_method0("is_nan")?.is_truthy()? {
        return Ok(Value::Null);
    }
    let (sign, digits, exponent): (u8, Vec<u8>, Bound<PyAny>) =
        decimal.call_method0("as_tuple")?.extract()?;
    let append_digit = |total: i128, &digit: &u8| total.checked_mul(10)?.checked_add(digit.into());
    let scale = exponent.extract().ok().and_then(i8::checked_neg);
    Ok(match (digits.iter().try_fold(0, append_digit), scale) {
        (Some(magnitude), Some(scale)) => {
            Value::Decimal { unscaled: if sign == 0 { magnitude } else { -magnitude }, scale }
        }
        _ => Value::Float(f64::INFINITY),
    })
}

/// A `numpy.datetime64`, whose range in nanoseconds would not cover every date.
fn convert_datetime64(timestamp: &Bound<PyAny>) -> PyResult<Value<'static>> {
    let to_integer = |object: &Bound<PyAny>| object.call_method1("astype", ("i8",))?.extract();
    let seconds = timestamp.call_method1("astype", ("M8[s]",))?;
    let fraction = timestamp.sub(&seconds)?.call_method1("astype", ("m8[ns]",))?;
    let (seconds, fraction): (i64, i64) = (to_integer(&seconds)?, to_integer(&fraction)?);
    let nanoseconds = i128::from(seconds) * i128::from(SECOND) + i128::from(fraction);
    let is_not_a_time = seconds == i64::MIN;
    Ok(if is_not_a_time { Value::Null } else { Value::Timestamp { nanoseconds, is_utc: false } })
}

/// A `datetime`, a `date`, or a `time` without a zone.
fn convert_temporal(object: &Bound<PyAny>) -> PyResult<Option<Value<'static>>> {
    let get_days = || -> PyResult<i32> {
        Ok(object.call_method0("toordinal")?.extract::<i32>()? - UNIX_EPOCH_ORDINAL)
    };
    // Only a pandas `Timestamp` has `nanosecond`.
    let time_units = [
        ("hour", 3600 * SECOND),
        ("minute", 60 * SECOND),
        ("second", SECOND),
        ("microsecond", 1000),
        ("nanosecond", 1),
    ];
    Ok(if object.is_instance_of::<PyDateTime>() {
        let offset = object.call_method0("utcoffset")?;
        let offset_units = [("days", DAY), ("seconds", SECOND), ("microseconds", 1000)];
        let time = sum_attributes(object, &time_units)? - sum_attributes(&offset, &offset_units)?;
        let nanoseconds = i128::from(get_days()?) * i128::from(DAY) + i128::from(time);
        Some(Value::Timestamp { nanoseconds, is_utc: !offset.is_none() })
    } else if object.is_instance_of::<PyDate>() {
        Some(Value::Date { days: get_days()? })
    } else if object.is_instance_of::<PyTime>() && object.getattr("tzinfo")?.is_none() {
        Some(Value::Time { nanoseconds: sum_attributes(object, &time_units)? })
    } else {
        None
    })
}

/// The sum of each attribute that `object` has, multiplied by its unit.
fn sum_attributes(object: &Bound<PyAny>, units: &[(&str, i64)]) -> PyResult<i64> {
    let get_term = |&(name, unit): &(&str, i64)| match object.getattr_opt(name)? {
        Some(count) => Ok(count.extract::<i64>()? * unit),
        None => Ok(0),
    };
    units.iter().map(get_term).sum()
}
