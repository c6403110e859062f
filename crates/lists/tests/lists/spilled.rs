//! A spilled list is read and written as one in memory is.

use proptest::prelude::*;
use veilset_lists::*;

use crate::create_source;

fn written(
    name: &str,
    write: impl FnOnce(Output) -> Result<WriteStatistics, WriteError>,
) -> (Vec<u8>, WriteStatistics) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(name);
    let written = write(Output::open(&path).unwrap()).unwrap();
    (std::fs::read(path).unwrap(), written)
}

/// Sorts `batch` again from three interleaved parts.
fn large(batch: Batch) -> LargeSet {
    let mut sorter = ExternalSorter::new(batch.items.schema(), &SpillContext::new(None, 0));
    (0..3).for_each(|part| sorter.push(batch.select((part..batch.len()).step_by(3))).unwrap());
    sorter.finish().unwrap()
}

fn whole(set: &LargeSet) -> Batch {
    let (mut items, mut payload) =
        (Items::new(set.schema().width()), Items::new(Batch::PAYLOAD_WIDTH));
    let mut values = Vec::new();
    for batch in set.batches().map(Result::unwrap) {
        items.append(&batch.items);
        values.extend(batch.values.iter().flatten());
        payload.extend(
            (0..batch.len()).map(|at| batch.payload.as_ref().map_or(&[][..], |rows| rows.get(at))),
        );
    }
    Batch::from_unsorted(set.schema(), items, set.has_values().then_some(values), Some(payload))
        .unwrap()
}

/// Entries with repeats; some are ranges of networks, or look like formulas.
fn entry(kind: Kind, key: u16) -> String {
    let [high, low] = key.to_be_bytes();
    match kind {
        Kind::Cidr if key.is_multiple_of(7) => format!("10.0.{high}.{low}-10.0.{high}.255"),
        Kind::Cidr => format!("10.0.{high}.{low}"),
        _ if key.is_multiple_of(5) => format!("=A{key}"),
        _ => format!("item {key}"),
    }
}

fn source(kind: Kind, number: usize, is_table: bool, keys: &[u16]) -> Source {
    let line = |(row, &key): (usize, &u16)| match (is_table, number % 2) {
        (false, _) => format!("{}\n", entry(kind, key)),
        (true, 0) => format!("{},{}\n", entry(kind, key), row % 3),
        (true, _) => format!("{},\"a,b\",{}\n", row % 3, entry(kind, key)),
    };
    let header = if is_table { ["key,n\n", "n,note,key\n"][number % 2] } else { "" };
    let text = header.to_owned() + &keys.iter().enumerate().map(line).collect::<String>();
    create_source(&format!("{number}.{}", if is_table { "csv" } else { "txt" }), text)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(9),
        max_shrink_iters: 0,
        ..ProptestConfig::with_cases(40)
    })]

    #[test]
    fn spilling_changes_nothing(
        files in prop::collection::vec(prop::collection::vec(0..4000u16, 1500..3000), 1..4),
        kind in prop_oneof![Just(Kind::Cidr), Just(Kind::Text)],
        (is_table, one_row_per_item) in any::<(bool, bool)>(),
        name in prop::sample::select(&["a", "a.csv", "a.tsv.gz", "a.jsonl"][..]),
    ) {
        let options = ReadOptions {
            columns: Vec::from_iter(is_table.then(|| "key".parse().unwrap())),
            value_column: (is_table && kind == Kind::Text).then(|| "n".parse().unwrap()),
            keep_rows: true,
            skip_invalid: true,
duplicate_keys: if one_row_per_item { DuplicateKeyPolicy::RequireIdenticalRows } else { DuplicateKeyPolicy::Merge },
            ..ReadOptions::new(kind)
        };
        let sources = || files.iter().enumerate().map(|(n, keys)| source(kind, n, is_table, keys));
        let list = read_list(sources(), &options)?;
        let spilled = read_list_with_limit(sources(), &options, 20_000, &SpillContext::new(None, 0))?;
        let AnyList::Large(LargeList { set, .. }) = &spilled else { panic!("not spilled") };
        let own = whole(set);
        prop_assert_eq!((&own.items, &own.values), (&list.set, &list.values));
        prop_assert_eq!((spilled.statistics(), spilled.header()), (&list.statistics[..], list.header()));
        if !(is_table && one_row_per_item) {
            let mut seen = std::collections::HashSet::new();
            for (keys, statistics) in files.iter().zip(spilled.statistics()) {
                let new = keys.iter().filter(|&&key| {
                    let items = ItemSet::parse(kind, [entry(kind, key)]).unwrap();
                    items.iter().filter(|item| seen.insert(item.to_vec())).count() > 0
                });
                prop_assert_eq!(statistics.accepted_count, new.count() as u64);
            }
        }

        let theirs = ItemSet::parse(kind, (2000..6000).step_by(3).map(|key| entry(kind, key)))?;
        let (added, shared) = (theirs.difference(&list.set), theirs.intersection(&list.set));
        let mut ids = Items::new(Kind::Md5.width());
        ids.extend((0..list.set.len() as u128 + 99).map(u128::to_le_bytes));
        let (all_ids, positions) = ItemSet::with_positions(Kind::Md5, &ids);
        let mut owners = vec![None; all_ids.len()];
        (0..list.set.len()).for_each(|at| owners[positions[at]] = Some(at));
        let expected = [
            written(name, |out| out.write_set(&list.set.union(&added), &list.set)),
            written(name, |out| out.write_set(&added, &list.set)),
            written(name, |out| out.write_rows(&list, &shared)),
            written(name, |out| out.write_ids(Identifiers::Indexed { list: &list, ids: &all_ids, own: &owners })),
        ];
        let (added, shared) = (large(added.into()), large(shared.into()));
        for (list, payload) in [(&spilled, own.payload.as_ref()), (&AnyList::Memory(list), None)] {
            let ids = large(list.identify(all_ids.clone(), &owners, &own.items, payload));
            let actual = [
                written(name, |out| out.write_union(list, &added)),
                written(name, |out| out.write_set(&added, list)),
                written(name, |out| out.write_rows(list, &shared)),
                written(name, |out| out.write_ids(Identifiers::Joined { list, ids: &ids })),
            ];
            prop_assert!(actual == expected);
        }
    }
}
