//! Each failure gives a clear message, its own status, and no partial file.

use crate::network::{RECEIVER, SENDER};
use crate::relay::{Behaviour, spawn_relay};
use crate::support::*;

#[test]
fn both_sides_name_a_mismatched_setting() {
    let directory = TestDirectory::new();
    directory.write("ips", "192.0.2.1\n");
    let mismatches = [
        ("count b --kind text --result peer", "the operation", "union", "count"),
        ("union ips --kind ip --result peer", "--kind", "text", "ip"),
        ("union b --kind text --result peer --protocol dh", "--protocol", "auto", "dh"),
        ("union b --kind text --result both", "--result", "me", "both"),
    ];
    for (connector, setting, here, there) in mismatches {
        let [first, second] =
            directory.run_pair(&format!("{RECEIVER} --output all --report report"), connector);
        first.assert_failure(
            4,
            &format!("disagree on {setting}: \"{here}\" here, \"{there}\" there"),
        );
        second.assert_failure(
            4,
            &format!("disagree on {setting}: \"{there}\" here, \"{here}\" there"),
        );
        assert_eq!(directory.list_new_files(), ["ips", "report"]);
        let report = directory.read_json("report");
        assert_eq!(report["released"], false);
        assert!(report["error"].as_str().unwrap().contains(setting));
    }
}

#[test]
fn too_little_memory_is_rejected_before_connecting() {
    let directory = TestDirectory::new();
    let receiver = directory
        .spawn_connector(&format!("{RECEIVER} --memory 1MiB --wait 0"), find_free_address());
    receiver.wait_for_exit().assert_failure(2, "--memory allows 1 MiB");
}

/// A receiver with an existing output, and a sender, stuck in the middle of a run.
fn spawn_stalled_pair(directory: &TestDirectory, flags: &str) -> [Process; 2] {
    directory.write("all", "old\n");
    let (receiver, address) =
        directory.spawn_listener(&format!("{RECEIVER} --output all --report report {flags}"));
    let relay = spawn_relay(address, Behaviour::StopsForwarding);
    let sender = directory.spawn_connector(SENDER, relay.address);
    relay.silent.recv().unwrap();
    [receiver, sender]
}

#[track_caller]
fn assert_untouched(directory: &TestDirectory, receiver: ProcessOutput) {
    receiver.assert_stderr_contains("that this side has 1000 distinct items");
    assert_eq!(directory.read("all"), "old\n");
    assert_eq!(directory.list_new_files(), ["all", "report"]);
    let report = directory.read_json("report");
    assert_eq!((&report["released"], &report["peer_items"]), (&false.into(), &1000.into()));
    assert!(report["error"].is_string());
}

#[test]
fn a_killed_peer_leaves_the_output_untouched() {
    let directory = TestDirectory::new();
    let [receiver, sender] = spawn_stalled_pair(&directory, "");
    sender.send_signal("KILL");
    assert_untouched(
        &directory,
        receiver.wait_for_exit().assert_failure(3, "closed the connection"),
    );
}

#[test]
fn a_silent_link_times_out() {
    let directory = TestDirectory::new();
    let [receiver, _sender] = spawn_stalled_pair(&directory, "--timeout 2 --wait 1m");
    assert_untouched(
        &directory,
        receiver.wait_for_exit().assert_failure(3, "the link went silent"),
    );
}

#[test]
fn a_signal_stops_a_run_a_wait_and_a_read() {
    let directory = TestDirectory::new();
    let [receiver, sender] = spawn_stalled_pair(&directory, "");
    receiver.send_signal("INT");
    assert_untouched(
        &directory,
        receiver.wait_for_exit().assert_failure(130, "error: interrupted"),
    );
    sender.wait_for_exit().assert_failure(3, "closed the connection");

    let (mut waiting, _) = directory.spawn_listener(RECEIVER);
    waiting.wait_for_line("Waiting for the peer");
    waiting.send_signal("TERM");
    waiting.wait_for_exit().assert_failure(130, "Nothing was disclosed");

    let mut reading = directory.spawn("union - --kind text --result me --listen 127.0.0.1:0 -v");
    reading.wait_for_line("read: ");
    reading.send_signal("INT");
    reading.wait_for_line("error: interrupted");
    assert_eq!(reading.wait_for_exit().status, Some(130));
}

#[test]
fn a_failed_write_leaves_no_partial_file() {
    let directory = TestDirectory::new();
    directory.write("all", "old\n");
    let run = |script: &str, close_pipe: bool| {
        let mut receiver = directory.spawn_shell(&format!("{script} --listen 127.0.0.1:0"));
        if close_pipe {
            drop(receiver.child.stdout.take());
        }
        directory.spawn_connector(SENDER, receiver.read_address()).wait_for_exit().assert_success();
        receiver.wait_for_exit()
    };
    // A limit on the size of files fails a write half-way, as a full disk does.
    run(&format!("ulimit -f 1; veilset {RECEIVER} --output all"), false)
        .assert_failure(1, "cannot write all");
    assert_eq!(
        (directory.read("all"), directory.list_new_files()),
        ("old\n".into(), vec!["all".into()])
    );
    run(&format!("veilset {RECEIVER}"), true)
        .assert_failure(1, "cannot write standard output: Broken pipe");
    if cfg!(target_os = "linux") {
        run(&format!("veilset {RECEIVER} >/dev/full"), false).assert_failure(1, "No space left");
    }
}

#[test]
fn waiting_for_an_absent_peer_times_out() {
    let directory = TestDirectory::new();
    directory
        .spawn_connector(&format!("{SENDER} --timeout 1"), find_free_address())
        .wait_for_exit()
        .assert_failure(3, "no peer at");
    let (_listener, address) = directory.spawn_listener(RECEIVER);
    directory
        .spawn(&format!("{RECEIVER} --listen {address}"))
        .wait_for_exit()
        .assert_failure(3, "cannot listen on");
}

#[test]
fn the_deadline_ends_a_run_a_wait_and_a_read() {
    let directory = TestDirectory::new();
    let [receiver, _sender] = spawn_stalled_pair(&directory, "--deadline 3s");
    assert_untouched(&directory, receiver.wait_for_exit().assert_failure(3, "deadline"));

    let (waiting, _) = directory.spawn_listener(&format!("{RECEIVER} --deadline 1s"));
    waiting.wait_for_exit().assert_failure(3, "deadline");
    for command in ["check -", "convert -", "count - --result me --listen 127.0.0.1:0"] {
        let mut reading = directory.spawn(&format!("{command} --kind text --deadline 50ms"));
        assert!(reading.wait_for_line("error: ").contains("deadline"));
        assert_eq!(reading.wait_for_exit().status, Some(3));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_lack_of_file_descriptors_is_a_local_failure() {
    let directory = TestDirectory::new();
    directory.spawn("secret pair.secret").wait_for_exit().assert_success();
    let run = format!("{RECEIVER} -o all --secret pair.secret --listen 127.0.0.1:0 --wait 0");
    for command in [run.as_str(), "demo", "bench --items 10"] {
        let script = format!("ulimit -n 4; exec veilset {command}");
        directory.spawn_shell(&script).wait_for_exit().assert_failure(1, "Too many open files");
    }
}

#[test]
fn an_invalid_proxy_is_rejected_without_its_password() {
    let directory = TestDirectory::new();
    let args = format!("{SENDER} --proxy socks5://user:hunter2@127.0.0.1:1 --wait 0");
    let output = directory.spawn_connector(&args, find_free_address()).wait_for_exit();
    assert!(!output.assert_failure(2, "proxy").stderr.contains("hunter2"));
}
