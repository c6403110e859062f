//! Networks and subdomains, against arithmetic on plain sets of addresses and on strings.

use std::collections::BTreeSet;

use rand::prelude::*;
use veilset::lists::{ItemSet, Kind, Network};
use veilset::{Job, Operation, OperationOutput, Options, Protocol, Recipient, Union};

use crate::support::*;

fn run_for_output(operation: Operation, sets: [&ItemSet; 2], options: &Options) -> OperationOutput {
    let [output, _] = run_for_outputs(&create_jobs(operation, sets, options));
    output
}

fn get_union(sets: [&ItemSet; 2], options: &Options) -> Union {
    let OperationOutput::Union(union) = run_for_output(Operation::Union, sets, options) else {
        panic!("a union")
    };
    union
}

fn expand_addresses(set: &ItemSet) -> BTreeSet<u128> {
    set.networks().flat_map(|network| network.first_address()..=network.last_address()).collect()
}

fn generate_networks(rng: &mut StdRng, count: usize) -> ItemSet {
    ItemSet::from_networks((0..count).map(|_| {
        let base = *[0xffff_c633_0000, 0x2001_0db8 << 96].choose(rng).unwrap();
        Network::new(
            base + rng.random_range(0..4096),
            128 - rng.random_range(0..7u8).min(rng.random_range(0..9)),
        )
    }))
}

#[test]
fn networks_match_their_addresses_at_every_stride() {
    let (mut rng, options) = (StdRng::seed_from_u64(1), Options::new(Recipient::Me));
    // The stride follows from the ratio of the two announced sizes. The last has no pseudonyms.
    for (receiver, sender, pad_to) in [
        (0, 5, 0),
        (5, 0, 5),
        (4, 700, 4),
        (12, 700, 12),
        (30, 700, 30),
        (100, 700, 100),
        (150, 200, 150),
        (300, 90, 400),
        (300, 90, 1500),
        (300, 90, 10_000),
        (300, 30, 50_000),
    ] {
        let sets = [generate_networks(&mut rng, receiver), generate_networks(&mut rng, sender)];
        let run_padded = |operation| {
            let padded =
                Job::new(operation, &sets[0], Options { pad_to: Some(pad_to), ..options.clone() });
            let [output, _] = run_for_outputs(&[
                padded.unwrap(),
                Job::new(operation, &sets[1], Options::new(Recipient::Peer)).unwrap(),
            ]);
            output
        };
        let held = expand_addresses(&sets[0]);
        let is_covered = |item: &[u8]| {
            let network = Network::from_bytes(item).unwrap();
            (network.first_address()..=network.last_address())
                .all(|address| held.contains(&address))
        };
        let covered = sets[1].filter(is_covered);
        assert!(
            matches!(run_padded(Operation::Count), OperationOutput::Count(count) if count == covered.len() as u64)
        );
        assert!(
            matches!(run_padded(Operation::Intersect), OperationOutput::Intersection(set) if set == covered)
        );
        let OperationOutput::Union(union) = run_padded(Operation::Union) else { panic!("a union") };
        assert_eq!(union.added, sets[1].without_nested().filter(|item| !is_covered(item)));
        assert_eq!(expand_addresses(&union.all), &held | &expand_addresses(&sets[1]));
    }
}

/// IPv4 sorts between these IPv6 entries, which have their short prefixes in common.
#[test]
fn nested_entries_of_both_families_are_covered_with_and_without_ipv4_only() {
    let ipv4 = ["0.0.0.0/0", "10.0.0.0/7", "10.0.0.0/8", "10.1.2.3", "11.0.0.0/9", "192.0.2.1"];
    let ipv6 = ["::/0", "::/70", "::1", "::2", "::1:0:0:0", "::1:0:0:1", "2001:db8::1"];
    let both = [&ipv4[..], &ipv6].concat();
    for (ours, theirs, expected) in [
        (&["::/64", "10.0.0.0/7"][..], &both[..], [&ipv4[1..5], &ipv6[1..6]].concat()),
        (&["10.0.0.0/8", "192.0.2.1"], &both, vec![ipv4[2], ipv4[3], ipv4[5]]),
        (&["0.0.0.0/0"], &both, ipv4.to_vec()),
        (&["::/0", "11.0.0.0/8"], &ipv4, vec![ipv4[4]]),
    ] {
        let sets = [ours, theirs].map(|entries| parse_set(Kind::Cidr, entries));
        for is_announced in [false, true] {
            let jobs =
                [(&sets[0], Recipient::Me), (&sets[1], Recipient::Peer)].map(|(set, result)| {
                    let ipv4_only = is_announced && set.networks().all(Network::is_ipv4);
                    Job::new(
                        Operation::Intersect,
                        set,
                        Options { ipv4_only, ..Options::new(result) },
                    )
                    .unwrap()
                });
            let [OperationOutput::Intersection(covered), _] = run_for_outputs(&jobs) else {
                panic!("an intersection")
            };
            assert_eq!(covered.to_strings(), parse_set(Kind::Cidr, &expected).to_strings());
        }
    }
}

