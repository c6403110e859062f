//! Records with several keys, several values or groups, against a plain join.

use std::collections::{BTreeMap, BTreeSet};

use rand::prelude::*;
use veilset::lists::{ItemSet, Kind, RecordKeys, RecordSet, RecordSetBuilder};
use veilset::{Error, GroupTotals, Job, Mismatch, Operation, OperationOutput, Options, Recipient};

use crate::support::*;

#[derive(Clone)]
struct Row {
    /// An email and a text, either of which may be empty.
    keys: [String; 2],
    values: [i64; 3],
    label: String,
}

fn generate_rows(rng: &mut StdRng, row_count: usize, group_count: usize) -> Vec<Row> {
    let mut generate_row = |_| {
        // Both columns draw from the same strings, which must not match across kinds.
        let keys = [(); 2].map(|()| match rng.random_range(0..5) {
            0 => String::new(),
            _ => format!("{}@a.example", rng.random_range(0..row_count + 1)),
        });
        let values = [(); 3].map(|()| rng.random_range(-1 << 40..1 << 40));
        Row { keys, values, label: "é".repeat(rng.random_range(0..group_count)) }
    };
    (0..row_count).map(&mut generate_row).collect()
}

fn build_records(
    rows: &[Row],
    key_count: usize,
    value_count: usize,
    is_grouped: bool,
) -> (RecordSet, Vec<usize>) {
    let layout = if key_count == 1 {
        RecordKeys::Single(Kind::Email.into())
    } else {
        RecordKeys::Any(vec![Kind::Email, Kind::Text])
    };
    let mut builder = RecordSetBuilder::new(layout, value_count, is_grouped).unwrap();
    for row in rows {
        let keys = row.keys.each_ref().map(String::as_bytes);
        builder.push_row(&keys[..key_count], &row.values[..value_count], &row.label).unwrap();
    }
    builder.finish().unwrap()
}

fn is_match(row: &Row, others: &[Row], key_count: usize) -> bool {
    (0..key_count).any(|column| {
        !row.keys[column].is_empty()
            && others.iter().any(|other| other.keys[column] == row.keys[column])
    })
}

fn join_rows(
    rows: &[Row],
    others: &[Row],
    key_count: usize,
    value_count: usize,
    is_grouped: bool,
) -> Vec<GroupTotals> {
    let mut groups = BTreeMap::<_, (BTreeSet<_>, Vec<i64>)>::new();
    for row in rows {
        let (keys, sums) = groups
            .entry(is_grouped.then(|| row.label.clone()))
            .or_insert_with(|| (BTreeSet::new(), vec![0; value_count]));
        if is_match(row, others, key_count) {
            keys.insert(&row.keys[..key_count]);
            sums.iter_mut().zip(row.values).for_each(|(sum, value)| *sum += value);
        }
    }
    groups
        .into_iter()
        .map(|(label, (keys, sums))| GroupTotals { label, count: keys.len() as u64, sums })
        .collect()
}

#[test]
fn sums_agree_with_a_join_for_every_shape_and_recipient() {
    let mut rng = StdRng::seed_from_u64(1);
    for (key_count, value_count, is_grouped) in
        [(1, 3, false), (1, 1, true), (2, 2, false), (2, 3, true)]
    {
        for (row_count, result, pad_to, min_overlap) in [
            (1, Recipient::Me, None, 0),
            (700, Recipient::Both, None, 35),
            (300, Recipient::Peer, Some(999), 14),
            (90, Recipient::Me, None, 0),
        ] {
            let [rows, others] = [(); 2].map(|()| generate_rows(&mut rng, row_count, 9));
            let (records, peer_records) = (
                build_records(&rows, key_count, value_count, is_grouped).0,
                build_records(&others, 2, 0, false).0,
            );
            let emails = ItemSet::parse(
                Kind::Email,
                others.iter().map(|row| &row.keys[0]).filter(|key| !key.is_empty()),
            )
            .unwrap();
            let options = Options {
                pad_to,
                min_overlap: Some(min_overlap),
                decimals: 2,
                ..Options::new(result)
            };
            let peer_options = Options { pad_to, ..Options::new(result.to_peer_value()) };
            let peer = match key_count {
                1 => Job::new(Operation::Sum, &emails, peer_options),
                _ => Job::with_records(Operation::Sum, &peer_records, peer_options),
            };
            let outputs = run_for_outputs(&[
                Job::with_records(Operation::Sum, &records, options).unwrap(),
                peer.unwrap(),
            ]);

            let mut expected = join_rows(&rows, &others, key_count, value_count, is_grouped);
            expected.retain(|group| group.count >= min_overlap as u64);
            for (output, is_left_out) in
                outputs.into_iter().zip([result == Recipient::Peer, result == Recipient::Me])
            {
                match output {
                    OperationOutput::Totals(totals) if !is_left_out => {
                        assert_eq!((totals.decimals, &totals.groups), (2, &expected))
                    }
                    output => assert!(is_left_out && matches!(output, OperationOutput::Nothing)),
                }
            }
        }
    }
}

