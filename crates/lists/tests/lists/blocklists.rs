//! The syntaxes of DNS filters and firewalls.

use veilset_lists::{Kind, ReadOptions};

use crate::{assert_items, assert_rejected, read_sample, with_filters};

/// Checks the detected format, the items, and that every line is counted once.
#[track_caller]
fn assert_blocklist(format: &str, kind: Kind, text: &str, expected: &str) {
    for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let list = read_sample("list.txt", &text, &ReadOptions::new(kind));
        assert_eq!(list.set.to_strings().join(" "), expected);
        assert_eq!(list.statistics[0].format, format);
        assert_eq!(list.statistics[0].line_count(), text.lines().count() as u64);
    }
}

#[test]
fn adblock_imports_only_unconditional_host_rules_without_exceptions() {
    let rules = "[Adblock Plus 2.0]\n! Title\n||a.example^\n||b.example^$important\n\
        ||c.example^$third-party\n||d.example/ads\n||e.example\nf.example##.banner\n\
        g.example,h.example#@#.ad\n||x.i.example^\n@@||i.example^\n-advert.jpg\n||192.0.2.1^\n\
        ||j.example^\n||j.example^$badfilter\n||k.example:8080^\n";
    assert_blocklist("adblock", Kind::Domain, rules, "a.example b.example");
    assert_blocklist("adblock", Kind::Ip, rules, "192.0.2.1");
    assert_blocklist("adblock", Kind::Cidr, "! note\n192.0.2.0/24\n", "192.0.2.0/24");
    let dns_filter = "a.example\n0.0.0.0 b.example\n||c.example^\n@@||a.example^\n";
    assert_blocklist("adblock", Kind::Domain, dns_filter, "b.example c.example");
}

#[test]
fn dnsmasq_imports_blocked_names_and_no_forwarded_ones() {
    let options = "# note\naddress=/a.example/b.example/#\nlocal=/c.example/\nserver=/d.example/\n\
        server=/e.example/192.0.2.53\naddress=/nas.example/192.0.2.9\naddress=/.f.example/:: # x\n\
        address=/g.example/\nserver=/g.example/#\ncache-size=100\naddress=/#/0.0.0.0\n";
    assert_blocklist(
        "dnsmasq",
        Kind::Domain,
        options,
        "a.example b.example c.example d.example f.example",
    );
    assert_rejected("a", options, &ReadOptions::new(Kind::Ip), "use --kind domain");
    assert_rejected("a", "address=/a.example\n", &ReadOptions::new(Kind::Domain), "line 1");
}

#[test]
fn unbound_imports_blocking_zone_types() {
    let statements = "server:\n  local-zone: \"a.example.\" always_nxdomain\nlocal-zone: b.example refuse\n\
        local-zone: \"c.example\" transparent\nlocal-data: \"d.example. 60 IN A 0.0.0.0\"\n\
        local-data: \"e.example A 192.0.2.9\"\nverbosity: 1\n";
    assert_blocklist("unbound", Kind::Domain, statements, "a.example b.example d.example");
    assert_rejected(
        "a",
        "local-zone: a.example sometimes",
        &ReadOptions::new(Kind::Domain),
        "line 1",
    );
}

#[test]
fn rpz_strips_the_zone_name_and_skips_passthru() {
    let zone = "$ORIGIN .\n$TTL 60\nrpz.local IN SOA ns. root. ( 1 ; serial\n 2 3 4 5 )\n\tNS ns.\n\
        $ORIGIN rpz.local.\na.example CNAME .\n*.a.example CNAME .\nB.example 30 IN A 192.0.2.9\n\
        \tTXT \"a ; ( \\\" b\"\nc.example CNAME rpz-passthru.\nd.example CNAME d.example.\n\
        e.example.rpz.local. CNAME rpz-drop.\nns.example.rpz-nsdname CNAME .\n24.0.2.0.192.rpz-ip CNAME .\n\
        25.0.2.0.192.rpz-ip CNAME rpz-passthru.\n32.zz.db8.2001.rpz-ip CNAME .\n\
        $ORIGIN example.rpz.local.\nf CNAME *.\n";
    assert_blocklist("rpz", Kind::Domain, zone, "a.example b.example e.example f.example");
    assert_blocklist("rpz", Kind::Cidr, zone, "192.0.2.128/25 2001:db8::/32");
    let mut options = ReadOptions::new(Kind::Domain);
    assert_rejected("a", "$ORIGIN rpz.\na.example. CNAME .", &options, "inside the zone");
    assert_rejected("a", "$TTL 1\n$INCLUDE other.zone\n", &options, "line 2");
    assert_rejected(
        "a",
        "$TTL 1\n@ SOA a. b. (\na.example CNAME .\n",
        &options,
        "inside parentheses",
    );
    assert_rejected("a", "*.a.example CNAME .", &options, "--subdomains");
    options.subdomains = true;
    assert_items("a", "*.a.example CNAME .", &options, "a.example");
    options.columns = vec!["1".parse().unwrap()];
    assert_rejected("a", zone, &options, "has no columns");
}

