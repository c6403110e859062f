//! Pins the labels that each protocol and operation derives, and their order, to
//! `derivation_labels.txt`. Two uses that come to share or swap a label can leak items while every
//! result stays correct.
//!
//! This is a program of its own because the subscriber is global.

use std::collections::{BTreeSet, HashMap};
use std::fmt::{Debug, Write};
use std::sync::Mutex;
use std::thread::ThreadId;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};
use veilset::blocks::DERIVATION_TARGET;
use veilset::lists::{ItemSet, Kind};
use veilset::{Job, Operation, Options, Protocol, Recipient, Security};

/// Each derivation's thread, call index and label.
static DERIVATIONS: Mutex<Vec<(ThreadId, u64, String)>> = Mutex::new(Vec::new());

struct LabelRecorder;

impl Subscriber for LabelRecorder {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == DERIVATION_TARGET
    }

    fn event(&self, event: &Event) {
        let mut fields = HashMap::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            fields.insert(field.name(), format!("{value:?}"));
        });
        let call_index = fields["call_index"].parse().unwrap();
        DERIVATIONS.lock().unwrap().push((
            std::thread::current().id(),
            call_index,
            fields["label"].clone(),
        ));
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// The labels that depend on the seed alone, and then the counted ones in order. Returns `None` if
/// the protocol does not support the job.
fn record_labels(
    operation: Operation,
    protocol: Protocol,
    security: Security,
    set: &ItemSet,
) -> Option<String> {
    let result = if operation.is_mutual() { Recipient::Both } else { Recipient::Me };
    let peer_result = if operation.is_mutual() { Recipient::Both } else { Recipient::Peer };
    let [options, peer_options] = [result, peer_result].map(|result| Options {
        protocol: Some(protocol),
        security,
        threads: 1.try_into().ok(),
        ..Options::new(result)
    });
    let jobs =
        [Job::new(operation, set, options).ok()?, Job::new(operation, set, peer_options).ok()?];
    assert!(veilset::run_locally([&jobs[0], &jobs[1]]).iter().all(Result::is_ok));

    let (mut session_labels, mut by_thread) = (BTreeSet::new(), HashMap::<_, Vec<_>>::new());
    for (thread, call_index, label) in std::mem::take(&mut *DERIVATIONS.lock().unwrap()) {
        match call_index {
            0 => drop(session_labels.insert(label)),
            _ => by_thread.entry(thread).or_default().push(label),
        }
    }
    let [first, second] = &Vec::from_iter(by_thread.into_values())[..] else {
        panic!("two parties")
    };
    assert_eq!(first, second, "{operation} on {protocol}");
    Some(format!("{}; {}", Vec::from_iter(session_labels).join(" "), first.join(" ")))
}

#[test]
fn every_protocol_derives_the_known_labels_in_order() {
    tracing::subscriber::set_global_default(LabelRecorder).unwrap();
    let mut actual = String::new();
    for (operation, kind) in [
        (Operation::Union, Kind::Ip),
        (Operation::Union, Kind::Cidr),
        (Operation::Intersect, Kind::Ip),
        (Operation::Count, Kind::Ip),
        (Operation::Shares, Kind::Ip),
        (Operation::Id, Kind::Ip),
    ] {
        let set = ItemSet::parse(kind, ["192.0.2.1", "192.0.2.9"]).unwrap();
        for protocol in Protocol::all() {
            if let Some(labels) = record_labels(operation, protocol, Security::SemiHonest, &set) {
                writeln!(actual, "{operation} of {kind} on {protocol}: {labels}").unwrap();
            }
            if let Some(labels) = record_labels(operation, protocol, Security::Malicious, &set) {
                writeln!(actual, "{operation} of {kind} on malicious {protocol}: {labels}")
                    .unwrap();
            }
        }
    }
    // After an intended change, review this file's differences and replace the expected one with it.
    std::fs::write(concat!(env!("CARGO_TARGET_TMPDIR"), "/derivation_labels.txt"), &actual)
        .unwrap();
    let expected = include_str!("derivation_labels.txt");
    actual
        .lines()
        .zip(expected.lines())
        .for_each(|(actual, expected)| assert_eq!(actual, expected));
    assert_eq!(actual.lines().count(), expected.lines().count());
}
