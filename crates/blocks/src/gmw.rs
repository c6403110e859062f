//! AND gates on XOR-shared bits, 64 to a word.
//!
//! One party is the receiver of every OT. For a layer of gates it sends its masked choices, one
//! word per input, and the OT sender replies with its responses.

use rayon::prelude::*;
use veilset_kernels::transpose::extract_bit_plane;
use zeroize::Zeroizing;

use crate::ot::{
    BitOt, Field, Gf2, Gf16, MapSink, OtRole, announce_correlations, generate_correlations,
};
use crate::{Block, Buffer, Party, Result};

/// The number of words of gates in one parallel task.
const WORDS_PER_TASK: usize = 1 << 10;

/// The number of inputs of a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FanIn {
    /// Two inputs, evaluated with two one-bit OTs and 4 bits of traffic.
    Two = 2,
    /// Four inputs, evaluated with one 1-of-16 OT of a truth table, from one VOLE correlation over
    /// GF(16), and 19 bits of traffic.
    Four = 4,
}

impl FanIn {
    fn response_len(self) -> usize {
        match self {
            Self::Two => 2,
            Self::Four => 15,
        }
    }

    /// Returns the number of words that a party stores per word of gates.
    fn stored_len(self, role: OtRole) -> usize {
        match (self, role) {
            (Self::Two, _) => 4,
            (Self::Four, OtRole::Sender) => 16,
            (Self::Four, OtRole::Receiver) => 5,
        }
    }
}

/// One party's preprocessed OTs for AND gates.
pub struct AndGates {
    fan_in: FanIn,
    role: OtRole,
    /// For fan-in two, two [`BitOt`]s per word of gates. For fan-in four, the sender's 16 pads, or
    /// the receiver's 4 choice bits and its pad.
    preprocessed: Buffer<u64>,
    next_word_index: usize,
}

impl AndGates {
    /// Announces the correlations of later calls to [`Self::prepare`], for `words` words in all.
    pub fn announce(party: &mut Party, role: OtRole, fan_in: FanIn, words: usize) {
        match fan_in {
            FanIn::Two => announce_correlations::<Gf2>(party, role, 2 * 64 * words),
            FanIn::Four => announce_correlations::<Gf16>(party, role, 64 * words),
        }
    }

    /// Preprocesses 64 * `words` gates, which needs no input.
    pub fn prepare(party: &mut Party, role: OtRole, fan_in: FanIn, words: usize) -> Result<Self> {
        let preprocessed = match fan_in {
            FanIn::Two => BitOt::generate(party, role, 2 * words)?.cast(),
            FanIn::Four => generate_table_ots(party, role, words)?,
        };
        Ok(Self { fan_in, role, preprocessed, next_word_index: 0 })
    }

    /// Returns the receiver's share of input `input` of gate word `word` for which the masked
    /// choice is 0. It is random and unknown to the sender.
    #[inline]
    pub fn random_input(&self, word: usize, input: usize) -> u64 {
        let stored = &self.preprocessed[word * self.fan_in.stored_len(OtRole::Receiver)..];
        match self.fan_in {
            FanIn::Two => as_bit_ots(stored)[input].mask_choice(0),
            FanIn::Four => stored[input],
        }
    }

    /// Frees the OTs of the gates that have been evaluated.
    pub fn free_used_gates(&mut self) {
        let used_len =
            std::mem::take(&mut self.next_word_index) * self.fan_in.stored_len(self.role);
        self.preprocessed = Buffer::from(&self.preprocessed[used_len..]);
    }

    /// Evaluates `words` words of gates, and returns this party's shares of their outputs.
    /// `get_inputs(word)` starts with this party's shares of the inputs.
    pub fn evaluate_layer(
        &mut self,
        party: &mut Party,
        words: usize,
        get_inputs: impl Fn(usize) -> [u64; 4] + Sync,
    ) -> Result<Buffer<u64>> {
        self.send_choices(party, words, &get_inputs)?;
        self.finish_layer(party, words, true, get_inputs)
    }

