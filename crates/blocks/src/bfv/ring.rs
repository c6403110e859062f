//! Polynomials modulo X^N + 1 and a product of primes, held as one limb for each prime.

use std::slice::{ChunksExact, ChunksExactMut};

use rand::Rng;
use veilset_kernels::ntt::{Modulus, Ntt};

use crate::{Block, Buffer, Prg};

/// An element of the ring, modulo its first few primes. Each limb is in NTT form, so products are
/// pointwise. It is zeroized on drop.
pub struct Poly {
    words: Buffer<u64>,
    degree: usize,
}

impl Poly {
    /// The number of limbs.
    pub fn limb_count(&self) -> usize {
        self.words.len() / self.degree
    }

    /// The limbs.
    pub fn limbs(&self) -> ChunksExact<'_, u64> {
        self.words.chunks_exact(self.degree)
    }

    /// Returns the limbs mutably.
    pub fn limbs_mut(&mut self) -> ChunksExactMut<'_, u64> {
        self.words.chunks_exact_mut(self.degree)
    }

    /// The same element modulo the first `limbs` primes.
    pub fn truncated(&self, limbs: usize) -> Self {
        Self { words: self.words[..limbs * self.degree].into(), degree: self.degree }
    }

    /// Returns the first `limbs` limbs, which must exist.
    fn leading_limbs(&self, limbs: usize) -> ChunksExact<'_, u64> {
        self.words[..limbs * self.degree].chunks_exact(self.degree)
    }
}

impl Clone for Poly {
    fn clone(&self) -> Self {
        self.truncated(self.limb_count())
    }
}

/// The arithmetic of [`Poly`]. An operation works on as many limbs as its result has; its other
/// operands may have more.
pub struct Ring {
    degree: usize,
    transforms: Vec<Ntt>,
}

impl Ring {
    /// The ring over distinct primes that are 1 modulo twice the degree.
    pub fn new(degree: usize, primes: &[Modulus]) -> Self {
        Self { degree, transforms: primes.iter().map(|&prime| Ntt::new(prime, degree)).collect() }
    }

    /// N, the number of coefficients.
    pub fn degree(&self) -> usize {
        self.degree
    }

    /// The number of primes.
    pub fn limb_count(&self) -> usize {
        self.transforms.len()
    }

    /// Each prime's transform.
    pub fn transforms(&self) -> &[Ntt] {
        &self.transforms
    }

    /// The primes.
    pub fn primes(&self) -> impl Iterator<Item = &Modulus> {
        self.transforms.iter().map(Ntt::modulus)
    }

    /// Returns the zero polynomial.
    pub fn zero(&self, limbs: usize) -> Poly {
        assert!((1..=self.limb_count()).contains(&limbs));
        Poly { words: Buffer::zeroed(limbs * self.degree), degree: self.degree }
    }

    /// Returns the polynomial whose coefficients are the centered representatives of `residues`.
    pub fn lift(&self, residues: &[u64], modulus: u64, limbs: usize) -> Poly {
        let mut poly = self.zero(limbs);
        self.lift_into(&mut poly, residues, modulus);
        poly
    }

    /// [`Ring::lift`] without an allocation.
    pub fn lift_into(&self, poly: &mut Poly, residues: &[u64], modulus: u64) {
        for (limb, ntt) in poly.limbs_mut().zip(&self.transforms) {
            ntt.modulus().lift_centered(limb, residues, modulus);
            ntt.forward(limb);
        }
    }

    /// Returns the coefficients modulo the prime with index `limb`.
    pub fn to_coefficients(&self, poly: &Poly, limb: usize) -> Buffer<u64> {
        let mut coefficients = Buffer::from(&poly.words[limb * self.degree..][..self.degree]);
        self.transforms[limb].inverse(&mut coefficients);
        coefficients
    }

    /// Expands a public seed to a uniform polynomial.
    pub fn sample_uniform(&self, seed: Block, limbs: usize) -> Poly {
        let (mut poly, mut rng) = (self.zero(limbs), Prg::from_key(seed));
        for (limb, prime) in poly.limbs_mut().zip(self.primes()) {
            rng.apply_keystream(limb);
            let shift = u64::BITS - prime.bits();
            for word in limb {
                while *word >> shift >= prime.value() {
                    *word = rng.next_u64();
                }
                *word >>= shift;
            }
        }
        poly
    }

