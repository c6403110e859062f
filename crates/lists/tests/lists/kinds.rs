//! Canonical forms.

use std::net::{Ipv4Addr, Ipv6Addr};

use proptest::prelude::*;
use veilset_lists::{EntryError, ItemSet, Items, Kind, Schema};

fn assert_spellings(kind: Kind, canonical: &str, spellings: &[&str]) {
    for spelling in spellings.iter().chain([&canonical]) {
        let set = ItemSet::parse(kind, [spelling]).unwrap();
        assert_eq!(set.to_strings(), [canonical], "{spelling}");
    }
}

fn assert_all_rejected(kind: Kind, entries: &[&str]) {
    for entry in entries {
        assert!(kind.parse(entry).is_err(), "{kind} took {entry:?}");
    }
}

#[test]
fn every_pattern_of_zero_groups_is_written_as_the_standard_library_writes_it() {
    for pattern in 0..=u8::MAX {
        let groups = [0x1, 0xf0, 0xabc, 0x1000, 0xffff, 0x20, 0x9, 0xd0e];
        let address = Ipv6Addr::from(std::array::from_fn::<u16, 8, _>(|index| {
            groups[index] * u16::from(pattern >> index & 1)
        }));
        assert_eq!(Kind::Ip.render(&address.octets()), address.to_string());
    }
}

#[test]
fn addresses_have_one_canonical_form() {
    for kind in [Kind::Ip, Kind::Cidr] {
        assert_spellings(
            kind,
            "192.0.2.30",
            &["192.000.002.030", "192.0.2.30/32", "::ffff:192.0.2.30"],
        );
        assert_spellings(
            kind,
            "192.0.2.30",
            &["192.0.2[.]30", "192.0.2.30:443", "192.0.2.30|443", "::FFFF:192.0.02.030"],
        );
        assert_spellings(
            kind,
            "2001:db8::1",
            &["2001:DB8:0:0::1", "[2001:db8::1]", "2001:db8::1/128"],
        );
        assert_spellings(
            kind,
            "2001:db8::1",
            &["[2001:db8::1]:443", "2001:db8::1|443", "2001[:]db8[:][:]1"],
        );
        assert_all_rejected(
            kind,
            &["192.0.2.7/1/panel/login.php", "192.0.2.32198.51.100.7", "192.0.2"],
        );
        assert_all_rejected(
            kind,
            &["192.0.2.256", "192.0.2.1/33", "192.0.2.1/+8", "192.0.2.1:65536"],
        );
        assert_all_rejected(
            kind,
            &["192.0.2.9-192.0.2.1", "192.0.2.1-2001:db8::", "fe80::1%eth0", ""],
        );
    }
    assert_eq!(Kind::Ip.parse("2001:db8::/32"), Err(EntryError::OtherKind { kind: Kind::Cidr }));
}

#[test]
fn networks_have_one_canonical_form() {
    let spellings = [
        "192.0.2.7/24",
        "192.0.2.0-192.0.2.255",
        "name:192.0.2.0-192.0.2.255",
        "A-1: Inc:192.0.2.0 - 192.0.2.255",
        "192.0.2.0/255.255.255.0",
        "192.0.2.0 255.255.255.0",
        "192.0.2.0 / 24",
        "::ffff:192.0.2.0/120",
    ];
    assert_spellings(Kind::Cidr, "192.0.2.0/24", &spellings);
    assert_spellings(Kind::Cidr, "2001:db8::/32", &["2001:0DB8:0000::5/32"]);
    assert_spellings(Kind::Cidr, "0.0.0.0/0", &["0.0.0.0-255.255.255.255"]);
    assert_spellings(Kind::Cidr, "::/0", &["::-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"]);
    assert_all_rejected(Kind::Cidr, &["::ffff:0:0/96", "192.0.2.0/255.0.255.0", "::/129"]);
    for entry in
        ["8.8.8.8/3", "10.0.0.1/15", "8.8.8.8/128.0.0.0", "2001:db8::1/12", "::ffff:192.0.2.0/24"]
    {
        assert_eq!(Kind::Cidr.parse(entry), Err(EntryError::HostBitsInWidePrefix), "{entry}");
    }
    let range = ItemSet::parse(Kind::Cidr, ["192.0.2.1-192.0.2.6"]).unwrap();
    assert_eq!(range.to_strings(), ["192.0.2.1", "192.0.2.2/31", "192.0.2.4/31", "192.0.2.6"]);
    let around_ipv4 = ItemSet::parse(Kind::Cidr, ["::fffe:ffff:ffff-::1:0:0:0"]).unwrap();
    assert_eq!(around_ipv4.to_strings(), ["::fffe:ffff:ffff", "::1:0:0:0"]);
}

