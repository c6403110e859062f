//! Input that would give a wrong item if it were read naively.

use veilset_lists::{EntryError, Filter, Kind, ReadOptions, read_list};

use crate::{
    assert_items, assert_rejected, create_options, create_source, read_sample, with_filters,
};

const NETWORKS: &str = "192.0.2.0/24 198.51.100.0/23";

#[test]
fn a_network_with_spaces_keeps_its_size() {
    let lists = [
        "192.0.2.0 / 24\n198.51.100.0 /23 ; note\n",
        "192.0.2.0/ 24\n198.51.100.0 netmask 255.255.254.0\n",
        "192.0.2.0\t255.255.255.0\tnote\n198.51.100.0,255.255.254.0\n",
        "192.0.2.0 - 192.0.2.255 note\n198.51.100.0 -198.51.101.255\n",
    ];
    for text in lists {
        assert_items("a", text, &ReadOptions::new(Kind::Cidr), NETWORKS);
        assert_rejected("a", text, &ReadOptions::new(Kind::Ip), "use --kind cidr");
    }
    for line in
        ["192.0.2.0 / 33", "192.0.2.1 - 50", "192.0.2.0 0.0.0.255", "192.0.2.0 to 192.0.2.9"]
    {
        assert_rejected("a", line, &ReadOptions::new(Kind::Cidr), "line 1");
    }
}

#[test]
fn a_network_in_two_columns_keeps_its_size_whichever_column_is_selected() {
    let tables = [
        "net,prefix_length\n192.0.2.0,24\n198.51.100.0,23\n",
        "net,bits,note\n192.0.2.0,24.0,a\n198.51.100.0,/23,b\n",
        "net,count\n192.0.2.0,256\n198.51.100.0,512\n",
        "start_ip,end_ip,mask\n192.0.2.0,192.0.2.255,24\n198.51.100.0,198.51.101.255,23\n",
        "192.0.2.0,192.0.2.255\n198.51.100.0,198.51.101.255\n",
        "192.0.2.255,192.0.2.0\n198.51.101.255,198.51.100.0\n",
        "192.0.2.0,255.255.255.0\n198.51.100.0,255.255.254.0\n",
    ];
    for text in tables {
        for columns in [&[][..], &["1"]] {
            assert_items("a.csv", text, &create_options(Kind::Cidr, columns), NETWORKS);
            assert_rejected("a.csv", text, &create_options(Kind::Ip, columns), "use --kind cidr");
        }
    }
    let cidr = create_options(Kind::Cidr, &[]);
    for cell in ["", "2.4E+01", "24,5"] {
        assert_rejected("a.tsv", format!("net\tprefix\n192.0.2.0\t{cell}\n"), &cidr, "line 2");
    }
    assert_items(
        "a.csv",
        "net,prefix\n192.0.2.0,24\n192.0.3.7,\n",
        &cidr,
        "192.0.2.0/24 192.0.3.7",
    );
    assert_items("a.csv", "first,last\n192.0.2.2,192.0.2.3\n", &cidr, "192.0.2.2/31");
    assert_items("a.jsonl", "{\"ip\":\"192.0.2.0\",\"prefix\":24}", &cidr, "192.0.2.0/24");
}

#[test]
fn an_unnamed_number_is_ambiguous_only_if_the_addresses_are_aligned_to_it() {
    for (name, columns) in [("a.txt", &[][..]), ("a.txt", &["1"]), ("a.tsv", &[])] {
        let options = create_options(Kind::Cidr, columns);
        for text in ["192.0.2.0\t24\n198.51.100.0\t23\n192.0.2.9\t32\n", "192.0.2.0\t256\n"] {
            assert_rejected(name, text, &options, "could be the prefix length");
        }
        assert_items(
            name,
            "192.0.2.0\t24\n192.0.2.1\t7\n192.0.2.3\t25\n",
            &options,
            "192.0.2.0 192.0.2.1 192.0.2.3",
        );
    }
    let inventory = "ip,netmask\n192.0.2.7,255.255.255.0\n";
    assert_items("a.csv", inventory, &create_options(Kind::Ip, &["ip"]), "192.0.2.7");
    assert_rejected(
        "a.csv",
        inventory,
        &create_options(Kind::Cidr, &["ip"]),
        "could be the prefix length",
    );
    assert_rejected(
        "a.csv",
        "192.0.2.5,192.0.2.9\n",
        &create_options(Kind::Cidr, &["1"]),
        "or end of the network",
    );
    assert_items(
        "a.csv",
        "src,dst\n192.0.2.5,192.0.2.9\n",
        &create_options(Kind::Cidr, &["src"]),
        "192.0.2.5",
    );
}

