//! A result as rows: items in their key columns, next to the holder's own cells.

use std::io;

use super::encoder::{
    BoxedEncoder, ColumnType, Header, Layout, LineBuffer, WriteStatistics, Writer,
};
use super::formats::OutputFormat;
use super::output::OutputOptions;
use crate::files::formula::{has_call, is_formula, strip_formula_guard};
use crate::files::record::{Cell, CellType};
use crate::files::rows::{Row, Tables};
use crate::{Kind, Schema};

const ID_COLUMN: &str = "id";
const COUNT_COLUMN: &str = "count";

/// What a [`TableWriter`] writes.
#[derive(Clone, Copy)]
pub(super) struct TableSpec<'a> {
    pub schema: Schema,
    /// The holder's tables, which give the columns. Without them the columns are those of the key.
    pub tables: Option<&'a Tables>,
    /// Whether the first column holds identifiers.
    pub has_ids: bool,
    /// Whether the last column holds counts.
    pub has_counts: bool,
}

impl TableSpec<'_> {
    pub fn for_items(schema: Schema) -> Self {
        Self { schema, tables: None, has_ids: false, has_counts: false }
    }
}

pub(super) struct TableWriter<'a> {
    sink: Sink<'a>,
    spec: TableSpec<'a>,
    /// For each column after the identifier, the index of the key field that it holds.
    field_indices: Vec<Option<usize>>,
    /// The text of each field of the current item.
    field_texts: Vec<Vec<u8>>,
    has_native_columns: bool,
    count_text: Option<String>,
    statistics: WriteStatistics,
}