#[test]
fn domains_have_one_canonical_form() {
    assert_spellings(
        Kind::Domain,
        "ads.example",
        &["Ads.Example.", "ads.example:443", "ads[.]example", "ads(DOT)example"],
    );
    assert_spellings(
        Kind::Domain,
        "xn--bcher-kva.example",
        &["bücher.example", "BU\u{308}CHER。example"],
    );
    assert_spellings(Kind::Domain, "_dmarc.a-.example", &[]);
    assert_all_rejected(
        Kind::Domain,
        &["domain", "a..example", "*.example.com", "192.0.2.1", "a b.c"],
    );
    assert_all_rejected(Kind::Domain, &[&format!("{}.example", "a".repeat(64)), &"a.".repeat(128)]);
}

#[test]
fn urls_have_one_canonical_form() {
    let spellings =
        ["hxxps://a[.]example/x", "https://A.example:443/x", "HTTPS://a.example./y/../x"];
    assert_spellings(Kind::Url, "https://a.example/x", &spellings);
    assert_spellings(
        Kind::Url,
        "http://a.example:81/%C3%A9",
        &["a[.]example:81/é", "a.example:81/%c3%a9"],
    );
    assert_spellings(Kind::Url, "http://a.example/Foo_(dot)", &["hxxp://a[.]example/Foo_(dot)"]);
    assert_spellings(
        Kind::Url,
        "http://a.example/x.php",
        &["a(dot)example/x(dot)php", "a.example/x[.]php"],
    );
    assert_spellings(Kind::Url, "tcp://a.example:1", &["TCP://A.Example:1"]);
    assert_all_rejected(
        Kind::Url,
        &["url", "1.5", "a@b.example", "file:///x", "http://a.example/\nx"],
    );
}

#[test]
fn emails_have_one_canonical_form() {
    let spellings = ["Ann+x@A.Example", "mailto:ann+x@a.example", "Ann B <ann+x[at]a[.]example>"];
    assert_spellings(Kind::Email, "ann+x@a.example", &spellings);
    assert_spellings(Kind::Email, "zoë@xn--bcher-kva.example", &["ZOE\u{308}@bücher.example"]);
    assert_all_rejected(
        Kind::Email,
        &["email", "a@b", "@a.example", "a@b@c.example", "a b@c.example"],
    );
}

#[test]
fn digests_have_one_canonical_form() {
    for (kind, bytes) in [(Kind::Md5, 16), (Kind::Sha1, 20), (Kind::Sha256, 32), (Kind::Hash, 64)] {
        assert_spellings(
            kind,
            &"a0".repeat(bytes),
            &[&"A0".repeat(bytes), &format!("0x{}", "a0".repeat(bytes))],
        );
        assert_all_rejected(kind, &[&"a0".repeat(bytes + 1), &"g0".repeat(bytes), "abc"]);
    }
    let digest = "fb".repeat(32);
    let base64 = "+/v7".repeat(10) + "+/s";
    assert_spellings(
        Kind::Sha256,
        &digest,
        &[&format!("{base64}="), &base64.replace('+', "-").replace('/', "_")],
    );
    // With one mistyped digit, this is also valid Base64 of 48 bytes.
    assert_all_rejected(Kind::Hash, &[&digest.replacen('f', "g", 1), "InternationalisationsA"]);
}

#[test]
fn text_has_one_canonical_form() {
    assert_spellings(Kind::Text, "#Café\t1", &[" #Cafe\u{301}\t1\u{a0}"]);
    assert_all_rejected(Kind::Text, &["a\nb", "a\u{1b}[2J", "a\0", "a\u{9b}", &"a".repeat(65537)]);
}

#[test]
fn a_peer_cannot_send_other_spellings() {
    let forged: [(Kind, &[u8]); 9] = [
        (Kind::Text, b"a\nb"),
        (Kind::Text, b"\x1b[2J"),
        (Kind::Text, b" a"),
        (Kind::Text, b"\xff"),
        (Kind::Text, "e\u{301}".as_bytes()),
        (Kind::Domain, b"A.example"),
        (Kind::Url, b"http://a.example"),
        (Kind::Email, b"A@a.example"),
        (Kind::Cidr, &[1; 17]),
    ];
    for (kind, item) in forged {
        assert!(!kind.is_canonical(item), "{kind} took {item:?}");
    }
    for kind in Kind::ALL {
        assert_eq!(kind.name().parse(), Ok(kind));
        assert!(!kind.is_canonical(b""));
        assert!(!Schema { kind, columns: 2 }.is_canonical(b"\0"));
        assert!(!Schema { kind, columns: 2 }.is_canonical(b"\0\0"));
    }
}

