//! Fields of up to 128 bits, back to back.

use crate::{Block, Buffer, bits};

/// A field can touch two words after the one in which it starts.
const SLACK_WORDS: usize = 3;

/// A bit vector that is written and read in fields of public widths, without a branch on its bits.
pub struct PackedBits {
    words: Buffer<u64>,
    word_count: usize,
}

impl PackedBits {
    /// Creates a vector of `bit_count` zeros.
    pub fn zeroed(bit_count: usize) -> Self {
        let word_count = bits::count_words(bit_count);
        Self { words: Buffer::zeroed(word_count + SLACK_WORDS), word_count }
    }

    /// The vector, lowest bit first.
    pub fn as_words(&self) -> &[u64] {
        &self.words[..self.word_count]
    }

    /// The vector, to write to.
    pub fn as_words_mut(&mut self) -> &mut [u64] {
        &mut self.words[..self.word_count]
    }

    /// ORs `value` into the bits from `offset` on.
    #[inline]
    pub fn or_field(&mut self, offset: usize, value: Block) {
        let (words, shift) = (&mut self.words[offset / 64..][..3], offset % 64);
        let [low, high] =
            [value as u64, (value >> 64) as u64].map(|half| Block::from(half) << shift);
        words[0] |= low as u64;
        words[1] |= (low >> 64) as u64 | high as u64;
        words[2] |= (high >> 64) as u64;
    }

    /// Returns the `width` bits from `offset` on.
    #[inline]
    pub fn get_field(&self, offset: usize, width: u32) -> Block {
        let (words, shift) = (&self.words[offset / 64..][..3], offset % 64);
        let get_half = |index: usize| {
            ((Block::from(words[index + 1]) << 64 | Block::from(words[index])) >> shift) as u64
        };
        Self::truncate_field(Block::from(get_half(1)) << 64 | Block::from(get_half(0)), width)
    }

    /// Returns the lowest `width` bits of `value`, for a `width` from 0 to 128.
    #[inline]
    pub fn truncate_field(value: Block, width: u32) -> Block {
        value & !Block::MAX.unbounded_shl(width)
    }
}
