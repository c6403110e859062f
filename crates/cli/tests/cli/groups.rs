//! Groups and the relay, with one process for each member.

use std::net::SocketAddr;

use crate::support::*;

const NAMES: [&str; 3] = ["north", "south", "east"];

/// A relay, and the keys, group file and lists of three members.
struct TestGroup {
    directory: TestDirectory,
    relay: Process,
    address: SocketAddr,
}

impl TestGroup {
    /// The lists hold the numbers 0..20, 10..30 and 15..40.
    fn new() -> Self {
        let directory = TestDirectory::new();
        let format_entry = |name| {
            let key =
                directory.spawn(&format!("keygen {name}.key")).wait_for_exit().assert_success();
            format!("[[member]]\nname = \"{name}\"\npublic_key = \"{}\"\n", key.trim_end())
        };
        directory.write("group.toml", NAMES.map(format_entry).concat());
        let (relay, address) = directory.spawn_listener("relay");
        let group = Self { directory, relay, address };
        group.write_lists([0..20, 10..30, 15..40].map(format_numbers));
        group
    }

    fn write_lists(&self, lists: [impl AsRef<[u8]>; 3]) {
        NAMES.iter().zip(lists).for_each(|(name, list)| self.directory.write(name, list));
    }

    /// The arguments of the member `name` without its address. `@` in `args` stands for its name.
    fn format_args(name: &str, args: &str) -> String {
        format!("{args} @ --group group.toml --identity @.key").replace('@', name)
    }

    fn spawn_member(&self, name: &str, args: &str) -> Process {
        self.directory.spawn(&format!("{} --relay {}", Self::format_args(name, args), self.address))
    }

    /// Runs the first `N` members, each with its own arguments.
    fn run_members<const N: usize>(&self, args: [&str; N]) -> [ProcessOutput; N] {
        let processes: [_; N] =
            std::array::from_fn(|index| self.spawn_member(NAMES[index], args[index]));
        processes.map(Process::wait_for_exit)
    }

    /// Runs all members, which must succeed, and returns the first one's standard error.
    fn run_successfully(&self, args: &str) -> String {
        let outputs = self.run_members([args; 3]);
        let stderr = outputs[0].stderr.clone();
        outputs.into_iter().for_each(|output| drop(output.assert_success()));
        stderr
    }

    fn assert_all_files_equal(&self, extension: &str, expected: &str) {
        for name in NAMES {
            assert_eq!(self.directory.read(&format!("{name}.{extension}")), expected, "{name}");
        }
    }
}

#[test]
fn every_member_gets_the_union_and_a_report() {
    let group = TestGroup::new();
    let stderr = group.run_successfully("union --kind text -o @.txt --report @.json");
    group.assert_all_files_equal("txt", &format_numbers(0..40));
    for line in
        ["Members: east, north, south", "the other members added 20", "to the other members:"]
    {
        assert!(stderr.contains(line), "{stderr}");
    }
    let report = group.directory.read_json("north.json");
    assert_eq!((&report["protocol"], &report["released"]), (&"trie".into(), &true.into()));
    assert_eq!(report["members"].as_array().unwrap().len(), 3);

    group.relay.send_signal("TERM");
    group.relay.wait_for_exit().assert_stderr_contains("Started a run of 3").assert_success();
}

#[test]
fn concurrent_runs_of_one_group_are_kept_apart_by_topic() {
    let group = TestGroup::new();
    let spawn_member = |name, topic| {
        let list = if topic == "first" { "a" } else { "b" };
        group.spawn_member(name, &format!("union {list} --kind text --topic {topic} --wait 1m"))
    };
    // Without topics, these three would form a run.
    let mut runs = [("north", "first"), ("south", "second"), ("east", "first")]
        .map(|(name, topic)| (topic, spawn_member(name, topic)));
    runs.iter_mut().for_each(|(_, process)| drop(process.wait_for_line("Waiting for")));
    let later_runs = [("north", "second"), ("south", "first"), ("east", "second")]
        .map(|(name, topic)| (topic, spawn_member(name, topic)));
    for (topic, process) in runs.into_iter().chain(later_runs) {
        let expected = match topic {
            "first" => format_numbers(0..1000),
            _ => format_numbers((0..40).chain(500..1500)),
        };
        assert_eq!(process.wait_for_exit().assert_success(), expected);
    }
}

