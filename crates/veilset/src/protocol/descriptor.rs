//! What a protocol takes, what it outputs, and what else the planner must know of it.

use veilset_blocks::curve::EncodedPoint;
use veilset_blocks::release::ReleaseCipher;
use veilset_blocks::{Block, Buffer, OptimizationGoal, Party, Result, Security, bits};

use crate::checkpoint::define_state;
use crate::types::{Cost, Sizes};

/// Fixes the digests and hash functions of a server's table. It is drawn after the server's list
/// is read, and each client is told it.
pub type TableSeed = [u8; 32];

/// One row of the registry.
pub struct ProtocolDescriptor {
    pub name: &'static str,
    pub source: &'static str,
    pub output_kind: OutputKind,
    pub estimate_cost: fn(Sizes, OptimizationGoal) -> Cost,
    /// Those of a whole run, from its report.
    pub round_trips: usize,
    pub capabilities: &'static [Capability],
}

/// What a protocol outputs, with its entry points.
pub enum OutputKind {
    /// Bits at the receiver, which so learns the size of the overlap before the release.
    OpenBits(MembershipProtocol),
    /// Bits that are XOR-shared between the parties.
    SharedBits(MembershipProtocol),
    /// Pads that are equal or not, and no bit that could be opened.
    Pads(PadProtocol),
    /// The intersection itself.
    Intersection(IntersectionProtocol),
}

impl OutputKind {
    pub fn has_bits(&self) -> bool {
        matches!(self, Self::OpenBits(_) | Self::SharedBits(_))
    }
}

#[derive(PartialEq)]
pub enum Capability {
    /// It hides each shard's overlap, and its parameters allow for the number of shards.
    Shards(ShardingProfile),
    /// It is secure against a malicious peer if `Party::security` says so.
    Malicious(MaliciousOverhead),
    /// It takes [`MembershipInput::points`], so Private-ID should use the DDH OPRF.
    TakesPoints,
    /// Its computation and both directions of its traffic overlap.
    Pipelined(PipelineProfile),
    /// A server can prepare its table once, for many runs.
    ServerTable,
    /// Its time goes to arithmetic that has a vector backend only with IFMA.
    NeedsIfma,
    /// It uses no elliptic curve apart from the base OTs.
    PostQuantum,
}

#[derive(Clone, Copy, PartialEq)]
pub struct ShardingProfile {
    /// A run with more items at the sender is sharded even if it would fit, which keeps its
    /// memory, and so its time per item, constant.
    pub max_unsharded_items: usize,
    /// What the wider hashes of a shard add.
    pub per_sender_item: Cost,
    pub per_receiver_item: Cost,
}

#[derive(Clone, Copy, PartialEq)]
pub struct PipelineProfile {
    /// The number of the sender's items in a batch.
    pub batch_item_count: usize,
    /// The share that the sender sends of the traffic for its items, by [`OptimizationGoal`].
    pub sender_shares: [f64; 3],
}

/// What malicious security adds to a protocol's cost, the wider hashes of a shard included.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct MaliciousOverhead {
    pub round_trips: usize,
    pub fixed: Cost,
    pub per_sender_item: Cost,
    pub per_receiver_item: Cost,
}

impl MaliciousOverhead {
    pub fn estimate_cost(self, sizes: Sizes) -> Cost {
        Cost::from_linear_model(sizes, self.fixed, self.per_sender_item, self.per_receiver_item)
    }
}

/// What the order of the slots may show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SlotOrder {
    /// Nothing that the item in a slot does not show itself: bits will be opened one by one.
    Shuffled,
    /// Anything: no single bit will be opened. A test with open bits must still shuffle.
    Any,
}

/// One party's input to a membership test.
pub struct MembershipInput<'a> {
    /// Distinct random digests, as many as this party announced.
    pub digests: &'a [Block],
    /// Random group elements that stand for the same items, if the caller has them already.
    pub points: Option<&'a [EncodedPoint]>,
    pub sizes: Sizes,
    pub order: SlotOrder,
}

/// One party's output from a membership test. Each of the sender's digests is in one slot, and any
/// other slot is a non-member.
pub struct MembershipBits {
    pub slot_count: usize,
    /// XOR shares of each slot's membership. Where the bits are open, the sender's are zero.
    pub shares: Buffer<u64>,
    /// At the sender, the index of each slot's digest, or `EMPTY`.
    pub item_indices: Buffer<u32>,
}

impl MembershipBits {
    /// The sender's output where the bits are open.
    pub fn from_open_slots(item_indices: Buffer<u32>) -> Self {
        let slot_count = item_indices.len();
        Self { slot_count, shares: Buffer::zeroed(bits::count_words(slot_count)), item_indices }
    }

    pub fn from_receiver_shares(slot_count: usize, shares: Buffer<u64>) -> Self {
        Self { slot_count, shares, item_indices: Buffer::default() }
    }
}

/// The two roles of a membership test.
pub struct MembershipProtocol {
    pub run_sender: fn(&mut Party, &MembershipInput) -> Result<MembershipBits>,
    pub run_receiver: fn(&mut Party, &MembershipInput) -> Result<MembershipBits>,
}

/// The two roles of a protocol that tells the receiver which of its own digests are shared.
pub struct IntersectionProtocol {
    pub run_sender: fn(&mut Party, &MembershipInput, &mut ReleaseCipher) -> Result<()>,
    pub run_receiver: fn(&mut Party, &MembershipInput) -> Result<IntersectionState>,
    pub find_members: MemberFinder,
}

/// After the release: a bit for each of the receiver's digests. It takes `Party::run_count` and
/// `Party::security`.
type MemberFinder =
    fn(Sizes, usize, Security, IntersectionState, &mut ReleaseCipher) -> Result<Buffer<u64>>;

define_state! {
    /// What the receiver of an [`IntersectionProtocol`] keeps until the release.
    pub struct IntersectionState {
        pub local_tags: Buffer<Block>,
        pub encrypted_tags: Buffer<u64>,
    }
}

/// A test whose shared bits stay in bin order, and the two roles that turn them into shuffled pads.
pub struct PadProtocol {
    pub test: MembershipProtocol,
    /// A slot's two pads are equal exactly if the receiver's share of its bin is the bin's bit in
    /// the last argument.
    pub run_sender: fn(&mut Party, Sizes, Revealed, &MembershipBits, &[u64]) -> Result<SenderPads>,
    pub run_receiver: fn(&mut Party, Sizes, Revealed, &MembershipBits) -> Result<Buffer<Block>>,
}

/// What the receiver will learn of the slots whose pads are equal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Revealed {
    Items,
    Count,
}

/// The sender's pad for each slot, and the index of the slot's digest, or `EMPTY`.
pub struct SenderPads {
    pub pads: Buffer<Block>,
    pub item_indices: Buffer<u32>,
}
