//! The compressed trie of the sender's prefixes, built with the same work for every list.
//!
//! The sender's entries are the sorted *rows* of a grid, which has a *cell* for each row and level.
//! The rows that have a given prefix are consecutive, and prefixes with the same rows form a *node*.
//! Node r is row r alone, and node `row_count + r` is the smallest that has both rows r - 1 and r,
//! so there are at most twice as many nodes as rows.

use std::hint::select_unpredictable;

use veilset_blocks::{Block, Buffer};

/// The first row of a range, and the row after its last.
pub type RowRange = [u32; 2];

/// The distinct prefixes of a list, and the rows that have each.
pub struct PrefixTrie {
    /// For each cell, the digest of a prefix that no other cell has, or else a random digest.
    pub digests: Buffer<Block>,
    /// For each cell, the node of its prefix, or else the node of its row.
    pub cell_nodes: Buffer<u32>,
    /// The rows of each node.
    pub node_ranges: Buffer<RowRange>,
    /// For each row, the largest node so far that starts at it.
    first_nodes: Buffer<u32>,
    /// For each row, 1 if a node so far has both it and the row before.
    is_joined: Buffer<u8>,
}

impl PrefixTrie {
    /// `random_digests` has one for each cell.
    pub fn new(row_count: usize, random_digests: Buffer<Block>) -> Self {
        let get_row = |index: usize| (index % row_count) as u32;
        Self {
            cell_nodes: Buffer::collect((0..random_digests.len()).map(get_row)),
            digests: random_digests,
            node_ranges: Buffer::collect((0..2 * row_count).map(get_row).map(|row| [row, row + 1])),
            first_nodes: Buffer::collect(0..row_count as u32),
            is_joined: Buffer::zeroed(row_count),
        }
    }

    /// Adds each row's prefix at `level`, where it is valid. Longer prefixes must be added first.
    pub fn add_level(&mut self, level: usize, digests: &[Block], is_valid: &[bool]) {
        let row_count = self.first_nodes.len();
        let cell_digests = &mut self.digests[level * row_count..];
        let cell_nodes = &mut self.cell_nodes[level * row_count..];
        let (first_nodes, node_ranges) = (&mut *self.first_nodes, &mut *self.node_ranges);
        let (is_joined, mut start, mut node, mut continues) = (&mut *self.is_joined, 0, 0, false);
        for (row, &digest) in digests.iter().enumerate() {
            let joined_node = (row_count + row) as u32;
            let continued_node = select_unpredictable(is_joined[row] == 0, joined_node, node);
            node = select_unpredictable(continues, continued_node, first_nodes[row]);
            start = select_unpredictable(continues, start, row);
            is_joined[row] |= u8::from(continues);

            // The last row that has a prefix enters it, because only there is its node known.
            let next = (row + 1).min(digests.len() - 1);
            continues = (next > row) & is_valid[row] & is_valid[next] & (digests[next] == digest);
            let is_entered = is_valid[row] & !continues;
            let range = &mut node_ranges[node as usize];
            *range = select_unpredictable(is_entered, [start as u32, row as u32 + 1], *range);
            first_nodes[start] = select_unpredictable(is_entered, node, first_nodes[start]);
            cell_digests[row] = select_unpredictable(is_entered, digest, cell_digests[row]);
            cell_nodes[row] = select_unpredictable(is_entered, node, cell_nodes[row]);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeSet, HashMap};

    use rand::RngExt;
    use veilset_blocks::Prg;

    use super::*;

    /// A node with two prefixes of different rows would let the receiver hit it twice.
    #[test]
    fn each_prefix_is_entered_once_with_the_node_of_exactly_its_rows() {
        let mut rng = Prg::from_key(1);
        for draw_count in [1, 2, 40, 600] {
            let rows = BTreeSet::from_iter((0..draw_count).map(|_| rng.random_range(0..1024u128)));
            let mut trie = PrefixTrie::new(rows.len(), Buffer::zeroed(11 * rows.len()));
            let mut expected = HashMap::<Block, RowRange>::new();
            for level in (0..11).rev() {
                let digests = Vec::from_iter(rows.iter().map(|row| (1024 + row) >> (10 - level)));
                trie.add_level(level, &digests, &vec![true; rows.len()]);
                for (&digest, row) in digests.iter().zip(0..) {
                    expected.entry(digest).or_insert([row; 2])[1] = row + 1;
                }
            }
            for (digest, &node) in trie.digests.iter().zip(&*trie.cell_nodes) {
                if *digest != 0 {
                    assert_eq!(Some(trie.node_ranges[node as usize]), expected.remove(digest));
                }
            }
            assert!(expected.is_empty());
        }
    }
}
