//! Counts of how the lines of a file were classified.

use std::fmt;

use super::line_error::{BadLine, LineError, RecordUnit};

/// Every line of one file, counted once. A row whose quoted cells span lines counts as one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReadStatistics {
    /// The file's name.
    pub file: String,
    /// The name of the [`InputFormat`](super::InputFormat) that it was read as.
    pub format: &'static str,
    /// What the counts call a line.
    pub unit: RecordUnit,
    /// Lines that added a new item.
    pub accepted_count: u64,
    /// Lines whose items all occurred earlier, in this file or another.
    pub duplicate_count: u64,
    /// Comments, blank lines, and the `localhost` rows of a hosts file.
    pub comment_count: u64,
    /// A table's header and the title rows above it.
    pub header_count: u64,
    /// Rows that a filter excluded.
    pub filtered_count: u64,
    /// Rows whose key is empty or null.
    pub empty_key_count: u64,
    /// Exceptions, revoked indicators, entries of other kinds, and rules that name no entry.
    pub ignored_count: u64,
    /// Bad lines.
    pub bad_count: u64,
    /// Those of the bad lines that have a valid key and a bad value. They are never skipped.
    pub bad_value_count: u64,
    /// Invalid cells of accepted lines, which `skip_invalid` read as no key or as the value 0.
    pub skipped_cell_count: u64,
    /// The first [`MAX_LISTED_LINES`](Self::MAX_LISTED_LINES) bad lines.
    pub bad_lines: Vec<BadLine>,
    /// The SHA-256 of the file's bytes before decompression, if the options ask for it.
    pub sha256: Option<[u8; 32]>,
    /// The line number of the header.
    pub header_line: Option<u64>,
}

impl ReadStatistics {
    /// How many bad lines of a file are stored with their causes.
    pub const MAX_LISTED_LINES: usize = 100;

    /// The total number of lines.
    pub fn line_count(&self) -> u64 {
        self.accepted_count + self.list_other_counts().iter().map(|(count, _)| count).sum::<u64>()
    }

    fn list_other_counts(&self) -> [(u64, &'static str); 7] {
        [
            (self.duplicate_count, "repeated"),
            (self.comment_count, "comment or blank"),
            (self.header_count, "header or title"),
            (self.filtered_count, "filtered out"),
            (self.empty_key_count, "with an empty key"),
            (self.ignored_count, "not imported"),
            (self.bad_count, "bad"),
        ]
    }

    /// Counts a line with a bad value. These are listed first, since they cannot be skipped.
    pub(super) fn reject_value(&mut self, line: u64, get_cause: impl FnOnce() -> LineError) {
        let index = self.bad_value_count as usize;
        self.bad_value_count += 1;
        let is_listed = index < Self::MAX_LISTED_LINES;
        if is_listed {
            self.bad_lines.truncate(Self::MAX_LISTED_LINES - 1);
        }
        self.reject_line(line, get_cause);
        if is_listed {
            self.bad_lines[index..].rotate_right(1);
        }
    }

    pub(super) fn reject_line(&mut self, line: u64, get_cause: impl FnOnce() -> LineError) {
        self.bad_count += 1;
        if self.bad_lines.len() < Self::MAX_LISTED_LINES {
            self.bad_lines.push(BadLine {
                file: self.file.clone(),
                line,
                unit: self.unit,
                cause: get_cause(),
            });
        }
    }
}

/// One line, such as `a.txt: 9 lines: 7 accepted, 2 repeated; format: lines`.
impl fmt::Display for ReadStatistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line_count = self.line_count();
        let plural = if line_count == 1 { "" } else { "s" };
        let Self { file, unit, format, accepted_count, .. } = self;
        write!(f, "{file}: {line_count} {unit}{plural}: {accepted_count} accepted")?;
        for (count, label) in self.list_other_counts().into_iter().filter(|&(count, _)| count > 0) {
            write!(f, ", {count} {label}")?;
        }
        if let Some(line) = self.header_line {
            write!(f, " (the header is {unit} {line})")?;
        }
        if self.skipped_cell_count > 0 {
            write!(f, "; invalid cells read as empty: {}", self.skipped_cell_count)?;
        }
        write!(f, "; format: {format}")
    }
}
