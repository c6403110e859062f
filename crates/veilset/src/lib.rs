//! Private set union, intersection, count, sum and Private-ID.
//!
//! Each party makes a [`Job`] from its list, and runs it in a [`Session`] or over a
//! [`Channel`](channel::Channel) of its own. The protocols are secure against a peer that follows
//! them (semi-honest), and have had no outside audit. An intersection can also be secure against a
//! cheating peer: see [`Options::security`].
//!
//! ```
//! use veilset::lists::{ItemSet, Kind};
//! use veilset::{Job, Operation, OperationOutput, Options, Recipient};
//!
//! let ours = ItemSet::parse(Kind::Ip, ["192.0.2.1", "192.0.2.2"])?;
//! let theirs = ItemSet::parse(Kind::Ip, ["192.0.2.2", "192.0.2.3"])?;
//! let receiver = Job::new(Operation::Union, &ours, Options::new(Recipient::Me))?;
//! let sender = Job::new(Operation::Union, &theirs, Options::new(Recipient::Peer))?;
//!
//! let [outcome, _] = veilset::run_locally([&receiver, &sender]);
//! let OperationOutput::Union(union) = outcome?.output else { unreachable!() };
//! assert_eq!(union.all.to_strings(), ["192.0.2.1", "192.0.2.2", "192.0.2.3"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

// Each module imports only those above it.

mod error;
mod types;

mod hybrid;
mod malicious;
mod provenance;
mod terms;

mod alerts;
mod checkpoint;
pub mod connection;
mod input;
mod lengths;
mod output;
mod packing;
mod report;

mod collector;
mod encoding;
mod protocol;
mod summary;

mod options;

mod spec;

mod padding;
mod prefix_trie;
mod prefixes;
mod records;

mod planner;
mod table;

mod handshake;

mod context;
mod estimate;

mod covering;
mod disclosure;
mod policy;

mod operation;

mod conclusion;

pub mod shard;
mod unsharded;

mod job;
pub mod multiparty;

#[cfg(feature = "files")]
pub mod delivery;
pub mod server;
mod session;

pub use alerts::{NetworkSample, UnionInspector, Warning, reject_public_suffixes};
pub use collector::{CollectedResult, ResultCollector, SpilledIds, SpilledShares};
pub use conclusion::RunSummary;
pub use error::{
    ConnectionError, Error, ErrorClass, GroupError, Inconsistency, JobError, MemoryShortage,
    Mismatch, OptionFormatter, PeerViolation, PolicySetting, PolicyViolation, Rejection, Setting,
    ShardingObstacle,
};
pub use estimate::RunEstimate;
pub use input::{BatchSource, Batches, MemoryList};
pub use job::{Job, Outcome, run_locally};
pub use operation::Operation;
pub use options::Options;
pub use output::{
    GroupTotals, Ids, OperationOutput, ResultSink, ShardOutput, Share, Shares, Totals, Union,
};
pub use planner::Plan;
pub use protocol::Protocol;
pub use provenance::{InputReport, OutputReport, PeerIdentity};
pub use report::{Failure, PhaseReport, Report};
pub use session::{Session, SessionEvent};
pub use spec::JobSpec;
pub use terms::{Epsilon, ItemLimit, MAX_DECIMALS};
pub use types::{Cost, MAX_ITEMS, Recipient, Role, WIRE_VERSION};
pub use veilset_blocks::{HugePageAllocator, Security};
pub use {veilset_blocks as blocks, veilset_channel as channel, veilset_lists as lists};

#[cfg(all(doctest, feature = "files"))]
// The readme is docs/rust.md, which `cargo package` copies into the crate.
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct RustGuide;
