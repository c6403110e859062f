//! Meeting the partner, on the networks and machines that users have.

use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use veilset::channel::CancellationToken;
use veilset::connection::{ConnectionConfig, SecretSource};
use veilset::lists::{ItemSet, Kind};
use veilset::{Job, Operation, Options, Recipient};

use crate::relay::{Behaviour, spawn_relay};
use crate::support::*;

pub const RECEIVER: &str = "union a --kind text --result me";
pub const SENDER: &str = "union b --kind text --result peer";

#[track_caller]
fn assert_union(receiver: Process, sender: Process) -> String {
    let [receiver, sender] = wait_for_both(receiver, sender);
    let messages = receiver.stderr.clone();
    assert_eq!(sender.assert_success(), "");
    assert_eq!(receiver.assert_success(), format_numbers(0..1500));
    messages
}

#[test]
fn either_role_listens_behind_a_relay() {
    let directory = TestDirectory::new();
    let (receiver, address) = directory.spawn_listener(RECEIVER);
    assert_union(
        receiver,
        directory.spawn_connector(SENDER, spawn_relay(address, Behaviour::Plain).address),
    );
    let (sender, address) = directory.spawn_listener(SENDER);
    assert_union(
        directory.spawn_connector(RECEIVER, spawn_relay(address, Behaviour::Plain).address),
        sender,
    );
}

#[test]
fn the_early_side_waits_visibly_and_the_port_serves_again() {
    let (directory, address) = (TestDirectory::new(), find_free_address());
    let listen = || directory.spawn(&format!("{RECEIVER} --listen {address}"));
    let mut sender = directory.spawn_connector(SENDER, address);
    assert!(sender.wait_for_line("Waiting for the peer").contains("refused"));
    assert_union(listen(), sender);

    let mut receiver = listen();
    receiver.wait_for_line("Waiting for the peer");
    assert_union(receiver, directory.spawn_connector(SENDER, address));
}

#[test]
fn unauthenticated_connections_are_rejected_and_the_peer_is_accepted() {
    let directory = TestDirectory::new();
    let (mut receiver, address) = directory.spawn_listener(RECEIVER);
    let _idle = TcpStream::connect(address).unwrap();
    for _ in 0..20 {
        drop(TcpStream::connect(address).unwrap());
        TcpStream::connect(address).unwrap().write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    }
    directory.spawn("secret other.secret").wait_for_exit().assert_success();
    let wrong_secret_client =
        directory.spawn_connector(&format!("{SENDER} --secret other.secret"), address);
    wrong_secret_client
        .wait_for_exit()
        .assert_failure(3, "authentication failed")
        .assert_stderr_contains("Nothing was disclosed");
    receiver.wait_for_line("authentication failed");
    let messages = assert_union(receiver, directory.spawn_connector(SENDER, address));
    assert_eq!(messages.matches("rejected 127").count(), 5 + 1, "{messages}");
}

#[test]
fn host_names_proxies_and_ipv6_work() {
    let directory = TestDirectory::new();
    let (receiver, address) = directory.spawn_listener(RECEIVER);
    let (proxy, port) = (spawn_relay(address, Behaviour::Proxy).address, address.port());
    let sender = format!("{SENDER} --connect localhost:{port} --proxy http://{proxy}");
    assert_union(receiver, directory.spawn(&sender));

    if TcpListener::bind("[::1]:0").is_err() {
        return report_skipped("this machine has no IPv6 loopback");
    }
    let mut receiver = directory.spawn(&format!("{RECEIVER} --listen '[::1]:0'"));
    let sender = directory.spawn(&format!("{SENDER} --connect '{}'", receiver.read_address()));
    assert_union(receiver, sender);
}

