//! The unbalanced pMCRG and pnMCRG, whose traffic grows far slower than the receiver's set.
//!
//! A batch OPRF maps both sides' bins to random values, and [`polynomial`] evaluation gives a row
//! of cells for each bin. A member's row has one equal cell, and any other row none.

use super::permuted;
use super::permuted_negated::RowEqualityTest;
use crate::hashing::{self, Buckets, CuckooTable, TableCapacity, TableLayout};
use crate::oprf::batch;
use crate::ot::{self, OtRole};
use crate::polynomial::{self, Client, Server};
use crate::{Block, Buffer, CHUNK_LEN, Party, Result, bounds, equality};

/// The public parameters for two sizes.
#[derive(Clone, Copy, Debug)]
pub struct Parameters {
    /// The sizes of the hash tables.
    pub capacity: TableCapacity,
    /// The parameters of the polynomial evaluation, which has one cell per bin.
    pub evaluation: polynomial::Parameters,
    receiver_item_count: usize,
}

impl Parameters {
    /// Selects the parameters with the least traffic, for one of [`Party::run_count`] runs.
    pub fn new(sender_items: usize, receiver_items: usize, run_count: usize) -> Self {
        let min_capacity = TableCapacity::new(sender_items, receiver_items, run_count);
        let candidates = (3..=7).flat_map(|slots_per_value| {
            // Unused slots can hold more bins, which lowers the load of each bin.
            let per_batch = polynomial::Parameters::cells_per_batch(slots_per_value);
            let max_bins = (min_capacity.bucket_count * min_capacity.bins_per_bucket)
                .next_multiple_of(per_batch)
                / min_capacity.bucket_count;
            [min_capacity.bins_per_bucket, max_bins].into_iter().flat_map(move |bins| {
                let (capacity, cells) =
                    (min_capacity.with_bins_per_bucket(bins), min_capacity.bucket_count * bins);
                // An item is in a given bin with probability 3 / cells. Overflow gets half a part
                // of the budget.
                let level = bounds::compute_union_bound_bits(2 * cells * run_count);
                let load = bounds::compute_load_bound(3 * receiver_items, cells, level)
                    .min(receiver_items);
                polynomial::Parameters::iter_candidates(cells, load, slots_per_value, run_count)
                    .map(move |evaluation| Self {
                        capacity,
                        evaluation,
                        receiver_item_count: receiver_items,
                    })
            })
        });
        candidates
            .min_by_key(Self::estimate_traffic)
            .expect("column height 1 is valid for every size")
    }

    /// Returns the number of rows that the sender keeps: its items and, with several buckets, some
    /// empty bins.
    pub fn row_count(&self) -> usize {
        self.capacity.bucket_count * self.capacity.max_cuckoo_load
    }

    /// Prepares the test that follows the pMCRG. Doing so first saves traffic.
    pub fn prepare_test(&self, party: &mut Party, role: OtRole) -> Result<RowEqualityTest> {
        party.channel.start_phase("set-up correlations");
        RowEqualityTest::prepare(party, role, self.row_count(), self.evaluation.column_count)
    }

    /// Estimates the traffic of a pnMCRG in bytes.
    pub fn estimate_traffic(&self) -> usize {
        let polynomial::Parameters { cell_count: bins, column_count: columns, .. } =
            self.evaluation;
        let (tests, width) = (
            self.row_count() * columns,
            equality::compute_comparison_bits(self.row_count() * columns),
        );
        let oprf_bits = bins * if 3 * self.receiver_item_count > 1 << 22 { 128 } else { 64 };
        self.evaluation.estimate_traffic()
            + ot::estimate_traffic(&[2 * (width - 1) * tests, oprf_bits])
            + (oprf_bits + 4 * width * tests) / 8
            + 32 * (bins * columns + tests)
    }
}

/// Runs the sender of the pMCRG. It returns a row of [`polynomial::Parameters::column_count`]
/// random values for each of the distinct `bins`, in that order.
pub fn run_sender(
    party: &mut Party,
    parameters: &Parameters,
    table: &CuckooTable,
    bins: &[u32],
) -> Result<Buffer<Block>> {
    party.channel.start_phase("set-up keys");
    let client = Client::new(party, parameters.evaluation)?;
    party.channel.start_phase("oprf");
    let values = batch::query(party, &table.digests, 3 * parameters.receiver_item_count)?;
    party.channel.start_phase("polynomials");
    let cells = client.query(party, &values)?;
    party.channel.start_phase("pecrg");
    permuted::run_sender(party, &cells, parameters.evaluation.column_count, bins)
}

/// Runs the receiver of the pMCRG, and returns [`Parameters::row_count`] rows. One value of a row
/// equals the sender's if that bin's item is among `digests`, and otherwise none does.
pub fn run_receiver(
    party: &mut Party,
    parameters: &Parameters,
    layout: &TableLayout,
    digests: &[Block],
) -> Result<Buffer<Block>> {
    let polynomial::Parameters {
        cell_count: cells,
        column_count: columns,
        column_height: height,
        ..
    } = parameters.evaluation;
    let table = fill_bins(layout, digests, columns * height)?;
    party.channel.start_phase("set-up keys");
    let server = Server::new(party, parameters.evaluation)?;
    party.channel.start_phase("oprf");
    let keys = batch::Keys::new(party, cells, 3 * parameters.receiver_item_count)?;
    party.channel.start_phase("polynomials");
    let same_bin = vec![[0]; height];
    let cells = server.answer_query(party, |bin, column, elements| {
        let indices = table.get(bin).iter().skip(column * height);
        elements
            .iter_mut()
            .zip(indices)
            .for_each(|(element, &index)| *element = digests[index as usize]);
        // The padding goes through the OPRF too, so that a reply's time does not depend on the loads.
        elements.copy_from_slice(&keys.evaluate(
            elements,
            bin,
            &same_bin,
            &mut Buffer::zeroed(height),
        ));
    })?;
    party.channel.start_phase("pecrg");
    permuted::run_receiver(party, &cells, parameters.row_count() * columns)
}

