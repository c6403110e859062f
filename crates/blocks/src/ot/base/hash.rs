//! The random oracles of the base OTs, and the handling of secret choice bits.

use bytemuck::Pod;
use subtle::{Choice, ConditionallySelectable};
use veilset_kernels::ristretto::{EncodedPoint, Points};
use zeroize::Zeroizing;

use crate::{Block, Buffer};

/// A hash whose key belongs to one batch of base OTs in one session.
#[derive(Clone, Copy)]
pub struct OtHash(pub [u8; 32]);

impl OtHash {
    /// Derives an independent hash for the use that `label` names.
    pub fn derive_hash(&self, label: &[u8]) -> Self {
        let mut hasher = blake3::Hasher::new_derive_key("veilset v2 base OT hash");
        Self(hasher.update(&self.0).update(label).finalize().into())
    }

    /// Fills `output` with the hash of an OT's `index`, its `slot` (0 or 1) and `parts`. Each use of
    /// a hash has parts of fixed lengths.
    pub fn fill_output(&self, index: usize, slot: u8, parts: &[&[u8]], output: &mut [u8]) {
        let mut hasher = Zeroizing::new(blake3::Hasher::new_keyed(&self.0));
        hasher.update(&(index as u64).to_le_bytes()).update(&[slot]);
        for part in parts {
            hasher.update(part);
        }
        Zeroizing::new(hasher.finalize_xof()).fill(output);
    }

    /// Returns the first block of [`Self::fill_output`].
    pub fn derive_pad(&self, index: usize, slot: u8, parts: &[&[u8]]) -> Block {
        let mut pad = Zeroizing::new([0; size_of::<Block>()]);
        self.fill_output(index, slot, parts, &mut *pad);
        Block::from_le_bytes(*pad)
    }

    /// Hashes the pad of an earlier OT.
    pub fn rehash_pad(&self, index: usize, slot: u8, pad: Block) -> Block {
        self.derive_pad(index, slot, &[&pad.to_le_bytes()])
    }
}

/// Returns the choice of OT `index`, which is 0 or 1.
pub fn get_choice(choices: Block, index: usize) -> u8 {
    (choices >> index & 1) as u8
}

/// Returns `block` if `choice` is 1 and zero otherwise, in constant time.
pub fn mask_block(block: Block, choice: u8) -> Block {
    block & Block::from(Choice::from(choice).unwrap_u8()).wrapping_neg()
}

/// Swaps the elements of `pair` if `choice` is 1, in constant time.
pub fn swap_pair<T: Pod>(pair: &mut [T; 2], choice: u8) {
    let choice = Choice::from(choice);
    let [first, second] = pair.each_mut().map(bytemuck::bytes_of_mut);
    first.iter_mut().zip(second).for_each(|(a, b)| u8::conditional_swap(a, b, choice));
}

pub fn encode_points(points: &Points) -> Buffer<EncodedPoint> {
    let mut encoded = Buffer::zeroed(points.len());
    points.encode(&mut encoded);
    encoded
}
