//! The DH OPRF (Jarecki and Liu, SCN 2010): F(z) = H'(H(z)^k).
//!
//! The server can evaluate the function before the client has sent anything. The traffic is two
//! group elements per query.

use zeroize::Zeroizing;

use crate::curve::{self, GroupHash, Scalar, TagHash};
use crate::{Block, Buffer, Party, Result};

/// The number of evaluations between two progress reports.
const PROGRESS_INTERVAL: usize = 1 << 16;

/// The client's state: the hash functions of one run.
pub struct Client(GroupHash, TagHash);

/// The server's key, which serves one client.
pub struct Key(Client, Zeroizing<Scalar>);

impl Client {
    /// Runs the client's side of [`Key::new`].
    pub fn new(party: &mut Party) -> Self {
        Self(GroupHash::new(party), TagHash::new(party))
    }

    /// Returns the function at each of the distinct inputs.
    pub fn query(&self, party: &mut Party, inputs: &[Block]) -> Result<Buffer<Block>> {
        let blind = party.rng.random_scalar();
        curve::exponentiate_and_send(
            party,
            inputs,
            |inputs| Ok(self.0.hash_to_points(inputs)),
            &blind,
        )?;
        curve::recv_and_exponentiate(party, inputs.len(), &curve::invert_scalar(&blind), |point| {
            self.1.hash_point(point)
        })
    }
}

impl Key {
    /// Generates the key.
    pub fn new(party: &mut Party) -> Self {
        Self(Client::new(party), party.rng.random_scalar())
    }

    /// Returns the function at each input.
    pub fn evaluate(&self, party: &mut Party, inputs: &[Block]) -> Result<Buffer<Block>> {
        let (Self(Client(group_hash, tag_hash), key), mut outputs) =
            (self, Buffer::zeroed(inputs.len()));
        for (batch_index, (outputs, batch)) in
            outputs.chunks_mut(PROGRESS_INTERVAL).zip(inputs.chunks(PROGRESS_INTERVAL)).enumerate()
        {
            let points =
                curve::exponentiate(batch, |inputs| Ok(group_hash.hash_to_points(inputs)), key)?;
            outputs.copy_from_slice(&tag_hash.hash_points(&points));
            party
                .channel
                .report_progress((batch_index * PROGRESS_INTERVAL) as u64, inputs.len() as u64);
        }
        Ok(outputs)
    }

    /// Answers one [`Client::query`] of `count` inputs.
    pub fn answer_query(self, party: &mut Party, count: usize) -> Result<()> {
        let points = curve::recv_and_exponentiate(party, count, &self.1, |point| *point)?;
        curve::send_points(party, &points)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::{OptimizationGoal, run_pair};

    #[test]
    fn the_client_gets_the_servers_outputs_under_a_fresh_key() {
        let mut seen = HashSet::new();
        for count in [0, 1, PROGRESS_INTERVAL as Block + 1] {
            let inputs = Vec::from_iter(0..count);
            let (queried, evaluated) = run_pair(
                OptimizationGoal::Time,
                |party| Client::new(party).query(party, &inputs),
                |party| {
                    let key = Key::new(party);
                    assert!(seen.insert(key.1.to_bytes()));
                    let outputs = key.evaluate(party, &inputs)?;
                    key.answer_query(party, inputs.len()).map(|()| outputs)
                },
            )
            .unwrap();
            assert_eq!(*queried, *evaluated);
            assert_eq!(queried.iter().collect::<HashSet<_>>().len(), inputs.len());
        }
    }
}
