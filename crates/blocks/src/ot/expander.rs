//! Expansion of 128-bit OT pads into keystreams of any length.

use crate::party::derive_session_key;
use crate::{Block, Buffer, Party, TweakableHash, bits};

/// Expands pads into keystreams. Block j of the keystream of slot s is the hash of the pad with the
/// tweak (s, j), so no two blocks share an AES key.
pub struct PadExpander {
    hash: TweakableHash,
    slot_offset: usize,
}

impl PadExpander {
    /// Derives an expander. The peer must make the same call at the same point of the protocol.
    pub fn new(party: &mut Party) -> Self {
        Self { hash: party.derive_hash("pad stretch"), slot_offset: 0 }
    }

    /// Derives the one expander that belongs to `session_seed` and `label`, for a use that outlasts
    /// the [`Party`].
    pub fn from_session_seed(session_seed: &[u8; 32], label: &str) -> Self {
        Self { hash: TweakableHash::new(derive_session_key(session_seed, label)), slot_offset: 0 }
    }

    /// Retires the first `slot_count` slots, so that another batch of pads can start at slot 0.
    pub fn advance(&mut self, slot_count: usize) {
        self.slot_offset += slot_count;
    }

    /// XORs row i, of `width` bytes, with the keystream of `pads[i]` in slot `first_slot + i`.
    ///
    /// A row of at most 16 bytes is masked with the pad itself, which must then have no other use.
    pub fn mask_rows(&self, pads: &[Block], first_slot: usize, width: usize, rows: &mut [u8]) {
        if width <= size_of::<Block>() {
            return xor_rows(pads, 1, width, rows);
        }
        self.mask_parts(pads, |row| (first_slot + row, 0), width, rows);
    }

    /// XORs row i, of `width` bytes, with a part of the keystream of `pads[i]`. `get_position(i)`
    /// returns the pad's slot and the index of the part's first block.
    pub fn mask_parts(
        &self,
        pads: &[Block],
        get_position: impl Fn(usize) -> (usize, usize),
        width: usize,
        rows: &mut [u8],
    ) {
        let blocks_per_row = width.div_ceil(size_of::<Block>());
        let mut keystream = Buffer::<Block>::zeroed(pads.len() * blocks_per_row);
        let mut tweaks = vec![0; keystream.len()];
        let parts = keystream.chunks_mut(blocks_per_row).zip(tweaks.chunks_mut(blocks_per_row));
        for (row, (blocks, tweaks)) in parts.enumerate() {
            let (slot, first_block) = get_position(row);
            blocks.fill(pads[row]);
            for (tweak, block_index) in tweaks.iter_mut().zip(first_block..) {
                *tweak = ((self.slot_offset + slot) as Block) << 64 | block_index as Block;
            }
        }
        self.hash.hash_with_tweaks(&tweaks, &mut keystream);
        xor_rows(&keystream, blocks_per_row, width, rows);
    }
}

fn xor_rows(keystream: &[Block], blocks_per_row: usize, width: usize, rows: &mut [u8]) {
    let (keystream, stride) =
        (bytemuck::cast_slice(keystream), size_of::<Block>() * blocks_per_row);
    if width == stride {
        return bits::xor_bytes(rows, keystream);
    }
    for (row, mask) in rows.chunks_mut(width).zip(keystream.chunks(stride)) {
        bits::xor_bytes(row, mask);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn expand_equal_pads(expander: &PadExpander, first_slot: usize) -> [[Block; 3]; 4] {
        let mut rows = [[0; 3]; 4];
        expander.mask_rows(&[1; 4], first_slot, 48, bytemuck::cast_slice_mut(&mut rows));
        rows
    }

    #[test]
    fn equal_pads_expand_differently_in_each_slot_block_and_batch() {
        let mut expander = PadExpander::from_session_seed(&[0; 32], "test");
        let mut rows = [0, 4].map(|slot| expand_equal_pads(&expander, slot)).concat();
        expander.advance(8);
        rows.extend(expand_equal_pads(&expander, 0));
        assert_eq!(HashSet::<&Block>::from_iter(rows.as_flattened()).len(), 36);
    }

    #[test]
    fn a_part_continues_the_keystream_of_its_slot() {
        let (expander, mut part) = (PadExpander::from_session_seed(&[0; 32], "test"), [0; 2]);
        expander.mask_parts(&[1], |_| (6, 1), 32, bytemuck::cast_slice_mut::<Block, _>(&mut part));
        assert_eq!(part, expand_equal_pads(&expander, 4)[2][1..]);
    }
}
