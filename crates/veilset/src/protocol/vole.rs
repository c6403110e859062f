//! `vole`: intersection from a multi-point OPRF (Raghuraman and Rindal, CCS 2022).
//!
//! The receiver learns the sender's PRF at its own items. The sender sends the PRF at its items as
//! a sorted set of tags, encrypted under the release key. Against a malicious peer, the building
//! blocks run their checks, and the tags keep all 128 bits.

use veilset_blocks::oprf::multipoint;
use veilset_blocks::release::ReleaseCipher;
use veilset_blocks::tags::TagSetCodec;
use veilset_blocks::{Buffer, OptimizationGoal, Party, Result, Security};

use super::descriptor::IntersectionState;
use super::descriptor::{
    Capability, IntersectionProtocol, MaliciousOverhead, MembershipInput, OutputKind,
    ProtocolDescriptor, ShardingProfile,
};
use crate::types::{Cost, Sizes};

pub(super) static DESCRIPTOR: ProtocolDescriptor = ProtocolDescriptor {
    name: "vole",
    source: "Raghuraman and Rindal, CCS 2022",
    output_kind: OutputKind::Intersection(IntersectionProtocol {
        run_sender,
        run_receiver,
        find_members,
    }),
    estimate_cost,
    round_trips: 6,
    capabilities: &[
        Capability::PostQuantum,
        Capability::Malicious(MaliciousOverhead {
            round_trips: 12,
            fixed: Cost::new(2e6, 1e4, 6e6),
            per_sender_item: Cost::new(20.0, 6.0, 12.0),
            per_receiver_item: Cost::new(100.0, 11.0, 70.0),
        }),
        Capability::Shards(ShardingProfile {
            // Up to here the narrow OPRF serves.
            max_unsharded_items: 1 << 22,
            per_sender_item: Cost::new(0.0, 1.0, 0.0),
            per_receiver_item: Cost::new(80.0, 11.0, 0.0),
        }),
    ],
};

fn run_sender(
    party: &mut Party,
    input: &MembershipInput,
    cipher: &mut ReleaseCipher,
) -> Result<()> {
    party.channel.start_phase("oprf");
    let tags =
        multipoint::evaluate(party, input.digests, input.sizes.receiver, input.sizes.sender)?;
    party.channel.start_phase("tags");
    let codec = create_tag_codec(input.sizes, party.run_count, party.security);
    let mut tags = codec.encode(&tags, &mut party.rng);
    cipher.encrypt_and_send(party, &mut tags)
}

fn run_receiver(party: &mut Party, input: &MembershipInput) -> Result<IntersectionState> {
    party.channel.start_phase("oprf");
    let local_tags =
        multipoint::query(party, input.digests, input.sizes.receiver, input.sizes.sender)?;
    party.channel.start_phase("tags");
    let codec = create_tag_codec(input.sizes, party.run_count, party.security);
    let encrypted_tags = party.recv::<u64>(codec.word_count())?;
    Ok(IntersectionState { local_tags, encrypted_tags })
}

fn find_members(
    sizes: Sizes,
    run_count: usize,
    security: Security,
    mut state: IntersectionState,
    cipher: &mut ReleaseCipher,
) -> Result<Buffer<u64>> {
    cipher.decrypt(&mut state.encrypted_tags);
    create_tag_codec(sizes, run_count, security)
        .test_membership(&state.encrypted_tags, &state.local_tags)
}

fn create_tag_codec(sizes: Sizes, run_count: usize, security: Security) -> TagSetCodec {
    match security {
        Security::SemiHonest => TagSetCodec::new(sizes.sender, sizes.receiver * run_count),
        Security::Malicious => TagSetCodec::with_full_tags(sizes.sender),
    }
}

fn estimate_cost(sizes: Sizes, _: OptimizationGoal) -> Cost {
    let start = Cost::new(400.0, 150.0, 1000.0) * sizes.receiver.min(15_000);
    start
        + Cost::from_linear_model(
            sizes,
            Cost::new(4e6, 3e4, 1.8e7),
            Cost::new(50.0, 8.3, 110.0),
            Cost::new(120.0, 11.0, 160.0),
        )
}
