//! Every protocol of the registry against plain set arithmetic.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rand::prelude::*;
use veilset::blocks::hashing::TableLayout;
use veilset::blocks::{OptimizationGoal, Party};
use veilset::channel::Channel;
use veilset::lists::{ItemSet, Kind};
use veilset::{Job, Operation, OperationOutput, Options, Protocol, Recipient, Shares};

use crate::support::*;

fn derive_value(number: usize) -> i64 {
    (number as i64 % 7 - 3) * 1_000_000_007
}

fn recombine_shares(shares: [&Shares; 2]) -> BTreeMap<Vec<u8>, i64> {
    assert_eq!(shares[0].rows().len(), shares[1].rows().len());
    let mut members = BTreeMap::new();
    for (a, b) in shares[0].rows().zip(shares[1].rows()) {
        let item: Vec<u8> = a.item.iter().zip(b.item).map(|(a, b)| a ^ b).collect();
        let (length, value) = ((a.length ^ b.length) as usize, (a.value ^ b.value) as i64);
        assert!(item[length..].iter().all(|&byte| byte == 0));
        if a.member ^ b.member {
            assert_eq!(members.insert(item[..length].to_vec(), value), None);
        } else {
            assert_eq!((length, value), (0, 0));
        }
    }
    members
}

/// Runs one operation. The second side has the values, and `options` are the first side's.
pub fn assert_exact_result(operation: Operation, options: &Options, ranges: [Range<usize>; 2]) {
    let context = format!("{operation} of {ranges:?} with {options:?}");
    let sets = ranges.clone().map(create_numbered_set);
    let values: Vec<i64> = ranges[1].clone().map(derive_value).collect();
    let jobs = create_jobs_with_values(operation, [&sets[0], &sets[1]], &values, options);
    let outputs = run_for_outputs(&jobs);

    let plain = ranges.clone().map(BTreeSet::from_iter);
    let (union, shared) =
        (Vec::from_iter(&plain[0] | &plain[1]), Vec::from_iter(&plain[0] & &plain[1]));
    for (side, output) in outputs.iter().enumerate() {
        let left_out = options.result == [Recipient::Peer, Recipient::Me][side];
        assert_eq!(matches!(output, OperationOutput::Nothing), left_out, "{context}");
        match (operation, output, &outputs[1 - side]) {
            (_, OperationOutput::Nothing, _) => {}
            (Operation::Union, OperationOutput::Union(output), _) => {
                assert!(get_numbers(&output.all) == union, "{context}");
                assert!(
                    get_numbers(&output.added) == Vec::from_iter(&plain[1 - side] - &plain[side]),
                    "{context}"
                );
            }
            (Operation::Intersect, OperationOutput::Intersection(output), _) => {
                assert!(get_numbers(output) == shared, "{context}")
            }
            (Operation::Count, OperationOutput::Count(count), _) => {
                assert_eq!(*count, shared.len() as u64, "{context}")
            }
            (Operation::Sum, OperationOutput::Sum { count, sum }, _) => {
                let expected =
                    (shared.len() as u64, shared.iter().copied().map(derive_value).sum());
                assert_eq!((*count, *sum), expected, "{context}");
            }
            (Operation::Shares, OperationOutput::Shares(own), OperationOutput::Shares(other)) => {
                let expected = shared
                    .iter()
                    .map(|&number| ((number as u128).to_be_bytes().to_vec(), derive_value(number)));
                assert!(recombine_shares([own, other]) == expected.collect(), "{context}");
            }
            (Operation::Id, OperationOutput::Ids(own), OperationOutput::Ids(other)) => {
                assert!(own.ids == other.ids && own.ids.len() == union.len(), "{context}");
                let rows = own.own.iter().zip(&other.own).map(|(own, other)| {
                    let own = own.map(|position| ranges[side].start + position);
                    let other = other.map(|position| ranges[1 - side].start + position);
                    assert_eq!(
                        own.is_some() && other.is_some(),
                        shared.binary_search(&own.or(other).unwrap()).is_ok()
                    );
                    assert_eq!(own.or(other), other.or(own), "{context}");
                    own.or(other).unwrap()
                });
                assert!(Vec::from_iter(BTreeSet::from_iter(rows)) == union, "{context}");
            }
            _ => panic!("the outputs do not match the operation: {context}"),
        }
    }
}

