//! `veilset convert`, `--exclude` and `--output-format`.

use crate::support::*;

#[test]
fn convert_does_not_widen_a_public_suffix() {
    let directory = TestDirectory::empty();
    directory.write("all.txt", "a.co.uk\nco.uk\n");
    directory.write("allow", "co.uk\n");
    directory.write("out.unbound", "old");
    let convert = |flags: &str| {
        directory.spawn(&format!("convert all.txt --kind domain {flags}")).wait_for_exit()
    };
    convert("-o out.unbound").assert_failure(5, "the public suffix co.uk");
    assert_eq!(directory.read("out.unbound"), "old");
    for (flags, expected) in [
        ("--output-format dnsmasq --exclude allow", "address=/a.co.uk/#\n"),
        ("--output-format hosts", "0.0.0.0 a.co.uk\n0.0.0.0 co.uk\n"),
    ] {
        assert_eq!(convert(flags).assert_success(), expected);
    }
    assert!(convert("--output-format dnsmasq --subdomains").assert_success().contains("/co.uk/"));
}

#[test]
fn convert_normalizes_excludes_and_formats() {
    let directory = TestDirectory::empty();
    directory.write("feed", "0.0.0.0 Ads.Example.\nbad[.]example\ncdn.good.example\n");
    directory.write("allow", "good.example\nx.bad.example\n");
    let convert = |flags: &str| {
        directory.spawn(&format!("convert feed --kind domain {flags}")).wait_for_exit()
    };
    assert_eq!(
        convert("--exclude allow").assert_success(),
        "ads.example\nbad.example\ncdn.good.example\n"
    );
    convert("--exclude allow --subdomains -o out.adblock")
        .assert_stderr_contains("1 excluded name through a parent domain, such as x.bad.example")
        .assert_success();
    assert_eq!(
        directory.read("out.adblock"),
        "[Adblock Plus 2.0]\n||ads.example^\n||bad.example^\n"
    );
    convert("-o out.csv --output-format hosts").assert_success();
    assert!(directory.read("out.csv").starts_with("0.0.0.0 ads.example\n"));

    convert("-o feed").assert_failure(2, "both an input and --output");
    convert("--exclude allow -o allow").assert_failure(2, "both --exclude and --output");
    convert("-o out.xls").assert_failure(2, "pass --output-format");
    directory.write("allow", "good example\n");
    convert("--exclude allow --skip-invalid").assert_failure(2, "allow, line 1");
}

#[test]
fn excluded_addresses_are_neither_sent_nor_written() {
    let directory = TestDirectory::new();
    directory.write("a", "192.0.2.0/25\n");
    directory.write("b", "198.51.100.0/24\n203.0.113.7\n");
    directory.write("allow-a", "192.0.2.64/26\n198.51.100.128/25\n");
    directory.write("allow-b", "203.0.113.0/24\n");
    let union = directory.run_pair_for_stdout(
        "union a --kind cidr --result me --exclude allow-a",
        "union b --kind cidr --result peer --exclude allow-b --report report",
    );
    assert_eq!(union, "192.0.2.0/26\n198.51.100.0/25\n");
    assert_eq!(directory.read_json("report")["items"], 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_gets_escapes_and_a_pipe_gets_exact_text() {
    let directory = TestDirectory::empty();
    directory.write("a.csv", "key,note\na,invoice\u{202e}fdp.exe\n");
    let convert = "veilset convert a.csv --column key --kind text --keep-rows --quiet";
    let run_in_terminal = |flags: &str| {
        directory.spawn_shell(&format!("script -qec '{convert} {flags}' /dev/null")).wait_for_exit()
    };
    assert_eq!(run_in_terminal("").assert_success(), "key,note\r\na,invoice\\u{202e}fdp.exe\r\n");
    assert!(run_in_terminal("--output-format xlsx").stdout.contains("xlsx is binary"));
    assert_eq!(
        directory.spawn_shell(convert).wait_for_exit().assert_success(),
        directory.read("a.csv")
    );
}
