//! GF(2^64) = GF(2)\[x\] / (x^64 + x^4 + x^3 + x + 1), which acts on each half of a block.

use super::traits::{CorrelationSlice, ENCODE_STEP, Field, LOCALITY, select_column};
use crate::batch::{load_blocks, xor_vectors};
use crate::vector::{Vector, kernel};
use crate::{Block, Buffer, Cipher, Quad};

/// x^64 modulo the field polynomial.
const REDUCTION_POLYNOMIAL: u64 = 0b1_1011;

/// An element of trace 1, so that t^2 + t + this is irreducible.
const TRACE_ONE: u64 = 1 << 61;

/// GF(2^64), the field of the OPRFs.
#[derive(Clone, Copy)]
pub struct Gf2x64;

fn mul_by_x(word: u64) -> u64 {
    word << 1 ^ (word >> 63).wrapping_neg() & REDUCTION_POLYNOMIAL
}

impl Gf2x64 {
    /// Adds `delta * values[i]` to each `sums[i]`.
    pub fn add_scaled(delta: Block, values: &[u64], sums: &mut [Block]) {
        assert_eq!(values.len(), sums.len());
        add_scaled(delta, values, sums);
    }

    /// Returns the sum of `left[i] * right[i]` in GF(2^128), as [`Self::mul_by_t`] defines it.
    pub fn sum_block_products(left: &[Block], right: &[Block]) -> Block {
        assert_eq!(left.len(), right.len());
        let [by_low_halves, by_high_halves] = sum_half_products(left, right);
        by_low_halves ^ Self::mul_by_t(by_high_halves)
    }

    /// Multiplies by t, where a block is the element low + high * t of GF(2^128).
    pub fn mul_by_t(block: Block) -> Block {
        let (low, high) = (block as u64, (block >> 64) as u64);
        // x^61 * high, reduced in two folds.
        let fold = |word: Block| word ^ word << 1 ^ word << 3 ^ word << 4;
        let product = Block::from(high) * Block::from(TRACE_ONE);
        let once = fold(product >> 64);
        let reduced = (product ^ once ^ fold(once >> 64)) as u64;
        Block::from(reduced) | Block::from(low ^ high) << 64
    }
}

impl Field for Gf2x64 {
    type Value = u64;
    const BITS: usize = 64;
    // Each entry of the first secret costs 64 OTs, which makes four instances too expensive.
    const INSTANCE_COUNT: usize = 1;

    fn scale_block(block: Block, value: u64) -> Block {
        let mut product = [0];
        add_scaled(block, &[value], &mut product);
        product[0]
    }

    fn combine_blocks(blocks: &[Block]) -> Block {
        // Horner's rule without reduction, on polynomials of degree below 127.
        let mut sums: [Block; 2] = [0; 2];
        for block in blocks.iter().rev() {
            sums = [sums[0] << 1 ^ Block::from(*block as u64), sums[1] << 1 ^ block >> 64];
        }
        let [low, high] = sums.map(|sum| {
            let once = mul_by_x((sum >> 64) as u64);
            let times_x3 = mul_by_x(mul_by_x(once));
            (sum ^ sum >> 64) as u64 ^ once ^ times_x3 ^ mul_by_x(times_x3)
        });
        Block::from(low) | Block::from(high) << 64
    }

    fn from_bits(bits: &[u8]) -> u64 {
        crate::transpose::extract_bit_plane(bits.try_into().expect("64 coefficients"), 0)
    }

    fn pack_values(values: &[u64]) -> Buffer<u64> {
        values.into()
    }

    fn encode_lpn(
        matrix: &Cipher,
        secret: CorrelationSlice<Self>,
        first_index: usize,
        blocks: &mut [Block],
        values: &mut [u64],
    ) {
        encode(matrix, secret, first_index, blocks, values);
    }
}

/// Reduces the products of the low and of the high halves, and packs them as the halves of a block.
#[inline(always)]
fn reduce<V: Vector>(products: [V; 2]) -> V {
    let mut reduced = products;
    for product in &mut reduced {
        let once = product.mul_carryless(V::splat(REDUCTION_POLYNOMIAL.into()))[1];
        *product =
            product.xor(once).xor(once.mul_carryless(V::splat(REDUCTION_POLYNOMIAL.into()))[1]);
    }
    reduced[0].unpack_low_halves(reduced[1])
}

#[inline(always)]
fn zero_extend(words: [u64; 4]) -> Quad {
    [words[0].into(), words[1].into(), words[2].into(), words[3].into()]
}

kernel! {
    fn add_scaled(delta: Block, values: &[u64], sums: &mut [Block]) {
        for (values, sums) in values.chunks(4).zip(sums.chunks_mut(4)) {
            let mut padded = [0; 4];
            match values.try_into() {
                Ok(quad) => padded = quad,
                Err(_) => padded[..values.len()].copy_from_slice(values),
            }
            let products = reduce(V::splat(delta).mul_carryless(V::load(&zero_extend(padded))));
            for (sum, product) in sums.iter_mut().zip(products.store()) {
                *sum ^= product;
            }
        }
    }
}

