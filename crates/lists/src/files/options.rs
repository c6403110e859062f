//! What to read, and how.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::filter::{Column, Filter, OptionParseError};
use super::matching::{KeyHash, MatchKey};
use crate::canonical::phone::{self, Region};
use crate::canonical::spelling::{is_direction_mark, trim};
use crate::error::EntryError;
use crate::kind::Kind;
use crate::schema::Schema;

/// Where a list comes from. Any path converts to one, with `-` for standard input.
#[derive(Clone)]
pub enum Source {
    /// A file, a named pipe, or a directory of Parquet files.
    Path(PathBuf),
    /// Standard input.
    Stdin,
    /// The contents of a file.
    Memory {
        /// The name for messages, whose extension selects the format.
        name: String,
        /// The contents.
        bytes: Vec<u8>,
    },
}

impl<P: AsRef<Path>> From<P> for Source {
    fn from(path: P) -> Self {
        let path = path.as_ref();
        if path == Path::new("-") { Self::Stdin } else { Self::Path(path.to_owned()) }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => f.write_str(&replace_control_characters(&path.to_string_lossy())),
            Self::Stdin => f.write_str("standard input"),
            Self::Memory { name, .. } => f.write_str(&replace_control_characters(name)),
        }
    }
}

/// A file's name without the characters that a terminal would interpret.
pub(super) fn replace_control_characters(name: &str) -> String {
    name.replace(
        |character: char| character.is_control() || is_direction_mark(character),
        "\u{fffd}",
    )
}

/// An input format. It is parsed from one of [`list_names`](Self::list_names).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InputFormat {
    pub(super) name: &'static str,
}

impl fmt::Display for InputFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

/// A text encoding. It is parsed from a label of the WHATWG Encoding Standard, such as `cp1252`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub(super) &'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = OptionParseError;

    fn from_str(label: &str) -> Result<Self, Self::Err> {
        let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        encoding.map(Self).ok_or_else(|| OptionParseError::UnknownEncoding { label: label.into() })
    }
}

/// The rule for rows that have the same key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DuplicateKeyPolicy {
    /// They are one item: their values add up, and all of them are kept.
    #[default]
    Merge,
    /// A row that differs from the first one with its key is a bad line. `id` needs this, because
    /// it writes one row for each key. It has no effect without `keep_rows`.
    RequireIdenticalRows,
}

/// How [`read_list`](super::read_list) turns files into a list.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// The kind of the entries.
    pub kind: Kind,
    /// The key's columns. If empty, the table's only column of this kind is the key.
    pub columns: Vec<Column>,
    /// A column of signed 64-bit values. The values of a repeated key add up.
    pub value_column: Option<Column>,
    /// Further columns of values. They make the list one of records.
    pub extra_value_columns: Vec<Column>,
    /// The column of each row's group. It makes the list one of records.
    pub group_by: Option<Column>,
    /// If not empty, the kind of each of `columns`, which are then alternative keys of records and
    /// not one compound key. [`with_match_any`](Self::with_match_any) sets both.
    pub any_kinds: Vec<Kind>,
    /// The region of telephone numbers that have no country code.
    pub region: Option<Region>,
    /// Replaces each canonical key by its digest.
    pub hash: Option<KeyHash>,
    /// Computes [`ReadStatistics::sha256`](super::ReadStatistics::sha256).
    pub computes_sha256: bool,
    /// Values have up to this many decimal places, and are read in units of 10^-`decimals`.
    pub decimals: u8,
    /// A row must match all filters, except that `=` filters on one column are alternatives.
    pub filters: Vec<Filter>,
    /// Whether tables have a header, where their rows do not show it.
    pub header: Option<bool>,
    /// The format of the input. Among several files, one whose extension names a table format
    /// keeps that format.
    pub format: Option<InputFormat>,
    /// The worksheet of a workbook, by name or by number from 1.
    pub sheet: Option<String>,
    /// The encoding of text without a byte order mark; UTF-8 by default.
    pub encoding: Option<Encoding>,
    /// Whether a domain covers the names under it, so that `*.name` is read as `name`.
    pub subdomains: bool,
    /// Counts bad lines and continues, where otherwise they are an error. A bad value is always
    /// an error, except that a missing one then counts as 0.
    pub skip_invalid: bool,
    /// Keeps the whole rows of tables, so that a result can include them.
    pub keep_rows: bool,
    /// The rule for rows that have the same key.
    pub duplicate_keys: DuplicateKeyPolicy,
}

