//! Errors for a file as a whole.

use super::line_error::LineError;
use crate::kind::Kind;
use crate::message::{OptionFormatter, impl_error, quote_excerpt};

/// Why a file is malformed, ambiguous or incompatible with the options.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum ContentError {
    /// `line` is longer than `max_bytes`.
    LineTooLong { line: u64, max_bytes: usize },
    /// `line` has more than `max_columns` columns.
    TooManyColumns { line: u64, max_columns: usize },
    /// `line` opens a quoted cell that is never closed.
    UnclosedQuote { line: u64 },
    /// `line`, which may be the header, is unreadable for `cause`.
    UnreadableLine { line: u64, cause: LineError },
    /// The file looks like UTF-16 without a byte order mark.
    MissingByteOrderMark,
    /// The parser of `format` rejected the file, with the message `detail`.
    Malformed { format: &'static str, detail: String },
    /// This build does not include the Cargo feature `feature`.
    FeatureDisabled { feature: &'static str },
    /// The table has no `column`; it has `available`.
    MissingColumn { column: String, available: ColumnList },
    /// Several columns have the name `column`.
    DuplicateColumn { column: String },
    /// No column of `available` contains entries of `kind`.
    NoKeyColumn { kind: Kind, available: ColumnList },
    /// Several columns of `available` could be the key.
    AmbiguousKeyColumn { available: ColumnList },
    /// A column is selected by name, and the options say that there is no header.
    NameWithoutHeader,
    /// `line`, which contains `text`, could be a header or an entry.
    AmbiguousHeader { line: u64, text: String },
    /// `delimiter` could separate columns or be part of the URLs.
    AmbiguousDelimiter { delimiter: char },
    /// The keys in `column` (from 1) are integers written as floats, such as `text`.
    FloatKeys { column: usize, text: String },
    /// `column` (from 1) could be the extent of a network that starts at the address beside it.
    AmbiguousExtent { column: usize },
    /// The file exceeds `max` of `limit`.
    LimitExceeded { limit: Limit, max: u64 },
    /// An archive has several lists, among them `first` and `second`.
    SeveralMembers { first: String, second: String },
    /// An archive or a directory has no list.
    EmptyArchive,
    /// A directory is a Delta Lake, Iceberg or Hudi table.
    VersionedTable,
    /// The file is an `.xls` workbook, or an encrypted one.
    LegacyWorkbook,
    /// The workbook has no `requested` worksheet, or several and none was requested.
    SheetNotSelected { requested: Option<String>, available: Vec<String> },
    /// The JSON arrays at the paths `first` and `second` could both be the list.
    SeveralArrays { first: String, second: String },
    /// A firewall's sets `first` and `second` both have entries.
    SeveralSets { first: String, second: String },
    /// The options refer to columns, and `format` has none.
    NoColumns { format: &'static str },
    /// A blocklist has only entries of another `kind`.
    OtherKind { kind: Kind },
}

/// A quantity that the readers limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// The ratio of decompressed to compressed bytes.
    Expansion,
    /// Layers of compression and archives.
    ContainerDepth,
    /// Levels of JSON arrays and objects.
    JsonDepth,
    /// The bytes of one JSON record, or of one cell of a workbook.
    RecordBytes,
    /// The exceptions of one blocklist.
    ExceptionCount,
    /// The bytes of a pipe or a compressed file whose format needs random access.
    BufferedStream,
    /// The bytes of one Parquet page.
    PageBytes,
    /// The memory for the Parquet pages of one row, or for a workbook's strings and styles.
    DecoderMemory,
}

impl Limit {
    fn format_message(self, max: u64, format_option: OptionFormatter) -> String {
        let memory = format_option("memory", None);
        match self {
            Self::Expansion => format!("expands to more than the limit of {max} times its size"),
            Self::ContainerDepth => {
                format!("has more than the limit of {max} layers of compression and archives")
            }
            Self::JsonDepth => format!("is nested deeper than the limit of {max} levels"),
            Self::RecordBytes => format!("has a record longer than the limit of {max} bytes"),
            Self::ExceptionCount => format!("has more than the limit of {max} exceptions"),
            Self::BufferedStream => format!(
                "needs random access, and is larger than the {max} bytes that {memory} allows: save it as an uncompressed file"
            ),
            Self::PageBytes => format!("has a page larger than the limit of {max} bytes"),
            Self::DecoderMemory => format!(
                "takes more memory to decode than the limit of {max} bytes: raise {memory}, or export it as CSV"
            ),
        }
    }
}

/// The columns of a table, for a message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnList {
    /// The names; empty without a header.
    pub names: Vec<String>,
    /// The number of columns.
    pub count: usize,
}

