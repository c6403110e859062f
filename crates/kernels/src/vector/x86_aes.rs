//! [`AesRegister`] for the three x86 register widths, whose instructions all act lane by lane.
//!
//! Every `unsafe` block relies on the contract of the `enable` function of the backend that names
//! the register type.

use std::arch::asm;
use std::arch::x86_64::*;
use std::convert::identity;
use std::mem::transmute;

use super::aes_rounds::{AesRegister, ROTATE_WORDS};

/// Keeps the AES rounds in program order. With only 16 registers, the compiler otherwise finishes
/// two blocks before it starts the next, and leaves most of the AES pipeline idle.
#[inline(always)]
fn order_128(mut state: __m128i) -> __m128i {
    // SAFETY: the assembly is empty.
    unsafe { asm!("/* {} */", inout(xmm_reg) state, options(nomem, nostack, preserves_flags)) };
    state
}

/// The 256-bit form of [`order_128`].
#[inline]
#[target_feature(enable = "avx")]
fn order_256(mut state: __m256i) -> __m256i {
    // SAFETY: the assembly is empty.
    unsafe { asm!("/* {} */", inout(ymm_reg) state, options(nomem, nostack, preserves_flags)) };
    state
}

macro_rules! define_register {
    (
        $name:ident($type:ty), $lane_count:literal, $barrier:ident,
        $xor:ident, $round:ident, $last_round:ident,
        $shuffle:ident, $splat_32:ident, $low_32:ident, $high_32:ident, $low_64:ident, $high_64:ident
    ) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(crate) struct $name($type);

        impl_pod!($name);

        impl AesRegister for $name {
            #[inline(always)]
            fn xor(self, other: Self) -> Self {
                Self(unsafe { $xor(self.0, other.0) })
            }

            #[inline(always)]
            fn apply_round(self, round_key: Self, round: usize) -> Self {
                match round {
                    0 => self.xor(round_key),
                    10 => Self(unsafe { $last_round(self.0, round_key.0) }),
                    _ => Self(unsafe { $barrier($round(self.0, round_key.0)) }),
                }
            }

            #[inline(always)]
            fn substitute_words(self, round_constant: u8) -> Self {
                unsafe {
                    let indices = transmute::<[[u8; 16]; $lane_count], $type>([ROTATE_WORDS; _]);
                    Self($last_round($shuffle(self.0, indices), $splat_32(round_constant.into())))
                }
            }

            #[inline(always)]
            fn transpose_words([a, b, c, d]: [Self; 4]) -> [Self; 4] {
                unsafe {
                    let (low_ab, low_cd) = ($low_32(a.0, b.0), $low_32(c.0, d.0));
                    let (high_ab, high_cd) = ($high_32(a.0, b.0), $high_32(c.0, d.0));
                    [
                        Self($low_64(low_ab, low_cd)),
                        Self($high_64(low_ab, low_cd)),
                        Self($low_64(high_ab, high_cd)),
                        Self($high_64(high_ab, high_cd)),
                    ]
                }
            }
        }
    };
}

define_register! {
    Xmm(__m128i), 1, order_128, _mm_xor_si128, _mm_aesenc_si128, _mm_aesenclast_si128,
    _mm_shuffle_epi8, _mm_set1_epi32,
    _mm_unpacklo_epi32, _mm_unpackhi_epi32, _mm_unpacklo_epi64, _mm_unpackhi_epi64
}

define_register! {
    Ymm(__m256i), 2, order_256, _mm256_xor_si256, _mm256_aesenc_epi128, _mm256_aesenclast_epi128,
    _mm256_shuffle_epi8, _mm256_set1_epi32,
    _mm256_unpacklo_epi32, _mm256_unpackhi_epi32, _mm256_unpacklo_epi64, _mm256_unpackhi_epi64
}

define_register! {
    Zmm(__m512i), 4, identity, _mm512_xor_si512, _mm512_aesenc_epi128, _mm512_aesenclast_epi128,
    _mm512_shuffle_epi8, _mm512_set1_epi32,
    _mm512_unpacklo_epi32, _mm512_unpackhi_epi32, _mm512_unpacklo_epi64, _mm512_unpackhi_epi64
}
