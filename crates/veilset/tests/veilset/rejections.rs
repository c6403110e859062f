//! Jobs that must not start, and peers that must get an error.

use rand::prelude::*;
use veilset::channel::{Channel, InterceptAction};
use veilset::lists::{ItemSet, Kind};
use veilset::shard::{ListSummary, ShardSession};
use veilset::{Error, Job, Operation, OperationOutput, Options, Protocol, Recipient};

use crate::support::*;

fn format_flag(name: &str, value: Option<&str>) -> String {
    format!("--{} {}", name.replace('_', "-"), value.unwrap_or_default()).trim_end().to_owned()
}

fn assert_rejected(job: Result<Job, Error>, advice: &str) {
    match job {
        Err(error @ Error::Job(_)) => {
            let message = error.format_message(format_flag);
            assert!(message.contains(advice), "{message}");
        }
        _ => panic!("a job that needs {advice:?} was accepted"),
    }
}

fn create_named_options(name: &str, result: Recipient) -> Options {
    create_options(name.parse().unwrap(), result)
}

#[test]
fn options_that_do_not_fit_are_rejected_before_connecting() {
    use {Operation::*, Recipient::*};
    let (digests, networks) = (create_numbered_set(0..2), parse_set(Kind::Cidr, &["10.0.0.0/8"]));
    let deep = parse_set(Kind::Domain, &[&("a.".repeat(17) + "example")]);
    let me = || Options::new(Me);
    for (operation, set, options, advice) in [
        (Id, &digests, me(), "--result both"),
        (Shares, &digests, Options::new(Peer), "--result both"),
        (Union, &digests, create_named_options("vole", Me), "cannot compute union"),
        (Union, &digests, Options { pad_to: Some(1), ..me() }, "less than"),
        (Union, &digests, Options { pad_to: Some(1 << 40), ..me() }, "at most"),
        (
            Union,
            &digests,
            Options { pad_to: Some(9), ..create_named_options("dh", Peer) },
            "--pad-to",
        ),
        (
            Union,
            &digests,
            Options { pad_to: Some(9), ..create_named_options("dh", Both) },
            "--pad-to",
        ),
        (Sum, &digests, create_named_options("dh", Peer), "shows the count"),
        (Union, &digests, Options { subdomains: true, ..me() }, "--kind domain"),
        (Union, &digests, Options { mean_item_bytes: Some(9), ..me() }, "one length"),
        (Count, &networks, Options { widest: Some(8), ..me() }, "--widest"),
        (Union, &networks, Options::new(Both), "only one side"),
        (Union, &networks, create_named_options("dh", Me), "cannot hide"),
        (Union, &deep, Options { subdomains: true, ..me() }, "--max-labels 32"),
    ] {
        assert_rejected(Job::new(operation, set, options), advice);
    }
    assert_rejected(Job::with_values(Count, &digests, &[1, 2], me()), "takes no values");
    assert_rejected(Job::with_values(Sum, &digests, &[1], me()), "1 values for 2 items");
    assert_rejected(Job::with_values(Sum, &digests, &[i64::MAX, 1], me()), "64-bit");
    assert_rejected(Job::with_values(Sum, &digests, &[i64::MIN, -1], me()), "64-bit");
    assert!(Job::with_values(Sum, &digests, &[i64::MIN, i64::MAX], me()).is_ok());
}

#[test]
fn a_list_of_long_items_is_rejected_with_a_value_that_works() {
    let long = ItemSet::parse(Kind::Text, (0..2000).map(|i| format!("{i:0300}"))).unwrap();
    assert_rejected(
        Job::new(Operation::Union, &long, Options::new(Recipient::Peer)),
        "--mean-item-bytes 256",
    );
    let sender = Job::new(
        Operation::Union,
        &long,
        Options { mean_item_bytes: Some(256), ..Options::new(Recipient::Peer) },
    );
    let nothing = ItemSet::empty(Kind::Text);
    let receiver = Job::new(Operation::Union, &nothing, Options::new(Recipient::Me));
    assert!(
        matches!(run_for_outputs(&[receiver.unwrap(), sender.unwrap()]), [OperationOutput::Union(union), _] if union.all == long)
    );
}

#[test]
fn both_sides_name_a_mismatch_before_any_size_is_sent() {
    use {Operation::*, Recipient::*};
    let (digests, addresses) = (create_numbered_set(0..2), parse_set(Kind::Ip, &["192.0.2.1"]));
    for (first, (operation, set, options), words) in [
        (Union, (Count, &digests, Options::new(Peer)), ["operation", "union", "count"]),
        (Union, (Union, &addresses, Options::new(Peer)), ["--kind", "md5", "ip"]),
        (Union, (Union, &digests, create_named_options("dh", Peer)), ["--protocol", "auto", "dh"]),
        (Union, (Union, &digests, Options::new(Both)), ["--result", "me", "both"]),
        (Sum, (Sum, &digests, Options::new(Peer)), ["neither", "--value-column", "sum"]),
    ] {
        let jobs = [
            Job::new(first, &digests, Options::new(Me)).unwrap(),
            Job::new(operation, set, options).unwrap(),
        ];
        let outcomes = run_intercepted(&jobs, |_, message| {
            assert_eq!(message[0], b'{', "only settings are sent");
            InterceptAction::Deliver
        });
        for error in outcomes.map(|outcome| outcome.unwrap_err().error) {
            assert!(
                matches!(&error, Error::Mismatch(_))
                    && words.iter().all(|word| error.format_message(format_flag).contains(word)),
                "{error}"
            );
        }
    }
}

