//! The invariant: every opened value and every message size is a function of the union.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use veilset_channel::{InterceptAction, ProgressEvent};

use super::*;
use crate::{Error, GroupError};

/// The messages from each member to each other, in order.
type Messages = BTreeMap<(usize, usize), Vec<Vec<u8>>>;

/// What must not depend on who holds what.
#[derive(PartialEq)]
struct PublicView {
    sizes: BTreeMap<(usize, usize), Vec<usize>>,
    /// What the opener sends to both other members: the opened values, and digests of them.
    broadcasts: Vec<Vec<u8>>,
}

fn record_messages(mut jobs: Vec<GroupJob>, nonce: u8) -> Messages {
    jobs.iter_mut().for_each(|job| job.overrides.nonce = Some([nonce; 32]));
    let messages = Arc::new(Mutex::new(Messages::new()));
    let recorded = messages.clone();
    let groups =
        Group::create_in_memory_with_interceptor(jobs.len(), move |sender, recipient, message| {
            recorded
                .lock()
                .unwrap()
                .entry((sender.0, recipient.0))
                .or_default()
                .push(message.clone());
            InterceptAction::Deliver
        });
    run_jobs_over(&jobs, groups).into_iter().for_each(|result| drop(result.unwrap()));
    std::mem::take(&mut messages.lock().unwrap())
}

fn record_view(jobs: Vec<GroupJob>, nonce: u8) -> PublicView {
    let messages = record_messages(jobs, nonce);
    // A shorter message can be equal by chance, and the digests cover the short opened values.
    let pairs = messages[&(0, 1)].iter().zip(&messages[&(0, 2)]).filter(|(a, _)| a.len() >= 16);
    PublicView {
        broadcasts: pairs.filter(|(a, b)| a == b).map(|(message, _)| message.clone()).collect(),
        sizes: messages
            .iter()
            .map(|(&pair, sent)| (pair, sent.iter().map(Vec::len).collect()))
            .collect(),
    }
}

fn assert_equal_views(
    dealings: &[Vec<ItemSet>],
    previous: Option<&ItemSet>,
    options: &GroupOptions,
) {
    let views = Vec::from_iter(
        dealings.iter().map(|lists| record_view(create_jobs(lists, previous, options), 0)),
    );
    assert!(views[0].broadcasts.len() > 8);
    for (index, view) in views.iter().enumerate() {
        assert!(*view == views[0], "dealing {index} of {}", dealings[0][0].kind());
    }
}

#[test]
fn one_union_dealt_in_different_ways_gives_the_same_view() {
    // The first union is large enough for the filter, and for some groups of nodes to fail.
    for (kind, count, has_previous) in [
        (Kind::Md5, 20_000, false),
        (Kind::Ip, 600, true),
        (Kind::Url, 600, false),
        (Kind::Cidr, 600, false),
    ] {
        let union = generate_set(kind, count, 1);
        let previous = generate_set(kind, 100, 1).union(&generate_set(kind, 50, 2));
        let dealings = [
            deal_items(&union, 3, |_| 0b001),
            deal_items(&union, 3, |_| 0b111),
            deal_items(&union, 3, |index| 2 << (index % 2)),
            deal_to_all_subsets(&union, 3),
        ];
        assert_equal_views(&dealings, has_previous.then_some(&previous), &create_options());
    }
}

/// All members of a test run one build, so only a known answer detects a change of the protocol,
/// which needs a new wire version.
#[test]
fn the_opened_values_match_their_known_digest() {
    let mut hasher = blake3::Hasher::new();
    for (kind, subdomains) in [(Kind::Ip, false), (Kind::Cidr, false), (Kind::Domain, true)] {
        let lists = deal_to_all_subsets(&generate_set(kind, 200, 5), 3);
        let options = GroupOptions { subdomains, with_counts: true, ..create_options() };
        let mut jobs = create_jobs(&lists, None, &options);
        jobs.iter_mut().for_each(|job| job.overrides.min_filtered_batch_len = Some(150));
        hasher.update(record_view(jobs, 0).broadcasts.last().unwrap());
    }
    assert_eq!(hasher.finalize().to_hex()[..16], *"3fde4c56eff52467");
}

