//! Release policies and noise.

use veilset::channel::Channel;
use veilset::lists::{ItemSet, Kind};
use veilset::server::Server;
use veilset::{
    Error, ItemLimit, Job, JobError, Mismatch, Operation, OperationOutput, Options,
    PolicyViolation, Recipient, Warning,
};

use crate::conformance::get_default_recipient;
use crate::support::*;

/// Runs 60 items against 50, of which 25 are shared. The second party has the values.
fn run_with(operation: Operation, options: [Options; 2]) -> Outcomes {
    let ([first, second], sets) =
        (options, create_overlapping_ranges(60, 50).map(create_numbered_set));
    let second = match operation {
        Operation::Sum => Job::with_values(operation, &sets[1], &[3; 50], second),
        _ => Job::new(operation, &sets[1], second),
    };
    veilset::run_locally([&Job::new(operation, &sets[0], first).unwrap(), &second.unwrap()])
}

/// Whether the run released. Both parties must agree, and a stop must be a policy's.
fn is_released(outcomes: Outcomes) -> bool {
    let [first, second] = outcomes.map(|outcome| match outcome {
        Ok(_) => true,
        Err(failure) => {
            assert!(
                matches!(failure.error, Error::Policy(_)) && failure.error.exit_status() == 5,
                "{failure}"
            );
            false
        }
    });
    assert_eq!(first, second);
    first
}

fn create_option_pair(result: Recipient, pad_to: Option<usize>) -> [Options; 2] {
    [result, result.to_peer_value()].map(|result| Options {
        pad_to,
        threads: 1.try_into().ok(),
        ..Options::new(result)
    })
}

#[test]
fn min_overlap_holds_exactly_at_its_boundary_for_every_operation_and_side() {
    for &operation in Operation::ALL {
        for (party, pad_to) in [(0, None), (1, None), (0, Some(500)), (1, Some(500))] {
            for (min_overlap, expected) in [(25, true), (26, false), (usize::MAX, false)] {
                let mut options = create_option_pair(get_default_recipient(operation), pad_to);
                options[party].min_overlap = Some(min_overlap);
                assert_eq!(is_released(run_with(operation, options)), expected, "{operation}");
            }
        }
    }
}

#[test]
fn every_all_or_nothing_protocol_enforces_the_boundary() {
    for operation in [Operation::Union, Operation::Count] {
        for protocol in
            list_protocols_for(operation).filter(|protocol| protocol.is_all_or_nothing())
        {
            for (min_overlap, expected) in [(25, true), (26, false)] {
                let options = [Recipient::Me, Recipient::Peer].map(|result| Options {
                    min_overlap: Some(min_overlap),
                    ..create_options(protocol, result)
                });
                assert_eq!(is_released(run_with(operation, options)), expected, "{protocol}");
            }
        }
    }
}

#[test]
fn max_new_counts_each_sides_true_items() {
    // The first party reveals 35 of its 60 items, and the second 25 of its 50.
    for pad_to in [None, Some(500)] {
        for (party, limit, expected) in [
            (0, "35", true),
            (0, "34", false),
            (0, "58.34%", true),
            (0, "58.33%", false),
            (1, "25", true),
            (1, "24", false),
            (1, "50%", true),
            (1, "49.9%", false),
        ] {
            let mut options = create_option_pair(Recipient::Both, pad_to);
            options[party].max_new = Some(limit.parse().unwrap());
            assert_eq!(
                is_released(run_with(Operation::Union, options)),
                expected,
                "{party}: {limit}"
            );
        }
    }
}

#[test]
fn the_limits_on_the_peers_size_use_its_true_and_its_announced_count() {
    for operation in [Operation::Union, Operation::Intersect] {
        for (party, true_count) in [(0, 50), (1, 60)] {
            for (slack, expected) in [(0, true), (1, false)] {
                let [mut for_min, mut for_max] =
                    [(); 2].map(|()| create_option_pair(Recipient::Me, Some(500)));
                for_min[party].min_peer_items = Some(true_count + slack);
                for_max[party].max_peer_items = Some(500 - slack);
                assert_eq!(
                    [for_min, for_max].map(|options| is_released(run_with(operation, options))),
                    [expected; 2]
                );
            }
        }
    }
}

