//! The order of events that keeps secrets from a peer's clock. `veilset bench` measures the times.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use veilset::channel::{Channel, ProgressEvent};
use veilset::lists::{Batch, ItemSet, Kind, Schema, SpillContext};
use veilset::shard::{ListSummary, PaddingGenerator, ReconnectPolicy};
use veilset::{BatchSource, Batches, Job, MemoryList, Operation, Options, Recipient, ShardOutput};

use crate::conformance::get_default_recipient;
use crate::support::*;

/// Runs the jobs over TCP, and asserts that each party has closed its socket before it starts to
/// compute its output.
fn assert_closed_before_output(jobs: &[Job; 2]) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let streams =
        [TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0];
    std::thread::scope(|scope| {
        for (job, stream) in jobs.iter().zip(streams) {
            stream.set_nodelay(true).unwrap();
            let is_closed = Arc::new(AtomicBool::new(false));
            let (reader, writer) = (stream.try_clone().unwrap(), stream.try_clone().unwrap());
            let (set_on_close, read_on_merge) = (is_closed.clone(), is_closed.clone());
            let close_stream = move || {
                stream.shutdown(Shutdown::Both).ok();
                set_on_close.store(true, Ordering::SeqCst);
            };
            let mut channel = Channel::from_stream(reader, writer, close_stream).unwrap();
            channel.set_observer(Box::new(move |event| {
                assert!(
                    event != ProgressEvent::Phase("merge") || read_on_merge.load(Ordering::SeqCst)
                );
            }));
            scope.spawn(move || {
                let mut output_count = 0;
                let mut sink = |_: ShardOutput| {
                    assert!(is_closed.load(Ordering::SeqCst));
                    output_count += 1;
                    Ok(())
                };
                job.run_into(&mut channel, ReconnectPolicy::default(), &mut sink).unwrap();
                assert!(output_count > 0);
            });
        }
    });
}

#[test]
fn the_connection_closes_before_any_output_is_computed() {
    let sets = create_overlapping_ranges(50, 40).map(create_numbered_set);
    for &operation in Operation::ALL {
        for result in [get_default_recipient(operation), Recipient::Both] {
            let sharded =
                Options { pad_to: Some(70_000), memory: Some(64 << 20), ..Options::new(result) };
            let is_sharded_too = matches!(operation, Operation::Union | Operation::Id);
            for options in
                [Some(Options::new(result)), is_sharded_too.then_some(sharded)].iter().flatten()
            {
                assert_closed_before_output(&create_jobs_with_values(
                    operation,
                    [&sets[0], &sets[1]],
                    &[1; 40],
                    options,
                ));
            }
        }
    }
}

/// The receiver's items first, or a closed slot's bytes in the padding, would show the overlap.
#[test]
fn the_reply_is_the_shuffled_union_followed_by_zeros() {
    let sets = [create_numbered_set(1..401), create_numbered_set(301..601)];
    let jobs = create_jobs(Operation::Union, [&sets[0], &sets[1]], &Options::new(Recipient::Both));
    let reply = record_messages(&jobs).1[0].pop().unwrap();
    let (count, entries) = reply.split_first_chunk().unwrap();
    let numbers =
        Vec::from_iter(entries.as_chunks().0.iter().map(|&entry| u128::from_be_bytes(entry)));
    assert_eq!((u64::from_le_bytes(*count), numbers.len()), (600, 700));
    assert!(numbers[600..].iter().all(|&number| number == 0));
    let added_in_first_half = numbers[..300].iter().filter(|&&number| number > 400).count();
    assert!((55..145).contains(&added_in_first_half));

    let create_names = |range: std::ops::Range<usize>| {
        ItemSet::parse(Kind::Text, range.map(|index| "x".repeat(index))).unwrap()
    };
    let sets = [create_names(1..90), create_names(10..80)];
    let jobs = create_jobs(Operation::Union, [&sets[0], &sets[1]], &Options::new(Recipient::Both));
    let reply = record_messages(&jobs).1[0].pop().unwrap();
    assert!(reply[8 + 4 * 89 + sets[0].as_bytes().len()..].iter().all(|&byte| byte == 0));
}

/// A list outside memory that counts how often it is read.
struct CountingSource {
    items: ItemSet,
    read_count: AtomicUsize,
}

impl BatchSource for CountingSource {
    fn schema(&self) -> Schema {
        self.items.schema()
    }

    fn item_count(&self) -> usize {
        self.items.len()
    }

    fn has_values(&self) -> bool {
        false
    }

    fn as_memory(&self) -> Option<MemoryList<'_>> {
        None
    }

    fn read_batches(&self) -> Batches<'_> {
        self.read_count.fetch_add(1, Ordering::SeqCst);
        self.items.read_batches()
    }
}

#[test]
fn a_padded_list_is_read_only_before_connecting() {
    let source = CountingSource { items: create_numbered_set(0..100), read_count: 0.into() };
    let options = Options { pad_to: Some(1000), ..Options::new(Recipient::Peer) };
    let sender =
        Job::with_spill(Operation::Union, &source, options, &SpillContext::new(None, 0)).unwrap();
    let reads_before_connecting = source.read_count.load(Ordering::SeqCst);
    let receiver = Job::new(Operation::Union, &source.items, Options::new(Recipient::Me)).unwrap();
    let (mut first, mut second) = Channel::pair();
    std::thread::scope(|scope| {
        scope.spawn(|| receiver.run(&mut first).unwrap());
        sender
            .run_into(&mut second, ReconnectPolicy::default(), &mut |_: ShardOutput| Ok(()))
            .unwrap();
    });
    assert_eq!((reads_before_connecting, source.read_count.load(Ordering::SeqCst)), (1, 1));
}

#[test]
fn dummies_fill_the_announced_count_with_fresh_items_of_a_similar_length() {
    let names =
        ItemSet::parse(Kind::Domain, (0..100).map(|index| format!("{index:032}.example"))).unwrap();
    let options = Options { pad_to: Some(5000), ..Options::new(Recipient::Peer) };
    let summary = ListSummary::from_source(&names).unwrap();
    let spec = Job::validate_summary(Operation::Union, names.schema(), summary, options).unwrap();
    let [first, second] = [(); 2]
        .map(|()| Vec::<Batch>::from_iter(PaddingGenerator::new(&spec).unwrap()).remove(0).items);
    assert_eq!(first.len(), 4900);
    assert!((38..=42).contains(&(first.as_bytes().len() / first.len())));
    assert!(first.intersection(&second).is_empty());
}
