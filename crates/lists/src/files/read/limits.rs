//! Limits on the size, nesting and expansion of input.

use crate::files::content_error::{ContentError, Limit};

/// The longest line, or row of a table, in bytes after decompression.
pub const MAX_LINE_BYTES: usize = 1 << 20;
/// The most columns of a table.
pub const MAX_COLUMNS: usize = 4096;
/// The longest object of a JSON feed. An Azure service tag or a MISP attachment can be megabytes.
pub const MAX_FEED_OBJECT_BYTES: usize = 16 << 20;
/// The deepest nesting of JSON arrays and objects.
pub const MAX_JSON_DEPTH: usize = 64;
/// The most layers of compression and archives around one file.
pub const MAX_CONTAINER_DEPTH: usize = 3;
/// The most memory for the window of an xz or Zstandard decoder.
pub const MAX_WINDOW_BYTES: usize = 128 << 20;
/// The most bytes that one byte of a compressed file may expand to.
pub const MAX_COMPRESSION_RATIO: u64 = 1000;
/// Any file may expand by this much, whatever the ratio.
const EXPANSION_ALLOWANCE: u64 = 64 << 20;

/// Fails if `compressed_bytes` may not expand to `expanded_bytes`.
#[inline]
pub fn check_expansion(
    compressed_bytes: u64,
    expanded_bytes: u64,
    max_ratio: u64,
) -> Result<(), ContentError> {
    match expanded_bytes.saturating_sub(EXPANSION_ALLOWANCE)
        > compressed_bytes.saturating_mul(max_ratio)
    {
        true => Err(ContentError::LimitExceeded { limit: Limit::Expansion, max: max_ratio }),
        false => Ok(()),
    }
}

/// Fails if `actual` is above `max`.
#[inline]
pub fn check_limit(limit: Limit, actual: usize, max: usize) -> Result<(), ContentError> {
    if actual > max { Err(ContentError::LimitExceeded { limit, max: max as u64 }) } else { Ok(()) }
}

/// Fails if the row at `line` has more columns or bytes than the limits allow.
#[inline]
pub fn check_row_size(line: u64, column_count: usize, bytes: usize) -> Result<(), ContentError> {
    if column_count > MAX_COLUMNS {
        Err(ContentError::TooManyColumns { line, max_columns: MAX_COLUMNS })
    } else if bytes > MAX_LINE_BYTES {
        Err(ContentError::LineTooLong { line, max_bytes: MAX_LINE_BYTES })
    } else {
        Ok(())
    }
}
