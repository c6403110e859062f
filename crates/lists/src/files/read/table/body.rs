//! Classifies the rows below a table's header, and extracts their keys and values.

mod records;

use std::borrow::Cow;

use super::comments::{CommentClassifier, MarkedRow};
use super::header::{is_content, iter_names};
use super::layout::{Layout, has_entry};
use super::traits::TableTraits;
use crate::canonical::spelling::trim;
use crate::error::EntryError;
use crate::files::builder::Builder;
use crate::files::error::FileError;
use crate::files::filter::{Condition, evaluate_conditions};
use crate::files::formula::strip_formula_guard;
use crate::files::line_error::LineError;
use crate::files::options::ReadOptions;
use crate::files::read::indicator::{TypeMatch, match_type};
use crate::files::read::leftovers::{
    clean_key, is_null_marker, is_row_count, is_scientific_notation, is_underline,
};
use crate::files::record::{CellType, Record};
use crate::items::Items;
use crate::kind::Kind;
use crate::message::quote_excerpt;
use crate::value::Value;

/// Why a row adds no item.
enum Skip {
    Comment,
    Header,
    Filtered,
    Ignored,
    EmptyKey,
    /// The cell in this column was rejected.
    BadCell(usize, EntryError),
    BadRow(Box<LineError>),
}

impl From<LineError> for Skip {
    fn from(error: LineError) -> Self {
        Self::BadRow(error.into())
    }
}

pub struct BodyReader<'a> {
    options: &'a ReadOptions,
    traits: TableTraits,
    pub layout: Layout,
    comments: CommentClassifier,
    /// The most cells of any accepted row.
    width: usize,
    /// The sum of the values so far.
    total: i128,
    /// Whether any row has been read, after which no line under the header is expected.
    has_rows: bool,
    /// A row labelled as a total, which is an entry only if another row follows.
    footer: Option<Record>,
}

impl<'a> BodyReader<'a> {
    pub fn new(
        options: &'a ReadOptions,
        traits: TableTraits,
        mut layout: Layout,
        comments: CommentClassifier,
        first_rows: &[Record],
    ) -> Self {
        // Some feeds name only their first columns. If a cell is split or shifted instead, a key
        // with a strict syntax fails to parse.
        let mut widths = first_rows
            .iter()
            .filter(|row| is_content(row, options.kind))
            .map(|row| row.cells.len());
        if let Some(width) = widths.next().filter(|&width| widths.all(|other| other == width))
            && (layout.header.is_some() && layout.value.is_none())
            && !matches!(options.kind, Kind::Text | Kind::Url)
            && first_rows.iter().any(|row| !row.cells.trimmed(width - 1).is_empty())
            && !first_rows.iter().any(|row| {
                (layout.names.len()..width).any(|column| has_entry(options.kind, row, column))
            })
        {
            layout.names.extend((layout.names.len()..width).map(format_column_name));
        }
        Self {
            options,
            traits,
            layout,
            comments,
            width: 0,
            total: 0,
            has_rows: false,
            footer: None,
        }
    }

    #[inline]
    pub fn push_record(&mut self, record: &Record, builder: &mut Builder) -> Result<(), FileError> {
        builder.spill_if_full()?;
        if record.is_blank() {
            self.traits.count_blank_row(record, &mut builder.current);
            return Ok(());
        }
        let selected = self.select_row(record);
        if !matches!(selected, Err(Skip::Comment))
            && let Some(entry) = self.footer.take()
        {
            self.add_row(&entry, Ok(()), builder);
        }
        if selected.is_ok() && self.may_be_footer(record) {
            self.footer = Some(record.clone());
        } else {
            self.add_row(record, selected, builder);
        }
        self.has_rows = true;
        Ok(())
    }

    pub fn finish(self, names: Option<&[String]>, builder: &mut Builder) {
        if let Some(footer) = &self.footer {
            builder.current.reject_line(footer.line, || LineError::TotalsRow);
        }
        let has_columns = self.width > 0 || !self.layout.names.is_empty();
        if !self.keeps_rows() || !has_columns {
            return;
        }
        let mut names = names.map_or(self.layout.names, <[_]>::to_vec);
        builder.tables.has_header |= !names.is_empty();
        if names.is_empty() {
            let width = self.layout.key.iter().fold(self.width, |width, key| width.max(key + 1));
            names = (0..width).map(format_column_name).collect();
        }
        if builder.tables.is_empty() {
            builder.tables.delimiter = self.traits.delimiter;
        }
        builder.tables.end_table(builder.statistics.len(), &names, &self.layout.key);
    }

