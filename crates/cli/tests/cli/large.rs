//! Lists that do not fit in `--memory`: spilling, shards and lost connections.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};

use crate::support::{TestDirectory, format_numbers, wait_for_both};

const SMALL: &str = "--memory 64MiB";

fn format_key(number: u32) -> String {
    format!("{}key-{number:06}", if number.is_multiple_of(1000) { "=" } else { "" })
}

fn value(number: u32) -> i64 {
    i64::from(number % 100) - 20
}

/// Adds `large.csv`, which is too long for [`SMALL`], and `small`, which has every 110th of
/// its keys and as many others.
fn create_directory_with_table() -> TestDirectory {
    let directory = TestDirectory::new();
    let row = |number| format!("{},{},{number:016}\n", format_key(number), value(number));
    directory.write(
        "large.csv",
        "key,value,note\n".to_owned() + &String::from_iter((0..220_000).rev().map(row)),
    );
    directory
        .write("small", String::from_iter((0..440_000).step_by(110).map(|n| format_key(n) + "\n")));
    directory
}

/// Adds `x` and `y`, of 600,000 digests each, and returns their union.
fn write_digest_lists(directory: &TestDirectory) -> String {
    let line = |number: u128| format!("{:032x}\n", number.wrapping_mul(u128::MAX / 7919 * 2 + 1));
    directory.write("x", String::from_iter((0..600_000).map(line)));
    directory.write("y", String::from_iter((300_000..900_000).map(line)));
    String::from_iter(BTreeSet::from_iter((0..900_000).map(line)))
}

const TABLE: &str = "large.csv --column key --kind text";

#[test]
fn shards_give_the_bytes_of_a_run_in_memory() {
    let directory = create_directory_with_table();
    let cases = [
        ("union", "--output a.csv", "--output b.csv"),
        ("union", "--output a.csv --new-only", "--output b.csv --new-only"),
        ("intersect", "--output a.csv", "--output b.csv"),
        ("count", "--output a.csv", "--output b.csv"),
        ("sum", "--output a.csv --value-column value", "--output b.csv"),
    ];
    for (operation, first, second) in cases {
        let [whole, sharded] = ["", SMALL].map(|memory| {
            directory.run_pair_for_stdout(
                &format!("{operation} {TABLE} --result both {first} {memory} --report r"),
                &format!("{operation} small --kind text --result both {second}"),
            );
            assert_eq!(directory.read_json("r")["shards"] == 1, memory.is_empty(), "{operation}");
            [directory.read("a.csv"), directory.read("b.csv")]
        });
        assert!(whole == sharded, "{operation} {first}");
    }
    let sum: i64 = (0..220_000).step_by(110).map(value).sum();
    assert_eq!(directory.read("b.csv"), format!("2000,{sum}\n"));
}

#[test]
fn identifiers_and_shares_line_up_across_shards() {
    let directory = create_directory_with_table();
    let run = |operation: &str| {
        directory.run_pair_for_stdout(
            &format!("{operation} {TABLE} --result both --output a.csv {SMALL} --report r"),
            &format!("{operation} small --kind text --result both --output b.csv"),
        );
        assert_ne!(directory.read_json("r")["shards"], 1);
        ["a.csv", "b.csv"].map(|name| directory.read(name))
    };
    let [first, second] = run("id");
    assert_eq!([first.lines().count(), second.lines().count()], [222_001; 2]);
    assert!(first.lines().skip(1).is_sorted());
    let (mut rows, mut shared) = (BTreeSet::new(), 0);
    for (first, second) in first.lines().zip(second.lines()).skip(1) {
        let [(id, row), (other_id, item)] = [first, second].map(|line| line.split_at(33));
        assert_eq!(id, other_id);
        shared += usize::from(!item.is_empty() && row.starts_with(item));
        rows.extend((row != ",,").then_some(row));
    }
    assert_eq!(shared, 2000);
    assert!(rows == directory.read("large.csv").lines().skip(1).collect());

    let [first, second] = run("shares");
    assert_eq!(first.lines().count(), second.lines().count());
    let differing = Vec::from_iter(first.lines().zip(second.lines()).filter(|(a, b)| a != b));
    assert_eq!(differing.len(), 2000);
    assert!(differing.iter().all(|(a, b)| a[..1] != b[..1]));
}

/// A relay that cuts a connection after each of `cuts` bytes from the connector, one after another.
fn spawn_disconnecting_relay(target: SocketAddr, cuts: &'static [u64]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let pass = |from: &TcpStream, mut to: &TcpStream, bytes| {
        to.set_nodelay(true).and_then(|()| io::copy(&mut from.take(bytes), &mut to)).ok();
        to.shutdown(Shutdown::Both).ok();
    };
    std::thread::spawn(move || {
        let pairs = listener
            .incoming()
            .filter_map(|client| client.ok().zip(TcpStream::connect(target).ok()));
        for (&cut, (client, upstream)) in cuts.iter().zip(pairs) {
            std::thread::scope(|scope| {
                scope.spawn(|| pass(&upstream, &client, u64::MAX));
                pass(&client, &upstream, cut);
            });
        }
    });
    address
}

