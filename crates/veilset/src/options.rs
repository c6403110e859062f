//! One party's options.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};
use veilset_blocks::Security;
use veilset_channel::Bandwidth;
use veilset_lists::SpillContext;

use crate::error::{JobError, Result};
use crate::protocol::Protocol;
use crate::terms::{Epsilon, ItemLimit};
use crate::types::Recipient;

/// One party's options. Start from [`Options::new`].
#[derive(Clone, Debug)]
pub struct Options {
    /// Which party receives the result.
    pub result: Recipient,
    /// The protocol, which both parties must name. `None` is `auto`: the all-or-nothing protocol
    /// with the least predicted time.
    pub protocol: Option<Protocol>,
    /// The model against which the run must be secure. The stronger of the two parties' values
    /// applies.
    pub security: Security,
    /// Requires a run in which nothing rests on an elliptic curve alone. It applies if either party
    /// sets it, and also wherever it adds under 5% to the run.
    pub post_quantum: bool,
    /// The link's bandwidth, for the planner. The lower of the two parties' values applies.
    pub bandwidth: Bandwidth,
    /// The link's round-trip time, for the planner. The higher of the two parties' values applies.
    /// The default is 50 ms under 1 Gbit/s, and otherwise 1 ms.
    pub round_trip: Option<Duration>,
    /// The item count to announce in place of the true one.
    pub pad_to: Option<usize>,
    /// For kinds of variable length, a public bound on the mean length, in place of the kind's.
    pub mean_item_bytes: Option<usize>,
    /// Whether a domain covers the names under it.
    pub subdomains: bool,
    /// With `subdomains`, a public bound on the labels of the receiver's domains, in place of 16.
    pub max_labels: Option<usize>,
    /// Announces that the list of the kind `ip` or `cidr` has no IPv6 entry, which makes the run
    /// cheaper. The peer's list may have some.
    pub ipv4_only: bool,
    /// Leaves out of a union the peer's networks whose prefix is shorter than this. The value 0
    /// also accepts additions of any coverage: see [`PolicyViolation`](crate::PolicyViolation).
    pub widest: Option<u8>,
    /// The run releases its result only if at least this many items are shared; in a grouped sum,
    /// only the groups that have as many. The default is 10 for the party with the values of a
    /// sum and no `epsilon`, and otherwise 0.
    pub min_overlap: Option<usize>,
    /// A union is released only if it reveals at most this many of this party's items.
    pub max_new: Option<ItemLimit>,
    /// The run releases its result only if the peer's true item count is at least this.
    pub min_peer_items: Option<usize>,
    /// The run stops at the handshake if the peer announces more items than this.
    pub max_peer_items: Option<usize>,
    /// Makes a count or a sum differentially private. The lower of the two parties' values applies.
    pub epsilon: Option<Epsilon>,
    /// Under noise, each item's value is clamped to this magnitude, in the units of the values.
    pub max_value: Option<u64>,
    /// The values of a sum are in units of 10^-`decimals`.
    pub decimals: u8,
    /// The number of worker threads; by default one for each core.
    pub threads: Option<NonZeroUsize>,
    /// Bytes of memory that a run may use; by default three quarters of what the machine or this process's
    /// control group allows.
    pub memory: Option<u64>,
}

impl Options {
    /// The defaults.
    pub fn new(result: Recipient) -> Self {
        Self {
            result,
            protocol: None,
            security: Security::SemiHonest,
            post_quantum: false,
            bandwidth: Bandwidth::from_bits_per_second(1_000_000_000).expect("not zero"),
            round_trip: None,
            pad_to: None,
            mean_item_bytes: None,
            subdomains: false,
            max_labels: None,
            ipv4_only: false,
            widest: None,
            min_overlap: None,
            max_new: None,
            min_peer_items: None,
            max_peer_items: None,
            epsilon: None,
            max_value: None,
            decimals: 0,
            threads: None,
            memory: None,
        }
    }

