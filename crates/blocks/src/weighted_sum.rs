//! Additive shares of sums of weights, each of which counts if its XOR-shared bit is set.
//!
//! With shares s and r of a bit, its weight w counts s w + r (1 - 2 s) w. One OT shares the second
//! term: the chooser holds the pad for 0, plus that term.

use veilset_kernels::{Block, Buffer};

use crate::bits;
use crate::error::Result;
use crate::ot::{OtReceiver, OtSender};
use crate::party::Party;

/// The public dimensions of a batch of sums.
#[derive(Clone, Copy)]
pub struct SumShape<'a> {
    /// The number of bits.
    pub bit_count: usize,
    /// Each sum is over this many consecutive bits.
    pub block_len: usize,
    /// Each bit has one weight for each entry here, which is its width. The shares of a column's
    /// sums are right modulo 2 to that power.
    pub column_bits: &'a [usize],
}

/// For each column, this party's share of each block's sum.
pub type BlockSums = Vec<Buffer<Block>>;

/// Makes the pads of one of several columns independent of the others'.
fn derive_column_pads(party: &mut Party, shape: SumShape, pads: &mut [&mut Buffer<Block>]) {
    if shape.column_bits.len() > 1 {
        let hash = party.derive_hash("weight pad");
        pads.iter_mut().for_each(|pads| hash.hash_blocks(0, pads));
    }
}

/// The pads themselves for the last column, and a copy for any other.
fn take_pads(pads: &mut Buffer<Block>, shape: SumShape, column: usize) -> Buffer<Block> {
    if column + 1 == shape.column_bits.len() { std::mem::take(pads) } else { Buffer::from(&**pads) }
}

fn sum_blocks(shape: SumShape, mut get_term: impl FnMut(usize) -> Block) -> Buffer<Block> {
    let starts = (0..shape.bit_count).step_by(shape.block_len.max(1));
    Buffer::collect(starts.map(|start| {
        (start..shape.bit_count.min(start + shape.block_len))
            .map(&mut get_term)
            .fold(0, Block::wrapping_add)
    }))
}

/// The party that knows `get_weight(index, column)`.
pub fn run_holder(
    party: &mut Party,
    shape: SumShape,
    shares: &[u64],
    get_weight: impl Fn(usize, usize) -> Block,
) -> Result<BlockSums> {
    let ots = OtSender::new(party, shape.bit_count)?;
    let mut pads =
        [0, !0].map(|word| ots.compute_pads(&vec![word; bits::count_words(shape.bit_count)]));
    let run_column = |(column, &width)| {
        let [mut zero_pads, mut corrections] =
            pads.each_mut().map(|pads| take_pads(pads, shape, column));
        derive_column_pads(party, shape, &mut [&mut zero_pads, &mut corrections]);
        let (zero_pads, corrections) = (&*zero_pads, &mut *corrections);
        let sums = sum_blocks(shape, |index| {
            let (weight, zero_pad) = (get_weight(index, column), zero_pads[index]);
            let term = weight & Block::from(bits::get_bit(shares, index)).wrapping_neg();
            let difference = weight.wrapping_sub(term).wrapping_sub(term);
            corrections[index] = zero_pad.wrapping_sub(corrections[index]).wrapping_add(difference);
            term.wrapping_sub(zero_pad)
        });
        party.send_words(corrections, width).map(|()| sums)
    };
    shape.column_bits.iter().enumerate().map(run_column).collect()
}

/// The other party, which learns nothing of the weights.
pub fn run_chooser(party: &mut Party, shape: SumShape, shares: &[u64]) -> Result<BlockSums> {
    let mut all_pads = OtReceiver::new(party, shares, shape.bit_count)?.pads;
    let run_column = |(column, &width)| {
        let mut pads = take_pads(&mut all_pads, shape, column);
        derive_column_pads(party, shape, &mut [&mut pads]);
        let corrections: Buffer<Block> = party.recv_words(shape.bit_count, width)?;
        let (pads, corrections) = (&*pads, &*corrections);
        Ok(sum_blocks(shape, |index| {
            let mask = Block::from(bits::get_bit(shares, index)).wrapping_neg();
            pads[index].wrapping_add(corrections[index] & mask)
        }))
    };
    shape.column_bits.iter().enumerate().map(run_column).collect()
}
