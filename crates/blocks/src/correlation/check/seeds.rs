//! SoftSpokenOT's tree check (Roy, Crypto 2022): the OT receiver commits to all seeds, and the OT
//! sender verifies those that it holds.

use veilset_channel::Channel;

use crate::correlation::sink::OtRole;
use crate::{Block, InvalidMessage, Result, bits};

type SeedDigest = [u8; 32];

/// Runs the check. Seed i of a group is at index i XOR the group's entry of `punctured_indices`,
/// which is 0 at the receiver. `key` is public, and serves only this call.
pub fn verify_seeds(
    key: &[u8; 32],
    channel: &mut Channel,
    role: OtRole,
    seeds: &[[Block; 256]],
    punctured_indices: &[u8],
) -> Result<()> {
    // The XOR of each group's digests lets the sender compute the one digest that it lacks.
    let mut sums = match role {
        OtRole::Sender => channel.recv_vec::<SeedDigest>(seeds.len())?,
        OtRole::Receiver => vec![[0; 32]; seeds.len()],
    };
    let mut commitment = blake3::Hasher::new_keyed(key);
    for (group, (seeds, sum)) in seeds.iter().zip(&mut sums).enumerate() {
        let punctured_index = usize::from(punctured_indices[group]);
        let mut digests: [SeedDigest; 256] = std::array::from_fn(|index| {
            let input = [(256 * group + index) as Block, seeds[index ^ punctured_index]];
            blake3::keyed_hash(key, bytemuck::bytes_of(&input)).into()
        });
        digests.iter().for_each(|digest| bits::xor_bytes(sum, digest));
        if role == OtRole::Sender {
            bits::xor_bytes(&mut digests[punctured_index], sum);
        }
        commitment.update(digests.as_flattened());
    }
    if role == OtRole::Receiver {
        channel.send(&sums)?;
        channel.send_value(commitment.finalize().as_bytes())?;
    } else if commitment.finalize() != channel.recv_value::<[u8; 32]>()? {
        return Err(InvalidMessage::SeedCheckFailed.into());
    }
    Ok(())
}
