//! What is written reaches the disk before the command says so.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use crate::network::{RECEIVER, SENDER};
use crate::support::*;

pub const INTERPOSED: &str = "LD_PRELOAD=./interposer.so exec veilset";
const REPLACED: [&str; 2] = ["temporary file", "directory"];

pub fn create_directory_with_interposer() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("interposer.c", include_str!("fsync_interposer.c"));
    directory
        .spawn_shell("cc -shared -fPIC -o interposer.so interposer.c")
        .wait_for_exit()
        .assert_success();
    directory
}

fn list_sync_calls(output: &ProcessOutput) -> Vec<&str> {
    output.stderr.lines().filter_map(|line| line.strip_prefix("synced: ")).collect()
}

fn run_against_sender(directory: &TestDirectory, script: &str, flags: &str) -> ProcessOutput {
    let mut receiver = directory.spawn_shell(&format!("{script} --listen 127.0.0.1:0"));
    directory
        .spawn_connector(&format!("{SENDER} {flags}"), receiver.read_address())
        .wait_for_exit()
        .assert_success();
    receiver.wait_for_exit()
}

#[test]
fn results_reports_and_secrets_are_synced_with_their_names() {
    let directory = create_directory_with_interposer();
    let run = format!("{INTERPOSED} {RECEIVER} --output all --report report");
    assert_eq!(list_sync_calls(&run_against_sender(&directory, &run, "")), REPLACED.repeat(2));

    let made = directory
        .spawn_shell(&format!("mkdir secrets; {INTERPOSED} secret secrets/s"))
        .wait_for_exit();
    assert_eq!(list_sync_calls(&made), ["file", "directory"]);

    let serve = "serve a --kind text --batch 1000 --secrets secrets --output-dir out";
    let served =
        run_against_sender(&directory, &format!("{INTERPOSED} {serve}"), "--secret secrets/s");
    let (record_and_new_directories, spent) = (["directory"; 4], ["file", "directory"]);
    assert_eq!(
        list_sync_calls(&served),
        [&record_and_new_directories[..], &spent, &REPLACED, &REPLACED].concat()
    );
}

#[test]
fn a_failed_sync_keeps_the_old_file_unless_the_file_system_has_no_sync() {
    let (eio, einval) = (5, 22);
    let directory = create_directory_with_interposer();
    directory.write("all", "old\n");
    let run = |errno: i32| {
        run_against_sender(
            &directory,
            &format!("SYNC_ERRNO={errno} {INTERPOSED} {RECEIVER} -o all"),
            "",
        )
    };
    run(eio).assert_failure(1, "cannot write all: Input/output error");
    assert_eq!(directory.read("all"), "old\n");
    assert_eq!(directory.list_new_files(), ["all", "interposer.c", "interposer.so"]);
    run(einval).assert_success();
    assert_eq!(directory.read("all"), format_numbers(0..1500));
}
