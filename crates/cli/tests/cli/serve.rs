//! `veilset serve` and its partners.

use std::fs;
use std::net::SocketAddr;

use veilset::channel::{self, Channel, Credentials, Secret};

use crate::support::*;

const SERVE: &str = "serve a --kind text --secrets secrets --output-dir out --batch 64";

/// Has the list `a`, a secret for each name, and the lists `few` and `more`, which overlap.
fn create_directory_for(names: &[&str]) -> TestDirectory {
    let directory = TestDirectory::new();
    fs::create_dir(directory.get_path("secrets")).unwrap();
    names.iter().for_each(|name| create_secret(&directory, name));
    directory.write("few", format_numbers(990..1010));
    directory.write("more", format_numbers(980..1044));
    directory
}

fn create_secret(directory: &TestDirectory, name: &str) {
    Secret::generate()
        .unwrap()
        .create_file(directory.get_path(&format!("secrets/{name}.secret")))
        .unwrap();
}

fn spawn_server(directory: &TestDirectory, flags: &str) -> (Process, SocketAddr) {
    directory.spawn_listener(&format!("{SERVE} {flags}"))
}

fn spawn_client(directory: &TestDirectory, name: &str, args: &str, address: SocketAddr) -> Process {
    let flags = format!("--kind text --result peer --secret secrets/{name}.secret");
    directory.spawn_connector(&format!("union {args} {flags}"), address)
}

/// A partner that proves its secret, and from then on sends only keep-alives.
fn connect_idle_client(directory: &TestDirectory, name: &str, address: SocketAddr) -> Channel {
    let secret = Secret::read_file(directory.get_path(&format!("secrets/{name}.secret"))).unwrap();
    channel::connect(address, &Credentials::from_secret(&secret), &Default::default()).unwrap()
}

/// A real partner, held up once it is let in. It goes on when the returned sender is dropped.
fn spawn_paused_client(
    directory: &TestDirectory,
    name: &str,
    address: SocketAddr,
) -> std::sync::mpsc::Sender<()> {
    use veilset::lists::{ItemSet, Kind};
    use veilset::{Job, Operation, Options, Recipient};

    let (mut channel, (resume, released)) =
        (connect_idle_client(directory, name, address), std::sync::mpsc::channel());
    channel.set_observer(Box::new(move |event| {
        if event == channel::ProgressEvent::Phase("hash") {
            released.recv().ok();
        }
    }));
    std::thread::spawn(move || {
        let list = ItemSet::parse(Kind::Text, ["late"]).unwrap();
        let job = Job::new(Operation::Union, &list, Options::new(Recipient::Peer)).unwrap();
        job.run(&mut channel).is_ok()
    });
    resume
}

#[test]
fn each_peer_gets_its_own_result_and_the_server_then_ends() {
    for protocol in ["--protocol auto", "--protocol pir-elgamal"] {
        let directory = create_directory_for(&["north", "south"]);
        let (server, address) = spawn_server(&directory, protocol);
        let north = spawn_client(
            &directory,
            "north",
            &format!("few --report north.json {protocol}"),
            address,
        );
        let south = spawn_client(&directory, "south", &format!("more {protocol}"), address);
        for partner in wait_for_both(north, south) {
            let partner = partner.assert_stderr_contains("at most 64 distinct items: it padded");
            assert_eq!(
                partner.assert_stderr_contains("but not how many are shared").assert_success(),
                ""
            );
        }
        server.wait_for_exit().assert_stderr_contains("Every secret is spent").assert_success();

        assert_eq!(directory.read("out/north/1/union.txt"), format_numbers(0..1010));
        assert_eq!(directory.read("out/south/1/union.txt"), format_numbers(0..1044));
        let (served, called) =
            (directory.read_json("out/north/1/report.json"), directory.read_json("north.json"));
        assert!(served["items"] == 1000 && served["peer_items"] == 64 && served["error"].is_null());
        assert!(called["items"] == 20 && called["peer_items"] == 1000 && called["batch"] == 64);
        assert_eq!(served["protocol"], called["protocol"]);
    }
}

