//! A member's own items as a Patricia trie, in which a step down takes the same instructions
//! whether the member has no item below the node, one, or millions.

use std::hint::select_unpredictable;
use std::ops::Range;

use veilset_blocks::Block;
use veilset_lists::{Batch, Items};

use super::path::{Path, PathCodec};

/// A member's items below a node: 0 for none, 2i + 1 for entry i alone, and 2i for the subtree that
/// branches between the entries i - 1 and i. In each case entry `handle / 2` is one of them.
pub type Handle = u32;

/// The handle of no items. Entry 0 is a dummy.
pub const EMPTY: Handle = 0;

#[inline]
pub fn has_several_entries(handle: Handle) -> bool {
    (handle & 1 == 0) & (handle != EMPTY)
}

/// One item, and the branch between it and its predecessor.
#[derive(Clone, Copy, Default)]
struct Entry {
    key: Block,
    /// Until the trie is built, the first element is the entry's group.
    children: [Handle; 2],
    /// The order of insertion, from 1.
    item_index: u32,
    /// The depth of the branch, or -1 at the first entry of a group.
    branch_depth: i16,
    /// The depth from which a network covers all nodes.
    prefix_len: u16,
}

/// One trie for each of several groups of distinct items.
pub struct Trie {
    entries: Vec<Entry>,
    /// By item index, like `items`. Both hold the dummy alone if the items have no tails.
    tail_digests: Vec<[Block; 2]>,
    items: Items,
    roots: Vec<Handle>,
}

/// Collects the entries of a [`Trie`].
pub struct TrieBuilder(Trie);

impl TrieBuilder {
    pub fn with_capacity(entry_count: usize) -> Self {
        let mut entries = Vec::with_capacity(entry_count + 1);
        entries.push(Entry { branch_depth: -1, ..Entry::default() });
        let mut items = Items::new(Batch::PAYLOAD_WIDTH);
        items.push(&[]);
        Self(Trie { entries, tail_digests: vec![[0; 2]], items, roots: Vec::new() })
    }

    /// Adds the network of the highest `prefix_len` bits of `key`, which must not overlap another.
    #[inline]
    pub fn push_prefix(&mut self, group: u32, key: Block, prefix_len: u16) -> u32 {
        let item_index = self.0.entries.len() as u32;
        let entry = Entry { key, children: [group, 0], item_index, branch_depth: -1, prefix_len };
        self.0.entries.push(entry);
        item_index
    }

    /// Adds an `item` with its `path`, and returns its item index.
    #[inline]
    pub fn push_item(&mut self, codec: PathCodec, group: u32, item: &[u8], path: &Path) -> u32 {
        if codec.has_tails() {
            self.0.tail_digests.push(path.tail_digest);
            self.0.items.push(item);
        }
        self.push_prefix(group, path.key, u16::MAX)
    }

    pub fn build(self, group_count: usize) -> Trie {
        let mut trie = self.0;
        let Trie { entries, tail_digests, .. } = &mut trie;
        entries[1..].sort_unstable_by(|a, b| {
            let get_digest = |entry: &Entry| tail_digests.get(entry.item_index as usize);
            let order = (a.children[0], a.key).cmp(&(b.children[0], b.key));
            order.then_with(|| get_digest(a).cmp(&get_digest(b)))
        });
        trie.roots = vec![EMPTY; group_count];
        let (mut first, mut stack) = (1, Vec::new());
        while let Some(&Entry { children: [group, _], .. }) = trie.entries.get(first) {
            let rest = trie.entries[first..].iter();
            let end = first + rest.take_while(|entry| entry.children[0] == group).count();
            trie.roots[group as usize] = trie.link_entries(first..end, &mut stack);
            first = end;
        }
        trie
    }
}

impl Trie {
    /// An estimate of the memory for `item_count` items of `item_bytes` in all.
    pub fn estimate_bytes(has_tails: bool, item_count: usize, item_bytes: usize) -> usize {
        let tail_bytes = item_count * (size_of::<[Block; 2]>() + size_of::<usize>()) + item_bytes;
        item_count * size_of::<Entry>() + if has_tails { tail_bytes } else { 0 }
    }