#[test]
fn a_run_outlives_lost_connections() {
    let directory = TestDirectory::new();
    let union = write_digest_lists(&directory);
    let (listener, address) =
        directory.spawn_listener(&format!("union x --kind md5 --result me {SMALL}"));
    let relay = spawn_disconnecting_relay(address, &[3_000_000, 5_000_000, u64::MAX]);
    let connector =
        directory.spawn_connector(&format!("union y --kind md5 --result peer {SMALL}"), relay);
    let [listener, connector] = wait_for_both(listener, connector);
    assert_eq!(connector.stderr.matches("the run continues").count(), 2, "{}", connector.stderr);
    connector.assert_stderr_contains("Running shard 1 of").assert_success();
    assert!(
        listener.assert_stderr_contains("The union has 900,000 items").assert_success() == union
    );
}

#[test]
fn sharded_run_resumes_through_a_relay() {
    let directory = create_directory_with_table();
    let (_relay, address) = directory.spawn_listener("relay");
    let flapping_address = spawn_disconnecting_relay(address, &[100_000, u64::MAX]);
    let first = directory.spawn(&format!("count {TABLE} --result me {SMALL} --relay {address}"));
    let second = directory.spawn(&format!(
        "count small --kind text --result peer {SMALL} --relay {flapping_address}"
    ));
    let [first, second] = wait_for_both(first, second);
    second.assert_stderr_contains("the run continues").assert_success();
    assert_eq!(first.assert_success(), "2000\n");
}

#[test]
fn a_peer_that_does_not_reconnect_fails_the_run() {
    let directory = create_directory_with_table();
    let args = format!("--result both --timeout 3s {SMALL}");
    let (listener, address) =
        directory.spawn_listener(&format!("union {TABLE} {args} --output out"));
    let relay = spawn_disconnecting_relay(address, &[100_000]);
    let connector = directory.spawn_connector(&format!("union small --kind text {args}"), relay);
    for output in wait_for_both(listener, connector) {
        output.assert_failure(3, "the run continues if");
    }
    assert_eq!(directory.list_new_files(), ["large.csv", "small"]);
}

#[test]
fn a_killed_peer_is_reported_long_before_the_wait_ends() {
    let directory = TestDirectory::new();
    let args = format!("--kind text --pad-to 2^22 --timeout 1h {SMALL}");
    let (mut listener, address) = directory.spawn_listener(&format!("union a --result me {args}"));
    let connector = directory.spawn_connector(&format!("union b --result peer {args}"), address);
    listener.wait_for_line("Running shard 1 of");
    connector.send_signal("KILL");
    assert!(listener.wait_for_line("if the peer reconnects").starts_with(" within 1h (--wait)"));
    listener.send_signal("INT");
    listener.wait_for_exit().assert_failure(130, "error: interrupted");
}

#[cfg(target_os = "linux")]
#[test]
fn spill_files_are_private_unreadable_and_gone_after_a_kill() {
    use std::os::unix::fs::MetadataExt;

    let directory = create_directory_with_table();
    let spills = directory.get_path("spills");
    std::fs::create_dir(&spills).unwrap();
    let args = format!("intersect {TABLE} --result me {SMALL} --spill-dir spills");
    let (process, _) = directory.spawn_listener(&args);
    let open = std::fs::read_dir(format!("/proc/{}/fd", process.child.id())).unwrap();
    let mut open = open.map(|entry| entry.unwrap().path());
    let spills = spills.canonicalize().unwrap();
    let file = open.find(|fd| fd.read_link().is_ok_and(|to| to.starts_with(&spills))).unwrap();
    let (metadata, bytes) = (file.metadata().unwrap(), std::fs::read(file).unwrap());
    assert_eq!((metadata.mode() & 0o777, metadata.nlink()), (0o600, 0));
    assert!(bytes.len() > 1 << 20);
    assert!(
        !bytes.windows(8).any(|window| window.starts_with(b"key-0")
            && window[5..].iter().all(u8::is_ascii_digit)
            || window == b"00000000")
    );
    process.send_signal("KILL");
    assert_eq!(process.wait_for_exit().status, None);
    assert_eq!(spills.read_dir().unwrap().count(), 0);
}

#[test]
fn check_counts_shards_and_rejects_what_has_none() {
    let directory = create_directory_with_table();
    let check = |args: &str| directory.spawn(&format!("check {args} {SMALL}")).wait_for_exit();
    let estimate = check(&format!("{TABLE} --operation intersect")).assert_success();
    assert!(
        estimate.contains("220000 accepted") && estimate.contains(" shards: about"),
        "{estimate}"
    );

    directory.write("names", format_numbers(0..300_000).replace('\n', ".example\n"));
    let run = |args: &str| {
        directory
            .spawn(&format!("union {args} --result me {SMALL} --listen 127.0.0.1:0"))
            .wait_for_exit()
    };
    run("names --kind domain --subdomains")
        .assert_failure(2, "cannot be sharded")
        .assert_stderr_contains("needs about");
    run("a --kind text --spill-dir missing")
        .assert_failure(2, "cannot keep spill files in missing");
}

#[test]
#[cfg(target_os = "linux")]
fn a_sharded_run_stays_under_its_memory_limit() {
    // The dev profile's unoptimised dependencies map about 8 MiB more code than a release's.
    let limit = if cfg!(debug_assertions) { (128 + 8) << 20 } else { 128 << 20 };
    for list in ["--items 2^20", "--items 2^18 --kind url"] {
        let bench = format!("bench {list} --memory 128MiB --threads 2 --runs 1 --json");
        let figures: serde_json::Value = serde_json::from_str(
            &TestDirectory::empty().spawn(&bench).wait_for_exit().assert_success(),
        )
        .unwrap();
        assert!(figures["shards"].as_u64().unwrap() > 1);
        assert!(figures["peak_memory"].as_u64().unwrap() <= limit, "{figures}");
    }
}
