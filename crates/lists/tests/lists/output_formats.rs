//! The syntax of each output format, checked with the programs that load it.

use std::fs;
use std::path::Path;
use std::process::Command;

use proptest::prelude::*;
use tempfile::tempdir;
use veilset_lists::*;

use crate::kinds::any_set;

const DOMAINS: [&str; 3] = ["-a.example", "_dmarc.b.example", "xn--bcher-kva.example"];
/// IPv4 sorts between the two IPv6 networks.
const NETWORKS: [&str; 5] = ["::1", "192.0.2.0/24", "192.0.2.7", "198.51.100.9", "2001:db8::/32"];

fn write_items(path: &Path, kind: Kind, entries: &[&str], subdomains: bool) -> WriteStatistics {
    let items = ItemSet::parse(kind, entries).unwrap();
    let output = Output::open_with(path, OutputOptions { subdomains, ..Default::default() });
    output.unwrap().write_set(&items, &ItemSet::empty(kind)).unwrap()
}

fn format_items(name: &str, kind: Kind, entries: &[&str], subdomains: bool) -> (String, u64) {
    let directory = tempdir().unwrap();
    let path = directory.path().join(name);
    let statistics = write_items(&path, kind, entries, subdomains);
    (fs::read_to_string(path).unwrap(), statistics.commented_count)
}

#[test]
fn the_longest_extension_selects_the_format() {
    let get_name = |name: &str| OutputFormat::from_path(name.as_ref()).map(OutputFormat::name);
    assert_eq!(get_name("a.json"), Some("jsonl"));
    assert_eq!(get_name("a.STIX.json"), Some("stix"));
    assert_eq!(["hosts", "a.conf", "arpz"].map(get_name), [None; 3]);
    for format in OutputFormat::all() {
        assert_eq!(get_name(&format!("a.{}", format.extension())), Some(format.name()));
    }
}

#[test]
fn a_format_that_cannot_hold_the_result_is_rejected_before_the_run() {
    let directory = tempdir().unwrap();
    let open = |name: &str, subdomains| {
        let options = OutputOptions { subdomains, ..Default::default() };
        Output::open_with(directory.path().join(name), options)
    };
    for name in ["a.xls", "a.txt.zst", "a.tar.gz"] {
        std::assert_matches!(open(name, false), Err(WriteError::UnsupportedExtension { .. }));
    }
    std::assert_matches!(open("a.xlsx.gz", false), Err(WriteError::AlreadyCompressed { .. }));
    std::assert_matches!(open("a.hosts", true), Err(WriteError::UnsupportedSubdomains { .. }));
    let compound = Schema { kind: Kind::Domain, columns: 2 };
    for shape in [
        ResultShape::Items(Kind::Ip.into()),
        ResultShape::Items(compound),
        ResultShape::Totals,
        ResultShape::Identifiers,
    ] {
        assert!(open("a.rpz", false).unwrap().check_shape(shape).is_err(), "{shape:?}");
        assert!(open("a.xlsx", false).unwrap().check_shape(shape).is_ok(), "{shape:?}");
    }
}

#[test]
fn blocklists_have_the_documented_syntax() {
    let format = |name| format_items(name, Kind::Domain, &["a.example"], false).0;
    assert_eq!(format("a.hosts"), "0.0.0.0 a.example\n");
    assert_eq!(format("a.adblock"), "[Adblock Plus 2.0]\n||a.example^\n");
    assert_eq!(format("a.dnsmasq"), "address=/a.example/#\n");
    assert_eq!(format("a.unbound"), "server:\nlocal-zone: \"a.example.\" always_nxdomain\n");
    assert!(format("a.rpz").ends_with("@ IN NS localhost.\na.example CNAME .\n"));
    let zone = format_items("a.rpz", Kind::Domain, &["a.example"], true).0;
    assert!(zone.ends_with("\na.example CNAME .\n*.a.example CNAME .\n"));
    let commands = format_items("a.ipset", Kind::Cidr, &["0.0.0.0/0", "2001:db8::1"], false).0;
    assert!(commands.lines().skip(4).eq([
        "add veilset-v4 0.0.0.0/1",
        "add veilset-v4 128.0.0.0/1",
        "add veilset-v6 2001:db8::1"
    ]));
}

