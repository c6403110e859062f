//! A result survives a failed write, and a replaced file keeps its access rights.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::{TempDir, tempdir};
use veilset_lists::*;

fn open_output(directory: &TempDir, name: &str) -> Output {
    let recovery_directory = Some(directory.path().to_owned());
    let options = OutputOptions { recovery_directory, ..Default::default() };
    Output::open_with(directory.path().join(name), options).unwrap()
}

#[track_caller]
fn get_saved_path(outcome: Result<WriteStatistics, WriteError>) -> PathBuf {
    let error = outcome.unwrap_err();
    let WriteError::Io { saved_path: Some(path), .. } = &error else { panic!("{error}") };
    assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
    path.clone()
}

fn list_names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name()));
    names.sort();
    Vec::from_iter(names.into_iter().map(|name| name.into_string().unwrap()))
}

#[test]
fn a_failed_rename_keeps_each_result_under_its_own_name() {
    let directory = tempdir().unwrap();
    let outputs = ["first", "second"].map(|text| (open_output(&directory, "all.txt"), text));
    fs::create_dir(directory.path().join("all.txt")).unwrap();
    for (output, text) in outputs {
        let saved_path = get_saved_path(output.write_bytes(text.as_bytes()));
        assert_eq!(fs::read_to_string(saved_path).unwrap(), text);
    }
    assert_eq!(
        list_names(directory.path()),
        ["all.txt", "all.txt.recovered", "all.txt.recovered-2"]
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_device_sends_the_result_to_a_private_recovery_file() {
    use std::os::unix::fs::MetadataExt;
    let (directory, items) = (tempdir().unwrap(), ItemSet::parse(Kind::Text, ["a"]).unwrap());
    let saved_path = get_saved_path(open_output(&directory, "/dev/full").write_set(&items, &items));
    assert_eq!(saved_path.metadata().unwrap().mode() & 0o777, 0o600);
    assert_eq!(fs::read_to_string(saved_path).unwrap(), "a\n");
}

#[test]
fn a_result_that_exceeds_a_format_is_saved_as_csv() {
    let (directory, text) = (tempdir().unwrap(), "x".repeat(40_000));
    let items = ItemSet::parse(Kind::Text, [&text]).unwrap();
    let saved_path = get_saved_path(open_output(&directory, "a.xlsx").write_set(&items, &items));
    assert_eq!(fs::read_to_string(saved_path).unwrap(), format!("text\n{text}\n"));
    assert_eq!(list_names(directory.path()), ["veilset-result.csv.recovered"]);
}

#[test]
fn a_diverted_output_leaves_the_destination_unchanged() {
    let directory = tempdir().unwrap();
    fs::write(directory.path().join("all.txt"), "old").unwrap();
    let statistics = open_output(&directory, "all.txt").divert("held").write_bytes(b"new").unwrap();
    assert_eq!(fs::read_to_string(statistics.created_path.unwrap()).unwrap(), "new");
    assert_eq!(fs::read_to_string(directory.path().join("all.txt")).unwrap(), "old");
    assert_eq!(list_names(directory.path()), ["all.txt", "all.txt.held"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_has_no_name_while_it_is_written_and_no_reserved_tail() {
    let directory = tempdir().unwrap();
    let mut output = open_output(&directory, "all");
    assert!(output.reserve_space(1 << 60).is_err());
    output.reserve_space(1 << 20).unwrap();
    let write_contents = |writer: &mut dyn std::io::Write| {
        writer.write_all(b"plaintext")?;
        assert_eq!(list_names(directory.path()), [""; 0]);
        Ok(1)
    };
    output.write_with(write_contents).unwrap();
    assert_eq!(fs::read_to_string(directory.path().join("all")).unwrap(), "plaintext");
}

#[test]
#[cfg(unix)]
fn a_replaced_file_keeps_its_owner_group_and_mode() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
    let directory = tempdir().unwrap();
    let path = directory.path().join("all");
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
    // Only root can change them; for other users this checks the mode.
    chown(&path, Some(1234), Some(5678)).ok();
    let get_access = || path.metadata().map(|file| (file.uid(), file.gid(), file.mode())).unwrap();
    let expected = get_access();
    open_output(&directory, "all").write_bytes(b"new").unwrap();
    assert_eq!(get_access(), expected);
}

#[test]
#[cfg(unix)]
fn a_link_to_a_file_that_does_not_exist_yet_conflicts_with_that_file() {
    let directory = tempdir().unwrap();
    std::os::unix::fs::symlink("./all", directory.path().join("link")).unwrap();
    let [all, link, other] = ["all", "link", "other"].map(|name| open_output(&directory, name));
    assert!(all.conflicts_with(&link) && !all.conflicts_with(&other));
}
