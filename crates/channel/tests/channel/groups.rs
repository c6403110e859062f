//! Groups: in memory, through a relay, and through a listening member.

use std::net::SocketAddr;
use std::thread;

use veilset_channel::group::{Group, GroupConfig, GroupFile, PartyId};
use veilset_channel::{
    ConnectionEvent, ConnectionOptions, Error, ErrorCategory, Identity, InterceptAction,
    LinkProfile, Listener, MemberFault, RelayFailure,
};

use crate::support::*;

/// Identities in the order of their IDs.
fn generate_identities(count: usize) -> Vec<Identity> {
    let mut identities = Vec::from_iter((0..count).map(|_| Identity::generate().unwrap()));
    identities.sort_by_cached_key(Identity::public_key);
    identities
}

/// A group file that names the members `{prefix}-1`, `{prefix}-2` and so on.
fn create_group_file(identities: &[Identity], prefix: &str) -> GroupFile {
    let names = (1..).map(|number| format!("{prefix}-{number}"));
    GroupFile::new(names.zip(identities.iter().map(Identity::public_key))).unwrap()
}

fn create_configs(identities: &[Identity], min_members: Option<usize>) -> Vec<GroupConfig> {
    let file = create_group_file(identities, "member");
    let create_config = |identity| GroupConfig::new(file.clone(), identity, min_members).unwrap();
    identities.iter().cloned().map(create_config).collect()
}

/// Connects one member through each of `addresses`.
fn connect_members(addresses: &[SocketAddr], options: fn() -> ConnectionOptions) -> Vec<Group> {
    let configs = create_configs(&generate_identities(addresses.len()), None);
    run_concurrently(configs.iter().zip(addresses), |(config, address)| {
        config.connect(address, &options()).unwrap()
    })
}

/// Connects a group whose first member listens.
fn connect_to_listening_member(member_count: usize) -> Vec<Group> {
    let listener = Listener::reserve(LOOPBACK).unwrap();
    let address = listener.local_addr();
    let listeners = [Some(listener)].into_iter().chain(std::iter::repeat_with(|| None));
    let configs = create_configs(&generate_identities(member_count), None);
    run_concurrently(configs.iter().zip(listeners), |(config, listener)| match listener {
        Some(listener) => config.listen(listener, &create_options()).unwrap(),
        None => config.connect(address, &create_options()).unwrap(),
    })
}

/// Joins through the shared relay, with a wait of a little over a second.
fn connect_briefly(config: &GroupConfig) -> (Result<Group, Error>, Vec<ConnectionEvent>) {
    let wait_timeout = 3 * SECOND / 2;
    let (options, events) = record_events(ConnectionOptions { wait_timeout, ..create_options() });
    (config.connect(*SHARED_RELAY, &options), events.try_iter().collect())
}

/// Checks that each pair has its own channel, and that the meter sums them.
fn assert_all_pairs_exchange(groups: Vec<Group>) {
    run_concurrently(groups, |mut group| {
        let (own_id, peer_count) = (group.own_id(), group.member_count() as u64 - 1);
        group.start_phase("exchange");
        for (peer_id, channel) in group.channels_mut() {
            channel.send(&[own_id.0 as u64, peer_id.0 as u64]).unwrap();
        }
        for peer_id in group.peer_ids() {
            let message = group.channel_mut(peer_id).recv_value();
            assert_eq!(message, Ok([peer_id.0 as u64, own_id.0 as u64]));
        }
        group.shutdown().unwrap();
        let meter = group.meter();
        assert_eq!((meter.bytes_sent, meter.messages_received), (20 * peer_count, peer_count));
        assert_eq!((meter.rounds, meter.phases.len()), (1, 1));
    });
}

/// Has each member wait for a message from the next, and returns the errors' messages.
fn collect_errors(groups: Vec<Group>) -> Vec<String> {
    run_concurrently(groups, |mut group| {
        let next_id = PartyId((group.own_id().0 + 1) % group.member_count());
        let error = group.channel_mut(next_id).recv_value::<u8>().unwrap_err();
        assert_eq!(error.category(), ErrorCategory::Network);
        error.to_string()
    })
}

fn assert_all_name(messages: &[String], name: &str) {
    let prefix = format!("member {name}");
    assert!(messages.iter().all(|message| message.starts_with(&prefix)), "{messages:?}");
}

#[test]
fn every_pair_has_its_own_channel() {
    assert_all_pairs_exchange(Group::create_in_memory(4));
    assert_all_pairs_exchange(connect_members(&[*SHARED_RELAY; 32], create_options));
    assert_all_pairs_exchange(connect_to_listening_member(2));
    assert_all_pairs_exchange(connect_to_listening_member(4));
}

