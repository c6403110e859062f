//! The 128 correlated OTs that start an OT extension.
//!
//! A run's first batch comes from public-key OTs: [`curve`], or [`hybrid`] if
//! [`Party::post_quantum`] is set. Both are secure against a malicious peer. Between semi-honest
//! parties, each later batch comes from the first by [`reversal`].

mod curve;
mod elgamal;
mod hash;
mod hybrid;
mod kem;
mod kem_vector;
mod reversal;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use zeroize::Zeroizing;

use self::hash::{OtHash, get_choice, mask_block};
pub use crate::correlation::root::BASE_OT_COUNT;
use crate::correlation::root::{RootOts, RootPads};
use crate::correlation::sink::OtRole;
use crate::{Block, Buffer, Party, Result, Security};

/// The bytes that [`Party::post_quantum`] adds to a batch of public-key OTs.
pub const HYBRID_EXTRA_BYTES: usize = hybrid::EXTRA_BYTES;

/// Returns the sender's keys. The receiver gets each key XOR `offset` where its choice is 1.
pub fn run_sender(party: &mut Party, offset: Block) -> Result<Buffer<Block>> {
    let hash = OtHash(party.derive_public_seed("base OT"));
    let pads = send_random_ots(party, hash)?;
    let key_hash = hash.derive_hash(b"key");
    let keys = Buffer::collect((0..BASE_OT_COUNT).map(|i| key_hash.rehash_pad(i, 0, pads[i][0])));
    let correct_key = |i: usize| keys[i] ^ key_hash.rehash_pad(i, 1, pads[i][1]) ^ offset;
    party.send(&Buffer::collect((0..BASE_OT_COUNT).map(correct_key)))?;
    Ok(keys)
}

/// Returns the keys of [`run_sender`], with the offset added to key i if bit i of `choices` is 1.
pub fn run_receiver(party: &mut Party, choices: Block) -> Result<Buffer<Block>> {
    let hash = OtHash(party.derive_public_seed("base OT"));
    let pads = receive_random_ots(party, hash, choices)?;
    let key_hash = hash.derive_hash(b"key");
    let corrections = party.recv::<Block>(BASE_OT_COUNT)?;
    Ok(Buffer::collect((0..BASE_OT_COUNT).map(|i| {
        let choice = get_choice(choices, i);
        key_hash.rehash_pad(i, choice, pads[i]) ^ mask_block(corrections[i], choice)
    })))
}

/// Runs the public-key OTs now, so that other runs between the same parties can start with
/// [`Party::root_ots`]. Returns `None`, and sends nothing, if `party.security` forbids that.
pub fn generate_root_ots(party: &mut Party, role: OtRole) -> Result<Option<RootOts>> {
    if party.security == Security::Malicious {
        return Ok(None);
    }
    let hash = OtHash(party.derive_public_seed("root OT"));
    let choices = Zeroizing::new(party.rng.random_value());
    match role {
        OtRole::Sender => drop(send_random_ots(party, hash)?),
        OtRole::Receiver => drop(receive_random_ots(party, hash, *choices)?),
    }
    Ok(party.root_ots.clone())
}

/// The OTs from which the next batch derives. A malicious peer could learn them in a reversal.
fn find_root_pads(party: &Party) -> Option<Arc<RootPads>> {
    party.root_ots.clone().filter(|_| party.security == Security::SemiHonest).map(|root| root.0)
}

fn send_random_ots(party: &mut Party, hash: OtHash) -> Result<Buffer<[Block; 2]>> {
    match find_root_pads(party).as_deref() {
        Some(RootPads::Receiver { choices, pads }) => {
            reversal::run_sender(party, hash, **choices, pads)
        }
        Some(RootPads::Sender(pads)) => {
            let choices = Zeroizing::new(party.rng.random_value());
            let pads = reversal::run_receiver(party, hash, pads, *choices)?;
            reversal::run_sender(party, hash, *choices, &pads)
        }
        None => {
            let pads = match party.post_quantum {
                true => hybrid::run_sender(party, hash)?,
                false => curve::run_sender(party, hash)?,
            };
            party.root_ots = Some(RootPads::Sender(pads[..].into()).into());
            Ok(pads)
        }
    }
}

fn receive_random_ots(party: &mut Party, hash: OtHash, choices: Block) -> Result<Buffer<Block>> {
    match find_root_pads(party).as_deref() {
        Some(RootPads::Sender(pads)) => reversal::run_receiver(party, hash, pads, choices),
        Some(RootPads::Receiver { choices: root_choices, pads }) => {
            let pads = reversal::run_sender(party, hash, **root_choices, pads)?;
            reversal::run_receiver(party, hash, &pads, choices)
        }
        None => {
            let pads = match party.post_quantum {
                true => hybrid::run_receiver(party, hash, choices)?,
                false => {
                    curve::Receiver::send_requests(party, hash, choices)?.receive_pads(party)?
                }
            };
            let root_pads = RootPads::Receiver { choices: choices.into(), pads: pads[..].into() };
            party.root_ots = Some(root_pads.into());
            Ok(pads)
        }
    }
}