    /// Builds the Cartesian tree of the branch depths in `range`, and returns its root.
    fn link_entries(&mut self, range: Range<usize>, stack: &mut Vec<usize>) -> Handle {
        let mut subtree = 2 * range.start as Handle + 1;
        for index in range.start + 1..=range.end {
            let depth = match index < range.end {
                true => self.get_path(index - 1).count_shared_bits(&self.get_path(index)) as i16,
                false => -1,
            };
            while let Some(top) = stack.pop_if(|top| self.entries[*top].branch_depth > depth) {
                self.entries[top].children[1] = subtree;
                subtree = 2 * top as Handle;
            }
            if index < range.end {
                self.entries[index].branch_depth = depth;
                self.entries[index].children[0] = subtree;
                stack.push(index);
                subtree = 2 * index as Handle + 1;
            }
        }
        subtree
    }

    #[inline]
    pub fn get_root(&self, group: u32) -> Handle {
        self.roots[group as usize]
    }

    /// The two halves of `handle`, which belongs to a node at `depth`.
    #[inline]
    pub fn get_children(&self, handle: Handle, depth: u32) -> [Handle; 2] {
        let entry = &self.entries[handle as usize / 2];
        let block = match depth / Block::BITS {
            0 => entry.key,
            index => self.tail_digests[entry.item_index as usize][index as usize - 1],
        };
        let half = if depth % Block::BITS < 64 { (block >> 64) as u64 } else { block as u64 };
        let goes_right = ((half << (depth % 64)) as i64 >> 63) as Handle;
        let covers = Handle::from(self.is_covering(handle, depth)).wrapping_neg();
        let unbranched = [handle & (!goes_right | covers), handle & (goes_right | covers)];
        let branches = (handle & 1 == 0) & (entry.branch_depth == depth as i16);
        select_unpredictable(branches, entry.children, unbranched)
    }

    /// Whether `handle` is a network that covers its node at `depth`.
    #[inline]
    pub fn is_covering(&self, handle: Handle, depth: u32) -> bool {
        (handle & 1 == 1) & (u32::from(self.entries[handle as usize / 2].prefix_len) <= depth)
    }

    /// The handle of the node for the highest `depth` bits of `key`.
    pub fn find_node(&self, group: u32, key: Block, depth: u32) -> Handle {
        (0..depth).fold(self.get_root(group), |handle, depth| {
            self.get_children(handle, depth)[(key << depth >> (Block::BITS - 1)) as usize]
        })
    }

    /// The indices of the entries of `handle` other than `handle / 2`.
    #[inline]
    pub fn iter_other_entries(&self, handle: Handle) -> impl Iterator<Item = usize> {
        let index = handle as usize / 2;
        let (mut first, mut end) = (index, index);
        if has_several_entries(handle) {
            let depth = self.entries[index].branch_depth;
            let is_deeper = |entry: &&Entry| entry.branch_depth > depth;
            first -= 1 + self.entries[..index].iter().rev().take_while(is_deeper).count();
            end += self.entries[index + 1..].iter().take_while(is_deeper).count();
        }
        (first..end).map(move |other| other + usize::from(other >= index))
    }

    #[inline]
    pub fn get_path(&self, entry_index: usize) -> Path {
        let Entry { key, item_index, .. } = self.entries[entry_index];
        let last_index = self.tail_digests.len() - 1;
        Path { key, tail_digest: self.tail_digests[last_index.min(item_index as usize)] }
    }

    #[inline]
    pub fn get_item_index(&self, entry_index: usize) -> u32 {
        self.entries[entry_index].item_index
    }

    /// The item of an entry, if the items have tails.
    #[inline]
    pub fn get_item(&self, entry_index: usize) -> &[u8] {
        self.items.get(self.get_item_index(entry_index) as usize)
    }
}
