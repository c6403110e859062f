//! What `pir-ddh` and `pir-ps` share (Zhang et al., CCS 2024, figure 9).
//!
//! The receiver draws a value for each cuckoo bin, and stores it under each of its items in that
//! bin, padded by a DH OPRF. The sender reads the store privately, once for each item, and so gets
//! its bin's value exactly for a member. A permuted equality test compares the two.

use rand::seq::SliceRandom;
use veilset_blocks::hashing::{CuckooTable, EMPTY, TableLayout, build_simple_table};
use veilset_blocks::oprf::batch::bind_to_bin;
use veilset_blocks::oprf::dh;
use veilset_blocks::permuted_equality::{PermutationMethod, PermutedEquality};
use veilset_blocks::pir::store::PirStore;
use veilset_blocks::{Block, Buffer, Party, Prg, Result, Word, bounds, pir};

use super::descriptor::{MembershipBits, MembershipInput};
use crate::types::{Cost, Sizes};

/// What both parties derive from the sizes.
struct Shape {
    layout: TableLayout,
    store: PirStore,
    value_bytes: usize,
}

/// A non-member decodes to its bin's value only by chance.
fn compute_value_bytes(sizes: Sizes, runs: usize) -> usize {
    bounds::compute_union_bound_bits(sizes.sender * runs).div_ceil(8)
}

impl Shape {
    fn new(party: &mut Party, sizes: Sizes) -> Self {
        let value_bytes = compute_value_bytes(sizes, party.run_count);
        Self {
            layout: TableLayout::new(party, sizes.sender, sizes.receiver),
            store: PirStore::new(party, 3 * sizes.receiver, sizes.sender, value_bytes),
            value_bytes,
        }
    }

    /// Each of the receiver's digests in each of its bins: the labels, and their bins.
    fn list_entries(&self, digests: &[Block]) -> Result<(Buffer<Block>, Buffer<u32>)> {
        let (layout, table) = (&self.layout, build_simple_table(&self.layout, digests)?);
        let (mut labels, mut bins) =
            (Buffer::zeroed(3 * digests.len()), Buffer::zeroed(3 * digests.len()));
        let mut outputs = labels.iter_mut().zip(bins.iter_mut());
        for bucket in 0..layout.bucket_count {
            let digests = table.get(bucket);
            for (&digest, candidates) in
                digests.iter().zip(&*layout.compute_candidate_bins(digests))
            {
                for (&candidate, output) in candidates.iter().zip(&mut outputs) {
                    let bin = bucket * layout.bins_per_bucket + candidate as usize;
                    (*output.0, *output.1) = (bind_to_bin(digest, bin), bin as u32);
                }
            }
        }
        Ok((labels, bins))
    }

    /// Draws the bins' values, and returns them with the store's cells.
    fn program_store(
        &self,
        party: &mut Party,
        key: &dh::Key,
        digests: &[Block],
    ) -> Result<[Buffer<Block>; 2]> {
        let mut values = party.rng.random_values::<Block>(self.layout.total_bin_count());
        values.iter_mut().for_each(|value| *value = value.low_bits(8 * self.value_bytes));
        let (labels, bins) = self.list_entries(digests)?;
        // The bin is in the OPRF's input: the sender may see any cell, and one pad for all three
        // of an item's bins would open the values of bins that it did not ask for.
        let mut padded = key.evaluate(party, &labels)?;
        padded.iter_mut().zip(&*bins).for_each(|(pad, &bin)| *pad ^= values[bin as usize]);
        let mut cells = Buffer::zeroed(self.store.okvs.cell_count());
        self.store.okvs.encode(labels, &padded, &mut party.rng, &mut cells)?;
        Ok([values, cells])
    }

    fn create_equality_test(&self, method: PermutationMethod, sizes: Sizes) -> PermutedEquality {
        PermutedEquality { method, value_bytes: self.value_bytes, output_count: sizes.sender }
    }
}

/// The full bins in random order, then the empty ones. The bits are open, so the order must mix the
/// buckets too: else it would show the overlap in each.
fn shuffle_occupied_bins(items: &[u32], rng: &mut Prg) -> Buffer<u32> {
    let mut bins = Buffer::collect(0..items.len() as u32);
    bins.sort_unstable_by_key(|&bin| items[bin as usize]);
    let full = bins.partition_point(|&bin| items[bin as usize] != EMPTY);
    bins[..full].shuffle(rng);
    bins
}

