//! The cells of Arrow arrays as typed values.

use std::ops::ControlFlow;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Date64Type, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type,
    Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, RunEndIndexType,
    Time32MillisecondType, Time32SecondType, Time64MicrosecondType, Time64NanosecondType,
    TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
    TimestampSecondType, UInt8Type, UInt16Type, UInt32Type, UInt64Type,
};
use arrow_array::{Array, ArrowPrimitiveType, new_empty_array};
use arrow_schema::{DataType, Field, TimeUnit};
use veilset::lists::Value;

/// The cells of a column, in order.
pub type Values<'a> = Box<dyn Iterator<Item = Value<'a>> + 'a>;

const MILLISECOND: i128 = 1_000_000;

/// Returns the name of the field's type if it cannot hold entries.
pub fn check_field(field: &Field) -> Result<(), String> {
    match field.extension_type_name() {
        // Such an integer, like the ordinal of a pandas period, is not the value that users see.
        Some(name) if field.data_type().is_numeric() => Err(name.into()),
        _ if iterate_array(&new_empty_array(field.data_type())).is_some() => Ok(()),
        _ => Err(field.data_type().to_string()),
    }
}

/// The cells of an array whose `field` has passed [`check_field`].
pub fn iterate_field<'a>(array: &'a dyn Array, field: &Field) -> Values<'a> {
    let values = iterate_array(array).expect("the type was checked");
    if field.extension_type_name() != Some("arrow.uuid") {
        return values;
    }
    Box::new(values.map(|value| match value {
        Value::Bytes(bytes) => bytes.try_into().map_or(value, Value::Uuid),
        _ => value,
    }))
}

/// Calls `visit` on each of the same cells until it breaks. For the commonest types of keys, the
/// loop has no dynamic call.
pub fn visit_field<B>(
    array: &dyn Array,
    field: &Field,
    mut visit: impl FnMut(Value) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let mut visit_text = |cell: Option<&str>| visit(cell.map_or(Value::Null, Value::Text));
    match array.data_type() {
        DataType::Utf8 => array.as_string::<i32>().iter().try_for_each(&mut visit_text),
        DataType::LargeUtf8 => array.as_string::<i64>().iter().try_for_each(&mut visit_text),
        DataType::Utf8View => array.as_string_view().iter().try_for_each(&mut visit_text),
        DataType::FixedSizeBinary(_) if field.extension_type_name().is_none() => {
            let mut cells = array.as_fixed_size_binary().iter();
            cells.try_for_each(|cell| visit(cell.map_or(Value::Null, Value::Bytes)))
        }
        _ => iterate_field(array, field).try_for_each(visit),
    }
}

