//! Random OTs that protect both parties if either ristretto255 or ML-KEM is secure.
//!
//! Two OTs do not suffice: with the same choice in both, a break of ML-KEM reveals that choice, and
//! with a shared choice, a break of the curve reveals the other pad. So there are three, of which
//! each curve OT protects one party unconditionally:
//!
//! | OT | Choice | Hides the choice | Hides the other pad |
//! |---|---|---|---|
//! | [`curve`] | c | always | under Diffie-Hellman |
//! | [`kem`] | u, at random | under Module-LWE | under Module-LWE |
//! | [`elgamal`] | c XOR u | under DDH | always |
//!
//! The last two are joined into one OT with choice c, which hides c if either does. Its pad is
//! hashed with the first's, which hides the other pad if either does.

use veilset_kernels::ristretto::EncodedPoint;
use zeroize::Zeroizing;

use super::hash::{OtHash, get_choice, mask_block};
use super::{curve, elgamal, kem};
use crate::correlation::root::BASE_OT_COUNT;
use crate::{Block, Buffer, Party, Result};

/// The bytes that the hybrid sends in addition to the [`curve`] OT.
pub const EXTRA_BYTES: usize = size_of::<elgamal::Request>()
    + BASE_OT_COUNT
        * (size_of::<kem::Request>()
            + size_of::<kem::Response>()
            + size_of::<EncodedPoint>()
            + size_of::<Block>());

/// Returns both pads of each OT.
pub fn run_sender(party: &mut Party, hash: OtHash) -> Result<Buffer<[Block; 2]>> {
    let curve_pads = curve::run_sender(party, hash)?;
    let kem_pads = kem::run_sender(party, hash)?;
    let elgamal_pads = elgamal::run_sender(party, hash)?;
    // Gives the ElGamal pads the difference of the ML-KEM pads, so that their XOR depends only on
    // the XOR of the two choices.
    let corrections = kem_pads.iter().zip(&*elgamal_pads).map(|(k, e)| k[0] ^ k[1] ^ e[0] ^ e[1]);
    party.send(&Buffer::collect(corrections))?;
    let hash = hash.derive_hash(b"hybrid pad");
    Ok(Buffer::collect((0..BASE_OT_COUNT).map(|i| {
        [0, 1].map(|slot: u8| {
            let joined_pad = kem_pads[i][usize::from(slot)] ^ elgamal_pads[i][0];
            combine_pads(hash, i, slot, [curve_pads[i][usize::from(slot)], joined_pad])
        })
    })))
}

/// Returns the chosen pad of each OT.
pub fn run_receiver(party: &mut Party, hash: OtHash, choices: Block) -> Result<Buffer<Block>> {
    let kem_choices = Zeroizing::new(party.rng.random_value::<Block>());
    let elgamal_choices = Zeroizing::new(choices ^ *kem_choices);
    let curve_receiver = curve::Receiver::send_requests(party, hash, choices)?;
    let kem_receiver = kem::Receiver::send_requests(party, hash, *kem_choices)?;
    let elgamal_receiver = elgamal::Receiver::send_requests(party, hash, *elgamal_choices)?;
    let curve_pads = curve_receiver.receive_pads(party)?;
    let kem_pads = kem_receiver.receive_pads(party)?;
    let elgamal_pads = elgamal_receiver.receive_pads(party)?;
    let corrections = party.recv::<Block>(BASE_OT_COUNT)?;
    let hash = hash.derive_hash(b"hybrid pad");
    Ok(Buffer::collect((0..BASE_OT_COUNT).map(|i| {
        let correction = mask_block(corrections[i], get_choice(*elgamal_choices, i));
        let joined_pad = kem_pads[i] ^ elgamal_pads[i] ^ correction;
        combine_pads(hash, i, get_choice(choices, i), [curve_pads[i], joined_pad])
    })))
}

fn combine_pads(hash: OtHash, index: usize, slot: u8, pads: [Block; 2]) -> Block {
    hash.derive_pad(index, slot, &[bytemuck::bytes_of(&pads)])
}
