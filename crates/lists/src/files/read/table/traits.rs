//! The properties of a format that decide how its rows are interpreted.

use crate::files::record::Record;
use crate::files::statistics::ReadStatistics;

#[derive(Clone, Copy, Default)]
pub struct TableTraits {
    /// The delimiter of delimited text, whose rows can have too few or too many cells.
    pub delimiter: Option<u8>,
    /// Whether headers, totals and missing values appear as ordinary cells, as in CSV and Excel.
    pub is_untyped: bool,
    /// Whether integers are IPv4 addresses for `ip` and `cidr`.
    pub has_integer_addresses: bool,
    /// Whether the first rows must contain an entry even if there is only one column.
    pub requires_entry: bool,
    /// For a feed, the column with the entries. Its rows are not kept, and unknown indicator types
    /// are left out.
    pub feed_key: Option<usize>,
}

impl TableTraits {
    pub fn for_delimited_text(delimiter: u8) -> Self {
        Self { delimiter: Some(delimiter), is_untyped: true, ..Self::default() }
    }

    /// In a format with real nulls, a row of nulls is a row with an empty key, not a blank line.
    pub fn count_blank_row(self, record: &Record, statistics: &mut ReadStatistics) {
        if self.is_untyped || record.cells.len() == 0 {
            statistics.comment_count += 1;
        } else {
            statistics.empty_key_count += 1;
        }
    }

    pub fn for_feed(key: usize) -> Self {
        Self { feed_key: Some(key), ..Self::default() }
    }
}