/// Entries that are mostly of this kind, in odd spellings.
pub fn entry(kind: Kind) -> BoxedStrategy<String> {
    let pattern = match kind {
        Kind::Text => "[ -~\t\u{a0}\u{301}é\u{feff}\u{1100}\u{1161}]{1,12}",
        Kind::Ip => r"([01]?[0-9]{1,2}(\.|\[\.\])){3}[0-9](:80)?|[0-9A-F]{0,4}::(ffff:)?[0-9a-f]:1",
        Kind::Cidr => {
            r"([0-9]{1,2}\.){3}[0-9](/[12]?[0-9]|-99\.0\.0\.9)|[0-9a-f]{0,4}::1/[0-9]{1,2}"
        }
        Kind::Domain => r"([a-cA-C0-9üß_-]{1,5}(\.|\[\.\])){1,3}[a-z]{2}\.?",
        Kind::Url => r"(hxxps://|ftp://|x://)?[a-cAü]{1,3}\.ex\.?(:80)?/[!-~é]{0,12}",
        Kind::Email => r"[a-cA-Cİ=+/#'{}.Σ\u{301}]{1,5}@[a-cAü]{1,3}\.ex",
        Kind::Phone => {
            r"\+(44|1|39|54|55|7|49|800|375) ?(\(0\)|0|8|1)?[0-9]{2}(15)?[ -]?[0-9]{6,8}"
        }
        Kind::Hash => "([0-9a-fA-F]{32}){1,2}",
        Kind::Md5 => "[0-9a-fA-F]{32}",
        Kind::Sha1 => "[0-9a-fA-F]{40}",
        Kind::Sha256 => "[0-9a-fA-F]{64}",
    };
    proptest::string::string_regex(pattern).unwrap().boxed()
}

/// Sets of any kind, with keys of one to three columns.
pub fn any_set() -> impl Strategy<Value = ItemSet> {
    (prop::sample::select(&Kind::ALL[..]), 1..4usize).prop_flat_map(|(kind, columns)| {
        let schema = Schema { kind, columns };
        let cell = prop_oneof![9 => entry(kind), 1 => Just(String::new())];
        prop::collection::vec(prop::collection::vec(cell, columns), 0..12).prop_map(move |keys| {
            let mut items = Items::new(schema.width());
            keys.iter().for_each(|cells| _ = schema.parse_into(cells, &mut items));
            ItemSet::new(schema, items)
        })
    })
}

proptest! {
    #![proptest_config(crate::create_proptest_config(2000))]

    #[test]
    fn the_canonical_form_is_a_fixed_point(set in any_set()) {
        let schema = set.schema();
        for item in set.iter() {
            prop_assert!(schema.is_canonical(item) && item.len() <= schema.width().max());
            let mut again = Items::new(schema.width());
            schema.parse_into(&schema.render_fields(item).collect::<Vec<_>>(), &mut again).unwrap();
            prop_assert_eq!(again.as_bytes(), item);
        }
    }

    #[test]
    fn addresses_agree_with_the_standard_library(v4: u32, v6: u128) {
        let (v4, v6) = (Ipv4Addr::from(v4), Ipv6Addr::from(v6));
        for (text, bytes) in [(v4.to_string(), v4.to_ipv6_mapped()), (v6.to_string(), v6)] {
            prop_assert_eq!(Kind::Ip.parse(&text).unwrap().into_bytes(), bytes.octets());
            prop_assert_eq!(Kind::Ip.render(&bytes.octets()), text);
        }
    }

    #[test]
    fn ipv6_is_read_as_the_standard_library_reads_it(
        text in r":{0,2}([0-9a-fA]{1,4}:|[0f]{0,5}:{1,2}){1,8}([0-9a]{1,4}|1\.2\.3\.4|1\.2)?"
    ) {
        let parsed = Kind::Ip.parse(&format!("[{text}]")).ok().map(Items::into_bytes);
        prop_assert_eq!(parsed, text.parse::<Ipv6Addr>().ok().map(|ip| ip.octets().to_vec()));
    }

    #[test]
    fn dotted_quads_are_four_short_numbers(text in r"([0-2]?[0-9]{0,3}[.......,a]){2,4}[0-9]{0,4}") {
        let octet = |part: &str| part.parse::<u8>().ok().filter(|_| part.len() <= 3);
        let octets: Option<Vec<u8>> = text.split('.').map(octet).collect();
        let parsed = Kind::Ip.parse(&text).ok().map(|items| items.get(0)[12..].to_vec());
        prop_assert_eq!(parsed, octets.filter(|octets| octets.len() == 4));
    }
}
