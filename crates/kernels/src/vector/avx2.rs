//! A vector of two AVX2 registers. Every `unsafe` block relies on the contract of [`enable`] or,
//! where `VAES` is true, of [`enable_vaes`].

use std::arch::x86_64::*;

use bytemuck::cast;

use super::aes_rounds::HardwareLanes;
use super::traits::Lanes;
use super::x86_aes::{Xmm, Ymm};
use crate::gf16::PRODUCT_TABLES;
use crate::{Block, Quad};

/// Calls `function` with the instructions of `Backend::Avx2AesNi`, which the processor must have.
#[target_feature(enable = "avx2,aes,pclmulqdq,bmi1,bmi2,popcnt")]
pub(crate) fn enable<R>(function: impl FnOnce() -> R) -> R {
    function()
}

/// Calls `function` with the instructions of `Backend::Avx2`, which the processor must have.
#[target_feature(enable = "avx2,aes,pclmulqdq,bmi1,bmi2,popcnt,vaes,vpclmulqdq")]
pub(crate) fn enable_vaes<R>(function: impl FnOnce() -> R) -> R {
    function()
}

/// With `VAES` false, AES and carry-less multiplication act on 128 bits at a time.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Avx2Vector<const VAES: bool>([__m256i; 2]);

impl_pod!(Avx2Vector<false>);
impl_pod!(Avx2Vector<true>);

impl HardwareLanes for Avx2Vector<false> {
    type Register = Xmm;
}

impl HardwareLanes for Avx2Vector<true> {
    type Register = Ymm;
}

/// Evaluates an expression on both registers of one or more vectors.
macro_rules! map_registers {
    ($($name:ident = $vector:expr),+ => $result:expr) => {
        unsafe {
            Self([{ $(let $name = $vector.0[0];)+ $result }, { $(let $name = $vector.0[1];)+ $result }])
        }
    };
}

#[inline(always)]
unsafe fn mul_carryless<const VAES: bool, const HALVES: i32>(a: __m256i, b: __m256i) -> __m256i {
    unsafe {
        if VAES {
            return _mm256_clmulepi64_epi128::<HALVES>(a, b);
        }
        let (high_a, high_b) = (_mm256_extracti128_si256::<1>(a), _mm256_extracti128_si256::<1>(b));
        _mm256_set_m128i(
            _mm_clmulepi64_si128::<HALVES>(high_a, high_b),
            _mm_clmulepi64_si128::<HALVES>(_mm256_castsi256_si128(a), _mm256_castsi256_si128(b)),
        )
    }
}

impl<const VAES: bool> Lanes for Avx2Vector<VAES>
where
    Self: bytemuck::Pod,
{
    #[inline(always)]
    fn load(quad: &Quad) -> Self {
        let first = quad.as_ptr().cast::<__m256i>();
        unsafe { Self([_mm256_loadu_si256(first), _mm256_loadu_si256(first.add(1))]) }
    }

    #[inline(always)]
    fn gather(blocks: [&Block; 4]) -> Self {
        let [a, b, c, d] = blocks.map(|block| std::ptr::from_ref(block).cast());
        unsafe { Self([_mm256_loadu2_m128i(b, a), _mm256_loadu2_m128i(d, c)]) }
    }

    #[inline(always)]
    fn splat(block: Block) -> Self {
        Self([unsafe { _mm256_broadcastsi128_si256(cast(block)) }; 2])
    }

    #[inline(always)]
    fn store(self) -> Quad {
        unsafe { std::mem::transmute(self.0) }
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        map_registers!(a = self, b = other => _mm256_xor_si256(a, b))
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        map_registers!(a = self, b = other => _mm256_and_si256(a, b))
    }

    #[inline(always)]
    fn add_words(self, other: Self) -> Self {
        map_registers!(a = self, b = other => _mm256_add_epi64(a, b))
    }

    #[inline(always)]
    fn apply_sigma(self) -> Self {
        map_registers!(a = self => {
            let high = _mm256_and_si256(a, _mm256_setr_epi64x(0, -1, 0, -1));
            _mm256_xor_si256(_mm256_shuffle_epi32::<0b01_00_11_10>(a), high)
        })
    }

    #[inline(always)]
    fn scale_nibbles(self, factor: u8) -> Self {
        let [low, high] = &PRODUCT_TABLES[usize::from(factor & 15)];
        map_registers!(a = self, low = Self::gather([low; 4]), high = Self::gather([high; 4]) => {
            let mask = _mm256_set1_epi8(15);
            _mm256_xor_si256(
                _mm256_shuffle_epi8(low, _mm256_and_si256(a, mask)),
                _mm256_shuffle_epi8(high, _mm256_and_si256(_mm256_srli_epi16::<4>(a), mask)),
            )
        })
    }

    #[inline(always)]
    fn mul_carryless(self, other: Self) -> [Self; 2] {
        [
            map_registers!(a = self, b = other => mul_carryless::<VAES, 0>(a, b)),
            map_registers!(a = self, b = other => mul_carryless::<VAES, 1>(a, b)),
        ]
    }

    #[inline(always)]
    fn unpack_low_halves(self, other: Self) -> Self {
        map_registers!(a = self, b = other => _mm256_unpacklo_epi64(a, b))
    }
}
