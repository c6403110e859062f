//! The tags that the singleton test compares, their widths and their Berger code.
//!
//! A *tag* is the key bits after a node's prefix, masked by a salted PRF of the rest of the path.
//! That is one Feistel round, so an opened tag is also a part of the item.

use veilset_blocks::multiparty::PackedBits;
use veilset_blocks::{Block, Cipher};

use super::path::Path;

/// The widest tag. With its count of zeros it fits a block.
pub const MAX_TAG_BITS: u32 = 120;

/// Over a run, distinct items pass a singleton test with probability at most 2^-42.
const STATISTICAL_BITS: u32 = 42;

/// Chooses tag widths from the opened results of earlier tests.
///
/// A node with several items passes a test of w bits with probability at most 2^-w, and a node with
/// one item cannot err. Each batch reserves enough of the budget for the case that all its nodes have
/// several items, and then pays only for those that had.
pub struct FailureBudget {
    /// In units of 2^-[`MAX_TAG_BITS`].
    remaining: u128,
    failed_test_count: usize,
    /// Lower than [`MAX_TAG_BITS`] only in tests that force collisions.
    pub max_tag_bits: u32,
}

impl FailureBudget {
    pub fn new() -> Self {
        let remaining = 1 << (MAX_TAG_BITS - STATISTICAL_BITS);
        Self { remaining, failed_test_count: 0, max_tag_bits: MAX_TAG_BITS }
    }

    /// The tag width for the next `node_count` tests. They can use at most half of what remains,
    /// and less as failures accumulate, so the width grows only with the logarithm of their number.
    pub fn choose_tag_bits(&self, node_count: usize) -> u32 {
        let share = self.remaining / (2 * (node_count + self.failed_test_count) as u128);
        (MAX_TAG_BITS - share.max(1).ilog2()).min(self.max_tag_bits)
    }

    pub fn charge_failed_tests(&mut self, failed_test_count: usize, tag_bits: u32) {
        let cost = (failed_test_count as u128).saturating_mul(1 << (MAX_TAG_BITS - tag_bits));
        self.remaining = self.remaining.saturating_sub(cost);
        self.failed_test_count += failed_test_count;
    }
}

/// Where a tag lies in a key: `depth` prefix bits, the field of the tag, and the low bits.
#[derive(Clone, Copy, Default)]
pub struct TagLayout {
    pub depth: u32,
    pub tag_bits: u32,
}

impl TagLayout {
    /// The key bits in the tag. Near the end of the key, the rest of the tag is only the mask.
    #[inline]
    pub fn count_field_bits(self) -> u32 {
        self.tag_bits.min(Block::BITS.saturating_sub(self.depth))
    }

    /// The key bits that neither the prefix nor the tag holds.
    #[inline]
    pub fn count_low_bits(self) -> u32 {
        Block::BITS.saturating_sub(self.depth + self.tag_bits)
    }

    #[inline]
    fn extract_field(self, key: Block) -> Block {
        PackedBits::truncate_field(key >> self.count_low_bits(), self.count_field_bits())
    }
}

/// The tag function under one salt.
pub struct TagFunction {
    pub cipher: Cipher,
    pub has_tails: bool,
}

impl TagFunction {
    /// Fills `tags` with the tag of each of `inputs`. The mask is a CBC-MAC of fixed length.
    pub fn compute_tags(&self, inputs: &[(Path, TagLayout)], tags: &mut Vec<Block>) {
        tags.clear();
        tags.extend(inputs.iter().map(|(path, layout)| {
            path.key ^ layout.extract_field(path.key) << layout.count_low_bits()
        }));
        self.cipher.encrypt_blocks(tags);
        for half in 0..if self.has_tails { 2 } else { 0 } {
            tags.iter_mut().zip(inputs).for_each(|(tag, (path, _))| *tag ^= path.tail_digest[half]);
            self.cipher.encrypt_blocks(tags);
        }
        for (tag, (path, layout)) in tags.iter_mut().zip(inputs) {
            *tag =
                PackedBits::truncate_field(*tag ^ layout.extract_field(path.key), layout.tag_bits);
        }
    }
}

#[inline]
pub fn count_codeword_bits(tag_bits: u32) -> u32 {
    tag_bits + tag_bits.ilog2() + 1
}

/// The tag, followed by its count of zeros. An OR of codewords is a codeword only if all are equal.
#[inline]
pub fn encode_codeword(tag: Block, tag_bits: u32) -> Block {
    tag | Block::from(tag_bits - tag.count_ones()) << tag_bits
}

/// The tag, if `word` is a codeword.
#[inline]
pub fn decode_codeword(word: Block, tag_bits: u32) -> Option<Block> {
    Some(PackedBits::truncate_field(word, tag_bits))
        .filter(|&tag| encode_codeword(tag, tag_bits) == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_or_of_two_codewords_decodes_only_if_they_are_equal() {
        for tag_bits in 1..=8 {
            for (a, b) in (0..1 << (2 * tag_bits)).map(|n| (n >> tag_bits, n % (1 << tag_bits))) {
                let word = encode_codeword(a, tag_bits) | encode_codeword(b, tag_bits);
                assert_eq!(decode_codeword(word, tag_bits), (a == b).then_some(a));
                assert_eq!(word >> count_codeword_bits(tag_bits), 0);
            }
        }
    }

    /// A fixed width of 60 bits would exceed the bound in both cases.
    #[test]
    fn tag_widths_keep_the_failure_bound_for_the_largest_union() {
        const BATCH_LEN: usize = 1 << 17;
        for (batch_count, failed_test_count) in [(1 << 13, BATCH_LEN / 16), (1 << 20, BATCH_LEN)] {
            let (mut budget, mut probability) = (FailureBudget::new(), 0.0);
            for _ in 0..batch_count {
                let tag_bits = budget.choose_tag_bits(BATCH_LEN);
                assert!(tag_bits < MAX_TAG_BITS);
                probability += failed_test_count as f64 * 0.5f64.powi(tag_bits as i32);
                budget.charge_failed_tests(failed_test_count, tag_bits);
            }
            assert!(probability <= 0.5f64.powi(42), "{probability:e}");
        }
    }
}
