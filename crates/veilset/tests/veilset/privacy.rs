//! What the messages show. A right result says nothing about that.

use std::collections::HashSet;

use veilset::channel::InterceptAction;
use veilset::lists::{ItemSet, Kind};
use veilset::{Job, Operation, OperationOutput, Options, Protocol, Recipient};
use veilset_blocks::curve::Points;

use crate::support::*;

/// The size of each message, and each side's report without its times.
fn record_view(jobs: &[Job; 2]) -> ([Vec<usize>; 2], [String; 2]) {
    let (outcomes, messages) = record_messages(jobs);
    let reports = outcomes.map(|outcome| {
        let mut report = outcome.summary.report;
        report.seconds = None;
        report.phases.iter_mut().for_each(|phase| phase.seconds = 0.0);
        format!("{report:?}")
    });
    (messages.map(|side| side.iter().map(Vec::len).collect()), reports)
}

#[test]
fn sizes_and_reports_depend_on_neither_the_overlap_nor_the_lengths() {
    let long = "b".repeat(200);
    let ours = parse_set(Kind::Text, &["a", &long, "x", "y"]);
    let theirs = [["a", "c", "d"], [&long, "c", "d"], ["a", &long, "x"], ["e", "f", "g"]]
        .map(|list| parse_set(Kind::Text, &list));
    for &operation in Operation::ALL {
        for protocol in list_protocols_for(operation) {
            let options = create_options(protocol, Recipient::Both);
            let views = theirs.each_ref().map(|theirs| {
                record_view(&create_jobs_with_values(
                    operation,
                    [&ours, theirs],
                    &[1, -2, 1 << 40],
                    &options,
                ))
            });
            assert!(views.iter().all(|view| *view == views[0]), "{operation} on {protocol}");
        }
    }
}

#[test]
fn covering_hides_families_nesting_and_shared_prefixes() {
    let lists = [
        ["10.0.0.1", "10.0.0.2", "10.0.0.3"],
        ["10.0.0.0/8", "10.1.0.0/16", "10.1.1.1"],
        ["2001:db8::1", "3fff::/20", "192.0.2.1"],
    ];
    let sets = lists.map(|list| parse_set(Kind::Cidr, &list));
    let views = [(0, 1), (1, 2), (2, 0), (1, 1)].map(|(a, b)| {
        record_view(&create_jobs(
            Operation::Union,
            [&sets[a], &sets[b]],
            &Options::new(Recipient::Me),
        ))
    });
    assert!(views.iter().all(|view| *view == views[0]));
}

#[test]
fn padding_hides_the_size() {
    let options = Options { pad_to: Some(300), ..Options::new(Recipient::Both) };
    for &operation in Operation::ALL {
        let [few, many] = [3, 299].map(|size| {
            let sets = create_overlapping_ranges(size, size).map(create_numbered_set);
            let jobs =
                create_jobs_with_values(operation, [&sets[0], &sets[1]], &[7; 300], &options);
            let mut sizes = record_view(&jobs).0;
            // With equal bounds, the nonces decide which party is the sender.
            sizes.iter_mut().for_each(|sizes| sizes[0] = 0);
            sizes.sort();
            sizes
        });
        assert_eq!(few, many, "{operation}");
    }
}

#[test]
fn two_runs_on_the_same_lists_share_no_key_and_show_no_item() {
    let sets = create_overlapping_ranges(200, 200)
        .map(|range| create_numbered_set(range.map(|number| number * 0x0101_0101_0101)));
    for protocol in Protocol::all() {
        let operation = if Operation::Union.supports_protocol(protocol) {
            Operation::Union
        } else {
            Operation::Intersect
        };
        let jobs =
            create_jobs(operation, [&sets[0], &sets[1]], &create_options(protocol, Recipient::Me));
        let mut seen: HashSet<Vec<u8>> =
            sets.iter().flat_map(|set| set.iter().map(<[u8]>::to_vec)).collect();
        seen.remove(&vec![0; 16]);
        for messages in [record_messages(&jobs).1, record_messages(&jobs).1] {
            let pieces = messages
                .iter()
                .flat_map(|side| &side[count_handshake_messages(side)..])
                .flat_map(|message| message.as_chunks::<16>().0);
            let pieces: HashSet<Vec<u8>> = pieces.map(|piece| piece.to_vec()).collect();
            // The end of a message may be a few bits and zeros.
            let repeats = pieces.intersection(&seen).filter(|piece| piece[8..] != [0; 8]);
            assert_eq!(repeats.count(), 0, "{protocol}");
            seen.extend(pieces);
        }
    }
}

#[test]
fn a_cut_at_any_message_leaves_the_receiver_nothing_and_the_sender_knows_if_it_released() {
    let sets = create_overlapping_ranges(40, 30).map(create_numbered_set);
    for operation in [Operation::Union, Operation::Intersect, Operation::Count] {
        let jobs = create_jobs(operation, [&sets[0], &sets[1]], &Options::new(Recipient::Me));
        let sent = record_messages(&jobs).1;
        assert_eq!(sent[1].last().unwrap().len(), 16, "the last message is short");
        for (side, number) in
            (0..2).flat_map(|side| (0..sent[side].len()).map(move |number| (side, number)))
        {
            let [receiver, sender] =
                run_changing_message(&jobs, (side, number), |_| InterceptAction::Disconnect);
            assert_eq!(receiver.unwrap_err().error.exit_status(), 3);
            let report = sender.map_or_else(|failure| *failure.report, |done| done.summary.report);
            let released = report.released;
            // A send after a cut fails, so the sender comes to its last only if the cut is there or just before.
            assert_eq!(
                released,
                side == 1 && number + 2 >= sent[1].len(),
                "{operation}, cut at {side}/{number}"
            );
            assert_eq!(report.disclosed.len() > 2, released);
        }
    }
}

