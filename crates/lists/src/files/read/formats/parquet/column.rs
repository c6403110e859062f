//! Reads one leaf column a row at a time, and converts its physical values by their logical type.

use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{AsBytes, DataType, Int96};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

use crate::error::EntryError;
use crate::files::native::encode_leaf;
use crate::files::record::{Cell, Record};
use crate::kind::Kind;
use crate::value::Value;

/// The meaning of a column's integers or bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Annotation {
    None,
    String,
    Unsigned,
    Decimal {
        scale: i8,
    },
    Date,
    Time {
        unit_nanoseconds: i64,
    },
    Timestamp {
        unit_nanoseconds: i64,
        is_utc: bool,
    },
    Uuid,
    Float16,
    /// Four bytes in a list of addresses, which can be printable by chance.
    PackedIpv4,
}

fn get_annotation(column: &ColumnDescriptor) -> Annotation {
    let get_nanoseconds = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1_000,
        TimeUnit::NANOS => 1,
    };
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(timestamp)), _) => Annotation::Timestamp {
            unit_nanoseconds: get_nanoseconds(&timestamp.unit),
            is_utc: timestamp.is_adjusted_to_u_t_c,
        },
        (Some(LogicalType::Time(time)), _) => {
            Annotation::Time { unit_nanoseconds: get_nanoseconds(&time.unit) }
        }
        (Some(LogicalType::Uuid), _) => Annotation::Uuid,
        (Some(LogicalType::Float16), _) => Annotation::Float16,
        (_, ConvertedType::UTF8 | ConvertedType::ENUM | ConvertedType::JSON) => Annotation::String,
        (_, ConvertedType::UINT_32 | ConvertedType::UINT_64) => Annotation::Unsigned,
        (_, ConvertedType::DECIMAL) if let Ok(scale) = column.type_scale().try_into() => {
            Annotation::Decimal { scale }
        }
        (_, ConvertedType::DATE) => Annotation::Date,
        (_, ConvertedType::TIME_MILLIS) => Annotation::Time { unit_nanoseconds: 1_000_000 },
        (_, ConvertedType::TIME_MICROS) => Annotation::Time { unit_nanoseconds: 1_000 },
        // The format defines the legacy annotations as adjusted to UTC.
        (_, ConvertedType::TIMESTAMP_MILLIS) => {
            Annotation::Timestamp { unit_nanoseconds: 1_000_000, is_utc: true }
        }
        (_, ConvertedType::TIMESTAMP_MICROS) => {
            Annotation::Timestamp { unit_nanoseconds: 1_000, is_utc: true }
        }
        _ => Annotation::None,
    }
}

/// A leaf column of any physical type.
pub trait LeafReader {
    /// Reads the next row's values, and returns their approximate size as text.
    fn read_row(&mut self) -> Result<usize>;

    /// Adds the row's only value to `record`. `buffer` is scratch space.
    fn push_cell(&self, record: &mut Record, buffer: &mut String);

    /// Appends the row's physical form to `encoded`.
    fn encode_row(&self, is_field_required: bool, encoded: &mut Vec<u8>);
}

/// `kind` is that of the list.
pub fn create_leaf_reader(
    reader: ColumnReader,
    column: &ColumnDescriptor,
    kind: Kind,
) -> Box<dyn LeafReader> {
    let annotation = match get_annotation(column) {
        Annotation::None if matches!(kind, Kind::Ip | Kind::Cidr) && column.type_length() == 4 => {
            Annotation::PackedIpv4
        }
        annotation => annotation,
    };
    match reader {
        ColumnReader::BoolColumnReader(reader) => {
            TypedReader::boxed(reader, annotation, |&flag, _| Ok(Value::Boolean(flag)))
        }
        ColumnReader::Int32ColumnReader(reader) => {
            TypedReader::boxed(reader, annotation, |&number, annotation| match annotation {
                Annotation::Unsigned => Ok(Value::Integer(number.cast_unsigned().into())),
                Annotation::Date => Ok(Value::Date { days: number }),
                _ => Ok(convert_integer(number.into(), annotation)),
            })
        }
        ColumnReader::Int64ColumnReader(reader) => {
            TypedReader::boxed(reader, annotation, |&number, annotation| {
                Ok(convert_integer(number, annotation))
            })
        }
        ColumnReader::Int96ColumnReader(reader) => {
            TypedReader::boxed(reader, annotation, |timestamp, _| Ok(convert_int96(timestamp)))
        }
        ColumnReader::FloatColumnReader(reader) => {
            TypedReader::boxed(reader, annotation, |&number, _| Ok(Value::Float32(number)))
        }
        ColumnReader::DoubleColumnReader(reader) => {
            TypedReader::boxed(reader, annotation, |&number, _| Ok(Value::Float(number)))
        }
        ColumnReader::ByteArrayColumnReader(reader) => {
            TypedReader::boxed(reader, annotation, |bytes, annotation| {
                convert_bytes(bytes.data(), annotation)
            })
        }
        ColumnReader::FixedLenByteArrayColumnReader(reader) => {
            TypedReader::boxed(reader, annotation, |bytes, annotation| {
                convert_bytes(bytes.data(), annotation)
            })
        }
    }
}

