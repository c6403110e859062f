//! One member's options, and how a run divides its memory.

use std::num::NonZeroUsize;

use veilset_lists::{Kind, Schema, SpillContext};

use crate::error::{Error, GroupError, JobError, MemoryShortage, Result, ShardingObstacle};
use crate::operation::Operation;
use crate::options;

/// The name of the protocol that computes a group's union.
pub const PROTOCOL_NAME: &str = "trie";

/// The bounds on the items in one part of a walk. More would save few rounds.
pub const PART_ITEM_COUNTS: std::ops::RangeInclusive<usize> = 1 << 8..=1 << 19;

/// One member's options.
#[derive(Clone, Debug, Default)]
pub struct GroupOptions {
    /// Whether a domain covers the names under it in a union. All members must agree.
    pub subdomains: bool,
    /// Whether a union also opens how many members hold each item. All members must agree.
    pub with_counts: bool,
    /// Leaves out of a union the networks whose prefix is shorter than this. All members must
    /// agree, since each drops its own. The value 0 leaves out nothing, needs no agreement, and
    /// accepts a union of any coverage: see [`PolicyViolation`](crate::PolicyViolation).
    pub widest: Option<u8>,
    /// For an intersection, the item count to announce in place of the true one.
    pub pad_to: Option<usize>,
    /// Requires hybrid base OTs, so that nothing rests on an elliptic curve alone. It applies if any
    /// member sets it, and also to an intersection to which it adds under 5%.
    pub post_quantum: bool,
    /// The number of worker threads; by default one for each core.
    pub threads: Option<NonZeroUsize>,
    /// Bytes of memory that a run may use, as [`Options::memory`](crate::Options::memory).
    pub memory: Option<u64>,
    /// Where a union puts what exceeds `memory`. Without it, that is an error.
    pub spill: Option<SpillContext>,
}

impl GroupOptions {
    pub(super) fn validate(&self, operation: Operation, schema: Schema) -> Result<()> {
        let is_cidr = schema == Kind::Cidr.into();
        let misplaced_options: &[(_, bool)] = match operation {
            Operation::Union => &[("pad_to", self.pad_to.is_some())],
            Operation::Intersect if is_cidr => return Err(GroupError::CoveringIntersection.into()),
            Operation::Intersect => &[
                ("subdomains", self.subdomains),
                ("with_counts", self.with_counts),
                ("widest", self.widest.is_some()),
            ],
            _ => {
                return Err(GroupError::UnsupportedOperation { operation: operation.name() }.into());
            }
        };
        if let Some(&(option, _)) = misplaced_options.iter().find(|(_, is_set)| *is_set) {
            Err(GroupError::OptionNotApplicable { option, operation: operation.name() }.into())
        } else if self.subdomains && schema != Kind::Domain.into() {
            Err(JobError::SubdomainsNotApplicable.into())
        } else if self.get_widest() > 0 && !is_cidr {
            Err(JobError::WidestNotApplicable.into())
        } else {
            Ok(options::check_ranges(self.threads, self.widest)?)
        }
    }

    pub(super) fn get_widest(&self) -> u8 {
        self.widest.unwrap_or(0)
    }
}

/// The shares of a member's memory. They are fixed fractions: a share that shrank with the member's
/// list would show that list's size through the point at which a run fails.
#[derive(Clone)]
pub struct MemoryLimits {
    pub total_bytes: u64,
    pub spill: Option<SpillContext>,
}

impl MemoryLimits {
    fn get_fraction(&self, denominator: u64) -> usize {
        usize::try_from(self.total_bytes / denominator).unwrap_or(usize::MAX)
    }

    /// The bytes of one index of a list that cannot spill.
    pub fn get_max_index_bytes(&self) -> usize {
        self.get_fraction(2)
    }

    /// The bytes of a set, or of an index, that stay in memory. The rest spills, if it can.
    pub fn get_max_resident_bytes(&self) -> usize {
        self.get_fraction(if self.spill.is_some() { 8 } else { 4 })
    }

    /// The bytes of the items of one part of a walk.
    pub fn get_max_part_bytes(&self) -> usize {
        self.get_fraction(4)
    }

    /// The trie nodes of one part. Each takes about 128 bytes with its children and its item.
    pub fn get_max_node_count(&self) -> usize {
        self.get_fraction(256)
    }

    /// The items for which a part is planned, which leaves room for a poor estimate.
    pub fn get_part_item_count(&self) -> usize {
        let count =
            self.get_fraction(1024).clamp(*PART_ITEM_COUNTS.start(), *PART_ITEM_COUNTS.end());
        1 << count.ilog2()
    }

    /// Fails if an index of `index_bytes` exceeds its share.
    pub fn check_index(
        &self,
        index_bytes: usize,
        obstacle: Option<ShardingObstacle>,
    ) -> Result<()> {
        if index_bytes <= self.get_max_index_bytes() {
            return Ok(());
        }
        let (required_bytes, limit_bytes) = (2 * index_bytes as u64, self.total_bytes);
        let shortage = MemoryShortage { required_bytes, limit_bytes, obstacle };
        Err(JobError::InsufficientMemory { shortage, concurrent_runs: None }.into())
    }

    pub fn create_error(&self) -> Error {
        GroupError::MemoryExceeded { limit_bytes: self.total_bytes }.into()
    }
}