    /// Samples a polynomial with uniform coefficients from -1 to 1.
    pub fn sample_ternary(&self, rng: &mut Prg, limbs: usize) -> Poly {
        let mut words = rng.random_values::<u64>(self.degree);
        words.iter_mut().for_each(|word| *word = ((u128::from(*word) * 3) >> 64) as u64);
        self.lift(&words, 3, limbs)
    }

    /// Samples an error, each of whose coefficients is the difference of the Hamming weights of two
    /// random 21-bit strings.
    pub fn sample_error(&self, rng: &mut Prg, limbs: usize) -> Poly {
        let mut words = rng.random_values::<u64>(self.degree);
        let weight = |word: u64| u64::from((word % (1 << 21)).count_ones());
        words.iter_mut().for_each(|word| *word = (64 + weight(*word) - weight(*word >> 21)) % 64);
        self.lift(&words, 64, limbs)
    }

    fn apply_limbwise(
        &self,
        output: &mut Poly,
        other: &Poly,
        kernel: fn(&Modulus, &mut [u64], &[u64]),
    ) {
        let others = other.leading_limbs(output.limb_count()).zip(self.primes());
        output
            .limbs_mut()
            .zip(others)
            .for_each(|(output, (other, prime))| kernel(prime, output, other));
    }

    /// `sum += term`.
    pub fn add(&self, sum: &mut Poly, term: &Poly) {
        self.apply_limbwise(sum, term, Modulus::add);
    }

    /// `difference -= term`.
    pub fn sub(&self, difference: &mut Poly, term: &Poly) {
        self.apply_limbwise(difference, term, Modulus::sub);
    }

    /// `product *= factor`.
    pub fn mul(&self, product: &mut Poly, factor: &Poly) {
        self.apply_limbwise(product, factor, Modulus::mul);
    }

    /// `sum += a * b`.
    pub fn mul_add(&self, sum: &mut Poly, a: &Poly, b: &Poly) {
        let factors = a.leading_limbs(sum.limb_count()).zip(b.leading_limbs(sum.limb_count()));
        for ((sum, (a, b)), prime) in sum.limbs_mut().zip(factors).zip(self.primes()) {
            prime.mul_add(sum, a, b);
        }
    }

    /// Multiplies by a public integer, given by its residue modulo each prime.
    pub fn scale(&self, poly: &mut Poly, factor: impl Fn(&Modulus) -> u64) {
        poly.limbs_mut()
            .zip(self.primes())
            .for_each(|(limb, prime)| prime.scale(limb, factor(prime)));
    }

    /// Divides by the last prime, rounds to nearest, and drops that limb.
    pub fn drop_limb(&self, poly: &Poly) -> Poly {
        let limbs = poly.limb_count() - 1;
        let last = self.transforms[limbs].modulus().value();
        let mut quotient = self.lift(&self.to_coefficients(poly, limbs), last, limbs);
        self.sub(&mut quotient, poly);
        self.scale(&mut quotient, |prime| prime.value() - prime.invert(last));
        quotient
    }

    /// Scales down to the first `limbs` primes, one prime at a time.
    pub fn switch_down(&self, poly: &Poly, limbs: usize) -> Poly {
        (limbs..poly.limb_count()).fold(poly.clone(), |poly, _| self.drop_limb(&poly))
    }

    /// Substitutes X^exponent for X, for an odd exponent.
    pub fn apply_automorphism(&self, poly: &Poly, exponent: usize) -> Poly {
        let (mut image, ntt) = (self.zero(poly.limb_count()), &self.transforms[0]);
        for (image, limb) in image.limbs_mut().zip(poly.limbs()) {
            for power in (1..2 * self.degree).step_by(2) {
                image[ntt.evaluation_index(power)] = limb[ntt.evaluation_index(power * exponent)];
            }
        }
        image
    }
}
