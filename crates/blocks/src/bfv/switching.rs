//! Key switching, and the rotation of slots that it allows.
//!
//! A polynomial is decomposed into centered digits of at most `digit_bits` bits, limb by limb. The
//! key encrypts a secret times the weight of each digit. It needs no special prime, so ciphertexts
//! can use the whole modulus.

use super::{Bfv, Ciphertext, Poly, SecretKey};
use crate::{Buffer, Party, Result};

/// Encryptions of one secret polynomial, with which anyone can encrypt its multiples.
pub struct SwitchingKey {
    digit_bits: u32,
    rows: Vec<Ciphertext>,
}

/// Iterates over each digit's limb and its bit offset in that limb.
fn iter_digits(bfv: &Bfv, digit_bits: u32) -> impl Iterator<Item = (usize, u32)> {
    bfv.ring.primes().enumerate().flat_map(move |(limb, prime)| {
        (0..prime.bits()).step_by(digit_bits as usize).map(move |shift| (limb, shift))
    })
}

impl SwitchingKey {
    /// Sends the key for `secret`, such as s^2, in digits of 2 to 50 bits.
    pub fn send(
        party: &mut Party,
        bfv: &Bfv,
        key: &SecretKey,
        secret: &Poly,
        digit_bits: u32,
    ) -> Result<()> {
        iter_digits(bfv, digit_bits).try_for_each(|(limb, shift)| {
            let limb_prime = bfv.ring.transforms()[limb].modulus().value();
            let mut phase = secret.clone();
            bfv.ring.scale(&mut phase, |prime| u64::from(prime.value() == limb_prime) << shift);
            let row = bfv.encrypt_phase(key, phase, &mut party.rng);
            bfv.send_seeded(party, &row)
        })
    }

    /// Receives what [`SwitchingKey::send`] sent.
    pub fn recv(party: &mut Party, bfv: &Bfv, digit_bits: u32) -> Result<Self> {
        let rows =
            iter_digits(bfv, digit_bits).map(|_| bfv.recv_seeded(party, bfv.ring.limb_count()));
        Ok(Self { digit_bits, rows: rows.collect::<Result<_>>()? })
    }

    /// Adds `factor` times the key's secret to the phase of `sum`, which has the same limbs.
    pub fn mul_add(&self, bfv: &Bfv, sum: &mut Ciphertext, factor: &Poly) {
        let (ring, limbs, bits) = (&bfv.ring, factor.limb_count(), self.digit_bits);
        assert_eq!(sum.body.limb_count(), limbs);
        let (mut rest, mut residues) = (Buffer::default(), Buffer::zeroed(ring.degree()));
        let mut digit = ring.zero(limbs);
        let rows =
            iter_digits(bfv, bits).zip(&self.rows).take_while(|((limb, _), _)| *limb < limbs);
        for ((limb, shift), row) in rows {
            if shift == 0 {
                rest = center_residues(
                    ring.to_coefficients(factor, limb),
                    ring.transforms()[limb].modulus().value(),
                );
            }
            // The last digit may be 2^(bits - 1) itself, so digits are held modulo 2^(bits + 1).
            let is_last = shift + bits >= ring.transforms()[limb].modulus().bits();
            let half = if is_last { 0 } else { 1 << (bits - 1) };
            for (rest, residue) in rest.iter_mut().zip(residues.iter_mut()) {
                let carry = if is_last { 0 } else { (*rest + half) >> bits };
                *residue = (*rest - (carry << bits)) as u64 & ((2 << bits) - 1);
                *rest = carry;
            }
            ring.lift_into(&mut digit, &residues, 2 << bits);
            ring.mul_add(&mut sum.body, &row.body, &digit);
            ring.mul_add(&mut sum.mask, &row.mask, &digit);
        }
    }
}

/// Returns the centered representatives of `residues`.
fn center_residues(residues: Buffer<u64>, modulus: u64) -> Buffer<i64> {
    let (mut centered, modulus) = (residues.cast::<i64>(), modulus as i64);
    centered.iter_mut().for_each(|value| *value -= modulus & ((modulus / 2 - *value) >> 63));
    centered
}

/// The key that moves slot i + steps to slot i, cyclically within each half of the slots.
pub struct RotationKey {
    exponent: usize,
    key: SwitchingKey,
}

fn compute_galois_exponent(bfv: &Bfv, steps: usize) -> usize {
    (0..steps).fold(1, |power, _| power * 3 % (2 * bfv.ring.degree()))
}

impl RotationKey {
    /// Sends the key.
    pub fn send(
        party: &mut Party,
        bfv: &Bfv,
        key: &SecretKey,
        steps: usize,
        digit_bits: u32,
    ) -> Result<()> {
        let rotated = bfv.ring.apply_automorphism(key.poly(), compute_galois_exponent(bfv, steps));
        SwitchingKey::send(party, bfv, key, &rotated, digit_bits)
    }

    /// Receives what [`RotationKey::send`] sent.
    pub fn recv(party: &mut Party, bfv: &Bfv, steps: usize, digit_bits: u32) -> Result<Self> {
        Ok(Self {
            exponent: compute_galois_exponent(bfv, steps),
            key: SwitchingKey::recv(party, bfv, digit_bits)?,
        })
    }

    /// Rotates the slots of a ciphertext.
    pub fn rotate_slots(&self, bfv: &Bfv, ciphertext: &Ciphertext) -> Ciphertext {
        let body = bfv.ring.apply_automorphism(&ciphertext.body, self.exponent);
        let mut rotated = Ciphertext { mask: bfv.ring.zero(body.limb_count()), body };
        self.key.mul_add(
            bfv,
            &mut rotated,
            &bfv.ring.apply_automorphism(&ciphertext.mask, self.exponent),
        );
        rotated
    }
}
