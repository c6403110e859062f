//! Single-point correlated OT from correlated GGM trees (Guo et al., "Half-Tree", Eurocrypt 2023).
//!
//! Four trees are expanded at once, one in each lane of a [`Quad`]. A tree of depth d consumes d
//! correlated OTs with offset delta. The two parties' leaves are equal except at the punctured
//! index, where they differ by delta. That index is the complement of the choice bits, so the
//! receiver sends nothing.

use veilset_kernels::Quad;

use crate::TweakableHash;

/// An upper bound on the depth of a tree, which separates the tweaks of different trees.
const MAX_DEPTH: usize = 64;

pub fn xor_quads(a: Quad, b: Quad) -> Quad {
    std::array::from_fn(|lane| a[lane] ^ b[lane])
}

/// Computes the sender's leaves, and one message for each level after the first. No other call with
/// the same `hash` may use the same `tree_id`.
pub fn expand_trees(
    hash: &TweakableHash,
    tree_id: usize,
    delta: u128,
    keys: &[Quad],
    leaves: &mut [Quad],
    messages: &mut [Quad],
) {
    leaves[0] = keys[0];
    leaves[1] = xor_quads(keys[0], [delta; 4]);
    for level in 1..keys.len() {
        let (left, right) = leaves[..2 << level].split_at_mut(1 << level);
        messages[level - 1] = xor_quads(
            hash.expand_tree_level(MAX_DEPTH * tree_id + level, left, right),
            keys[level],
        );
    }
}

/// Computes the receiver's leaves, and returns the punctured index of each lane.
pub fn expand_punctured_trees(
    hash: &TweakableHash,
    tree_id: usize,
    macs: &[Quad],
    choices: &[[u8; 4]],
    messages: &[Quad],
    leaves: &mut [Quad],
) -> [usize; 4] {
    // Each level of the sender's tree sums to delta, and each level of this tree sums to zero.
    leaves[..2].fill(macs[0]);
    let mut punctured = choices[0].map(|choice| usize::from(choice ^ 1));
    for level in 1..macs.len() {
        let (left, right) = leaves[..2 << level].split_at_mut(1 << level);
        let error = xor_quads(
            hash.expand_tree_level(MAX_DEPTH * tree_id + level, left, right),
            xor_quads(messages[level - 1], macs[level]),
        );
        for (lane, node) in punctured.iter_mut().enumerate() {
            left[*node][lane] ^= error[lane];
            right[*node][lane] ^= error[lane];
            *node |= usize::from(choices[level][lane] ^ 1) << level;
        }
    }
    punctured
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Prg;

    #[test]
    fn each_tree_and_level_has_its_own_tweak() {
        let (hash, mut leaves) = (TweakableHash::new(1), [[0; 4]; 16]);
        for tree_id in 0..3 {
            expand_trees(&hash, tree_id, 0, &[[7; 4]; 4], &mut leaves, &mut [[0; 4]; 3]);
            let mut leftmost_nodes = [7; 4];
            for level in 1..4 {
                hash.hash_blocks((4 * (MAX_DEPTH * tree_id + level)) as u64, &mut leftmost_nodes);
            }
            assert_eq!(leaves[0], leftmost_nodes);
        }
    }

    #[test]
    fn the_leaves_differ_by_delta_at_the_punctured_index() {
        let mut rng = Prg::from_key(1);
        for depth in 1..8 {
            let (hash, delta) = (TweakableHash::new(rng.random_value()), rng.random_value());
            let keys = rng.random_values::<Quad>(depth);
            let choices: Vec<[u8; 4]> =
                (0..depth).map(|_| rng.random_value::<[u8; 4]>().map(|c| c & 1)).collect();
            let macs: Vec<Quad> = (0..depth)
                .map(|i| xor_quads(keys[i], choices[i].map(|c| delta * u128::from(c))))
                .collect();
            let (mut sender_leaves, mut receiver_leaves) =
                (vec![[0; 4]; 1 << depth], vec![[0; 4]; 1 << depth]);
            let mut messages = vec![[0; 4]; depth - 1];
            expand_trees(&hash, 3, delta, &keys, &mut sender_leaves, &mut messages);
            let punctured =
                expand_punctured_trees(&hash, 3, &macs, &choices, &messages, &mut receiver_leaves);
            for leaf in 0..1 << depth {
                assert_eq!(
                    xor_quads(sender_leaves[leaf], receiver_leaves[leaf]),
                    punctured.map(|p| delta * u128::from(p == leaf))
                );
            }
        }
    }
}
