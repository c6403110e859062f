//! The singleton test: which nodes hold one distinct item, and the tags of those items.
//!
//! A small batch opens the OR of the Berger codewords of whole tags. That takes an OT for each bit,
//! so a large batch tests only a few bits in that way, as a filter. Nearly all nodes that pass it are
//! singletons, which the members confirm for whole groups of nodes at once. The nodes of a group
//! that fails get the Berger test on their remaining bits.

use veilset_blocks::multiparty::PackedBits;
use veilset_blocks::{Block, Buffer};

use super::context::Context;
use super::frontier::{Forest, Node};
use super::path::Path;
use super::tags::{self, TagFunction, TagLayout};
use super::trie::{self, EMPTY};
use crate::error::{Inconsistency, Result};

/// The tag bits of the filter: the most whose count of zeros takes three bits. About one group in
/// 25 then has a node with several items.
const FILTER: Window = Window { first_bit: 0, bit_count: 7 };

/// The tags that are computed at once, which stay in the cache.
const TAG_BATCH_LEN: usize = 1 << 10;

/// A batch computes this many tags beyond one for each node, for own items or for dummies. That is
/// twice the expected number of further items of a member that holds the whole union.
const EXTRA_TAGS_PER_BATCH: usize = TAG_BATCH_LEN / 8;

/// A node that passed the singleton test.
#[derive(Clone, Copy)]
pub struct Singleton {
    pub node: Node,
    pub tag: Block,
    pub layout: TagLayout,
}

/// The bits of a tag that one Berger test covers.
#[derive(Clone, Copy)]
struct Window {
    first_bit: u32,
    bit_count: u32,
}

impl Window {
    #[inline]
    fn encode_tag(self, tag: Block) -> Block {
        tags::encode_codeword(
            PackedBits::truncate_field(tag >> self.first_bit, self.bit_count),
            self.bit_count,
        )
    }

    #[inline]
    fn get_word(self, words: &PackedBits, index: usize) -> Block {
        let word_bits = tags::count_codeword_bits(self.bit_count);
        words.get_field(index * word_bits as usize, word_bits)
    }

    /// The bits of the tag, in their position, if `word` is a codeword.
    #[inline]
    fn decode_word(self, word: Block) -> Option<Block> {
        tags::decode_codeword(word, self.bit_count).map(|bits| bits << self.first_bit)
    }
}

/// A word that was opened for a node with several items.
struct Record {
    layout: TagLayout,
    window: Window,
    opened_word: Block,
    /// The OR of the codewords of the items that were later opened below the node.
    recomputed_word: Block,
    /// The number of the previous record at or above the node, or 0.
    parent: u32,
}

/// Runs the tests under one salt, and keeps what is needed to recompute their opened values.
pub struct SingletonTester<'a> {
    forest: Forest<'a>,
    tag_function: &'a TagFunction,
    /// The nodes that passed, which the caller takes.
    pub singletons: Vec<Singleton>,
    /// The nodes that failed, which the caller takes.
    pub failed_nodes: Vec<Node>,
    records: Vec<Record>,
    /// Opened items below failed tests, each with the index of a record to update.
    pending_inputs: Vec<(Path, TagLayout)>,
    pending_records: Vec<usize>,
    /// Whether a group has failed although all its nodes then passed.
    has_spurious_failure: bool,
}

impl<'a> SingletonTester<'a> {
    pub fn new(forest: Forest<'a>, tag_function: &'a TagFunction) -> Self {
        Self {
            forest,
            tag_function,
            singletons: Vec::new(),
            failed_nodes: Vec::new(),
            records: Vec::new(),
            pending_inputs: Vec::new(),
            pending_records: Vec::new(),
            has_spurious_failure: false,
        }
    }

    /// Adds each of `nodes` to `singletons` or to `failed_nodes`.
    pub fn test_nodes(&mut self, context: &mut Context, nodes: &[Node]) -> Result<()> {
        let tag_bits = context.budget.choose_tag_bits(nodes.len());
        let (first_singleton, first_failure) = (self.singletons.len(), self.failed_nodes.len());
        let is_filtered =
            nodes.len() >= context.min_filtered_batch_len && tag_bits > FILTER.bit_count;
        let window =
            if is_filtered { FILTER } else { Window { first_bit: 0, bit_count: tag_bits } };

        // A row is the rest of this member's tag, above a bit that marks a holder.
        let mut row_buffer = Buffer::<Block>::zeroed(nodes.len());
        let rows = &mut *row_buffer;
        let words = self.open_words(context, nodes, tag_bits, window, |index, tag, mask| {
            rows[index] |= (tag >> FILTER.bit_count << 1 | 1) & mask;
        })?;
        self.singletons.reserve(nodes.len());
        for (index, &node) in nodes.iter().enumerate() {
            let layout = TagLayout { depth: node.depth.into(), tag_bits };
            let word = window.get_word(&words, index);
            if let Some(tag) = window.decode_word(word) {
                rows[self.singletons.len() - first_singleton] = rows[index];
                self.singletons.push(Singleton { node, tag, layout });
            } else {
                self.record_failure(node, layout, &[(window, word)]);
            }
        }
        if is_filtered {
            let candidate_count = self.singletons.len() - first_singleton;
            self.confirm_candidates(context, &mut rows[..candidate_count], tag_bits)?;
        }

        let failed_nodes = &self.failed_nodes[first_failure..];
        context.budget.charge_failed_tests(failed_nodes.len(), tag_bits);
        match failed_nodes.iter().any(|node| u32::from(node.depth) == self.forest.max_depth) {
            true => Err(context.create_error(Inconsistency::SingletonTest)),
            false => Ok(()),
        }
    }

