//! The crate's tests, in one binary.

mod blocklists;
mod containers;
mod exclusion;
mod json;
mod kinds;
mod large;
mod line_files;
mod matching;
mod memory_rows;
mod misreads;
mod mutations;
mod output;
mod output_formats;
mod output_recovery;
#[cfg(feature = "parquet")]
mod parquet_files;
mod real_lists;
mod sets;
mod shared_cases;
mod spilled;
mod tables;
mod workbooks;

use std::io::Write;
use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};
use veilset_lists::{Kind, List, ReadOptions, ReadStatistics, Source, read_list};

/// Seeded, so that a failure repeats.
fn create_proptest_config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
}

fn format_flag(name: &str, value: Option<&str>) -> String {
    format!("--{} {}", name.replace('_', "-"), value.unwrap_or_default()).trim_end().into()
}

fn create_source(name: &str, bytes: impl AsRef<[u8]>) -> Source {
    Source::Memory { name: name.into(), bytes: bytes.as_ref().into() }
}

/// Options with these key columns, which keep rows.
fn create_options(kind: Kind, columns: &[&str]) -> ReadOptions {
    let columns = columns.iter().map(|column| column.parse().unwrap()).collect();
    ReadOptions { columns, keep_rows: true, ..ReadOptions::new(kind) }
}

#[track_caller]
fn read_sample(name: &str, bytes: impl AsRef<[u8]>, options: &ReadOptions) -> List {
    read_list([create_source(name, bytes)], options).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn read_items(name: &str, bytes: impl AsRef<[u8]>, options: &ReadOptions) -> Vec<String> {
    read_sample(name, bytes, options).set.to_strings()
}

#[track_caller]
fn assert_rejected(name: &str, bytes: impl AsRef<[u8]>, options: &ReadOptions, cause: &str) {
    let message =
        read_list([create_source(name, bytes)], options).unwrap_err().format_message(format_flag);
    assert!(message.contains(cause), "{message}");
}

/// Accepted, repeated, comments, headings, filtered and bad.
fn get_counts(statistics: &ReadStatistics) -> [u64; 6] {
    [
        statistics.accepted_count,
        statistics.duplicate_count,
        statistics.comment_count,
        statistics.header_count,
        statistics.filtered_count,
        statistics.bad_count,
    ]
}

fn encode_utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

/// `expected` has the items in order, separated by spaces.
#[track_caller]
fn assert_items(name: &str, bytes: impl AsRef<[u8]>, options: &ReadOptions, expected: &str) {
    assert_eq!(read_items(name, bytes, options).join(" "), expected);
}

fn with_filters(options: ReadOptions, filters: &[&str]) -> ReadOptions {
    ReadOptions {
        filters: filters.iter().map(|filter| filter.parse().unwrap()).collect(),
        ..options
    }
}

fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A file in the directory named by `VEILSET_TEST_DATA`.
#[track_caller]
fn get_test_data_path(name: &str) -> PathBuf {
    let directory = std::env::var_os("VEILSET_TEST_DATA").expect("VEILSET_TEST_DATA is not set");
    let path = Path::new(&directory).join(name);
    assert!(path.exists(), "{} is missing", path.display());
    path
}
