//! The live nodes of the union's trie, and the step that splits them.

use veilset_blocks::multiparty::PackedBits;
use veilset_blocks::{Block, Buffer, bits};

use super::context::Context;
use super::trie::{EMPTY, Handle, Trie};
use crate::error::{Inconsistency, Result};

/// A small frontier descends as many levels in one step as this many ORs allow, to save rounds.
pub const MIN_STEP_ORS: usize = 1 << 12;

/// A node below which the union has an item. All fields but `handle` are public.
#[derive(Clone, Copy, Default)]
pub struct Node {
    /// The first 128 bits of the path to the node, from the highest bit, and zeros after them.
    pub prefix: Block,
    pub handle: Handle,
    /// The index of the root from which the node descends.
    pub root_index: u32,
    /// The number, from 1, of the last record of a failed singleton test at or above this node.
    pub last_record: u32,
    pub depth: u16,
    /// The levels since the path last branched, saturated at 255.
    pub unbranched_levels: u8,
    /// Whether a singleton test has shown that several items lie below.
    pub has_several_items: bool,
}

impl Node {
    /// The descendant number `index` at `level_count` levels below.
    #[inline]
    pub fn create_descendant(&self, level_count: u32, index: usize, handle: Handle) -> Self {
        let depth = u32::from(self.depth);
        let suffix = ((index as Block) << (Block::BITS - level_count)).unbounded_shr(depth);
        Self { prefix: self.prefix | suffix, handle, depth: (depth + level_count) as u16, ..*self }
    }
}

/// A member's tries for a walk: one for each root, or one for all.
#[derive(Clone, Copy)]
pub struct Forest<'a> {
    pub tries: &'a [&'a Trie],
    pub max_depth: u32,
}

impl<'a> Forest<'a> {
    #[inline]
    pub fn get_trie(&self, node: &Node) -> &'a Trie {
        self.tries[(node.root_index as usize).min(self.tries.len() - 1)]
    }

    /// The levels that `node` descends in a step of `level_count`.
    #[inline]
    pub fn clamp_levels(&self, node: &Node, level_count: u32) -> u32 {
        level_count.min(self.max_depth - u32::from(node.depth))
    }

    /// Fills `heap` with the handles of `node`, at index 1, and of its descendants: the children of
    /// index i are at 2i and 2i + 1. The length must be a power of two.
    #[inline]
    pub fn expand_node(&self, node: &Node, heap: &mut [Handle]) {
        let trie = self.get_trie(node);
        heap[1] = node.handle;
        for index in 1..heap.len() / 2 {
            let children = trie.get_children(heap[index], u32::from(node.depth) + index.ilog2());
            heap[2 * index..][..2].copy_from_slice(&children);
        }
    }
}

/// The levels of a step for `node_count` nodes that should open about `or_count` bits. Two levels
/// cost four ORs a node, as two steps of one level do.
pub fn choose_level_count(node_count: usize, or_count: usize) -> u32 {
    (or_count / node_count).max(4).ilog2()
}

/// The opened result of splitting some nodes.
pub struct Split<'a> {
    forest: Forest<'a>,
    nodes: &'a [Node],
    level_count: u32,
    handles: Buffer<Handle>,
    is_live: PackedBits,
}

impl<'a> Split<'a> {
    /// Opens which of the descendants at `level_count` levels below `nodes` are live.
    pub fn open(
        context: &mut Context,
        forest: Forest<'a>,
        nodes: &'a [Node],
        level_count: u32,
    ) -> Result<Self> {
        let count_children = |node| 1 << forest.clamp_levels(node, level_count);
        let mut handles = Buffer::<Handle>::zeroed(nodes.iter().map(count_children).sum());
        let (mut heap, mut rest) = (vec![EMPTY; 2 << level_count], &mut *handles);
        for node in nodes {
            let child_count: usize = count_children(node);
            let children = rest.split_off_mut(..child_count).expect("the children were counted");
            // Nearly all steps have two levels, which a constant length unrolls.
            if let Some(children) = children.as_mut_array::<4>() {
                let mut heap = [EMPTY; 8];
                forest.expand_node(node, &mut heap);
                children.copy_from_slice(&heap[4..]);
            } else {
                forest.expand_node(node, &mut heap[..2 * child_count]);
                children.copy_from_slice(&heap[child_count..2 * child_count]);
            }
        }
        let mut is_live = PackedBits::zeroed(handles.len());
        for (word, handles) in is_live.as_words_mut().iter_mut().zip(handles.chunks(64)) {
            let append_bit = |word, &handle| word << 1 | u64::from(handle != EMPTY);
            *word = handles.iter().rev().fold(0, append_bit);
        }
        context.member.open_or(is_live.as_words_mut())?;
        Ok(Self { forest, nodes, level_count, handles, is_live })
    }

    pub fn count_live_children(&self) -> usize {
        self.is_live.as_words().iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Calls `visit` with each live child, its parent, and the number of that parent's live children.
    #[inline]
    pub fn visit_children(
        &self,
        mut visit: impl FnMut(Node, &Node, u32),
    ) -> Result<(), Inconsistency> {
        let (handles, mut offset) = (&*self.handles, 0);
        for node in self.nodes {
            let level_count = self.forest.clamp_levels(node, self.level_count);
            let child_count = 1usize << level_count;
            let width = child_count.min(64) as u32;
            let get_word = |first| self.is_live.get_field(offset + first, width) as u64;
            let firsts = (0..child_count).step_by(64);
            let live_count = firsts.clone().map(|first| get_word(first).count_ones()).sum();
            if live_count == 0 {
                return Err(Inconsistency::EmptyNode);
            }
            for first in firsts {
                let mut word = get_word(first);
                while word != 0 {
                    let index = first + word.trailing_zeros() as usize;
                    let child = node.create_descendant(level_count, index, handles[offset + index]);
                    visit(child, node, live_count);
                    word &= word - 1;
                }
            }
            offset += child_count;
        }
        Ok(())
    }
}

/// Opens which of `roots` are live, and returns those.
pub fn open_live_roots(context: &mut Context, roots: &[Node]) -> Result<Vec<Node>> {
    let mut is_live = bits::from_fn(roots.len(), |index| roots[index].handle != EMPTY);
    context.member.open_or(&mut is_live)?;
    Ok(bits::iter_ones(&is_live, roots.len()).map(|index| roots[index]).collect())
}
