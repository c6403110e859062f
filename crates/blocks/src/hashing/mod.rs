//! Hashes items to digests, digests to buckets, and within a bucket to cuckoo or simple bins.
//!
//! A bucket fits in the cache, and all three candidate bins of an item lie in its bucket. Every
//! bucket is padded to a public capacity, so its true load stays private.

mod buckets;
pub(crate) mod cuckoo;
mod digest;
mod sampling;

use rayon::prelude::*;

pub use buckets::Buckets;
pub use cuckoo::EMPTY;
pub use digest::{compute_blake3_digests, compute_digests};
pub use sampling::select_bucket;
pub(crate) use sampling::{sample_below, sample_distinct_triple};

use crate::{Block, Buffer, Cipher, Party, Prg, Result, bounds};

/// The maximum mean number of cuckoo-hashed items per bucket.
pub(crate) const MAX_MEAN_BUCKET_LOAD: usize = 1 << 15;

/// The public dimensions and hash function of both parties' tables.
pub struct TableLayout {
    /// The number of buckets.
    pub bucket_count: usize,
    /// The number of bins in a bucket. [`TableLayout::new`] makes it a multiple of 128.
    pub bins_per_bucket: usize,
    /// The maximum number of cuckoo-hashed items in a bucket. It is a multiple of 64 unless there
    /// is only one bucket.
    pub max_cuckoo_load: usize,
    /// The maximum number of simple-hashed items in a bucket.
    pub max_simple_load: usize,
    /// The divisor of the failure probability of this table, and of each OKVS that holds it.
    pub(crate) budget_divisor: usize,
    hash: Cipher,
}

/// The dimensions of a [`TableLayout`], which documents the fields. Adding bins is always safe.
#[derive(Clone, Copy, Debug)]
pub struct TableCapacity {
    pub(crate) bucket_count: usize,
    pub(crate) bins_per_bucket: usize,
    pub(crate) max_cuckoo_load: usize,
    max_simple_load: usize,
}

impl TableCapacity {
    /// Computes the smallest dimensions for these item counts, in one of [`Party::run_count`] runs.
    pub fn new(cuckoo_items: usize, simple_items: usize, run_count: usize) -> Self {
        let buckets = cuckoo_items.div_ceil(MAX_MEAN_BUCKET_LOAD).max(1);
        let statistical_bits = bounds::compute_union_bound_bits(buckets * run_count);
        // The overflow events of the two tables share one part of the failure budget.
        let load = |items| bounds::compute_load_bound(items, buckets, statistical_bits + 1);
        let cuckoo_load = load(cuckoo_items).next_multiple_of(if buckets > 1 { 64 } else { 1 });
        Self {
            bucket_count: buckets,
            bins_per_bucket: cuckoo::compute_bin_count(cuckoo_load, statistical_bits),
            max_cuckoo_load: cuckoo_load,
            max_simple_load: load(simple_items),
        }
    }

    /// Returns the same dimensions with more bins per bucket.
    pub(crate) fn with_bins_per_bucket(self, bins: usize) -> Self {
        assert!(bins >= self.bins_per_bucket);
        Self { bins_per_bucket: bins, ..self }
    }
}

impl TableLayout {
    /// Creates the layout for at most these item counts, with a fresh hash function.
    pub fn new(party: &mut Party, cuckoo_items: usize, simple_items: usize) -> Self {
        Self::with_budget_divisor(party, cuckoo_items, simple_items, 1)
    }

    /// Like [`Self::new`], with each failure event `budget_divisor` times less likely. That costs
    /// far less than the same factor in the width of a comparison.
    pub fn with_budget_divisor(
        party: &mut Party,
        cuckoo_items: usize,
        simple_items: usize,
        budget_divisor: usize,
    ) -> Self {
        let capacity =
            TableCapacity::new(cuckoo_items, simple_items, party.run_count * budget_divisor);
        let capacity =
            capacity.with_bins_per_bucket(capacity.bins_per_bucket.next_multiple_of(128));
        Self { budget_divisor, ..Self::with_capacity(party, capacity) }
    }

    /// Creates the layout with these dimensions and a fresh hash function.
    pub fn with_capacity(party: &mut Party, capacity: TableCapacity) -> Self {
        let TableCapacity {
            bucket_count: buckets,
            bins_per_bucket: bins,
            max_cuckoo_load: cuckoo_load,
            max_simple_load: simple_load,
        } = capacity;
        Self {
            bucket_count: buckets,
            bins_per_bucket: bins,
            max_cuckoo_load: cuckoo_load,
            max_simple_load: simple_load,
            budget_divisor: 1,
            hash: party.derive_public_cipher("bins"),
        }
    }

