//! Spill stores, bins and the sorter, against a map.

use std::collections::BTreeMap;

use proptest::prelude::*;
use veilset_lists::{Batch, Bins, ExternalSorter, Items, Kind, SpillContext, SpillStore};

/// A value and a payload.
type Extras = (i64, Vec<u8>);
type Model = BTreeMap<Vec<u8>, Extras>;

fn batch(kind: Kind, keys: &[u32], extras: bool, model: &mut Model) -> Batch {
    let (mut items, mut payload) = (Items::new(kind.width()), Items::new(Batch::PAYLOAD_WIDTH));
    let mut values = Vec::new();
    for (index, key) in keys.iter().enumerate() {
        let item = if kind == Kind::Md5 { format!("{key:16}") } else { key.to_string() };
        let (value, bytes) = (i64::from(*key) - 500, vec![index as u8; index % 90]);
        items.push(item.as_bytes());
        let entry = model.entry(item.into()).or_default();
        if extras {
            entry.0 += value;
            entry.1.extend(&bytes);
        }
        values.push(value);
        payload.push(&bytes);
    }
    Batch::from_unsorted(kind, items, extras.then_some(values), extras.then_some(payload)).unwrap()
}

fn entries(batch: &Batch) -> Vec<(Vec<u8>, Extras)> {
    let value = |at: usize| batch.values.as_ref().map_or(0, |values| values[at]);
    let payload = |at| batch.payload.as_ref().map_or(vec![], |payload| payload.get(at).into());
    (0..batch.len()).map(|at| (batch.items.get(at).into(), (value(at), payload(at)))).collect()
}

fn pushes() -> impl Strategy<Value = Vec<Vec<u32>>> {
    use prop::collection::vec;
    prop_oneof![vec(vec(0..30_000u32, 0..9000), 0..5), vec(vec(0..900u32, 0..9), 300..600)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(9),
        ..ProptestConfig::with_cases(32)
    })]

    #[test]
    fn sorter_and_bins_match_a_map(
        pushes in pushes(),
        kind in prop_oneof![Just(Kind::Md5), Just(Kind::Text)],
        extras: bool,
    ) {
        let spill = SpillContext::new(None, 50_000);
        let (mut sorter, mut bins) = (ExternalSorter::new(kind, &spill), Bins::new(kind, 3, &spill));
        let bin_of = |item: &[u8]| u32::from(item[item.len() - 1] % 2);
        let mut model = Model::new();
        for keys in &pushes {
            let batch = batch(kind, keys, extras, &mut model);
            prop_assert_eq!(&Batch::from_bytes(kind, &batch.to_bytes())?, &batch);
            let even: Vec<_> = entries(&batch).into_iter().step_by(2).collect();
            prop_assert_eq!(entries(&batch.select((0..batch.len()).step_by(2).rev())), even);
            bins.push(&batch, &Vec::from_iter(batch.items.iter().map(bin_of)))?;
            sorter.push(batch)?;
        }
        let set = sorter.finish()?;
        prop_assert_eq!(set.len(), model.len());
        for _ in 0..2 {
            let merged = set.batches().flat_map(|batch| entries(&batch.unwrap()));
            prop_assert!(merged.eq(model.clone()));
        }
        for bin in 0..3 {
            let expected = model.clone().into_iter().filter(|(item, _)| bin_of(item) == bin);
            let loaded = bins.load(bin as usize)?;
            prop_assert_eq!(loaded.values.is_some(), set.has_values());
            prop_assert!(entries(&loaded).into_iter().eq(expected));
        }
    }
}

#[test]
fn stores_share_a_budget_and_leave_no_names() {
    let directory = tempfile::tempdir().unwrap();
    let spill = SpillContext::new(Some(directory.path().into()), 10);
    let (mut first, mut second) = (SpillStore::new(&spill), SpillStore::new(&spill));
    first.push(&[b"in ", b"memory"]).unwrap();
    assert_eq!(spill.bytes_written(), 0);
    assert_eq!(second.push(&[b"on ", b"disk"]).unwrap(), 0);
    let written = spill.bytes_written();
    assert!(written > 0 && directory.path().read_dir().unwrap().next().is_none());
    assert_eq!(first.read(0).unwrap(), b"in memory");
    drop(first);
    assert_eq!(second.push(&[b"freed"]).unwrap(), 1);
    assert_eq!(spill.bytes_written(), written);
    assert_eq!(second.read(0).unwrap(), b"on disk");

    let missing = SpillContext::new(Some(directory.path().join("missing")), 0);
    assert!(SpillStore::new(&missing).push(&[b"x"]).unwrap_err().to_string().contains("missing"));
}

#[test]
fn the_sorter_rejects_values_that_overflow() {
    for second in ["a", "b"] {
        let mut sorter = ExternalSorter::new(Kind::Text, &SpillContext::in_memory());
        for item in ["a", second] {
            let items = veilset_lists::ItemSet::parse(Kind::Text, [item]).unwrap();
            sorter.push(Batch { items, values: Some(vec![i64::MAX]), payload: None }).unwrap();
        }
        assert!(sorter.finish().unwrap_err().to_string().contains("64-bit"));
    }
}
