//! Ciphertexts on the wire, packed to the bit.

use super::cipher::create_rescaler;
use super::{Bfv, Ciphertext, SeededCiphertext};
use crate::{Block, InvalidMessage, Party, Result};

/// The number of bits that a reply keeps of each coefficient, at most the length of the first
/// prime. [`compute_reply_bits`](super::noise::compute_reply_bits) selects them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplyBits {
    /// The number of bits per coefficient of the body.
    pub body: u32,
    /// The number of bits per coefficient of the mask.
    pub mask: u32,
}

impl ReplyBits {
    /// Returns the length of a reply in bytes.
    pub fn wire_size(self, degree: usize) -> usize {
        degree * (self.body + self.mask) as usize / 8
    }
}

/// Appends values of `bits` bits, whose number is a multiple of 64.
fn pack_bits(bytes: &mut Vec<u8>, values: impl Iterator<Item = u64>, bits: u32) {
    let (mut pending, mut pending_bits) = (0u128, 0);
    for value in values {
        pending |= u128::from(value) << pending_bits;
        pending_bits += bits;
        if pending_bits >= u64::BITS {
            bytes.extend((pending as u64).to_le_bytes());
            (pending, pending_bits) = (pending >> u64::BITS, pending_bits - u64::BITS);
        }
    }
}

/// Fills `values` from the front of `bytes`, which must be long enough.
fn unpack_bits(bytes: &mut &[u8], values: &mut [u64], bits: u32) {
    let (mut pending, mut pending_bits) = (0u128, 0);
    for value in values {
        if pending_bits < bits {
            let (word, rest) = bytes.split_first_chunk().expect("the message's length is checked");
            pending |= u128::from(u64::from_le_bytes(*word)) << pending_bits;
            (*bytes, pending_bits) = (rest, pending_bits + u64::BITS);
        }
        *value = pending as u64 & ((1 << bits) - 1);
        (pending, pending_bits) = (pending >> bits, pending_bits - bits);
    }
}

impl SeededCiphertext {
    /// Returns the length in bytes, for a modulus of `modulus_bits` bits.
    pub fn wire_size(degree: usize, modulus_bits: u32) -> usize {
        size_of::<Block>() + degree * modulus_bits as usize / 8
    }
}

impl Bfv {
    /// Sends a fresh ciphertext.
    pub fn send_seeded(&self, party: &mut Party, seeded: &SeededCiphertext) -> Result<()> {
        let mut bytes = seeded.seed.to_le_bytes().to_vec();
        for (limb, prime) in seeded.body.limbs().zip(self.ring.primes()) {
            pack_bits(&mut bytes, limb.iter().copied(), prime.bits());
        }
        party.send(&bytes)
    }

    /// Receives, validates and expands a fresh ciphertext of `limbs` limbs.
    pub fn recv_seeded(&self, party: &mut Party, limbs: usize) -> Result<Ciphertext> {
        let bits = self.ring.primes().take(limbs).map(|prime| prime.bits()).sum();
        let message = party.recv::<u8>(SeededCiphertext::wire_size(self.ring.degree(), bits))?;
        let (seed, mut bytes) = message.split_first_chunk().expect("the length is checked");
        let mut body = self.ring.zero(limbs);
        for (limb, prime) in body.limbs_mut().zip(self.ring.primes()) {
            unpack_bits(&mut bytes, limb, prime.bits());
            if limb.iter().any(|&residue| residue >= prime.value()) {
                return Err(InvalidMessage::UnreducedCoefficient { modulus: prime.value() }.into());
            }
        }
        Ok(SeededCiphertext { seed: Block::from_le_bytes(*seed), body }.expand(self))
    }

    /// Compresses and serializes a ciphertext that will only be decrypted.
    pub fn compress_reply(&self, ciphertext: &Ciphertext, bits: ReplyBits) -> Vec<u8> {
        let (switched, mut bytes) = (self.switch_modulus(ciphertext, 1), Vec::new());
        for (part, bits) in [(&switched.body, bits.body), (&switched.mask, bits.mask)] {
            let round = create_rescaler(self.first_prime(), 1 << bits);
            pack_bits(
                &mut bytes,
                self.ring.to_coefficients(part, 0).iter().map(|&x| round(x)),
                bits,
            );
        }
        bytes
    }

    /// Receives the result of [`Bfv::compress_reply`] as a ciphertext with one limb. Every byte
    /// string of that length is valid.
    pub fn recv_reply(&self, party: &mut Party, bits: ReplyBits) -> Result<Ciphertext> {
        let message = party.recv::<u8>(bits.wire_size(self.ring.degree()))?;
        let mut bytes = &*message;
        let [body, mask] = [bits.body, bits.mask].map(|bits| {
            let (mut part, round) =
                (self.ring.zero(1), create_rescaler(1 << bits, self.first_prime()));
            for limb in part.limbs_mut() {
                unpack_bits(&mut bytes, limb, bits);
                limb.iter_mut().for_each(|x| *x = round(*x));
                self.ring.transforms()[0].forward(limb);
            }
            part
        });
        Ok(Ciphertext { body, mask })
    }
}
