//! Runs that do not fit in memory, and connections that drop.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, mpsc};

use veilset::channel::{Channel, InterceptAction};
use veilset::lists::{Batch, ExternalSorter, ItemSet, Kind, LargeSet, SpillContext};
use veilset::shard::{ListSummary, ReconnectPolicy, Request, ShardSession};
use veilset::{
    Error, Failure, Job, JobSpec, Operation, OperationOutput, Options, Recipient, RunSummary,
    ShardOutput, Warning,
};

use crate::conformance::{assert_exact_result, get_default_recipient};
use crate::support::*;

/// Enough for about 20,000 items a side.
const MEMORY: u64 = 64 << 20;

fn create_small_memory_options(result: Recipient) -> Options {
    Options { memory: Some(MEMORY), ..Options::new(result) }
}

fn create_spilled_set(items: &ItemSet) -> LargeSet {
    let mut sorter = ExternalSorter::new(items.schema(), &SpillContext::new(None, 0));
    sorter.push(Batch { items: items.clone(), values: None, payload: None }).unwrap();
    sorter.finish().unwrap()
}

#[test]
fn every_operation_is_exact_in_shards() {
    let ranges = create_overlapping_ranges(160_000, 110_000);
    let set = create_numbered_set(ranges[0].clone());
    for &operation in Operation::ALL {
        for result in BTreeSet::from([get_default_recipient(operation).name(), "both"]) {
            let options = create_small_memory_options(result.parse().unwrap());
            assert!(
                Job::new(operation, &set, options.clone())
                    .unwrap()
                    .spec()
                    .plan(ranges[1].len())
                    .shard_count
                    > Some(1)
            );
            assert_exact_result(operation, &options, ranges.clone());
        }
    }
}

/// Runs two jobs in parts. The link is cut at each message whose number, over all connections, is
/// in `cuts`. Returns each side's report and parts, and the sizes of its messages.
#[expect(clippy::type_complexity)]
fn run_with_disconnects(
    jobs: &[Job; 2],
    cuts: &[usize],
) -> ([(Result<RunSummary, Failure>, Vec<OperationOutput>); 2], [Vec<usize>; 2]) {
    let sizes = Arc::new(Mutex::new([Vec::new(), Vec::new()]));
    let connect = || {
        let (sizes, cuts) = (sizes.clone(), cuts.to_vec());
        Channel::pair_with_interceptor(move |direction, message| {
            let mut sizes = sizes.lock().unwrap();
            sizes[get_party_index(direction)].push(message.len());
            if cuts.contains(&(sizes[0].len() + sizes[1].len())) {
                InterceptAction::Disconnect
            } else {
                InterceptAction::Deliver
            }
        })
    };
    let run = |job: &Job, is_dialer, open_channel: &mut (dyn FnMut() -> Option<Channel> + Send)| {
        let (mut channel, mut parts) = (open_channel().unwrap(), Vec::new());
        let mut reconnect = |error: &Error| open_channel().ok_or_else(|| error.clone());
        let policy = ReconnectPolicy { is_dialer, reconnect: Some(&mut reconnect) };
        let mut emit = |part: ShardOutput| {
            parts.push(part.output);
            Ok(())
        };
        (job.run_into(&mut channel, policy, &mut emit), parts)
    };
    let (port, listener) = mpsc::channel();
    let outcomes = std::thread::scope(|scope| {
        let listening =
            scope.spawn(move || run(&jobs[1], false, &mut move || listener.recv().ok()));
        let dialling = run(&jobs[0], true, &mut move || {
            let (own, other) = connect();
            port.send(other).ok().map(|()| own)
        });
        [dialling, listening.join().unwrap()]
    });
    let sizes = sizes.lock().unwrap().clone();
    (outcomes, sizes)
}

fn collect_added_items(parts: &[OperationOutput]) -> BTreeSet<Vec<u8>> {
    let unions = parts.iter().map(|part| {
        if let OperationOutput::Union(union) = part { union } else { panic!("a union") }
    });
    unions.flat_map(|union| union.added.iter().map(<[u8]>::to_vec)).collect()
}