    /// The first half of [`Self::evaluate_layer`], in which only the receiver has work.
    pub fn send_choices(
        &self,
        party: &mut Party,
        words: usize,
        get_inputs: impl Fn(usize) -> [u64; 4],
    ) -> Result<()> {
        if self.role == OtRole::Sender {
            return Ok(());
        }
        let inputs = self.fan_in as usize;
        let mut masked_choices = Buffer::zeroed(words * inputs);
        for (word, choices) in masked_choices.chunks_exact_mut(inputs).enumerate() {
            for (i, (choice, share)) in choices.iter_mut().zip(get_inputs(word)).enumerate() {
                *choice = share ^ self.random_input(self.next_word_index + word, i);
            }
        }
        party.send(&masked_choices)
    }

    /// The second half of [`Self::evaluate_layer`]. If `has_choices` is false, the first half was
    /// omitted, and the receiver's shares must be those of [`Self::random_input`].
    pub fn finish_layer(
        &mut self,
        party: &mut Party,
        words: usize,
        has_choices: bool,
        get_inputs: impl Fn(usize) -> [u64; 4] + Sync,
    ) -> Result<Buffer<u64>> {
        let (fan_in, first) = (self.fan_in, self.next_word_index);
        let (inputs, response_len, stored_len) =
            (fan_in as usize, fan_in.response_len(), fan_in.stored_len(self.role));
        self.next_word_index += words;
        let preprocessed = &self.preprocessed[first * stored_len..][..words * stored_len];
        let mut outputs = Buffer::zeroed(words);

        let masked_choices = match has_choices && self.role == OtRole::Sender {
            true => party.recv(words * inputs)?,
            false => Buffer::default(),
        };
        let masked_choices = &*masked_choices;

        // The responses are split into messages that fit in the cache and let the parties work in
        // parallel.
        const WORDS_PER_MESSAGE: usize = 16 * WORDS_PER_TASK;
        let mut responses = Buffer::zeroed(words.min(WORDS_PER_MESSAGE) * response_len);
        for (message_index, outputs) in outputs.chunks_mut(WORDS_PER_MESSAGE).enumerate() {
            let responses = &mut responses[..outputs.len() * response_len];
            if self.role == OtRole::Receiver {
                party.channel.recv_into(responses)?;
            }
            let gates = outputs.par_iter_mut().zip(responses.par_chunks_exact_mut(response_len));
            gates.enumerate().with_min_len(WORDS_PER_TASK).for_each(|(i, (output, response))| {
                let word = message_index * WORDS_PER_MESSAGE + i;
                let stored = &preprocessed[word * stored_len..][..stored_len];
                let choices =
                    masked_choices.get(word * inputs..).and_then(|rest| rest.get(..inputs));
                let choices = choices.unwrap_or(&[0; 4]);
                *output = match (fan_in, self.role) {
                    (FanIn::Two, OtRole::Sender) => {
                        let [a, b, ..] = get_inputs(word);
                        respond_fan_in_two(stored, [a, b], [choices[0], choices[1]], response)
                    }
                    (FanIn::Two, OtRole::Receiver) => {
                        let [a, b, ..] = get_inputs(word);
                        finish_fan_in_two(stored, [a, b], response)
                    }
                    (FanIn::Four, OtRole::Sender) => {
                        let mut true_choice = get_inputs(word);
                        true_choice
                            .iter_mut()
                            .zip(choices)
                            .for_each(|(bit, choice)| *bit ^= !choice);
                        respond_fan_in_four(stored, true_choice, response)
                    }
                    (FanIn::Four, OtRole::Receiver) => finish_fan_in_four(stored, response),
                };
            });
            if self.role == OtRole::Sender {
                party.send(responses)?;
                party.channel.wait_for_capacity()?;
            }
        }
        Ok(outputs)
    }
}

fn as_bit_ots(stored: &[u64]) -> &[BitOt] {
    bytemuck::cast_slice(&stored[..4])
}

/// Each OT yields shares of one cross term: the receiver's input i times the sender's input 1 - i.
fn respond_fan_in_two(
    stored: &[u64],
    local_shares: [u64; 2],
    masked_choices: [u64; 2],
    response: &mut [u64],
) -> u64 {
    let mut share = local_shares[0] & local_shares[1];
    for (i, ot) in as_bit_ots(stored).iter().enumerate() {
        let cross;
        (response[i], cross) = ot.compute_response(masked_choices[i], local_shares[1 - i]);
        share ^= cross;
    }
    share
}

