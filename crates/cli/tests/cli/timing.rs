//! The order of events that keeps a clock from showing secrets.

use std::io::Write;
use std::net::TcpStream;

use crate::network::SENDER;
use crate::support::*;

#[test]
fn the_port_opens_only_after_the_list_is_read() {
    let directory = TestDirectory::new();
    directory
        .spawn_shell("mkdir secrets && veilset secret secrets/s")
        .wait_for_exit()
        .assert_success();
    for command in ["union --result me", "serve --batch 1000 --secrets secrets --output-dir out"] {
        let address = find_free_address();
        let mut listener =
            directory.spawn(&format!("{command} - --kind text -v --listen {address}"));
        listener.wait_for_line("read: ");
        assert!(TcpStream::connect(address).is_err(), "{command}");
        listener.child.stdin.take().unwrap().write_all(b"a\n").unwrap();
        assert_eq!(listener.read_address(), address);
        TcpStream::connect(address).unwrap();
    }
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_slow_write_delays_neither_the_next_client_nor_the_closing_of_the_port() {
    use crate::durability::{INTERPOSED, create_directory_with_interposer};

    let directory = create_directory_with_interposer();
    let setup = "touch gate; mkdir secrets; veilset secret secrets/a && veilset secret secrets/b";
    directory.spawn_shell(setup).wait_for_exit().assert_success();
    let mut server = directory.spawn_shell(&format!(
        "SYNC_GATE=gate {INTERPOSED} serve a --kind text --batch 1000 --at-once 1 \
         --secrets secrets --output-dir out --listen 127.0.0.1:0"
    ));
    let address = server.read_address();
    for name in ["a", "b"] {
        let client = format!("{SENDER} --secret secrets/{name} --deadline 1m");
        directory.spawn_connector(&client, address).wait_for_exit().assert_success();
    }
    wait_until(|| TcpStream::connect(address).is_err());
    assert!(!directory.get_path("out/a/1/union.txt").exists());

    std::fs::remove_file(directory.get_path("gate")).unwrap();
    server.wait_for_exit().assert_success();
    for name in ["a", "b"] {
        assert_eq!(directory.read(&format!("out/{name}/1/union.txt")), format_numbers(0..1500));
    }
}

#[test]
fn bench_measures_the_leaks() {
    let bench = "bench --leaks --items 2000 --runs 1 --json";
    let json = TestDirectory::empty().spawn(bench).wait_for_exit().assert_success();
    let figures: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(figures["padded_items"], serde_json::json!([1000, 2000]));
    assert!(figures["close_seconds"][1].as_f64().unwrap() > 0.0);
    let phases = figures["padded_phases"].as_array().unwrap();
    assert!(phases.iter().any(|phase| phase["name"] == "transfer"), "{figures}");
}
