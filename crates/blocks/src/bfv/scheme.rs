//! The parameters of the scheme, and the encoding of messages.

use veilset_kernels::ntt::{Modulus, Ntt};

use super::ring::{Poly, Ring};
use crate::Buffer;

/// Returns the maximum modulus length for 128-bit security at a ring degree, for a ternary secret
/// and errors of deviation 3.19. The table is that of Bossuat et al., "Security Guidelines for
/// Implementing Homomorphic Encryption" (2024). The 2018 standard allows a few bits more.
pub fn max_modulus_bits(degree: usize) -> Option<u32> {
    let table = [(2048, 53), (4096, 106), (8192, 214), (16384, 430)];
    table.into_iter().find_map(|(table_degree, bits)| (table_degree == degree).then_some(bits))
}

/// A parameter set with its precomputed tables. Both parties build the same one.
pub struct Bfv {
    /// The ring of ciphertexts.
    pub ring: Ring,
    pub(super) plain_ntt: Ntt,
    /// The index of each slot in the NTT's output.
    slot_indices: Vec<u32>,
}

impl Bfv {
    /// Parameters with the largest distinct primes of the given lengths. Switching the modulus
    /// drops primes from the end, so the first must be well above the plaintext modulus.
    ///
    /// Panics if the degree and the modulus fall short of 128-bit security, or if `plain_modulus`
    /// is not a prime that is 1 modulo twice the degree.
    pub fn new(degree: usize, plain_modulus: u64, prime_bits: &[u32]) -> Self {
        let is_secure = max_modulus_bits(degree)
            .is_some_and(|max_bits| prime_bits.iter().sum::<u32>() <= max_bits);
        assert!(is_secure, "the parameters are outside the table for 128-bit security");
        let mut primes: Vec<Modulus> = Vec::new();
        for &bits in prime_bits {
            let is_unused = |prime: &Modulus| {
                prime.value() != plain_modulus
                    && primes.iter().all(|used| used.value() != prime.value())
            };
            primes.push(
                Modulus::iter_primes(bits, degree).find(is_unused).expect("a prime of this length"),
            );
        }
        assert!(primes[0].value() > plain_modulus);
        let plain =
            Ntt::new(Modulus::new(plain_modulus).expect("a prime plaintext modulus"), degree);

        // Slot i of the first row is the value at root^(3^i); the second row has the inverse roots.
        let powers = std::iter::successors(Some(1), |power| Some(power * 3 % (2 * degree)));
        let row = powers.take(degree / 2);
        let exponents = row.clone().chain(row.map(|power| 2 * degree - power));
        let slot_positions =
            exponents.map(|exponent| plain.evaluation_index(exponent) as u32).collect();
        Self { ring: Ring::new(degree, &primes), plain_ntt: plain, slot_indices: slot_positions }
    }

    /// The plaintext modulus t.
    pub fn plain_modulus(&self) -> &Modulus {
        self.plain_ntt.modulus()
    }

    /// Encodes slots modulo t as a message, in place.
    pub fn encode(&self, slots: &mut [u64]) {
        let copy = Buffer::from(&*slots);
        self.slot_indices
            .iter()
            .zip(copy.iter())
            .for_each(|(&index, &slot)| slots[index as usize] = slot);
        self.plain_ntt.inverse(slots);
    }

    /// Decodes a message to its slots, in place.
    pub fn decode(&self, message: &mut [u64]) {
        let values = &mut *Buffer::from(&*message);
        self.plain_ntt.forward(values);
        message
            .iter_mut()
            .zip(&self.slot_indices)
            .for_each(|(slot, &index)| *slot = values[index as usize]);
    }

    /// Lifts a message to a factor for ciphertexts of `limbs` limbs.
    pub fn lift_plaintext(&self, message: &[u64], limbs: usize) -> Poly {
        self.ring.lift(message, self.plain_modulus().value(), limbs)
    }

    /// Scales a message m to the phase q m / t, rounded. Adding that to a body adds the message.
    pub fn scale_message(&self, message: &[u64], limbs: usize) -> Poly {
        // With r = q m mod t nearest zero, that is (q m - r) / t, which is -r / t modulo q.
        let (t, mut remainder) = (self.plain_modulus(), Buffer::from(message));
        let q = self.ring.primes().take(limbs).fold(1, |q, prime| t.mul_mod(q, prime.value()));
        t.scale(&mut remainder, q);
        let mut phase = self.lift_plaintext(&remainder, limbs);
        self.ring.scale(&mut phase, |prime| prime.value() - prime.invert(t.value()));
        phase
    }
}
