//! AES-128 and its key schedule, written once for all backends that have AES instructions.

use std::mem::MaybeUninit;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::traits::{Aes, ExpandedKey, KeySchedule, Lanes};
use super::unroll::unroll;

/// The number of independent registers that hides the latency of an AES round.
const PARALLEL_REGISTERS: usize = 8;

/// A register of one or more 128-bit lanes on which the processor has AES instructions.
pub(crate) trait AesRegister: Pod {
    fn xor(self, other: Self) -> Self;
    /// Performs the step of encryption that consumes round key `round`.
    fn apply_round(self, round_key: Self, round: usize) -> Self;
    /// Replaces each 32-bit word w by SubWord(RotWord(w)) ^ `round_constant` (FIPS 197, 5.2).
    fn substitute_words(self, round_constant: u8) -> Self;
    /// Transposes the 4 by 4 matrix of 32-bit words in each lane.
    fn transpose_words(rows: [Self; 4]) -> [Self; 4];
}

/// A vector that consists of one or more [`AesRegister`]s.
pub(crate) trait HardwareLanes: Lanes {
    type Register: AesRegister;
}

/// The byte shuffle after which ShiftRows yields RotWord of each column.
pub(crate) const ROTATE_WORDS: [u8; 16] = {
    let (mut indices, mut index) = ([0; 16], 0);
    while index < 16 {
        let (column, row) = (index / 4, index % 4);
        indices[4 * ((column + row) % 4) + row] = (4 * column + (row + 1) % 4) as u8;
        index += 1;
    }
    indices
};

/// Encrypts at most [`PARALLEL_REGISTERS`] registers, the first of which has the index `first_index`
/// among all registers.
#[inline(always)]
fn apply_all_rounds<V: HardwareLanes>(
    states: &mut [V::Register],
    first_index: usize,
    get_round_key: &impl Fn(usize, usize) -> V,
) {
    let registers_per_vector = size_of::<V>() / size_of::<V::Register>();
    unroll!(round in [0 1 2 3 4 5 6 7 8 9 10] {
        unroll!(index in [0 1 2 3 4 5 6 7] {
            if let Some(state) = states.get_mut(index) {
                let round_key = [get_round_key(round, (first_index + index) / registers_per_vector)];
                *state = state.apply_round(cast_slice(&round_key)[index % registers_per_vector], round);
            }
        });
    });
}

/// Encrypts `vectors`, where `get_round_key(r, i)` is the key of round r for `vectors[i]`.
#[inline(always)]
fn encrypt_vectors<V: HardwareLanes>(vectors: &mut [V], get_round_key: impl Fn(usize, usize) -> V) {
    let (groups, remainder) = cast_slice_mut(vectors).as_chunks_mut::<PARALLEL_REGISTERS>();
    for (group_index, group) in groups.iter_mut().enumerate() {
        // A copy cannot alias the keys, which spares a store after each round.
        let mut states = *group;
        apply_all_rounds(&mut states, group_index * PARALLEL_REGISTERS, &get_round_key);
        *group = states;
    }
    apply_all_rounds(remainder, groups.len() * PARALLEL_REGISTERS, &get_round_key);
}

#[inline(always)]
fn transpose_words<V: HardwareLanes>(mut vectors: [V; 4]) -> [V; 4] {
    let registers: &mut [V::Register] = cast_slice_mut(&mut vectors);
    let stride = registers.len() / 4;
    for first in 0..stride {
        let [a, b, c, d] = [first, first + stride, first + 2 * stride, first + 3 * stride];
        [registers[a], registers[b], registers[c], registers[d]] =
            V::Register::transpose_words([registers[a], registers[b], registers[c], registers[d]]);
    }
    vectors
}

/// Advances the key schedule by one round and returns the round keys.
///
/// `words[i]` holds word i of all 16 keys, so that one S-box instruction serves four keys per lane.
#[inline(always)]
fn advance_schedule<V: HardwareLanes>(words: &mut [V; 4], round_constant: u8) -> [V; 4] {
    let registers: &mut [V::Register] = cast_slice_mut(words);
    let stride = registers.len() / 4;
    for first in 0..stride {
        let mut previous = registers[first + 3 * stride].substitute_words(round_constant);
        for word in 0..4 {
            previous = previous.xor(registers[first + word * stride]);
            registers[first + word * stride] = previous;
        }
    }
    transpose_words(*words)
}

impl<V: HardwareLanes> Aes for V {
    const BATCH_LEN: usize = PARALLEL_REGISTERS * size_of::<V::Register>() / size_of::<V>();

    #[inline(always)]
    fn encrypt(key: &ExpandedKey, vectors: &mut [Self]) {
        encrypt_vectors(
            vectors,
            #[inline(always)]
            |round, _| Self::gather([&key.round_keys[round]; 4]),
        );
    }

    #[inline(always)]
    fn expand_keys(
        keys: [Self; 4],
        storage: &mut MaybeUninit<KeySchedule<Self>>,
    ) -> &KeySchedule<Self> {
        let (mut words, rounds) = (transpose_words(keys), storage.as_mut_ptr().cast::<[Self; 4]>());
        const ROUND_CONSTANTS: [u8; 10] = [1, 2, 4, 8, 16, 32, 64, 128, 0x1b, 0x36];
        // SAFETY: the writes stay within the 11 rounds of `storage`, and initialize all of them.
        unsafe {
            rounds.write(keys);
            unroll!(round in [1 2 3 4 5 6 7 8 9 10] {
                rounds.add(round).write(advance_schedule(&mut words, ROUND_CONSTANTS[round - 1]));
            });
            storage.assume_init_ref()
        }
    }

    #[inline(always)]
    fn encrypt_lanes(
        schedule: &KeySchedule<Self>,
        get_key_index: impl Fn(usize) -> usize,
        vectors: &mut [Self],
    ) {
        encrypt_vectors(
            vectors,
            #[inline(always)]
            |round, index| schedule[round][get_key_index(index)],
        );
    }
}
