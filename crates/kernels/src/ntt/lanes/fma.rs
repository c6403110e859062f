//! Four lanes with AVX2, which multiply in double precision. Every `unsafe` block relies on the
//! contract of [`enable`].
//!
//! All operands are zero or normal, so the time is independent of their values.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice, pod_read_unaligned};

use super::traits::{Lanes, ModularLanes};

/// Doubles from 2^52 to 2^53 are one apart, so their bit patterns count in integers.
const INTEGER_BIAS: f64 = (1u64 << 52) as f64;

#[derive(Clone, Copy)]
pub struct FmaLanes(__m256i);

#[derive(Clone, Copy)]
pub struct FmaConstants {
    prime: __m256d,
    biased_prime: __m256d,
    inverse: __m256d,
}

/// Calls `function` with the instructions of `Backend::Avx2AesNi`, which the processor must have.
#[target_feature(enable = "avx2,fma")]
pub fn enable<R>(function: impl FnOnce() -> R) -> R {
    function()
}

impl FmaLanes {
    /// Uses each word, which is under 2^52, as the mantissa of `power_of_two`, and subtracts `offset`.
    #[inline(always)]
    fn convert_mantissa(self, power_of_two: f64, offset: f64) -> __m256d {
        unsafe {
            let biased = _mm256_or_pd(cast(self.0), _mm256_set1_pd(power_of_two));
            _mm256_sub_pd(biased, _mm256_set1_pd(offset))
        }
    }

    /// Converts words under 2^52 exactly.
    #[inline(always)]
    fn to_doubles(self) -> __m256d {
        self.convert_mantissa(INTEGER_BIAS, INTEGER_BIAS)
    }
}

/// Returns a * b + (1 - k) q, where k is the integer nearest to the product of the two `estimate`s.
/// That product must be within 1/2 of a * b / q < 2^52, so that the result is in (0, 2q).
#[inline(always)]
fn multiply_reduce(a: __m256d, b: __m256d, estimate: [__m256d; 2], q: FmaConstants) -> FmaLanes {
    unsafe {
        let bias = _mm256_set1_pd(INTEGER_BIAS);
        let quotient = _mm256_sub_pd(_mm256_fmadd_pd(estimate[0], estimate[1], bias), bias);
        // a * b = high + low, with |low| <= 2^48. Every later step is exact, since its result is an
        // integer under 2^53.
        let high = _mm256_mul_pd(a, b);
        let low = _mm256_add_pd(_mm256_fmsub_pd(a, b, high), q.biased_prime);
        let biased = _mm256_add_pd(_mm256_fnmadd_pd(quotient, q.prime, high), low);
        FmaLanes(cast(_mm256_xor_pd(biased, bias)))
    }
}

impl ModularLanes for FmaLanes {
    type Constants = FmaConstants;

    #[inline(always)]
    fn prepare_constants(prime: u64, _: u64) -> FmaConstants {
        let prime = prime as f64;
        FmaConstants {
            prime: cast([prime; 4]),
            biased_prime: cast([INTEGER_BIAS + prime; 4]),
            inverse: cast([prime.recip(); 4]),
        }
    }

    #[inline(always)]
    fn mul_shoup(self, [factor, quotient]: [Self; 2], constants: FmaConstants) -> Self {
        // The ratio is exactly (quotient + 1/2) / 2^52, which is within 2^-53 of factor / q.
        let (value, ratio) = (self.to_doubles(), quotient.convert_mantissa(1.0, 1f64.next_down()));
        multiply_reduce(value, factor.to_doubles(), [value, ratio], constants)
    }

    /// The quotient is under 2^50, and its estimate has two rounding errors of 2^-53 of that.
    #[inline(always)]
    fn mul_add_barrett(self, a: Self, b: Self, constants: FmaConstants) -> Self {
        let (a, b) = (a.to_doubles(), b.to_doubles());
        let estimate = [unsafe { _mm256_mul_pd(a, b) }, constants.inverse];
        self.add(multiply_reduce(a, b, estimate, constants))
    }
}

impl Lanes for FmaLanes {
    const WIDTH: usize = 4;

    #[inline(always)]
    fn splat(word: u64) -> Self {
        Self(cast([word; 4]))
    }
    #[inline(always)]
    fn load(words: &[u64]) -> Self {
        let bytes = cast_slice(words);
        match words.len() {
            1 => Self::splat(words[0]),
            2 => Self(unsafe { _mm256_broadcastsi128_si256(pod_read_unaligned(bytes)) }),
            _ => Self(pod_read_unaligned(bytes)),
        }
    }
    #[inline(always)]
    fn store(self, words: &mut [u64]) {
        words.copy_from_slice(&cast::<_, [u64; 4]>(self.0));
    }
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(unsafe { _mm256_add_epi64(self.0, other.0) })
    }
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(unsafe { _mm256_sub_epi64(self.0, other.0) })
    }
    #[inline(always)]
    fn reduce_once(self, bound: Self) -> Self {
        let difference = cast(self.sub(bound).0);
        Self(cast(unsafe { _mm256_blendv_pd(difference, cast(self.0), difference) }))
    }
    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        self.add(Self(unsafe { _mm256_mul_epu32(a.0, b.0) }))
    }
    #[inline(always)]
    fn zip(self, other: Self) -> [Self; 2] {
        unsafe {
            let even = _mm256_unpacklo_epi64(self.0, other.0);
            let odd = _mm256_unpackhi_epi64(self.0, other.0);
            [
                Self(_mm256_permute2x128_si256::<0x20>(even, odd)),
                Self(_mm256_permute2x128_si256::<0x31>(even, odd)),
            ]
        }
    }
    #[inline(always)]
    fn unzip(self, other: Self) -> [Self; 2] {
        unsafe {
            let low = _mm256_permute2x128_si256::<0x20>(self.0, other.0);
            let high = _mm256_permute2x128_si256::<0x31>(self.0, other.0);
            [Self(_mm256_unpacklo_epi64(low, high)), Self(_mm256_unpackhi_epi64(low, high))]
        }
    }
}
