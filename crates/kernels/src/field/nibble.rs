//! GF(16) = GF(2)\[x\] / (x^4 + x + 1), which acts on each nibble of a block.

use super::interleaved;
use super::traits::{CorrelationSlice, Field};
use crate::gf16::{mul_by_x, scale_block};
use crate::{Block, Buffer, Cipher};

/// GF(16), the field of 1-of-16 OT.
#[derive(Clone, Copy)]
pub struct Gf16;

impl Field for Gf16 {
    type Value = u8;
    const BITS: usize = 4;
    const INSTANCE_COUNT: usize = 4;

    fn scale_block(block: Block, value: u8) -> Block {
        scale_block(block, value)
    }

    fn combine_blocks(blocks: &[Block]) -> Block {
        let combine_halves = |shift: u32| {
            blocks.iter().rfold(0, |sum, block| mul_by_x(sum) ^ (block >> shift) as u64)
        };
        Block::from(combine_halves(0)) | Block::from(combine_halves(64)) << 64
    }

    fn from_bits(bits: &[u8]) -> u8 {
        bits.iter().rev().fold(0, |value, bit| value << 1 | bit)
    }

    fn pack_values(values: &[u8]) -> Buffer<u8> {
        interleaved::pack_values::<{ Self::BITS }>(values)
    }

    fn encode_lpn(
        matrix: &Cipher,
        secret: CorrelationSlice<Self>,
        first_index: usize,
        blocks: &mut [Block],
        values: &mut [u8],
    ) {
        interleaved::encode::<{ Self::BITS }>(
            matrix,
            (secret.blocks, secret.values),
            first_index,
            blocks,
            values,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_powers_of_x_match_the_log_table() {
        let powers: Vec<Block> =
            std::iter::successors(Some(1), |&p| Some(scale_block(p, 2))).take(16).collect();
        assert_eq!(powers, [1, 2, 4, 8, 3, 6, 12, 11, 5, 10, 7, 14, 15, 13, 9, 1]);
        for (i, j) in (0..225).map(|n| (n / 15, n % 15)) {
            assert_eq!(scale_block(powers[i] << 124, powers[j] as u8), powers[(i + j) % 15] << 124);
        }
    }
}
