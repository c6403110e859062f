//! OT extension by Roy's SoftSpokenOT (Crypto 2022), with k = 8.
//!
//! Each byte of delta is the index of the one seed, in a group of 256, that the sender lacks.

use rayon::prelude::*;
use veilset_channel::Channel;
use veilset_kernels::Quad;
use veilset_kernels::field::Gf2;
use veilset_kernels::transpose::{BitRow, transpose};

use super::check::extension::ExtensionCheck;
use super::sink::{CorrelationSink, Correlations, OtRole};
use super::tree::xor_quads;
use crate::{Block, Buffer, Result, TweakableHash, bits};

pub const GROUP_COUNT: usize = 16;
pub const TREE_DEPTH: usize = 8;

/// The number of OTs that one vector of each seed's stream yields.
const OTS_PER_STEP: usize = 512;
const STEPS_PER_TASK: usize = 4;

/// The receiver's message for one step: the XOR of each group's sum with that of the first group.
type Corrections = [Quad; GROUP_COUNT - 1];

pub struct SoftSpoken {
    /// At the sender, the indices are XORed with a byte of delta, so that the unknown seed is at 0.
    seeds: Buffer<[Block; 1 << TREE_DEPTH]>,
    stream_hash: TweakableHash,
    next_step_index: usize,
}

impl SoftSpoken {
    pub fn new(seeds: Buffer<[Block; 1 << TREE_DEPTH]>, stream_hash: TweakableHash) -> Self {
        Self { seeds, stream_hash, next_step_index: 0 }
    }

    /// Fills `sink` with correlated OTs. Only the receiver sends.
    pub fn fill(
        &mut self,
        delta: Block,
        channel: &mut Channel,
        role: OtRole,
        mut sink: impl CorrelationSink<Gf2>,
    ) -> Result<()> {
        let step_count = sink.remaining_count().div_ceil(OTS_PER_STEP);
        let mut corrections = Buffer::<Corrections>::zeroed(step_count);
        if role == OtRole::Sender {
            channel.recv_into(&mut corrections)?;
        }
        let sinks = sink.split_batches(OTS_PER_STEP * STEPS_PER_TASK, usize::MAX);
        let tasks = sinks.into_par_iter().zip(corrections.par_chunks_mut(STEPS_PER_TASK));
        tasks.enumerate().for_each(|(task, (sink, corrections))| {
            let mut blocks = Buffer::<[Block; OTS_PER_STEP]>::zeroed(corrections.len());
            let mut choices = Buffer::<BitRow>::zeroed(corrections.len());
            for (i, corrections) in corrections.iter_mut().enumerate() {
                let step = self.next_step_index + task * STEPS_PER_TASK + i;
                choices[i] = self.compute_step(role, delta, step, corrections, &mut blocks[i]);
            }
            let (ot_count, choices) = (sink.remaining_count(), choices.as_flattened());
            let value_count = if role == OtRole::Receiver { ot_count } else { 0 };
            let values =
                Buffer::collect((0..value_count).map(|i| bits::get_bit(choices, i).into()));
            sink.consume(&mut blocks.as_flattened_mut()[..ot_count], &values);
        });
        self.next_step_index += step_count;
        if role == OtRole::Receiver {
            channel.send(&corrections)?;
        }
        Ok(())
    }

    /// Like [`SoftSpoken::fill`], against a malicious receiver. Only checked OTs reach `sink`.
    pub fn fill_checked(
        &mut self,
        delta: Block,
        channel: &mut Channel,
        role: OtRole,
        sink: impl CorrelationSink<Gf2>,
        check: ExtensionCheck,
    ) -> Result<()> {
        let count = sink.remaining_count();
        let mut ots = Correlations::zeroed(role, count + ExtensionCheck::MASK_COUNT);
        self.fill(delta, channel, role, ots.as_sink())?;
        check.verify_ots(delta, channel, role, &ots)?;
        sink.consume(&mut ots.blocks[..count], ots.values.get(..count).unwrap_or_default());
        Ok(())
    }

    /// Computes the blocks of one step, and returns the receiver's choices.
    fn compute_step(
        &self,
        role: OtRole,
        delta: Block,
        step: usize,
        corrections: &mut Corrections,
        blocks: &mut [Block; OTS_PER_STEP],
    ) -> BitRow {
        let mut rows = [[[0; 8]; 64]; 2];
        let mut choices = [0; 4];
        for (group, rows) in rows.as_flattened_mut().chunks_mut(TREE_DEPTH).enumerate() {
            let stream_id = GROUP_COUNT * step + group;
            let mut sums = self.stream_hash.sum_seed_streams(stream_id, &self.seeds[group]);
            match (group, role) {
                (0, _) => choices = sums[TREE_DEPTH],
                (_, OtRole::Receiver) => {
                    corrections[group - 1] = xor_quads(sums[TREE_DEPTH], choices)
                }
                (_, OtRole::Sender) => {
                    for (bit, sum) in sums[..TREE_DEPTH].iter_mut().enumerate() {
                        let mask = (delta >> (TREE_DEPTH * group + bit) & 1).wrapping_neg();
                        *sum = xor_quads(*sum, corrections[group - 1].map(|block| block & mask));
                    }
                }
            }
            rows.copy_from_slice(bytemuck::cast_slice(&sums[..TREE_DEPTH]));
        }
        rows.iter_mut().for_each(transpose);
        for (i, block) in blocks.iter_mut().enumerate() {
            *block = bytemuck::cast([rows[0][i % 64][i / 64], rows[1][i % 64][i / 64]]);
        }
        bytemuck::cast(choices)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::Prg;

    /// With equal seeds in all groups, a shared AES key would give equal corrections or zeros.
    #[test]
    fn each_step_and_group_has_its_own_stream() {
        let seeds = Buffer::from(&[Prg::from_key(1).random_value(); GROUP_COUNT][..]);
        let extension = SoftSpoken::new(seeds, TweakableHash::new(2));
        let mut seen_blocks = HashSet::from([0]);
        for step in 0..20 {
            let mut corrections = Corrections::default();
            extension.compute_step(OtRole::Receiver, 0, step, &mut corrections, &mut [0; _]);
            assert!(corrections.as_flattened().iter().all(|&block| seen_blocks.insert(block)));
        }
    }
}
