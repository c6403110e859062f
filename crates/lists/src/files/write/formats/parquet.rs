//! Apache Parquet, in row groups that fit `Layout::buffer_bytes`.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, LogicalType, Repetition, Type as PhysicalType};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType, Int96};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};

use crate::files::native::{LeafBuffer, to_nullable_field};
use crate::files::record::CellType;
use crate::files::write::encoder::{
    BoxedEncoder, Cells, ColumnType, Encoder, FormatDescriptor, Layout, SubdomainRule,
    WriteStatistics, Writer,
};

pub(super) const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "parquet",
    extensions: &["parquet", "pq"],
    item_kinds: None,
    subdomains: SubdomainRule::Optional,
    row_overhead_bytes: 16,
    is_binary: true,
    create_encoder,
};

/// About how many values are passed to the library at once.
const CHUNK_LEVELS: usize = 1024;

struct Column {
    column_type: ColumnType,
    leaves: Vec<LeafBuffer>,
}

struct ParquetEncoder<'a> {
    writer: SerializedFileWriter<&'a mut Writer<'a>>,
    columns: Vec<Column>,
    max_group_bytes: usize,
}

fn create_encoder<'a>(writer: &'a mut Writer, layout: &Layout) -> io::Result<BoxedEncoder<'a>> {
    let names = layout.get_unique_names();
    let fields =
        names.iter().zip(&layout.column_types).map(|(name, column)| build_field(name, column));
    let fields: Vec<TypePtr> = fields.collect::<Result<_>>()?;
    let create_column = |(field, column_type): (&TypePtr, &ColumnType)| Column {
        column_type: column_type.clone(),
        leaves: Vec::from_iter((0..count_leaves(field)).map(|_| LeafBuffer::default())),
    };
    let columns = fields.iter().zip(&layout.column_types).map(create_column).collect();
    let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    Ok(Box::new(ParquetEncoder {
        writer: SerializedFileWriter::new(writer as _, Arc::new(schema), Arc::new(properties))?,
        columns,
        // Growing buffers take up to twice their contents, and the library's pages as much again.
        max_group_bytes: layout.buffer_bytes / 4,
    }))
}

fn build_field(name: &str, column_type: &ColumnType) -> Result<TypePtr> {
    let builder = match column_type {
        ColumnType::Native(field) => return to_nullable_field(field, name),
        ColumnType::Integer => Type::primitive_type_builder(name, PhysicalType::INT64),
        ColumnType::Text => Type::primitive_type_builder(name, PhysicalType::BYTE_ARRAY)
            .with_logical_type(Some(LogicalType::String)),
    };
    builder.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
}

fn count_leaves(field: &Type) -> usize {
    match field {
        Type::PrimitiveType { .. } => 1,
        Type::GroupType { fields, .. } => fields.iter().map(|field| count_leaves(field)).sum(),
    }
}

impl ParquetEncoder<'_> {
    fn count_buffered_bytes(&self) -> usize {
        self.columns.iter().flat_map(|column| &column.leaves).map(LeafBuffer::memory_bytes).sum()
    }

    fn write_row_group(&mut self) -> Result<()> {
        let mut group = self.writer.next_row_group()?;
        for leaf in self.columns.iter_mut().flat_map(|column| &mut column.leaves) {
            let mut writer = group.next_column()?.expect("the schema has a column for each leaf");
            write_leaf(writer.untyped(), std::mem::take(leaf))?;
            writer.close()?;
        }
        group.close().map(drop)
    }
}