    fn keeps_rows(&self) -> bool {
        self.options.keep_rows && self.traits.feed_key.is_none()
    }

    /// Checks that a row is data, and passes the filters.
    #[inline]
    fn select_row(&self, record: &Record) -> Result<(), Skip> {
        if let Some(error) = &record.error {
            return Err(error.clone().into());
        }
        if self.traits.is_untyped {
            self.check_untyped_row(record)?;
        }
        // A row that another filter excludes need not be comparable.
        let mut incomparable = None;
        for &(column, ref conditions) in &self.layout.filters {
            let cell = record.cells.trimmed(column);
            match evaluate_conditions(conditions, cell) {
                _ if record.get_cell_error(column) == Some(EntryError::NotUnicode) => {
                    incomparable = Some(Skip::BadCell(column, EntryError::NotUnicode));
                }
                Ok(true) => {}
                Err(cause) if !is_null_marker(Kind::Ip, cell) => {
                    incomparable = Some(Skip::BadCell(column, cause))
                }
                _ => return Err(Skip::Filtered),
            }
        }
        incomparable.map_or(Ok(()), Err)
    }

    /// Finds the comments, repeated headers and misaligned rows of a CSV file or a worksheet.
    #[inline]
    fn check_untyped_row(&self, record: &Record) -> Result<(), Skip> {
        let Layout { names, key, .. } = &self.layout;
        let first = record.cells.trimmed(0);
        // Concatenated files repeat their header. In a single column, it could also be an entry.
        if names.len() > 1 && first == names[0] && iter_names(record).take(names.len()).eq(names) {
            return Err(Skip::Header);
        }
        if record.has_comment_marker {
            let is_complete = record.cells.len() >= names.len()
                && key.iter().all(|&column| !record.cells.trimmed(column).is_empty());
            let is_complete = is_complete
                && (self.options.kind == Kind::Text
                    || has_entry(self.options.kind, record, key[0]));
            match self.comments.classify(record, self.options.kind, key.contains(&0), is_complete) {
                MarkedRow::Comment => return Err(Skip::Comment),
                MarkedRow::Ambiguous => return Err(LineError::AmbiguousComment.into()),
                MarkedRow::Data => {}
            }
        }
        if is_row_count(first.as_bytes()) && record.cells.iter_filled().count() == 1 {
            return Err(Skip::Comment);
        }
        if !self.has_rows
            && record.cells.iter_filled().all(|column| is_underline(record.cells.trimmed(column)))
        {
            return Err(Skip::Header);
        }
        let is_delimited = self.traits.delimiter.is_some() && !names.is_empty();
        if is_delimited
            && record.cells.len() > names.len()
            && record.cells.iter_filled().next_back() >= Some(names.len())
        {
            return Err(LineError::ExtraCells.into());
        }
        Ok(())
    }

    /// Only in `text` is a label a valid key. With values, their sum identifies the totals instead.
    #[inline]
    fn may_be_footer(&self, record: &Record) -> bool {
        let key = &self.layout.key;
        let is_figure = |column| {
            !key.contains(&column)
                && record.cells.get(column).text.contains(|c: char| c.is_ascii_digit())
        };
        (self.options.kind == Kind::Text && self.traits.is_untyped && self.layout.value.is_none())
            && is_total_label(record.cells.get(key[0]).text)
            && record.cells.iter_filled().any(is_figure)
    }

    #[inline]
    fn add_row(&mut self, record: &Record, selected: Result<(), Skip>, builder: &mut Builder) {
        let first = builder.pending.len();
        match selected.and_then(|()| self.push_key_and_value(record, first, builder)) {
            Ok(()) => {
                builder.accept_line(first);
                self.width = self.width.max(record.cells.len());
                if self.keeps_rows() {
                    builder.keep_row(record, first);
                }
            }
            Err(Skip::Comment) => builder.current.comment_count += 1,
            Err(Skip::Header) => builder.current.header_count += 1,
            Err(Skip::Filtered) => builder.current.filtered_count += 1,
            Err(Skip::Ignored) => builder.current.ignored_count += 1,
            Err(Skip::EmptyKey) => builder.current.empty_key_count += 1,
            Err(Skip::BadRow(error)) => builder.reject_line(record.line, first, || *error),
            Err(Skip::BadCell(column, cause)) => {
                let get_error = || self.describe_cell(record, column, cause);
                builder.reject_cell(record.line, first, cause, get_error);
            }
        }
    }

