//! An oblivious key-value store (Raghuraman and Rindal, "Blazing Fast PSI from Improved OKVS and
//! Subfield VOLE", CCS 2022): weight three, in clusters, with 64 binary dense columns.
//!
//! A key decodes to the sum of three sparse cells and a subset of its cluster's dense cells. Every
//! free cell is random, so a table of random values is itself uniformly random, and a key that was
//! not encoded decodes to a random value.

mod exponents;
#[cfg(test)]
mod properties;
mod row;
mod solve;

use rayon::prelude::*;
pub(crate) use row::DenseSums;
pub use row::{DENSE_CELL_COUNT, OkvsRow, Value};

use crate::hashing::{Buckets, sample_distinct_triple, select_bucket};
use crate::{Block, Buffer, CHUNK_LEN, Cipher, Party, Prg, Result, bounds};

/// The maximum number of keys for which a table has a single cluster.
const MAX_SINGLE_CLUSTER_KEYS: usize = 110_000;

/// The mean number of keys per cluster, if there are several clusters.
const MEAN_CLUSTER_LOAD: usize = 1 << 15;

/// The public dimensions and hash functions of an OKVS. In a table, each cluster has its sparse
/// cells followed by its dense cells.
pub struct Okvs {
    cluster_count: usize,
    max_cluster_load: usize,
    sparse_cell_count: usize,
    cluster_hash: Cipher,
    row_hash: Cipher,
}

/// Returns the number of sparse cells for `keys` keys, at the paper's expansion e = 1.223 +
/// (`statistical_bits` + 9.2) / (5.05 n^0.555).
fn compute_sparse_cell_count(keys: usize, statistical_bits: usize) -> usize {
    let keys = keys.max(1) as f64;
    libm::ceil(keys * (1.223 + (statistical_bits as f64 + 9.2) / (5.05 * libm::pow(keys, 0.555))))
        as usize
}

impl Okvs {
    /// Creates the dimensions for `table_count` tables of at most `keys` keys each, with fresh hash
    /// functions.
    pub fn new(party: &mut Party, keys: usize, table_count: usize) -> Self {
        let clusters =
            if keys <= MAX_SINGLE_CLUSTER_KEYS { 1 } else { keys.div_ceil(MEAN_CLUSTER_LOAD) };
        // Overflow and a singular system share one part of the failure budget.
        let statistical_bits =
            bounds::compute_union_bound_bits(2 * clusters * table_count * party.run_count);
        let cluster_load = bounds::compute_load_bound(keys, clusters, statistical_bits);
        let [cluster_hash, row_hash] =
            ["OKVS cluster", "OKVS row"].map(|label| party.derive_public_cipher(label));
        Self {
            cluster_count: clusters,
            max_cluster_load: cluster_load,
            sparse_cell_count: compute_sparse_cell_count(cluster_load, statistical_bits),
            cluster_hash,
            row_hash,
        }
    }

    /// Returns the number of cells in a table.
    pub fn cell_count(&self) -> usize {
        self.cluster_count * self.cells_per_cluster()
    }

    /// Returns the number of cells in a cluster.
    pub fn cells_per_cluster(&self) -> usize {
        self.sparse_cell_count + DENSE_CELL_COUNT
    }

