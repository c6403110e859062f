//! Small Boolean circuits on XOR shares: vector AND and OR, and the sign of an additive sharing.

use crate::bits;
use crate::error::Result;
use crate::gmw::{AndGates, FanIn};
use crate::ot::OtRole;
use crate::party::Party;
use veilset_kernels::{Block, Buffer};

/// Shares of `left & right`, word by word, in one round trip.
pub fn and_shares(
    party: &mut Party,
    role: OtRole,
    left: &[u64],
    right: &[u64],
) -> Result<Buffer<u64>> {
    let mut gates = AndGates::prepare(party, role, FanIn::Two, left.len())?;
    gates.evaluate_layer(party, left.len(), |word| [left[word], right[word], 0, 0])
}

/// Shares of `left | right`, word by word, in one round trip.
pub fn or_shares(
    party: &mut Party,
    role: OtRole,
    left: &[u64],
    right: &[u64],
) -> Result<Buffer<u64>> {
    let both = and_shares(party, role, left, right)?;
    Ok(Buffer::collect((0..left.len()).map(|word| left[word] ^ right[word] ^ both[word])))
}

/// This party's share of a word of ones.
pub fn share_ones(role: OtRole) -> u64 {
    if role == OtRole::Sender { u64::MAX } else { 0 }
}

/// A share of the AND of the first `bit_count` shared bits, of which there is at least one.
pub fn and_all_shares(
    party: &mut Party,
    role: OtRole,
    shares: &[u64],
    mut bit_count: usize,
) -> Result<bool> {
    let mut shares = Buffer::from(shares);
    while bit_count > 1 {
        // With an odd count, the middle bit meets itself.
        let half = bit_count.div_ceil(2);
        let [low, high] = [0, bit_count - half]
            .map(|first| bits::from_fn(half, |index| bits::get_bit(&shares, first + index)));
        (shares, bit_count) = (and_shares(party, role, &low, &high)?, half);
    }
    Ok(bits::get_bit(&shares, 0))
}

/// For each value that the parties share additively modulo 2^`bit_width`, XOR shares of whether it
/// is non-negative in two's complement. It takes 1 + log2(`bit_width`) round trips.
pub fn test_non_negative(
    party: &mut Party,
    role: OtRole,
    shares: &[Block],
    bit_width: usize,
) -> Result<Buffer<u64>> {
    assert!(bit_width >= 2 && !shares.is_empty());
    let word_count = bits::count_words(shares.len());
    let slice_bit =
        |bit: usize| bits::from_fn(shares.len(), |index| shares[index] >> bit & 1 == 1).to_vec();
    // A carry-lookahead adder. A party's own bit is its share of "propagate".
    let mut propagate = Vec::from_iter((0..bit_width - 1).flat_map(slice_bit));
    let zeros = vec![0; propagate.len()];
    let [left, right] =
        if role == OtRole::Sender { [&propagate, &zeros] } else { [&zeros, &propagate] };
    let mut generate = and_shares(party, role, left, right)?.to_vec();

    while generate.len() > word_count {
        let paired_words = generate.len() / (2 * word_count) * (2 * word_count);
        let select_half = |planes: &[u64], half: usize| {
            let pairs = planes[..paired_words].chunks(2 * word_count);
            Vec::from_iter(pairs.flat_map(|pair| &pair[half * word_count..][..word_count]).copied())
        };
        let lower = [select_half(&generate, 0), select_half(&propagate, 0)].concat();
        let products = and_shares(party, role, &select_half(&propagate, 1).repeat(2), &lower)?;
        let (carried, propagated) = products.split_at(paired_words / 2);
        let generated =
            select_half(&generate, 1).into_iter().zip(carried).map(|(high, low)| high ^ low);
        // The top plane of an odd count moves up unchanged.
        generate = generated.chain(generate[paired_words..].iter().copied()).collect();
        propagate = [propagated, &propagate[paired_words..]].concat();
    }
    let top_bits = slice_bit(bit_width - 1);
    Ok(Buffer::collect(
        top_bits.iter().zip(&generate).map(|(top, carry)| top ^ carry ^ share_ones(role)),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::party::{OptimizationGoal, run_pair};
    use crate::random::Prg;

    #[test]
    fn the_sign_is_right_for_every_value_and_width() {
        for bit_width in [2, 3, 4, 7, 8, 10] {
            let values = -(1i128 << (bit_width - 1))..1 << (bit_width - 1);
            let masks = Prg::from_key(1).random_values::<Block>(values.clone().count());
            let masked = Vec::from_iter(
                values
                    .clone()
                    .zip(&*masks)
                    .map(|(value, &mask)| (value as Block).wrapping_sub(mask)),
            );
            let (first, second) = run_pair(
                OptimizationGoal::Time,
                |party| test_non_negative(party, OtRole::Sender, &masks, bit_width),
                |party| test_non_negative(party, OtRole::Receiver, &masked, bit_width),
            )
            .unwrap();
            for (index, value) in values.enumerate() {
                assert_eq!(
                    bits::get_bit(&first, index) ^ bits::get_bit(&second, index),
                    value >= 0
                );
            }
        }
    }

    #[test]
    fn one_zero_anywhere_clears_the_and_of_all() {
        for (bit_count, zero_index) in
            (1..=7).flat_map(|count| (0..=count).map(move |index| (count, index)))
        {
            let (first, second) = run_pair(
                OptimizationGoal::Time,
                |party| and_all_shares(party, OtRole::Sender, &[0x5a], bit_count),
                |party| {
                    and_all_shares(party, OtRole::Receiver, &[0x5a ^ !(1 << zero_index)], bit_count)
                },
            )
            .unwrap();
            assert_eq!(first ^ second, zero_index == bit_count);
        }
    }
}
