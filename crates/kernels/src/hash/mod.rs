//! The multi-instance hash of Guo, Katz, Wang, Weng and Yu, "Better Concrete Security for
//! Half-Gates Garbling (in the Multi-Instance Setting)" (Crypto 2020), and its variants.
//!
//! E_i below is AES-128 under the key K ^ i, for a public random K and a tweak i, and σ is the
//! linear orthomorphism (high, low) -> (high ^ low, high). An attacker's AES call tests only the
//! secrets that were hashed with its tweak. `docs/security.md` counts them for each use.

#[cfg(test)]
mod tests;

use std::mem::MaybeUninit;

use crate::batch::{
    create_counters, load_blocks, load_quads, store_blocks, store_quads, xor_vectors,
};
use crate::vector::{KeySchedule, Vector, kernel, unroll, with_batch_len};
use crate::{Block, Quad};

/// The number of keys that are expanded together.
const KEYS_PER_SCHEDULE: usize = 16;

/// The maximum number of vectors that are encrypted together under one vector of keys.
const BATCH_VECTORS: usize = 8;

/// A tweakable circular correlation-robust hash function. Each instance must serve one method, and
/// each tweak one secret.
#[derive(Clone, Copy)]
pub struct TweakableHash {
    key: Block,
}

impl TweakableHash {
    /// Creates the function for a public, uniformly random `key`.
    pub fn new(key: Block) -> Self {
        Self { key }
    }

    /// Replaces each block x, with tweak i, by H(x, i) = E_i(σ(x)) ^ σ(x).
    pub fn hash_with_tweaks(&self, tweaks: &[Block], blocks: &mut [Block]) {
        assert_eq!(tweaks.len(), blocks.len(), "one tweak per block");
        hash_with_tweaks(self.key, tweaks, blocks);
    }

    /// Computes [`Self::hash_with_tweaks`] with the tweaks `first_tweak`, `first_tweak + 1` and so on.
    pub fn hash_blocks(&self, first_tweak: u64, blocks: &mut [Block]) {
        hash_with_counter(self.key, first_tweak, blocks);
    }

    /// Computes the one-bit pads of 64 1-of-2 OTs. Bit j of result n is bit j of E_i(x) ^ x, for
    /// x = `blocks[j] ^ offsets[n]` and i = 16 `word_index` + 4 (j / 16) + j % 4.
    ///
    /// Four OTs share a tweak. An AES call thus gives one bit on four candidates for the offset.
    pub fn hash_bit_ots<const N: usize>(
        &self,
        word_index: usize,
        blocks: &[Block; 64],
        offsets: &[Block; N],
    ) -> [u64; N] {
        hash_to_bits::<N, 4>(self.key, word_index, blocks, offsets)
    }

    /// Computes [`Self::hash_bit_ots`] for 1-of-16 OTs, with i = 64 `word_index` + j. Each OT hides
    /// 15 pads, so it cannot share its tweak.
    pub fn hash_table_ots<const N: usize>(
        &self,
        word_index: usize,
        blocks: &[Block; 64],
        offsets: &[Block; N],
    ) -> [u64; N] {
        hash_to_bits::<N, 1>(self.key, word_index, blocks, offsets)
    }

    /// Expands four correlated GGM trees, one per lane, by one level (Guo et al., "Half-Tree",
    /// Eurocrypt 2023). Each node x in `left` becomes H(x, 4 `level_id` + lane), and `right`
    /// receives the XOR of that with x. Returns the XOR of the new left nodes.
    pub fn expand_tree_level(
        &self,
        level_id: usize,
        left: &mut [Quad],
        right: &mut [Quad],
    ) -> Quad {
        assert!(left.len() == right.len() && left.len().is_power_of_two());
        expand_tree_level(self.key, level_id, left, right)
    }

    /// Replaces each leaf x of four trees by E_i(E_i(x)) ^ E_i(x), for i = 4 `tree_id` + lane, and
    /// returns the XOR of the results. The number of leaves must be a multiple of 8.
    ///
    /// A VOLE reveals the hash of x + Δ plus a field multiple βΔ. H would not hide that: σ + β is
    /// singular for two elements β of GF(16) and of GF(2^64).
    pub fn hash_leaves(&self, tree_id: usize, leaves: &mut [Quad]) -> Quad {
        assert!(leaves.len().is_multiple_of(BATCH_VECTORS));
        hash_leaves(self.key, tree_id, leaves)
    }

