//! A set of pseudorandom tags, sorted and compressed to a size that depends only on its count.
//!
//! The high half of a tag selects one of as many bins as there are tags. The encoding consists of
//! the bins' loads in unary, at two bits per tag, and the low bits of each tag in sorted order (the
//! Elias-Fano code).

use rayon::prelude::*;

use crate::hashing::select_bucket;
use crate::{Block, Buffer, InvalidMessage, Prg, Result, Word, bits, bounds};

/// The public dimensions of an encoded set.
#[derive(Clone, Copy)]
pub struct TagSetCodec {
    tag_count: usize,
    /// The number of bytes stored per tag. A bin holds one tag on average, so a query is a false
    /// positive with probability 2^-(8 `tag_bytes`).
    tag_bytes: usize,
}

impl TagSetCodec {
    /// Creates the codec for at most `count` tags, in which `queries` tags will be looked up.
    pub fn new(count: usize, queries: usize) -> Self {
        Self { tag_count: count, tag_bytes: bounds::compute_union_bound_bits(queries).div_ceil(8) }
    }

    /// Creates the codec for at most `count` tags whose bins and stored bytes determine all 128
    /// bits, for a sender that may search for colliding tags.
    pub fn with_full_tags(count: usize) -> Self {
        let bin_bits = count.checked_ilog2().unwrap_or(0);
        Self { tag_count: count, tag_bytes: (Block::BITS - bin_bits).div_ceil(8) as usize }
    }

    /// Returns the length of the encoding in words.
    pub fn word_count(self) -> usize {
        // Every tag is read as 16 bytes, so the last one needs padding after it.
        self.unary_word_count() + (self.tag_count * self.tag_bytes).div_ceil(8) + 2
    }

    fn unary_word_count(self) -> usize {
        bits::count_words(2 * self.tag_count)
    }

    /// Encodes `tags`, padded with random tags. The encoding is independent of their order.
    pub fn encode(self, tags: &[Block], rng: &mut Prg) -> Buffer<u64> {
        let padding = rng.random_values::<Block>(self.tag_count - tags.len());
        let all =
            || tags.iter().chain(&*padding).map(|&tag| (select_bucket(tag, self.tag_count), tag));
        // The tags are partitioned into cache-sized groups of bins, and each group is
        // counting-sorted.
        let mut ends = vec![0; self.tag_count.div_ceil(BINS_PER_GROUP) + 1];
        all().for_each(|(bin, _)| ends[bin / BINS_PER_GROUP + 1] += 1);
        (1..ends.len()).for_each(|group| ends[group] += ends[group - 1]);
        let mut sorted = Buffer::<Block>::zeroed(self.tag_count);
        let mut rest = &mut *sorted;
        for (bin, tag) in all() {
            rest[ends[bin / BINS_PER_GROUP]] = tag;
            ends[bin / BINS_PER_GROUP] += 1;
        }
        let mut groups = Vec::new();
        for &end in &ends[..ends.len() - 1] {
            groups.extend(rest.split_off_mut(..end - (self.tag_count - rest.len())));
        }
        groups.into_par_iter().for_each(|group| sort_group(group, self.tag_count));

        let mut encoded = Buffer::<u64>::zeroed(self.word_count());
        let (unary, lows) = encoded.split_at_mut(self.unary_word_count());
        let lows: &mut [u8] = bytemuck::cast_slice_mut(lows);
        for (i, &tag) in sorted.iter().enumerate() {
            bits::xor_bit(unary, i + select_bucket(tag, self.tag_count), true);
            let low_bits = tag.low_bits(8 * self.tag_bytes);
            lows[i * self.tag_bytes..][..16].copy_from_slice(&low_bits.to_le_bytes());
        }
        encoded
    }

    /// Returns a bit vector that tells which of `queries` are in the encoded set.
    pub fn test_membership(self, encoded: &[u64], queries: &[Block]) -> Result<Buffer<u64>> {
        let (unary, lows) = encoded.split_at(self.unary_word_count());
        let lows: &[u8] = bytemuck::cast_slice(lows);
        let actual = unary.iter().map(|word| word.count_ones() as usize).sum();
        if actual != self.tag_count {
            return Err(
                InvalidMessage::TagCountMismatch { expected: self.tag_count, actual }.into()
            );
        }
        // The zero that ends bin b comes after b zeros and after all the tags up to that bin.
        let mut starts = Buffer::<u32>::zeroed(64 * unary.len() - self.tag_count + 2);
        let (starts, mut bin) = (&mut *starts, 0);
        for (i, word) in unary.iter().enumerate() {
            let mut zeros = !word;
            while zeros != 0 {
                starts[bin + 1] = (64 * i + zeros.trailing_zeros() as usize - bin) as u32;
                bin += 1;
                zeros &= zeros - 1;
            }
        }
        if starts.windows(2).any(|bin| bin[1].saturating_sub(bin[0]) > MAX_BIN_LOAD) {
            return Err(InvalidMessage::TagBinOverflow { max_load: MAX_BIN_LOAD }.into());
        }

        let read_low_bits =
            |i: usize| bytemuck::pod_read_unaligned::<Block>(&lows[i * self.tag_bytes..][..16]);
        let mut found = Buffer::zeroed(bits::count_words(queries.len()));
        let tasks = found.par_iter_mut().zip(queries.par_chunks(64)).with_min_len(64);
        tasks.for_each(|(found, queries)| {
            // Reading all ranges ahead, and then their tags, lets the cache misses overlap.
            let mut ranges = [(0, 0); 64];
            for (range, &query) in ranges.iter_mut().zip(queries) {
                let bin = select_bucket(query, self.tag_count);
                *range = (starts[bin] as usize, starts[bin + 1] as usize);
            }
            std::hint::black_box(ranges.iter().fold(0, |sum, &(start, _)| {
                let get_byte =
                    |line: usize| lows[(start * self.tag_bytes + 64 * line).min(lows.len() - 1)];
                sum ^ get_byte(0) ^ get_byte(1) ^ get_byte(2)
            }));
            for (i, (&(start, end), &query)) in ranges.iter().zip(queries).enumerate() {
                let is_match = |tag: Block| (tag ^ query).low_bits(8 * self.tag_bytes) == 0;
                let mut is_member = false;
                for index in start..start + count_comparisons(end.saturating_sub(start)) {
                    is_member |= (index < end) & is_match(read_low_bits(index.min(self.tag_count)));
                }
                *found |= u64::from(is_member) << i;
            }
        });
        Ok(found)
    }
}

