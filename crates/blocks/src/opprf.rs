//! The oblivious programmable PRF over hashed bins (Pinkas et al., Eurocrypt 2019).
//!
//! The programmer has a target for each bin. The querying party gets that target if its item in the
//! bin is one of the programmer's items, and otherwise a random value. It cannot distinguish the
//! two cases as long as the targets are random.

use std::ops::Range;

use rayon::prelude::*;

use crate::hashing::{Buckets, CuckooTable, MAX_MEAN_BUCKET_LOAD, TableLayout};
use crate::okvs::Okvs;
use crate::oprf::batch::{BatchOprf, bind_to_bin};
use crate::ot::OtRole;
use crate::{Block, Buffer, CHUNK_LEN, Party, Result, Word};

/// The number of buckets in a batch. Small batches fill a pipeline sooner.
const BUCKETS_PER_BATCH: usize = 2;

/// The maximum mean number of queried items in a batch.
pub const MAX_MEAN_BATCH_LOAD: usize = BUCKETS_PER_BATCH * MAX_MEAN_BUCKET_LOAD;

/// One party's preprocessing for a batch of consecutive buckets.
pub struct Opprf<'a> {
    /// The batch's buckets.
    pub buckets: Range<usize>,
    layout: &'a TableLayout,
    oprf: BatchOprf,
    okvs: Okvs,
}

impl<'a> Opprf<'a> {
    /// Prepares every batch. The programmer has the role of the VOLE's sender.
    pub fn prepare_batches(
        party: &mut Party,
        role: OtRole,
        layout: &'a TableLayout,
    ) -> Result<Vec<Self>> {
        let key_count = 3 * layout.max_simple_load;
        let evaluation_count = layout.bucket_count * key_count;
        BatchOprf::announce(party, role, layout.total_bin_count(), evaluation_count);
        let prepare_batch = |first: usize| {
            let buckets = first..layout.bucket_count.min(first + BUCKETS_PER_BATCH);
            let bin_count = buckets.len() * layout.bins_per_bucket;
            let oprf = BatchOprf::prepare(party, role, bin_count, evaluation_count)?;
            Ok(Self {
                buckets,
                layout,
                oprf,
                okvs: Okvs::new(party, key_count, layout.bucket_count * layout.budget_divisor),
            })
        };
        (0..layout.bucket_count).step_by(BUCKETS_PER_BATCH).map(prepare_batch).collect()
    }

    /// Returns the indices of the batch's bins in the whole table.
    pub fn get_bins(&self) -> Range<usize> {
        let bins = self.layout.bins_per_bucket;
        self.buckets.start * bins..self.buckets.end * bins
    }

    /// Programs the lowest `bits` bits of `targets`, one for each of the batch's bins.
    pub fn program<W: Word>(
        self,
        party: &mut Party,
        table: &Buckets<Block>,
        targets: &[W],
        bits: usize,
    ) -> Result<()> {
        let Self { buckets, layout, oprf, okvs } = self;
        let keys = oprf.receive_keys(party)?;
        let mut tables = Buffer::<W>::zeroed(buckets.len() * okvs.cell_count());
        let rngs = party.rng.fork_many(buckets.len());
        (buckets.clone(), tables.par_chunks_mut(okvs.cell_count()), rngs)
            .into_par_iter()
            .try_for_each(|(bucket, table_cells, mut rng)| {
                // The peer could time a bucket's true load and correlate it with its own loads.
                let digests = table.get_padded(bucket, &mut rng);
                let first_bin = (bucket - buckets.start) * layout.bins_per_bucket;
                let (mut okvs_keys, mut values) =
                    (Buffer::zeroed(3 * digests.len()), Buffer::zeroed(3 * digests.len()));
                let chunks = (
                    digests.par_chunks(CHUNK_LEN),
                    okvs_keys.par_chunks_mut(3 * CHUNK_LEN),
                    values.par_chunks_mut(3 * CHUNK_LEN),
                );
                chunks.into_par_iter().with_min_len(16).for_each(|(digests, okvs_keys, values)| {
                    let bins = layout.compute_candidate_bins(digests);
                    let outputs = keys.evaluate(digests, first_bin, &bins, okvs_keys);
                    for ((value, &output), &bin) in
                        values.iter_mut().zip(&*outputs).zip(bins.as_flattened())
                    {
                        *value = W::truncate(output) ^ targets[first_bin + bin as usize];
                    }
                });
                okvs.encode(okvs_keys, &values, &mut rng, table_cells)
            })?;
        party.channel.report_progress(buckets.start as u64, layout.bucket_count as u64);
        party.send_words(&tables, bits)
    }

