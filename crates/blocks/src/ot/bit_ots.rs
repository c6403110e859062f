//! Random OTs of single bits, 64 per word, each of which can multiply one bit of each party.

use bytemuck::{Pod, Zeroable};
use veilset_kernels::transpose::extract_bit_plane;

use super::{Gf2, MapSink, OtRole, generate_correlations};
use crate::{Block, Buffer, Party, Result};

/// One party's share of 64 random OTs.
///
/// They yield XOR shares of x AND y, where the receiver has x and the sender has y. The receiver
/// sends the result of [`Self::mask_choice`], the sender replies with that of
/// [`Self::compute_response`], and the receiver calls [`Self::compute_share`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct BitOt {
    /// The sender's pads for choice 0, or the receiver's chosen pads.
    pads: u64,
    /// The XOR of the sender's two pads, or the receiver's choices.
    selector: u64,
}

/// One party's share of many random OTs.
pub type BitOts = Buffer<BitOt>;

impl BitOt {
    /// Generates 64 * `word_count` OTs.
    pub fn generate(party: &mut Party, role: OtRole, word_count: usize) -> Result<BitOts> {
        Ok(Self::generate_wide::<1>(party, role, word_count)?.cast())
    }

    /// Generates 64 * `word_count` OTs of `N` bits each. The `N` one-bit OTs of an element share
    /// their choice.
    pub fn generate_wide<const N: usize>(
        party: &mut Party,
        role: OtRole,
        word_count: usize,
    ) -> Result<Buffer<[Self; N]>> {
        let (hashes, delta) = ([(); N].map(|()| party.derive_hash("bit OT")), party.delta());
        let convert = |word_index,
                       blocks: &[Block; 64],
                       choices: Option<&[u8; 64]>,
                       output: &mut [[Self; N]]| {
            let choices = choices.map(|choices| extract_bit_plane(choices, 0));
            for (ot, hash) in output[0].iter_mut().zip(&hashes) {
                *ot = match choices {
                    None => {
                        let [zero_pads, one_pads] =
                            hash.hash_bit_ots(word_index, blocks, &[0, delta]);
                        Self { pads: zero_pads, selector: zero_pads ^ one_pads }
                    }
                    Some(selector) => {
                        Self { pads: hash.hash_bit_ots(word_index, blocks, &[0])[0], selector }
                    }
                };
            }
        };
        let mut ots = Buffer::zeroed(word_count);
        generate_correlations::<Gf2>(party, role, MapSink::new(&mut ots, 1, &convert))?;
        Ok(ots)
    }

    /// Returns the receiver's message for its bits `x`.
    #[inline]
    pub fn mask_choice(self, x: u64) -> u64 {
        x ^ self.selector
    }

    /// Returns the sender's message for its bits `y`, and its share of the product.
    #[inline]
    pub fn compute_response(self, masked_choice: u64, y: u64) -> (u64, u64) {
        (y ^ self.selector, self.pads ^ masked_choice & self.selector)
    }

    /// Returns the pads that the receiver's random choices select.
    #[inline]
    pub fn get_chosen_pads(self) -> u64 {
        self.pads
    }

    /// Returns the receiver's share of the product.
    #[inline]
    pub fn compute_share(self, x: u64, response: u64) -> u64 {
        self.pads ^ x & response
    }
}
