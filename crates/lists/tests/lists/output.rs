//! Writing results.

use std::fs;

use proptest::prelude::*;
use tempfile::tempdir;
use veilset_lists::{
    Column, Identifiers, ItemSet, Items, Kind, Output, ReadOptions, WriteError, WriteStatistics,
    read_list,
};

use crate::kinds::any_set;
use crate::{create_options, read_sample};

fn written(
    name: &str,
    write: impl FnOnce(Output) -> Result<WriteStatistics, WriteError>,
) -> (String, u64) {
    let directory = tempdir().unwrap();
    let path = directory.path().join(name);
    let escaped = write(Output::open(&path).unwrap()).unwrap().escaped_count;
    (fs::read_to_string(path).unwrap(), escaped)
}

fn texts(items: &[&str]) -> ItemSet {
    ItemSet::parse(Kind::Text, items).unwrap()
}

#[test]
fn only_the_partners_formulas_are_escaped_and_only_in_csv_and_tsv() {
    let (all, own) = (texts(&["-5", "=1+1", "@own", "a;=2"]), texts(&["@own"]));
    let write = |name| written(name, |output| output.write_set(&all, &own));
    assert_eq!(write("a.csv"), ("text\n-5\n'=1+1\n@own\n\"a;=2\"\n".into(), 1));
    assert_eq!(write("a.tsv"), ("text\n-5\n'=1+1\n@own\n\"a;=2\"\n".into(), 1));
    assert_eq!(write("a.txt"), ("-5\n=1+1\n@own\na;=2\n".into(), 0));
    assert!(write("a.jsonl").0.contains("{\"text\":\"=1+1\"}\n"));
}

#[test]
fn intersect_writes_whole_rows_under_the_header() {
    let table = "Title\nn;IP\n1;192.0.2.9\n\"2\r\n2\";192.0.2[.]1\n3;192.0.2.5\n4;192.0.2.9\n";
    let table = read_sample("a.csv", table, &create_options(Kind::Ip, &["ip"]));
    let chosen = ItemSet::parse(Kind::Ip, ["192.0.2.1", "192.0.2.9"]).unwrap();
    let write = |name, list| written(name, |output| output.write_rows(list, &chosen)).0;
    let expected = "n,IP\n\"2\r\n2\",192.0.2[.]1\n1,192.0.2.9\n4,192.0.2.9\n";
    assert_eq!(write("a.csv", &table), expected);
    assert_eq!(write("a.txt", &table), expected.replace(',', ";"));

    let lines = read_sample("a.txt", "192.0.2.9 x\n192.0.2.1\n", &create_options(Kind::Ip, &[]));
    assert_eq!(write("a.txt", &lines), "192.0.2.1\n192.0.2.9\n");
    let json = read_sample(
        "a.jsonl",
        r#"{"z":[1],"ip":"192.0.2.1","n":1.50}"#,
        &create_options(Kind::Ip, &[]),
    );
    let expected = "{\"z\":[1],\"ip\":\"192.0.2.1\",\"n\":1.50}\n{\"z\":null,\"ip\":\"192.0.2.9\",\"n\":null}\n";
    assert_eq!(write("a.jsonl", &json), expected);
}

#[test]
fn id_writes_a_row_for_each_identifier() {
    let (ids, own) = (Items::from_fixed(1, vec![0x0a, 0x0b, 0xc0]), [Some(1), None, Some(0)]);
    let write = |name, list| {
        written(name, |output| {
            output.write_ids(Identifiers::Indexed { list: &list, ids: &ids, own: &own })
        })
        .0
    };
    let table = read_sample("a.csv", "id,k\n1,a\n2,b\n1,a\n", &create_options(Kind::Text, &["k"]));
    assert_eq!(write("a.csv", table), "veilset_id,id,k\n0a,2,b\n0b,,\nc0,1,a\n");
    assert_eq!(
        write("a.txt", read_sample("a", "a\nb", &create_options(Kind::Text, &[]))),
        "0a\tb\n0b\t\nc0\ta\n"
    );
}

#[test]
fn nothing_changes_on_disk_before_the_result() {
    let directory = tempdir().unwrap();
    let (old, new) = (directory.path().join("old"), directory.path().join("new"));
    fs::write(&old, "before").unwrap();
    let [to_old, _to_new] = [&old, &new].map(|path| Output::open(path).unwrap());
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(&old).unwrap(), "before");
    to_old.write_bytes(b"after").unwrap();
    assert_eq!(fs::read_to_string(&old).unwrap(), "after");
    for path in [new.join("below"), new.join(""), directory.path().into()] {
        assert!(Output::open(&path).is_err(), "{path:?}");
    }
}

#[test]
fn a_failure_midway_leaves_the_old_file() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("old");
    fs::write(&path, "before").unwrap();
    let (ids, own) = (Items::from_fixed(1, vec![1]), [Some(7)]);
    let (output, list) =
        (Output::open(&path).unwrap(), read_sample("a", "a", &create_options(Kind::Text, &[])));
    assert!(
        std::panic::catch_unwind(|| output.write_ids(Identifiers::Indexed {
            list: &list,
            ids: &ids,
            own: &own
        }))
        .is_err()
    );
    assert_eq!(fs::read_to_string(&path).unwrap(), "before");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn links_devices_and_pipes_are_written_through() {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

    let directory = tempdir().unwrap();
    let [target, link, pipe] = ["target", "link", "pipe"].map(|name| directory.path().join(name));
    symlink("target", &link).unwrap();
    Output::open(&link).unwrap().write_bytes(b"1").unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    Output::open(&link).unwrap().write_bytes(b"2").unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);

    let appending = fs::File::options().append(true).open(&target).unwrap();
    Output::open(format!("/dev/fd/{}", appending.as_raw_fd())).unwrap().write_bytes(b"3").unwrap();
    assert_eq!(fs::read(&target).unwrap(), b"23");

    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let output = Output::open(&pipe).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| output.write_bytes(b"4").unwrap());
        assert_eq!(fs::read(&pipe).unwrap(), b"4");
    });
    assert!(fs::metadata(&pipe).unwrap().file_type().is_fifo());
}

proptest! {
    #![proptest_config(crate::create_proptest_config(150))]

    #[test]
    fn what_is_written_reads_back(set in any_set()) {
        let (directory, schema) = (tempdir().unwrap(), set.schema());
        let parquet = cfg!(feature = "parquet").then_some("a.parquet");
        for name in ["a.txt", "a.csv", "a.tsv.gz", "a.jsonl"].into_iter().chain(parquet) {
            let path = directory.path().join(name);
            Output::open(&path).unwrap().write_set(&set, &set).unwrap();
            let mut options = ReadOptions::new(schema.kind);
            let columns = 1..=schema.columns;
            match (name, schema.columns) {
                ("a.txt", 1) => {}
                ("a.txt", _) => {
                    options.columns = columns.map(Column::Number).collect();
                    options.header = Some(false);
                }
                (_, 1) => options.columns = vec![Column::Name(schema.kind.to_string())],
                _ => options.columns = columns.map(|n| Column::Name(format!("{}{n}", schema.kind))).collect(),
            }
            let again = read_list([&path], &options).unwrap();
            prop_assert_eq!(again.set.to_strings(), set.to_strings(), "{}", name);
        }
    }
}
