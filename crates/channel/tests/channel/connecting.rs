//! Connection setup: start order, unauthenticated connections, addresses and deadlines.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use veilset_channel::{
    CancellationToken, ConnectionEvent, ConnectionOptions, Error, Listener, connect,
};

use crate::support::*;

#[test]
fn connecting_side_may_start_first_and_emits_events() {
    for is_forwarded in [false, true] {
        let (_port, address) = reserve_port();
        let target = if is_forwarded { TcpForwarder::default().start(address) } else { address };
        let (recording_options, events) = record_events(create_options());
        let connector = thread::spawn(move || connect(target, &CREDENTIALS, &recording_options));
        assert!(matches!(
            events.recv(),
            Ok(ConnectionEvent::Waiting { last_failure: Some(_), .. })
        ));
        let listener = TestListener::start(address, &CREDENTIALS, create_options());
        assert_exchange_succeeds((connector.join().unwrap().unwrap(), listener.result().unwrap()));
    }
}

#[test]
fn waits_end_at_their_timeout() {
    let short_wait = ConnectionOptions { wait_timeout: SECOND / 2, ..create_options() };
    let (_port, address) = reserve_port();
    assert_fails!(
        connect(address, &CREDENTIALS, &short_wait),
        Error::WaitTimeout { .. },
        "cannot connect to"
    );
    assert_fails!(
        TestListener::start(LOOPBACK, &CREDENTIALS, short_wait).result(),
        Error::WaitTimeout { .. }
    );
}

#[test]
fn unlimited_waits_can_be_cancelled() {
    let cancellation_token = CancellationToken::new();
    let unlimited = ConnectionOptions {
        wait_timeout: Duration::MAX,
        cancellation_token: cancellation_token.clone(),
        ..create_options()
    };
    let listener = TestListener::start(LOOPBACK, &CREDENTIALS, unlimited.clone());
    let silent_listener = TcpListener::bind(LOOPBACK).unwrap();
    let address = silent_listener.local_addr().unwrap();
    let connector = thread::spawn(move || connect(address, &CREDENTIALS, &unlimited));
    let (mut socket, _) = silent_listener.accept().unwrap();
    cancellation_token.cancel();
    assert_fails!(listener.result(), Error::Cancelled);
    assert_fails!(connector.join().unwrap(), Error::Cancelled);
    // The abandoned attempt closes its socket too.
    socket.set_read_timeout(Some(10 * SECOND)).unwrap();
    std::io::copy(&mut socket, &mut std::io::sink()).unwrap();
}

#[test]
fn unauthenticated_connections_do_not_block_the_peer() {
    let listener = TestListener::start_default();
    let address = listener.address;
    let open_socket = || TcpStream::connect(address).unwrap();

    drop(open_socket());
    assert!(matches!(listener.wait_for_rejection(), Error::HandshakeInterrupted));

    let mut http_client = open_socket();
    http_client.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    assert!(matches!(listener.wait_for_rejection(), Error::UnknownProtocol));

    let wrong = connect(address, &generate_credentials(), &create_options());
    assert_fails!(wrong, Error::Authentication(_), "different secrets");
    assert_fails!(
        Err::<(), _>(listener.wait_for_rejection()),
        Error::Authentication(_),
        "different secrets"
    );

    let mut idle: Vec<_> = (0..130).map(|_| open_socket()).collect();
    assert!(matches!(listener.wait_for_rejection(), Error::HandshakeTimeout));
    idle[129].write_all(b"\x16\x03\x01\x01\x00half a record").unwrap();
    assert_exchange_succeeds(listener.connect_via(address, &create_options()));
}

#[test]
fn idle_connection_is_rejected_after_the_timeout() {
    let listener = TestListener::start(LOOPBACK, &CREDENTIALS, create_short_timeout_options());
    let (address, _idle) = (listener.address, TcpStream::connect(listener.address).unwrap());
    assert!(matches!(listener.wait_for_rejection(), Error::HandshakeTimeout));
    assert_exchange_succeeds(listener.connect_via(address, &create_options()));
}

