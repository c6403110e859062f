//! Reading lists from files, and writing results to them.

mod builder;
mod content_error;
mod duplicates;
mod error;
mod exclusion;
mod filter;
mod formula;
mod line_error;
mod list;
mod list_builder;
mod matching;
#[cfg(feature = "parquet")]
mod native;
mod options;
mod read;
mod record;
mod record_collector;
mod rows;
mod sha256;
mod statistics;
mod write;

pub use content_error::{ColumnList, ContentError, Limit};
pub use error::FileError;
pub use exclusion::{Exclusion, ExclusionError};
pub use filter::{Column, Filter, OptionParseError};
pub use line_error::{BadLine, LineError, RecordUnit};
pub use list::{AnyList, KeptRow, LargeList, List};
pub use list_builder::{ListBuilder, RowStatus};
pub use matching::{KeyHash, MatchKey, MatchOptionError};
pub use options::{DuplicateKeyPolicy, Encoding, InputFormat, ReadOptions, Source};
pub use read::{MAX_COLUMNS, MAX_LINE_BYTES, read_list, read_list_with_limit, suggest_kind};
pub use record_collector::RecordTable;
pub use statistics::ReadStatistics;
pub use write::{
    Identifiers, Output, OutputFormat, OutputOptions, ResultShape, SortedItems, TotalsColumns,
    TotalsRow, WriteError, WriteStatistics, escape_for_terminal, sync_directory, sync_file,
};
