//! The walks over an address's own bits: IPv4 addresses, and networks that cover others.

use veilset_blocks::{Block, Buffer, bits};
use veilset_lists::{ItemSet, Items, Kind, Network};

use super::context::Context;
use super::frontier::{self, Forest, MIN_STEP_ORS, Node, Split};
use super::trie::{EMPTY, Handle, Trie, TrieBuilder};
use crate::error::{Inconsistency, Result};

/// The group of a family in a trie. The families are apart: `::/0` covers no IPv4 address.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Ipv4,
    Ipv6,
}

impl Family {
    const ALL: [Self; 2] = [Self::Ipv4, Self::Ipv6];

    const fn get_address_bits(self) -> u32 {
        match self {
            Self::Ipv4 => 32,
            Self::Ipv6 => 128,
        }
    }

    /// The family of `network`, and its node without a handle.
    #[inline]
    fn locate_network(network: Network) -> (Self, Node) {
        let family = if network.is_ipv4() { Self::Ipv4 } else { Self::Ipv6 };
        let prefix = network.first_address() << (Block::BITS - family.get_address_bits());
        (family, Node { prefix, depth: network.family_prefix_len().into(), ..Node::default() })
    }

    #[inline]
    fn create_network(self, node: &Node) -> Network {
        match self {
            Self::Ipv4 => {
                let address =
                    Network::ALL_IPV4.first_address() | node.prefix >> Network::IPV4_OFFSET;
                Network::new(address, Network::IPV4_OFFSET + node.depth as u8)
            }
            Self::Ipv6 => Network::new(node.prefix, node.depth as u8),
        }
    }
}

/// A member's networks, of which none lies within another, or its IPv4 addresses.
pub struct PrefixTrie(Trie);

/// Collects the networks of a [`PrefixTrie`].
pub struct PrefixTrieBuilder(TrieBuilder);

impl PrefixTrieBuilder {
    pub fn with_capacity(network_count: usize) -> Self {
        Self(TrieBuilder::with_capacity(network_count))
    }

    #[inline]
    pub fn push_network(&mut self, network: Network) {
        let (family, node) = Family::locate_network(network);
        self.0.push_prefix(family as u32, node.prefix, node.depth);
    }

    pub fn build(self) -> PrefixTrie {
        PrefixTrie(self.0.build(Family::ALL.len()))
    }
}

impl PrefixTrie {
    /// Opens the union of all members' IPv4 addresses.
    pub fn open_addresses(&self, context: &mut Context) -> Result<()> {
        let family = Family::Ipv4;
        let forest = Forest { tries: &[&self.0], max_depth: family.get_address_bits() };
        let root = Node { handle: self.0.get_root(family as u32), ..Node::default() };
        let roots = frontier::open_live_roots(context, &[root])?;
        walk_depth_first(context, roots, |context, nodes| {
            let level_count = frontier::choose_level_count(nodes.len(), MIN_STEP_ORS);
            let remaining_levels = forest.max_depth - u32::from(nodes[0].depth);
            context.member.reserve_ots(2 * nodes.len() * remaining_levels as usize)?;
            let split = Split::open(context, forest, nodes, level_count)?;
            let child_count = split.count_live_children();
            if level_count < remaining_levels {
                let mut children = Vec::with_capacity(child_count);
                let visited = split.visit_children(|child, _, _| children.push(child));
                return visited.map(|()| children).map_err(|cause| context.create_error(cause));
            }
            let mut items = Items::with_capacity(Kind::Ip.width(), child_count, 16 * child_count);
            let mut is_held = Vec::with_capacity(child_count);
            let visited = split.visit_children(|child, _, _| {
                items.push(&family.create_network(&child).first_address().to_be_bytes());
                is_held.push(u8::from(child.handle != EMPTY));
            });
            visited.map_err(|cause| context.create_error(cause))?;
            context.add_opened_items(items.len())?;
            context.accept_items(&items, is_held).map(|()| Vec::new())
        })
    }

    /// The handle of this member's networks within `network`.
    pub fn find_network(&self, network: Network) -> Handle {
        let (family, node) = Family::locate_network(network);
        self.0.find_node(family as u32, node.prefix, node.depth.into())
    }

    /// Opens the networks that no other network of any member covers.
    pub fn open_networks(&self, context: &mut Context) -> Result<()> {
        let everything = ItemSet::from_networks([Network::new(0, 0), Network::ALL_IPV4]);
        let handles = Vec::from_iter(everything.networks().map(|root| self.find_network(root)));
        self.open_networks_within(context, &everything, &handles)
    }

    /// Like [`Self::open_networks`], within the disjoint `roots`, whose `handles` are given.
    pub fn open_networks_within(
        &self,
        context: &mut Context,
        roots: &ItemSet,
        handles: &[Handle],
    ) -> Result<()> {
        for family in Family::ALL {
            let roots = roots.networks().map(Family::locate_network).zip(handles);
            let roots = roots.filter(|((root_family, _), _)| *root_family == family);
            let roots = Vec::from_iter(roots.map(|((_, node), &handle)| Node { handle, ..node }));
            let forest = Forest { tries: &[&self.0], max_depth: family.get_address_bits() };
            let mut walk = NetworkWalk { family, forest, entries: Vec::new() };
            let roots = walk.open_step(context, &roots, 0)?;
            walk_depth_first(context, roots, |context, nodes| {
                // Each inner level costs an OR too, so a large frontier takes one level at a time.
                let level_count = (4 * MIN_STEP_ORS / nodes.len()).max(2).ilog2();
                walk.open_step(context, nodes, level_count)
            })?;
            walk.accept_entries(context)?;
        }
        Ok(())
    }
}

