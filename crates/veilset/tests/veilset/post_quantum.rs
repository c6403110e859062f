//! Runs in which nothing rests on an elliptic curve alone.

use veilset::blocks::curve::Points;
use veilset::lists::Kind;
use veilset::multiparty::{self, GroupJob, GroupOptions};
use veilset::{
    Error, Job, JobError, Operation, OperationOutput, Options, Plan, Protocol, Recipient,
};

use crate::conformance::{assert_exact_result, get_default_recipient};
use crate::server::{create_server, get_union, run_client};
use crate::support::*;

/// Two vectors and rho for each of 128 OTs.
const KEM_REQUEST_BYTES: usize = 128 * (2 * 1152 + 32);

fn require_post_quantum(options: Options) -> Options {
    Options { post_quantum: true, ..options }
}

/// The number of ML-KEM requests, and of messages that consist of at least 16 group elements.
fn count_public_key_messages(messages: &[Vec<Vec<u8>>; 2]) -> (usize, usize) {
    let has_points = |message: &&Vec<u8>| match message.as_chunks() {
        (points, []) => points.len() >= 16 && Points::decode(points).is_ok(),
        _ => false,
    };
    let all = messages.iter().flatten();
    let kem_count = all.clone().filter(|message| message.len() == KEM_REQUEST_BYTES).count();
    (kem_count, all.filter(has_points).count())
}

/// One batch of hybrid OTs: the curve OT's request, and both messages of the ElGamal OT.
const ONE_HYBRID_BATCH: (usize, usize) = (1, 3);

#[test]
fn every_operation_has_one_hybrid_batch_and_no_other_group_element() {
    let sets = create_overlapping_ranges(50, 40).map(create_numbered_set);
    for &operation in Operation::ALL {
        for protocol in list_protocols_for(operation).filter(|named| named.is_post_quantum()) {
            let options =
                require_post_quantum(create_options(protocol, get_default_recipient(operation)));
            let jobs = create_jobs_with_values(operation, sets.each_ref(), &[1; 40], &options);
            let (outcomes, messages) = record_messages(&jobs);
            assert_eq!(count_public_key_messages(&messages), ONE_HYBRID_BATCH, "{operation}");
            assert_eq!(outcomes[0].summary.report.post_quantum, Some(true));
        }
        let options = require_post_quantum(Options::new(get_default_recipient(operation)));
        assert_exact_result(operation, &options, create_overlapping_ranges(50, 40));
    }
}

#[test]
fn either_party_can_require_it() {
    let sets = [parse_set(Kind::Cidr, &["10.0.0.0/8"]), parse_set(Kind::Cidr, &["192.0.2.0/24"])];
    for flags in [[false, false], [true, false], [false, true]] {
        let jobs = [(0, Recipient::Me), (1, Recipient::Peer)].map(|(side, result)| {
            let options = Options { post_quantum: flags[side], ..Options::new(result) };
            Job::new(Operation::Union, &sets[side], options).unwrap()
        });
        let (outcomes, messages) = record_messages(&jobs);
        let expected = flags.contains(&true);
        assert_eq!(count_public_key_messages(&messages).0, usize::from(expected));
        assert!(outcomes.iter().all(|side| side.summary.report.post_quantum == Some(expected)));
    }
}

#[test]
fn a_named_protocol_that_needs_the_curve_is_rejected() {
    let (set, mut accepted) = (create_numbered_set(0..3), Vec::new());
    for protocol in Protocol::all() {
        let options = require_post_quantum(create_options(protocol, Recipient::Me));
        match Job::validate(Operation::Intersect, &set, options) {
            Ok(_) => accepted.push(protocol.name()),
            Err(Error::Job(JobError::ProtocolNotPostQuantum { .. })) => {}
            Err(error) => panic!("{protocol}: {error}"),
        }
    }
    assert_eq!(accepted, ["bitshuffle", "vole", "lowmc", "ecrg"]);
}

