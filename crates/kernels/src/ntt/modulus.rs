//! Arithmetic on slices of residues modulo one prime.

use super::lanes::{Lanes, ModularLanes, WORD_BITS, dispatch_lanes};
use crate::cpu::Backend;

/// A prime of up to 50 bits.
///
/// The slices of one call have the same length, a multiple of 8, and hold residues below the prime.
/// No branch or address depends on their values. The methods on single integers are for public
/// values only.
#[derive(Clone, Copy, Debug)]
pub struct Modulus {
    value: u64,
    /// 2^(bits + 51) / value, which is under 2^52.
    reciprocal: u64,
    pub(super) backend: Backend,
}

/// The prime's constants, in every lane.
#[derive(Clone, Copy)]
pub(super) struct ModulusLanes<L: ModularLanes> {
    pub prime: L,
    pub twice_prime: L,
    constants: L::Constants,
}

impl<L: ModularLanes> ModulusLanes<L> {
    #[inline(always)]
    pub fn new(modulus: &Modulus) -> Self {
        Self {
            prime: L::splat(modulus.value),
            twice_prime: L::splat(2 * modulus.value),
            constants: L::prepare_constants(modulus.value, modulus.reciprocal),
        }
    }

    /// Multiplies x < 2^52 by a constant, given as its [`Modulus::compute_shoup_pair`]. The result is
    /// under 2q.
    #[inline(always)]
    pub fn scale(self, x: L, pair: [L; 2]) -> L {
        x.mul_shoup(pair, self.constants)
    }

    /// Returns the residue of `sum + a * b`, for three residues.
    #[inline(always)]
    fn mul_add(self, sum: L, a: L, b: L) -> L {
        self.reduce(sum.mul_add_barrett(a, b, self.constants))
    }

    /// The residue of a number under 4q.
    #[inline(always)]
    pub fn reduce(self, x: L) -> L {
        x.reduce_once(self.twice_prime).reduce_once(self.prime)
    }
}

/// Replaces each vector of `$out` by `$body`, in which every slice's name stands for its vector.
macro_rules! map_vectors {
    ($modulus:expr, |$q:ident: $lanes:ident, $out:ident $(, $input:ident)*| $body:expr) => {{
        assert!($out.len().is_multiple_of(8) $(&& $input.len() == $out.len())*);
        dispatch_lanes!($modulus.backend, $lanes => {
            let $q = ModulusLanes::<$lanes>::new($modulus);
            $(let mut $input = $input.chunks_exact($lanes::WIDTH);)*
            for chunk in $out.chunks_exact_mut($lanes::WIDTH) {
                $(let Some($input) = $input.next() else { break };
                let $input = $lanes::load($input);)*
                #[allow(unused_variables)]
                let $out = $lanes::load(chunk);
                $body.store(chunk);
            }
        })
    }};
}

impl Modulus {
    /// The maximum length of a prime: four times the prime must fit the multiplier.
    pub const MAX_BITS: u32 = WORD_BITS - 2;

    /// Returns the modulus if `value` is an odd prime of at most [`Self::MAX_BITS`] bits.
    pub fn new(value: u64) -> Option<Self> {
        if value < 3 || value.is_multiple_of(2) || value >> Self::MAX_BITS != 0 {
            return None;
        }
        let reciprocal = ((1u128 << (value.ilog2() + WORD_BITS)) / u128::from(value)) as u64;
        Some(Self { value, reciprocal, backend: Backend::current() }).filter(Self::is_prime)
    }

    /// The primes of exactly `bits` bits that have a transform of length `len`, largest first.
    pub fn iter_primes(bits: u32, len: usize) -> impl Iterator<Item = Self> {
        let step = 2 * len as u64;
        let multiples = (1u64 << (bits - 1)).div_ceil(step)..(1 << bits) / step;
        multiples.rev().filter_map(move |multiple| Self::new(multiple * step + 1))
    }

