//! `lowmc`: the [`encrypted`] framework with a block cipher under GMW (the paper's SKE-PSU).
//!
//! The receiver encrypts each item's index, in the top bits of a block. So "member" is any
//! plaintext whose low bits are zero, and an equality test on the two shares of them matches it.

use veilset_blocks::ecrg::negated;
use veilset_blocks::lowmc::{self, Key};
use veilset_blocks::okvs::Okvs;
use veilset_blocks::ot::OtRole;
use veilset_blocks::{Block, Buffer, OptimizationGoal, Party, Result};

use super::descriptor::{Capability, ProtocolDescriptor};
use super::encrypted;
use crate::types::{Cost, Sizes};

pub(super) static DESCRIPTOR: ProtocolDescriptor = ProtocolDescriptor {
    name: "lowmc",
    source: "Zhang et al., USENIX Security 2023, section 4.1",
    output_kind: encrypted::create_output_kind::<LowMc>(),
    estimate_cost,
    round_trips: 44,
    capabilities: &[Capability::PostQuantum],
};

struct LowMc;

impl encrypted::Scheme for LowMc {
    type Key = Key;
    type Ciphertext = Block;

    fn send_store(party: &mut Party, okvs: &Okvs, digests: &[Block]) -> Result<Key> {
        let (key, mut table) = (Key::new(&mut party.rng), Buffer::zeroed(okvs.cell_count()));
        let indices = (0..digests.len() as u32).map(|index| Block::from(index) << 96);
        let ciphertexts = key.encrypt_blocks(&Buffer::collect(indices));
        okvs.encode(digests.into(), &ciphertexts, &mut party.rng, &mut table)?;
        party.send(&table)?;
        Ok(key)
    }

    fn decode_store(party: &mut Party, okvs: &Okvs, digests: &[Block]) -> Result<Buffer<Block>> {
        let mut ciphertexts = Buffer::zeroed(digests.len());
        okvs.decode(&party.recv(okvs.cell_count())?, digests, &mut ciphertexts);
        Ok(ciphertexts)
    }

    fn send_ciphertexts(party: &mut Party, ciphertexts: &[Block]) -> Result<()> {
        let plaintexts = lowmc::decrypt_to_shares(party, ciphertexts)?;
        party.channel.start_phase("equality");
        let shares = negated::compare_values(party, OtRole::Receiver, &plaintexts)?;
        party.send(&shares)
    }

    fn find_members(party: &mut Party, key: &Key, count: usize) -> Result<Buffer<u64>> {
        let plaintexts = key.assist_decryption(party, count)?;
        party.channel.start_phase("equality");
        let shares = negated::compare_values(party, OtRole::Sender, &plaintexts)?;
        let others = party.recv::<u64>(shares.len())?;
        Ok(Buffer::collect(shares.iter().zip(&*others).map(|(own, other)| own ^ other)))
    }
}

fn estimate_cost(sizes: Sizes, goal: OptimizationGoal) -> Cost {
    // The silent generator's start is paid in full only by larger senders.
    let start = Cost::new(10_000.0, 500.0, 8000.0) * sizes.sender.min(1000);
    let (memory, per_sender_item) = match goal {
        OptimizationGoal::Time => (3e7, Cost::new(5400.0, 678.0, 50.0)),
        OptimizationGoal::Bytes | OptimizationGoal::Balanced => {
            (9e7, Cost::new(9000.0, 450.0, 50.0))
        }
    };
    let fixed = Cost::new(3.5e7, 1.7e5, memory);
    start + Cost::from_linear_model(sizes, fixed, per_sender_item, Cost::new(130.0, 21.3, 90.0))
}
