//! Entries that cover others: networks within networks, and names under domains.

use crate::items::Items;
use crate::kind::Kind;
use crate::network::Network;
use crate::set::ItemSet;

/// The canonical domains above a canonical `name`, longest first, down to those of two labels.
pub fn parent_domains(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    fn get_parent(name: &[u8]) -> Option<&[u8]> {
        let rest = &name[name.iter().position(|&byte| byte == b'.')? + 1..];
        rest.contains(&b'.').then_some(rest)
    }
    std::iter::successors(get_parent(name), |name| get_parent(name))
}

impl ItemSet {
    /// The networks of a `cidr` set, in order. Panics on any other schema.
    pub fn networks(&self) -> impl ExactSizeIterator<Item = Network> {
        assert_eq!(self.schema(), Kind::Cidr.into(), "not a set of networks");
        self.iter().map(|item| Network::from_bytes(item).expect("a canonical network"))
    }

    /// The `cidr` set of these networks.
    pub fn from_networks(networks: impl IntoIterator<Item = Network>) -> Self {
        let mut items = Items::new(Kind::Cidr.width());
        items.extend(networks.into_iter().map(Network::to_bytes));
        Self::new(Kind::Cidr, items)
    }

    /// A `cidr` set without the networks that lie within another. Neighbours stay apart.
    pub fn without_nested(&self) -> Self {
        Self::from_networks(self.iter_outermost())
    }

    /// The fewest networks that cover the same addresses as a `cidr` set.
    pub fn aggregate_networks(&self) -> Self {
        let mut families: [Vec<Network>; 2] = Default::default();
        for mut network in self.iter_outermost() {
            let merged = &mut families[usize::from(network.is_ipv4())];
            while let Some(parent) = merged.last().and_then(|&left| join_halves(left, network)) {
                merged.pop();
                network = parent;
            }
            merged.push(network);
        }
        Self::from_networks(families.into_iter().flatten())
    }

    fn iter_outermost(&self) -> impl Iterator<Item = Network> {
        // A network sorts just before those within it, but IPv4 sorts into the middle of IPv6.
        let mut latest: [Option<Network>; 2] = [None; 2];
        self.networks().filter(move |&network| {
            let latest = &mut latest[usize::from(network.is_ipv4())];
            let is_outermost = !latest.is_some_and(|outer| outer.contains(network));
            if is_outermost {
                *latest = Some(network);
            }
            is_outermost
        })
    }

    /// A `domain` set without the names that lie under another. Panics on any other schema.
    pub fn without_subdomains(&self) -> Self {
        assert_eq!(self.schema(), Kind::Domain.into(), "not a set of domains");
        self.filter(|name| !parent_domains(name).any(|parent| self.contains(parent)))
    }
}

/// The network whose two halves these distinct networks are.
fn join_halves(left: Network, right: Network) -> Option<Network> {
    let parent = left.supernet(left.prefix_len().checked_sub(1)?)?;
    (left.prefix_len() == right.prefix_len() && parent.contains(right)).then_some(parent)
}
