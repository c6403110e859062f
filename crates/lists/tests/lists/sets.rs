//! Sorting, set arithmetic and covering, against the standard library's sets.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use veilset_lists::{ItemSet, Items, Kind, Network, Schema, Width, parent_domains};

fn packed(schema: Schema, strings: &[Vec<u8>]) -> Items {
    let mut items = Items::new(schema.width());
    items.extend(strings);
    items
}

/// Two lists with long common prefixes, many repeats, and zero bytes at their ends.
fn skewed_lists() -> impl Strategy<Value = (Schema, [Vec<Vec<u8>>; 2])> {
    let kinds = [Kind::Md5, Kind::Cidr, Kind::Sha1, Kind::Sha256, Kind::Hash];
    (prop::sample::select(kinds.to_vec()), 1..3usize).prop_flat_map(|(kind, columns)| {
        let schema = Schema { kind, columns };
        let len = match schema.width() {
            Width::Fixed(width) => width..width + 1,
            Width::Variable { .. } => 1..30,
        };
        let item = (len, vec(any::<(usize, u8)>(), 0..3)).prop_map(|(len, changes)| {
            let mut item = vec![0; len];
            changes.into_iter().for_each(|(index, byte)| item[index % len] = byte);
            item
        });
        (Just(schema), prop::array::uniform2(vec(item, 0..600)))
    })
}

fn networks(entries: &[&str]) -> ItemSet {
    ItemSet::parse(Kind::Cidr, entries).unwrap()
}

proptest! {
    #![proptest_config(crate::create_proptest_config(200))]

    #[test]
    fn sets_agree_with_btree_sets((schema, [a, b]) in skewed_lists()) {
        let [ours, theirs] = [&a, &b].map(|list| ItemSet::new(schema, packed(schema, list)));
        let [tree_a, tree_b] = [&a, &b].map(|list| list.iter().collect::<BTreeSet<_>>());
        prop_assert!(ours.iter().eq(tree_a.iter().copied()));
        prop_assert!(ours.union(&theirs).iter().eq(&tree_a | &tree_b));
        prop_assert!(ours.intersection(&theirs).iter().eq(&tree_a & &tree_b));
        prop_assert!(ours.difference(&theirs).iter().eq(&tree_a - &tree_b));
        prop_assert!(b.iter().all(|item| ours.contains(item) == tree_a.contains(item)));
        let (set, positions) = ItemSet::with_positions(schema, &packed(schema, &a));
        prop_assert!(positions.iter().map(|&position| set.get(position)).eq(&a));
        prop_assert_eq!(set, ours);
    }

    #[test]
    fn merging_keeps_the_addresses_in_the_fewest_networks(spans in vec(any::<(u8, u8)>(), 0..30)) {
        let spans: Vec<_> = spans.iter().map(|&(a, len)| (a, a.saturating_add(len % 20))).collect();
        let ranges = spans.iter().map(|(first, last)| format!("192.0.2.{first}-192.0.2.{last}"));
        let set = ItemSet::parse(Kind::Cidr, ranges).unwrap();
        let expected: BTreeSet<u8> = spans.iter().flat_map(|&(first, last)| first..=last).collect();
        let merged = set.aggregate_networks();
        for reduced in [&set.without_nested(), &merged] {
            let hosts = reduced.networks().flat_map(|network| network.subnets(128));
            prop_assert!(hosts.map(|host| host.first_address() as u8).eq(expected.iter().copied()));
        }
        for network in merged.networks() {
            let parent = network.supernet(network.prefix_len() - 1).unwrap();
            prop_assert!(parent.subnets(128).any(|host| !expected.contains(&(host.first_address() as u8))));
        }
        prop_assert!(set.without_nested().difference(&set).is_empty());
    }
}

#[test]
fn ipv6_networks_never_cover_ipv4() {
    let set = networks(&["::/8", "192.0.2.0/24", "192.0.2.9", "::1:0:0:0/96"]);
    assert_eq!(set.without_nested(), networks(&["::/8", "192.0.2.0/24"]));
    let halves = networks(&["::fffe:0:0/96", "0.0.0.0/1", "128.0.0.0/1"]);
    assert_eq!(halves.aggregate_networks(), networks(&["::fffe:0:0/96", "0.0.0.0/0"]));
    assert_eq!(Network::ALL_IPV4.supernet(95), None);
}

#[test]
fn wide_and_reserved_networks() {
    let network = |text: &str| text.parse::<Network>().unwrap();
    assert!(network("0.0.0.0/1").is_wider_than(8) && !network("11.0.0.0/8").is_wider_than(8));
    for reserved in ["0.0.0.0/1", "10.1.2.3", "172.0.0.0/8", "::1", "fe80::/10", "2001:db8::1"] {
        assert!(network(reserved).is_reserved(), "{reserved}");
    }
    assert!(!network("11.0.0.0/8").is_reserved() && !network("2a00::/12").is_reserved());
}

#[test]
fn subdomains() {
    assert!(parent_domains(b"a.b.c.example").eq([&b"b.c.example"[..], b"c.example"]));
    let names = ["a.b.c.example", "c.example", "abc.example", "a.d.example"];
    let set = ItemSet::parse(Kind::Domain, names).unwrap().without_subdomains();
    assert_eq!(set.to_strings(), ["a.d.example", "abc.example", "c.example"]);
}
