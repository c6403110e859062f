//! Derives 128 random OTs in the opposite direction from 128 earlier ones, with hashing alone: one
//! square of the extension of Ishai, Kilian, Nissim and Petrank (Crypto 2003).
//!
//! The earlier OTs can serve any number of times. It is secure only against a semi-honest receiver.

use super::hash::{OtHash, get_choice, mask_block};
use crate::correlation::root::BASE_OT_COUNT;
use crate::{Block, Buffer, Party, Result};

/// Returns both pads of each new OT, given this party's choices and pads in the earlier ones.
pub fn run_sender(
    party: &mut Party,
    hash: OtHash,
    earlier_choices: Block,
    earlier_pads: &[Block],
) -> Result<Buffer<[Block; 2]>> {
    let message = party.recv::<Block>(BASE_OT_COUNT + 1)?;
    let [column_hash, pad_hash] = derive_hashes(hash, message[BASE_OT_COUNT]);
    let columns = Buffer::collect((0..BASE_OT_COUNT).map(|i| {
        let choice = get_choice(earlier_choices, i);
        column_hash.rehash_pad(i, choice, earlier_pads[i]) ^ mask_block(message[i], choice)
    }));
    Ok(Buffer::collect((0..BASE_OT_COUNT).map(|i| {
        let row = extract_row(&columns, i);
        [pad_hash.rehash_pad(i, 0, row), pad_hash.rehash_pad(i, 1, row ^ earlier_choices)]
    })))
}

/// Returns the chosen pad of each new OT, given both pads of each earlier one.
pub fn run_receiver(
    party: &mut Party,
    hash: OtHash,
    earlier_pads: &[[Block; 2]],
    choices: Block,
) -> Result<Buffer<Block>> {
    // A repeated release has the same `hash`, and must not have the same columns.
    let nonce = party.rng.random_value();
    let [column_hash, pad_hash] = derive_hashes(hash, nonce);
    let derive_column =
        |i: usize, slot| column_hash.rehash_pad(i, slot, earlier_pads[i][usize::from(slot)]);
    let columns = Buffer::collect((0..BASE_OT_COUNT).map(|i| derive_column(i, 0)));
    let corrections = (0..BASE_OT_COUNT).map(|i| columns[i] ^ derive_column(i, 1) ^ choices);
    party.send(&Vec::from_iter(corrections.chain([nonce])))?;
    Ok(Buffer::collect(
        (0..BASE_OT_COUNT)
            .map(|i| pad_hash.rehash_pad(i, get_choice(choices, i), extract_row(&columns, i))),
    ))
}

fn derive_hashes(hash: OtHash, nonce: Block) -> [OtHash; 2] {
    let hash = hash.derive_hash(&[&b"reversal"[..], &nonce.to_le_bytes()].concat());
    [hash.derive_hash(b"column"), hash.derive_hash(b"pad")]
}

fn extract_row(columns: &[Block], row_index: usize) -> Block {
    columns.iter().rfold(0, |row, column| row << 1 | column >> row_index & 1)
}
