//! Loads and stores of the fixed-size batches on which the AES kernels operate.
//!
//! Kernels iterate over arrays of vectors by reference. An iterator that owns the array is not
//! optimized away, and copies the vectors through memory.

use crate::vector::Vector;
use crate::{Block, Quad};

#[inline(always)]
pub(crate) fn load_quads<V: Vector, const N: usize>(quads: &[Quad]) -> [V; N] {
    let mut vectors = [V::splat(0); N];
    for (vector, quad) in vectors.iter_mut().zip(&quads[..N]) {
        *vector = V::load(quad);
    }
    vectors
}

#[inline(always)]
pub(crate) fn xor_vectors<V: Vector, const N: usize>(
    mut vectors: [V; N],
    others: [V; N],
) -> [V; N] {
    for (vector, other) in vectors.iter_mut().zip(&others) {
        *vector = vector.xor(*other);
    }
    vectors
}

/// Loads up to `4 * N` blocks, padded with zeros.
#[inline(always)]
pub(crate) fn load_blocks<V: Vector, const N: usize>(blocks: &[Block]) -> [V; N] {
    if blocks.len() >= 4 * N {
        return load_quads(blocks.as_chunks().0);
    }
    let mut padded = [[0; 4]; N];
    padded.as_flattened_mut()[..blocks.len()].copy_from_slice(blocks);
    load_quads(&padded)
}

/// Fills `blocks`, of which there are at most `4 * N`, from the leading lanes.
#[inline(always)]
pub(crate) fn store_blocks<V: Vector, const N: usize>(vectors: [V; N], blocks: &mut [Block]) {
    if let Some(quads) = blocks.as_chunks_mut().0.first_chunk_mut::<N>() {
        return store_quads(vectors, quads);
    }
    let mut padded = [[0; 4]; N];
    store_quads(vectors, &mut padded);
    blocks.copy_from_slice(&padded.as_flattened()[..blocks.len()]);
}

#[inline(always)]
pub(crate) fn store_quads<V: Vector, const N: usize>(vectors: [V; N], quads: &mut [Quad; N]) {
    for (quad, vector) in quads.iter_mut().zip(&vectors) {
        *quad = vector.store();
    }
}

/// Returns `first`, `first + 1` and so on. The low 64 bits wrap without a carry.
#[inline(always)]
pub(crate) fn create_counters<V: Vector, const N: usize>(first: Block) -> [V; N] {
    let mut counters = [V::splat(first); N];
    for (counter, offset) in counters.iter_mut().zip((0..).step_by(4)) {
        *counter = counter.add_words(V::load(&[offset, offset + 1, offset + 2, offset + 3]));
    }
    counters
}