    /// Miller and Rabin's test, which these bases make exact below 3.8 x 10^18.
    fn is_prime(&self) -> bool {
        let (minus_one, twos) = (self.value - 1, (self.value - 1).trailing_zeros());
        [2, 3, 5, 7, 11, 13, 17, 19, 23].into_iter().all(|base| {
            let first = self.pow_mod(base, minus_one >> twos);
            let squares = std::iter::successors(Some(first), |&x| Some(self.mul_mod(x, x)));
            base == self.value || first == 1 || squares.take(twos as usize).any(|x| x == minus_one)
        })
    }

    /// The prime.
    #[inline]
    pub fn value(&self) -> u64 {
        self.value
    }

    /// Returns the length of the prime in bits.
    #[inline]
    pub fn bits(&self) -> u32 {
        self.value.ilog2() + 1
    }

    /// Multiplies two public integers.
    pub fn mul_mod(&self, a: u64, b: u64) -> u64 {
        (u128::from(a) * u128::from(b) % u128::from(self.value)) as u64
    }

    /// Raises a public integer to a power.
    pub fn pow_mod(&self, base: u64, exponent: u64) -> u64 {
        (0..u64::BITS - exponent.leading_zeros()).rev().fold(1, |power, bit| {
            self.mul_mod(
                self.mul_mod(power, power),
                if exponent >> bit & 1 == 1 { base } else { 1 },
            )
        })
    }

    /// Inverts a public integer that the prime does not divide.
    pub fn invert(&self, x: u64) -> u64 {
        self.pow_mod(x, self.value - 2)
    }

    /// Returns a public factor's residue, and that residue times 2^52 / q.
    pub(super) fn compute_shoup_pair(&self, factor: u64) -> [u64; 2] {
        let factor = factor % self.value;
        [factor, ((u128::from(factor) << WORD_BITS) / u128::from(self.value)) as u64]
    }

    /// `sum += term`.
    pub fn add(&self, sum: &mut [u64], term: &[u64]) {
        map_vectors!(self, |q: L, sum, term| sum.add(term).reduce_once(q.prime));
    }

    /// `difference -= term`.
    pub fn sub(&self, difference: &mut [u64], term: &[u64]) {
        map_vectors!(self, |q: L, difference, term| difference
            .add(q.prime)
            .sub(term)
            .reduce_once(q.prime));
    }

    /// `product *= factor`.
    pub fn mul(&self, product: &mut [u64], factor: &[u64]) {
        map_vectors!(self, |q: L, product, factor| q.mul_add(L::splat(0), product, factor));
    }

    /// `sum += a * b`.
    pub fn mul_add(&self, sum: &mut [u64], a: &[u64], b: &[u64]) {
        map_vectors!(self, |q: L, sum, a, b| q.mul_add(sum, a, b));
    }

    /// Multiplies by a public factor. The values may be any numbers under 2^52.
    pub fn scale(&self, values: &mut [u64], factor: u64) {
        let [factor, quotient] = self.compute_shoup_pair(factor);
        map_vectors!(self, |q: L, values| {
            q.scale(values, [L::splat(factor), L::splat(quotient)]).reduce_once(q.prime)
        });
    }

    /// `sum += term * factor`, for a public factor. The terms may be any numbers under 2^52.
    pub fn scale_add(&self, sum: &mut [u64], term: &[u64], factor: u64) {
        let [factor, quotient] = self.compute_shoup_pair(factor);
        map_vectors!(self, |q: L, sum, term| {
            q.reduce(sum.add(q.scale(term, [L::splat(factor), L::splat(quotient)])))
        });
    }

    /// Reduces the centered representatives of residues modulo `source_modulus` <= 2^51.
    pub fn lift_centered(&self, output: &mut [u64], residues: &[u64], source_modulus: u64) {
        let [one, quotient] = self.compute_shoup_pair(1);
        let (half, minus_half) = (source_modulus / 2, self.value - source_modulus / 2 % self.value);
        map_vectors!(self, |q: L, output, residues| {
            let shifted = residues.add(L::splat(half)).reduce_once(L::splat(source_modulus));
            q.reduce(
                q.scale(shifted, [L::splat(one), L::splat(quotient)]).add(L::splat(minus_half)),
            )
        });
    }
}
