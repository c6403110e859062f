//! `dh-poprf`: membership from a permuted OPRF (Chen et al., PKC 2024, figures 5 and 6).
//!
//! The receiver learns the sender's PRF at its items, but not which value belongs to which item.
//! The sender then sends the PRF at its own items.

use veilset_blocks::curve::{self, GroupHash, TagHash};
use veilset_blocks::{Block, Buffer, OptimizationGoal, Party, Result, Word, bits, bounds};

use super::descriptor::{
    Capability, MembershipBits, MembershipInput, MembershipProtocol, OutputKind, ProtocolDescriptor,
};
use crate::types::{Cost, Sizes};

pub(super) static DESCRIPTOR: ProtocolDescriptor = ProtocolDescriptor {
    name: "dh-poprf",
    source: "Chen et al., PKC 2024, section 5",
    output_kind: OutputKind::OpenBits(MembershipProtocol { run_sender, run_receiver }),
    estimate_cost,
    round_trips: 7,
    capabilities: &[Capability::NeedsIfma],
};

fn run_sender(party: &mut Party, input: &MembershipInput) -> Result<MembershipBits> {
    let (group_hash, tag_hash) = (GroupHash::new(party), TagHash::new(party));
    let key = party.rng.random_scalar();
    party.channel.start_phase("permuted oprf");
    let keyed = curve::recv_and_exponentiate(party, input.sizes.receiver, &key, |point| *point)?;
    let shuffled = Buffer::gather(&keyed, &party.rng.random_permutation(keyed.len()));
    curve::send_points(party, &shuffled)?;

    party.channel.start_phase("tags");
    let order = party.rng.random_permutation(input.sizes.sender);
    let points =
        |indices: &[u32]| Ok(group_hash.hash_to_points(&Buffer::gather(input.digests, indices)));
    let tags = tag_hash.hash_points(&curve::exponentiate(&order, points, &key)?);
    party.send_words(&tags, compute_tag_bits(party, input.sizes))?;
    Ok(MembershipBits::from_open_slots(order))
}

fn run_receiver(party: &mut Party, input: &MembershipInput) -> Result<MembershipBits> {
    let (group_hash, tag_hash) = (GroupHash::new(party), TagHash::new(party));
    let (blind, tag_bits) = (party.rng.random_scalar(), compute_tag_bits(party, input.sizes));
    party.channel.start_phase("permuted oprf");
    curve::exponentiate_and_send(
        party,
        input.digests,
        |digests| Ok(group_hash.hash_to_points(digests)),
        &blind,
    )?;
    let tag = |point: &_| tag_hash.hash_point(point).low_bits(tag_bits);
    let mut own = curve::recv_and_exponentiate(
        party,
        input.sizes.receiver,
        &curve::invert_scalar(&blind),
        tag,
    )?;
    // Unlike a hash table's, a binary search's time does not depend on whether it finds the tag.
    own.sort_unstable();

    party.channel.start_phase("tags");
    let tags = party.recv_words::<Block>(input.sizes.sender, tag_bits)?;
    Ok(MembershipBits::from_receiver_shares(
        tags.len(),
        bits::from_fn(tags.len(), |slot| own.binary_search(&tags[slot]).is_ok()),
    ))
}

fn compute_tag_bits(party: &Party, sizes: Sizes) -> usize {
    bounds::compute_union_bound_bits(sizes.sender * sizes.receiver)
        + bounds::log2_ceil(party.run_count)
}

fn estimate_cost(sizes: Sizes, _: OptimizationGoal) -> Cost {
    Cost::from_linear_model(
        sizes,
        Cost::new(3e6, 2e4, 3e7),
        Cost::new(1400.0, 13.0, 130.0),
        Cost::new(3800.0, 64.0, 160.0),
    )
}

#[cfg(test)]
mod tests {
    use veilset_blocks::run_pair;

    use super::super::descriptor::SlotOrder;
    use super::*;

    /// In their own order, the values would show the receiver which of its items are shared.
    #[test]
    fn the_receivers_values_come_back_shuffled() {
        let sizes = Sizes { sender: 0, receiver: 400 };
        let input = MembershipInput { digests: &[], points: None, sizes, order: SlotOrder::Any };
        // The identity stays itself under any key, so it marks the first half.
        let marked = |party: &mut Party| {
            let mut points = [[0; 32]; 400];
            GroupHash::new(party).hash_to_points(&[1; 200]).encode(&mut points[200..]);
            curve::send_points(party, &points)?;
            let returned = curve::recv_points(party, 400)?;
            party.recv::<u8>(0).map(|_| returned)
        };
        let (_, returned) =
            run_pair(OptimizationGoal::Time, |party| run_sender(party, &input), marked).unwrap();
        let marks = returned[..200].iter().filter(|&point| *point == [0; 32]);
        assert!((60..140).contains(&marks.count()));
    }
}
