//! What comes out of runs that succeed.

use serde_json::Value;
use veilset::{Operation, Protocol};

use crate::support::*;

#[test]
fn every_protocol_gives_the_same_bytes() {
    let directory = TestDirectory::new();
    directory.write("a", format_numbers(0..100));
    directory.write("b", format_numbers(50..150));
    for protocol in Protocol::all() {
        let (operation, expected) = if Operation::Union.supports_protocol(protocol) {
            ("union", 0..150)
        } else {
            ("intersect", 50..100)
        };
        let flags = format!("--kind text --result both --protocol {protocol}");
        let output = directory
            .run_pair(&format!("{operation} a {flags}"), &format!("{operation} b {flags}"));
        for side in output {
            assert_eq!(side.assert_success(), format_numbers(expected.clone()), "{protocol}");
        }
    }
}

#[test]
fn local_limits_and_padding_change_nothing() {
    let directory = TestDirectory::new();
    directory.write("a", format_numbers(1..=10_000));
    directory.write("b", format_numbers(5001..=15_000));
    let union = directory.run_pair_for_stdout(
        "union a --kind text --result me --threads 1 --memory 2GiB --report report",
        "union b --kind text --result peer --threads 3 --bandwidth 10mbit --pad-to 2^14",
    );
    assert_eq!(union, format_numbers(1..=15_000));
    let report = directory.read_json("report");
    assert_eq!((&report["items"], &report["peer_items"]), (&10_000.into(), &16_384.into()));
}

#[test]
fn the_report_does_not_show_which_item_is_shared() {
    let directory = TestDirectory::new();
    directory.write("a", "a\na\nb\n");
    let reports = ["a\nc\nc\n", "b\nc\n"].map(|theirs| {
        directory.write("b", theirs);
        let union = directory.run_pair_for_stdout(
            "union a --kind text --result me --report report",
            "union - --kind text --result peer <b",
        );
        assert_eq!(union, "a\nb\nc\n");
        let report = directory.read("report");
        let is_time = |line: &str| line.contains("seconds") || line.contains("started_at");
        Vec::from_iter(report.lines().filter(|line| !is_time(line)).map(str::to_owned))
    });
    assert_eq!(reports[0], reports[1]);
    let report = directory.read_json("report");
    let required =
        "protocol operation items peer_items bytes_sent bytes_received seconds phases disclosed";
    assert!(required.split(' ').all(|member| !report[member].is_null()), "{report}");
}

#[test]
fn empty_lists_and_several_files_work() {
    let directory = TestDirectory::new();
    directory.write("none", "# nothing\n");
    directory.write("one", "192.0.2.1");
    directory.write("two", "192.0.2.2\nnonsense\n");
    let [receiver, sender] = directory.run_pair(
        "union none --kind ip --result me",
        "union one two --kind ip --result peer --skip-invalid",
    );
    assert_eq!(
        receiver.assert_stderr_contains("the list is empty").assert_success(),
        "192.0.2.1\n192.0.2.2\n"
    );
    sender.assert_stderr_contains("skipped 1 bad line, starting at two, line 2").assert_success();
}

#[test]
fn tables_keep_their_rows() {
    let directory = TestDirectory::new();
    directory.write("a.csv", "first;last;note\nAnn;Lee;x\nAn;nLee;y\n");
    directory.write("b.csv", "last,first\nLee,Ann\nOz,Bo\n");
    let flags = "--kind text --column first --column last --result both";
    let run = |operation| {
        let output = directory
            .run_pair(&format!("{operation} a.csv {flags}"), &format!("{operation} b.csv {flags}"));
        output.map(ProcessOutput::assert_success)
    };
    assert_eq!(run("intersect"), ["first;last;note\nAnn;Lee;x\n", "last,first\nLee,Ann\n"]);

    let [ours, theirs] = run("id");
    let mut rows =
        Vec::from_iter(ours.lines().zip(theirs.lines()).skip(1).map(|(ours, theirs)| {
            assert_eq!(ours[..32], theirs[..32]);
            (&ours[32..], &theirs[32..])
        }));
    rows.sort();
    assert_eq!(rows, [(";;;", ",Oz,Bo"), (";An;nLee;y", ",,"), (";Ann;Lee;x", ",Lee,Ann")]);
}

