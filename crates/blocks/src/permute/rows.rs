//! Permute+Share of rows of any width, on many networks of one size.

use std::ops::Range;

use rayon::prelude::*;

use super::WaksmanNetwork;
use super::network::Layer;
use crate::ot::{OtReceiver, OtSender, PadExpander};
use crate::{Buffer, Party, Result, bits};

/// The maximum number of OTs that are generated together (32 MiB), unless a single layer needs
/// more. Each batch costs one round trip.
const MAX_OTS_PER_BATCH: usize = 1 << 21;

/// One layer of one network, whose switches are sent in one message.
#[derive(Clone, Copy)]
struct Step {
    network_index: usize,
    layer_index: usize,
    layer: Layer,
    switch_count: usize,
}

impl Step {
    /// Iterates over the first wires of the switches, as ranges of consecutive wires.
    fn iter_wire_ranges(self) -> impl Iterator<Item = Range<usize>> {
        let Layer { stride, limit } = self.layer;
        (0..limit).step_by(2 * stride).map(move |first| first..limit.min(first + stride))
    }

    /// Calls `visit` with the first rows, the second rows and the part of `message` of each range.
    fn for_each_range(
        self,
        width: usize,
        rows: &mut [u8],
        mut message: &mut [u8],
        visit: impl Fn(&mut [u8], &mut [u8], &mut [u8]),
    ) {
        for range in self.iter_wire_ranges() {
            let (first_rows, second_rows) =
                rows[range.start * width..].split_at_mut(self.layer.stride * width);
            let part = message.split_off_mut(..range.len() * width).expect("a row for each switch");
            visit(&mut first_rows[..part.len()], &mut second_rows[..part.len()], part);
        }
    }

    /// XORs both rows of each switch into its row of `sums`.
    fn sum_row_pairs(self, width: usize, rows: &mut [u8], sums: &mut [u8]) {
        self.for_each_range(width, rows, sums, |first_rows, second_rows, sums| {
            xor_row(sums, first_rows);
            xor_row(sums, second_rows);
        });
    }

    /// XORs each change into both rows of its switch.
    fn xor_row_pairs(self, width: usize, rows: &mut [u8], changes: &mut [u8]) {
        self.for_each_range(width, rows, changes, |first_rows, second_rows, changes| {
            xor_row(first_rows, changes);
            xor_row(second_rows, changes);
        });
    }
}

/// Computes [`bits::xor_bytes`] for slices of equal length, which is often a single block.
#[inline(always)]
fn xor_row(bytes: &mut [u8], others: &[u8]) {
    let ((blocks, rest), (others, others_rest)) = (bytes.as_chunks_mut(), others.as_chunks());
    for (block, other) in blocks.iter_mut().zip(others) {
        *block = (u128::from_ne_bytes(*block) ^ u128::from_ne_bytes(*other)).to_ne_bytes();
    }
    bits::xor_bytes(rest, others_rest);
}

/// Splits the steps of all networks into batches, and returns each batch with its switch count.
fn split_into_batches(network: WaksmanNetwork, network_count: usize) -> Vec<(Vec<Step>, usize)> {
    let layers = network.iter_layers().enumerate().map(|(layer_index, layer)| Step {
        network_index: 0,
        layer_index,
        layer,
        switch_count: layer.iter_switches().count(),
    });
    let (layers, mut batches) = (Vec::from_iter(layers), Vec::<(Vec<Step>, usize)>::new());
    for step in (0..network_count)
        .flat_map(|network| layers.iter().map(move |&step| Step { network_index: network, ..step }))
    {
        match batches.last_mut() {
            Some((steps, count)) if *count + step.switch_count <= MAX_OTS_PER_BATCH => {
                steps.push(step);
                *count += step.switch_count;
            }
            _ => batches.push((vec![step], step.switch_count)),
        }
    }
    batches
}

/// Runs the programmer. `shares` has one row of `width` bytes per wire of each network, and
/// `sources` has one permutation per network. Output i of a network is its input `sources[i]`.
pub fn run_programmer(
    party: &mut Party,
    network: WaksmanNetwork,
    sources: &[u32],
    width: usize,
    shares: &mut [u8],
) -> Result<()> {
    let (mut expander, wires) = (PadExpander::new(party), network.wire_count.max(1));
    let routes: Vec<_> =
        sources.par_chunks(wires).map(|sources| network.compute_settings(sources)).collect();
    for (steps, count) in split_into_batches(network, routes.len()) {
        let (mut choices, mut switches) = (Buffer::zeroed(bits::count_words(count)), 0..);
        for step in &steps {
            let (choices, settings) = (
                &mut *choices,
                &routes[step.network_index][step.layer_index * network.word_count()..],
            );
            step.iter_wire_ranges().flatten().for_each(|wire| {
                bits::xor_bit(choices, switches.next().unwrap_or(0), bits::get_bit(settings, wire));
            });
        }
        let (ots, mut first) = (OtReceiver::new(party, &choices, count)?, 0);
        for step in steps {
            let rows = &mut shares[step.network_index * wires * width..];
            let mut changes = party.recv::<u8>(step.switch_count * width)?;
            // The same selection also multiplies this party's own sum by the setting.
            step.sum_row_pairs(width, rows, &mut changes);
            ots.share_products(&expander, &choices, first, width, &mut changes);
            step.xor_row_pairs(width, rows, &mut changes);
            first += step.switch_count;
        }
        expander.advance(count);
    }
    Ok(())
}

/// Runs the helper, which learns nothing about the permutations.
pub fn run_helper(
    party: &mut Party,
    network: WaksmanNetwork,
    width: usize,
    shares: &mut [u8],
) -> Result<()> {
    let (mut expander, wires) = (PadExpander::new(party), network.wire_count.max(1));
    for (steps, count) in split_into_batches(network, shares.len() / (wires * width)) {
        let (ots, mut first) = (OtSender::new(party, count)?, 0);
        for step in steps {
            let rows = &mut shares[step.network_index * wires * width..];
            let mut message = Buffer::zeroed(step.switch_count * width);
            step.sum_row_pairs(width, rows, &mut message);
            step.xor_row_pairs(
                width,
                rows,
                &mut ots.share_products(&expander, first, width, &mut message),
            );
            party.send(&message)?;
            party.channel.wait_for_capacity()?;
            first += step.switch_count;
        }
        expander.advance(count);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OptimizationGoal, Prg, run_pair};

    #[test]
    fn the_shares_recombine_to_the_permuted_rows() {
        let mut rng = Prg::from_key(1);
        for (wires, network_count, width) in
            [(0, 1, 4), (1, 2, 1), (2, 1, 16), (7, 11, 17), (1000, 2, 48), (50_000, 3, 1)]
        {
            let network = WaksmanNetwork::new(wires);
            let sources: Vec<u32> =
                (0..network_count).flat_map(|_| rng.random_permutation(wires).to_vec()).collect();
            let [mut a, mut b] = [(); 2].map(|()| rng.random_values::<u8>(sources.len() * width));
            let mut before = a.to_vec();
            bits::xor_bytes(&mut before, &b);
            run_pair(
                OptimizationGoal::Time,
                |party| run_programmer(party, network, &sources, width, &mut a),
                |party| run_helper(party, network, width, &mut b),
            )
            .unwrap();
            bits::xor_bytes(&mut a, &b);
            for (i, (row, &source)) in a.chunks(width).zip(&sources).enumerate() {
                assert_eq!(row, &before[(i / wires * wires + source as usize) * width..][..width]);
            }
        }
    }
}
