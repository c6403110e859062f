//! Covering: is the sender's network or domain inside one of the receiver's?
//!
//! The receiver's keys are disjoint, so at most one of them is a prefix of a sender's entry, and at
//! most one is in a node of the sender's [trie](crate::prefix_trie). An OPPRF maps each prefix to a
//! pseudonym of its node, and the membership test runs on the pseudonyms. Against a server's table
//! or a far longer list, it runs on the prefixes themselves. Each shared bit is then XORed into the
//! range of entries that it stands for.

use veilset_blocks::permute::bits::{run_helper, run_programmer};
use veilset_blocks::permute::{WaksmanNetwork, gather};
use veilset_blocks::{Block, Buffer, Party, bits};

use crate::context::ExecutionContext;
use crate::error::Result;
use crate::input::LocalInput;
use crate::policy;
use crate::prefix_trie::{PrefixTrie, RowRange};
use crate::prefixes::CoveringShape;
use crate::protocol::descriptor::{MembershipBits, MembershipInput, SlotOrder};
use crate::records::{self, RecordShape};

/// Tests which of the sender's items or records the receiver has, or covers if entries cover.
pub fn test_items(
    context: &mut ExecutionContext,
    input: &LocalInput,
    order: SlotOrder,
) -> Result<MembershipBits> {
    let bits = test_keys(context, input, order)?;
    let Some(shape) = RecordShape::new(&context.run.parties.sender) else { return Ok(bits) };
    policy::count_shared_keys(context, &bits)?;
    let local = context.records.filter(|_| context.run.is_sender());
    records::gather_records(&mut context.party, shape, local, &bits)
}

fn test_keys(
    context: &mut ExecutionContext,
    input: &LocalInput,
    order: SlotOrder,
) -> Result<MembershipBits> {
    if let Some(shape) = CoveringShape::new(context.run.spec, &context.run.parties) {
        return test_covering(context, shape, input, order);
    }
    if let Some(bits) = context.serve_table()? {
        return Ok(bits);
    }
    let digests = context.compute_padded_digests(&input.items);
    context.test_digests(&context.run.create_test_input(&digests, order))
}

fn test_covering(
    context: &mut ExecutionContext,
    shape: CoveringShape,
    input: &LocalInput,
    order: SlotOrder,
) -> Result<MembershipBits> {
    context.start_phase("hash");
    let (key, sizes) =
        (context.party.derive_public_cipher("prefix digest"), shape.get_test_sizes());
    let test_digests = |context: &mut ExecutionContext, digests: Buffer<Block>| {
        let input =
            MembershipInput { digests: &digests, points: None, sizes, order: SlotOrder::Any };
        context.test_digests(&input)
    };
    if context.run.is_sender() {
        let random_digests = context.party.rng.random_values(shape.get_key_counts().sender);
        let mut trie = PrefixTrie::new(shape.get_row_count(), random_digests);
        for level in (0..shape.get_level_count()).rev() {
            let prefixes = shape.get_prefixes(input, level);
            let digests = context.run.compute_keyed_digests(&key, &prefixes.items);
            trie.add_level(level, &digests, &prefixes.is_valid);
        }
        let (digests, ranges) = match shape.get_pseudonym_shape() {
            Some(mapping) => {
                context.start_phase("pseudonyms");
                let digests =
                    mapping.program(&mut context.party, trie.digests, &trie.cell_nodes)?;
                (digests, trie.node_ranges)
            }
            None => (trie.digests, Buffer::gather(&trie.node_ranges, &trie.cell_nodes)),
        };
        let bits = test_digests(context, digests)?;
        return spread_at_sender(&mut context.party, shape, &bits, &ranges, order);
    }
    let bits = match context.serve_table()? {
        Some(bits) => bits,
        None => {
            let keys = shape.get_covering_keys(input);
            let digests = context.run.compute_keyed_digests(&key, &keys.items);
            let random_digests = context.party.rng.random_values(digests.len());
            let mut digests = keys.select_digests(&digests, random_digests);
            if let Some(mapping) = shape.get_pseudonym_shape() {
                context.start_phase("pseudonyms");
                digests = mapping.query(&mut context.party, &digests)?;
            }
            test_digests(context, digests)?
        }
    };
    spread_at_receiver(&mut context.party, shape, &bits)
}

