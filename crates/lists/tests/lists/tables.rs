//! CSV, TSV and JSON Lines.

use veilset_lists::{Kind, ReadOptions, read_list};

use crate::{
    assert_rejected, create_options, create_source, encode_utf16, get_counts, read_items,
    read_sample,
};

fn with_value(options: ReadOptions, column: &str) -> ReadOptions {
    ReadOptions { value_column: Some(column.parse().unwrap()), ..options }
}

#[test]
fn tables_as_spreadsheets_save_them() {
    let clean = "note,ip\nx,192.0.2.1\ny,192.0.2.2\n";
    let spellings = [
        clean.into(),
        clean.replace(',', ";").into(),
        clean.replace(',', "\t").into(),
        clean.replace(',', " | ").into(),
        clean.replace("note,ip", "\u{feff}\"note\",\"IP\"").replace('\n', "\r\n").into(),
        clean.replace('\n', "\n,\n\n").into(),
        format!("Blocked, as of May 2026\n\n{clean}").replace(", ", " ").into(),
        format!("ip,\n,\n{clean}").into(),
        format!("sep=;\n{}", clean.replace(',', ";")).into(),
        format!("# made by a tool\n{clean}# end").into(),
        encode_utf16(&clean.replace(',', "\t"), u16::to_le_bytes),
    ];
    for bytes in spellings {
        for (name, columns) in
            [("a.csv", &["ip"][..]), ("a.tsv", &["2"]), ("a.csv", &[]), ("a", &["ip"])]
        {
            let list = read_sample(name, &bytes, &create_options(Kind::Ip, columns));
            assert_eq!(list.set.to_strings(), ["192.0.2.1", "192.0.2.2"]);
            assert_eq!(list.header().unwrap()[0], "note", "{:?}", str::from_utf8(&bytes));
        }
    }
}

#[test]
fn header_only_tables_are_empty() {
    for columns in [&["ip"][..], &["2"], &[]] {
        let list = read_sample("a.csv", "note,ip\n", &create_options(Kind::Ip, columns));
        assert_eq!(get_counts(&list.statistics[0]), [0, 0, 0, 1, 0, 0]);
    }
}

#[test]
fn headers_and_first_items_are_never_confused() {
    assert_eq!(
        read_items("a.csv", "192.0.2.1,x\n", &create_options(Kind::Ip, &["1"])),
        ["192.0.2.1"]
    );
    for columns in [&["1"][..], &[]] {
        let ip = create_options(Kind::Ip, columns);
        assert_rejected("a.csv", "192.0.2.300,x\n192.0.2.1,y\n", &ip, "line 1");
        assert_rejected("a.csv", "192.0.2.300,x\n", &ip, "a.csv");
        assert_rejected("a.csv", "ip\n192.0.2.300\n192.0.2.1\n", &ip, "line 2");
        assert_rejected("a.csv", "ip\nunknown\n192.0.2.1\n", &ip, "line 2");
        assert_rejected(
            "a.csv",
            "a..example,x\nb.example,y\n",
            &create_options(Kind::Domain, columns),
            "line 1",
        );
        assert_rejected(
            "a.csv",
            "url.domain\na.example\n",
            &create_options(Kind::Domain, columns),
            "--no-header",
        );
        assert_rejected(
            "a.csv",
            "name\nann\n",
            &create_options(Kind::Text, columns),
            "--no-header",
        );
    }
    let explicit =
        |header| ReadOptions { header: Some(header), ..create_options(Kind::Text, &["1"]) };
    assert_eq!(read_items("a.csv", "name\nann\n", &explicit(true)), ["ann"]);
    assert_eq!(read_items("a.txt", "name\nann\n", &explicit(true)), ["ann"]);
    assert_eq!(read_items("a.csv", "name\nann\n", &explicit(false)), ["ann", "name"]);
    let valued = with_value(create_options(Kind::Text, &["1"]), "2");
    assert_eq!(read_items("a.csv", "name,n\nann,1\n", &valued), ["ann"]);
    assert_eq!(read_items("a.csv", "bob,2\nann,1\n", &valued), ["ann", "bob"]);
}

#[test]
fn missing_and_ambiguous_columns_are_named() {
    let text = "from,to,to\n192.0.2.1,192.0.2.2,\n";
    assert_rejected(
        "a.csv",
        text,
        &create_options(Kind::Ip, &["ip"]),
        r#"no column "ip"; its columns are "from""#,
    );
    assert_rejected("a.csv", text, &create_options(Kind::Ip, &["4"]), "no column 4");
    assert_rejected("a.csv", text, &create_options(Kind::Ip, &["to"]), "several columns named");
    assert_rejected("a.csv", text, &create_options(Kind::Ip, &[]), "pass --column");
}