#[test]
fn the_rest_of_a_line_is_not_dropped_if_it_changes_the_entry() {
    let lines = [
        (Kind::Domain, "good.example allow", "exception"),
        (Kind::Domain, "good.example OK", "exception"),
        (Kind::Domain, "a.example,b.example##.ad", "exception"),
        (Kind::Ip, "192.0.2.1,whitelisted", "exception"),
        (Kind::Domain, "cdn.ads[.] example", "continue after a space"),
        (Kind::Domain, "cdn.ads .example", "continue after a space"),
        (Kind::Email, "ann@mail.a [dot] example", "continue after a space"),
        (Kind::Ip, "0.0.0.0 ads.example", "use --kind domain"),
        (Kind::Url, "192.0.2.0/24", "use --kind cidr"),
        (Kind::Url, "invoice.exe", "is a file name"),
        (Kind::Url, "http://a.example/x,2026-03-01,online", "could separate columns"),
        (
            Kind::Url,
            "http://a.example/x|malware\nhttp://b.example/y|phish",
            "could separate columns",
        ),
    ];
    for (kind, line, cause) in lines {
        assert_rejected("a", line, &ReadOptions::new(kind), cause);
    }
    assert_items("a", "bad.exam\u{200b}ple", &ReadOptions::new(Kind::Domain), "bad.example");
    let literal =
        ReadOptions { format: Some("lines".parse().unwrap()), ..ReadOptions::new(Kind::Url) };
    assert_items("a", "http://a.example/x,2026-03-01", &literal, "http://a.example/x,2026-03-01");
}

#[test]
fn commented_rows_are_told_from_cells_that_start_with_a_hash() {
    for kind in [Kind::Domain, Kind::Text] {
        let options = create_options(kind, &["host"]);
        assert_items(
            "a.csv",
            "day,host\n2026-01-01,a.example\n#2026-01-12,good.example\n",
            &options,
            "a.example",
        );
        assert_items(
            "a.csv",
            "ticket,host\n#17,a.example\n#18,b.example\n",
            &options,
            "a.example b.example",
        );
        assert_rejected(
            "a.csv",
            "name,host\nAnn,a.example\n#1 Plumbing,b.example\n",
            &options,
            "line 3: starts with #",
        );
        assert_items(
            "a.csv",
            "name,host\nAnn,a.example\n\"#1 Plumbing\",b.example\n",
            &options,
            "a.example b.example",
        );
    }
    assert_items(
        "a",
        "; ip, asn\n192.0.2.1,AS1\n; end\n",
        &create_options(Kind::Ip, &["1"]),
        "192.0.2.1",
    );
    assert_items(
        "a.csv",
        "ip,n\n# say,\"hi\n192.0.2.1,1\n",
        &create_options(Kind::Ip, &[]),
        "192.0.2.1",
    );
}

#[test]
fn export_leftovers_are_not_keys() {
    let options = create_options(Kind::Text, &["id"]);
    let export = "```csv\nid,n\n--,--\n=\"007\",1\n'008,2\nNULL,3\n\\N,4\n#N/A,5\n,6\nNA,7\n\u{202a}+44\u{202c},8\n\n(8 rows affected)\n```\n";
    let list = read_sample("a.csv", export, &options);
    assert_eq!(list.set.to_strings(), ["+44", "007", "008", "NA"]);
    assert_eq!((list.statistics[0].empty_key_count, list.statistics[0].line_count()), (4, 14));
    for cell in ["4.47701E+11", "\"4,47701E+11\"", "1e+16", "1.2345678E7", "#REF!"] {
        assert_rejected("a.csv", format!("id,n\n{cell},1\n"), &options, "line 2");
    }
    assert_rejected("a.csv", "id\n1001.00\n1002.00\n", &options, "end in .0");
    assert_items("a.csv", "id\n12E45\n1E5\n", &options, "12E45 1E5");
    assert_items("a.csv", "a,b\nx,NULL\nx,\n", &create_options(Kind::Text, &["a", "b"]), "x\t");
    assert_items("a.txt", "```\nnull\n(1 row)\n```\n", &ReadOptions::new(Kind::Text), "null");
    assert_rejected("a.txt", "4.47701E+11\n", &ReadOptions::new(Kind::Text), "scientific notation");
    let digests =
        read_sample("a", "d41d8cd98f00b204e9800998ecf8427e\n", &ReadOptions::new(Kind::Md5));
    assert_eq!((digests.set.len(), digests.statistics[0].empty_key_count), (0, 1));
}

#[test]
fn a_bad_first_row_is_not_a_header() {
    let options = create_options(Kind::Email, &[]);
    for row in ["ann at a.example,Ann", "ann.a.example,Ann", "unknown,2026-01-31"] {
        assert_rejected("a.csv", format!("{row}\nbob@b.example,Bob\n"), &options, "line 1");
    }
    for header in ["user.email,name", "E-Mail-Adr.,Name", "email,2026", "Courriel,Nom"] {
        assert_items("a.csv", format!("{header}\nbob@b.example,Bob\n"), &options, "bob@b.example");
    }
}

