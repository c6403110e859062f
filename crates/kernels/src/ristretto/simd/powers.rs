//! Square roots and inverses of many elements at once.

use bytemuck::{Pod, Zeroable};

use super::constants::SQRT_M1;
use super::field::Element;
use super::lanes::Mask;
use crate::Buffer;

/// The number of interleaved exponentiations, which hides the multiplier's latency.
pub const PARALLEL_CHAINS: usize = 8;

simd_function!(
    /// Sets each `x` to `x^(2^squarings) * factor`.
    #[inline(never)]
    fn square_then_multiply(values: &mut [Element], squarings: u32, factors: &[Element]) {
        for _ in 0..squarings {
            for value in &mut *values {
                *value = value.square();
            }
        }
        for (value, factor) in values.iter_mut().zip(factors) {
            *value = *value * *factor;
        }
    }
);

simd_function!(
    /// Raises at most [`PARALLEL_CHAINS`] elements to the power (p - 5)/8 = 2^252 - 3.
    fn raise_to_p58(values: &mut [Element]) {
        // After step i the exponent is a run of RUNS[i] ones: the run before it, then an earlier one.
        const RUNS: [u32; 11] = [1, 2, 4, 5, 10, 20, 40, 50, 100, 200, 250];
        const APPENDED: [usize; 10] = [0, 1, 0, 3, 4, 5, 4, 7, 8, 7];
        let count = values.len();
        let mut earlier = Buffer::zeroed(count * APPENDED.len());
        for (step, run) in APPENDED.into_iter().enumerate() {
            earlier[step * count..][..count].copy_from_slice(values);
            square_then_multiply(values, RUNS[run], &earlier[run * count..]);
        }
        square_then_multiply(values, 2, &earlier);
    }
);

/// The non-negative root of a ratio that was a square, or else of `SQRT_M1` times the ratio.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Root {
    pub was_square: Mask,
    pub root: Element,
}

simd_function!(
    /// `SQRT_RATIO_M1` of RFC 9496, for the numerator and denominator that begin each state.
    pub fn sqrt_ratios<const N: usize>(states: &[[Element; N]]) -> Buffer<Root> {
        let mut powers = Buffer::collect(states.iter().map(|state| state[0] * state[1]));
        for chains in powers.chunks_mut(PARALLEL_CHAINS) {
            raise_to_p58(chains);
        }
        Buffer::collect(states.iter().zip(powers.iter()).map(|(state, &power)| {
            let (u, v) = (state[0], state[1]);
            // v * root^2 = u * (uv)^((p - 1)/4), which is u times a fourth root of one.
            let root = u * power;
            let check = v.wide_mul(root.square());
            let correct = (check - u).reduce().is_zero();
            let flipped = (check + u).reduce_sum().is_zero();
            let flipped_times_i = (check + u.wide_mul(SQRT_M1)).reduce_sum().is_zero();
            let root = root.replace_if(flipped | flipped_times_i, root * SQRT_M1).abs();
            Root { was_square: correct | flipped, root }
        }))
    }
);

simd_function!(
    /// Inverts elements, none of them zero, with one exponentiation and three products each.
    pub fn invert_all(values: &mut [Element]) {
        let mut product = Element::ONE;
        let mut products_before = Buffer::zeroed(values.len());
        for (value, before) in values.iter().zip(products_before.iter_mut()) {
            (*before, product) = (product, product * *value);
        }
        // p - 2 = 8 * (p - 5)/8 + 3.
        let mut power = [product];
        raise_to_p58(&mut power);
        square_then_multiply(&mut power, 3, &[product.square() * product]);
        let [mut inverse] = power;
        for (value, before) in values.iter_mut().zip(products_before.iter()).rev() {
            (*value, inverse) = (inverse * *before, inverse * *value);
        }
    }
);
