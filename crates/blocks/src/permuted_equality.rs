//! The permuted equality test (Zhang et al., CCS 2024, figures 7 and 8): the receiver learns which
//! pairs of values are equal, in an order that only the sender knows.
//!
//! Both methods first give each party a tag for each output, such that two tags are equal exactly
//! if their pair is. The sender then sends its tags.

use crate::ecrg::permuted;
use crate::oprf::batch;
use crate::permute::{WaksmanNetwork, rows};
use crate::{Block, Buffer, Party, Result, Word, bits, bounds};

/// How the pairs are permuted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PermutationMethod {
    /// With commuting exponents (figure 7).
    Ddh,
    /// With Permute+Share, followed by a batch OPRF for the comparison (figure 8).
    PermuteShare,
}

/// The public sizes of a test.
#[derive(Clone, Copy, Debug)]
pub struct PermutedEquality {
    /// How the pairs are permuted.
    pub method: PermutationMethod,
    /// The length of a value in bytes. Its higher bytes are zero.
    pub value_bytes: usize,
    /// The number of results that the receiver gets. They belong to the first pairs in the sender's
    /// order.
    pub output_count: usize,
}

impl PermutedEquality {
    /// Runs the sender. Output i belongs to pair `sources[i]`, where `sources` is a permutation of
    /// all pairs.
    pub fn run_sender(self, party: &mut Party, values: &[Block], sources: &[u32]) -> Result<()> {
        let tags = match self.method {
            PermutationMethod::Ddh => {
                permuted::run_sender(party, values, 1, &sources[..self.output_count])?
            }
            PermutationMethod::PermuteShare => {
                // The two values are shares of their difference, which is zero for an equal pair.
                let mut shares = bits::truncate_cells(values, self.value_bytes);
                rows::run_programmer(
                    party,
                    WaksmanNetwork::new(values.len()),
                    sources,
                    self.value_bytes,
                    &mut shares,
                )?;
                let (keys, shares) = (
                    batch::Keys::new(party, self.output_count, self.output_count)?,
                    self.extract_outputs(&shares),
                );
                let identity_bins = Buffer::collect((0..self.output_count as u32).map(|bin| [bin]));
                keys.evaluate(&shares, 0, &identity_bins, &mut Buffer::zeroed(self.output_count))
            }
        };
        party.send_words(&tags, self.tag_bits(party))
    }

    /// Runs the receiver, and returns a bit per output that tells whether its pair is equal.
    pub fn run_receiver(self, party: &mut Party, values: &[Block]) -> Result<Buffer<u64>> {
        let tags = match self.method {
            PermutationMethod::Ddh => permuted::run_receiver(party, values, self.output_count)?,
            PermutationMethod::PermuteShare => {
                let mut shares = bits::truncate_cells(values, self.value_bytes);
                rows::run_helper(
                    party,
                    WaksmanNetwork::new(values.len()),
                    self.value_bytes,
                    &mut shares,
                )?;
                batch::query(party, &self.extract_outputs(&shares), self.output_count)?
            }
        };
        let width = self.tag_bits(party);
        let sender_tags = party.recv_words::<Block>(self.output_count, width)?;
        Ok(bits::from_fn(self.output_count, |i| sender_tags[i] == tags[i].low_bits(width)))
    }

    fn extract_outputs(self, shares: &[u8]) -> Buffer<Block> {
        bits::zero_extend_cells(shares.chunks(self.value_bytes).take(self.output_count))
    }

    fn tag_bits(self, party: &Party) -> usize {
        bounds::compute_union_bound_bits(self.output_count * party.run_count).next_multiple_of(8)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OptimizationGoal, Prg, run_pair};

    #[test]
    fn the_bits_are_the_equalities_in_the_senders_order() {
        let mut rng = Prg::from_key(1);
        for method in [PermutationMethod::Ddh, PermutationMethod::PermuteShare] {
            for (pairs, outputs, value_bytes) in
                [(1, 0, 6), (1, 1, 6), (128, 5, 7), (1001, 1001, 9)]
            {
                let (test, width) = (
                    PermutedEquality { method, value_bytes, output_count: outputs },
                    8 * value_bytes,
                );
                let local_values = Buffer::collect(
                    rng.random_values::<Block>(pairs).iter().map(|value| value.low_bits(width)),
                );
                // Every bit of a value is the only difference in some pair.
                let peer_values = Buffer::collect(
                    (0..pairs).map(|i| local_values[i] ^ (i as Block % 2) << (i / 2 % width)),
                );
                let sources = rng.random_permutation(pairs);
                let ((), equal) = run_pair(
                    OptimizationGoal::Time,
                    |party| test.run_sender(party, &local_values, &sources),
                    |party| test.run_receiver(party, &peer_values),
                )
                .unwrap();
                assert!(
                    (0..outputs).all(|i| bits::get_bit(&equal, i) == sources[i].is_multiple_of(2))
                );
            }
        }
    }

    #[test]
    fn runs_that_share_the_failure_budget_compare_longer_tags() {
        let test =
            PermutedEquality { method: PermutationMethod::Ddh, value_bytes: 6, output_count: 32 };
        let widths = |party: &mut Party| {
            Ok([1, 2].map(|run_count| {
                party.run_count = run_count;
                test.tag_bits(party)
            }))
        };
        assert_eq!(run_pair(OptimizationGoal::Time, widths, |_| Ok(())).unwrap().0, [48, 56]);
    }
}
