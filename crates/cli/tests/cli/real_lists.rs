//! Public lists, from `$VEILSET_TEST_DATA/lists`. Run with `--ignored`.

use std::path::PathBuf;

use veilset::lists::Network;

use crate::support::*;

/// A directory in which `lists` is a symbolic link to them.
fn link_lists() -> TestDirectory {
    let directory = std::env::var_os("VEILSET_TEST_DATA").expect("VEILSET_TEST_DATA is not set");
    let lists = PathBuf::from(directory).join("lists").canonicalize().expect("`lists` is missing");
    let directory = TestDirectory::new();
    std::os::unix::fs::symlink(lists, directory.get_path("lists")).unwrap();
    directory
}

/// `command` is an operation and its shared flags; each side is a file and its own flags.
fn run_operation(directory: &TestDirectory, command: &str, receiver: &str, sender: &str) -> String {
    directory.run_pair_for_stdout(
        &format!("{command} --result me --report report lists/{receiver}"),
        &format!("{command} --result peer lists/{sender}"),
    )
}

fn read_sizes(directory: &TestDirectory) -> [u64; 2] {
    ["items", "peer_items"].map(|name| directory.read_json("report")[name].as_u64().unwrap())
}

fn count_addresses(networks: &str) -> u128 {
    let networks = networks.lines().map(|line| line.parse::<Network>().unwrap());
    networks.map(|network| network.last_address() - network.first_address() + 1).sum()
}

const IPSUM: &str = "ipsum.txt";
const MALICIOUS: &str = "malicious-ip-full-aa.txt";

#[test]
#[ignore = "needs $VEILSET_TEST_DATA/lists"]
fn ip_addresses() {
    let directory = link_lists();
    assert_eq!(
        run_operation(&directory, "union --kind ip", IPSUM, MALICIOUS).lines().count(),
        197_353
    );
    assert_eq!(read_sizes(&directory), [120_430, 131_072]);
    assert_eq!(
        run_operation(&directory, "intersect --kind ip", IPSUM, MALICIOUS).lines().count(),
        54_149
    );
    let sum = run_operation(&directory, "sum --kind ip", MALICIOUS, "ipsum.txt --value-column 2");
    assert_eq!(sum, "54149\t104412\n");
}

#[test]
#[ignore = "needs $VEILSET_TEST_DATA/lists"]
fn domains() {
    let directory = link_lists();
    let [ours, theirs] = ["disposable-domains.txt", "mailchecker-list.txt"];
    assert_eq!(
        run_operation(&directory, "union --kind domain", ours, theirs).lines().count(),
        75_152
    );
    assert_eq!(read_sizes(&directory), [74_688, 56_047]);
    assert_eq!(run_operation(&directory, "count --kind domain", ours, theirs), "55583\n");
    let union =
        run_operation(&directory, "union --kind domain", "blackbook.txt", "adaway-hosts.txt");
    assert_eq!(read_sizes(&directory), [18_147, 6_540]);
    assert!(!union.lines().any(|name| name == "localhost"));
}

#[test]
#[ignore = "needs $VEILSET_TEST_DATA/lists"]
fn networks_cover_addresses() {
    let directory = link_lists();
    let added = run_operation(&directory, "union --kind cidr", "github-ipv4.txt --new-only", IPSUM);
    assert_eq!(count_addresses(&added), 118_363);
    assert_eq!(run_operation(&directory, "count --kind cidr", "github-ipv4.txt", IPSUM), "2067\n");
}

#[test]
#[ignore = "needs $VEILSET_TEST_DATA/lists"]
fn no_shared_address_is_handed_over() {
    let directory = link_lists();
    let added =
        run_operation(&directory, "union --kind cidr", &format!("{MALICIOUS} --new-only"), IPSUM);
    assert_eq!(count_addresses(&added), 66_281);
    let own = directory.read(&format!("lists/{MALICIOUS}"));
    let own = std::collections::BTreeSet::from_iter(
        own.lines().map(|line| line.parse::<Network>().unwrap().first_address()),
    );
    let mut added = added.lines().map(|line| line.parse::<Network>().unwrap());
    assert!(added.all(|network| {
        own.range(network.first_address()..=network.last_address()).next().is_none()
    }));
}

#[test]
#[ignore = "needs $VEILSET_TEST_DATA/lists"]
fn other_spellings_and_kinds() {
    let directory = link_lists();
    let union = run_operation(
        &directory,
        "union --kind cidr",
        "wsb-firewall-extra.txt",
        "wsb-p2p-extra.txt",
    );
    assert_eq!(count_addresses(&union), 2494);
    let count = |kind, file| run_operation(&directory, &format!("count --kind {kind}"), file, file);
    assert_eq!(count("cidr", "linode-ipv6.txt"), "96\n");
    assert_eq!(count("hash", "eset-stantinko.sha256"), "1053\n");
    let table = "infoblox-vault-viper.csv";
    for (kind, label, rows) in
        [("domain", "domain", 31), ("ip", "ipv4", 8), ("url", "url", 2), ("sha256", "sha256", 1)]
    {
        let command = format!("intersect --kind {kind} --where type={label} --column indicator");
        assert_eq!(run_operation(&directory, &command, table, table).lines().count(), 1 + rows);
    }
}