fn finish_fan_in_two(stored: &[u64], local_shares: [u64; 2], response: &[u64]) -> u64 {
    let ots = as_bit_ots(stored);
    local_shares[0] & local_shares[1]
        ^ ots[0].compute_share(local_shares[0], response[0])
        ^ ots[1].compute_share(local_shares[1], response[1])
}

/// Returns, for each value v, the bit positions at which the four inputs encode v.
#[inline]
fn encode_one_hot(bits: [u64; 4]) -> [u64; 16] {
    let pair = |low: u64, high: u64| [!low & !high, low & !high, !low & high, low & high];
    let (low, high) = (pair(bits[0], bits[1]), pair(bits[2], bits[3]));
    std::array::from_fn(|value| low[value % 4] & high[value / 4])
}

/// The gate's output is 1 exactly if the receiver's random choice is `true_choice`. The sender's
/// share is the masked entry for choice 0, so that entry need not be sent.
fn respond_fan_in_four(pads: &[u64], true_choice: [u64; 4], response: &mut [u64]) -> u64 {
    let table = encode_one_hot(true_choice);
    let share = table[0] ^ pads[0];
    for ((entry, truth), pad) in response.iter_mut().zip(&table[1..]).zip(&pads[1..]) {
        *entry = truth ^ pad ^ share;
    }
    share
}

fn finish_fan_in_four(stored: &[u64], response: &[u64]) -> u64 {
    let chosen = encode_one_hot([stored[0], stored[1], stored[2], stored[3]]);
    response
        .iter()
        .zip(&chosen[1..])
        .fold(stored[4], |share, (entry, chosen)| share ^ entry & chosen)
}

/// Generates random 1-of-16 OTs of one bit. The pad for choice v is a hash of key + v * delta.
fn generate_table_ots(party: &mut Party, role: OtRole, words: usize) -> Result<Buffer<u64>> {
    let hash = party.derive_hash("table OT");
    let offsets: Zeroizing<[Block; 16]> =
        Zeroizing::new(std::array::from_fn(|value| Gf16::scale_block(party.delta(), value as u8)));
    let convert = |word_index,
                   blocks: &[Block; 64],
                   choices: Option<&[u8; 64]>,
                   output: &mut [u64]| match choices {
        None => output.copy_from_slice(&hash.hash_table_ots(word_index, blocks, &offsets)),
        Some(choices) => {
            (0..4).for_each(|bit| output[bit] = extract_bit_plane(choices, bit));
            [output[4]] = hash.hash_table_ots(word_index, blocks, &[0]);
        }
    };
    let width = FanIn::Four.stored_len(role);
    let mut preprocessed = Buffer::zeroed(words * width);
    generate_correlations::<Gf16>(party, role, MapSink::new(&mut preprocessed, width, &convert))?;
    Ok(preprocessed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OptimizationGoal, Prg, run_pair};

    #[test]
    fn outputs_are_balanced_shares_of_the_and() {
        let words = 100;
        let shares = Prg::from_key(1).random_values::<[[u64; 4]; 2]>(words);
        for fan_in in [FanIn::Two, FanIn::Four] {
            let run = |party: &mut Party, role: OtRole| {
                let input = |word: usize| shares[word][role as usize];
                AndGates::prepare(party, role, fan_in, words)?.evaluate_layer(party, words, input)
            };
            let (a, b) = run_pair(
                OptimizationGoal::Time,
                |party| run(party, OtRole::Sender),
                |party| run(party, OtRole::Receiver),
            )
            .unwrap();
            for (word, [x, y]) in shares.iter().enumerate() {
                assert_eq!(
                    a[word] ^ b[word],
                    (0..fan_in as usize).fold(!0, |and, i| and & (x[i] ^ y[i]))
                );
            }
            for share in [a, b] {
                assert!(
                    (2900..3500).contains(&share.iter().map(|word| word.count_ones()).sum::<u32>())
                );
            }
        }
    }
}
