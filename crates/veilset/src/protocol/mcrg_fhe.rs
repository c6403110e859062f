//! `mcrg-fhe`: a small sender against a large receiver, by polynomial evaluation under BFV (Tu et
//! al., USENIX Security 2025, the unbalanced protocol).
//!
//! The unbalanced pMCRG gives a row of values for each of the sender's items, in its secret order.
//! One of them agrees for a member. Equality tests, summed along the row, leave the shared bit; the
//! OTs that would complete the pnMCRG are those of the finish.

use veilset_blocks::ecrg::permuted_negated::RowEqualityTest;
use veilset_blocks::ecrg::unbalanced::{self, Parameters};
use veilset_blocks::hashing::{CuckooTable, TableLayout};
use veilset_blocks::ot::OtRole;
use veilset_blocks::{Buffer, OptimizationGoal, Party, Result};

use super::binned;
use super::descriptor::{
    Capability, MembershipBits, MembershipInput, MembershipProtocol, OutputKind, ProtocolDescriptor,
};
use crate::types::{Cost, Sizes};

pub(super) static DESCRIPTOR: ProtocolDescriptor = ProtocolDescriptor {
    name: "mcrg-fhe",
    source: "Tu et al., USENIX Security 2025, unbalanced",
    output_kind: OutputKind::SharedBits(MembershipProtocol { run_sender, run_receiver }),
    estimate_cost,
    round_trips: 15,
    capabilities: &[Capability::NeedsIfma],
};

fn run_sender(party: &mut Party, input: &MembershipInput) -> Result<MembershipBits> {
    let (shape, layout, test) = prepare_test(party, OtRole::Receiver, input.sizes)?;
    let table = CuckooTable::new(&layout, input.digests, &mut party.rng)?;
    let bins = binned::shuffle_slot_bins(&layout, &table.item_indices, &mut party.rng);
    let values = unbalanced::run_sender(party, &shape, &table, &bins)?;
    party.channel.start_phase("equality");
    let shares = test.compare_rows(party, &values)?;
    Ok(MembershipBits {
        slot_count: bins.len(),
        shares,
        item_indices: Buffer::gather(&table.item_indices, &bins),
    })
}

fn run_receiver(party: &mut Party, input: &MembershipInput) -> Result<MembershipBits> {
    let (shape, layout, test) = prepare_test(party, OtRole::Sender, input.sizes)?;
    let values = unbalanced::run_receiver(party, &shape, &layout, input.digests)?;
    party.channel.start_phase("equality");
    Ok(MembershipBits::from_receiver_shares(shape.row_count(), test.compare_rows(party, &values)?))
}

fn prepare_test(
    party: &mut Party,
    side: OtRole,
    sizes: Sizes,
) -> Result<(Parameters, TableLayout, RowEqualityTest)> {
    let shape = Parameters::new(sizes.sender, sizes.receiver, party.run_count);
    let test = shape.prepare_test(party, side)?;
    party.channel.start_phase("set-up bins");
    Ok((shape, TableLayout::with_capacity(party, shape.capacity), test))
}

fn estimate_cost(sizes: Sizes, _: OptimizationGoal) -> Cost {
    let shape = Parameters::new(sizes.sender, sizes.receiver, 1);
    let polynomials = shape.evaluation;
    let (batches, columns, height) =
        (polynomials.batch_count(), polynomials.column_count, polynomials.column_height);
    // Two columns run at a time, each with its own coefficients. Their making is quadratic.
    let term = Cost::new(15e3 * polynomials.limb_count() as f64 + 55.0 * height as f64, 0.0, 0.0);
    let coefficients = Cost::new(0.0, 0.0, 33e3) * (columns.min(2) * height);
    Cost::new(2e7, 3e4, 3.5e7)
        + Cost::new(0.0, 1.0, 1.0) * shape.estimate_traffic()
        + term * (batches * columns.next_multiple_of(2) * (height + 1))
        + coefficients
        + Cost::new(9e5, 0.0, 0.0) * (batches * (polynomials.power_count() + columns))
        + Cost::new(0.0, 0.0, 1.2e6) * polynomials.power_count()
        + Cost::new(1500.0, 0.0, 100.0) * (polynomials.cell_count * columns)
        + Cost::new(5500.0, 0.0, 150.0) * (shape.row_count() * columns)
        + Cost::new(0.0, 0.0, 4.0) * (polynomials.cell_count * columns * height)
        + Cost::new(30.0, 0.0, 24.0) * sizes.receiver
}
