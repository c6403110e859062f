//! Excel workbooks.

use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};
use veilset_lists::{Kind, ReadOptions};

use crate::containers::create_zip;
use crate::{assert_items, assert_rejected, create_options, read_sample};

#[test]
fn typed_cells_give_the_keys_of_their_csv_export() {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    let date_format = Format::new().set_num_format("dd.mm.yyyy hh:mm");
    sheet.write(0, 0, "Customers").unwrap().write_row(2, 1, ["n", "key"]).unwrap();
    sheet
        .write(3, 2, 447_700_900_123_i64)
        .unwrap()
        .write(4, 2, 1.5)
        .unwrap()
        .write(5, 2, true)
        .unwrap();
    sheet.write_with_format(6, 2, 123, &Format::new().set_num_format("00000")).unwrap();
    for (row, text) in [(7, "2026-01-31"), (8, "2026-01-31T13:05:00")] {
        sheet
            .write_with_format(row, 2, ExcelDateTime::parse_from_str(text).unwrap(), &date_format)
            .unwrap();
    }
    sheet.write(9, 1, "no key").unwrap().write(10, 2, "NULL").unwrap();
    let options = create_options(Kind::Text, &["key"]);
    let list = read_sample("renamed.csv", workbook.save_to_buffer().unwrap(), &options);
    assert_eq!(
        list.set.to_strings(),
        ["00123", "1.5", "2026-01-31", "2026-01-31 13:05:00", "447700900123", "true"]
    );
    assert_eq!((list.statistics[0].format, list.statistics[0].empty_key_count), ("xlsx", 2));

    workbook.worksheet_from_index(0).unwrap().write(11, 2, 4_111_111_111_111_110_i64).unwrap();
    assert_rejected("a.xlsx", workbook.save_to_buffer().unwrap(), &options, "row 12");
}

#[test]
fn a_worksheet_is_selected_only_if_it_is_the_only_candidate() {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().write(0, 0, "Read me").unwrap();
    workbook.add_worksheet().set_name("Block").unwrap().write(0, 0, "a.example").unwrap();
    workbook.add_worksheet().set_hidden(true).write(0, 0, "hidden.example").unwrap();
    let with_sheet =
        |sheet: &str| ReadOptions { sheet: Some(sheet.into()), ..ReadOptions::new(Kind::Domain) };
    assert_items(
        "a.xlsx",
        workbook.save_to_buffer().unwrap(),
        &ReadOptions::new(Kind::Domain),
        "a.example",
    );
    workbook.add_worksheet().set_name("Allow").unwrap().write(0, 0, "b.example").unwrap();
    let bytes = workbook.save_to_buffer().unwrap();
    assert_rejected("a.xlsx", &bytes, &ReadOptions::new(Kind::Domain), "\"Allow\" with --sheet");
    assert_rejected("a.xlsx", &bytes, &with_sheet("other"), "no worksheet \"other\"");
    assert_items("a.xlsx", &bytes, &with_sheet("block"), "a.example");
    assert_items("a.xlsx", &bytes, &with_sheet("4"), "b.example");
}

#[test]
fn oversized_cells_and_legacy_workbooks_are_rejected() {
    let strings = format!(
        "<sst><si>{}</si></sst>",
        format!("<r><t>{}</t></r>", "a".repeat(1000)).repeat(2000)
    );
    let bytes =
        create_zip(&[("[Content_Types].xml", b""), ("xl/sharedStrings.xml", strings.as_bytes())]);
    assert_rejected("a.xlsx", bytes, &ReadOptions::new(Kind::Text), "longer than the limit");
    assert_rejected(
        "a.xls",
        b"\xd0\xcf\x11\xe0",
        &ReadOptions::new(Kind::Text),
        "save it as .xlsx",
    );
}
