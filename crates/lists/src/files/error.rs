//! Errors of reading lists.

use std::io;

use super::content_error::ContentError;
use super::statistics::ReadStatistics;
use crate::message::{OptionFormatter, impl_error};
use crate::records::RecordError;
use crate::sum_bounds::SumOverflow;

/// A list could not be read.
#[derive(Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum FileError {
    /// Reading or decompressing `file` failed with `error`.
    Read { file: String, error: io::Error },
    /// `file` as a whole is unusable for `cause`.
    Content { file: String, cause: ContentError },
    /// There are bad lines. `statistics` covers all files.
    BadLines { statistics: Vec<ReadStatistics> },
    /// The sum of some subset of the values does not fit in an `i64`.
    SumOverflow,
    /// The options do not describe valid records, for `cause`.
    Records { cause: RecordError },
    /// The records exceed the memory limit, and cannot be spilled.
    RecordsExceedMemory,
    /// Writing or reading a spill file failed with `error`. The input is not at fault.
    Spill { error: io::Error },
}

impl FileError {
    /// The message, with option names spelled by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        match self {
            Self::Read { file, error } => format!("cannot read {file}: {error}"),
            Self::Content { file, cause } => {
                format!("{file}: {}", cause.format_message(format_option))
            }
            Self::BadLines { statistics } => format_bad_lines(statistics, format_option),
            Self::SumOverflow => SumOverflow.to_string(),
            Self::Records { cause } => cause.to_string(),
            Self::RecordsExceedMemory => format!(
                "rows with {}, {} or several values must fit in memory: raise {}",
                format_option("match_any", None),
                format_option("group_by", None),
                format_option("memory", None)
            ),
            Self::Spill { error } => error.to_string(),
        }
    }

    /// Converts an error of the external sorter, which can wrap a [`SumOverflow`].
    pub(super) fn from_spill_error(error: io::Error) -> Self {
        error.downcast::<SumOverflow>().map_or_else(|error| Self::Spill { error }, Self::from)
    }
}

impl_error!(FileError);

impl From<SumOverflow> for FileError {
    fn from(_: SumOverflow) -> Self {
        Self::SumOverflow
    }
}

fn format_bad_lines(statistics: &[ReadStatistics], format_option: OptionFormatter) -> String {
    const MAX_SHOWN: usize = 5;
    let bad_value_count: u64 = statistics.iter().map(|file| file.bad_value_count).sum();
    let shown = statistics.iter().flat_map(|file| {
        let count = if bad_value_count > 0 { file.bad_value_count } else { file.bad_count };
        file.bad_lines.iter().take(count as usize)
    });
    let lines: String =
        shown.take(MAX_SHOWN).map(|line| line.format_message(format_option) + "\n").collect();
    let option = format_option("skip_invalid", None);
    match statistics.iter().map(|file| file.bad_count).sum::<u64>() {
        _ if bad_value_count > 0 => format!(
            "{lines}{bad_value_count} bad value{}: no row is left out for its value, since that would change the sum",
            if bad_value_count == 1 { "" } else { "s" }
        ),
        1 => format!("{lines}1 bad line: correct it, or leave it out with {option}"),
        count => format!("{lines}{count} bad lines: correct them, or leave them out with {option}"),
    }
}

/// A [`FileError`] before the file's name is attached.
#[derive(Debug)]
pub(super) enum ReadError {
    Io(io::Error),
    Content(Box<ContentError>),
    /// An error that does not belong to the current file.
    Other(Box<FileError>),
    /// Reading stopped because [`suggest_kind`](super::suggest_kind) has enough rows.
    SampleComplete,
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        error.downcast::<ContentError>().map_or_else(Self::Io, Self::from)
    }
}

impl From<ContentError> for ReadError {
    fn from(error: ContentError) -> Self {
        Self::Content(error.into())
    }
}

impl From<FileError> for ReadError {
    fn from(error: FileError) -> Self {
        Self::Other(error.into())
    }
}

impl ReadError {
    pub(super) fn with_file(self, file: String) -> FileError {
        match self {
            Self::Io(error) => FileError::Read { file, error },
            Self::Content(cause) => FileError::Content { file, cause: *cause },
            Self::Other(error) => *error,
            Self::SampleComplete => {
                unreachable!("only suggest_kind samples, and it ignores errors")
            }
        }
    }
}
