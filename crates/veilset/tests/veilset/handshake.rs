//! What the handshake says about a machine, and what it confirms.

use veilset::channel::InterceptAction;
use veilset::lists::{Kind, SpillContext};
use veilset::shard::ListSummary;
use veilset::{Error, Job, Mismatch, Operation, Options, Recipient};

use crate::support::*;

const MEMORY_OFFSET: usize = 32;
const FLAGS_OFFSET: usize = 40;
const HAS_IFMA: u8 = 32;

/// The first party's messages of a handshake.
fn record_handshake(item_count: usize, options: &Options) -> Vec<Vec<u8>> {
    let set = create_numbered_set(0..item_count);
    let [mut messages, _] =
        record_messages(&create_jobs(Operation::Count, [&set, &set], options)).1;
    messages.truncate(count_handshake_messages(&messages));
    messages
}

#[test]
fn the_memory_limit_is_rounded_and_capped_and_the_processor_is_not_sent() {
    for (memory, expected) in
        [(100_000_001, 5 << 24), (1 << 30, 1 << 30), (18_765_432_123, 1 << 30)]
    {
        let options = Options {
            memory: Some(memory),
            protocol: Some("bitshuffle".parse().unwrap()),
            ..Options::new(Recipient::Me)
        };
        let [_, parameters, _] = &record_handshake(10, &options)[..] else {
            panic!("a small run needs no message about resources")
        };
        assert_eq!(parameters[MEMORY_OFFSET..][..8], u64::to_le_bytes(expected));
        assert_eq!(parameters[FLAGS_OFFSET] & HAS_IFMA, 0);
    }
}

#[test]
fn a_plan_that_depends_on_the_processor_discloses_no_more_memory_than_it_needs() {
    let options = Options {
        memory: Some(18_765_432_123),
        bandwidth: "100mbit".parse().unwrap(),
        ..Options::new(Recipient::Me)
    };
    let [_, _, resources, _] = &record_handshake(1 << 14, &options)[..] else {
        panic!("the choice between bitshuffle and pir-elgamal depends on IFMA")
    };
    assert!(u64::from_le_bytes(*resources.first_chunk().unwrap()) < 1 << 28);
}

#[test]
fn parties_with_different_plans_stop_before_the_protocol() {
    let set = create_numbered_set(0..10);
    let options = create_options("bitshuffle".parse().unwrap(), Recipient::Me);
    let jobs = create_jobs(Operation::Union, [&set, &set], &options);
    // The receiver plans for 11 items, and the sender for 10.
    let outcomes = run_changing_message(&jobs, (1, 1), |parameters| {
        parameters[0] += 1;
        InterceptAction::Deliver
    });
    assert_eq!(
        outcomes.map(|outcome| outcome.unwrap_err().error),
        [Mismatch::Plan, Mismatch::Plan].map(Error::from)
    );
}

#[test]
fn a_version_1_peer_is_told_to_upgrade() {
    let set = create_numbered_set(0..2);
    let jobs = create_jobs(Operation::Union, [&set, &set], &Options::new(Recipient::Me));
    let [receiver, _] = run_changing_message(&jobs, (1, 0), |hello| {
        *hello =
            br#"{"settings":{"the wire version":"1"},"result":"peer","has_values":false}"#.into();
        InterceptAction::Deliver
    });
    let message = receiver.unwrap_err().to_string();
    assert!(message.contains("wire version: \"2\" here, \"1\" there; upgrade"), "{message}");
}

#[test]
fn a_run_that_the_disk_cannot_hold_stops_on_both_sides() {
    let set = parse_set(Kind::Text, &["a", "b"]);
    let spill = SpillContext::new(None, 0);
    let options = Options { memory: Some(1 << 50), ..Options::new(Recipient::Me) };
    let receiver = Job::with_spill(
        Operation::Union,
        &set,
        Options { memory: Some(16 << 30), ..options.clone() },
        &spill,
    );
    // The sender announces 64 TB.
    let options = Options {
        result: Recipient::Peer,
        pad_to: Some(1 << 30),
        mean_item_bytes: Some(60_000),
        ..options
    };
    let summary = ListSummary::from_source(&set).unwrap();
    let sender = Job::validate_summary(Operation::Union, set.schema(), summary, options).unwrap();
    let (mut first, mut second) = veilset::channel::Channel::pair();
    let (local, peer) = std::thread::scope(|scope| {
        let peer = scope
            .spawn(|| veilset::shard::ShardSession::negotiate(&sender, &mut second, true).err());
        (receiver.unwrap().run(&mut first).unwrap_err().error, peer.join().unwrap())
    });
    assert!(
        matches!(local, Error::InsufficientDiskSpace { required_bytes, .. } if required_bytes > 1 << 45)
    );
    assert_eq!(peer, Some(Mismatch::PeerDiskSpace.into()));
}
