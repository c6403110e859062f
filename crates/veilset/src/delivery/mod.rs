//! The steps between a run's result and its file: the allowlist, the policy on coverage, and writing.

mod filter;
mod write;

pub use filter::{FilterError, ResultFilter, exclude_from_output};
pub use write::{HELD_SUFFIX, SHARES_HEADER, get_result_shape, write_group_result, write_result};