#[test]
fn a_name_that_the_loader_treats_specially_becomes_a_comment() {
    let long_name = format!("{0}.{0}.{0}.{1}.example", "a".repeat(63), "b".repeat(53));
    let names = ["1.0.0.0.0.rpz-client-ip", "1.0.0.0.0.rpz-ip", "com.rpz-nsdname", &long_name];
    let (zone, commented_count) = format_items("a.rpz", Kind::Domain, &names, true);
    assert_eq!(commented_count, 4);
    assert!(!zone.contains("CNAME") && names.iter().all(|name| zone.contains(name)), "{zone}");
    let hosts = format_items("a.hosts", Kind::Domain, &["localhost.localdomain"], false);
    assert_eq!(hosts, ("# reserved name: localhost.localdomain\n".into(), 1));
}

#[test]
fn a_quote_in_an_item_does_not_end_a_stix_pattern() {
    let bundle = format_items("a.stix", Kind::Url, &["http://a.example/']OR[x#'\\"], false).0;
    let bundle: serde_json::Value = serde_json::from_str(&bundle).unwrap();
    assert_eq!(bundle["objects"][0]["pattern"], r"[url:value = 'http://a.example/\']OR[x#\'\\']");
}

#[test]
fn a_formula_is_guarded_and_reads_back_unchanged() {
    let entries = ["'+1", "'=1", "=1+1", "@SUM(1)", "a,=2"];
    let directory = tempdir().unwrap();
    let path = directory.path().join("a.tsv");
    assert_eq!(write_items(&path, Kind::Text, &entries, false).escaped_count, 2);
    assert_eq!(fs::read_to_string(&path).unwrap(), "text\n'+1\n''=1\n'=1+1\n'@SUM(1)\n\"a,=2\"\n");
    let list = read_list([&path], &crate::create_options(Kind::Text, &["text"])).unwrap();
    assert_eq!(list.set.to_strings(), entries);

    // In the next run these items are the holder's own, and a function call is still guarded.
    Output::open(&path).unwrap().write_set(&list.set, &list.set).unwrap();
    assert!(fs::read_to_string(&path).unwrap().contains("\n=1+1\n'@SUM(1)\n"));
}

#[test]
fn terminal_escapes_cover_invisible_characters_only() {
    let escaped = escape_for_terminal("a\u{202e}b\u{1b}[2J\u{200b}\u{9b}\r");
    assert_eq!(escaped, r"a\u{202e}b\u{1b}[2J\u{200b}\u{9b}\u{d}");
    let visible = "e\u{301}\t\"שלום\" \\ 日本語 हिन्दी\n";
    assert_eq!(escape_for_terminal(visible), visible);
}

#[test]
fn counts_and_totals_are_numbers_in_each_table_format() {
    let directory = tempdir().unwrap();
    let write = |name: &str, write: &dyn Fn(Output) -> Result<WriteStatistics, WriteError>| {
        let path = directory.path().join(name);
        write(Output::open(&path).unwrap()).unwrap();
        fs::read_to_string(path).unwrap()
    };
    let write_sum = |output: Output| output.write_totals(2, Some(-5));
    assert_eq!(write("a.csv", &write_sum), "2,-5\n");
    assert_eq!(write("a.jsonl", &write_sum), "{\"count\":2,\"sum\":-5}\n");
    let items = ItemSet::parse(Kind::Ip, ["192.0.2.1"]).unwrap();
    let batch = Batch { values: Some(vec![3]), ..items.into() };
    let write_counts = |output: Output| output.write_counts(&batch, &batch);
    assert_eq!(write("a.txt", &write_counts), "192.0.2.1\t3\n");
    assert_eq!(write("a.csv", &write_counts), "ip,count\n192.0.2.1,3\n");
    assert_eq!(write("a.jsonl", &write_counts), "{\"ip\":\"192.0.2.1\",\"count\":3}\n");
}