type Converter<T> = fn(&T, Annotation) -> Result<Value<'_>, EntryError>;

struct TypedReader<T: DataType> {
    reader: ColumnReaderImpl<T>,
    annotation: Annotation,
    convert: Converter<T::T>,
    definition_levels: Vec<i16>,
    repetition_levels: Vec<i16>,
    values: Vec<T::T>,
}

impl<T: DataType> TypedReader<T> {
    fn boxed(
        reader: ColumnReaderImpl<T>,
        annotation: Annotation,
        convert: Converter<T::T>,
    ) -> Box<dyn LeafReader> {
        let (definition_levels, repetition_levels, values) = Default::default();
        Box::new(Self { reader, annotation, convert, definition_levels, repetition_levels, values })
    }
}

impl<T: DataType> LeafReader for TypedReader<T> {
    /// A batch of rows would keep all of their pages in memory, whatever their size.
    fn read_row(&mut self) -> Result<usize> {
        let Self { reader, definition_levels, repetition_levels, values, .. } = self;
        definition_levels.clear();
        repetition_levels.clear();
        values.clear();
        match reader.read_records(1, Some(definition_levels), Some(repetition_levels), values)? {
            (1, _, level_count) => {
                Ok(level_count + values.iter().map(|value| value.as_bytes().len()).sum::<usize>())
            }
            _ => Err(ParquetError::EOF("a column has fewer rows than its row group".into())),
        }
    }

    fn encode_row(&self, is_field_required: bool, encoded: &mut Vec<u8>) {
        let levels = [&self.definition_levels[..], &self.repetition_levels];
        encode_leaf(levels, is_field_required, &self.values, encoded);
    }

    fn push_cell(&self, record: &mut Record, buffer: &mut String) {
        let Some(value) = self.values.first() else { return record.cells.push(Cell::NULL) };
        match (self.convert)(value, self.annotation) {
            Ok(value) => record.push_value(value, buffer),
            Err(cause) => {
                record.mark_next_cell(cause);
                record.push_value(Value::Bytes(value.as_bytes()), buffer);
            }
        }
    }
}

fn convert_integer(number: i64, annotation: Annotation) -> Value<'static> {
    match annotation {
        Annotation::Unsigned => Value::Integer(number.cast_unsigned().into()),
        Annotation::Decimal { scale } => Value::Decimal { unscaled: number.into(), scale },
        Annotation::Time { unit_nanoseconds } => {
            Value::Time { nanoseconds: number.saturating_mul(unit_nanoseconds) }
        }
        Annotation::Timestamp { unit_nanoseconds, is_utc } => Value::Timestamp {
            nanoseconds: i128::from(number) * i128::from(unit_nanoseconds),
            is_utc,
        },
        _ => Value::Integer(number.into()),
    }
}

/// The legacy timestamp: nanoseconds of the day, then the Julian day. It declares no zone.
fn convert_int96(timestamp: &Int96) -> Value<'static> {
    const JULIAN_DAY_OF_EPOCH: i128 = 2_440_588;
    let [low, high, day] = [0, 1, 2].map(|index| i128::from(timestamp.data()[index]));
    let nanoseconds = (day - JULIAN_DAY_OF_EPOCH) * 86_400_000_000_000 + (high << 32 | low);
    Value::Timestamp { nanoseconds, is_utc: false }
}

fn convert_bytes(bytes: &[u8], annotation: Annotation) -> Result<Value<'_>, EntryError> {
    match (annotation, bytes) {
        (Annotation::String, _) => {
            str::from_utf8(bytes).map(Value::Text).or(Err(EntryError::NotUnicode))
        }
        (Annotation::Uuid, _) if let Ok(bytes) = bytes.try_into() => Ok(Value::Uuid(bytes)),
        (Annotation::Float16, &[low, high]) => {
            Ok(Value::Float32(half::f16::from_le_bytes([low, high]).into()))
        }
        (Annotation::Decimal { scale }, _) => {
            // Big-endian two's complement, of any length.
            let sign = if bytes.first().is_some_and(|&first| first >= 0x80) { -1 } else { 0 };
            let unscaled = bytes.iter().try_fold(sign, |number: i128, &byte| {
                Some(number.checked_mul(256)? | i128::from(byte))
            });
            unscaled
                .map(|unscaled| Value::Decimal { unscaled, scale })
                .ok_or(EntryError::TooLong { max_bytes: 16 })
        }
        (Annotation::PackedIpv4, _) => Ok(Value::Bytes(bytes)),
        // Older writers do not annotate strings.
        _ => Ok(match str::from_utf8(bytes) {
            Ok(text) if text.is_empty() || Kind::Text.parse(text).is_ok() => Value::Text(text),
            _ => Value::Bytes(bytes),
        }),
    }
}