#[test]
fn a_spilled_list_of_long_and_short_items_survives_dropped_connections() {
    let names = |numbers: std::ops::Range<usize>| {
        ItemSet::parse(
            Kind::Domain,
            numbers.map(|i| format!("{i:0width$}.example", width = i % 60)),
        )
        .unwrap()
    };
    let sets = create_overlapping_ranges(100_000, 100_000).map(names);
    let spilled = create_spilled_set(&sets[1]);
    let jobs = [
        Job::with_spill(
            Operation::Union,
            &sets[0],
            create_small_memory_options(Recipient::Me),
            &SpillContext::new(None, 0),
        )
        .unwrap(),
        Job::with_spill(
            Operation::Union,
            &spilled,
            Options::new(Recipient::Peer),
            &SpillContext::new(None, 0),
        )
        .unwrap(),
    ];
    let expected: BTreeSet<_> = sets[1].difference(&sets[0]).iter().map(<[u8]>::to_vec).collect();
    let messages: usize = run_with_disconnects(&jobs, &[]).1.iter().map(Vec::len).sum();
    let ([(report, parts), (sender, _)], sizes) =
        run_with_disconnects(&jobs, &[30, messages / 3, messages / 2, messages - 9]);
    assert!(collect_added_items(&parts) == expected && sender.unwrap().report.released);
    assert!(report.unwrap().report.shards > Some(3));
    assert!(
        sizes.iter().map(Vec::len).sum::<usize>() < 2 * messages,
        "finished shards are not run again"
    );
}

#[test]
fn identifiers_survive_a_drop_in_either_stage() {
    let sets = create_overlapping_ranges(90_000, 90_000).map(create_numbered_set);
    let jobs = create_jobs(
        Operation::Id,
        [&sets[0], &sets[1]],
        &create_small_memory_options(Recipient::Both),
    );
    let messages: usize = run_with_disconnects(&jobs, &[]).1.iter().map(Vec::len).sum();
    let [ours, theirs] =
        run_with_disconnects(&jobs, &[messages / 5, messages * 4 / 5]).0.map(|(report, parts)| {
            assert!(report.unwrap().report.shards > Some(1));
            let ids = parts.iter().map(|part| {
                if let OperationOutput::Ids(ids) = part { ids } else { panic!("identifiers") }
            });
            ids.flat_map(|ids| {
                ids.ids.iter().map(<[u8]>::to_vec).zip(ids.own.iter().map(Option::is_some))
            })
            .collect::<Vec<_>>()
        });
    assert!(
        ours.len() == 135_000 && ours.iter().map(|row| &row.0).eq(theirs.iter().map(|row| &row.0))
    );
    assert_eq!(ours.iter().zip(&theirs).filter(|(own, other)| own.1 && other.1).count(), 45_000);
}

#[test]
fn shards_look_alike_whichever_items_are_shared_and_one_last_key_releases_them() {
    let ours = create_numbered_set(0..100_000);
    let [first, second] = [0..40_000, 60_000..100_000]
        .map(|shared| create_numbered_set(shared.chain(200_000..240_000)));
    let jobs = [&first, &second].map(|theirs| {
        create_jobs(Operation::Union, [&ours, theirs], &create_small_memory_options(Recipient::Me))
    });
    let [(outcomes, sizes), (_, other_sizes)] =
        jobs.each_ref().map(|jobs| run_with_disconnects(jobs, &[]));
    assert!(outcomes[0].1.len() > 1 && collect_added_items(&outcomes[0].1).len() == 40_000);
    assert_eq!(sizes, other_sizes);
    assert_eq!(sizes[1].last(), Some(&16));

    let sides =
        run_changing_message(&jobs[0], (1, record_messages(&jobs[0]).1[1].len() - 1), |_| {
            InterceptAction::Disconnect
        });
    assert!(sides[0].is_err(), "without the last message there is no part of the result");
}

#[test]
fn what_cannot_be_sharded_is_rejected_with_an_estimate() {
    let (digests, networks) =
        (create_spilled_set(&create_numbered_set(0..10)), parse_set(Kind::Cidr, &["10.0.0.0/8"]));
    let dh =
        Job::new(Operation::Union, &digests, create_options("dh".parse().unwrap(), Recipient::Me));
    let covering = Job::new(
        Operation::Union,
        &networks,
        Options { pad_to: Some(1 << 20), ..create_small_memory_options(Recipient::Peer) },
    );
    for job in [dh, covering] {
        assert!(
            matches!(job, Err(error) if ["MiB", "cannot be sharded"].iter().all(|text| error.to_string().contains(text)))
        );
    }
}