    fn describe_cell(&self, record: &Record, column: usize, cause: EntryError) -> LineError {
        if cause == EntryError::NotUnicode && self.traits.delimiter.is_some() {
            return LineError::Encoding;
        }
        let name = self.layout.names.get(column).filter(|name| !name.is_empty());
        let name = name.map_or_else(|| (column + 1).to_string(), |name| quote_excerpt(name));
        LineError::Entry {
            text: quote_excerpt(record.cells.get(column).text),
            column: Some(name),
            cause,
        }
    }

    #[inline]
    fn push_key_and_value(
        &mut self,
        record: &Record,
        first: usize,
        builder: &mut Builder,
    ) -> Result<(), Skip> {
        if builder.records.is_some() {
            return self.push_record_cells(record, builder);
        }
        let key = self.layout.key[0];
        match self.push_key(record, &mut builder.pending.items) {
            Err(Skip::BadCell(_, cause)) if cause.is_empty_key() => {
                return Err(self.classify_empty_key(record));
            }
            pushed => pushed?,
        }
        // A kept row is written again, so all of its cells are in use.
        if self.keeps_rows()
            && let Some(column) = record.find_invalid_text()
        {
            return Err(Skip::BadCell(column, EntryError::NotUnicode));
        }
        let Some(column) = self.layout.value else { return Ok(()) };
        let summand = self.options.fill_missing_value(
            self.get_value(record, column),
            &mut builder.current.skipped_cell_count,
        );
        let summand = summand.map_err(|cause| Skip::BadCell(column, cause))?;
        if i128::from(summand) == self.total && is_total_label(record.cells.get(key).text) {
            return Err(Skip::BadCell(key, EntryError::TotalLabel));
        }
        builder.push_summand(first, || Ok(summand)).map_err(|cause| Skip::BadCell(key, cause))?;
        self.total += i128::from(summand);
        Ok(())
    }

    #[inline]
    fn get_value(&self, record: &Record, column: usize) -> Result<i64, EntryError> {
        match record.parse_value(column, self.options.decimals) {
            Err(_) if is_null_marker(Kind::Ip, record.cells.trimmed(column)) => {
                Err(EntryError::MissingValue)
            }
            value => value,
        }
    }

    /// A key is not simply missing if the row is truncated, or has an entry in another column.
    #[cold]
    fn classify_empty_key(&self, record: &Record) -> Skip {
        let (kind, key) = (self.options.kind, &self.layout.key);
        let is_inferred = self.options.columns.is_empty()
            && self.traits.feed_key.is_none()
            && self.layout.indicator_type.is_none();
        let is_misplaced = |column| column != key[0] && has_entry(kind, record, column);
        if self.traits.delimiter.is_some() && key.iter().all(|&column| column >= record.cells.len())
        {
            LineError::MissingCells.into()
        } else if is_inferred && kind != Kind::Text && record.cells.iter_filled().any(is_misplaced)
        {
            LineError::EntryInOtherColumn.into()
        } else {
            Skip::EmptyKey
        }
    }

    #[inline]
    fn push_key(&self, record: &Record, items: &mut Items) -> Result<(), Skip> {
        let (schema, kind) = (self.options.get_key_schema(0), self.options.kind);
        let &[column] = &self.layout.key[..] else {
            let fields = self.layout.key.iter().map(|&column| self.get_entry(record, column, kind));
            let fields = fields.collect::<Result<Vec<_>, _>>()?;
            return schema.parse_into(&fields, items).map_err(|cause| {
                let index = fields.iter().position(|field| kind.parse(field) == Err(cause));
                Skip::BadCell(self.layout.key[index.unwrap_or(0)], cause)
            });
        };
        let cell = record.cells.get(column);
        let mut push_entry = |entry: &str| {
            kind.parse_into(self.options.strip_wildcard(entry), items)
                .map_err(|cause| Skip::BadCell(column, cause))
        };
        if cell.cell_type == CellType::Json
            && cell.text.starts_with('[')
            && kind != Kind::Text
            && let Ok(entries) = serde_json::from_str::<Vec<String>>(cell.text)
        {
            return match entries.is_empty() {
                true => Err(Skip::EmptyKey),
                false => entries.iter().try_for_each(|entry| match push_entry(entry) {
                    Err(Skip::BadCell(_, cause)) if cause.is_empty_key() => {
                        Err(Skip::BadCell(column, EntryError::Malformed { kind }))
                    }
                    pushed => pushed,
                }),
            };
        }
        let entry = self.get_entry(record, column, kind)?;
        let entry = self.select_typed_value(record, &entry)?;
        match self.layout.extent.and_then(|extent| extent.join(entry, record)) {
            None => push_entry(entry),
            Some(network) => kind.parse_into(&network, items).map_err(|cause| {
                LineError::Entry { text: quote_excerpt(&network), column: None, cause }.into()
            }),
        }
    }

