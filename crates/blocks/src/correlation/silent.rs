//! One round of silent correlations from primal LPN with regular noise (Yang et al., "Ferret",
//! CCS 2020; Weng et al., "Wolverine", S&P 2021).
//!
//! Each output is the sum of a sparse linear combination of the round's secret and a GGM tree leaf.
//! One leaf of each tree carries noise. The round is expanded on demand in *chunks* of four trees,
//! and only the sender sends, unless the trees are checked.

use rayon::prelude::*;
use veilset_channel::Channel;
use veilset_kernels::Quad;
use veilset_kernels::field::{CorrelationSlice, Field, Gf2};

use super::check::noise::{NoiseCheck, NoiseHash, NoiseSums};
use super::sink::{CorrelationSink, Correlations, OtRole};
use super::tree::{self, xor_quads};
use crate::{Block, Buffer, Cipher, Result, TweakableHash};

/// The number of correlations whose tree messages are sent together.
const CORRELATIONS_PER_MESSAGE: usize = 1 << 21;

/// An LPN instance with `tree_count` noise positions, one in each 2^depth outputs, and a secret of
/// 128 * 2^depth entries. These are the parameter sets of emp-ot, estimated at 141 bits or more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameters {
    tree_count: usize,
    depth: usize,
}

pub const PARAMETER_SETS: [Parameters; 4] = [
    Parameters { tree_count: 2400, depth: 9 },
    Parameters { tree_count: 2800, depth: 10 },
    Parameters { tree_count: 3800, depth: 11 },
    Parameters { tree_count: 4200, depth: 12 },
];

impl Parameters {
    /// Returns the length of the secret, over all instances. A noise value in GF(16) is zero with
    /// probability 1/16, so that secret is 1/8 longer: the cost of an attack grows with the product
    /// of length and noise rate.
    pub fn secret_len<F: Field>(self) -> usize {
        let eighths = if F::BITS == 4 { 9 } else { 8 };
        F::INSTANCE_COUNT * (16 << self.depth) * eighths
    }

    /// Returns the number of correlations over `F` that a round consumes: its secret and, in an
    /// extension field, its noise values.
    pub fn seed_len<F: Field>(self) -> usize {
        self.secret_len::<F>() + if F::BITS == 1 { 0 } else { F::INSTANCE_COUNT * self.tree_count }
    }

    /// Returns the number of correlated OTs that a round's trees consume.
    pub fn path_len<F: Field>(self) -> usize {
        F::INSTANCE_COUNT * self.tree_count * self.depth
    }

    pub fn chunk_len(self) -> usize {
        4 << self.depth
    }

    pub fn chunk_count<F: Field>(self) -> usize {
        F::INSTANCE_COUNT * self.tree_count / 4
    }
}

pub struct Round<F: Field> {
    pub parameters: Parameters,
    seed: Correlations<F>,
    packed_secret_values: Buffer<F::Value>,
    paths: Correlations<Gf2>,
    matrix: Cipher,
    tree_hash: TweakableHash,
    leaf_hash: TweakableHash,
    next_chunk_index: usize,
}

impl<F: Field> Round<F> {
    pub fn new(
        parameters: Parameters,
        matrix: Cipher,
        [tree_hash, leaf_hash]: [TweakableHash; 2],
        seed: Correlations<F>,
        paths: Correlations<Gf2>,
    ) -> Self {
        let packed_secret_values =
            F::pack_values(seed.get_range(0, parameters.secret_len::<F>()).values);
        Self {
            parameters,
            seed,
            packed_secret_values,
            paths,
            matrix,
            tree_hash,
            leaf_hash,
            next_chunk_index: 0,
        }
    }

    pub fn remaining_chunk_count(&self) -> usize {
        self.parameters.chunk_count::<F>() - self.next_chunk_index
    }