#[test]
fn padding_hides_whether_the_list_was_spilled_and_else_the_report_says_so() {
    let (ours, theirs) = (create_numbered_set(0..10), create_numbered_set(5..15));
    let spilled = create_spilled_set(&theirs);
    let get_flags_and_disclosure = |pad_to, spills: bool| {
        let options = Options { pad_to, ..create_small_memory_options(Recipient::Peer) };
        let sender = match spills {
            true => Job::new(Operation::Union, &spilled, options),
            false => Job::new(Operation::Union, &theirs, options),
        };
        let receiver = Job::new(Operation::Union, &ours, Options::new(Recipient::Me));
        let jobs = [receiver.unwrap(), sender.unwrap()];
        // The flags follow the five numbers of a side's second message.
        let flags = Arc::new(Mutex::new(0));
        let (seen, mut sent) = (flags.clone(), 0..);
        let (mut first, mut second) = Channel::pair_with_interceptor(move |direction, message| {
            if get_party_index(direction) == 1 && sent.next() == Some(1) {
                *seen.lock().unwrap() = message[40];
            }
            InterceptAction::Deliver
        });
        let report = std::thread::scope(|scope| {
            scope.spawn(|| jobs[0].run(&mut first).unwrap());
            jobs[1].run_into(&mut second, ReconnectPolicy::default(), &mut |_: ShardOutput| Ok(()))
        });
        let told = report.unwrap().report.disclosed.iter().any(|line| line.contains("did not fit"));
        (*flags.lock().unwrap(), told)
    };
    assert_eq!(
        get_flags_and_disclosure(Some(70_000), true),
        get_flags_and_disclosure(Some(70_000), false)
    );
    assert!(get_flags_and_disclosure(None, true).1 && !get_flags_and_disclosure(None, false).1);
}

fn create_external_spec(result: Recipient) -> JobSpec {
    let summary = ListSummary::from_source(&create_numbered_set(0..10)).unwrap();
    Job::validate_summary(Operation::Union, Kind::Md5.into(), summary, Options::new(result))
        .unwrap()
}

#[test]
fn a_peer_that_only_ever_reconciles_gets_an_error() {
    let (set, (mut own, mut other)) = (create_numbered_set(0..10), Channel::pair());
    let job = Job::new(Operation::Union, &set, Options::new(Recipient::Peer)).unwrap();
    let failure = std::thread::scope(|scope| {
        let victim = scope.spawn(move || job.run(&mut own));
        let broken = create_external_spec(Recipient::Me);
        let session = ShardSession::negotiate(&broken, &mut other, true).unwrap();
        let mut reconcile = || {
            session.send_request(&mut other, Request::Reconcile)?;
            session.exchange_attempts(&mut other, &[[0; 32]])
        };
        let stopped = (0..1000).any(|_| reconcile().is_err());
        drop(other);
        assert!(stopped);
        victim.join().unwrap().unwrap_err()
    });
    assert_eq!(failure.error.exit_status(), 4);
}

#[test]
fn no_shard_starts_while_the_peer_leaves_earlier_ones_unread() {
    const BACKLOG: usize = 8 << 20;
    let mut backed_up = false;
    let (mut own, mut other) = Channel::pair_with_interceptor(move |_, message| {
        let cut = std::mem::replace(&mut backed_up, message.len() == BACKLOG);
        if cut { InterceptAction::Disconnect } else { InterceptAction::Deliver }
    });
    let jobs = [Recipient::Me, Recipient::Peer].map(create_external_spec);
    let session = std::thread::scope(|scope| {
        scope.spawn(|| ShardSession::negotiate(&jobs[1], &mut other, false).unwrap());
        ShardSession::negotiate(&jobs[0], &mut own, true).unwrap()
    });
    other.send(&[0u8; 32]).unwrap();
    own.send(&vec![0u8; BACKLOG]).unwrap();
    let batch = Batch { items: create_numbered_set(0..10), values: None, payload: None };
    assert!(session.run_attempt(&mut own, 0, &batch.into()).is_err());
    assert!(own.meter().phases.iter().all(|phase| phase.name != "hash"));
}

