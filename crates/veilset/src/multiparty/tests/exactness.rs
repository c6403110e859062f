//! Results against plain set arithmetic.

use std::num::NonZeroUsize;

use veilset_channel::Channel;
use veilset_lists::{Batch, ExternalSorter, Network, Schema, SpillContext};

use super::*;
use crate::multiparty::PreviousStatus;
use crate::multiparty::job::Overrides;
use crate::multiparty::walk::path::{Path, PathCodec};
use crate::{PolicyViolation, Warning};

/// Whether `outer` covers `inner`, by the definition and not by the library's sweep.
fn is_covered_by(kind: Kind, inner: &[u8], outer: &[u8]) -> bool {
    match kind {
        Kind::Cidr => {
            Network::from_bytes(outer).unwrap().contains(Network::from_bytes(inner).unwrap())
        }
        _ => inner.strip_suffix(outer).is_some_and(|rest| rest.is_empty() || rest.ends_with(b".")),
    }
}

fn compute_union(lists: &[ItemSet], is_covering: bool) -> BTreeSet<Vec<u8>> {
    let all = BTreeSet::from_iter(lists.iter().flat_map(|list| collect_items(list)));
    let is_covered = |item: &Vec<u8>| {
        is_covering
            && all.iter().any(|outer| outer != item && is_covered_by(lists[0].kind(), item, outer))
    };
    all.iter().filter(|item| !is_covered(item)).cloned().collect()
}

/// Checks each member's union, changes and counts.
fn assert_union(
    results: Vec<RunResult>,
    lists: &[ItemSet],
    previous: Option<&ItemSet>,
    options: &GroupOptions,
) {
    let expected =
        compute_union(lists, options.subdomains || lists[0].schema() == Kind::Cidr.into());
    let count_holders =
        |item: &Vec<u8>| lists.iter().filter(|list| list.contains(item)).count() as i64;
    let expected_counts =
        options.with_counts.then(|| Vec::from_iter(expected.iter().map(count_holders)));
    assert_eq!(results.len(), lists.len());
    for (result, list) in results.into_iter().zip(lists) {
        let outcome = result.unwrap();
        assert!(collect_items(&outcome.all) == expected, "{:?}", list.schema());
        assert!(
            collect_items(&outcome.added) == &expected - &collect_items(previous.unwrap_or(list))
        );
        let expected_removed = previous.map(|previous| &collect_items(previous) - &expected);
        assert!(collect_items(&outcome.removed) == expected_removed.unwrap_or_default());
        assert_eq!(outcome.all.load().unwrap().values, expected_counts);
    }
}

fn run_and_assert_union(lists: &[ItemSet], previous: Option<&ItemSet>, options: &GroupOptions) {
    assert_union(run_jobs(&create_jobs(lists, previous, options)), lists, previous, options);
}

/// Networks or domains from a small space, so that many cover each other.
fn generate_nested_set(kind: Kind, count: usize, rng: &mut Prg) -> ItemSet {
    let generate_entry = |_| match kind {
        Kind::Cidr => {
            let base = [Network::ALL_IPV4.first_address(), 0x2001 << 112][rng.random_range(0..2)];
            Network::new(base | rng.random_range(0..512), rng.random_range(122..=128)).to_string()
        }
        _ => {
            let labels =
                (0..rng.random_range(0..4)).map(|_| format!("{}.", rng.random_range(0..3)));
            format!("{}d{}.example", labels.collect::<String>(), rng.random_range(0..16))
        }
    };
    ItemSet::parse(kind, (0..count).map(generate_entry)).unwrap()
}

#[test]
fn union_with_counts_is_exact_for_every_kind() {
    let options = GroupOptions { with_counts: true, ..create_options() };
    for kind in Kind::ALL {
        run_and_assert_union(&deal_to_all_subsets(&generate_set(kind, 150, 1), 3), None, &options);
    }
}

#[test]
fn union_is_exact_for_empty_lists_one_holder_and_all_holders() {
    for kind in [Kind::Ip, Kind::Cidr, Kind::Url] {
        for (count, holders) in [(0, 0), (1, 0b10), (40, 0b01), (40, 0b10), (40, 0b11)] {
            let lists = deal_items(&generate_set(kind, count, 2), 2, |_| holders);
            run_and_assert_union(&lists, None, &create_options());
        }
    }
}

#[test]
fn union_is_exact_among_seven_members() {
    let lists = deal_to_all_subsets(&generate_set(Kind::Domain, 2000, 3), 7);
    let options = GroupOptions { with_counts: true, ..create_options() };
    let mut jobs = create_jobs(&lists, None, &options);
    jobs.iter_mut().for_each(|job| job.overrides.min_filtered_batch_len = Some(1000));
    assert_union(run_jobs(&jobs), &lists, None, &options);
}

