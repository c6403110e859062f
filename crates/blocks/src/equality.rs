//! The secret-shared equality test, which outputs XOR shares of whether two values are equal.
//!
//! It evaluates a tree of AND gates over the bitwise equalities. The gates have four inputs when
//! the goal is time, and two when it is bytes. A 61-bit comparison takes 20 correlations and 320
//! bits in the first case, and 120 correlations and 180 bits in the second.

use std::ops::Deref;

use rayon::prelude::*;
use veilset_kernels::transpose::{BitRow, transpose};

use crate::gmw::{AndGates, FanIn};
use crate::ot::OtRole;
use crate::pipeline::{Stage, run_pipeline};
use crate::{Block, Buffer, OptimizationGoal, Party, Prg, Result, Word, bounds};

/// The number of values in one [`BitRow`].
const TILE_LEN: usize = 512;

/// Returns the width at which no pair among `comparisons` pairs of random values collides. It is
/// rounded up so that every gate has four inputs.
pub fn compute_comparison_bits(comparisons: usize) -> usize {
    (bounds::compute_union_bound_bits(comparisons) - 1).next_multiple_of(3) + 1
}

/// The origin of the OT receiver's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputMode {
    /// The values are arbitrary.
    Chosen,
    /// The values come from [`EqualityTest::derive_random_inputs`], which saves one bit of traffic
    /// per input bit.
    Random,
}

/// One party's preprocessing for a batch of comparisons.
pub struct EqualityTest {
    gates: AndGates,
    fan_in: usize,
    role: OtRole,
    value_count: usize,
    bit_count: usize,
}

impl EqualityTest {
    /// Announces a later call to [`Self::prepare_for`] with the same arguments.
    pub fn announce(
        party: &mut Party,
        goal: OptimizationGoal,
        role: OtRole,
        count: usize,
        bits: usize,
    ) {
        let (fan_in, words) = count_gate_words(goal, count, bits);
        AndGates::announce(party, role, fan_in, words);
    }

    /// Prepares to compare the lowest `bits` bits, from 4 to 128, of `count` pairs of values.
    pub fn prepare(party: &mut Party, role: OtRole, count: usize, bits: usize) -> Result<Self> {
        Self::prepare_for(party, party.goal, role, count, bits)
    }

    /// Like [`Self::prepare`], with the gates for `goal` in place of those for the party's.
    pub fn prepare_for(
        party: &mut Party,
        goal: OptimizationGoal,
        role: OtRole,
        count: usize,
        bits: usize,
    ) -> Result<Self> {
        assert!((4..=128).contains(&bits));
        let (fan_in, words) = count_gate_words(goal, count, bits);
        let gates = AndGates::prepare(party, role, fan_in, words)?;
        Ok(Self { gates, fan_in: fan_in as usize, role, value_count: count, bit_count: bits })
    }

    /// Returns the OT receiver's random values, to be compared with [`InputMode::Random`].
    pub fn derive_random_inputs<W: Word>(&self, rng: &mut Prg) -> Buffer<W> {
        assert_eq!(self.role, OtRole::Receiver);
        let (words, gates) =
            (crate::bits::count_words(self.value_count), self.bit_count / self.fan_in);
        // The bits that no gate of the first layer takes are carried to the second.
        let gate_bits = gates * self.fan_in;
        let carried = rng.random_values::<[u64; 3]>(words);
        let mut values = Buffer::<W>::zeroed(self.value_count);
        values.par_chunks_mut(TILE_LEN).enumerate().for_each(|(tile, values)| {
            for low in (0..self.bit_count).step_by(64) {
                let mut rows = [[0; 8]; 64];
                for (m, word) in (8 * tile..words).take(8).enumerate() {
                    for (row, bit) in rows.iter_mut().zip(low..self.bit_count) {
                        let (gate, input) = (word * gates + bit / self.fan_in, bit % self.fan_in);
                        row[m] = match bit < gate_bits {
                            true => self.gates.random_input(gate, input),
                            false => carried[word][input],
                        };
                    }
                }
                transpose(&mut rows);
                for (i, value) in values.iter_mut().enumerate() {
                    *value = *value ^ W::truncate(Block::from(rows[i % 64][i / 64]) << low);
                }
            }
        });
        values
    }

    /// Returns this party's share of each comparison, as a bit vector.
    pub fn compare_values<W: Word>(
        self,
        party: &mut Party,
        values: &[W],
        inputs: InputMode,
    ) -> Result<Buffer<u64>> {
        let mut shares = run_pipeline(party, [self], async |stage, test| {
            test.compare_in_stages(stage, values, inputs).await
        })?;
        Ok(shares.remove(0))
    }