pub fn get_default_recipient(operation: Operation) -> Recipient {
    if matches!(operation, Operation::Shares | Operation::Id) {
        Recipient::Both
    } else {
        Recipient::Me
    }
}

/// Each protocol with the first operation that it serves, which is the union if it can be.
fn list_main_jobs() -> impl Iterator<Item = (Operation, Options)> {
    Protocol::all().map(|protocol| {
        let operation =
            Operation::ALL.iter().copied().find(|&operation| operation.supports_protocol(protocol));
        (operation.unwrap(), create_options(protocol, Recipient::Me))
    })
}

#[test]
fn ten_thousand_against_ten_thousand() {
    for (operation, options) in list_main_jobs() {
        assert_exact_result(operation, &options, [1..10_001, 5001..15_001]);
    }
}

#[test]
fn every_pairing_of_small_sizes() {
    let sizes = [0, 1, 2, 127, 128, 129, 257];
    for (operation, options) in list_main_jobs() {
        for (receiver, sender) in sizes.into_iter().flat_map(|a| sizes.map(|b| (a, b))) {
            assert_exact_result(operation, &options, create_overlapping_ranges(receiver, sender));
        }
    }
}

#[test]
fn a_long_list_against_a_short_one_in_both_roles() {
    for (operation, options) in list_main_jobs() {
        assert_exact_result(operation, &options, create_overlapping_ranges(34_567, 397));
        assert_exact_result(operation, &options, create_overlapping_ranges(397, 34_567));
    }
}

#[test]
fn equal_and_disjoint_sets() {
    for (operation, options) in list_main_jobs() {
        assert_exact_result(operation, &options, [0..300, 0..300]);
        assert_exact_result(operation, &options, [0..300, 300..600]);
    }
}

#[test]
fn hundreds_of_small_runs_are_exact() {
    let mut rng = StdRng::seed_from_u64(1);
    let operations = Operation::ALL.iter().copied().cycle();
    for operation in operations.take(600) {
        let options = Options {
            threads: 1.try_into().ok(),
            ..Options::new(get_default_recipient(operation))
        };
        let ranges = [(); 2].map(|()| {
            let start = rng.random_range(0..10);
            start..start + rng.random_range(0..20)
        });
        assert_exact_result(operation, &options, ranges);
    }
}

#[test]
fn every_operation_on_every_protocol_for_every_recipient() {
    for &operation in Operation::ALL {
        for protocol in list_protocols_for(operation) {
            let usual = create_options(protocol, get_default_recipient(operation));
            for (receiver, sender) in [(4096, 1024), (0, 3), (1, 0), (65, 333)] {
                assert_exact_result(operation, &usual, create_overlapping_ranges(receiver, sender));
            }
            if usual.result == Recipient::Me {
                assert_exact_result(
                    operation,
                    &create_options(protocol, Recipient::Both),
                    create_overlapping_ranges(50, 71),
                );
                if operation != Operation::Sum || protocol.is_all_or_nothing() {
                    assert_exact_result(
                        operation,
                        &create_options(protocol, Recipient::Peer),
                        create_overlapping_ranges(50, 71),
                    );
                }
            }
        }
    }
}

#[test]
fn padding_never_reaches_a_result() {
    for &operation in Operation::ALL {
        for protocol in
            list_protocols_for(operation).filter(|protocol| protocol.is_all_or_nothing())
        {
            let options =
                Options { pad_to: Some(500), ..create_options(protocol, Recipient::Both) };
            assert_exact_result(operation, &options, create_overlapping_ranges(40, 7));
        }
    }
}

