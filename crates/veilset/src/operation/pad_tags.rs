//! Tags for a protocol that outputs pads in place of bits.
//!
//! A wrong pad would yield a random item, and most random strings of 16 bytes are valid items. A
//! tag of each pad therefore tells the receiver whether it holds that pad.

use veilset_blocks::release::ReleaseCipher;
use veilset_blocks::{Block, Buffer, bits, bounds};

use crate::checkpoint::define_state;
use crate::context::ExecutionContext;
use crate::error::Result;
use crate::protocol::descriptor::{MembershipBits, PadProtocol, Revealed, SenderPads};

define_state! {
    /// The receiver's tags, and the sender's under the release cipher.
    pub struct PadTags {
        /// One element: the bytes of a tag.
        tag_bytes: Buffer<usize>,
        local: Buffer<u8>,
        encrypted: Buffer<u8>,
    }
}

/// Returns the sender's pads, and sends their tags under `cipher`.
pub fn send_tags(
    context: &mut ExecutionContext,
    protocol: &PadProtocol,
    revealed: Revealed,
    bins: &MembershipBits,
    opening_bits: &[u64],
    cipher: &mut ReleaseCipher,
) -> Result<SenderPads> {
    let sizes = context.run.parties.get_sizes();
    let mut slots = (protocol.run_sender)(&mut context.party, sizes, revealed, bins, opening_bits)?;
    let (mut tags, _) = split_off_tags(context, &mut slots.pads);
    cipher.encrypt_and_send(&mut context.party, &mut tags)?;
    Ok(slots)
}

/// Returns the receiver's pads and both parties' tags.
pub fn receive_tags(
    context: &mut ExecutionContext,
    protocol: &PadProtocol,
    revealed: Revealed,
    bins: &MembershipBits,
) -> Result<(Buffer<Block>, PadTags)> {
    let sizes = context.run.parties.get_sizes();
    let mut pads = (protocol.run_receiver)(&mut context.party, sizes, revealed, bins)?;
    let (local, tag_bytes) = split_off_tags(context, &mut pads);
    let encrypted = context.party.recv(local.len())?;
    Ok((pads, PadTags { tag_bytes: [tag_bytes][..].into(), local, encrypted }))
}

impl PadTags {
    /// A bit for each slot: whether the two pads are equal.
    pub fn compare_tags(mut self, cipher: &mut ReleaseCipher) -> Buffer<u64> {
        cipher.decrypt(&mut self.encrypted);
        let tag_bytes = self.tag_bytes[0];
        let mut pairs = self.local.chunks(tag_bytes).zip(self.encrypted.chunks(tag_bytes));
        bits::from_fn(pairs.len(), |_| {
            let (local, peer) = pairs.next().expect("each slot has a pair");
            local.iter().zip(peer).fold(0, |difference, (local, peer)| difference | (local ^ peer))
                == 0
        })
    }
}

/// Returns the pads' tags and a tag's length, and replaces each pad by one that is independent of
/// its tag.
fn split_off_tags(context: &mut ExecutionContext, pads: &mut [Block]) -> (Buffer<u8>, usize) {
    context.start_phase("transfer");
    let party = &mut context.party;
    // The membership test leaves less than one part of the failure budget.
    let tag_bytes = bounds::compute_union_bound_bits(2 * pads.len() * party.run_count).div_ceil(8);
    let mut hashes = Buffer::from(&*pads);
    party.derive_hash("pad tag").hash_blocks(0, &mut hashes);
    party.derive_hash("item pad").hash_blocks(0, pads);
    let mut tags = Buffer::zeroed(pads.len() * tag_bytes);
    for (tag, hash) in tags.chunks_mut(tag_bytes).zip(&*hashes) {
        tag.copy_from_slice(&hash.to_le_bytes()[..tag_bytes]);
    }
    (tags, tag_bytes)
}
