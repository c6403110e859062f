//! Jobs that are rejected, and members that disagree, die or deviate.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use veilset_channel::{Channel, InterceptAction};
use veilset_lists::SpillContext;

use super::*;
use crate::{
    Error, ErrorClass, GroupError, Inconsistency, Job, JobError, Options, Recipient, Setting,
};

/// Groups in which `change` sees each message from `sender`, with its recipient and its index there.
fn create_intercepted_groups(
    member_count: usize,
    sender: usize,
    mut change: impl FnMut(usize, usize, &mut Vec<u8>) -> InterceptAction + Send + 'static,
) -> Vec<Group> {
    let mut counts = HashMap::<usize, usize>::new();
    Group::create_in_memory_with_interceptor(member_count, move |from, to, message| {
        if from.0 != sender {
            return InterceptAction::Deliver;
        }
        let count = counts.entry(to.0).or_default();
        *count += 1;
        change(to.0, *count - 1, message)
    })
}

/// The number of messages that `sender` sends to `recipient` in a run of `jobs`.
fn count_messages(jobs: &[GroupJob], sender: usize, recipient: usize) -> usize {
    let count = Arc::new(AtomicUsize::new(0));
    let counted = count.clone();
    let groups = create_intercepted_groups(jobs.len(), sender, move |to, _, _| {
        counted.fetch_add(usize::from(to == recipient), Ordering::Relaxed);
        InterceptAction::Deliver
    });
    assert!(run_jobs_over(jobs, groups).iter().all(Result::is_ok));
    count.load(Ordering::Relaxed)
}

fn create_seeded_jobs(lists: &[ItemSet]) -> Vec<GroupJob<'_>> {
    let mut jobs = create_jobs(lists, None, &create_options());
    jobs.iter_mut().for_each(|job| job.overrides.nonce = Some([0; 32]));
    jobs
}

fn collect_failures(results: Vec<RunResult>) -> Vec<Failure> {
    results.into_iter().map(Result::unwrap_err).collect()
}

#[test]
fn unusable_options_are_rejected_before_connecting() {
    let (text, networks) = (parse_set(Kind::Text, "a b"), parse_set(Kind::Cidr, "10.0.0.0/8"));
    let defaults = create_options;
    for (operation, list, options, expected) in [
        (Operation::Count, &text, defaults(), "union and intersect, not count"),
        (
            Operation::Union,
            &text,
            GroupOptions { pad_to: Some(5), ..defaults() },
            "pad_to does not apply",
        ),
        (
            Operation::Union,
            &text,
            GroupOptions { subdomains: true, ..defaults() },
            "subdomains needs",
        ),
        (Operation::Union, &text, GroupOptions { widest: Some(8), ..defaults() }, "widest is for"),
        (
            Operation::Union,
            &networks,
            GroupOptions { widest: Some(129), ..defaults() },
            "from 0 to 128",
        ),
        (
            Operation::Union,
            &text,
            GroupOptions { memory: Some(100), ..defaults() },
            "memory allows",
        ),
        (Operation::Intersect, &networks, defaults(), "cover each other"),
        (
            Operation::Intersect,
            &text,
            GroupOptions { with_counts: true, ..defaults() },
            "with_counts does not",
        ),
        (Operation::Intersect, &text, GroupOptions { pad_to: Some(1), ..defaults() }, "less than"),
    ] {
        let error = GroupJob::new(operation, list, options).err().unwrap();
        assert!(error.to_string().contains(expected), "{error}");
        assert_eq!(error.class(), ErrorClass::Input);
    }
    let error = GroupJob::with_previous(&text, &networks, defaults()).err();
    assert_eq!(error, Some(GroupError::PreviousSchema.into()));
    let spilling =
        GroupOptions { memory: Some(100), spill: Some(SpillContext::in_memory()), ..defaults() };
    let error = GroupJob::new(Operation::Union, &networks, spilling).err();
    assert!(matches!(error, Some(Error::Job(JobError::InsufficientMemory { .. }))));
    let failures = collect_failures(run_jobs(&create_jobs(&[text], None, &defaults())));
    assert_eq!(failures[0].error, GroupError::MemberCount { member_count: 1 }.into());
}