/// The values are in the machine's byte order, as `AsBytes` gives them.
fn write_leaf(writer: &mut ColumnWriter, leaf: LeafBuffer) -> Result<()> {
    fn to_array<const N: usize>(bytes: &[u8]) -> [u8; N] {
        bytes.try_into().expect("a value has the width of its physical type")
    }
    let to_int96 = |bytes: Bytes| {
        let words = bytes.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word));
        Int96::from(Vec::from_iter(words))
    };
    match writer {
        ColumnWriter::BoolColumnWriter(writer) => write_values(writer, leaf, |bytes| bytes[0] != 0),
        ColumnWriter::Int32ColumnWriter(writer) => {
            write_values(writer, leaf, |bytes| i32::from_ne_bytes(to_array(&bytes)))
        }
        ColumnWriter::Int64ColumnWriter(writer) => {
            write_values(writer, leaf, |bytes| i64::from_ne_bytes(to_array(&bytes)))
        }
        ColumnWriter::Int96ColumnWriter(writer) => write_values(writer, leaf, to_int96),
        ColumnWriter::FloatColumnWriter(writer) => {
            write_values(writer, leaf, |bytes| f32::from_ne_bytes(to_array(&bytes)))
        }
        ColumnWriter::DoubleColumnWriter(writer) => {
            write_values(writer, leaf, |bytes| f64::from_ne_bytes(to_array(&bytes)))
        }
        ColumnWriter::ByteArrayColumnWriter(writer) => write_values(writer, leaf, ByteArray::from),
        ColumnWriter::FixedLenByteArrayColumnWriter(writer) => {
            write_values(writer, leaf, |bytes| ByteArray::from(bytes).into())
        }
    }
}

fn write_values<T: DataType>(
    writer: &mut ColumnWriterImpl<T>,
    leaf: LeafBuffer,
    convert: impl Fn(Bytes) -> T::T,
) -> Result<()> {
    let LeafBuffer { definition_levels, repetition_levels, value_lengths, value_bytes } = leaf;
    let mut bytes = Bytes::from(value_bytes);
    let mut values = value_lengths.iter().map(|&length| convert(bytes.split_to(length as usize)));
    let (value_level, mut start) = (writer.get_descriptor().max_def_level(), 0);
    while start < definition_levels.len() {
        // A chunk must end where a row does.
        let mut ends = start + CHUNK_LEVELS..repetition_levels.len();
        let end = ends.find(|&end| repetition_levels[end] == 0).unwrap_or(repetition_levels.len());
        let levels = &definition_levels[start..end];
        let value_count = levels.iter().filter(|&&level| level == value_level).count();
        let chunk = Vec::from_iter(values.by_ref().take(value_count));
        writer.write_batch(&chunk, Some(levels), Some(&repetition_levels[start..end]))?;
        start = end;
    }
    Ok(())
}

impl Encoder for ParquetEncoder<'_> {
    fn write_row(&mut self, cells: Cells) -> io::Result<()> {
        self.write_native_row(cells, &mut std::iter::repeat(&[][..]))
    }

    fn write_native_row(
        &mut self,
        cells: Cells,
        native_cells: &mut dyn Iterator<Item = &[u8]>,
    ) -> io::Result<()> {
        for ((column, cell), mut native) in self.columns.iter_mut().zip(cells).zip(native_cells) {
            let is_null = native.is_empty();
            for leaf in &mut column.leaves {
                match column.column_type {
                    ColumnType::Native(_) if is_null => leaf.push_row(None),
                    ColumnType::Native(_) => {
                        leaf.decode_row(&mut native).expect("the cell has this leaf")
                    }
                    _ if cell.cell_type == CellType::Null => leaf.push_row(None),
                    ColumnType::Text => leaf.push_row(Some(cell.text.as_bytes())),
                    ColumnType::Integer => {
                        let number: i64 = cell.text.parse().map_err(io::Error::other)?;
                        leaf.push_row(Some(&number.to_ne_bytes()));
                    }
                }
            }
        }
        if self.count_buffered_bytes() >= self.max_group_bytes {
            self.write_row_group()?;
        }
        Ok(())
    }

    fn finish(&mut self, _: &mut WriteStatistics) -> io::Result<()> {
        if self.count_buffered_bytes() > 0 {
            self.write_row_group()?;
        }
        Ok(self.writer.finish().map(drop)?)
    }
}