#[test]
fn each_recipient_learns_which_of_its_own_records_match() {
    let mut rng = StdRng::seed_from_u64(2);
    for (row_counts, result) in [
        ([0, 5], Recipient::Both),
        ([400, 250], Recipient::Both),
        ([200, 300], Recipient::Me),
        ([3, 0], Recipient::Me),
    ] {
        let rows = row_counts.map(|row_count| generate_rows(&mut rng, row_count, 1));
        let records = rows.each_ref().map(|rows| build_records(rows, 2, 0, false));
        for operation in [Operation::Intersect, Operation::Count] {
            let jobs = [(0, result), (1, result.to_peer_value())].map(|(party, result)| {
                Job::with_records(operation, &records[party].0, Options::new(result)).unwrap()
            });
            for (party, output) in run_for_outputs(&jobs).into_iter().enumerate() {
                let matching = rows[party]
                    .iter()
                    .zip(&records[party].1)
                    .filter(|(row, _)| is_match(row, &rows[1 - party], 2));
                let expected =
                    Vec::from_iter(BTreeSet::from_iter(matching.map(|(_, &record)| record)));
                match (operation, output) {
                    (Operation::Intersect, OperationOutput::MatchingRecords(indices)) => {
                        assert_eq!(indices, expected)
                    }
                    (Operation::Count, OperationOutput::Count(count)) => {
                        assert_eq!(count, expected.len() as u64)
                    }
                    (_, output) => assert!(
                        party == 1
                            && result == Recipient::Me
                            && matches!(output, OperationOutput::Nothing)
                    ),
                }
            }
        }
    }
}

fn create_rows(labels: impl IntoIterator<Item = &'static str>) -> Vec<Row> {
    let create_row = |(index, label): (usize, &str)| Row {
        keys: [format!("{index}@a.example"), String::new()],
        values: [1; 3],
        label: label.into(),
    };
    labels.into_iter().enumerate().map(create_row).collect()
}

#[test]
fn messages_show_neither_group_sizes_nor_withheld_labels() {
    let emails =
        ItemSet::parse(Kind::Email, (0..40).map(|index| format!("{index}@a.example"))).unwrap();
    let [even, uneven] = [20, 31].map(|large_count| {
        let rows = create_rows(
            (0..40).map(|index| if index < large_count { "large" } else { "withheld label" }),
        );
        let records = build_records(&rows, 1, 1, true).0;
        let jobs = [
            Job::new(Operation::Sum, &emails, Options::new(Recipient::Me)).unwrap(),
            Job::with_records(Operation::Sum, &records, Options::new(Recipient::Peer)).unwrap(),
        ];
        let ([receiver, _], messages) = record_messages(&jobs);
        let OperationOutput::Totals(totals) = receiver.output else { panic!("totals") };
        assert_eq!(totals.groups.len(), if large_count == 20 { 2 } else { 1 });
        assert!(!messages[1].concat().windows(8).any(|window| window == b"withheld"));
        messages.map(|messages| Vec::from_iter(messages.iter().map(Vec::len)))
    });
    assert_eq!(even, uneven);
}

#[test]
fn a_run_stops_if_no_group_passes_and_repeats_do_not_count() {
    let mut rows = create_rows((0..18).map(|index| ["a", "b"][index % 2]));
    rows.extend(rows.clone());
    let (records, peer_records) =
        (build_records(&rows, 2, 1, true).0, build_records(&rows, 2, 0, false).0);
    let peer =
        Job::with_records(Operation::Sum, &peer_records, Options::new(Recipient::Me)).unwrap();
    for (min_overlap, is_released) in [(Some(9), true), (None, false)] {
        let job = Job::with_records(
            Operation::Sum,
            &records,
            Options { min_overlap, ..Options::new(Recipient::Peer) },
        )
        .unwrap();
        for outcome in veilset::run_locally([&peer, &job]) {
            assert_eq!(
                outcome.err().map(|failure| failure.error.exit_status()),
                (!is_released).then_some(5)
            );
        }
    }
}

#[test]
fn one_key_in_many_records_does_not_meet_min_overlap() {
    let create_records = |email_count: usize, text: &str, value_count| {
        let create_row = |index: usize| Row {
            keys: [format!("{}@a.example", index % email_count), format!("{text} {index}")],
            values: [1; 3],
            label: String::new(),
        };
        build_records(&Vec::from_iter((0..12).map(create_row)), 2, value_count, false).0
    };
    let peer_records = create_records(12, "shared", 0);
    let peer_options = Options { min_overlap: Some(10), ..Options::new(Recipient::Peer) };
    // In the last case, more keys are shared than either side has records.
    for (email_count, text, is_released) in
        [(9, "own", false), (10, "own", true), (12, "shared", true)]
    {
        for operation in [Operation::Intersect, Operation::Count, Operation::Sum] {
            let records =
                create_records(email_count, text, usize::from(operation == Operation::Sum));
            let options = Options { min_overlap: Some(0), ..Options::new(Recipient::Me) };
            let job = Job::with_records(operation, &records, options).unwrap();
            let peer = Job::with_records(operation, &peer_records, peer_options.clone()).unwrap();
            for outcome in veilset::run_locally([&job, &peer]) {
                let exit_status = outcome.err().map(|failure| failure.error.exit_status());
                assert_eq!(
                    exit_status,
                    (!is_released).then_some(5),
                    "{operation} of {email_count}"
                );
            }
        }
    }
}

#[test]
fn both_sides_must_match_by_the_same_kinds() {
    let (records, items) =
        (build_records(&create_rows(["a"]), 2, 0, false).0, parse_set(Kind::Text, &["a"]));
    let first = Job::with_records(Operation::Count, &records, Options::new(Recipient::Me)).unwrap();
    let second = Job::new(Operation::Count, &items, Options::new(Recipient::Peer)).unwrap();
    for error in veilset::run_locally([&first, &second]).map(|outcome| outcome.unwrap_err().error) {
        assert!(
            matches!(error, Error::Mismatch(Mismatch::Setting { .. }))
                && error.to_string().contains("match_any"),
            "{error}"
        );
    }
    assert!(Job::with_records(Operation::Union, &records, Options::new(Recipient::Me)).is_err());
}
