//! CSV and its relatives.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| veilset_fuzz::read_file("list.csv", input));
