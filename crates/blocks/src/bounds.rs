//! Parameters that keep a run's failure probability below 2^-40.
//!
//! Both parties must compute the same parameters, so the arithmetic uses `libm`, which gives
//! identical results on every platform.

use std::f64::consts::LN_2;

/// The budget of 2^-40 has eight parts of 2^-43. A failure event takes one, unless it says otherwise.
pub const STATISTICAL_BITS: usize = 43;

/// Returns log2(`count`) rounded up, or 0 if `count` is 0.
pub fn log2_ceil(count: usize) -> usize {
    count.next_power_of_two().trailing_zeros() as usize
}

/// Returns the bits of statistical security that each of `event_count` events needs, so that their
/// union has [`STATISTICAL_BITS`].
pub fn compute_union_bound_bits(event_count: usize) -> usize {
    STATISTICAL_BITS + log2_ceil(event_count)
}

/// Returns the smallest value in `low..high` that satisfies the monotone predicate, or `high`.
pub(crate) fn find_smallest(
    mut low: usize,
    mut high: usize,
    is_sufficient: impl Fn(usize) -> bool,
) -> usize {
    while low < high {
        let middle = low.midpoint(high);
        if is_sufficient(middle) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    low
}

/// Returns a load that a given bucket exceeds with probability at most 2^-`statistical_bits`, when
/// `item_count` items are hashed to `bucket_count` buckets. The Chernoff bound is P(load >= b) <=
/// exp(-(b ln(b / mean) - b + mean)).
pub fn compute_load_bound(
    item_count: usize,
    bucket_count: usize,
    statistical_bits: usize,
) -> usize {
    let mean = item_count as f64 / bucket_count as f64;
    find_smallest(item_count.div_ceil(bucket_count), item_count, |load| {
        let excess = load as f64 + 1.0;
        excess * libm::log(excess / mean) - excess + mean >= statistical_bits as f64 * LN_2
    })
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::Prg;

    #[test]
    fn counted_overflows_stay_under_the_load_bound() {
        let mut rng = Prg::from_key(1);
        let bound = compute_load_bound(400, 8, 5);
        let loads: Vec<usize> =
            (0..4000).map(|_| (0..400).filter(|_| rng.random_range(0..8) == 0).count()).collect();
        let count_above = |limit| loads.iter().filter(|&&load| load > limit).count();
        assert!(count_above(bound) <= 4000 >> 5);
        assert!(count_above(bound - 10) > 4000 >> 5, "the bound is reasonably tight");
    }

    #[test]
    fn one_bucket_holds_exactly_the_items() {
        assert_eq!(
            [0, 1, 1000].map(|item_count| compute_load_bound(item_count, 1, STATISTICAL_BITS)),
            [0, 1, 1000]
        );
    }
}
