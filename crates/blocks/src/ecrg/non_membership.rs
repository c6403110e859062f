//! pnMCRG: pads that agree exactly for non-members, from a pMCRG and an nECRG.

use super::{membership, negated};
use crate::hashing::{Buckets, CuckooTable, TableLayout};
use crate::ot::OtRole;
use crate::{Block, Buffer, Party, Result};

/// Returns a pad for each of the distinct `bins`, in that order.
pub fn run_sender(
    party: &mut Party,
    layout: &TableLayout,
    table: &CuckooTable,
    bins: &[u32],
) -> Result<Buffer<Block>> {
    let values = membership::run_sender(party, layout, table, bins)?;
    negated::generate_pads(party, OtRole::Sender, &values)
}

/// Returns a pad for each of the sender's `slot_count` bins. It is the sender's pad exactly if that bin's
/// item is not in `table`.
pub fn run_receiver(
    party: &mut Party,
    layout: &TableLayout,
    table: &Buckets<Block>,
    slot_count: usize,
) -> Result<Buffer<Block>> {
    let values = membership::run_receiver(party, layout, table, slot_count)?;
    negated::generate_pads(party, OtRole::Receiver, &values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pads_agree_exactly_for_non_members() {
        membership::tests::assert_outputs_agree(run_sender, run_receiver, false);
    }
}