/// Inserts the index of each digest into all three of its candidate bins.
fn fill_bins(layout: &TableLayout, digests: &[Block], load: usize) -> Result<Buckets<u32>> {
    let candidates = digests.chunks(CHUNK_LEN).flat_map(|digests| {
        let bins = layout.compute_candidate_bins(digests);
        (0..bins.len()).map(move |i| bins[i])
    });
    let entries = candidates.enumerate().flat_map(|(index, bins)| {
        let first_bin =
            hashing::select_bucket(digests[index], layout.bucket_count) * layout.bins_per_bucket;
        bins.map(|bin| (first_bin + bin as usize, index as u32))
    });
    Buckets::from_indexed(entries, layout.total_bin_count(), load)
}

/// Runs the sender of the pnMCRG. It returns a pad for each of the [`Parameters::row_count`]
/// distinct `bins`, in that order.
pub fn run_negated_sender(
    party: &mut Party,
    parameters: &Parameters,
    table: &CuckooTable,
    bins: &[u32],
) -> Result<Buffer<Block>> {
    let test = parameters.prepare_test(party, OtRole::Receiver)?;
    let values = run_sender(party, parameters, table, bins)?;
    test.derive_pads(party, &values)
}

/// Runs the receiver of the pnMCRG, and returns [`Parameters::row_count`] pads. A pad equals the
/// sender's exactly if that bin's item is not among `digests`.
pub fn run_negated_receiver(
    party: &mut Party,
    parameters: &Parameters,
    layout: &TableLayout,
    digests: &[Block],
) -> Result<Buffer<Block>> {
    let test = parameters.prepare_test(party, OtRole::Sender)?;
    let values = run_receiver(party, parameters, layout, digests)?;
    test.derive_pads(party, &values)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{FailureEvent, OptimizationGoal, Prg, run_pair};

    #[test]
    fn pads_agree_exactly_for_non_members() {
        let (digests, parameters) =
            (Prg::from_key(1).random_values::<Block>(50_100), Parameters::new(300, 50_000, 1));
        assert!(parameters.evaluation.column_count > 1);
        let ((a, items), b) = run_pair(
            OptimizationGoal::Time,
            |party| {
                let layout = TableLayout::with_capacity(party, parameters.capacity);
                let table = CuckooTable::new(&layout, &digests[..300], &mut party.rng)?;
                let bins = &party.rng.random_permutation(layout.total_bin_count())[..300];
                let pads = run_negated_sender(party, &parameters, &table, bins)?;
                let meter = party.channel.meter();
                let bytes = (meter.bytes_sent + meter.bytes_received) as usize;
                assert!(
                    bytes.abs_diff(parameters.estimate_traffic()) < bytes / 25,
                    "the estimate is near"
                );
                Ok((pads, Buffer::gather(&table.item_indices, bins)))
            },
            |party| {
                let layout = TableLayout::with_capacity(party, parameters.capacity);
                run_negated_receiver(party, &parameters, &layout, &digests[100..])
            },
        )
        .unwrap();
        assert!((0..300).all(|row| (a[row] != b[row]) == (100..300).contains(&items[row])));
    }

    #[test]
    fn a_bin_above_its_public_capacity_is_an_error() {
        let (layout, ()) =
            run_pair(OptimizationGoal::Time, |party| Ok(TableLayout::new(party, 1, 3)), |_| Ok(()))
                .unwrap();
        assert!(fill_bins(&layout, &[7; 3], 3).is_ok());
        assert_eq!(
            fill_bins(&layout, &[7; 3], 2).err(),
            Some(FailureEvent::BucketOverflow { capacity: 2 }.into())
        );
    }

    #[test]
    fn every_size_has_parameters_that_bound_false_positives() {
        let sizes = [
            0,
            1,
            16,
            129,
            1 << 10,
            1 << 14,
            1 << 18,
            1 << 20,
            1 << 22,
            1 << 26,
            u32::MAX as usize,
        ];
        for (sender, receiver) in sizes.into_iter().flat_map(|a| sizes.map(|b| (a, b))) {
            for run_count in [1, 1 << 12] {
                let parameters = Parameters::new(sender, receiver, run_count).evaluation;
                let probability = (parameters.column_height as f64
                    / parameters.plain_modulus as f64)
                    .powi(parameters.slots_per_value as i32);
                assert!(
                    probability
                        * (parameters.cell_count * parameters.column_count * run_count) as f64
                        <= 44f64.exp2().recip()
                );
                assert!(
                    parameters.cell_count * parameters.column_count * parameters.column_height
                        >= 3 * receiver
                );
            }
        }
    }

    #[test]
    fn four_times_the_receivers_items_take_at_most_twice_the_bytes() {
        for sender in (4..=10).map(|log| 1 << log) {
            let [small, large] = [20, 22].map(|log| Parameters::new(sender, 1 << log, 1));
            assert!(
                small.estimate_traffic() < 9 << 19
                    && large.estimate_traffic() <= 2 * small.estimate_traffic()
            );
        }
    }
}
