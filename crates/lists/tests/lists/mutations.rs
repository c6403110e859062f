//! Mutated files in every text format give items or an error, and never a panic.

use proptest::prelude::*;
use veilset_lists::{Kind, ReadOptions, RecordUnit, read_list};

use crate::create_source;

const SAMPLES: [(&str, &str); 14] = [
    ("lines", "192.0.2.0 / 24 ; x\n0.0.0.0 a.example #é\nhttp://a.example/x,1\n192.0.2.0\t24\n"),
    ("csv", "# c\ntype,value,prefix\nip-dst|port,192.0.2.0|80,24\n#1,\"a.example\", \"é\"\n"),
    ("jsonl", "{\"value\":\"a.example\",\"x\":{\"y\":[1]}}\n{\"value\":[\"192.0.2.1\"]}\n"),
    ("json", "{\"a\":[],\"b\":{\"c\":[{\"value\":\"a.example\"},\"192.0.2.1\",1e+20]}}"),
    ("ip-ranges", "{\"values\":[{\"properties\":{\"addressPrefixes\":[\"192.0.2.0/24\"]}}]}"),
    (
        "stix",
        "{\"objects\":[{\"type\":\"indicator\",\"pattern\":\"[url:value = 'a.example/\\\\'']\"}]}",
    ),
    (
        "misp",
        "{\"Event\":{\"Object\":[{\"Attribute\":[{\"type\":\"domain|ip\",\"value\":\"a.b|::1\"}]}]}}",
    ),
    ("adblock", "! é\n||a.example^$all\n@@||192.0.2.1^\nb.example##.x\n"),
    ("dnsmasq", "address=/a.example/.b.example/#\nserver=/a.example/::1 # é\n"),
    ("unbound", "server:\nlocal-zone: \"a.example.\" deny\nlocal-data: 'é.example A ::'\n"),
    (
        "rpz",
        "$ORIGIN r.\n@ SOA a b ( 1\n)\n*.a.b TXT \"\\\"é\"\n32.zz.1.rpz-ip CNAME rpz-passthru.\n",
    ),
    ("nftables", "set s {\nelements = { ::/0 comment \"é\", 192.0.2.1 : accept }\n}\n"),
    ("ipset", "add s 192.0.2.0/24\nadd s 192.0.2.9 nomatch\nName: é\n::1\n"),
    ("nginx", "allow ::ffff;\ndeny ::/0; # é\n"),
];

proptest! {
    #![proptest_config(crate::create_proptest_config(2000))]

    #[test]
    fn every_line_of_a_mutated_file_is_counted_once(
        (format, sample) in prop::sample::select(&SAMPLES[..]),
        kind in prop::sample::select(&[Kind::Text, Kind::Ip, Kind::Cidr, Kind::Domain, Kind::Url][..]),
        edits in prop::collection::vec(any::<(usize, usize, u8)>(), 0..4),
        (is_explicit, has_column, subdomains) in any::<(bool, bool, bool)>(),
    ) {
        let mut bytes = sample.as_bytes().to_vec();
        for (target, source, lengths) in edits {
            let (target, source) = (target % (bytes.len() + 1), source % sample.len());
            let removed = target..bytes.len().min(target + usize::from(lengths % 4));
            bytes.splice(removed, sample.bytes().skip(source).take(usize::from(lengths / 32)));
        }
        let options = ReadOptions {
            format: is_explicit.then(|| format.parse().unwrap()),
            columns: Vec::from_iter(has_column.then(|| "value".parse().unwrap())),
            subdomains,
            skip_invalid: true,
            keep_rows: true,
            ..ReadOptions::new(kind)
        };
        if let Ok(list) = read_list([create_source("a", &bytes)], &options) {
            prop_assert!(list.set.iter().all(|item| kind.is_canonical(item)));
            let statistics = &list.statistics[0];
            // A quoted cell of a table can span lines.
            if statistics.unit == RecordUnit::Line && !statistics.format.ends_with("sv") {
                let line_count = bytes.split_inclusive(|&byte| byte == b'\n').count();
                prop_assert_eq!(statistics.line_count(), line_count as u64);
            }
        }
    }
}