#[test]
fn listening_member_forwards_an_intersection() {
    let group = TestGroup::new();
    let format_args = |name| TestGroup::format_args(name, "intersect --kind text");
    let (north, address) = group.directory.spawn_listener(&format_args("north"));
    let south = group.directory.spawn_connector(&format_args("south"), address);
    let east = group.directory.spawn_shell(&format!(
        "VEILSET_IDENTITY=$(cat east.key) veilset intersect east --kind text --group group.toml --connect {address}"
    ));
    for process in [north, south, east] {
        assert_eq!(process.wait_for_exit().assert_success(), format_numbers(15..20));
    }
}

#[test]
fn previous_output_is_updated_in_place_with_its_changes() {
    let group = TestGroup::new();
    let args = "union --kind text -o @.txt --previous @.txt --added @.added --removed @.removed";
    assert!(group.run_successfully(args).contains("--previous is missing or different"));
    group.assert_all_files_equal("added", &format_numbers(0..40));

    group.write_lists([5..20, 10..30, 20..45].map(format_numbers));
    assert!(!group.run_successfully(args).contains("warning"));
    group.assert_all_files_equal("txt", &format_numbers(5..45));
    group.assert_all_files_equal("added", &format_numbers(40..45));
    group.assert_all_files_equal("removed", &format_numbers(0..5));

    group.directory.write("south.txt", b"\xff\n");
    assert!(
        group.run_successfully(args).contains("different at south, so the members ran in full")
    );
    group.assert_all_files_equal("txt", &format_numbers(5..45));
}

#[test]
fn previous_is_read_back_from_each_kind_of_output() {
    let group = TestGroup::new();
    let texts = ["=1+1\nitem\n", "a,b\tc\n\"x\n", "item\n7\n"];
    let networks = ["192.0.2.0/25\n", "192.0.2.128/25\n192.0.2.1\n", "2001:db8::/48\n"];
    let domains = ["a.example\n", "b.a.example\n", "b.example\n"];
    let cases = [
        (texts, "--kind text --format lines", ["txt", "csv.gz", "jsonl"]),
        (texts, "--kind text --format lines --with-counts", ["txt", "tsv", "parquet"]),
        (
            ["a,b\n", "a,c\n", "a,b\n"],
            "--kind text --format csv --no-header --column 1 --column 2",
            ["txt", "csv", "jsonl"],
        ),
        (networks, "--kind cidr", ["txt", "nft", "ipset"]),
        (domains, "--kind domain --subdomains", ["rpz", "dnsmasq", "adblock"]),
    ];
    for (index, (lists, flags, extensions)) in cases.into_iter().enumerate() {
        group.write_lists(lists);
        let args = extensions.map(|extension| {
            format!("union {flags} -o @{index}.{extension} --previous @{index}.{extension}")
        });
        let [_, outputs] = [(); 2].map(|()| group.run_members(args.each_ref().map(String::as_str)));
        for output in outputs {
            assert!(
                !output.stderr.contains("--previous is") && !output.stderr.contains("ignoring"),
                "{flags}: {}",
                output.stderr
            );
            output.assert_stderr_contains("0 added and 0 removed").assert_success();
        }
    }
    assert_eq!(group.directory.read("north1.txt").lines().last(), Some("item\t2"));
}

