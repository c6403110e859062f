//! OTs of random 128-bit pads, with choices that the receiver picks.

use rayon::prelude::*;

use super::{Correlations, Field, Gf2, OtRole, PadExpander};
use crate::{Block, Buffer, CHUNK_LEN, Party, Result, TweakableHash, bits};

/// The party that knows both pads of each OT.
pub struct OtSender {
    keys: Buffer<Block>,
    /// The XOR of the receiver's choices with the random values of its correlations.
    choice_corrections: Buffer<u64>,
    delta: zeroize::Zeroizing<Block>,
    hash: TweakableHash,
}

impl OtSender {
    /// Runs `count` OTs.
    pub fn new(party: &mut Party, count: usize) -> Result<Self> {
        let hash = party.derive_hash("OT pad");
        let keys = Correlations::<Gf2>::generate(party, OtRole::Sender, count)?.blocks;
        Ok(Self {
            keys,
            choice_corrections: party.recv(bits::count_words(count))?,
            delta: party.delta().into(),
            hash,
        })
    }

    /// Returns, for each OT, the pad that belongs to its bit of `choices`.
    pub fn compute_pads(&self, choices: &[u64]) -> Buffer<Block> {
        let mut pads = Buffer::zeroed(self.keys.len());
        pads.par_chunks_mut(CHUNK_LEN).enumerate().for_each(|(chunk, pads)| {
            pads.copy_from_slice(
                &self.compute_pad_range(chunk * CHUNK_LEN, pads.len(), |i| {
                    bits::get_bit(choices, i)
                }),
            );
        });
        pads
    }

    /// Returns the pad that belongs to `choice(index)`, for the `count` OTs from `first_index` on.
    fn compute_pad_range(
        &self,
        first_index: usize,
        count: usize,
        choice: impl Fn(usize) -> bool,
    ) -> Buffer<Block> {
        let (keys, corrections, delta) = (&*self.keys, &*self.choice_corrections, *self.delta);
        let key = |i| {
            keys[i] ^ Gf2::scale_block(delta, (bits::get_bit(corrections, i) ^ choice(i)).into())
        };
        let mut pads = Buffer::collect((first_index..first_index + count).map(key));
        self.hash.hash_blocks(first_index as u64, &mut pads);
        pads
    }

    /// Starts to compute XOR shares of choice * value, for rows of `width` bytes and the OTs from
    /// `first_index` on. It converts `values` into the message for [`OtReceiver::share_products`]
    /// and returns the sender's shares.
    pub fn share_products(
        &self,
        expander: &PadExpander,
        first_index: usize,
        width: usize,
        values: &mut [u8],
    ) -> Buffer<u8> {
        let mut shares = Buffer::zeroed(values.len());
        let chunks =
            values.par_chunks_mut(CHUNK_LEN * width).zip(shares.par_chunks_mut(CHUNK_LEN * width));
        chunks.enumerate().for_each(|(chunk, (values, shares))| {
            let pads = |choice| {
                self.compute_pad_range(
                    first_index + chunk * CHUNK_LEN,
                    values.len() / width,
                    |_| choice,
                )
            };
            let (zero_pads, one_pads) = (pads(false), pads(true));
            expander.mask_rows(&zero_pads, first_index + chunk * CHUNK_LEN, width, shares);
            expander.mask_rows(&one_pads, first_index + chunk * CHUNK_LEN, width, values);
            bits::xor_bytes(values, shares);
        });
        shares
    }
}

/// The party that knows one pad of each OT.
pub struct OtReceiver {
    /// The chosen pads.
    pub pads: Buffer<Block>,
}

impl OtReceiver {
    /// Runs `count` OTs with the bits of `choices` as the choices.
    pub fn new(party: &mut Party, choices: &[u64], count: usize) -> Result<Self> {
        let hash = party.derive_hash("OT pad");
        let Correlations::<Gf2> { blocks: mut pads, values } =
            Correlations::generate(party, OtRole::Receiver, count)?;
        let values = &*values;
        party.send(&bits::from_fn(count, |i| bits::get_bit(choices, i) ^ (values[i] == 1)))?;
        pads.par_chunks_mut(CHUNK_LEN)
            .enumerate()
            .for_each(|(i, pads)| hash.hash_blocks((i * CHUNK_LEN) as u64, pads));
        Ok(Self { pads })
    }

    /// Converts the message of [`OtSender::share_products`] into the receiver's shares.
    pub fn share_products(
        &self,
        expander: &PadExpander,
        choices: &[u64],
        first_index: usize,
        width: usize,
        message: &mut [u8],
    ) {
        message.par_chunks_mut(CHUNK_LEN * width).enumerate().for_each(|(chunk, rows)| {
            let first_index = first_index + chunk * CHUNK_LEN;
            for (i, row) in rows.chunks_mut(width).enumerate() {
                let choice_mask = u8::from(bits::get_bit(choices, first_index + i)).wrapping_neg();
                row.iter_mut().for_each(|byte| *byte &= choice_mask);
            }
            expander.mask_rows(
                &self.pads[first_index..][..rows.len() / width],
                first_index,
                width,
                rows,
            );
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OptimizationGoal, Prg, run_pair};

    #[test]
    fn the_receiver_gets_the_chosen_pad_and_the_other_is_unrelated() {
        let count = 5000;
        let choices = Prg::from_key(1).random_values::<u64>(bits::count_words(count));
        let (sender, receiver) = run_pair(
            OptimizationGoal::Time,
            |party| OtSender::new(party, count),
            |party| OtReceiver::new(party, &choices, count),
        )
        .unwrap();
        assert!(
            *sender.compute_pad_range(0, count, |i| bits::get_bit(&choices, i)) == *receiver.pads
        );
        let others = sender.compute_pad_range(0, count, |i| !bits::get_bit(&choices, i));
        let differences: std::collections::HashSet<_> =
            (0..count).map(|i| others[i] ^ receiver.pads[i]).collect();
        assert_eq!(differences.len(), count);
    }
}
