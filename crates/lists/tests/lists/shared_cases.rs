//! Samples shaped after public feeds and exports, from `$VEILSET_TEST_DATA/cases`.

use std::collections::BTreeSet;

use veilset_lists::{ReadOptions, SpillContext, read_list, read_list_with_limit};

use crate::{create_options, get_test_data_path};

fn parse_flags(flags: &str) -> ReadOptions {
    let mut words = flags.split(' ').skip(1);
    let mut options = ReadOptions::new(words.next().unwrap().parse().unwrap());
    while let Some(flag) = words.next() {
        match flag {
            "--column" => options.columns.push(words.next().unwrap().parse().unwrap()),
            "--where" => options.filters.push(words.next().unwrap().parse().unwrap()),
            "--no-header" => options.header = Some(false),
            "--subdomains" => options.subdomains = true,
            _ => panic!("unknown flag {flag}"),
        }
    }
    options
}

#[test]
#[ignore = "needs $VEILSET_TEST_DATA/cases"]
fn every_case_has_its_expected_outcome() {
    let table = std::fs::read_to_string(get_test_data_path("cases/expected.tsv")).unwrap();
    let mut failures = Vec::new();
    for case in table.lines().skip(1) {
        let [name, flags, outcome, items] = Vec::from_iter(case.split('\t'))[..] else {
            panic!("{case}")
        };
        let path = get_test_data_path(&format!("cases/{name}"));
        let expected: BTreeSet<String> = serde_json::from_str(items).unwrap();
        let (is_expected, actual) = match read_list([path], &parse_flags(flags)) {
            Ok(list) => {
                let is_equal = BTreeSet::from_iter(list.set.to_strings()) == expected;
                (outcome != "error" && is_equal, list.statistics[0].to_string())
            }
            Err(error) => (outcome != "items", error.to_string()),
        };
        println!("{name} {flags} ({outcome}): {actual}");
        failures.extend((!is_expected).then(|| format!("{name} {flags}: {actual}")));
    }
    assert!(table.lines().count() > 50 && failures.is_empty(), "{failures:#?}");
}

#[cfg(feature = "parquet")]
#[test]
#[ignore = "needs $VEILSET_TEST_DATA/cases"]
fn expanding_parquet_files_are_read_by_key_and_rejected_whole() {
    let spill = SpillContext::new(None, 16 << 20);
    for (name, item_count, cause) in
        [("long-list", 1, "longer than the limit"), ("wide-dictionary", 10_000, "expands to")]
    {
        let path = get_test_data_path(&format!("cases/limits/{name}.parquet"));
        let mut options = create_options(veilset_lists::Kind::Text, &["k"]);
        let error = read_list_with_limit([&path], &options, 32 << 20, &spill).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
        options.keep_rows = false;
        assert_eq!(
            read_list_with_limit([&path], &options, 32 << 20, &spill).unwrap().len(),
            item_count
        );
    }
}