#[test]
fn another_version_is_named() {
    let set = create_numbered_set(0..2);
    for setting in ["the wire version", "the normalisation version"] {
        let [receiver, _] = run_changing_message(
            &create_jobs(Operation::Union, [&set, &set], &Options::new(Recipient::Me)),
            (1, 0),
            move |hello| {
                let mut json: serde_json::Value = serde_json::from_slice(hello).unwrap();
                json["settings"][setting] = "77".into();
                *hello = json.to_string().into_bytes();
                InterceptAction::Deliver
            },
        );
        let message = receiver.unwrap_err().to_string();
        assert!(message.contains(setting) && message.contains("77"), "{message}");
    }
}

#[test]
fn a_peer_that_announces_too_much_is_rejected_at_once() {
    let set = parse_set(Kind::Text, &["a"]);
    let jobs = create_jobs(
        Operation::Union,
        [&set, &set],
        &Options { memory: Some(1 << 30), ..Options::new(Recipient::Me) },
    );
    for (items, mean, words) in [(1u64 << 40, 64u64, "items"), (1, 1 << 40, "bytes an item")] {
        let [receiver, _] = run_changing_message(&jobs, (1, 1), move |parameters| {
            parameters[..16].copy_from_slice(&[items.to_le_bytes(), mean.to_le_bytes()].concat());
            InterceptAction::Deliver
        });
        let error = receiver.unwrap_err().error;
        assert!(
            error.exit_status() == 4 && error.format_message(format_flag).contains(words),
            "{error}"
        );
    }
}

#[test]
fn a_peer_whose_sizes_exceed_the_memory_limit_is_rejected_at_once() {
    let set = parse_set(Kind::Text, &["a"]);
    let options = Options { memory: Some(1 << 30), ..Options::new(Recipient::Me) };
    let receiver = Job::new(Operation::Union, &set, options).unwrap();
    for (item_count, mean) in [(1 << 29, 64), (100_000, 60_000)] {
        let options = Options {
            pad_to: Some(item_count),
            mean_item_bytes: Some(mean),
            memory: Some(1 << 40),
            ..Options::new(Recipient::Peer)
        };
        let summary = ListSummary::from_source(&set).unwrap();
        let sender =
            Job::validate_summary(Operation::Union, set.schema(), summary, options).unwrap();
        let (mut first, mut second) = Channel::pair();
        let errors = std::thread::scope(|scope| {
            let peer =
                scope.spawn(|| ShardSession::negotiate(&sender, &mut second, true).err().unwrap());
            [receiver.run(&mut first).unwrap_err().error, peer.join().unwrap()]
        });
        for (error, expected) in
            errors.iter().zip(["this side's --memory", "the other side's --memory"])
        {
            assert!(
                error.exit_status() == 4 && error.format_message(format_flag).contains(expected),
                "{error}"
            );
        }
    }
}

/// A peer that changes bytes can change the result, but not make it invalid, or make the other
/// side panic or hang.
#[test]
fn damaged_messages_give_an_error_or_valid_items() {
    let names = |range: std::ops::Range<usize>| {
        ItemSet::parse(Kind::Domain, range.map(|i| format!("{i:040}.example"))).unwrap()
    };
    let (sets, mut rng) = (create_overlapping_ranges(20, 20).map(names), StdRng::seed_from_u64(1));
    for protocol in Protocol::all() {
        let operation = if Operation::Union.supports_protocol(protocol) {
            Operation::Union
        } else {
            Operation::Intersect
        };
        let jobs = create_jobs(
            operation,
            [&sets[0], &sets[1]],
            &create_options(protocol, Recipient::Both),
        );
        let sent = record_messages(&jobs).1.map(|side| side.len()).into_iter().min().unwrap();
        for damage in (0..4).cycle().take(40) {
            let (at, mut noise) =
                ((rng.random_range(0..2), rng.random_range(0..sent)), StdRng::from_rng(&mut rng));
            let outcomes = run_changing_message(&jobs, at, move |message| {
                match damage {
                    0 => return InterceptAction::Disconnect,
                    1 if !message.is_empty() => {
                        message.truncate(noise.random_range(0..message.len()))
                    }
                    1 | 2 => message.resize(2 * message.len() + 1, 0xff),
                    _ => noise.fill_bytes(message),
                }
                InterceptAction::Deliver
            });
            assert!(
                damage == 3 || outcomes[1 - at.0].is_err(),
                "{protocol}: damage {damage} at {at:?} went unseen"
            );
            for outcome in outcomes.into_iter().flatten() {
                if let OperationOutput::Union(union) = outcome.output {
                    assert!(union.all.iter().all(|item| Kind::Domain.is_canonical(item)));
                }
            }
        }
    }
}

#[test]
fn a_result_stands_when_its_copy_cannot_be_returned() {
    let sets = create_overlapping_ranges(20, 10).map(create_numbered_set);
    for operation in [Operation::Union, Operation::Intersect, Operation::Count, Operation::Id] {
        let jobs = create_jobs(operation, [&sets[0], &sets[1]], &Options::new(Recipient::Both));
        let copy = record_messages(&jobs).1[0].len() - 1;
        let [receiver, sender] =
            run_changing_message(&jobs, (0, copy), |_| InterceptAction::Disconnect);
        assert!(!matches!(receiver.unwrap().output, OperationOutput::Nothing) && sender.is_err());
    }
}

#[test]
fn a_peer_cannot_give_two_items_one_identifier() {
    let sets = create_overlapping_ranges(5, 5).map(create_numbered_set);
    let jobs = create_jobs(
        Operation::Id,
        [&sets[0], &sets[1]],
        &create_named_options("dh", Recipient::Both),
    );
    // After the handshake a side sends its own points, and then returns the other's.
    let [victim, _] = run_changing_message(&jobs, (1, 4), |points| {
        points.copy_within(..32, 32);
        InterceptAction::Deliver
    });
    assert!(victim.unwrap_err().to_string().contains("one identifier"));
}
