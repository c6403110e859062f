//! nECRG: pads that agree exactly for unequal inputs, from an equality test and one OT each.
//!
//! It is also the batched ECRG of Jia et al. (USENIX Security 2024), with random pads.

use crate::equality::{self, EqualityTest, InputMode};
use crate::ot::{OtReceiver, OtRole, OtSender};
use crate::{Block, Buffer, Party, Result};

/// Runs the first stage, and returns XOR shares of whether each pair of values is equal in its
/// lowest [`equality::compute_comparison_bits`] bits.
pub fn compare_values(party: &mut Party, role: OtRole, values: &[Block]) -> Result<Buffer<u64>> {
    let width = equality::compute_comparison_bits(values.len() * party.run_count);
    EqualityTest::prepare(party, role, values.len(), width)?.compare_values(
        party,
        values,
        InputMode::Chosen,
    )
}

/// Runs the second stage, the equality OT. It returns `count` pads, which are equal exactly where
/// the two parties' `bits` are.
pub fn derive_pads(
    party: &mut Party,
    role: OtRole,
    bits: &[u64],
    count: usize,
) -> Result<Buffer<Block>> {
    Ok(match role {
        OtRole::Sender => OtSender::new(party, count)?.compute_pads(bits),
        OtRole::Receiver => OtReceiver::new(party, bits, count)?.pads,
    })
}

/// Returns a pad for each value. Unequal values must be independent and uniformly random.
pub fn generate_pads(party: &mut Party, role: OtRole, values: &[Block]) -> Result<Buffer<Block>> {
    let shares = compare_values(party, role, values)?;
    derive_pads(party, role, &shares, values.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OptimizationGoal, Prg, run_pair};

    #[test]
    fn pads_agree_exactly_for_unequal_values() {
        let mut rng = Prg::from_key(1);
        let (local_values, mut peer_values) =
            (rng.random_values::<Block>(1000), rng.random_values::<Block>(1000));
        (0..1000).step_by(3).for_each(|i| peer_values[i] = local_values[i]);
        let (a, b) = run_pair(
            OptimizationGoal::Time,
            |party| generate_pads(party, OtRole::Sender, &local_values),
            |party| generate_pads(party, OtRole::Receiver, &peer_values),
        )
        .unwrap();
        assert!((0..1000).all(|i| (a[i] == b[i]) == (i % 3 != 0)));
    }
}