    /// Hashes keys to their rows, in place.
    pub fn hash_to_rows<'a>(&self, keys: &'a mut [Block]) -> &'a [OkvsRow] {
        self.row_hash.encrypt_blocks(keys);
        let rows: &mut [OkvsRow] = bytemuck::cast_slice_mut(keys);
        for row in rows.iter_mut() {
            let [a, b, c] =
                sample_distinct_triple(row.packed, self.sparse_cell_count).map(u64::from);
            row.packed = a | b << 21 | c << 42;
        }
        rows
    }

    /// Returns the cluster of each key.
    fn hash_to_clusters(&self, keys: &[Block]) -> Buffer<u32> {
        let mut clusters = Buffer::zeroed(keys.len());
        if self.cluster_count > 1 {
            clusters.par_chunks_mut(CHUNK_LEN).zip(keys.par_chunks(CHUNK_LEN)).for_each(
                |(clusters, keys)| {
                    let mut hashes = Buffer::from(keys);
                    self.cluster_hash.encrypt_blocks(&mut hashes);
                    for (cluster, &hash) in clusters.iter_mut().zip(&*hashes) {
                        *cluster = select_bucket(hash, self.cluster_count) as u32;
                    }
                },
            );
        }
        clusters
    }

    /// Partitions the key indices by the given cluster of each key.
    fn partition_keys(&self, clusters: &[u32], capacity: usize) -> Result<Buckets<u32>> {
        let indexed = clusters.iter().map(|&cluster| cluster as usize).zip(0..);
        Buckets::from_indexed(indexed, self.cluster_count, capacity)
    }

    /// Returns the number of clusters.
    pub fn cluster_count(&self) -> usize {
        self.cluster_count
    }

    /// Partitions the key indices by cluster, with no limit on a cluster's load.
    pub fn group_by_cluster(&self, keys: &[Block]) -> Buckets<u32> {
        let (clusters, mut loads) = (self.hash_to_clusters(keys), vec![0; self.cluster_count]);
        clusters.iter().for_each(|&cluster| loads[cluster as usize] += 1);
        self.partition_keys(&clusters, loads.into_iter().max().unwrap_or(0))
            .expect("the capacity is the maximum load")
    }

    /// Fills `table` so that each of the distinct keys decodes to its value.
    pub fn encode<V: Value>(
        &self,
        mut keys: Buffer<Block>,
        values: &[V],
        rng: &mut Prg,
        table: &mut [V],
    ) -> Result<()> {
        assert!(keys.len() == values.len() && table.len() == self.cell_count());
        if self.cluster_count == 1 {
            return solve::solve_cluster(self.hash_to_rows(&mut keys), values, rng, table);
        }
        let keys = &*keys;
        let indices = self.partition_keys(&self.hash_to_clusters(keys), self.max_cluster_load)?;
        let clusters =
            table.par_chunks_mut(self.cells_per_cluster()).zip(rng.fork_many(self.cluster_count));
        clusters.enumerate().try_for_each(|(cluster, (cells, mut rng))| {
            let indices = indices.get(cluster);
            let mut keys = Buffer::gather(keys, indices);
            let values = Buffer::gather(values, indices);
            solve::solve_cluster(self.hash_to_rows(&mut keys), &values, &mut rng, cells)
        })
    }

    /// Adds the decoding of each key to its value.
    pub fn decode<V: Value>(&self, table: &[V], keys: &[Block], values: &mut [V]) {
        assert!(keys.len() == values.len() && table.len() == self.cell_count());
        let clusters = table.chunks(self.cells_per_cluster());
        let dense: Vec<_> =
            clusters.map(|cells| DenseSums::new(&cells[self.sparse_cell_count..])).collect();
        keys.par_chunks(CHUNK_LEN).zip(values.par_chunks_mut(CHUNK_LEN)).for_each(
            |(keys, values)| {
                let (clusters, mut rows) = (self.hash_to_clusters(keys), Buffer::from(keys));
                let (clusters, rows) = (&*clusters, self.hash_to_rows(&mut rows));
                let cluster = |i: usize| clusters[i] as usize;
                // Short passes keep many cache misses in flight.
                let mut cells = Buffer::<[usize; 3]>::zeroed(rows.len());
                for (i, (row, cells)) in rows.iter().zip(&mut *cells).enumerate() {
                    *cells = row
                        .sparse_indices()
                        .map(|cell| cluster(i) * self.cells_per_cluster() + cell);
                }
                for (value, &[a, b, c]) in values.iter_mut().zip(&*cells) {
                    *value = value.add(table[a]).add(table[b]).add(table[c]);
                }
                for (i, (row, value)) in rows.iter().zip(values).enumerate() {
                    *value = value.add(dense[cluster(i)].sum_subset(row.dense_bits));
                }
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OptimizationGoal, run_pair};

    pub fn create_okvs(keys: usize) -> Okvs {
        run_pair(OptimizationGoal::Time, |party| Ok(Okvs::new(party, keys, 1)), |_| Ok(()))
            .unwrap()
            .0
    }

    fn encode_random<V: Value>(
        okvs: &Okvs,
        keys: &[Block],
        rng: &mut Prg,
    ) -> (Buffer<V>, Buffer<V>) {
        let (values, mut table) =
            (rng.random_values::<V>(keys.len()), Buffer::zeroed(okvs.cell_count()));
        okvs.encode(keys.into(), &values, rng, &mut table).unwrap();
        (values, table)
    }

    fn assert_round_trip<V: Value>(count: usize) {
        let (okvs, mut rng) = (create_okvs(count), Prg::from_key(1));
        let keys: Vec<Block> = (0..count as Block).collect();
        let (mut values, table) = encode_random::<V>(&okvs, &keys, &mut rng);
        okvs.decode(&table, &keys, &mut values);
        assert!(values.as_bytes().iter().all(|&byte| byte == 0));
    }

    #[test]
    fn keys_decode_to_their_values() {
        for count in [0, 1, 2, 3, 127, 1000, MAX_SINGLE_CLUSTER_KEYS, MAX_SINGLE_CLUSTER_KEYS + 1] {
            assert_round_trip::<u64>(count);
            assert_round_trip::<u128>(count);
        }
    }

    /// A cell left at zero would let the decoder rule out candidate keys.
    #[test]
    fn a_nearly_empty_table_is_random_in_every_cell_and_at_every_other_key() {
        let (okvs, mut rng) = (create_okvs(1000), Prg::from_key(2));
        let (_, table) = encode_random::<u64>(&okvs, &[1, 2, 3], &mut rng);
        let mut seen: Vec<u64> = vec![0; 1000];
        okvs.decode(&table, &(4..1004).collect::<Vec<_>>(), &mut seen);
        seen.extend(table.iter().chain(&[0]));
        assert_eq!(seen.iter().collect::<std::collections::HashSet<_>>().len(), seen.len());
    }
}
