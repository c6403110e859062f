//! The limits of records.

/// The most key columns, and the most value columns, that a record may have.
pub const MAX_RECORD_COLUMNS: usize = 16;
/// The most groups that a table may have.
pub const MAX_GROUPS: usize = 4096;
/// The longest group label, in bytes.
pub const MAX_LABEL_BYTES: usize = 255;