/// Returns the number of comparisons for a query whose bin holds `load` tags.
///
/// A member's bin holds one more tag on average, so a scan that ended with the bin, or at a match,
/// would reveal the overlap through its duration. Under one query in 2^23 needs a longer scan.
fn count_comparisons(load: usize) -> usize {
    load.max(10)
}

/// Random tags exceed this load in a bin with probability below 1 / 33!, or 2^-122.
const MAX_BIN_LOAD: u32 = 32;

const BINS_PER_GROUP: usize = 1 << 13;

/// Sorts tags whose bins, of `bin_count` in all, lie in one aligned group.
fn sort_group(entries: &mut [Block], bin_count: usize) {
    let bin = |&entry: &Block| select_bucket(entry, bin_count) % BINS_PER_GROUP;
    let mut starts = [0u32; BINS_PER_GROUP];
    entries.iter().for_each(|entry| starts[bin(entry)] += 1);
    starts.iter_mut().fold(0, |before, start| before + std::mem::replace(start, before));
    for entry in Buffer::from(&*entries).iter() {
        entries[starts[bin(entry)] as usize] = *entry;
        starts[bin(entry)] += 1;
    }
    for i in 1..entries.len() {
        let mut index = i;
        while index > 0 && entries[index - 1] > entries[index] {
            entries.swap(index - 1, index);
            index -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_exactly_its_tags() {
        let mut rng = Prg::from_key(1);
        for (count, stored_count) in [(0, 0), (1, 0), (1, 1), (32, 32), (100, 60), (20_000, 20_000)]
        {
            let (tags, codec) = (
                rng.random_values::<Block>(stored_count + 500),
                TagSetCodec::new(count, stored_count + 500),
            );
            let found = codec
                .test_membership(&codec.encode(&tags[..stored_count], &mut rng), &tags)
                .unwrap();
            assert!((0..tags.len()).all(|i| bits::get_bit(&found, i) == (i < stored_count)));
        }
    }

    #[test]
    fn full_tags_differ_in_any_of_their_128_bits() {
        let mut rng = Prg::from_key(5);
        for count in [1, 255, 256, 257, 70_000] {
            let tag = rng.random_value::<Block>();
            let queries = Vec::from_iter((0..128).map(|bit| tag ^ 1 << bit).chain([tag]));
            let mut count_matches = |codec: TagSetCodec| {
                let found = codec.test_membership(&codec.encode(&[tag], &mut rng), &queries);
                found.unwrap().iter().map(|word| word.count_ones()).sum::<u32>()
            };
            assert_eq!(count_matches(TagSetCodec::with_full_tags(count)), 1);
            assert!(count_matches(TagSetCodec::new(count, queries.len())) > 40);
        }
    }

    #[test]
    fn members_and_non_members_take_the_same_number_of_comparisons() {
        let (tag_count, mut rng) = (50_000, Prg::from_key(3));
        let (tags, mut loads) = (rng.random_values::<Block>(2 * tag_count), vec![0; tag_count]);
        let (members, non_members) = tags.split_at(tag_count);
        members.iter().for_each(|&tag| loads[select_bucket(tag, tag_count)] += 1);
        let [member_work, non_member_work]: [usize; 2] = [members, non_members].map(|queries| {
            queries.iter().map(|&tag| count_comparisons(loads[select_bucket(tag, tag_count)])).sum()
        });
        assert_eq!(member_work, non_member_work);
    }

    #[test]
    fn a_bin_above_the_usual_scan_length_is_searched_completely() {
        let (codec, mut rng) = (TagSetCodec::new(1000, 1), Prg::from_key(4));
        let queries = Vec::from_iter(1..=21);
        let found = codec.test_membership(&codec.encode(&queries[..20], &mut rng), &queries);
        assert_eq!(*found.unwrap(), [(1 << 20) - 1]);
    }

    #[test]
    fn the_encoding_hides_the_order() {
        let mut rng = Prg::from_key(2);
        let (mut tags, codec) = (rng.random_values::<Block>(10_000), TagSetCodec::new(10_000, 1));
        let encoded = codec.encode(&tags, &mut rng);
        tags.reverse();
        assert_eq!(*codec.encode(&tags, &mut rng), *encoded);
    }

    #[test]
    fn malformed_sets_are_rejected() {
        let codec = TagSetCodec::new(64, 1);
        for unary in [[0, 0], [!0, 0]] {
            let mut encoded = vec![0; codec.word_count()];
            encoded[..2].copy_from_slice(&unary);
            assert!(codec.test_membership(&encoded, &[1]).is_err());
        }
    }
}