#[test]
fn rejected_connections_spend_no_secret() {
    let directory = create_directory_for(&["north"]);
    let (mut server, address) = spawn_server(&directory, "--new-only");
    let unknown_client = directory.spawn_connector("union few --kind text --result peer", address);
    unknown_client.wait_for_exit().assert_failure(3, "different secrets");
    server.wait_for_line("rejected 127");
    for (args, problem) in [
        ("few --protocol mcrg", "disagree on --protocol"),
        ("b", "at most 64 items, and the list has 1000 distinct items"),
    ] {
        spawn_client(&directory, "north", args, address).wait_for_exit().assert_failure(4, problem);
        server.wait_for_line("its secret is not spent");
    }
    assert!(!directory.get_path("out/north").exists());

    // A file in the way of the partner's directory.
    directory.write("out/north", "");
    spawn_client(&directory, "north", "few", address)
        .wait_for_exit()
        .assert_failure(3, "cannot write its files");
    server.wait_for_line("its secret is not spent");
    fs::remove_file(directory.get_path("out/north")).unwrap();

    spawn_client(&directory, "north", "few", address).wait_for_exit().assert_success();
    server.wait_for_exit().assert_success();
    assert_eq!(directory.read("out/north/1/added.txt"), format_numbers(1000..1010));
}

#[test]
fn too_little_memory_spends_nothing() {
    let directory = create_directory_for(&["north"]);
    let (mut server, address) =
        spawn_server(&directory, "--protocol mcrg --pad-to 2^23 --memory 64GiB");
    let partner = spawn_client(&directory, "north", "few --protocol mcrg --memory 200MiB", address);
    partner.wait_for_exit().assert_failure(4, "more memory than one side's limit allows");
    server.wait_for_line("its secret is not spent");
}

#[test]
fn a_secret_has_one_run_under_simultaneous_calls_and_servers() {
    let directory = create_directory_for(&["north", "spare"]);
    let servers = [spawn_server(&directory, ""), spawn_server(&directory, "")];
    let calls =
        [0, 0, 1, 1].map(|server| spawn_client(&directory, "north", "few", servers[server].1));
    let refused = Vec::from_iter(
        calls.map(Process::wait_for_exit).into_iter().filter(|e| e.status != Some(0)),
    );
    assert_eq!(refused.len(), 3);
    refused
        .into_iter()
        .for_each(|output| drop(output.assert_failure(3, "the server rejected the connection")));
}

#[test]
fn a_secret_stays_spent_after_a_crash_and_under_a_new_name() {
    let directory = create_directory_for(&["north"]);
    let (mut server, address) = spawn_server(&directory, "");
    let _resume = spawn_paused_client(&directory, "north", address);
    server.wait_for_line("north: Running");
    drop(server);
    directory
        .spawn(&format!("{SERVE} --listen 127.0.0.1:0"))
        .wait_for_exit()
        .assert_failure(2, "is spent");

    fs::rename(
        directory.get_path("secrets/north.secret"),
        directory.get_path("secrets/old.secret"),
    )
    .unwrap();
    create_secret(&directory, "north");
    directory.write("out/north/1/union.txt", "earlier");
    let (server, address) = spawn_server(&directory, "");
    spawn_client(&directory, "old", "few", address)
        .wait_for_exit()
        .assert_failure(3, "the secret is spent");
    spawn_client(&directory, "north", "few", address).wait_for_exit().assert_success();
    server.wait_for_exit().assert_success();
    assert_eq!(directory.read("out/north/1/union.txt"), "earlier");
    assert_eq!(directory.read("out/north/2/union.txt"), format_numbers(0..1010));
}

#[test]
fn clients_queue_and_may_leave_the_queue() {
    let directory = create_directory_for(&["north", "south"]);
    let (mut server, address) = spawn_server(&directory, "--at-once 1");
    // One that never gets past the greeting takes no turn.
    let idle = connect_idle_client(&directory, "south", address);
    let resume = spawn_paused_client(&directory, "north", address);
    server.wait_for_line("north: Running");

    let leaving_client = spawn_client(&directory, "south", "more", address);
    server.wait_for_line("south: Waits behind 1 client");
    spawn_client(&directory, "south", "few", address)
        .wait_for_exit()
        .assert_failure(3, "another connection with the same secret");
    server.wait_for_line("its secret is not spent");
    drop(leaving_client);
    server.wait_for_line("its secret is not spent");

    let waiting_client = spawn_client(&directory, "south", "few", address);
    server.wait_for_line("south: Waits behind 1 client");
    drop((resume, idle));
    waiting_client.wait_for_exit().assert_success();
    server.wait_for_exit().assert_success();
    assert_eq!(directory.read("out/north/1/union.txt"), format_numbers(0..1000) + "late\n");
    assert_eq!(directory.read("out/south/1/union.txt"), format_numbers(0..1010));
}

#[test]
fn keep_alives_alone_do_not_outlast_the_limits() {
    let directory = create_directory_for(&["north"]);
    let (mut server, address) = spawn_server(&directory, "--timeout 2s --deadline 1s");
    let _idle = connect_idle_client(&directory, "north", address);
    server.wait_for_line("did not state its settings within --timeout 2s; its secret is not spent");
    let _resume = spawn_paused_client(&directory, "north", address);
    server
        .wait_for_exit()
        .assert_stderr_contains("deadline of 1s")
        .assert_failure(3, "1 run failed: north");
    assert!(
        directory.read_json("out/north/1/report.json")["error"]
            .as_str()
            .unwrap()
            .contains("deadline of 1s")
    );
    assert!(!directory.get_path("out/north/1/union.txt").exists());
}

