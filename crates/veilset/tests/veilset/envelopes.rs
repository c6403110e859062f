//! The packed and the narrow forms in which a union's items travel.

use std::ops::Range;

use veilset::lists::{ItemSet, Kind};
use veilset::shard::ListSummary;
use veilset::{Error, Job, JobError, Operation, OperationOutput, Options, Recipient};

use crate::support::*;

/// A domain or a URL of `length` bytes, which is distinct for each `number` below 100,000.
fn format_item(kind: Kind, number: usize, length: usize) -> String {
    let start = format!("{}{number:05}", if kind == Kind::Url { "http://a.b/" } else { "" });
    let filler = "a-z_09.q".chars().cycle().take(length - start.len() - 3);
    start.chars().chain(filler).chain("x.y".chars()).collect()
}

fn create_set(kind: Kind, lengths: impl Iterator<Item = usize>) -> ItemSet {
    let items = lengths.enumerate().map(|(number, length)| format_item(kind, number, length));
    ItemSet::parse(kind, items).unwrap()
}

/// Runs a union for both parties, checks it, and returns the bytes that they sent.
fn run_exact_union(sets: [&ItemSet; 2], options: [Options; 2]) -> usize {
    let jobs =
        [0, 1].map(|side| Job::new(Operation::Union, sets[side], options[side].clone()).unwrap());
    let (outcomes, messages) = record_messages(&jobs);
    for outcome in outcomes {
        assert!(
            matches!(outcome.output, OperationOutput::Union(union) if union.all == sets[0].union(sets[1]))
        );
    }
    messages.iter().flatten().map(Vec::len).sum()
}

#[test]
fn domains_and_urls_of_every_length_arrive_whole() {
    for (kind, lengths) in [
        (Kind::Domain, Vec::from_iter(8..=253)),
        (Kind::Url, Vec::from_iter((20..200).chain([65_536]))),
    ] {
        let (theirs, ours) = (create_set(kind, lengths.into_iter()), create_set(kind, 20..30));
        // The party that announces more items is the receiver.
        let options = [(400, None), (300, Some(128))].map(|(pad_to, mean_item_bytes)| Options {
            pad_to: Some(pad_to),
            mean_item_bytes,
            ..Options::new(Recipient::Both)
        });
        run_exact_union([&ours, &theirs], options);
    }
}

#[test]
fn every_list_within_the_default_mean_fits() {
    // An item fills the most chunks for its length when its last chunk has one byte.
    for (kind, lengths, item_count, is_accepted) in [
        (Kind::Domain, [22, 22, 22, 22, 22, 46, 46, 46, 46, 46, 22, 22], 96_000, true),
        (Kind::Domain, [46; 12], 96_000, false),
        (Kind::Domain, [64; 12], 1 << 14, true),
        (Kind::Url, [121, 121, 121, 121, 121, 121, 121, 121, 121, 121, 121, 89], 48_000, true),
        (Kind::Url, [160; 12], 1 << 14, true),
    ] {
        let set = create_set(kind, lengths.into_iter().cycle().take(item_count));
        let spec = Job::validate(Operation::Union, &set, Options::new(Recipient::Peer));
        assert_eq!(spec.is_ok(), is_accepted, "{kind} {lengths:?}");
    }
}

#[test]
fn shares_hold_the_longest_domain_by_default() {
    let set = create_set(Kind::Domain, [253].into_iter());
    assert!(Job::validate(Operation::Shares, &set, Options::new(Recipient::Both)).is_ok());
}

fn create_addresses(numbers: Range<usize>) -> ItemSet {
    ItemSet::parse(Kind::Ip, numbers.map(|n| format!("198.51.{}.{}", n / 256, n % 256))).unwrap()
}

#[test]
fn ipv4_only_saves_twelve_bytes_an_item_and_leaves_the_peer_free() {
    let (ours, theirs) = (create_addresses(0..600), create_addresses(400..900));
    let count_bytes = |ours: &ItemSet, settings: [bool; 2]| {
        let options = settings.map(|ipv4_only| Options {
            ipv4_only,
            ..create_options("bitshuffle".parse().unwrap(), Recipient::Both)
        });
        run_exact_union([ours, &theirs], options)
    };
    let wide_bytes = count_bytes(&ours, [false, false]);
    assert_eq!(wide_bytes - count_bytes(&ours, [false, true]), 12 * 500);
    assert_eq!(wide_bytes - count_bytes(&ours, [true, true]), 12 * (500 + 1100));
    count_bytes(&ours.union(&parse_set(Kind::Ip, &["::1", "2001:db8::1"])), [false, true]);
}

#[test]
fn ipv4_only_leaves_digests_and_identifiers_whole() {
    let sets = [create_addresses(0..6), create_addresses(4..9)];
    let options = Options {
        ipv4_only: true,
        ..create_options("bitshuffle".parse().unwrap(), Recipient::Both)
    };
    let run = |operation| run_for_outputs(&create_jobs(operation, sets.each_ref(), &options));
    for output in run(Operation::Intersect) {
        assert!(
            matches!(output, OperationOutput::Intersection(set) if set == create_addresses(4..6))
        );
    }
    let [OperationOutput::Ids(ours), OperationOutput::Ids(theirs)] = run(Operation::Id) else {
        panic!("identifiers")
    };
    assert_eq!((ours.ids.len(), ours.ids), (9, theirs.ids));
}

#[test]
fn ipv4_only_rejects_a_list_with_ipv6_before_connecting() {
    let options = Options { ipv4_only: true, ..Options::new(Recipient::Peer) };
    for (kind, entry) in
        [(Kind::Ip, "::1"), (Kind::Ip, "2001:db8::1"), (Kind::Cidr, "::fffe:0:0/96")]
    {
        let parts = [parse_set(kind, &["192.0.2.1"]), parse_set(kind, &["192.0.2.2", entry])];
        let [first, second] = parts.each_ref().map(|part| ListSummary::from_source(part).unwrap());
        let spec = Job::validate_summary(
            Operation::Id,
            kind.into(),
            first.merge(second),
            Options { result: Recipient::Both, ..options.clone() },
        );
        assert!(matches!(spec, Err(Error::Job(JobError::UnexpectedIpv6))), "{entry}");
    }
    assert!(Job::validate(Operation::Union, &create_numbered_set(0..2), options).is_err());
}

/// The items of this kind vary in length, and none fills a chunk.
#[test]
fn phone_numbers_can_be_sharded() {
    let set = parse_set(Kind::Phone, &["+442079460001"]);
    let options = Options { pad_to: Some(1 << 24), ..Options::new(Recipient::Peer) };
    let plan = Job::validate(Operation::Union, &set, options).unwrap().plan(1 << 24);
    assert!(plan.shard_count > Some(1));
}
