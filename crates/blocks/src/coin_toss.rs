//! A joint random seed by commit and reveal, which neither party can choose by moving last.

use veilset_channel::Channel;

use crate::{InvalidMessage, Prg, Result};

type Nonce = [u8; 32];

/// A coin toss in which both parties have committed to their nonces.
pub struct CoinToss {
    context: [u8; 32],
    nonce: Nonce,
    peer_commitment: blake3::Hash,
}

impl CoinToss {
    /// Exchanges the commitments. Both parties pass the same `context`, on which the seed depends.
    pub fn commit(channel: &mut Channel, context: [u8; 32]) -> Result<Self> {
        let nonce = Prg::from_os()?.random_value();
        channel.send_value(commit_to_nonce(&context, &nonce).as_bytes())?;
        let peer_commitment = blake3::Hash::from_bytes(channel.recv_value()?);
        Ok(Self { context, nonce, peer_commitment })
    }

    /// Exchanges the nonces, and returns the seed.
    pub fn reveal_seed(self, channel: &mut Channel) -> Result<[u8; 32]> {
        channel.send_value(&self.nonce)?;
        let peer_nonce = channel.recv_value()?;
        if commit_to_nonce(&self.context, &peer_nonce) != self.peer_commitment {
            return Err(InvalidMessage::CommitmentMismatch.into());
        }
        Ok(derive_seed(&self.context, [self.nonce, peer_nonce]))
    }
}

fn commit_to_nonce(context: &[u8; 32], nonce: &Nonce) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new_derive_key("veilset v2 nonce commitment");
    hasher.update(context).update(nonce).finalize()
}

/// The nonces are hashed, not XORed, so a peer that echoes both messages gains nothing.
fn derive_seed(context: &[u8; 32], mut nonces: [Nonce; 2]) -> [u8; 32] {
    nonces.sort_unstable();
    blake3::derive_key("veilset v2 coin toss", [*context, nonces[0], nonces[1]].as_flattened())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OptimizationGoal, Party, run_pair};

    const CONTEXT: [u8; 32] = [7; 32];

    fn toss_coins(party: &mut Party) -> Result<[u8; 32]> {
        CoinToss::commit(party.channel, CONTEXT)?.reveal_seed(party.channel)
    }

    #[test]
    fn both_parties_get_the_same_fresh_seed() {
        let [first, second] =
            [(); 2].map(|()| run_pair(OptimizationGoal::Time, toss_coins, toss_coins).unwrap());
        assert_eq!(first.0, first.1);
        assert_ne!(first.0, second.0);
    }

    #[test]
    fn a_nonce_chosen_after_the_peers_would_fix_the_seed_and_is_rejected() {
        let choose_nonce_last = |party: &mut Party| {
            CoinToss::commit(party.channel, CONTEXT)?;
            let peer_nonce = party.channel.recv_value()?;
            let nonce = std::iter::repeat_with(|| party.rng.random_value())
                .find(|&nonce| derive_seed(&CONTEXT, [nonce, peer_nonce])[0] == 0);
            Ok(party.channel.send_value(&nonce.unwrap())?)
        };
        let toss_without_check = |party: &mut Party| {
            let nonce = CoinToss::commit(party.channel, CONTEXT)?.nonce;
            party.channel.send_value(&nonce)?;
            Ok(derive_seed(&CONTEXT, [nonce, party.channel.recv_value()?]))
        };
        let unchecked = run_pair(OptimizationGoal::Time, toss_without_check, choose_nonce_last);
        assert_eq!(unchecked.unwrap().0[0], 0);
        let checked = run_pair(OptimizationGoal::Time, toss_coins, choose_nonce_last);
        assert_eq!(checked, Err(InvalidMessage::CommitmentMismatch.into()));
    }
}