#[test]
fn wide_and_reserved_networks_are_reported() {
    let directory = TestDirectory::new();
    directory.write("a", "203.0.113.0/24\n");
    directory.write("b", "0.0.0.0/1\n192.0.2.0/24\n");
    let run = |flags| {
        let [receiver, _] = directory.run_pair(
            &format!("union a --kind cidr --result me {flags}"),
            "union b --kind cidr --result peer",
        );
        receiver
    };
    let all = run("--widest 0")
        .assert_stderr_contains("added 1 very wide network (0.0.0.0/1)")
        .assert_stderr_contains("reserved addresses, in 2 items");
    assert_eq!(all.assert_success(), "0.0.0.0/1\n192.0.2.0/24\n203.0.113.0/24\n");
    let narrow =
        run("--widest 8").assert_stderr_contains("--widest left out 1 network (0.0.0.0/1)");
    assert_eq!(narrow.assert_success(), "192.0.2.0/24\n203.0.113.0/24\n");
}

#[test]
fn the_peers_formula_stays_text() {
    let directory = TestDirectory::new();
    directory.write("a", "plain\n");
    directory.write("b", "=1+1\n");
    let [receiver, _] = directory.run_pair(
        "union a --kind text --result me --output all.csv",
        "union b --kind text --result peer",
    );
    receiver.assert_stderr_contains("put a ' before 1 cell").assert_success();
    assert_eq!(directory.read("all.csv"), "text\n'=1+1\nplain\n");
}

#[test]
fn bench_runs_every_operation() {
    let directory = TestDirectory::empty();
    let kinds = ["url", "cidr", "ip", "md5", "url", "domain"];
    for (operation, kind) in Operation::ALL.iter().zip(kinds) {
        let flags = format!(
            "--operation {operation} --kind {kind} --items 2^8 --peer-items 100 --overlap 30%"
        );
        let json = directory
            .spawn(&format!("bench {flags} --json --files"))
            .wait_for_exit()
            .assert_success();
        let figures: Value = serde_json::from_str(&json).unwrap();
        let number = |name: &str| figures[name].as_f64().unwrap();
        assert_eq!(["items", "peer_items", "shared_items"].map(number), [256.0, 100.0, 30.0]);
        assert!(number("seconds") > number("protocol_seconds"));
        let sent = |side: usize| figures["parties"][side]["bytes_sent"].as_f64().unwrap();
        assert!(number("wire_bytes") > sent(0) + sent(1));
    }
}

#[test]
fn the_demo_secret_and_completions_work_anywhere() {
    use std::os::unix::fs::PermissionsExt;
    let directory = TestDirectory::empty();
    let demo = directory
        .spawn("demo")
        .wait_for_exit()
        .assert_stderr_contains("The union has 9 items; the peer added 3");
    assert_eq!(demo.assert_success().lines().count(), 9);
    directory.spawn("secret new.secret").wait_for_exit().assert_success();
    assert_eq!(
        directory.get_path("new.secret").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    let script = directory.spawn_shell("source <(veilset completions bash) && complete -p veilset");
    assert!(script.wait_for_exit().assert_success().contains("_veilset"));
}

#[test]
fn man_writes_a_page_for_each_command_with_only_its_flags() {
    let directory = TestDirectory::empty();
    directory.spawn("man man/man1").wait_for_exit().assert_success();
    let read_page = |name: &str| {
        std::fs::read_to_string(directory.get_path(&format!("man/man1/{name}.1"))).unwrap()
    };
    assert!(read_page("veilset").contains(r"veilset\-relay(1)"));
    assert!(read_page("veilset-sum").contains(r"\-\-max\-value"));
    assert!(!read_page("veilset-id").contains(r"\fB\-\-max\-value"));
}

#[test]
fn each_command_has_an_example() {
    let directory = TestDirectory::empty();
    let others = ["demo", "secret", "check", "convert", "serve", "bench", "completions", "man"];
    for command in Operation::ALL.iter().map(|operation| operation.name()).chain(others) {
        let help = directory.spawn(&format!("{command} --help")).wait_for_exit().assert_success();
        let (_, example) = help.split_once("\nExample").unwrap();
        assert!(example.contains(&format!("veilset {command}")), "{help}");
    }
}

#[test]
fn verbose_traces_each_phase_and_no_item() {
    let directory = TestDirectory::new();
    directory.write("a", "own-item\n");
    directory.write("b", "peer-item\n");
    let [receiver, _] = directory.run_pair(
        "union a --kind text --result me --verbose --report report",
        "union b --kind text --result peer",
    );
    let receiver = receiver.assert_stderr_contains("Estimated against 1 item: about ");
    let report = directory.read_json("report");
    for phase in report["phases"].as_array().unwrap() {
        let span = format!("phase{{name={}}}", phase["name"]);
        assert!(receiver.stderr.contains(&span), "no {span} in {}", receiver.stderr);
    }
    assert!(!receiver.stderr.contains("-item"), "{}", receiver.stderr);
}