    /// Fails if a release policy, noise or malicious security is set, which a group's run of `operation` cannot apply.
    pub fn reject_policies(&self, operation: &'static str) -> Result<()> {
        if self.security == Security::Malicious {
            let reason = "a group's protocols and trie are secure only against semi-honest members";
            return Err(JobError::NotApplicable { option: "security", operation, reason }.into());
        }
        let options = [
            ("min_overlap", self.min_overlap.is_some()),
            ("max_new", self.max_new.is_some()),
            ("min_peer_items", self.min_peer_items.is_some()),
            ("max_peer_items", self.max_peer_items.is_some()),
            ("epsilon", self.epsilon.is_some()),
            ("max_value", self.max_value.is_some()),
        ];
        let reason = "a group's protocols and trie open their result step by step";
        options.into_iter().find(|&(_, is_set)| is_set).map_or(Ok(()), |(option, _)| {
            Err(JobError::NotApplicable { option, operation, reason }.into())
        })
    }

    /// The bytes of memory that a run may use: `memory`, or else its default.
    pub fn get_memory_limit(&self) -> u64 {
        get_memory_limit(self.memory)
    }

    /// The bytes that reading and sorting a list may take before the list is spilled.
    pub fn get_read_memory_limit(&self) -> usize {
        // A spilled list needs shards, so without them the list may have all the memory.
        let can_shard = self.protocol.is_none_or(Protocol::can_shard);
        self.divide_memory_limit(if can_shard { READ_MEMORY_DIVISOR } else { 1 })
    }

    /// A context that keeps a part of the memory limit resident, and spills the rest to `directory`
    /// or else to the temporary directory.
    pub fn create_spill_context(&self, directory: Option<PathBuf>) -> SpillContext {
        SpillContext::new(directory, self.divide_memory_limit(SPILL_MEMORY_DIVISOR))
    }

    fn divide_memory_limit(&self, divisor: u64) -> usize {
        (self.get_memory_limit() / divisor).try_into().unwrap_or(usize::MAX)
    }
}

/// Reading a list may take the memory limit divided by this.
const READ_MEMORY_DIVISOR: u64 = 4;
/// A spill context keeps the memory limit divided by this in memory.
pub(crate) const SPILL_MEMORY_DIVISOR: u64 = 8;

/// More than the system can be expected to start.
const MAX_THREADS: usize = 1024;

/// `memory`, or else the default limit.
pub(crate) fn get_memory_limit(memory: Option<u64>) -> u64 {
    memory.unwrap_or_else(|| read_available_memory().unwrap_or(FALLBACK_MEMORY) / 4 * 3)
}

/// Checks the ranges of the options that two-party jobs and groups share.
pub(crate) fn check_ranges(
    threads: Option<NonZeroUsize>,
    widest: Option<u8>,
) -> Result<(), JobError> {
    if widest.is_some_and(|widest| widest > 128) {
        Err(JobError::OutOfRange { option: "widest", min: 0, max: 128 })
    } else if threads.is_some_and(|threads| threads.get() > MAX_THREADS) {
        Err(JobError::OutOfRange { option: "threads", min: 1, max: MAX_THREADS })
    } else {
        Ok(())
    }
}

/// Calls `work` in a pool of `threads` threads, or of one for each core.
pub(crate) fn run_in_thread_pool<T: Send>(
    threads: Option<NonZeroUsize>,
    work: impl FnOnce() -> T + Send,
) -> Result<T> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.map_or(0, usize::from)).build();
    let pool =
        pool.map_err(|error| std::io::Error::other(format!("cannot start threads: {error}")))?;
    Ok(pool.install(work))
}

/// Assumed where the operating system does not report its memory.
const FALLBACK_MEMORY: u64 = 4 << 30;

/// The machine's memory, or the lowest limit of this process's control group and its ancestors.
fn read_available_memory() -> Option<u64> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let process_data = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, process_data);
    let limits =
        [system.process(pid).and_then(|process| process.cgroup_limits()), system.cgroup_limits()];
    let limits = limits.into_iter().flatten().map(|limits| limits.total_memory);
    limits.chain([system.total_memory()]).filter(|&bytes| bytes > 0).min()
}
