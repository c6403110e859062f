//! Assembles the rows of a Parquet file from the columns that the options need.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parquet::basic::Repetition;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{Length, RowGroupReader};
use parquet::record::reader::{ReaderIter, TreeBuilder};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::column::{LeafReader, create_leaf_reader};
use super::pages::{LimitedFile, LimitedRowGroup};
use crate::files::builder::Builder;
use crate::files::content_error::ContentError;
use crate::files::error::ReadError;
use crate::files::filter::Column;
use crate::files::line_error::RecordUnit;
use crate::files::native::get_native_type;
use crate::files::options::ReadOptions;
use crate::files::read::input::Input;
use crate::files::read::limits::{check_expansion, check_row_size};
use crate::files::read::table::header::is_same_name;
use crate::files::read::table::{TableReader, TableTraits};
use crate::files::record::{Cell, CellType, Record};
use crate::kind::Kind;
use crate::large::encoding::put_number;

/// Dictionary and run-length encoding compress far better than general-purpose codecs do.
const MAX_EXPANSION_RATIO: u64 = 5000;
/// The memory for pages, if the caller sets no lower limit.
const MAX_PAGE_MEMORY: usize = 1 << 30;
/// A column with more bytes a row cannot be the extent of a network.
const MAX_EXTENT_BYTES: i64 = 64;
/// Parts of the names of columns that can change what the key means.
const CONTEXT_NAMES: [&str; 2] = ["type", "to_ids"];

/// How a column of the table is read.
enum ColumnPlan {
    Unused,
    Leaf {
        index: usize,
    },
    /// A list, a map or a struct, which becomes JSON.
    Nested {
        field: TypePtr,
        leaves: Vec<usize>,
    },
}

pub fn read_rows(mut input: Input, builder: &mut Builder) -> Result<(), ReadError> {
    builder.current.unit = RecordUnit::Row;
    let partitions = std::mem::take(&mut input.partitions);
    let max_bytes = (builder.memory_limit / 2).saturating_mul(3).min(MAX_PAGE_MEMORY);
    let file = Arc::new(LimitedFile::new(input.into_seekable(builder.memory_limit)?, max_bytes)?);
    let metadata = call_library(&file, || file.read_metadata())?;
    let schema = metadata.file_metadata().schema_descr();
    let (mut names, plans) = plan_columns(&metadata, builder.options);
    let partitions =
        Vec::from_iter(partitions.into_iter().filter(|(name, _)| !names.contains(name)));
    names.extend(partitions.iter().map(|(name, _)| name.clone()));
    check_row_size(1, names.len(), 0)?;

    let kept_fields =
        if builder.options.keep_rows { schema.root_schema().get_fields() } else { &[] };
    let native_types = Vec::from_iter(kept_fields.iter().map(|field| get_native_type(field)));
    let (kind, table_index, mut encoded) = (builder.options.kind, builder.tables.len(), Vec::new());
    let mut table = TableReader::new(
        builder.options,
        TableTraits { has_integer_addresses: true, ..TableTraits::default() },
    );
    let (mut record, mut buffer, mut expanded_bytes) = (Record::default(), String::new(), 0);
    for metadata in metadata.row_groups() {
        let row_count = u64::try_from(metadata.num_rows()).unwrap_or(0);
        let group = LimitedRowGroup { file: &file, metadata };
        // The counts in the footer reject the largest files before any page is read.
        let mut value_count = row_count;
        for &leaf in plans.iter().flat_map(ColumnPlan::leaves) {
            let leaf_value_count = u64::try_from(metadata.column(leaf).num_values()).unwrap_or(0);
            check_row_size(record.line + 1, 1, (leaf_value_count / row_count.max(1)) as usize)?;
            value_count = value_count.saturating_add(leaf_value_count);
        }
        check_expansion(file.len(), value_count, MAX_EXPANSION_RATIO)?;
        let mut columns: Vec<ColumnState> = call_library(&file, || {
            plans.iter().map(|plan| ColumnState::open(plan, &group, kind)).collect()
        })?;
        let mut are_columns_final = false;
        for _ in 0..row_count {
            // Columns that were read only to find the layout are closed once it is known.
            if !are_columns_final && table.uses_column(0).is_some() {
                for (index, column) in columns.iter_mut().enumerate() {
                    if table.uses_column(index) == Some(false) {
                        *column = ColumnState { leaves: Vec::new(), nested: None };
                    }
                }
                are_columns_final = true;
            }
            record.start(record.line + 1);
            file.budget.row_index.store(record.line as usize, Relaxed);
            // Nested values are copied when they are assembled, so the row is measured first.
            let leaves = columns.iter_mut().flat_map(|column| &mut column.leaves);
            let row_bytes = call_library(&file, || leaves.map(|leaf| leaf.read_row()).sum())?;
            check_row_size(record.line, 1, row_bytes)?;
            expanded_bytes += (row_bytes + plans.len()) as u64;
            check_expansion(file.len(), expanded_bytes, MAX_EXPANSION_RATIO)?;
            call_library(&file, || {
                columns.iter_mut().try_for_each(|column| column.push_cell(&mut record, &mut buffer))
            })?;
            for ((column, field), native_type) in columns.iter().zip(kept_fields).zip(&native_types)
            {
                let is_required = field.get_basic_info().repetition() == Repetition::REQUIRED;
                let leaves = column.leaves.iter().filter(|_| native_type.is_some());
                leaves.for_each(|leaf| leaf.encode_row(is_required, &mut encoded));
                put_number(&mut record.native_cells, encoded.len() as u64);
                record.native_cells.append(&mut encoded);
            }
            partitions.iter().for_each(|(_, value)| record.cells.push(Cell::text(value)));
            table.push_record(&record, Some(&names), builder)?;
        }
    }
    table.finish(Some(&names), builder)?;
    builder.tables.set_native_types(table_index, native_types);
    Ok(())
}

