//! Secret randomness from AES-128 in counter mode, seeded by the operating system.

use std::convert::Infallible;

use bytemuck::Pod;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use veilset_kernels::ristretto::Scalar;
use zeroize::{Zeroize, Zeroizing};

use crate::{Block, Buffer, Cipher, Result};

const BUFFER_BLOCKS: usize = 64;

/// A pseudorandom generator.
pub struct Prg {
    /// Boxed, so that moving a generator leaves no copy of its key behind.
    cipher: Box<Cipher>,
    /// The high half is a secret nonce. Without it, one guess of a key could be tested against the
    /// output of all generators at once.
    counter: Block,
    buffer: [Block; BUFFER_BLOCKS],
    unread_word_count: usize,
}

impl Prg {
    /// Creates a generator with a seed from the operating system.
    pub fn from_os() -> Result<Self> {
        let mut seed = Zeroizing::new([0; 2]);
        getrandom::fill(bytemuck::cast_slice_mut(seed.as_mut_slice()))?;
        Ok(Self::from_seed(*seed))
    }

    /// Creates the generator of a secret, uniformly random seed: a key and the initial counter, of
    /// which the low 64 bits are ignored.
    pub fn from_seed([key, counter]: [Block; 2]) -> Self {
        Self {
            cipher: Box::new(Cipher::new(key)),
            counter: counter >> 64 << 64,
            buffer: [0; BUFFER_BLOCKS],
            unread_word_count: 0,
        }
    }

    /// Creates a generator that starts at counter 0, for expanding a public seed and for tests.
    pub fn from_key(key: Block) -> Self {
        Self::from_seed([key, 0])
    }

    /// Creates an independent generator, for another thread.
    pub fn fork(&mut self) -> Self {
        Self::from_seed(self.random_value())
    }

    /// Creates `count` independent generators.
    pub fn fork_many(&mut self, count: usize) -> Vec<Self> {
        (0..count).map(|_| self.fork()).collect()
    }

    /// Returns a uniformly random value.
    pub fn random_value<T: Pod>(&mut self) -> T {
        let mut value = [T::zeroed()];
        self.apply_keystream(&mut value);
        value[0]
    }

    /// Returns `len` uniformly random values.
    pub fn random_values<T: Pod>(&mut self, len: usize) -> Buffer<T> {
        let mut values = Buffer::zeroed(len);
        self.apply_keystream(&mut values);
        values
    }

    /// Returns `values` followed by random values, `padded_len` in all. The same amount of randomness
    /// is generated for any number of `values`.
    pub fn pad_values<T: Pod>(&mut self, values: &[T], padded_len: usize) -> Buffer<T> {
        let mut padded = self.random_values(padded_len);
        padded[..values.len()].copy_from_slice(values);
        padded
    }

    /// XORs the next part of the keystream into `values`.
    pub fn apply_keystream<T: Pod>(&mut self, values: &mut [T]) {
        const BYTES_PER_TASK: usize = 1 << 20;
        let (bytes, cipher, first) =
            (bytemuck::cast_slice_mut(values), &*self.cipher, self.counter);
        if bytes.len() <= 2 * BYTES_PER_TASK {
            xor_keystream(cipher, first, bytes, &mut self.buffer);
        } else {
            bytes.par_chunks_mut(BYTES_PER_TASK).enumerate().for_each(|(task_index, bytes)| {
                let first = first + (task_index * BYTES_PER_TASK / 16) as Block;
                xor_keystream(cipher, first, bytes, &mut Zeroizing::new([0; BUFFER_BLOCKS]));
            });
        }
        self.counter += bytes.len().div_ceil(16) as Block;
        self.unread_word_count = 0;
    }

    /// Returns a uniformly random scalar.
    pub fn random_scalar(&mut self) -> Zeroizing<Scalar> {
        Zeroizing::new(Scalar::from_bytes_mod_order_wide(&Zeroizing::new(self.random_value())))
    }

    /// Returns `len` uniformly random scalars.
    pub fn random_scalars(&mut self, len: usize) -> Zeroizing<Vec<Scalar>> {
        Zeroizing::new((0..len).map(|_| *self.random_scalar()).collect())
    }

    /// Returns a uniformly random permutation of the indices below `len`.
    pub fn random_permutation(&mut self, len: usize) -> Buffer<u32> {
        let mut order = Buffer::collect(0..u32::try_from(len).expect("under 2^32 elements"));
        order.shuffle(self);
        order
    }
}