#[test]
fn union_is_exact_for_compound_keys_and_the_longest_items() {
    let schema = Schema { kind: Kind::Text, columns: 2 };
    let (mut items, longest) = (Items::new(schema.width()), "x".repeat(Kind::Text.width().max()));
    for cells in [["a", ""], ["", "a"], ["a", "a"], [&longest, &longest], [&longest, "y"]] {
        schema.parse_into(&cells, &mut items).unwrap();
    }
    run_and_assert_union(
        &deal_to_all_subsets(&ItemSet::new(schema, items), 2),
        None,
        &create_options(),
    );
}

#[test]
fn union_is_exact_for_items_that_share_long_prefixes() {
    let addresses =
        parse_set(Kind::Ip, "0.0.0.0 0.0.0.1 255.255.255.254 255.255.255.255 :: ::1 ::fffe:0:0");
    let urls = (0..40).map(|index| format!("https://example.com/{}{index}", "a".repeat(300)));

    // Constructed keys that differ in one late bit, and keys that are equal outright.
    let key = 0x1234_5678 << 90;
    let narrow = PathCodec { width: Kind::Md5.width() };
    let near_keys =
        [0, 1, 2, 3, 1 << 20, 1 << 64].map(|offset| Path { key: key ^ offset, ..Path::default() });
    let wide = PathCodec { width: Kind::Sha256.width() };
    let create_colliding_item = |byte| {
        let path = Path { key, tail_digest: wide.hash_tail(32, &[byte; 16]) };
        [wide.decode_head(&path), [byte; 16]].concat()
    };
    let colliding = create_set(Kind::Sha256, (0..9).map(create_colliding_item));
    assert!(colliding.iter().all(|item| wide.encode_item(item).key == key));

    let near = create_set(Kind::Md5, near_keys.iter().map(|path| narrow.decode_head(path)));
    for union in [addresses, ItemSet::parse(Kind::Url, urls).unwrap(), near, colliding] {
        run_and_assert_union(&deal_to_all_subsets(&union, 3), None, &create_options());
    }
}

#[test]
fn union_is_exact_after_forced_singleton_collisions() {
    // With 8 bits, the collisions also pass the filter and the test of their group.
    for (kind, count, tag_bits) in [(Kind::Text, 1500, 1), (Kind::Md5, 30_000, 8)] {
        let options = GroupOptions { with_counts: true, ..create_options() };
        let lists = deal_to_all_subsets(&generate_set(kind, count, 4), 3);
        let mut jobs = create_jobs(&lists, None, &options);
        let overrides = Overrides {
            tag_counter: None,
            nonce: Some([0; 32]),
            max_tag_bits: Some(tag_bits),
            min_filtered_batch_len: None,
        };
        jobs.iter_mut().for_each(|job| job.overrides = overrides);
        let results = run_jobs(&jobs);
        let disclosed = &results[0].as_ref().unwrap().summary.report.disclosed;
        assert!(disclosed.iter().any(|text| text.contains("collided")), "{disclosed:?}");
        assert_union(results, &lists, None, &options);
    }
}

#[test]
fn covering_union_and_its_update_keep_the_outermost_entries() {
    let mut rng = Prg::from_key(5);
    for (kind, with_counts) in
        [Kind::Cidr, Kind::Domain].into_iter().flat_map(|kind| [(kind, false), (kind, true)])
    {
        let options =
            GroupOptions { subdomains: kind == Kind::Domain, with_counts, ..create_options() };
        let mut generate_lists =
            |count| [(); 3].map(|()| generate_nested_set(kind, count, &mut rng));
        let (lasting, earlier, later) = (generate_lists(14), generate_lists(7), generate_lists(7));
        let [earlier, later] = [earlier, later]
            .map(|lists| [0, 1, 2].map(|index| lists[index].union(&lasting[index])));
        run_and_assert_union(&earlier, None, &options);
        let previous = create_set(kind, compute_union(&earlier, true));
        run_and_assert_union(&later, Some(&previous), &options);
        // A previous union from elsewhere may have entries that cover each other.
        run_and_assert_union(&later, Some(&earlier[0].union(&earlier[1])), &options);
    }
}

#[test]
fn networks_keep_their_families_apart_and_their_neighbours_unmerged() {
    let lists = ["::/0 192.0.2.0/25", "192.0.2.128/25 2001:db8::/32 192.0.2.7", "0.0.0.0/0"];
    let lists = lists.map(|entries| parse_set(Kind::Cidr, entries));
    let mut outcome =
        run_jobs(&create_jobs(&lists[..2], None, &create_options())).remove(1).unwrap();
    assert_eq!(load_strings(outcome.all), ["::/0", "192.0.2.0/25", "192.0.2.128/25"]);
    assert!(matches!(
        outcome.summary.policy_violation.take(),
        Some(PolicyViolation::Ipv6Coverage { .. })
    ));
    run_and_assert_union(&lists, None, &create_options());
}

#[test]
fn widest_leaves_out_a_wide_network_but_not_what_it_covers() {
    let lists =
        ["8.0.0.0/8 8.1.0.0/16", "8.2.0.0/16"].map(|entries| parse_set(Kind::Cidr, entries));
    let options = GroupOptions { widest: Some(16), ..create_options() };
    for (index, result) in run_jobs(&create_jobs(&lists, None, &options)).into_iter().enumerate() {
        let outcome = result.unwrap();
        assert_eq!(load_strings(outcome.all), ["8.1.0.0/16", "8.2.0.0/16"]);
        assert_eq!(
            matches!(outcome.summary.warnings[..], [Warning::NetworksLeftOut(_)]),
            index == 0
        );
    }
}

