//! Lists from typed rows in memory, and the bounds on values and batches.

use veilset_lists::*;

use crate::{create_options, create_source};

#[test]
fn typed_rows_give_the_keys_of_the_same_table_in_csv() {
    let options = create_options(Kind::Text, &["a", "b"]);
    let csv = "a,b\n1001,2026-01-31\n1.50,\nNULL,2026-01-31 13:05:00.250\n,\n";
    let rows = [
        [
            Value::Float(1001.0),
            Value::Timestamp { nanoseconds: 1_769_817_600_000_000_000, is_utc: false },
        ],
        [Value::Decimal { unscaled: 150, scale: 2 }, Value::Float(f64::NAN)],
        [Value::Null, Value::Timestamp { nanoseconds: 1_769_864_700_250_000_000, is_utc: false }],
        [Value::Null, Value::Text(" ")],
    ];
    let spill = SpillContext::in_memory();
    let mut builder = ListBuilder::new(&options, usize::MAX, &spill);
    let statuses = rows.map(|key| builder.push_row(&key, None, "").unwrap());
    assert_eq!(statuses[2..], [RowStatus::Accepted, RowStatus::EmptyKey]);
    let AnyList::Memory(list) = builder.finish().unwrap() else { panic!("the list was spilled") };
    assert_eq!(
        list.set.to_strings(),
        read_list([create_source("a.csv", csv)], &options).unwrap().set.to_strings()
    );
    assert_eq!(Value::Float32(16_777_216.0).to_entry(Kind::Text), Err(EntryError::InexactFloat));
}

#[test]
fn the_fast_path_for_one_key_cell_agrees_with_whole_rows() {
    let (spill, digest) = (SpillContext::in_memory(), "ab".repeat(16));
    let texts = ["a.example", "A.example.", "192.0.2.1", "+442079460001", "", &digest, &digest];
    let others = [Value::Null, Value::Bytes(&[0xab; 16]), Value::Bytes(digest.as_bytes())];
    for kind in Kind::ALL {
        let options = ReadOptions { skip_invalid: true, ..ReadOptions::new(kind) };
        let [fast, general] = [true, false].map(|is_fast| {
            let mut builder = ListBuilder::new(&options, usize::MAX, &spill);
            let statuses =
                Vec::from_iter(texts.map(Value::Text).into_iter().chain(others).map(|key| {
                    if is_fast { builder.push_key(key) } else { builder.push_row(&[key], None, "") }
                        .unwrap()
                }));
            let AnyList::Memory(list) = builder.finish().unwrap() else { panic!("it was spilled") };
            (statuses, list.set.to_strings(), format!("{:?}", list.statistics))
        });
        assert_eq!(fast, general, "{kind}");
    }
}

#[test]
fn spilled_rows_keep_their_indices_and_the_duplicate_key_policy() {
    let options = ReadOptions {
        duplicate_keys: DuplicateKeyPolicy::RequireIdenticalRows,
        skip_invalid: true,
        ..create_options(Kind::Text, &[])
    };
    let spill = SpillContext::new(None, 0);
    let mut builder = ListBuilder::new(&options, 20_000, &spill);
    for index in 0..6000 {
        let other_cells = if index == 5999 { "different" } else { "same" };
        builder.push_row(&[Value::Integer(index % 3000)], None, other_cells).unwrap();
    }
    let list = builder.finish().unwrap();
    let statistics = &list.statistics()[0];
    assert!(matches!(list, AnyList::Large(_)));
    assert_eq!(
        (list.len(), statistics.duplicate_count, statistics.bad_lines[0].line),
        (3000, 2999, 5999)
    );
    let mut row_count = 0;
    list.visit_rows(|item, row| {
        assert_eq!(item, (row.line() % 3000).to_string().as_bytes());
        row_count += 1;
    })
    .unwrap();
    assert_eq!(row_count, 6000);
}

#[test]
fn merged_sum_bounds_equal_those_of_the_whole_list() {
    let parts = [[i64::MAX, -5], [1, i64::MIN]].map(|values| SumBounds::from_values(&values));
    assert!(parts.iter().all(|bounds| bounds.check_overflow().is_ok()));
    let merged = parts[0].merge(parts[1]);
    assert!(merged == SumBounds::from_values(&[i64::MAX, -5, 1, i64::MIN]));
    assert_eq!(merged.check_overflow(), Err(SumOverflow));
}

#[test]
fn batches_of_wide_rows_are_bounded_in_bytes() {
    // Interleaved runs, so that a merge of all of them at once would hold a row of each.
    let (spill, row) = (SpillContext::in_memory(), vec![b'x'; 300_000]);
    let mut sorter = ExternalSorter::new(Kind::Text, &spill);
    for run in 0..60 {
        let items = ItemSet::parse(Kind::Text, [format!("a{run:02}"), "z".into()]).unwrap();
        let mut payload = Items::new(Batch::PAYLOAD_WIDTH);
        payload.extend([&row[..], &[]]);
        sorter.push(Batch { items, values: None, payload: Some(payload) }).unwrap();
    }
    let set = sorter.finish().unwrap();
    let sizes = Vec::from_iter(set.batches().map(|batch| batch.unwrap().memory_bytes()));
    assert!(
        sizes.iter().all(|&bytes| bytes <= 8 << 20) && sizes.iter().sum::<usize>() > 60 * row.len()
    );
    assert!(set.key_batches().all(|batch| batch.unwrap().payload.is_none()));
}
