//! `mcrg`: membership from a permuted conditional randomness generator (Tu et al., USENIX Security
//! 2025, the balanced protocol).
//!
//! A pMCRG gives values that agree exactly for members, in the sender's secret order. An nECRG
//! turns them into pads: its equality test is here, and its OTs are those of the finish.

use veilset_blocks::ecrg::{membership, negated};
use veilset_blocks::hashing::{CuckooTable, TableLayout, build_simple_table};
use veilset_blocks::ot::OtRole;
use veilset_blocks::{Buffer, OptimizationGoal, Party, Result};

use super::binned;
use super::descriptor::{
    Capability, MembershipBits, MembershipInput, MembershipProtocol, OutputKind, ProtocolDescriptor,
};
use crate::types::{Cost, Sizes};

pub(super) static DESCRIPTOR: ProtocolDescriptor = ProtocolDescriptor {
    name: "mcrg",
    source: "Tu et al., USENIX Security 2025, balanced",
    output_kind: OutputKind::SharedBits(MembershipProtocol { run_sender, run_receiver }),
    estimate_cost,
    round_trips: 12,
    capabilities: &[Capability::NeedsIfma],
};

fn run_sender(party: &mut Party, input: &MembershipInput) -> Result<MembershipBits> {
    let layout = TableLayout::new(party, input.sizes.sender, input.sizes.receiver);
    let table = CuckooTable::new(&layout, input.digests, &mut party.rng)?;
    let bins = binned::shuffle_slot_bins(&layout, &table.item_indices, &mut party.rng);
    let values = membership::run_sender(party, &layout, &table, &bins)?;
    party.channel.start_phase("equality");
    let shares = negated::compare_values(party, OtRole::Sender, &values)?;
    Ok(MembershipBits {
        slot_count: bins.len(),
        shares,
        item_indices: Buffer::gather(&table.item_indices, &bins),
    })
}

fn run_receiver(party: &mut Party, input: &MembershipInput) -> Result<MembershipBits> {
    let layout = TableLayout::new(party, input.sizes.sender, input.sizes.receiver);
    let (table, slots) =
        (build_simple_table(&layout, input.digests)?, layout.bucket_count * layout.max_cuckoo_load);
    let values = membership::run_receiver(party, &layout, &table, slots)?;
    party.channel.start_phase("equality");
    Ok(MembershipBits::from_receiver_shares(
        slots,
        negated::compare_values(party, OtRole::Receiver, &values)?,
    ))
}

fn estimate_cost(sizes: Sizes, goal: OptimizationGoal) -> Cost {
    // It is `bitshuffle` with the curve's work in place of the network's.
    (super::bitshuffle::DESCRIPTOR.estimate_cost)(sizes, goal)
        + Cost::new(5800.0, 62.0, 90.0) * sizes.sender
}