impl std::fmt::Display for ColumnList {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        const MAX_SHOWN: usize = 20;
        let shown = Vec::from_iter(self.names.iter().take(MAX_SHOWN).map(|n| quote_excerpt(n)));
        match self.names.len() {
            0 => write!(f, "its columns are numbered 1 to {}", self.count),
            1..=MAX_SHOWN => write!(f, "its columns are {}", shown.join(", ")),
            _ => write!(f, "its columns start with {}", shown.join(", ")),
        }
    }
}

impl ContentError {
    /// Wraps a library's error, whose message may quote the file.
    pub(super) fn from_parser_error(format: &'static str, error: impl std::fmt::Display) -> Self {
        Self::Malformed { format, detail: quote_excerpt(&error.to_string()) }
    }

    /// The message, with option names spelled by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        let option = |name| format_option(name, None);
        let column_option = option("column");
        match self {
            Self::LineTooLong { line, max_bytes } => {
                format!("line {line} is longer than the limit of {max_bytes} bytes")
            }
            Self::TooManyColumns { line, max_columns } => {
                format!("line {line} has more than the limit of {max_columns} columns")
            }
            Self::UnclosedQuote { line } => {
                format!("line {line} opens a quote and never closes it")
            }
            Self::UnreadableLine { line, cause } => {
                format!("line {line}: {}", cause.format_message(format_option))
            }
            Self::MissingByteOrderMark => format!("is not UTF-8, nor UTF-16 with a byte order mark: save it as UTF-8, or pass {}", format_option("encoding", Some("utf-16le"))),
Self::AmbiguousExtent { column } => format!("column {column} could be the prefix length, size or end of the network beside it: if so, name the columns in a header (network,prefix_length or network,size or start,end); if not, remove the column"),
Self::LimitExceeded { limit, max } => limit.format_message(*max, format_option),
Self::SeveralMembers { first, second } => format!("contains several files, such as {first} and {second}: extract the ones to read"),
Self::EmptyArchive => "contains no file to read".into(),
Self::VersionedTable => "is a Delta Lake, Iceberg or Hudi table, whose files include deleted rows: export it to Parquet".into(),
Self::LegacyWorkbook => "is an .xls or a password-protected workbook: save it as .xlsx or CSV".into(),
Self::SheetNotSelected { requested, available } => {
    let problem = requested.as_ref().map_or("has several worksheets".into(), |name| format!("has no worksheet {name}"));
    format!("{problem}: select one of {} with {}", available.join(", "), option("sheet"))
}
Self::SeveralArrays { first, second } => format!("the arrays {first} and {second} could both be the list: give the path of the entries with {column_option}"),
Self::SeveralSets { first, second } => format!("has several sets, such as {first} and {second}: select them with {}", format_option("where", Some("set=NAME"))),
Self::NoColumns { format } => format!("has the format {format}, which has no columns: leave out the options that refer to them"),
Self::OtherKind { kind } => format!("has only entries of another kind: use {}", format_option("kind", Some(kind.name()))),
            Self::Malformed { format, detail } => format!("cannot be read as {format}: {detail}"),
            Self::FeatureDisabled { feature } => {
                format!("this build does not include the feature `{feature}`")
            }
            Self::MissingColumn { column, available } => {
                format!("has no column {column}; {available}")
            }
            Self::DuplicateColumn { column } => {
                format!("has several columns named {column}: give a number")
            }
            Self::NoKeyColumn { kind, available } => {
                format!("no column starts with {kind} entries: pass {column_option}; {available}")
            }
            Self::AmbiguousKeyColumn { available } => {
                format!("several columns could hold the entries: pass {column_option}; {available}")
            }
            Self::NameWithoutHeader => "without a header, columns are selected by number".into(),
            Self::AmbiguousHeader { line, text } => format!(
                "line {line} ({text}) may be a header or an entry: name the column with \
                 {column_option}, or pass {} or {}",
                option("header"),
                option("no_header")
            ),
            Self::AmbiguousDelimiter { delimiter } => format!(
                "\"{delimiter}\" could separate columns or belong to the URLs: pass \
                 {column_option} if it separates, or else {}", format_option("format", Some("lines"))
            ),
            Self::FloatKeys { column, text } => format!(
                "the keys in column {column} end in .0, like {text}, and would not match whole \
                 numbers: save the column as integers, or if the .0 belongs to them, as a line \
                 list (.txt)"
            ),
        }
    }
}

impl_error!(ContentError);
