//! The distribution of a list's lengths, which its dummies imitate.
//!
//! The time to copy and hash an item depends on its length, and on how predictable that length is.
//! Dummies of another distribution would therefore show how many of the items are real.

use serde::{Deserialize, Serialize};

const BIN_COUNT: usize = 32;

/// Up to this length, each bin has eight lengths. Beyond it, each has twice as many as the last.
const MAX_LINEAR_LENGTH: usize = 128;

/// The number and the total length of the items in each range of lengths.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct LengthHistogram {
    item_counts: [usize; BIN_COUNT],
    item_bytes: [usize; BIN_COUNT],
}

/// The quantiles of a [`LengthHistogram`].
pub struct LengthSampler([u32; 256]);

impl LengthHistogram {
    #[inline]
    pub fn add_length(&mut self, length: usize) {
        let last_index = length.saturating_sub(1);
        let doublings = (last_index / MAX_LINEAR_LENGTH).bit_width() as usize;
        let bin = (last_index.min(MAX_LINEAR_LENGTH - 1) / 8 + doublings).min(BIN_COUNT - 1);
        self.item_counts[bin] += 1;
        self.item_bytes[bin] += length;
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            item_counts: std::array::from_fn(|bin| self.item_counts[bin] + other.item_counts[bin]),
            item_bytes: std::array::from_fn(|bin| self.item_bytes[bin] + other.item_bytes[bin]),
        }
    }

    /// A sampler of each bin's mean length, or of `fallback_length` if there is no item.
    pub fn create_sampler(&self, fallback_length: usize) -> LengthSampler {
        let item_count: usize = self.item_counts.iter().sum();
        LengthSampler(std::array::from_fn(|quantile| {
            let (rank, mut shorter_count) = ((2 * quantile + 1) * item_count / 512, 0);
            let bin = self.item_counts.iter().position(|count| {
                shorter_count += count;
                shorter_count > rank
            });
            bin.map_or(fallback_length, |bin| self.item_bytes[bin] / self.item_counts[bin]) as u32
        }))
    }
}

impl LengthSampler {
    /// The length for a uniform `random`.
    #[inline]
    pub fn pick_length(&self, random: u8) -> usize {
        self.0[usize::from(random)] as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sampled_lengths_have_the_distribution_of_the_list() {
        let create_histogram = |length, count| {
            let mut histogram = LengthHistogram::default();
            (0..count).for_each(|_| histogram.add_length(length));
            histogram
        };
        let list_lengths = |histogram: LengthHistogram| {
            let sampler = histogram.create_sampler(7);
            Vec::from_iter((0..=u8::MAX).map(|random| sampler.pick_length(random)))
        };
        assert_eq!(list_lengths(LengthHistogram::default()), [7; 256]);
        assert_eq!(list_lengths(create_histogram(32, 1000)), [32; 256]);
        let skewed = create_histogram(20, 750).merge(create_histogram(5000, 250));
        assert_eq!(list_lengths(skewed), [[20; 192].as_slice(), &[5000; 64]].concat());
    }
}