impl ReadOptions {
    /// The default options for entries of `kind`.
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            columns: Vec::new(),
            value_column: None,
            extra_value_columns: Vec::new(),
            group_by: None,
            any_kinds: Vec::new(),
            region: None,
            hash: None,
            computes_sha256: false,
            decimals: 0,
            filters: Vec::new(),
            header: None,
            format: None,
            sheet: None,
            encoding: None,
            subdomains: false,
            skip_invalid: false,
            keep_rows: false,
            duplicate_keys: DuplicateKeyPolicy::Merge,
        }
    }

    /// These options, for rows that match by any of `keys`. Without keys they are unchanged.
    #[must_use]
    pub fn with_match_any(self, keys: &[MatchKey]) -> Self {
        let Some(&MatchKey { kind, .. }) = keys.first() else { return self };
        let (any_kinds, columns) = keys.iter().map(|key| (key.kind, key.column.clone())).unzip();
        Self { kind, columns, any_kinds, ..self }
    }

    /// The schema of the list that these options give. Keys of several kinds are stored as text.
    pub fn schema(&self) -> Schema {
        match self.hash {
            _ if !self.any_kinds.is_empty() => Kind::Text.into(),
            Some(hash) => hash.to_kind().into(),
            None => self.get_key_schema(0),
        }
    }

    /// Whether these options give a list of records: see [`List::records`](super::List::records).
    pub fn has_records(&self) -> bool {
        !self.any_kinds.is_empty()
            || !self.extra_value_columns.is_empty()
            || self.group_by.is_some()
    }

    /// The schema of a row's key before hashing. `index` is 0 unless there are `any_kinds`.
    #[inline]
    pub(super) fn get_key_schema(&self, index: usize) -> Schema {
        let whole_key = Schema { kind: self.kind, columns: self.columns.len().max(1) };
        self.any_kinds.get(index).map_or(whole_key, |&kind| kind.into())
    }

    /// The columns that only records have: further values, and then the group.
    pub(super) fn iter_record_columns(&self) -> impl Iterator<Item = &Column> {
        self.extra_value_columns.iter().chain(&self.group_by)
    }

    /// With `skip_invalid`, replaces a missing value by 0, so that its row still counts.
    #[inline]
    pub(super) fn fill_missing_value(
        &self,
        value: Result<i64, EntryError>,
        filled_count: &mut u64,
    ) -> Result<i64, EntryError> {
        let is_filled = self.skip_invalid && value == Err(EntryError::MissingValue);
        *filled_count += u64::from(is_filled);
        if is_filled { Ok(0) } else { value }
    }

    /// With a region, a telephone number with its country code; otherwise `entry`.
    #[inline]
    pub(super) fn apply_region<'a>(
        &self,
        kind: Kind,
        entry: Cow<'a, str>,
    ) -> Result<Cow<'a, str>, EntryError> {
        match &self.region {
            Some(region) if kind == Kind::Phone && !trim(&entry).is_empty() => {
                phone::parse(trim(&entry), Some(region)).map(Cow::from)
            }
            _ => Ok(entry),
        }
    }

    /// Every column that an option refers to.
    pub(super) fn iter_columns(&self) -> impl Iterator<Item = &Column> {
        let filtered = self.filters.iter().map(|filter| &filter.column);
        self.columns
            .iter()
            .chain(&self.value_column)
            .chain(self.iter_record_columns())
            .chain(filtered)
    }

    /// The columns that options refer to by name.
    pub(super) fn iter_column_names(&self) -> impl Iterator<Item = &str> {
        self.iter_columns().filter_map(|column| match column {
            Column::Name(name) => Some(name.as_str()),
            Column::Number(_) => None,
        })
    }

    /// Whether an option applies only to tables.
    pub(super) fn requires_table(&self) -> bool {
        self.iter_columns().next().is_some() || self.header == Some(true)
    }

    /// With `subdomains`, the name in `*.name` or `.name`; otherwise `entry`.
    #[inline]
    pub(super) fn strip_wildcard<'a>(&self, entry: &'a str) -> &'a str {
        if !self.subdomains || self.kind != Kind::Domain {
            return entry;
        }
        let prefixes = ["*.", ".", "*[.]"];
        prefixes.iter().find_map(|prefix| trim(entry).strip_prefix(prefix)).unwrap_or(entry)
    }
}