#[test]
fn nftables_imports_the_elements_of_named_sets() {
    let ruleset = "table inet t {\n set bad4 {\n  type ipv4_addr\n  elements = { 192.0.2.0/25, # x\n\
        198.51.100.1 timeout 1h comment \"a, 192.0.2.200 }\",\n 203.0.113.0 - 203.0.113.3 }\n }\n\
        set bad6 { type ipv6_addr; elements = { 2001:db8::/32 } }\n\
        set ports { type ipv4_addr . inet_service; elements = { 192.0.2.201 . 80 } }\n\
        chain c {\n ip saddr { 192.0.2.202, 192.0.2.203 } accept\n }\n}\n\
        delete element inet t bad4 { 198.51.100.1 }\nadd element inet t bad4 { 198.51.100.2 }\n";
    let expected = "192.0.2.0/25 198.51.100.2 203.0.113.0/30 2001:db8::/32";
    assert_blocklist("nftables", Kind::Cidr, ruleset, expected);
    assert_rejected(
        "a",
        "define a = { 192.0.2.1,\n",
        &ReadOptions::new(Kind::Ip),
        "ends inside a set",
    );
}

#[test]
fn several_sets_are_never_merged_without_a_filter() {
    let nftables = "add element ip t allow { 192.0.2.1 }\nadd element ip t block { 192.0.2.2 }\n";
    for text in [nftables, "add allow 192.0.2.1\nadd block 192.0.2.2\n"] {
        assert_rejected("a", text, &ReadOptions::new(Kind::Ip), "--where set=NAME");
        assert_items(
            "a",
            text,
            &with_filters(ReadOptions::new(Kind::Ip), &["set=block"]),
            "192.0.2.2",
        );
    }
}

#[test]
fn ipset_subtracts_nomatch_entries() {
    let saved = "create s hash:net family inet\nadd s 192.0.2.0/24 comment \"nomatch\"\n\
        add s 192.0.2.0/26 nomatch\nadd s 192.0.2.1\nadd s 198.51.100.1,tcp:80\n";
    assert_blocklist("ipset", Kind::Cidr, saved, "192.0.2.1 192.0.2.64/26 192.0.2.128/25");
    let listed = "Name: s\nType: hash:ip\nNumber of entries: 1\nMembers:\n192.0.2.1 timeout 5\n";
    assert_blocklist("ipset", Kind::Ip, listed, "192.0.2.1");
}

#[test]
fn nginx_applies_the_first_matching_directive() {
    let directives = "allow 192.0.2.128/25;\ndeny 192.0.2.0/24; deny 192.0.2.200;\n\
        deny 198.51.100.1; # x\nallow 198.51.100.1;\nallow all;\n";
    assert_blocklist("nginx", Kind::Cidr, directives, "192.0.2.0/25 198.51.100.1");
}

#[test]
fn emule_skips_allowed_levels_and_ignores_the_description() {
    let ranges = "192.000.002.000 - 192.000.002.255 , 000 , A, Inc\n198.051.100.000 - 198.051.100.255 , 200 , B\n";
    assert_blocklist("emule", Kind::Cidr, ranges, "192.0.2.0/24");
    assert_items("a", b"192.0.2.1-192.0.2.1,1,caf\xe9", &ReadOptions::new(Kind::Ip), "192.0.2.1");
}

#[test]
fn exceptions_apply_to_entries_that_were_buffered_long_before() {
    let rules: String = (0..10_000).map(|index| format!("||host{index}.example^\n")).collect();
    let list = read_sample("a", rules + "@@||host0.example^\n", &ReadOptions::new(Kind::Domain));
    assert_eq!((list.set.len(), list.statistics[0].ignored_count), (9_999, 2));
    assert!(!list.set.contains(b"host0.example"));
}

#[test]
fn the_format_option_overrides_the_extension_and_text_is_never_detected() {
    let mut options = ReadOptions::new(Kind::Text);
    assert_items("a.adblock", "||a.example^", &options, "||a.example^");
    options.format = Some("adblock".parse().unwrap());
    assert_items("a.csv", "||a.example^", &options, "a.example");
    assert_items("a.rpz", "a.example\n", &ReadOptions::new(Kind::Domain), "a.example");
}