    /// Fills `sink`, and discards the unused outputs of the last chunk.
    pub fn fill(
        &mut self,
        delta: Block,
        channel: &mut Channel,
        role: OtRole,
        mut sink: impl CorrelationSink<F>,
    ) -> Result<()> {
        let chunk_len = self.parameters.chunk_len();
        while sink.remaining_count() > 0 {
            let sinks = sink.split_batches(chunk_len, CORRELATIONS_PER_MESSAGE / chunk_len);
            let mut messages = Buffer::zeroed(sinks.len() * self.message_len());
            if role == OtRole::Receiver {
                channel.recv_into(&mut messages)?;
            }
            self.expand_chunks(delta, role, sinks, &mut messages, None);
            if role == OtRole::Sender {
                channel.send(&messages)?;
            }
        }
        Ok(())
    }

    /// Like [`Round::fill`], against a malicious sender. After an error, the outputs in `sink`
    /// must not be used.
    pub fn fill_checked(
        &mut self,
        delta: Block,
        channel: &mut Channel,
        role: OtRole,
        mut sink: impl CorrelationSink<F>,
        check: NoiseCheck,
    ) -> Result<()> {
        let chunk_len = self.parameters.chunk_len();
        let sinks = sink.split_batches(chunk_len, usize::MAX);
        let mut messages = Buffer::zeroed(sinks.len() * self.message_len());
        // The challenge follows the messages, so the sender expands each tree twice. That is
        // cheaper than storing the leaves.
        match role {
            OtRole::Sender => {
                let tasks = messages.par_chunks_mut(self.message_len()).enumerate();
                tasks.with_min_len(16).for_each_init(
                    || Buffer::zeroed(chunk_len),
                    |leaves, (index, message)| {
                        let chunk = self.next_chunk_index + index;
                        self.expand_sender_noise(chunk, delta, leaves, message);
                    },
                );
                channel.send(&messages)?;
            }
            OtRole::Receiver => channel.recv_into(&mut messages)?,
        }
        let hash = check.exchange_challenge::<F>(channel, role, chunk_len)?;
        let sums = self.expand_chunks(delta, role, sinks, &mut messages, Some(&hash));
        check.compare_sums(delta, channel, role, sums)
    }

    /// Returns the length of one chunk's message.
    fn message_len(&self) -> usize {
        self.parameters.depth - usize::from(F::BITS == 1)
    }

    /// Expands the next chunks into `sinks`, and returns the `hash` of their noise. The sender
    /// writes `messages`, and the receiver reads them.
    fn expand_chunks(
        &mut self,
        delta: Block,
        role: OtRole,
        sinks: Vec<impl CorrelationSink<F>>,
        messages: &mut [Quad],
        hash: Option<&NoiseHash>,
    ) -> NoiseSums {
        assert!(sinks.len() <= self.remaining_chunk_count());
        let chunk_len = self.parameters.chunk_len();
        let chunks = self.next_chunk_index..self.next_chunk_index + sinks.len();
        self.next_chunk_index = chunks.end;
        let tasks = (chunks, sinks, messages.par_chunks_mut(self.message_len())).into_par_iter();
        let sums = tasks.with_min_len(16).map_init(
            || Correlations::<F>::zeroed(role, chunk_len),
            |Correlations { blocks, values }, (chunk, sink, message)| {
                let noise = match role {
                    OtRole::Sender => {
                        self.expand_sender_noise(chunk, delta, blocks, message);
                        [(0, 0); 4]
                    }
                    OtRole::Receiver => self
                        .expand_receiver_noise(chunk, message, blocks, values)
                        .map(|index| (index, values[index].into())),
                };
                let sums = hash.map_or_default(|hash| hash.hash_chunk(chunk, blocks, noise));
                let secret = CorrelationSlice {
                    values: &self.packed_secret_values,
                    ..self.seed.get_range(0, self.parameters.secret_len::<F>())
                };
                F::encode_lpn(&self.matrix, secret, chunk * chunk_len, blocks, values);
                let count = sink.remaining_count();
                sink.consume(&mut blocks[..count], values.get(..count).unwrap_or_default());
                sums
            },
        );
        sums.reduce(NoiseSums::default, NoiseSums::combine)
    }

