//! Permute+Share of single bits, 64 switches at a time, on many networks of one size.

use rayon::prelude::*;
use veilset_kernels::transpose::delta_swap;

use super::WaksmanNetwork;
use crate::ot::{BitOt, BitOts, Gf2, OtRole, announce_correlations};
use crate::{Buffer, Party, Result};

/// A group of 64 switches, given by the two words of wires that they connect in one layer.
#[derive(Clone, Copy)]
struct SwitchGroup {
    layer_index: usize,
    word_indices: [usize; 2],
    stride: usize,
}

impl SwitchGroup {
    /// Returns the first and the second wire of each switch.
    #[inline]
    fn load_wires(self, wires: &[u64]) -> [u64; 2] {
        self.align_pairs(self.word_indices.map(|word| wires[word]))
    }

    /// XORs `change` into both wires of each switch.
    #[inline]
    fn xor_wires(self, wires: &mut [u64], change: u64) {
        self.word_indices
            .into_iter()
            .zip(self.align_pairs([change; 2]))
            .for_each(|(word, change)| wires[word] ^= change);
    }

    #[inline]
    fn align_pairs(self, words: [u64; 2]) -> [u64; 2] {
        if self.stride < 64 { delta_swap(words, self.stride) } else { words }
    }
}

fn list_switch_groups(network: WaksmanNetwork) -> Vec<SwitchGroup> {
    let layers = network.iter_layers().enumerate().flat_map(|(layer_index, layer)| {
        let word_stride = (layer.stride / 64).max(1);
        let first_words =
            (0..crate::bits::count_words(layer.limit)).filter(move |word| word & word_stride == 0);
        first_words.map(move |word| SwitchGroup {
            layer_index,
            word_indices: [word, word + word_stride],
            stride: layer.stride,
        })
    });
    layers.collect()
}

/// Announces the OTs of later preparations, for `network_count` networks in all.
pub fn announce(party: &mut Party, role: OtRole, network: WaksmanNetwork, network_count: usize) {
    announce_correlations::<Gf2>(
        party,
        role,
        64 * list_switch_groups(network).len() * network_count,
    );
}

/// The OTs of some networks' switches, and a word of this party's choices for each 64.
struct Switches {
    network: WaksmanNetwork,
    groups: Vec<SwitchGroup>,
    ots: BitOts,
    choices: Buffer<u64>,
}

impl Switches {
    /// Applies every switch in order. `compute_change` gets the group's index, OT and choices, and
    /// the XOR of this party's shares of its two wires.
    fn apply(
        &self,
        shares: &mut [u64],
        mut compute_change: impl FnMut(usize, BitOt, u64, u64) -> u64,
    ) {
        let mut switches = self.ots.iter().zip(&*self.choices).enumerate();
        for wires in shares.chunks_mut(self.network.word_count()) {
            for (group, (index, (&ot, &choices))) in self.groups.iter().zip(&mut switches) {
                let [a, b] = group.load_wires(wires);
                group.xor_wires(wires, compute_change(index, ot, choices, a ^ b));
            }
        }
    }
}

/// The party that knows the permutations, once it has sent its masked settings.
pub struct Programmer(Switches);

impl Programmer {
    /// `sources` has one permutation per network. Output i of a network is its input `sources[i]`.
    /// A random OT of one bit is symmetric, so either party may have either `role`.
    pub fn prepare(
        party: &mut Party,
        role: OtRole,
        network: WaksmanNetwork,
        sources: &[u32],
    ) -> Result<Self> {
        let (groups, words) = (list_switch_groups(network), network.word_count());
        let mut settings = Buffer::<u64>::zeroed(sources.len() / network.wire_count * groups.len());
        let ots = BitOt::generate(party, role, settings.len())?;
        settings.par_chunks_mut(groups.len()).zip(sources.par_chunks(network.wire_count)).for_each(
            |(settings, sources)| {
                let layers = network.compute_settings(sources);
                let layers = &*layers;
                for (setting, group) in settings.iter_mut().zip(&groups) {
                    *setting = group.load_wires(&layers[group.layer_index * words..])[0];
                }
            },
        );
        party.send(&Buffer::collect(
            ots.iter().zip(&*settings).map(|(ot, &setting)| ot.mask_choice(setting)),
        ))?;
        Ok(Self(Switches { network, groups, ots, choices: settings }))
    }