#[test]
fn a_sum_needs_ten_shared_items_by_default() {
    let values_side = create_numbered_set(0..100);
    for (shared_count, min_overlap, expected) in
        [(10, None, true), (9, None, false), (1, Some(0), true)]
    {
        let probe = create_numbered_set(0..shared_count);
        let receiver = Job::new(
            Operation::Sum,
            &probe,
            Options { pad_to: Some(2000), ..Options::new(Recipient::Me) },
        );
        let sender = Job::with_values(
            Operation::Sum,
            &values_side,
            &[1; 100],
            Options { min_overlap, ..Options::new(Recipient::Peer) },
        );
        assert_eq!(
            is_released(veilset::run_locally([&receiver.unwrap(), &sender.unwrap()])),
            expected
        );
    }
}

#[test]
fn policies_hold_over_all_shards_together() {
    for operation in [Operation::Union, Operation::Sum, Operation::Id] {
        for (min_overlap, expected) in [(25, true), (26, false)] {
            let options =
                create_option_pair(get_default_recipient(operation), Some(70_000)).map(|options| {
                    Options {
                        memory: Some(64 << 20),
                        min_overlap: Some(min_overlap),
                        threads: None,
                        ..options
                    }
                });
            let outcomes = run_with(operation, options);
            let report = outcomes[0]
                .as_ref()
                .map_or_else(|failure| &*failure.report, |outcome| &outcome.summary.report);
            assert!(report.shards > Some(1));
            assert_eq!(is_released(outcomes), expected, "{operation}");
        }
    }
}

#[test]
fn max_new_counts_what_a_covering_union_reveals_and_a_server_enforces_it() {
    let own = parse_set(Kind::Cidr, &["192.0.2.0/24"]);
    let offered =
        parse_set(Kind::Cidr, &["192.0.2.7", "198.51.100.0/24", "198.51.100.9", "203.0.113.1"]);
    let job = Job::new(Operation::Union, &own, Options::new(Recipient::Me)).unwrap();
    let server = Server::new(job, 8, std::num::NonZeroUsize::MIN).unwrap();
    for (max_new, expected) in [(2, true), (1, false)] {
        let options =
            Options { max_new: Some(ItemLimit::Count(max_new)), ..Options::new(Recipient::Peer) };
        let (client, (mut first, mut second)) =
            (Job::new(Operation::Union, &offered, options).unwrap(), Channel::pair());
        let outcomes = std::thread::scope(|scope| {
            let served = scope.spawn(|| server.negotiate(&mut first).unwrap().run(&mut first));
            [client.run(&mut second), served.join().unwrap()]
        });
        assert_eq!(is_released(outcomes), expected);
    }
}

/// Without the key, the receiver's state is the one that the tests in `privacy` show to be
/// independent of the overlap.
#[test]
fn a_stopped_run_is_a_released_one_without_its_key() {
    let record_sizes = |peer: &ItemSet| {
        let (own, sizes) = (
            create_numbered_set(0..100),
            std::sync::Arc::new(std::sync::Mutex::new([vec![], vec![]])),
        );
        let options = Options { min_overlap: Some(50), ..Options::new(Recipient::Me) };
        let log = sizes.clone();
        let [_, sender] = run_intercepted(
            &create_jobs(Operation::Union, [&own, peer], &options),
            move |direction, message| {
                log.lock().unwrap()[get_party_index(direction)].push(message.len());
                veilset::channel::InterceptAction::Deliver
            },
        );
        (sender, sizes.lock().unwrap().clone())
    };
    let (_, mut released_sizes) = record_sizes(&create_numbered_set(50..150));
    assert_eq!(released_sizes[1].pop(), Some(16));
    for first in [51, 100] {
        let (sender, sizes) = record_sizes(&create_numbered_set(first..first + 100));
        assert_eq!(sizes, released_sizes);
        let failure = sender.unwrap_err();
        assert!(matches!(failure.error, Error::Policy(PolicyViolation::ReleaseWithheld { .. })));
        assert!(!failure.report.released && failure.report.disclosed[2].starts_with("one bit"));
    }
}

