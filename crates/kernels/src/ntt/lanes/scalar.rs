//! One lane, in plain Rust.

use super::integer::{IntegerMultiplier, WORD_MASK};
use super::traits::{Lanes, WORD_BITS};

impl Lanes for u64 {
    const WIDTH: usize = 1;

    #[inline(always)]
    fn splat(word: u64) -> Self {
        word
    }
    #[inline(always)]
    fn load(words: &[u64]) -> Self {
        words[0]
    }
    #[inline(always)]
    fn store(self, words: &mut [u64]) {
        words[0] = self;
    }
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.wrapping_add(other)
    }
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.wrapping_sub(other)
    }
    #[inline(always)]
    fn reduce_once(self, bound: Self) -> Self {
        // The hint keeps the compiler from turning the choice into a branch.
        std::hint::select_unpredictable(self < bound, self, self.wrapping_sub(bound))
    }
    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        self.wrapping_add(a.wrapping_mul(b))
    }
    #[inline(always)]
    fn zip(self, other: Self) -> [Self; 2] {
        [self, other]
    }
    #[inline(always)]
    fn unzip(self, other: Self) -> [Self; 2] {
        [self, other]
    }
}

impl IntegerMultiplier for u64 {
    #[inline(always)]
    fn mask_low_bits(self) -> Self {
        self & WORD_MASK
    }
    #[inline(always)]
    fn add_low(self, a: Self, b: Self) -> Self {
        self.wrapping_add(a.wrapping_mul(b) & WORD_MASK)
    }
    #[inline(always)]
    fn mul_high(self, other: Self) -> Self {
        self.mul_shifted(other, WORD_BITS)
    }
    #[inline(always)]
    fn mul_shifted(self, other: Self, shift: u32) -> Self {
        ((u128::from(self) * u128::from(other)) >> (shift % 64)) as u64
    }
}
