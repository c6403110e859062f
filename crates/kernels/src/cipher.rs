//! AES-128 under one key, on batches of blocks.

use std::mem::MaybeUninit;

use aes::cipher::KeyInit;
use zeroize::Zeroize;

use crate::Block;
use crate::batch::{create_counters, load_blocks, store_blocks};
use crate::vector::{ExpandedKey, Vector, kernel, with_batch_len};

/// An expanded AES-128 key, which is zeroized on drop.
///
/// Secret inputs must not be hashed under a public `Cipher`, because one guess then tests all of
/// them at once. [`TweakableHash`](crate::TweakableHash) serves that purpose.
pub struct Cipher(ExpandedKey);

impl Cipher {
    /// Expands `key`.
    pub fn new(key: Block) -> Self {
        let portable = aes::Aes128Enc::new(&key.to_le_bytes().into());
        Self(ExpandedKey { round_keys: expand_key(key), portable })
    }

    /// Encrypts each block in place.
    pub fn encrypt_blocks(&self, blocks: &mut [Block]) {
        encrypt_blocks(&self.0, blocks);
    }

    /// Fills `blocks` with the encryptions of `first_counter`, `first_counter + 1` and so on. The
    /// low 64 bits of the counter must not overflow.
    pub fn fill_keystream(&self, first_counter: Block, blocks: &mut [Block]) {
        fill_keystream(&self.0, first_counter, blocks);
    }

    /// Encrypts each lane in place, for use inside a kernel.
    #[inline(always)]
    pub(crate) fn encrypt_vectors<V: Vector>(&self, vectors: &mut [V]) {
        V::encrypt(&self.0, vectors);
    }
}

impl Drop for Cipher {
    fn drop(&mut self) {
        self.0.round_keys.zeroize();
    }
}

kernel! {
    fn expand_key(key: Block) -> [Block; 11] {
        let (mut round_keys, mut storage) = ([0; 11], MaybeUninit::uninit());
        let schedule = V::expand_keys([V::splat(key); 4], &mut storage);
        for (round_key, vectors) in round_keys.iter_mut().zip(schedule) {
            *round_key = vectors[0].store()[0];
        }
        round_keys
    }
}

kernel! {
    fn encrypt_blocks(key: &ExpandedKey, blocks: &mut [Block]) {
        with_batch_len!(V, LEN => for batch in blocks.chunks_mut(4 * LEN) {
            let mut vectors: [V; LEN] = load_blocks(batch);
            V::encrypt(key, &mut vectors);
            store_blocks(vectors, batch);
        });
    }
}

kernel! {
    fn fill_keystream(key: &ExpandedKey, first_counter: Block, blocks: &mut [Block]) {
        with_batch_len!(V, LEN => for (index, batch) in blocks.chunks_mut(4 * LEN).enumerate() {
            let counter = first_counter + (4 * LEN * index) as Block;
            let mut vectors: [V; LEN] = create_counters(counter);
            V::encrypt(key, &mut vectors);
            store_blocks(vectors, batch);
        });
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use aes::cipher::BlockCipherEncrypt;

    use super::*;

    pub const KEY: Block = 0x0123_4567_89ab_cdef_0f1e_2d3c_4b5a_6978;

    /// Encrypts with the `aes` crate alone.
    pub fn encrypt_reference(key: Block, block: Block) -> Block {
        let mut bytes = block.to_le_bytes().into();
        aes::Aes128::new(&key.to_le_bytes().into()).encrypt_block(&mut bytes);
        Block::from_le_bytes(bytes.into())
    }

    #[test]
    fn encryption_matches_the_fips_197_example() {
        let key = 0x0001_0203_0405_0607_0809_0a0b_0c0d_0e0f_u128.swap_bytes();
        let mut block = [0x0011_2233_4455_6677_8899_aabb_ccdd_eeff_u128.swap_bytes()];
        Cipher::new(key).encrypt_blocks(&mut block);
        assert_eq!(block[0].swap_bytes(), 0x69c4_e0d8_6a7b_0430_d8cd_b780_70b4_c55a);
    }

    #[test]
    fn batches_of_every_length_match_the_reference() {
        let (cipher, first_counter) = (Cipher::new(KEY), !KEY);
        for len in 0..=70 {
            let (mut keystream, mut blocks) =
                (vec![0; len], Vec::from_iter((first_counter..).take(len)));
            let expected =
                Vec::from_iter(blocks.iter().map(|&block| encrypt_reference(KEY, block)));
            cipher.fill_keystream(first_counter, &mut keystream);
            cipher.encrypt_blocks(&mut blocks);
            assert_eq!([&keystream, &blocks], [&expected; 2]);
        }
    }
}
