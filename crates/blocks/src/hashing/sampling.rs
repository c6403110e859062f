//! Maps random bits to uniformly distributed indices.

use crate::Block;

/// Extracts an index below `range` from the high bits of `random`, which keeps the unused entropy.
#[inline]
pub(crate) fn sample_below(random: &mut u64, range: usize) -> usize {
    let product = u128::from(*random) * range as u128;
    *random = product as u64;
    (product >> 64) as usize
}

/// Returns three distinct indices below `range`, which must be between 3 and 2^18.
#[inline]
pub(crate) fn sample_distinct_triple(mut random: u64, range: usize) -> [u32; 3] {
    let [a, b, c] =
        [0, 1, 2].map(|drawn_count| sample_below(&mut random, range - drawn_count) as u32);
    let b = b + u32::from(b >= a);
    let c = c + u32::from(c >= a.min(b));
    [a, b, c + u32::from(c >= a.max(b))]
}

/// Returns the bucket that the high half of `hash` selects.
#[inline]
pub fn select_bucket(hash: Block, buckets: usize) -> usize {
    sample_below(&mut ((hash >> 64) as u64), buckets)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::Prg;

    #[test]
    fn triples_are_distinct_and_uniform() {
        let mut counts = HashMap::new();
        for &random in Prg::from_key(1).random_values::<u64>(60_000).iter() {
            *counts.entry(sample_distinct_triple(random, 5)).or_insert(0) += 1;
        }
        assert_eq!(counts.len(), 5 * 4 * 3);
        assert!(counts.keys().all(|[a, b, c]| a != b && b != c && a != c && a.max(b).max(c) < &5));
        assert!(counts.values().all(|count| (860..1140).contains(count)));
    }
}
