//! What a report says was disclosed, against what the other side can work out.

use veilset::lists::Kind;
use veilset::{Job, Operation, OperationOutput, Options, Outcome, Recipient};

use crate::support::*;

fn run_for_disclosure(theirs: &Job, ours: &Job) -> (Outcome, Vec<String>) {
    let [theirs, ours] = veilset::run_locally([theirs, ours]).map(Result::unwrap);
    (theirs, ours.summary.report.disclosed)
}

#[test]
fn the_overlap_is_said_to_be_disclosed_exactly_if_the_other_side_can_compute_it() {
    let (theirs, ours) = (create_numbered_set(0..30), create_numbered_set(20..45));
    let cases = [
        (Operation::Union, Recipient::Peer),
        (Operation::Union, Recipient::Both),
        (Operation::Id, Recipient::Both),
    ];
    for (operation, result) in cases {
        // Under `both`, the larger bound makes this side the receiver.
        for pad_to in [None, Some(28), Some(64)] {
            let (outcome, disclosed) = run_for_disclosure(
                &Job::new(operation, &theirs, Options::new(result.to_peer_value())).unwrap(),
                &Job::new(operation, &ours, Options { pad_to, ..Options::new(result) }).unwrap(),
            );
            let union = match outcome.output {
                OperationOutput::Union(union) => union.all.len(),
                OperationOutput::Ids(ids) => ids.ids.len(),
                output => panic!("{output:?}"),
            };
            let is_shown = theirs.len() + outcome.summary.report.peer_items.unwrap() - union == 10;
            let claim =
                if is_shown { "and how many are shared" } else { "not how many are shared" };
            assert!(disclosed[2].contains(claim), "{operation}, {pad_to:?}: {disclosed:?}");
            assert_eq!(disclosed[1].contains("at most"), !is_shown);
        }
    }
}

#[test]
fn the_least_number_of_revealed_items_is_stated() {
    let ours = create_numbered_set(0..25);
    for (peer_count, expected) in [
        (0, "this side's whole list of 25 items"),
        (10, "(at least 15 of 25)"),
        (40, "(at least 0 of 25)"),
    ] {
        let theirs = create_numbered_set(0..peer_count);
        let [theirs, ours] =
            create_jobs(Operation::Union, [&theirs, &ours], &Options::new(Recipient::Me));
        let (_, disclosed) = run_for_disclosure(&theirs, &ours);
        assert!(disclosed[2].contains(expected), "{disclosed:?}");
        assert!(!disclosed[2].contains("not which"), "{disclosed:?}");
    }
}

#[test]
fn a_covering_union_keeps_back_what_lies_within_either_list() {
    let theirs = parse_set(Kind::Cidr, &["192.0.2.0/24"]);
    let ours = parse_set(Kind::Cidr, &["192.0.2.7", "198.51.100.0/24", "198.51.100.9"]);
    let padded = Options { pad_to: Some(8), ..Options::new(Recipient::Peer) };
    let (outcome, disclosed) = run_for_disclosure(
        &Job::new(Operation::Union, &theirs, Options::new(Recipient::Me)).unwrap(),
        &Job::new(Operation::Union, &ours, padded).unwrap(),
    );
    let OperationOutput::Union(union) = outcome.output else { panic!("a union") };
    assert_eq!(union.added.to_strings(), ["198.51.100.0/24"]);
    assert!(
        disclosed[2].ends_with("of either list (possibly all), but not how many others there are")
    );
}

#[test]
fn a_sum_can_show_the_holder_of_the_values_which_items_match() {
    let (theirs, ours) = (create_numbered_set(0..4), create_numbered_set([2]));
    let (outcome, disclosed) = run_for_disclosure(
        &Job::with_values(
            Operation::Sum,
            &theirs,
            &[1, 2, 4, 8],
            Options { min_overlap: Some(0), ..Options::new(Recipient::Me) },
        )
        .unwrap(),
        &Job::new(Operation::Sum, &ours, Options::new(Recipient::Peer)).unwrap(),
    );
    assert!(matches!(outcome.output, OperationOutput::Sum { count: 1, sum: 4 }));
    assert_eq!(disclosed[1], "that this side has 1 distinct item");
    assert!(disclosed[2].ends_with("from which it may tell which"), "{disclosed:?}");
}
