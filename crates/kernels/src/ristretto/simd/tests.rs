//! Compares the field at its limb bounds with bit-serial arithmetic.

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::constants::SQRT_M1;
use super::field::Element;
use super::lanes::{LANE_COUNT, Lanes};
use super::powers::{Root, sqrt_ratios};
use crate::cpu::Backend;

const RADIX: u64 = 1 << 51;
const LARGEST_LIMB: u64 = RADIX + (1 << 18) - 1;

/// An integer below p: its high and low 128 bits.
type Integer = (u128, u128);
const P: Integer = (u128::MAX >> 1, u128::MAX - 18);

fn subtract(a: Integer, b: Integer) -> Integer {
    (a.0 - b.0 - u128::from(a.1 < b.1), a.1.wrapping_sub(b.1))
}

fn add_mod(a: Integer, b: Integer) -> Integer {
    let (low, carry) = a.1.overflowing_add(b.1);
    let total = (a.0 + b.0 + u128::from(carry), low);
    if total < P { total } else { subtract(total, P) }
}

fn mul_mod(a: Integer, b: Integer) -> Integer {
    let bits = [b.0, b.1].into_iter().flat_map(|half| (0..128).rev().map(move |i| half >> i & 1));
    bits.fold((0, 0), |total, bit| {
        add_mod(add_mod(total, total), if bit == 1 { a } else { (0, 0) })
    })
}

fn to_integer(element: Element, lane: usize) -> Integer {
    let limbs = element.0.iter().rev().map(|limb| (0, limb.as_words()[lane].into()));
    limbs.fold((0, 0), |total, limb| add_mod(mul_mod(total, (0, RADIX.into())), limb))
}

#[track_caller]
fn assert_lane(result: Element, lane: usize, expected: Integer) {
    assert!(result.0.iter().all(|limb| limb.as_words()[lane] <= LARGEST_LIMB));
    let [a, b, c, d] = result.to_words().map(|word| u128::from(word.as_words()[lane]));
    assert_eq!((d << 64 | c, b << 64 | a), expected);
    assert_eq!(result.is_zero().reveal()[lane], expected == (0, 0));
    assert_eq!(result.is_negative().reveal()[lane], expected.1 % 2 == 1);
}

simd_function!(
    fn assert_arithmetic(x: Element, y: Element) {
        let xy = x.wide_mul(y);
        let six_times = xy + xy + xy + xy + xy + xy;
        for lane in 0..LANE_COUNT {
            let (a, b) = (to_integer(x, lane), to_integer(y, lane));
            let seven_ab = mul_mod(mul_mod(a, b), (0, 7));
            assert_lane(x, lane, a);
            assert_lane(x * y, lane, mul_mod(a, b));
            assert_lane(x.square(), lane, mul_mod(a, a));
            assert_lane((x + y).reduce_sum(), lane, add_mod(a, b));
            assert_lane((x - y).reduce(), lane, add_mod(a, subtract(P, b)));
            assert_lane((six_times + xy).reduce(), lane, seven_ab);
            let negated = add_mod(subtract(P, seven_ab), (0, 0));
            assert_lane((Element::ZERO - six_times - xy).reduce(), lane, negated);
        }
    }
);

simd_function!(
    fn assert_extreme_limbs() {
        let ends = [0, 1, 18, 19, RADIX - 20, RADIX - 19, RADIX - 1, RADIX, LARGEST_LIMB];
        for low in ends {
            for rest in ends {
                let x = Element::constant([low, rest, rest, rest, rest]);
                assert_arithmetic(x, x);
                assert_arithmetic(x, Element::constant([LARGEST_LIMB; 5]));
            }
        }
        let mut rng = StdRng::seed_from_u64(4);
        let mut limb = || match ends.get(rng.random_range(0..ends.len() + 4)) {
            Some(end) => *end,
            None => LARGEST_LIMB - (rng.random_range(0..RADIX) >> rng.random_range(0..40)),
        };
        let mut element =
            || Element([(); 5].map(|()| Lanes::from_words([(); LANE_COUNT].map(|()| limb()))));
        for _ in 0..1000 {
            assert_arithmetic(element(), element());
        }
    }
);

simd_function!(
    fn assert_small_roots() {
        let small = |n| Element::constant([n, 0, 0, 0, 0]);
        // Two is not a square, and so neither are 2/1 and 9/8.
        let cases = [(0, 0, true), (0, 1, true), (1, 0, false), (2, 1, false), (4, 1, true)];
        for (u, v, square) in cases.into_iter().chain([(1, 4, true), (9, 8, false), (2, 8, true)]) {
            let Root { was_square, root } = sqrt_ratios(&[[small(u), small(v)]])[0];
            assert_eq!(was_square.reveal(), [square; LANE_COUNT]);
            assert_eq!(root.is_negative().reveal(), [false; LANE_COUNT]);
            if v == 0 {
                assert_lane(root, 0, (0, 0));
            } else {
                let factor = if square { (0, 1) } else { to_integer(SQRT_M1, 0) };
                assert_lane(root.square() * small(v), 0, mul_mod((0, u.into()), factor));
            }
        }
    }
);

fn run_if_supported(test: unsafe fn()) {
    if Backend::supported().any(|backend| backend == super::arch::BACKEND) {
        // SAFETY: the processor has the instructions.
        unsafe { test() }
    } else {
        eprintln!("skipped: this processor does not support {:?}", super::arch::BACKEND);
    }
}

#[test]
fn extreme_limbs_stay_exact_and_in_bounds() {
    run_if_supported(assert_extreme_limbs);
}

#[test]
fn square_roots_of_small_ratios_follow_the_rfc() {
    run_if_supported(assert_small_roots);
}