    fn expand_sender_noise(
        &self,
        chunk: usize,
        delta: Block,
        leaves: &mut [Block],
        message: &mut [Quad],
    ) {
        let keys = self.get_path_ots(chunk).blocks.as_chunks().0;
        tree::expand_trees(&self.tree_hash, chunk, delta, keys, leaves.as_chunks_mut().0, message);
        if F::BITS > 1 {
            message[self.parameters.depth - 1] = self.hash_and_sum(chunk, leaves);
        }
    }

    /// Returns the index in `leaves` of each tree's noise.
    fn expand_receiver_noise(
        &self,
        chunk: usize,
        message: &[Quad],
        leaves: &mut [Block],
        values: &mut [F::Value],
    ) -> [usize; 4] {
        let path = self.get_path_ots(chunk);
        let (macs, choices) = (path.blocks.as_chunks().0, path.values.as_chunks().0);
        let punctured = tree::expand_punctured_trees(
            &self.tree_hash,
            chunk,
            macs,
            choices,
            message,
            leaves.as_chunks_mut().0,
        );
        let noise_indices = std::array::from_fn(|lane| 4 * punctured[lane] + lane);
        values.fill(0.into());
        if F::BITS == 1 {
            noise_indices.iter().for_each(|&index| values[index] = 1.into());
            return noise_indices;
        }
        // After hashing, one leaf per tree is unknown. The two sums yield it, plus noise * delta.
        let corrections =
            xor_quads(self.hash_and_sum(chunk, leaves), message[self.parameters.depth - 1]);
        for (lane, &index) in noise_indices.iter().enumerate() {
            leaves[index] ^= corrections[lane];
            values[index] = self.get_noise_correlations(chunk).values[lane];
        }
        noise_indices
    }

    /// Hashes the leaves, and returns each tree's sum plus this party's share of its noise value.
    fn hash_and_sum(&self, chunk: usize, leaves: &mut [Block]) -> Quad {
        let noise: Quad = self.get_noise_correlations(chunk).blocks.as_chunks().0[0];
        xor_quads(noise, self.leaf_hash.hash_leaves(chunk, leaves.as_chunks_mut().0))
    }

    fn get_path_ots(&self, chunk: usize) -> CorrelationSlice<'_, Gf2> {
        self.paths.get_range(4 * self.parameters.depth * chunk, 4 * self.parameters.depth)
    }

    fn get_noise_correlations(&self, chunk: usize) -> CorrelationSlice<'_, F> {
        self.seed.get_range(self.parameters.secret_len::<F>() + 4 * chunk, 4)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use veilset_kernels::field::Gf16;

    use super::*;

    /// All base correlations are equal here, so only the tweaks distinguish the trees.
    #[test]
    fn equal_roots_give_distinct_leaves_in_every_tree() {
        let (parameters, hashes) = (PARAMETER_SETS[0], [1, 2].map(TweakableHash::new));
        let seed = Correlations::<Gf16>::zeroed(OtRole::Sender, parameters.seed_len::<Gf16>());
        let mut paths = Correlations::zeroed(OtRole::Sender, parameters.path_len::<Gf16>());
        paths.blocks.fill(5);
        let round = Round::new(parameters, Cipher::new(3), hashes, seed, paths);
        let mut seen_blocks = HashSet::new();
        for chunk in 0..20 {
            let (mut leaves, mut message) = (vec![0; parameters.chunk_len()], [[0; 4]; 9]);
            round.expand_sender_noise(chunk, 7, &mut leaves, &mut message);
            assert!(
                leaves.iter().chain(message.as_flattened()).all(|&block| seen_blocks.insert(block))
            );
        }
    }
}