#[test]
fn update_opens_only_new_items_and_finds_removed_ones() {
    for (kind, with_counts) in [(Kind::Ip, false), (Kind::Email, true)] {
        let options = GroupOptions { with_counts, ..create_options() };
        let (lasting, new) = (generate_set(kind, 300, 6), generate_set(kind, 20, 7));
        let previous = lasting.union(&generate_set(kind, 30, 8));
        let lists = deal_to_all_subsets(&lasting.union(&new), 3);
        let results = run_jobs(&create_jobs(&lists, Some(&previous), &options));
        let outcome = results[2].as_ref().unwrap();
        assert_eq!(outcome.previous_status, PreviousStatus::Matched);
        assert_eq!(outcome.summary.report.opened_items, Some(new.difference(&previous).len()));
        assert_union(results, &lists, Some(&previous), &options);
    }
}

#[test]
fn a_missing_or_different_previous_union_gives_a_full_run() {
    let lists = ["a b", "b c", "d", "e"].map(|entries| parse_set(Kind::Text, entries));
    let [usual, other, missing] = ["a z", "a y", ""].map(|entries| parse_set(Kind::Text, entries));
    let create_job = |(list, previous)| {
        GroupJob::with_previous(list as &ItemSet, previous as &ItemSet, create_options()).unwrap()
    };
    let jobs = Vec::from_iter(lists.iter().zip([&other, &usual, &usual, &missing]).map(create_job));
    for (result, removed) in run_jobs(&jobs).into_iter().zip([&["y"][..], &["z"], &["z"], &[]]) {
        let outcome = result.unwrap();
        let member_names = vec!["member-1".to_owned(), "member-4".to_owned()];
        assert_eq!(outcome.previous_status, PreviousStatus::Differed { member_names });
        assert_eq!(load_strings(outcome.all), ["a", "b", "c", "d", "e"]);
        assert_eq!(load_strings(outcome.removed), removed);
    }
}

#[test]
fn a_union_beyond_memory_runs_in_parts_from_spill_files() {
    let directory = tempfile::tempdir().unwrap();
    let spill = SpillContext::new(Some(directory.path().to_owned()), 0);
    for kind in [Kind::Sha1, Kind::Ip] {
        let options = GroupOptions {
            with_counts: true,
            memory: Some(1 << 20),
            spill: Some(spill.clone()),
            ..create_options()
        };
        let lists = deal_to_all_subsets(&generate_set(kind, 11_000, 9), 2);
        let previous = generate_set(kind, 1000, 9);
        let mut sorter = ExternalSorter::new(kind, &spill);
        sorter.push(Batch::from(lists[0].clone())).unwrap();
        let large_list = sorter.finish().unwrap();
        let sources: [&dyn BatchSource; 2] = [&large_list, &lists[1]];
        let results = run_jobs(
            &sources.map(|list| GroupJob::with_previous(list, &previous, options.clone()).unwrap()),
        );
        let outcome = results[0].as_ref().unwrap();
        assert!(matches!(outcome.all, ResultSet::Spilled(_)));
        assert!(outcome.summary.report.shards > Some(4));
        assert_union(results, &lists, Some(&previous), &options);
    }
}

#[test]
fn two_parties_run_over_one_channel() {
    let lists =
        ["192.0.2.0/24", "192.0.2.7 198.51.100.1"].map(|entries| parse_set(Kind::Cidr, entries));
    let options = GroupOptions { threads: NonZeroUsize::new(2), ..create_options() };
    let (jobs, (first, second)) = (create_jobs(&lists, None, &options), Channel::pair());
    let results = std::thread::scope(|scope| {
        let listener = scope.spawn(|| jobs[0].run_over_channel(first));
        let dialer = jobs[1].run_over_channel(second);
        vec![listener.join().unwrap(), dialer]
    });
    assert_union(results, &lists, None, &options);
}

#[test]
fn intersection_is_exact_with_and_without_padding() {
    for (kind, member_count, count) in [(Kind::Ip, 2, 0), (Kind::Md5, 2, 300), (Kind::Url, 4, 300)]
    {
        let lists = deal_to_all_subsets(&generate_set(kind, count, 10), member_count);
        let create_job = |(index, list): (usize, _)| {
            let options =
                GroupOptions { pad_to: index.is_multiple_of(2).then_some(400), ..create_options() };
            GroupJob::new(Operation::Intersect, list as &ItemSet, options).unwrap()
        };
        let expected = lists.iter().map(|list| collect_items(list)).reduce(|a, b| &a & &b).unwrap();
        assert_eq!(expected.is_empty(), count == 0);
        for result in run_jobs(&Vec::from_iter(lists.iter().enumerate().map(create_job))) {
            assert!(collect_items(&result.unwrap().all) == expected);
        }
    }
}
