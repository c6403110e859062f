//! Lists, runs and transcripts for the tests.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use veilset::channel::{Channel, Direction, InterceptAction};
use veilset::lists::{ItemSet, Items, Kind};
use veilset::{Failure, Job, Operation, OperationOutput, Options, Outcome, Protocol, Recipient};

pub type Outcomes = [Result<Outcome, Failure>; 2];

/// The 128-bit items with these numbers, in the order of the numbers.
pub fn create_numbered_set(numbers: impl IntoIterator<Item = usize>) -> ItemSet {
    let bytes = numbers.into_iter().flat_map(|number| (number as u128).to_be_bytes());
    ItemSet::new(Kind::Md5, Items::from_fixed(16, bytes.collect()))
}

pub fn get_numbers(set: &ItemSet) -> Vec<usize> {
    set.iter().map(|item| u128::from_be_bytes(item.try_into().unwrap()) as usize).collect()
}

/// Ranges of these sizes that share half of the smaller.
pub fn create_overlapping_ranges(receiver: usize, sender: usize) -> [Range<usize>; 2] {
    let start = receiver - receiver.min(sender).div_ceil(2);
    [0..receiver, start..start + sender]
}

pub fn parse_set(kind: Kind, entries: &[&str]) -> ItemSet {
    ItemSet::parse(kind, entries).unwrap()
}

pub fn create_options(protocol: Protocol, result: Recipient) -> Options {
    Options { protocol: Some(protocol), threads: 1.try_into().ok(), ..Options::new(result) }
}

pub fn list_protocols_for(operation: Operation) -> impl Iterator<Item = Protocol> {
    Protocol::all().filter(move |&protocol| operation.supports_protocol(protocol))
}

/// The jobs of a side with `options` and of its peer.
pub fn create_jobs<'a>(
    operation: Operation,
    sets: [&'a ItemSet; 2],
    options: &Options,
) -> [Job<'a>; 2] {
    let peer_options =
        Options { result: options.result.to_peer_value(), widest: None, ..options.clone() };
    [
        Job::new(operation, sets[0], options.clone()).unwrap(),
        Job::new(operation, sets[1], peer_options).unwrap(),
    ]
}

pub fn run_for_outputs([first, second]: &[Job; 2]) -> [OperationOutput; 2] {
    veilset::run_locally([first, second]).map(|outcome| outcome.unwrap().output)
}

pub fn run_intercepted(
    jobs: &[Job; 2],
    interceptor: impl FnMut(Direction, &mut Vec<u8>) -> InterceptAction + Send + 'static,
) -> Outcomes {
    let (first, second) = Channel::pair_with_interceptor(interceptor);
    std::thread::scope(|scope| {
        let sides = [(&jobs[0], first), (&jobs[1], second)];
        sides
            .map(|(job, mut channel)| scope.spawn(move || job.run(&mut channel)))
            .map(|side| side.join().unwrap())
    })
}

/// The side that sent a message: 0 or 1.
pub fn get_party_index(direction: Direction) -> usize {
    usize::from(direction != Direction::FirstToSecond)
}

/// The outcomes, and the messages that each side sent.
pub fn record_messages(jobs: &[Job; 2]) -> ([Outcome; 2], [Vec<Vec<u8>>; 2]) {
    let messages = Arc::new(Mutex::new([Vec::new(), Vec::new()]));
    let log = messages.clone();
    let outcomes = run_intercepted(jobs, move |direction, message| {
        log.lock().unwrap()[get_party_index(direction)].push(message.clone());
        InterceptAction::Deliver
    });
    let messages = messages.lock().unwrap().clone();
    (outcomes.map(Result::unwrap), messages)
}

/// The jobs of any operation. The second party has `values`, if the operation takes any.
pub fn create_jobs_with_values<'a>(
    operation: Operation,
    sets: [&'a ItemSet; 2],
    values: &'a [i64],
    options: &Options,
) -> [Job<'a>; 2] {
    let min_overlap = options.min_overlap.or(Some(0));
    let peer_options =
        Options { result: options.result.to_peer_value(), min_overlap, ..options.clone() };
    let second = match operation {
        Operation::Sum | Operation::Shares => {
            Job::with_values(operation, sets[1], &values[..sets[1].len()], peer_options)
        }
        _ => Job::new(operation, sets[1], peer_options),
    };
    [Job::new(operation, sets[0], options.clone()).unwrap(), second.unwrap()]
}

/// The number of messages that `messages` has up to its confirmation of the plan.
pub fn count_handshake_messages(messages: &[Vec<u8>]) -> usize {
    const CONFIRMATION_BYTES: usize = 33;
    1 + messages.iter().position(|message| message.len() == CONFIRMATION_BYTES).unwrap()
}

/// Runs the jobs, and lets `change` decide on message number `number` of side `side`.
pub fn run_changing_message(
    jobs: &[Job; 2],
    (side, number): (usize, usize),
    mut change: impl FnMut(&mut Vec<u8>) -> InterceptAction + Send + 'static,
) -> Outcomes {
    let mut sent = 0..;
    run_intercepted(jobs, move |direction, message| {
        if get_party_index(direction) == side && sent.next() == Some(number) {
            change(message)
        } else {
            InterceptAction::Deliver
        }
    })
}
