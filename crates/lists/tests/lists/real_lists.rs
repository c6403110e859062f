//! Public lists, from `$VEILSET_TEST_DATA/lists`.

use veilset_lists::{ItemSet, Kind, List, Network, ReadOptions, Width, read_list, suggest_kind};

use crate::get_test_data_path;

fn get_path(name: &str) -> std::path::PathBuf {
    get_test_data_path(&format!("lists/{name}"))
}

fn read_real_list(name: &str, options: &ReadOptions) -> List {
    let list = read_list([get_path(name)], options).unwrap_or_else(|error| panic!("{error}"));
    let lines = std::fs::read_to_string(get_path(name)).unwrap().lines().count();
    assert_eq!(list.statistics[0].line_count(), lines as u64, "{name}");
    if let Width::Variable { default_mean, .. } = options.kind.width() {
        assert!(list.set.as_bytes().len() <= default_mean * list.set.len(), "{name}");
    }
    list
}

fn read_set(name: &str, kind: Kind) -> ItemSet {
    read_real_list(name, &ReadOptions::new(kind)).set
}

#[test]
#[ignore = "needs $VEILSET_TEST_DATA/lists"]
fn address_lists_have_the_known_overlap() {
    let options = ReadOptions { value_column: "2".parse().ok(), ..ReadOptions::new(Kind::Ip) };
    let ipsum = read_real_list("ipsum.txt", &options);
    let other = read_set("malicious-ip-full-aa.txt", Kind::Ip);
    assert_eq!(ipsum.set, read_set("ipsum.txt", Kind::Ip));
    assert_eq!((ipsum.set.len(), other.len()), (120_430, 131_072));
    assert_eq!(ipsum.set.union(&other).len(), 197_353);
    assert_eq!(ipsum.set.intersection(&other).len(), 54_149);
    let shared = ipsum.set.iter().zip(ipsum.values.unwrap()).filter(|(ip, _)| other.contains(ip));
    assert_eq!(shared.map(|(_, value)| value).sum::<i64>(), 104_412);
}

#[test]
#[ignore = "needs $VEILSET_TEST_DATA/lists"]
fn domain_and_digest_lists_have_the_known_sizes() {
    let [a, b, blackbook, adaway] =
        ["disposable-domains.txt", "mailchecker-list.txt", "blackbook.txt", "adaway-hosts.txt"]
            .map(|name| read_set(name, Kind::Domain));
    assert_eq!([a.len(), b.len(), blackbook.len(), adaway.len()], [74_688, 56_047, 18_147, 6_540]);
    assert_eq!((a.union(&b).len(), a.intersection(&b).len()), (75_152, 55_583));
    assert_eq!(read_set("eset-stantinko.sha256", Kind::Hash).len(), 1_053);
    assert_eq!(suggest_kind(get_path("adaway-hosts.txt")), Some(Kind::Domain));
}

#[test]
#[ignore = "needs $VEILSET_TEST_DATA/lists"]
fn network_lists_agree_across_spellings() {
    let merged = |name| read_set(name, Kind::Cidr).aggregate_networks();
    let firewall = merged("wsb-firewall-extra.txt");
    assert_eq!(firewall, merged("wsb-p2p-extra.txt"));
    assert_eq!(firewall.networks().flat_map(|network| network.subnets(128)).count(), 2_494);
    assert_eq!(read_set("linode-ipv6.txt", Kind::Cidr).len(), 96);

    let ipsum = read_set("ipsum.txt", Kind::Cidr).without_nested();
    let new_to = |holder: ItemSet| {
        let is_covered = |entry: Network| {
            (96..=128)
                .filter_map(|len| entry.supernet(len))
                .any(|net| holder.contains(&net.to_bytes()))
        };
        ipsum.networks().filter(|&entry| !is_covered(entry)).count()
    };
    assert_eq!(new_to(merged("github-ipv4.txt")), 118_363);
    assert_eq!(new_to(merged("malicious-ip-full-aa.txt")), 66_281);
}

#[test]
#[ignore = "needs $VEILSET_TEST_DATA/lists"]
fn a_mixed_table_is_filtered_by_type() {
    let types = [
        ("domain", Kind::Domain, 31),
        ("ipv4", Kind::Ip, 8),
        ("url", Kind::Url, 2),
        ("sha256", Kind::Sha256, 1),
    ];
    for (name, kind, count) in types {
        let filters = vec![format!("type={name}").parse().unwrap()];
        let options = ReadOptions { filters, ..ReadOptions::new(kind) };
        assert_eq!(read_real_list("infoblox-vault-viper.csv", &options).set.len(), count);
    }
}
