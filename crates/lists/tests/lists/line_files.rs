//! Lists with an entry a line.

use veilset_lists::{Kind, MAX_LINE_BYTES, ReadOptions, read_list, suggest_kind};

use crate::{
    assert_rejected, compress_gzip, create_options, create_source, encode_utf16, get_counts,
    read_items, read_sample,
};

#[test]
fn empty_and_comment_only_files_are_empty_sets() {
    for name in ["a.txt", "a.csv", "a.jsonl"] {
        for columns in [&[][..], &["ip"], &["2"]] {
            assert!(read_items(name, "", &create_options(Kind::Ip, columns)).is_empty());
        }
    }
    let comments = read_sample("a.txt", "# a\n\n; b\n// c\n", &create_options(Kind::Ip, &[]));
    assert_eq!(
        comments.statistics[0].to_string(),
        "a.txt: 4 lines: 0 accepted, 4 comment or blank; format: lines"
    );
}

#[test]
fn files_stay_apart_and_every_line_is_counted() {
    let files = [create_source("a", "a\na\nb"), create_source("b", "c\n\nb\n")];
    let list = read_list(files, &ReadOptions::new(Kind::Text)).unwrap();
    assert_eq!(list.set.to_strings(), ["a", "b", "c"]);
    assert_eq!(get_counts(&list.statistics[0]), [2, 1, 0, 0, 0, 0]);
    assert_eq!(get_counts(&list.statistics[1]), [1, 1, 1, 0, 0, 0]);

    let ranges = "192.0.2.1-192.0.2.3\n192.0.2.1\n192.0.2.1-192.0.2.4\n192.0.2.1-192.0.2.4\n";
    assert_eq!(
        get_counts(
            &crate::read_sample("a", ranges, &create_options(Kind::Cidr, &[])).statistics[0]
        )[..2],
        [2, 2]
    );
}

#[test]
fn encodings_line_ends_and_gzip() {
    let spellings = [
        "\u{feff}a\r\né\r\n".into(),
        "a\ré".into(),
        encode_utf16("a\r\né\r\n", u16::to_le_bytes),
        encode_utf16("a\né", u16::to_be_bytes),
        [compress_gzip(b"a\n"), compress_gzip("é\n".as_bytes())].concat(),
        compress_gzip(&encode_utf16("a\né", u16::to_le_bytes)),
    ];
    for bytes in spellings {
        let list = read_sample("a", bytes, &create_options(Kind::Text, &[]));
        assert_eq!(list.set.to_strings(), ["a", "é"]);
        assert_eq!(list.statistics[0].line_count(), 2);
    }
}

#[test]
fn line_ends_may_straddle_the_pieces_of_a_long_file() {
    for padding in 0..3 {
        let list = read_sample(
            "a",
            " ".repeat(padding) + &"a\r\n".repeat(100_000),
            &create_options(Kind::Text, &[]),
        );
        assert_eq!(get_counts(&list.statistics[0]), [1, 99_999, 0, 0, 0, 0]);
    }
}

#[test]
fn broken_text_is_never_decoded_lossily() {
    let text = create_options(Kind::Text, &[]);
    assert_rejected("a.txt", b"a\ncaf\xe9\n", &text, "a.txt, line 2: contains bytes that are not");
    assert_rejected("a.txt", b"\xef\xbb\xbfa\ncaf\xe9\n", &text, "line 2");
    assert_rejected("a.txt", b"\xff\xfea\0\n\0\x00\xd8b\0", &text, "line 2");
    assert_rejected("a.txt", b"a\0\n\0", &text, "UTF-16");
    assert_rejected("a.xlsx", b"PK\x03\x04", &text, "cannot be read as zip");
    let whole = compress_gzip(b"a\nb\n");
    assert_rejected("a.gz", &whole[..whole.len() - 4], &text, "cannot read a.gz");
}

#[test]
fn endless_lines_are_rejected() {
    let bomb = compress_gzip(&vec![b'a'; 4 * MAX_LINE_BYTES]);
    for name in ["a.gz", "a.csv.gz", "a.jsonl.gz"] {
        assert_rejected(
            name,
            &bomb,
            &create_options(Kind::Text, &[]),
            "line 1 is longer than the limit",
        );
    }
}

