//! An extended permutation of shared bits (Mohassel and Sadeghian, Eurocrypt 2013): each output is
//! any input, or zero, and only the programmer knows which.
//!
//! A permutation puts each input at the start of a run as long as its number of uses, one OT a bit
//! copies it along that run, and a second permutation puts the copies in the order of the outputs.

use veilset_kernels::Buffer;

use super::bits::{run_helper, run_programmer};
use super::network::WaksmanNetwork;
use crate::bits;
use crate::error::Result;
use crate::hashing::EMPTY;
use crate::ot::{BitOt, OtRole};
use crate::party::Party;

/// The part of the programmer's input that does not depend on the order of the slots.
pub struct GatherPlan {
    /// For each key, the position at which its run starts, or `EMPTY` if no output uses it.
    run_starts: Buffer<u32>,
    /// A bit for each position that continues a run.
    is_copy: Buffer<u64>,
    /// The position of each output.
    positions: Buffer<u32>,
}

impl GatherPlan {
    /// Output i is the bit of key `keys[i]`, which is under `key_count`, or zero for `EMPTY`.
    pub fn new(keys: &[u32], key_count: usize) -> Self {
        let get_bin = |key: u32| (key as usize).min(key_count);
        let mut next_positions = Buffer::<u32>::zeroed(key_count + 1);
        keys.iter().for_each(|&key| next_positions[get_bin(key)] += 1);
        let (mut run_starts, mut position) = (Buffer::zeroed(key_count), 0);
        let mut is_copy = Buffer::zeroed(bits::count_words(keys.len()));
        for (key, use_count) in next_positions[..key_count].iter_mut().enumerate() {
            let start = position;
            position += std::mem::replace(use_count, start);
            run_starts[key] = if position > start { start } else { EMPTY };
            (start + 1..position).for_each(|copy| bits::xor_bit(&mut is_copy, copy as usize, true));
        }
        next_positions[key_count] = position;
        let positions = Buffer::collect(keys.iter().map(|&key| {
            next_positions[get_bin(key)] += 1;
            next_positions[get_bin(key)] - 1
        }));
        Self { run_starts, is_copy, positions }
    }
}

/// The first `wire_count` shares, in as many words as their network has.
pub fn fit_to_network(shares: &[u64], bit_count: usize, wire_count: usize) -> Buffer<u64> {
    Buffer::collect((0..WaksmanNetwork::new(wire_count).word_count()).map(|word| {
        let valid_bits = bit_count.saturating_sub(64 * word).min(64) as u32;
        shares.get(word).unwrap_or(&0) & u64::MAX.unbounded_shr(64 - valid_bits)
    }))
}

/// The programmer's side. `slot_keys` has the key of each input bit. Each key that an output uses
/// must be in one slot, and the bit of every other slot must be zero.
pub fn gather_as_programmer(
    party: &mut Party,
    plan: &GatherPlan,
    slot_keys: &[u32],
    shares: &[u64],
) -> Result<Buffer<u64>> {
    let output_count = plan.positions.len();
    let wire_count = slot_keys.len().max(output_count);
    // Both lists get an entry in each step, so that no branch depends on the number of keys.
    let (mut sources, mut zero_wires) = (
        Buffer::collect(std::iter::repeat_n(EMPTY, wire_count + 1)),
        Buffer::zeroed(wire_count + 1),
    );
    let mut zero_count = 0;
    for wire in 0..wire_count {
        let key = *slot_keys.get(wire).unwrap_or(&EMPTY) as usize;
        let start = *plan.run_starts.get(key).unwrap_or(&EMPTY);
        sources[(start as usize).min(wire_count)] = wire as u32;
        zero_wires[zero_count] = wire as u32;
        zero_count += usize::from(start == EMPTY);
    }
    let mut used_count = 0;
    for source in &mut sources[..wire_count] {
        let is_free = *source == EMPTY;
        *source = std::hint::select_unpredictable(is_free, zero_wires[used_count], *source);
        used_count += usize::from(is_free);
    }
    let mut wires = fit_to_network(shares, slot_keys.len(), wire_count);
    run_programmer(party, WaksmanNetwork::new(wire_count), &sources[..wire_count], &mut wires)?;
    let mut wires = fit_to_network(&wires, output_count, output_count);
    copy_as_programmer(party, &plan.is_copy, &mut wires[..plan.is_copy.len()])?;
    run_programmer(party, WaksmanNetwork::new(output_count), &plan.positions, &mut wires)?;
    Ok(wires)
}