#[test]
fn the_sender_does_not_merge_a_shared_address_into_a_new_network() {
    let sets =
        [parse_set(Kind::Cidr, &["192.0.2.0"]), parse_set(Kind::Cidr, &["192.0.2.0", "192.0.2.1"])];
    for protocol in Protocol::all().filter(|protocol| protocol.can_cover()) {
        let union = get_union([&sets[0], &sets[1]], &create_options(protocol, Recipient::Me));
        assert_eq!(union.added, parse_set(Kind::Cidr, &["192.0.2.1"]));
        assert_eq!(union.all, parse_set(Kind::Cidr, &["192.0.2.0/31"]));
    }
}

#[test]
fn huge_networks_cover_without_being_expanded_and_can_be_left_out() {
    let ours = parse_set(Kind::Cidr, &["::/0", "128.0.0.0/2"]);
    let theirs =
        parse_set(Kind::Cidr, &["0.0.0.0/1", "2001:db8::/32", "128.1.0.0/16", "203.0.113.9"]);
    let options = Options::new(Recipient::Me);
    assert_eq!(
        get_union([&ours, &theirs], &options).added,
        parse_set(Kind::Cidr, &["0.0.0.0/1", "203.0.113.9"])
    );
    let narrow = get_union([&ours, &theirs], &Options { widest: Some(8), ..options.clone() });
    assert_eq!(narrow.all, parse_set(Kind::Cidr, &["::/0", "128.0.0.0/2", "203.0.113.9"]));
    assert_eq!(narrow.left_out, parse_set(Kind::Cidr, &["0.0.0.0/1"]));
    let everything = parse_set(Kind::Cidr, &["0.0.0.0/0"]);
    assert_eq!(
        get_union([&everything, &theirs], &options).added,
        parse_set(Kind::Cidr, &["2001:db8::/32"])
    );
}

#[test]
fn subdomains_match_their_suffixes() {
    let mut rng = StdRng::seed_from_u64(2);
    let mut names = |count, shortest| {
        let name = |_| {
            let labels = (0..rng.random_range(shortest..22))
                .map(|_| *["a", "a-b", "ab", "b"].choose(&mut rng).unwrap());
            labels.collect::<Vec<_>>().join(".") + ".example"
        };
        ItemSet::parse(Kind::Domain, (0..count).map(name).collect::<Vec<_>>()).unwrap()
    };
    let (ours, theirs) = (names(60, 2), names(400, 1));
    let options = Options { subdomains: true, max_labels: Some(32), ..Options::new(Recipient::Me) };
    let is_covered =
        |name: &[u8]| ours.iter().any(|own| name == own || name.ends_with(&[b".", own].concat()));
    let covered = theirs.filter(is_covered);
    assert!((20..380).contains(&covered.len()));
    assert!(
        matches!(run_for_output(Operation::Intersect, [&ours, &theirs], &options), OperationOutput::Intersection(set) if set == covered)
    );
    assert_eq!(
        get_union([&ours, &theirs], &options).added,
        theirs.without_subdomains().filter(|name| !is_covered(name))
    );
}

#[test]
fn sum_adds_the_values_of_covered_entries() {
    let (ours, theirs) = (
        parse_set(Kind::Cidr, &["10.1.0.0/16"]),
        parse_set(Kind::Cidr, &["10.0.0.0/8", "10.1.2.0/24", "10.1.2.3"]),
    );
    let receiver = Job::new(Operation::Sum, &ours, Options::new(Recipient::Both)).unwrap();
    let sender = Job::with_values(
        Operation::Sum,
        &theirs,
        &[100, 20, -3],
        Options { min_overlap: Some(0), ..Options::new(Recipient::Both) },
    )
    .unwrap();
    assert!(matches!(
        run_for_outputs(&[receiver, sender]),
        [OperationOutput::Sum { count: 2, sum: 17 }, OperationOutput::Sum { count: 2, sum: 17 }]
    ));
}