/// The cells of an array, if its type can hold entries.
pub fn iterate_array(array: &dyn Array) -> Option<Values<'_>> {
    Some(match array.data_type() {
        DataType::Null => Box::new(std::iter::repeat_n(Value::Null, array.len())),
        DataType::Boolean => map_cells(array.as_boolean(), Value::Boolean),
        DataType::Utf8 => map_cells(array.as_string::<i32>(), Value::Text),
        DataType::LargeUtf8 => map_cells(array.as_string::<i64>(), Value::Text),
        DataType::Utf8View => map_cells(array.as_string_view(), Value::Text),
        DataType::Binary => map_cells(array.as_binary::<i32>(), Value::Bytes),
        DataType::LargeBinary => map_cells(array.as_binary::<i64>(), Value::Bytes),
        DataType::BinaryView => map_cells(array.as_binary_view(), Value::Bytes),
        DataType::FixedSizeBinary(_) => map_cells(array.as_fixed_size_binary(), Value::Bytes),
        DataType::Int8 => map_integers::<Int8Type>(array, Value::Integer),
        DataType::Int16 => map_integers::<Int16Type>(array, Value::Integer),
        DataType::Int32 => map_integers::<Int32Type>(array, Value::Integer),
        DataType::Int64 => map_integers::<Int64Type>(array, Value::Integer),
        DataType::UInt8 => map_integers::<UInt8Type>(array, Value::Integer),
        DataType::UInt16 => map_integers::<UInt16Type>(array, Value::Integer),
        DataType::UInt32 => map_integers::<UInt32Type>(array, Value::Integer),
        DataType::UInt64 => map_integers::<UInt64Type>(array, Value::Integer),
        DataType::Float32 => map_cells(array.as_primitive::<Float32Type>(), Value::Float32),
        DataType::Float64 => map_cells(array.as_primitive::<Float64Type>(), Value::Float),
        &DataType::Decimal32(_, scale) => iterate_decimals::<Decimal32Type>(array, scale),
        &DataType::Decimal64(_, scale) => iterate_decimals::<Decimal64Type>(array, scale),
        &DataType::Decimal128(_, scale) => iterate_decimals::<Decimal128Type>(array, scale),
        &DataType::Decimal256(_, scale) => {
            map_cells(array.as_primitive::<Decimal256Type>(), move |wide| match wide.to_i128() {
                Some(unscaled) => Value::Decimal { unscaled, scale },
                None => Value::Float(f64::INFINITY),
            })
        }
        DataType::Date32 => {
            map_cells(array.as_primitive::<Date32Type>(), |days| Value::Date { days })
        }
        DataType::Date64 => iterate_timestamps::<Date64Type>(array, MILLISECOND, false),
        DataType::Time32(TimeUnit::Second) => {
            iterate_times::<Time32SecondType>(array, 1000 * MILLISECOND)
        }
        DataType::Time32(_) => iterate_times::<Time32MillisecondType>(array, MILLISECOND),
        DataType::Time64(TimeUnit::Nanosecond) => iterate_times::<Time64NanosecondType>(array, 1),
        DataType::Time64(_) => iterate_times::<Time64MicrosecondType>(array, 1000),
        DataType::Timestamp(unit, zone) => {
            let (iterate, unit): (fn(_, _, _) -> _, _) = match unit {
                TimeUnit::Second => (iterate_timestamps::<TimestampSecondType>, 1000 * MILLISECOND),
                TimeUnit::Millisecond => {
                    (iterate_timestamps::<TimestampMillisecondType>, MILLISECOND)
                }
                TimeUnit::Microsecond => (iterate_timestamps::<TimestampMicrosecondType>, 1000),
                TimeUnit::Nanosecond => (iterate_timestamps::<TimestampNanosecondType>, 1),
            };
            iterate(array, unit, zone.is_some())
        }
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let values = Vec::from_iter(iterate_array(dictionary.values())?);
            Box::new(iterate_array(dictionary.keys())?.map(move |key| match key {
                Value::Integer(index) => values[index as usize],
                _ => Value::Null,
            }))
        }
        DataType::RunEndEncoded(..) => iterate_runs::<Int16Type>(array)
            .or_else(|| iterate_runs::<Int32Type>(array))
            .or_else(|| iterate_runs::<Int64Type>(array))?,
        _ => return None,
    })
}

fn map_cells<'a, T>(
    cells: impl IntoIterator<Item = Option<T>> + 'a,
    to_value: impl Fn(T) -> Value<'a> + 'a,
) -> Values<'a> {
    Box::new(cells.into_iter().map(move |cell| cell.map_or(Value::Null, &to_value)))
}

trait IntegerType: ArrowPrimitiveType<Native: Into<i128>> {}
impl<T: ArrowPrimitiveType<Native: Into<i128>>> IntegerType for T {}

fn map_integers<'a, T: IntegerType>(
    array: &'a dyn Array,
    to_value: impl Fn(i128) -> Value<'a> + 'a,
) -> Values<'a> {
    map_cells(array.as_primitive::<T>(), move |integer| to_value(integer.into()))
}

fn iterate_decimals<T: IntegerType>(array: &dyn Array, scale: i8) -> Values<'_> {
    map_integers::<T>(array, move |unscaled| Value::Decimal { unscaled, scale })
}

/// `unit` is in nanoseconds.
fn iterate_times<T: IntegerType>(array: &dyn Array, unit: i128) -> Values<'_> {
    let to_nanoseconds = move |count: i128| (count * unit).try_into().unwrap_or(i64::MAX);
    map_integers::<T>(array, move |count| Value::Time { nanoseconds: to_nanoseconds(count) })
}

/// `unit` is in nanoseconds.
fn iterate_timestamps<T: IntegerType>(array: &dyn Array, unit: i128, is_utc: bool) -> Values<'_> {
    map_integers::<T>(array, move |count| Value::Timestamp { nanoseconds: count * unit, is_utc })
}

fn iterate_runs<T: RunEndIndexType>(array: &dyn Array) -> Option<Values<'_>> {
    let runs = array.as_run_opt::<T>()?;
    let values = Vec::from_iter(iterate_array(runs.values())?);
    Some(Box::new((0..runs.len()).map(move |index| values[runs.get_physical_index(index)])))
}
