//! Cuckoo hashing with three distinct candidate bins per item, no stash and exact insertion.

use std::f64::consts::LN_2;

use crate::{Buffer, FailureEvent, Result, bounds};

/// Marks a bin or a slot that holds no item.
pub const EMPTY: u32 = u32::MAX;

/// The maximum item count for which the sum over Hall's condition is evaluated at run time.
const MAX_SUMMED_ITEM_COUNT: usize = 1024;

/// Returns a bin count at which inserting `items` items fails with probability at most
/// 2^-`statistical_bits`.
pub fn compute_bin_count(items: usize, statistical_bits: usize) -> usize {
    if items <= MAX_SUMMED_ITEM_COUNT {
        return compute_hall_bin_count(items, statistical_bits);
    }
    // This excludes large violations of Hall's condition. The tests evaluate the union bound,
    // which docs/security.md derives.
    let linear = (117 * items).div_ceil(100) + 60 + 2 * statistical_bits;
    let monotone = match items > 2 * MAX_SUMMED_ITEM_COUNT {
        true => 0,
        false => compute_hall_bin_count(MAX_SUMMED_ITEM_COUNT, statistical_bits),
    };
    linear.max(monotone).max(compute_collision_bin_count(items, statistical_bits + 1))
}

/// Of the small violations, four items with the same three bins dominate:
/// P <= C(n, 4) / C(m, 3)^3 <= 9 n^4 / (m - 2)^9.
fn compute_collision_bin_count(items: usize, statistical_bits: usize) -> usize {
    let bits = statistical_bits as f64 + libm::log2(9.0) + 4.0 * libm::log2(items as f64);
    libm::ceil(libm::exp2(bits / 9.0)) as usize + 2
}

/// By Hall's theorem, insertion fails only if some k items have all their bins among k - 1:
/// P <= sum over k of C(n, k) C(m, k - 1) (C(k - 1, 3) / C(m, 3))^k.
fn compute_hall_bin_count(items: usize, statistical_bits: usize) -> usize {
    let max_bins = 2 * items + (8 << (statistical_bits / 9));
    let logs: Vec<f64> = (0..=max_bins).map(|i| libm::log(i as f64)).collect();
    let ordered_triples = |n: usize| logs[n] + logs[n - 1] + logs[n - 2];
    bounds::find_smallest(items.max(3), max_bins, |bins| {
        let (mut choices, mut total) = (logs[items], 0.0);
        for k in 2..=items {
            choices += logs[items - k + 1] - logs[k] + logs[bins - k + 2] - logs[k - 1];
            if k > 3 {
                let is_violated = k as f64 * (ordered_triples(k - 1) - ordered_triples(bins));
                total += libm::exp(choices + is_violated + statistical_bits as f64 * LN_2);
            }
        }
        total <= 1.0
    })
}