#[test]
fn quotes_cannot_swallow_rows() {
    let options = create_options(Kind::Text, &["k"]);
    assert_eq!(read_items("a.csv", "k,n\na,\"1\n\n\"\"2\"\nb,5\" nail\n", &options), ["a", "b"]);
    assert_rejected("a.csv", "k,n\na,\"1\n2\"\nb,3,4\n", &options, "line 4");
    assert_rejected("a.csv", "k,n\na,\"1\nb,2\n", &options, "line 2 opens a quote");
    assert_rejected("a.csv", "k,n\na,\"1\nb,\"2\"\n", &options, "line 2 opens a quote");
    assert_rejected("a.csv", "k\nLee, Ann\n", &options, "more cells than the header");
    assert_rejected("a.csv", "k\n\"a\nb\"\n", &options, "line break");
    assert_eq!(read_items("a.csv", "k\na;b\nc;d\n#e\n", &options), ["#e", "a;b", "c;d"]);
}

#[test]
fn compound_keys_are_unambiguous() {
    let list = read_sample(
        "a.csv",
        "a,b\nx,yz\nxy,z\nxyz,\n,xyz\nx,yz\n",
        &create_options(Kind::Text, &["a", "b"]),
    );
    assert_eq!(list.set.to_strings(), ["\txyz", "x\tyz", "xy\tz", "xyz\t"]);
}

#[test]
fn values_add_up_within_64_bits() {
    let options = with_value(create_options(Kind::Text, &["k"]), "v");
    let sums = read_sample("a.csv", "k,v\nb,5\na,-2\nb,+1\na,4.0\n", &options).values;
    assert_eq!(sums.unwrap(), [2, 6]);
    let max = i64::MAX;
    assert_eq!(
        read_sample("a.csv", format!("k,v\na,{max}\nb,-5\n"), &options).values.unwrap(),
        [max, -5]
    );
    assert_rejected("a.csv", format!("k,v\na,{max}\na,1\n"), &options, "64-bit");
    assert_rejected("a.csv", format!("k,v\na,{max}\nb,1\nc,-1\n"), &options, "64-bit");
    for value in ["1.000", "\"1,000\"", "1.5", "", "9223372036854775808"] {
        assert_rejected("a.csv", format!("k,v\na,{value}\n"), &options, "line 2");
    }
    for text in ["# ip\tcount\n192.0.2.1\t7\n", "192.0.2.1   7 ; note\n", "192.0.2.1,7"] {
        assert_eq!(
            read_sample("a.txt", text, &with_value(create_options(Kind::Ip, &[]), "2"))
                .values
                .unwrap(),
            [7]
        );
    }
}

#[test]
fn filters_select_rows() {
    let text = "type,value,ok\nipv4,192.0.2.1,y\ndomain,a.example,y\nIPv6,::1,y\nipv6,::2,n\n";
    let filters = ["type=ipv4", "type=ipv6", "ok=y"].map(|filter| filter.parse().unwrap()).into();
    let list =
        read_sample("a.csv", text, &ReadOptions { filters, ..create_options(Kind::Ip, &[]) });
    assert_eq!(list.set.to_strings(), ["::1", "192.0.2.1"]);
    assert_eq!(get_counts(&list.statistics[0]), [2, 0, 0, 1, 2, 0]);
}

