//! Union and intersection among 2 to 32 members, all of which receive the result.
//!
//! A union shows any coalition of up to all members but one the union and nothing else: not who
//! holds an item, how many do, or the size of a list. The model is semi-honest.
//!
//! ```
//! use veilset::Operation;
//! use veilset::lists::{ItemSet, Kind};
//! use veilset::multiparty::{GroupJob, GroupOptions, run_locally};
//!
//! let north = ItemSet::parse(Kind::Domain, ["a.example", "b.example"])?;
//! let south = ItemSet::parse(Kind::Domain, ["b.example"])?;
//! let east = ItemSet::parse(Kind::Domain, ["c.example"])?;
//! let create_job = |list| GroupJob::new(Operation::Union, list, GroupOptions::default());
//!
//! for outcome in run_locally(&[&create_job(&north)?, &create_job(&south)?, &create_job(&east)?]) {
//!     assert_eq!(outcome?.all.load()?.items.to_strings(), ["a.example", "b.example", "c.example"]);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Each module imports only those above it.

mod options;

mod request;
mod sets;

mod outcome;

mod handshake;

mod walk;

mod intersect;
mod union;

mod job;

#[cfg(test)]
mod tests;

pub use job::{GroupJob, run_locally};
pub use options::{GroupOptions, PROTOCOL_NAME};
pub use outcome::{GroupOutcome, PreviousStatus};
pub use request::GroupRequest;
pub use sets::ResultSet;
