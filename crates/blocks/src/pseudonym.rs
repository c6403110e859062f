//! Replaces many keys by few random pseudonyms, with a multi-point OPPRF.
//!
//! The programmer assigns each of its keys to a pseudonym, and sends an OKVS that maps the key to
//! that pseudonym plus the OPRF at the key. The querying party gets the pseudonym of a programmed
//! key, and a random value for any other. It cannot distinguish the two cases **as long as no two
//! of its keys have the same pseudonym**, which the caller must ensure.

use rayon::prelude::*;

use crate::okvs::Okvs;
use crate::oprf::multipoint;
use crate::{Block, Buffer, CHUNK_LEN, Party, Result, Word, bounds};

/// The OPRF has three parts of the failure budget, and the OKVS and a collision one each. Each is
/// divided by this, so that they fit in one part.
const BUDGET_DIVISOR: usize = 8;

/// The OKVS cells in one message.
const MESSAGE_CELLS: usize = 1 << 17;

/// The public dimensions of a mapping.
#[derive(Clone, Copy, Debug)]
pub struct PseudonymShape {
    /// The number of programmed keys.
    pub key_count: usize,
    /// The number of pseudonyms.
    pub pseudonym_count: usize,
    /// The number of queries.
    pub query_count: usize,
}

impl PseudonymShape {
    /// Assigns each of the distinct random `keys` to the pseudonym with its index in
    /// `assignments`. Returns a digest of each pseudonym.
    pub fn program(
        self,
        party: &mut Party,
        keys: Buffer<Block>,
        assignments: &[u32],
    ) -> Result<Buffer<Block>> {
        with_divided_budget(party, |party| {
            let mut values = multipoint::evaluate(party, &keys, self.query_count, self.key_count)?;
            let pseudonyms = party.rng.random_values::<Block>(self.pseudonym_count);
            let chunks = (values.par_chunks_mut(CHUNK_LEN), assignments.par_chunks(CHUNK_LEN));
            chunks.into_par_iter().for_each(|(values, assignments)| {
                let pseudonyms = &*pseudonyms;
                for (value, &index) in values.iter_mut().zip(assignments) {
                    *value ^= pseudonyms[index as usize];
                }
            });
            let okvs = Okvs::new(party, self.key_count, 1);
            let mut table = Buffer::zeroed(okvs.cell_count());
            okvs.encode(keys, &values, &mut party.rng, &mut table)?;
            for cells in table.chunks(MESSAGE_CELLS) {
                party.channel.wait_for_capacity()?;
                party.send_words(cells, self.count_bits(party))?;
            }
            Ok(self.compute_digests(party, pseudonyms))
        })
    }

    /// Returns the digest of each key's pseudonym, or a random digest if it was not programmed.
    pub fn query(self, party: &mut Party, keys: &[Block]) -> Result<Buffer<Block>> {
        with_divided_budget(party, |party| {
            let mut values = multipoint::query(party, keys, self.query_count, self.key_count)?;
            let okvs = Okvs::new(party, self.key_count, 1);
            let mut table = Buffer::<Block>::zeroed(okvs.cell_count());
            for cells in table.chunks_mut(MESSAGE_CELLS) {
                cells.copy_from_slice(&party.recv_words(cells.len(), self.count_bits(party))?);
            }
            okvs.decode(&table, keys, &mut values);
            Ok(self.compute_digests(party, values))
        })
    }

    /// The width at which no two of the pseudonyms and the random values collide.
    fn count_bits(self, party: &Party) -> usize {
        let value_bits = bounds::log2_ceil(self.pseudonym_count + self.query_count);
        bounds::compute_union_bound_bits(party.run_count) + 2 * value_bits - 1
    }

    /// Spreads the transmitted bits of each value over a whole block.
    fn compute_digests(self, party: &mut Party, mut values: Buffer<Block>) -> Buffer<Block> {
        let bit_count = self.count_bits(party);
        values.iter_mut().for_each(|value| *value = value.low_bits(bit_count));
        party.derive_public_cipher("pseudonym digest").encrypt_blocks(&mut values);
        values
    }
}

fn with_divided_budget<T>(party: &mut Party, run: impl FnOnce(&mut Party) -> T) -> T {
    party.run_count *= BUDGET_DIVISOR;
    let output = run(party);
    party.run_count /= BUDGET_DIVISOR;
    output
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::{OptimizationGoal, Prg, run_pair};

    #[test]
    fn exactly_the_programmed_keys_get_their_pseudonym() {
        let keys = Prg::from_key(1).random_values::<Block>(1100);
        let assignments = Vec::from_iter((0..1000).map(|key| key % 100));
        let shape = PseudonymShape { key_count: 1000, pseudonym_count: 100, query_count: 200 };
        let (pseudonyms, queried) = run_pair(
            OptimizationGoal::Time,
            |party| shape.program(party, keys[..1000].into(), &assignments),
            |party| shape.query(party, &keys[900..]),
        )
        .unwrap();
        assert_eq!(queried[..100], pseudonyms[..]);
        assert_eq!(HashSet::<&Block>::from_iter(queried.iter()).len(), 200);
    }
}
