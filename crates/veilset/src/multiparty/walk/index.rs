//! A member's list in the form in which the walk reads it, and the choice of walk for its kind.

use veilset_lists::{ItemSet, Items, Kind, Network, Width};

use super::bins::{BIN_COUNT, BinnedTries};
use super::context::Context;
use super::domains::DomainTrie;
use super::path::PathCodec;
use super::prefixes::{PrefixTrie, PrefixTrieBuilder};
use super::trie::{Handle, Trie};
use crate::error::{Result, ShardingObstacle};
use crate::input::BatchSource;
use crate::multiparty::options::MemoryLimits;
use crate::multiparty::sets;

/// The index of a list whose items are independent.
pub struct Index {
    /// For the kind `ip`, the IPv4 addresses.
    addresses: Option<PrefixTrie>,
    digests: BinnedTries,
}

impl Index {
    pub fn new(source: &dyn BatchSource, limits: &MemoryLimits) -> Result<Self> {
        let schema = source.schema();
        let has_addresses = schema == Kind::Ip.into();
        let parse_ipv4 = |item: &[u8]| {
            let address = item.try_into().ok().filter(|_| has_addresses)?;
            Some(Network::host(u128::from_be_bytes(address))).filter(|host| host.is_ipv4())
        };
        let (mut address_count, mut item_bytes) = (0, 0);
        if has_addresses || matches!(schema.width(), Width::Variable { .. }) {
            sets::visit_items(source, |items| {
                address_count += items.iter().filter_map(parse_ipv4).count();
                item_bytes += items.as_bytes().len();
                Ok(())
            })?;
        } else {
            item_bytes = source.item_count() * schema.width().max();
        }

        // Addresses cluster, so no sample could size parts of their trie.
        limits.check_index(Trie::estimate_bytes(false, address_count, 0), None)?;
        let mut addresses = PrefixTrieBuilder::with_capacity(address_count);
        let batches = source.read_batches().map(|batch| {
            let items = batch?.items;
            let is_digested =
                |item: &[u8]| parse_ipv4(item).map(|host| addresses.push_network(host)).is_none();
            Ok(if has_addresses { items.filter(is_digested) } else { items })
        });

        let digest_count = source.item_count() - address_count;
        let has_tails = PathCodec { width: schema.width() }.has_tails();
        let digest_bytes = Trie::estimate_bytes(has_tails, digest_count, item_bytes);
        let resident_bytes = limits.get_max_resident_bytes();
        let digests = match &limits.spill {
            Some(spill) if digest_bytes > resident_bytes => {
                // As many bins again wait in the queue of the thread that loads them.
                let resident_count = (BIN_COUNT / 2 * resident_bytes / digest_bytes).max(1);
                BinnedTries::build_spilled(schema, batches, resident_count, spill)?
            }
            _ => {
                limits.check_index(digest_bytes, None)?;
                BinnedTries::build_in_memory(schema, batches, digest_count)?
            }
        };
        Ok(Self { addresses: has_addresses.then(|| addresses.build()), digests })
    }

    /// Adds the union of all members' items to the result.
    pub fn open_union(&self, context: &mut Context) -> Result<()> {
        if let Some(addresses) = &self.addresses {
            addresses.open_addresses(context)?;
        }
        self.digests.open_union(context)
    }
}

/// The index of networks or domains, of which none covers another.
pub struct CoveringIndex {
    trie: CoveringTrie,
    /// For each entry of the previous union, the handle of the entries that it covers.
    previous_handles: Vec<Handle>,
}

enum CoveringTrie {
    Networks(PrefixTrie),
    Domains(DomainTrie),
}

impl CoveringIndex {
    /// Fails unless the index of `source` fits in memory, since entries that cover cannot spill.
    pub fn check_memory(source: &dyn BatchSource, limits: &MemoryLimits) -> Result<()> {
        // A domain has about two entries, each with a label and a place in a hash table.
        let index_bytes = match source.schema().kind {
            Kind::Domain => {
                Trie::estimate_bytes(true, 2 * source.item_count(), 64 * source.item_count())
            }
            _ => Trie::estimate_bytes(false, 2 * source.item_count(), 0),
        };
        limits.check_index(index_bytes, Some(ShardingObstacle::Covering))
    }

    pub fn new(entries: &ItemSet, previous: &ItemSet) -> Self {
        if entries.kind() == Kind::Domain {
            let (trie, previous_handles) = DomainTrie::new(entries, previous);
            return Self { trie: CoveringTrie::Domains(trie), previous_handles };
        }
        let mut builder = PrefixTrieBuilder::with_capacity(entries.len());
        entries.networks().for_each(|network| builder.push_network(network));
        let trie = builder.build();
        let previous_handles =
            previous.networks().map(|network| trie.find_network(network)).collect();
        Self { trie: CoveringTrie::Networks(trie), previous_handles }
    }

    /// Adds to the result the entries that no other entry of any member covers.
    pub fn open_union(&self, context: &mut Context) -> Result<()> {
        match &self.trie {
            CoveringTrie::Networks(trie) => trie.open_networks(context),
            CoveringTrie::Domains(trie) => trie.open_domains(context),
        }
    }

    /// Like [`Self::open_union`], within the entries of `previous` at the ascending `indices`.
    pub fn open_union_within(
        &self,
        context: &mut Context,
        previous: &ItemSet,
        indices: &[usize],
    ) -> Result<()> {
        let mut roots = Items::new(previous.width());
        roots.extend(indices.iter().map(|&index| previous.get(index)));
        let handles = Vec::from_iter(indices.iter().map(|&index| self.previous_handles[index]));
        match &self.trie {
            CoveringTrie::Networks(trie) => {
                trie.open_networks_within(context, &ItemSet::new(Kind::Cidr, roots), &handles)
            }
            CoveringTrie::Domains(trie) => trie.open_domains_under(context, roots, &handles),
        }
    }
}