fn xor_keystream(
    cipher: &Cipher,
    first: Block,
    bytes: &mut [u8],
    stream: &mut [Block; BUFFER_BLOCKS],
) {
    for (bytes, first) in bytes.chunks_mut(16 * BUFFER_BLOCKS).zip((first..).step_by(BUFFER_BLOCKS))
    {
        cipher.fill_keystream(first, &mut stream[..bytes.len().div_ceil(16)]);
        crate::bits::xor_bytes(bytes, bytemuck::cast_slice(stream));
    }
}

impl rand::TryRng for Prg {
    type Error = Infallible;

    #[inline]
    fn try_next_u32(&mut self) -> std::result::Result<u32, Infallible> {
        if self.unread_word_count == 0 {
            self.cipher.fill_keystream(self.counter, &mut self.buffer);
            self.counter += BUFFER_BLOCKS as Block;
            self.unread_word_count = 4 * BUFFER_BLOCKS;
        }
        self.unread_word_count -= 1;
        Ok(bytemuck::cast_slice(&self.buffer)[self.unread_word_count])
    }

    #[inline]
    fn try_next_u64(&mut self) -> std::result::Result<u64, Infallible> {
        Ok(u64::from(self.try_next_u32()?) << 32 | u64::from(self.try_next_u32()?))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> std::result::Result<(), Infallible> {
        bytes.fill(0);
        self.apply_keystream(bytes);
        Ok(())
    }
}

impl Drop for Prg {
    fn drop(&mut self) {
        self.buffer.zeroize();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use rand::Rng;

    use super::*;

    #[test]
    fn output_never_repeats_across_calls_forks_or_generators() {
        let mut seen = HashSet::new();
        for mut rng in [Prg::from_os().unwrap(), Prg::from_os().unwrap()] {
            for len in 0..200 {
                assert!(rng.random_values::<u64>(len).iter().all(|&word| seen.insert(word)));
                assert!(seen.insert(rng.next_u64()));
                assert!(seen.insert(rng.fork().random_value()));
            }
        }
    }

    #[test]
    fn secret_generators_start_at_distinct_random_counters() {
        let mut generators = Prg::from_key(1).fork_many(50);
        generators.extend([Prg::from_key(1), Prg::from_os().unwrap(), Prg::from_os().unwrap()]);
        let nonces = HashSet::<Block>::from_iter(generators.iter().map(|rng| rng.counter >> 64));
        assert_eq!(nonces.len(), generators.len());

        let mut expected = [7 << 64];
        Cipher::new(1).encrypt_blocks(&mut expected);
        assert_eq!(Prg::from_seed([1, 7 << 64]).random_value::<Block>(), expected[0]);
    }

    #[test]
    fn parallel_and_sequential_keystreams_are_equal() {
        let (mut single_call, mut many_calls) = (Prg::from_key(1), Prg::from_key(1));
        let parts = (0..31).flat_map(|_| many_calls.random_values::<Block>(10_007).to_vec());
        assert!(single_call.random_values::<Block>(31 * 10_007).iter().copied().eq(parts));
        assert_eq!(single_call.random_value::<Block>(), many_calls.random_value::<Block>());
    }

    #[test]
    fn permutations_are_uniform() {
        let (mut rng, mut counts) = (Prg::from_key(1), HashMap::new());
        for _ in 0..24_000 {
            *counts.entry(rng.random_permutation(4).to_vec()).or_insert(0) += 1;
        }
        assert_eq!(counts.len(), 24);
        assert!(counts.values().all(|count| (870..1130).contains(count)));
    }

    /// Yields the binary digits of a fraction just above a third: 0.0101... for three words, then ones.
    struct AboveAThird(usize);

    impl rand::TryRng for AboveAThird {
        type Error = Infallible;

        fn try_next_u32(&mut self) -> std::result::Result<u32, Infallible> {
            self.0 += 1;
            Ok(if self.0 <= 3 { u32::MAX / 3 } else { u32::MAX })
        }

        fn try_next_u64(&mut self) -> std::result::Result<u64, Infallible> {
            rand::rand_core::utils::next_u64_via_u32(self)
        }

        fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> std::result::Result<(), Infallible> {
            rand::rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u32())
        }
    }

    /// Without its `unbiased` feature, `rand` stops after two words, which biases every shuffle.
    #[test]
    fn range_sampling_reads_enough_words_to_be_unbiased() {
        assert_eq!(rand::RngExt::random_range(&mut AboveAThird(0), ..3u32), 1);
    }
}
