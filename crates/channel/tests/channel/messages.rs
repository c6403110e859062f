//! Properties of every channel, in memory, over TLS and through a relay.

use std::sync::mpsc;
use std::thread;

use veilset_channel::{Channel, Direction, Error, InterceptAction, ProgressEvent};

use crate::support::*;

/// The payload of a full frame.
const MAX_PAYLOAD_BYTES: usize = 65_532;

fn create_pairs() -> [(Channel, Channel); 3] {
    [Channel::pair(), create_tls_pair(create_options(), create_options()), create_relayed_pair()]
}

#[test]
fn messages_keep_their_bytes_and_boundaries() {
    let lengths = [
        0,
        1,
        0,
        32_763,
        32_764,
        MAX_PAYLOAD_BYTES - 1,
        MAX_PAYLOAD_BYTES,
        MAX_PAYLOAD_BYTES + 1,
        2 * MAX_PAYLOAD_BYTES,
        3_000_001,
    ];
    for (mut alice, mut bob) in create_pairs() {
        for length in lengths.repeat(2) {
            alice.send(&generate_pattern(length)).unwrap();
        }
        for length in lengths {
            assert!(bob.recv_vec::<u8>(length).unwrap() == generate_pattern(length));
        }
        for length in lengths {
            assert!(bob.recv_at_most(usize::MAX).unwrap() == generate_pattern(length));
        }
        let wide: Vec<u128> = (0..10_000).map(|index| u128::MAX / 3 + index).collect();
        bob.send(&wide).unwrap();
        assert!(alice.recv_vec::<u128>(wide.len()).unwrap() == wide);
        bob.send_value(&0x0403_0201u32).unwrap();
        assert_eq!(alice.recv_value::<[u8; 4]>(), Ok([1, 2, 3, 4]));
    }
}

#[test]
fn unexpected_length_fails_all_later_receives() {
    for (sent, expected) in [
        (0, 1),
        (1, 0),
        (MAX_PAYLOAD_BYTES, MAX_PAYLOAD_BYTES + 1),
        (MAX_PAYLOAD_BYTES + 1, MAX_PAYLOAD_BYTES),
        (1 << 20, 8),
    ] {
        let (mut alice, mut bob) = Channel::pair();
        alice.send(&generate_pattern(sent)).unwrap();
        alice.send(&generate_pattern(expected)).unwrap();
        assert_fails!(bob.recv_vec::<u8>(expected), Error::UnexpectedLength { .. });
        assert_fails!(bob.recv_vec::<u8>(expected), Error::UnexpectedLength { .. });
    }
    let (mut alice, mut bob) = Channel::pair();
    alice.send(&[0u8; 9]).unwrap();
    assert_fails!(
        bob.recv_at_most(8),
        Error::UnexpectedLength { .. },
        "at most 8 bytes, but got 9"
    );
    assert_fails!(alice.recv_vec::<u64>(usize::MAX), Error::Resource { .. });
}

#[test]
fn meter_is_the_same_on_every_transport() {
    for ((mut alice, mut bob), is_relayed) in create_pairs().into_iter().zip([false, false, true]) {
        let (sender, events) = mpsc::channel();
        alice.set_observer(Box::new(move |event| sender.send(event).unwrap()));
        for (phase, length) in [("one", 10), ("two", MAX_PAYLOAD_BYTES + 1), ("one", 0)] {
            alice.start_phase(phase);
            alice.send(&generate_pattern(length)).unwrap();
            bob.recv_vec::<u8>(length).unwrap();
            for _ in 0..2 {
                bob.send_value(&1u8).unwrap();
                alice.recv_value::<u8>().unwrap();
            }
        }
        alice.report_progress(1, 2);
        let (alice, bob) = (alice.close().unwrap(), bob.close().unwrap());

        let phases = alice.phases.iter().map(|p| {
            (p.name, p.bytes_sent, p.bytes_received, p.messages_sent, p.messages_received, p.rounds)
        });
        let expected = [("one", 18, 20, 2, 4, 2), ("two", 65_541, 10, 1, 2, 1)];
        assert_eq!(phases.collect::<Vec<_>>(), expected);
        assert_eq!((alice.bytes_sent, alice.bytes_received, alice.rounds), (65_559, 30, 3));
        assert_eq!((bob.phases[0].name, bob.bytes_received, bob.rounds), ("start", 65_559, 2));
        assert!((65_559..70_000).contains(&bob.wire_bytes_received));
        if !is_relayed {
            assert_eq!(alice.wire_bytes_sent, bob.wire_bytes_received);
            assert_eq!(alice.wire_bytes_received, bob.wire_bytes_sent);
        }
        assert!((65_559..70_000).contains(&alice.wire_bytes_sent));
        let [one, two] = ["one", "two"].map(ProgressEvent::Phase);
        assert!(events.iter().eq([one, two, one, ProgressEvent::Progress { done: 1, total: 2 }]));
    }
}

