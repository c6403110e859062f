//! Circuit privacy: a ciphertext reveals its message to the key's owner, but not how it was
//! computed.
//!
//! Encryptions of zero make every part but the first pseudorandom, and a wide uniform term hides
//! the noise. Any later operation on the result is therefore safe.

use super::{Bfv, Ciphertext, Poly, ProductCiphertext, SecretKey};
use crate::{Party, Prg, Result};

/// The number of bits of flooding noise that are sampled at a time.
const DIGIT_BITS: u32 = 48;

/// An encryption of zero, from which anyone can derive further ones.
pub struct PublicKey(Ciphertext);

impl PublicKey {
    /// Sends the public key of `key`.
    pub fn send(party: &mut Party, bfv: &Bfv, key: &SecretKey) -> Result<()> {
        let zero = bfv.encrypt_phase(key, bfv.ring.zero(bfv.ring.limb_count()), &mut party.rng);
        bfv.send_seeded(party, &zero)
    }

    /// Receives what [`PublicKey::send`] sent.
    pub fn recv(party: &mut Party, bfv: &Bfv) -> Result<Self> {
        bfv.recv_seeded(party, bfv.ring.limb_count()).map(Self)
    }

    /// Adds a fresh encryption of zero to each pair of adjacent parts, and adds to each noise
    /// coefficient a uniform sample from the 2^`bits` integers nearest zero.
    pub fn flood_noise(
        &self,
        bfv: &Bfv,
        product: &mut ProductCiphertext,
        bits: u32,
        rng: &mut Prg,
    ) {
        let (ring, limbs, parts) = (&bfv.ring, bfv.ring.limb_count(), &mut product.parts);
        for low in 0..parts.len() - 1 {
            let blind = ring.sample_ternary(rng, limbs);
            for (part, key) in parts[low..].iter_mut().zip([&self.0.body, &self.0.mask]) {
                ring.mul_add(part, key, &blind);
                ring.add(part, &ring.sample_error(rng, limbs));
            }
        }
        ring.add(&mut parts[0], &sample_flooding_noise(bfv, bits, rng));
    }
}

fn sample_flooding_noise(bfv: &Bfv, bits: u32, rng: &mut Prg) -> Poly {
    let (ring, limbs) = (&bfv.ring, bfv.ring.limb_count());
    let mut sum = ring.zero(limbs);
    for done_bits in (0..bits).step_by(DIGIT_BITS as usize) {
        let base = 1 << DIGIT_BITS.min(bits - done_bits);
        let mut digits = rng.random_values::<u64>(ring.degree());
        digits.iter_mut().for_each(|digit| *digit &= base - 1);
        ring.scale(&mut sum, |_| base);
        ring.add(&mut sum, &ring.lift(&digits, base, limbs));
    }
    sum
}
