//! GF(2), the field of correlated OT.

use super::interleaved;
use super::traits::{CorrelationSlice, Field};
use crate::{Block, Buffer, Cipher};

/// GF(2).
#[derive(Clone, Copy)]
pub struct Gf2;

impl Field for Gf2 {
    type Value = u8;
    const BITS: usize = 1;
    const INSTANCE_COUNT: usize = 4;

    fn scale_block(block: Block, value: u8) -> Block {
        block & Block::from(value).wrapping_neg()
    }

    fn combine_blocks(blocks: &[Block]) -> Block {
        blocks[0]
    }

    fn from_bits(bits: &[u8]) -> u8 {
        bits[0]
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