    /// Computes the small-field VOLE of Roy's SoftSpokenOT (Crypto 2022). Each seed x expands to
    /// the four blocks E_i(x) ^ x, for i = 4 `stream_id` + lane. Result b, for b below 8, is the XOR
    /// over the seeds whose index has bit b set, and result 8 is the XOR over all seeds.
    pub fn sum_seed_streams(&self, stream_id: usize, seeds: &[Block; 256]) -> [Quad; 9] {
        sum_seed_streams(self.key, stream_id, seeds)
    }
}

/// Binds `$schedule` to the expanded keys of 16 tweaks.
macro_rules! expand_keys {
    (let $schedule:ident = $key:expr, $tweaks:expr) => {
        let mut storage = MaybeUninit::uninit();
        let $schedule = V::expand_keys(xor_vectors($tweaks, [V::splat($key); 4]), &mut storage);
    };
}

#[inline(always)]
fn apply_sigma<V: Vector, const N: usize>(mut vectors: [V; N]) -> [V; N] {
    for vector in &mut vectors {
        *vector = vector.apply_sigma();
    }
    vectors
}

/// Returns E(x) ^ x for each x in `inputs`, under the first key vector of `schedule`.
#[inline(always)]
fn compress<V: Vector, const N: usize>(schedule: &KeySchedule<V>, inputs: [V; N]) -> [V; N] {
    let mut outputs = inputs;
    V::encrypt_lanes(schedule, |_| 0, &mut outputs);
    xor_vectors(outputs, inputs)
}

#[inline(always)]
fn hash_batch<V: Vector>(key: Block, tweaks: [V; 4], blocks: &mut [Block]) {
    expand_keys!(let schedule = key, tweaks);
    let inputs: [V; 4] = apply_sigma(load_blocks(blocks));
    let mut outputs = inputs;
    V::encrypt_lanes(schedule, |index| index, &mut outputs);
    store_blocks(xor_vectors(outputs, inputs), blocks);
}

kernel! {
    fn hash_with_tweaks(key: Block, tweaks: &[Block], blocks: &mut [Block]) {
        let batches = blocks.chunks_mut(KEYS_PER_SCHEDULE);
        for (batch, tweaks) in batches.zip(tweaks.chunks(KEYS_PER_SCHEDULE)) {
            hash_batch::<V>(key, load_blocks(tweaks), batch);
        }
    }
}

kernel! {
    fn hash_with_counter(key: Block, first_tweak: u64, blocks: &mut [Block]) {
        for (index, batch) in blocks.chunks_mut(KEYS_PER_SCHEDULE).enumerate() {
            let tweak = first_tweak + (index * KEYS_PER_SCHEDULE) as u64;
            hash_batch::<V>(key, create_counters(tweak.into()), batch);
        }
    }
}

/// Block j has only bit j set.
static BIT_MASKS: [Quad; 16] = {
    let (mut masks, mut bit) = ([[0; 4]; 16], 0);
    while bit < 64 {
        masks[bit / 4][bit % 4] = 1 << bit;
        bit += 1;
    }
    masks
};

kernel! {
    fn hash_to_bits<const N: usize, const OTS_PER_KEY: usize>(
        key: Block,
        word_index: usize,
        blocks: &[Block; 64],
        offsets: &[Block; N],
    ) -> [u64; N] {
        let (quads, mut sums) = (blocks.as_chunks().0, [V::splat(0); N]);
        // The feed-forward is linear, so the blocks' share of it is the same for all offsets.
        let mut feed_forward = V::splat(0);
        for first_key in (0..64 / OTS_PER_KEY).step_by(KEYS_PER_SCHEDULE) {
            let first_tweak = word_index * (64 / OTS_PER_KEY) + first_key;
            expand_keys!(let schedule = key, create_counters(first_tweak as Block));
            let first_quad = first_key / 4 * OTS_PER_KEY;
            let (quads, masks) = (&quads[first_quad..][..4 * OTS_PER_KEY], &BIT_MASKS[first_quad..]);
            for (quad, mask) in quads.iter().zip(masks) {
                feed_forward = feed_forward.xor(V::load(quad).and(V::load(mask)));
            }
            // Pair p is quad p / N with offset p % N. Four pairs fill the AES pipeline.
            for batch in 0..N * OTS_PER_KEY {
                let mut states = [V::splat(0); 4];
                unroll!(index in [0 1 2 3] {
                    let pair = 4 * batch + index;
                    states[index] = V::load(&quads[pair / N]).xor(V::gather([&offsets[pair % N]; 4]));
                });
                V::encrypt_lanes(
                    schedule,
                    #[inline(always)]
                    |index| (4 * batch + index) / (N * OTS_PER_KEY) % 4,
                    &mut states,
                );
                unroll!(index in [0 1 2 3] {
                    let pair = 4 * batch + index;
                    sums[pair % N] = sums[pair % N].xor(states[index].and(V::load(&masks[pair / N])));
                });
            }
        }
        let mut words = [0; N];
        for ((word, sum), offset) in words.iter_mut().zip(&sums).zip(offsets) {
            let [a, b, c, d] = sum.xor(feed_forward).store();
            *word = (a ^ b ^ c ^ d ^ offset) as u64;
        }
        words
    }
}

