//! Known answers for what users have stored: version 1 `.spent` records, reports and result files.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::support::*;

/// The key is the bytes 0 to 31.
const SECRET: &str =
    "veilset-secret-1-000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1fff665c6a\n";
/// The first 16 bytes of HMAC-SHA256 of "veilset v1 secret fingerprint", computed with Python.
const SPENT_RECORD: &str = "secrets/.spent/e3237fc2b7c25f192d76c663f093a7a4";
const SERVE: &str = "serve a --kind text --secrets secrets --output-dir out --batch 4";

const COMMON_KEYS: &str = "operation:string items:integer phases:array released:boolean \
    disclosed:array";
const NEGOTIATED_KEYS: &str = "protocol:string kind:string result:string role:string \
    peer_items:integer bytes_sent:integer bytes_received:integer rounds:integer seconds:float \
    shards:integer";
const UNNEGOTIATED_KEYS: &str =
    "protocol:null peer_items:null bytes_sent:null bytes_received:null seconds:null";
const PHASE_KEYS: &str =
    "name:string seconds:float bytes_sent:integer bytes_received:integer rounds:integer";

fn get_type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_u64() => "integer",
        Value::Number(_) => "float",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Each of `key_groups` lists `key:type` pairs. A later release may add keys.
#[track_caller]
fn assert_key_types(object: &Value, key_groups: &[&str]) {
    let pairs = key_groups.iter().flat_map(|group| group.split_whitespace());
    let expected = BTreeMap::from_iter(pairs.map(|pair| pair.split_once(':').unwrap()));
    let get_type = |key| (key, object.get(key).map_or("absent", get_type_name));
    assert_eq!(BTreeMap::from_iter(expected.keys().copied().map(get_type)), expected);
}

fn create_server_directory() -> TestDirectory {
    let directory = TestDirectory::new();
    fs::create_dir(directory.get_path("secrets")).unwrap();
    directory.write("secrets/south.secret", SECRET);
    directory.write("a", "x\ny\n");
    directory.write("b", "y\nz\n");
    directory
}

#[test]
fn a_version_1_record_keeps_its_secret_spent() {
    let directory = create_server_directory();
    fs::create_dir(directory.get_path("secrets/.spent")).unwrap();
    directory.write(SPENT_RECORD, "");
    let server = directory.spawn(&format!("{SERVE} --listen 127.0.0.1:0"));
    server.wait_for_exit().assert_failure(2, "is spent");
}

#[test]
fn serve_writes_the_version_1_record_result_and_report() {
    let directory = create_server_directory();
    let client = "union b --kind text --result peer --secret secrets/south.secret";
    directory.run_pair_for_stdout(SERVE, client);
    assert_eq!(directory.read(SPENT_RECORD), "");
    assert_eq!(directory.read("out/south/1/union.txt"), "x\ny\nz\n");
    let report = directory.read_json("out/south/1/report.json");
    assert_key_types(&report, &[COMMON_KEYS, NEGOTIATED_KEYS, "batch:integer error:null"]);
}

#[test]
fn reports_have_the_version_1_keys_and_types() {
    let directory = TestDirectory::new();
    let receiver = "union a --kind text --result me --report report";
    directory.run_pair_for_stdout(receiver, "union b --kind text --result peer --report sender");
    for (name, role, result) in [("report", "receiver", "me"), ("sender", "sender", "peer")] {
        let report = directory.read_json(name);
        assert_key_types(&report, &[COMMON_KEYS, NEGOTIATED_KEYS, "batch:absent error:null"]);
        assert_key_types(&report["phases"][0], &[PHASE_KEYS]);
        assert!(report["disclosed"][0].is_string());
        let values = ["operation", "kind", "role", "result"].map(|key| report[key].as_str());
        assert_eq!(values, ["union", "text", role, result].map(Some));
        assert_eq!(report["released"], role == "sender");
    }

    directory.run_pair(receiver, "count b --kind text --result peer");
    let report = directory.read_json("report");
    assert_key_types(&report, &[COMMON_KEYS, UNNEGOTIATED_KEYS, "error:string"]);
}

#[test]
fn result_files_have_the_version_1_bytes() {
    let directory = TestDirectory::new();
    directory.write("a.csv", "name;n\nb,c;5\nd;-2\n");
    directory.write("b", "d\ne\n");
    let cases = [
        ("union", "out.txt", "b,c\nd\ne\n"),
        ("union", "out.csv", "text\n\"b,c\"\nd\ne\n"),
        ("union", "out.tsv", "text\nb,c\nd\ne\n"),
        ("union", "out.jsonl", "{\"text\":\"b,c\"}\n{\"text\":\"d\"}\n{\"text\":\"e\"}\n"),
        ("intersect", "out.txt", "name;n\nd;-2\n"),
        ("intersect", "out.csv", "name,n\nd,-2\n"),
        ("intersect", "out.json", "{\"name\":\"d\",\"n\":\"-2\"}\n"),
        ("count", "out.csv", "1\n"),
        ("count", "out.json", "1\n"),
        ("sum", "out.txt --value-column n --min-overlap 0", "1\t-2\n"),
        ("sum", "out.tsv --value-column n --min-overlap 0", "1\t-2\n"),
    ];
    let run = |operation: &str, output: &str| {
        directory.run_pair_for_stdout(
            &format!("{operation} a.csv --column name --kind text --result both -o {output}"),
            &format!("{operation} b --kind text --result both"),
        );
        directory.read(output.split(' ').next().unwrap())
    };
    for (operation, output, expected) in cases {
        assert_eq!(run(operation, output), expected, "{operation} {output}");
    }

    let mask_digits = |text: &str| text.replace(|c: char| c.is_ascii_hexdigit(), "0");
    let ids = run("id", "out.csv");
    let (header, rows) = ids.split_once('\n').unwrap();
    let mut rows = Vec::from_iter(rows.lines().map(|row| row.split_at(32)));
    rows.sort_by_key(|&(_, cells)| cells);
    assert_eq!(header, "id,name,n");
    assert!(rows.iter().all(|(id, _)| mask_digits(id) == "0".repeat(32)));
    assert!(rows.iter().map(|&(_, cells)| cells).eq([",\"b,c\",5", ",,", ",d,-2"]));

    let shares = run("shares", "out.csv");
    let (header, rows) = shares.split_once('\n').unwrap();
    assert_eq!(header, "member,length,item,value");
    let field_widths = Vec::from_iter(rows.lines().next().unwrap().split(',').map(str::len));
    assert_eq!(field_widths, [1, 8, 512, 16]);
}

/// Release 0.1.0 wrote the files in `version_1/`.
#[test]
fn version_1_result_files_read_back_whole() {
    let directory = TestDirectory::new();
    directory.write("b", "");
    let files = get_repository_root().join("crates/cli/tests/cli/version_1");
    for name in ["union.txt", "union.csv", "union.tsv.gz", "union.json", "union.parquet"] {
        fs::copy(files.join(name), directory.get_path(name)).unwrap();
        let items = directory.run_pair_for_stdout(
            &format!("union {name} --kind cidr --result me"),
            "union b --kind cidr --result peer",
        );
        assert_eq!(items, "192.0.2.1\n198.51.100.0/24\n203.0.113.9\n2001:db8::/32\n", "{name}");
    }
}
