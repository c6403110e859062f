//! A 128-bit digest of each item, under a key that is drawn after the items are fixed.

use rayon::prelude::*;
use veilset_kernels::blake3::{BLOCK_BYTES, hash_first_blocks};

use crate::{Block, Buffer, CHUNK_LEN, Cipher};

/// Computes the CBC-MAC of each item's length and bytes. With the length first, CBC-MAC is a
/// pseudorandom function (Bellare, Kilian and Rogaway, Crypto 1994), so the digests are uniform and
/// do not collide.
pub fn compute_digests<'a>(
    key: &Cipher,
    count: usize,
    item: impl Fn(usize) -> &'a [u8] + Sync,
) -> Buffer<Block> {
    hash_in_chunks(count, item, &|items, digests| {
        digests.iter_mut().zip(items).for_each(|(digest, item)| *digest = item.len() as Block);
        key.encrypt_blocks(digests);
        digests.iter_mut().zip(items).for_each(|(digest, item)| *digest ^= read_padded_block(item));
        key.encrypt_blocks(digests);

        let mut unfinished: Vec<usize> =
            (0..items.len()).filter(|&i| items[i].len() > 16).collect();
        let mut states = Buffer::<Block>::zeroed(unfinished.len());
        let mut offset = 16;
        while !unfinished.is_empty() {
            let states = &mut states[..unfinished.len()];
            for (state, &i) in states.iter_mut().zip(&unfinished) {
                *state = digests[i] ^ read_padded_block(&items[i][offset..]);
            }
            key.encrypt_blocks(states);
            states.iter().zip(&unfinished).for_each(|(state, &i)| digests[i] = *state);
            offset += 16;
            unfinished.retain(|&i| items[i].len() > offset);
        }
    })
}

/// Computes the first 128 bits of each item's keyed BLAKE3 hash. A malicious party, which knows the
/// key of [`compute_digests`], could invert that function and construct collisions.
pub fn compute_blake3_digests<'a>(
    key: &[u8; 32],
    count: usize,
    item: impl Fn(usize) -> &'a [u8] + Sync,
) -> Buffer<Block> {
    hash_in_chunks(count, item, &|items, digests| {
        hash_first_blocks(key, items, digests);
        for (digest, item) in digests.iter_mut().zip(items) {
            if item.len() > BLOCK_BYTES {
                *digest = read_padded_block(blake3::keyed_hash(key, item).as_bytes());
            }
        }
    })
}

/// Fills the digests of a chunk of items.
type ChunkHasher<'a> = dyn Fn(&[&[u8]], &mut [Block]) + Sync + 'a;

fn hash_in_chunks<'a>(
    count: usize,
    item: impl Fn(usize) -> &'a [u8] + Sync,
    hash_chunk: &ChunkHasher,
) -> Buffer<Block> {
    let mut digests = Buffer::<Block>::zeroed(count);
    digests.par_chunks_mut(CHUNK_LEN).enumerate().for_each(|(chunk, digests)| {
        let items = Vec::from_iter((chunk * CHUNK_LEN..).take(digests.len()).map(&item));
        hash_chunk(&items, digests);
    });
    digests
}

#[inline]
fn read_padded_block(bytes: &[u8]) -> Block {
    match bytes.first_chunk() {
        Some(block) => Block::from_le_bytes(*block),
        None => bytes.iter().rev().fold(0, |block, &byte| block << 8 | Block::from(byte)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Prg;

    #[test]
    fn blake3_digests_match_the_reference_implementation_at_every_length() {
        let mut rng = Prg::from_key(1);
        let (key, bytes) = (rng.random_value(), rng.random_values::<u8>(2 * CHUNK_LEN));
        let get_item = |index: usize| &bytes[index..][..index % 131];
        for count in [0, 1, 17, CHUNK_LEN + 5] {
            for (index, digest) in compute_blake3_digests(&key, count, get_item).iter().enumerate()
            {
                let expected = blake3::keyed_hash(&key, get_item(index));
                assert_eq!(digest.to_le_bytes(), expected.as_bytes()[..16]);
            }
        }
    }

    #[test]
    fn a_collision_constructed_from_the_public_key_holds_only_for_cbc_mac() {
        let (key, target, prefix) = (Cipher::new(1), [2, 3], 4);
        let get_state = |first_block: Block| {
            let mut state = [32];
            key.encrypt_blocks(&mut state);
            state[0] ^= first_block;
            key.encrypt_blocks(&mut state);
            state[0]
        };
        let forgery = [prefix, get_state(prefix) ^ get_state(target[0]) ^ target[1]];
        let items = [&target, &forgery].map(bytemuck::bytes_of::<[Block; 2]>);
        let cbc_digests = compute_digests(&key, 2, |index| items[index]);
        let blake3_digests = compute_blake3_digests(&[1; 32], 2, |index| items[index]);
        assert_eq!(cbc_digests[0], cbc_digests[1]);
        assert_ne!(blake3_digests[0], blake3_digests[1]);
    }

    #[test]
    fn a_digest_depends_on_all_bytes_and_the_length_but_not_on_other_items() {
        let key = Cipher::new(1);
        let mut items: Vec<Vec<u8>> = (0..70).map(|len| vec![0; len]).collect();
        items.extend((0..70).map(|i| (0..70).map(|j| u8::from(i == j)).collect()));
        let batch_digests = compute_digests(&key, items.len(), |i| &items[i]);
        assert_eq!(
            batch_digests.iter().collect::<std::collections::HashSet<_>>().len(),
            items.len()
        );
        for (item, digest) in items.iter().zip(batch_digests.iter()) {
            assert_eq!(compute_digests(&key, 1, |_| item)[0], *digest);
        }
    }
}
