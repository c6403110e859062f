//! What `auto` picks.

use veilset::blocks::OptimizationGoal;
use veilset::{Job, Operation, Options, Plan, Recipient, Security};

use crate::support::*;

fn select_plan(
    operation: Operation,
    result: Recipient,
    [own, peer]: [usize; 2],
    bandwidth: &str,
) -> Plan {
    let options = Options {
        pad_to: Some(own),
        bandwidth: bandwidth.parse().unwrap(),
        // With less, padding to 2^24 would ask for shards, which the other side cannot foresee.
        memory: Some(16 << 30),
        ..Options::new(result)
    };
    Job::validate(operation, &create_numbered_set([]), options).unwrap().plan(peer)
}

#[test]
fn both_sides_pick_the_same_all_or_nothing_protocol() {
    let sizes = [0, 16, 1000, 1 << 20, 1 << 24];
    for (receiver, sender) in sizes.into_iter().flat_map(|a| sizes.map(|b| (a, b))) {
        for (operation, bandwidth) in [(Operation::Union, "1mbit"), (Operation::Intersect, "1gbit")]
        {
            let ours = select_plan(operation, Recipient::Me, [receiver, sender], bandwidth);
            let theirs = select_plan(operation, Recipient::Peer, [sender, receiver], bandwidth);
            assert!(ours.protocol.is_all_or_nothing());
            assert_eq!(
                (ours.protocol, ours.goal, ours.shard_count),
                (theirs.protocol, theirs.goal, theirs.shard_count)
            );
        }
    }
}

#[test]
fn the_choice_follows_the_sizes_and_the_link() {
    for (operation, sender, bandwidth, protocol, goal) in [
        (Operation::Union, 1 << 20, "1gbit", "bitshuffle", OptimizationGoal::Time),
        (Operation::Union, 1 << 20, "20mbit", "bitshuffle", OptimizationGoal::Bytes),
        (Operation::Intersect, 1 << 20, "1gbit", "vole", OptimizationGoal::Time),
        (Operation::Union, 1 << 10, "1gbit", "bitshuffle", OptimizationGoal::Time),
        (Operation::Union, 1 << 10, "10mbit", "mcrg-fhe", OptimizationGoal::Time),
    ] {
        let plan = select_plan(operation, Recipient::Me, [1 << 20, sender], bandwidth);
        assert_eq!((plan.protocol.name(), plan.goal), (protocol, goal));
    }
}

#[test]
fn a_long_round_trip_selects_fewer_rounds() {
    let set = create_numbered_set(0..1000);
    let plan_with = |milliseconds| {
        let options = Options {
            bandwidth: "1mbit".parse().unwrap(),
            round_trip: Some(std::time::Duration::from_millis(milliseconds)),
            protocol: Some("bitshuffle".parse().unwrap()),
            ..Options::new(Recipient::Peer)
        };
        veilset::Job::validate(Operation::Union, &set, options).unwrap().plan(1000).goal
    };
    assert_eq!([1, 1000].map(plan_with), [OptimizationGoal::Bytes, OptimizationGoal::Time]);
}

#[test]
fn auto_adds_malicious_security_only_where_it_is_cheap_and_possible() {
    let select_security = |result, item_count, round_trip_milliseconds, protocol: &str| {
        let options = Options {
            pad_to: Some(item_count),
            bandwidth: "10gbit".parse().unwrap(),
            round_trip: Some(std::time::Duration::from_millis(round_trip_milliseconds)),
            protocol: protocol.parse().ok(),
            memory: Some(16 << 30),
            ..Options::new(result)
        };
        let spec = Job::validate(Operation::Intersect, &create_numbered_set([]), options);
        spec.unwrap().plan(item_count).security
    };
    assert_eq!(select_security(Recipient::Me, 1 << 24, 1, "auto"), Security::Malicious);
    for security in [
        select_security(Recipient::Me, 1 << 20, 1, "auto"),
        select_security(Recipient::Me, 1 << 24, 200, "auto"),
        select_security(Recipient::Me, 1 << 24, 1, "vole"),
        select_security(Recipient::Both, 1 << 24, 1, "auto"),
    ] {
        assert_eq!(security, Security::SemiHonest);
    }
}

#[test]
fn the_predicted_traffic_is_near_the_real() {
    let sets = create_overlapping_ranges(60_000, 50_000).map(create_numbered_set);
    for operation in [Operation::Union, Operation::Intersect, Operation::Count] {
        let jobs = create_jobs(operation, [&sets[0], &sets[1]], &Options::new(Recipient::Me));
        let real: usize = record_messages(&jobs).1.iter().flatten().map(Vec::len).sum();
        let ratio = jobs[0].spec().plan(sets[1].len()).cost.bytes / real as f64;
        assert!((0.75..1.33).contains(&ratio), "{operation}: {ratio}");
    }
}
