//! Sets larger than memory: encrypted spill files, and partitioning and sorting on top of them.

mod ahead;
mod batch;
mod bins;
pub(crate) mod columns;
pub(crate) mod encoding;
mod merge;
mod sorter;
mod spill;

pub use ahead::read_ahead;
pub use batch::Batch;
pub use bins::Bins;

pub use sorter::{ExternalSorter, LargeSet};
pub use spill::{SpillContext, SpillStore};
