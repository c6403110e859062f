//! What the slots, shares and messages of a test show, which no result does.

use std::collections::HashSet;
use std::sync::mpsc;

use veilset_blocks::hashing::EMPTY;
use veilset_blocks::{Block, OptimizationGoal, Party, Prg, bits};
use veilset_channel::{Channel, InterceptAction};

use super::Protocol;
use super::descriptor::{MembershipBits, MembershipInput, OutputKind, Revealed, SlotOrder};
use crate::types::{Role, Sizes};

/// The sender's digest in each slot. The public seed is fixed, and with it every bin and bucket.
fn list_slot_items(protocol: Protocol, digests: &[Block], revealed: Revealed) -> Vec<u32> {
    let sizes = Sizes { sender: digests.len(), receiver: 1 };
    let run = |mut channel: Channel, role, digests| {
        let party = &mut Party::new(&mut channel, [0; 32], OptimizationGoal::Time).unwrap();
        let input = MembershipInput { digests, points: None, sizes, order: SlotOrder::Shuffled };
        let bits = protocol.test_membership(party, role, &input).unwrap();
        let items = match (protocol.output_kind(), role) {
            (OutputKind::Pads(keying), Role::Sender) => {
                (keying.run_sender)(party, sizes, revealed, &bits, &bits.shares)
                    .unwrap()
                    .item_indices
            }
            (OutputKind::Pads(keying), Role::Receiver) => {
                (keying.run_receiver)(party, sizes, revealed, &bits)
                    .map(|_| bits.item_indices)
                    .unwrap()
            }
            _ => bits.item_indices,
        };
        items.iter().copied().filter(|&item| item != EMPTY).collect()
    };
    let (first, second) = Channel::pair();
    std::thread::scope(|scope| {
        scope.spawn(|| run(second, Role::Receiver, &[1]));
        run(first, Role::Sender, digests)
    })
}

/// In bin order, a slot would show which of its bins an item took, and so hint at the other items.
#[test]
fn the_order_is_the_senders_secret_and_no_public_hash() {
    let digests = Prg::from_key(1).random_values(100);
    for protocol in iter_membership_protocols() {
        let [first, second] =
            [(); 2].map(|()| list_slot_items(protocol, &digests, Revealed::Items));
        let unmoved = first.iter().zip(&second).filter(|(a, b)| a == b).count();
        assert!(first.len() == 100 && unmoved < 15, "{protocol}");
    }
}

#[test]
fn the_count_of_ecrg_is_not_one_for_each_bucket() {
    // There are two buckets, and a digest's top bit picks one.
    let digests = Prg::from_key(2).random_values::<Block>(33_000);
    let slots = list_slot_items("ecrg".parse().unwrap(), &digests, Revealed::Count);
    let upper = slots[..1000].iter().filter(|&&item| digests[item as usize] >> 127 == 1);
    assert!((380..620).contains(&upper.count()));
}

/// Both sides' bits and all messages, for 200 members, under one public seed.
fn record_transcript(protocol: Protocol, runs: usize) -> ([MembershipBits; 2], Vec<Vec<u8>>) {
    let (digests, sizes) =
        (Prg::from_key(3).random_values(200), Sizes { sender: 200, receiver: 200 });
    let input =
        &MembershipInput { digests: &digests, points: None, sizes, order: SlotOrder::Shuffled };
    let run = |mut channel: Channel, role| {
        let party = &mut Party::new(&mut channel, [0; 32], OptimizationGoal::Time).unwrap();
        party.run_count = runs;
        protocol.test_membership(party, role, input).unwrap()
    };
    let (log, messages) = mpsc::channel();
    let (first, second) = Channel::pair_with_interceptor(move |_, message| {
        log.send(message.clone()).unwrap();
        InterceptAction::Deliver
    });
    let bits = std::thread::scope(|scope| {
        let receiver = scope.spawn(|| run(second, Role::Receiver));
        [run(first, Role::Sender), receiver.join().unwrap()]
    });
    (bits, messages.try_iter().collect())
}

fn iter_membership_protocols() -> impl Iterator<Item = Protocol> {
    Protocol::all()
        .filter(|protocol| !matches!(protocol.output_kind(), OutputKind::Intersection(_)))
}

/// What came twice would be a public function of the items, such as a hash without its exponent.
#[test]
fn every_message_is_under_a_fresh_secret() {
    for protocol in iter_membership_protocols() {
        let [first, second] = [(); 2].map(|()| record_transcript(protocol, 1).1);
        let [first, second] = [&first, &second].map(|messages| {
            let pieces = messages.iter().flat_map(|message| message.as_chunks::<16>().0);
            // The end of a message may be a few bits and zeros.
            pieces.filter(|piece| piece[8..] != [0; 8]).collect::<HashSet<_>>()
        });
        assert!(first.is_disjoint(&second), "{protocol}");
    }
}

#[test]
fn the_receivers_shares_of_members_are_coin_flips() {
    for protocol in iter_membership_protocols().filter(|protocol| protocol.is_all_or_nothing()) {
        let ([sender, receiver], _) = record_transcript(protocol, 1);
        let full = (0..sender.slot_count).filter(|&slot| sender.item_indices[slot] != EMPTY);
        let ones = full.filter(|&slot| bits::get_bit(&receiver.shares, slot)).count();
        assert!((55..145).contains(&ones), "{protocol}");
    }
}

#[test]
fn runs_that_share_the_failure_budget_send_longer_values() {
    for protocol in iter_membership_protocols() {
        let [one, many] =
            [1, 1 << 16].map(|runs| record_transcript(protocol, runs).1.concat().len());
        assert!(one < many, "{protocol}");
    }
}
