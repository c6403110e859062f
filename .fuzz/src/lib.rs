//! What the fuzz targets share.

pub mod group;
pub mod peer;

use veilset_lists::{
    DuplicateKeyPolicy, InputFormat, Items, Kind, ReadOptions, RecordUnit, Schema, Source,
    read_list, suggest_kind,
};

/// The kind that a byte of fuzz input picks.
pub fn kind(byte: u8) -> Kind {
    Kind::ALL[usize::from(byte) % Kind::ALL.len()]
}

/// Asserts that `item` is canonical, safe to print, and what its own text parses to.
pub fn assert_fixed_point(schema: Schema, item: &[u8]) {
    assert!(schema.is_canonical(item) && (1..=schema.width().max()).contains(&item.len()));
    let fields: Vec<String> = schema.render_fields(item).collect();
    assert!(!fields.concat().contains(|c: char| c.is_control() && c != '\t'));
    let mut again = Items::new(schema.width());
    schema.parse_into(&fields, &mut again).expect("an item's own text");
    assert_eq!(again.as_bytes(), item);

    if let [line] = &fields[..] {
        let file = Source::Memory { name: "list".into(), bytes: format!("{line}\n").into() };
        let options = ReadOptions { format: "lines".parse().ok(), ..ReadOptions::new(schema.kind) };
        let list = read_list([file], &options).expect("an item's own line");
        assert_eq!(list.set.as_bytes(), item);
    }
}

/// Reads `input` as the file `name`, under options that its first two bytes pick.
pub fn read_file(name: &str, input: &[u8]) {
    check_reader(name, None, input);
}

/// Like [`read_file`], in the one of `formats` that the first byte picks.
pub fn read_file_in_format(formats: &[&str], input: &[u8]) {
    let [index, input @ ..] = input else { return };
    check_reader(
        "list",
        Some(formats[usize::from(*index) % formats.len()].parse().unwrap()),
        input,
    );
}

fn check_reader(name: &str, format: Option<InputFormat>, input: &[u8]) {
    let [kind_byte, flags, bytes @ ..] = input else { return };
    let flag = |bit: u8| flags >> bit & 1 == 1;
    let columns: &[&str] = [&[][..], &["1"], &["a"], &["2", "1"]][usize::from(flags & 3)];
    let options = ReadOptions {
        columns: columns.iter().map(|column| column.parse().unwrap()).collect(),
        value_column: flag(2).then(|| "2".parse().unwrap()),
        filters: Vec::from_iter(flag(3).then(|| "b=c".parse().unwrap())),
        header: flag(4).then_some(flag(5)),
        keep_rows: flag(6),
        duplicate_keys: if flag(7) {
            DuplicateKeyPolicy::RequireIdenticalRows
        } else {
            DuplicateKeyPolicy::Merge
        },
        skip_invalid: true,
        format,
        subdomains: *kind_byte >= 128,
        ..ReadOptions::new(kind(*kind_byte))
    };
    let file = Source::Memory { name: name.into(), bytes: bytes.into() };
    suggest_kind(file.clone());
    let message = match read_list([file], &options) {
        Ok(list) => {
            assert!(list.set.iter().all(|item| options.schema().is_canonical(item)));
            assert!(list.values.is_none_or(|values| values.len() == list.set.len()));
            if list.statistics[0].unit == RecordUnit::Line
                && bytes.iter().all(|byte| byte.is_ascii() && !b"\0\"\r\x1f".contains(byte))
            {
                let lines = bytes.split_inclusive(|&byte| byte == b'\n').count();
                assert_eq!(list.statistics[0].line_count(), lines as u64);
            }
            list.statistics[0].bad_lines.iter().map(ToString::to_string).collect()
        }
        Err(error) => error.to_string(),
    };
    assert!(!message.contains(char::is_control), "{message:?}");
}
