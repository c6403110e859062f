//! Oblivious pseudorandom functions: one from DDH, and two from VOLE.
//!
//! Both VOLE constructions share one step. A VOLE gives the client (a, c) and the server (b,
//! delta), with a = b + c delta. The client sends d = c + v for its own values v, so that the
//! server's k = b + d delta equals a + v delta. The client then knows H(k + h(z) delta, z) exactly
//! where h(z) = v.

pub mod batch;
pub mod dh;
pub mod multipoint;

use rayon::prelude::*;

use crate::ot::{Correlations, Gf2x64, OtRole};
use crate::{Block, Buffer, CHUNK_LEN, Party, Result, Security};

type Vole = Correlations<Gf2x64>;

/// The width of h(z), the low bits of a digest: one or two elements of GF(2^64).
#[derive(Clone, Copy)]
struct ValueWidth {
    word_count: usize,
}

impl ValueWidth {
    /// Each evaluation by the server collides with the client's value with probability 2^-64 per
    /// word. One word suffices while the total is at most 2^-42, two parts of the failure budget.
    /// A malicious client could search for such collisions, so it always needs two.
    fn new(party: &Party, evaluation_count: usize) -> Self {
        let is_narrow =
            party.security == Security::SemiHonest && evaluation_count * party.run_count <= 1 << 22;
        Self { word_count: if is_narrow { 1 } else { 2 } }
    }

    /// Generates the VOLE for `count` values, in which the client is the receiver.
    fn generate_vole(self, party: &mut Party, role: OtRole, count: usize) -> Result<Vole> {
        Correlations::generate(party, role, self.word_count * count)
    }

    /// Returns the client's a for each value.
    fn commit_values(self, party: &mut Party, values: &[Block]) -> Result<Buffer<Block>> {
        let vole = self.generate_vole(party, OtRole::Receiver, values.len())?;
        self.send_masked_values(party, vole, values)
    }

    fn send_masked_values(
        self,
        party: &mut Party,
        mut vole: Vole,
        values: &[Block],
    ) -> Result<Buffer<Block>> {
        for (word, masks) in vole.values.chunks_mut(values.len().max(1)).enumerate() {
            masks
                .iter_mut()
                .zip(values)
                .for_each(|(mask, value)| *mask ^= (value >> (64 * word)) as u64);
        }
        party.send(&vole.values)?;
        Ok(self.combine_words(vole.blocks))
    }

    /// Returns the server's k for each of `count` values.
    fn receive_keys(self, party: &mut Party, count: usize) -> Result<Buffer<Block>> {
        let vole = self.generate_vole(party, OtRole::Sender, count)?;
        self.receive_masked_values(party, vole)
    }

    fn receive_masked_values(self, party: &mut Party, vole: Vole) -> Result<Buffer<Block>> {
        let mut keys = vole.blocks;
        let (masked, delta) = (party.recv::<u64>(keys.len())?, party.delta());
        let chunks = keys.par_chunks_mut(CHUNK_LEN).zip(masked.par_chunks(CHUNK_LEN));
        chunks.for_each(|(keys, masked)| Gf2x64::add_scaled(delta, masked, keys));
        Ok(self.combine_words(keys))
    }

    /// Combines two correlations over GF(2^64) into one over GF(2^128).
    fn combine_words(self, blocks: Buffer<Block>) -> Buffer<Block> {
        if self.word_count == 1 {
            return blocks;
        }
        let (low, high) = blocks.split_at(blocks.len() / 2);
        Buffer::collect(low.iter().zip(high).map(|(low, &high)| low ^ Gf2x64::mul_by_t(high)))
    }

    /// Adds h(z) delta to each sum.
    fn add_offsets(self, delta: Block, digests: &[Block], sums: &mut [Block]) {
        for (word, delta) in
            [delta, Gf2x64::mul_by_t(delta)].into_iter().enumerate().take(self.word_count)
        {
            let values =
                Buffer::collect(digests.iter().map(|digest| (digest >> (64 * word)) as u64));
            Gf2x64::add_scaled(delta, &values, sums);
        }
    }
}
