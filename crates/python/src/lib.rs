//! `veilset._native`, the extension module of the Python package.
//!
//! The public API is the package in `python/veilset`, whose `_native.pyi` has this module's types.
#![forbid(unsafe_code)]

mod array;
mod column;
mod delivery;
mod destination;
mod endpoint;
mod error;
mod exclusion;
mod input;
mod items;
mod job;
mod keywords;
mod output;
mod party;
mod policy;
mod progress;
mod rows;
mod settings;
mod shard;
mod totals;
mod worker;

#[global_allocator]
static ALLOCATOR: veilset::HugePageAllocator = veilset::HugePageAllocator;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        array::Array,
        column::Column,
        destination::Destination,
        endpoint::{Endpoint, generate_identity, generate_secret, load_secret_text},
        exclusion::Exclusion,
        input::ParsedInput,
        items::ResultItems,
        job::{PreparedJob, run_locally},
        rows::RowSelection,
        settings::JobSettings,
        shard::connection::Connection,
        shard::parts::{
            PaddingParts, canonicalize_keys, merge_parts, partition_block, read_attempt_id,
            split_part, summarize_part,
        },
        shard::scheduler::ShardScheduler,
        shard::spec::{create_report, merge_reports, validate_spec},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command line, and returns its exit status.
    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| veilset_cli::main(arguments))
    }
}