#[test]
fn absent_member_is_named_or_with_min_members_left_out() {
    let group = TestGroup::new();
    NAMES
        .iter()
        .for_each(|name| group.directory.write(&format!("{name}.txt"), format_numbers(35..50)));
    let args = "union --kind text -o @.txt --previous @.txt --wait 2s";
    for output in group.run_members([args; 2]) {
        output
            .assert_stderr_contains("Nothing was disclosed")
            .assert_failure(3, "member east did not join");
    }
    group.assert_all_files_equal("txt", &format_numbers(35..50));

    // South waits longer, so the start does not depend on which process is faster.
    let mut south = group.spawn_member("south", &args.replace("2s", "1m --min-members 2"));
    south.wait_for_line("Waiting for east, north");
    let north = group.spawn_member("north", &format!("{args} --min-members 2"));
    for process in [north, south] {
        process.wait_for_exit().assert_stderr_contains("ran without east").assert_success();
    }
    assert_eq!(group.directory.read("north.txt"), format_numbers((0..30).chain(35..50)));

    // East has missed that run, and is back while South is absent.
    let mut east = group.spawn_member("east", &args.replace("2s", "1m --min-members 2"));
    east.wait_for_line("Waiting for north, south");
    let north = group.spawn_member("north", &args.replace("2s", "1s --min-members 2"));
    for process in [north, east] {
        process.wait_for_exit().assert_failure(3, "copy the group's last union there");
    }
}

#[test]
fn killed_member_is_named_and_no_output_changes() {
    let mut group = TestGroup::new();
    let args = "union --kind text -o @.txt --report @.json";
    NAMES.iter().for_each(|name| group.directory.write(&format!("{name}.txt"), "old\n"));
    // East is stopped before the run starts, so it cannot finish before it is killed.
    let mut east = group.spawn_member("east", args);
    east.wait_for_line("Waiting for north, south");
    east.send_signal("STOP");
    let others = ["north", "south"].map(|name| group.spawn_member(name, args));
    group.relay.wait_for_line("Started a run");
    east.send_signal("KILL");
    for process in others {
        process.wait_for_exit().assert_failure(3, "error: member east");
    }
    group.assert_all_files_equal("txt", "old\n");
    assert!(group.directory.read_json("north.json")["error"].as_str().unwrap().contains("east"));
}

#[test]
fn member_with_other_settings_is_named_by_all() {
    let group = TestGroup::new();
    let args = "union --kind text -o @.txt";
    for output in group.run_members([args, args, &format!("{args} --with-counts")]) {
        let output = output.assert_failure(4, "--with-counts");
        assert!(
            output.stderr.split("error: ").last().unwrap().contains("east"),
            "{}",
            output.stderr
        );
    }
    assert!(!group.directory.list_new_files().iter().any(|name| name.ends_with(".txt")));
}

#[test]
fn policy_holds_a_wide_union_unless_the_allowlist_removes_it() {
    let group = TestGroup::new();
    group.write_lists(["192.0.2.0/24\n", "198.51.100.0/24\n", "32.0.0.0/3\n"]);
    group.directory.write("allowed", "32.0.0.0/3\n");
    let args = "union --kind cidr -o @.txt --previous @.txt --added @.added";
    let [north, south, _] = group.run_members([args, &format!("{args} --exclude allowed"), args]);
    north.assert_failure(5, "north.txt.held");
    assert!(
        !["north.txt", "north.added"].iter().any(|name| group.directory.get_path(name).exists())
    );
    south.assert_stderr_contains("--exclude changed the result").assert_success();
    for name in ["south.txt", "south.added"] {
        assert_eq!(group.directory.read(name), "192.0.2.0/24\n198.51.100.0/24\n");
    }
}

#[test]
fn two_parties_meet_at_the_relay_under_any_protocol() {
    let group = TestGroup::new();
    group.directory.write("wide", "192.0.2.0/24\n");
    group.directory.write("narrow", "192.0.2.7\n198.51.100.0/24\n");
    let cases = [
        (["a", "b"], "--kind text", false, format_numbers(0..1500)),
        (["a", "b"], "--kind text --protocol trie", true, format_numbers(0..1500)),
        (["wide", "narrow"], "--kind cidr", true, "192.0.2.0/24\n198.51.100.0/24\n".into()),
    ];
    for (lists, flags, is_trie, expected) in cases {
        let [first, second] = lists.map(|list| {
            group
                .directory
                .spawn(&format!("union {list} {flags} --result both --relay {}", group.address))
        });
        for output in wait_for_both(first, second) {
            assert_eq!(output.stderr.contains("by protocol trie"), is_trie);
            assert_eq!(output.assert_success(), expected);
        }
    }
}

