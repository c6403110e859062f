//! JSON documents, and the feeds that are written in JSON.

use serde_json::{Value, json};
use veilset_lists::{Kind, ReadOptions};

use crate::{assert_items, assert_rejected, create_options, read_sample, with_filters};

/// Checks `document` on one line and indented, with and without its extension.
#[track_caller]
fn assert_document(format: &str, document: &Value, options: &ReadOptions, expected: &str) {
    for (name, text) in [("a.json", format!("{document}")), ("-", format!("{document:#}\n"))] {
        let list = read_sample(name, text, options);
        assert_eq!(list.set.to_strings().join(" "), expected);
        assert_eq!(list.statistics[0].format, format);
    }
}

#[test]
fn records_come_from_the_array_that_has_the_key() {
    let records =
        json!([{"n": 1, "source": {"ip": "192.0.2.1"}}, {"n": 2}, {"source.ip": "192.0.2.2"}]);
    let wrapped = json!({"errors": [], "links": ["x"], "result": {"count": 3, "data": records}});
    for (document, column) in
        [(&records, "source.ip"), (&wrapped, "source.ip"), (&wrapped, "result.data.source.ip")]
    {
        assert_document(
            "json",
            document,
            &create_options(Kind::Ip, &[column]),
            "192.0.2.1 192.0.2.2",
        );
    }
    let inferred = create_options(Kind::Ip, &[]);
    assert_document("json", &json!(["192.0.2.1", null]), &inferred, "192.0.2.1");
    assert_document("json", &json!({"tags": ["x"], "ips": ["192.0.2.1"]}), &inferred, "192.0.2.1");
    assert_document("json", &json!({"ip": "192.0.2.1"}), &inferred, "192.0.2.1");
    assert_document("json", &json!([]), &inferred, "");
    let regions =
        json!({"regions": [{"hosts": [{"ip": "::1"}, {"ip": "::2"}]}, {"hosts": [{"ip": "::3"}]}]});
    assert_document(
        "json",
        &regions,
        &create_options(Kind::Ip, &["regions.hosts.ip"]),
        "::1 ::2 ::3",
    );
    let nested = json!([{"ips": ["192.0.2.1", "192.0.2.2"]}]);
    assert_document("json", &nested, &create_options(Kind::Ip, &["ips"]), "192.0.2.1 192.0.2.2");
    assert_items("a.json", "{\n\"ip\": \"::1\"\n}\n{\n\"ip\": \"::2\"\n}", &inferred, "::1 ::2");
    assert_rejected(
        "a.json",
        wrapped.to_string(),
        &create_options(Kind::Ip, &["other"]),
        "no column",
    );
}

#[test]
fn an_allowlist_is_not_merged_with_a_blocklist() {
    let allowed = Vec::from_iter((0..2000).map(|index| format!("host{index}.example")));
    let document = json!({"allow": allowed, "block": ["a.example"]});
    assert_rejected(
        "a.json",
        document.to_string(),
        &create_options(Kind::Domain, &[]),
        "could both be",
    );
    assert_document("json", &document, &create_options(Kind::Domain, &["block"]), "a.example");
}

#[test]
fn a_key_that_moves_to_another_member_is_not_lost() {
    let lines = "{\"v4\":\"192.0.2.1\"}\n".repeat(1000) + "{\"v6\":\"::1\"}\n";
    assert_rejected("a.jsonl", lines, &create_options(Kind::Ip, &[]), "line 1001");
}

#[test]
fn a_document_may_be_one_line_longer_than_the_line_limit() {
    let numbers = Vec::from_iter(1_000_000..1_200_000);
    let list = read_sample("a.json", json!(numbers).to_string(), &ReadOptions::new(Kind::Text));
    assert!(list.set.to_strings().iter().map(|text| text.parse::<i32>().unwrap()).eq(numbers));
}

#[test]
fn malformed_and_excessive_documents_are_rejected() {
    let options = create_options(Kind::Text, &["k"]);
    let documents = [
        ("[{\"k\":1},\n{\"k\":2}".to_owned(), "line 2: expected `]`"),
        ("[{\"k\":1},\n\n{\"k\":}]".into(), "line 3: expected value"),
        ("[{\"k\":1}] x".into(), "text follows"),
        ("[{\"k\":1},{\"k\":1.2e+17}]".into(), "record 2"),
        ("{\"a\":".repeat(100_000), "limit of 64 levels"),
        (format!("[{{\"k\":1,\"x\":{}{}}}]", "[".repeat(70), "]".repeat(70)), "limit of 64 levels"),
        (format!("[{{\"k\":\"{}\"}}]", "a".repeat(3 << 20)), "record longer than the limit"),
    ];
    for (document, cause) in documents {
        assert_rejected("a.json", document, &options, cause);
    }
}

