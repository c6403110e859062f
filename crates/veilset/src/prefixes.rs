//! The keys that each party puts into a covering test.
//!
//! Every entry, real or dummy, yields the same number of keys, of which a bit marks the valid ones.

use std::borrow::Cow;

use veilset_blocks::pseudonym::PseudonymShape;
use veilset_blocks::{Block, Buffer};
use veilset_lists::{Items, Network, Width, parent_domains};

use crate::input::{LocalInput, MemoryList};
use crate::spec::{JobSpec, Parties};
use crate::types::{Cost, Role, Sizes};

/// The most bits between two levels of networks.
const MAX_STRIDE: usize = 8;

#[derive(Clone, Copy, Debug)]
enum Levels {
    /// Level i is the prefix length `first_length + i * stride`, or the entry itself if it ends just
    /// before that. The receiver therefore enters each network with its subnets down to the next
    /// level. The first length is 96 if a party has no IPv6 entry, since none then covers or is covered.
    Networks { first_length: usize, stride: usize },
    /// Level i is the last `i + 2` labels.
    Domains { max_labels: usize },
}

/// The public dimensions of a covering test.
#[derive(Clone, Copy, Debug)]
pub struct CoveringShape {
    levels: Levels,
    entry_counts: Sizes,
    /// Whether the membership test runs on pseudonyms of the prefixes.
    has_pseudonyms: bool,
}

/// Keys, of which only some count.
pub struct Keys {
    pub items: Items,
    pub is_valid: Vec<bool>,
}

pub fn iterate_labels(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    name.rsplit(|&byte| byte == b'.')
}

/// The entries that a party tests or stores. This needs no seed, so it runs before connecting.
pub fn normalise_entries<'a>(spec: &JobSpec, list: MemoryList<'a>) -> LocalInput<'a> {
    let (is_sender, subdomains) =
        (spec.get_fixed_role() == Some(Role::Sender), spec.options.subdomains);
    // A sender does not merge neighbours, which would hand over the shared ones among them.
    let reduced = match (is_sender, subdomains) {
        (true, _) if !spec.operation.adds_peer_items => None,
        (_, true) => Some(list.items.without_subdomains()),
        (true, false) => Some(list.items.without_nested()),
        (false, false) => Some(list.items.aggregate_networks()),
    };
    let mut input = LocalInput::from(list);
    if let Some(reduced) = reduced {
        input.real_count = reduced.len();
        input.items = Cow::Owned(reduced.into_items());
    }
    if is_sender {
        // Entries with a common prefix must be neighbours, but IPv4 sorts into the middle of IPv6.
        let mut order = Vec::from_iter(0..input.real_count);
        let labels = |&index: &usize| iterate_labels(input.items.get(index));
        match subdomains {
            true => order.sort_unstable_by(|left, right| labels(left).cmp(labels(right))),
            false => order.sort_by_key(|&index| read_network(input.items.get(index)).is_ipv4()),
        }
        let mut items = Items::new(input.items.width());
        items.extend(order.iter().map(|&index| input.items.get(index)));
        input.values = order.iter().filter_map(|&index| input.values.get(index).copied()).collect();
        input.items = Cow::Owned(items);
    }
    input
}

/// Unlike `Network::from_bytes`, this also reads a dummy.
fn read_network(entry: &[u8]) -> Network {
    let (address, prefix_length) = entry.split_first_chunk().expect("a network has 17 bytes");
    Network::new(u128::from_be_bytes(*address), prefix_length[0].min(128))
}

impl Keys {
    fn new(width: Width, capacity: usize) -> Self {
        Self {
            items: Items::with_capacity(width, capacity, capacity * Network::BYTES),
            is_valid: Vec::with_capacity(capacity),
        }
    }

    fn push_key(&mut self, key: &[u8], is_valid: bool) {
        self.items.push(key);
        self.is_valid.push(is_valid);
    }

    /// Overwrites the entry of `output` for each valid key with its digest.
    pub fn select_digests(&self, digests: &[Block], mut output: Buffer<Block>) -> Buffer<Block> {
        for ((entry, &digest), &is_valid) in output.iter_mut().zip(digests).zip(&self.is_valid) {
            *entry = std::hint::select_unpredictable(is_valid, digest, *entry);
        }
        output
    }
}

impl CoveringShape {
    /// The shape of the job's test, if its entries cover.
    pub fn new(spec: &JobSpec, parties: &Parties) -> Option<Self> {
        if !spec.is_covering() {
            return None;
        }
        let levels = match spec.options.subdomains {
            true => vec![Levels::Domains { max_labels: parties.receiver.max_labels }],
            false => {
                let is_ipv4_only = parties.sender.is_ipv4_only || parties.receiver.is_ipv4_only;
                let first_length = if is_ipv4_only { Network::IPV4_OFFSET.into() } else { 0 };
                (1..=MAX_STRIDE).map(|stride| Levels::Networks { first_length, stride }).collect()
            }
        };
        // A server's table is for all clients, so it cannot hold one client's pseudonyms.
        let shapes = levels.into_iter().flat_map(|levels| {
            [false, !parties.receiver.has_table].map(|has_pseudonyms| Self {
                levels,
                entry_counts: parties.get_sizes(),
                has_pseudonyms,
            })
        });
        shapes.min_by_key(|shape| shape.estimate_work())
    }