#[test]
fn a_stalled_run_delays_no_other_and_ctrl_c_ends_it() {
    let directory = create_directory_for(&["north", "south"]);
    let (mut server, address) = spawn_server(&directory, "");
    let _resume = spawn_paused_client(&directory, "north", address);
    server.wait_for_line("north: Running");
    spawn_client(&directory, "south", "few", address).wait_for_exit().assert_success();
    server.wait_for_line("south: Wrote");
    server.send_signal("INT");
    server.wait_for_exit().assert_failure(130, "interrupted");
    assert_eq!(directory.read("out/south/1/union.txt"), format_numbers(0..1010));
    assert_eq!(directory.read_json("out/north/1/report.json")["error"], "interrupted");
}

#[test]
fn a_directory_of_secrets_that_cannot_be_used_is_rejected() {
    let directory = create_directory_for(&[]);
    let refused = |why| {
        directory
            .spawn(&format!("{SERVE} --listen 127.0.0.1:0"))
            .wait_for_exit()
            .assert_failure(2, why)
    };
    refused("it has none");
    create_secret(&directory, "north");
    directory.write("secrets/south", directory.read("secrets/north.secret"));
    refused("north.secret and south hold the same secret");
    directory.write("secrets/south", "a note");
    refused("south: this is not a Veilset secret");
    directory.write("secrets/north", Secret::generate().unwrap().expose_text());
    refused("name the same client");
}

#[test]
fn bench_times_one_peer() {
    let bench = "bench --serve --items 1000 --peer-items 16 --protocol pir-elgamal";
    assert!(
        TestDirectory::empty()
            .spawn(bench)
            .wait_for_exit()
            .assert_success()
            .contains("one client of a ready server")
    );
}

#[test]
fn a_server_without_disk_space_spends_nothing() {
    let directory = create_directory_for(&["north"]);
    let mut server =
        directory.spawn_shell(&format!("ulimit -f 1; exec veilset {SERVE} --listen 127.0.0.1:0"));
    let client = spawn_client(&directory, "north", "few", server.read_address());
    client.wait_for_exit().assert_failure(3, "cannot write its files");
    server.wait_for_line("its secret is not spent");
    assert!(!directory.get_path("out/north/1").exists());
}

#[test]
fn a_server_applies_the_format_the_allowlist_and_the_policy() {
    let directory = create_directory_for(&["north", "south"]);
    directory.write("a", "192.0.2.1\n");
    directory.write("north", "192.0.2.2\n192.0.2.3\n");
    directory.write("south", "0.0.0.0/1\n");
    directory.write("allow", "192.0.2.3\n");
    let serve = SERVE.replace("text", "cidr") + " --output-format csv --exclude allow";
    let (server, address) = directory.spawn_listener(&serve);
    for name in ["north", "south"] {
        let client =
            format!("union {name} --kind cidr --result peer --secret secrets/{name}.secret");
        directory.spawn_connector(&client, address).wait_for_exit().assert_success();
    }
    server.wait_for_exit().assert_failure(5, "1 run failed: south");
    assert_eq!(directory.read("out/north/1/union.csv"), "cidr\n192.0.2.1\n192.0.2.2\n");
    assert_eq!(directory.read("out/south/1/union.csv.held"), "cidr\n0.0.0.0/1\n192.0.2.1\n");
    assert!(!directory.get_path("out/south/1/union.csv").exists());
}

/// `few` has 20 items, of which 10 are new.
#[test]
fn the_policies_of_the_server_and_of_a_client_withhold_the_union() {
    let directory = create_directory_for(&["north", "south", "west"]);
    directory.write("apart", format_numbers(991..1010));
    let (server, address) = spawn_server(&directory, "--min-overlap 10");
    let run_client = |name, args| spawn_client(&directory, name, args, address).wait_for_exit();
    run_client("north", "few --max-new 10 --post-quantum")
        .assert_stderr_contains("(post-quantum)")
        .assert_success();
    run_client("south", "few --max-new 9").assert_failure(5, "--max-new 9");
    run_client("west", "apart").assert_failure(5, "--min-overlap 10");
    server.wait_for_exit().assert_failure(5, "2 runs failed");

    assert_eq!(directory.read("out/north/1/union.txt"), format_numbers(0..1010));
    for name in ["south", "west"] {
        assert!(!directory.get_path(&format!("out/{name}/1/union.txt")).exists());
    }
}