#[test]
fn dropped_channel_delivers_queued_messages_then_closes() {
    for (mut alice, mut bob) in create_pairs() {
        bob.send(&generate_pattern(1 << 20)).unwrap();
        alice.send(b"we disagree").unwrap();
        drop(alice);
        assert_eq!(bob.recv_at_most(99).unwrap(), b"we disagree");
        assert_eq!(bob.recv_at_most(99), Err(Error::Closed));
        assert_eq!(bob.send(b"hello?"), Err(Error::Closed));
    }
}

#[test]
fn cancelling_stops_blocked_and_later_calls() {
    for (mut alice, mut bob) in create_pairs() {
        let cancellation_token = alice.cancellation_token();
        thread::spawn(move || {
            thread::sleep(SECOND / 20);
            cancellation_token.cancel();
        });
        assert_eq!(alice.recv_value::<u8>(), Err(Error::Cancelled));
        assert_eq!(alice.send(b"x"), Err(Error::Cancelled));
        assert_eq!(alice.wait_for_capacity(), Err(Error::Cancelled));
        assert_eq!(bob.recv_value::<u8>(), Err(Error::Closed));
        assert_eq!(alice.close(), Err(Error::Cancelled));
    }
}

#[test]
fn wait_for_capacity_blocks_until_the_peer_closes() {
    for (mut alice, bob) in create_pairs() {
        let sender = thread::spawn(move || {
            let message = vec![0u8; 1 << 20];
            while alice.send(&message).and_then(|()| alice.wait_for_capacity()).is_ok() {}
            alice.meter().messages_sent
        });
        thread::sleep(SECOND);
        bob.cancellation_token().cancel();
        // The read-ahead, the send queue, and the largest socket buffers.
        assert!((1..64 + 5 + 64).contains(&sender.join().unwrap()));
    }
}

#[test]
fn interceptor_records_modifies_and_disconnects() {
    let (sender, seen) = mpsc::channel();
    let (mut alice, mut bob) = Channel::pair_with_interceptor(move |direction, message| {
        sender.send((direction, message.len())).unwrap();
        message.push(9);
        if message.len() == 4 { InterceptAction::Disconnect } else { InterceptAction::Deliver }
    });
    alice.send(&generate_pattern(3 * MAX_PAYLOAD_BYTES)).unwrap();
    bob.send(&[1u8]).unwrap();
    alice.send(&[0u8; 3]).unwrap();
    assert_eq!(bob.send(&[2u8]), Err(Error::Closed));
    assert_eq!(bob.recv_vec::<u8>(3 * MAX_PAYLOAD_BYTES + 1).unwrap().last(), Some(&9));
    assert_eq!(alice.recv_at_most(9).unwrap(), [1, 9]);
    assert_eq!(bob.recv_at_most(9), Err(Error::Closed));
    assert_eq!(alice.recv_at_most(9), Err(Error::Closed));
    let (there, back) = (Direction::FirstToSecond, Direction::SecondToFirst);
    assert!(seen.try_iter().eq([(there, 3 * MAX_PAYLOAD_BYTES), (back, 1), (there, 3)]));
}
