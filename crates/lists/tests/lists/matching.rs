//! Decimal values, telephone numbers, hashed keys and records.

use veilset_lists::{
    EntryError, Kind, ListBuilder, MatchKey, ReadOptions, SpillContext, Value, parse_amount,
};

use crate::{assert_items, assert_rejected, create_options, read_sample};

fn with_values(decimals: u8) -> ReadOptions {
    ReadOptions { value_column: "v".parse().ok(), decimals, ..create_options(Kind::Text, &["k"]) }
}

#[test]
fn decimal_values_are_exact_and_only_floats_are_rounded() {
    for (text, amount) in
        [("12", 1200), ("-.5", -50), ("12,34", 1234), ("0.100", 10), ("+1.2500", 125)]
    {
        assert_eq!(parse_amount(text, 2), Ok(amount), "{text}");
    }
    for text in
        ["1,250", "1.250", "1,250.00", "0.125", "$5", "1e3", "5.", "-", "92233720368547758.08"]
    {
        assert!(parse_amount(text, 2).is_err_and(|cause| cause.is_bad_value()), "{text}");
    }
    assert_eq!(parse_amount("-92233720368547758.08", 2), Ok(i64::MIN));
    assert_eq!(Value::Float(0.1 + 0.2).to_summand(2), Ok(30));
    assert_eq!(Value::Float(-2.675).to_summand(2), Ok(-268));
    assert_eq!(Value::Decimal { unscaled: 1250, scale: 3 }.to_summand(2), Ok(125));
    for (value, decimals) in
        [(Value::Decimal { unscaled: 125, scale: 3 }, 2), (Value::Float(0.125), 0)]
    {
        assert_eq!(
            value.to_summand(decimals),
            Err(EntryError::TooManyDecimals { decimal_count: 3 })
        );
    }
    let json = "{\"k\":\"a\",\"v\":0.30000000000000004}\n{\"k\":\"b\",\"v\":1.5e2}\n";
    assert_eq!(read_sample("a.jsonl", json, &with_values(2)).values.unwrap(), [30, 15000]);
}

#[test]
fn no_row_is_skipped_for_its_value() {
    let options = ReadOptions { skip_invalid: true, ..with_values(0) };
    let bad_keys = "#REF!,1\n".repeat(200);
    assert_rejected("a.csv", format!("k,v\n{bad_keys}a,1.25\n"), &options, "pass --decimals 2");
    assert_rejected("a.csv", "k,v\na,\n", &with_values(0), "missing value");
    let list = read_sample("a.csv", "k,v\na,\nb,NULL\nc,7\n", &options);
    assert_eq!((list.values.unwrap(), list.statistics[0].skipped_cell_count), (vec![0, 0, 7], 2));
}

#[test]
fn spellings_of_a_telephone_number_give_one_item() {
    let cases = [
        (
            "GB",
            "+442079460958",
            "020 7946 0958|+44 (0)20 7946-0958|0044 2079460958|442079460958|2079460958.0",
        ),
        (
            "US",
            "+12015550123",
            "(201) 555-0123|1-201-555-0123|tel:+1.201.555.0123|011 1 201 555 0123",
        ),
        ("GB", "+390212345678", "+39 02 1234 5678|0039 02 1234 5678"),
        ("RU", "+78123456789", "8 (812) 345-67-89|+7 812 345 67 89|812 345 67 89"),
        ("AR", "+5491123456789", "011 15-2345-6789|+54 9 11 2345-6789"),
    ];
    for (region, expected, spellings) in cases {
        let options = ReadOptions { region: region.parse().ok(), ..ReadOptions::new(Kind::Phone) };
        assert_items("a.txt", spellings.replace('|', "\n"), &options, expected);
    }
    let options = ReadOptions::new(Kind::Phone);
    assert_rejected("a.csv", "tel\n020 7946 0958\n", &options, "--region");
    for entry in ["+999 123 4567", "+44 20 7946 0958 x12", "4.47701E+11"] {
        assert!(Kind::Phone.parse(entry).is_err(), "{entry}");
    }
}

#[test]
fn a_hashed_key_is_the_sha256_of_its_canonical_text() {
    // The first example of FIPS 180.
    const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let options = ReadOptions { hash: "sha256".parse().ok(), ..create_options(Kind::Text, &[]) };
    let list = read_sample("a.txt", " abc \n", &options);
    assert_eq!((list.set.schema(), list.set.to_strings()), (Kind::Sha256.into(), vec![ABC.into()]));
    assert_eq!(Vec::from_iter(list.rows(0)), [["abc"]]);
}

#[test]
fn every_line_of_a_table_of_records_is_accounted_for() {
    let keys = ["email=mail", "phone=tel"].map(|key| key.parse::<MatchKey>().unwrap());
    let options =
        ReadOptions { group_by: "g".parse().ok(), ..with_values(0) }.with_match_any(&keys);
    let table = "mail,tel,v,g\na@x.example,,1,n\nA@x.example,,2,n\n,+12015550123,4,\n,,8,n\n\
                 b@x.example,none,16,s\nnone,,32,s\n";
    assert_rejected("a.csv", table, &options, "2 bad lines");
    let list = read_sample("a.csv", table, &ReadOptions { skip_invalid: true, ..options });
    assert_eq!(
        list.statistics[0].to_string(),
        "a.csv: 7 lines: 3 accepted, 1 repeated, 1 header or title, 1 with an empty key, 1 bad \
         (the header is line 1); invalid cells read as empty: 1; format: csv"
    );
    let records = &list.records.as_ref().unwrap().set;
    let mut totals = Vec::from_iter((0..records.len()).map(|record| {
        (&*records.labels().unwrap()[records.get_group(record)], records.get_values(record)[0])
    }));
    totals.sort_unstable();
    assert_eq!(totals, [("", 4), ("n", 3), ("s", 16)]);
}

#[test]
fn labels_in_different_unicode_forms_are_one_group() {
    let options = ReadOptions { group_by: "g".parse().ok(), ..with_values(0) }
        .with_match_any(&["text=k".parse::<MatchKey>().unwrap()]);
    let table = "k,v,g\na,1,Z\u{fc}rich\nb,2,Zu\u{308}rich\nc,4,\u{200e}Z\u{fc}rich\n";
    let list = read_sample("a.csv", table, &options);
    assert_eq!(list.records.as_ref().unwrap().set.labels().unwrap(), ["Z\u{fc}rich"]);
}

#[test]
fn records_that_exceed_the_memory_limit_are_refused() {
    let options = ReadOptions { group_by: "g".parse().ok(), ..with_values(0) };
    let spill = SpillContext::in_memory();
    let mut builder = ListBuilder::new(&options, 10_000, &spill);
    let mut cells = (0..1000).map(Value::Integer);
    let error = cells.find_map(|cell| builder.push_cells(&[cell], &[cell], cell, "").err());
    assert!(error.unwrap().to_string().contains("must fit in memory"));
}
