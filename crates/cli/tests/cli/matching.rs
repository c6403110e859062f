//! Matching by several keys, grouped sums and the record of a run.

use serde_json::json;

use crate::support::*;

const CUSTOMERS: &str = "mail,tel,shop,net,tax\n\
    a@x.example,020 7946 0001,=1+1,1.50,1\n\
    ,020 7946 0002,007,2.25,2\n\
    c@x.example,,007,4.00,3\n\
    d@x.example,020 7946 0004,007,8.00,4\n";
const VIEWERS: &str =
    "mail,tel\nA@x.example,+442079460001\nz@x.example,+442079460002\nc@x.example,\n";
const KEYS: &str = "--match-any email=mail --match-any phone=tel --region GB";

fn create_directory_with_tables() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("customers.csv", CUSTOMERS);
    directory.write("viewers.csv", VIEWERS);
    directory
}

#[test]
fn every_table_format_gives_the_same_grouped_sums() {
    let directory = create_directory_with_tables();
    let run = |extension: &str, output: &str| {
        directory.run_pair_for_stdout(
            &format!("sum viewers.csv {KEYS} --result me --output-format {output}"),
            &format!(
                "sum customers.{extension} {KEYS} --result peer --min-overlap 1 --decimals 2 \
                 --value-column net --value-column tax --group-by shop"
            ),
        )
    };
    for extension in ["tsv", "jsonl", "parquet", "xlsx"] {
        let convert = "convert customers.csv --kind text --column shop --keep-rows -o customers";
        directory.spawn(&format!("{convert}.{extension}")).wait_for_exit().assert_success();
        assert_eq!(
            run(extension, "lines"),
            "007\t2\t6.25\t5.00\n'=1+1\t1\t1.50\t1.00\n",
            "{extension}"
        );
    }
    let json = run("csv", "jsonl");
    assert_eq!(json.lines().next(), Some(r#"{"group":"007","count":2,"sum1":6.25,"sum2":5.00}"#));
}

#[test]
fn each_side_of_an_intersection_gets_its_own_matching_rows() {
    let outputs = create_directory_with_tables().run_pair(
        &format!("intersect customers.csv {KEYS} --result both"),
        &format!("intersect viewers.csv {KEYS} --result both"),
    );
    let expected = CUSTOMERS.split_once("d@x").unwrap().0;
    assert_eq!(outputs.map(ProcessOutput::assert_success), [expected, VIEWERS]);
}

#[test]
fn commands_without_records_reject_them() {
    let directory = create_directory_with_tables();
    for command in ["convert customers.csv", "check customers.csv --operation union"] {
        let output = directory.spawn(&format!("{command} {KEYS}")).wait_for_exit();
        assert_eq!(output.assert_stderr_contains("--match-any").status, Some(2), "{command}");
    }
}

#[test]
fn the_report_identifies_the_peer_and_the_files() {
    let directory = TestDirectory::new();
    let compress = "printf '1\\n1\\n\\n4E+11\\n' | gzip > c.gz";
    directory.spawn_shell(compress).wait_for_exit().assert_success();
    directory.run_pair_for_stdout(
        "union a - < c.gz --kind text --skip-invalid --result me -o out.gz --report r",
        "union b --kind text --result peer",
    );
    let hash_file = |name| {
        let output = directory.spawn_shell(&format!("sha256sum {name} || shasum -a 256 {name}"));
        output.wait_for_exit().assert_success()[..64].to_owned()
    };
    let report = directory.read_json("r");
    let fingerprint = directory.secret.as_ref().unwrap().fingerprint();
    assert_eq!(report["peer_identity"], json!({ "secret_fingerprint": fingerprint }));
    assert_eq!(report["version"], env!("CARGO_PKG_VERSION"));
    assert!(humantime::parse_rfc3339(report["started_at"].as_str().unwrap()).is_ok());
    assert_eq!(report["inputs"][0]["sha256"], hash_file("a"));
    let piped = &report["inputs"][1];
    assert_eq!(piped["sha256"], hash_file("c.gz"));
    assert_eq!(
        ["lines", "accepted", "repeated", "comments", "bad"].map(|key| &piped[key]),
        [4, 1, 1, 1, 1]
    );
    assert_eq!(
        report["outputs"],
        json!([{ "file": "out.gz", "sha256": hash_file("out.gz"), "rows": 1501 }])
    );
    assert!(report["warnings"][0].as_str().unwrap().starts_with("skipped 1 bad line"));
}

#[test]
fn a_report_without_the_newer_keys_deserializes() {
    let stored = json!({
        "operation": "union", "protocol": null, "items": 3, "peer_items": null, "bytes_sent": null,
        "bytes_received": null, "seconds": null, "phases": [], "released": false, "disclosed": [],
        "error": "interrupted",
    });
    let report: veilset::Report = serde_json::from_value(stored).unwrap();
    assert_eq!((report.items, report.version, report.inputs.len()), (Some(3), None, 0));
}

#[test]
fn exclude_removes_a_record_with_any_excluded_key() {
    let directory = create_directory_with_tables();
    directory.write("opt-out.csv", "mail,tel\n,+442079460001\nC@x.example,\n");
    let rows = directory.run_pair_for_stdout(
        &format!("intersect customers.csv {KEYS} --exclude opt-out.csv --result me"),
        &format!("intersect viewers.csv {KEYS} --result peer"),
    );
    assert_eq!(rows, "mail,tel,shop,net,tax\n,020 7946 0002,007,2.25,2\n");
}

#[test]
fn exclude_removes_a_group_with_its_last_record() {
    let directory = create_directory_with_tables();
    directory.write("opt-out.txt", "a@x.example\n");
    let [totals, owner] = directory.run_pair(
        "sum viewers.csv --kind email --column mail --result me",
        "sum customers.csv --kind email --column mail --value-column tax --group-by shop \
         --exclude opt-out.txt --min-overlap 0 --result peer",
    );
    owner.assert_stderr_contains("its records are in 1 group").assert_success();
    assert_eq!(totals.assert_success(), "007\t1\t3\n");
}
