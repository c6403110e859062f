//! A vector of one AVX-512 register. Every `unsafe` block relies on the contract of [`enable`].

use std::arch::x86_64::*;

use bytemuck::cast;

use super::aes_rounds::HardwareLanes;
use super::traits::Lanes;
use super::x86_aes::Zmm;
use crate::gf16::scale_block;
use crate::{Block, Quad};

/// Calls `function` with the instructions of `Backend::Avx512`, which the processor must have.
#[target_feature(enable = "avx2,aes,pclmulqdq,bmi1,bmi2,popcnt,vaes,vpclmulqdq,gfni")]
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi")]
pub(crate) fn enable<R>(function: impl FnOnce() -> R) -> R {
    function()
}

/// For each element of GF(16), the GFNI bit matrix that multiplies both nibbles of a byte by it.
static SCALING_MATRICES: [i64; 16] = {
    let mut matrices = [0; 16];
    let mut entry = 0;
    while entry < 16 * 64 {
        let (factor, output, input) = (entry / 64, entry / 8 % 8, entry % 8);
        let bit = (scale_block(1 << input, factor as u8) >> output) as i64 & 1;
        matrices[factor] |= bit << (8 * (7 - output) + input);
        entry += 1;
    }
    matrices
};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Avx512Vector(__m512i);

impl_pod!(Avx512Vector);

impl HardwareLanes for Avx512Vector {
    type Register = Zmm;
}

impl Lanes for Avx512Vector {
    #[inline(always)]
    fn load(quad: &Quad) -> Self {
        Self(unsafe { _mm512_loadu_si512(quad.as_ptr().cast()) })
    }

    #[inline(always)]
    fn gather([a, b, c, d]: [&Block; 4]) -> Self {
        unsafe {
            let to_pointer = |block: &Block| std::ptr::from_ref(block).cast();
            let low = _mm512_castsi256_si512(_mm256_loadu2_m128i(to_pointer(b), to_pointer(a)));
            Self(_mm512_inserti64x4::<1>(low, _mm256_loadu2_m128i(to_pointer(d), to_pointer(c))))
        }
    }

    #[inline(always)]
    fn splat(block: Block) -> Self {
        Self(unsafe { _mm512_broadcast_i32x4(cast(block)) })
    }

    #[inline(always)]
    fn store(self) -> Quad {
        unsafe { std::mem::transmute(self.0) }
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        Self(unsafe { _mm512_xor_si512(self.0, other.0) })
    }

    #[inline(always)]
    fn apply_sigma(self) -> Self {
        unsafe {
            let swapped = _mm512_shuffle_epi32::<0b01_00_11_10>(self.0);
            Self(_mm512_mask_xor_epi64(swapped, 0b1010_1010, swapped, self.0))
        }
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Self(unsafe { _mm512_and_si512(self.0, other.0) })
    }

    #[inline(always)]
    fn add_words(self, other: Self) -> Self {
        Self(unsafe { _mm512_add_epi64(self.0, other.0) })
    }

    #[inline(always)]
    fn scale_nibbles(self, factor: u8) -> Self {
        let matrix = SCALING_MATRICES[usize::from(factor & 15)];
        Self(unsafe { _mm512_gf2p8affine_epi64_epi8::<0>(self.0, _mm512_set1_epi64(matrix)) })
    }

    #[inline(always)]
    fn mul_carryless(self, other: Self) -> [Self; 2] {
        unsafe {
            [
                Self(_mm512_clmulepi64_epi128::<0>(self.0, other.0)),
                Self(_mm512_clmulepi64_epi128::<1>(self.0, other.0)),
            ]
        }
    }

    #[inline(always)]
    fn unpack_low_halves(self, other: Self) -> Self {
        Self(unsafe { _mm512_unpacklo_epi64(self.0, other.0) })
    }
}