#[test]
fn every_member_names_the_one_that_disagrees_on_a_setting() {
    let (domains, text) = (parse_set(Kind::Domain, "a.example"), parse_set(Kind::Text, "a"));
    for (setting, operation, list, options) in [
        (Setting::Operation, Operation::Intersect, &domains, create_options()),
        (Setting::Option("kind"), Operation::Union, &text, create_options()),
        (
            Setting::Option("subdomains"),
            Operation::Union,
            &domains,
            GroupOptions { subdomains: true, ..create_options() },
        ),
        (
            Setting::Option("with_counts"),
            Operation::Union,
            &domains,
            GroupOptions { with_counts: true, ..create_options() },
        ),
    ] {
        let lists = [domains.clone(), domains.clone()];
        let mut jobs = create_jobs(&lists, None, &create_options());
        jobs.insert(1, GroupJob::new(operation, list, options).unwrap());
        for failure in collect_failures(run_jobs(&jobs)) {
            let Error::Group(GroupError::SettingMismatch { setting: found, values }) =
                &failure.error
            else {
                panic!("{failure}")
            };
            assert_eq!((*found, &values[1].1[..]), (setting, &["member-2".to_owned()][..]));
            assert_eq!(failure.report.disclosed, ["the settings of the run"]);
        }
    }
}

#[test]
fn members_with_different_rosters_do_not_run() {
    let lists = ["a", "b"].map(|entries| parse_set(Kind::Text, entries));
    let mut groups = Group::create_in_memory(2);
    let last = groups.remove(1).with_absent_names(vec!["west".to_owned()]);
    groups.push(last);
    for failure in
        collect_failures(run_jobs_over(&create_jobs(&lists, None, &create_options()), groups))
    {
        assert!(
            matches!(failure.error, Error::Group(GroupError::RosterMismatch { .. })),
            "{failure}"
        );
    }
}

#[test]
fn a_two_party_job_and_a_group_job_both_name_the_protocol() {
    let list = parse_set(Kind::Text, "a");
    let two_party_job = Job::new(Operation::Union, &list, Options::new(Recipient::Both)).unwrap();
    let group_job = GroupJob::new(Operation::Union, &list, create_options()).unwrap();
    let (mut first, second) = Channel::pair();
    let failures = std::thread::scope(|scope| {
        let peer = scope.spawn(|| group_job.run_over_channel(second).unwrap_err());
        [two_party_job.run(&mut first).unwrap_err(), peer.join().unwrap()]
    });
    assert!(
        failures.iter().all(|failure| failure.to_string().contains("disagree on protocol")),
        "{failures:?}"
    );
}

#[test]
fn every_member_names_the_one_that_dies_and_reports_what_was_opened() {
    let lists = deal_to_all_subsets(&generate_set(Kind::Domain, 30, 1), 3);
    let jobs = create_seeded_jobs(&lists);
    let message_count = count_messages(&jobs, 2, 0);
    for (last_index, is_released, opened_count) in
        [(1, false, 0), (message_count / 2, true, 0), (message_count - 3, true, 30)]
    {
        // Cancelling ends all of a member's channels at once, as the death of its process does.
        let token = Arc::new(std::sync::OnceLock::<veilset_channel::CancellationToken>::new());
        let cancelled = token.clone();
        let groups = create_intercepted_groups(3, 2, move |recipient, index, _| {
            if (recipient, index) == (0, last_index) {
                cancelled.get().unwrap().cancel();
            }
            InterceptAction::Deliver
        });
        token.set(groups[2].cancellation_token()).unwrap();
        for failure in &collect_failures(run_jobs_over(&jobs, groups))[..2] {
            assert!(failure.to_string().contains("member-3"), "{failure}");
            assert_eq!(failure.error.class(), ErrorClass::Network);
            assert_eq!(
                (failure.report.released, failure.report.opened_items),
                (is_released, Some(opened_count))
            );
            let is_partial = |text: &String| text.starts_with("a part of the union");
            assert_eq!(failure.report.disclosed.iter().any(is_partial), is_released);
        }
    }
}

#[test]
fn every_member_names_the_one_that_sends_a_malformed_message() {
    let lists = deal_to_all_subsets(&generate_set(Kind::Domain, 10, 2), 3);
    let jobs = create_seeded_jobs(&lists);
    // The settings, the nonce, a group element of the base OTs, and a message of the walk.
    for target in [0, 2, 3, count_messages(&jobs, 1, 0) / 2] {
        let groups = create_intercepted_groups(3, 1, move |recipient, index, message| {
            match (recipient, index) == (0, target) {
                true if target <= 3 => message.fill(0xff),
                true => message.push(0),
                false => {}
            }
            InterceptAction::Deliver
        });
        for failure in collect_failures(run_jobs_over(&jobs, groups)) {
            assert!(failure.to_string().contains("member-2"), "message {target}: {failure}");
        }
    }
}

