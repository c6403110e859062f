//! Compares each hash with its definition, evaluated block by block with the `aes` crate. The
//! definitions fix which inputs share an AES key.

use super::*;
use crate::cipher::tests::{KEY, encrypt_reference};
use crate::field::{Field, Gf16};

const HASH: TweakableHash = TweakableHash { key: KEY };

fn encrypt_with_tweak(tweak: usize, block: Block) -> Block {
    encrypt_reference(KEY ^ tweak as Block, block)
}

fn compress_reference(tweak: usize, block: Block) -> Block {
    encrypt_with_tweak(tweak, block) ^ block
}

fn compute_sigma(block: Block) -> Block {
    let (high, low) = (block >> 64, block & Block::MAX >> 64);
    (high ^ low) << 64 | high
}

fn sample_blocks<const N: usize>() -> [Block; N] {
    std::array::from_fn(|index| encrypt_reference(1, index as Block))
}

fn xor_lanes(quads: &[Quad]) -> Quad {
    std::array::from_fn(|lane| quads.iter().fold(0, |sum, quad| sum ^ quad[lane]))
}

#[test]
fn each_block_is_hashed_under_the_key_of_its_tweak() {
    let (inputs, tweaks) = (sample_blocks::<40>(), sample_blocks::<40>().map(|block| !block));
    for len in 0..=40 {
        let (mut counted, mut tweaked) = (inputs[..len].to_vec(), inputs[..len].to_vec());
        HASH.hash_blocks(1000, &mut counted);
        HASH.hash_with_tweaks(&tweaks[..len], &mut tweaked);
        for (index, input) in inputs[..len].iter().copied().map(compute_sigma).enumerate() {
            assert_eq!(counted[index], compress_reference(1000 + index, input));
            assert_eq!(tweaked[index], encrypt_reference(KEY ^ tweaks[index], input) ^ input);
        }
    }
}

#[test]
fn four_bit_ots_share_a_key_and_no_table_ots_do() {
    let (blocks, offsets) = (sample_blocks::<64>(), sample_blocks::<16>().map(|block| !block));
    let compute_word = |offset: Block, get_tweak: fn(usize) -> usize| {
        let bits = (0..64).map(|j| compress_reference(get_tweak(j), blocks[j] ^ offset) & 1 << j);
        bits.sum::<Block>() as u64
    };
    let table_pads = offsets.map(|offset| compute_word(offset, |j| 64 * 7 + j));
    assert_eq!(HASH.hash_table_ots(7, &blocks, &offsets), table_pads);
    assert_eq!(HASH.hash_table_ots(7, &blocks, &[offsets[3]]), [table_pads[3]]);
    let bit_pads = [0, KEY].map(|offset| compute_word(offset, |j| 16 * 7 + j / 16 * 4 + j % 4));
    assert_eq!(HASH.hash_bit_ots(7, &blocks, &[0, KEY]), bit_pads);
    assert_eq!(HASH.hash_bit_ots(7, &blocks, &[0]), [bit_pads[0]]);
}

#[test]
fn each_level_of_each_tree_has_its_own_key() {
    let parents: [Quad; 16] = bytemuck::cast(sample_blocks::<64>());
    for len in [1, 4, 16] {
        let (mut left, mut right) = (parents[..len].to_vec(), vec![[0; 4]; len]);
        assert_eq!(HASH.expand_tree_level(5, &mut left, &mut right), xor_lanes(&left));
        for (node, lane) in (0..4 * len).map(|index| (index / 4, index % 4)) {
            let child = compress_reference(20 + lane, compute_sigma(parents[node][lane]));
            assert_eq!([left[node][lane], right[node][lane]], [child, child ^ parents[node][lane]]);
        }
    }
}

#[test]
fn the_leaves_of_each_tree_have_their_own_key() {
    let leaves: [Quad; 16] = bytemuck::cast(sample_blocks::<64>());
    let mut hashes = leaves;
    assert_eq!(HASH.hash_leaves(5, &mut hashes), xor_lanes(&hashes));
    for (leaf, lane) in (0..64).map(|index| (index / 4, index % 4)) {
        let encrypted = encrypt_with_tweak(20 + lane, leaves[leaf][lane]);
        assert_eq!(hashes[leaf][lane], compress_reference(20 + lane, encrypted));
    }
}

/// This kernel of dimension 64 is the reason why `hash_leaves` calls AES twice.
#[test]
fn sigma_plus_a_cube_root_of_unity_is_singular() {
    let (cube_root, high) = (6, KEY >> 64);
    let eigenvector = high << 64 | Gf16::scale_block(high, cube_root ^ 1);
    assert_eq!(compute_sigma(eigenvector), Gf16::scale_block(eigenvector, cube_root));
}

#[test]
fn each_block_of_a_seed_stream_has_its_own_key() {
    let seeds = sample_blocks::<256>();
    for (bit, sums) in HASH.sum_seed_streams(5, &seeds).into_iter().enumerate() {
        for (lane, sum) in sums.into_iter().enumerate() {
            let indices = (0..256).filter(|index| bit == 8 || index >> bit & 1 == 1);
            assert_eq!(
                sum,
                indices.fold(0, |sum, i| sum ^ compress_reference(20 + lane, seeds[i]))
            );
        }
    }
}
