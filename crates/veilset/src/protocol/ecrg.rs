//! `ecrg`: pads in place of bits (Jia et al., USENIX Security 2024, figure 17).
//!
//! An OPPRF and an equality test share each bin's membership, as in `bitshuffle`. An equality OT
//! then gives pads that agree exactly where the receiver is to get the item, which completes the
//! batched ECRG. Two pads are XOR shares of zero or of a random value, and Permute+Share keeps them so.

use veilset_blocks::ecrg::negated;
use veilset_blocks::hashing::TableLayout;
use veilset_blocks::ot::OtRole;
use veilset_blocks::permute::{WaksmanNetwork, rows};
use veilset_blocks::{Block, Buffer, OptimizationGoal, Party, Result};

use super::descriptor::{
    Capability, MembershipBits, MembershipInput, MembershipProtocol, OutputKind, PadProtocol,
    ProtocolDescriptor, Revealed, SenderPads, SlotOrder,
};
use super::{binned, bitshuffle};
use crate::types::{Cost, Sizes};

pub(super) static DESCRIPTOR: ProtocolDescriptor = ProtocolDescriptor {
    name: "ecrg",
    source: "Jia et al., USENIX Security 2024, figure 17",
    output_kind: OutputKind::Pads(PadProtocol {
        test: MembershipProtocol {
            run_sender: |party, input| {
                bitshuffle::run_sender(party, &MembershipInput { order: SlotOrder::Any, ..*input })
            },
            run_receiver: |party, input| {
                bitshuffle::run_receiver(
                    party,
                    &MembershipInput { order: SlotOrder::Any, ..*input },
                )
            },
        },
        run_sender,
        run_receiver,
    }),
    estimate_cost,
    round_trips: 20,
    capabilities: &[Capability::PostQuantum],
};

const PAD_BYTES: usize = size_of::<Block>();

fn run_sender(
    party: &mut Party,
    sizes: Sizes,
    revealed: Revealed,
    bins: &MembershipBits,
    opening_bits: &[u64],
) -> Result<SenderPads> {
    let layout = create_layout(party, sizes, revealed);
    let mut pads = negated::derive_pads(party, OtRole::Sender, opening_bits, bins.slot_count)?;
    party.channel.start_phase("permute");
    let sources = binned::shuffle_bins(&layout, &bins.item_indices, &mut party.rng);
    rows::run_programmer(
        party,
        WaksmanNetwork::new(layout.bins_per_bucket),
        &sources,
        PAD_BYTES,
        pads.as_bytes_mut(),
    )?;
    let items = binned::gather_slot_items(&layout, &bins.item_indices, &sources);
    Ok(SenderPads { pads: take_first_outputs(&layout, &pads), item_indices: items })
}

fn run_receiver(
    party: &mut Party,
    sizes: Sizes,
    revealed: Revealed,
    bins: &MembershipBits,
) -> Result<Buffer<Block>> {
    let layout = create_layout(party, sizes, revealed);
    let mut pads = negated::derive_pads(party, OtRole::Receiver, &bins.shares, bins.slot_count)?;
    party.channel.start_phase("permute");
    rows::run_helper(
        party,
        WaksmanNetwork::new(layout.bins_per_bucket),
        PAD_BYTES,
        pads.as_bytes_mut(),
    )?;
    Ok(take_first_outputs(&layout, &pads))
}

/// The groups of bins that are shuffled. An item shows its bucket anyway, but a count must not be
/// one for each bucket.
fn create_layout(party: &mut Party, sizes: Sizes, revealed: Revealed) -> TableLayout {
    let mut layout = bitshuffle::create_layout(party, sizes);
    if revealed == Revealed::Count {
        (layout.bins_per_bucket, layout.bucket_count, layout.max_cuckoo_load) =
            (layout.total_bin_count(), 1, sizes.sender);
    }
    layout
}

fn take_first_outputs(layout: &TableLayout, pads: &[Block]) -> Buffer<Block> {
    let load = layout.max_cuckoo_load;
    Buffer::collect(
        (0..layout.bucket_count * load)
            .map(|slot| pads[slot / load * layout.bins_per_bucket + slot % load]),
    )
}

fn estimate_cost(sizes: Sizes, goal: OptimizationGoal) -> Cost {
    (bitshuffle::DESCRIPTOR.estimate_cost)(sizes, goal)
        + Cost::new(500.0, 316.0, 40.0) * sizes.sender
}