#[test]
fn a_disconnect_during_the_release_is_resumed() {
    let sets = create_overlapping_ranges(300, 200).map(create_numbered_set);
    let spilled = create_spilled_set(&sets[0]);
    for (operation, result) in [
        (Operation::Union, Recipient::Me),
        (Operation::Union, Recipient::Both),
        (Operation::Count, Recipient::Peer),
        (Operation::Count, Recipient::Both),
    ] {
        let jobs = [
            Job::new(operation, &spilled, Options::new(result)).unwrap(),
            Job::new(operation, &sets[1], Options::new(result.to_peer_value())).unwrap(),
        ];
        let message_count: usize = run_with_disconnects(&jobs, &[]).1.iter().map(Vec::len).sum();
        // The last message is an acknowledgement, whose sender does not come back.
        let acknowledgement_count = if result == Recipient::Both { 2 } else { 1 };
        for cut in message_count - 6..=message_count - acknowledgement_count {
            let (outcomes, _) = run_with_disconnects(&jobs, &[cut]);
            for (party, (summary, outputs)) in outcomes.into_iter().enumerate() {
                let context = format!("{operation} for {result}, party {party}, cut at {cut}");
                let warnings = summary.expect(&context).warnings;
                assert!(
                    warnings.iter().all(|warning| matches!(warning, Warning::CloseUnconfirmed(_)))
                );
                let gets_result = result != [Recipient::Peer, Recipient::Me][party];
                match &outputs[..] {
                    [OperationOutput::Union(union)] => {
                        assert_eq!(get_numbers(&union.all), Vec::from_iter(0..400), "{context}");
                    }
                    [OperationOutput::Count(count)] => assert_eq!(*count, 100, "{context}"),
                    outputs => assert!(!gets_result, "{context}: {outputs:?}"),
                }
            }
        }
    }
}

#[test]
fn a_restarted_peer_is_a_network_error_on_both_sides() {
    let (set, spilled) =
        (create_numbered_set(0..10), create_spilled_set(&create_numbered_set(0..10)));
    for is_dialer in [false, true] {
        let survivor = Job::new(Operation::Union, &spilled, Options::new(Recipient::Me)).unwrap();
        let peer = Job::new(Operation::Union, &set, Options::new(Recipient::Peer)).unwrap();
        let mut message_count = 0;
        let (mut first, mut first_peer) = Channel::pair_with_interceptor(move |_, _| {
            message_count += 1;
            if message_count > 12 { InterceptAction::Disconnect } else { InterceptAction::Deliver }
        });
        let (second, mut second_peer) = Channel::pair();
        let mut second = Some(second);
        let mut reconnect = |cause: &Error| second.take().ok_or_else(|| cause.clone());
        let errors = std::thread::scope(|scope| {
            let restarted = scope.spawn(|| {
                let policy = ReconnectPolicy { is_dialer: !is_dialer, reconnect: None };
                peer.run_into(&mut first_peer, policy, &mut |_: ShardOutput| Ok(())).unwrap_err();
                peer.run(&mut second_peer).unwrap_err().error
            });
            let policy = ReconnectPolicy { is_dialer, reconnect: Some(&mut reconnect) };
            let failure = survivor.run_into(&mut first, policy, &mut |_: ShardOutput| Ok(()));
            [failure.unwrap_err().error, restarted.join().unwrap()]
        });
        assert!(
            errors.iter().all(|error| *error == Error::RunLost && error.exit_status() == 3),
            "{errors:?}"
        );
    }
}

#[test]
fn padded_lists_are_exact_in_shards() {
    for &operation in Operation::ALL {
        let options =
            Options { pad_to: Some(70_000), ..create_small_memory_options(Recipient::Both) };
        let set = create_numbered_set(0..1);
        assert!(Job::validate(operation, &set, options.clone()).unwrap().plan(70_000).is_sharded());
        assert_exact_result(operation, &options, create_overlapping_ranges(900, 4000));
    }
}
