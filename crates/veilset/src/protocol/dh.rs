//! `dh`: membership from a commutative weak PRF (Chen et al., PKC 2024, figure 3).
//!
//! Each side sends its hashed items under its own key, and adds its key to the other's. The sender
//! returns the receiver's as a sorted set of tags, in which the receiver looks up the sender's.

use veilset_blocks::curve::{self, GroupHash, Scalar, TagHash};
use veilset_blocks::tags::TagSetCodec;
use veilset_blocks::{Block, Buffer, OptimizationGoal, Party, Result};

use super::descriptor::{
    Capability, MembershipBits, MembershipInput, MembershipProtocol, OutputKind, ProtocolDescriptor,
};
use crate::types::{Cost, Sizes};

pub(super) static DESCRIPTOR: ProtocolDescriptor = ProtocolDescriptor {
    name: "dh",
    source: "Chen et al., PKC 2024, section 4",
    output_kind: OutputKind::OpenBits(MembershipProtocol { run_sender, run_receiver }),
    estimate_cost,
    round_trips: 7,
    capabilities: &[Capability::NeedsIfma, Capability::TakesPoints],
};

fn run_sender(party: &mut Party, input: &MembershipInput) -> Result<MembershipBits> {
    let (order, twice_keyed) = exchange_points(party, input, input.sizes.receiver)?;
    party.channel.start_phase("tags");
    let tags = create_tag_codec(party, input.sizes).encode(&twice_keyed, &mut party.rng);
    party.send(&tags)?;
    Ok(MembershipBits::from_open_slots(order))
}

fn run_receiver(party: &mut Party, input: &MembershipInput) -> Result<MembershipBits> {
    let (_, twice_keyed) = exchange_points(party, input, input.sizes.sender)?;
    party.channel.start_phase("tags");
    let set = create_tag_codec(party, input.sizes);
    let members = set.test_membership(&party.recv(set.word_count())?, &twice_keyed)?;
    Ok(MembershipBits::from_receiver_shares(input.sizes.sender, members))
}

/// Returns the random order in which this party's items went, and the tags of the other's.
fn exchange_points(
    party: &mut Party,
    input: &MembershipInput,
    peer_item_count: usize,
) -> Result<(Buffer<u32>, Buffer<Block>)> {
    let (group_hash, tag_hash) = (GroupHash::new(party), TagHash::new(party));
    let key: &Scalar = &party.rng.random_scalar();
    let order = party.rng.random_permutation(input.digests.len());
    party.channel.start_phase("first key");
    let points = |indices: &[u32]| match input.points {
        Some(points) => curve::decode_points(&Buffer::gather(points, indices)),
        None => Ok(group_hash.hash_to_points(&Buffer::gather(input.digests, indices))),
    };
    curve::exponentiate_and_send(party, &order, points, key)?;
    party.channel.start_phase("second key");
    Ok((
        order,
        curve::recv_and_exponentiate(party, peer_item_count, key, |point| {
            tag_hash.hash_point(point)
        })?,
    ))
}

fn create_tag_codec(party: &Party, sizes: Sizes) -> TagSetCodec {
    TagSetCodec::new(sizes.receiver, sizes.sender * party.run_count)
}

fn estimate_cost(sizes: Sizes, _: OptimizationGoal) -> Cost {
    Cost::from_linear_model(
        sizes,
        Cost::new(3e6, 2e4, 3e7),
        Cost::new(2600.0, 34.0, 130.0),
        Cost::new(2600.0, 40.3, 150.0),
    )
}