pub fn run_sender(
    party: &mut Party,
    input: &MembershipInput,
    method: PermutationMethod,
) -> Result<MembershipBits> {
    party.channel.start_phase("set-up");
    let (shape, function) = (Shape::new(party, input.sizes), dh::Client::new(party));
    let reader = shape.store.set_up_client::<Block>(party)?;

    party.channel.start_phase("oprf");
    let table = CuckooTable::new(&shape.layout, input.digests, &mut party.rng)?;
    let sources = shuffle_occupied_bins(&table.item_indices, &mut party.rng);
    let full = &sources[..input.sizes.sender];
    let labels = Buffer::collect(
        full.iter().map(|&bin| bind_to_bin(table.digests[bin as usize], bin as usize)),
    );
    let pads = function.query(party, &labels)?;

    party.channel.start_phase("retrieval");
    let padded = shape.store.decode_keys(party, &reader, &labels)?;
    let mut values = Buffer::<Block>::zeroed(sources.len());
    for (&bin, (pad, padded)) in full.iter().zip(pads.iter().zip(&*padded)) {
        values[bin as usize] = (pad ^ padded).low_bits(8 * shape.value_bytes);
    }

    party.channel.start_phase("equality");
    shape.create_equality_test(method, input.sizes).run_sender(party, &values, &sources)?;
    Ok(MembershipBits::from_open_slots(Buffer::gather(&table.item_indices, full)))
}

pub fn run_receiver(
    party: &mut Party,
    input: &MembershipInput,
    method: PermutationMethod,
) -> Result<MembershipBits> {
    party.channel.start_phase("set-up");
    let (shape, key) = (Shape::new(party, input.sizes), dh::Key::new(party));
    let [values, cells] = shape.program_store(party, &key, input.digests)?;
    let prepared = shape.store.prepare_table(&cells);
    drop(cells);
    let reader = shape.store.set_up_server(party, &prepared)?;

    party.channel.start_phase("oprf");
    key.answer_query(party, input.sizes.sender)?;

    party.channel.start_phase("retrieval");
    shape.store.answer_query(party, &reader, &prepared)?;

    party.channel.start_phase("equality");
    let members = shape.create_equality_test(method, input.sizes).run_receiver(party, &values)?;
    Ok(MembershipBits::from_receiver_shares(input.sizes.sender, members))
}

fn get_retrieval_sizes(keys: usize, reads: usize, cell_bytes: usize) -> pir::PirSizes {
    // A store has about 1.32 cells a key.
    pir::PirSizes { cell_count: keys * 4 / 3 + 200, cell_bytes, batch_size: 3 * reads }
}

/// Preparing a store of `keys` keys for retrieval.
pub fn estimate_preparation_cost(keys: usize, reads: usize, cell_bytes: usize) -> Cost {
    Cost::new(2.2, 0.0, 2.0) * get_retrieval_sizes(keys, reads, cell_bytes).slot_count()
}

/// Serving that store once.
pub fn estimate_response_cost(keys: usize, reads: usize, cell_bytes: usize) -> Cost {
    let sizes = get_retrieval_sizes(keys, reads, cell_bytes);
    // There is one dense cell for each 512 keys.
    let bytes = sizes.estimate_traffic() + keys / 512 * cell_bytes;
    Cost::new(1.0, 1.0, 2.0) * bytes + Cost::new(1.9, 0.0, 0.0) * sizes.slot_count()
}

/// All but the permuted equality test.
pub fn estimate_cost(sizes: Sizes) -> Cost {
    let (fixed, per_sender_item) = (Cost::new(5e6, 2e4, 3e7), Cost::new(2800.0, 64.0, 300.0));
    Cost::from_linear_model(sizes, fixed, per_sender_item, Cost::new(4450.0, 0.0, 130.0))
        + estimate_preparation_cost(3 * sizes.receiver, sizes.sender, compute_value_bytes(sizes, 1))
        + estimate_response_cost(3 * sizes.receiver, sizes.sender, compute_value_bytes(sizes, 1))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use veilset_blocks::{OptimizationGoal, run_pair};

    use super::*;

    /// The pads are found as the sender would find them, if it knew the bins' values.
    #[test]
    fn no_pad_serves_two_bins_and_no_value_two_runs() {
        let digests = Prg::from_key(1).random_values::<Block>(50);
        let run = |party: &mut Party| {
            let (shape, key) =
                (Shape::new(party, Sizes { sender: 20, receiver: 50 }), dh::Key::new(party));
            let [values, cells] = shape.program_store(party, &key, &digests)?;
            let (labels, bins) = shape.list_entries(&digests)?;
            let mut pads = Buffer::gather(&values, &bins);
            shape.store.okvs.decode(&cells, &labels, &mut pads);
            Ok([pads.to_vec(), values.to_vec()].concat())
        };
        // The two runs have one public seed, so only fresh secrets can keep them apart.
        let (first, second) = run_pair(OptimizationGoal::Time, run, run).unwrap();
        assert_eq!(first.iter().chain(&second).collect::<HashSet<_>>().len(), 2 * first.len());
    }

    #[test]
    fn the_order_of_the_bits_follows_neither_bins_nor_items() {
        let items = Vec::from_iter((0..4000).map(|bin| if bin % 2 == 0 { bin / 2 } else { EMPTY }));
        let order = shuffle_occupied_bins(&items, &mut Prg::from_key(1));
        assert!(order[..2000].iter().all(|bin| bin % 2 == 0));
        assert!((450..550).contains(&order[..1000].iter().filter(|&&bin| bin < 2000).count()));
    }
}
