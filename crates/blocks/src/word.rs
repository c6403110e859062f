//! Values of up to 128 bits, held in the narrowest integer that fits.

use std::ops::BitXor;

use bytemuck::Pod;

use crate::{Block, Buffer, Party, Result};

/// `u64` or `u128`.
pub trait Word: Pod + Send + Sync + Eq + Ord + BitXor<Output = Self> + Into<Block> {
    /// Converts the low bits of a block.
    fn truncate(block: Block) -> Self;

    /// Returns the lowest `bits` bits, where `bits` is at least 1.
    #[inline]
    fn low_bits(self, bits: usize) -> Self {
        Self::truncate(self.into() & Block::MAX >> (128 - bits))
    }
}

impl Word for u64 {
    #[inline]
    fn truncate(block: Block) -> Self {
        block as u64
    }
}

impl Word for u128 {
    #[inline]
    fn truncate(block: Block) -> Self {
        block
    }
}

/// Returns the index and the width of each 64-bit limb of a value of `bits` bits.
#[inline]
fn iter_limbs<W>(bits: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size_of::<W>() / 8).map(move |limb| (limb, bits.saturating_sub(64 * limb).min(64)))
}

impl Party<'_> {
    /// Sends the lowest `bits` bits of each word, with no padding between the words.
    pub fn send_words<W: Word>(&mut self, words: &[W], bits: usize) -> Result<()> {
        if bits == 8 * size_of::<W>() {
            return self.send(words);
        }
        let mut packed = Buffer::<u64>::zeroed(words.len() * bits / 64 + 1);
        let (output, mut position, mut pending) = (&mut *packed, 0, 0);
        for word in words {
            let value: Block = word.low_bits(bits).into();
            for (limb, width) in iter_limbs::<W>(bits) {
                let joined =
                    Block::from((value >> (64 * limb)) as u64) << (position % 64) | pending;
                output[position / 64] = joined as u64;
                let is_full = position % 64 + width >= 64;
                pending = if is_full { joined >> 64 } else { joined };
                position += width;
            }
        }
        output[position / 64] = pending as u64;
        self.send(&packed.as_bytes()[..position.div_ceil(8)])
    }

    /// Receives what [`Party::send_words`] sent.
    pub fn recv_words<W: Word>(&mut self, len: usize, bits: usize) -> Result<Buffer<W>> {
        if bits == 8 * size_of::<W>() {
            return self.recv(len);
        }
        let mut packed = Buffer::<u8>::zeroed(len * bits / 8 + 32);
        let packed = &mut *packed;
        self.channel.recv_into(&mut packed[..(len * bits).div_ceil(8)])?;
        let read_word = |index: usize| {
            let limbs = iter_limbs::<W>(bits).map(|(limb, _)| {
                let position = index * bits + 64 * limb;
                let window: Block = bytemuck::pod_read_unaligned(&packed[position / 8..][..16]);
                Block::from((window >> (position % 8)) as u64) << (64 * limb)
            });
            W::truncate(limbs.fold(0, |value, limb| value | limb)).low_bits(bits)
        };
        Ok(Buffer::collect((0..len).map(read_word)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OptimizationGoal, Prg, run_pair};

    fn assert_round_trip<W: Word>(bits: usize) {
        for len in [0, 1, 64, 67] {
            let words = Prg::from_key(1).random_values::<W>(len);
            let (payload, received) = run_pair(
                OptimizationGoal::Time,
                |party| {
                    party.send_words(&words, bits)?;
                    party.send_words(&words, bits)?;
                    party.recv::<u8>((len * bits).div_ceil(8))
                },
                |party| {
                    let payload = party.channel.recv_at_most(usize::MAX)?;
                    party.send(&payload)?;
                    party.recv_words::<W>(len, bits)
                },
            )
            .unwrap();
            assert!(received.iter().copied().eq(words.iter().map(|word| word.low_bits(bits))));
            for index in 0..8 * payload.len() {
                let expected =
                    words.get(index / bits).map_or(0, |&word| word.into() >> (index % bits));
                assert_eq!(payload[index / 8] >> (index % 8) & 1, expected as u8 & 1);
            }
        }
    }

    #[test]
    fn only_the_low_bits_are_sent_at_every_width() {
        (1..=64).for_each(assert_round_trip::<u64>);
        (1..=128).for_each(assert_round_trip::<u128>);
    }
}
