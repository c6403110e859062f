//! Release policies, noise and decimal values, through their flags.

use crate::support::*;

const WITHHELD: &str = "the result was withheld";

/// Has the table `sales.csv`, which shares `shared_count` keys with `a`, at 2.25 each.
fn create_directory_with_sales(shared_count: u32) -> TestDirectory {
    let directory = TestDirectory::new();
    let rows = format_numbers(1000 - shared_count..1100).replace('\n', ",2.25\n");
    directory.write("sales.csv", format!("key,amount\n{rows}"));
    directory
}

const SALES: &str = "sum sales.csv --kind text --column key --value-column amount";

#[test]
fn each_policy_stops_both_sides_just_past_its_boundary() {
    let directory = TestDirectory::new();
    let cases = [
        ("--min-overlap", "500", "501"),
        ("--max-new", "50%", "499"),
        ("--min-peer-items", "1000", "1001"),
        ("--max-peer-items", "2000", "1999"),
    ];
    for (flag, passing, failing) in cases {
        let run = |value| {
            directory.run_pair(
                "union a --kind text --result me --pad-to 2000",
                &format!("union b --kind text --result peer --report r {flag} {value}"),
            )
        };
        let [receiver, _] = run(passing);
        assert_eq!(receiver.assert_success(), format_numbers(0..1500), "{flag}");
        for side in run(failing).map(|side| side.assert_failure(5, flag)) {
            assert_eq!(side.stderr.contains("one bit"), flag != "--max-peer-items", "{flag}");
        }
        let report = directory.read_json("r");
        assert_eq!(report["released"], false);
        assert_eq!(report["policies"][flag[2..].replace('-', "_")], failing);
    }
}

#[test]
fn a_sum_needs_ten_shared_items_by_default() {
    let run = |shared_count, flags| {
        create_directory_with_sales(shared_count).run_pair(
            "sum a --kind text --result me",
            &format!("{SALES} --decimals 2 --result peer {flags}"),
        )
    };
    assert_eq!(run(10, "").map(ProcessOutput::assert_success), ["10\t22.50\n", ""]);
    assert_eq!(run(1, "--min-overlap 0").map(ProcessOutput::assert_success), ["1\t2.25\n", ""]);
    for side in run(9, "") {
        side.assert_failure(5, WITHHELD).assert_stderr_contains("--min-overlap 10");
    }
}

#[test]
fn max_value_is_in_the_units_of_the_column() {
    let [receiver, sender] = create_directory_with_sales(1000).run_pair(
        "sum a --kind text --result me",
        &format!("{SALES} --decimals 2 --result peer --epsilon 100 --max-value 1.5"),
    );
    sender.assert_stderr_contains("--max-value").assert_success();
    let stdout = receiver.assert_success();
    let sum: f64 = stdout.trim_end().split_once('\t').unwrap().1.parse().unwrap();
    // The noise has a scale of at most 0.03.
    assert!((sum - 1500.0).abs() < 2.0, "{stdout}");
}

#[test]
fn amounts_with_cents_are_never_skipped() {
    let directory = create_directory_with_sales(10);
    let run = |flags| directory.spawn(&format!("{SALES} --result me --listen 127.0.0.1:0 {flags}"));
    for flags in ["", "--skip-invalid", "--skip-invalid --decimals 1"] {
        run(flags).wait_for_exit().assert_failure(2, "pass --decimals 2");
    }
    run("--decimals 1 --max-value 1.25").wait_for_exit().assert_failure(2, "--max-value \"1.25\"");
}
