//! The batch OPRF: a key for each bin, and one query for each key.

use rayon::prelude::*;
use zeroize::Zeroizing;

use super::{ValueWidth, Vole};
use crate::ot::{Gf2x64, OtRole, announce_correlations};
use crate::{Block, Buffer, CHUNK_LEN, Party, Result, TweakableHash};

/// Binds a digest to a bin. The result is the hash's tweak, so no two bins or items share an output
/// or an AES key.
#[inline]
pub fn bind_to_bin(digest: Block, bin: usize) -> Block {
    digest ^ bin as Block
}

/// One party's preprocessing for some bins. The client is the receiver of the VOLE.
pub struct BatchOprf {
    hash: TweakableHash,
    width: ValueWidth,
    vole: Vole,
}

impl BatchOprf {
    /// Announces later calls to [`Self::prepare`], for `bins` bins in all.
    pub fn announce(party: &mut Party, role: OtRole, bins: usize, evaluation_count: usize) {
        let word_count = ValueWidth::new(party, evaluation_count).word_count;
        announce_correlations::<Gf2x64>(party, role, word_count * bins);
    }

    /// Prepares `bins` bins. The server will make at most `evaluation_count` evaluations, in all
    /// batches together.
    pub fn prepare(
        party: &mut Party,
        role: OtRole,
        bins: usize,
        evaluation_count: usize,
    ) -> Result<Self> {
        let (hash, width) =
            (party.derive_hash("batch OPRF"), ValueWidth::new(party, evaluation_count));
        Ok(Self { hash, width, vole: width.generate_vole(party, role, bins)? })
    }

    /// Returns each bin's function at its digest, to the client.
    pub fn query(self, party: &mut Party, digests: &[Block]) -> Result<Buffer<Block>> {
        let mut outputs = self.width.send_masked_values(party, self.vole, digests)?;
        outputs.par_chunks_mut(CHUNK_LEN).zip(digests.par_chunks(CHUNK_LEN)).enumerate().for_each(
            |(chunk, (outputs, digests))| {
                let bound_digests = Buffer::collect(
                    digests
                        .iter()
                        .enumerate()
                        .map(|(i, &digest)| bind_to_bin(digest, chunk * CHUNK_LEN + i)),
                );
                self.hash.hash_with_tweaks(&bound_digests, outputs);
            },
        );
        Ok(outputs)
    }

    /// Runs the server's side of [`Self::query`].
    pub fn receive_keys(self, party: &mut Party) -> Result<Keys> {
        let Self { hash, width, vole } = self;
        let keys = width.receive_masked_values(party, vole)?;
        Ok(Keys { keys, delta: party.delta().into(), width, hash })
    }
}

/// Prepares and queries one batch.
pub fn query(
    party: &mut Party,
    digests: &[Block],
    evaluation_count: usize,
) -> Result<Buffer<Block>> {
    BatchOprf::prepare(party, OtRole::Receiver, digests.len(), evaluation_count)?
        .query(party, digests)
}

/// The key of every bin.
pub struct Keys {
    keys: Buffer<Block>,
    delta: Zeroizing<Block>,
    width: ValueWidth,
    hash: TweakableHash,
}

impl Keys {
    /// Runs the server's side of [`query`] for `bins` digests.
    pub fn new(party: &mut Party, bins: usize, evaluation_count: usize) -> Result<Self> {
        BatchOprf::prepare(party, OtRole::Sender, bins, evaluation_count)?.receive_keys(party)
    }

    /// Evaluates each digest under the keys of its `N` bins, whose indices are relative to
    /// `first_bin`. It writes the results of [`bind_to_bin`] to `bound_digests`, and returns the
    /// outputs in the same order.
    pub fn evaluate<const N: usize>(
        &self,
        digests: &[Block],
        first_bin: usize,
        bins: &[[u32; N]],
        bound_digests: &mut [Block],
    ) -> Buffer<Block> {
        let mut offsets = Buffer::zeroed(digests.len());
        self.width.add_offsets(*self.delta, digests, &mut offsets);
        let (keys, mut outputs) = (&*self.keys, Buffer::zeroed(N * digests.len()));
        let destinations =
            bound_digests.as_chunks_mut::<N>().0.iter_mut().zip(outputs.as_chunks_mut::<N>().0);
        for (((bound_digests, outputs), bins), (&digest, offset)) in
            destinations.zip(bins).zip(digests.iter().zip(&*offsets))
        {
            let bins = bins.map(|bin| first_bin + bin as usize);
            *bound_digests = bins.map(|bin| bind_to_bin(digest, bin));
            *outputs = bins.map(|bin| keys[bin] ^ offset);
        }
        self.hash.hash_with_tweaks(bound_digests, &mut outputs);
        outputs
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OptimizationGoal, Prg, run_pair};

    #[test]
    fn outputs_agree_only_for_the_queried_digest_in_its_bin() {
        let digests = Prg::from_key(1).random_values::<Block>(100);
        for evaluation_count in [100, 1 << 30] {
            let (outputs, keys) = run_pair(
                OptimizationGoal::Time,
                |party| query(party, &digests, evaluation_count),
                |party| Keys::new(party, 100, evaluation_count),
            )
            .unwrap();
            let evaluate_at =
                |digest, bin: usize| keys.evaluate(&[digest], bin, &[[0]], &mut [0])[0];
            for (bin, &digest) in digests.iter().enumerate() {
                assert_eq!(evaluate_at(digest, bin), outputs[bin]);
                for other in [
                    evaluate_at(digest, (bin + 1) % 100),
                    evaluate_at(digest ^ 1, bin),
                    evaluate_at(digest ^ 1 << 127, bin),
                ] {
                    assert!(!outputs.contains(&other));
                }
            }
        }
    }
}
