//! From a bit for each cuckoo bin to a bit for each slot.
//!
//! Which of its three bins an item took depends on the sender's other items, so it must stay
//! hidden. Its bucket is a public function of the item, so a shuffle within each bucket is enough,
//! as long as every bucket has the same number of slots.

use rand::seq::SliceRandom;
use rayon::prelude::*;
use veilset_blocks::hashing::{EMPTY, TableLayout};
use veilset_blocks::{Buffer, Prg, bits};

/// For each bucket, a permutation of its bins whose first `cuckoo_load` outputs are its items and
/// some empty bins, in uniformly random order.
pub fn shuffle_bins(layout: &TableLayout, items: &[u32], rng: &mut Prg) -> Buffer<u32> {
    let mut sources = Buffer::zeroed(layout.total_bin_count());
    let buckets = (
        sources.par_chunks_mut(layout.bins_per_bucket),
        items.par_chunks(layout.bins_per_bucket),
        rng.fork_many(layout.bucket_count),
    );
    buckets.into_par_iter().for_each(|(sources, items, mut rng)| {
        let (mut full, mut empty) = (0, layout.bins_per_bucket - 1);
        for (bin, &item) in items.iter().enumerate() {
            (sources[full], sources[empty]) = (bin as u32, bin as u32);
            full += usize::from(item != EMPTY);
            empty = empty.wrapping_sub(usize::from(item == EMPTY));
        }
        sources[..layout.max_cuckoo_load].shuffle(&mut rng);
    });
    sources
}

/// The item in each slot, after [`shuffle_bins`].
pub fn gather_slot_items(layout: &TableLayout, items: &[u32], sources: &[u32]) -> Buffer<u32> {
    let mut slots = Buffer::zeroed(layout.bucket_count * layout.max_cuckoo_load);
    let buckets = items.chunks(layout.bins_per_bucket).zip(sources.chunks(layout.bins_per_bucket));
    for (slots, (items, sources)) in slots.chunks_mut(layout.max_cuckoo_load.max(1)).zip(buckets) {
        slots.iter_mut().zip(sources).for_each(|(slot, &source)| *slot = items[source as usize]);
    }
    slots
}

/// The bin of each slot, in the order of [`shuffle_bins`].
pub fn shuffle_slot_bins(layout: &TableLayout, items: &[u32], rng: &mut Prg) -> Buffer<u32> {
    let indices = Buffer::collect(0..layout.total_bin_count() as u32);
    gather_slot_items(layout, &indices, &shuffle_bins(layout, items, rng))
}

/// The shares of the slots, from those of the bins after the permutation of [`shuffle_bins`].
pub fn take_first_outputs(layout: &TableLayout, shares: &[u64]) -> Buffer<u64> {
    let (kept, all) =
        (bits::count_words(layout.max_cuckoo_load), bits::count_words(layout.bins_per_bucket));
    Buffer::collect(
        (0..layout.bucket_count * kept).map(|word| shares[word / kept * all + word % kept]),
    )
}
