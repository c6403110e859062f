//! A job of any protocol, with some of its messages corrupted, gives an error or valid items.
#![no_main]

use veilset::OperationOutput;
use veilset::channel::{Channel, Direction, InterceptAction};
use veilset_fuzz::peer::{JobPair, corrupt_bytes};

/// Each party's first two messages have their own target.
const HANDSHAKE_MESSAGES: usize = 2;

libfuzzer_sys::fuzz_target!(|input: ([u8; 4], bool, u8, u8, u16, Vec<u8>)| {
    let (setting, is_first_faulty, first, count, offset, mask) = input;
    let pair = JobPair::new(setting);
    let Some(jobs) = pair.create_jobs() else { return };

    let first = HANDSHAKE_MESSAGES + usize::from(first % 64);
    let (corrupted, mut sent) = (first..=first + usize::from(count), 0..);
    let (left, right) = Channel::pair_with_interceptor(move |direction, message| {
        if (direction == Direction::FirstToSecond) == is_first_faulty
            && sent.next().is_some_and(|number| corrupted.contains(&number))
        {
            corrupt_bytes(message, offset.into(), &mask);
        }
        InterceptAction::Deliver
    });
    std::thread::scope(|scope| {
        for (job, mut channel) in jobs.iter().zip([left, right]) {
            scope.spawn(move || {
                let set = match job.run(&mut channel).map(|outcome| outcome.output) {
                    Ok(OperationOutput::Union(union)) => union.all,
                    Ok(OperationOutput::Intersection(shared)) => shared,
                    _ => return,
                };
                assert!(set.iter().all(|item| set.schema().is_canonical(item)));
            });
        }
    });
});
