//! A Waksman network of any size, laid out in place, and the looping algorithm that routes it.
//!
//! The layers pair wires at the distances 1, 2, 4, ..., 4, 2, 1. The wires that are congruent
//! modulo a layer's stride form a subnetwork, whose even and odd wires form its two inner
//! subnetworks.

use crate::{Buffer, bits};

/// Marks an output that has not been routed.
const UNSET: u32 = u32::MAX;

/// The switches (i, i + stride) for every i below `limit` whose bit `stride` is clear.
#[derive(Clone, Copy)]
pub(super) struct Layer {
    pub stride: usize,
    pub limit: usize,
}

impl Layer {
    pub fn iter_switches(self) -> impl Iterator<Item = usize> + Clone {
        (0..self.limit).filter(move |wire| wire & self.stride == 0)
    }
}

/// The topology of the network on a given number of wires.
#[derive(Clone, Copy)]
pub struct WaksmanNetwork {
    pub(super) wire_count: usize,
}

impl WaksmanNetwork {
    /// Creates the network on `wires` wires, which must be fewer than 2^32.
    pub fn new(wires: usize) -> Self {
        assert!(u32::try_from(wires + 1).is_ok());
        Self { wire_count: wires }
    }

    /// Returns the number of words in a bit vector with one bit per wire, rounded up to an even
    /// number.
    pub fn word_count(self) -> usize {
        bits::count_words(self.wire_count).next_multiple_of(2)
    }

    fn depth(self) -> usize {
        crate::bounds::log2_ceil(self.wire_count)
    }

    pub(super) fn iter_layers(self) -> impl Iterator<Item = Layer> {
        let layer = move |level: usize, omitted_strides: usize| Layer {
            stride: 1 << level,
            limit: self.wire_count.saturating_sub(omitted_strides << level),
        };
        // The output layers omit the last switch of each subnetwork, which is Waksman's
        // optimization.
        let inward = (0..self.depth()).map(move |level| layer(level, 1));
        inward.chain((0..self.depth().saturating_sub(1)).rev().map(move |level| layer(level, 2)))
    }

    /// Computes the settings that route input `sources[i]` to output i. Each layer has a bit vector
    /// of [`Self::word_count`] words, with a 1 at the first wire of each switch that swaps.
    pub(super) fn compute_settings(self, sources: &[u32]) -> Buffer<u64> {
        assert_eq!(sources.len(), self.wire_count);
        let (depth, words) = (self.depth(), self.word_count());
        let mut settings = Buffer::zeroed(2 * depth * words);
        // Each subnetwork gets the capacity of the largest one of its level, rounded up to an even
        // number.
        let compute_capacity =
            |level: usize| self.wire_count.div_ceil(1 << level).next_multiple_of(2);
        let max_len = (0..=depth).map(|level| compute_capacity(level) << level).max().unwrap_or(0);
        let (mut current, mut next) = (Buffer::zeroed(max_len), Buffer::zeroed(max_len));
        current[..self.wire_count].copy_from_slice(sources);
        let mut scratch = Buffer::zeroed(compute_capacity(0));

        let Some(innermost) = depth.checked_sub(1) else { return settings };
        for level in 0..innermost {
            let (inward, outward) = settings.split_at_mut(depth * words);
            let inward = &mut inward[level * words..][..words];
            let outward = &mut outward[(innermost - 1 - level) * words..][..words];
            let (evens, odds) = next.split_at_mut(compute_capacity(level + 1) << level);
            evens.fill(UNSET);
            let halves = evens
                .chunks_exact_mut(compute_capacity(level + 1))
                .zip(odds.chunks_exact_mut(compute_capacity(level + 1)));
            let scratch = &mut *scratch;
            for (first, (sources, (even, odd))) in current
                .chunks_exact_mut(compute_capacity(level))
                .zip(halves)
                .take(1 << level)
                .enumerate()
            {
                let len = (self.wire_count - first).div_ceil(1 << level);
                if len % 2 == 1 {
                    // A virtual last wire passes straight through the odd subnetwork.
                    sources[len] = len as u32;
                }
                let len = len.next_multiple_of(2);
                split_permutation(
                    &sources[..len],
                    &mut scratch[..len],
                    [even, odd],
                    |input, output| {
                        let wire = |switch: usize| first + (switch >> 1 << 1 << level);
                        bits::xor_bit(inward, wire(input), input & 1 == 1);
                        bits::xor_bit(outward, wire(output), output & 1 == 1);
                    },
                );
            }
            std::mem::swap(&mut current, &mut next);
        }
        // The innermost subnetworks are single switches, or single wires.
        let inward = &mut settings[innermost * words..][..words];
        let switches = current.as_chunks().0.iter().take(self.wire_count - (1 << innermost));
        for (first, &[source, _]) in switches.enumerate() {
            bits::xor_bit(inward, first, source == 1);
        }
        settings
    }
}

/// Splits a permutation of even length between two halves, so that the two wires of each switch
/// take different halves and the last output switch is straight. Reports the input and the output
/// of each path through the even half. `even` must be filled with [`UNSET`].
#[inline]
fn split_permutation(
    sources: &[u32],
    targets: &mut [u32],
    [even, odd]: [&mut [u32]; 2],
    mut report_even_path: impl FnMut(usize, usize),
) {
    for (output, &input) in sources.iter().enumerate() {
        targets[input as usize] = output as u32;
    }
    let switches = sources.len() / 2;
    let mut unset_below = switches;
    // A cycle is extended alternately at both ends, so that two loads are in flight.
    let (mut output, mut other_end) = (sources.len() - 2, sources.len() - 1);
    for step in 0..switches {
        let input = sources[output] as usize;
        let other = targets[input ^ 1] as usize;
        let (in_even, in_odd) = if step % 2 == 0 { (output, other) } else { (other, output) };
        report_even_path(input ^ (step % 2), in_even);
        even[in_even / 2] = input as u32 / 2;
        odd[in_odd / 2] = input as u32 / 2;
        (output, other_end) = (other_end, other ^ 1);
        if output == other {
            while unset_below > 1 && even[unset_below - 1] != UNSET {
                unset_below -= 1;
            }
            (output, other_end) = (2 * unset_below - 2, 2 * unset_below - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Prg;

    #[test]
    fn routes_random_permutations_of_every_size() {
        let mut rng = Prg::from_key(1);
        for wires in (0..200).chain([255, 256, 257, 1000, 5001]).flat_map(|wires| [wires; 5]) {
            let (network, sources) = (WaksmanNetwork::new(wires), rng.random_permutation(wires));
            let settings = network.compute_settings(&sources);
            let mut values: Vec<u32> = (0..wires as u32).collect();
            for (layer, settings) in
                network.iter_layers().zip(settings.chunks(network.word_count().max(1)))
            {
                let crossing: Vec<_> =
                    layer.iter_switches().filter(|&wire| bits::get_bit(settings, wire)).collect();
                assert_eq!(
                    crossing.len() as u32,
                    settings.iter().map(|word| word.count_ones()).sum::<u32>()
                );
                crossing.into_iter().for_each(|wire| values.swap(wire, wire + layer.stride));
            }
            assert_eq!(values, *sources);
        }
    }

    #[test]
    fn has_as_few_switches_as_waksman() {
        for wires in 1..100usize {
            assert_eq!(
                WaksmanNetwork::new(wires).iter_layers().flat_map(Layer::iter_switches).count(),
                (1..=wires).map(crate::bounds::log2_ceil).sum::<usize>()
            );
        }
    }
}
