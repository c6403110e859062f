//! `Security::Malicious`. Each deviation also runs against semi-honest `vole`, which is the same
//! code without the checks, to show that nothing else would stop it.

use std::ops::Range;
use std::sync::mpsc;

use veilset::blocks::InvalidMessage;
use veilset::channel::{Channel, InterceptAction};
use veilset::lists::{Batch, ItemSet, Kind};
use veilset::shard::{
    ListSummary, ReconnectPolicy, ReleaseProgress, Request, ShardCheckpoint, ShardInput,
    ShardSession, ShardStore,
};
use veilset::{
    Error, Failure, Job, JobError, JobSpec, Mismatch, Operation, OperationOutput, Options,
    PeerViolation, Recipient, RunSummary, Security, ShardOutput,
};

use crate::conformance::assert_exact_result;
use crate::support::*;

const RECEIVER: usize = 0;
const SENDER: usize = 1;

const NONCE_BYTES: usize = 32;
const SEED_TREE_BYTES: usize = 16 * 7 * 16;
/// SoftSpokenOT's corrections for 512 OTs.
const CORRECTION_BYTES: usize = 15 * 64;

fn create_vole_options(security: Security, result: Recipient) -> Options {
    Options { security, ..create_options("vole".parse().unwrap(), result) }
}

fn create_vole_jobs(security: Security, sets: &[ItemSet; 2]) -> [Job<'_>; 2] {
    create_jobs(
        Operation::Intersect,
        sets.each_ref(),
        &create_vole_options(security, Recipient::Me),
    )
}

fn get_shared_numbers(output: &OperationOutput) -> Vec<usize> {
    let OperationOutput::Intersection(shared) = output else { panic!("an intersection") };
    get_numbers(shared)
}

#[test]
fn the_result_is_exact_at_every_size_with_padding_and_in_shards() {
    let options = create_vole_options(Security::Malicious, Recipient::Me);
    for (receiver, sender) in [(0, 0), (0, 5), (5, 0), (1, 1), (300, 200), (40_000, 3000)] {
        let ranges = create_overlapping_ranges(receiver, sender);
        assert_exact_result(Operation::Intersect, &options, ranges);
    }
    let padded = Options { pad_to: Some(70_000), memory: Some(48 << 20), ..options };
    let plan = Job::validate(Operation::Intersect, &create_numbered_set([]), padded.clone());
    assert!(plan.unwrap().plan(70_000).shard_count > Some(1));
    assert_exact_result(Operation::Intersect, &padded, create_overlapping_ranges(900, 4000));
}

#[test]
fn either_side_selects_the_model_and_both_reports_name_it() {
    let set = create_numbered_set(0..10);
    for first in Security::ALL {
        for second in Security::ALL {
            let jobs =
                [(first, Recipient::Me), (second, Recipient::Peer)].map(|(model, result)| {
                    Job::new(Operation::Intersect, &set, create_vole_options(*model, result))
                        .unwrap()
                });
            for outcome in veilset::run_locally(jobs.each_ref()) {
                let security = outcome.unwrap().summary.report.security;
                assert_eq!(security.as_deref(), Some(first.max(second).name()));
            }
        }
    }
}

#[test]
fn a_run_that_cannot_be_checked_is_rejected_before_connecting() {
    let (set, networks) = (create_numbered_set(0..10), parse_set(Kind::Cidr, &["10.0.0.0/8"]));
    let options = Options { security: Security::Malicious, ..Options::new(Recipient::Me) };
    let assert_rejected = |operation, set: &ItemSet, options| {
        let error = Job::validate(operation, set, options).err();
        assert!(
            matches!(error, Some(Error::Job(JobError::NotApplicable { option: "security", .. }))),
            "{operation}: {error:?}"
        );
    };
    for &operation in Operation::ALL {
        assert_rejected(operation, &set, Options { result: Recipient::Both, ..options.clone() });
    }
    assert_rejected(Operation::Union, &set, options.clone());
    assert_rejected(Operation::Intersect, &networks, options.clone());
    for options in [
        Options { protocol: "bitshuffle".parse().ok(), ..options.clone() },
        Options { min_overlap: Some(1), ..options.clone() },
        Options { min_peer_items: Some(1), ..options.clone() },
    ] {
        assert_rejected(Operation::Intersect, &set, options);
    }
    Job::validate(Operation::Intersect, &set, Options { max_peer_items: Some(9), ..options })
        .unwrap();
}

