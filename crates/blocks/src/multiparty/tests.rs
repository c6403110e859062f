use std::sync::{Arc, Mutex};

use veilset_channel::InterceptAction;
use veilset_channel::group::Group;

use super::*;
use crate::{Block, Prg, Result, bits};

/// Runs `run` with each member's index, and checks that all saw the same opened values.
fn run_members<T: Send>(
    groups: Vec<Group>,
    run: impl Fn(&mut Member, usize) -> Result<T> + Sync,
) -> Vec<T> {
    let run_member = |mut group: Group| {
        let index = group.own_id().0;
        let channels = group.channels_mut().map(|(_, channel)| channel);
        let mut member = Member::new(index, channels, &[7; 32]).unwrap();
        let output = run(&mut member, index).unwrap();
        member.check_echoes().unwrap();
        output
    };
    std::thread::scope(|scope| {
        let threads =
            Vec::from_iter(groups.into_iter().map(|group| scope.spawn(|| run_member(group))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Words in which one bit in eight is set.
fn generate_sparse_words(seed: usize, word_count: usize) -> Vec<u64> {
    let words = Prg::from_key(seed as Block).random_values::<[u64; 3]>(word_count);
    words.iter().map(|[a, b, c]| a & b & c).collect()
}

#[test]
fn or_matches_plain_or_in_trees_of_every_shape() {
    for member_count in 2..=8 {
        let opened = run_members(Group::create_in_memory(member_count), |member, index| {
            let mut words = generate_sparse_words(index, 50);
            member.open_or(&mut words).map(|()| words)
        });
        let expected = (0..member_count).fold(vec![0; 50], |sum, index| {
            sum.iter().zip(generate_sparse_words(index, 50)).map(|(a, b)| a | b).collect()
        });
        assert!(opened.iter().all(|words| *words == expected), "{member_count} members");
    }
}

#[test]
fn or_holds_across_the_extension_both_lpn_sets_and_several_batches() {
    let word_counts = [0, 100, 6000, 10, 140_000, 3];
    let opened = run_members(Group::create_in_memory(3), |member, index| {
        let mut inputs = word_counts.map(|word_count| generate_sparse_words(index, word_count));
        inputs.iter_mut().try_for_each(|words| member.open_or(words)).map(|()| inputs)
    });
    let expected = word_counts.map(|word_count| {
        let [a, b, c] = [0, 1, 2].map(|index| generate_sparse_words(index, word_count));
        Vec::from_iter((0..word_count).map(|index| a[index] | b[index] | c[index]))
    });
    assert!(opened.iter().all(|words| *words == expected));
}

#[test]
fn selection_opens_the_row_of_the_first_holder() {
    for member_count in 2..=7 {
        // Row r is held by the members whose bit is set in r, and has 1 to 3 cells.
        let cells = Vec::from_iter((0..1 << member_count).flat_map(|row| {
            (0..=row % 3).map(move |cell| Cell { row, bit_count: 128 - (row * 5 + cell) % 128 })
        }));
        let create_rows = |index: usize| {
            let random = Prg::from_key(index as Block).random_values::<Block>(cells.len());
            Vec::from_iter(cells.iter().zip(&*random).map(|(cell, value)| {
                let is_held = Block::from(cell.row >> index & 1);
                PackedBits::truncate_field(value | 1, cell.bit_count) * is_held
            }))
        };
        let opened = run_members(Group::create_in_memory(member_count), |member, index| {
            let mut values = create_rows(index);
            member.open_selection(&cells, &mut values).map(|()| values)
        });
        let inputs = Vec::from_iter((0..member_count).map(create_rows));
        let expected = Vec::from_iter(cells.iter().enumerate().map(|(index, cell)| {
            inputs.get(cell.row.trailing_zeros() as usize).map_or(0, |rows| rows[index])
        }));
        assert!(opened.iter().all(|values| *values == expected), "{member_count} members");
    }
}

#[test]
fn unanimous_rows_open_unless_their_group_has_a_disagreement() {
    const GROUP_COUNT: usize = 8;
    for (member_count, bit_count) in [(2, 54), (4, 114), (5, 65)] {
        let random = Prg::from_key(1).random_values::<Block>(128 * GROUP_COUNT - 3);
        let values = Vec::from_iter(
            random.iter().map(|value| PackedBits::truncate_field(value | 1, bit_count)),
        );
        let create_row = |index: usize, row: usize| {
            let holders = if row < 2 * GROUP_COUNT {
                usize::MAX
            } else {
                1 + row % ((1 << member_count) - 1)
            };
            let differs = match row {
                // One holder differs; every second one does; and two rows of a group differ alike.
                1 => index == member_count - 1,
                2 => index % 2 == 1,
                3 | 11 => index == 0,
                _ => false,
            };
            (values[row] ^ Block::from(differs) << (bit_count - 1))
                * (holders >> index & 1) as Block
        };
        let outputs = run_members(Group::create_in_memory(member_count), |member, index| {
            let mut rows = Vec::from_iter((0..values.len()).map(|row| create_row(index, row)));
            let groups =
                member.open_unanimous_rows(&mut rows, bit_count, |row| row == 5 && index < 2)?;
            Ok((groups, rows))
        });
        let expected_groups = [true, false, false, false, true, false, true, true];
        let is_opened = expected_groups.iter().cycle();
        let expected_rows =
            values.iter().zip(is_opened).map(|(value, &is_opened)| value * Block::from(is_opened));
        let expected = (expected_groups.to_vec(), Vec::from_iter(expected_rows));
        assert!(outputs.iter().all(|output| *output == expected), "{member_count} members");
    }
}

#[test]
fn sums_match_plain_sums() {
    for member_count in [2, 3, 5] {
        let opened = run_members(Group::create_in_memory(member_count), |member, index| {
            let mut values = [0, 1, index as u8];
            member.open_sums(&mut values).map(|()| values.map(usize::from))
        });
        let expected = [0, member_count, (0..member_count).sum()];
        assert_eq!(opened, vec![expected; member_count]);
    }
}

#[test]
fn digests_are_equal_only_if_all_their_bits_are() {
    let flip_bit =
        |index: usize| std::array::from_fn(|byte| u8::from(byte == index / 8) << (index % 8));
    let digests = [[0; 32], flip_bit(0), [0; 32], flip_bit(255), flip_bit(0)];
    let outputs = run_members(Group::create_in_memory(digests.len()), |member, index| {
        member.compare_digests(&digests[index])
    });
    assert_eq!(outputs, [[2, 4, 2, 3, 4]; 5]);
}

#[test]
fn common_digests_are_those_that_every_member_holds() {
    let digests = Prg::from_key(1).random_values::<Block>(400);
    let ranges = [0..300, 100..400, 50..250, 120..301];
    let digest_counts = ranges.clone().map(|range| range.len());
    let outputs = run_members(Group::create_in_memory(4), |member, index| {
        member.find_common_digests(&digests[ranges[index].clone()], &digest_counts)
    });
    assert!(bits::iter_ones(outputs[OPENER].as_ref().unwrap(), 300).eq(120..250));
    assert!(outputs[1..].iter().all(Option::is_none));
}

/// In a DC-net or veto OR, the messages of the other members sum to zero if a holder is alone.
#[test]
fn messages_to_a_holder_are_balanced_whether_or_not_it_is_alone() {
    const WORD_COUNT: usize = 999;
    for others in [0, u64::MAX] {
        let messages = Arc::new(Mutex::new(Vec::new()));
        let recorded = messages.clone();
        let groups = Group::create_in_memory_with_interceptor(3, move |_, recipient, message| {
            if recipient.0 == OPENER && message.len() == 8 * WORD_COUNT {
                recorded.lock().unwrap().push(message.clone());
            }
            InterceptAction::Deliver
        });
        run_members(groups, |member, index| {
            member.open_or(&mut [if index == OPENER { u64::MAX } else { others }; WORD_COUNT])
        });
        let mut messages = messages.lock().unwrap().clone();
        assert_eq!(messages.len(), 2);
        messages.push(messages[0].iter().zip(&messages[1]).map(|(a, b)| a ^ b).collect());
        for message in messages {
            let one_count: u32 = message.iter().map(|byte| byte.count_ones()).sum();
            assert!(one_count.abs_diff(32 * WORD_COUNT as u32) < 1000, "{one_count} ones");
        }
    }
}

#[test]
fn packed_fields_of_every_width_read_back() {
    let values = Prg::from_key(1).random_values::<Block>(129);
    let (mut packed, mut offset) = (PackedBits::zeroed(128 * 129 / 2), 0);
    for (width, &value) in (0..).zip(&*values) {
        packed.or_field(offset, PackedBits::truncate_field(value, width));
        offset += width as usize;
    }
    for (width, &value) in (0..).zip(&*values) {
        let offset = (0..width as usize).sum();
        let get_bit = |index| bits::get_bit(packed.as_words(), offset + index as usize);
        assert!((0..width).all(|index| get_bit(index) == (value >> index & 1 == 1)));
        assert_eq!(packed.get_field(offset, width), PackedBits::truncate_field(value, width));
    }
}
