//! The walk over digests: split until nodes probably hold one item, test them, and open the items.

use std::mem;

use veilset_blocks::bits;
use veilset_lists::Items;

use super::body::BodyOpener;
use super::context::Context;
use super::frontier::{self, Forest, MIN_STEP_ORS, Node, Split};
use super::path::{Path, PathCodec};
use super::singleton::{Singleton, SingletonTester};
use super::tags::{MAX_TAG_BITS, TagFunction};
use super::trie::EMPTY;
use crate::error::{Inconsistency, Result};

/// The most nodes in one test. Each doubling halves the rounds and adds a bit to the tag.
const MAX_TEST_BATCH_LEN: usize = 1 << 17;

/// A frontier is tested once at most one node in this many is expected to hold several items.
/// Two more levels then cost more ORs than the failed tests that they avoid.
const NODES_PER_COLLISION: usize = 16;

/// A node is tested, whatever the rest of the frontier does, after this many levels without a branch.
const MAX_UNBRANCHED_LEVELS: u8 = 4;

/// An honest group repeats a walk with probability under 2^-42.
const MAX_ATTEMPTS: usize = 4;

/// The items below some roots, in an order that depends on nothing else.
pub struct OpenedItems {
    pub items: Items,
    /// The root of each item.
    pub root_indices: Vec<u32>,
    /// Each item's index in this member's trie, or 0 if this member lacks it. It is secret.
    pub item_indices: Vec<u32>,
}

/// One attempt at the walk, under one salt.
struct DigestWalk<'a> {
    forest: Forest<'a>,
    codec: PathCodec,
    tag_function: &'a TagFunction,
    tester: SingletonTester<'a>,
    /// The ORs that a step may spend on a small frontier.
    step_or_count: usize,
    nodes_to_split: Vec<Node>,
    nodes_to_test: Vec<Node>,
    opened: OpenedItems,
    /// Whether a false singleton has hidden one of this member's items. It is secret.
    has_missed_item: bool,
}

/// Opens all items below the live `roots`, of which about `expected_count` exist, or 0 if unknown.
pub fn open_items(
    context: &mut Context,
    forest: Forest,
    codec: PathCodec,
    roots: &[Node],
    expected_count: usize,
) -> Result<OpenedItems> {
    for _ in 0..MAX_ATTEMPTS {
        let cipher = context.member.derive_common_cipher();
        let tag_function = &TagFunction { cipher, has_tails: codec.has_tails() };
        let mut walk = DigestWalk {
            forest,
            codec,
            tag_function,
            tester: SingletonTester::new(forest, tag_function),
            // The first step then leaves about one item per child.
            step_or_count: MIN_STEP_ORS.max(expected_count * 7 / 5),
            nodes_to_split: roots.to_vec(),
            nodes_to_test: Vec::new(),
            opened: OpenedItems {
                items: Items::new(codec.width),
                root_indices: Vec::new(),
                item_indices: Vec::new(),
            },
            has_missed_item: false,
        };
        walk.run(context)?;

        let mut has_missed_item = [u64::from(walk.has_missed_item)];
        context.member.open_or(&mut has_missed_item)?;
        if !bits::get_bit(&has_missed_item, 0) {
            return match walk.tester.verify_failures() {
                true => Ok(walk.opened),
                false => Err(context.create_error(Inconsistency::SingletonTest)),
            };
        }
        context.progress.repeated_part_count += 1;
        context.progress.opened_item_count -= walk.opened.items.len();
        context.budget.max_tag_bits = MAX_TAG_BITS.min(4 * context.budget.max_tag_bits);
    }
    Err(context.create_error(Inconsistency::MissingItem))
}

impl DigestWalk<'_> {
    fn run(&mut self, context: &mut Context) -> Result<()> {
        while !self.nodes_to_split.is_empty() {
            while !self.nodes_to_split.is_empty() {
                self.split_nodes(context)?;
            }
            let nodes = mem::take(&mut self.nodes_to_test);
            let batch_len = nodes.len().div_ceil(nodes.len().div_ceil(MAX_TEST_BATCH_LEN));
            for batch in nodes.chunks(batch_len) {
                self.tester.test_nodes(context, batch)?;
                self.nodes_to_split.append(&mut self.tester.failed_nodes);
                if self.tester.singletons.len() >= MAX_TEST_BATCH_LEN / 2 {
                    self.open_bodies(context)?;
                }
            }
        }
        self.open_bodies(context)
    }

    fn split_nodes(&mut self, context: &mut Context) -> Result<()> {
        let nodes = mem::take(&mut self.nodes_to_split);
        let level_count = frontier::choose_level_count(nodes.len(), self.step_or_count);
        self.step_or_count = MIN_STEP_ORS.max(nodes.len() / 16);
        let split = Split::open(context, self.forest, &nodes, level_count)?;
        let child_count = split.count_live_children();
        context
            .check_node_count(child_count + self.nodes_to_test.len() + self.opened.items.len())?;

        // Of the pairs of items that shared a node, 2^level_count - 1 separated for each that did not.
        let separated_count = child_count.saturating_sub(nodes.len());
        let is_sparse =
            separated_count * NODES_PER_COLLISION <= nodes.len() * ((1 << level_count) - 1);
        let likely_list =
            if is_sparse { &mut self.nodes_to_test } else { &mut self.nodes_to_split };
        likely_list.reserve(child_count);
        let classify_child = |mut child: Node, parent: &Node, sibling_count| {
            let has_branched = sibling_count > 1;
            let unbranched_levels = parent.unbranched_levels.saturating_add(level_count as u8);
            child.unbranched_levels = if has_branched { 0 } else { unbranched_levels };
            child.has_several_items &= !has_branched;
            // A crowded node may have any number of items, even in a sparse frontier. Testing its
            // children would take their holder a tag for each, which the others could time.
            let is_crowded = 4 * sibling_count > 3 << level_count;
            let is_likely_singleton = match parent.has_several_items {
                true => sibling_count == 2,
                false => {
                    is_sparse & !is_crowded | (child.unbranched_levels >= MAX_UNBRANCHED_LEVELS)
                }
            };
            match is_likely_singleton || u32::from(child.depth) == self.forest.max_depth {
                true => self.nodes_to_test.push(child),
                false => self.nodes_to_split.push(child),
            }
        };
        split
            .visit_children(classify_child)
            .map_err(|inconsistency| context.create_error(inconsistency))
    }

    fn open_bodies(&mut self, context: &mut Context) -> Result<()> {
        let Self { forest, codec, tag_function, tester, opened, has_missed_item, .. } = self;
        let mut singletons = mem::take(&mut tester.singletons);
        if singletons.is_empty() {
            return Ok(());
        }
        let record_item = |Singleton { node, .. }: &Singleton, path: &Path| {
            let (trie, entry_index) = (forest.get_trie(node), node.handle as usize / 2);
            let is_held = (node.handle & 1 == 1) & trie.get_path(entry_index).matches(path);
            *has_missed_item |= (node.handle != EMPTY) & !is_held;
            opened.root_indices.push(node.root_index);
            opened.item_indices.push(trie.get_item_index(entry_index) * u32::from(is_held));
            tester.record_item(node, path);
        };
        let opener = BodyOpener { forest: *forest, codec: *codec, tag_function };
        opener.open_items(context, &singletons, &mut opened.items, record_item)?;
        context.add_opened_items(singletons.len())?;
        singletons.clear();
        tester.singletons = singletons;
        Ok(())
    }
}