#[test]
fn a_peer_cannot_downgrade_the_run_with_a_policy() {
    let set = create_numbered_set(0..10);
    let jobs = [
        Options { min_overlap: Some(1), ..Options::new(Recipient::Me) },
        Options { security: Security::Malicious, ..Options::new(Recipient::Peer) },
    ]
    .map(|options| Job::new(Operation::Intersect, &set, options).unwrap());
    for failure in veilset::run_locally(jobs.each_ref()).map(Result::unwrap_err) {
        assert!(matches!(failure.error, Error::Mismatch(Mismatch::MaliciousSecurity { .. })));
        assert_eq!((failure.error.exit_status(), &failure.report.security), (4, &None));
    }
}

/// Selects one of a party's messages, given all of them.
type MessageSelector = fn(&[Vec<u8>]) -> usize;

/// Runs `jobs` with the start of one message of `cheater` inverted. That covers every group of
/// SoftSpokenOT, since a single group's byte of delta may be 0.
fn run_with_deviation(jobs: &[Job; 2], cheater: usize, select: MessageSelector) -> Outcomes {
    let index = select(&record_messages(jobs).1[cheater]);
    run_changing_message(jobs, (cheater, index), |message| {
        message.iter_mut().take(CORRECTION_BYTES).for_each(|byte| *byte = !*byte);
        InterceptAction::Deliver
    })
}

fn assert_caught(outcomes: &Outcomes, cheater: usize, expected: InvalidMessage) {
    let failure = outcomes[1 - cheater].as_ref().unwrap_err();
    assert_eq!(failure.error, Error::Block(expected.into()));
    assert_eq!((failure.error.exit_status(), failure.report.released), (4, false));
}

fn find_seed_trees(messages: &[Vec<u8>]) -> usize {
    messages.iter().position(|message| message.len() == SEED_TREE_BYTES).unwrap()
}

fn find_corrections(messages: &[Vec<u8>]) -> usize {
    messages.iter().position(|message| message.len() > 100 * CORRECTION_BYTES).unwrap()
}

/// At 10,000 items a side, the sender's longest message is that of the silent round.
fn find_noise_trees(messages: &[Vec<u8>]) -> usize {
    (0..messages.len()).max_by_key(|&index| messages[index].len()).unwrap()
}

#[test]
fn invalid_correlations_end_the_run_with_status_4_and_else_corrupt_the_result() {
    let sets = [0..10_000, 0..10_000].map(create_numbered_set);
    let deviations: [(_, MessageSelector, _); 3] = [
        (RECEIVER, find_seed_trees, InvalidMessage::SeedCheckFailed),
        (RECEIVER, find_corrections, InvalidMessage::ExtensionCheckFailed),
        (SENDER, find_noise_trees, InvalidMessage::NoiseCheckFailed),
    ];
    for (cheater, select, expected) in deviations {
        let run =
            |security| run_with_deviation(&create_vole_jobs(security, &sets), cheater, select);
        assert_caught(&run(Security::Malicious), cheater, expected);
        let [receiver, _] = run(Security::SemiHonest).map(Result::unwrap);
        assert!(get_shared_numbers(&receiver.output).len() < 10_000, "{expected}");
    }
}

