//! The relay, with two-party runs.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;

use veilset_channel::relay::{self, RelayEvent, RelayOptions};
use veilset_channel::{ConnectionEvent, ConnectionOptions, Error, Identity, RelayFailure, connect};

use crate::certificates::Authority;
use crate::proxies::{create_proxy_options, start_proxy};
use crate::support::*;

fn create_short_wait_options() -> ConnectionOptions {
    ConnectionOptions { wait_timeout: SECOND / 2, ..create_options() }
}

#[test]
fn concurrent_runs_are_paired_by_secret() {
    let credentials = [(); 20].map(|()| generate_credentials());
    run_concurrently((0..40).map(|index| index / 2), |run_index: usize| {
        let credentials = &credentials[run_index];
        let mut channel = relay::connect(*SHARED_RELAY, credentials, &create_options()).unwrap();
        channel.send_value(&run_index).unwrap();
        assert_eq!(channel.recv_value(), Ok(run_index));
        channel.close().unwrap();
    });
}

#[test]
fn wrong_secret_is_distinguished_from_an_absent_peer() {
    let relay = TestRelay::start_default();
    let connect_briefly =
        || relay::connect(relay.address, &generate_credentials(), &create_short_wait_options());
    let (options, events) = record_events(create_options());
    let get_next_failure = || match events.recv().unwrap() {
        ConnectionEvent::Waiting { last_failure: Some(Error::Relay { failure, .. }), .. } => {
            failure
        }
        event => panic!("unexpected event {event:?}"),
    };
    let address = relay.address;
    let waiting = thread::spawn(move || relay::connect(address, &CREDENTIALS, &options));
    assert_eq!(get_next_failure(), RelayFailure::NoMatchingPeer);
    assert_fails!(connect_briefly(), Error::WaitTimeout { .. }, "a different secret");
    // The other party may belong to another run, so the wait continues.
    while get_next_failure() != RelayFailure::UnmatchedPeer {}
    let channel = relay::connect(address, &CREDENTIALS, &create_options()).unwrap();
    assert_exchange_succeeds((channel, waiting.join().unwrap().unwrap()));
    assert_fails!(connect_briefly(), Error::WaitTimeout { .. }, "no waiting peer");
}

#[test]
fn certificates_are_paired_only_if_each_side_accepts_the_other() {
    let (relay, options) = (TestRelay::start_default(), create_options());
    let (trusted, other) = (Authority::new(), Authority::new());
    let alice = trusted.create_credentials(trusted.issue_certificate("alice"), "bob");
    let bob = trusted.create_credentials(trusted.issue_certificate("bob"), "alice");
    let untrusted = trusted.create_credentials(other.issue_certificate("bob"), "alice");
    let wrong_name = trusted.create_credentials(trusted.issue_certificate("carol"), "alice");
    run_concurrently([&alice, &untrusted, &wrong_name], |credentials| {
        let result = relay::connect(relay.address, credentials, &create_short_wait_options());
        assert_fails!(result, Error::WaitTimeout { .. }, "a different secret or certificate");
    });
    assert_eq!(relay.events.try_iter().count(), 0);
    let parties = [&alice, &bob].map(|credentials| (relay.address, credentials, &options));
    assert_exchange_succeeds(connect_through_relay(parties));
}

#[test]
fn relay_is_reached_through_a_proxy() {
    let (address, credentials) = (*SHARED_RELAY, generate_credentials());
    let proxied =
        create_proxy_options("me:p@ss:w/rd@", start_proxy(address, &[&[503], &[200]], true));
    let options = [&proxied, &create_options()];
    assert_exchange_succeeds(connect_through_relay(
        options.map(|options| (address, &credentials, options)),
    ));
}

#[test]
fn parties_reconnect_after_a_lost_link() {
    let (credentials, options, forwarder) =
        (generate_credentials(), create_options(), TcpForwarder::default());
    let connect_via = |address| {
        connect_through_relay(
            [address, *SHARED_RELAY].map(|address| (address, &credentials, &options)),
        )
    };
    let (mut alice, mut bob) = connect_via(forwarder.start(*SHARED_RELAY));
    forwarder.inject_fault(Fault::Disconnect);
    assert!(alice.recv_value::<u8>().unwrap_err().is_connection_lost());
    assert!(bob.recv_value::<u8>().unwrap_err().is_connection_lost());
    assert_exchange_succeeds(connect_via(*SHARED_RELAY));
}