#[test]
fn ip_range_files_give_both_families() {
    let (v4, v6) = ("192.0.2.0/24", "2001:db8::/32");
    let documents = [
        json!({"prefixes": [{"ip_prefix": v4, "region": "a"}], "ipv6_prefixes": [{"ipv6_prefix": v6}]}),
        json!({"prefixes": [{"ipv4Prefix": v4, "region": "a"}, {"ipv6Prefix": v6}]}),
        json!({"values": [{"properties": {"region": "a", "addressPrefixes": [v4]}}, {"properties": {"addressPrefixes": [v6]}}]}),
        json!({"addresses": [v4], "ipv6_addresses": [v6]}),
    ];
    for document in &documents {
        assert_document(
            "ip-ranges",
            document,
            &ReadOptions::new(Kind::Cidr),
            &format!("{v4} {v6}"),
        );
    }
    for document in &documents[..3] {
        assert_document(
            "ip-ranges",
            document,
            &with_filters(ReadOptions::new(Kind::Cidr), &["region=a"]),
            v4,
        );
    }
}

#[test]
fn stix_imports_only_current_equality_indicators() {
    let indicator = |id: u32, pattern: &str, extra: Value| {
        let mut object = json!({"type": "indicator", "id": format!("indicator--{id}"), "pattern_type": "stix",
            "modified": "2020-01-01T00:00:00Z", "pattern": pattern});
        object.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        object
    };
    let domain =
        |id, name: &str, extra| indicator(id, &format!("[domain-name:value = '{name}']"), extra);
    let objects = [
        domain(1, "a.example", json!({"valid_until": "2999-01-01T00:00:00.5Z", "confidence": 90})),
        domain(2, "expired.example", json!({"valid_until": "2021-01-01T00:00:00Z"})),
        domain(3, "revoked.example", json!({})),
        domain(4, "b.example", json!({"modified": "2020-01-01T00:00:00.1Z", "confidence": 10})),
        domain(4, "superseded.example", json!({})),
        domain(3, "revoked.example", json!({"revoked": true, "modified": "2021-01-01T00:00:00Z"})),
        domain(5, "benign.example", json!({"indicator_types": ["benign"]})),
        domain(6, "snort.example", json!({"pattern_type": "snort"})),
        indicator(7, "[domain-name:value != 'c.example']", json!({})),
        indicator(8, "[domain-name:value NOT = 'c.example']", json!({})),
        indicator(9, "[domain-name:value = 'c.example' AND domain-name:x = 'y']", json!({})),
        indicator(10, "[domain-name:value = 'c.example'] REPEATS 5 TIMES", json!({})),
        indicator(11, "[file:name = 'invoice.zip']", json!({})),
        indicator(12, r"[url:value='http://a.example/it\'s?a=b']", json!({})),
        indicator(13, &format!("[file:hashes.'SHA-1' = '{}']", "ab".repeat(20)), json!({})),
        json!({"type": "domain-name", "id": "domain-name--1", "value": "victim.example"}),
    ];
    let bundle = json!({"type": "bundle", "id": "bundle--1", "objects": objects});
    let options = create_options(Kind::Domain, &[]);
    assert_document("stix", &bundle, &options, "a.example b.example");
    assert_eq!(read_sample("a", bundle.to_string(), &options).statistics[0].ignored_count, 14);
    assert_document("stix", &bundle, &with_filters(options, &["confidence>=50"]), "a.example");
    assert_document("stix", &bundle, &ReadOptions::new(Kind::Url), "http://a.example/it's?a=b");
    assert_document("stix", &bundle, &ReadOptions::new(Kind::Sha1), &"ab".repeat(20));
    assert_document("stix", &bundle, &ReadOptions::new(Kind::Md5), "");
}

#[test]
fn misp_selects_attributes_by_type_and_flags() {
    let digest = "ab".repeat(16);
    let attribute = |name: &str, value: &str| json!({"type": name, "value": value, "to_ids": true});
    let event = json!({"Event": {
        "Attribute": [
            attribute("domain|ip", "a.example|192.0.2.1"), attribute("domain", "192.0.2.1"), attribute("ip-dst|port", "2001:db8::1|443"),
            attribute("filename", "invoice.zip"), attribute("filename|md5", &format!("a|b.zip|{digest}")),
            attribute("imphash", &"cd".repeat(16)), attribute("named pipe", "pipe.example"),
            {"type": "domain", "value": "context.example", "to_ids": false},
            {"type": "domain", "value": "deleted.example", "to_ids": true, "deleted": true},
        ],
        "Object": [
            {"Attribute": [attribute("hostname", "b.example")]},
            {"Attribute": [attribute("hostname", "c.example")], "deleted": true},
        ],
        "RelatedEvent": [{"Event": {"Attribute": [attribute("domain", "related.example")]}}],
    }});
    for document in [&event, &json!({"response": [event]})] {
        assert_document(
            "misp",
            document,
            &create_options(Kind::Domain, &[]),
            "a.example b.example",
        );
        assert_document("misp", document, &ReadOptions::new(Kind::Ip), "192.0.2.1 2001:db8::1");
        assert_document("misp", document, &ReadOptions::new(Kind::Md5), &digest);
        assert_document(
            "misp",
            document,
            &with_filters(ReadOptions::new(Kind::Domain), &["to_ids=0"]),
            "context.example",
        );
    }
    let export = "type,value,to_ids\ndomain|ip,a.example|192.0.2.1,1\nmutex,b.example,1\ndomain,c.example,0\n";
    assert_items("a.csv", export, &ReadOptions::new(Kind::Domain), "a.example");
}