#[test]
fn trailing_fields_and_comments_are_dropped() {
    let networks = "198.51.100.0/24 ; note\n198.51.100.4\t7\n192.0.2.1\u{a0}\u{a0}\n\
        \"192.0.2.2\",x\n192.0.2.3 - scanner\n192.0.2.4 - 192.0.2.5 # not 192.0.2.9\n\
        A, Inc:192.0.2.8-192.0.2.11\n";
    let expected =
        "192.0.2.1 192.0.2.2 192.0.2.3 192.0.2.4/31 192.0.2.8/30 198.51.100.0/24 198.51.100.4";
    assert_eq!(read_items("a", networks, &create_options(Kind::Cidr, &[])).join(" "), expected);
    let domains = "host.example #note\nb.example#note\n";
    assert_eq!(
        read_items("a", domains, &create_options(Kind::Domain, &[])),
        ["b.example", "host.example"]
    );
    let urls = "http://a.example/a,b;c#d #note\nhttp://b.example/\t7\n";
    let expected = ["http://a.example/a,b;c#d", "http://b.example/"];
    assert_eq!(read_items("a", urls, &create_options(Kind::Url, &[])), expected);
    assert_eq!(
        read_items("a", "Lee, Ann <a@b.example>", &create_options(Kind::Email, &[])),
        ["a@b.example"]
    );
    let digest = "ab".repeat(16);
    assert_eq!(
        read_items("a", format!("{digest} *a.exe"), &create_options(Kind::Md5, &[])),
        [digest]
    );
    assert_eq!(read_items("a", "#a\nb #c\n", &create_options(Kind::Text, &[])), ["#a", "b #c"]);
}

#[test]
fn no_second_entry_is_dropped_in_silence() {
    let lines = [
        (Kind::Ip, "192.0.2.1, 192.0.2.2"),
        (Kind::Cidr, "192.0.2.0 192.0.2.255"),
        (Kind::Domain, "a.example b.example"),
        (Kind::Email, "a@a.example ; b@a.example"),
    ];
    for (kind, line) in lines {
        assert_rejected("a", line, &create_options(kind, &[]), "more than one entry");
    }
    assert_rejected("a", "http://a.example/my file", &create_options(Kind::Url, &[]), "%20");
    assert_rejected(
        "a",
        "a.example##.banner",
        &create_options(Kind::Domain, &[]),
        "exception or a rule",
    );
}

#[test]
fn hosts_files() {
    let hosts = "127.0.0.1 localhost\n::1 localhost ip6-loopback\nfe80::1%lo0 localhost\n\
        0.0.0.0 0.0.0.0\n0.0.0.0 Ads.Example.\n127.0.0.1\tb.example c.example # x\nads[.]example\n";
    let list = read_sample("hosts", hosts, &create_options(Kind::Domain, &[]));
    assert_eq!(list.set.to_strings(), ["ads.example", "b.example", "c.example"]);
    assert_eq!(get_counts(&list.statistics[0]), [2, 1, 4, 0, 0, 0]);
    assert_rejected("a", "192.0.2.1\t7", &create_options(Kind::Domain, &[]), "use --kind ip");
}

#[test]
fn bad_lines_are_named_and_can_be_skipped() {
    let text = "192.0.2.1\n192.0.2.7/1/panel/login.php\n192.0.2.32198.51.100.7\n";
    let mut options = create_options(Kind::Cidr, &[]);
    assert_rejected(
        "a.txt",
        text,
        &options,
        "a.txt, line 2: \"192.0.2.7/1/panel/login.php\" is not",
    );
    options.skip_invalid = true;
    let list = read_sample("a.txt", text, &options);
    assert_eq!(list.set.to_strings(), ["192.0.2.1"]);
    assert!(list.statistics[0].bad_lines.iter().map(|bad| bad.line).eq([2, 3]));

    let ip = create_options(Kind::Ip, &[]);
    assert_rejected("a", "192.0.2.0/24", &ip, "use --kind cidr");
    assert_rejected("a", "192.0.2.0 - 192.0.2.9", &ip, "use --kind cidr");
    assert_rejected("a", "address\n192.0.2.1", &ip, "--header");
    let message =
        read_list([create_source("a", "\x1b[2J".repeat(999))], &ip).unwrap_err().to_string();
    assert!(!message.contains('\x1b') && message.len() < 400, "{message}");
}

#[test]
fn kinds_are_suggested() {
    let samples = [
        (Kind::Ip, "# a.example\n192.0.2.1\t7\n"),
        (Kind::Cidr, "192.0.2.1\n192.0.2.0/24\n"),
        (Kind::Domain, "127.0.0.1 localhost\n0.0.0.0 a.example\n"),
        (Kind::Url, "hxxp://a.example/x\n"),
        (Kind::Email, "name,mail\nAnn,a@b.example\n"),
        (Kind::Sha1, &"ab".repeat(20)),
        (Kind::Text, "1\n2\n"),
    ];
    for (kind, text) in samples {
        assert_eq!(suggest_kind(create_source("a", text)), Some(kind));
    }
    assert_eq!(suggest_kind(create_source("a", "\n")), None);
}