    /// Returns the number of bins in all buckets.
    pub fn total_bin_count(&self) -> usize {
        self.bucket_count * self.bins_per_bucket
    }

    /// Returns each digest's three candidate bins within its bucket.
    pub fn compute_candidate_bins(&self, digests: &[Block]) -> Buffer<[u32; 3]> {
        let mut hashes = Buffer::from(digests);
        self.hash.encrypt_blocks(&mut hashes);
        Buffer::collect(
            hashes.iter().map(|&hash| sample_distinct_triple(hash as u64, self.bins_per_bucket)),
        )
    }
}

/// Partitions the digests of a simple hash table into buckets. Each digest belongs to all three
/// bins that [`TableLayout::compute_candidate_bins`] returns.
pub fn build_simple_table(layout: &TableLayout, digests: &[Block]) -> Result<Buckets<Block>> {
    Buckets::from_hashes(digests, layout.bucket_count, layout.max_simple_load, |i| digests[i])
}

/// A table with each item in one of its candidate bins and at most one item per bin. It is never
/// sent.
pub struct CuckooTable {
    /// The index of each bin's item, or [`EMPTY`].
    pub item_indices: Buffer<u32>,
    /// The digest of each bin's item. An empty bin has a random digest, which is not a member.
    pub digests: Buffer<Block>,
}

impl CuckooTable {
    /// Inserts distinct digests.
    pub fn new(layout: &TableLayout, digests: &[Block], rng: &mut Prg) -> Result<Self> {
        let indices =
            Buckets::from_hashes(digests, layout.bucket_count, layout.max_cuckoo_load, |i| {
                i as u32
            })?;
        let mut table = Self {
            item_indices: Buffer::zeroed(layout.total_bin_count()),
            digests: Buffer::zeroed(layout.total_bin_count()),
        };
        let (items, bin_digests) = (
            table.item_indices.par_chunks_mut(layout.bins_per_bucket),
            table.digests.par_chunks_mut(layout.bins_per_bucket),
        );
        (items, bin_digests, rng.fork_many(layout.bucket_count))
            .into_par_iter()
            .enumerate()
            .try_for_each(|(bucket, (items, bin_digests, mut rng))| -> Result<()> {
                let indices = indices.get(bucket);
                let bucket_digests = Buffer::gather(digests, indices);
                let bucket_digests = &*bucket_digests;
                cuckoo::insert_items(&layout.compute_candidate_bins(bucket_digests), items)?;
                rng.apply_keystream(bin_digests);
                for (item, digest) in items.iter_mut().zip(bin_digests) {
                    *digest = *bucket_digests.get(*item as usize).unwrap_or(digest);
                    *item = *indices.get(*item as usize).unwrap_or(&EMPTY);
                }
                Ok(())
            })?;
        Ok(table)
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::{OptimizationGoal, run_pair};

    #[test]
    fn each_item_occupies_exactly_one_of_its_candidate_bins() {
        for count in [0, 1, 2, 129, 70_000] {
            let mut rng = Prg::from_key(2);
            let digests = rng.random_values::<Block>(count);
            let (layout, ()) = run_pair(
                OptimizationGoal::Time,
                |party| Ok(TableLayout::new(party, count, count)),
                |_| Ok(()),
            )
            .unwrap();
            let cuckoo = CuckooTable::new(&layout, &digests, &mut rng).unwrap();
            let simple = build_simple_table(&layout, &digests).unwrap();
            let mut found = 0;
            for bucket in 0..layout.bucket_count {
                let bucket_digests = simple.get(bucket);
                for (digest, bins) in
                    bucket_digests.iter().zip(layout.compute_candidate_bins(bucket_digests).iter())
                {
                    let bins = bins.map(|bin| bucket * layout.bins_per_bucket + bin as usize);
                    let bin = bins.into_iter().find(|&bin| cuckoo.digests[bin] == *digest).unwrap();
                    assert_eq!(digests[cuckoo.item_indices[bin] as usize], *digest);
                    found += 1;
                }
            }
            assert_eq!(found, count);
            assert_eq!(cuckoo.item_indices.iter().filter(|&&item| item != EMPTY).count(), count);
            assert!(!cuckoo.digests.contains(&0), "empty bins are random");
        }
    }
}
