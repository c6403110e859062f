//! The private OR: the negation of an XOR-shared product of the members' negated bits.
//!
//! The members other than the opener multiply in a balanced tree, with one bit OT per pair. The
//! opener's factor needs no multiplication: if it is 0 the opener knows the product, and if it is
//! 1 the opener's OTs decrypt the others' shares, whose sum is then the product.

use super::member::{Direction, Member, OPENER, Peer};
use crate::ot::{BitOt, BitOts, OtRole};
use crate::{Buffer, Party, Result};

/// The most words in one message: 1 MiB, for which a member stores 2 MiB of OTs per peer.
const MAX_BATCH_WORDS: usize = 1 << 17;

impl Member<'_> {
    /// Replaces each bit of `words` by its OR over all members.
    pub fn open_or(&mut self, words: &mut [u64]) -> Result<()> {
        let batch_count = words.len().div_ceil(MAX_BATCH_WORDS).max(1);
        for batch in words.chunks_mut(words.len().div_ceil(batch_count).max(1)) {
            let generate = |party: &mut Party, role| BitOt::generate(party, role, batch.len());
            let ots = self.generate_ots(Direction::Forward, 64 * batch.len(), generate)?;
            if self.is_opener() {
                self.reconstruct_or(&ots, batch)?;
            } else {
                self.contribute_to_or(&ots, batch)?;
            }
            self.publish_values(batch)?;
        }
        Ok(())
    }

    fn reconstruct_or(&mut self, ots: &[BitOts], words: &mut [u64]) -> Result<()> {
        let mut message = Buffer::<u64>::zeroed(words.len());
        for (peer, ots) in self.peers.iter_mut().zip(ots) {
            for ((masked, ot), word) in message.iter_mut().zip(ots.iter()).zip(&*words) {
                *masked = ot.mask_choice(!word);
            }
            peer.party.send(&message)?;
        }
        let mut product = Buffer::<u64>::zeroed(words.len());
        for (peer, ots) in self.peers.iter_mut().zip(ots) {
            peer.party.channel.recv_into(&mut message)?;
            for ((product, ot), share) in product.iter_mut().zip(ots.iter()).zip(&*message) {
                *product ^= share ^ ot.get_chosen_pads();
            }
        }
        words.iter_mut().zip(&*product).for_each(|(word, product)| *word |= !product);
        Ok(())
    }

    fn contribute_to_or(&mut self, ots: &[BitOts], words: &[u64]) -> Result<()> {
        let mut shares = Buffer::collect(words.iter().map(|word| !word));
        for siblings in self.list_siblings(OPENER + 1) {
            let ots = ots[siblings.clone()].iter().map(|ots| &**ots);
            shares = share_bit_products(&mut self.peers[siblings], ots, &shares, &shares)?;
        }

        self.apply_zero_share(&mut shares);
        let opener = &mut self.peers[OPENER].party;
        let message = opener.recv::<u64>(words.len())?;
        for ((share, ot), masked) in shares.iter_mut().zip(ots[OPENER].iter()).zip(&*message) {
            // The sender's share for the negated choice is the pad that choosing 1 yields.
            *share ^= ot.compute_response(!masked, 0).1;
        }
        opener.send(&shares)
    }
}

/// Returns this member's share of the sum, over `peers`, of the product of each pair's factors. This
/// member's are `receiver_factors` where it is the OT receiver, and else `sender_factors`.
pub(super) fn share_bit_products<'a>(
    peers: &mut [Peer],
    ots: impl Iterator<Item = &'a [BitOt]> + Clone,
    receiver_factors: &[u64],
    sender_factors: &[u64],
) -> Result<Buffer<u64>> {
    let [mut message, mut products] = [(); 2].map(|()| Buffer::<u64>::zeroed(sender_factors.len()));
    // Both roles mask their factor in the same way, so the two messages cross.
    for (peer, ots) in peers.iter_mut().zip(ots.clone()) {
        let factors = if peer.role == OtRole::Receiver { receiver_factors } else { sender_factors };
        for ((masked, ot), &factor) in message.iter_mut().zip(ots).zip(factors) {
            *masked = ot.mask_choice(factor);
        }
        peer.party.send(&message)?;
    }
    for (peer, ots) in peers.iter_mut().zip(ots) {
        peer.party.channel.recv_into(&mut message)?;
        let terms = ots.iter().zip(receiver_factors.iter().zip(&*message));
        for (product, (ot, (&factor, &masked))) in products.iter_mut().zip(terms) {
            *product ^= match peer.role {
                OtRole::Receiver => ot.compute_share(factor, masked),
                OtRole::Sender => ot.compute_response(masked, 0).1,
            };
        }
    }
    Ok(products)
}
