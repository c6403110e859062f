//! Compares every backend with 128-bit integer arithmetic.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::cpu::Backend;

/// The largest and the smallest prime of several lengths, on every backend.
fn iter_moduli(len: usize) -> impl Iterator<Item = Modulus> {
    let smallest =
        move |bits: u32| ((1u64 << (bits - 1)) + 1..).step_by(2 * len).find_map(Modulus::new);
    let primes = [18, 33, 50].map(|bits| [Modulus::iter_primes(bits, len).next(), smallest(bits)]);
    primes.into_iter().flatten().flat_map(|prime| {
        Backend::supported().map(move |backend| {
            let mut modulus = prime.unwrap();
            modulus.backend = backend;
            modulus
        })
    })
}

/// Numbers below `bound`, half of them extreme.
fn sample_values(rng: &mut StdRng, bound: u64, len: usize) -> Vec<u64> {
    let extremes = [0, 1, bound / 2, bound / 2 + 1, bound - 2, bound - 1];
    let sample_value =
        |_| *extremes.get(rng.random_range(0..12)).unwrap_or(&rng.random_range(0..bound));
    (0..len).map(sample_value).collect()
}

#[test]
fn only_primes_are_moduli() {
    for n in 0..3000u64 {
        assert_eq!(Modulus::new(n).is_some(), n > 2 && (2..n).all(|d| n % d != 0), "{n}");
    }
    // A strong pseudoprime to every base up to 19, and a prime that is too long.
    assert!(Modulus::new(341_550_071_728_321).is_none() && Modulus::new((1 << 61) - 1).is_none());
}

#[test]
fn slice_arithmetic_matches_integer_arithmetic() {
    let (mut rng, len) = (StdRng::seed_from_u64(1), 4096);
    for q in iter_moduli(64) {
        let [a, b, c] = [(); 3].map(|()| sample_values(&mut rng, q.value(), len));
        let (wide, factor) = (sample_values(&mut rng, 1 << 52, len), rng.random::<u64>());
        let assert_matches = |kernel: &dyn Fn(&mut [u64]), expected: &dyn Fn([i128; 4]) -> i128| {
            let mut output = a.clone();
            kernel(&mut output);
            for (i, &output) in output.iter().enumerate() {
                let expected = expected([a[i], b[i], c[i], wide[i]].map(i128::from));
                assert_eq!(i128::from(output), expected.rem_euclid(q.value().into()));
            }
        };
        assert_matches(&|a| q.add(a, &b), &|[a, b, ..]| a + b);
        assert_matches(&|a| q.sub(a, &b), &|[a, b, ..]| a - b);
        assert_matches(&|a| q.mul(a, &b), &|[a, b, ..]| a * b);
        assert_matches(&|a| q.mul_add(a, &b, &c), &|[a, b, c, _]| a + b * c);
        assert_matches(&|a| q.scale(a, factor), &|[a, ..]| a * i128::from(factor));
        assert_matches(&|a| q.scale_add(a, &wide, factor), &|[a, .., w]| {
            a + w * i128::from(factor)
        });
        for from in [3, 40961, (1 << 51) - 1] {
            let residues: Vec<u64> = wide.iter().map(|word| word % from as u64).collect();
            assert_matches(&|a| q.lift_centered(a, &residues, from as u64), &|[.., w]| {
                (w + from / 2) % from - from / 2
            });
        }
    }
}

#[test]
fn the_transform_evaluates_and_its_inverse_undoes_it() {
    let mut rng = StdRng::seed_from_u64(2);
    for len in [64, 128, 2048, 16384] {
        for q in iter_moduli(len) {
            let ntt = Ntt::new(q, len);
            let root = ntt.forward.0[0][len / 2];
            for coefficients in [sample_values(&mut rng, q.value(), len), vec![q.value() - 1; len]]
            {
                let mut values = coefficients.clone();
                ntt.forward(&mut values);
                assert!(values.iter().all(|&value| value < q.value()));
                for exponent in (0..8).map(|_| 2 * rng.random_range(0..len) + 1) {
                    let point = q.pow_mod(root, exponent as u64);
                    let horner = |sum, &next| (q.mul_mod(sum, point) + next) % q.value();
                    assert_eq!(
                        values[ntt.evaluation_index(exponent)],
                        coefficients.iter().rev().fold(0, horner)
                    );
                }
                ntt.inverse(&mut values);
                assert_eq!(values, coefficients);
            }
        }
    }
}