/// The comparisons of views can fail: the view follows the union, and the salt.
#[test]
fn another_union_or_another_seed_gives_another_view() {
    let record_run = |entries, nonce| {
        let lists = deal_to_all_subsets(&parse_set(Kind::Text, entries), 3);
        let view = record_view(create_jobs(&lists, None, &create_options()), nonce);
        // Without the handshake and the confirmation, which hold the nonce itself.
        view.broadcasts[3..view.broadcasts.len() - 1].to_vec()
    };
    let view = record_run("a b c", 0);
    assert!(view != record_run("a b d", 0) && view != record_run("a b c", 1));
}

/// This includes whether anybody still holds a previous entry that a new one covers.
#[test]
fn covered_entries_leave_no_trace_in_the_view() {
    let networks = [
        ["10.0.0.0/8 172.16.0.0/12", "2001:db8::/32", "192.0.2.0/25"],
        [
            "10.1.0.0/16 172.16.0.1 2001:db8::1",
            "10.0.0.0/8 10.0.0.0/9 192.0.2.0/25",
            "172.16.0.0/12 2001:db8::/32",
        ],
    ];
    let domains = [
        ["a.example b.example", "", "x.c.example"],
        [
            "x.a.example y.x.c.example x.c.example",
            "a.example z.b.example",
            "b.example q.r.s.a.example",
        ],
    ];
    for (kind, dealings, previous) in [
        (Kind::Cidr, networks, "10.1.0.0/16 172.16.0.0/12 192.0.2.0/24"),
        (Kind::Domain, domains, "x.a.example b.example c.example"),
    ] {
        let dealings = dealings.map(|lists| lists.map(|entries| parse_set(kind, entries)).to_vec());
        let options = GroupOptions { subdomains: kind == Kind::Domain, ..create_options() };
        assert_equal_views(&dealings, None, &options);
        assert_equal_views(&dealings, Some(&parse_set(kind, previous)), &options);
    }
}

#[test]
fn counts_show_how_many_members_hold_an_item_but_not_which() {
    let union = generate_set(Kind::Domain, 100, 3);
    let dealings = [[0b001, 0b011], [0b100, 0b110]]
        .map(|holders| deal_items(&union, 3, |index| holders[index % 2]));
    assert_equal_views(&dealings, None, &GroupOptions { with_counts: true, ..create_options() });
}

/// A member with an empty list takes the same steps, on as many nodes, as one with the whole union.
#[test]
fn every_member_reports_the_same_phases_and_progress() {
    let lists = deal_items(&generate_set(Kind::Md5, 5000, 4), 2, |_| 0b10);
    let events = [(); 2].map(|()| Arc::new(Mutex::new(Vec::new())));
    let mut groups = Group::create_in_memory(2);
    for (group, events) in groups.iter_mut().zip(events.clone()) {
        group.set_observer(Box::new(move |event| events.lock().unwrap().push(event)));
    }
    let results = run_jobs_over(&create_jobs(&lists, None, &create_options()), groups);
    assert!(results.iter().all(Result::is_ok));
    let [idle, busy] = events.map(|events| events.lock().unwrap().clone());
    assert_eq!(idle, busy);
    assert!(idle.iter().any(|event| matches!(event, ProgressEvent::Progress { done: 5000, .. })));
}

/// The frontier is sparse as a whole here, but a test of the one large parent's nodes would take
/// their holder a tag for each name.
#[test]
fn the_holder_of_many_names_under_one_parent_computes_no_more_tags() {
    static TAG_COUNTERS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    let names = (0..2000).flat_map(|index| {
        [format!("www.site{index}.example"), format!("user{index}.hosting.example")]
    });
    let lists = deal_items(&ItemSet::parse(Kind::Domain, names).unwrap(), 2, |_| 0b10);
    let mut jobs =
        create_jobs(&lists, None, &GroupOptions { subdomains: true, ..create_options() });
    for (job, counter) in jobs.iter_mut().zip(&TAG_COUNTERS) {
        job.overrides.tag_counter = Some(counter);
    }
    assert!(run_jobs(&jobs).iter().all(Result::is_ok));
    let [idle, busy] = TAG_COUNTERS.each_ref().map(|counter| counter.load(Ordering::Relaxed));
    assert!(idle > 6000 && idle == busy, "{idle} and {busy} tags");
}