#[test]
fn full_window_of_one_peer_does_not_block_the_others() {
    let mut groups = connect_members(&[*SHARED_RELAY; 9], create_options);
    let message = generate_pattern(20 << 20);
    groups[0].channel_mut(PartyId(1)).send(&message).unwrap();
    // A second stream through the same two connections overtakes the first.
    for (sender, recipient) in [(0, 2), (2, 1)] {
        groups[sender].channel_mut(PartyId(recipient)).send(&message).unwrap();
        let channel = groups[recipient].channel_mut(PartyId(sender));
        assert!(channel.recv_vec::<u8>(message.len()).unwrap() == message);
    }
    // The second stream, and a window of 8 MiB of the first.
    assert!(groups[1].meter().wire_bytes_received < 29 << 20);
    assert!(groups[1].channel_mut(PartyId(0)).recv_vec::<u8>(message.len()).unwrap() == message);
}

#[test]
fn relay_applies_back_pressure_for_a_slow_member() {
    let emulator = "400mbit".parse::<LinkProfile>().unwrap().start_emulator(*SHARED_RELAY).unwrap();
    let addresses = [emulator.local_addr(), *SHARED_RELAY, *SHARED_RELAY];
    let message = generate_pattern(16 << 20);
    run_concurrently(connect_members(&addresses, create_options), |mut group| {
        if group.own_id() == PartyId(0) {
            for (_, channel) in group.channels_mut() {
                assert!(channel.recv_vec::<u8>(message.len()).unwrap() == message);
            }
        } else {
            group.channel_mut(PartyId(0)).send(&message).unwrap();
        }
        group.shutdown().unwrap();
    });
}

#[test]
fn listening_member_forwards_until_the_others_finish() {
    let mut groups = connect_to_listening_member(3);
    let mut host = groups.remove(0);
    let host_thread = thread::spawn(move || host.shutdown());
    for group in &mut groups {
        assert!(group.channel_mut(PartyId(0)).recv_value::<u8>().is_err());
    }
    thread::sleep(SECOND / 10);
    groups[0].channel_mut(PartyId(2)).send_value(&7u8).unwrap();
    assert_eq!(groups[1].channel_mut(PartyId(1)).recv_value(), Ok(7u8));
    assert!(!host_thread.is_finished());
    run_concurrently(groups, |mut group| group.shutdown().unwrap());
    host_thread.join().unwrap().unwrap();
}

#[test]
fn absent_member_is_named_in_events_and_errors() {
    let configs = create_configs(&generate_identities(3), None);
    for (result, events) in run_concurrently(&configs[..2], connect_briefly) {
        assert_fails!(result, Error::MembersAbsent { .. }, "member member-3 did not join");
        let [ConnectionEvent::WaitingForMembers { awaited_names, .. }] = &events[..] else {
            panic!("unexpected events {events:?}");
        };
        assert_eq!(awaited_names, &["member-3"]);
    }
}

#[test]
fn run_starts_after_the_wait_if_every_present_member_accepts_the_roster() {
    run_concurrently([Some(3), None], |last_min_members| {
        let identities = generate_identities(4);
        let mut configs = create_configs(&identities, Some(2));
        configs[3] = create_configs(&identities, last_min_members).remove(3);
        configs.remove(1);
        let results = run_concurrently(&configs, |config| match config.own_name() {
            // Outlasts the others, so that they never find themselves alone.
            "member-4" => {
                let options = ConnectionOptions { wait_timeout: 2 * SECOND, ..create_options() };
                config.connect(*SHARED_RELAY, &options)
            }
            _ => connect_briefly(config).0,
        });
        if last_min_members.is_none() {
            for result in results {
                assert_fails!(result, Error::MembersAbsent { .. }, "member-2 did not join");
            }
            return;
        }
        let groups = Vec::from_iter(results.into_iter().map(Result::unwrap));
        for group in &groups {
            assert_eq!(group.member_names(), ["member-1", "member-3", "member-4"]);
            assert_eq!(group.absent_names(), ["member-2"]);
        }
        assert_all_pairs_exchange(groups);
    });
}

#[test]
fn member_with_other_keys_in_its_group_file_is_named() {
    let identities = generate_identities(4);
    let mut configs = create_configs(&identities[..3], None);
    configs[2] = create_configs(&identities, None).remove(2);
    let results = run_concurrently(&configs, connect_briefly);
    let mismatch = ConnectionEvent::GroupFileMismatch { name: "member-3".into() };
    assert_eq!(results[0].1.iter().filter(|&event| *event == mismatch).count(), 1);
    let errors = results.into_iter().map(|(result, _)| result.unwrap_err());
    for (error, names) in errors.zip(["r member-3", "r member-3", "s member-1, member-2"]) {
        let expected = format!("{names} connected with a different group file");
        assert!(error.to_string().ends_with(&expected), "{error}");
        assert_eq!(error.category(), ErrorCategory::Peer);
    }
}

#[test]
fn member_whose_new_key_the_others_lack_is_pointed_to_the_group_file() {
    let mut identities = generate_identities(4);
    let mut configs = create_configs(&identities[..3], None);
    identities.remove(2);
    configs[2] = create_configs(&identities, None).remove(2);
    let errors = run_concurrently(&configs, |config| connect_briefly(config).0.unwrap_err());
    let has_hint = errors.iter().map(|error| error.to_string().contains("different group file"));
    assert_eq!(Vec::from_iter(has_hint), [false, false, true], "{errors:?}");
}

