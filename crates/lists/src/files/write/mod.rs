//! Writing results: atomically, durably and in any [`OutputFormat`].

mod cursor;
mod destination;
mod encoder;
mod error;
mod formats;
mod output;
mod results;
mod table;
mod temporary;
mod terminal;
mod totals;

pub use self::cursor::SortedItems;
pub use self::encoder::{ResultShape, WriteStatistics};
pub use self::error::WriteError;
pub use self::formats::OutputFormat;
pub use self::output::{Output, OutputOptions};
pub use self::results::Identifiers;
pub use self::temporary::{sync_directory, sync_file};
pub use self::terminal::escape_for_terminal;
pub use self::totals::{TotalsColumns, TotalsRow};