/// With the nonces fixed, a digest of the previous union would be a message that repeats for one
/// previous union and changes with it.
#[test]
fn no_message_lets_a_member_test_a_guess_of_a_different_previous_union() {
    let (list, common) = (parse_set(Kind::Text, "a b c"), parse_set(Kind::Text, "a b c"));
    let [first, repeated, other] = ["a b", "a b", "a c"].map(|entries| {
        let filtered = parse_set(Kind::Text, entries);
        let jobs = [&common, &filtered]
            .map(|previous| GroupJob::with_previous(&list, previous, create_options()).unwrap());
        record_messages(jobs.into(), 0).remove(&(1, 0)).unwrap()
    });
    assert_eq!(first.len(), other.len());
    for ((first, repeated), other) in first.iter().zip(&repeated).zip(&other) {
        assert!(first.len() < 16 || first != repeated || first == other);
    }
}

#[test]
fn a_run_without_a_member_removes_nothing() {
    for (kind, lists, previous, expected) in [
        (Kind::Text, ["a", "c"], "a b", ["a", "b", "c"]),
        (
            Kind::Cidr,
            ["1.0.0.0/24", "3.0.0.1 2.0.0.1"],
            "1.0.0.0/24 2.0.0.0/24",
            ["1.0.0.0/24", "2.0.0.0/24", "3.0.0.1"],
        ),
    ] {
        let (lists, previous) =
            (lists.map(|entries| parse_set(kind, entries)), parse_set(kind, previous));
        let jobs = create_jobs(&lists, Some(&previous), &create_options());
        for result in run_jobs_over(&jobs, create_groups_with_absent_member(2)) {
            let outcome = result.unwrap();
            assert_eq!(load_strings(outcome.all), expected);
            assert_eq!(outcome.removed.item_count(), 0);
            assert_eq!(outcome.summary.report.absent_members.unwrap(), ["west"]);
            assert!(outcome.summary.report.phases.iter().all(|phase| phase.name != "update"));
        }
    }
}

#[test]
fn a_run_without_a_member_needs_a_common_previous_union_and_no_counts() {
    let lists = ["a", "b"].map(|entries| parse_set(Kind::Text, entries));
    let (none, counting) =
        (parse_set(Kind::Text, ""), GroupOptions { with_counts: true, ..create_options() });
    let job_pairs = [
        create_jobs(&lists, None, &create_options()),
        create_jobs(&lists, Some(&none), &create_options()),
        Vec::from_iter(
            lists.iter().map(|list| GroupJob::with_previous(list, list, create_options()).unwrap()),
        ),
        create_jobs(&lists, Some(&lists[0]), &counting),
        Vec::from_iter(
            lists
                .iter()
                .map(|list| GroupJob::new(Operation::Intersect, list, create_options()).unwrap()),
        ),
    ];
    for jobs in job_pairs {
        for result in run_jobs_over(&jobs, create_groups_with_absent_member(2)) {
            let failure = result.unwrap_err();
            assert!(
                matches!(failure.error, Error::Group(GroupError::AbsentMembers { .. })),
                "{failure}"
            );
            assert!(failure.to_string().contains("west") && !failure.report.released);
        }
    }
}

/// No value is opened for the intersection but its items, so the sizes follow those and the bounds.
#[test]
fn a_padded_intersection_hides_the_sizes_and_the_partial_overlaps() {
    let record_run = |lists: [&str; 3]| {
        let lists = lists.map(|entries| parse_set(Kind::Text, entries));
        let options = GroupOptions { pad_to: Some(20), ..create_options() };
        let create_job =
            |list| GroupJob::new(Operation::Intersect, list as &ItemSet, options.clone()).unwrap();
        record_view(lists.iter().map(create_job).collect(), 0)
    };
    assert!(
        record_run(["a", "a", "a"])
            == record_run(["a b c longer-than-sixteen-bytes", "a b", "a c d e"])
    );
}
