//! `pir-ps`: the [`pir`] protocol, with the permuted equality test from Permute+Share.

use veilset_blocks::permuted_equality::PermutationMethod;
use veilset_blocks::{OptimizationGoal, bounds};

use super::descriptor::{Capability, MembershipProtocol, OutputKind, ProtocolDescriptor};
use super::pir;
use crate::types::{Cost, Sizes};

pub(super) static DESCRIPTOR: ProtocolDescriptor = ProtocolDescriptor {
    name: "pir-ps",
    source: "Zhang et al., CCS 2024, figures 9 and 8",
    output_kind: OutputKind::OpenBits(MembershipProtocol {
        run_sender: |party, input| pir::run_sender(party, input, PermutationMethod::PermuteShare),
        run_receiver: |party, input| {
            pir::run_receiver(party, input, PermutationMethod::PermuteShare)
        },
    }),
    estimate_cost,
    round_trips: 10,
    capabilities: &[Capability::NeedsIfma],
};

fn estimate_cost(sizes: Sizes, _: OptimizationGoal) -> Cost {
    let bins = sizes.sender * 4 / 3 + 128;
    pir::estimate_cost(sizes) + Cost::new(115.0, 10.0, 20.0) * (bins * bounds::log2_ceil(bins))
}
