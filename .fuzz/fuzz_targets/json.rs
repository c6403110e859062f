//! JSON documents and the feeds in JSON.
#![no_main]

const FORMATS: &[&str] = &["json", "ip-ranges", "stix", "misp"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| veilset_fuzz::read_file_in_format(FORMATS, input));