/// The receiver's own code, given all but the right key, does the same whatever the overlap.
#[test]
fn without_the_release_key_members_and_non_members_look_alike() {
    let ours = create_numbered_set(0..2000);
    for theirs in [create_numbered_set(0..2000), create_numbered_set(2000..4000)] {
        let jobs = create_jobs(Operation::Union, [&ours, &theirs], &Options::new(Recipient::Me));
        let last = record_messages(&jobs).1[1].len() - 1;
        let [receiver, _] = run_changing_message(&jobs, (1, last), |key| {
            key[0] ^= 1;
            InterceptAction::Deliver
        });
        let OperationOutput::Union(union) = receiver.unwrap().output else { panic!("a union") };
        assert!((850..1150).contains(&union.added.len()), "half of the slots seem to open");
        assert_eq!(union.added.intersection(&theirs), ItemSet::empty(Kind::Md5));
    }
}

/// Row numbers of shares are slot numbers, so they show what the receiver of a union could see.
#[test]
fn the_senders_items_lie_in_random_slots() {
    let (ours, theirs) = (create_numbered_set(0..100), create_numbered_set(0..64));
    for protocol in list_protocols_for(Operation::Shares) {
        let orders = [(); 2].map(|()| {
            let [OperationOutput::Shares(a), OperationOutput::Shares(b)] =
                run_for_outputs(&create_jobs(
                    Operation::Shares,
                    [&ours, &theirs],
                    &create_options(protocol, Recipient::Both),
                ))
            else {
                panic!("both sides get shares")
            };
            a.rows().zip(b.rows()).map(|(a, b)| a.item[15] ^ b.item[15]).collect::<Vec<_>>()
        });
        assert_eq!(orders[0].len(), 64, "{protocol} shows no empty bin");
        assert!(!orders[0].is_sorted() && orders[0] != orders[1], "{protocol}");
    }
}

/// Unsealed tags would tell the receiver which of its pads are right, and so the size of the overlap.
#[test]
fn without_the_release_key_no_pad_of_ecrg_is_recognised() {
    let sets = create_overlapping_ranges(200, 200).map(create_numbered_set);
    let options = create_options("ecrg".parse().unwrap(), Recipient::Me);
    for operation in [Operation::Union, Operation::Intersect, Operation::Count] {
        let jobs = create_jobs(operation, [&sets[0], &sets[1]], &options);
        let last = record_messages(&jobs).1[1].len() - 1;
        let [receiver, _] = run_changing_message(&jobs, (1, last), |key| {
            assert_eq!(key.len(), 16);
            key[0] ^= 1;
            InterceptAction::Deliver
        });
        match receiver.unwrap().output {
            OperationOutput::Union(union) => assert!(union.added.is_empty()),
            OperationOutput::Intersection(shared) => assert!(shared.is_empty()),
            output => assert!(matches!(output, OperationOutput::Count(0))),
        }
    }
}

/// A dummy that opened would be an item of zeros, and the receiver could count the sender's padding.
#[test]
fn no_dummy_of_ecrg_opens() {
    let options =
        Options { pad_to: Some(300), ..create_options("ecrg".parse().unwrap(), Recipient::Me) };
    let (ours, theirs) = (create_numbered_set(1..10), create_numbered_set(5..12));
    let [output, _] = run_for_outputs(&create_jobs(Operation::Union, [&ours, &theirs], &options));
    assert!(
        matches!(output, OperationOutput::Union(union) if get_numbers(&union.added) == [10, 11])
    );
}

/// Random bytes are a point one time in 16, so a message that is all points in several runs is meant so.
#[test]
fn every_message_of_points_is_validated() {
    let sets = create_overlapping_ranges(8, 8).map(create_numbered_set);
    let are_points = |message: &[u8]| match message.as_chunks() {
        (points @ [_, ..], []) => Points::decode(points).is_ok(),
        _ => false,
    };
    for protocol in list_protocols_for(Operation::Union) {
        let jobs = create_jobs(
            Operation::Union,
            [&sets[0], &sets[1]],
            &create_options(protocol, Recipient::Me),
        );
        let runs = [(); 8].map(|()| record_messages(&jobs).1);
        let all =
            (0..2).flat_map(|side| (0..runs[0][side].len()).map(move |number| (side, number)));
        let with_points = Vec::from_iter(
            all.filter(|&(side, number)| runs.iter().all(|sent| are_points(&sent[side][number]))),
        );
        assert!(with_points.len() >= 2, "{protocol} has at least its base OTs");
        for (side, number) in with_points {
            let outcomes = run_changing_message(&jobs, (side, number), |points| {
                points.fill(0xff);
                InterceptAction::Deliver
            });
            let rejection = outcomes[1 - side].as_ref().err().map(ToString::to_string);
            let rejected =
                rejection.is_some_and(|rejection| rejection.contains("not a valid ristretto255"));
            assert!(rejected, "{protocol}: message {side}/{number}");
        }
    }
}
