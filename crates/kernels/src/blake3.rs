//! Keyed BLAKE3 of many short inputs, one in each SIMD lane. The `blake3` crate vectorizes only
//! within one long input. `hashing::digest` in the blocks crate tests this module against it.

use crate::{Block, run_vectorized};

/// The longest input that one compression hashes.
pub const BLOCK_BYTES: usize = 64;

const LANE_COUNT: usize = 16;

const INITIAL_WORDS: [u32; 4] = [0x6a09_e667, 0xbb67_ae85, 0x3c6e_f372, 0xa54f_f53a];

/// CHUNK_START, CHUNK_END, ROOT and KEYED_HASH.
const FLAGS: u32 = 1 | 2 | 8 | 16;

const MESSAGE_PERMUTATION: [usize; 16] = [2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8];

/// Writes the first 128 bits of the keyed hash of each input's first [`BLOCK_BYTES`] bytes.
pub fn hash_first_blocks(key: &[u8; 32], inputs: &[&[u8]], digests: &mut [Block]) {
    assert_eq!(inputs.len(), digests.len());
    let key = bytemuck::cast::<_, [u32; 8]>(*key).map(u32::from_le);
    for (inputs, digests) in inputs.chunks(LANE_COUNT).zip(digests.chunks_mut(LANE_COUNT)) {
        let mut batch = Batch::default();
        for (lane, input) in inputs.iter().enumerate() {
            batch.load_lane(lane, &input[..input.len().min(BLOCK_BYTES)]);
        }
        let outputs = run_vectorized(
            #[inline(always)]
            || batch.compress_lanes(&key),
        );
        for (lane, digest) in digests.iter_mut().enumerate() {
            *digest = outputs.iter().rfold(0, |high, words| high << 32 | Block::from(words[lane]));
        }
    }
}

/// Inputs in transposed form, so that a loop over the lanes vectorizes.
#[derive(Default)]
struct Batch {
    words: [[u32; LANE_COUNT]; 16],
    lengths: [u32; LANE_COUNT],
}

impl Batch {
    #[inline]
    fn load_lane(&mut self, lane: usize, input: &[u8]) {
        let (words, tail) = input.as_chunks();
        for (lanes, &word) in self.words.iter_mut().zip(words) {
            lanes[lane] = u32::from_le_bytes(word);
        }
        if let Some(lanes) = self.words.get_mut(words.len()) {
            lanes[lane] = tail.iter().rfold(0, |high, &byte| high << 8 | u32::from(byte));
        }
        self.lengths[lane] = input.len() as u32;
    }

    #[inline(always)]
    fn compress_lanes(&self, key: &[u32; 8]) -> [[u32; LANE_COUNT]; 4] {
        let mut outputs = [[0; LANE_COUNT]; 4];
        for lane in 0..LANE_COUNT {
            let (mut state, mut message) = ([0; 16], [0; 16]);
            state[..8].copy_from_slice(key);
            state[8..12].copy_from_slice(&INITIAL_WORDS);
            (state[14], state[15]) = (self.lengths[lane], FLAGS);
            for index in 0..16 {
                message[index] = self.words[index][lane];
            }
            // Only a loop without inner loops is vectorized, and this one is too long to unroll.
            apply_round(&mut state, &mut message);
            apply_round(&mut state, &mut message);
            apply_round(&mut state, &mut message);
            apply_round(&mut state, &mut message);
            apply_round(&mut state, &mut message);
            apply_round(&mut state, &mut message);
            apply_round(&mut state, &mut message);
            for index in 0..4 {
                outputs[index][lane] = state[index] ^ state[index + 8];
            }
        }
        outputs
    }
}

/// Mixes the columns and the diagonals, and permutes `message` for the next round.
#[inline(always)]
fn apply_round(state: &mut [u32; 16], message: &mut [u32; 16]) {
    let words = *message;
    mix_words(state, [0, 4, 8, 12], words[0], words[1]);
    mix_words(state, [1, 5, 9, 13], words[2], words[3]);
    mix_words(state, [2, 6, 10, 14], words[4], words[5]);
    mix_words(state, [3, 7, 11, 15], words[6], words[7]);
    mix_words(state, [0, 5, 10, 15], words[8], words[9]);
    mix_words(state, [1, 6, 11, 12], words[10], words[11]);
    mix_words(state, [2, 7, 8, 13], words[12], words[13]);
    mix_words(state, [3, 4, 9, 14], words[14], words[15]);
    for index in 0..16 {
        message[index] = words[MESSAGE_PERMUTATION[index]];
    }
}

/// The specification's function G.
#[inline(always)]
fn mix_words(state: &mut [u32; 16], [a, b, c, d]: [usize; 4], first: u32, second: u32) {
    state[a] = state[a].wrapping_add(state[b]).wrapping_add(first);
    state[d] = (state[d] ^ state[a]).rotate_right(16);
    state[c] = state[c].wrapping_add(state[d]);
    state[b] = (state[b] ^ state[c]).rotate_right(12);
    state[a] = state[a].wrapping_add(state[b]).wrapping_add(second);
    state[d] = (state[d] ^ state[a]).rotate_right(8);
    state[c] = state[c].wrapping_add(state[d]);
    state[b] = (state[b] ^ state[c]).rotate_right(7);
}