    /// The text of the entry that a key cell stands for.
    #[inline]
    fn get_entry<'r>(
        &self,
        record: &'r Record,
        column: usize,
        kind: Kind,
    ) -> Result<Cow<'r, str>, Skip> {
        let cell = record.cells.get(column);
        let is_address = matches!(kind, Kind::Ip | Kind::Cidr);
        let entry = match (record.get_cell_error(column), cell.cell_type) {
            (Some(cause), _) => Err(cause),
            (_, CellType::Text) if self.traits.is_untyped => match self.traits.delimiter {
                Some(_) => {
                    clean_key(kind, trim(cell.text)).map(|key| strip_formula_guard(key).into())
                }
                None => clean_key(kind, trim(cell.text)).map(Cow::from),
            },
            (_, CellType::Json) if cell.text.starts_with(['[', '{']) => {
                Err(EntryError::NestedOrBinary)
            }
            (_, CellType::Json) if is_scientific_notation(cell.text.as_bytes()) => {
                Err(EntryError::ScientificNotation)
            }
            (_, CellType::Json)
                if is_address
                    && self.traits.has_integer_addresses
                    && let Ok(number) = cell.text.parse() =>
            {
                Value::Integer(number).to_entry(kind)
            }
            (_, CellType::Binary)
                if is_address && let Ok(bytes) = base16ct::mixed::decode_vec(cell.text) =>
            {
                Value::Bytes(&bytes).to_entry(kind).map(|entry| entry.into_owned().into())
            }
            (_, CellType::Binary) if !kind.is_digest() => Err(EntryError::NestedOrBinary),
            _ => Ok(cell.text.into()),
        };
        let entry = entry.and_then(|entry| self.options.apply_region(kind, entry));
        entry.map_err(|cause| Skip::BadCell(column, cause))
    }

    /// In a table of mixed indicators, the part of `entry` that is of the kind.
    ///
    /// A filter on the type or on `to_ids` replaces the default selection by that column.
    #[inline]
    fn select_typed_value<'r>(&self, record: &Record, entry: &'r str) -> Result<&'r str, Skip> {
        let Some(column) = self.layout.indicator_type else { return Ok(entry) };
        let Layout { to_ids, .. } = self.layout;
        let is_context =
            |column| matches!(record.cells.trimmed(column), "0" | "false" | "False" | "FALSE");
        if to_ids.is_some_and(|column| !self.layout.is_filtered(column) && is_context(column)) {
            return Err(Skip::Ignored);
        }
        let is_vocabulary_fixed = to_ids.is_some() || self.traits.feed_key.is_some();
        let selects_types = || {
            self.layout.filters.iter().any(|(filtered, conditions)| {
                *filtered == column
                    && conditions.iter().any(|condition| matches!(condition, Condition::Equal(_)))
            })
        };
        match match_type(self.options.kind, record.cells.trimmed(column), entry) {
            TypeMatch::Entry(part) => Ok(part),
            TypeMatch::UnknownType if !is_vocabulary_fixed => Ok(entry),
            _ if self.options.kind == Kind::Text || selects_types() => Ok(entry),
            _ => Err(Skip::Ignored),
        }
    }
}

fn format_column_name(index: usize) -> String {
    format!("column{}", index + 1)
}

fn is_total_label(cell: &str) -> bool {
    let label = trim(cell).trim_end_matches(':');
    ["total", "totals", "grand total", "sum"].iter().any(|total| total.eq_ignore_ascii_case(label))
}
