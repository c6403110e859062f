//! The AVX-512 IFMA instructions that the SIMD curve code uses.
//!
//! Every function here is unsafe for one reason: the processor must have the instructions.
#![allow(unsafe_op_in_unsafe_fn)]

pub use std::arch::x86_64::{
    __m512i as Register, _mm512_abs_epi64 as abs, _mm512_add_epi64 as add, _mm512_and_si512 as and,
    _mm512_or_si512 as or, _mm512_sllv_epi64 as shift_left, _mm512_srlv_epi64 as shift_right,
    _mm512_sub_epi64 as sub, _mm512_xor_si512 as xor,
};
use std::arch::{asm, x86_64::*};

/// The number of 64-bit words in a register.
pub const LANE_COUNT: usize = 8;

/// The backend that guarantees these instructions.
#[cfg(test)]
pub const BACKEND: crate::cpu::Backend = crate::cpu::Backend::Avx512;

/// What must be added to each limb after the columns of a product are folded.
pub const PRODUCT_OFFSETS: [u64; 5] = [0; 5];

/// Adds one half of `a[i] * b[j]` to a column, for all `i` and `j` that meet the condition.
///
/// It proceeds row by row, so that adjacent instructions are independent.
macro_rules! accumulate {
    ($column:expr, $add_half:ident, $a:ident[$i:ident] * $b:ident[$j:ident], $condition:expr) => {
        map_limbs!(|$i| map_limbs!(|$j| if $condition {
            $column = $add_half($column, $a[$i], $b[$j]);
        }))
    };
}

#[inline(always)]
unsafe fn double(columns: &mut [Register; 10]) {
    *columns = map_limbs!(|k| add(columns[k], columns[k]), 0 1 2 3 4 5 6 7 8 9);
}

/// Returns the ten columns of a product in radix 2^51. The high halves start at bit 52, so they
/// count twice.
///
/// A low half is below 2^52 and a high half below 0.251 * 2^52. After folding, limb 0 is the
/// largest: it is below (1 + 19 * (4 + 2 * 5 * 0.251)) * 2^52 < 2^59.
#[inline(always)]
pub unsafe fn multiply_limbs(a: [Register; 5], b: [Register; 5]) -> [Register; 10] {
    let mut columns = [_mm512_setzero_si512(); 10];
    accumulate!(columns[i + j + 1], _mm512_madd52hi_epu64, a[i] * b[j], true);
    double(&mut columns);
    accumulate!(columns[i + j], _mm512_madd52lo_epu64, a[i] * b[j], true);
    columns
}

/// Returns the columns of a square: first the terms that count four times, then twice, then once.
#[inline(always)]
pub unsafe fn square_limbs(a: [Register; 5]) -> [Register; 10] {
    let mut columns = [_mm512_setzero_si512(); 10];
    accumulate!(columns[i + j + 1], _mm512_madd52hi_epu64, a[i] * a[j], i < j);
    double(&mut columns);
    accumulate!(columns[i + j], _mm512_madd52lo_epu64, a[i] * a[j], i < j);
    accumulate!(columns[i + j + 1], _mm512_madd52hi_epu64, a[i] * a[j], i == j);
    double(&mut columns);
    accumulate!(columns[i + j], _mm512_madd52lo_epu64, a[i] * a[j], i == j);
    columns
}

#[inline(always)]
pub unsafe fn mul_by_19(words: Register) -> Register {
    _mm512_mullo_epi64(words, _mm512_set1_epi64(19))
}

/// Returns `sums + 19 * carries`, for carries below 2^32.
#[inline(always)]
pub unsafe fn add_19_times(sums: Register, carries: Register) -> Register {
    _mm512_madd52lo_epu64(sums, carries, _mm512_set1_epi64(19))
}

/// Selects one of 16 words by the low four bits of each lane, without a memory access.
#[inline(always)]
pub unsafe fn select_word(indices: Register, [low, high]: [Register; 2]) -> Register {
    _mm512_permutex2var_epi64(low, indices, high)
}

#[inline(always)]
pub unsafe fn compare_equal(a: Register, b: Register) -> Register {
    hide_value(_mm512_movm_epi64(_mm512_cmpeq_epi64_mask(a, b)))
}

#[inline(always)]
pub unsafe fn broadcast_sign(words: Register) -> Register {
    hide_value(_mm512_srai_epi64::<63>(words))
}

#[inline(always)]
pub unsafe fn blend(mask: Register, if_set: Register, if_clear: Register) -> Register {
    _mm512_ternarylogic_epi64::<0xD8>(if_clear, if_set, mask)
}

/// Hides a value from the optimizer, so that it cannot turn a selection into a branch or a load.
#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn hide_value(mut words: Register) -> Register {
    asm!("/* {} */", inout(zmm_reg) words, options(pure, nomem, nostack, preserves_flags));
    words
}
