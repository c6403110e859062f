//! Checks what a union added, before anything loads it as a blocklist.

use veilset_lists::{ItemSet, Kind, Network, Schema};

use crate::error::message::{display_with_field_names, format_count};
use crate::error::{Error, OptionFormatter, PolicyViolation};
use crate::input::BatchSource;
use crate::terms::Epsilon;

/// How many networks a warning names.
const MAX_EXAMPLES: usize = 3;
/// The share of the public IPv4 addresses that a union may add.
const MAX_IPV4_PERCENT: u64 = 5;
/// A union may add fewer IPv6 addresses than a network of this prefix length has.
const WIDEST_IPV6_PREFIX: u32 = 12;

/// A fact about a finished run that its user should know.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// The peer added IPv4 networks of /8 or wider, or IPv6 networks of /16 or wider.
    VeryWideNetworks(NetworkSample),
    /// The peer added private or reserved addresses.
    ReservedAddresses(NetworkSample),
    /// [`Options::widest`](crate::Options::widest) left out these networks.
    NetworksLeftOut(NetworkSample),
    /// At least one value exceeds [`Options::max_value`](crate::Options::max_value).
    ValuesClamped,
    /// The totals include noise, under this budget.
    NoiseAdded(Epsilon),
    /// This party's result is complete, but the peer may lack the last message.
    CloseUnconfirmed(Error),
}

/// The first few of some networks or addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NetworkSample {
    /// The first three at most.
    pub examples: Vec<Network>,
    /// How many there are in all.
    pub count: usize,
}

impl NetworkSample {
    fn add_network(&mut self, network: Network) {
        self.count += 1;
        if self.count <= MAX_EXAMPLES {
            self.examples.push(network);
        }
    }

    /// Such as `4 networks (a, b, c, ...)`.
    fn format_with_noun(&self, noun: &str) -> String {
        let examples = Vec::from_iter(self.examples.iter().map(Network::to_string)).join(", ");
        let ellipsis = if self.count > MAX_EXAMPLES { ", ..." } else { "" };
        format!("{} ({examples}{ellipsis})", format_count(self.count, noun))
    }
}

impl Warning {
    /// The message, with option names spelled by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        let widest = format_option("widest", None);
        match self {
            Self::VeryWideNetworks(sample) => format!(
                "the union added {}; {widest} leaves such networks out",
                sample.format_with_noun("very wide network")
            ),
            Self::ReservedAddresses(sample) => format!(
                "the union added private or reserved addresses, in {}",
                sample.format_with_noun("item")
            ),
            Self::NetworksLeftOut(sample) => {
                format!("{widest} left out {}", sample.format_with_noun("network"))
            }
            Self::ValuesClamped => format!(
                "some values exceed {}, and were clamped to it",
                format_option("max_value", None)
            ),
            Self::NoiseAdded(epsilon) => format!(
                "the result includes random noise, for {}",
                format_option("epsilon", Some(&epsilon.to_string()))
            ),
            Self::CloseUnconfirmed(error) => format!(
                "the result here is complete, but the other side did not confirm the end of the \
                 run: {}",
                error.format_message(format_option)
            ),
        }
    }
}

display_with_field_names!(Warning);

/// Accumulates the warnings and the policy verdict for a union, shard by shard.
#[derive(Debug, Default)]
pub struct UnionInspector {
    subdomains: bool,
    accepts_any_coverage: bool,
    very_wide: NetworkSample,
    reserved: NetworkSample,
    left_out: NetworkSample,
    added_addresses: AddressCounts,
    public_suffix: Option<String>,
}

impl UnionInspector {
    /// Takes the values of [`Options::subdomains`](crate::Options::subdomains) and
    /// [`Options::widest`](crate::Options::widest).
    pub fn new(subdomains: bool, widest: Option<u8>) -> Self {
        Self { subdomains, accepts_any_coverage: widest == Some(0), ..Self::default() }
    }

