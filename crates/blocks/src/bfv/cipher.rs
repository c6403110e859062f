//! Secret keys, encryption, decryption, and the linear operations on ciphertexts.

use super::{Bfv, Poly};
use crate::{Block, Buffer, Prg};

/// A ternary secret, which is zeroized on drop.
pub struct SecretKey(Poly);

impl SecretKey {
    /// Returns the secret s, for building evaluation keys.
    pub fn poly(&self) -> &Poly {
        &self.0
    }
}

/// A ciphertext, whose phase is body + mask s.
#[derive(Clone)]
pub struct Ciphertext {
    /// The part that carries the message.
    pub body: Poly,
    /// The part that multiplies the secret.
    pub mask: Poly,
}

/// A fresh ciphertext of half the size, in which a public seed replaces the mask.
pub struct SeededCiphertext {
    pub(super) seed: Block,
    pub(super) body: Poly,
}

impl SeededCiphertext {
    /// Expands the seed to the mask.
    pub fn expand(self, bfv: &Bfv) -> Ciphertext {
        Ciphertext {
            mask: bfv.ring.sample_uniform(self.seed, self.body.limb_count()),
            body: self.body,
        }
    }
}

/// Returns the function that computes x * `target_modulus` / `source_modulus`, rounded, without a
/// division. For x < `source_modulus` < 2^51 its error is below 2^-13.
pub(super) fn create_rescaler(source_modulus: u64, target_modulus: u64) -> impl Fn(u64) -> u64 {
    let ratio = (u128::from(target_modulus) << 64) / u128::from(source_modulus);
    move |x| {
        let rounded = ((u128::from(x) * ratio + (1 << 63)) >> 64) as u64;
        std::hint::select_unpredictable(rounded == target_modulus, 0, rounded)
    }
}

impl Bfv {
    /// Generates a secret key.
    pub fn generate_secret_key(&self, rng: &mut Prg) -> SecretKey {
        SecretKey(self.ring.sample_ternary(rng, self.ring.limb_count()))
    }

    /// Encrypts a message, modulo all the primes.
    pub fn encrypt(&self, key: &SecretKey, message: &[u64], rng: &mut Prg) -> SeededCiphertext {
        self.encrypt_phase(key, self.scale_message(message, self.ring.limb_count()), rng)
    }

    /// Returns a ciphertext whose phase is `phase` plus a fresh error.
    pub fn encrypt_phase(
        &self,
        key: &SecretKey,
        mut phase: Poly,
        rng: &mut Prg,
    ) -> SeededCiphertext {
        let (ring, limbs, seed) = (&self.ring, phase.limb_count(), rng.random_value());
        let mut pad = ring.sample_uniform(seed, limbs);
        ring.mul(&mut pad, &key.0);
        ring.add(&mut phase, &ring.sample_error(rng, limbs));
        ring.sub(&mut phase, &pad);
        SeededCiphertext { seed, body: phase }
    }

    pub(super) fn compute_phase(&self, key: &SecretKey, ciphertext: &Ciphertext) -> Poly {
        let mut phase = ciphertext.body.clone();
        self.ring.mul_add(&mut phase, &ciphertext.mask, &key.0);
        phase
    }

    /// Decrypts a ciphertext with any number of limbs.
    pub fn decrypt(&self, key: &SecretKey, ciphertext: &Ciphertext) -> Buffer<u64> {
        let phase = self.ring.switch_down(&self.compute_phase(key, ciphertext), 1);
        let mut message = self.ring.to_coefficients(&phase, 0);
        let round = create_rescaler(self.first_prime(), self.plain_modulus().value());
        message.iter_mut().for_each(|coefficient| *coefficient = round(*coefficient));
        message
    }

    /// Returns the modulus of a ciphertext with one limb.
    pub fn first_prime(&self) -> u64 {
        self.ring.transforms()[0].modulus().value()
    }

    /// Returns the all-zero ciphertext, as the initial value of a sum. It is not a secure
    /// encryption.
    pub fn zero_ciphertext(&self, limbs: usize) -> Ciphertext {
        Ciphertext { body: self.ring.zero(limbs), mask: self.ring.zero(limbs) }
    }

    /// `sum += term`, for ciphertexts with the same limbs.
    pub fn add(&self, sum: &mut Ciphertext, term: &Ciphertext) {
        assert_eq!(sum.body.limb_count(), term.body.limb_count());
        self.ring.add(&mut sum.body, &term.body);
        self.ring.add(&mut sum.mask, &term.mask);
    }

    /// `sum += ciphertext * factor`, for ciphertexts with the same limbs and a factor such as
    /// [`Bfv::lift_plaintext`] makes.
    pub fn mul_plain_add(&self, sum: &mut Ciphertext, ciphertext: &Ciphertext, factor: &Poly) {
        assert_eq!(sum.body.limb_count(), ciphertext.body.limb_count());
        self.ring.mul_add(&mut sum.body, &ciphertext.body, factor);
        self.ring.mul_add(&mut sum.mask, &ciphertext.mask, factor);
    }

    /// Switches a ciphertext to the first `limbs` primes. The noise shrinks with the modulus.
    pub fn switch_modulus(&self, ciphertext: &Ciphertext, limbs: usize) -> Ciphertext {
        let switch = |part| self.ring.switch_down(part, limbs);
        Ciphertext { body: switch(&ciphertext.body), mask: switch(&ciphertext.mask) }
    }
}