#[test]
fn tables_share_columns_by_name() {
    let files = [
        create_source("empty.csv", ""),
        create_source("a.csv", "k,x\na,1\n"),
        create_source("b.jsonl", r#"{"y":2,"K":"a"}"#),
    ];
    let list = read_list(files, &create_options(Kind::Text, &["k"])).unwrap();
    assert_eq!(list.header().unwrap(), ["k", "x", "y"]);
    assert!(list.rows(0).eq([["a", "1", ""], ["a", "", "2"]]));
}

#[test]
fn json_lines() {
    let text = "{\"id\":123456789012345678901234567890}\n\n{\"x\":[1],\"id\":\"caf\\u00e9\"}\n";
    let options = create_options(Kind::Text, &["id"]);
    let expected = ["123456789012345678901234567890", "café"];
    assert_eq!(read_items("a.jsonl", text, &options), expected);
    assert_eq!(read_items("-", text, &options), expected);
    let explicit = ReadOptions { format: "jsonl".parse().ok(), ..create_options(Kind::Text, &[]) };
    assert_eq!(read_items("-", "\"a\"\n7\n", &explicit), ["7", "a"]);
    for line in [r#"{"id":"a""#, r#"{"id":"\ud800"}"#, r#"{"id":1,"id":2}"#, r#"{"id":[1]}"#] {
        assert_rejected("a.jsonl", format!("{{\"id\":1}}\n{line}\n"), &options, "line 2");
    }
    assert_rejected("a.jsonl", "[\n{\"id\":1}\n]", &options, "one whole JSON object");
}

#[test]
fn id_takes_one_row_for_a_key() {
    let mut options = ReadOptions {
        duplicate_keys: veilset_lists::DuplicateKeyPolicy::RequireIdenticalRows,
        ..create_options(Kind::Text, &["k"])
    };
    let text = "k,n\na,1\na,1\na,2\n";
    assert_rejected("a.csv", text, &options, "line 4: has the key of a.csv, line 2");
    options.skip_invalid = true;
    assert_eq!(get_counts(&read_sample("a.csv", text, &options).statistics[0]), [1, 1, 0, 1, 0, 1]);
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_keeps_rows_and_names_damage() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("a.parquet");
    let table = read_sample(
        "a.jsonl",
        "{\"n\":7,\"ip\":\"192.0.2.1\",\"x\":null}",
        &create_options(Kind::Ip, &[]),
    );
    veilset_lists::Output::open(&path).unwrap().write_rows(&table, &table.set).unwrap();
    assert_eq!(veilset_lists::suggest_kind(&path), Some(Kind::Ip));
    let bytes = std::fs::read(path).unwrap();

    let mut options = with_value(create_options(Kind::Ip, &["ip"]), "n");
    assert!(read_sample("a.parquet", &bytes, &options).rows(0).eq([["7", "192.0.2.1", ""]]));
    options.keep_rows = false;
    assert_eq!(read_sample("a.parquet", &bytes, &options).values.unwrap(), [7]);
    assert_rejected(
        "a.parquet",
        &bytes,
        &create_options(Kind::Ip, &["y"]),
        r#"are "n", "ip", "x""#,
    );
    assert_rejected("a.parquet", &bytes[..bytes.len() - 1], &options, "cannot be read as Parquet");
}

#[test]
fn repeated_headers_totals_and_typed_quotes_are_not_items() {
    let options = with_value(create_options(Kind::Text, &["k"]), "v");
    assert_eq!(read_items("a.csv", "v,k\n1,a\nv,k\n2, \"b\"\n", &options), ["a", "b"]);
    assert_rejected("a.csv", "k,v\na,1\nb,2\nTotal,3\n", &options, "line 4");
    assert_eq!(read_items("a.csv", "k,v\nShell,1\nTotal,3\n", &options), ["Shell", "Total"]);
}

#[test]
fn a_closing_row_of_totals_is_no_text_key_without_values_either() {
    let mut options = create_options(Kind::Text, &["k"]);
    assert_rejected("a.csv", "k,v\na,1.5\nb,2\nTotal:,3.5\n,\n", &options, "row of totals");
    assert_eq!(read_items("a.csv", "k,v\nTotal,3\n\nShell,1\n", &options), ["Shell", "Total"]);
    assert_eq!(read_items("a.csv", "k,in\nShell,UK\nTotal,France\n", &options), ["Shell", "Total"]);
    options.filters = vec!["v=1".parse().unwrap()];
    assert_eq!(read_items("a.csv", "k,v\na,1\nb,2\nTotal,3\n", &options), ["a"]);
}

#[test]
fn urls_are_not_cut_at_a_separator_that_may_belong_to_them() {
    let rows = "https://a.example/x;id=1\nhttps://b.example/y;id=2\n";
    assert_rejected("a.csv", rows, &create_options(Kind::Url, &[]), "could separate columns");
    assert_eq!(
        read_items("a.csv", rows, &create_options(Kind::Url, &["1"]))[0],
        "https://a.example/x"
    );
    assert_eq!(
        read_items("a.txt", rows, &create_options(Kind::Url, &[]))[0],
        "https://a.example/x;id=1"
    );
}

#[test]
fn whole_numbers_saved_as_floats_are_rejected_as_keys() {
    let options = create_options(Kind::Text, &["id"]);
    assert_rejected("a.csv", "n,id\n1,1001.0\n2,\n3,-7.0\n", &options, "column 2 end in .0");
    assert_rejected("a.jsonl", "{\"id\":1001.0}\n{\"id\":null}", &options, "end in .0");
    assert_eq!(read_items("a.csv", "id\n1.0\n1.1\n", &options), ["1.0", "1.1"]);
    assert_eq!(read_items("a.jsonl", "{\"id\":\"1.0\"}", &options), ["1.0"]);
    assert_eq!(read_items("a.txt", "1.0\n2.0\n", &create_options(Kind::Text, &[])), ["1.0", "2.0"]);
}

#[test]
fn json_with_nan_is_rejected_by_that_name() {
    assert_rejected(
        "a.jsonl",
        "{\"id\":1,\"x\": NaN}",
        &create_options(Kind::Text, &["id"]),
        "has no NaN",
    );
}