#[inline(always)]
fn expand_nodes<V: Vector, const N: usize>(
    schedule: &KeySchedule<V>,
    left: &mut [Quad],
    right: &mut [Quad],
) -> Quad {
    let mut sum = V::splat(0);
    for (left, right) in left.as_chunks_mut::<N>().0.iter_mut().zip(right.as_chunks_mut::<N>().0) {
        let parents: [V; N] = load_quads(left);
        for (index, &child) in compress(schedule, apply_sigma(parents)).iter().enumerate() {
            sum = sum.xor(child);
            left[index] = child.store();
            right[index] = child.xor(parents[index]).store();
        }
    }
    sum.store()
}

kernel! {
    fn expand_tree_level(key: Block, level_id: usize, left: &mut [Quad], right: &mut [Quad]) -> Quad {
        expand_keys!(let schedule = key, create_counters(4 * level_id as Block));
        if left.len() < V::BATCH_LEN {
            expand_nodes::<V, 1>(schedule, left, right)
        } else {
            with_batch_len!(V, LEN => expand_nodes::<V, LEN>(schedule, left, right))
        }
    }
}

kernel! {
    fn hash_leaves(key: Block, tree_id: usize, leaves: &mut [Quad]) -> Quad {
        expand_keys!(let schedule = key, create_counters(4 * tree_id as Block));
        let mut sum = V::splat(0);
        with_batch_len!(V, LEN => for batch in leaves.as_chunks_mut::<LEN>().0 {
            let mut states: [V; LEN] = load_quads(batch);
            V::encrypt_lanes(schedule, |_| 0, &mut states);
            let hashes = compress(schedule, states);
            store_quads(hashes, batch);
            for &hash in &hashes {
                sum = sum.xor(hash);
            }
        });
        sum.store()
    }
}

kernel! {
    fn sum_seed_streams(key: Block, stream_id: usize, seeds: &[Block; 256]) -> [Quad; 9] {
        expand_keys!(let schedule = key, create_counters(4 * stream_id as Block));
        let mut sums = [V::splat(0); 9];
        let mut batch_sums = [V::splat(0); 256 / BATCH_VECTORS];
        for (seeds, batch_sum) in seeds.as_chunks::<BATCH_VECTORS>().0.iter().zip(&mut batch_sums) {
            let mut inputs = [V::splat(0); BATCH_VECTORS];
            for (input, seed) in inputs.iter_mut().zip(seeds) {
                *input = V::gather([seed; 4]);
            }
            *batch_sum = sum_by_index_bit(&mut compress(schedule, inputs), &mut sums[..3]);
        }
        sums[8] = sum_by_index_bit(&mut batch_sums, &mut sums[3..8]);
        let mut quads = [[0; 4]; 9];
        store_quads(sums, &mut quads);
        quads
    }
}

/// Adds to `sums[b]` the vectors whose index has bit b set, and returns the XOR of all vectors.
#[inline(always)]
fn sum_by_index_bit<V: Vector, const N: usize>(vectors: &mut [V; N], sums: &mut [V]) -> V {
    for (bit, sum) in sums.iter_mut().enumerate() {
        for i in 0..N >> (bit + 1) {
            *sum = sum.xor(vectors[2 * i + 1]);
            vectors[i] = vectors[2 * i].xor(vectors[2 * i + 1]);
        }
    }
    vectors[0]
}