    /// Inspects the entries that a union `added` to `own`. Networks must come in one call.
    pub fn inspect_additions(&mut self, own: &ItemSet, added: &ItemSet) {
        let mut public_ipv4_count = 0;
        for network in iterate_networks(added) {
            if network.family_prefix_len() <= if network.is_ipv4() { 8 } else { 16 } {
                self.very_wide.add_network(network);
            }
            match network.is_reserved() {
                true => self.reserved.add_network(network),
                false => public_ipv4_count += u64::from(network.is_ipv4()),
            }
        }
        if added.schema() == Kind::Cidr.into() {
            // An added network may contain this party's own, which are no addition.
            let [after, before] = [&own.union(added), own]
                .map(|set| AddressCounts::from_disjoint_networks(&set.without_nested()));
            self.added_addresses.ipv4 += after.ipv4 - before.ipv4;
            self.added_addresses.ipv6 += after.ipv6 - before.ipv6;
        } else {
            self.added_addresses.ipv4 += public_ipv4_count;
        }
        if self.subdomains && self.public_suffix.is_none() {
            self.public_suffix = find_public_suffix(added);
        }
    }

    /// Records the networks that `widest` left out.
    pub fn inspect_left_out(&mut self, left_out: &ItemSet) {
        iterate_networks(left_out).for_each(|network| self.left_out.add_network(network));
    }

    /// The warnings so far.
    pub fn get_warnings(&self) -> Vec<Warning> {
        let samples: [(_, fn(_) -> _); 3] = [
            (&self.very_wide, Warning::VeryWideNetworks),
            (&self.reserved, Warning::ReservedAddresses),
            (&self.left_out, Warning::NetworksLeftOut),
        ];
        let found = samples.into_iter().filter(|(sample, _)| sample.count > 0);
        found.map(|(sample, create_warning)| create_warning(sample.clone())).collect()
    }

    /// Why the union must not replace a blocklist unreviewed, if that is so.
    pub fn get_policy_violation(&self) -> Option<PolicyViolation> {
        let AddressCounts { ipv4, ipv6 } = self.added_addresses;
        let public_ipv4 = Network::ALL_IPV4.count_public_ipv4_addresses();
        if self.accepts_any_coverage {
            None
        } else if 100 * ipv4 > MAX_IPV4_PERCENT * public_ipv4 {
            Some(PolicyViolation::Ipv4Coverage { per_mille: 1000 * ipv4 / public_ipv4 })
        } else if ipv6 >= 1 << (64 - WIDEST_IPV6_PREFIX) {
            Some(PolicyViolation::Ipv6Coverage { prefix_length: 64 - ipv6.ilog2() })
        } else {
            self.public_suffix.clone().map(|suffix| PolicyViolation::PublicSuffix { suffix })
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct AddressCounts {
    /// Public addresses only.
    ipv4: u64,
    /// In units of a /64, so that `::/0` fits. Longer prefixes cannot add up to the limit.
    ipv6: u128,
}

impl AddressCounts {
    fn from_disjoint_networks(set: &ItemSet) -> Self {
        let mut counts = Self::default();
        for network in iterate_networks(set) {
            match network.is_ipv4() {
                true => counts.ipv4 += network.count_public_ipv4_addresses(),
                false => counts.ipv6 += (1u128 << 64).unbounded_shr(network.prefix_len().into()),
            }
        }
        counts
    }
}

/// Fails if `domains` has a public suffix. Call it before converting single names to a format that
/// blocks the names under each entry too, since the union that produced them was not checked for that.
pub fn reject_public_suffixes(domains: &dyn BatchSource) -> Result<(), Error> {
    for batch in domains.read_batches() {
        if let Some(suffix) = find_public_suffix(&batch?.items) {
            return Err(PolicyViolation::ConvertedPublicSuffix { suffix }.into());
        }
    }
    Ok(())
}

fn find_public_suffix(domains: &ItemSet) -> Option<String> {
    domains.iter().find(|name| covers_public_suffix(name)).map(|name| domains.schema().render(name))
}

/// Whether the names directly under `name` are registrable domains or public suffixes.
fn covers_public_suffix(name: &[u8]) -> bool {
    let child = [b"x.", name].concat();
    psl::suffix(&child).is_some_and(|suffix| {
        suffix.typ() == Some(psl::Type::Icann) && suffix.as_bytes().len() >= name.len()
    })
}

/// The items as networks, or nothing if they are neither addresses nor networks.
fn iterate_networks(set: &ItemSet) -> impl Iterator<Item = Network> {
    set.iter().map_while(|item| match set.schema() {
        Schema { kind: Kind::Cidr, columns: 1 } => Network::from_bytes(item),
        Schema { kind: Kind::Ip, columns: 1 } => {
            Some(Network::host(u128::from_be_bytes(item.try_into().ok()?)))
        }
        _ => None,
    })
}
