//! Runs SoftSpokenOT for a party, after base OTs and GGM trees have distributed the seeds.

use veilset_kernels::Quad;

use super::{CorrelationSink, Gf2, OtRole, base};
use crate::correlation::check::extension::ExtensionCheck;
use crate::correlation::check::seeds;
use crate::correlation::softspoken::{GROUP_COUNT, SoftSpoken, TREE_DEPTH};
use crate::correlation::tree;
use crate::{Block, Buffer, Party, Result, Security};

/// Fills `sink` with extended OTs, which are checked if the peer may be malicious.
pub fn fill(party: &mut Party, role: OtRole, sink: impl CorrelationSink<Gf2>) -> Result<()> {
    let existing = party.ot_state_mut(role).extension.take();
    let mut extension = existing.map_or_else(|| set_up(party, role), Ok)?;
    match party.security {
        Security::SemiHonest => extension.fill(party.delta(), party.channel, role, sink)?,
        Security::Malicious => {
            let key = party.derive_public_seed("extension check");
            let check = ExtensionCheck { key, challenge: party.rng.random_value() };
            extension.fill_checked(party.delta(), party.channel, role, sink, check)?;
        }
    }
    party.ot_state_mut(role).extension = Some(extension);
    Ok(())
}

/// Starts OT extension. The OT receiver, which acts as the base OT sender, learns all seeds. The OT
/// sender learns all but the one in each group whose index is a byte of delta.
fn set_up(party: &mut Party, role: OtRole) -> Result<SoftSpoken> {
    let [tree_hash, leaf_hash] = ["seed tree", "seed leaf"].map(|label| party.derive_hash(label));
    let mut leaves = Buffer::<[Quad; 1 << TREE_DEPTH]>::zeroed(GROUP_COUNT / 4);
    // Base OT 32 t + 4 level + lane serves that level of group 4 t + lane.
    let punctured_indices: [u8; GROUP_COUNT] = match role {
        OtRole::Receiver => {
            let offset = party.rng.random_value();
            let keys = base::run_sender(party, offset)?;
            let mut messages = [[[0; 4]; TREE_DEPTH - 1]; GROUP_COUNT / 4];
            let tree_keys = keys.as_chunks().0.chunks(TREE_DEPTH);
            for (id, (keys, messages)) in tree_keys.zip(&mut messages).enumerate() {
                tree::expand_trees(&tree_hash, id, offset, keys, &mut leaves[id], messages);
            }
            party.send(&messages)?;
            [0; GROUP_COUNT]
        }
        OtRole::Sender => {
            let delta = party.delta().to_le_bytes();
            let get_choice = |i: usize| !delta[i / 32 * 4 + i % 4] >> (i / 4 % TREE_DEPTH) & 1;
            let choices = Buffer::collect((0..base::BASE_OT_COUNT).map(get_choice));
            let choice_bits = choices.iter().rfold(0, |bits, &bit| bits << 1 | Block::from(bit));
            let macs = base::run_receiver(party, choice_bits)?;
            let messages = party.recv::<[Quad; TREE_DEPTH - 1]>(GROUP_COUNT / 4)?;
            for (id, macs) in macs.as_chunks().0.chunks(TREE_DEPTH).enumerate() {
                let choices = &choices.as_chunks().0[id * TREE_DEPTH..][..TREE_DEPTH];
                let (messages, leaves) = (&messages[id], &mut leaves[id]);
                tree::expand_punctured_trees(&tree_hash, id, macs, choices, messages, leaves);
            }
            delta
        }
    };
    leaf_hash.hash_blocks(0, leaves.as_flattened_mut().as_flattened_mut());
    let seeds = Buffer::collect((0..GROUP_COUNT).map(|group| {
        let punctured_index = usize::from(punctured_indices[group]);
        std::array::from_fn(|i| leaves[group / 4][i ^ punctured_index][group % 4])
    }));
    if party.security == Security::Malicious {
        let key = party.derive_public_seed("seed check");
        seeds::verify_seeds(&key, party.channel, role, &seeds, &punctured_indices)?;
    }
    Ok(SoftSpoken::new(seeds, party.derive_hash("seed stream")))
}
