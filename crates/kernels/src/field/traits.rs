//! The interface that the three fields share.

use bytemuck::Pod;

use crate::{Block, Buffer, Cipher};

/// The number of entries of the LPN secret that each output combines.
pub(super) const LOCALITY: usize = 10;

/// The offset and the number of outputs in a call to [`Field::encode_lpn`] are multiples of this.
pub const ENCODE_STEP: usize = 256;

/// One party's share of consecutive correlations.
#[derive(Clone, Copy)]
pub struct CorrelationSlice<'a, F: Field> {
    /// The sender's keys or the receiver's MACs.
    pub blocks: &'a [Block],
    /// The receiver's values. The slice is empty at the sender.
    pub values: &'a [F::Value],
}

/// A binary field whose elements act on blocks.
pub trait Field: Copy + Send + Sync + 'static {
    /// An element, in the low [`Field::BITS`] bits.
    type Value: Pod + Send + Sync + std::ops::BitXorAssign + From<u8> + Into<u64>;

    /// The degree of the field over GF(2).
    const BITS: usize;

    /// The number of independent LPN instances that share one matrix. With four interleaved
    /// instances, each cache line that is read serves four outputs.
    const INSTANCE_COUNT: usize;

    /// Multiplies a block by an element. It is not optimized, since only setup and tests call it.
    fn scale_block(block: Block, value: Self::Value) -> Block;

    /// Returns the sum of `blocks[j] * x^j` over [`Field::BITS`] blocks.
    fn combine_blocks(blocks: &[Block]) -> Block;

    /// Returns the element with these coefficients, one per byte.
    fn from_bits(bits: &[u8]) -> Self::Value;

    /// Converts the values of an LPN secret to the compact form that [`Field::encode_lpn`] reads.
    fn pack_values(values: &[Self::Value]) -> Buffer<Self::Value>;

    /// Multiplies `secret`, whose values are [packed](Field::pack_values), by the sparse matrix that
    /// `matrix` generates, and adds the outputs from `first_index` on to `blocks` and `values`.
    fn encode_lpn(
        matrix: &Cipher,
        secret: CorrelationSlice<Self>,
        first_index: usize,
        blocks: &mut [Block],
        values: &mut [Self::Value],
    );
}

/// Maps 32 random bits to an index below `column_count`, which must not be 0.
#[inline(always)]
pub(super) fn select_column(random: u32, column_count: u32) -> u32 {
    ((u64::from(random) * u64::from(column_count)) >> 32) as u32
}