#[test]
fn a_nonce_that_differs_from_its_commitment_ends_the_run_with_status_4() {
    let sets = [0..10, 5..15].map(create_numbered_set);
    let jobs = create_vole_jobs(Security::Malicious, &sets);
    let find_seed_nonce: MessageSelector = |messages| count_handshake_messages(messages) + 1;
    let find_salt_nonce: MessageSelector =
        |messages| messages.iter().rposition(|message| message.len() == NONCE_BYTES).unwrap();
    for cheater in [RECEIVER, SENDER] {
        for select in [find_seed_nonce, find_salt_nonce] {
            let outcomes = run_with_deviation(&jobs, cheater, select);
            assert_caught(&outcomes, cheater, InvalidMessage::CommitmentMismatch);
        }
    }
}

/// The spec of a receiver that runs its shards by hand. It announces 10 items.
fn create_receiver_spec(security: Security) -> JobSpec {
    let summary = ListSummary::from_source(&create_numbered_set(0..10)).unwrap();
    let options = create_vole_options(security, Recipient::Me);
    Job::validate_summary(Operation::Intersect, Kind::Md5.into(), summary, options).unwrap()
}

/// Runs an honest sender of the items 0 to 19, which accepts reconnections, against `run_receiver`.
/// The latter gets the negotiated session, its channel and a way to open another.
fn run_sharded_sender(
    security: Security,
    mut create_pair: impl FnMut() -> (Channel, Channel),
    run_receiver: impl FnOnce(&ShardSession, Channel, &mut dyn FnMut() -> Channel),
) -> Result<RunSummary, Failure> {
    let (set, spec) = (create_numbered_set(0..20), create_receiver_spec(security));
    let options = create_vole_options(security, Recipient::Peer);
    let job = Job::new(Operation::Intersect, &set, options).unwrap();
    std::thread::scope(|scope| {
        let (connections, listener) = mpsc::channel();
        let sender = scope.spawn(move || {
            let mut channel = listener.recv().unwrap();
            let mut reconnect = move |cause: &Error| listener.recv().map_err(|_| cause.clone());
            let policy = ReconnectPolicy { is_dialer: false, reconnect: Some(&mut reconnect) };
            job.run_into(&mut channel, policy, &mut |_: ShardOutput| Ok(()))
        });
        {
            let mut connect = move || {
                let (local, peer) = create_pair();
                connections.send(peer).ok();
                local
            };
            let mut channel = connect();
            let session = ShardSession::negotiate(&spec, &mut channel, true).unwrap();
            run_receiver(&session, channel, &mut connect);
        }
        sender.join().unwrap()
    })
}

/// An attempt at the only shard.
struct Attempt {
    numbers: Range<usize>,
    checkpoint: Vec<u8>,
}

fn create_input(numbers: Range<usize>) -> ShardInput {
    Batch { items: create_numbered_set(numbers), values: None, payload: None }.into()
}

impl Attempt {
    fn run(
        session: &ShardSession,
        channel: &mut Channel,
        numbers: Range<usize>,
    ) -> Result<Self, Error> {
        session.send_request(channel, Request::Attempt(0))?;
        let checkpoint = session.run_attempt(channel, 0, &create_input(numbers.clone()))?;
        Ok(Self { numbers, checkpoint: checkpoint.write_slices(|slices| slices.concat()) })
    }

    fn settle(&mut self, session: &ShardSession, channel: &mut Channel) -> Result<(), Error> {
        session.send_request(channel, Request::Reconcile)?;
        session.exchange_attempts(channel, &[self.load_checkpoint(0)?.attempt]).map(drop)
    }

    /// Settles on this attempt, takes the release, and returns what that opens of `target`.
    fn release_and_open(
        &mut self,
        session: &ShardSession,
        channel: &mut Channel,
        target: Option<&mut Self>,
    ) -> Vec<usize> {
        let (mut progress, mut shared) = (ReleaseProgress::default(), Vec::new());
        self.settle(session, channel).unwrap();
        session.run_release(channel, self, &mut progress).unwrap();
        let mut sink = |shard: ShardOutput| {
            shared = get_shared_numbers(&shard.output);
            Ok(())
        };
        // Under a wrong key, the tag set is usually malformed.
        session.compute_outputs(channel, progress, Ok(()), target.unwrap_or(self), &mut sink).ok();
        shared
    }
}

