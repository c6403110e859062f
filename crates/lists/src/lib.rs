//! Veilset's item kinds, and the files that hold them.
//!
//! A shared item that is spelled two ways counts as two, and so is revealed. Each [`Kind`] therefore
//! has one canonical form, and an [`ItemSet`] holds nothing else.
//!
//! ```
//! use veilset_lists::{ItemSet, Kind};
//!
//! let set = ItemSet::parse(Kind::Ip, ["192.0.2.30:443", "192.000.002.030", "[2001:DB8::1]"])?;
//! assert_eq!(set.to_strings(), ["192.0.2.30", "2001:db8::1"]);
//! # Ok::<(), veilset_lists::BadEntry>(())
//! ```
#![forbid(unsafe_code)]

mod amount;
mod canonical;
mod covering;
mod error;
#[cfg(feature = "files")]
mod files;
mod items;
mod kind;
mod large;
mod limits;
mod message;
mod network;
mod parse;
mod records;
mod schema;
mod set;
mod sort;
mod sum_bounds;
mod value;

pub use amount::{format_amount, parse_amount};
pub use canonical::phone::{Region, UnknownRegion};
pub use covering::parent_domains;
pub use error::{BadEntry, EntryError};
#[cfg(feature = "files")]
pub use files::*;
pub use items::{Items, Width, compare as compare_items};
pub use kind::{Kind, UnknownKind};
pub use large::{Batch, Bins, ExternalSorter, LargeSet, SpillContext, SpillStore, read_ahead};
pub use limits::{MAX_GROUPS, MAX_LABEL_BYTES, MAX_RECORD_COLUMNS};
pub use message::{OptionFormatter, quote_excerpt};
pub use network::Network;
pub use records::{RecordError, RecordKeys, RecordSet, RecordSetBuilder, is_valid_label};
pub use schema::Schema;
pub use set::ItemSet;
pub use sum_bounds::{SumBounds, SumOverflow};
pub use value::Value;
