//! The result of a run at one party.

use std::io;

use veilset_blocks::Buffer;
use veilset_lists::{ItemSet, Width};

/// One party's result.
#[derive(Debug)]
pub enum OperationOutput {
    /// The result went to the peer only.
    Nothing,
    /// The result of [`Operation::Union`](crate::Operation::Union).
    Union(Union),
    /// The items of both lists. Under covering: the sender's entries that the receiver covers.
    Intersection(ItemSet),
    /// The size of the intersection.
    Count(u64),
    /// The result of [`Operation::Sum`](crate::Operation::Sum).
    Sum {
        /// The size of the intersection.
        count: u64,
        /// The sum of the values over it.
        sum: i64,
    },
    /// The result of a sum that has decimal places, several value columns or groups.
    Totals(Totals),
    /// For records that match by any key: the ascending indices of this party's that match.
    MatchingRecords(Vec<usize>),
    /// The result of [`Operation::Shares`](crate::Operation::Shares).
    Shares(Shares),
    /// The result of [`Operation::Id`](crate::Operation::Id).
    Ids(Ids),
}

/// Counts and sums over the matching items.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Whether the sum is grouped.
    pub is_grouped: bool,
    /// The number of value columns.
    pub value_count: usize,
    /// Each sum is in units of 10^-`decimals`.
    pub decimals: u8,
    /// The groups that passed the release policies, sorted by label, or one entry without a label.
    pub groups: Vec<GroupTotals>,
}

/// The totals of one group, or of a whole list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupTotals {
    /// The group's label, if the sum is grouped.
    pub label: Option<String>,
    /// The number of matching items.
    pub count: u64,
    /// The sum of each value column over them.
    pub sums: Vec<i64>,
}

/// The result for one shard, or the whole result of a run that is not sharded.
///
/// The outputs of a run are disjoint and unordered. A count or a sum is always one output.
#[derive(Debug)]
pub struct ShardOutput<'a> {
    /// This party's items in the shard. [`Ids::own`] has indices into this set.
    pub items: &'a ItemSet,
    /// This party's result for the shard.
    pub output: OperationOutput,
    /// Whether this is the whole result, with `items` as the whole list.
    pub is_complete: bool,
}

/// Receives a run's result, shard by shard, after the connection is closed.
pub trait ResultSink: Send {
    /// Takes the output of one shard.
    fn write_shard(&mut self, shard: ShardOutput) -> io::Result<()>;
}

impl<F: FnMut(ShardOutput) -> io::Result<()> + Send> ResultSink for F {
    fn write_shard(&mut self, shard: ShardOutput) -> io::Result<()> {
        self(shard)
    }
}

/// The items of either list.
#[derive(Debug)]
pub struct Union {
    /// All items. Networks are merged into as few as possible.
    pub all: ItemSet,
    /// The items that the peer added.
    pub added: ItemSet,
    /// The peer's networks that [`Options::widest`](crate::Options::widest) left out.
    pub left_out: ItemSet,
}

/// Identifiers for the union, the same list on both sides.
#[derive(Debug)]
pub struct Ids {
    /// The identifiers, sorted, as 16-byte items of the kind `md5`.
    pub ids: ItemSet,
    /// For each identifier, the index of its item in this party's set, if it has that item.
    pub own: Vec<Option<usize>>,
}

/// One party's XOR shares of a table with a row for each of the sender's slots.
///
/// Row by row, the XOR of the two sides' fields is all zeros, or a shared item with its value.
pub struct Shares {
    pub(crate) rows: Buffer<u8>,
    pub(crate) item_bytes: usize,
}

/// One party's share of a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Share<'a> {
    /// Recombines to whether the row holds an item.
    pub member: bool,
    /// Recombines to the item's length in bytes.
    pub length: u32,
    /// Recombines to the item's canonical bytes, and zeros after them.
    pub item: &'a [u8],
    /// Recombines to the item's value in two's complement, or 0 if there are no values.
    pub value: u64,
}

impl Shares {
    /// A row's length and value. No item is empty, so the top bit of the length marks a member.
    const HEADER_BYTES: usize = 4 + 8;
    const MEMBER_FLAG: u32 = 1 << 31;

    /// The bytes of [`Share::item`] for a kind, given the public mean length.
    pub(crate) fn get_item_bytes(width: Width, mean_item_bytes: usize) -> usize {
        width.max().min(4 * mean_item_bytes)
    }

    pub(crate) fn get_row_bytes(item_bytes: usize) -> usize {
        Self::HEADER_BYTES + item_bytes
    }

    pub(crate) fn write_row(row: &mut [u8], item: &[u8], value: i64) {
        row[..4].copy_from_slice(&(Self::MEMBER_FLAG | item.len() as u32).to_le_bytes());
        row[4..Self::HEADER_BYTES].copy_from_slice(&value.to_le_bytes());
        // Only a dummy can be longer than the row, and its row recombines to zeros.
        row[Self::HEADER_BYTES..].iter_mut().zip(item).for_each(|(byte, source)| *byte = *source);
    }

    pub(crate) fn concatenate(mut parts: Vec<Self>) -> Self {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let item_bytes = parts.first().map_or(0, |part| part.item_bytes);
        let mut rows = Buffer::zeroed(parts.iter().map(|part| part.rows.len()).sum());
        let mut start = 0;
        for part in parts {
            rows[start..][..part.rows.len()].copy_from_slice(&part.rows);
            start += part.rows.len();
        }
        Self { rows, item_bytes }
    }

    /// The rows, in the order that both sides have.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Share<'_>> {
        self.rows.chunks(Self::get_row_bytes(self.item_bytes)).map(|row| {
            let length: u32 = bytemuck::pod_read_unaligned(&row[..4]);
            Share {
                member: length & Self::MEMBER_FLAG != 0,
                length: length & !Self::MEMBER_FLAG,
                item: &row[Self::HEADER_BYTES..],
                value: bytemuck::pod_read_unaligned(&row[4..Self::HEADER_BYTES]),
            }
        })
    }
}

/// Shows the size only: shares are secret.
impl std::fmt::Debug for Shares {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Shares({} rows)", self.rows().len())
    }
}