impl ShardStore for Attempt {
    fn load_checkpoint(&mut self, _: usize) -> Result<ShardCheckpoint, Error> {
        ShardCheckpoint::from_bytes(&self.checkpoint)
    }

    fn load_input(&mut self, _: usize) -> Result<ShardInput, Error> {
        Ok(create_input(self.numbers.clone()))
    }

    fn save_reply(&mut self, _: usize, _: &[u8]) -> Result<(), Error> {
        unreachable!("only the receiver gets the result")
    }

    fn load_reply(&mut self, _: usize) -> Result<Option<Vec<u8>>, Error> {
        Ok(None)
    }
}

#[test]
fn the_release_does_not_open_an_abandoned_attempt() {
    for (security, expected) in [(Security::SemiHonest, 0..10), (Security::Malicious, 0..0)] {
        run_sharded_sender(security, Channel::pair, |session, mut channel, _| {
            let [mut abandoned, mut settled] = [0..10, 10..20]
                .map(|numbers| Attempt::run(session, &mut channel, numbers).unwrap());
            let opened = settled.release_and_open(session, &mut channel, Some(&mut abandoned));
            assert_eq!(opened, Vec::from_iter(expected));
        })
        .unwrap();
    }
}

/// Takes the release of one attempt, and disconnects in place of the acknowledgement.
fn take_release_and_disconnect(session: &ShardSession, mut channel: Channel) -> Attempt {
    let mut attempt = Attempt::run(session, &mut channel, 0..10).unwrap();
    attempt.settle(session, &mut channel).unwrap();
    channel.recv_value::<u128>().unwrap();
    attempt
}

#[test]
fn a_release_can_be_repeated_but_no_attempt_follows_it() {
    run_sharded_sender(Security::Malicious, Channel::pair, |session, channel, connect| {
        let mut attempt = take_release_and_disconnect(session, channel);
        assert_eq!(attempt.release_and_open(session, &mut connect(), None), Vec::from_iter(0..10));
    })
    .unwrap();

    let mut opened = Vec::new();
    let [unchecked, checked] = [Security::SemiHonest, Security::Malicious].map(|security| {
        run_sharded_sender(security, Channel::pair, |session, channel, connect| {
            take_release_and_disconnect(session, channel);
            let mut channel = connect();
            let attempt = Attempt::run(session, &mut channel, 10..20);
            opened.push(attempt.map_or_default(|mut attempt| {
                attempt.release_and_open(session, &mut channel, None)
            }));
        })
    });
    assert_eq!(opened, [Vec::from_iter(10..20), Vec::new()]);
    unchecked.unwrap();
    let error = checked.unwrap_err().error;
    assert_eq!(error, PeerViolation::AttemptAfterRelease { task: 0 }.into());
    assert_eq!(error.exit_status(), 4);
}

#[test]
fn a_failed_check_in_a_shard_ends_the_run_without_a_reconnection() {
    // The receiver's third nonce-sized message is the commitment for its first attempt.
    for (message_bytes, occurrence, expected) in [
        (SEED_TREE_BYTES, 0, InvalidMessage::SeedCheckFailed),
        (NONCE_BYTES, 2, InvalidMessage::CommitmentMismatch),
    ] {
        let mut is_first_connection = true;
        let create_pair = || {
            let (deviates, mut occurrences) = (std::mem::take(&mut is_first_connection), 0..);
            Channel::pair_with_interceptor(move |direction, message| {
                if deviates
                    && (get_party_index(direction), message.len()) == (RECEIVER, message_bytes)
                    && occurrences.next() == Some(occurrence)
                {
                    message[0] ^= 1;
                }
                InterceptAction::Deliver
            })
        };
        let outcome = run_sharded_sender(
            Security::Malicious,
            create_pair,
            |session, mut channel, connect| {
                assert!(Attempt::run(session, &mut channel, 0..10).is_err());
                assert!(Attempt::run(session, &mut connect(), 0..10).is_err());
            },
        );
        assert_eq!(outcome.unwrap_err().error, Error::Block(expected.into()));
    }
}