/// Applies `step` to `roots` and to all the nodes that it returns, in batches of bounded size.
fn walk_depth_first(
    context: &mut Context,
    roots: Vec<Node>,
    mut step: impl FnMut(&mut Context, &[Node]) -> Result<Vec<Node>>,
) -> Result<()> {
    let mut stack = vec![(roots, 0)];
    while let Some((nodes, first)) = stack.last_mut() {
        let rest = &nodes[*first..];
        let batch_count = rest.len().div_ceil(context.part_item_count / 2);
        let batch = &rest[..rest.len().div_ceil(batch_count.max(1))];
        let children = if batch.is_empty() { Vec::new() } else { step(context, batch)? };
        *first += batch.len();
        stack.pop_if(|(nodes, first)| *first == nodes.len());
        stack.extend((!children.is_empty()).then_some((children, 0)));
    }
    Ok(())
}

/// The walk over the networks of one family.
///
/// A member that holds a network reports every node inside it as covered and live. The opened bits
/// of those nodes are then all ones, so a step of several levels shows nothing below an entry.
struct NetworkWalk<'a> {
    family: Family,
    forest: Forest<'a>,
    /// The highest covered nodes.
    entries: Vec<Node>,
}

impl NetworkWalk<'_> {
    /// Opens which nodes down to `level_count` levels below `nodes` are covered, and which of the
    /// lowest are live. Returns those that are live and not covered. A step of 0 levels opens both
    /// bits of `nodes` themselves.
    fn open_step(
        &mut self,
        context: &mut Context,
        nodes: &[Node],
        level_count: u32,
    ) -> Result<Vec<Node>> {
        let forest = self.forest;
        let first_index = if level_count == 0 { 1 } else { 2 };
        let count_leaves = |node| 1usize << forest.clamp_levels(node, level_count);
        let leaf_count: usize = nodes.iter().map(count_leaves).sum();
        let mut heaps = Buffer::<Handle>::zeroed(2 * leaf_count);
        let bit_count = 3 * leaf_count - first_index * nodes.len();
        let mut opened = Buffer::<u64>::zeroed(bits::count_words(bit_count));

        // Each node has a bit for each heap index from `first_index` on, and then one for each leaf.
        let (mut rest, words, mut offset) = (&mut *heaps, &mut *opened, 0);
        for node in nodes {
            let heap =
                rest.split_off_mut(..2 * count_leaves(node)).expect("the leaves were counted");
            forest.expand_node(node, heap);
            let is_covered = (first_index..heap.len()).map(|index| {
                forest
                    .get_trie(node)
                    .is_covering(heap[index], u32::from(node.depth) + index.ilog2())
            });
            let is_live = heap[heap.len() / 2..].iter().map(|&handle| handle != EMPTY);
            is_covered.chain(is_live).for_each(|bit| {
                bits::xor_bit(words, offset, bit);
                offset += 1;
            });
        }
        context.member.open_or(&mut opened)?;

        let (mut rest, words, mut offset) = (&*heaps, &*opened, 0);
        let (mut children, earlier_entry_count) = (Vec::new(), self.entries.len());
        for node in nodes {
            let heap = rest.split_off(..2 * count_leaves(node)).expect("the leaves were counted");
            let get_bit = |index: usize| bits::get_bit(words, offset + index - first_index);
            self.decode_subtree(node, heap, first_index, get_bit, &mut children)
                .map_err(|cause| context.create_error(cause))?;
            offset += heap.len() * 3 / 2 - first_index;
        }
        context.add_opened_items(self.entries.len() - earlier_entry_count)?;
        context.check_node_count(self.entries.len())?;
        Ok(children)
    }

    fn decode_subtree(
        &mut self,
        node: &Node,
        heap: &[Handle],
        first_index: usize,
        get_bit: impl Fn(usize) -> bool,
        children: &mut Vec<Node>,
    ) -> Result<(), Inconsistency> {
        let leaf_count = heap.len() / 2;
        let create_node = |index: usize| match index.ilog2() {
            0 => *node,
            level => node.create_descendant(level, index - (1 << level), heap[index]),
        };
        let mut has_live_leaf = false;
        for index in first_index..heap.len() {
            let is_covered = get_bit(index);
            let is_parent_covered = index / 2 >= first_index && get_bit(index / 2);
            let is_live = index >= leaf_count && get_bit(index + leaf_count);
            if is_parent_covered && !is_covered || index >= leaf_count && is_covered && !is_live {
                return Err(Inconsistency::Covering);
            } else if is_covered && !is_parent_covered {
                self.entries.push(create_node(index));
            } else if is_live && !is_covered {
                let child = create_node(index);
                if u32::from(child.depth) == self.forest.max_depth {
                    return Err(Inconsistency::Covering);
                }
                children.push(child);
            }
            has_live_leaf |= is_live;
        }
        if has_live_leaf || leaf_count == 1 { Ok(()) } else { Err(Inconsistency::EmptyNode) }
    }

    fn accept_entries(self, context: &mut Context) -> Result<()> {
        let (mut items, mut is_held) = (Items::new(Kind::Cidr.width()), Vec::new());
        for node in &self.entries {
            let network = self.family.create_network(node);
            if Family::locate_network(network).0 != self.family {
                return Err(context.create_error(Inconsistency::Covering));
            }
            items.push(&network.to_bytes());
            let trie = self.forest.get_trie(node);
            is_held.push(u8::from(trie.is_covering(node.handle, node.depth.into())));
        }
        context.accept_items(&items, is_held)
    }
}
