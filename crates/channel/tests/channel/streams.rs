//! An open connection over links that are slow, silent or broken.

use std::io::{self, Cursor, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Instant;

use veilset_channel::{Channel, Error, ErrorCategory, LinkProfile};

use crate::support::*;

fn connect_through(
    forwarder: &TcpForwarder,
    options: veilset_channel::ConnectionOptions,
) -> (Channel, Channel) {
    let listener = TestListener::start(LOOPBACK, &CREDENTIALS, options.clone());
    let forwarder_address = forwarder.start(listener.address);
    listener.connect_via(forwarder_address, &options)
}

/// A channel whose peer is a bare socket.
fn create_raw_socket_pair() -> (Channel, TcpStream) {
    let listener = TcpListener::bind(LOOPBACK).unwrap();
    let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (reader, writer) = (socket.try_clone().unwrap(), socket.try_clone().unwrap());
    let channel =
        Channel::from_stream(reader, writer, move || drop(socket.shutdown(Shutdown::Both)));
    (channel.unwrap(), listener.accept().unwrap().0)
}

#[test]
fn full_read_ahead_causes_no_deadlock_or_timeout() {
    let message = generate_pattern(110 << 20);
    let (mut alice, mut bob) =
        create_tls_pair(create_short_timeout_options(), create_short_timeout_options());
    alice.send(&message).unwrap();
    bob.send(&message).unwrap();
    thread::sleep(2 * SECOND);
    assert!(bob.meter().wire_bytes_received < 65 << 20);
    assert!(alice.recv_vec::<u8>(message.len()).unwrap() == message);
    assert!(bob.recv_vec::<u8>(message.len()).unwrap() == message);
    assert_exchange_succeeds((alice, bob));
}

#[test]
fn replies_never_wait_for_a_full_socket() {
    let (mut alice, mut bob) = create_tls_pair(create_options(), create_options());
    let (bytes, replies) = (generate_pattern(1 << 16), 0..1800);
    let reply = |number: usize| &bytes[number..][..60_000];
    for number in replies.clone() {
        bob.send(b"?").unwrap();
        alice.recv_value::<u8>().unwrap();
        alice.send(reply(number)).unwrap();
    }
    for number in replies {
        assert!(bob.recv_at_most(1 << 16).unwrap() == reply(number));
    }
    assert_exchange_succeeds((alice, bob));
}

#[test]
fn keep_alives_outlast_the_timeouts_of_the_peer_and_of_a_relay() {
    let listener = TestListener::start(LOOPBACK, &CREDENTIALS, create_short_timeout_options());
    let forwarder_address = TcpForwarder::default().start(listener.address);
    let channels = listener.connect_via(forwarder_address, &create_options());
    thread::sleep(5 * SECOND / 2);
    assert_exchange_succeeds(channels);
}

#[test]
fn a_silent_link_times_out() {
    let forwarder = TcpForwarder::default();
    let (mut alice, mut bob) = connect_through(&forwarder, create_short_timeout_options());
    forwarder.inject_fault(Fault::Stall);
    bob.send(&vec![0u8; 30 << 20]).unwrap();
    assert_fails!(bob.wait_for_capacity(), Error::IdleTimeout);
    assert_fails!(alice.recv_value::<u8>(), Error::IdleTimeout);
    assert_fails!(alice.send(b"x"), Error::IdleTimeout);
    assert_fails!(bob.close(), Error::IdleTimeout);
}

#[test]
fn lost_connection_fails_every_call() {
    let forwarder = TcpForwarder::default();
    let (mut alice, _bob) = connect_through(&forwarder, create_options());
    forwarder.inject_fault(Fault::Disconnect);
    assert_eq!(alice.recv_value::<u8>(), Err(Error::Closed));
    assert_eq!(alice.send(b"x"), Err(Error::Closed));
    assert_eq!(alice.close(), Err(Error::Closed));
}

#[test]
fn modified_ciphertext_is_a_network_error() {
    let forwarder = TcpForwarder::default();
    let (mut alice, mut bob) = connect_through(&forwarder, create_options());
    alice.send(b"x").unwrap();
    bob.recv_value::<u8>().unwrap();
    forwarder.inject_fault(Fault::FlipBit);
    alice.send(b"x").ok();
    assert_fails!(bob.recv_value::<u8>(), Error::ConnectionFailed { .. } | Error::Closed);
}

#[test]
fn close_delivers_the_send_queue_over_an_emulated_link() {
    let listener = TestListener::start_default();
    let forwarder_address =
        "80mbit,100ms".parse::<LinkProfile>().unwrap().start_emulator(listener.address).unwrap();
    let (mut alice, mut bob) =
        listener.connect_via(forwarder_address.local_addr(), &create_options());
    let (message, start) = (generate_pattern(3_000_000), Instant::now());
    alice.send(&message).unwrap();
    bob.send(b"never read").unwrap();
    alice.close().unwrap();
    // Only a lower bound, which no load on the machine can break: 300 ms and a round trip.
    assert!(start.elapsed().as_millis() >= 400);
    assert!(bob.recv_vec::<u8>(message.len()).unwrap() == message);
}

#[test]
fn close_fails_if_the_peer_closed_before_the_last_message() {
    let (mut channel, mut peer) = create_raw_socket_pair();
    channel.send(b"x").unwrap();
    peer.write_all(b"\x08\0\0\x04\0\0\0\0\0\0\0\0").unwrap();
    assert_eq!(channel.close(), Err(Error::Closed));
}

#[test]
fn frames_follow_the_documented_format() {
    let (mut channel, mut peer) = create_raw_socket_pair();
    peer.write_all(b"\0\0\0\x03\x02\0\0\x02hi").unwrap();
    assert_eq!(channel.recv_at_most(9).unwrap(), b"hi");
    channel.send(b"abc").unwrap();
    drop(channel);
    let mut bytes = Vec::new();
    peer.read_to_end(&mut bytes).unwrap();
    let mut rest = bytes.as_slice();
    for frame in [&b"\x03\0\0\x02abc"[..], b"\x08\0\0\x04\x01\0\0\0\0\0\0\0"] {
        while let Some(after_keep_alive) = rest.strip_prefix(b"\0\0\0\x03") {
            rest = after_keep_alive;
        }
        rest = rest.strip_prefix(frame).unwrap();
    }
    assert!(rest.is_empty());
}

#[test]
fn malformed_frames_are_rejected() {
    let receive = |bytes: &[u8]| {
        let mut channel =
            Channel::from_stream(Cursor::new(bytes.to_vec()), io::sink(), || ()).unwrap();
        channel.recv_at_most(usize::MAX)
    };
    let too_long = [b"\xfd\xff\0\x02", b"\xff\xff\xff\x02", b"\x01\0\0\x03"];
    let too_short = [b"\0\0\0\x01", b"\0\0\0\x04"];
    for header in [&too_long[..], &too_short, &[b"\0\0\0\0", b"\0\0\0\x05"]].concat() {
        assert_fails!(receive(header), Error::InvalidFrame { .. });
    }
    let whole = b"\x02\0\0\x02hi";
    for cut in 0..whole.len() {
        assert_eq!(receive(&whole[..cut]), Err(Error::Closed));
    }
}

#[test]
fn shutdown_closes_the_socket_and_keeps_the_meter() {
    let (mut channel, mut peer) = create_raw_socket_pair();
    channel.send(b"x").unwrap();
    peer.write_all(b"\x08\0\0\x04\x01\0\0\0\0\0\0\0").unwrap();
    assert_eq!(channel.shutdown(), Ok(()));
    // The end of the stream arrives while `channel` is still alive.
    peer.set_read_timeout(Some(10 * SECOND)).unwrap();
    let wire_bytes = peer.read_to_end(&mut Vec::new()).unwrap();
    assert_eq!(channel.shutdown(), Ok(()));
    assert_eq!(channel.send(b"y"), Err(Error::Closed));
    let meter = channel.close().unwrap();
    assert_eq!((meter.messages_sent, meter.wire_bytes_sent), (1, wire_bytes as u64));
}

#[test]
fn connection_cut_at_any_byte_is_a_network_error() {
    let record = [b"\xfc\xff\0\x01", &generate_pattern(65_532)[..], b"\x02\0\0\x02hi"].concat();
    for length in [0, 3, 4, 100, 65_536, 65_539, record.len() - 1] {
        let reader = Cursor::new(record[..length].to_vec());
        let mut channel = Channel::from_stream(reader, io::sink(), || ()).unwrap();
        let error = channel.recv_vec::<u8>(65_534).unwrap_err();
        assert!(error.is_connection_lost() && error.category() == ErrorCategory::Network);
    }
}
