//! Pairwise private equality tests, from one random OT for each bit (Fagin, Naor and Winkler, 1996).
//!
//! Each end of a pair sums the pads that its own bits select. The sums are equal if the inputs are,
//! and otherwise the sender's includes a pad that the receiver lacks.

use super::member::{Direction, Member};
use crate::ot::{OtReceiver, OtRole, OtSender};
use crate::{Block, Party, Result};

impl Member<'_> {
    /// Returns for each member the highest index of a member with the same `digest`. It shows which
    /// digests are equal and nothing else, so no member can test guesses of another's input offline.
    pub fn compare_digests(&mut self, digest: &[u8; 32]) -> Result<Vec<u8>> {
        let (bits, bit_count) = (bytemuck::cast::<_, [u64; 4]>(*digest), 8 * digest.len());
        let sum_pads = |party: &mut Party, role| {
            let pads = match role {
                OtRole::Receiver => OtReceiver::new(party, &bits, bit_count)?.pads,
                OtRole::Sender => OtSender::new(party, bit_count)?.compute_pads(&bits),
            };
            Ok(pads.iter().fold(0, |sum: Block, pad| sum ^ pad))
        };
        let sums = self.generate_ots(Direction::Forward, bit_count, sum_pads)?;

        let mut highest_index = self.index as u8;
        for (peer, sum) in self.peers.iter_mut().zip(sums) {
            if peer.role == OtRole::Sender {
                peer.party.send(&[sum])?;
            } else if peer.party.channel.recv_value::<Block>()? == sum {
                highest_index = peer.index as u8;
            }
        }
        self.peers.iter_mut().try_for_each(|peer| peer.party.send(&[highest_index]))?;
        let indices = self.peers.iter_mut().map(|peer| Ok(peer.party.channel.recv_value()?));
        let mut indices = indices.collect::<Result<Vec<u8>>>()?;
        indices.insert(self.index, highest_index);
        Ok(indices)
    }
}