    /// Permutes `shares`, which has [`WaksmanNetwork::word_count`] words per network.
    pub fn permute_shares(self, party: &mut Party, shares: &mut [u64]) -> Result<()> {
        let responses = party.recv::<u64>(self.0.ots.len())?;
        let responses = &*responses;
        self.0.apply(shares, |index, ot, setting, difference| {
            setting & difference ^ ot.compute_share(setting, responses[index])
        });
        Ok(())
    }
}

/// The party that learns nothing about the permutations, once it has the masked settings.
pub struct Helper(Switches);

impl Helper {
    /// The counterpart of [`Programmer::prepare`].
    pub fn prepare(
        party: &mut Party,
        role: OtRole,
        network: WaksmanNetwork,
        network_count: usize,
    ) -> Result<Self> {
        let groups = list_switch_groups(network);
        let ots = BitOt::generate(party, role, network_count * groups.len())?;
        Ok(Self(Switches { network, groups, choices: party.recv(ots.len())?, ots }))
    }

    /// The counterpart of [`Programmer::permute_shares`].
    pub fn permute_shares(self, party: &mut Party, shares: &mut [u64]) -> Result<()> {
        let mut responses = Buffer::zeroed(self.0.ots.len());
        let responses = &mut *responses;
        self.0.apply(shares, |index, ot, masked_setting, difference| {
            let share;
            (responses[index], share) = ot.compute_response(masked_setting, difference);
            share
        });
        party.send(responses)
    }
}

/// Runs both steps of the [`Programmer`], as the OT receiver.
pub fn run_programmer(
    party: &mut Party,
    network: WaksmanNetwork,
    sources: &[u32],
    shares: &mut [u64],
) -> Result<()> {
    if network.wire_count < 2 {
        return Ok(());
    }
    Programmer::prepare(party, OtRole::Receiver, network, sources)?.permute_shares(party, shares)
}

/// Runs both steps of the [`Helper`], as the OT sender.
pub fn run_helper(party: &mut Party, network: WaksmanNetwork, shares: &mut [u64]) -> Result<()> {
    if network.wire_count < 2 {
        return Ok(());
    }
    let network_count = shares.len() / network.word_count();
    Helper::prepare(party, OtRole::Sender, network, network_count)?.permute_shares(party, shares)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OptimizationGoal, Prg, bits, run_pair};

    #[test]
    fn the_shares_recombine_to_the_permuted_bits() {
        let mut rng = Prg::from_key(1);
        for wires in [1, 2, 3, 64, 65, 129, 1000, 4097] {
            let network = WaksmanNetwork::new(wires);
            let sources: Vec<u32> =
                (0..3).flat_map(|_| rng.random_permutation(wires).to_vec()).collect();
            let [a, b] = [(); 2].map(|()| rng.random_values::<u64>(3 * network.word_count()));
            let (mut new_a, mut new_b) = (a.to_vec(), b.to_vec());
            run_pair(
                OptimizationGoal::Time,
                |party| run_programmer(party, network, &sources, &mut new_a),
                |party| run_helper(party, network, &mut new_b),
            )
            .unwrap();
            for (i, &source) in sources.iter().enumerate() {
                let first = i / wires * 64 * network.word_count();
                let (from, to) = (first + source as usize, first + i % wires);
                assert_eq!(
                    bits::get_bit(&new_a, to) ^ bits::get_bit(&new_b, to),
                    bits::get_bit(&a, from) ^ bits::get_bit(&b, from)
                );
            }
        }
    }
}
