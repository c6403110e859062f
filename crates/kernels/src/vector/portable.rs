//! A vector in plain Rust, with the `aes` crate.

use std::mem::MaybeUninit;

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use bytemuck::{Pod, Zeroable, cast, cast_slice_mut};

use super::traits::{Aes, ExpandedKey, KeySchedule, Lanes};
use crate::gf16::scale_word;
use crate::{Block, Quad};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct PortableVector(Quad);

impl PortableVector {
    #[inline(always)]
    fn zip_with(self, other: Self, combine: impl Fn(Block, Block) -> Block) -> Self {
        Self(std::array::from_fn(|lane| combine(self.0[lane], other.0[lane])))
    }
}

impl Lanes for PortableVector {
    #[inline(always)]
    fn load(quad: &Quad) -> Self {
        Self(*quad)
    }

    #[inline(always)]
    fn gather(blocks: [&Block; 4]) -> Self {
        Self(blocks.map(|block| *block))
    }

    #[inline(always)]
    fn splat(block: Block) -> Self {
        Self([block; 4])
    }

    #[inline(always)]
    fn store(self) -> Quad {
        self.0
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        self.zip_with(other, |a, b| a ^ b)
    }

    #[inline(always)]
    fn apply_sigma(self) -> Self {
        Self(self.0.map(|block| block.rotate_left(64) ^ (block >> 64 << 64)))
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        self.zip_with(other, |a, b| a & b)
    }

    #[inline(always)]
    fn add_words(self, other: Self) -> Self {
        let [a, b]: [[u64; 8]; 2] = cast([self, other]);
        cast::<[u64; 8], _>(std::array::from_fn(|i| a[i].wrapping_add(b[i])))
    }

    #[inline(always)]
    fn scale_nibbles(self, factor: u8) -> Self {
        let words: [u64; 8] = cast(self.0);
        Self(cast::<[u64; 8], _>(std::array::from_fn(|i| scale_word(words[i], factor))))
    }

    #[inline(always)]
    fn mul_carryless(self, other: Self) -> [Self; 2] {
        [0, 64]
            .map(|shift| self.zip_with(other, |a, b| mul_carryless((a >> shift) as u64, b as u64)))
    }

    #[inline(always)]
    fn unpack_low_halves(self, other: Self) -> Self {
        self.zip_with(other, |a, b| Block::from(a as u64) | b << 64)
    }
}

impl Aes for PortableVector {
    const BATCH_LEN: usize = 8;

    #[inline(always)]
    fn encrypt(key: &ExpandedKey, vectors: &mut [Self]) {
        key.portable.encrypt_blocks(aes::Block::cast_slice_from_core_mut(cast_slice_mut(vectors)));
    }

    #[inline(always)]
    fn expand_keys(
        keys: [Self; 4],
        storage: &mut MaybeUninit<KeySchedule<Self>>,
    ) -> &KeySchedule<Self> {
        storage.write([keys; 11])
    }

    fn encrypt_lanes(
        schedule: &KeySchedule<Self>,
        get_key_index: impl Fn(usize) -> usize,
        vectors: &mut [Self],
    ) {
        let mut first = 0;
        while first < vectors.len() {
            let key_index = get_key_index(first);
            let indices = (first..vectors.len()).take(Self::BATCH_LEN);
            let batch = &mut vectors[first..]
                [..indices.take_while(|&i| get_key_index(i) == key_index).count()];
            for (lane, key) in schedule[0][key_index].0.into_iter().enumerate() {
                let blocks: &mut [Block] = &mut [0; Self::BATCH_LEN][..batch.len()];
                blocks.iter_mut().zip(&*batch).for_each(|(block, vector)| *block = vector.0[lane]);
                let cipher = aes::Aes128Enc::new(&key.to_le_bytes().into());
                cipher.encrypt_blocks(aes::Block::cast_slice_from_core_mut(cast_slice_mut(blocks)));
                batch.iter_mut().zip(blocks).for_each(|(vector, block)| vector.0[lane] = *block);
            }
            first += batch.len();
        }
    }
}

/// Uses integer products of operands whose bits are five apart, so that carries stay in the gaps.
#[inline(always)]
fn mul_carryless(a: u64, b: u64) -> Block {
    const EVERY_FIFTH: Block = 0x2108_4210_8421_0842_1084_2108_4210_8421;
    let spread = |word: u64, offset: usize| Block::from(word & (EVERY_FIFTH << offset) as u64);
    let mut product = 0;
    for offset in 0..5 {
        let terms = (0..5).map(|i| spread(a, i) * spread(b, (offset + 5 - i) % 5));
        product |= terms.fold(0, |sum, term| sum ^ term) & EVERY_FIFTH << offset;
    }
    product
}