    /// Sends the query of each of the batch's bins at its digest, for values of `bits` bits.
    pub fn start_query<W: Word>(
        self,
        party: &mut Party,
        table: &'a CuckooTable,
        bits: usize,
    ) -> Result<Query<'a, W>> {
        let digests = &table.digests[self.get_bins()];
        let Self { buckets, layout, oprf, okvs } = self;
        let outputs = oprf.query(party, digests)?;
        let values =
            Buffer::collect(outputs.iter().map(|&output| W::truncate(output).low_bits(bits)));
        Ok(Query { buckets, layout, digests, okvs, values, bits })
    }
}

/// A batch's query that awaits the programmer's reply.
pub struct Query<'a, W: Word> {
    buckets: Range<usize>,
    layout: &'a TableLayout,
    digests: &'a [Block],
    okvs: Okvs,
    values: Buffer<W>,
    bits: usize,
}

impl<W: Word> Query<'_, W> {
    /// Returns the value of each of the batch's bins.
    pub fn receive_values(self, party: &mut Party) -> Result<Buffer<W>> {
        let Self { buckets, layout, digests, okvs, mut values, bits } = self;
        let tables = party.recv_words::<W>(buckets.len() * okvs.cell_count(), bits)?;
        let tables = tables.par_chunks(okvs.cell_count());
        tables.zip(values.par_chunks_mut(layout.bins_per_bucket)).enumerate().for_each(
            |(i, (table_cells, values))| {
                let bins = i * layout.bins_per_bucket..(i + 1) * layout.bins_per_bucket;
                let okvs_keys = Buffer::collect(bins.map(|bin| bind_to_bin(digests[bin], bin)));
                okvs.decode(table_cells, &okvs_keys, values);
            },
        );
        party.channel.report_progress(buckets.start as u64, layout.bucket_count as u64);
        Ok(values)
    }
}

/// Programs the lowest `bits` bits of `targets`, one for each bin of the whole table.
pub fn program<W: Word>(
    party: &mut Party,
    layout: &TableLayout,
    table: &Buckets<Block>,
    targets: &[W],
    bits: usize,
) -> Result<()> {
    Opprf::prepare_batches(party, OtRole::Sender, layout)?.into_iter().try_for_each(|batch| {
        let targets = &targets[batch.get_bins()];
        batch.program(party, table, targets, bits)
    })
}

/// Queries each bin of the whole table at its digest, and returns values of `bits` bits.
pub fn query<W: Word>(
    party: &mut Party,
    layout: &TableLayout,
    table: &CuckooTable,
    bits: usize,
) -> Result<Buffer<W>> {
    let batches = Opprf::prepare_batches(party, OtRole::Receiver, layout)?;
    let queries = batches
        .into_iter()
        .map(|batch| Ok((batch.get_bins(), batch.start_query(party, table, bits)?)));
    let mut values = Buffer::zeroed(layout.total_bin_count());
    for (bins, query) in queries.collect::<Result<Vec<_>>>()? {
        values[bins].copy_from_slice(&query.receive_values(party)?);
    }
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hashing::{EMPTY, build_simple_table};
    use crate::{OptimizationGoal, Prg, run_pair};

    fn assert_members_get_targets<W: Word>(queried: usize, programmed: usize, bits: usize) {
        let digests = Prg::from_key(1).random_values::<Block>(queried + programmed);
        let shared_from = queried / 2;
        let ((table, values), targets) = run_pair(
            OptimizationGoal::Time,
            |party| {
                let layout = TableLayout::new(party, queried, programmed);
                let table = CuckooTable::new(&layout, &digests[..queried], &mut party.rng)?;
                let values = query::<W>(party, &layout, &table, bits)?;
                Ok((table, values))
            },
            |party| {
                let layout = TableLayout::new(party, queried, programmed);
                let table = build_simple_table(&layout, &digests[shared_from..][..programmed])?;
                let targets = party.rng.random_values::<W>(layout.total_bin_count());
                program(party, &layout, &table, &targets, bits)?;
                Ok(targets)
            },
        )
        .unwrap();
        for ((&item, &value), target) in table.item_indices.iter().zip(&*values).zip(&*targets) {
            let member =
                item != EMPTY && (shared_from..shared_from + programmed).contains(&(item as usize));
            assert_eq!(value == target.low_bits(bits), member);
        }
    }

    #[test]
    fn exactly_the_members_get_their_target() {
        assert_members_get_targets::<u64>(0, 0, 64);
        assert_members_get_targets::<u64>(1, 1, 52);
        assert_members_get_targets::<u64>(10, 50_000, 64);
        assert_members_get_targets::<u128>(140_000, 60_000, 68);
    }
}
