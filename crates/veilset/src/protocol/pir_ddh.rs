//! `pir-ddh`: the [`pir`] protocol, with the permuted equality test from DDH.

use veilset_blocks::OptimizationGoal;
use veilset_blocks::permuted_equality::PermutationMethod;

use super::descriptor::{Capability, MembershipProtocol, OutputKind, ProtocolDescriptor};
use super::pir;
use crate::types::{Cost, Sizes};

pub(super) static DESCRIPTOR: ProtocolDescriptor = ProtocolDescriptor {
    name: "pir-ddh",
    source: "Zhang et al., CCS 2024, figures 9 and 7",
    output_kind: OutputKind::OpenBits(MembershipProtocol {
        run_sender: |party, input| pir::run_sender(party, input, PermutationMethod::Ddh),
        run_receiver: |party, input| pir::run_receiver(party, input, PermutationMethod::Ddh),
    }),
    estimate_cost,
    round_trips: 8,
    capabilities: &[Capability::NeedsIfma],
};

fn estimate_cost(sizes: Sizes, _: OptimizationGoal) -> Cost {
    pir::estimate_cost(sizes) + Cost::new(6800.0, 83.0, 100.0) * sizes.sender
}