    /// The time of the whole test at 1 Gbit/s, in units of 100 ns.
    fn estimate_work(self) -> usize {
        let (test, keys) = (self.get_test_sizes(), self.get_key_counts());
        let mapping_work = usize::from(self.has_pseudonyms) * 3 * (keys.sender + keys.receiver);
        24 * test.sender + 3 * test.receiver + mapping_work
    }

    /// Rows of the grid: the sender's entries.
    pub fn get_row_count(self) -> usize {
        self.entry_counts.sender.max(1)
    }

    /// The prefixes of each of the sender's entries.
    pub fn get_level_count(self) -> usize {
        match self.levels {
            Levels::Networks { first_length, stride } => (128 - first_length).div_ceil(stride) + 1,
            Levels::Domains { max_labels } => max_labels - 1,
        }
    }

    /// The number of the sender's prefixes, and of the receiver's keys.
    pub fn get_key_counts(self) -> Sizes {
        let keys_per_entry = match self.levels {
            Levels::Networks { stride, .. } => (1 << stride) - 1,
            Levels::Domains { .. } => 1,
        };
        Sizes {
            sender: self.get_row_count() * self.get_level_count(),
            receiver: self.entry_counts.receiver * keys_per_entry,
        }
    }

    /// The mapping from prefixes to the nodes of their trie, if the test runs on those.
    pub fn get_pseudonym_shape(self) -> Option<PseudonymShape> {
        let Sizes { sender: key_count, receiver: query_count } = self.get_key_counts();
        let pseudonym_count = 2 * self.get_row_count();
        self.has_pseudonyms.then_some(PseudonymShape { key_count, pseudonym_count, query_count })
    }

    /// The sizes of the membership test.
    pub fn get_test_sizes(self) -> Sizes {
        let keys = self.get_key_counts();
        let sender = self.get_pseudonym_shape().map_or(keys.sender, |shape| shape.pseudonym_count);
        Sizes { sender, ..keys }
    }

    /// The cost in addition to that test.
    pub fn estimate_cost(self) -> Cost {
        let (per_prefix, per_key) = (Cost::new(110.0, 14.0, 80.0), Cost::new(150.0, 21.0, 160.0));
        let mapping_cost =
            Cost::from_linear_model(self.get_key_counts(), Cost::default(), per_prefix, per_key);
        Cost::new(900.0, 24.0, 100.0) * self.get_test_sizes().sender
            + mapping_cost * usize::from(self.has_pseudonyms)
    }

    /// The prefix of each of the sender's entries at `level`.
    pub fn get_prefixes(self, input: &LocalInput, level: usize) -> Keys {
        let mut keys = Keys::new(input.items.width(), input.items.len());
        for (index, entry) in input.items.iter().enumerate() {
            let is_real = index < input.real_count;
            match self.levels {
                Levels::Networks { first_length, stride } => {
                    let network = read_network(entry);
                    let (length, level_length) =
                        (usize::from(network.prefix_len()), first_length + level * stride);
                    let prefix =
                        Network::new(network.first_address(), length.min(level_length) as u8);
                    let exists = (level_length < length + stride)
                        & (prefix.is_ipv4() == network.is_ipv4())
                        & (network.is_ipv4() | (first_length == 0));
                    keys.push_key(&prefix.to_bytes(), is_real & exists);
                }
                Levels::Domains { .. } => {
                    let skipped = iterate_labels(entry).count().checked_sub(level + 2);
                    let mut suffixes = std::iter::once(entry).chain(parent_domains(entry));
                    let suffix = skipped.and_then(|skipped| suffixes.nth(skipped));
                    keys.push_key(suffix.unwrap_or_default(), is_real & suffix.is_some());
                }
            }
        }
        keys
    }

    /// The receiver's keys. An entry that it covers has exactly one valid key as a prefix.
    pub fn get_covering_keys(self, input: &LocalInput) -> Keys {
        let mut keys = Keys::new(input.items.width(), self.get_key_counts().receiver);
        for (index, entry) in input.items.iter().enumerate() {
            let is_real = index < input.real_count;
            let Levels::Networks { first_length, stride } = self.levels else {
                keys.push_key(entry, is_real);
                continue;
            };
            let network = read_network(entry);
            let depth = usize::from(network.prefix_len()).saturating_sub(first_length);
            let next_level = (first_length + depth.next_multiple_of(stride)).min(128) as u8;
            let is_real = is_real & (network.is_ipv4() | (first_length == 0));
            // The subnets down to `stride - 1` more bits, numbered as the nodes of a binary heap.
            for node in 1u128..1 << stride {
                let length = network.prefix_len() + node.ilog2() as u8;
                let offset =
                    (node - (1 << node.ilog2())).unbounded_shl(128u8.saturating_sub(length).into());
                let subnet = Network::new(network.first_address() | offset, length.min(128));
                let exists = (length <= next_level) & network.contains(subnet);
                keys.push_key(&subnet.to_bytes(), is_real & exists);
            }
        }
        keys
    }
}