#[test]
fn an_opener_that_tells_members_different_things_is_named() {
    let lists = deal_to_all_subsets(&generate_set(Kind::Md5, 10, 3), 3);
    let jobs = create_seeded_jobs(&lists);
    // The bins are the first 64 bytes that are opened. The flipped bit makes a dead one live.
    let mut is_changed = false;
    let groups = create_intercepted_groups(3, 0, move |recipient, _, message| {
        if recipient == 2
            && !is_changed
            && message.len() == 64
            && message.iter().filter(|&&byte| byte == 0).count() > 50
        {
            *message.iter_mut().find(|byte| **byte == 0).unwrap() = 1;
            is_changed = true;
        }
        InterceptAction::Deliver
    });
    for failure in &collect_failures(run_jobs_over(&jobs, groups))[1..] {
        assert!(failure.to_string().contains("member-1"), "{failure}");
        assert_eq!(failure.error.class(), ErrorClass::Peer);
    }

    let last_index = count_messages(&jobs, 0, 2) - 1;
    let groups = create_intercepted_groups(3, 0, move |recipient, index, message| {
        message[0] ^= u8::from((recipient, index) == (2, last_index));
        InterceptAction::Deliver
    });
    let failure = run_jobs_over(&jobs, groups).remove(2).unwrap_err();
    assert!(matches!(failure.error, Error::Group(GroupError::Equivocation { .. })), "{failure}");
}

/// A wrong share changes an opened value for all members alike, so only recomputing it shows that.
#[test]
fn wrong_shares_never_give_an_invalid_item_or_lose_one() {
    let mut causes = Vec::new();
    for (kind, entries) in [
        (Kind::Email, "someone.with.a.long.name@example.com a@b.example"),
        (Kind::Cidr, "128.0.0.0/2"),
    ] {
        let lists = deal_items(&parse_set(kind, entries), 2, |_| 0b10);
        let jobs = create_seeded_jobs(&lists);
        for target in 5..count_messages(&jobs, 1, 0) {
            let groups = create_intercepted_groups(2, 1, move |_, index, message| {
                if index == target {
                    let position = message.len() / 2 * usize::from(kind == Kind::Email);
                    message[position..].iter_mut().take(3).for_each(|byte| *byte ^= 0x83);
                }
                InterceptAction::Deliver
            });
            match run_jobs_over(&jobs, groups).remove(1) {
                Ok(outcome) => {
                    let all = outcome.all.load().unwrap().items;
                    assert!(all.iter().all(|item| kind.is_canonical(item)));
                    let both = all.union(&lists[1]);
                    assert!(all == if kind == Kind::Cidr { both.without_nested() } else { both });
                }
                Err(Failure {
                    error: Error::Group(GroupError::Inconsistent { cause, .. }),
                    ..
                }) => causes.push(cause),
                Err(failure) => assert_eq!(failure.error.class(), ErrorClass::Peer, "{failure}"),
            }
        }
    }
    for expected in
        [Inconsistency::EmptyNode, Inconsistency::SingletonTest, Inconsistency::Covering]
    {
        assert!(causes.contains(&expected), "{expected:?} is not in {causes:?}");
    }
}

#[test]
fn an_item_that_is_not_canonical_is_rejected_by_all() {
    for (operation, subdomains) in
        [(Operation::Union, false), (Operation::Union, true), (Operation::Intersect, false)]
    {
        let invalid = create_set(Kind::Domain, [b"\x1b[2J.example"]);
        let options = GroupOptions { subdomains, ..create_options() };
        let jobs = [(); 2].map(|()| GroupJob::new(operation, &invalid, options.clone()).unwrap());
        for failure in collect_failures(run_jobs(&jobs)) {
            let cause = Inconsistency::InvalidItem { kind: Kind::Domain };
            assert_eq!(
                failure.error,
                GroupError::Inconsistent { opener: "member-1".to_owned(), cause }.into()
            );
        }
    }
}

#[test]
fn a_union_that_outgrows_a_members_memory_ends_the_run() {
    for kind in [Kind::Ip, Kind::Url, Kind::Cidr] {
        let lists = deal_items(&generate_set(kind, 2500, 4), 2, |_| 0b01);
        let mut jobs = create_jobs(&lists[..1], None, &create_options());
        jobs.extend(create_jobs(
            &lists[1..],
            None,
            &GroupOptions { memory: Some(1 << 16), ..create_options() },
        ));
        let failures = collect_failures(run_jobs(&jobs));
        assert!(failures[0].to_string().contains("member-2"), "{}", failures[0]);
        assert_eq!(failures[1].error, GroupError::MemoryExceeded { limit_bytes: 1 << 16 }.into());
    }
}
