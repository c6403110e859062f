//! The verdict on a union whose additions would block too much.

use veilset::lists::{ItemSet, Kind, Network};
use veilset::{Operation, Options, PolicyViolation, Recipient, RunSummary, Warning};

use crate::support::*;

fn run_union(own: &ItemSet, peer: &ItemSet, widest: Option<u8>) -> RunSummary {
    let subdomains = own.kind() == Kind::Domain;
    let options = Options { widest, subdomains, ..Options::new(Recipient::Me) };
    let [receiver, sender] = create_jobs(Operation::Union, [own, peer], &options);
    let [outcome, _] = veilset::run_locally([&receiver, &sender]);
    outcome.unwrap().summary
}

fn find_violation(kind: Kind, own: &[&str], peer: &[&str]) -> Option<PolicyViolation> {
    run_union(&parse_set(kind, own), &parse_set(kind, peer), None).policy_violation
}

#[test]
fn the_ipv4_limit_is_five_percent_of_the_public_addresses() {
    // IANA's special-purpose blocks leave 3,702,258,688 addresses, of which 5% are 11.03 /8s.
    let mut networks = Vec::from_iter((11..22).map(|octet| format!("{octet}.0.0.0/8")));
    networks.extend(["10.0.0.0/8", "224.0.0.0/3", "30.0.0.0/13"].map(String::from));
    let find = |networks: &[String]| {
        find_violation(Kind::Cidr, &[], &Vec::from_iter(networks.iter().map(String::as_str)))
    };
    assert_eq!(find(&networks), None);
    networks.push("31.0.0.0/16".into());
    assert_eq!(find(&networks), Some(PolicyViolation::Ipv4Coverage { per_mille: 50 }));
    assert_eq!(
        find(&["0.0.0.0/0".into()]),
        Some(PolicyViolation::Ipv4Coverage { per_mille: 1000 })
    );
}

#[test]
fn many_networks_under_the_warning_threshold_add_up() {
    let first = Network::ALL_IPV4.first_address();
    let peer =
        ItemSet::from_networks((22..200).map(|index| Network::new(first + (index << 23), 96 + 9)));
    let summary = run_union(&ItemSet::empty(Kind::Cidr), &peer, Some(8));
    assert!(matches!(summary.policy_violation, Some(PolicyViolation::Ipv4Coverage { .. })));
}

#[test]
fn addresses_that_this_party_had_are_no_addition() {
    assert_eq!(find_violation(Kind::Cidr, &["16.0.0.0/5"], &["16.0.0.0/4"]), None);
    assert!(find_violation(Kind::Cidr, &[], &["16.0.0.0/4"]).is_some());
}

#[test]
fn the_ipv6_limit_is_the_size_of_a_slash_twelve() {
    let violation = |prefix_length| Some(PolicyViolation::Ipv6Coverage { prefix_length });
    assert_eq!(find_violation(Kind::Cidr, &[], &["2400::/13", "2600::/14"]), None);
    assert_eq!(find_violation(Kind::Cidr, &[], &["2400::/13", "2600::/13"]), violation(12));
    assert_eq!(find_violation(Kind::Cidr, &[], &["::/0"]), violation(0));
}

#[test]
fn only_icann_suffixes_stop_a_union_of_subdomains() {
    for (name, is_suffix) in [
        ("co.uk", true),
        ("kawasaki.jp", true),
        ("xn--55qx5d.cn", true),
        ("shop.co.uk", false),
        ("github.io", false),
        ("ads.example", false),
    ] {
        let expected = is_suffix.then(|| PolicyViolation::PublicSuffix { suffix: name.into() });
        assert_eq!(find_violation(Kind::Domain, &["a.example"], &[name]), expected);
    }
}

#[test]
fn widest_zero_accepts_anything_and_a_higher_value_leaves_networks_out() {
    let (none, everything) = (ItemSet::empty(Kind::Cidr), parse_set(Kind::Cidr, &["0.0.0.0/0"]));
    let accepted = run_union(&none, &everything, Some(0));
    assert!(accepted.policy_violation.is_none());
    assert!(matches!(accepted.warnings[0], Warning::VeryWideNetworks(_)));
    let filtered = run_union(&none, &everything, Some(8));
    assert!(filtered.policy_violation.is_none());
    assert!(matches!(filtered.warnings[..], [Warning::NetworksLeftOut(_)]));
    let suffix = parse_set(Kind::Domain, &["co.uk"]);
    assert!(run_union(&ItemSet::empty(Kind::Domain), &suffix, Some(0)).policy_violation.is_none());
}