#[test]
fn waiting_party_survives_a_restart_of_the_relay() {
    let (_port, address) = reserve_port();
    let first_relay = TestRelay::start(address, RelayOptions::default());
    let (options, events) = record_events(create_options());
    let waiting = thread::spawn(move || relay::connect(address, &CREDENTIALS, &options));
    assert!(matches!(events.recv(), Ok(ConnectionEvent::Waiting { last_failure: Some(_), .. })));
    drop(first_relay);
    let _second_relay = TestRelay::start(address, RelayOptions::default());
    let channel = relay::connect(address, &CREDENTIALS, &create_options()).unwrap();
    assert_exchange_succeeds((channel, waiting.join().unwrap().unwrap()));
}

#[test]
fn modified_packets_are_a_network_error() {
    let (credentials, options, forwarder) =
        (generate_credentials(), create_options(), TcpForwarder::default());
    let addresses = [forwarder.start(*SHARED_RELAY), *SHARED_RELAY];
    let (mut alice, mut bob) =
        connect_through_relay(addresses.map(|address| (address, &credentials, &options)));
    forwarder.inject_fault(Fault::FlipBit);
    alice.send(b"x").ok();
    assert_eq!(
        bob.recv_value::<u8>().unwrap_err().category(),
        veilset_channel::ErrorCategory::Network
    );
}

#[test]
fn unauthenticated_connections_are_dropped_and_do_not_block_a_run() {
    let relay =
        TestRelay::start(LOOPBACK, RelayOptions { max_connections: 8, ..Default::default() });
    let get_next_reason = || match relay.events.recv().unwrap() {
        RelayEvent::ConnectionDropped { reason, .. } => Some(reason),
        _ => None,
    };
    let requests: [(&[u8], _); _] = [
        (b"GET / HTTP/1.1\r\n\r\n", RelayFailure::InvalidRequest),
        (b"\x01\0\x0f\0veilset-relay/2", RelayFailure::UnsupportedVersion),
        (b"\x01\0\x0f\0veilset-relay/1\x03\0\x02\0\0\0", RelayFailure::InvalidRequest),
        (b"\x01\0\x0f\0veilset-relay/1\x0a\x01\x01\0x", RelayFailure::InvalidRequest),
    ];
    for (request, expected) in requests {
        let mut socket = TcpStream::connect(relay.address).unwrap();
        socket.write_all(request).unwrap();
        socket.read_to_end(&mut Vec::new()).unwrap();
        assert_eq!(get_next_reason(), Some(expected));
    }
    let options = create_options();
    let connect_pair = || connect_through_relay([(relay.address, &*CREDENTIALS, &options); 2]);
    let earlier_run = connect_pair();
    assert_eq!(get_next_reason(), None);
    let _idle_sockets = [(); 30].map(|()| TcpStream::connect(relay.address).unwrap());
    (0..24).for_each(|_| assert_eq!(get_next_reason(), Some(RelayFailure::AtCapacity)));
    assert_exchange_succeeds(connect_pair());
    assert_exchange_succeeds(earlier_run);
}

#[test]
fn restricted_relay_rejects_other_runs() {
    let keys = [(); 2].map(|()| Identity::generate().unwrap().public_key());
    let options = RelayOptions { allowed_groups: vec![keys.into()], ..Default::default() };
    let relay = TestRelay::start(LOOPBACK, options);
    let result = relay::connect(relay.address, &CREDENTIALS, &create_options());
    assert_fails!(result, Error::Relay { failure: RelayFailure::NotAllowed, .. });
}

#[test]
fn relay_and_listener_are_not_mistaken_for_each_other() {
    assert_fails!(connect(*SHARED_RELAY, &CREDENTIALS, &create_options()), Error::UnknownProtocol);
    let result =
        relay::connect(TestListener::start_default().address, &CREDENTIALS, &create_options());
    assert_fails!(result, Error::Relay { failure: RelayFailure::InvalidResponse, .. });
}

#[test]
fn closing_with_full_windows_does_not_deadlock() {
    let (alice, bob) = create_relayed_pair();
    let message = vec![0u8; 70 << 20];
    let results = run_concurrently([alice, bob], |mut channel| {
        channel.send(&message)?;
        channel.shutdown()
    });
    assert!(results.contains(&Err(Error::Closed)));
}

#[test]
fn packet_buffer_is_independent_of_read_boundaries() {
    let mut stream = Vec::new();
    for length in [1, 65_535, 65_535, 300, 65_000, 65_535, 2u16] {
        stream.extend([10, 0].into_iter().chain(length.to_le_bytes()));
        stream.extend(generate_pattern(length.into()));
    }
    for read_bytes in [1, 1000, 65_538, 65_539, usize::MAX] {
        relay::fuzzing::check_packets(&stream, read_bytes);
    }
}