enum Sink<'a> {
    /// The common case of one item a line, which needs no cells and no dynamic dispatch.
    Lines(LineBuffer<'a>),
    Encoder(BoxedEncoder<'a>),
}

impl<'a> TableWriter<'a> {
    pub fn new(
        writer: &'a mut Writer,
        format: OutputFormat,
        options: &OutputOptions,
        spec: TableSpec<'a>,
    ) -> io::Result<Self> {
        let TableSpec { schema, tables, has_ids, has_counts } = spec;
        let (mut column_names, field_indices): (Vec<String>, Vec<Option<usize>>) = match tables {
            None if schema.columns == 1 => (vec![schema.kind.to_string()], vec![Some(0)]),
            None => (0..schema.columns)
                .map(|index| (format!("{}{}", schema.kind, index + 1), Some(index)))
                .unzip(),
            Some(tables) => {
                let find_field = |column| tables.key_columns.iter().position(|&key| key == column);
                (tables.names.clone(), (0..tables.names.len()).map(find_field).collect())
            }
        };
        let get_column_type = |(column, field_index): (usize, &Option<usize>)| {
            // Under covering, a key column also holds the peer's items, which exist only as text.
            let may_hold_peer_items =
                field_index.is_some() && matches!(schema.kind, Kind::Cidr | Kind::Domain);
            let native_type = tables
                .filter(|_| !may_hold_peer_items)
                .and_then(|tables| tables.get_native_type(column));
            native_type.map_or(ColumnType::Text, ColumnType::Native)
        };
        let mut column_types =
            Vec::from_iter(field_indices.iter().enumerate().map(get_column_type));
        let has_native_columns =
            column_types.iter().any(|column| matches!(column, ColumnType::Native(_)));
        column_types.extend(has_counts.then_some(ColumnType::Integer));
        if has_ids {
            column_types.insert(0, ColumnType::Text);
            let mut id_name = ID_COLUMN.to_owned();
            while column_names.iter().any(|name| name.eq_ignore_ascii_case(&id_name)) {
                id_name.insert_str(0, "veilset_");
            }
            column_names.insert(0, id_name);
        }
        column_names.extend(has_counts.then(|| COUNT_COLUMN.to_owned()));
        let sink = if format == OutputFormat::LINES && tables.is_none() && column_names.len() == 1 {
            Sink::Lines(LineBuffer::new(writer))
        } else {
            let layout = Layout {
                kind: schema.kind,
                column_names,
                column_types,
                header: match tables {
                    None => Header::Generated,
                    Some(tables) if tables.has_header => Header::FromSource,
                    Some(_) => Header::Absent,
                },
                source_delimiter: tables.map(|tables| tables.delimiter.unwrap_or(b',')),
                subdomains: options.subdomains,
                buffer_bytes: options.buffer_bytes,
            };
            Sink::Encoder(format.create_encoder(writer, &layout)?)
        };
        let field_texts = vec![Vec::new(); schema.columns];
        Ok(Self {
            sink,
            spec,
            field_indices,
            field_texts,
            has_native_columns,
            count_text: None,
            statistics: WriteStatistics::default(),
        })
    }

    /// Sets the count that is written with the next item.
    pub fn set_count(&mut self, count: i64) {
        self.count_text = Some(count.to_string());
    }

    /// Writes one of the holder's rows.
    pub fn write_own_row(&mut self, id: Option<&str>, row: Row) -> io::Result<()> {
        let tables = self.spec.tables.expect("a row belongs to a table");
        self.statistics.row_count += 1;
        match &mut self.sink {
            Sink::Encoder(encoder) if self.has_native_columns => encoder.write_native_row(
                &mut id.map(Cell::text).into_iter().chain(tables.cells(row)),
                &mut id.map(|_| &[][..]).into_iter().chain(tables.iter_native_cells(row)),
            ),
            sink => sink.write_row(id, tables.cells(row)),
        }
    }

    /// Writes an identifier next to empty cells.
    pub fn write_blank_row(&mut self, id: &str) -> io::Result<()> {
        self.statistics.row_count += 1;
        self.sink.write_row(Some(id), self.field_indices.iter().map(|_| Cell::NULL))
    }

    /// Writes an item in the key's columns. `is_own` is called only for a formula.
    #[inline]
    pub fn write_item(
        &mut self,
        id: Option<&str>,
        item: &[u8],
        is_own: impl FnMut() -> io::Result<bool>,
    ) -> io::Result<()> {
        self.statistics.row_count += 1;
        match &mut self.sink {
            Sink::Lines(buffer) => {
                self.spec.schema.kind.render_into(item, &mut buffer.bytes);
                buffer.end_line()
            }
            Sink::Encoder(encoder) => {
                let needs_guard = encoder.needs_formula_guard();
                self.write_item_cells(id, item, needs_guard, is_own)
            }
        }
    }

    fn write_item_cells(
        &mut self,
        id: Option<&str>,
        item: &[u8],
        needs_guard: bool,
        mut is_own: impl FnMut() -> io::Result<bool>,
    ) -> io::Result<()> {
        let schema = self.spec.schema;
        for (field, text) in schema.fields(item).zip(&mut self.field_texts) {
            text.clear();
            schema.kind.render_into(field, text);
            if needs_guard {
                // The holder's own list may be an earlier result, and so hold a peer's formula.
                let is_unsafe =
                    is_formula(as_text(text)) && (has_call(as_text(text)) || !is_own()?);
                self.statistics.escaped_count += u64::from(is_unsafe);
                // The reader strips one guard, so text that looks guarded needs another.
                if is_unsafe || strip_formula_guard(as_text(text)).len() < text.len() {
                    text.insert(0, b'\'');
                }
            }
        }
        let get_cell = |index: usize| Cell::text(as_text(&self.field_texts[index]));
        let cells = self.field_indices.iter().map(|index| index.map_or(Cell::NULL, get_cell));
        let count = self.count_text.as_deref().map(|text| Cell { text, cell_type: CellType::Json });
        self.sink.write_row(id, cells.chain(count))
    }

    pub fn finish(mut self) -> io::Result<WriteStatistics> {
        match &mut self.sink {
            Sink::Lines(buffer) => buffer.flush()?,
            Sink::Encoder(encoder) => encoder.finish(&mut self.statistics)?,
        }
        Ok(self.statistics)
    }
}

impl Sink<'_> {
    fn write_row<'a>(
        &mut self,
        id: Option<&'a str>,
        cells: impl Iterator<Item = Cell<'a>>,
    ) -> io::Result<()> {
        let Self::Encoder(encoder) = self else { unreachable!("plain lines have no cells") };
        encoder.write_row(&mut id.map(Cell::text).into_iter().chain(cells))
    }
}

fn as_text(rendered: &[u8]) -> &str {
    str::from_utf8(rendered).expect("a canonical item renders as UTF-8")
}
