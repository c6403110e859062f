//! Subtracting an allowlist.

use std::collections::BTreeSet;

use proptest::prelude::*;
use veilset_lists::*;

use crate::{create_options, create_source};

fn exclude(kind: Kind, entries: &[&str], excluded: &[&str], subdomains: bool) -> Vec<String> {
    let excluded_kind = if kind == Kind::Ip { Kind::Cidr } else { kind };
    let exclusion = Exclusion::new(ItemSet::parse(excluded_kind, excluded).unwrap(), subdomains);
    exclusion.filter_set(&ItemSet::parse(kind, entries).unwrap()).to_strings()
}

#[test]
fn addresses_are_excluded_by_network_within_their_family() {
    let addresses = ["192.0.2.1", "192.0.3.1", "2001:db8::1"];
    assert_eq!(exclude(Kind::Ip, &addresses, &["192.0.2.0/24", "::/0"], false), ["192.0.3.1"]);
    assert_eq!(exclude(Kind::Cidr, &["::/0"], &["0.0.0.0/0"], false), ["::/0"]);
    assert_eq!(exclude(Kind::Cidr, &["::/0"], &["::1"], false).len(), 128);
}

#[test]
fn subdomains_are_excluded_only_when_domains_cover_them() {
    let names = ["a.example", "ba.example", "x.a.example"];
    assert_eq!(exclude(Kind::Domain, &names, &["a.example"], false), &names[1..]);
    assert_eq!(exclude(Kind::Domain, &names, &["a.example"], true), ["ba.example"]);

    let excluded = ItemSet::parse(Kind::Domain, ["y.z.a.example", "y.b.example"]).unwrap();
    let result = ItemSet::parse(Kind::Domain, names).unwrap();
    let covered = Exclusion::new(excluded, true).find_covered_domains(&result).unwrap();
    assert_eq!(covered.to_strings(), ["y.z.a.example"]);
}

#[test]
fn values_and_rows_follow_their_items_in_memory_and_spilled() {
    let rows = String::from_iter((0..2000).map(|index| format!("k{index:04},{index}\n")));
    let options =
        ReadOptions { value_column: "n".parse().ok(), ..create_options(Kind::Text, &["k"]) };
    let excluded = ItemSet::parse(Kind::Text, (1..1999).map(|index| format!("k{index:04}")));
    let (exclusion, spill) = (Exclusion::new(excluded.unwrap(), false), SpillContext::new(None, 0));
    for memory_limit in [usize::MAX, 20_000] {
        let source = create_source("a.csv", format!("k,n\n{rows}"));
        let list = read_list_with_limit([source], &options, memory_limit, &spill).unwrap();
        let list = exclusion.filter_list(list, &spill).unwrap();
        let mut kept_rows = Vec::new();
        list.visit_rows(|_, row| kept_rows.push(Vec::from_iter(row.cells()).join(","))).unwrap();
        assert_eq!(kept_rows, ["k0000,0", "k1999,1999"]);
        let (is_spilled, values) = match list {
            AnyList::Memory(list) => (false, list.values),
            AnyList::Large(list) => {
                let values = list.set.batches().flat_map(|batch| batch.unwrap().values.unwrap());
                (true, Some(values.collect()))
            }
        };
        assert_eq!((is_spilled, values), (memory_limit == 20_000, Some(vec![0, 1999])));
    }
}

#[test]
fn a_split_network_keeps_one_row_and_cannot_keep_a_value() {
    let exclusion = Exclusion::new(ItemSet::parse(Kind::Cidr, ["192.0.2.9"]).unwrap(), false);
    let filter = |options: &ReadOptions| {
        let list = read_list([create_source("a.csv", "k,v\n192.0.2.0/24,500\n")], options).unwrap();
        exclusion.filter_list(AnyList::Memory(list), &SpillContext::in_memory())
    };
    let options = create_options(Kind::Cidr, &["k"]);
    let (list, directory) = (filter(&options).unwrap(), tempfile::tempdir().unwrap());
    let output = Output::open(directory.path().join("a.csv")).unwrap();
    assert_eq!((list.len(), output.write_rows(&list, &list).unwrap().row_count), (8, 1));
    let error = filter(&ReadOptions { value_column: "v".parse().ok(), ..options }).err();
    std::assert_matches!(error, Some(ExclusionError::PartlyExcludedValue { .. }));
}

fn generate_networks() -> impl Strategy<Value = ItemSet> {
    let network = (any::<u8>(), 120..=128u8).prop_map(|(host, prefix_len)| {
        Network::new(Network::ALL_IPV4.first_address() | 0xc000_0200 | u128::from(host), prefix_len)
    });
    prop::collection::vec(network, 0..6).prop_map(ItemSet::from_networks)
}

fn expand_networks(set: &ItemSet) -> BTreeSet<u128> {
    set.networks().flat_map(|network| network.first_address()..=network.last_address()).collect()
}

proptest! {
    #![proptest_config(crate::create_proptest_config(300))]

    #[test]
    fn subtraction_equals_set_arithmetic(set in generate_networks(), excluded in generate_networks()) {
        let expected = &expand_networks(&set) - &expand_networks(&excluded);
        prop_assert_eq!(expand_networks(&Exclusion::new(excluded, false).filter_set(&set)), expected);
    }
}