/// Runs `script`, in which `$1` is the file, on an output and on a damaged copy of it.
#[track_caller]
fn assert_program_accepts(script: &str, name: &str, kind: Kind, entries: &[&str]) {
    let directory = tempdir().unwrap();
    let path = directory.path().join(name);
    let run_script = || {
        let script = format!("PATH=$PATH:/usr/sbin; {script}");
        Command::new("sh").args(["-c", &script, "sh"]).arg(&path).output().unwrap()
    };
    for entries in [entries, &[]] {
        write_items(&path, kind, entries, true);
        let output = run_script();
        assert!(output.status.success(), "scripts/test installs the program; {output:?}");
    }
    fs::write(&path, fs::read_to_string(&path).unwrap() + "not valid {\n").unwrap();
    assert!(!run_script().status.success(), "`{script}` accepts a damaged file");
}

#[test]
#[cfg(target_os = "linux")]
fn resolvers_load_their_formats() {
    let name_of = |last_label_length| {
        format!("{0}.{0}.{0}.{1}.example", "a".repeat(63), "b".repeat(last_label_length))
    };
    // The longest name that a zone takes, and the longest domain.
    let long_names = [name_of(10), name_of(53)];
    let names = [&DOMAINS[..], &long_names.each_ref().map(String::as_str)].concat();
    let check_zone = format!("named-checkzone {}.example \"$1\"", "z".repeat(32));
    assert_program_accepts(&check_zone, "a.rpz", Kind::Domain, &names);
    assert_program_accepts("dnsmasq --test -C \"$1\"", "a.dnsmasq", Kind::Domain, &names);
    let check_unbound = "printf 'server:\\nusername: \"\"\\nchroot: \"\"\\ndirectory: \"\"\\n\
        include: \"%s\"\\n' \"$1\" > \"$1.main\" && unbound-checkconf \"$1.main\"";
    assert_program_accepts(check_unbound, "a.unbound", Kind::Domain, &names);
}

#[test]
#[cfg(target_os = "linux")]
fn nft_accepts_the_script() {
    // Even a check needs CAP_NET_ADMIN, which an ordinary user has in a namespace of its own.
    let check = "if [ $(id -u) = 0 ]; then nft -c -f \"$1\"; else unshare -rn nft -c -f \"$1\"; fi";
    assert_program_accepts(check, "a.nft", Kind::Cidr, &NETWORKS);
}

proptest! {
    #![proptest_config(crate::create_proptest_config(60))]

    #[test]
    fn every_format_reads_back_as_the_same_items(set in any_set(), subdomains in any::<bool>()) {
        let (directory, schema) = (tempdir().unwrap(), set.schema());
        let subdomains = subdomains && schema == Kind::Domain.into();
        // `output.rs` covers the other table formats.
        let formats = OutputFormat::all().filter(|format| !format.is_table() || format.name() == "xlsx");
        for format in formats.filter(|format| format.can_hold(ResultShape::Items(schema))) {
            let path = directory.path().join("a").with_extension(format.extension());
            let subdomains = subdomains && format.name() != "hosts";
            let output = Output::open_with(&path, OutputOptions { subdomains, ..Default::default() });
            output.unwrap().write_set(&set, &set).unwrap();
            let mut options = ReadOptions { subdomains, ..ReadOptions::new(schema.kind) };
            if format.is_table() {
                options.columns = (1..=schema.columns).map(Column::Number).collect();
                options.header = Some(true);
            }
            let list = read_list([&path], &options).map_err(|error| error.to_string());
            // ipset has a /0 as its two halves.
            let normalize = |set: &ItemSet| match format.name() {
                "ipset" if schema.kind == Kind::Cidr => set.aggregate_networks().to_strings(),
                _ => set.to_strings(),
            };
            prop_assert_eq!(list.map(|list| normalize(&list.set)), Ok(normalize(&set)), "{}", format);
        }
    }
}