/// The other side, which learns only the two counts.
pub fn gather_as_helper(
    party: &mut Party,
    slot_count: usize,
    output_count: usize,
    shares: &[u64],
) -> Result<Buffer<u64>> {
    let wire_count = slot_count.max(output_count);
    let mut wires = fit_to_network(shares, slot_count, wire_count);
    run_helper(party, WaksmanNetwork::new(wire_count), &mut wires)?;
    let mut wires = fit_to_network(&wires, output_count, output_count);
    copy_as_helper(party, &mut wires[..bits::count_words(output_count)])?;
    run_helper(party, WaksmanNetwork::new(output_count), &mut wires)?;
    Ok(wires)
}

/// XORs into each shared bit that `is_copy` marks the final value of the bit before it.
pub fn copy_as_programmer(party: &mut Party, is_copy: &[u64], shares: &mut [u64]) -> Result<()> {
    let ots = BitOt::generate(party, OtRole::Receiver, shares.len())?;
    party.send(&Buffer::collect(
        ots.iter().zip(is_copy).map(|(ot, &is_copy)| ot.mask_choice(is_copy)),
    ))?;
    let (responses, mut carry) = (party.recv::<u64>(shares.len())?, 0);
    for (word, (ot, (&is_copy, &response))) in
        shares.iter_mut().zip(ots.iter().zip(is_copy.iter().zip(&*responses)))
    {
        *word = propagate_copies(*word ^ ot.compute_share(is_copy, response), is_copy, carry);
        carry = *word >> 63;
    }
    Ok(())
}

/// The other side of [`copy_as_programmer`].
pub fn copy_as_helper(party: &mut Party, shares: &mut [u64]) -> Result<()> {
    let ots = BitOt::generate(party, OtRole::Sender, shares.len())?;
    let (mut messages, mut carry) = (party.recv::<u64>(shares.len())?, 0);
    for (word, (ot, message)) in shares.iter_mut().zip(ots.iter().zip(&mut *messages)) {
        // This party's share of the product does not depend on its factor, which is its new share
        // of the bit before.
        *word ^= ot.compute_response(*message, 0).1;
        *message = ot.compute_response(*message, *word << 1 | carry).0;
        carry = *word >> 63;
    }
    party.send(&messages)
}

/// XORs into each bit that `is_copy` marks the final value of the bit below it, or `carry` into
/// bit 0. It is a parallel prefix sum, so its time does not depend on `is_copy`.
fn propagate_copies(word: u64, mut is_copy: u64, carry: u64) -> u64 {
    let mut word = word ^ (is_copy & carry);
    for shift in [1, 2, 4, 8, 16, 32] {
        word ^= is_copy & (word << shift);
        is_copy &= is_copy << shift;
    }
    word
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::party::{OptimizationGoal, run_pair};
    use crate::random::Prg;

    #[test]
    fn each_output_is_the_bit_of_its_key() {
        let mut rng = Prg::from_key(1);
        for (key_count, slot_count, output_count) in
            [(0, 0, 3), (1, 1, 1), (3, 5, 400), (150, 300, 160), (70, 70, 70)]
        {
            let mut keys = Vec::from_iter(
                (0..key_count)
                    .chain((key_count..output_count).map(|_| rng.random_range(0..=key_count))),
            );
            keys = rng
                .random_permutation(keys.len())
                .iter()
                .map(|&index| keys[index as usize])
                .collect();
            keys.iter_mut().filter(|key| **key == key_count).for_each(|key| *key = EMPTY);
            let slot_keys = rng.random_permutation(slot_count);
            let is_set = |key: u32| key < key_count && key % 3 != 1;
            let mask = rng.random_values::<u64>(bits::count_words(slot_count));
            let masked = bits::from_fn(slot_count, |slot| {
                is_set(slot_keys[slot]) ^ bits::get_bit(&mask, slot)
            });
            let plan = GatherPlan::new(&keys, slot_count);
            let (first, second) = run_pair(
                OptimizationGoal::Time,
                |party| gather_as_programmer(party, &plan, &slot_keys, &masked),
                |party| gather_as_helper(party, slot_count, keys.len(), &mask),
            )
            .unwrap();
            for (output, &key) in keys.iter().enumerate() {
                assert_eq!(
                    bits::get_bit(&first, output) ^ bits::get_bit(&second, output),
                    is_set(key)
                );
            }
        }
    }
}
