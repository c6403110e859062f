//! Errors for a single line or row.

use crate::error::EntryError;
use crate::message::{OptionFormatter, impl_error};

/// Why a line or a row was rejected. Each `text` is quoted and safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum LineError {
    /// Its bytes are not valid in the file's encoding.
    Encoding,
    /// The entry `text`, in `column` if the file is a table, was rejected for `cause`.
    Entry { text: String, column: Option<String>, cause: EntryError },
    /// The first line, `text`, was rejected for `cause`, and looks like a header.
    PossibleHeader { text: String, cause: EntryError },
    /// It has more cells than the header.
    ExtraCells,
    /// It ends before the key column.
    MissingCells,
    /// Its key is empty, and another column contains an entry.
    EntryInOtherColumn,
    /// It is a complete row that starts with `#`, and could be data or a comment.
    AmbiguousComment,
    /// It is the last row, and looks like a row of totals.
    TotalsRow,
    /// It has the key of `line` in `file`, and other cells.
    DuplicateKey { file: String, line: u64 },
    /// It is a JSON object with two members called `name`.
    DuplicateMember { name: String },
    /// `text` does not have the syntax that `expected` describes.
    Syntax { text: String, expected: &'static str },
}

impl LineError {
    /// The message, with option names spelled by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        let option = |name| format_option(name, None);
        match self {
            Self::Encoding => {
                format!("contains bytes that are not valid UTF-8: save the file as UTF-8, or name its encoding with {}", option("encoding"))
            }
            Self::Entry { text, column, cause } => {
                let column = column.as_ref().map(|column| format!(" in column {column}"));
                let cause = cause.format_message(format_option);
                format!("{text}{} {cause}", column.unwrap_or_default())
            }
            Self::PossibleHeader { text, cause } => format!(
                "{text} {} (for a header, pass {} or {})",
                cause.format_message(format_option),
                option("column"),
                option("header")
            ),
            Self::ExtraCells => {
                "has more cells than the header: put quotes around cells with a separator".into()
            }
            Self::MissingCells => "has fewer cells than the header, and ends before the key".into(),
Self::EntryInOtherColumn => format!("has an entry outside the column that the first rows use: select one with {}", option("column")),
Self::AmbiguousComment => "starts with #, and could be data or a commented-out row: put quotes around its first cell, or delete the row".into(),
Self::TotalsRow => {
                "looks like a closing row of totals: delete it, or if it is an entry, move it up"
                    .into()
            }
            Self::DuplicateKey { file, line } => {
                format!("has the key of {file}, line {line}, and id takes one row a key")
            }
            Self::DuplicateMember { name } => format!("has two members named {name}"),
            Self::Syntax { text, expected } => format!("{text} is not {expected}"),
        }
    }
}

/// The unit in which a format is counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum RecordUnit {
    /// A line of text.
    #[default]
    Line,
    /// A row of a worksheet or of a Parquet file.
    Row,
    /// An element of a JSON document.
    Record,
}

/// A line or a row that contains no valid entry.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BadLine {
    /// The file's name.
    pub file: String,
    /// Its number, from 1, in units of `unit`.
    pub line: u64,
    /// What `line` counts.
    pub unit: RecordUnit,
    /// Why it was rejected.
    pub cause: LineError,
}

impl BadLine {
    /// The message, with option names spelled by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        format!(
            "{}, {} {}: {}",
            self.file,
            self.unit,
            self.line,
            self.cause.format_message(format_option)
        )
    }
}

impl_error!(LineError, BadLine);