/// Runs the library, which panics on some damaged files and on types that it does not know.
#[inline]
fn call_library<T>(
    file: &LimitedFile,
    call: impl FnOnce() -> Result<T, ParquetError>,
) -> Result<T, ReadError> {
    let cause = match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "it is damaged, or has a column of an unsupported type".into(),
    };
    let malformed =
        || ContentError::from_parser_error("Parquet", cause.trim_start_matches("Parquet error: "));
    Err(file.budget.error.get().cloned().unwrap_or_else(malformed).into())
}

/// The top-level fields, and then the members of structs that the options name by their path.
fn plan_columns(
    metadata: &ParquetMetaData,
    options: &ReadOptions,
) -> (Vec<String>, Vec<ColumnPlan>) {
    let schema = metadata.file_metadata().schema_descr();
    let is_narrow = |&leaf: &usize| {
        metadata.row_groups().iter().all(|group| {
            group.column(leaf).uncompressed_size()
                <= group.num_rows().saturating_mul(MAX_EXTENT_BYTES).saturating_add(1024)
        })
    };
    let fields = schema.root_schema().get_fields();
    let mut leaves_by_field = vec![Vec::new(); fields.len()];
    (0..schema.num_columns())
        .for_each(|leaf| leaves_by_field[schema.get_column_root_idx(leaf)].push(leaf));
    let is_requested =
        |name: &str| options.iter_column_names().any(|requested| is_same_name(name, requested));
    let (mut names, mut plans) = (Vec::new(), Vec::new());
    for (index, (field, leaves)) in fields.iter().zip(leaves_by_field).enumerate() {
        let is_needed = options.keep_rows
            || is_requested(field.name())
            || options.iter_columns().any(|column| *column == Column::Number(index + 1));
        // Any other column can be the key if none is named, or the extent of a network.
        let is_context = options.columns.is_empty()
            || matches!(options.kind, Kind::Ip | Kind::Cidr) && leaves.iter().all(is_narrow)
            || CONTEXT_NAMES.iter().any(|name| field.name().to_lowercase().contains(name));
        names.push(field.name().to_owned());
        plans.push(match leaves[..] {
            [index]
                if field.is_primitive()
                    && schema.column(index).max_rep_level() == 0
                    && (is_needed || is_context) =>
            {
                ColumnPlan::Leaf { index }
            }
            _ if is_needed => ColumnPlan::Nested { field: field.clone(), leaves },
            _ => ColumnPlan::Unused,
        });
    }
    for (index, column) in schema.columns().iter().enumerate() {
        let path = column.path().string();
        if column.path().parts().len() > 1
            && column.max_rep_level() == 0
            && is_requested(&path)
            && !names.contains(&path)
        {
            names.push(path);
            plans.push(ColumnPlan::Leaf { index });
        }
    }
    (names, plans)
}

impl ColumnPlan {
    fn leaves(&self) -> &[usize] {
        match self {
            Self::Unused => &[],
            Self::Leaf { index } => std::slice::from_ref(index),
            Self::Nested { leaves, .. } => leaves,
        }
    }
}

/// The readers of one column of the table within a row group.
struct ColumnState {
    leaves: Vec<Box<dyn LeafReader>>,
    nested: Option<ReaderIter>,
}

impl ColumnState {
    fn open(plan: &ColumnPlan, group: &LimitedRowGroup, kind: Kind) -> Result<Self, ParquetError> {
        let schema = group.metadata.schema_descr();
        let open_leaf = |&index: &usize| {
            Ok(create_leaf_reader(group.get_column_reader(index)?, &schema.column(index), kind))
        };
        let leaves = plan.leaves().iter().map(open_leaf).collect::<Result<_, ParquetError>>()?;
        let ColumnPlan::Nested { field, .. } = plan else {
            return Ok(Self { leaves, nested: None });
        };
        let projection =
            Type::group_type_builder(schema.name()).with_fields(vec![field.clone()]).build()?;
        let projection = Arc::new(SchemaDescriptor::new(projection.into()));
        Ok(Self {
            leaves,
            nested: Some(TreeBuilder::new().with_batch_size(1).as_iter(projection, group)?),
        })
    }

    #[inline]
    fn push_cell(&mut self, record: &mut Record, buffer: &mut String) -> Result<(), ParquetError> {
        match (&mut self.nested, self.leaves.first()) {
            (None, None) => record.cells.push(Cell::NULL),
            (None, Some(leaf)) => leaf.push_cell(record, buffer),
            (Some(rows), _) => {
                let row = rows.next().transpose()?;
                let field = row.as_ref().and_then(|row| row.get_column_iter().next());
                match field.map(|(_, field)| field.to_json_value()) {
                    None | Some(serde_json::Value::Null) => record.cells.push(Cell::NULL),
                    Some(value) => record
                        .cells
                        .push(Cell { text: &value.to_string(), cell_type: CellType::Json }),
                }
            }
        }
        Ok(())
    }
}