/// Gives each row the XOR of the bits whose range has it. `ranges` has the range of each digest,
/// and one of them must start or end at each row.
///
/// Each bit is routed to both ends of its range, so that a running XOR is inside the range alone.
fn spread_at_sender(
    party: &mut Party,
    shape: CoveringShape,
    bits: &MembershipBits,
    ranges: &[RowRange],
    order: SlotOrder,
) -> Result<MembershipBits> {
    party.channel.start_phase("cover");
    let (row_count, end_count) = (shape.get_row_count(), 2 * ranges.len());
    let empty_range = [row_count as u32; 2];
    let wire_rows = Buffer::collect((0..2 * bits.slot_count).map(|wire| {
        ranges.get(bits.item_indices[wire / 2] as usize).unwrap_or(&empty_range)[wire % 2]
    }));
    // A counting sort, after which `positions` has the end of each row's wires.
    let mut positions = Buffer::<u32>::zeroed(row_count + 1);
    let positions = &mut *positions;
    wire_rows.iter().for_each(|&row| positions[row as usize] += 1);
    positions.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
    let mut sources = Buffer::zeroed(wire_rows.len());
    for (&row, wire) in wire_rows.iter().zip(0..) {
        sources[positions[row as usize] as usize] = wire;
        positions[row as usize] += 1;
    }
    let mut wires = duplicate_bits(bits);
    run_programmer(party, WaksmanNetwork::new(sources.len()), &sources, &mut wires)?;
    let mut wires = accumulate_bits(&wires, end_count);

    // Each row's last wire goes to the row's slot, and the other wires after the slots.
    let item_indices = match order {
        SlotOrder::Shuffled => party.rng.random_permutation(row_count),
        SlotOrder::Any => Buffer::collect(0..row_count as u32),
    };
    let (mut sources, mut is_routed) = (Buffer::zeroed(end_count + 1), vec![false; end_count]);
    for (source, &row) in sources.iter_mut().zip(&*item_indices) {
        *source = positions[row as usize] - 1;
        is_routed[*source as usize] = true;
    }
    is_routed.iter().zip(0..).fold(row_count, |output, (&is_routed, wire)| {
        sources[output] = wire;
        output + usize::from(!is_routed)
    });
    run_programmer(party, WaksmanNetwork::new(end_count), &sources[..end_count], &mut wires)?;
    Ok(MembershipBits { slot_count: row_count, shares: take_bits(&wires, row_count), item_indices })
}

fn spread_at_receiver(
    party: &mut Party,
    shape: CoveringShape,
    bits: &MembershipBits,
) -> Result<MembershipBits> {
    party.channel.start_phase("cover");
    let (row_count, end_count) = (shape.get_row_count(), 2 * shape.get_test_sizes().sender);
    let mut wires = duplicate_bits(bits);
    run_helper(party, WaksmanNetwork::new(2 * bits.slot_count), &mut wires)?;
    let mut wires = accumulate_bits(&wires, end_count);
    run_helper(party, WaksmanNetwork::new(end_count), &mut wires)?;
    Ok(MembershipBits::from_receiver_shares(row_count, take_bits(&wires, row_count)))
}

/// Each slot's share twice, as the input of a network.
fn duplicate_bits(bits: &MembershipBits) -> Buffer<u64> {
    let (shares, wire_count) = (&*bits.shares, 2 * bits.slot_count);
    let wires = bits::from_fn(wire_count, |wire| bits::get_bit(shares, wire / 2));
    gather::fit_to_network(&wires, wire_count, wire_count)
}

/// The running XOR of the first `wire_count` bits, as the input of a network.
fn accumulate_bits(wires: &[u64], wire_count: usize) -> Buffer<u64> {
    let mut sum = false;
    let sums = bits::from_fn(wire_count, |wire| {
        sum ^= bits::get_bit(wires, wire);
        sum
    });
    gather::fit_to_network(&sums, wire_count, wire_count)
}

fn take_bits(wires: &[u64], bit_count: usize) -> Buffer<u64> {
    bits::from_fn(bit_count, |wire| bits::get_bit(wires, wire))
}
