//! The default memory limit follows this process's own control group, as systemd and Slurm set it.
#![cfg(target_os = "linux")]

use std::process::Command;

use veilset::{Options, Recipient};

const TEST_NAME: &str = "the_default_follows_the_own_control_group";
const CHILD_VARIABLE: &str = "VEILSET_TEST_IN_MOCK_CGROUP";

/// In a private mount namespace, replaces the control groups' files by a tree in which only this
/// process's group has a limit, in the formats of versions 1 and 2, and then runs its arguments.
const MOCK_SCRIPT: &str = r#"
set -e
mount -t tmpfs mock /sys/fs/cgroup
write_limit() {
    mkdir -p "$1"
    for file in memory.limit_in_bytes memory.max; do echo "$2" > "$1/$file"; done
    for file in memory.usage_in_bytes memory.current; do echo 0 > "$1/$file"; done
    printf 'total_rss 0\nanon 0\n' > "$1/memory.stat"
}
group=$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)
root=/sys/fs/cgroup${group:+/memory}
directory=$root${group:-$(sed -n 's/^0:://p' /proc/self/cgroup)}
parent=$directory
while [ "$parent" != /sys/fs ]; do
    write_limit "$parent" 4611686018427387904
    parent=$(dirname "$parent")
done
write_limit "$directory" 268435456
exec "$@"
"#;

#[test]
fn the_default_follows_the_own_control_group() {
    if std::env::var_os(CHILD_VARIABLE).is_some() {
        return assert_eq!(Options::new(Recipient::Me).get_memory_limit(), 192 << 20);
    }
    let create_namespace = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount"]);
        command
    };
    if !create_namespace().arg("true").status().is_ok_and(|status| status.success()) {
        return eprintln!("skipped: this system does not allow a private mount namespace");
    }
    let output = (create_namespace().args(["sh", "-c", MOCK_SCRIPT, "sh"]))
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", TEST_NAME])
        .env(CHILD_VARIABLE, "1")
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}
