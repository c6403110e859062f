//! Small groups, for the targets that simulate a faulty member.

use std::time::Duration;

use veilset::Operation;
use veilset::channel::InterceptAction;
use veilset::channel::group::Group;
use veilset::multiparty::{GroupJob, GroupOptions};
use veilset_lists::{ItemSet, Kind};

use crate::peer::{corrupt_bytes, create_set, select_choice};

/// Each member sends each other one its settings, its parameters and its nonce.
pub const HANDSHAKE_MESSAGES: usize = 3;

/// Members that were told different things may wait for each other, which `--deadline` bounds.
const DEADLINE: Duration = Duration::from_secs(3);

/// A change to the messages from one member.
pub struct Fault {
    /// The member's index, modulo the number of members.
    pub sender: u8,
    /// One bit for each member that receives the original messages.
    pub spared_recipients: u8,
    /// The indices of the changed messages on each channel.
    pub message_indices: std::ops::RangeInclusive<usize>,
    /// The index of the message at which a channel disconnects.
    pub disconnect_index: usize,
    pub length_change: i8,
    pub offset: u16,
    pub mask: Vec<u8>,
}

/// Runs the group that `kind` and `flags` select. Asserts that each member gets a printable error,
/// or valid items that are consistent with its own list.
pub fn run_group([kind, flags]: [u8; 2], fault: Fault) {
    let kinds = [Kind::Md5, Kind::Ip, Kind::Domain, Kind::Cidr, Kind::Text];
    let (kind, has_flag) = (select_choice(&kinds, kind), |bit: u8| flags >> bit & 1 == 1);
    let member_count = 2 + usize::from(has_flag(0));
    let operation = if has_flag(1) { Operation::Intersect } else { Operation::Union };
    let options = GroupOptions {
        subdomains: kind == Kind::Domain && has_flag(2),
        with_counts: has_flag(3),
        threads: 1.try_into().ok(),
        memory: Some(64 << 20),
        ..GroupOptions::default()
    };
    let lists = Vec::from_iter((0..member_count).map(|index| create_set(kind, index..index + 4)));
    let previous = create_set(kind, 3..8);
    let jobs = lists.iter().map(|list| match operation {
        Operation::Union if has_flag(4) => {
            GroupJob::with_previous(list, &previous, options.clone())
        }
        _ => GroupJob::new(operation, list, options.clone()),
    });
    let Ok(jobs) = jobs.collect::<Result<Vec<_>, _>>() else { return };

    std::thread::scope(|scope| {
        for ((job, list), mut group) in jobs.iter().zip(&lists).zip(connect(member_count, fault)) {
            group.cancellation_token().set_deadline(DEADLINE).unwrap();
            scope.spawn(move || match job.run(&mut group) {
                Ok(outcome) => check_result(operation, list, &outcome.all.load().unwrap().items),
                Err(failure) => assert!(!failure.to_string().contains(char::is_control)),
            });
        }
    });
}

fn connect(member_count: usize, fault: Fault) -> Vec<Group> {
    let mut sent_counts = vec![0; member_count];
    Group::create_in_memory_with_interceptor(member_count, move |sender, recipient, message| {
        if sender.0 != usize::from(fault.sender) % member_count {
            return InterceptAction::Deliver;
        }
        let index = sent_counts[recipient.0];
        sent_counts[recipient.0] += 1;
        if index == fault.disconnect_index {
            return InterceptAction::Disconnect;
        }
        if fault.message_indices.contains(&index) && fault.spared_recipients >> recipient.0 & 1 == 0
        {
            message.resize(message.len().saturating_add_signed(fault.length_change.into()), 0);
            corrupt_bytes(message, fault.offset.into(), &fault.mask);
        }
        InterceptAction::Deliver
    })
}

fn check_result(operation: Operation, own: &ItemSet, result: &ItemSet) {
    assert!(result.iter().all(|item| result.schema().is_canonical(item)));
    match (operation, own.kind()) {
        (Operation::Intersect, _) => assert!(result.difference(own).is_empty()),
        (_, Kind::Cidr) => assert!(result.union(own).without_nested() == *result),
        (_, Kind::Domain) => {
            assert!(result.union(own).without_subdomains() == result.without_subdomains());
        }
        _ => assert!(own.difference(result).is_empty()),
    }
}
