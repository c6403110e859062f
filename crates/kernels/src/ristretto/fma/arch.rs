//! The AVX2 and FMA instructions that the SIMD curve code uses.
//!
//! Every function here is unsafe for one reason: the processor must have the instructions.
#![allow(unsafe_op_in_unsafe_fn)]

pub use std::arch::x86_64::{
    __m256i as Register, _mm256_add_epi64 as add, _mm256_and_si256 as and, _mm256_or_si256 as or,
    _mm256_sllv_epi64 as shift_left, _mm256_srlv_epi64 as shift_right, _mm256_sub_epi64 as sub,
    _mm256_xor_si256 as xor,
};
use std::arch::{asm, x86_64::*};

/// The number of 64-bit words in a register.
pub const LANE_COUNT: usize = 4;

/// The backend that guarantees these instructions.
#[cfg(test)]
pub const BACKEND: crate::cpu::Backend = crate::cpu::Backend::Avx2AesNi;

/// Doubles from 2^52 to 2^53 are one apart, so their bit patterns count in integers.
const INTEGER_BIAS: f64 = (1u64 << 52) as f64;
/// Doubles from 2^103 to 2^104 are 2^51 apart, so adding this rounds a product to its high half.
const HIGH_BIAS: f64 = (1u128 << 103) as f64;
/// Adding this moves a signed low half into the range in which doubles are one apart.
const LOW_BIAS: f64 = 1.5 * INTEGER_BIAS;

/// What must be added to each limb after the columns of a product are folded.
///
/// The offsets cancel the biases of all halves, and add 64 p. A low half is at most 2^50 in
/// magnitude and a high half below 1.001 * 2^51. Limb 0 has the most terms, and lies between
/// (128 - 77) * 2^50 > 0 and (128 + 77 + 19 * 5 * 2.002) * 2^50 < 2^59.
pub const PRODUCT_OFFSETS: [u64; 5] = {
    let (mut offsets, mut term) = ([64 * ((1u64 << 51) - 1); 5], 0);
    offsets[0] -= 64 * 18;
    while term < 50 {
        let (i, j, is_high) = (term / 10, term / 2 % 5, term % 2);
        let (column, bias) = (i + j + is_high, [LOW_BIAS, HIGH_BIAS][is_high].to_bits());
        let weight = if column < 5 { 1 } else { 19 };
        offsets[column % 5] = offsets[column % 5].wrapping_sub(bias.wrapping_mul(weight));
        term += 1;
    }
    offsets
};

#[inline(always)]
unsafe fn convert_to_doubles(limbs: [Register; 5]) -> [__m256d; 5] {
    let bias = _mm256_set1_pd(INTEGER_BIAS);
    map_limbs!(|i| _mm256_sub_pd(_mm256_or_pd(_mm256_castsi256_pd(limbs[i]), bias), bias))
}

/// Splits a * b exactly into low + 2^51 * high, and adds the biased halves to the columns `index`
/// and `index + 1`.
///
/// The first fused multiply-add rounds the product, and the second recovers the rounding error.
/// All operands are zero or normal, so the time is independent of their values.
#[inline(always)]
unsafe fn accumulate(columns: &mut [Register; 10], index: usize, a: __m256d, b: __m256d) {
    let high = _mm256_fmadd_pd(a, b, _mm256_set1_pd(HIGH_BIAS));
    let low = _mm256_fmadd_pd(a, b, _mm256_sub_pd(_mm256_set1_pd(HIGH_BIAS + LOW_BIAS), high));
    columns[index] = add(columns[index], _mm256_castpd_si256(low));
    columns[index + 1] = add(columns[index + 1], _mm256_castpd_si256(high));
}

/// Returns the ten biased columns of a product in radix 2^51, for limbs below 2^51 + 2^18.
#[inline(always)]
pub unsafe fn multiply_limbs(a: [Register; 5], b: [Register; 5]) -> [Register; 10] {
    let (a, b) = (convert_to_doubles(a), convert_to_doubles(b));
    let mut columns = [_mm256_setzero_si256(); 10];
    map_limbs!(|i| map_limbs!(|j| accumulate(&mut columns, i + j, a[i], b[j])));
    columns
}

/// Returns the same columns as [`multiply_limbs`] for equal factors.
#[inline(always)]
pub unsafe fn square_limbs(a: [Register; 5]) -> [Register; 10] {
    let (a, mut columns) = (convert_to_doubles(a), [_mm256_setzero_si256(); 10]);
    map_limbs!(|i| map_limbs!(|j| if i < j {
        accumulate(&mut columns, i + j, a[i], a[j]);
    }));
    columns = map_limbs!(|k| add(columns[k], columns[k]), 0 1 2 3 4 5 6 7 8 9);
    map_limbs!(|i| accumulate(&mut columns, 2 * i, a[i], a[i]));
    columns
}

#[inline(always)]
pub unsafe fn mul_by_19(words: Register) -> Register {
    // Without the barrier, the compiler restores the product and emulates it with two multiplies.
    add(hide_value(add(_mm256_slli_epi64::<4>(words), words)), add(words, words))
}

/// Returns `sums + 19 * carries`, for carries below 2^32.
#[inline(always)]
pub unsafe fn add_19_times(sums: Register, carries: Register) -> Register {
    add(sums, _mm256_mul_epu32(carries, _mm256_set1_epi64x(19)))
}

#[inline(always)]
pub unsafe fn abs(words: Register) -> Register {
    let signs = broadcast_sign(words);
    sub(xor(words, signs), signs)
}

/// Selects one of 16 words by the low four bits of each lane, without a memory access.
#[inline(always)]
pub unsafe fn select_word(indices: Register, table: [Register; 4]) -> Register {
    // Word k consists of the 32-bit elements 2k and 2k + 1.
    let doubled = _mm256_shuffle_epi32::<0b10_10_00_00>(add(indices, indices));
    let elements = or(doubled, _mm256_set1_epi64x(1 << 32));
    let [a, b, c, d] = map_limbs!(|i| _mm256_permutevar8x32_epi32(table[i], elements), 0 1 2 3);
    let bit_2 = broadcast_sign(_mm256_slli_epi64::<61>(indices));
    let bit_3 = broadcast_sign(_mm256_slli_epi64::<60>(indices));
    blend(bit_3, blend(bit_2, d, c), blend(bit_2, b, a))
}

#[inline(always)]
pub unsafe fn compare_equal(a: Register, b: Register) -> Register {
    hide_value(_mm256_cmpeq_epi64(a, b))
}

#[inline(always)]
pub unsafe fn broadcast_sign(words: Register) -> Register {
    hide_value(_mm256_cmpgt_epi64(_mm256_setzero_si256(), words))
}

#[inline(always)]
pub unsafe fn blend(mask: Register, if_set: Register, if_clear: Register) -> Register {
    _mm256_blendv_epi8(if_clear, if_set, mask)
}

/// Hides a value from the optimizer, so that it cannot turn a selection into a branch or a load.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn hide_value(mut words: Register) -> Register {
    asm!("/* {} */", inout(ymm_reg) words, options(pure, nomem, nostack, preserves_flags));
    words
}
