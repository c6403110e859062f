//! Eight lanes with AVX-512 IFMA. Every `unsafe` block relies on the contract of [`enable`].

use std::arch::x86_64::*;
use std::mem::transmute;

use bytemuck::{cast_slice, pod_read_unaligned};

use super::integer::{IntegerMultiplier, WORD_MASK};
use super::traits::{Lanes, WORD_BITS};

#[derive(Clone, Copy)]
pub struct IfmaLanes(__m512i);

/// Calls `function` with the instructions of `Backend::Avx512`, which the processor must have.
#[target_feature(enable = "avx512f,avx512dq,avx512vl,avx512ifma")]
pub fn enable<R>(function: impl FnOnce() -> R) -> R {
    function()
}

impl IfmaLanes {
    #[inline(always)]
    fn permute_with(self, other: Self, lanes: [u64; 8]) -> Self {
        Self(unsafe { _mm512_permutex2var_epi64(self.0, Self::load(&lanes).0, other.0) })
    }
}

impl Lanes for IfmaLanes {
    const WIDTH: usize = 8;

    #[inline(always)]
    fn splat(word: u64) -> Self {
        Self(unsafe { _mm512_set1_epi64(word as i64) })
    }
    #[inline(always)]
    fn load(words: &[u64]) -> Self {
        let bytes = cast_slice(words);
        match words.len() {
            1 => Self::splat(words[0]),
            2 => Self(unsafe { _mm512_broadcast_i64x2(pod_read_unaligned(bytes)) }),
            4 => Self(unsafe { _mm512_broadcast_i64x4(pod_read_unaligned(bytes)) }),
            _ => Self(unsafe { transmute::<[u64; 8], __m512i>(pod_read_unaligned(bytes)) }),
        }
    }
    #[inline(always)]
    fn store(self, words: &mut [u64]) {
        words.copy_from_slice(&unsafe { transmute::<__m512i, [u64; 8]>(self.0) });
    }
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(unsafe { _mm512_add_epi64(self.0, other.0) })
    }
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(unsafe { _mm512_sub_epi64(self.0, other.0) })
    }
    #[inline(always)]
    fn reduce_once(self, bound: Self) -> Self {
        Self(unsafe { _mm512_min_epu64(self.0, self.sub(bound).0) })
    }
    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        self.add_low(a, b)
    }
    #[inline(always)]
    fn zip(self, other: Self) -> [Self; 2] {
        [
            self.permute_with(other, [0, 8, 1, 9, 2, 10, 3, 11]),
            self.permute_with(other, [4, 12, 5, 13, 6, 14, 7, 15]),
        ]
    }
    #[inline(always)]
    fn unzip(self, other: Self) -> [Self; 2] {
        [
            self.permute_with(other, [0, 2, 4, 6, 8, 10, 12, 14]),
            self.permute_with(other, [1, 3, 5, 7, 9, 11, 13, 15]),
        ]
    }
}

impl IntegerMultiplier for IfmaLanes {
    #[inline(always)]
    fn mask_low_bits(self) -> Self {
        Self(unsafe { _mm512_and_si512(self.0, Self::splat(WORD_MASK).0) })
    }
    #[inline(always)]
    fn add_low(self, a: Self, b: Self) -> Self {
        Self(unsafe { _mm512_madd52lo_epu64(self.0, a.0, b.0) })
    }
    #[inline(always)]
    fn mul_high(self, other: Self) -> Self {
        Self(unsafe { _mm512_madd52hi_epu64(Self::splat(0).0, self.0, other.0) })
    }
    #[inline(always)]
    fn mul_shifted(self, other: Self, shift: u32) -> Self {
        let (low, high) = (Self::splat(0).add_low(self, other), self.mul_high(other));
        let (down, up) = (Self::splat(shift.into()), Self::splat((WORD_BITS - shift).into()));
        unsafe { Self(_mm512_srlv_epi64(low.0, down.0)).add(Self(_mm512_sllv_epi64(high.0, up.0))) }
    }
}