    /// Tests the last elements of `singletons`, one for each of `rows`, on the bits after the filter.
    fn confirm_candidates(
        &mut self,
        context: &mut Context,
        rows: &mut [Block],
        tag_bits: u32,
    ) -> Result<()> {
        let window = Window { first_bit: FILTER.bit_count, bit_count: tag_bits - FILTER.bit_count };
        let first = self.singletons.len() - rows.len();
        let has_conflict =
            |row: usize| trie::has_several_entries(self.singletons[first + row].node.handle);
        let mut is_explained =
            context.member.open_unanimous_rows(rows, window.bit_count + 1, has_conflict)?;

        let (mut undecided, mut confirmed_len) = (Vec::new(), first);
        for ((index, row), group) in (first..).zip(&*rows).zip((0..is_explained.len()).cycle()) {
            let candidate = self.singletons[index];
            if !is_explained[group] {
                undecided.push((candidate, group));
            } else if row & 1 == 1 {
                let tag = candidate.tag | row >> 1 << window.first_bit;
                self.singletons[confirmed_len] = Singleton { tag, ..candidate };
                confirmed_len += 1;
            } else {
                return Err(context.create_error(Inconsistency::SingletonTest));
            }
        }
        self.singletons.truncate(confirmed_len);

        let nodes = Vec::from_iter(undecided.iter().map(|(candidate, _)| candidate.node));
        let words = self.open_words(context, &nodes, tag_bits, window, |_, _, _| {})?;
        for (index, (Singleton { node, tag, layout }, group)) in undecided.into_iter().enumerate() {
            let word = window.get_word(&words, index);
            if let Some(rest) = window.decode_word(word) {
                self.singletons.push(Singleton { node, tag: tag | rest, layout });
            } else {
                self.record_failure(
                    node,
                    layout,
                    &[(FILTER, FILTER.encode_tag(tag)), (window, word)],
                );
                is_explained[group] = true;
            }
        }
        self.has_spurious_failure |= is_explained.contains(&false);
        Ok(())
    }

    /// Opens for each of `nodes` the OR of the codewords of all its items. A shortcut for a member
    /// with several, such as all ones, would show whether one member holds them all.
    ///
    /// `visit` gets each tag with the index of its node, and a mask that is zero for a dummy.
    #[inline]
    fn open_words(
        &self,
        context: &mut Context,
        nodes: &[Node],
        tag_bits: u32,
        window: Window,
        mut visit: impl FnMut(usize, Block, Block),
    ) -> Result<PackedBits> {
        let word_bits = tags::count_codeword_bits(window.bit_count) as usize;
        let mut words = PackedBits::zeroed(nodes.len() * word_bits);
        let (mut inputs, mut targets, mut tags) = (Vec::new(), Vec::new(), Vec::new());
        for (first_index, batch) in (0..).step_by(TAG_BATCH_LEN).zip(nodes.chunks(TAG_BATCH_LEN)) {
            inputs.clear();
            targets.clear();
            for (index, node) in (first_index..).zip(batch) {
                let trie = self.forest.get_trie(node);
                let layout = TagLayout { depth: node.depth.into(), tag_bits };
                inputs.push((trie.get_path(node.handle as usize / 2), layout));
                targets.push((index, node.handle != EMPTY));
                for entry_index in trie.iter_other_entries(node.handle) {
                    inputs.push((trie.get_path(entry_index), layout));
                    targets.push((index, true));
                }
            }
            let padded_len = inputs.len().max(batch.len() + EXTRA_TAGS_PER_BATCH);
            inputs.resize(padded_len, (Path::default(), TagLayout { depth: 0, tag_bits }));
            targets.resize(padded_len, (first_index, false));
            self.tag_function.compute_tags(&inputs, &mut tags);
            #[cfg(test)]
            if let Some(counter) = context.tag_counter {
                counter.fetch_add(tags.len(), std::sync::atomic::Ordering::Relaxed);
            }
            for (&tag, &(index, is_held)) in tags.iter().zip(&targets) {
                let mask = Block::from(is_held).wrapping_neg();
                words.or_field(index * word_bits, window.encode_tag(tag) & mask);
                visit(index, tag, mask);
            }
        }
        context.member.open_or(words.as_words_mut())?;
        Ok(words)
    }

    fn record_failure(&mut self, mut node: Node, layout: TagLayout, words: &[(Window, Block)]) {
        for &(window, opened_word) in words {
            let parent = node.last_record;
            self.records.push(Record { layout, window, opened_word, recomputed_word: 0, parent });
            node.last_record = self.records.len() as u32;
        }
        self.failed_nodes.push(Node { has_several_items: true, ..node });
    }

    /// Notes that the item with `path` was opened at `node`.
    #[inline]
    pub fn record_item(&mut self, node: &Node, path: &Path) {
        let mut record_number = node.last_record as usize;
        while let Some(index) = record_number.checked_sub(1) {
            self.pending_inputs.push((*path, self.records[index].layout));
            self.pending_records.push(index);
            record_number = self.records[index].parent as usize;
        }
        if self.pending_inputs.len() >= TAG_BATCH_LEN {
            self.recompute_words();
        }
    }

    fn recompute_words(&mut self) {
        let mut tags = Vec::new();
        self.tag_function.compute_tags(&self.pending_inputs, &mut tags);
        self.pending_inputs.clear();
        for (tag, index) in tags.into_iter().zip(self.pending_records.drain(..)) {
            let record = &mut self.records[index];
            record.recomputed_word |= record.window.encode_tag(tag);
        }
    }

    /// Whether the recorded items give exactly the opened values of all failed tests.
    pub fn verify_failures(&mut self) -> bool {
        self.recompute_words();
        !self.has_spurious_failure
            && self.records.iter().all(|record| record.recomputed_word == record.opened_word)
    }
}