    /// Runs [`Self::compare_values`] as one batch of a pipeline that the OT sender leads.
    pub async fn compare_in_stages<W: Word>(
        mut self,
        stage: &mut Stage<'_, '_, '_>,
        values: impl Deref<Target = [W]>,
        inputs: InputMode,
    ) -> Result<Buffer<u64>> {
        assert_eq!(values.len(), self.value_count);
        let words = crate::bits::count_words(self.value_count);
        // The OT sender complements its bits, which makes each pair of bits a sharing of their
        // equality.
        let complement = if self.role == OtRole::Sender { !0 } else { 0 };
        let mut wires = slice_bits(&values, self.bit_count, complement);
        drop(values);
        let (mut width, mut has_choices) = (self.bit_count, inputs == InputMode::Chosen);
        while width > 1 {
            // Surplus wires are carried to the next layer, and the last gate is padded with ones.
            let gates = (width / self.fan_in).max(1);
            let carried_count = width.saturating_sub(gates * self.fan_in);
            let (layer, fan_in) = (&*wires, self.fan_in);
            let get_inputs = |gate: usize| {
                let (word, gate) = (gate as u32 / gates as u32, gate as u32 % gates as u32);
                let wires = &layer[word as usize * width..][gate as usize * fan_in..width];
                let get_wire = |input: usize| wires.get(input).copied().unwrap_or(complement);
                [get_wire(0), get_wire(1), get_wire(2), get_wire(3)]
            };
            if has_choices {
                self.gates.send_choices(stage, words * gates, get_inputs)?;
                stage.advance().await;
            }
            let outputs = self.gates.finish_layer(stage, words * gates, has_choices, get_inputs)?;
            if !has_choices {
                // Most of a pipeline's batches are between their first and last layer.
                self.gates.free_used_gates();
            }
            let mut next = Buffer::zeroed(words * (gates + carried_count));
            let sources = outputs.chunks(gates).zip(layer.chunks(width));
            for (next, (outputs, inputs_before)) in
                next.chunks_mut(gates + carried_count).zip(sources)
            {
                next[..gates].copy_from_slice(outputs);
                next[gates..].copy_from_slice(&inputs_before[width - carried_count..]);
            }
            (wires, width, has_choices) = (next, gates + carried_count, true);
        }
        Ok(wires)
    }
}

fn count_gate_words(goal: OptimizationGoal, count: usize, bits: usize) -> (FanIn, usize) {
    let fan_in = if goal == OptimizationGoal::Time { FanIn::Four } else { FanIn::Two };
    (fan_in, (bits - 1).div_ceil(fan_in as usize - 1) * crate::bits::count_words(count))
}

/// Transposes each 64 values into one word for each of their lowest `bits` bits.
fn slice_bits<W: Word>(values: &[W], bits: usize, complement: u64) -> Buffer<u64> {
    let mut wires = Buffer::zeroed(crate::bits::count_words(values.len()) * bits);
    wires.par_chunks_mut(8 * bits).zip(values.par_chunks(TILE_LEN)).for_each(|(wires, values)| {
        for low in (0..bits).step_by(64) {
            let mut rows: [BitRow; 64] = [[0; 8]; 64];
            for (i, &value) in values.iter().enumerate() {
                rows[i % 64][i / 64] = (value.into() >> low) as u64;
            }
            transpose(&mut rows);
            for (m, wires) in wires.chunks_mut(bits).enumerate() {
                wires[low..]
                    .iter_mut()
                    .zip(&rows)
                    .for_each(|(wire, row)| *wire = row[m] ^ complement);
            }
        }
    });
    wires
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{bits, run_pair};

    /// Flips exactly one bit of every second value, so that each bit position is tested.
    fn perturb_value(value: Block, i: usize) -> Block {
        value ^ Block::from(i.is_multiple_of(2)) << (i / 2 % 128)
    }

    fn assert_shares_match_equality(
        goal: OptimizationGoal,
        count: usize,
        width: usize,
        inputs: InputMode,
    ) {
        let (a, b) = run_pair(
            goal,
            |party| {
                let equality = EqualityTest::prepare(party, OtRole::Receiver, count, width)?;
                let values = match inputs {
                    InputMode::Chosen => Prg::from_key(1).random_values::<Block>(count),
                    InputMode::Random => equality.derive_random_inputs(&mut party.rng),
                };
                party.send(&values)?;
                equality.compare_values(party, &values, inputs)
            },
            |party| {
                let equality = EqualityTest::prepare(party, OtRole::Sender, count, width)?;
                let values: Vec<_> =
                    party.recv(count)?.iter().zip(0..).map(|(&v, i)| perturb_value(v, i)).collect();
                equality.compare_values(party, &values, inputs)
            },
        )
        .unwrap();
        for i in 0..count {
            assert_eq!(
                bits::get_bit(&a, i) ^ bits::get_bit(&b, i),
                perturb_value(0, i).low_bits(width) == 0
            );
        }
    }

    /// A constant bit of the targets would let the other party recognize its members.
    #[test]
    fn every_bit_of_the_random_inputs_is_balanced() {
        for (goal, width) in [(OptimizationGoal::Time, 55), (OptimizationGoal::Bytes, 61)] {
            let (values, ()) = run_pair(
                goal,
                |party| {
                    let equality = EqualityTest::prepare(party, OtRole::Receiver, 1000, width)?;
                    Ok(equality.derive_random_inputs::<u64>(&mut party.rng))
                },
                |party| EqualityTest::prepare(party, OtRole::Sender, 1000, width).map(drop),
            )
            .unwrap();
            for bit in 0..width {
                let ones = values.iter().filter(|&value| value >> bit & 1 == 1).count();
                assert!((380..620).contains(&ones), "bit {bit} is set in {ones} values");
            }
        }
    }

    #[test]
    fn every_bit_affects_the_result_at_every_width() {
        for goal in [OptimizationGoal::Time, OptimizationGoal::Bytes] {
            for (count, width) in
                [(0, 44), (1, 4), (63, 43), (300, 58), (600, 61), (1025, 67), (300, 128)]
            {
                assert_shares_match_equality(goal, count, width, InputMode::Chosen);
                assert_shares_match_equality(goal, count, width, InputMode::Random);
            }
        }
    }
}
