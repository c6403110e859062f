//! A result is never lost or replaced by a dangerous one, and a report is never stale.

use std::io::Read;

use crate::network::{RECEIVER, SENDER};
use crate::support::*;

/// Returns the path that follows `marker` in the process's standard error.
#[track_caller]
fn find_named_path<'a>(output: &'a ProcessOutput, marker: &str) -> &'a str {
    let (_, rest) = output.stderr.split_once(marker).expect(&output.stderr);
    rest.split_whitespace().next().unwrap()
}

#[test]
fn a_result_is_kept_and_named_if_the_rename_fails() {
    let directory = TestDirectory::new();
    let (receiver, address) =
        directory.spawn_listener(&format!("{RECEIVER} -o all --report report"));
    std::fs::create_dir(directory.get_path("all")).unwrap();
    directory.spawn_connector(SENDER, address).wait_for_exit().assert_success();
    let output = receiver.wait_for_exit().assert_failure(1, "cannot write all");
    assert_eq!(directory.read(find_named_path(&output, "saved in ")), format_numbers(0..1500));
    assert!(directory.read_json("report")["error"].as_str().unwrap().ends_with("all.recovered"));
}

#[test]
fn outputs_that_would_lose_the_result_are_rejected_before_connecting() {
    let directory = TestDirectory::new();
    let run = |setup: &str, flags: &str| {
        let script = format!("{setup} veilset {RECEIVER} --listen 127.0.0.1:0 --wait 0 {flags}");
        directory.spawn_shell(&script).wait_for_exit()
    };
    run("ln -s all link;", "-o all --report link").assert_failure(2, "both --output and --report");
    run("", ">&-").assert_failure(1, "standard output is closed");
    run("", "1<a").assert_failure(1, "standard output is closed");
    run("", ">/dev/null").assert_failure(3, "no peer");
    run("", "-o x.rpz").assert_failure(2, "output format rpz cannot hold items of --kind text");
    if cfg!(target_os = "linux") {
        run("", "--report out >out").assert_failure(2, "both --output and --report");
    }
}

#[test]
fn an_earlier_report_never_passes_for_the_current_one() {
    let directory = TestDirectory::new();
    directory.run_pair_for_stdout(&format!("{RECEIVER} --report report"), SENDER);
    let earlier_report = directory.read("report");
    let common = "--result me --report report --listen 127.0.0.1:0";
    for (flags, cause) in [
        ("a --kind ip", "is not an IP address"),
        ("a --kind text -o missing/all", "cannot write missing/all"),
        ("a --kind nonsense", "invalid command line"),
    ] {
        directory.write("report", &earlier_report);
        directory
            .spawn(&format!("union {flags} {common}"))
            .wait_for_exit()
            .assert_failure(2, "error");
        let report = directory.read_json("report");
        assert!(report["error"].as_str().unwrap().contains(cause), "{report}");
        assert_eq!((&report["released"], &report["protocol"]), (&false.into(), &().into()));
    }

    directory.write("report", &earlier_report);
    let mut killed = directory.spawn(&format!("union a --kind text {common}"));
    killed.read_address();
    drop(killed);
    let report = directory.read_json("report");
    assert_eq!(report["error"], "the run has not finished");
    assert!(report["released"].is_null());
}

#[test]
fn a_signal_during_a_blocked_write_saves_the_result_and_the_report() {
    let directory = TestDirectory::new();
    directory.write("a", format_numbers(0..20_000));
    for signal in ["TERM", "HUP"] {
        let (mut receiver, address) =
            directory.spawn_listener(&format!("{RECEIVER} --report report"));
        let mut unread_pipe = receiver.child.stdout.take().unwrap();
        directory.spawn_connector(SENDER, address).wait_for_exit().assert_success();
        unread_pipe.read_exact(&mut [0]).unwrap();
        receiver.send_signal(signal);
        let output = receiver.wait_for_exit().assert_failure(130, "Disclosed to the other side");
        assert_eq!(
            directory.read(find_named_path(&output, "saved in ")),
            format_numbers(0..20_000)
        );
        let report = directory.read_json("report");
        assert_eq!(report["peer_items"], 1000);
        assert!(report["error"].as_str().unwrap().starts_with("interrupted; the result is saved"));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_hangup_stays_ignored_under_nohup() {
    let directory = TestDirectory::new();
    let mut receiver =
        directory.spawn_shell(&format!("exec nohup veilset {RECEIVER} --listen 127.0.0.1:0"));
    let address = receiver.read_address();
    receiver.send_signal("HUP");
    receiver.wait_for_line("Waiting for the peer");
    let [receiver, _] = wait_for_both(receiver, directory.spawn_connector(SENDER, address));
    assert_eq!(receiver.assert_success(), format_numbers(0..1500));
}

#[test]
fn a_union_that_is_too_wide_is_held_back() {
    let directory = TestDirectory::new();
    directory.write("a", "203.0.113.0/24\n");
    directory.write("b", "0.0.0.0/1\n");
    directory.write("all", "old\n");
    let union = "0.0.0.0/1\n203.0.113.0/24\n";
    let run = |flags: &str| {
        let receiver = format!("union a --kind cidr --result me --report report {flags}");
        let [receiver, sender] = directory.run_pair(&receiver, "union b --kind cidr --result peer");
        sender.assert_success();
        receiver
    };
    run("-o all").assert_failure(5, "all.held instead of all").assert_stderr_contains("--widest 0");
    assert_eq!([directory.read("all"), directory.read("all.held")], ["old\n", union]);
    assert!(directory.read_json("report")["error"].as_str().unwrap().contains("public IPv4"));
    run("").assert_failure(5, "instead of standard output");
    assert_eq!(directory.read("veilset-result.txt.held"), union);
    assert_eq!(run("--widest 0").assert_success(), union);
}

#[test]
fn the_policy_follows_the_output_format_and_the_allowlist() {
    let directory = TestDirectory::new();
    directory.write("a", "a.example\n");
    directory.write("b", "co.uk\n");
    let run = |flags: &str| {
        let receiver = format!("union a --kind domain --result me {flags}");
        let [receiver, _] = directory.run_pair(&receiver, "union b --kind domain --result peer");
        receiver
    };
    assert_eq!(run("--output-format hosts").assert_success(), "0.0.0.0 a.example\n0.0.0.0 co.uk\n");
    run("--output-format dnsmasq").assert_failure(5, "the public suffix co.uk");
    assert_eq!(
        run("--output-format dnsmasq --exclude b").assert_success(),
        "address=/a.example/#\n"
    );
    assert!(run("--output-format dnsmasq --widest 0").assert_success().contains("/co.uk/"));
}
