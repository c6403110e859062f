//! Bit-sliced tiles of 512 blocks, with one wire for each bit position.

use std::array::from_fn;

use rayon::prelude::*;
use veilset_kernels::run_vectorized;
use veilset_kernels::transpose::{BitRow, transpose};

use super::instance::{Matrix, SBOX_COUNT};
use crate::{Block, Buffer};

/// The number of blocks in a tile.
pub const TILE_LEN: usize = 512;

/// The number of words in a wire.
pub const WORDS_PER_WIRE: usize = TILE_LEN / 64;

pub type Tile = [BitRow; 128];

pub fn slice_blocks(blocks: &[Block]) -> Buffer<Tile> {
    let mut tiles = Buffer::<Tile>::zeroed(blocks.len().div_ceil(TILE_LEN));
    tiles.par_iter_mut().zip(blocks.par_chunks(TILE_LEN)).for_each(|(tile, blocks)| {
        for (half, rows) in tile.as_chunks_mut().0.iter_mut().enumerate() {
            for (i, block) in blocks.iter().enumerate() {
                rows[i % 64][i / 64] = (block >> (64 * half)) as u64;
            }
            transpose(rows);
        }
    });
    tiles
}

pub fn unslice_blocks(mut tiles: Buffer<Tile>, count: usize) -> Buffer<Block> {
    let mut blocks = Buffer::<Block>::zeroed(count);
    tiles.par_iter_mut().zip(blocks.par_chunks_mut(TILE_LEN)).for_each(|(tile, blocks)| {
        for (half, rows) in tile.as_chunks_mut().0.iter_mut().enumerate() {
            transpose(rows);
            for (i, block) in blocks.iter_mut().enumerate() {
                *block |= Block::from(rows[i % 64][i / 64]) << (64 * half);
            }
        }
    });
    blocks
}

/// Adds one value to every block.
pub fn add_constant(tile: &mut Tile, value: Block) {
    for (bit, wire) in tile.iter_mut().enumerate() {
        *wire = xor_rows(*wire, [((value >> bit) as u64 & 1).wrapping_neg(); WORDS_PER_WIRE]);
    }
}

/// Multiplies every block by a public matrix, using the subset sums of each four wires.
pub fn multiply_matrix(tile: &mut Tile, matrix: &Matrix) {
    #[repr(align(64))]
    struct Sums([[BitRow; 16]; 32]);

    run_vectorized(
        #[inline(always)]
        || {
            let mut sums = Sums([[[0; WORDS_PER_WIRE]; 16]; 32]);
            for (sums, wires) in sums.0.iter_mut().zip(tile.as_chunks::<4>().0) {
                for subset in 1..16usize {
                    let lowest = wires[subset.trailing_zeros() as usize];
                    sums[subset] = xor_rows(sums[subset & (subset - 1)], lowest);
                }
            }
            for (wire, row) in tile.iter_mut().zip(matrix) {
                let mut sum = [0; WORDS_PER_WIRE];
                for ([low, high], byte) in sums.0.as_chunks().0.iter().zip(row.to_le_bytes()) {
                    sum = xor_rows(
                        sum,
                        xor_rows(low[usize::from(byte & 15)], high[usize::from(byte >> 4)]),
                    );
                    // This keeps the compiler from vectorizing across the lookups with slow
                    // gathers.
                    std::hint::black_box(());
                }
                *wire = sum;
            }
        },
    );
}

/// Calls `sbox` with a running index and one word of each of an S-box's three wires, for the first
/// `words` words.
#[inline(always)]
pub fn apply_sbox_layer(
    tile: &mut Tile,
    words: usize,
    mut sbox: impl FnMut(usize, [u64; 3]) -> [u64; 3],
) {
    for (sbox_index, wires) in tile.as_chunks_mut::<3>().0[..SBOX_COUNT].iter_mut().enumerate() {
        for word in 0..words {
            let outputs = sbox(sbox_index * words + word, from_fn(|i| wires[i][word]));
            wires.iter_mut().zip(outputs).for_each(|(wire, output)| wire[word] = output);
        }
    }
}

#[inline(always)]
fn xor_rows(a: BitRow, b: BitRow) -> BitRow {
    from_fn(|word| a[word] ^ b[word])
}