#[test]
fn both_goals_and_several_buckets_serve_every_operation() {
    let (mut channel, _peer) = Channel::pair();
    let party = &mut Party::new(&mut channel, [0; 32], OptimizationGoal::Time).unwrap();
    assert!(TableLayout::new(party, 70_001, 50_000).bucket_count > 1);
    for &operation in Operation::ALL {
        for (bandwidth, size, goal) in [
            ("1kbit", 300, OptimizationGoal::Bytes),
            ("1mbit", 70_001, OptimizationGoal::Bytes),
            ("10gbit", 70_001, OptimizationGoal::Time),
        ] {
            let options = Options {
                bandwidth: bandwidth.parse().unwrap(),
                protocol: Some("bitshuffle".parse().unwrap()),
                ..Options::new(get_default_recipient(operation))
            };
            let ranges = create_overlapping_ranges(50_000.min(size), size);
            let set = create_numbered_set(ranges[0].clone());
            assert_eq!(
                Job::validate(operation, &set, options.clone()).unwrap().plan(size).goal,
                goal
            );
            assert_exact_result(operation, &options, ranges);
        }
    }
}

#[test]
fn a_pipeline_with_both_kinds_of_gate_is_exact() {
    let ranges = create_overlapping_ranges(5000, 140_000);
    let set = create_numbered_set(ranges[0].clone());
    // The bandwidth at which the processor and the link are balanced depends on the processor.
    let candidates = (1..100).map(|step| Options {
        bandwidth: format!("{}mbit", 5 * step).parse().unwrap(),
        round_trip: Some(std::time::Duration::from_millis(1)),
        protocol: Some("bitshuffle".parse().unwrap()),
        ..Options::new(Recipient::Me)
    });
    let mut balanced = candidates.filter(|options| {
        let plan = Job::validate(Operation::Union, &set, options.clone()).unwrap().plan(140_000);
        plan.goal == OptimizationGoal::Balanced
    });
    assert_exact_result(Operation::Union, &balanced.next().unwrap(), ranges);
}

#[test]
fn items_of_any_length_arrive_whole() {
    let text = |lengths: &mut dyn Iterator<Item = usize>| {
        let entry = |len: usize| {
            (0..len).map(|i| char::from(b'a' + ((i * len) % 26) as u8)).collect::<String>()
        };
        ItemSet::parse(Kind::Text, lengths.map(entry)).unwrap()
    };
    let longest = Kind::Text.width().max();
    let sets = [text(&mut (1..60).step_by(2)), text(&mut (1..120).chain([longest]))];
    for protocol in list_protocols_for(Operation::Union) {
        for output in run_for_outputs(&create_jobs(
            Operation::Union,
            [&sets[0], &sets[1]],
            &create_options(protocol, Recipient::Both),
        )) {
            assert!(matches!(output, OperationOutput::Union(union) if union.all == sets[1]));
        }
        let [output, _] = run_for_outputs(&create_jobs(
            Operation::Union,
            [&sets[0], &sets[1]],
            &create_options(protocol, Recipient::Me),
        ));
        assert!(matches!(output, OperationOutput::Union(union) if union.all == sets[1]));
    }

    let padded = Options { pad_to: Some(700), ..Options::new(Recipient::Both) };
    for output in run_for_outputs(&create_jobs(Operation::Union, [&sets[0], &sets[1]], &padded)) {
        assert!(matches!(output, OperationOutput::Union(union) if union.all == sets[1]));
    }

    let short = text(&mut (1..40));
    let [OperationOutput::Shares(a), OperationOutput::Shares(b)] = run_for_outputs(&create_jobs(
        Operation::Shares,
        [&sets[0], &short],
        &Options::new(Recipient::Both),
    )) else {
        panic!("both sides get shares")
    };
    assert!(recombine_shares([&a, &b]).keys().eq(sets[0].intersection(&short).iter()));
}

#[test]
fn the_two_sides_need_not_have_the_same_threads() {
    let sets = create_overlapping_ranges(40_000, 40_000).map(create_numbered_set);
    let job = |set, result, threads: usize| {
        Job::new(
            Operation::Count,
            set,
            Options { threads: threads.try_into().ok(), ..Options::new(result) },
        )
        .unwrap()
    };
    let [output, _] =
        run_for_outputs(&[job(&sets[0], Recipient::Me, 1), job(&sets[1], Recipient::Peer, 5)]);
    assert!(matches!(output, OperationOutput::Count(20_000)));
}