#[test]
fn member_with_other_names_in_its_group_file_is_named() {
    let identities = generate_identities(3);
    let mut configs = create_configs(&identities, None);
    configs[1] =
        GroupConfig::new(create_group_file(&identities, "x"), identities[1].clone(), None).unwrap();
    let errors = run_concurrently(&configs, |config| {
        config.connect(*SHARED_RELAY, &create_options()).unwrap_err()
    });
    let expected = [&["member-2"][..], &["x-1", "x-3"], &["member-2"]].map(|names| {
        Error::RosterMismatch { names: names.iter().map(|&name| name.into()).collect() }
    });
    assert_eq!(errors, expected);
}

#[test]
fn newer_connection_of_a_member_replaces_the_older() {
    let configs = create_configs(&generate_identities(2), None);
    let connect = |config: &GroupConfig| config.connect(*SHARED_RELAY, &create_options());
    thread::scope(|scope| {
        let (sender, results) = std::sync::mpsc::channel();
        for (config, sender) in [(&configs[0], sender.clone()), (&configs[0], sender)] {
            scope.spawn(move || sender.send(connect(config)).unwrap());
        }
        assert_fails!(
            results.recv().unwrap(),
            Error::Relay { failure: RelayFailure::Replaced, .. }
        );
        let second = connect(&configs[1]).unwrap();
        assert_all_pairs_exchange(vec![results.recv().unwrap().unwrap(), second]);
    });
}

#[test]
fn member_that_dies_or_stops_is_named_by_every_other() {
    let connect_in_memory = || Group::create_in_memory(4);
    let connect_to_relay = || connect_members(&[*SHARED_RELAY; 4], create_options);
    let connect_to_member = || connect_to_listening_member(4);
    for connect in [&connect_in_memory as &dyn Fn() -> _, &connect_to_relay, &connect_to_member] {
        for (index, is_killed) in [(0, true), (0, false), (2, true), (2, false)] {
            let mut groups = connect();
            let failed = groups.remove(index);
            if is_killed {
                failed.cancellation_token().cancel();
            }
            let failed_thread = thread::spawn(move || drop(failed));
            assert_all_name(&collect_errors(groups), &format!("member-{}", index + 1));
            failed_thread.join().unwrap();
        }
    }
}

#[test]
fn silent_member_is_named_even_while_the_relay_is_blocked_on_it() {
    let forwarder = TcpForwarder::default();
    let addresses = [*SHARED_RELAY, *SHARED_RELAY, forwarder.start(*SHARED_RELAY)];
    let mut groups = connect_members(&addresses, create_short_timeout_options);
    forwarder.inject_fault(Fault::Stall);
    groups[0].channel_mut(PartyId(2)).send(&vec![0u8; 30 << 20]).unwrap();
    let _silent = groups.pop();
    assert_all_name(&collect_errors(groups), "member-3");
}

#[test]
fn failure_reaches_a_member_that_waits_for_a_healthy_peer() {
    let mut groups = connect_members(&[*SHARED_RELAY; 3], create_options);
    groups.pop();
    let error = groups[0].channel_mut(PartyId(1)).recv_value::<u8>().unwrap_err();
    assert_all_name(&[error.to_string()], "member-3");
}

#[test]
fn abort_delivers_queued_messages_and_then_names_the_culprit() {
    for mut groups in
        [Group::create_in_memory(3), connect_members(&[*SHARED_RELAY; 3], create_options)]
    {
        groups[0].broadcast(b"settings").unwrap();
        groups[0].abort(PartyId(2), MemberFault::SettingsMismatch);
        let channel = groups[1].channel_mut(PartyId(0));
        assert_eq!(channel.recv_at_most(9).unwrap(), b"settings");
        let message = channel.recv_at_most(9).unwrap_err().to_string();
        assert_eq!(message, "member member-3 uses different settings, as member member-1 reported");
    }
}

#[test]
fn member_that_observes_a_failure_names_the_culprit_to_the_others() {
    let mut groups = Group::create_in_memory_with_interceptor(3, |sender, _, message| {
        message.truncate(if sender == PartyId(2) { 1 } else { 4 });
        InterceptAction::Deliver
    });
    groups[2].channel_mut(PartyId(1)).send_value(&7u32).unwrap();
    let mut observer = groups.remove(1);
    let error = observer.channel_mut(PartyId(2)).recv_value::<u32>().unwrap_err();
    assert!(matches!(&error, Error::Member { name, .. } if name == "member-3"));
    drop(observer);
    let reported = groups[0].channel_mut(PartyId(1)).recv_value::<u32>().unwrap_err();
    let (reporter, member) = ("member-2".into(), "member-3".into());
    assert_eq!(
        reported,
        Error::Aborted { reporter, member, fault: MemberFault::ProtocolViolation }
    );
    assert_eq!([error.category(), reported.category()], [ErrorCategory::Peer; 2]);
}