#[test]
fn cells_are_split_where_their_quotes_say() {
    let options = create_options(Kind::Text, &["name"]);
    assert_items(
        "a.csv",
        "\"n\", \"name\"\n\"1\",  \"Lee, \"\"Ann\"\"\"\n",
        &options,
        "Lee, \"Ann\"",
    );
    assert_rejected("a.csv", "n,name\n1,Ann\n2;Bob\n", &options, "line 3: has fewer cells");
    assert_items(
        "a.csv",
        "# ip,port\n192.0.2.1,443,x\n",
        &create_options(Kind::Ip, &["ip"]),
        "192.0.2.1",
    );
    assert_rejected(
        "a.csv",
        "ip\n192.0.2.1,192.0.2.2\n",
        &create_options(Kind::Ip, &["ip"]),
        "more cells",
    );
}

#[test]
fn a_type_column_keeps_other_indicators_out() {
    let table =
        "Type,Indicator\ndomain,a.example\nFileName,invoice.zip\nIPv4,192.0.2.1\nc2,b.example\n";
    let list = read_sample("a.csv", table, &ReadOptions::new(Kind::Domain));
    assert_eq!(
        (list.set.to_strings().join(" "), list.statistics[0].ignored_count),
        ("a.example b.example".into(), 2)
    );
    assert_items(
        "a.csv",
        "type,domain\nurl,a.example\n",
        &ReadOptions::new(Kind::Domain),
        "a.example",
    );
}

#[test]
fn invalid_bytes_matter_only_where_they_are_used() {
    let table = b"n\xe4me,email\nRen\xe9,a@b.example\n";
    let mut options = ReadOptions::new(Kind::Email);
    assert_items("a.csv", table, &options, "a@b.example");
    assert_items("a.txt", b"# caf\xe9\na@b.example # \xe9\n", &options, "a@b.example");
    assert_rejected(
        "a.txt",
        b"http://a.example/caf\xe9\n",
        &ReadOptions::new(Kind::Url),
        "--encoding",
    );
    options.keep_rows = true;
    assert_rejected("a.csv", table, &options, "--encoding");
    options.encoding = Some("cp1252".parse().unwrap());
    assert!(read_sample("a.csv", table, &options).rows(0).eq([["René", "a@b.example"]]));
    assert!(
        read_sample("a.csv", "\u{feff}n,email\né,a@b.example", &options)
            .rows(0)
            .eq([["é", "a@b.example"]])
    );
}

#[test]
fn url_credentials_are_rejected_and_never_quoted() {
    assert_eq!(Kind::Url.parse("https://token@a.example/"), Err(EntryError::UrlCredentials));
    assert!(!Kind::Url.is_canonical(b"https://ann:hunter2@a.example/"));
    let urls = [
        "https://ann:hunter2@a.example/",
        "hxxp[://]ann:hunter2[@]a[.]example",
        "ann:hunter2@a.example/x",
        "ftp://ann:hunter2/x@a.example",
    ];
    for url in urls {
        for kind in [Kind::Url, Kind::Domain] {
            for (name, text) in [
                ("a.txt", url.into()),
                ("a.csv", format!("url\n{url}")),
                ("a.json", format!("[\"{url}\"]")),
            ] {
                let message = read_list([create_source(name, text)], &ReadOptions::new(kind))
                    .unwrap_err()
                    .to_string();
                assert!(message.contains("***") && !message.contains("hunter2"), "{message}");
            }
        }
    }
}

#[test]
fn filters_compare_numbers_and_dates() {
    let table = "k,n,day\na,9,2026-01-31 23:59:59\nb,10.5,2026-02-01T00:30:00+01:00\nc,,2026-02-01\nd,9007199254740993,NULL\n";
    let cases = [
        (&["n<10"][..], "a"),
        (&["n>=9", "n<=10.5"], "a b"),
        (&["n>9007199254740992"], "d"),
        (&["day<=2026-01-31"], "a b"),
        (&["day>2026-01-31"], "c"),
        (&["day<2026-01-31T23:45"], "b"),
        (&["k!=A", "k!=b"], "c d"),
        (&["k=a", "k=b", "k!=b"], "a"),
    ];
    for (filters, expected) in cases {
        assert_items(
            "a.csv",
            table,
            &with_filters(create_options(Kind::Text, &["k"]), filters),
            expected,
        );
    }
    for (cell, filter) in [
        ("31/01/2026", "v<2026-02-01"),
        ("01-02-26", "v<2026-02-01"),
        ("\"1,5\"", "v<2"),
        ("5", "v<2026-02-01"),
    ] {
        let options = with_filters(create_options(Kind::Text, &["k"]), &[filter]);
        assert_rejected(
            "a.csv",
            format!("k,v\na,{cell}\n"),
            &options,
            "not the number or ISO date",
        );
    }
    assert!("day<01/02/2026".parse::<Filter>().is_err() && "day".parse::<Filter>().is_err());
}
