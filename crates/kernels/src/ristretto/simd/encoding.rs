//! Encoding and decoding as in section 4.3 of RFC 9496, with its variable names.

use super::constants::*;
use super::edwards::{CompletedPoint, Operand, Point};
use super::field::Element;
use super::lanes::{LANE_COUNT, Lanes, Mask};
use super::powers::{Root, invert_all, sqrt_ratios};
use crate::Buffer;
use crate::ristretto::encoded::{EncodedPoint, InvalidPoint};

const ONE: Element = Element::ONE;

simd_function!(
    /// Decodes points. Unused lanes decode zeros, which represent the identity.
    pub fn decode(encodings: &[EncodedPoint], points: &mut [Point]) -> Result<(), InvalidPoint> {
        let mut invalid = Mask::NONE;
        let states = Buffer::collect(encodings.chunks(LANE_COUNT).map(|group| {
            let words = Lanes::transpose(group.iter());
            let s = Element::from_words(words);
            for (canonical, given) in s.to_words().into_iter().zip(words) {
                invalid = invalid | !canonical.equals(given);
            }
            invalid = invalid | words[0].has_bit(0);
            let ss = s.wide_square();
            let (u1, u2) = ((ONE - ss).reduce(), (ONE + ss).reduce_sum());
            let u2_sqr = u2.square();
            let v = (Element::ZERO - D.wide_mul(u1.square()) - u2_sqr).reduce();
            [ONE, v * u2_sqr, s, u1, u2, v]
        }));
        let roots = sqrt_ratios(&states);
        for (i, point) in points.iter_mut().enumerate() {
            let ([.., s, u1, u2, v], Root { was_square, root: invsqrt }) = (states[i], roots[i]);
            let den_x = invsqrt * u2;
            let x = ((s + s).reduce_sum() * den_x).abs();
            let y = u1 * invsqrt * (den_x * v);
            let t = x * y;
            invalid = invalid | !was_square | t.is_negative() | y.is_zero();
            *point = Point { x, y, z: ONE, t };
        }
        if invalid.reveal().contains(&true) { Err(InvalidPoint) } else { Ok(()) }
    }
);

simd_function!(
    /// Derives points from uniform strings: the sum of the maps of the two halves.
    pub fn derive_points(strings: &[[u8; 64]], points: &mut [Point]) {
        let states = Buffer::collect((0..2 * points.len()).map(|i| {
            let group = strings[i / 2 * LANE_COUNT..].iter().take(LANE_COUNT);
            let halves = group.map(|string| &string.as_chunks().0[i % 2]);
            let t = Element::from_words(Lanes::transpose(halves));
            let r = SQRT_M1 * t.square();
            let u = (r + ONE).reduce_sum() * ONE_MINUS_D_SQ;
            let v = (Element::ZERO - ONE - r.wide_mul(D)).reduce() * (r + D).reduce_sum();
            [u, v, t, r]
        }));
        let roots = sqrt_ratios(&states);
        let map = |i: usize| {
            let ([_, v, t, r], Root { was_square, root: s }) = (states[i], roots[i]);
            let s = s.replace_if(!was_square, -(s * t).abs());
            let c = r.replace_if(was_square, -ONE);
            let n = ((c * (r - ONE).reduce()).wide_mul(D_MINUS_ONE_SQ) - v).reduce();
            let ss = s.wide_square();
            let (e, g) = ((s + s).reduce_sum() * v, n * SQRT_AD_MINUS_ONE);
            CompletedPoint { e, g, h: (ONE - ss).reduce(), f: (ONE + ss).reduce_sum() }
                .compute_extended()
        };
        for (i, point) in points.iter_mut().enumerate() {
            *point = map(2 * i).add_point(&map(2 * i + 1), Mask::NONE);
        }
    }
);

simd_function!(
    /// Encodes points, with one square root each.
    pub fn encode(points: &[Point], output: &mut [EncodedPoint]) {
        let states = Buffer::collect(points.iter().map(|&Point { x, y, z, .. }| {
            let (u1, u2) = ((z + y).reduce_sum() * (z - y).reduce(), x * y);
            [ONE, u1 * u2.square(), u1, u2]
        }));
        let roots = sqrt_ratios(&states);
        for (i, group) in output.chunks_mut(LANE_COUNT).enumerate() {
            let (Point { x, y, z, t }, [.., u1, u2], invsqrt) =
                (points[i], states[i], roots[i].root);
            let (den1, den2) = (invsqrt * u1, invsqrt * u2);
            let z_inv = den1 * den2 * t;
            let rotate = (t * z_inv).is_negative();
            let (x, y) = (x.replace_if(rotate, y * SQRT_M1), y.replace_if(rotate, x * SQRT_M1));
            let den_inv = den2.replace_if(rotate, den1 * INVSQRT_A_MINUS_D);
            let y = y.negate_if((x * z_inv).is_negative());
            store((den_inv * (z - y).reduce()).abs(), group);
        }
    }
);

simd_function!(
    /// Encodes twice each point. The root that encoding needs is a rational function of the
    /// doubling's fractions, so one inversion serves the whole batch.
    pub fn encode_doubled(points: &[Point], output: &mut [EncodedPoint]) {
        let mut inverses = Buffer::zeroed(points.len());
        let states =
            Buffer::collect(points.iter().zip(inverses.iter_mut()).map(|(point, inverse)| {
                let CompletedPoint { e, f, g, h } = point.double();
                let (z, t) = (f * g, e * h);
                // Only the identity makes z * t zero, which would corrupt every inverse in its lane.
                *inverse = (z * t).replace_if(point.is_identity(), ONE);
                [e, f, g, h, z, t]
            }));
        invert_all(&mut inverses);
        for (i, group) in output.chunks_mut(LANE_COUNT).enumerate() {
            let [e, f, g, h, z, t] = states[i];
            let (z_inv, t_inv) = (t * inverses[i], z * inverses[i]);
            let rotate = (t * z_inv).is_negative();
            let (e, h) = (e.replace_if(rotate, h), h.replace_if(rotate, -e));
            let f = f.replace_if(rotate, g * SQRT_M1);
            let scale = INVSQRT_A_MINUS_D.replace_if(rotate, SQRT_M1) * t_inv;
            let h = h.negate_if((e * f * z_inv).is_negative());
            let s = (f - h).reduce() * h * scale;
            store(s.abs().replace_if(points[i].is_identity(), Element::ZERO), group);
        }
    }
);

#[inline(always)]
fn store(s: Element, output: &mut [EncodedPoint]) {
    let words = s.to_words();
    for (lane, encoding) in output.iter_mut().enumerate() {
        for (bytes, word) in encoding.as_chunks_mut().0.iter_mut().zip(&words) {
            *bytes = word.as_words()[lane].to_le_bytes();
        }
    }
}
