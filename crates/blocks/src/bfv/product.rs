//! Products of fresh ciphertexts, without any change of modulus.
//!
//! t times a fresh phase is, modulo q, a short polynomial: a message plus t times the error. Such
//! *factors* multiply limb by limb, as in BGV. Dividing a sum of their products by t gives a BFV
//! phase again, in which each factor has added one power of the secret.

use veilset_kernels::ntt::Ntt;

use super::{Bfv, Ciphertext, Poly, SecretKey, SeededCiphertext, SwitchingKey};
use crate::Prg;

/// A ciphertext whose phase is its message plus t times an error.
pub struct ProductFactor(Ciphertext);

impl ProductFactor {
    /// Encrypts a message, for [`ProductFactor::new`] at the other party.
    pub fn encrypt(bfv: &Bfv, key: &SecretKey, message: &[u64], rng: &mut Prg) -> SeededCiphertext {
        let mut phase = bfv.lift_plaintext(message, bfv.ring.limb_count());
        divide_by_t(bfv, &mut phase);
        bfv.encrypt_phase(key, phase, rng)
    }

    /// Converts a ciphertext from [`Self::encrypt`] to a factor.
    pub fn new(bfv: &Bfv, mut fresh: Ciphertext) -> Self {
        for part in [&mut fresh.body, &mut fresh.mask] {
            bfv.ring.scale(part, |_| bfv.plain_modulus().value());
        }
        Self(fresh)
    }

    /// `sum += self * term`, where part i of each goes with s^i. The sum has more parts.
    pub fn mul_add(&self, bfv: &Bfv, sum: &mut [Poly], term: &[Poly]) {
        for (i, part) in term.iter().enumerate() {
            bfv.ring.mul_add(&mut sum[i], part, &self.0.body);
            bfv.ring.mul_add(&mut sum[i + 1], part, &self.0.mask);
        }
    }
}

fn divide_by_t(bfv: &Bfv, poly: &mut Poly) {
    bfv.ring.scale(poly, |prime| prime.invert(bfv.plain_modulus().value()));
}

/// A BFV ciphertext of two or more parts, whose phase is the sum of part i times s^i.
#[derive(Clone)]
pub struct ProductCiphertext {
    pub(super) parts: Vec<Poly>,
}

impl ProductCiphertext {
    /// Converts a sum from [`ProductFactor::mul_add`] to a ciphertext. Its message is that of the
    /// sum times the unit -1 / q modulo t, and its noise is the sum's phase divided by t.
    pub fn new(bfv: &Bfv, mut parts: Vec<Poly>) -> Self {
        assert!(parts.len() >= 2);
        parts.iter_mut().for_each(|part| divide_by_t(bfv, part));
        Self { parts }
    }

    /// Adds a message.
    pub fn add_plain(&mut self, bfv: &Bfv, message: &[u64]) {
        bfv.ring.add(&mut self.parts[0], &bfv.scale_message(message, bfv.ring.limb_count()));
    }

    /// Switches to the primes of `short_bfv`, which are the first primes of `bfv`, and relinearizes
    /// to two parts. `relinearization_key` is a key of `short_bfv` for s^2, which a product of two
    /// parts does not need.
    pub fn relinearize(
        &self,
        bfv: &Bfv,
        short_bfv: &Bfv,
        relinearization_key: Option<&SwitchingKey>,
    ) -> Ciphertext {
        let switch = |part| bfv.ring.switch_down(part, short_bfv.ring.limb_count());
        let mut parts = self.parts.iter().rev().map(switch);
        let [mask, body] = [(); 2].map(|()| parts.next().expect("a product has two parts"));
        // The highest part is multiplied by the key for s^2 and added to the two parts below it.
        parts.fold(Ciphertext { body, mask }, |higher, body| {
            let mut lower = Ciphertext { body, mask: higher.body };
            relinearization_key
                .expect("a product of more than two parts has a relinearization key")
                .mul_add(short_bfv, &mut lower, &higher.mask);
            lower
        })
    }

    /// The ciphertext with the same phase whose mask is zero.
    #[cfg(test)]
    pub(crate) fn to_trivial_ciphertext(&self, bfv: &Bfv, key: &SecretKey) -> Ciphertext {
        let mut opened = bfv.zero_ciphertext(bfv.ring.limb_count());
        for part in self.parts.iter().rev() {
            bfv.ring.mul(&mut opened.body, key.poly());
            bfv.ring.add(&mut opened.body, part);
        }
        opened
    }

    /// The parts.
    #[cfg(test)]
    pub(crate) fn parts(&self) -> &[Poly] {
        &self.parts
    }
}

impl Bfv {
    /// Returns the transform from a message to its slots, in the NTT's own order. If slots are
    /// never rotated, it replaces [`Bfv::decode`], and its inverse replaces [`Bfv::encode`].
    pub fn slot_transform(&self) -> &Ntt {
        &self.plain_ntt
    }
}