#[test]
fn wrong_secret_and_outdated_group_file_are_shown_during_the_wait() {
    let group = TestGroup::new();
    group.directory.spawn("secret other.secret").wait_for_exit().assert_success();
    let args = format!("union a --kind text --result both --relay {} --wait 50s", group.address);
    let mut first = group.directory.spawn(&args);
    first.wait_for_line("no waiting peer");
    let mut second = group.directory.spawn(&format!("{args} --secret other.secret"));
    for process in [&mut first, &mut second] {
        let line = process.wait_for_line("Waiting for the peer");
        assert!(line.contains("a party with a different secret"), "{line}");
    }

    let entries = group.directory.read("group.toml");
    group.directory.write("old.toml", entries.rsplit_once("[[member]]").unwrap().0);
    let mut north = group.spawn_member("north", "union --kind text --quiet --wait 50s");
    let _south = group.directory.spawn(&format!(
        "union south --kind text --group old.toml --identity south.key --relay {}",
        group.address
    ));
    north.wait_for_line("warning: member south connected with a different group file");
}

#[test]
fn invalid_flags_and_files_are_rejected_before_connecting() {
    let group = TestGroup::new();
    let key = group.directory.read("north.key");
    group.directory.spawn("keygen other.key").wait_for_exit().assert_success();
    let member = "north --kind text --group group.toml --identity north.key";
    let cases = [
        (format!("count {member}"), "--group does not apply to count"),
        (format!("union {member} --result me"), "--result does not apply"),
        (format!("union {member} --min-overlap 1"), "--min-overlap does not apply"),
        (format!("union {member} --max-new 5%"), "--max-new does not apply"),
        (format!("intersect {member} --min-peer-items 1"), "--min-peer-items does not apply"),
        (format!("intersect {member} --max-peer-items 1"), "--max-peer-items does not apply"),
        (format!("intersect {member} --security malicious"), "--security does not apply"),
        (format!("union {member} --secret s"), "--group replaces --secret"),
        (format!("union {member} --min-members 2"), "--previous"),
        (format!("union {member} --previous p --min-members 4"), "--min-members 4 is out of range"),
        (format!("union {member} -o north.key"), "both --identity and --output"),
        (format!("union {member} --previous p -o o --added o"), "both --output and --added"),
        (format!("union {member} --previous b --removed b"), "both --previous and --removed"),
        (format!("union {member} --previous b --report b"), "both --previous and --report"),
        (format!("union north.key {member}"), "both --identity and an input"),
        (format!("union {}", member.replace("north.key", "other.key")), "has no member with"),
        (format!("union {}", member.replace("north.key", key.trim())), "goes in VEILSET_IDENTITY"),
        (format!("union {}", member.replace("group.toml", "a")), "a, line 1"),
        ("union north --kind text --group group.toml".into(), "veilset keygen"),
        ("union a --kind text --result both --topic t".into(), "--topic"),
        ("union a --kind text --result both --with-counts".into(), "it needs --group"),
        ("union a --kind text --result me --protocol trie".into(), "--result does not apply"),
    ];
    for (args, message) in cases {
        let process = group.directory.spawn(&format!("{args} --relay {} --wait 1s", group.address));
        assert!(!process.wait_for_exit().assert_failure(2, message).stderr.contains(key.trim()));
    }
    group.directory.spawn("keygen north.key").wait_for_exit().assert_failure(2, "already exists");
    assert_eq!(group.directory.read("north.key"), key);
}

#[test]
fn demo_and_bench_run_a_group() {
    let directory = TestDirectory::empty();
    let union = directory.spawn("demo --members 5").wait_for_exit().assert_success();
    assert_eq!(union.lines().count(), 1 + 3 + 5);
    let cases = [
        ("--kind ipv4 --link 100mbit,2ms", 200),
        ("--operation intersect", 50),
        ("--overlap 0 --replace 10%", 300),
    ];
    for (flags, result_items) in cases {
        let process = directory.spawn(&format!("bench --members 3 --items 100 --json {flags}"));
        let figures: serde_json::Value =
            serde_json::from_str(&process.wait_for_exit().assert_success()).unwrap();
        assert_eq!(figures["result_items"], result_items);
        assert!(figures["wire_bytes"].as_u64() > figures["bytes_sent"].as_u64());
    }
}
