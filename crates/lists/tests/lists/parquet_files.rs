//! Parquet files and directories.

use std::sync::Arc;

use parquet::basic::Compression;
use parquet::data_type::{
    ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, Int32Type, Int64Type,
};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use veilset_lists::{Kind, ReadOptions, SpillContext, read_list, read_list_with_limit};

use crate::{
    assert_items, assert_rejected, create_options, create_source, read_sample, with_filters,
};

/// A file with one leaf column. `levels` are its definition and repetition levels, if it has any.
fn write_column<T: DataType>(
    field: &str,
    values: &[T::T],
    levels: Option<(&[i16], &[i16])>,
) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {field} }}")).unwrap());
    let properties =
        WriterProperties::builder().set_compression(Compression::BROTLI(Default::default()));
    let mut writer =
        SerializedFileWriter::new(Vec::new(), schema, properties.build().into()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column
        .typed::<T>()
        .write_batch(values, levels.map(|levels| levels.0), levels.map(|levels| levels.1))
        .unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn typed_cells_give_the_keys_of_their_csv_export() {
    let decimal = |number: i128| number.to_be_bytes().to_vec().into();
    let micros = 1_769_864_700_000_000;
    let files = [
        (
            write_column::<FixedLenByteArrayType>(
                "required fixed_len_byte_array(16) k (DECIMAL(38,0));",
                &[decimal(1001), decimal(-7)],
                None,
            ),
            "-7 1001",
        ),
        (
            write_column::<Int32Type>("required int32 k (DECIMAL(9,2));", &[150, 200, -5], None),
            "-0.05 1.50 2",
        ),
        (write_column::<Int32Type>("required int32 k (DATE);", &[20_484], None), "2026-01-31"),
        (
            write_column::<Int64Type>("required int64 k (INTEGER(64,false));", &[-1], None),
            "18446744073709551615",
        ),
        (
            write_column::<Int64Type>(
                "required int64 k (TIMESTAMP(MICROS,false));",
                &[micros],
                None,
            ),
            "2026-01-31 13:05:00",
        ),
        (
            write_column::<Int64Type>(
                "required int64 k (TIMESTAMP(NANOS,true));",
                &[micros * 1000],
                None,
            ),
            "2026-01-31 13:05:00+00:00",
        ),
        (write_column::<DoubleType>("required double k;", &[1001.0, f64::NAN], None), "1001"),
    ];
    for (bytes, expected) in files {
        assert_items("-", bytes, &ReadOptions::new(Kind::Text), expected);
    }
    let rounded = write_column::<DoubleType>("required double k;", &[1.0, 2f64.powi(53)], None);
    assert_rejected("a.parquet", rounded, &ReadOptions::new(Kind::Text), "row 2");
    let packed = write_column::<FixedLenByteArrayType>(
        "required fixed_len_byte_array(4) k;",
        &[b"ABCD".to_vec().into()],
        None,
    );
    assert_items("a.parquet", packed, &ReadOptions::new(Kind::Ip), "65.66.67.68");
}

#[test]
fn nested_columns_are_read_by_path_or_as_json() {
    let nested = write_column::<ByteArrayType>(
        "required group source { required binary ip (STRING); }",
        &["192.0.2.1".into()],
        None,
    );
    let list = read_sample("a.parquet", nested, &create_options(Kind::Ip, &["source.ip"]));
    assert!(list.rows(0).eq([["{\"ip\":\"192.0.2.1\"}", "192.0.2.1"]]));
    let repeated = write_column::<ByteArrayType>(
        "repeated binary k (STRING);",
        &["::1".into(), "::2".into()],
        Some((&[1, 1], &[0, 1])),
    );
    assert_items("a.parquet", repeated, &create_options(Kind::Ip, &["k"]), "::1 ::2");
}

#[test]
fn pages_and_rows_are_limited_before_they_are_expanded() {
    let read_in_one_mebibyte = |bytes: Vec<u8>| {
        let (sources, options) =
            ([create_source("a.parquet", bytes)], create_options(Kind::Text, &["k"]));
        read_list_with_limit(sources, &options, 1 << 20, &SpillContext::in_memory())
            .err()
            .unwrap()
            .to_string()
    };
    let cell = write_column::<ByteArrayType>(
        "required binary k (STRING);",
        &[vec![b'a'; 4 << 20].into()],
        None,
    );
    assert!(read_in_one_mebibyte(cell).contains("more memory to decode"));
    // Each element refers to one dictionary entry.
    let repetitions = Vec::from_iter((0..200).map(|index| i16::from(index > 0)));
    let list = write_column::<ByteArrayType>(
        "repeated binary k;",
        &vec![vec![b'a'; 10_000].into(); 200],
        Some((&[1; 200], &repetitions)),
    );
    assert!(read_in_one_mebibyte(list).contains("longer than the limit"));
}

#[test]
fn a_directory_is_one_table_with_its_partitions_as_columns() {
    let directory = tempfile::tempdir().unwrap();
    for (partition, key) in [("country=NL", "a"), ("country=C%C3%B4te", "b"), ("_temporary", "c")] {
        std::fs::create_dir(directory.path().join(partition)).unwrap();
        let bytes =
            write_column::<ByteArrayType>("required binary k (STRING);", &[key.into()], None);
        std::fs::write(directory.path().join(partition).join("part-0"), bytes).unwrap();
    }
    std::fs::write(directory.path().join("_SUCCESS"), "").unwrap();
    let options = create_options(Kind::Text, &["k"]);
    assert_eq!(read_list([directory.path()], &options).unwrap().set.to_strings(), ["a", "b"]);
    let filtered = with_filters(options.clone(), &["country=Côte"]);
    assert!(read_list([directory.path()], &filtered).unwrap().rows(0).eq([["b", "Côte"]]));
    std::fs::create_dir(directory.path().join("_delta_log")).unwrap();
    assert!(
        read_list([directory.path()], &options).unwrap_err().to_string().contains("Delta Lake")
    );
}
