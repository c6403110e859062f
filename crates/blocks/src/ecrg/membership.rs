//! pMCRG: values that agree exactly for members, from an OPPRF over hashed bins and a pECRG.

use super::permuted;
use crate::hashing::{Buckets, CuckooTable, TableLayout};
use crate::{Block, Buffer, Party, Result, Word, equality, opprf};

/// Returns a random value for each of the distinct `bins`, in that order.
pub fn run_sender(
    party: &mut Party,
    layout: &TableLayout,
    table: &CuckooTable,
    bins: &[u32],
) -> Result<Buffer<Block>> {
    party.channel.start_phase("opprf");
    let width = equality::compute_comparison_bits(layout.total_bin_count() * party.run_count);
    let values = opprf::query::<Block>(party, layout, table, width)?;
    party.channel.start_phase("pecrg");
    permuted::run_sender(party, &values, 1, bins)
}

/// Returns a random value for each of the sender's `slot_count` bins. It equals the sender's value
/// exactly if that bin's item is in `table`.
pub fn run_receiver(
    party: &mut Party,
    layout: &TableLayout,
    table: &Buckets<Block>,
    slot_count: usize,
) -> Result<Buffer<Block>> {
    party.channel.start_phase("opprf");
    let width = equality::compute_comparison_bits(layout.total_bin_count() * party.run_count);
    let mut targets = party.rng.random_values::<Block>(layout.total_bin_count());
    targets.iter_mut().for_each(|target| *target = target.low_bits(width));
    opprf::program(party, layout, table, &targets, width)?;
    party.channel.start_phase("pecrg");
    permuted::run_receiver(party, &targets, slot_count)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::hashing::build_simple_table;
    use crate::{OptimizationGoal, Prg, run_pair};

    type Sender = fn(&mut Party, &TableLayout, &CuckooTable, &[u32]) -> Result<Buffer<Block>>;
    type Receiver = fn(&mut Party, &TableLayout, &Buckets<Block>, usize) -> Result<Buffer<Block>>;

    /// Asserts that the outputs are equal exactly where a bin's membership equals
    /// `agree_for_members`.
    pub fn assert_outputs_agree(sender: Sender, receiver: Receiver, agree_for_members: bool) {
        let digests = Prg::from_key(1).random_values::<Block>(500);
        let ((a, items), b) = run_pair(
            OptimizationGoal::Time,
            |party| {
                let layout = TableLayout::new(party, 300, 400);
                let table = CuckooTable::new(&layout, &digests[..300], &mut party.rng)?;
                let bins = party.rng.random_permutation(layout.total_bin_count());
                Ok((
                    sender(party, &layout, &table, &bins)?,
                    Buffer::gather(&table.item_indices, &bins),
                ))
            },
            |party| {
                let layout = TableLayout::new(party, 300, 400);
                let table = build_simple_table(&layout, &digests[100..])?;
                receiver(party, &layout, &table, layout.total_bin_count())
            },
        )
        .unwrap();
        assert!(items.len() > 300);
        for (slot, item) in items.iter().enumerate() {
            assert_eq!(a[slot] == b[slot], (100..300).contains(item) == agree_for_members);
        }
    }

    #[test]
    fn outputs_agree_exactly_for_members() {
        assert_outputs_agree(run_sender, run_receiver, true);
    }
}
