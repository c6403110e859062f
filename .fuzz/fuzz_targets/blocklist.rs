//! The syntaxes of DNS filters and firewalls.
#![no_main]

const FORMATS: &[&str] =
    &["adblock", "dnsmasq", "unbound", "rpz", "nftables", "ipset", "nginx", "emule"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| veilset_fuzz::read_file_in_format(FORMATS, input));