#[test]
fn other_protocol_is_reported_without_retry() {
    let address = start_server(|mut socket| {
        socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        std::io::copy(&mut socket, &mut std::io::sink()).ok();
    });
    assert_fails!(
        connect(address, &CREDENTIALS, &create_options()),
        Error::UnknownProtocol,
        "not Veilset"
    );
}

#[test]
fn one_port_serves_consecutive_runs() {
    let (_port, address) = reserve_port();
    let run = || {
        TestListener::start(address, &CREDENTIALS, create_options())
            .connect_via(address, &create_options())
    };
    assert_exchange_succeeds(run());
    drop(run());
    assert_exchange_succeeds(run());
}

#[test]
fn host_names_and_ipv6_work() {
    let listener = TestListener::start("localhost:0", &CREDENTIALS, create_options());
    let name = format!("localhost:{}", listener.address.port());
    assert_exchange_succeeds(listener.connect_via(name, &create_options()));
    if TcpListener::bind("[::1]:0").is_err() {
        return eprintln!("skipped IPv6: this machine has none");
    }
    let listener = TestListener::start("[::1]:0", &CREDENTIALS, create_options());
    let address = listener.address;
    assert_exchange_succeeds(listener.connect_via(address, &create_options()));
}

#[test]
fn invalid_addresses_are_rejected_without_retry() {
    for address in ["", "localhost", ":0", "localhost:99999", "::1:0", "http://localhost:0"] {
        assert_fails!(Listener::bind(address), Error::Config(_), "not an address like");
        assert_fails!(
            connect(address, &CREDENTIALS, &create_options()),
            Error::Config(_),
            "not an address"
        );
    }
    let taken = Listener::bind(LOOPBACK).unwrap();
    assert_fails!(Listener::bind(taken.local_addr()), Error::Listen { .. }, "cannot listen on");
}

#[test]
fn unspecified_ipv6_address_also_accepts_ipv4() {
    // An IPv4-mapped loopback address can only be bound by a dual-stack socket.
    if TcpListener::bind("[::1]:0").is_err() {
        return eprintln!("skipped: this machine has no IPv6");
    }
    for address in ["[::ffff:127.0.0.1]:0", "[::]:0"] {
        let listener = TestListener::start(address, &CREDENTIALS, create_options());
        let ipv4_address = format!("127.0.0.1:{}", listener.address.port());
        assert_exchange_succeeds(listener.connect_via(ipv4_address, &create_options()));
    }
}

#[test]
fn reserved_port_refuses_connections_until_accept() {
    let listener = Listener::reserve(LOOPBACK).unwrap();
    let address = listener.local_addr();
    let error = TcpStream::connect(address).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::ConnectionRefused);
    let connector = thread::spawn(move || connect(address, &CREDENTIALS, &create_options()));
    let accepted = listener.accept(&CREDENTIALS, &create_options()).unwrap();
    assert_exchange_succeeds((connector.join().unwrap().unwrap(), accepted));
}

#[test]
fn deadline_ends_a_wait_and_a_run_that_keep_alives_hold_open() {
    let deadline = SECOND / 10;
    let expected = Error::DeadlineExceeded { deadline };
    let options = create_options();
    options.cancellation_token.set_deadline(deadline).unwrap();
    let (_port, address) = reserve_port();
    assert_eq!(connect(address, &CREDENTIALS, &options).unwrap_err(), expected);

    let (mut alice, mut bob) = create_tls_pair(create_options(), create_options());
    alice.cancellation_token().set_deadline(deadline).unwrap();
    assert_eq!(alice.recv_value::<u8>(), Err(expected.clone()));
    assert_eq!(bob.recv_value::<u8>(), Err(Error::Closed));
    assert!(!expected.is_connection_lost());
}
