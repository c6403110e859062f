//! Turns the rows of a table in any format into items, values and kept rows.

mod body;
mod comments;
mod extent;
pub mod header;
mod layout;
mod traits;

use self::body::BodyReader;
use self::comments::CommentClassifier;
use self::header::is_content;
use self::layout::{Layout, has_entry};
pub use self::traits::TableTraits;
use crate::canonical::spelling::trim;
use crate::files::builder::Builder;
use crate::files::content_error::{ColumnList, ContentError};
use crate::files::error::ReadError;
use crate::files::options::ReadOptions;
use crate::files::read::leftovers::is_null_marker;
use crate::files::record::{Cell, CellType, Record};
use crate::kind::Kind;
use crate::message::quote_excerpt;

/// The header and the columns are found from this many rows, or fewer if they are this large.
const MAX_HEAD_ROWS: usize = 1000;
const MAX_HEAD_BYTES: usize = 4 << 20;

/// Receives the rows of one table in order.
///
/// Formats that have column names apart from their rows pass them as `names`, which may grow.
pub struct TableReader<'a> {
    options: &'a ReadOptions,
    traits: TableTraits,
    /// The first rows that are not blank, until the layout is known.
    head: Vec<Record>,
    head_bytes: usize,
    body: Option<BodyReader<'a>>,
}

impl<'a> TableReader<'a> {
    pub fn new(options: &'a ReadOptions, traits: TableTraits) -> Self {
        Self { options, traits, head: Vec::new(), head_bytes: 0, body: None }
    }

    #[inline]
    pub fn push_record(
        &mut self,
        record: &Record,
        names: Option<&[String]>,
        builder: &mut Builder,
    ) -> Result<(), ReadError> {
        if let Some(body) = &mut self.body {
            return Ok(body.push_record(record, builder)?);
        }
        if record.is_blank() {
            self.traits.count_blank_row(record, &mut builder.current);
            return Ok(());
        }
        self.head.push(record.clone());
        self.head_bytes += record.cells.memory_bytes();
        if self.head.len() >= MAX_HEAD_ROWS || self.head_bytes >= MAX_HEAD_BYTES {
            self.start_body(names, builder)?;
        }
        Ok(())
    }

    /// Whether the cells of `column` can still affect the result; `None` until the layout is known.
    #[cfg(feature = "parquet")]
    pub fn uses_column(&self, column: usize) -> Option<bool> {
        let uses_all = self.options.keep_rows || self.options.columns.is_empty();
        self.body.as_ref().map(|body| uses_all || body.layout.has_role(column))
    }

    pub fn finish(
        mut self,
        names: Option<&[String]>,
        builder: &mut Builder,
    ) -> Result<(), ReadError> {
        if self.body.is_none()
            && let Err(error) = self.start_body(names, builder)
        {
            // A file without a row of data has no columns that could be missing.
            let has_data = self
                .head
                .iter()
                .any(|row| row.error.is_some() || is_content(row, self.options.kind));
            if has_data || !matches!(error, ReadError::Content(_)) {
                return Err(error);
            }
            builder.current.comment_count += self.head.len() as u64;
        }
        if let Some(body) = self.body {
            body.finish(names, builder);
        }
        Ok(())
    }

    /// Finds the layout, and reads the buffered rows. A [`ContentError`] leaves `builder` as it was.
    fn start_body(
        &mut self,
        names: Option<&[String]>,
        builder: &mut Builder,
    ) -> Result<(), ReadError> {
        if let Some(rows) = &mut builder.sampled_rows {
            let join_cells =
                |row: &Record| Vec::from_iter(row.cells.iter().map(|cell| cell.text)).join("\t");
            rows.extend(self.head.iter().map(join_cells));
            return Err(ReadError::SampleComplete);
        }
        let comments = CommentClassifier::new(&mut self.head);
        let layout = self.find_layout(names)?;
        let body_start = layout.header.map_or(0, |header| header + 1);
        if let Some(header) = layout.header {
            builder.current.header_line = Some(self.head[header].line);
        }
        let head = std::mem::take(&mut self.head);
        let body = self.body.insert(BodyReader::new(
            self.options,
            self.traits,
            layout,
            comments,
            &head[body_start..],
        ));
        for (index, record) in head.iter().enumerate() {
            if index >= body_start || record.error.is_some() {
                body.push_record(record, builder)?;
            } else if index + 1 == body_start || is_content(record, self.options.kind) {
                builder.current.header_count += 1;
            } else {
                builder.current.comment_count += 1;
            }
        }
        Ok(())
    }

    fn find_layout(&self, names: Option<&[String]>) -> Result<Layout, ContentError> {
        let (options, head, kind) = (self.options, &self.head[..], self.options.kind);
        let layout = Layout::find(head, names, self.traits.feed_key, options).map_err(|error| {
            // An unreadable first row may be the header that the options refer to.
            let first = head.iter().find(|row| row.error.is_some() || is_content(row, kind));
            match first.and_then(|row| Some((row.line, row.get_error()?))) {
                Some((line, cause)) => ContentError::UnreadableLine { line, cause },
                None => error,
            }
        })?;
        if let Some(header) = layout.header.map(|header| &head[header])
            && let Some(cause) = header.get_error().filter(|_| options.keep_rows)
        {
            return Err(ContentError::UnreadableLine { line: header.line, cause });
        }
        if let Some(delimiter @ (b';' | b'|')) = self.traits.delimiter
            && (kind == Kind::Url && options.columns.is_empty() && layout.names.is_empty())
        {
            return Err(ContentError::AmbiguousDelimiter { delimiter: delimiter.into() });
        }
        if self.traits.requires_entry
            && layout.indicator_type.is_none()
            && !head.iter().any(|row| has_entry(kind, row, layout.key[0]))
        {
            let available = ColumnList { count: layout.names.len(), names: layout.names };
            return Err(ContentError::NoKeyColumn { kind, available });
        }
        let body = &head[layout.header.map_or(0, |header| header + 1)..];
        for (index, &column) in layout.key.iter().enumerate() {
            if options.get_key_schema(index).kind == Kind::Text {
                self.check_float_keys(body, column)?;
            }
        }
        Ok(layout)
    }

    /// pandas writes integers as `1001.0` once their column has had a null. As text, those would
    /// match none of a peer's `1001`.
    fn check_float_keys(&self, rows: &[Record], column: usize) -> Result<(), ContentError> {
        let is_float = |cell: &Cell| {
            let (whole, fraction) = trim(cell.text).split_once('.').unwrap_or_default();
            (self.traits.delimiter.is_some() || cell.cell_type == CellType::Json)
                && whole.parse::<i128>().is_ok()
                && !fraction.is_empty()
                && fraction.bytes().all(|digit| digit == b'0')
                // `1.000` can also be one thousand.
                && fraction.len() != 3
        };
        let cells = rows.iter().map(|row| row.cells.get(column));
        let mut filled = cells.filter(|cell| {
            !trim(cell.text).is_empty() && !is_null_marker(Kind::Text, trim(cell.text))
        });
        match filled.next().filter(is_float) {
            Some(first) if filled.all(|cell| is_float(&cell)) => {
                Err(ContentError::FloatKeys { column: column + 1, text: quote_excerpt(first.text) })
            }
            _ => Ok(()),
        }
    }
}