#[test]
fn certificates_replace_the_secret() {
    let directory = TestDirectory::new();
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    directory.write("ca.pem", authority.pem());
    for name in ["north", "south"] {
        let (params, key) = (CertificateParams::new([name.into()]), KeyPair::generate().unwrap());
        directory.write(
            &format!("{name}.pem"),
            params.unwrap().signed_by(&key, &authority).unwrap().pem(),
        );
        directory.write(&format!("{name}.key"), key.serialize_pem());
    }
    let args = |side, own, peer| {
        format!("{side} --cert {own}.pem --key {own}.key --ca ca.pem --peer-name {peer}")
    };
    let (receiver, address) = directory.spawn_listener(&args(RECEIVER, "north", "south"));
    directory
        .spawn_connector(&args(SENDER, "south", "east"), address)
        .wait_for_exit()
        .assert_failure(3, "authentication failed");
    assert_union(receiver, directory.spawn_connector(&args(SENDER, "south", "north"), address));
}

/// Plays the sender in this process, after a pause. Returns whether its run succeeded.
fn send_after(pause: Duration, directory: &TestDirectory, address: SocketAddr) -> bool {
    let secret = directory.secret.clone().map(SecretSource::Value);
    let config = ConnectionConfig {
        connect: Some(address.to_string()),
        secret,
        ..ConnectionConfig::default()
    };
    let mut channel = config.open().unwrap().open_channel(&CancellationToken::new(), drop).unwrap();
    std::thread::sleep(pause);
    let set = ItemSet::parse(Kind::Text, directory.read("b").lines()).unwrap();
    let job = Job::new(Operation::Union, &set, Options::new(Recipient::Peer)).unwrap();
    job.run(&mut channel).is_ok()
}

#[test]
fn keep_alives_carry_a_slow_peer() {
    let (directory, idle_timeout) = (TestDirectory::new(), Duration::from_secs(2));
    let (receiver, address) =
        directory.spawn_listener(&format!("{RECEIVER} --timeout 2 --wait 1m"));
    let relay = spawn_relay(address, Behaviour::DropsIdle(idle_timeout));
    assert!(send_after(idle_timeout * 3 / 2, &directory, relay.address));
    assert_eq!(receiver.wait_for_exit().assert_success(), format_numbers(0..1500));
}

#[test]
fn a_result_is_written_although_the_close_fails() {
    let directory = TestDirectory::new();
    let (receiver, address) = directory.spawn_listener(&format!("{RECEIVER} --output all"));
    send_after(
        Duration::ZERO,
        &directory,
        spawn_relay(address, Behaviour::DropsCloseFrame).address,
    );
    receiver
        .wait_for_exit()
        .assert_stderr_contains("warning: the result here is complete")
        .assert_success();
    assert_eq!(directory.read("all"), format_numbers(0..1500));
}

/// Runs the command with `prefix` before it, in both roles and on the curve and off it.
fn assert_interoperates(prefix: &str) {
    let directory = TestDirectory::new();
    directory.write("a", format_numbers(0..60));
    directory.write("b", format_numbers(30..90));
    for (own, other, protocol) in [(RECEIVER, SENDER, "auto"), (SENDER, RECEIVER, "dh")] {
        let (listener, address) =
            directory.spawn_listener(&format!("{other} --protocol {protocol}"));
        let connector =
            format!("exec {prefix} '{VEILSET}' {own} --protocol {protocol} --connect {address}");
        let outputs = wait_for_both(listener, directory.spawn_shell(&connector))
            .map(ProcessOutput::assert_success);
        assert_eq!(outputs.concat(), format_numbers(0..90));
    }
}

#[test]
fn the_portable_backend_runs_against_the_vector_one() {
    assert_interoperates("env VEILSET_BACKEND=portable");
}

#[test]
fn a_processor_without_avx_runs_against_one_with_it() {
    let has_qemu =
        TestDirectory::empty().spawn_shell("command -v qemu-x86_64").wait_for_exit().status
            == Some(0);
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) || !has_qemu {
        return report_skipped("a processor without AVX needs qemu-x86_64 on x86-64 Linux");
    }
    assert_interoperates("qemu-x86_64 -cpu qemu64");
}