/// Writes the index of each bin's item, or [`EMPTY`], to `bins`. It fails only if no assignment
/// exists.
pub fn insert_items(candidates: &[[u32; 3]], bins: &mut [u32]) -> Result<()> {
    bins.fill(EMPTY);
    // Three branch-free passes insert most items: each item takes its next candidate if that bin is
    // free.
    let mut pending = Buffer::collect(0..candidates.len() as u32);
    let mut pending = &mut *pending;
    for choice in 0..3 {
        let mut pending_count = 0;
        for i in 0..pending.len() {
            let item = pending[i];
            let bin = &mut bins[candidates[item as usize][choice] as usize];
            let is_occupied = *bin != EMPTY;
            *bin = std::hint::select_unpredictable(is_occupied, *bin, item);
            pending[pending_count] = item;
            pending_count += usize::from(is_occupied);
        }
        pending = &mut pending[..pending_count];
    }

    let mut visited_by = Buffer::collect(bins.iter().map(|_| EMPTY));
    let visited_by = &mut *visited_by;
    // A breadth-first search. Each entry is an occupied bin and the queue index of the bin whose
    // item could move there.
    let mut queue: Vec<(u32, usize)> = Vec::new();
    for &item in pending.iter() {
        queue.clear();
        let (mut evicted, mut queue_index) = (item, usize::MAX);
        let mut free = loop {
            let choices = candidates[evicted as usize];
            if let Some(&free) = choices.iter().find(|&&bin| bins[bin as usize] == EMPTY) {
                break free;
            }
            for bin in choices {
                if std::mem::replace(&mut visited_by[bin as usize], item) != item {
                    queue.push((bin, queue_index));
                }
            }
            queue_index = queue_index.wrapping_add(1);
            let (next, _) = queue
                .get(queue_index)
                .ok_or(FailureEvent::CuckooInsertion { bin_count: bins.len() })?;
            evicted = bins[*next as usize];
        };
        while let Some(&(bin, parent_index)) = queue.get(queue_index) {
            bins[free as usize] = bins[bin as usize];
            (free, queue_index) = (bin, parent_index);
        }
        bins[free as usize] = item;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Prg;
    use crate::hashing::sampling::sample_distinct_triple;

    fn sample_candidates(rng: &mut Prg, items: usize, bins: usize) -> Vec<[u32; 3]> {
        rng.random_values::<u64>(items)
            .iter()
            .map(|&random| sample_distinct_triple(random, bins))
            .collect()
    }

    #[test]
    fn the_hall_bound_has_its_known_values() {
        assert_eq!(
            [4, 16, 64, 256, 1024].map(|n| compute_hall_bin_count(n, 40)),
            [41, 97, 188, 428, 1626]
        );
    }

    #[test]
    fn four_items_rarely_have_the_same_bins_at_any_level() {
        let choose =
            |n: usize, k: usize| (0..k).map(|i| (n - i) as f64 / (i + 1) as f64).product::<f64>();
        for (items, statistical_bits) in
            [(1500, 60), (2048, 62), (2049, 62), (4000, 66), (1 << 15, 66)]
        {
            let probability =
                choose(items, 4) / choose(compute_bin_count(items, statistical_bits), 3).powi(3);
            assert!(
                probability.log2() < -(statistical_bits as f64),
                "{items} items at level {statistical_bits}"
            );
        }
    }

    /// Bounds log2 of the failure probability by a sum over the largest set of v bins whose k items
    /// exceed v by the most. Each of its bins has an item, and every other item has two bins outside.
    fn bound_log2_failure(items: usize, bins: usize) -> f64 {
        let log_factorials = Vec::from_iter((0..=3 * bins).map(|i| libm::lgamma(i as f64 + 1.0)));
        let log_choose =
            |n: usize, k: usize| log_factorials[n] - log_factorials[k] - log_factorials[n - k];
        let count_triples = |n: f64| n * (n - 1.0) * (n - 2.0);
        let (all, z) = (count_triples(bins as f64), 2.82f64);
        let (log_z, log_series, log_all) = (z.ln(), z.exp_m1().ln(), all.ln());
        let mut total = 0.0;
        for v in 3..items {
            let inside = count_triples(v as f64) / all;
            let outside = 1.0 - inside - (3 * v * (v - 1) * (bins - v)) as f64 / all;
            let (log_inside, log_outside) = (inside.ln(), outside.ln());
            for k in v + 1..=items {
                let rest =
                    log_choose(bins, v) + log_choose(items, k) + (items - k) as f64 * log_outside;
                // At most (3k)! (e^z - 1)^v / z^3k sequences of 3k bins contain all v, for any z.
                let covering = log_factorials[3 * k] + v as f64 * log_series
                    - k as f64 * (3.0 * log_z + log_all);
                let unrestricted = rest + k as f64 * log_inside;
                let term = unrestricted.min(rest + covering);
                total += if term > -100.0 { term.exp() } else { 0.0 };
                // The unrestricted terms are log-concave in k, so they stay small once they fall.
                if unrestricted < -100.0 && (items - k) as f64 * inside < (k + 1) as f64 * outside {
                    break;
                }
            }
        }
        (total + (items * items) as f64 * (-100f64).exp()).log2()
    }

    #[test]
    fn the_union_bound_holds_for_the_linear_bin_count() {
        let levels = |items| [44, 50, 57, 67].map(|statistical_bits| (items, statistical_bits));
        let cases = [1025, 1500, 2049, 3000, 4096, 7000].into_iter().flat_map(levels);
        for (items, statistical_bits) in cases.chain([(17_000, 44), (17_000, 67), (35_000, 49)]) {
            let bound = bound_log2_failure(items, compute_bin_count(items, statistical_bits));
            assert!(bound < -(statistical_bits as f64), "2^{bound} for {items} items");
        }
        assert!(bound_log2_failure(7000, 8190) > -40.0, "the bound is close to tight");
    }

    #[test]
    fn more_items_never_get_fewer_bins() {
        let sizes: Vec<usize> = (0..3000)
            .step_by(7)
            .map(|items| compute_bin_count(items, bounds::STATISTICAL_BITS))
            .collect();
        assert!(sizes.is_sorted());
    }

    #[test]
    fn counted_failures_stay_under_a_weak_bound() {
        let mut rng = Prg::from_key(1);
        for items in [4, 6, 16, 64] {
            let mut table = vec![0; compute_hall_bin_count(items, 6)];
            let len = table.len();
            let is_failure =
                |_: &_| insert_items(&sample_candidates(&mut rng, items, len), &mut table).is_err();
            assert!((0..6400).filter(is_failure).count() <= 100);
        }
    }

    #[test]
    fn insertion_fails_exactly_when_halls_condition_is_violated() {
        let (mut rng, mut failures) = (Prg::from_key(2), 0);
        for _ in 0..1000 {
            let (candidates, mut table) = (sample_candidates(&mut rng, 8, 8), [0; 8]);
            let is_violated = (1..256u32).any(|subset| {
                let members = candidates.iter().enumerate().filter(|(i, _)| subset >> i & 1 == 1);
                let neighbors =
                    members.flat_map(|(_, bins)| bins).fold(0u32, |all, bin| all | 1 << bin);
                neighbors.count_ones() < subset.count_ones()
            });
            assert_eq!(insert_items(&candidates, &mut table).is_err(), is_violated);
            failures += usize::from(is_violated);
            if !is_violated {
                assert!((0..8).all(|item| {
                    candidates[item].iter().any(|&bin| table[bin as usize] == item as u32)
                }));
            }
        }
        assert!((50..950).contains(&failures));
    }
}