kernel! {
    /// Sums the products of `left` with the low halves of `right`, and with the high halves.
    fn sum_half_products(left: &[Block], right: &[Block]) -> [Block; 2] {
        let mut sums = [[V::splat(0); 2]; 2];
        for (left, right) in left.chunks(4).zip(right.chunks(4)) {
            let ([left], [right]): ([V; 1], [V; 1]) = (load_blocks(left), load_blocks(right));
            // σ moves the high half into the low half.
            sums[0] = xor_vectors(sums[0], left.mul_carryless(right));
            sums[1] = xor_vectors(sums[1], left.mul_carryless(right.apply_sigma()));
        }
        [reduce(sums[0]).store(), reduce(sums[1]).store()].map(|[a, b, c, d]| a ^ b ^ c ^ d)
    }
}

kernel! {
    fn encode(matrix: &Cipher, secret: CorrelationSlice<Gf2x64>, first_index: usize, blocks: &mut [Block], values: &mut [u64]) {
        const QUADS_PER_STEP: usize = 16;
        let column_count = u32::try_from(secret.blocks.len()).expect("an LPN secret has under 2^32 entries");
        assert!(first_index.is_multiple_of(ENCODE_STEP) && blocks.len().is_multiple_of(ENCODE_STEP));

        // Each random block is one term: its low half is the coefficient, and its high 32 bits select
        // the column.
        let mut stream = [[[0; 4]; LOCALITY]; QUADS_PER_STEP];
        for (step, quads) in blocks.as_chunks_mut().0.as_chunks_mut::<QUADS_PER_STEP>().0.iter_mut().enumerate() {
            let start = 4 * QUADS_PER_STEP * step;
            let keystream = stream.as_flattened_mut().as_flattened_mut();
            matrix.fill_keystream(((first_index + start) * LOCALITY) as Block, keystream);
            for (i, (quad, terms)) in quads.iter_mut().zip(&stream).enumerate() {
                let (mut sums, mut value_sum) = ([V::splat(0); 2], V::splat(0));
                for term in terms {
                    let get_column = |lane: usize| select_column((term[lane] >> 96) as u32, column_count) as usize;
                    let ([a, b, c, d], table) = ([0, 1, 2, 3].map(get_column), secret.blocks);
                    let entries = V::gather([&table[a], &table[b], &table[c], &table[d]]);
                    let [low, high] = entries.mul_carryless(V::load(term));
                    sums = [sums[0].xor(low), sums[1].xor(high)];
                    if !values.is_empty() {
                        let table = secret.values;
                        let entries = V::load(&zero_extend([table[a], table[b], table[c], table[d]]));
                        value_sum = value_sum.xor(entries.mul_carryless(V::load(term))[0]);
                    }
                }
                *quad = V::load(quad).xor(reduce(sums)).store();
                if !values.is_empty() {
                    let reduced = reduce([value_sum; 2]).store();
                    for (value, sum) in values[start + 4 * i..].iter_mut().zip(reduced) {
                        *value ^= sum as u64;
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn mul_schoolbook(a: u64, b: u64) -> u64 {
        (0..64).rev().fold(0, |sum, bit| mul_by_x(sum) ^ (a * (b >> bit & 1)))
    }

    #[test]
    fn products_match_schoolbook_arithmetic() {
        let mut rng = StdRng::seed_from_u64(5);
        let samples = (0..200).map(|_| rng.random()).chain([[u64::MAX; 3], [0, 1, u64::MAX]]);
        for [low, high, factor] in samples {
            let block = bytemuck::cast([low, high]);
            let product = [mul_schoolbook(low, factor), mul_schoolbook(high, factor)];
            assert_eq!(Gf2x64::scale_block(block, factor), bytemuck::cast(product));
            assert_eq!(
                Gf2x64::mul_by_t(block),
                bytemuck::cast([mul_schoolbook(high, TRACE_ONE), low ^ high])
            );
        }
    }

    #[test]
    fn block_products_match_schoolbook_arithmetic_in_the_tower() {
        let mut rng = StdRng::seed_from_u64(6);
        for len in 0..10 {
            let [left, right] = [(); 2].map(|()| Vec::from_iter((0..len).map(|_| rng.random())));
            let expected = left.iter().zip(&right).fold(0, |sum, (&left, &right)| {
                let [[a, b], [c, d]] = [left, right].map(bytemuck::cast::<Block, [u64; 2]>);
                // (a + b t)(c + d t), with t^2 = t + TRACE_ONE.
                let square_term = mul_schoolbook(b, d);
                let low = mul_schoolbook(a, c) ^ mul_schoolbook(square_term, TRACE_ONE);
                let high = mul_schoolbook(a, d) ^ mul_schoolbook(b, c) ^ square_term;
                sum ^ bytemuck::cast::<_, Block>([low, high])
            });
            assert_eq!(Gf2x64::sum_block_products(&left, &right), expected);
        }
    }

    #[test]
    fn the_tower_is_a_field() {
        let conjugates = std::iter::successors(Some(TRACE_ONE), |&c| Some(mul_schoolbook(c, c)));
        assert_eq!(conjugates.take(64).fold(0, |trace, c| trace ^ c), 1);
    }
}