fn select_plan([item_count, peer_count]: [usize; 2], bandwidth: &str, post_quantum: bool) -> Plan {
    let (pad_to, bandwidth, memory) = (Some(item_count), bandwidth.parse().unwrap(), Some(4 << 30));
    let options =
        Options { pad_to, bandwidth, memory, post_quantum, ..Options::new(Recipient::Me) };
    Job::validate(Operation::Union, &create_numbered_set([]), options).unwrap().plan(peer_count)
}

#[test]
fn it_is_the_default_only_where_it_is_cheap_and_changes_no_protocol() {
    assert!(select_plan([1 << 20; 2], "1gbit", false).post_quantum);
    assert!(!select_plan([1 << 16; 2], "1gbit", false).post_quantum);
    let [default, required] = [false, true].map(|flag| select_plan([1 << 20, 16], "1mbit", flag));
    assert!(!default.protocol.is_post_quantum() && !default.post_quantum);
    assert!(required.protocol.is_post_quantum() && required.post_quantum);
}

#[test]
fn all_shards_and_the_release_derive_from_one_hybrid_batch() {
    let sets = create_overlapping_ranges(50, 40).map(create_numbered_set);
    let options = require_post_quantum(Options {
        pad_to: Some(70_000),
        memory: Some(64 << 20),
        min_overlap: Some(20),
        ..Options::new(Recipient::Me)
    });
    let jobs = create_jobs(Operation::Count, sets.each_ref(), &options);
    let ([outcome, _], messages) = record_messages(&jobs);
    assert!(outcome.summary.report.shards > Some(1));
    assert!(matches!(outcome.output, OperationOutput::Count(20)));
    assert_eq!(count_public_key_messages(&messages), ONE_HYBRID_BATCH);
}

#[test]
fn a_server_uses_no_table_if_it_or_its_client_requires_it() {
    let (list, offered) = (create_numbered_set(0..200), create_numbered_set(195..205));
    let bandwidth = "10kbit".parse().unwrap();
    let options = Options { pad_to: Some(1 << 15), bandwidth, ..Options::new(Recipient::Me) };
    let required = require_post_quantum(options.clone());
    assert!(!create_server(&list, 16, &required).unwrap().has_table());

    let server = create_server(&list, 16, &options).unwrap();
    assert!(server.has_table());
    let (outcomes, messages) = run_client(&server, &offered, &Options { pad_to: None, ..required });
    assert_eq!(get_numbers(&get_union(outcomes).all), Vec::from_iter(0..205));
    assert_eq!(count_public_key_messages(&messages), ONE_HYBRID_BATCH);
}

#[test]
fn one_member_requires_it_for_every_pair_of_a_group() {
    let sets = [0..30, 10..40, 20..50].map(create_numbered_set);
    for (operation, expected, peer_counts) in
        [(Operation::Union, 0..50, [2, 2, 2]), (Operation::Intersect, 20..30, [2, 1, 1])]
    {
        let [default, required] = [false, true].map(|is_required| {
            let jobs = [0, 1, 2].map(|index| {
                let post_quantum = is_required && index == 2;
                let options = GroupOptions { post_quantum, ..GroupOptions::default() };
                GroupJob::new(operation, &sets[index], options).unwrap()
            });
            let outcomes = multiparty::run_locally(&jobs.each_ref()).into_iter();
            Vec::from_iter(outcomes.map(Result::unwrap).map(|outcome| {
                let (items, report) = (outcome.all.load().unwrap().items, outcome.summary.report);
                assert_eq!(get_numbers(&items), Vec::from_iter(expected.clone()));
                assert_eq!(report.post_quantum, Some(is_required));
                (report.bytes_sent.unwrap() + report.bytes_received.unwrap()) as f64
            }))
        });
        let batch_bytes = veilset::blocks::ot::HYBRID_EXTRA_BYTES as f64;
        let count_batches = |index: usize| (required[index] - default[index]) / batch_bytes;
        assert_eq!([0, 1, 2].map(|index| count_batches(index).round() as usize), peer_counts);
    }
}
