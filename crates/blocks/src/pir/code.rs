//! The batch code: every cell lies in three buckets, and a batch takes at most one from each.
//!
//! One random permutation assigns the three copies of the cells of a row to the buckets. A cell's
//! buckets are therefore distinct and uniform, as in cuckoo hashing, and all buckets have the same
//! length. Cells of one row never share a bucket, which only makes a violation of Hall's condition
//! less likely.

use rayon::prelude::*;

use super::grid::{COPY_COUNT, Grid};
use crate::hashing::cuckoo;
use crate::{Block, Buffer, Cipher, Result};

/// Samples the public permutation of each row.
pub struct RowPermuter<'a> {
    hash: &'a Cipher,
    random: Buffer<Block>,
    buckets: Buffer<u32>,
}

impl<'a> RowPermuter<'a> {
    pub fn new(hash: &'a Cipher, grid: &Grid) -> Self {
        Self {
            hash,
            random: Buffer::zeroed(grid.bucket_count() / 2),
            buckets: Buffer::zeroed(grid.bucket_count()),
        }
    }

    /// Returns the buckets of each cell of a row.
    pub fn sample_row(&mut self, row: usize) -> &[[u32; COPY_COUNT]] {
        self.hash.fill_keystream((row * self.random.len()) as Block, &mut self.random);
        let buckets = &mut *self.buckets;
        for (i, &(mut random)) in bytemuck::cast_slice::<_, u64>(&self.random).iter().enumerate() {
            let other = crate::hashing::sample_below(&mut random, i + 1);
            buckets[i] = buckets[other];
            buckets[other] = i as u32;
        }
        buckets.as_chunks().0
    }
}

/// The assignment of requested indices to buckets.
pub struct Schedule {
    /// The requested indices, sorted and without duplicates.
    pub distinct_indices: Buffer<usize>,
    /// For each bucket, the position of its index in `distinct_indices`, or `EMPTY`.
    pub bucket_assignments: Buffer<u32>,
}

impl Schedule {
    pub fn new(hash: &Cipher, grid: &Grid, indices: &[usize]) -> Result<Self> {
        let mut sorted = Buffer::from(indices);
        sorted.sort_unstable();
        let iter_duplicates = || sorted.chunk_by(|a, b| a == b);
        let mut distinct_indices = Buffer::zeroed(iter_duplicates().count());
        distinct_indices
            .iter_mut()
            .zip(iter_duplicates())
            .for_each(|(index, iter_duplicates)| *index = iter_duplicates[0]);

        // Every row is sampled, even if unused, so that the running time does not depend on the
        // indices.
        let (mut candidates, row_cells) =
            (Buffer::zeroed(distinct_indices.len()), grid.cells_per_row());
        let mut rest = distinct_indices.iter().zip(candidates.iter_mut()).peekable();
        let rows: Vec<Vec<_>> = (1..=grid.row_count)
            .map(|end| {
                std::iter::from_fn(|| rest.next_if(|(index, _)| **index < end * row_cells))
                    .collect()
            })
            .collect();
        rows.into_par_iter().enumerate().for_each_init(
            || RowPermuter::new(hash, grid),
            |permuter, (row, requests)| {
                let buckets = permuter.sample_row(row);
                requests.into_iter().for_each(|(index, found)| *found = buckets[index % row_cells]);
            },
        );
        let mut bucket_assignments = Buffer::zeroed(grid.bucket_count());
        cuckoo::insert_items(&candidates, &mut bucket_assignments)?;
        Ok(Self { distinct_indices, bucket_assignments })
    }
}