#[test]
fn options_that_cannot_be_enforced_are_rejected() {
    let set = create_numbered_set(0..20);
    let create_named = |name: &str, result| create_options(name.parse().unwrap(), result);
    let (epsilon, max_new) = (Some("1".parse().unwrap()), Some(ItemLimit::Count(1)));
    for (operation, options) in [
        (Operation::Union, Options { min_overlap: Some(1), ..create_named("dh", Recipient::Me) }),
        (Operation::Union, Options { max_new, ..create_named("dh", Recipient::Peer) }),
        (
            Operation::Count,
            Options { min_peer_items: Some(1), ..create_named("lowmc", Recipient::Me) },
        ),
        (Operation::Count, Options { epsilon, ..create_named("dh", Recipient::Peer) }),
        (
            Operation::Intersect,
            Options { min_overlap: Some(1), ..create_named("vole", Recipient::Me) },
        ),
        (Operation::Union, Options { max_new, ..Options::new(Recipient::Me) }),
        (Operation::Count, Options { max_new, ..Options::new(Recipient::Peer) }),
        (Operation::Union, Options { epsilon, ..Options::new(Recipient::Peer) }),
        (Operation::Count, Options { epsilon, ..Options::new(Recipient::Both) }),
    ] {
        let error = Job::new(operation, &set, options).err();
        assert!(matches!(
            error,
            Some(Error::Job(
                JobError::ProtocolLacksSharedBits { .. } | JobError::NotApplicable { .. }
            ))
        ));
    }
    let error =
        Job::with_values(Operation::Sum, &set, &[1; 20], create_named("dh", Recipient::Peer))
            .err()
            .unwrap();
    assert!(error.to_string().contains("min_overlap=0"), "{error}");

    let mut options = create_option_pair(Recipient::Me, None);
    options[0].epsilon = epsilon;
    assert!(
        run_with(Operation::Sum, options)
            .into_iter()
            .all(|outcome| outcome.unwrap_err().error == Mismatch::NoiseWithoutBound.into())
    );
}

/// An exact verdict would tell a peer with nine known items whether a tenth is shared.
#[test]
fn a_sum_with_its_own_noise_budget_has_no_default_threshold() {
    let (set, epsilon) = (create_numbered_set(0..9), Some("1".parse().unwrap()));
    let peer =
        Job::new(Operation::Sum, &set, Options { epsilon, ..Options::new(Recipient::Me) }).unwrap();
    for (epsilon, min_overlap, expected) in
        [(epsilon, None, true), (epsilon, Some(10), false), (None, None, false)]
    {
        let options =
            Options { epsilon, min_overlap, max_value: Some(1), ..Options::new(Recipient::Peer) };
        let job = Job::with_values(Operation::Sum, &set, &[1; 9], options).unwrap();
        assert_eq!(is_released(veilset::run_locally([&peer, &job])), expected);
    }
}

/// The sampler has a test of its own. This one shows that the run adds its noise, at its scale.
#[test]
fn noise_has_the_scale_of_the_budget_and_values_are_clamped() {
    const RUN_COUNT: usize = 150;
    let mut options = create_option_pair(Recipient::Me, None);
    (options[0].epsilon, options[1].epsilon) =
        (Some("9".parse().unwrap()), Some("1".parse().unwrap()));
    options[1].max_value = Some(2);
    let errors = Vec::from_iter((0..RUN_COUNT).map(|_| {
        let [receiver, sender] = run_with(Operation::Sum, options.clone()).map(Result::unwrap);
        assert_eq!(sender.summary.warnings[0], Warning::ValuesClamped);
        let OperationOutput::Sum { count, sum } = receiver.output else { panic!("a sum") };
        [count as f64 - 25.0, sum as f64 - 50.0]
    }));
    // Half of the budget each gives scales of 2 and 4, and a mean magnitude of 1 / sinh(1 / scale).
    for (column, scale) in [(0, 2.0f64), (1, 4.0)] {
        let compute_mean = |map: fn(f64) -> f64| {
            errors.iter().map(|error| map(error[column])).sum::<f64>() / RUN_COUNT as f64
        };
        let standard_error = scale / (RUN_COUNT as f64).sqrt();
        assert!((compute_mean(f64::abs) - 1.0 / scale.recip().sinh()).abs() < 5.5 * standard_error);
        assert!(compute_mean(|error| error).abs() < 8.0 * standard_error);
    }
}
