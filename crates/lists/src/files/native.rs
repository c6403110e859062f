//! A Parquet cell in its physical form, which is kept with a row so that output can restore it.
//!
//! For each leaf column of the cell there is a count of levels, each pair of definition and
//! repetition level, a count of values, and each value after its length. The levels are those of the
//! field made nullable.

use std::sync::Arc;

use parquet::basic::{ConvertedType, Repetition};
use parquet::data_type::AsBytes;
use parquet::errors::Result;
use parquet::schema::types::{Type, TypePtr};

use crate::large::encoding::{put_number, take_len, take_number};

/// The type under which the cells of `field` are kept, or `None` if their text is all there is.
pub(super) fn get_native_type(field: &Type) -> Option<TypePtr> {
    let info = field.get_basic_info();
    let is_string =
        info.converted_type() == ConvertedType::UTF8 && info.repetition() != Repetition::REPEATED;
    (!is_string).then(|| to_nullable_field(field, "").ok())?
}

/// A copy of `field` that is called `name` and is not required.
pub(super) fn to_nullable_field(field: &Type, name: &str) -> Result<TypePtr> {
    let info = field.get_basic_info();
    let repetition = match info.repetition() {
        Repetition::REPEATED => Repetition::REPEATED,
        _ => Repetition::OPTIONAL,
    };
    let logical_type = info.logical_type_ref().cloned();
    Ok(Arc::new(match *field {
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
            Type::primitive_type_builder(name, physical_type)
                .with_repetition(repetition)
                .with_converted_type(info.converted_type())
                .with_logical_type(logical_type)
                .with_length(type_length)
                .with_precision(precision)
                .with_scale(scale)
                .build()?
        }
        Type::GroupType { ref fields, .. } => Type::group_type_builder(name)
            .with_repetition(repetition)
            .with_converted_type(info.converted_type())
            .with_logical_type(logical_type)
            .with_fields(fields.clone())
            .build()?,
    }))
}

/// Appends one row of a leaf column. Levels are empty where the schema allows only 0.
pub(super) fn encode_leaf(
    [definition_levels, repetition_levels]: [&[i16]; 2],
    is_field_required: bool,
    values: &[impl AsBytes],
    encoded: &mut Vec<u8>,
) {
    let level_count = definition_levels.len().max(1);
    put_number(encoded, level_count as u64);
    for index in 0..level_count {
        let get_level = |levels: &[i16]| levels.get(index).map_or(0, |&level| level as u64);
        put_number(encoded, get_level(definition_levels) + u64::from(is_field_required));
        put_number(encoded, get_level(repetition_levels));
    }
    put_number(encoded, values.len() as u64);
    for value in values {
        put_number(encoded, value.as_bytes().len() as u64);
        encoded.extend_from_slice(value.as_bytes());
    }
}

/// The levels and the values of some rows of a leaf column.
#[derive(Default)]
pub(super) struct LeafBuffer {
    pub definition_levels: Vec<i16>,
    pub repetition_levels: Vec<i16>,
    pub value_lengths: Vec<u32>,
    pub value_bytes: Vec<u8>,
}

impl LeafBuffer {
    /// Appends a row of a top-level nullable column. `None` is also the null of a nested one.
    pub fn push_row(&mut self, value: Option<&[u8]>) {
        self.definition_levels.push(value.is_some().into());
        self.repetition_levels.push(0);
        value.into_iter().for_each(|value| self.push_value(value));
    }

    /// Appends the row at the front of `encoded`, and removes it from there.
    pub fn decode_row(&mut self, encoded: &mut &[u8]) -> Option<()> {
        for _ in 0..take_len(encoded)? {
            self.definition_levels.push(take_number(encoded)? as i16);
            self.repetition_levels.push(take_number(encoded)? as i16);
        }
        for _ in 0..take_len(encoded)? {
            let length = take_len(encoded)?;
            self.push_value(encoded.split_off(..length)?);
        }
        Some(())
    }

    pub fn memory_bytes(&self) -> usize {
        4 * (self.definition_levels.len() + self.value_lengths.len()) + self.value_bytes.len()
    }

    fn push_value(&mut self, value: &[u8]) {
        self.value_lengths.push(value.len() as u32);
        self.value_bytes.extend_from_slice(value);
    }
}
